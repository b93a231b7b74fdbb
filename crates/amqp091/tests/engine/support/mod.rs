//! A whole broker in memory, on a virtual clock. It acts only on what the engine announces, as the real driver does,
//! so a lost wake-up shows.

pub mod amqp10;
mod bugs;
mod engine;
mod frames;
mod items;
mod letters;
mod log;
mod requests;
mod scans;
mod socket;

pub use bugs::Bug;
pub use engine::Engine;
pub use frames::*;
pub use items::*;
pub use letters::*;
pub use leveret_broker::{Alarm, Use};
pub use log::take_log;
pub use scans::*;
pub use socket::{Delivery, Event, Interpreter};

use leveret_amqp10::Amqp10;
use leveret_amqp091::Amqp091;
use leveret_broker::inspect::{self, QueueAudit};
use leveret_broker::{Broker, BrokerConfig, Now, Principal};
use leveret_session::Endpoints;
use leveret_store::disk::MemoryDisk;
use leveret_store::pipeline::{Applier, Committed, DiskSpace, JournalMonitor, LocalCommit, Notice};
use leveret_store::{Batch, EarlyPost, Pace, Page, Record, Result, Tuning, early_reads};
use socket::Socket;
use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, mpsc};
use std::time::Duration;

pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const CACHE_BYTES: u64 = 16 << 10;
pub const PIPELINE_BYTES: u64 = 64 << 10;
/// Small enough that a few dozen messages spill, and a few commits bring a checkpoint.
const TINY: Tuning = Tuning {
    journal_file_bytes: 16 << 10,
    checkpoint_bytes: 40 << 10,
    tail_bytes: 8 << 10,
    backlog_tail_bytes: 8 << 10,
    own_file_bytes: 4 << 10,
    block_bytes: 512,
    filter_bytes: 1 << 10,
};

pub fn config() -> BrokerConfig {
    BrokerConfig { cache_bytes: CACHE_BYTES, pipeline_bytes: PIPELINE_BYTES, ..BrokerConfig::default() }
}

/// Does `work`, and returns a broker for each disk that a power cut at one of its writes could leave.
pub fn survivors_of(sim: &mut Sim, work: impl FnOnce(&mut Sim)) -> Vec<Sim> {
    sim.disk.cut_power_at_every_call();
    work(sim);
    sim.disk.take_survivors().into_iter().map(|disk| sim.successor(disk, MILLISECOND)).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Client(usize);

pub struct Sim {
    pub engine: Engine,
    pub disk: MemoryDisk,
    /// While this is set, [`Sim::settle`] commits nothing.
    pub is_disk_stalled: bool,
    /// Whether a batch is sealed only when it is due, as in a server, and not at the end of every turn.
    pub is_patient: bool,
    /// The most that the cache has held at the end of a turn, or on the arrival of pages.
    pub cache_peak: u64,
    /// The most messages that one batch has enqueued or requeued.
    pub entries_peak: usize,
    pub bug: Option<Bug>,
    /// How many batches the bug has added.
    extra_batches: u64,
    config: BrokerConfig,
    now: Now,
    journal: LocalCommit,
    applier: Applier,
    early: EarlyPost,
    early_pages: mpsc::Receiver<Page>,
    /// What waits for the journal's thread, and for the store's.
    sealed: Vec<Batch>,
    rounds: VecDeque<Vec<Committed>>,
    sockets: Vec<Socket>,
    /// The socket that is read first in the next turn.
    first_read: usize,
    /// The queues whose books are checked at every turn.
    audited: BTreeSet<String>,
}

/// No metrics and no disk alarm. A full disk shows as an error, on which the simulation raises the alarm itself.
struct Unwatched;

impl JournalMonitor for Unwatched {}

impl DiskSpace for Unwatched {}

impl Sim {
    pub fn new() -> Self {
        Self::with(config(), 1)
    }

    pub fn with(config: BrokerConfig, seed: u64) -> Self {
        let mut sim = Self::start(MemoryDisk::with_seed(seed), config, 1_800_000_000_000_000, None).unwrap();
        sim.settle();
        sim
    }

    fn start(disk: MemoryDisk, config: BrokerConfig, wall_us: u64, bug: Option<Bug>) -> Result<Self> {
        log::capture();
        let (journal, mut store) = leveret_store::open(bugs::mount(&disk, bug), TINY, 1)?;
        let (pages, early_pages) = mpsc::channel();
        let (early, reads) = early_reads(move |page| pages.send(page).unwrap());
        store.set_early_reads(reads);
        let now = Now { wall_us, monotonic_us: 0 };
        Ok(Self {
            engine: Engine::new(config.clone(), &[&Amqp091, &Amqp10], &store, now).unwrap(),
            disk,
            is_disk_stalled: false,
            is_patient: false,
            cache_peak: 0,
            entries_peak: 0,
            bug,
            extra_batches: 0,
            config,
            now,
            journal: LocalCommit::new(journal, Arc::new(Unwatched)),
            applier: Applier::new(store, Box::new(Unwatched)),
            early,
            early_pages,
            sealed: Vec::new(),
            rounds: VecDeque::new(),
            sockets: Vec::new(),
            first_read: 0,
            audited: BTreeSet::new(),
        })
    }

    /// Another broker, started on `disk` after `downtime`. It has committed nothing yet.
    pub fn successor(&self, disk: MemoryDisk, downtime: Duration) -> Self {
        self.try_successor(disk, downtime).expect("the folder is sound")
    }

    pub fn try_successor(&self, disk: MemoryDisk, downtime: Duration) -> Result<Self> {
        let wall_us = self.now.wall_us + downtime.as_micros() as u64;
        Ok(Self { audited: self.audited.clone(), ..Self::start(disk, self.config.clone(), wall_us, self.bug)? })
    }

    /// Drops all else, so that the engine alone holds its messages.
    pub fn into_engine(self) -> Engine {
        self.engine
    }

    pub fn lose_power_and_restart(&mut self) {
        *self = self.successor(self.disk.after_power_cut(), Duration::ZERO);
    }

    pub fn stop(&mut self) {
        self.engine.sessions.begin_stop(&mut self.engine.broker);
        self.advance(4 * SECOND);
        self.engine.broker.finish_stop();
        self.seal();
        self.commit();
        self.apply();
        self.checkpoint();
    }

    pub fn stop_and_restart(&mut self) {
        self.stop();
        self.lose_power_and_restart();
    }

    pub fn checkpoint(&mut self) {
        self.journal.release(self.applier.checkpoint(Pace::Idle).unwrap().expect("the disk has space")).unwrap();
        self.pass_on_early_pages();
    }

    fn pass_on_early_pages(&mut self) {
        self.early_pages.try_iter().for_each(|page| self.engine.tell(Notice::Early(page.into())));
    }

    /// One turn of the engine's thread, with no word from the disk.
    pub fn turn(&mut self) {
        self.engine.broker.steps().renew();
        let first = std::mem::take(&mut self.first_read);
        for index in (first..self.sockets.len()).chain(0..first) {
            self.sockets[index].feed(&mut self.engine);
            if self.engine.broker.steps().is_spent() {
                self.first_read = index + 1;
                break;
            }
        }
        self.engine.sessions.run(&mut self.engine.broker);
        self.cache_peak = self.cache_peak.max(self.engine.charged(Use::Cache));
        self.seal();
        while let Some(key) = self.engine.sessions.poll_connection(&self.engine.broker) {
            let socket = self.sockets.iter_mut().find(|socket| socket.key == Some(key));
            socket.expect("the connection is open").attend(&mut self.engine);
        }
        for (name, report) in self.reports() {
            let QueueAudit { books, ready, unacknowledged, dead_lettering, retrying, .. } = report;
            assert_eq!(books.held(), ready + unacknowledged + dead_lettering + retrying, "{name}");
        }
    }

    /// A turn that leaves its batch open unless that is due.
    pub fn turn_patiently(&mut self) {
        let was_patient = std::mem::replace(&mut self.is_patient, true);
        self.turn();
        self.is_patient = was_patient;
    }

    fn seal(&mut self) {
        let broker = &mut self.engine.broker;
        if let Some(mut batch) = if self.is_patient { broker.poll_due_batch() } else { broker.poll_batch() } {
            let is_entry =
                |it: &&_| matches!(it, Record::Enqueue { .. } | Record::EnqueueCopy { .. } | Record::Requeued { .. });
            self.entries_peak =
                self.entries_peak.max(batch.records.iter().chain(&batch.scratch).filter(is_entry).count());
            self.tamper(&mut batch);
            self.early.post(&batch);
            self.sealed.push(batch);
        }
    }

    pub fn commit(&mut self) {
        self.try_commit().unwrap();
    }

    /// Syncs every sealed batch as one group.
    pub fn try_commit(&mut self) -> Result<()> {
        while self.bug == Some(Bug::MovesInTwoBatches) && self.sealed.len() > 1 {
            self.journal.submit(self.sealed.remove(0));
            self.rounds.extend(self.journal.commit(drop)?);
        }
        self.sealed.drain(..).for_each(|batch| self.journal.submit(batch));
        self.rounds.extend(self.journal.commit(|notice| self.engine.tell(notice))?);
        Ok(())
    }

    pub fn apply(&mut self) {
        self.try_apply().unwrap();
    }

    /// Gives the store every committed batch, and the engine its pages.
    pub fn try_apply(&mut self) -> Result<()> {
        self.rounds.extend(self.journal.flush());
        while let Some(round) = self.rounds.pop_front() {
            let mut notify = |notice| self.engine.tell(notice);
            round.into_iter().for_each(|batch| self.applier.apply(batch, &mut notify));
            self.applier.report(notify);
            self.cache_peak = self.cache_peak.max(self.engine.charged(Use::Cache));
            self.maintain(Pace::Busy)?;
        }
        Ok(())
    }

    pub fn maintain(&mut self, pace: Pace) -> Result<()> {
        let release = self.applier.maintain(pace, |notice| self.engine.tell(notice));
        self.pass_on_early_pages();
        release?.map_or(Ok(()), |release| self.journal.release(release))
    }

    /// Runs until nothing more can happen without time passing.
    pub fn settle(&mut self) {
        for _ in 0..100_000 {
            self.turn();
            if !self.is_disk_stalled {
                self.commit();
                self.apply();
            }
            if self.engine.sessions.poll_timeout(&self.engine.broker) != Some(Duration::ZERO)
                && !self.sockets.iter().any(Socket::can_feed)
            {
                for (name, report) in self.reports().filter(|_| !self.is_disk_stalled && !self.is_patient) {
                    assert_eq!(
                        report.books,
                        self.applier.store().queue(report.id).books,
                        "the store disagrees about {name}"
                    );
                }
                return;
            }
        }
        panic!("the engine never comes to rest");
    }

    pub fn wall_us(&self) -> u64 {
        self.now.wall_us
    }

    /// Moves the clock, and nothing else.
    pub fn tick(&mut self, duration: Duration) {
        self.now.wall_us += duration.as_micros() as u64;
        self.now.monotonic_us += duration.as_micros() as u64;
        self.engine.broker.set_time(self.now);
    }

    /// Sets the wall clock ahead, or back, as an operator or NTP might.
    pub fn jump(&mut self, seconds: i64) {
        self.now.wall_us = self.now.wall_us.checked_add_signed(seconds * 1_000_000).unwrap();
        self.engine.broker.set_time(self.now);
    }

    /// Lets time pass, waking the engine only when it asked to be.
    pub fn advance(&mut self, mut duration: Duration) {
        self.settle();
        while let Some(timeout) =
            self.engine.sessions.poll_timeout(&self.engine.broker).filter(|&timeout| timeout <= duration)
        {
            self.tick(timeout);
            self.settle();
            duration -= timeout;
        }
        self.tick(duration);
    }

    /// Acts as an operator who may do anything in `vhost`.
    pub fn manage<T>(&mut self, vhost: &str, act: impl FnOnce(&mut Broker, &Principal) -> T) -> T {
        let who = self.engine.owner(vhost);
        act(&mut self.engine.broker, &who)
    }

    /// From now on, checks the books of any queue with this name.
    pub fn audit(&mut self, queue: &str) {
        self.audited.insert(queue.into());
    }

    pub fn report(&self, queue: &str) -> QueueAudit {
        inspect::audit_queue(&self.engine.broker, "/", queue).expect("the queue exists")
    }

    pub fn has_queue(&self, queue: &str) -> bool {
        inspect::audit_queue(&self.engine.broker, "/", queue).is_some()
    }

    /// The memory in batches that wait for the journal.
    pub fn uncommitted_bytes(&self) -> u64 {
        self.sealed.iter().map(|batch| batch.footprint).sum()
    }

    /// A socket on which nothing has been said.
    pub fn dial(&mut self, peer: &str) -> Client {
        let endpoints = Endpoints { peer: peer.parse().unwrap(), local: "127.0.0.1:5672".parse().unwrap() };
        self.sockets.push(Socket::new(self.engine.sessions.handle_connect(&self.engine.broker, endpoints)));
        Client(self.sockets.len() - 1)
    }

    pub fn send_bytes(&mut self, client: Client, bytes: &[u8]) {
        let Socket { interpreter, outbox, .. } = &mut self.sockets[client.0];
        match interpreter {
            Some(interpreter) => outbox.extend(interpreter.say(bytes)),
            None => outbox.extend(bytes),
        }
    }

    /// From now on, all that the client says and hears goes through `interpreter`.
    pub fn interpret(&mut self, client: Client, interpreter: impl Interpreter + 'static) {
        self.sockets[client.0].interpreter = Some(Box::new(interpreter));
    }

    pub fn speaks_amqp10(&self, client: Client) -> bool {
        self.sockets[client.0].interpreter.is_some()
    }

    /// How many more bytes the client's socket takes.
    pub fn set_room(&mut self, client: Client, bytes: usize) {
        self.sockets[client.0].room = bytes;
        self.sockets[client.0].attend(&mut self.engine);
    }

    pub fn disconnect(&mut self, client: Client) {
        self.sockets[client.0].close(&mut self.engine);
    }

    /// The client closes its socket behind all that it has sent, which the broker may not have read.
    pub fn leave(&mut self, client: Client) {
        self.engine.sessions.handle_departure(&self.engine.broker, self.sockets[client.0].key.unwrap());
    }

    /// As [`Self::leave`], and a write has failed.
    pub fn break_socket(&mut self, client: Client) {
        self.engine.sessions.handle_failed_write(&self.engine.broker, self.sockets[client.0].key.unwrap());
    }

    /// What the client has sent and the broker has not read.
    pub fn unread_bytes(&self, client: Client) -> usize {
        self.sockets[client.0].outbox.len()
    }

    pub fn is_connected(&self, client: Client) -> bool {
        self.sockets[client.0].key.is_some()
    }

    /// What the engine has ready for a socket that does not take it.
    pub fn unsent_bytes(&self, client: Client) -> usize {
        self.engine.sessions.output(self.sockets[client.0].key.unwrap()).map(<[u8]>::len).sum()
    }

    /// What the client has received since it last looked.
    pub fn received(&mut self, client: Client) -> Vec<Event> {
        std::mem::take(&mut self.sockets[client.0].events)
    }

    /// As [`Sim::received`], once all has come to rest.
    pub fn events(&mut self, client: Client) -> Vec<Event> {
        self.settle();
        self.received(client)
    }

    pub fn deliveries(&mut self, client: Client) -> Vec<Delivery> {
        self.events(client).into_iter().filter_map(Event::into_delivery).collect()
    }

    fn reports(&self) -> impl Iterator<Item = (&String, QueueAudit)> {
        self.audited.iter().filter_map(|name| Some((name, inspect::audit_queue(&self.engine.broker, "/", name)?)))
    }
}
