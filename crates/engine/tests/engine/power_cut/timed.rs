//! Expiry, delays, cancels, retries and deduplication together, with the power cut at every write.

use crate::support::*;
use leveret_engine::Config;
use leveret_store::disk::MemoryDisk;
use leveret_wire::Value;
use leveret_wire::method::ChannelClose;
use std::collections::{BTreeMap, BTreeSet};

/// Nothing is taken from these while the workload runs.
const WATCHED: [&str; 5] = ["due", "unique", "cached", "behind", "dead"];
const DELIVERY_LIMIT: i64 = 3;
/// More than any delay, wait or TTL here, and than the clock ever goes back in all.
const LONG_ENOUGH_SECONDS: i64 = 3600;

#[derive(Debug, Clone, Copy)]
enum Publish {
    Delayed(u64),
    Cancel(u64),
    Expiring(u64),
    Job(u64),
    /// To three filters at once. Copies share their id.
    Payment(u64),
}

#[derive(Default)]
struct Promises {
    confirmed: Vec<Publish>,
    /// When each delayed message is due at the earliest, in ms on the workload's wall clock.
    due_at: BTreeMap<u64, i64>,
    /// Whether its cancel found the message, if the publisher has heard.
    cancels: BTreeMap<u64, Option<bool>>,
    acknowledged: BTreeSet<u64>,
    /// How often each job is known to have been requeued.
    requeues: BTreeMap<u64, i64>,
    seen: BTreeSet<(String, u64)>,
    payments: BTreeSet<u64>,
}

impl Promises {
    fn check(&self, mut broker: Sim) {
        broker.jump(LONG_ENOUGH_SECONDS);
        broker.settle();
        let mut before = BTreeSet::new();
        let client = broker.connect();
        WATCHED.into_iter().chain(["jobs", "offers"]).for_each(|queue| broker.consume(client, queue, Some(0)));
        for Delivery { queue, id, delivery_count, .. } in broker.deliveries(client) {
            if queue == "jobs" {
                assert!(delivery_count.unwrap_or(0) >= *self.requeues.get(&id).unwrap_or(&0), "{id} lost its count");
            }
            assert!(queue != "offers" || id == 0, "{id} did not expire");
            assert!(before.insert((queue, id)), "{id} came twice");
        }
        let holds = |queue: &str, id: u64| before.contains(&(queue.into(), id));
        self.seen.iter().for_each(|(queue, id)| assert!(holds(queue, *id), "{id} was seen in {queue} too soon"));
        for &publish in &self.confirmed {
            let is_kept = match publish {
                Publish::Delayed(id) => match self.cancels.get(&id) {
                    Some(None) => true,
                    Some(Some(true)) => !holds("due", id),
                    Some(Some(false)) | None => holds("due", id),
                },
                Publish::Cancel(_) => true,
                Publish::Expiring(id) => holds("dead", id),
                Publish::Job(id) => match (holds("jobs", id), holds("dead", id)) {
                    (false, false) => self.acknowledged.contains(&id),
                    (stayed, moved) => stayed != moved,
                },
                Publish::Payment(id) => holds("unique", id),
            };
            assert!(is_kept, "the promise about {publish:?} was broken");
        }

        // A key is there exactly if its message is, so sending all again leaves one copy of each.
        self.payments.iter().for_each(|&id| broker.post(client, "amq.fanout", letter(id).named(id)));
        let again = BTreeSet::from_iter(broker.deliveries(client).into_iter().map(|it| (it.queue, it.id)));
        for &id in &self.payments {
            for queue in ["unique", "cached", "behind"] {
                assert_eq!(holds(queue, id), holds("unique", id), "{id} was split");
                assert_ne!(again.contains(&(queue.into(), id)), holds(queue, id), "{id} was split from its key");
            }
        }
    }
}

/// What is forgotten at a restart.
struct Clients {
    publisher: Client,
    published: Vec<Publish>,
    /// How many of those have been confirmed.
    answered: usize,
    worker: Client,
    held: Vec<Delivery>,
    /// The counts that the worker's requeues have led to. They are safe once its channel has closed.
    requeued: BTreeMap<u64, i64>,
    is_closing: bool,
    watcher: Client,
}

impl Clients {
    fn connect(sim: &mut Sim) -> Self {
        let (publisher, worker, watcher) = (sim.connect_confirming(), connect_worker(sim), sim.connect());
        WATCHED.into_iter().for_each(|queue| sim.consume(watcher, queue, Some(0)));
        let (published, answered, held, requeued, is_closing) = Default::default();
        Self { publisher, published, answered, worker, held, requeued, is_closing, watcher }
    }
}

fn connect_worker(sim: &mut Sim) -> Client {
    let client = sim.connect();
    sim.consume(client, "jobs", Some(3));
    client
}

pub struct Workload {
    sim: Sim,
    random: fastrand::Rng,
    promises: Promises,
    clients: Clients,
    next_id: u64,
    /// The wall clock, and the latest that it has shown.
    wall_ms: i64,
    latest_ms: i64,
    tally: Tally,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Tally {
    pub survivors: usize,
    pub cancels_in_time: usize,
    pub cancels_too_late: usize,
    pub safe_requeues: usize,
}

impl Workload {
    pub fn new(seed: u64, tally: Tally) -> Self {
        let mut sim = Sim::with(Config { cache_bytes: [2 << 10, 64 << 10][seed as usize % 2], ..config() }, seed);
        let retry = [("x-delayed-retry-type", Value::text("all")), integer("x-delayed-retry-min", 100)];
        let limit = [integer("x-delivery-limit", DELIVERY_LIMIT)];
        let kind = if seed % 4 < 2 { &[QUORUM][..] } else { &[] };
        sim.declare("jobs", true, &[kind, &retry, &limit, &dead_letters_to("dead")].concat());
        sim.declare("offers", true, &dead_letters_to("dead"));
        // The others expire behind this one.
        sim.put("offers", [letter(0)]);
        sim.declare("due", true, if seed.is_multiple_of(3) { &[DEDUPLICATING] } else { &[] });
        sim.declare("unique", true, &[DEDUPLICATING]);
        sim.declare("cached", true, &[DEDUPLICATING, integer("x-cache-size", 10_000)]);
        ["behind", "dead"].into_iter().for_each(|queue| sim.declare(queue, true, &[]));
        sim.add_delayed_exchange("later", &[]);
        sim.add_exchange("gate", "x-message-deduplication", &[integer("x-cache-ttl", 86_400_000)]);
        sim.link("amq.fanout", "gate");
        for (queue, exchange) in
            [("due", "later"), ("behind", "gate"), ("unique", "amq.fanout"), ("cached", "amq.fanout")]
        {
            sim.bind(queue, exchange, "");
        }
        sim.disk.cut_power_at_every_call();
        let (clients, random) = (Clients::connect(&mut sim), fastrand::Rng::with_seed(seed));
        Self { sim, random, promises: Promises::default(), clients, next_id: 0, wall_ms: 0, latest_ms: 0, tally }
    }

    pub fn step(&mut self) {
        match self.random.u16(..400) {
            0..80 => self.publish(),
            80..100 => self.cancel(),
            100..140 => self.answer(),
            140..260 => self.sim.turn(),
            260..310 => self.sim.commit(),
            310..360 => self.sim.apply(),
            360..388 => {
                let ms = self.random.u16(..100);
                self.sim.tick(u32::from(ms) * MILLISECOND);
                self.wall_ms += i64::from(ms);
            }
            388..390 => {
                // A publish that is still in its socket would be due sooner than was noted.
                self.sim.settle();
                self.take_stock();
                let seconds = self.random.i64(-1..=1);
                self.sim.jump(seconds);
                self.wall_ms += seconds * 1000;
            }
            390..398 if !std::mem::replace(&mut self.clients.is_closing, true) => {
                self.sim.send(self.clients.worker, ChannelClose::default());
            }
            390..398 => {}
            _ => {
                let disk = self.sim.disk.after_power_cut();
                disk.cut_power_at_every_call();
                self.sim = self.sim.successor(disk, MILLISECOND);
                self.wall_ms += 1;
                self.clients = Clients::connect(&mut self.sim);
            }
        }
        self.latest_ms = self.latest_ms.max(self.wall_ms);
        self.take_stock();
    }

    pub fn finish(mut self) -> Tally {
        self.sim.settle();
        self.take_stock();
        self.tally
    }

    /// The step's power cuts come first: they fell before its replies.
    fn take_stock(&mut self) {
        self.sim.disk.take_survivors().into_iter().for_each(|disk| self.check(disk));
        let mut is_news = false;
        for client in [self.clients.publisher, self.clients.worker, self.clients.watcher] {
            for event in self.sim.received(client) {
                is_news = true;
                self.hear(event);
            }
        }
        if is_news {
            self.check(self.sim.disk.after_power_cut());
        }
    }

    fn check(&mut self, disk: MemoryDisk) {
        self.tally.survivors += 1;
        self.promises.check(self.sim.successor(disk, MILLISECOND));
    }

    fn hear(&mut self, event: Event) {
        let (clients, promises) = (&mut self.clients, &mut self.promises);
        match event {
            Event::Return(_) => {
                // It follows the confirms of all earlier publishes.
                let Publish::Cancel(id) = clients.published[clients.answered] else { panic!("only cancels return") };
                promises.cancels.insert(id, Some(false));
                self.tally.cancels_too_late += 1;
            }
            Event::Ack(tag) => {
                for &publish in &clients.published[std::mem::replace(&mut clients.answered, tag as usize)..tag as usize]
                {
                    promises.confirmed.push(publish);
                    if let Publish::Cancel(id) = publish {
                        let has_won = *promises.cancels.get_mut(&id).unwrap().get_or_insert(true);
                        self.tally.cancels_in_time += usize::from(has_won);
                    }
                }
            }
            Event::Delivery(delivery) if delivery.queue == "jobs" => clients.held.push(delivery),
            Event::Delivery(Delivery { queue, id, redelivered, .. }) => {
                assert!(promises.due_at.get(&id).is_none_or(|&at| at <= self.latest_ms), "{id} came early");
                assert!(promises.seen.insert((queue, id)) || redelivered, "{id} came twice");
            }
            Event::Other("channel.close_ok") => {
                self.tally.safe_requeues += clients.requeued.len();
                promises.requeues.append(&mut clients.requeued);
                self.sim.disconnect(clients.worker);
                (clients.worker, clients.held, clients.is_closing) = (connect_worker(&mut self.sim), Vec::new(), false);
            }
            Event::Other("basic.qos_ok") => {}
            other => panic!("nothing called for {other:?}"),
        }
    }

    fn send(&mut self, publish: Publish, exchange: &str, letter: Letter) {
        self.clients.published.push(publish);
        self.sim.post(self.clients.publisher, exchange, letter.sized(self.random.usize(8..400)));
    }

    fn publish(&mut self) {
        self.next_id += 1;
        let (id, ms) = (self.next_id, self.random.u16(1..400));
        match self.random.u8(..6) {
            0 | 1 => {
                self.promises.due_at.insert(id, self.wall_ms + i64::from(ms));
                self.send(Publish::Delayed(id), "later", letter(id).named(id).delayed(ms.into()));
            }
            2 => self.send(Publish::Expiring(id), "", letter(id).keyed("offers").expiring(ms.into())),
            3 => self.send(Publish::Job(id), "", letter(id).keyed("jobs")),
            coin => {
                let recent = self.promises.payments.iter().rev().nth(self.random.usize(..3)).copied();
                let id = recent.filter(|_| coin == 4).unwrap_or(id);
                self.promises.payments.insert(id);
                self.send(Publish::Payment(id), "amq.fanout", letter(id).named(id));
            }
        }
    }

    /// Picks the message whose due time is nearest.
    fn cancel(&mut self) {
        let open = self.promises.due_at.iter().filter(|(id, _)| !self.promises.cancels.contains_key(id));
        let Some((&id, _)) = open.min_by_key(|&(_, at)| at.abs_diff(self.wall_ms)) else { return };
        self.promises.cancels.insert(id, None);
        self.send(Publish::Cancel(id), "later", cancel(id).mandatory());
    }

    fn answer(&mut self) {
        let Some(index) = self.random.choice(0..self.clients.held.len()).filter(|_| !self.clients.is_closing) else {
            return;
        };
        let Delivery { id, tag, delivery_count, .. } = self.clients.held.remove(index);
        if self.random.u8(..4) == 0 {
            self.promises.acknowledged.insert(id);
            self.sim.ack(self.clients.worker, tag);
        } else {
            self.clients.requeued.insert(id, delivery_count.unwrap_or(0) + 1);
            self.sim.reject(self.clients.worker, tag, true);
        }
    }
}
