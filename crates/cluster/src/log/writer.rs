//! The journal's worker. One sync is in flight, and whatever arrives meanwhile makes the next.

use super::index::{Index, records};
use crate::format::{self, Card};
use crate::types::{Entry, Vote};
use crate::worker::lock;
use crate::{Host, NodeId, Types};
use leveret_store::{Journal, LogChange, Pace, Position, Release, Replica, Result, unless_full};
use openraft::storage::IOFlushed;
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::{mpsc, oneshot};

/// One sync takes no further entry once it has this much.
const GROUP_BYTES_MAX: usize = 4 << 20;
const DISK_FULL_RETRY: Duration = Duration::from_millis(200);

/// Raft waits for a cut or a vote before it asks for anything else, so each can only be the last of its group.
pub(super) enum Job {
    Append(Vec<Entry>, IOFlushed<Types>),
    Cut(u64, oneshot::Sender<()>),
    Vote(Vote, oneshot::Sender<()>),
    Rename(NodeId, oneshot::Sender<()>),
    /// Up to where the index has come by then.
    Purge,
    Pace(Pace),
}

#[derive(Default)]
struct Group {
    entries: Vec<Entry>,
    bytes: usize,
    callbacks: Vec<IOFlushed<Types>>,
    cut: Option<(u64, oneshot::Sender<()>)>,
    vote: Option<(Vote, oneshot::Sender<()>)>,
    rename: Option<(NodeId, oneshot::Sender<()>)>,
    has_purge: bool,
    may_release: bool,
}

pub(super) struct Writer {
    pub host: Arc<dyn Host>,
    pub index: Arc<Mutex<Index>>,
    pub journal: Journal,
    pub replica: Replica,
    /// As they are on disk.
    pub card: Card,
    pub log_start: Position,
    pub pace: Pace,
}

impl Writer {
    pub async fn run(mut self, mut jobs: mpsc::UnboundedReceiver<Job>) {
        let (mut group, mut is_full) = (Group::default(), false);
        loop {
            if is_full {
                tokio::time::sleep(DISK_FULL_RETRY).await;
            } else {
                let Some(job) = jobs.recv().await else { return };
                self.gather(job, &mut group);
            }
            // On a full disk, the purge that makes room may be at the very back.
            while (is_full || group.bytes < GROUP_BYTES_MAX)
                && let Ok(job) = jobs.try_recv()
            {
                self.gather(job, &mut group);
            }
            match self.write(&mut group) {
                Ok(()) => is_full = false,
                Err(error) if error.is_disk_full() => {
                    if !mem::replace(&mut is_full, true) {
                        tracing::error!("{error}; this node stores nothing until there is room");
                    }
                }
                Err(error) => return self.host.fail(&error),
            }
            self.host.note_full(is_full);
        }
    }

    fn gather(&mut self, job: Job, group: &mut Group) {
        match job {
            Job::Append(entries, callback) => {
                group.bytes += entries.iter().map(|entry| records(entry).len()).sum::<usize>();
                group.entries.extend(entries);
                group.callbacks.push(callback);
            }
            Job::Cut(from, done) => group.cut = Some((from, done)),
            Job::Vote(vote, done) => group.vote = Some((vote, done)),
            Job::Rename(id, done) => group.rename = Some((id, done)),
            Job::Purge => group.has_purge = true,
            Job::Pace(pace) => (self.pace, group.may_release) = (pace, true),
        }
    }

    /// Each step takes its part out of the group once it is done, so a full disk can have the rest tried again.
    fn write(&mut self, group: &mut Group) -> Result<()> {
        // First, since the entries after a snapshot leave a hole that only its purge explains.
        if group.has_purge {
            let index = lock(&self.index);
            let (purged, log_start) = (index.card.purged, index.position_of(0));
            drop(index);
            self.write_hard_state(Card { purged, ..self.card }, log_start)?;
            (group.has_purge, group.may_release) = (false, true);
        }
        if mem::take(&mut group.may_release) {
            unless_full(self.journal.release(Release { position: self.log_start, pace: self.pace }))?;
        }
        if !group.entries.is_empty() || group.cut.is_some() {
            self.write_changes(group)?;
        }
        (group.entries, group.bytes) = (Vec::new(), 0);
        group.callbacks.drain(..).for_each(|callback| callback.io_completed(Ok(())));
        group.cut.take().map(|(_, done)| done.send(()));
        if let Some((vote, _)) = group.vote {
            self.write_hard_state(Card { vote: Some(vote), ..self.card }, self.log_start)?;
        }
        group.vote.take().map(|(_, done)| done.send(()));
        if let Some((id, _)) = group.rename {
            self.write_hard_state(Card { id, ..self.card }, self.log_start)?;
        }
        group.rename.take().map(|(_, done)| done.send(()));
        Ok(())
    }

    fn write_changes(&mut self, group: &Group) -> Result<()> {
        let heads: Vec<_> = group.entries.iter().map(format::encode_head).collect();
        let appends = group.entries.iter().zip(&heads);
        let appends =
            appends.map(|(entry, head)| LogChange::Append { index: entry.log_id.index, head, body: records(entry) });
        let changes: Vec<_> = appends.chain(group.cut.as_ref().map(|&(from, _)| LogChange::Cut { from })).collect();
        let began = Instant::now();
        let locations = self.journal.commit_changes(&changes)?;
        self.host.note_sync(began.elapsed());
        let mut index = lock(&self.index);
        index.end = self.journal.end();
        group.entries.iter().zip(locations).for_each(|(entry, location)| index.locate(entry.log_id, location));
        Ok(())
    }

    fn write_hard_state(&mut self, card: Card, log_start: Position) -> Result<()> {
        self.replica.write_hard_state(&card.encode(), log_start)?;
        (self.card, self.log_start) = (card, log_start);
        Ok(())
    }
}
