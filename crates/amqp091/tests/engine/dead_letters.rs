//! Dead letters whose bodies are on disk, or that have nowhere to go yet.

use crate::support::*;
use leveret_amqp091::wire::method::*;
use leveret_broker::inspect;
use leveret_codec::Value;
use leveret_store::DropReason;

const REJECT_PUBLISH: Argument = ("x-overflow", Value::String(b"reject-publish"));
const AT_LEAST_ONCE: [Argument; 3] =
    [QUORUM, REJECT_PUBLISH, ("x-dead-letter-strategy", Value::String(b"at-least-once"))];
const REJECT_ALL: BasicNack = BasicNack { delivery_tag: 0, multiple: true, requeue: false };

fn with_source(arguments: &[Argument]) -> Sim {
    Sim::new().with_queue("orders", &[arguments, &dead_letters_to("dead")].concat())
}

fn reject_all(sim: &mut Sim) {
    let (client, _) = sim.hold("orders", 0);
    sim.send(client, REJECT_ALL);
    sim.settle();
}

#[test]
fn bodies_are_read_back_whole_and_in_order_whatever_the_cause() {
    let causes: [(&[Argument], u64); 3] = [
        (&[("x-message-ttl", Value::I64(1000))], 1500),
        (&[("x-max-length", Value::I64(100))], 1400),
        (&[("x-max-length-bytes", Value::I64(50 * 300))], 1450),
    ];
    for (arguments, moved) in causes {
        let mut sim = with_source(arguments).with_queue("dead", &[]);
        sim.fill("orders", 0..1500, 300);
        sim.advance(SECOND);
        assert_eq!(ids(&sim.drain("dead")), Vec::from_iter(0..moved));
        assert_eq!(ids(&sim.drain("orders")), Vec::from_iter(moved..1500));
    }
}

#[test]
fn rejected_deliveries_that_gave_up_their_bodies_move_whole() {
    for durable in [true, false] {
        let mut sim = Sim::new().with_queue("dead", &[]);
        sim.declare("orders", durable, &dead_letters_to("dead"));
        sim.fill("orders", 0..300, 1000);
        reject_all(&mut sim);
        sim.lose_power_and_restart();
        assert_eq!(ids(&sim.drain("dead")), Vec::from_iter(0..300));
    }
}

#[test]
fn transaction_reads_back_what_it_rejects_and_moves_it_in_its_own_batch() {
    let mut sim = with_source(&[]).with_queue("dead", &[]);
    sim.fill("orders", 0..100, 1000);
    let clerk = sim.connect_transactional();
    sim.consume(clerk, "orders", Some(0));
    assert_eq!(sim.deliveries(clerk).len(), 100);
    sim.send(clerk, REJECT_ALL);
    sim.send(clerk, TxCommit {});
    sim.disk.cut_power_at_every_call();
    assert_eq!(sim.events(clerk), [Event::Other("tx.commit_ok")]);
    for disk in sim.disk.take_survivors() {
        let survivor = sim.successor(disk, SECOND);
        assert!(matches!(["orders", "dead"].map(|queue| survivor.report(queue).ready), [100, 0] | [0, 100]));
    }
    assert_eq!(ids(&sim.drain("dead")), Vec::from_iter(0..100));
}

#[test]
fn at_most_once_dead_letter_with_no_route_is_counted_as_dropped() {
    let mut sim = with_source(&[]);
    sim.fill("orders", 0..50, 1000);
    reject_all(&mut sim);
    assert_eq!(sim.report("orders").books.dropped[&DropReason::Rejected], 50);
}

#[test]
fn at_least_once_dead_letter_waits_for_a_route() {
    let mut sim = with_source(&AT_LEAST_ONCE);
    sim.fill("orders", 0..50, 1000);
    reject_all(&mut sim);
    sim.advance(60 * SECOND);
    assert_eq!(sim.report("orders").dead_lettering, 50);
    sim.declare("dead", true, &[]);
    sim.advance(SECOND);
    assert_eq!(ids(&sim.drain("dead")), Vec::from_iter(0..50));
}

#[test]
fn at_least_once_dead_letter_waits_for_room() {
    let mut sim = with_source(&AT_LEAST_ONCE).with_queue("dead", &[REJECT_PUBLISH, ("x-max-length", Value::I64(10))]);
    sim.fill("orders", 0..30, 1000);
    reject_all(&mut sim);
    assert_eq!((sim.report("orders").dead_lettering, sim.report("dead").ready), (20, 10));
    let (client, mut received) = sim.hold("dead", 0);
    sim.advance(3 * SECOND);
    received.extend(sim.deliveries(client));
    assert_eq!(ids(&received), Vec::from_iter(0..30));
}

#[test]
fn expired_backlog_with_no_route_outlasts_a_power_cut() {
    let mut sim = with_source(&[&AT_LEAST_ONCE[..], &[("x-message-ttl", Value::I64(1000))]].concat());
    sim.fill("orders", 0..1500, 20);
    sim.advance(5 * SECOND);
    sim.lose_power_and_restart();
    sim.advance(5 * SECOND);
    let client = sim.connect();
    assert_eq!(sim.get(client, "orders"), None);
    sim.declare("dead", true, &[]);
    sim.advance(SECOND);
    assert_eq!(ids(&sim.drain("dead")), Vec::from_iter(0..1500));
}

#[test]
fn moves_pause_on_a_full_disk() {
    let mut sim = with_source(&[]).with_queue("dead", &[]);
    sim.fill("orders", 0..50, 1000);
    sim.engine.broker.hold_moves(true);
    reject_all(&mut sim);
    sim.advance(5 * SECOND);
    assert_eq!(sim.report("dead").ready, 0);
    sim.engine.broker.hold_moves(false);
    sim.advance(SECOND);
    assert_eq!(ids(&sim.drain("dead")), Vec::from_iter(0..50));
}

#[test]
fn stream_with_the_name_of_an_earlier_queue_is_no_cycle() {
    let expiring = |ms, next| [&[("x-message-ttl", Value::I64(ms))], &dead_letters_to(next)[..]].concat();
    let mut sim = Sim::new().with_queue("first", &expiring(1, "second"));
    sim.declare("second", true, &expiring(3000, "first"));
    sim.fill("first", 0..3, 8);
    sim.advance(SECOND);
    let client = sim.connect();
    sim.send(client, QueueDelete { queue: "first", no_wait: true, ..Default::default() });
    sim.settle();
    sim.declare("first", true, &[("x-queue-type", Value::text("stream"))]);
    sim.advance(3 * SECOND);
    assert_eq!(sim.report("first").books.entered, 3);
}

#[test]
fn cycle_with_no_rejection_in_it_ends() {
    let limits: [&[Argument]; 3] = [
        &[("x-message-ttl", Value::I64(0))],
        &[("x-max-length", Value::I64(0))],
        &[("x-max-length", Value::I64(0)), ("x-overflow", Value::text("reject-publish-dlx"))],
    ];
    for limit in limits {
        let mut sim = Sim::new().with_queue("orders", &dead_letters_to("ping"));
        for (queue, next) in [("ping", "pong"), ("pong", "ping")] {
            sim.declare(queue, true, &[limit, &dead_letters_to(next)].concat());
        }
        sim.fill("orders", 0..3, 8);
        reject_all(&mut sim);
        sim.advance(SECOND);
        let books =
            [sim.report("ping").books, sim.report("pong").books, inspect::closed_books(&sim.engine.broker).clone()];
        assert_eq!(books.iter().flat_map(|books| books.dropped.values()).sum::<u64>(), 3);
    }
}
