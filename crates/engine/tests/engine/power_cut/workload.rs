//! Five clients, the journal, the store and the clock, taking turns at random.

use super::promises::{LEDGERS, Promises, SOURCES, Transaction, dead};
use crate::support::*;
use leveret_store::disk::MemoryDisk;
use leveret_wire::method::*;
use leveret_wire::{Properties, Value};
use std::collections::VecDeque;
use std::time::Duration;

const FANNED_OUT: [&str; 3] = ["classic", "quorum", "work"];

pub struct Workload {
    sim: Sim,
    random: fastrand::Rng,
    promises: Promises,
    clients: Clients,
    next_id: u64,
    survivors: usize,
}

/// What is forgotten at a restart.
struct Clients {
    publisher: Client,
    /// In order of tag: each message, and its durable queues.
    published: Vec<(u64, Vec<&'static str>)>,
    consumer: Client,
    held: Vec<Delivery>,
    /// Consumes `work` in transactions.
    clerk: Client,
    desk: Vec<Delivery>,
    committing: VecDeque<u64>,
    /// Sees the results of moves and transactions, and acknowledges none.
    watcher: Client,
    admin: Client,
    request: Option<Request>,
}

enum Request {
    Purge(&'static str),
    Declare(String),
    Delete(String),
}

impl Clients {
    fn connect(sim: &mut Sim) -> Self {
        let (publisher, watcher, admin) = (sim.connect_confirming(), sim.connect(), sim.connect());
        sim.send(publisher, QueueDeclare { queue: "transient", no_wait: true, ..Default::default() });
        let bind = QueueBind { queue: "transient", exchange: "amq.fanout", no_wait: true, ..Default::default() };
        sim.send(publisher, bind);
        let (consumer, clerk) = (connect_consumer(sim), connect_clerk(sim));
        SOURCES.map(dead).into_iter().chain(["ledger".into()]).for_each(|queue| sim.consume(watcher, &queue, Some(0)));
        let (published, held, desk, committing) = Default::default();
        Self { publisher, published, consumer, held, clerk, desk, committing, watcher, admin, request: None }
    }
}

fn connect_consumer(sim: &mut Sim) -> Client {
    let client = sim.connect();
    ["classic", "quorum", "priority", "transient"].into_iter().for_each(|queue| sim.consume(client, queue, Some(3)));
    client
}

fn connect_clerk(sim: &mut Sim) -> Client {
    let client = sim.connect_transactional();
    sim.consume(client, "work", Some(4));
    client
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        let cache_bytes = [2 << 10, 16 << 10, 256 << 10][seed as usize % 3];
        let mut sim = Sim::with(leveret_engine::Config { cache_bytes, ..config() }, seed);
        let special: [&[Argument]; 4] = [
            &[QUORUM, ("x-delivery-limit", Value::I64(2))],
            &[],
            &[("x-message-ttl", Value::I64(300))],
            &[("x-max-length", Value::I64(4))],
        ];
        for (queue, special) in SOURCES.into_iter().zip(special) {
            sim.declare(queue, true, &[special, &dead_letters_to(&dead(queue))].concat());
            sim.declare(&dead(queue), true, &[]);
        }
        LEDGERS.into_iter().chain(["classic"]).for_each(|queue| sim.declare(queue, true, &[]));
        sim.declare("priority", true, &[("x-max-priority", Value::I64(2))]);
        sim.declare("transient", false, &[]);
        FANNED_OUT.into_iter().for_each(|queue| sim.bind(queue, "amq.fanout", ""));
        sim.disk.cut_power_at_every_call();
        let (clients, random) = (Clients::connect(&mut sim), fastrand::Rng::with_seed(seed));
        Self { sim, random, promises: Promises::default(), clients, next_id: 0, survivors: 0 }
    }

    pub fn step(&mut self) {
        match self.random.u16(..400) {
            0..90 => self.publish(),
            90..150 => self.answer(),
            150..170 => self.transact(),
            170..182 => self.administer(),
            182..290 => self.sim.turn(),
            290..330 => self.sim.commit(),
            330..370 => self.sim.apply(),
            370..386 => self.sim.tick(self.random.u32(..200) * MILLISECOND),
            386..390 => self.sim.settle(),
            390..394 => {
                self.sim.disconnect(self.clients.consumer);
                (self.clients.consumer, self.clients.held) = (connect_consumer(&mut self.sim), Vec::new());
            }
            394..397 => {
                self.sim.disconnect(self.clients.clerk);
                (self.clients.desk, self.clients.committing) = Default::default();
                self.clients.clerk = connect_clerk(&mut self.sim);
            }
            397 => self.restart(self.sim.disk.after_power_cut()),
            _ => {
                self.sim.stop();
                self.take_stock();
                self.restart(self.sim.disk.after_power_cut());
            }
        }
        self.take_stock();
    }

    /// Returns how many surviving disks were checked.
    pub fn finish(mut self) -> usize {
        self.sim.settle();
        self.take_stock();
        let confirmed = self.promises.messages.values().filter(|fate| fate.is_confirmed).count();
        assert!(confirmed > 100 && self.promises.transactions.values().any(|it| it.is_confirmed));
        self.check(self.sim.disk.after_power_cut());
        self.survivors
    }

    /// The step's power cuts come first: they fell before its replies.
    fn take_stock(&mut self) {
        self.sim.disk.take_survivors().into_iter().for_each(|disk| self.check(disk));
        let Clients { publisher, consumer, clerk, watcher, admin, .. } = self.clients;
        let mut is_news = false;
        for client in [publisher, consumer, clerk, watcher, admin] {
            for event in self.sim.received(client) {
                is_news = true;
                self.hear(client, event);
            }
        }
        if is_news {
            self.check(self.sim.disk.after_power_cut());
        }
    }

    fn check(&mut self, disk: MemoryDisk) {
        self.survivors += 1;
        self.promises.check(self.sim.successor(disk, Duration::ZERO));
    }

    fn restart(&mut self, disk: MemoryDisk) {
        disk.cut_power_at_every_call();
        self.sim = self.sim.successor(disk, Duration::ZERO);
        self.clients = Clients::connect(&mut self.sim);
    }

    fn hear(&mut self, client: Client, event: Event) {
        let (clients, promises) = (&mut self.clients, &mut self.promises);
        match event {
            Event::Ack(tag) => {
                for (id, queues) in &clients.published[..tag as usize] {
                    queues.iter().for_each(|&it| promises.messages.get_mut(&(it, *id)).unwrap().is_confirmed = true);
                }
            }
            Event::Delivery(delivery) => {
                assert_ne!(delivery.id, GARBLED);
                let is_new = promises.seen.insert((delivery.queue.clone(), delivery.id));
                assert!(is_new || delivery.redelivered, "{delivery:?} was seen before");
                if client != clients.watcher {
                    if client == clients.clerk { &mut clients.desk } else { &mut clients.held }.push(delivery);
                }
            }
            Event::Other("tx.commit_ok") => {
                promises.transactions.get_mut(&clients.committing.pop_front().unwrap()).unwrap().is_confirmed = true;
            }
            Event::Other(_) if client == clients.admin => match clients.request.take().unwrap() {
                Request::Declare(queue) => drop(promises.topology.insert(queue, true)),
                Request::Delete(queue) => drop(promises.topology.insert(queue, false)),
                Request::Purge(_) => {}
            },
            Event::Other("basic.qos_ok" | "tx.rollback_ok") | Event::ConnectionClosed(320) => {}
            other => panic!("nothing called for {other:?}"),
        }
    }

    fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id
    }

    fn publish(&mut self) {
        let id = self.new_id();
        let (publish, queues) =
            match self.random.choice(["classic", "priority", "quorum", "work", "ttl", "capped", "", ""]).unwrap() {
                "" => (to("amq.fanout", ""), FANNED_OUT.to_vec()),
                queue => (to("", queue), vec![queue]),
            };
        let priority = if queues == ["priority"] { self.random.u8(..3) } else { 0 };
        for &queue in &queues {
            let fate = self.promises.messages.entry((queue, id)).or_default();
            fate.priority = priority;
            fate.is_released = matches!(self.clients.request, Some(Request::Purge(purged)) if purged == queue);
        }
        self.clients.published.push((id, queues));
        let properties =
            Properties { priority: Some(priority), delivery_mode: Some(self.random.u8(1..3)), ..Default::default() };
        let frames = publish_frames(publish, properties, &body(id, self.random.usize(8..400)));
        self.sim.send_bytes(self.clients.publisher, &frames);
    }

    fn answer(&mut self) {
        let Some(index) = self.random.choice(0..self.clients.held.len()) else { return };
        let Delivery { queue, id, tag, .. } = self.clients.held.remove(index);
        let verdict = self.random.u8(..4);
        match verdict {
            0 => self.sim.reject(self.clients.consumer, tag, true),
            1 => self.sim.reject(self.clients.consumer, tag, false),
            _ => self.sim.ack(self.clients.consumer, tag),
        }
        if verdict > 1 || (verdict == 1 && queue != "quorum") {
            self.release(|source, other| (source, other) == (queue.as_str(), id));
        }
    }

    fn transact(&mut self) {
        let (id, clerk, mut transaction) = (self.new_id(), self.clients.clerk, Transaction::default());
        let is_rolled_back = self.random.u8(..6) == 0;
        self.sim.publish(clerk, to("", LEDGERS[0]), id, 8);
        for delivery in std::mem::take(&mut self.clients.desk) {
            match self.random.u8(..3) {
                0 => self.sim.reject(clerk, delivery.tag, true),
                1 => {
                    self.sim.reject(clerk, delivery.tag, false);
                    transaction.rejected.push(delivery.id);
                }
                _ => {
                    self.sim.ack(clerk, delivery.tag);
                    transaction.acknowledged.push(delivery.id);
                }
            }
            self.clients.desk.extend(is_rolled_back.then_some(delivery));
        }
        self.sim.publish(clerk, to("", LEDGERS[1]), id, 8);
        if is_rolled_back {
            return self.sim.send(clerk, TxRollback {});
        }
        self.sim.send(clerk, TxCommit {});
        self.clients.committing.push_back(id);
        self.promises.transactions.insert(id, transaction);
    }

    fn administer(&mut self) {
        if self.clients.request.is_some() {
            return;
        }
        let (admin, name) = (self.clients.admin, format!("extra-{}", self.random.u8(..3)));
        let queue = name.as_str();
        self.clients.request = Some(if self.random.u8(..3) == 0 {
            let queue = if self.random.bool() { "classic" } else { "priority" };
            self.sim.send(admin, QueuePurge { queue, ..Default::default() });
            self.release(|source, _| source == queue);
            Request::Purge(queue)
        } else if self.promises.topology.remove(queue) == Some(true) {
            self.sim.send(admin, QueueDelete { queue, ..Default::default() });
            Request::Delete(name)
        } else {
            self.sim.send(admin, QueueDeclare { queue, durable: true, no_wait: true, ..Default::default() });
            self.sim.send(admin, QueueBind { queue, exchange: "amq.direct", routing_key: queue, ..Default::default() });
            Request::Declare(name)
        });
    }

    fn release(&mut self, is_chosen: impl Fn(&str, u64) -> bool) {
        self.promises.messages.iter_mut().for_each(|(&(queue, id), fate)| fate.is_released |= is_chosen(queue, id));
    }
}
