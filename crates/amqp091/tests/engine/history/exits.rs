//! Each way to leave a queue gets one item, which says how, when and through whom.

use super::*;
use leveret_broker::{Verdict, inspect};
use leveret_store::{Key, KeyKind};

const ACKNOWLEDGED: &str = "orders: Acknowledged by guest as orders";
const UNKEPT: Argument = ("x-lost-and-found", Value::Bool(false));

fn with_dead_letters(arguments: &[Argument]) -> Sim {
    shop(&[arguments, &dead_letters_to("dead")].concat()).with_queue("dead", &[])
}

fn with_delays() -> Sim {
    let mut sim = shop(&[]);
    sim.add_delayed_exchange("later", &[]);
    sim.bind("orders", "later", "");
    sim.mail("later", orders(0..3).map(|letter| letter.delayed(1000)));
    sim
}

fn act_on_delayed(sim: &mut Sim, id: &str, action: Action) {
    let queue = inspect::schedule_of(&sim.engine.broker, &sim.engine.owner("/"), "later").unwrap().unwrap();
    let key = Key { kind: KeyKind::MessageId, bytes: id.as_bytes().into() };
    assert_eq!(
        scan(sim, queue, Selection::Keyed { key, from: 0, bytes: PAGE_BYTES, is_routine: false }, action).done,
        1
    );
}

#[test]
fn acknowledgement_says_when_through_whom_and_after_how_many_deliveries() {
    for arguments in [&[][..], &[QUORUM]] {
        let mut sim = shop(arguments);
        let received_us = sim.wall_us();
        sim.put("orders", orders(0..1));
        let (client, _) = sim.hold("orders", 1);
        sim.reject(client, 1, true);
        sim.advance(5 * SECOND);
        assert_history(&mut sim, &[]);
        sim.ack(client, 2);
        assert_history(&mut sim, &[(0..1, ACKNOWLEDGED)]);
        let item = items(&mut sim).remove(0);
        assert_eq!((item.received_us, item.left_ns / 1000, item.deliveries), (received_us, sim.wall_us(), 2));
        assert_eq!(item.connection, "127.0.0.1:40000 -> 127.0.0.1:5672");
    }
}

#[test]
fn items_are_in_order_of_departure_even_if_the_clock_goes_back() {
    let mut sim = shop(&[]);
    sim.put("orders", orders(0..100));
    let (client, _) = sim.hold("orders", 0);
    for tag in [71, 3] {
        sim.ack(client, tag);
        sim.settle();
        sim.jump(-60);
    }
    sim.lose_power_and_restart();
    work_off(&mut sim, "orders");
    assert_history(&mut sim, &[70..71, 2..3, 0..2, 3..70, 71..100].map(|ids| (ids, ACKNOWLEDGED)));
}

#[test]
fn one_acknowledgement_of_several_queues_and_priorities_tells_each_message_once() {
    let mut sim = shop(&[integer("x-max-priority", 2)]).with_queue("other", &[]);
    sim.put("orders", orders(0..60).zip([0, 2, 1].into_iter().cycle()).map(|(letter, it)| letter.priority(it)));
    sim.put("other", orders(60..90));
    let (client, _) = sim.hold("orders", 0);
    sim.consume(client, "other", Some(0));
    sim.settle();
    sim.ack_all(client);
    let mut told = Vec::from_iter(items(&mut sim).into_iter().map(|item| (item.id, item.source, item.consumer_tag)));
    told.sort();
    let source = |id| String::from(if id < 60 { "orders" } else { "other" });
    assert_eq!(told, Vec::from_iter((0..90).map(|id| (id, source(id), source(id)))));
}

#[test]
fn auto_acknowledgement_and_gets() {
    let mut sim = shop(&[]);
    sim.put("orders", orders(0..100));
    let client = sim.connect();
    sim.get(client, "orders");
    sim.ack(client, 1);
    sim.send(client, BasicGet { queue: "orders", no_ack: true, ..Default::default() });
    sim.consume(client, "orders", None);
    assert_eq!(sim.deliveries(client).len(), 99);
    let consumed = (2..100, "orders: AutoAcknowledged by guest as orders");
    assert_history(
        &mut sim,
        &[(0..1, "orders: Acknowledged by guest"), (1..2, "orders: AutoAcknowledged by guest"), consumed],
    );
}

#[test]
fn operators_get_has_an_item_only_if_it_takes_the_message() {
    let mut sim = with_dead_letters(&[]);
    sim.put("orders", orders(0..3));
    for verdict in [Verdict::PutBack, Verdict::Acknowledge, Verdict::Reject] {
        let who = ada().in_vhost(&sim.engine.broker, "/").unwrap();
        let job = jobs::begin_fetch(&mut sim.engine.broker, &who, "orders", 1, verdict).unwrap();
        assert!((0..5).any(|_| {
            sim.settle();
            jobs::poll_fetch(&mut sim.engine.broker, job).is_ready()
        }));
    }
    assert_history(&mut sim, &[(0..1, "orders: Acknowledged by ada"), (1..2, "orders: Moved rejected to dead by ada")]);
    assert_eq!(audit_entries(&mut sim), ["ada http get queue orders"; 2]);
}

#[test]
fn rejection_names_every_queue_that_it_led_to() {
    let mut sim = shop(&[("x-dead-letter-exchange", Value::text("amq.fanout"))]);
    let full = [integer("x-max-length", 0), ("x-overflow", Value::text("reject-publish"))];
    for (queue, arguments) in [("dead", &[][..]), ("full", &full), ("copies", &[])] {
        sim.declare(queue, true, arguments);
        sim.bind(queue, "amq.fanout", "");
    }
    sim.put("orders", orders(0..100));
    let (client, _) = sim.hold("orders", 0);
    sim.reject_all(client, false);
    assert_history(&mut sim, &[(0..100, "orders: Moved rejected to dead+copies by guest as orders")]);
    assert!(items(&mut sim).iter().all(|item| item.deliveries == 1));
}

#[test]
fn rejection_names_its_client_even_if_that_has_gone_before_the_body_is_read_back() {
    let mut sim = with_dead_letters(&[]);
    sim.put("orders", orders(0..100));
    let (client, _) = sim.hold("orders", 0);
    sim.reject_all(client, false);
    sim.turn();
    sim.disconnect(client);
    assert_history(&mut sim, &[(0..100, "orders: Moved rejected to dead by guest as orders")]);
}

#[test]
fn delivery_limit_counts_every_delivery_across_retries() {
    let retrying = [("x-delayed-retry-type", Value::text("all")), integer("x-delayed-retry-min", 100)];
    for arguments in [&[][..], &retrying] {
        let mut sim = with_dead_letters(&[arguments, &[QUORUM, integer("x-delivery-limit", 2)]].concat());
        sim.put("orders", orders(0..1));
        let (client, _) = sim.hold("orders", 1);
        for tag in 1..=3 {
            sim.reject(client, tag, true);
            sim.advance(SECOND);
        }
        assert_history(&mut sim, &[(0..1, "orders: Moved delivery_limit to dead by guest as orders")]);
        assert_eq!(items(&mut sim)[0].deliveries, 3);
    }
}

#[test]
fn expiry_at_the_head_and_in_the_middle() {
    let mut sim = with_dead_letters(&[integer("x-message-ttl", 5000)]);
    sim.put("orders", orders(0..50).chain(orders(50..100).map(|letter| letter.expiring(1000))));
    sim.advance(10 * SECOND);
    assert_history(&mut sim, &[50..100, 0..50].map(|ids| (ids, "orders: Moved expired to dead")));
    assert!(items(&mut sim).iter().all(|item| item.deliveries == 0));
}

#[test]
fn length_limit_at_the_head_and_at_the_door() {
    for (overflow, ids) in [("drop-head", 0..3), ("reject-publish-dlx", 2..5), ("reject-publish", 0..0)] {
        let mut sim = with_dead_letters(&[integer("x-max-length", 2), ("x-overflow", Value::text(overflow))]);
        sim.burst("", orders(0..5).map(|letter| letter.keyed("orders")));
        assert_history(&mut sim, &[(ids, "orders: Moved maxlen to dead")]);
    }
}

#[test]
fn loss_is_in_history_only_if_lost_and_found_does_not_have_it() {
    for is_kept in [true, false] {
        let limits = [integer("x-max-length", 2), integer("x-message-ttl", 1000), UNKEPT];
        let mut sim = shop(&limits[..if is_kept { 2 } else { 3 }]);
        sim.put("orders", orders(0..3));
        let client = sim.connect();
        sim.get(client, "orders");
        sim.reject(client, 1, false);
        sim.advance(2 * SECOND);
        let dropped = [
            (0..1, "orders: Dropped maxlen"),
            (1..2, "orders: Dropped rejected by guest"),
            (2..3, "orders: Dropped expired"),
        ];
        assert_history(&mut sim, if is_kept { &[] } else { &dropped });
        assert_eq!(try_inventory(&mut sim).unwrap().len(), if is_kept { 3 } else { 0 });
    }
}

#[test]
fn purge_spares_what_a_consumer_holds_and_a_delete_does_not() {
    let mut sim = shop(&[]);
    sim.put("orders", orders(0..100));
    let (client, _) = sim.hold("orders", 10);
    purge(&mut sim, "orders");
    sim.ack(client, 1);
    sim.settle();
    delete(&mut sim, "orders");
    let [purged, deleted] = ["purged", "deleted"].map(|reason| format!("orders: Dropped {reason} by guest, whole"));
    assert_history(&mut sim, &[(10..100, &purged), (0..1, ACKNOWLEDGED), (1..10, &deleted)]);
}

#[test]
fn purge_takes_every_priority_and_what_was_requeued_or_waits_for_a_retry() {
    let retrying = [("x-delayed-retry-type", Value::text("all")), integer("x-delayed-retry-min", 60_000)];
    for arguments in [&[][..], &retrying] {
        let mut sim = shop(&[arguments, &[integer("x-max-priority", 2)]].concat());
        sim.put("orders", orders(0..90).zip([0, 2, 1].into_iter().cycle()).map(|(letter, it)| letter.priority(it)));
        let (client, _) = sim.hold("orders", 10);
        sim.send(client, BasicCancel { consumer_tag: "orders", no_wait: true });
        [2, 3, 7].into_iter().for_each(|tag| sim.reject(client, tag, true));
        sim.settle();
        purge(&mut sim, "orders");
        sim.lose_power_and_restart();
        let (purged, held) = (ids_from(&mut sim, "orders"), sim.drain_ids("orders"));
        let mut all = [purged, held.clone()].concat();
        all.sort_unstable();
        assert_eq!((held.len(), all), (7, Vec::from_iter(0..90)));
    }
}

#[test]
fn duplicate_is_told_of_the_queue_or_the_exchange_that_turned_it_away() {
    let mut sim = shop(&[DEDUPLICATING]).with_queue("behind", &[]);
    sim.add_exchange("gate", "x-message-deduplication", &[integer("x-cache-size", 10)]);
    sim.bind("behind", "gate", "");
    sim.put("orders", orders(0..2).chain(orders(1..2)));
    sim.mail("gate", orders(2..4).chain(orders(2..3)));
    assert_history(&mut sim, &[(1..2, "orders: Dropped duplicate"), (2..3, "gate: Dropped duplicate")]);
}

#[test]
fn operators_move() {
    let mut sim = shop(&[]).with_queue("parked", &[]);
    sim.put("orders", orders(0..3));
    let queue = queue_key(&sim, "orders");
    let (mut selections, action) = sending(&sim, queue, Some("parked"));
    assert_eq!(scan(&mut sim, queue, selections.remove(0), action).done, 3);
    assert_history(&mut sim, &[(0..3, "orders: Moved operator to parked by ada")]);
}

#[test]
fn delayed_message_that_is_released_cancelled_or_due() {
    let mut sim = with_delays();
    sim.mail("later", orders(3..4).map(|letter| letter.delayed(1000)).chain([cancel(0)]));
    act_on_delayed(&mut sim, "1", Action::Cancel);
    act_on_delayed(&mut sim, "2", Action::Release);
    sim.advance(2 * SECOND);
    let cancelled = [(0..1, "later: Dropped cancelled by guest"), (1..2, "later: Dropped cancelled by ada")];
    let moved = [(2..3, "later: Moved released to orders by ada"), (3..4, "later: Moved due to orders")];
    assert_history(&mut sim, &[cancelled, moved].concat());
}

#[test]
fn deleted_exchange_leaves_its_delayed_messages_whole() {
    let mut sim = with_delays();
    sim.call(ExchangeDelete { exchange: "later", ..Default::default() });
    sim.advance(2 * SECOND);
    assert_history(&mut sim, &[(0..3, "later: Dropped deleted by guest, whole")]);
}

#[test]
fn transaction_has_items_only_once_it_commits() {
    let mut sim = with_dead_letters(&[]);
    sim.put("orders", orders(0..100));
    let clerk = sim.connect_transactional();
    sim.consume(clerk, "orders", Some(0));
    sim.settle();
    sim.ack_all(clerk);
    sim.send(clerk, TxRollback {});
    sim.send(clerk, BasicAck { delivery_tag: 60, multiple: true });
    sim.reject_all(clerk, false);
    assert_history(&mut sim, &[]);
    let survivors = survivors_of(&mut sim, |sim| {
        sim.send(clerk, TxCommit {});
        sim.settle();
    });
    assert_history(&mut sim, &[(0..60, ACKNOWLEDGED), (60..100, "orders: Moved rejected to dead by guest as orders")]);
    for mut survivor in survivors {
        assert!([(100, 0), (0, 100)].contains(&(survivor.report("orders").ready, items(&mut survivor).len())));
    }
}

#[test]
fn power_cut_leaves_each_message_in_its_queue_or_in_history() {
    let mut sim = shop(&[]);
    sim.put("orders", orders(0..200));
    let mut counts = Vec::new();
    for mut survivor in survivors_of(&mut sim, |sim| {
        let (client, _) = sim.hold("orders", 40);
        for _ in 0..2 {
            sim.ack_all(client);
            sim.settle();
        }
        sim.disconnect(client);
        purge(sim, "orders");
        sim.checkpoint();
    }) {
        let past = ids_from(&mut survivor, "orders");
        counts.push(past.len());
        assert_eq!([past, survivor.drain_ids("orders")].concat(), Vec::from_iter(0..200));
    }
    assert!([40, 80, 200].iter().all(|count| counts.contains(count)), "{counts:?}");
}
