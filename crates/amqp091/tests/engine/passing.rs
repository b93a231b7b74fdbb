//! Transient messages that come and go before their batch is sealed.

use crate::support::*;
use fastrand::Rng;
use leveret_amqp091::wire::method::{BasicNack, QueuePurge};
use leveret_broker::BrokerConfig;
use leveret_codec::Value;
use std::collections::BTreeSet;

const QUEUES: [&str; 3] = ["plain", "ranked", "scratch"];

fn patient(seed: u64) -> Sim {
    let mut sim = Sim::with(BrokerConfig { pipeline_bytes: 16 << 20, ..config() }, seed).with_queue("plain", &[]);
    sim.declare("ranked", true, &[("x-max-priority", Value::I32(2))]);
    sim.declare("scratch", false, &[]);
    sim.is_patient = true;
    sim
}

fn entered_after_a_power_cut(sim: &Sim) -> (u64, u64) {
    let books = sim.successor(sim.disk.after_power_cut(), SECOND).report("plain").books;
    (books.entered, books.held())
}

#[test]
fn messages_that_are_consumed_at_once_cause_no_sync_but_for_their_count() {
    let mut sim = patient(0);
    let (publisher, (consumer, _)) = (sim.connect(), sim.hold("plain", 0));
    for id in 0..200 {
        sim.post(publisher, "", letter(id).keyed("plain").sized(1000));
        sim.advance(10 * MILLISECOND);
        sim.ack_all(consumer);
    }
    sim.settle();
    assert_eq!(entered_after_a_power_cut(&sim), (0, 0));
    sim.advance(4 * SECOND);
    assert_eq!(entered_after_a_power_cut(&sim), (200, 0));
}

#[test]
fn flood_that_is_consumed_in_step_causes_no_sync() {
    let mut sim = patient(0);
    let (publisher, (consumer, _)) = (sim.connect(), sim.hold("plain", 0));
    for round in 0..100 {
        (round * 20..(round + 1) * 20).for_each(|id| sim.post(publisher, "", letter(id).keyed("plain").sized(10_000)));
        sim.settle();
        sim.ack_all(consumer);
    }
    sim.settle();
    assert_eq!(entered_after_a_power_cut(&sim), (0, 0));
}

#[test]
fn only_the_acknowledgement_of_a_persistent_message_is_stored_at_once() {
    for (mode, held_meanwhile) in [(1, 1), (2, 0)] {
        let mut sim = patient(0);
        let (publisher, (consumer, _)) = (sim.connect(), sim.hold("plain", 0));
        sim.post(publisher, "", letter(0).keyed("plain").delivery_mode(mode));
        sim.advance(SECOND);
        sim.ack_all(consumer);
        sim.advance(SECOND);
        assert_eq!(entered_after_a_power_cut(&sim), (1, held_meanwhile));
        sim.advance(5 * SECOND);
        assert_eq!(entered_after_a_power_cut(&sim), (1, 0));
    }
}

#[test]
fn message_that_stays_is_stored_in_time_although_others_pass() {
    let mut sim = patient(0);
    let (publisher, (consumer, _)) = (sim.connect(), sim.hold("plain", 0));
    sim.post(publisher, "", letter(0).keyed("plain"));
    for id in 1..=5 {
        sim.post(publisher, "", letter(id).keyed("plain"));
        sim.settle();
        sim.ack(consumer, id + 1);
        sim.advance(10 * MILLISECOND);
    }
    assert_eq!(entered_after_a_power_cut(&sim), (6, 1));
}

#[test]
fn store_has_just_the_messages_that_were_not_acknowledged() {
    for seed in 0..40 {
        let (mut sim, mut random) = (patient(seed), Rng::with_seed(seed));
        let (publisher, consumer) = (sim.connect(), sim.connect());
        QUEUES.into_iter().for_each(|queue| sim.consume(consumer, queue, Some(5)));
        let (mut held, mut open) = (BTreeSet::new(), Vec::new());
        for id in 0..600 {
            match random.u8(..100) {
                0..40 => {
                    let queue = QUEUES[random.usize(..QUEUES.len())];
                    let letter = letter(id).keyed(queue).priority(random.u8(..3)).sized(8 << random.u8(..13));
                    sim.post(publisher, "", if random.u8(..40) == 0 { letter.named(id) } else { letter });
                    held.extend((queue != "scratch").then_some(id));
                }
                40..90 if !open.is_empty() => {
                    let delivery: Delivery = open.remove(if random.bool() { 0 } else { random.usize(..open.len()) });
                    if random.u8(..20) == 0 {
                        sim.send(consumer, BasicNack { delivery_tag: delivery.tag, multiple: false, requeue: true });
                    } else {
                        sim.ack(consumer, delivery.tag);
                        held.remove(&delivery.id);
                    }
                }
                99 => sim.send(publisher, QueuePurge { queue: "scratch", no_wait: true, ..Default::default() }),
                _ => sim.advance(random.u32(..20) * MILLISECOND),
            }
            open.extend(sim.deliveries(consumer));
        }
        sim.advance(6 * SECOND);
        // This has the books compared with the store's.
        sim.is_patient = false;
        sim.settle();
        sim.lose_power_and_restart();
        let stored = BTreeSet::from_iter(sim.drain_ids("plain").into_iter().chain(sim.drain_ids("ranked")));
        assert_eq!(stored, held, "seed {seed}");
    }
}
