//! Every way to lose a message, mixed with replays, moves and power cuts. Each confirmed message must end
//! acknowledged, held or in lost and found, just as the books say.

use super::*;
use leveret_wire::Properties;
use leveret_wire::method::BasicGet;
use std::collections::{BTreeMap, BTreeSet};

const LEASE: Argument = integer("x-expires", 400);
const CONSUMED: [&str; 7] = ["plain", "ttl", "capped", "quorum", "retry", "routed", "dead"];

struct Run {
    sim: Sim,
    random: fastrand::Rng,
    publisher: Client,
    worker: Client,
    next_id: u64,
    /// The id of the publisher's first message on its present connection.
    first_id: u64,
    confirmed: BTreeSet<u64>,
    unsettled: Vec<Delivery>,
    /// A power cut may have undone the acknowledgement.
    acknowledged: BTreeSet<u64>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let retries = [("x-delayed-retry-type", Value::text("all")), integer("x-delayed-retry-min", 200)];
        let mut sim = Sim::with(config(), seed)
            .with_queue("plain", &[integer("x-max-priority", 2)])
            .with_queue("ttl", &[integer("x-message-ttl", 300)])
            .with_queue("capped", &[integer("x-max-length", 4)])
            .with_queue("quorum", &[QUORUM, integer("x-delivery-limit", 0)])
            .with_queue("retry", &[&retries[..], &[integer("x-delivery-limit", 1)]].concat())
            .with_queue("routed", &[&dead_letters_to("dead")[..], &[integer("x-message-ttl", 900)]].concat())
            .with_queue("dead", &[integer("x-max-length", 3), ("x-overflow", Value::text("reject-publish"))]);
        let (publisher, worker) = (sim.connect_confirming(), sim.connect());
        let (confirmed, unsettled, acknowledged) = Default::default();
        let random = fastrand::Rng::with_seed(seed);
        Self { sim, random, publisher, worker, next_id: 0, first_id: 0, confirmed, unsettled, acknowledged }
    }

    fn step(&mut self) {
        let queue = self.random.choice(CONSUMED).unwrap();
        match self.random.u8(..100) {
            0..22 => self.publish(),
            22..40 => self.sim.send(self.worker, BasicGet { queue, ..Default::default() }),
            40..56 => self.settle_one(),
            56..62 => self.sim.tick(self.random.u32(..150) * MILLISECOND),
            62..66 => {
                if let Some(bin) = self.random.choice(bins(&self.sim)) {
                    self.send_a_page(bin.holder);
                }
            }
            66..68 => self.send_a_page(holder(&self.sim, queue)),
            68 => self.sim.declare("leased", true, &[LEASE]),
            69 => self.crash(),
            70..85 => self.sim.commit(),
            _ => self.sim.apply(),
        }
        self.sim.turn();
        self.listen();
    }

    fn publish(&mut self) {
        // Not `dead`, which would nack.
        let key = self.random.choice([&CONSUMED[..6], &["leased", "stray"]].concat()).unwrap();
        let expiration = (self.random.u8(..8) == 0).then_some(&b"100"[..]);
        let properties = Properties { priority: Some(self.random.u8(..6)), expiration, ..Properties::default() };
        let body = body(self.next_id, self.random.usize(8..900));
        self.sim.send_bytes(self.publisher, &publish_frames(to("", key), properties, &body));
        self.next_id += 1;
    }

    fn settle_one(&mut self) {
        if self.unsettled.is_empty() {
            return;
        }
        let Delivery { id, tag, .. } = self.unsettled.swap_remove(self.random.usize(..self.unsettled.len()));
        // A power cut can erase an unconfirmed message together with its acknowledgement, and no books would show it.
        if self.random.u8(..3) == 0 && self.confirmed.contains(&id) {
            self.acknowledged.insert(id);
            self.sim.ack(self.worker, tag);
        } else {
            self.sim.reject(self.worker, tag, self.random.bool());
        }
    }

    /// The page comes some steps later, and races with whatever they do.
    fn send_a_page(&mut self, holder: QueueKey) {
        let to_queue = self.random.choice(CONSUMED).filter(|_| self.random.bool());
        let (selections, action) = sending(&self.sim, holder, to_queue);
        if let Some(selection) = self.random.choice(selections) {
            self.sim.engine.begin_visit(&Caller::Owner, Visit { holder, selection, action }).unwrap();
        }
    }

    fn listen(&mut self) {
        for event in self.sim.received(self.publisher) {
            let Event::Ack(tag) = event else { panic!("the publisher got {event:?}") };
            self.confirmed.extend(self.first_id..self.first_id + tag);
        }
        self.unsettled.extend(self.sim.received(self.worker).into_iter().filter_map(Event::into_delivery));
    }

    fn crash(&mut self) {
        self.sim.lose_power_and_restart();
        self.check();
        (self.publisher, self.worker) = (self.sim.connect_confirming(), self.sim.connect());
        (self.first_id, self.unsettled) = (self.next_id, Vec::new());
    }

    fn check(&mut self) {
        let mut states = BTreeMap::new();
        for (id, held) in inventory(&mut self.sim) {
            assert!(id < self.next_id, "a body is garbled");
            assert_eq!(states.insert(id, held.state), None, "{id} is in two places");
        }
        let gone = BTreeSet::from_iter(self.confirmed.iter().copied().filter(|id| !states.contains_key(id)));
        assert_eq!(gone.difference(&self.acknowledged).next(), None, "a message vanished");

        let (books, bins) = (self.sim.engine.overview().books, bins(&self.sim));
        assert_eq!(books.acknowledged, gone.len() as u64);
        assert_eq!(books.held(), states.values().filter(|state| !matches!(state, State::Lost(_))).count() as u64);
        for reason in DropReason::ALL {
            let own = || bins.iter().filter(|bin| bin.reason == reason);
            let kept = states.values().filter(|&&state| state == State::Lost(reason)).count() as u64;
            assert_eq!(own().map(|bin| bin.kept).sum::<u64>(), kept, "{reason:?}");
            // No queue's books have these, and the broker's count of them begins again at each start.
            if reason != DropReason::Unroutable {
                assert_eq!(own().map(|bin| bin.total).sum::<u64>(), books.dropped_for(reason), "{reason:?}");
            }
        }
    }
}

#[test]
fn every_confirmed_message_ends_acknowledged_held_or_lost_and_found() {
    let (mut reasons, mut replayed) = (BTreeSet::new(), 0);
    for seed in 0..10 {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        (0..1200).for_each(|_| run.step());
        run.check();
        run.listen();
        run.crash();
        assert!(run.confirmed.len() > 100 && !run.acknowledged.is_empty());
        reasons.extend(bins(&run.sim).iter().map(|bin| bin.reason));
        replayed += bins(&run.sim).iter().map(|bin| bin.total - bin.kept).sum::<u64>();
    }
    assert_eq!(Vec::from_iter(reasons), DropReason::ALL[..=DropReason::QueueExpired as usize]);
    assert!(replayed > 200, "only {replayed} were replayed");
}
