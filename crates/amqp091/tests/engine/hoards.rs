//! Consumers that hold very many messages, and answer for them all at once.

use crate::support::Event::Other;
use crate::support::*;
use leveret_amqp091::wire::method::{BasicAck, ChannelClose, QueuePurge};
use leveret_broker::{BrokerConfig, MemoryShares};
use leveret_codec::Value;

const COUNT: u64 = 12_000;

/// A broker whose queue `q` has [`COUNT`] messages.
fn with_backlog(arguments: &[Argument], leases: u64) -> Sim {
    let memory = MemoryShares { leases, ..config().memory };
    let config =
        BrokerConfig { memory, phase_steps: 2000, cache_bytes: 256 << 10, pipeline_bytes: 1 << 20, ..config() };
    let mut sim = Sim::with(config, 1).with_queue("q", arguments).with_queue("dead", &[]).with_queue("bystander", &[]);
    sim.fill("q", 0..COUNT, 8);
    sim
}

fn with_hoarder(arguments: &[Argument]) -> (Sim, Client) {
    let mut sim = with_backlog(arguments, 1 << 30);
    let (hoarder, deliveries) = sim.hold("q", 0);
    assert_eq!(deliveries.len() as u64, COUNT);
    (sim, hoarder)
}

#[test]
fn hoard_comes_back_in_steps_and_in_order_ahead_of_later_messages() {
    for arguments in [&[][..], &[QUORUM]] {
        let (mut sim, hoarder) = with_hoarder(arguments);
        assert!(sim.engine.charged(Use::Leases) < 40 * COUNT, "{}", sim.engine.charged(Use::Leases));
        sim.disconnect(hoarder);
        let (later, heir) = (sim.connect(), sim.connect());
        sim.publish(later, to("", "q"), COUNT, 8);
        sim.consume(heir, "q", None);
        sim.round();
        assert!(sim.report("q").unacknowledged > COUNT / 2);
        assert_eq!(ids(&sim.deliveries(heir)), Vec::from_iter(0..=COUNT));
        sim.advance(SECOND);
        assert!(sim.engine.charged(Use::Leases) < 2000, "{}", sim.engine.charged(Use::Leases));
    }
}

#[test]
fn others_are_served_while_a_hoard_is_rejected_and_all_of_it_is_dead_lettered_in_order() {
    let (mut sim, hoarder) = with_hoarder(&dead_letters_to("dead"));
    sim.reject_all(hoarder, false);
    sim.assert_others_are_served(|sim| sim.report("q").books.held());
    assert_eq!(sim.drain_ids("dead"), Vec::from_iter(0..COUNT));
}

#[test]
fn purge_and_close_wait_for_an_answer_that_is_still_being_settled() {
    let (mut sim, hoarder) = with_hoarder(&[]);
    let operator = sim.connect();
    sim.send(hoarder, BasicAck { delivery_tag: COUNT / 2, multiple: true });
    sim.send(hoarder, ChannelClose::default());
    sim.turn();
    sim.send(operator, QueuePurge { queue: "q", ..Default::default() });
    assert_eq!(
        (sim.events(hoarder), sim.events(operator)),
        (vec![Other("channel.close_ok")], vec![Other("queue.purge_ok")])
    );
    sim.lose_power_and_restart();
    assert_eq!((sim.report("q").books.acknowledged, sim.report("q").books.held()), (COUNT / 2, 0));
}

#[test]
fn hoarders_wait_when_leases_have_no_memory_and_a_modest_consumer_does_not() {
    let mut sim = with_backlog(&[], 64 << 10);
    let (hoarder, first) = sim.hold("q", 0);
    assert!((100..2000).contains(&first.len()), "{}", first.len());
    assert_eq!(sim.hold("q", 5).1.len(), 5);
    sim.ack_all(hoarder);
    sim.advance(SECOND);
    assert!(sim.deliveries(hoarder).len() >= 100);
}

#[test]
fn consumer_that_sends_every_message_to_the_back_takes_bounded_memory() {
    let leases = 64 << 10;
    let mut sim = with_backlog(&[QUORUM, ("x-delivery-limit", Value::I32(-1))], leases);
    let (consumer, _) = sim.hold("q", 100);
    for _ in 0..300 {
        sim.reject_all(consumer, true);
        sim.settle();
        assert!(sim.engine.charged(Use::Leases) < 3 * leases, "{}", sim.engine.charged(Use::Leases));
    }
    sim.disconnect(consumer);
    assert_eq!(sim.drain_ids("q").len() as u64, COUNT);
}

#[test]
fn hoard_from_many_queues_stays_packed_when_it_comes_back() {
    let memory = MemoryShares { leases: 1 << 20, ..config().memory };
    let mut sim = Sim::with(BrokerConfig { memory, ..config() }, 1);
    let queues = Vec::from_iter((0..25).map(|number| format!("q{number}")));
    for queue in &queues {
        sim.declare(queue, true, &[QUORUM]);
        sim.fill(queue, 0..600, 8);
        let (hoarder, deliveries) = sim.hold(queue, 0);
        assert_eq!(deliveries.len(), 600);
        sim.disconnect(hoarder);
        sim.settle();
    }
    assert!(sim.engine.charged(Use::Leases) < 768 << 10, "{}", sim.engine.charged(Use::Leases));
    queues.iter().for_each(|queue| assert_eq!(sim.drain_ids(queue), Vec::from_iter(0..600)));
}
