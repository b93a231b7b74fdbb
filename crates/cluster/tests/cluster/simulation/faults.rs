//! The bad luck, and the calm after it in which every node shows what it holds.

use super::ledger::{Bug, Ledger};
use super::node::{self, Machine, NAMES, World};
use leveret_cluster::{Level, Levels};
use leveret_store::disk::{Fault, MemoryDisk};
use std::cell::RefCell;
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Duration;

const FAULTS: usize = 14;
const TICK: Duration = Duration::from_millis(2);
/// With nothing wrong any more, this is plenty.
const RECOVERY_MAX: Duration = Duration::from_secs(30);
/// What the disk is made to fail with.
const BROKEN: ErrorKind = ErrorKind::BrokenPipe;

#[derive(Debug, PartialEq, Eq)]
pub struct Summary {
    pub confirmed: usize,
    pub terms: u64,
    pub level: Level,
    pub elapsed: Duration,
}

pub struct Run {
    sim: turmoil::Sim<'static>,
    pub world: Rc<RefCell<World>>,
    random: fastrand::Rng,
}

impl Run {
    /// An error is a broken promise.
    pub fn play(seed: u64, bug: Option<Bug>) -> Result<Summary, String> {
        let mut run = Self::new(seed, bug);
        // Each machine comes back as the next release, so the level rises at some time during the bad luck.
        run.pass_some_time()?;
        run.world.borrow_mut().machines.iter_mut().for_each(|machine| machine.levels.max += 1);
        for _ in 0..FAULTS {
            run.pass_some_time()?;
            run.strike();
            if run.random.bool() {
                run.pass_some_time()?;
                run.heal();
            }
        }
        run.audit()
    }

    /// Ends the bad luck, and has every node show what it holds.
    pub fn audit(mut self) -> Result<Summary, String> {
        self.heal();
        self.until("the three nodes are not all voters", is_whole)?;
        self.world.borrow_mut().is_auditing = true;
        self.until("not every node has led", |world| world.ledger.inventories.len() == NAMES.len())?;
        let World { ledger, engine_level, .. } = &*self.world.borrow();
        let (confirmed, terms) = (ledger.confirmed.len(), ledger.terms);
        ledger.audit().map(|()| Summary { confirmed, terms, level: *engine_level, elapsed: self.sim.elapsed() })
    }

    pub fn new(seed: u64, bug: Option<Bug>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let machines = NAMES.map(|_| Machine {
            disk: MemoryDisk::with_seed(random.u64(..)),
            skew: Duration::from_millis(random.u64(..60_000)),
            election_timeout: Duration::from_millis(random.u64(250..450)),
            levels: Levels { min: 1, max: 1 },
            process: None,
            status: None,
            voters: None,
            is_leading: false,
            should_hand_over: false,
        });
        let world = World {
            machines,
            ledger: Ledger::default(),
            random: random.fork(),
            engine_level: 0,
            bug,
            is_auditing: false,
        };
        let world = Rc::new(RefCell::new(world));
        let mut builder = turmoil::Builder::new();
        builder.rng_seed(seed).enable_random_order().tick_duration(TICK).simulation_duration(Duration::MAX);
        let mut sim = builder.max_message_latency(Duration::from_millis(random.u64(1..20))).tcp_capacity(1024).build();
        for (index, name) in NAMES.into_iter().enumerate() {
            let world = world.clone();
            sim.host(name, move || node::run(world.clone(), index));
        }
        Self { sim, world, random }
    }

    fn strike(&mut self) {
        let leader = self.world.borrow().machines.iter().position(|machine| machine.is_leading);
        let victim = leader.filter(|_| self.random.bool()).unwrap_or(self.random.usize(..NAMES.len()));
        let [name, next, last] = [0, 1, 2].map(|offset| NAMES[(victim + offset) % NAMES.len()]);
        let disk = self.world.borrow().machines[victim].disk.clone();
        let kind = self.random.u8(..14);
        tracing::warn!("fault {kind} strikes {name} at {:?}", self.sim.elapsed());
        match kind {
            0 => [next, last].into_iter().for_each(|other| self.sim.partition(name, other)),
            1 => self.sim.partition(name, next),
            2 => [next, last].into_iter().for_each(|other| self.sim.partition_oneway(other, name)),
            3 => self.sim.partition_oneway(name, next),
            4 => [next, last].into_iter().for_each(|other| self.sim.hold(name, other)),
            5 => self.stop(victim, disk),
            6 => self.stop(victim, disk.after_power_cut()),
            7 | 8 => (0..NAMES.len()).for_each(|index| self.cut_power(index)),
            9 => disk.inject(Fault { after_calls: self.random.u64(..40), kind: BROKEN }),
            10 => disk.set_capacity(disk.used_bytes()),
            // A second disk lost before the first is replaced may rightly lose messages.
            11 if is_whole(&self.world.borrow()) => {
                self.stop(victim, MemoryDisk::with_seed(self.random.clone().u64(..)))
            }
            12 => self.world.borrow_mut().machines[victim].skew = Duration::from_secs(self.random.u64(..3600)),
            _ => self.world.borrow_mut().machines.iter_mut().for_each(|it| it.should_hand_over = it.is_leading),
        }
    }

    pub fn heal(&mut self) {
        tracing::warn!("all is healed at {:?}", self.sim.elapsed());
        for (index, name) in NAMES.into_iter().enumerate() {
            self.sim.release(name, NAMES[(index + 1) % NAMES.len()]);
            self.sim.repair(name, NAMES[(index + 1) % NAMES.len()]);
            self.world.borrow().machines[index].disk.set_capacity(u64::MAX);
            if !self.sim.is_host_running(name) {
                self.sim.bounce(name);
            }
        }
    }

    /// The machine has `disk` when it starts again.
    pub fn stop(&mut self, index: usize, disk: MemoryDisk) {
        // Its sockets would say goodbye in an order that the seed does not decide.
        let others = [1, 2].map(|offset| NAMES[(index + offset) % NAMES.len()]);
        others.into_iter().for_each(|other| self.sim.partition_oneway(NAMES[index], other));
        self.sim.crash(NAMES[index]);
        others.into_iter().for_each(|other| self.sim.repair_oneway(NAMES[index], other));
        let machine = &mut self.world.borrow_mut().machines[index];
        (machine.disk, machine.process, machine.voters, machine.is_leading) = (disk, None, None, false);
        machine.status = None;
    }

    pub fn cut_power(&mut self, index: usize) {
        let disk = self.world.borrow().machines[index].disk.after_power_cut();
        self.stop(index, disk);
        self.sim.bounce(NAMES[index]);
    }

    fn pass_some_time(&mut self) -> Result<(), String> {
        let span = Duration::from_millis(self.random.u64(20..2000));
        self.pass(span)
    }

    pub fn pass(&mut self, span: Duration) -> Result<(), String> {
        let end = self.sim.elapsed() + span;
        while self.sim.elapsed() < end {
            self.step()?;
        }
        Ok(())
    }

    pub fn until(&mut self, otherwise: &str, is_reached: impl Fn(&World) -> bool) -> Result<(), String> {
        let end = self.sim.elapsed() + RECOVERY_MAX;
        while !is_reached(&self.world.borrow()) {
            if self.sim.elapsed() > end {
                return Err(format!("{RECOVERY_MAX:?} after the last fault, {otherwise}"));
            }
            self.step()?;
        }
        Ok(())
    }

    fn step(&mut self) -> Result<(), String> {
        self.sim.step().map_err(|error| error.to_string())?;
        for index in 0..NAMES.len() {
            let process = self.world.borrow().machines[index].process.clone();
            let Some(cause) = process.and_then(|(host, _)| host.failure.lock().unwrap().take()) else { continue };
            let is_disk = [BROKEN, ErrorKind::StorageFull].iter().any(|kind| cause.ends_with(&kind.to_string()));
            let is_planted = self.world.borrow().bug == Some(Bug::SyncsLate) && cause.contains("has lost entries");
            if !is_disk && !is_planted {
                return Err(format!("node {index} failed: {cause}"));
            }
            self.cut_power(index);
        }
        self.world.borrow_mut().ledger.broken.take().map_or(Ok(()), Err)
    }
}

/// Whether every node runs, and knows the three as the voters.
pub fn is_whole(world: &World) -> bool {
    let ids: Option<Vec<_>> = world.machines.iter().map(|machine| Some(machine.process.as_ref()?.1)).collect();
    ids.is_some() && world.machines.iter().all(|machine| machine.voters == ids)
}
