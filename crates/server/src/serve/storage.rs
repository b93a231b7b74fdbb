//! The journal's thread and the store's. A batch passes through both, in order.

use super::inbox::{EngineHandle, Event};
use super::reactor::Committer;
use super::room::Room;
use crate::node::Node;
use leveret_store::{Batch, Journal, Pace, Position, Release, Result, Snapshot, Store, Ticket, unless_full};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io, mem, process};
use tokio::sync::oneshot;

/// One sync takes no further batch once it has this much.
const GROUP_BYTES_MAX: u64 = 4 << 20;
/// The engine is woken to hear of applied batches only when this much has gathered, since it matters to nobody
/// but publishers who filled the pipeline.
const WAKE_BYTES: u64 = 256 << 10;
/// After this long with no batch, the store tidies up.
const IDLE_AFTER: Duration = Duration::from_secs(1);
const DISK_FULL_RETRY: Duration = Duration::from_millis(200);

enum ToJournal {
    Commit(Batch),
    Release(Release),
    /// It goes by way of the journal, so that it reaches the store after all that was confirmed.
    Snapshot(SnapshotReply),
    Stop,
}

enum ToStore {
    Apply(Vec<Batch>, Position),
    Snapshot(SnapshotReply),
    Stop,
}

type SnapshotReply = oneshot::Sender<Option<Snapshot>>;

/// How a backup reaches the store.
pub struct Snapshots(Sender<ToJournal>);

impl Snapshots {
    /// `None` if the store has stopped, and `Some(None)` if the disk is too full for a checkpoint.
    pub async fn take(&self) -> Option<Option<Snapshot>> {
        let (reply, answer) = oneshot::channel();
        self.0.send(ToJournal::Snapshot(reply)).ok()?;
        answer.await.ok()
    }
}

pub struct Storage {
    journal: Sender<ToJournal>,
    threads: [JoinHandle<()>; 2],
}

impl Storage {
    pub fn start(journal: Journal, store: Store, engine: EngineHandle, node: Arc<Node>) -> anyhow::Result<Self> {
        let room = Room::new(node.clone(), store.free_bytes()?);
        let ((to_journal, journal_inbox), (to_store, store_inbox)) = (mpsc::channel(), mpsc::channel());
        node.snapshots.get_or_init(|| Snapshots(to_journal.clone()));
        let keeper = Keeper { store, engine: engine.clone(), journal: to_journal.clone(), room };
        let threads = [
            spawn("journal", move || run_journal(journal, &journal_inbox, Relay::new(to_store), &engine, &node))?,
            spawn("store", move || keeper.run(&store_inbox))?,
        ];
        Ok(Self { journal: to_journal, threads })
    }

    /// Commits what was submitted, and writes a checkpoint.
    pub fn stop(self) {
        self.journal.send(ToJournal::Stop).expect("the journal runs until it is stopped");
        self.threads.into_iter().for_each(|thread| thread.join().expect("a failed thread ends the process"));
    }
}

impl Committer for Storage {
    fn submit(&self, batch: Batch) {
        self.journal.send(ToJournal::Commit(batch)).expect("the journal runs until it is stopped");
    }

    fn is_current(&self) -> bool {
        true
    }
}

/// A storage error ends the process. Nothing unsafe has been confirmed, and a restart recovers from the disk itself.
pub fn fail(cause: &dyn fmt::Display) -> ! {
    tracing::error!("{cause}; stopping, so that nothing is confirmed that may not be safe");
    crate::logging::flush();
    process::exit(1);
}

fn spawn(name: &str, work: impl FnOnce() -> Result<()> + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(|| work().unwrap_or_else(|error| fail(&error)))
}

/// One sync is in flight, and whatever arrives meanwhile makes the next.
fn run_journal(
    mut journal: Journal,
    inbox: &Receiver<ToJournal>,
    mut store: Relay,
    engine: &EngineHandle,
    node: &Node,
) -> Result<()> {
    let (mut group, mut is_stopping, mut is_full) = (Vec::new(), false, false);
    while !is_stopping {
        let first = match store.patience().or(is_full.then_some(DISK_FULL_RETRY)) {
            Some(patience) => inbox.recv_timeout(patience).inspect_err(|_| store.flush()).ok(),
            None => inbox.recv().ok(),
        };
        let mut bytes = 0;
        for request in first.into_iter().chain(inbox.try_iter()) {
            match request {
                ToJournal::Commit(batch) => {
                    bytes += batch.footprint;
                    group.push(batch);
                }
                ToJournal::Release(release) => unless_full(journal.release(release)).map(drop)?,
                ToJournal::Snapshot(reply) => store.send(ToStore::Snapshot(reply)),
                ToJournal::Stop => is_stopping = true,
            }
            if bytes >= GROUP_BYTES_MAX {
                break;
            }
        }
        let Some(ticket) = group.last().map(|batch| batch.ticket) else { continue };
        let began = Instant::now();
        match journal.commit(&group) {
            Ok(position) => {
                is_full = false;
                if group.iter().any(|batch| !batch.records.is_empty()) {
                    node.sync_latency.record(began.elapsed(), began - node.started);
                }
                engine.send(Event::Committed(ticket));
                store.apply(&mut group, position);
            }
            Err(error) if error.is_disk_full() && !is_stopping => {
                if !mem::replace(&mut is_full, true) {
                    tracing::error!("{error}; nothing is confirmed until there is room");
                }
            }
            Err(error) => return Err(error),
        }
        node.has_full_journal.store(is_full, Relaxed);
    }
    store.send(ToStore::Stop);
    Ok(())
}

/// Passes committed batches on to the store. A few small ones wait for company, since waking a thread for each would
/// take a core from the client that was just answered.
struct Relay {
    store: Sender<ToStore>,
    held: Vec<Batch>,
    position: Option<Position>,
}

impl Relay {
    const BATCHES_MAX: usize = 32;
    const BYTES_MAX: u64 = 32 << 10;
    const PATIENCE: Duration = Duration::from_millis(10);

    fn new(store: Sender<ToStore>) -> Self {
        Self { store, held: Vec::new(), position: None }
    }

    fn apply(&mut self, batches: &mut Vec<Batch>, position: Position) {
        self.held.append(batches);
        self.position = Some(position);
        if self.held.len() >= Self::BATCHES_MAX
            || self.held.iter().any(|batch| !batch.reads.is_empty())
            || self.held.iter().map(|batch| batch.footprint).sum::<u64>() >= Self::BYTES_MAX
        {
            self.flush();
        }
    }

    /// How long to wait for another batch, if some are held.
    fn patience(&self) -> Option<Duration> {
        self.position.map(|_| Self::PATIENCE)
    }

    fn flush(&mut self) {
        if let Some(position) = self.position.take() {
            let batches = mem::take(&mut self.held);
            self.send(ToStore::Apply(batches, position));
        }
    }

    fn send(&mut self, request: ToStore) {
        self.flush();
        self.store.send(request).expect("the store outlives the journal");
    }
}

struct Keeper {
    store: Store,
    engine: EngineHandle,
    journal: Sender<ToJournal>,
    room: Room,
}

impl Keeper {
    fn run(mut self, inbox: &Receiver<ToStore>) -> Result<()> {
        let mut unannounced_bytes = 0;
        loop {
            let (pace, bytes) = match inbox.recv_timeout(IDLE_AFTER) {
                Ok(ToStore::Apply(batches, position)) => {
                    let ticket = batches.last().expect("a group is never empty").ticket;
                    let bytes: u64 = batches.iter().map(|batch| batch.footprint).sum();
                    unannounced_bytes += bytes;
                    let mut pages = Vec::new();
                    for batch in batches {
                        // The engine can work on one batch's pages while the store reads those of the next.
                        if !pages.is_empty() {
                            self.engine.send(Event::Applied(Ticket(batch.ticket.0 - 1), mem::take(&mut pages)));
                        }
                        // No checkpoint comes between these, so the position may be that of the whole group.
                        pages = self.store.apply([batch], position);
                    }
                    if pages.is_empty() && unannounced_bytes < WAKE_BYTES {
                        self.engine.leave(Event::Applied(ticket, pages));
                    } else {
                        unannounced_bytes = 0;
                        self.engine.send(Event::Applied(ticket, pages));
                    }
                    (Pace::Busy, bytes)
                }
                Ok(ToStore::Snapshot(reply)) => {
                    drop(reply.send(self.snapshot()?));
                    (Pace::Busy, 0)
                }
                Err(RecvTimeoutError::Timeout) => (Pace::Idle, 0),
                // The journal has everything, and the next start replays it.
                Ok(ToStore::Stop) if !self.room.may_checkpoint(&self.store) => return Ok(()),
                Ok(ToStore::Stop) | Err(RecvTimeoutError::Disconnected) => {
                    return unless_full(self.store.checkpoint(Pace::Idle)).map(drop);
                }
            };
            // The journal has gone if the broker is stopping, and the next start releases these files instead.
            let release = |release| drop(self.journal.send(ToJournal::Release(release)));
            self.room.tend(&mut self.store, pace, bytes, release)?;
        }
    }

    fn snapshot(&mut self) -> Result<Option<Snapshot>> {
        if !self.room.may_checkpoint(&self.store) {
            return Ok(None);
        }
        let Some(release) = unless_full(self.store.checkpoint(Pace::Busy))? else { return Ok(None) };
        drop(self.journal.send(ToJournal::Release(release)));
        self.store.snapshot().map(Some)
    }
}
