//! One seed: clients, an operator, the engine, the journal, the store, the clock and bad luck, taking turns at random.

use super::clients::Clients;
use super::inspection::check_memory;
use super::model::*;
use super::topology::*;
use crate::support::*;
use leveret_broker::definition::HistoryMode;
use leveret_broker::{BrokerConfig, MemoryShares};
use leveret_store::Pace;
use leveret_store::disk::MemoryDisk;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::time::Duration;

const STEPS: usize = 2000;
/// These follow, on a disk whose bits have flipped under the running broker.
const ROTTEN_STEPS: usize = 400;

/// How often each feature and each fault was reached.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally(pub BTreeMap<&'static str, u64>);

impl Tally {
    pub fn add(&mut self, what: &'static str, count: u64) {
        *self.0.entry(what).or_default() += count;
    }

    pub fn note(&mut self, what: &'static str) {
        self.add(what, 1);
    }
}

pub struct Run {
    pub sim: Sim,
    pub random: fastrand::Rng,
    pub model: Model,
    pub clients: Clients,
    pub tally: Tally,
    pub is_disk_full: bool,
    /// Of the latest call that was made to fail.
    pub fault_kind: ErrorKind,
    pub is_rotten: bool,
    /// One surviving disk in this many is inspected.
    sampling: u8,
    may_clock_go_back: bool,
    last_id: u64,
    /// Of all that the clients have heard.
    digest: DefaultHasher,
}

impl Run {
    /// Returns what was reached, and a digest of all that was said.
    pub fn play(seed: u64, bug: Option<Bug>) -> Verdict<(Tally, u64)> {
        let mut run = Self::new(seed, bug);
        (0..STEPS).try_for_each(|_| run.step())?;
        run.recover_from_faults()?;
        run.sim.settle();
        run.listen()?;
        for is_late in [false, true] {
            run.model.inspect(run.start_on(run.sim.disk.after_power_cut())?, is_late)?;
        }
        run.tally.add("alternate exchange", run.sim.report("spare").books.entered);
        run.tally_history_and_stream()?;
        let dropped = run.sim.engine.overview().books.dropped;
        dropped.into_iter().for_each(|(reason, count)| run.tally.add(reason.name(), count));

        run.rot();
        (0..ROTTEN_STEPS).try_for_each(|_| run.step())?;
        run.sim.settle();
        run.listen()?;
        run.tally.add("flips met while running", take_log().matches("damaged at offset").count() as u64);
        Ok((run.tally, run.digest.finish()))
    }

    fn new(seed: u64, bug: Option<Bug>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let cache_bytes = [2 << 10, 16 << 10, 256 << 10][seed as usize % 3];
        let (phase_steps, bytes) = [(8192, 1 << 20), (16, 8 << 10)][seed as usize / 3 % 2];
        let memory = MemoryShares { intake: bytes, output: bytes, ..config().memory };
        let default_history = if random.bool() { HistoryMode::Trail } else { HistoryMode::Bodies };
        let mut sim = Sim::with(BrokerConfig { cache_bytes, phase_steps, memory, default_history, ..config() }, seed);
        let mut model = Model::default();
        (model.history_began_at, model.stream.is_bounded) = (sim.wall_us() * 1000, random.bool());
        declare_all(&mut sim, &mut random, model.stream.is_bounded);
        sim.bug = bug;
        sim.stop_and_restart();
        sim.disk.cut_power_at_every_call();
        model.messages.insert(IMMORTAL, vec![Fate { queue: "offers", is_confirmed: true, ..Fate::default() }]);
        Self {
            clients: Clients::connect(&mut sim, &mut random),
            sim,
            model,
            tally: Tally::default(),
            is_disk_full: false,
            fault_kind: ErrorKind::Other,
            is_rotten: false,
            sampling: if seed.is_multiple_of(8) { 1 } else { 16 },
            may_clock_go_back: random.bool(),
            last_id: IMMORTAL,
            digest: DefaultHasher::new(),
            random,
        }
    }

    fn tally_history_and_stream(&mut self) -> Verdict {
        let items = try_items(&mut self.sim, "/")?;
        items.iter().for_each(|item| self.tally.note(if item.is_in_doubt { "items in doubt" } else { "items" }));
        let has_gap = history_of(&self.sim, "/", None).complete_since > self.model.history_began_at;
        self.tally.note(if has_gap { "histories with a gap" } else { "histories with no gap" });
        self.tally.add("streams trimmed", (!self.sim.report(STREAM).books.dropped.is_empty()).into());
        Ok(())
    }

    fn step(&mut self) -> Verdict {
        match self.random.u16(..1046) {
            0..230 => self.publish(),
            230..250 => self.cancel(),
            250..400 => self.answer(),
            400..450 => self.get(),
            450..475 => self.transact(),
            475..500 => self.trouble_a_client(),
            500..520 => self.administer(),
            520..550 => self.send_a_page(),
            550..556 => self.change_policy(),
            556..696 => self.sim.turn(),
            696..766 => self.sim.turn_patiently(),
            766..846 => self.use_disk(Sim::try_commit)?,
            846..926 => self.use_disk(Sim::try_apply)?,
            926..930 => self.use_disk(|sim| sim.maintain(Pace::Idle))?,
            930..975 => self.sim.tick(self.random.u32(..150) * MILLISECOND),
            975..979 => self.jump(),
            979..985 if self.is_disk_sound() => self.sim.settle(),
            1000..1020 => self.publish_to_stream(),
            1020..1040 => self.read_on(),
            1040.. => self.pause_or_resume(),
            _ if self.is_rotten => {}
            _ => self.deal_fault()?,
        }
        self.listen()
    }

    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn jump(&mut self) {
        let seconds = if self.may_clock_go_back && self.random.bool() { -1 } else { 1 };
        self.sim.jump(seconds);
        self.tally.note("clock jumps");
        if seconds < 0 {
            self.model.has_clock_gone_back = true;
            self.model.messages.values_mut().flatten().for_each(|it| it.sent_at = it.sent_at.saturating_sub(1_000_000));
            // A publish that is still in its socket will be due that much sooner.
            let unconfirmed = self.model.messages.values_mut().flatten().filter(|fate| !fate.is_confirmed);
            unconfirmed.for_each(|fate| fate.due_at = fate.due_at.saturating_sub(1_000_000));
        }
    }

    /// The step's power cuts come first: they fell before its replies.
    pub fn listen(&mut self) -> Verdict {
        self.model.latest_us = self.model.latest_us.max(self.sim.wall_us());
        check_memory(&mut self.sim, self.clients.publisher.unanswered_bytes())?;
        let news = self.collect_news();
        self.sim.disk.take_survivors().into_iter().try_for_each(|disk| self.sample(disk))?;
        let is_quiet = news.is_empty();
        for (client, event) in news {
            format!("{client:?} {event:?}").hash(&mut self.digest);
            self.hear(client, event)?;
        }
        self.follow_operator()?;
        if is_quiet { Ok(()) } else { self.sample(self.sim.disk.after_power_cut()) }
    }

    pub fn sample(&mut self, disk: MemoryDisk) -> Verdict {
        if self.is_rotten || self.random.u8(..self.sampling) > 0 {
            return Ok(());
        }
        take_log();
        let broker = self.start_on(disk)?;
        self.tally.note("disks checked");
        self.tally.add("torn writes", take_log().contains("cut off a torn write").into());
        self.model.inspect(broker, self.random.bool())
    }

    pub fn start_on(&self, disk: MemoryDisk) -> Verdict<Sim> {
        let started = self.sim.try_successor(disk, Duration::ZERO);
        started.map_err(|error| Broken { check: Check::Readable, text: error.to_string() })
    }
}
