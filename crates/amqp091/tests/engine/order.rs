//! Queues against a model of their order, with a cache so small that most messages are paged, evicted and read back.

use crate::support::*;
use leveret_amqp091::wire::method::*;
use leveret_broker::BrokerConfig;
use leveret_codec::{Properties, Value};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

const QUEUES: [&str; 4] = ["plain", "priority", "transient", "quorum"];

/// Lower leaves sooner: a quorum queue's returns in their order, and then by priority and id.
type Place = (u64, Reverse<u8>, u64);
const NOT_RETURNED: u64 = u64::MAX;

/// One client does everything, so the broker hears of it in the order in which the model does.
struct Model {
    sim: Sim,
    random: fastrand::Rng,
    client: Client,
    ready: BTreeMap<&'static str, BTreeSet<Place>>,
    /// By delivery tag.
    held: BTreeMap<u64, (&'static str, Place)>,
    last_tag: u64,
    /// What each `basic.get` must bring.
    expected: Vec<Option<(u64, bool)>>,
    seen: BTreeSet<u64>,
    clock: u64,
}

impl Model {
    fn new(seed: u64) -> Self {
        let cache_bytes = [1 << 10, 8 << 10, 64 << 10][seed as usize % 3];
        let mut sim = Sim::with(BrokerConfig { cache_bytes, ..config() }, seed)
            .with_queue("plain", &[])
            .with_queue("priority", &[("x-max-priority", Value::I64(3))])
            .with_queue("quorum", &[QUORUM, ("x-delivery-limit", Value::I64(1000))]);
        sim.declare("transient", false, &[]);
        let (client, random) = (sim.connect(), fastrand::Rng::with_seed(seed));
        let (held, expected, seen) = Default::default();
        let ready = QUEUES.map(|queue| (queue, BTreeSet::new())).into();
        Self { sim, random, client, ready, held, last_tag: 0, expected, seen, clock: 0 }
    }

    fn step(&mut self) {
        let queue = self.random.choice(QUEUES).unwrap();
        match self.random.u8(..200) {
            0..40 => (0..self.random.u8(1..12)).for_each(|_| self.publish(queue)),
            40..75 => (0..self.random.u8(1..12)).for_each(|_| self.get(queue)),
            75..110 => (0..self.random.u8(1..12)).for_each(|_| self.answer()),
            110..145 => self.sim.turn(),
            145..160 => self.sim.commit(),
            160..175 => self.sim.apply(),
            175..190 => self.sim.tick(300 * MILLISECOND),
            190..199 => self.compare(),
            _ => {
                self.sim.send(self.client, QueuePurge { queue, no_wait: true, ..Default::default() });
                self.ready.insert(queue, BTreeSet::new());
            }
        }
    }

    fn publish(&mut self, queue: &'static str) {
        self.clock += 1;
        let priority = if queue == "priority" { self.random.u8(..4) } else { 0 };
        let properties = Properties { priority: Some(priority), ..Default::default() };
        let body = body(self.clock, self.random.usize(8..300));
        self.sim.send_bytes(self.client, &publish_frames(to("", queue), properties, &body));
        self.ready.get_mut(queue).unwrap().insert((NOT_RETURNED, Reverse(priority), self.clock));
    }

    fn get(&mut self, queue: &'static str) {
        self.sim.send(self.client, BasicGet { queue, ..Default::default() });
        let head = self.ready.get_mut(queue).unwrap().pop_first();
        self.expected.push(head.map(|(_, _, id)| (id, !self.seen.insert(id))));
        if let Some(place) = head {
            self.last_tag += 1;
            self.held.insert(self.last_tag, (queue, place));
        }
    }

    fn answer(&mut self) {
        let Some(tag) = self.random.choice(Vec::from_iter(self.held.keys().copied())) else { return };
        let (queue, (_, priority, id)) = self.held.remove(&tag).unwrap();
        if self.random.u8(..5) < 3 {
            return self.sim.ack(self.client, tag);
        }
        self.sim.reject(self.client, tag, true);
        self.clock += 1;
        let returned = if queue == "quorum" { self.clock } else { NOT_RETURNED };
        self.ready.get_mut(queue).unwrap().insert((returned, priority, id));
    }

    fn compare(&mut self) {
        let outcome = |event| match event {
            Event::Delivery(delivery) => Some((delivery.id, delivery.redelivered)),
            Event::Other("basic.get_empty") => None,
            other => panic!("nothing called for {other:?}"),
        };
        let outcomes = Vec::from_iter(self.sim.events(self.client).into_iter().map(outcome));
        assert_eq!(outcomes, std::mem::take(&mut self.expected));
    }
}

#[test]
fn order_holds_across_paging_eviction_priorities_and_requeues() {
    for seed in 0..24 {
        println!("seed {seed}");
        let mut model = Model::new(seed);
        (0..1200).for_each(|_| model.step());
        model.compare();
        for (queue, places) in model.ready {
            assert_eq!(ids(&model.sim.drain(queue)), Vec::from_iter(places.iter().map(|place| place.2)), "{queue}");
        }
    }
}

#[test]
fn consumer_that_falls_behind_and_catches_up_gets_each_message_once_in_order() {
    for seed in 0..12 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut sim =
            Sim::with(BrokerConfig { cache_bytes: 2048 << (seed % 6), ..config() }, seed).with_queue("orders", &[]);
        let (publisher, (consumer, mut received)) = (sim.connect(), sim.hold("orders", 20));
        let (mut published, mut acknowledged) = (0, 0);
        for step in 0..4000 {
            let is_keen = step / 500 % 2 == 1;
            match random.u8(..10) {
                0..3 => {
                    sim.publish(publisher, to("", "orders"), published, random.usize(8..500));
                    published += 1;
                }
                3 if acknowledged < received.len() as u64 => {
                    acknowledged = if is_keen { received.len() as u64 } else { acknowledged + 1 };
                    sim.send(consumer, BasicAck { delivery_tag: acknowledged, multiple: true });
                }
                4 => sim.tick(100 * MILLISECOND),
                5 | 6 => sim.commit(),
                7 => sim.apply(),
                _ => sim.turn(),
            }
            received.extend(sim.received(consumer).into_iter().filter_map(Event::into_delivery));
        }
        while (received.len() as u64) < published {
            sim.send(consumer, BasicAck { delivery_tag: 0, multiple: true });
            let more = sim.deliveries(consumer);
            assert!(!more.is_empty(), "stuck after {} of {published}", received.len());
            received.extend(more);
        }
        assert_eq!(ids(&received), Vec::from_iter(0..published));
    }
}

#[test]
fn consumers_keep_their_turns_while_others_come_and_go() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    let clients = Vec::from_iter((0..9).map(|_| sim.hold("orders", 0).0));
    [0, 1, 3, 4, 6, 8].into_iter().for_each(|index| sim.disconnect(clients[index]));
    let late = sim.hold("orders", 0).0;
    sim.fill("orders", 0..8, 8);
    let shares = [clients[2], clients[5], clients[7], late].map(|client| ids(&sim.deliveries(client)));
    assert_eq!(shares, [[0, 4], [1, 5], [2, 6], [3, 7]]);
}
