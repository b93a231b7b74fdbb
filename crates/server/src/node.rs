//! What the process knows about itself, apart from the engine. Every thread shares one of these.

use crate::config::Settings;
use crate::engine::Engine;
use crate::latency::SyncLatency;
use crate::names::Names;
use crate::serve::{Ending, EngineHandle, Event, Snapshots};
use crate::thresholds::Thresholds;
use crate::tls::TlsIdentity;
use leveret_broker::{Alarm, DiskRoom};
use leveret_cluster::Cluster;
use leveret_store::pipeline::JournalMonitor;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// Moves go on in a disk alarm while this much is free, since they lead to the consumers that will end it. The rest is
/// for acknowledgements.
pub(crate) const MOVES_RESERVE_BYTES: u64 = 40 << 20;
/// A disk that takes this long for one write of the journal counts as hung.
pub const HUNG_AFTER: Duration = Duration::from_secs(3);

pub struct Node {
    /// The node's name, such as `leveret@host`.
    pub name: String,
    pub started: Instant,
    pub data_dir: PathBuf,
    pub config_file: Option<PathBuf>,
    pub listeners: Vec<ListenerInfo>,
    /// Publishers are blocked while less than the limit is free.
    pub free_disk: Gauge,
    /// Publishers are blocked while more than the limit is resident.
    pub memory: Gauge,
    pub(crate) thresholds: Thresholds,
    /// The limit of `free_disk` at the start, which an operator may since have changed.
    pub(crate) configured_disk_limit: u64,
    /// The memory that the node's budgets are shares of. `None` if that is not known.
    pub memory_bytes: Option<u64>,
    pub sync_latency: SyncLatency,
    pub is_stopping: watch::Sender<bool>,
    /// Set at start on a cluster's node.
    pub cluster: OnceLock<Cluster>,
    /// Set at start on a single node.
    pub snapshots: OnceLock<Snapshots>,
    pub names: Names,
    /// The engine that takes clients. A cluster's node has one only while it leads.
    engine: watch::Sender<Option<EngineHandle>>,
    /// How many more bytes lost and found may take, or if negative must give up.
    spare_disk: AtomicI64,
    /// Another member has a disk alarm. If two members filled up, not even an acknowledgement could be committed.
    has_full_peer: AtomicBool,
    /// Less than [`MOVES_RESERVE_BYTES`] is free, or a checkpoint waits for space.
    has_spent_disk: AtomicBool,
    /// The free space of this node that the engine last heard of.
    briefed_free_disk: AtomicU64,
    /// What the store has yet to copy into segments.
    owed_disk: AtomicU64,
    /// See [`leveret_store::Store::index_bytes`].
    index_memory: AtomicU64,
    /// See [`DiskRoom::journal_growth_bytes`].
    pub(crate) journal_growth: AtomicU64,
    /// The files of a single node's journal that a checkpoint can free. A cluster's log may have to stay.
    pub(crate) surplus_journal_files: AtomicU64,
    /// The least free space among the other members.
    peers_free_disk: AtomicU64,
    /// The journal finds the disk full. Under a quota, or with no inode left, the disk may still report plenty.
    has_full_journal: AtomicBool,
    /// The uptime at which the journal began the write that it is in, or the largest number if it is in none.
    writing_since_ms: AtomicU64,
}

impl Node {
    pub(crate) fn new(
        name: String,
        data_dir: PathBuf,
        config_file: Option<PathBuf>,
        listeners: Vec<ListenerInfo>,
        settings: &Settings,
        thresholds: Thresholds,
        memory_bytes: Option<u64>,
    ) -> Self {
        let gauge = |limit_bytes: u64| Gauge { limit_bytes: limit_bytes.into(), ..Gauge::default() };
        let configured_disk_limit = thresholds.free_disk(settings.disk_limit).bytes;
        Self {
            name,
            started: Instant::now(),
            data_dir,
            config_file,
            listeners,
            free_disk: gauge(configured_disk_limit),
            memory: gauge(thresholds.memory(settings.memory_limit).bytes),
            thresholds,
            configured_disk_limit,
            memory_bytes,
            sync_latency: SyncLatency::default(),
            is_stopping: watch::Sender::new(false),
            cluster: OnceLock::new(),
            snapshots: OnceLock::new(),
            names: Names::default(),
            engine: watch::Sender::new(None),
            spare_disk: i64::MAX.into(),
            has_full_peer: false.into(),
            has_spent_disk: false.into(),
            briefed_free_disk: 0.into(),
            index_memory: 0.into(),
            journal_growth: 0.into(),
            surplus_journal_files: 0.into(),
            owed_disk: 0.into(),
            peers_free_disk: u64::MAX.into(),
            has_full_journal: false.into(),
            writing_since_ms: u64::MAX.into(),
        }
    }

    pub fn engine(&self) -> Option<EngineHandle> {
        self.engine.borrow().clone()
    }

    /// Makes `engine` the node's, and tells it of the alarms, and of a stop, that came while the node had none.
    pub(crate) fn attach(&self, handle: EngineHandle, engine: &mut Engine) {
        self.engine.send_replace(Some(handle));
        self.brief(engine);
        if *self.is_stopping.borrow() {
            self.tell(Event::End(Ending::Stop));
        }
    }

    /// From now on, no client or request is sent to the engine.
    pub(crate) fn detach(&self) {
        self.engine.send_replace(None);
    }

    pub(crate) fn stop(&self) {
        self.is_stopping.send_replace(true);
        self.tell(Event::End(Ending::Stop));
    }

    /// Sends `event` to the engine, if there is one.
    pub(crate) fn tell(&self, event: Event) {
        if let Some(engine) = self.engine() {
            engine.send(event);
        }
    }

    pub(crate) fn has_full_journal(&self) -> bool {
        self.has_full_journal.load(Relaxed)
    }

    /// Returns whether this is a change.
    pub(crate) fn set_full_peer(self: &Arc<Self>, is_full: bool) -> bool {
        let has_changed = self.has_full_peer.swap(is_full, Relaxed) != is_full;
        if has_changed {
            self.announce();
        }
        has_changed
    }

    pub(crate) fn set_peers_free_disk(self: &Arc<Self>, bytes: u64) {
        if self.peers_free_disk.swap(bytes, Relaxed) >> 20 != bytes >> 20 {
            self.announce();
        }
    }

    pub(crate) fn set_spent_disk(self: &Arc<Self>, is_spent: bool) {
        if self.has_spent_disk.swap(is_spent, Relaxed) != is_spent {
            self.announce();
        }
    }

    /// The engine hears only of a change in whole mebibytes.
    pub(crate) fn set_disk_shares(self: &Arc<Self>, free_bytes: u64, spare_bytes: i64, owed_bytes: u64) {
        let before = (self.spare_disk.swap(spare_bytes, Relaxed) >> 20, self.owed_disk.swap(owed_bytes, Relaxed) >> 20);
        if before != (spare_bytes >> 20, owed_bytes >> 20)
            || self.briefed_free_disk.load(Relaxed) >> 20 != free_bytes >> 20
        {
            self.announce();
        }
    }

    pub(crate) fn set_index_memory(self: &Arc<Self>, bytes: u64) {
        if self.index_memory.swap(bytes, Relaxed) >> 20 != bytes >> 20 {
            self.announce();
        }
    }

    /// Tells the engine of the alarms and of the spare disk space. They are read on the engine's thread, so two
    /// threads that announce at once cannot undo each other.
    pub(crate) fn announce(self: &Arc<Self>) {
        let node = self.clone();
        self.tell(Event::Call(Box::new(move |engine| node.brief(engine))));
    }

    fn brief(&self, engine: &mut Engine) {
        if engine.broker.alarm() != self.alarm() {
            engine.broker.set_alarm(self.alarm());
        }
        let own_bytes = self.free_disk.bytes.load(Relaxed);
        self.briefed_free_disk.store(own_bytes, Relaxed);
        let free_bytes = own_bytes.min(self.peers_free_disk.load(Relaxed));
        let (owed_bytes, journal_growth_bytes) = (self.owed_disk.load(Relaxed), self.journal_growth.load(Relaxed));
        engine.broker.set_disk_room(DiskRoom { free_bytes, owed_bytes, journal_growth_bytes });
        engine.broker.hold_moves(self.has_spent_disk.load(Relaxed) || free_bytes < MOVES_RESERVE_BYTES);
        engine.broker.set_index_memory(self.index_memory.load(Relaxed));
        engine.broker.set_spare_disk(self.spare_disk.load(Relaxed));
    }

    /// How long the journal has been waiting for the write that it is in.
    pub fn sync_wait(&self) -> Duration {
        self.started.elapsed().saturating_sub(Duration::from_millis(self.writing_since_ms.load(Relaxed)))
    }

    /// The longest write of the journal in the last minute, the one in progress included.
    pub fn slowest_sync(&self) -> Duration {
        self.sync_latency.recent(self.started.elapsed()).slowest.max(self.sync_wait())
    }

    /// Says that the disk hangs, if it does.
    pub fn disk_hang(&self) -> Option<String> {
        let waited = self.sync_wait();
        (waited >= HUNG_AFTER).then(|| format!("the disk has not finished a write for {} s", waited.as_secs()))
    }

    /// Why publishers must be blocked.
    pub fn alarm(&self) -> Option<Alarm> {
        let is_short_of_disk = self.free_disk.is_alarmed.load(Relaxed) || self.has_full_peer.load(Relaxed);
        match (is_short_of_disk, self.memory.is_alarmed.load(Relaxed)) {
            (true, true) => Some(Alarm::Both),
            (true, false) => Some(Alarm::Disk),
            (false, true) => Some(Alarm::Memory),
            (false, false) => None,
        }
    }
}

impl JournalMonitor for Node {
    fn note_writing(&self, is_writing: bool) {
        self.writing_since_ms
            .store(if is_writing { self.started.elapsed().as_millis() as u64 } else { u64::MAX }, Relaxed);
    }

    fn note_sync(&self, duration: Duration) {
        self.sync_latency.record(duration, self.started.elapsed().saturating_sub(duration));
    }

    fn note_files(&self, count: u64) {
        self.surplus_journal_files.store(count - 1, Relaxed);
    }

    fn note_full(&self, is_full: bool) {
        self.has_full_journal.store(is_full, Relaxed);
    }
}

/// A port that is open.
pub struct ListenerInfo {
    /// The protocol as RabbitMQ names it, such as `amqp`, `amqp/ssl`, `http`, `https`, `http/prometheus` or
    /// `clustering`.
    pub protocol: &'static str,
    pub address: SocketAddr,
    pub identity: Option<Arc<TlsIdentity>>,
}

/// The latest reading of a resource, and its alarm.
#[derive(Default)]
pub struct Gauge {
    pub bytes: AtomicU64,
    pub limit_bytes: AtomicU64,
    pub is_alarmed: AtomicBool,
}
