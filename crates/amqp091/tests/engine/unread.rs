//! Clients beside others whose unread output has spent its budget.

use crate::support::*;
use leveret_amqp091::wire::method::{BasicGet, BasicPublish, TxCommit};
use leveret_broker::{BrokerConfig, MemoryShares, Use};

const OUTPUT_BYTES: u64 = 1 << 20;
const LARGE_BYTES: usize = 400_000;

fn with_jobs() -> Sim {
    let memory = MemoryShares { output: OUTPUT_BYTES, ..config().memory };
    let config = BrokerConfig { memory, cache_bytes: 8 << 20, pipeline_bytes: 8 << 20, ..config() };
    let mut sim = Sim::with(config, 1).with_queue("jobs", &[]).with_queue("results", &[]);
    sim.fill("jobs", 0..30, 200_000);
    sim
}

fn with_workers_that_do_not_read() -> Sim {
    let mut sim = with_jobs();
    for _ in 0..6 {
        let worker = sim.connect();
        sim.set_room(worker, 0);
        sim.consume(worker, "jobs", Some(0));
    }
    sim.settle();
    assert!(sim.engine.charged(Use::Output) >= OUTPUT_BYTES);
    sim
}

/// A worker with one thread reads again only once it has sent its result.
#[test]
fn large_message_that_has_a_route_does_not_wait() {
    let mut sim = with_workers_that_do_not_read();
    let (plain, transactional) = (sim.connect(), sim.connect_transactional());
    for client in [plain, transactional] {
        sim.publish(client, BasicPublish { mandatory: true, ..to("", "results") }, 1, LARGE_BYTES);
    }
    sim.send(transactional, TxCommit {});
    sim.settle();
    assert_eq!(sim.report("results").ready, 2);
}

#[test]
fn consumer_of_smaller_messages_does_not_wait() {
    let mut sim = with_jobs();
    sim.fill("results", 0..3, 5000);
    sim.declare("documents", true, &[]);
    sim.fill("documents", 0..100, 20_000);
    for _ in 0..60 {
        let worker = sim.connect();
        sim.set_room(worker, 0);
        sim.consume(worker, "documents", Some(0));
    }
    sim.settle();
    assert!(sim.engine.charged(Use::Output) >= OUTPUT_BYTES);
    assert_eq!(sim.drain_ids("results"), [0, 1, 2]);
}

#[test]
fn large_message_that_would_be_returned_waits() {
    let mut sim = with_workers_that_do_not_read();
    let client = sim.connect();
    sim.publish(client, BasicPublish { mandatory: true, ..to("", "nowhere") }, 1, LARGE_BYTES);
    assert_eq!(sim.events(client), []);
}

#[test]
fn transaction_for_which_others_wait_gets_its_next_message() {
    let memory = MemoryShares { output: 4 * OUTPUT_BYTES, intake: OUTPUT_BYTES, ..config().memory };
    let config = BrokerConfig { memory, cache_bytes: 8 << 20, pipeline_bytes: 8 << 20, ..config() };
    let mut sim = Sim::with(config, 1).with_queue("jobs", &[]).with_queue("results", &[]);
    sim.fill("jobs", 0..30, LARGE_BYTES);
    let first = sim.connect_transactional();
    (0..3).for_each(|id| sim.publish(first, to("", "results"), id, LARGE_BYTES));
    sim.settle();
    for id in 0..12 {
        let other = sim.connect_transactional();
        sim.set_room(other, 0);
        sim.consume(other, "jobs", Some(0));
        sim.publish(other, to("", "results"), id, LARGE_BYTES);
    }
    sim.settle();
    assert!(sim.engine.charged(Use::Output) >= 3 * OUTPUT_BYTES);
    sim.consume(first, "jobs", Some(1));
    assert_eq!(sim.deliveries(first).len(), 1);
}

#[test]
fn gets_of_a_client_that_has_gone_take_no_output() {
    let mut sim = with_jobs();
    let client = sim.connect();
    sim.set_room(client, 0);
    (0..20).for_each(|_| sim.send(client, BasicGet { queue: "jobs", ..Default::default() }));
    sim.settle();
    let taken = sim.report("jobs").unacknowledged;
    assert!((1..20).contains(&taken), "{taken}");
    sim.publish(client, to("", "results"), 1, 8);
    sim.break_socket(client);
    sim.advance(SECOND);
    assert!(sim.engine.charged(Use::Output) < 10_000);
    assert_eq!((sim.report("jobs").unacknowledged, sim.report("results").ready), (taken, 1));
}
