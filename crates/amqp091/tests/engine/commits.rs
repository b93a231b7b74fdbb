//! What waits for the journal, and the order in which it comes out.

use crate::support::Event::{Ack, ChannelClosed, Nack, Other, Return};
use crate::support::*;
use leveret_amqp091::wire::method::*;
use leveret_broker::BrokerConfig;
use leveret_codec::Value;

/// What the client hears while the disk is stalled, and what it hears afterwards.
fn across_a_stall(sim: &mut Sim, client: Client) -> [Vec<Event>; 2] {
    [true, false].map(|is_stalled| {
        sim.is_disk_stalled = is_stalled;
        sim.events(client)
    })
}

#[test]
fn confirm_waits_for_the_commit_although_the_delivery_does_not() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    let (publisher, (consumer, _)) = (sim.connect_confirming(), sim.hold("orders", 0));
    sim.is_disk_stalled = true;
    (0..3).for_each(|id| sim.publish(publisher, to("", "orders"), id, 8));
    assert_eq!(ids(&sim.deliveries(consumer)), [0, 1, 2]);
    assert_eq!(across_a_stall(&mut sim, publisher), [vec![], vec![Ack(3)]]);
}

#[test]
fn commit_confirms_only_its_own_batches() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    let publisher = sim.connect_confirming();
    sim.publish(publisher, to("", "orders"), 0, 8);
    sim.turn();
    sim.commit();
    sim.publish(publisher, to("", "orders"), 1, 8);
    assert_eq!(across_a_stall(&mut sim, publisher), [[Ack(1)], [Ack(2)]]);
}

#[test]
fn confirm_that_needs_no_disk_comes_at_once_but_never_overtakes() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    sim.declare("transient", false, &[]);
    let publisher = sim.connect_confirming();
    ["transient", "orders", "transient"].into_iter().for_each(|queue| sim.publish(publisher, to("", queue), 0, 8));
    assert_eq!(across_a_stall(&mut sim, publisher), [[Ack(1)], [Ack(3)]]);
}

#[test]
fn return_and_nack_come_after_earlier_confirms_and_before_later_ones() {
    let full = [("x-max-length", Value::I64(0)), ("x-overflow", Value::text("reject-publish"))];
    let mut sim = Sim::new().with_queue("orders", &[]).with_queue("full", &full);
    let publisher = sim.connect_confirming();
    for (id, queue) in (1..).zip(["orders", "orders", "nowhere", "orders", "full", "orders"]) {
        sim.publish(publisher, BasicPublish { mandatory: true, ..to("", queue) }, id, 8);
    }
    let answers = vec![Ack(2), Return(3), Ack(3), Ack(4), Nack(5), Ack(6)];
    assert_eq!(across_a_stall(&mut sim, publisher), [vec![], answers]);
}

#[test]
fn channel_that_fails_is_first_given_the_confirms_that_it_is_owed() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    let publisher = sim.connect_confirming();
    sim.publish(publisher, to("", "orders"), 0, 8);
    sim.publish(publisher, to("missing", ""), 1, 8);
    assert_eq!(across_a_stall(&mut sim, publisher), [vec![], vec![Ack(1), ChannelClosed(404)]]);
}

#[test]
fn reply_to_a_durable_change_waits_for_the_commit() {
    let (queue, exchange) = ("orders", "events");
    let mut sim = Sim::new();
    let client = sim.connect();
    let requests = [
        (frame_of(QueueDeclare { queue, durable: true, ..Default::default() }), "queue.declare_ok"),
        (
            frame_of(ExchangeDeclare { exchange, kind: "direct", durable: true, ..Default::default() }),
            "exchange.declare_ok",
        ),
        (frame_of(QueueBind { queue, exchange, ..Default::default() }), "queue.bind_ok"),
        (frame_of(QueueUnbind { queue, exchange, ..Default::default() }), "queue.unbind_ok"),
        (frame_of(ExchangeDelete { exchange, ..Default::default() }), "exchange.delete_ok"),
        (frame_of(QueuePurge { queue, ..Default::default() }), "queue.purge_ok"),
        (frame_of(QueueDelete { queue, ..Default::default() }), "queue.delete_ok"),
    ];
    for (request, reply) in requests {
        sim.fill(queue, 0..1, 8);
        sim.send_bytes(client, &request);
        assert_eq!(across_a_stall(&mut sim, client), [vec![], vec![Other(reply)]]);
    }
}

#[test]
fn second_client_to_declare_a_queue_waits_for_the_first_ones_commit() {
    let mut sim = Sim::new();
    let clients = [sim.connect(), sim.connect()];
    for client in clients {
        sim.send(client, QueueDeclare { queue: "orders", durable: true, ..Default::default() });
        sim.turn();
    }
    assert_eq!(across_a_stall(&mut sim, clients[1]), [vec![], vec![Other("queue.declare_ok")]]);
}

#[test]
fn orderly_close_waits_until_acknowledgements_are_safe() {
    let mut goodbye = Vec::new();
    ConnectionClose::default().write(0, &mut goodbye);
    for (close, reply) in [(frame_of(ChannelClose::default()), "channel.close_ok"), (goodbye, "connection.close_ok")] {
        let mut sim = Sim::new().with_queue("orders", &[]);
        sim.fill("orders", 0..1, 8);
        let (client, _) = sim.hold("orders", 0);
        sim.ack(client, 1);
        sim.send_bytes(client, &close);
        assert_eq!(across_a_stall(&mut sim, client), [vec![], vec![Other(reply)]]);
        sim.lose_power_and_restart();
        assert_eq!(sim.report("orders").ready, 0);
    }
}

#[test]
fn dead_letter_is_unseen_until_its_move_is_safe() {
    let mut sim = Sim::new().with_queue("orders", &dead_letters_to("dead")).with_queue("dead", &[]);
    let ((worker, _), (watcher, _)) = (sim.hold("orders", 0), sim.hold("dead", 0));
    sim.fill("orders", 0..1, 8);
    sim.reject(worker, 1, false);
    sim.turn();
    assert_eq!(sim.report("orders").books.moved, 1);
    assert_eq!(across_a_stall(&mut sim, watcher).map(|events| events.len()), [0, 1]);
}

#[test]
fn transaction_is_unseen_and_unanswered_until_it_is_safe() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    let (clerk, getter) = (sim.connect_transactional(), sim.connect());
    sim.publish(clerk, to("", "orders"), 7, 8);
    assert_eq!(sim.get(getter, "orders"), None);

    sim.is_disk_stalled = true;
    sim.send(clerk, TxCommit {});
    assert_eq!(sim.events(clerk), []);
    sim.send(getter, BasicGet { queue: "orders", ..Default::default() });
    let delivery = Event::Delivery(Delivery { id: 7, tag: 1, ..Default::default() });
    assert_eq!(across_a_stall(&mut sim, getter), [vec![], vec![delivery]]);
    assert_eq!(sim.events(clerk), [Other("tx.commit_ok")]);
}

/// Its store has all that was done so far, and from now on gets a batch only when that is due.
fn patient() -> Sim {
    let mut sim = Sim::with(BrokerConfig { pipeline_bytes: 16 << 20, ..config() }, 0).with_queue("orders", &[]);
    sim.put("orders", [letter(0), letter(1)]);
    sim.is_patient = true;
    sim
}

fn held_after_a_power_cut(sim: &Sim) -> u64 {
    sim.successor(sim.disk.after_power_cut(), SECOND).report("orders").books.held()
}

#[test]
fn transient_message_that_nobody_waits_for_causes_no_sync_for_a_while() {
    let mut sim = patient();
    let publisher = sim.connect();
    sim.post(publisher, "", letter(2).keyed("orders").delivery_mode(1));
    sim.advance(49 * MILLISECOND);
    assert_eq!(held_after_a_power_cut(&sim), 2);
    sim.advance(MILLISECOND);
    assert_eq!(held_after_a_power_cut(&sim), 3);

    let large = |id| letter(id).delivery_mode(1).sized(500_000);
    for (letter, held) in [(letter(3).delivery_mode(2), 4), (large(4), 4), (large(5), 4), (large(6), 7)] {
        sim.post(publisher, "", letter.keyed("orders"));
        sim.settle();
        assert_eq!(held_after_a_power_cut(&sim), held);
    }
}

#[test]
fn acknowledgement_shares_the_sync_of_the_next_confirm_or_close() {
    let mut sim = patient();
    let (consumer, _) = sim.hold("orders", 0);
    sim.ack(consumer, 1);
    sim.settle();
    assert_eq!(held_after_a_power_cut(&sim), 2);
    sim.put("orders", [letter(2).delivery_mode(1), letter(3).delivery_mode(1)]);
    assert_eq!(held_after_a_power_cut(&sim), 3);

    sim.ack_all(consumer);
    sim.settle();
    sim.send(consumer, ChannelClose { code: 200, text: b"", class: 0, method: 0 });
    sim.settle();
    assert_eq!(held_after_a_power_cut(&sim), 0);
}
