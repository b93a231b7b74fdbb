//! A single node's two threads for the commit pipeline: the journal's and the store's. A batch passes through both.

use super::committer::Committer;
use super::inbox::EngineHandle;
use leveret_store::pipeline::{Applier, Committed, IDLE_AFTER, LocalCommit, Notice};
use leveret_store::{Batch, EarlyPost, Pace, Release, Result, Snapshot, early_reads, unless_full};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::{fmt, io, process};
use tokio::sync::oneshot;

enum ToJournal {
    Commit(Batch),
    Release(Release),
    /// The request goes by way of the journal, so that it reaches the store after all that was confirmed.
    Snapshot(SnapshotReply),
    Stop,
}

enum ToStore {
    Apply(Vec<Committed>),
    Snapshot(SnapshotReply),
    Stop,
}

type SnapshotReply = oneshot::Sender<Option<Snapshot>>;

/// How a backup reaches the store.
pub struct Snapshots(Sender<ToJournal>);

/// Why there is no snapshot.
pub enum NoSnapshot {
    Stopping,
    /// The disk has no space for the checkpoint that a snapshot starts with.
    DiskFull,
}

impl Snapshots {
    pub async fn take(&self) -> std::result::Result<Snapshot, NoSnapshot> {
        let (reply, answer) = oneshot::channel();
        self.0.send(ToJournal::Snapshot(reply)).map_err(|_| NoSnapshot::Stopping)?;
        answer.await.map_err(|_| NoSnapshot::Stopping)?.ok_or(NoSnapshot::DiskFull)
    }
}

pub struct Storage {
    journal: Sender<ToJournal>,
    early: EarlyPost,
    threads: [JoinHandle<()>; 2],
}

impl Storage {
    pub fn start(commit: LocalCommit, mut applier: Applier, engine: EngineHandle) -> io::Result<Self> {
        let ((to_journal, journal_inbox), (to_store, store_inbox)) = (mpsc::channel(), mpsc::channel());
        let (releases, store_engine, reader) = (to_journal.clone(), engine.clone(), engine.clone());
        let (early, reads) = early_reads(move |page| reader.notify(Notice::Early(page.into())));
        applier.store_mut().set_early_reads(reads);
        let threads = [
            spawn("journal", move || run_journal(commit, &journal_inbox, &to_store, &engine))?,
            spawn("store", move || run_store(applier, &store_inbox, &releases, &store_engine))?,
        ];
        Ok(Self { journal: to_journal, early, threads })
    }

    pub fn snapshots(&self) -> Snapshots {
        Snapshots(self.journal.clone())
    }

    /// Commits what was submitted, and writes a checkpoint.
    pub fn stop(self) {
        self.journal.send(ToJournal::Stop).expect("the journal runs until it is stopped");
        self.threads.into_iter().for_each(|thread| thread.join().expect("a failed thread ends the process"));
    }
}

impl Committer for Storage {
    fn submit(&self, batch: Batch) {
        self.early.post(&batch);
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

fn run_journal(
    mut commit: LocalCommit,
    inbox: &Receiver<ToJournal>,
    store: &Sender<ToStore>,
    engine: &EngineHandle,
) -> Result<()> {
    let send = |request| store.send(request).expect("the store outlives the journal");
    let pass_on = |round: Option<Vec<Committed>>| round.map_or((), |round| send(ToStore::Apply(round)));
    let mut is_stopping = false;
    while !is_stopping {
        let first = match commit.patience() {
            Some(patience) => inbox.recv_timeout(patience).inspect_err(|_| pass_on(commit.flush())).ok(),
            None => inbox.recv().ok(),
        };
        for request in first.into_iter().chain(inbox.try_iter()) {
            match request {
                ToJournal::Commit(batch) => commit.submit(batch),
                ToJournal::Release(release) => commit.release(release)?,
                ToJournal::Snapshot(reply) => {
                    pass_on(commit.flush());
                    send(ToStore::Snapshot(reply));
                }
                ToJournal::Stop => is_stopping = true,
            }
            if !commit.wants_more() {
                break;
            }
        }
        let outcome = commit.commit(|notice| engine.notify(notice));
        // A stop cannot wait for disk space.
        pass_on(if is_stopping { outcome? } else { unless_full(outcome)?.flatten() });
    }
    pass_on(commit.flush());
    send(ToStore::Stop);
    Ok(())
}

fn run_store(
    mut applier: Applier,
    inbox: &Receiver<ToStore>,
    journal: &Sender<ToJournal>,
    engine: &EngineHandle,
) -> Result<()> {
    let notify = |notice| engine.notify(notice);
    // If the broker is stopping then the journal has gone, and the next start releases these files instead.
    let release = |release: Option<Release>| release.map_or((), |it| drop(journal.send(ToJournal::Release(it))));
    loop {
        let pace = match inbox.recv_timeout(IDLE_AFTER) {
            Ok(ToStore::Apply(round)) => {
                round.into_iter().for_each(|batch| applier.apply(batch, notify));
                applier.report(notify);
                Pace::Busy
            }
            Ok(ToStore::Snapshot(reply)) => {
                let checkpoint = applier.checkpoint(Pace::Busy)?;
                release(checkpoint);
                drop(reply.send(checkpoint.map(|_| applier.store().snapshot()).transpose()?));
                Pace::Busy
            }
            Err(RecvTimeoutError::Timeout) => Pace::Idle,
            // With no space for a checkpoint, the next start replays the journal instead.
            Ok(ToStore::Stop) | Err(RecvTimeoutError::Disconnected) => return applier.checkpoint(Pace::Idle).map(drop),
        };
        release(applier.maintain(pace, notify)?);
    }
}
