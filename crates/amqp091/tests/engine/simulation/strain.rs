//! One seed of more load than the budgets allow: wide fan-outs and large bodies into queues with every feature, on a
//! small disk, with clients that hoard, stall and vanish.

use super::model::*;
use super::run::Tally;
use crate::support::*;
use leveret_amqp10::Amqp10;
use leveret_amqp091::Amqp091;
use leveret_amqp091::wire::method::{BasicGet, TxCommit};
use leveret_broker::{BrokerConfig, DISK_TIGHT_BYTES, DiskRoom, MemoryShares};
use leveret_codec::{Properties, Value};
use leveret_session::Sessions;
use leveret_store::Pace;
use std::time::Duration;

const STEPS: usize = 700;
const LARGE_BYTES: usize = 280_000;
const DEAD: [&str; 2] = ["dead.0", "dead.1"];
const TIGHT: DiskRoom = DiskRoom { free_bytes: DISK_TIGHT_BYTES, owed_bytes: 0, journal_growth_bytes: 0 };
/// What the turn does, and what the test does between turns, each with its own steps.
const PHASES: usize = 6;

/// A bug to plant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    IntakeIsNotCharged,
    OutputHasNoLimit,
    TurnHasNoLimit,
    AlarmHoldsMoves,
}

pub struct Strain {
    sim: Sim,
    random: fastrand::Rng,
    /// What the checks go by. A flaw may give the broker another.
    config: BrokerConfig,
    flaw: Option<Flaw>,
    queues: Vec<String>,
    /// The alarm is set while the data folder is larger.
    disk_bytes: u64,
    /// Moves are rationed during an alarm.
    is_tight_when_short: bool,
    /// Nearly all that is published is delayed until the load is over, so that no consumer can end an alarm before.
    is_all_delayed: bool,
    publishers: Vec<Client>,
    clerk: Client,
    consumers: Vec<Client>,
    last_id: u64,
    tally: Tally,
}

impl Strain {
    pub fn play(seed: u64, flaw: Option<Flaw>) -> Verdict<Tally> {
        let mut run = Self::new(seed, flaw);
        for step in 1..=STEPS {
            run.step()?;
            if step % 300 == 0 {
                run.weigh_and_restart()?;
            }
        }
        run.drain()?;
        Ok(run.tally)
    }

    fn new(seed: u64, flaw: Option<Flaw>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut size = |least: u64| least << (2 * random.u8(..2));
        let memory = MemoryShares {
            total: size(512 << 10),
            leases: size(16 << 10),
            intake: size(64 << 10),
            output: size(64 << 10),
            topology: 1 << 20,
        };
        let (cache_bytes, pipeline_bytes, phase_steps) = (size(16 << 10), size(32 << 10), size(32) as u32);
        let config =
            BrokerConfig { memory, cache_bytes, pipeline_bytes, phase_steps, lost_bytes_max: 64 << 10, ..config() };
        let mut given = config.clone();
        match flaw {
            Some(Flaw::OutputHasNoLimit) => (given.memory.output, given.memory.total) = (1 << 40, 1 << 40),
            Some(Flaw::TurnHasNoLimit) => given.phase_steps = u32::MAX,
            _ => {}
        }
        let (mut sim, disk_bytes) = (Sim::with(given, seed), size(1 << 20));
        let (queues, is_all_delayed) = (declare_all(&mut sim, &mut random), seed.is_multiple_of(6));
        let (clerk, (publishers, consumers, tally)) = (sim.connect(), Default::default());
        let mut run = Self {
            sim,
            random,
            config,
            flaw,
            queues,
            disk_bytes,
            is_tight_when_short: seed % 2 == 1,
            is_all_delayed,
            publishers,
            clerk,
            consumers,
            last_id: 0,
            tally,
        };
        run.restart();
        run
    }

    /// Returns the broker that lost its power.
    fn restart(&mut self) -> Sim {
        let next = self.sim.successor(self.sim.disk.after_power_cut(), Duration::ZERO);
        let old = std::mem::replace(&mut self.sim, next);
        if self.flaw == Some(Flaw::IntakeIsNotCharged) {
            self.sim.engine.sessions =
                Sessions::new(Default::default(), &[&Amqp091, &Amqp10], &Sim::new().engine.broker);
        }
        self.publishers = Vec::from_iter((0..5).map(|_| self.sim.connect_confirming()));
        self.publishers.extend((0..2).map(|_| self.sim.connect_over_amqp10()));
        (self.clerk, self.consumers) = (self.sim.connect_transactional(), Vec::new());
        old
    }

    fn step(&mut self) -> Verdict {
        let consumer = self.random.choice(&self.consumers).copied().filter(|&it| self.sim.is_connected(it));
        match (self.random.u8(..100), consumer) {
            (0..9, _) => self.publish(),
            (9..11, _) => self.transact(),
            (11..15, _) => self.add_consumer(),
            (15..18, Some(client)) => self.sim.ack_all(client),
            (18..22, Some(client)) => self.sim.reject_all(client, self.random.bool()),
            (22..26, Some(client)) => self.sim.set_room(client, if self.random.u8(..4) == 0 { usize::MAX } else { 0 }),
            (26, Some(client)) => self.sim.disconnect(client),
            (27..29, Some(client)) if !self.sim.speaks_amqp10(client) => {
                let queue = self.random.choice(&self.queues).unwrap();
                self.sim.send(client, BasicGet { queue, no_ack: true, ..Default::default() });
            }
            (29..36, _) => self.sim.tick(self.random.u32(..200) * MILLISECOND),
            (36..46, _) => self.sim.commit(),
            (46..54, _) => self.sim.apply(),
            (54..60, _) => return (0..40).try_for_each(|_| self.turn(true)),
            _ => {}
        }
        self.turn(false)
    }

    fn turn(&mut self, with_disk: bool) -> Verdict {
        if with_disk {
            self.sim.commit();
            self.sim.apply();
            self.sim.spare_disk_up_to(self.disk_bytes / 2);
        }
        let (is_short, broker) = (self.sim.disk.used_bytes() > self.disk_bytes, &mut self.sim.engine.broker);
        if is_short != broker.alarm().is_some() {
            broker.set_alarm(is_short.then_some(Alarm::Disk));
            broker.set_disk_room(if is_short && self.is_tight_when_short { TIGHT } else { DiskRoom::default() });
            broker.hold_moves(is_short && self.flaw == Some(Flaw::AlarmHoldsMoves));
            self.tally.add("disk alarms", is_short.into());
        }
        self.sim.turn();
        self.check_budgets()
    }

    fn publish(&mut self) {
        let (client, queue) =
            (self.random.choice(self.publishers.clone()).unwrap(), self.random.choice(&self.queues).unwrap());
        let (count, bytes, exchange) = match self.random.u8(..10) {
            0..3 => (1, LARGE_BYTES, self.random.choice(["", "", "later"]).unwrap()),
            3 => (2, 5000, "amq.fanout"),
            4..6 => (self.random.u64(..60), 8, "amq.fanout"),
            _ => (self.random.u64(..200), 100, self.random.choice(["", "later"]).unwrap()),
        };
        let (exchange, delay_ms) = if self.is_all_delayed { ("later", 60_000) } else { (exchange, 500) };
        for id in self.last_id..self.last_id + count {
            let letter = letter(id).named(id).sized(bytes).keyed(queue).priority(self.random.u8(..3));
            self.sim.post(client, exchange, if exchange == "later" { letter.delayed(delay_ms) } else { letter });
        }
        self.last_id += count;
    }

    fn transact(&mut self) {
        let queue = self.random.choice(&self.queues).unwrap();
        for id in self.last_id..self.last_id + 3 {
            self.sim.send_bytes(self.clerk, &publish_frames(to("", queue), Properties::default(), &body(id, 20_000)));
        }
        self.last_id += 3;
        self.sim.send(self.clerk, TxCommit {});
    }

    fn add_consumer(&mut self) {
        let client = if self.random.u8(..3) == 0 { self.sim.connect_over_amqp10() } else { self.sim.connect() };
        let prefetch = self.random.choice([None, Some(0), Some(0), Some(1)]).unwrap();
        for queue in self.random.choose_multiple(&self.queues, 4) {
            self.sim.consume(client, queue, prefetch);
        }
        self.consumers.push(client);
    }

    /// Each use may overshoot its share by what the next piece of work needs, and each client by what it may always hold.
    fn check_budgets(&mut self) -> Verdict {
        let BrokerConfig { memory, cache_bytes, pipeline_bytes, phase_steps, .. } = self.config;
        let (large, clients) = (LARGE_BYTES as u64 + 4096, (self.publishers.len() + self.consumers.len()) as u64);
        for (purpose, share, excess) in [
            (Use::Leases, memory.leases, memory.leases + (clients + self.queues.len() as u64) * 8192),
            (Use::Cache, cache_bytes, cache_bytes + 4 * large),
            (Use::Reads, cache_bytes / 2, cache_bytes + large),
            (Use::Pipeline, pipeline_bytes, 3 * pipeline_bytes + 4 * large),
            (Use::Intake, memory.intake, memory.intake + 2 * large + clients * 4096),
            (Use::Output, memory.output, 2 * large + clients * 16_384),
            (Use::History, memory.total / 8, 4096),
        ] {
            let used = self.sim.engine.charged(purpose);
            self.tally.add(purpose.name(), (used >= share).into());
            ensure!(used <= share + excess, Bounded, "{} has {used} bytes, and a share of {share}", purpose.name());
        }
        let (entries, one_publish) = (std::mem::take(&mut self.sim.entries_peak), self.queues.len() + DEAD.len() + 1);
        ensure!(entries <= PHASES * (phase_steps as usize + one_publish), Paced, "one turn queued {entries} messages");
        Ok(())
    }

    /// Compares what the engine has charged with what dropping it frees, beyond what an idle engine has of each.
    fn weigh_and_restart(&mut self) -> Verdict {
        let weigh = |sim: Sim| {
            let mut engine = sim.into_engine();
            engine.broker.run();
            let charged: u64 = Use::ALL.into_iter().map(|purpose| engine.charged(purpose)).sum();
            (charged as i64, -allocation_counter::measure(|| drop(engine)).bytes_current)
        };
        let idle = weigh(self.sim.successor(self.sim.disk.after_power_cut(), Duration::ZERO));
        let busy = weigh(self.restart());
        let (charged, allocated) = (busy.0 - idle.0, busy.1 - idle.1);
        self.tally.note("weighings");
        ensure!(
            allocated <= charged + charged / 4 + (64 << 10),
            Charged,
            "{allocated} bytes were charged as {charged}"
        );
        Ok(())
    }

    /// Once consumers run, every publish is read, every queue is emptied and the alarm ends.
    fn drain(&mut self) -> Verdict {
        self.consumers.iter().for_each(|&client| self.sim.disconnect(client));
        let client = self.sim.connect();
        self.queues.iter().map(String::as_str).chain(DEAD).for_each(|queue| self.sim.consume(client, queue, None));
        let mut text = String::new();
        for _ in 0..100 {
            (0..100).try_for_each(|_| self.turn(true))?;
            self.sim.maintain(Pace::Idle).unwrap();
            self.sim.tick(10 * SECOND);
            self.sim.received(client);
            let unread =
                self.publishers.iter().chain([&self.clerk]).map(|&it| self.sim.unread_bytes(it)).sum::<usize>();
            let engine = &self.sim.engine;
            let (held, intake, alarm) =
                (engine.overview().books.held(), engine.charged(Use::Intake), engine.broker.alarm());
            if held == 0 && unread == 0 && intake < 8 << 10 && alarm.is_none() {
                return Ok(());
            }
            text =
                format!("{held} messages are held, {unread} bytes unread, {intake} in intake; the alarm is {alarm:?}");
        }
        Err(Broken { check: Check::Drained, text })
    }
}

/// All the queues that are returned are behind `amq.fanout`, and each is behind `later` by its name.
fn declare_all(sim: &mut Sim, random: &mut fastrand::Rng) -> Vec<String> {
    let route = ("x-dead-letter-exchange", Value::text("dead"));
    let retry = [("x-delayed-retry-type", Value::text("all")), integer("x-delayed-retry-min", 300)];
    let features: [&[Argument]; 9] = [
        &[],
        &[route],
        &[QUORUM, integer("x-delivery-limit", 2), route],
        &[QUORUM, integer("x-delivery-limit", -1)],
        &[integer("x-max-priority", 2)],
        &[integer("x-message-ttl", 400), route],
        &[integer("x-max-length", 5)],
        &retry,
        &[DEDUPLICATING],
    ];
    sim.add_exchange("dead", "fanout", &[]);
    sim.add_delayed_exchange("later", &[]);
    for queue in DEAD {
        sim.declare(queue, true, &[]);
        sim.bind(queue, "dead", "");
    }
    let back = dead_letters_to(DEAD[0]);
    sim.declare("detour", true, &[integer("x-message-ttl", 300), back[0], back[1]]);
    if random.bool() {
        sim.bind("detour", "dead", "");
    }
    let queues = Vec::from_iter((0..random.usize(9..32)).map(|number| format!("q{number}")));
    for (queue, arguments) in queues.iter().zip(features.iter().cycle()) {
        sim.declare(queue, true, arguments);
        sim.bind(queue, "amq.fanout", "");
        sim.bind(queue, "later", queue);
    }
    queues
}
