//! A message is in one place whenever the power fails: in its queue, in lost and found, or where it was sent.

use super::*;
use leveret_amqp091::wire::method::{TxCommit, TxSelect};
use leveret_broker::jobs;

const COUNT: u64 = 40;
const BYTES: usize = 600;

#[test]
fn confirm_of_an_unroutable_message_waits_until_it_is_kept() {
    let mut sim = Sim::new();
    let client = sim.connect_confirming();
    sim.is_disk_stalled = true;
    sim.publish(client, to("amq.direct", "stray"), 7, BYTES);
    assert_eq!(sim.events(client), []);
    sim.commit();
    sim.turn();
    assert_eq!(sim.received(client), [Event::Ack(1)]);
    sim.lose_power_and_restart();
    assert_eq!(lost_ids(&mut sim, DropReason::Unroutable), [7]);
}

#[test]
fn unroutable_messages_of_a_transaction_are_kept_with_its_commit() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    let client = sim.connect();
    sim.send(client, TxSelect {});
    sim.publish(client, to("", "orders"), 0, BYTES);
    sim.publish(client, to("", "stray"), 1, BYTES);
    sim.settle();
    sim.send(client, TxCommit {});
    for mut survivor in survivors_of(&mut sim, Sim::settle) {
        assert!(matches!(all_ids(&mut survivor)[..], [] | [0, 1]));
    }
    sim.lose_power_and_restart();
    assert_eq!(lost_ids(&mut sim, DropReason::Unroutable), [1]);
}

#[test]
fn loss_commits_in_the_batch_of_its_drop() {
    type Cause = fn(&mut Sim);
    let give_back: Cause = |sim| {
        let (client, _) = sim.hold("orders", 0);
        sim.disconnect(client);
        sim.settle();
    };
    let causes: [(&[Argument], Cause, DropReason); 4] = [
        (&[], |sim| reject_all(sim, "orders"), DropReason::Rejected),
        (&dead_letters_to("nowhere"), |sim| reject_all(sim, "orders"), DropReason::Rejected),
        (&[integer("x-message-ttl", 1000)], |sim| sim.advance(2 * SECOND), DropReason::Expired),
        (&[QUORUM, integer("x-delivery-limit", 0)], give_back, DropReason::DeliveryLimit),
    ];
    for (arguments, cause, reason) in causes {
        let mut sim = Sim::new().with_queue("orders", arguments);
        sim.fill("orders", 0..COUNT, BYTES);
        let mut progress = Vec::new();
        for mut survivor in survivors_of(&mut sim, cause) {
            let dropped = survivor.report("orders").books.dropped_for(reason);
            assert_eq!(lost_queues(&survivor).iter().map(|lost| lost.kept).sum::<u64>(), dropped, "{reason:?}");
            assert_eq!(all_ids(&mut survivor), Vec::from_iter(0..COUNT), "{reason:?}");
            progress.push(dropped);
        }
        assert_some_were_halfway(&progress, COUNT);
        assert_eq!(lost_ids(&mut sim, reason), Vec::from_iter(0..COUNT));
    }
}

#[test]
fn message_pushed_out_by_a_publish_is_never_in_neither_place() {
    let mut sim = Sim::new().with_queue("orders", &[integer("x-max-length", COUNT as i64)]);
    sim.fill("orders", 0..COUNT, BYTES);
    for mut survivor in survivors_of(&mut sim, |sim| sim.fill("orders", COUNT..2 * COUNT, BYTES)) {
        let entered = survivor.report("orders").books.entered;
        assert_eq!(all_ids(&mut survivor), Vec::from_iter(0..entered));
    }
    assert_eq!(lost_ids(&mut sim, DropReason::MaxLength), Vec::from_iter(0..COUNT));
}

#[test]
fn replay_reaches_all_of_its_queues_or_none() {
    let mut sim = Sim::new().with_queue("orders", &[]).with_queue("audit", &[QUORUM]);
    misroute(&mut sim, "amq.direct", 0..COUNT, BYTES);
    sim.bind("orders", "amq.direct", "stray");
    sim.bind("audit", "amq.direct", "stray");
    let (queue, mut progress) = (lost_queue(&sim, "amq.direct").queue, Vec::new());
    for mut survivor in survivors_of(&mut sim, |sim| assert_eq!(send_all(sim, queue, None), (COUNT, 0))) {
        let done = survivor.report("orders").ready;
        assert_eq!(lost_ids(&mut survivor, DropReason::Unroutable), Vec::from_iter(done..COUNT));
        for queue in ["orders", "audit"] {
            assert_eq!(ids(&survivor.drain(queue)), Vec::from_iter(0..done));
        }
        progress.push(done);
    }
    assert_some_were_halfway(&progress, COUNT);
}

#[test]
fn move_leaves_one_queue_as_it_enters_the_other() {
    for to_queue in [Some("orders"), None] {
        let mut sim = Sim::new().with_queue("orders", &dead_letters_to("dead")).with_queue("dead", &[]);
        sim.fill("orders", 0..COUNT, BYTES);
        reject_all(&mut sim, "orders");
        let (dead, mut progress) = (queue_key(&sim, "dead"), Vec::new());
        for mut survivor in survivors_of(&mut sim, |sim| assert_eq!(send_all(sim, dead, to_queue), (COUNT, 0))) {
            let done = survivor.report("dead").books.moved;
            assert_eq!(ids(&survivor.drain("orders")), Vec::from_iter(0..done));
            assert_eq!(ids(&survivor.drain("dead")), Vec::from_iter(done..COUNT));
            progress.push(done);
        }
        assert_some_were_halfway(&progress, COUNT);
    }
}

#[test]
fn replayed_message_is_not_delivered_before_its_replay_is_safe() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    misroute(&mut sim, "amq.direct", 0..1, BYTES);
    let ((client, _), queue) = (sim.hold("orders", 0), lost_queue(&sim, "amq.direct").queue);
    let (mut selections, action) = sending(&sim, queue, Some("orders"));
    jobs::begin_scan(
        &mut sim.engine.broker,
        &Caller::OWNER,
        ScanRequest { queue, selection: selections.remove(0), action },
    )
    .unwrap();
    sim.turn();
    sim.commit();
    sim.apply();
    sim.is_disk_stalled = true;
    assert_eq!(sim.events(client), []);
    assert_eq!(sim.report("orders").books.entered, 1);
    sim.is_disk_stalled = false;
    assert_eq!(ids(&sim.deliveries(client)), [0]);
}

#[test]
fn two_replays_at_once_send_each_message_once() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    misroute(&mut sim, "amq.direct", 0..COUNT, BYTES);
    let queue = lost_queue(&sim, "amq.direct").queue;
    let (selections, action) = sending(&sim, queue, Some("orders"));
    let rival = ScanRequest { queue, selection: selections[0].clone(), action };
    jobs::begin_scan(&mut sim.engine.broker, &Caller::OWNER, rival).unwrap();
    assert!(send_all(&mut sim, queue, Some("orders")).0 < COUNT);
    assert_eq!(ids(&sim.drain("orders")), Vec::from_iter(0..COUNT));
}

#[test]
fn move_within_one_queue_ends() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    sim.fill("orders", 0..COUNT, BYTES);
    let orders = queue_key(&sim, "orders");
    assert_eq!(send_all(&mut sim, orders, Some("orders")), (COUNT, 0));
    assert_eq!(ids(&sim.drain("orders")), Vec::from_iter(0..COUNT));
}

#[test]
fn what_a_full_queue_turns_away_and_loses_is_in_its_own_books() {
    for overflow in ["reject-publish", "reject-publish-dlx"] {
        let mut sim =
            Sim::new().with_queue("orders", &[integer("x-max-length", 1), ("x-overflow", Value::text(overflow))]);
        let client = sim.connect();
        (0..3).for_each(|id| sim.publish(client, to("", "orders"), id, BYTES));
        sim.settle();
        sim.lose_power_and_restart();
        assert_eq!(lost_ids(&mut sim, DropReason::MaxLength), [1, 2]);
        assert_eq!(sim.report("orders").books.dropped_for(DropReason::MaxLength), 2, "{overflow}");
    }
}
