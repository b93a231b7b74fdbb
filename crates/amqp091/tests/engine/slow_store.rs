//! Consumers of a backlog, while the store is far behind with the batches or takes long over each.

use crate::support::*;
use leveret_amqp091::wire::method::QueuePurge;
use leveret_broker::BrokerConfig;

/// A broker that has 100 messages in "q", all of them only in a segment.
fn with_backlog(config: BrokerConfig, arguments: &[Argument]) -> Sim {
    let mut sim = Sim::with(config, 1).with_queue("q", arguments);
    sim.fill("q", 0..100, 100);
    sim.stop_and_restart();
    sim.settle();
    sim
}

/// What the client is given while the store does nothing but checkpoints.
fn given_during_checkpoints(sim: &mut Sim, client: Client) -> Vec<u64> {
    for _ in 0..300 {
        sim.turn();
        sim.commit();
        sim.checkpoint();
    }
    ids(&Vec::from_iter(sim.received(client).into_iter().filter_map(Event::into_delivery)))
}

#[test]
fn a_checkpoint_reads_for_a_consumer_whose_batch_it_has_not_reached() {
    let mut sim = with_backlog(config(), &[]);
    let (publisher, consumer) = (sim.connect(), sim.connect());
    sim.publish(publisher, to("", "q"), 100, 100);
    sim.consume(consumer, "q", Some(0));
    assert_eq!(given_during_checkpoints(&mut sim, consumer), Vec::from_iter(0..100));
    assert_eq!(ids(&sim.deliveries(consumer)), [100], "the store had yet to get this one");
}

#[test]
fn a_checkpoint_reads_nothing_that_has_been_purged() {
    let mut sim = with_backlog(config(), &[]);
    let client = sim.connect();
    sim.send(client, QueuePurge { queue: "q", no_wait: true, ..Default::default() });
    sim.publish(client, to("", "q"), 100, 2 * CACHE_BYTES as usize);
    sim.consume(client, "q", Some(0));
    assert!(given_during_checkpoints(&mut sim, client).is_empty());
    assert_eq!(ids(&sim.deliveries(client)), [100]);
}

#[test]
fn a_checkpoint_reads_nothing_that_has_expired_in_the_middle_of_a_queue() {
    let mut sim = Sim::new().with_queue("q", &[]);
    sim.put("q", [letter(0), letter(1).expiring(1000), letter(2)]);
    sim.stop_and_restart();
    let client = sim.connect();
    sim.put("q", [letter(3).expiring(1000), letter(4)]);
    sim.tick(SECOND);
    while sim.report("q").books.held() > 3 {
        sim.commit();
        sim.apply();
        sim.turn();
    }
    sim.consume(client, "q", Some(0));
    assert!(given_during_checkpoints(&mut sim, client).is_empty());
    assert_eq!(ids(&sim.deliveries(client)), [0, 2, 4]);
}

#[test]
fn pages_grow_for_a_consumer_who_waits_long_for_each() {
    let mut sim = Sim::with(BrokerConfig { cache_bytes: 1 << 20, ..config() }, 1).with_queue("q", &[]);
    sim.fill("q", 0..1000, 100);
    sim.stop_and_restart();
    let client = sim.connect();
    sim.consume(client, "q", Some(0));
    for _ in 0..20 {
        (0..3).for_each(|_| sim.turn());
        sim.tick(SECOND);
        sim.commit();
        sim.apply();
    }
    sim.turn();
    let given = sim.received(client).into_iter().filter_map(Event::into_delivery);
    assert_eq!(given.count(), 1000, "the smallest page has three");
}
