//! Deadlines, on a clock that wakes the engine only when it asks.

use crate::support::Event::{Ack, ChannelClosed, Other};
use crate::support::*;
use leveret_amqp091::wire::frame::HEARTBEAT;
use leveret_amqp091::wire::method::*;
use leveret_broker::inspect;
use leveret_store::DropReason;

#[test]
fn handshake_that_stalls_anywhere_is_dropped_after_ten_seconds() {
    let mut sim = Sim::new();
    let words = handshake(0);
    let open_bytes = words.len() - frame_of(ChannelOpen::default()).len();
    let stalled = Vec::from_iter((0..open_bytes).map(|said| {
        let client = sim.dial(LOOPBACK);
        sim.send_bytes(client, &words[..said]);
        client
    }));
    let open = sim.connect();
    sim.advance(10 * SECOND - MILLISECOND);
    assert!(stalled.iter().all(|&client| sim.is_connected(client)));
    sim.advance(SECOND / 2);
    assert!(!stalled.iter().any(|&client| sim.is_connected(client)) && sim.is_connected(open));
}

#[test]
fn heartbeats_go_both_ways_and_three_missed_ones_end_the_connection() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    sim.fill("orders", 0..1, 8);
    let client = sim.connect_with_heartbeat(2);
    sim.get(client, "orders").unwrap();
    for _ in 0..5 {
        sim.advance(2 * SECOND);
        assert!(sim.received(client).contains(&Other("heartbeat")));
        sim.send_bytes(client, &HEARTBEAT);
    }
    sim.advance(6 * SECOND);
    assert!(sim.is_connected(client));
    sim.advance(SECOND / 2);
    assert!(!sim.is_connected(client));
    assert_eq!(sim.report("orders").ready, 1);
}

#[test]
fn heartbeats_pass_a_reply_that_waits_for_the_disk() {
    let mut sim = Sim::new();
    let client = sim.connect_with_heartbeat(2);
    sim.is_disk_stalled = true;
    sim.send(client, QueueDeclare { queue: "orders", durable: true, ..Default::default() });
    sim.set_room(client, 3);
    sim.advance(SECOND);
    sim.set_room(client, usize::MAX);
    sim.advance(2 * SECOND);
    sim.is_disk_stalled = false;
    assert_eq!(sim.events(client), ["heartbeat", "heartbeat", "heartbeat", "queue.declare_ok"].map(Other));
}

#[test]
fn blocked_publisher_is_not_taken_for_a_silent_one() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    let client = sim.connect_with_heartbeat(1);
    sim.send(client, ConfirmSelect { no_wait: true });
    sim.engine.broker.set_alarm(Some(Alarm::Disk));
    sim.publish(client, to("", "orders"), 0, 8);
    sim.advance(60 * SECOND);
    sim.engine.broker.set_alarm(None);
    let events = sim.events(client);
    assert!(events.len() > 60 && events.ends_with(&[Other("connection.unblocked"), Ack(1)]));
}

#[test]
fn client_that_never_answers_a_close_is_dropped() {
    let mut sim = Sim::new();
    let client = sim.connect();
    sim.send(client, ChannelOpen::default());
    assert_eq!(sim.events(client), [Event::ConnectionClosed(504)]);
    sim.advance(4 * SECOND);
    assert!(!sim.is_connected(client));
}

#[test]
fn unanswered_delivery_closes_its_channel_and_is_requeued() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    sim.fill("orders", 0..2, 8);
    let (client, _) = sim.hold("orders", 1);
    sim.advance(1700 * SECOND);
    sim.ack(client, 1);
    sim.advance(1799 * SECOND);
    assert_eq!(ids(&sim.deliveries(client)), [1]);
    sim.advance(2 * SECOND);
    assert_eq!(sim.events(client), [ChannelClosed(406)]);
    assert_eq!(ids(&sim.drain("orders")), [1]);
}

#[test]
fn short_consumer_timeout_is_not_hidden_behind_a_longer_one() {
    for is_in_transaction in [false, true] {
        let mut sim = Sim::new().with_queue("patient", &[]).with_queue("hasty", &[integer("x-consumer-timeout", 5000)]);
        let client = if is_in_transaction { sim.connect_transactional() } else { sim.connect() };
        for queue in ["patient", "hasty"] {
            sim.fill(queue, 0..1, 8);
            let tag = sim.get(client, queue).unwrap().tag;
            if is_in_transaction {
                sim.ack(client, tag);
            }
            sim.advance(4 * SECOND);
        }
        assert_eq!(sim.events(client), []);
        sim.advance(2 * SECOND);
        assert_eq!(sim.events(client), [ChannelClosed(406)]);
    }
}

#[test]
fn messages_on_disk_expire_on_time_with_nobody_connected() {
    let mut sim = Sim::new().with_queue("offers", &[integer("x-message-ttl", 10_000)]);
    sim.fill("offers", 0..700, 100);
    sim.advance(5 * SECOND);
    sim.fill("offers", 700..1000, 100);
    for left in [300, 0] {
        let before = sim.report("offers").ready;
        sim.advance(5 * SECOND - MILLISECOND);
        assert_eq!(sim.report("offers").ready, before);
        sim.advance(MILLISECOND);
        assert_eq!(sim.report("offers").ready, left);
    }
    assert_eq!(sim.report("offers").books.dropped[&DropReason::Expired], 1000);
}

#[test]
fn ttl_runs_on_while_the_broker_is_down() {
    let mut sim = Sim::new().with_queue("offers", &[integer("x-message-ttl", 10_000)]);
    sim.fill("offers", 0..100, 100);
    sim.advance(5 * SECOND);
    sim.fill("offers", 100..200, 100);
    let restart = || sim.successor(sim.disk.after_power_cut(), 6 * SECOND);
    assert_eq!(ids(&restart().drain("offers")), Vec::from_iter(100..200));

    let mut untouched = restart();
    untouched.advance(4 * SECOND - MILLISECOND);
    assert_eq!(untouched.report("offers").ready, 100);
    untouched.advance(MILLISECOND);
    assert_eq!(untouched.report("offers").ready, 0);
}

#[test]
fn message_that_expires_with_a_consumer_goes_when_it_is_requeued() {
    let mut sim = Sim::new().with_queue("offers", &[integer("x-message-ttl", 1000)]);
    sim.fill("offers", 0..50, 1000);
    let (client, _) = sim.hold("offers", 0);
    sim.advance(2 * SECOND);
    assert_eq!(sim.report("offers").unacknowledged, 50);
    sim.send(client, BasicNack { delivery_tag: 0, multiple: true, requeue: true });
    assert_eq!(sim.events(client), []);
    assert_eq!(sim.report("offers").books.dropped[&DropReason::Expired], 50);
}

#[test]
fn queue_expires_once_it_has_gone_unused_for_its_whole_lease() {
    let mut sim = Sim::new().with_queue("session", &[integer("x-expires", 10_000)]);
    let (consumer, _) = sim.hold("session", 0);
    sim.advance(60 * SECOND);
    sim.disconnect(consumer);
    sim.advance(9 * SECOND);
    let getter = sim.connect();
    assert_eq!(sim.get(getter, "session"), None);
    sim.advance(9 * SECOND);
    // Publishing is no use of the queue.
    sim.fill("session", 0..3, 8);
    sim.advance(SECOND - MILLISECOND);
    assert!(sim.has_queue("session"));
    sim.advance(MILLISECOND);
    assert!(!sim.has_queue("session"));

    sim.lose_power_and_restart();
    assert!(!sim.has_queue("session"));
    assert_eq!(inspect::closed_books(&sim.engine.broker).dropped[&DropReason::QueueExpired], 3);
}

#[test]
fn lease_starts_again_at_a_restart() {
    let sim = Sim::new().with_queue("session", &[integer("x-expires", 10_000)]);
    let mut sim = sim.successor(sim.disk.after_power_cut(), 3600 * SECOND);
    sim.advance(10 * SECOND - MILLISECOND);
    assert!(sim.has_queue("session"));
    sim.advance(MILLISECOND);
    assert!(!sim.has_queue("session"));
}

#[test]
fn oldest_message_is_known_on_disk_with_a_consumer_and_after_a_restart() {
    let age = |sim: &mut Sim| {
        sim.advance(2 * SECOND);
        let queue =
            inspect::queue_info(&sim.engine.broker, inspect::queue_key(&sim.engine.broker, "/", "orders").unwrap())
                .unwrap();
        queue.oldest.map(|_| queue.oldest_age_us / 1_000_000)
    };
    let mut sim = Sim::new().with_queue("orders", &[integer("x-max-priority", 5)]);
    assert_eq!(age(&mut sim), None);
    sim.put("orders", [letter(0).sized(5000)]);
    sim.advance(100 * SECOND);
    sim.put("orders", [letter(1).sized(5000).priority(5)]);
    assert_eq!(age(&mut sim), Some(102));
    sim.lose_power_and_restart();
    assert_eq!((age(&mut sim), sim.engine.overview().consumed_age_us), (Some(104), 0));
    let (client, _) = sim.hold("orders", 0);
    assert_eq!((age(&mut sim), sim.engine.overview().consumed_age_us), (Some(106), 106_000_000));
    sim.ack(client, 2);
    assert_eq!(age(&mut sim), Some(8));
    sim.ack(client, 1);
    assert_eq!(age(&mut sim), None);
}
