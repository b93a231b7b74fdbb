//! A segment that has gone bad stops its own queue, is reported, and is never delivered.

use crate::support::*;
use leveret_amqp091::wire::method::*;
use leveret_codec::Value;
use leveret_store::disk::Disk;

pub const BODY_BYTES: usize = 600;
pub const BAD: u64 = 30;

/// Flips a bit in the body of message [`BAD`], in the segment that holds it.
pub fn spoil(sim: &mut Sim) {
    sim.checkpoint();
    let (body, mut spoiled) = (body(BAD, BODY_BYTES), 0);
    for name in sim.disk.list().unwrap().iter().filter(|name| name.starts_with("segment-")) {
        let file = sim.disk.open(name).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(&mut bytes, 0).unwrap();
        if let Some(at) = bytes.windows(BODY_BYTES).position(|window| window == body) {
            file.write_at(&[body[99] ^ 1], at as u64 + 99).unwrap();
            file.sync().unwrap();
            spoiled += 1;
        }
    }
    assert!(spoiled > 0, "no segment holds the message");
}

fn with_backlog(arguments: &[Argument]) -> Sim {
    let mut sim = Sim::new().with_queue("orders", arguments).with_queue("other", &[]);
    sim.fill("orders", 0..60, BODY_BYTES);
    sim
}

#[test]
fn queue_delivers_up_to_the_damage_and_keeps_the_rest() {
    let mut sim = with_backlog(&[]);
    sim.fill("other", 100..160, BODY_BYTES);
    spoil(&mut sim);
    assert_eq!(ids(&sim.drain("orders")), Vec::from_iter(0..BAD));
    for _ in 0..2 {
        assert_eq!(sim.call(BasicGet { queue: "orders", ..Default::default() }), [Event::ConnectionClosed(541)]);
        assert_eq!(sim.report("orders").ready, 60 - BAD);
        sim.lose_power_and_restart();
    }
    assert_eq!(ids(&sim.drain("other")), Vec::from_iter(100..160));
}

#[test]
fn purge_puts_a_damaged_queue_back_to_work() {
    let mut sim = with_backlog(&[]);
    spoil(&mut sim);
    sim.drain("orders");
    sim.call(QueuePurge { queue: "orders", ..Default::default() });
    sim.fill("orders", 100..160, BODY_BYTES);
    assert_eq!(ids(&sim.drain("orders")), Vec::from_iter(100..160));
}

#[test]
fn damaged_body_is_neither_redelivered_nor_dead_lettered() {
    for requeue in [true, false] {
        let mut sim = with_backlog(&dead_letters_to("other"));
        let (client, _) = sim.hold("orders", 0);
        spoil(&mut sim);
        sim.send(client, BasicNack { delivery_tag: 0, multiple: true, requeue });
        let passed = ids(&[sim.deliveries(client), sim.drain("other")].concat());
        assert_eq!(passed, Vec::from_iter(0..BAD));
        let report = sim.report("orders");
        assert_eq!(report.ready + report.dead_lettering, 60 - BAD);
    }
}

#[test]
fn expiry_stops_at_the_damage_without_spinning() {
    let mut sim = with_backlog(&[("x-message-ttl", Value::I64(1000))]);
    spoil(&mut sim);
    sim.advance(60 * SECOND);
    assert_eq!(sim.report("orders").ready, 60 - BAD);
    assert!(
        sim.engine.sessions.poll_timeout(&sim.engine.broker) > Some(3600 * SECOND),
        "only lost and found has anything to wait for"
    );
}

#[test]
fn transaction_that_rejects_a_damaged_message_fails_whole() {
    let mut sim = with_backlog(&dead_letters_to("other"));
    let clerk = sim.connect_transactional();
    sim.consume(clerk, "orders", Some(0));
    assert_eq!(sim.deliveries(clerk).len(), 60);
    spoil(&mut sim);
    sim.send(clerk, BasicNack { delivery_tag: 0, multiple: true, requeue: false });
    sim.send(clerk, TxCommit {});
    assert_eq!(sim.events(clerk), [Event::ConnectionClosed(541)]);
    assert_eq!(["orders", "other"].map(|queue| sim.report(queue).ready), [60, 0]);
}
