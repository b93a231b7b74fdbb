//! Clients that are too fast or too slow are held back, cost bounded memory, and lose nothing.

use crate::support::Event::{Ack, Other};
use crate::support::*;
use leveret_amqp091::wire::method::*;
use leveret_broker::BrokerConfig;
use leveret_codec::Value;

const BODY_BYTES: usize = 1000;

/// Runs to rest, and returns the most that the cache held after any turn.
fn cache_peak(sim: &mut Sim) -> u64 {
    sim.cache_peak = 0;
    sim.settle();
    sim.cache_peak
}

#[test]
fn consumer_that_stops_reading_holds_little_and_the_rest_goes_to_others() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    let (slow, _) = sim.hold("orders", 0);
    sim.set_room(slow, 0);
    sim.fill("orders", 0..1000, BODY_BYTES);
    assert!(sim.unsent_bytes(slow) < (256 << 10) + 2 * BODY_BYTES);

    let taken = sim.report("orders").unacknowledged;
    assert!((200..300).contains(&taken), "{taken}");
    assert_eq!(ids(&sim.drain("orders")), Vec::from_iter(taken..1000));
    sim.set_room(slow, usize::MAX);
    assert_eq!(ids(&sim.deliveries(slow)), Vec::from_iter(0..taken));
}

#[test]
fn slow_reader_gets_everything_in_order_whatever_its_socket_takes_at_a_time() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    sim.fill("orders", 0..400, BODY_BYTES);
    sim.fill("orders", 400..420, 40_000);
    let (client, mut random, mut received) = (sim.connect(), fastrand::Rng::with_seed(1), Vec::new());
    sim.consume(client, "orders", None);
    for _ in 0..300 {
        sim.set_room(client, random.usize(..20_000));
        received.extend(sim.deliveries(client));
    }
    assert_eq!(ids(&received), Vec::from_iter(0..420));
    assert_eq!(sim.report("orders").books.acknowledged, 420);
}

#[test]
fn client_that_ignores_its_returns_is_no_longer_read() {
    let mut sim = Sim::new();
    let client = sim.connect();
    sim.set_room(client, 0);
    (0..100).for_each(|id| sim.publish(client, BasicPublish { mandatory: true, ..to("", "nowhere") }, id, 60_000));
    sim.settle();
    assert!(sim.unsent_bytes(client) < (4 << 20) + 70_000);
    sim.set_room(client, usize::MAX);
    assert_eq!(sim.events(client), Vec::from_iter((0..100).map(Event::Return)));
}

#[test]
fn publisher_faster_than_the_disk_waits_while_a_quiet_one_passes() {
    let mut sim = Sim::new().with_queue("orders", &[]).with_queue("quiet", &[]);
    let (busy, quiet) = (sim.connect_confirming(), sim.connect());
    sim.is_disk_stalled = true;
    (0..500).for_each(|id| sim.publish(busy, to("", "orders"), id, BODY_BYTES));
    assert_eq!(sim.events(busy), []);
    assert!(sim.uncommitted_bytes() < PIPELINE_BYTES / 2, "{}", sim.uncommitted_bytes());

    sim.publish(quiet, to("", "quiet"), 0, BODY_BYTES);
    sim.settle();
    assert_eq!(sim.report("quiet").ready, 1);
    sim.is_disk_stalled = false;
    assert_eq!(sim.events(busy).last(), Some(&Ack(500)));
    assert_eq!(ids(&sim.drain("orders")), Vec::from_iter(0..500));
}

#[test]
fn crowd_of_publishers_cannot_outgrow_the_pipeline() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    let clients = Vec::from_iter((0..200).map(|_| sim.connect_confirming()));
    sim.is_disk_stalled = true;
    for &client in &clients {
        (0..10).for_each(|id| sim.publish(client, to("", "orders"), id, BODY_BYTES));
    }
    sim.settle();
    // A publish that had begun when the ceiling was reached is finished: its bytes are in memory either way.
    let begun_bytes = (clients.len() * BODY_BYTES) as u64;
    assert!(sim.uncommitted_bytes() < 4 * PIPELINE_BYTES + begun_bytes, "{}", sim.uncommitted_bytes());
    sim.is_disk_stalled = false;
    clients.into_iter().for_each(|client| assert_eq!(sim.events(client).last(), Some(&Ack(10))));
}

#[test]
fn alarm_blocks_publishers_and_transactions_while_consumers_go_on() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    sim.fill("orders", 0..100, BODY_BYTES);
    let (publisher, clerk, idle) = (sim.connect_confirming(), sim.connect_transactional(), sim.connect());
    sim.publish(clerk, to("", "orders"), 101, 8);
    sim.settle();

    sim.engine.broker.set_alarm(Some(Alarm::Disk));
    sim.publish(publisher, to("", "orders"), 100, 8);
    sim.send(clerk, TxCommit {});
    assert_eq!(ids(&sim.drain("orders")), Vec::from_iter(0..100));
    [publisher, clerk].into_iter().for_each(|client| assert_eq!(sim.events(client), [Other("connection.blocked")]));

    sim.engine.broker.set_alarm(None);
    assert_eq!(sim.events(publisher), [Other("connection.unblocked"), Ack(1)]);
    assert_eq!(sim.events(clerk), [Other("connection.unblocked"), Other("tx.commit_ok")]);
    assert_eq!(sim.events(idle), []);
    assert_eq!(ids(&sim.drain("orders")), [100, 101]);
}

#[test]
fn backlog_stays_within_the_cache_as_it_is_held_requeued_and_dead_lettered() {
    let cache_bytes = 128 << 10;
    let mut sim = Sim::with(BrokerConfig { cache_bytes, ..config() }, 1)
        .with_queue("orders", &dead_letters_to("dead"))
        .with_queue("dead", &[]);
    let (publisher, consumer) = (sim.connect(), sim.connect());
    let mut peaks = Vec::new();
    (0..2000).for_each(|id| sim.publish(publisher, to("", "orders"), id, BODY_BYTES));
    peaks.push(cache_peak(&mut sim));
    sim.consume(consumer, "orders", Some(0));
    peaks.push(cache_peak(&mut sim));
    for requeue in [true, false] {
        sim.send(consumer, BasicNack { delivery_tag: 0, multiple: true, requeue });
        peaks.push(cache_peak(&mut sim));
    }
    assert!(peaks.iter().all(|&peak| peak <= cache_bytes), "{peaks:?}");
    assert_eq!(ids(&sim.drain("dead")), Vec::from_iter(0..2000));
    assert_eq!(sim.engine.charged(Use::Cache), 0);
}

#[test]
fn stuck_queues_give_up_the_cache() {
    let cache_bytes = 1000 * BODY_BYTES as u64;
    let mut sim = Sim::with(BrokerConfig { cache_bytes, ..config() }, 1);
    let queues = Vec::from_iter((0..8).map(|n| format!("stuck-{n}")));
    for queue in &queues {
        sim.declare(queue, true, &[("x-max-priority", Value::I64(1))]);
        sim.hold(queue, 1);
        sim.fill(queue, 0..100, BODY_BYTES);
    }
    let cached = sim.engine.charged(Use::Cache);
    assert!((cache_bytes / 4 * 3..cache_bytes).contains(&cached), "{cached}");
    sim.advance(SECOND);
    assert!(sim.engine.charged(Use::Cache) < cache_bytes / 4 * 3);
    queues.iter().for_each(|queue| assert_eq!(ids(&sim.drain(queue)), Vec::from_iter(1..100)));
}

#[test]
fn burst_reaches_a_reading_consumer_though_its_queue_holds_next_to_nothing() {
    for argument in [integer("x-message-ttl", 0), integer("x-max-length", 2), integer("x-max-length-bytes", 60_000)] {
        let mut sim = Sim::with(BrokerConfig::default(), 1).with_queue("orders", &[argument]);
        let (consumer, _) = sim.hold("orders", 0);
        let publisher = sim.connect_transactional();
        (0..20).for_each(|id| sim.publish(publisher, to("", "orders"), id, 50_000));
        sim.send(publisher, TxCommit {});
        assert_eq!(ids(&sim.deliveries(consumer)), Vec::from_iter(0..20), "{argument:?}");
    }
}
