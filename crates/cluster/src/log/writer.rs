//! Writes what Raft asks of its log: entries and cuts through the journal's group commit, and the hard state beside it.

use super::index::{LogIndex, records};
use crate::format::{self, HardState};
use crate::types::{LogEntry, Types, Vote};
use crate::worker::lock;
use crate::{Host, NodeId};
use leveret_store::pipeline::{JournalWriter, Journaled};
use leveret_store::{Journal, Location, LogChange, Pace, Position, Release, Replica, Result, unless_full};
use openraft::storage::IOFlushed;
use std::mem;
use std::sync::{Arc, Mutex};
use tokio::sync::{mpsc, oneshot};

/// Raft waits for a cut or a vote before it asks for anything else, so each can only be the last of its group.
pub(super) enum LogJob {
    Append(Vec<LogEntry>, IOFlushed<Types>),
    Cut(u64, oneshot::Sender<()>),
    Vote(Vote, oneshot::Sender<()>),
    Rename(NodeId, oneshot::Sender<()>),
    /// Records how far the index is purged by the time that the job is done.
    Purge,
    Pace(Pace),
}

enum LogWrite {
    /// An entry, and the encoding of all but its records.
    Append {
        entry: LogEntry,
        head: Vec<u8>,
    },
    Cut {
        from: u64,
    },
}

impl Journaled for LogWrite {
    type Place = Vec<Location>;
    const WHILE_FULL: &str = "this node stores nothing until there is room";

    fn bytes(&self) -> u64 {
        if let Self::Append { entry, .. } = self { records(entry).len() as u64 } else { 0 }
    }

    fn commit(group: &[Self], journal: &mut Journal) -> Result<Vec<Location>> {
        let changes = group.iter().map(|write| match write {
            Self::Append { entry, head } => LogChange::Append { index: entry.log_id.index, head, body: records(entry) },
            &Self::Cut { from } => LogChange::Cut { from },
        });
        journal.commit_changes(&Vec::from_iter(changes))
    }
}

/// The jobs that have been taken and are not yet done.
#[derive(Default)]
struct Unfinished {
    appends: Vec<IOFlushed<Types>>,
    cut: Option<oneshot::Sender<()>>,
    /// A new vote or id, and all who wait for it.
    hard_state: Option<HardState>,
    hard_state_replies: Vec<oneshot::Sender<()>>,
    has_purge: bool,
    has_release: bool,
}

pub(super) struct LogWriter {
    host: Arc<dyn Host>,
    index: Arc<Mutex<LogIndex>>,
    journal: JournalWriter<LogWrite>,
    replica: Replica,
    /// This and `log_start` are as they are on disk.
    hard_state: HardState,
    log_start: Position,
    pace: Pace,
    unfinished: Unfinished,
}

impl LogWriter {
    pub fn new(
        host: Arc<dyn Host>,
        index: Arc<Mutex<LogIndex>>,
        journal: Journal,
        replica: Replica,
        log_start: Position,
    ) -> Self {
        let (journal, hard_state) = (JournalWriter::new(journal, host.clone()), lock(&index).hard_state);
        Self {
            host,
            index,
            journal,
            replica,
            hard_state,
            log_start,
            pace: Pace::Busy,
            unfinished: Unfinished::default(),
        }
    }

    pub async fn run(mut self, mut jobs: mpsc::UnboundedReceiver<LogJob>) {
        loop {
            if let Some(pause) = self.journal.retry_after() {
                tokio::time::sleep(pause).await;
            } else {
                let Some(job) = jobs.recv().await else { return };
                self.take(job);
            }
            while self.journal.wants_more()
                && let Ok(job) = jobs.try_recv()
            {
                self.take(job);
            }
            if let Err(error) = unless_full(self.write()) {
                return self.host.fail(&error);
            }
        }
    }

    fn take(&mut self, job: LogJob) {
        let unfinished = &mut self.unfinished;
        match job {
            LogJob::Append(entries, callback) => {
                for entry in entries {
                    self.journal.push(LogWrite::Append { head: format::encode_head(&entry), entry });
                }
                unfinished.appends.push(callback);
            }
            LogJob::Cut(from, done) => {
                self.journal.push(LogWrite::Cut { from });
                unfinished.cut = Some(done);
            }
            LogJob::Vote(vote, done) => {
                unfinished.hard_state.get_or_insert(self.hard_state).vote = Some(vote);
                unfinished.hard_state_replies.push(done);
            }
            LogJob::Rename(id, done) => {
                unfinished.hard_state.get_or_insert(self.hard_state).id = id;
                unfinished.hard_state_replies.push(done);
            }
            LogJob::Purge => unfinished.has_purge = true,
            LogJob::Pace(pace) => (self.pace, unfinished.has_release) = (pace, true),
        }
    }

    /// Each step is struck off once it is done, so that after a full disk only the rest is tried again.
    fn write(&mut self) -> Result<()> {
        // The purge goes first, since the entries after a snapshot leave a hole that only its purge explains.
        if self.unfinished.has_purge {
            let index = lock(&self.index);
            let (purged, log_start) = (index.hard_state.purged, index.position_of(0));
            drop(index);
            self.write_hard_state(HardState { purged, ..self.hard_state }, log_start)?;
            (self.unfinished.has_purge, self.unfinished.has_release) = (false, true);
        }
        if mem::take(&mut self.unfinished.has_release) {
            self.journal.release(Release { position: self.log_start, pace: self.pace })?;
        }
        if let Some((group, locations)) = self.journal.commit()? {
            let mut index = lock(&self.index);
            index.end = self.journal.end();
            for (write, location) in group.iter().zip(locations) {
                if let LogWrite::Append { entry, .. } = write {
                    index.locate(entry.log_id, location);
                }
            }
        }
        self.unfinished.appends.drain(..).for_each(|callback| callback.io_completed(Ok(())));
        self.unfinished.cut.take().map(|done| done.send(()));
        if let Some(HardState { id, vote, .. }) = self.unfinished.hard_state {
            self.write_hard_state(HardState { id, vote, ..self.hard_state }, self.log_start)?;
            self.unfinished.hard_state = None;
            self.unfinished.hard_state_replies.drain(..).for_each(|done| _ = done.send(()));
        }
        Ok(())
    }

    fn write_hard_state(&mut self, hard_state: HardState, log_start: Position) -> Result<()> {
        self.journal.track(self.replica.write_hard_state(&hard_state.encode(), log_start))?;
        (self.hard_state, self.log_start) = (hard_state, log_start);
        Ok(())
    }
}
