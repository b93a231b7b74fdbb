//! Raft's log, which is the journal.

mod index;
mod writer;

pub(crate) use index::LogIndex;

use crate::types::{LogEntry, LogId, Types, Vote};
use crate::worker::{DiskWorker, lock, outcome};
use crate::{Host, NodeId};
use futures_util::{Stream, stream};
use index::LogSlot;
use leveret_store::{Journal, Pace, Position, Replica};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use writer::{LogJob, LogWriter};

/// A request to a follower takes no further entry once it has this much.
const REQUEST_BYTES_MAX: u64 = 1 << 20;
/// Raft drops a stream that it has given up within one turn of its loop, which takes far less than this.
const ABANDONED_STREAM_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct RaftLog {
    index: Arc<Mutex<LogIndex>>,
    jobs: mpsc::UnboundedSender<LogJob>,
    reader: DiskWorker,
    replica: Replica,
}

impl RaftLog {
    pub(crate) fn start(
        host: &Arc<dyn Host>,
        index: LogIndex,
        journal: Journal,
        replica: Replica,
        log_start: Position,
    ) -> Self {
        let (index, (jobs, inbox)) = (Arc::new(Mutex::new(index)), mpsc::unbounded_channel());
        let reader = DiskWorker::start(&**host, "log-reader");
        let writer = LogWriter::new(host.clone(), index.clone(), journal, replica.clone(), log_start);
        host.spawn_disk_work("journal", Box::pin(writer.run(inbox)));
        Self { index, jobs, reader, replica }
    }

    pub(crate) fn index(&self) -> MutexGuard<'_, LogIndex> {
        lock(&self.index)
    }

    /// Loads an entry that is committed and not yet applied. This may block on the disk.
    pub(crate) fn load(&self, index: u64) -> leveret_store::Result<LogEntry> {
        let slot = self.index().slots(index..=index).next().cloned();
        slot.expect("only what is applied is purged").load(&self.replica)
    }

    /// The size of the records of the entry at `index`, whether or not they are in memory.
    pub(crate) fn bytes_at(&self, index: u64) -> u64 {
        self.index().slots(index..=index).map(LogSlot::bytes).sum()
    }

    /// Tells the journal whether to keep spare files.
    pub(crate) fn set_pace(&self, pace: Pace) {
        self.ask(LogJob::Pace(pace));
    }

    /// Gives the node `id` from its next start on.
    pub(crate) async fn rename(&self, id: NodeId) {
        let (done, answer) = oneshot::channel();
        self.ask(LogJob::Rename(id, done));
        outcome(answer).await;
    }

    /// The writer ends only after it has failed the node, so a job that it misses no longer matters.
    fn ask(&self, job: LogJob) {
        let _ = self.jobs.send(job);
    }

    async fn read(&self, slots: Vec<LogSlot>) -> io::Result<Vec<LogEntry>> {
        let (is_cached, replica) = (slots.iter().all(LogSlot::is_cached), self.replica.clone());
        let load = move || slots.into_iter().map(|slot| slot.load(&replica).map_err(io::Error::other)).collect();
        if is_cached { load() } else { self.reader.run(load).await }
    }
}

impl RaftLogReader<Types> for RaftLog {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<LogEntry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let slots = self.index().slots(range).cloned().collect();
        self.read(slots).await
    }

    /// Raft's contract allows no empty answer, and what follows a purge would leave a gap. Only a stream that Raft has
    /// given up asks for entries that are gone, and an error would stop the node, so that stream waits to be dropped.
    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<LogEntry>> {
        let mut bytes = 0;
        let has_room = |slot: &&LogSlot| {
            bytes += slot.bytes();
            bytes - slot.bytes() < REQUEST_BYTES_MAX
        };
        let slots = {
            let index = self.index();
            let is_there = start >= end || (index.hard_state.purged.next_index()..index.next()).contains(&start);
            is_there.then(|| index.slots(start..end).take_while(has_room).cloned().collect())
        };
        let Some(slots) = slots else {
            tokio::time::sleep(ABANDONED_STREAM_TIMEOUT).await;
            return Err(io::Error::other(format!("entry {start} is to be replicated, and is not in the log")));
        };
        self.read(slots).await
    }

    /// Yields entries without their records. Only the state machine asks for these, and for any number at once, so it
    /// loads the records of each by itself.
    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<LogEntry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        stream::iter(Vec::from_iter(self.index().slots(range).map(|slot| Ok(slot.bare()))))
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.index().hard_state.vote)
    }
}

impl RaftLogStorage<Types> for RaftLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let index = self.index();
        Ok(LogState { last_purged_log_id: index.hard_state.purged, last_log_id: index.last() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let (done, answer) = oneshot::channel();
        self.ask(LogJob::Vote(*vote, done));
        outcome(answer).await;
        self.index().hard_state.vote = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = LogEntry> + Send,
    {
        let (entries, mut index) = (Vec::from_iter(entries), self.index());
        entries.iter().for_each(|entry| index.push(entry.clone(), None));
        self.ask(LogJob::Append(entries, callback));
        Ok(())
    }

    /// Waits until the cut is synced. Otherwise a checkpoint of the entries that replace these could be on disk first.
    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let (done, answer) = oneshot::channel();
        self.index().cut(last.next_index());
        self.ask(LogJob::Cut(last.next_index(), done));
        outcome(answer).await;
        Ok(())
    }

    async fn purge(&mut self, upto: LogId) -> io::Result<()> {
        self.index().purge(upto);
        self.ask(LogJob::Purge);
        Ok(())
    }
}
