//! Raft's log, which is the journal.

mod index;
mod writer;

pub(crate) use index::Index;

use crate::types::{Entry, LogId, Vote};
use crate::worker::{Worker, lock, outcome};
use crate::{Host, NodeId, Types};
use futures_util::{Stream, stream};
use index::Slot;
use leveret_store::{Journal, Pace, Position, Replica};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use writer::{Job, Writer};

/// A request to a follower takes no further entry once it has this much.
const REQUEST_BYTES_MAX: u64 = 1 << 20;
/// Raft drops a stream that it has given up within a turn of its loop. This is far longer.
const ABANDONED_STREAM_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Log {
    index: Arc<Mutex<Index>>,
    jobs: mpsc::UnboundedSender<Job>,
    reader: Worker,
    replica: Replica,
}

impl Log {
    pub(crate) fn start(
        host: &Arc<dyn Host>,
        index: Index,
        journal: Journal,
        replica: Replica,
        log_start: Position,
    ) -> Self {
        let (card, index, (jobs, inbox)) = (index.card, Arc::new(Mutex::new(index)), mpsc::unbounded_channel());
        let log =
            Self { index: index.clone(), jobs, reader: Worker::start(&**host, "log-reader"), replica: replica.clone() };
        let writer = Writer { host: host.clone(), index, journal, replica, card, log_start, pace: Pace::Busy };
        host.spawn_disk_work("journal", Box::pin(writer.run(inbox)));
        log
    }

    pub(crate) fn index(&self) -> MutexGuard<'_, Index> {
        lock(&self.index)
    }

    /// An entry that is committed and not yet applied. This may block.
    pub(crate) fn load(&self, index: u64) -> leveret_store::Result<Entry> {
        let slot = self.index().slots(index..=index).next().cloned();
        slot.expect("only what is applied is purged").load(&self.replica)
    }

    /// Says whether spare journal files are wanted.
    pub(crate) fn set_pace(&self, pace: Pace) {
        self.ask(Job::Pace(pace));
    }

    /// The node has this id from its next start.
    pub(crate) async fn rename(&self, id: NodeId) {
        let (done, answer) = oneshot::channel();
        self.ask(Job::Rename(id, done));
        outcome(answer).await;
    }

    /// The writer goes only when it has failed the node.
    fn ask(&self, job: Job) {
        let _ = self.jobs.send(job);
    }

    async fn read(&self, slots: Vec<Slot>) -> io::Result<Vec<Entry>> {
        let (is_cached, replica) = (slots.iter().all(Slot::is_cached), self.replica.clone());
        let load = move || slots.into_iter().map(|slot| slot.load(&replica).map_err(io::Error::other)).collect();
        if is_cached { load() } else { self.reader.run(load).await }
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let slots = self.index().slots(range).cloned().collect();
        self.read(slots).await
    }

    /// Raft's contract allows no empty answer, and what follows a purge would leave a gap. Only a stream that Raft has
    /// given up asks for entries that are gone, and an error would stop the node, so that stream waits to be dropped.
    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let mut bytes = 0;
        let has_room = |slot: &&Slot| {
            bytes += slot.bytes();
            bytes - slot.bytes() < REQUEST_BYTES_MAX
        };
        let slots = {
            let index = self.index();
            let is_there = start >= end || (index.card.purged.next_index()..index.next()).contains(&start);
            is_there.then(|| index.slots(start..end).take_while(has_room).cloned().collect())
        };
        let Some(slots) = slots else {
            tokio::time::sleep(ABANDONED_STREAM_TIMEOUT).await;
            return Err(io::Error::other(format!("entry {start} is to be replicated, and is not in the log")));
        };
        self.read(slots).await
    }

    /// Only the state machine asks for these, and for any number at once. It fetches each one's records by itself.
    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        stream::iter(Vec::from_iter(self.index().slots(range).map(|slot| Ok(slot.bare()))))
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.index().card.vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let index = self.index();
        Ok(LogState { last_purged_log_id: index.card.purged, last_log_id: index.last() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let (done, answer) = oneshot::channel();
        self.ask(Job::Vote(*vote, done));
        outcome(answer).await;
        self.index().card.vote = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let (entries, mut index) = (Vec::from_iter(entries), self.index());
        entries.iter().for_each(|entry| index.push(entry.clone(), None));
        self.ask(Job::Append(entries, callback));
        Ok(())
    }

    /// It waits for the disk, or a checkpoint of the entries that replace these could be there first.
    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let (done, answer) = oneshot::channel();
        self.index().cut(last.next_index());
        self.ask(Job::Cut(last.next_index(), done));
        outcome(answer).await;
        Ok(())
    }

    async fn purge(&mut self, upto: LogId) -> io::Result<()> {
        self.index().purge(upto);
        self.ask(Job::Purge);
        Ok(())
    }
}
