//! Opening a data folder as a cluster's node, and turning it back into a single node's.

use crate::format::{self, Card, Mark};
use crate::log::Index;
use crate::types::{Entry, batch_in, level_in};
use crate::{Host, Level, Levels, Log, Machine, Unsupported};
use leveret_store::disk::Disk;
use leveret_store::{Journal, LogChange, Position, Replica, Store, Tuning};
use openraft::LogIdOptionExt;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] leveret_store::Error),
    #[error("the cluster's state in the data folder cannot be read: {0}")]
    Unreadable(#[from] postcard::Error),
    #[error("the cluster's log in the data folder is damaged: entry {0} is missing")]
    Gap(u64),
    #[error("{0}: the data folder does not belong to a cluster")]
    NotClustered(PathBuf),
    #[error("this node cannot use its data folder: {0}")]
    Level(#[from] Unsupported),
}

/// A data folder that has been recovered, and is not yet in use.
pub struct Folder {
    journal: Journal,
    store: Store,
    pub(crate) replica: Replica,
    pub(crate) tuning: Tuning,
    index: Index,
    pub(crate) card: Card,
    /// `None` if the card on disk is not as it should be.
    log_start: Option<Position>,
    mark: Option<Mark>,
    root: PathBuf,
}

impl Folder {
    /// The seeds should be unpredictable: one salts checksums, and the other is the id of a node that has none yet.
    pub fn open(disk: Arc<dyn Disk>, tuning: Tuning, levels: Levels, [seed, new_id]: [u64; 2]) -> Result<Self, Error> {
        let (root, mut found, mut unreadable) = (disk.root().to_owned(), Vec::<(Entry, _)>::new(), Ok(()));
        let mut visit = |change: LogChange, location| match change {
            LogChange::Append { index, head, .. } => match format::decode_head(index, head) {
                Ok(entry) => found.push((entry, location)),
                Err(error) => unreadable = Err(error),
            },
            LogChange::Cut { from } => while found.pop_if(|(entry, _)| entry.log_id.index >= from).is_some() {},
        };
        let (journal, store, replica) = leveret_store::open_replica(disk, tuning, seed, &mut visit)?;
        let mark = store.checkpointed_applied_state().map(Mark::decode).transpose()?;
        if let Some(mark) = &mark {
            // First, since a later level is why an entry may be unreadable.
            levels.check(found.iter().filter_map(|(entry, _)| level_in(entry)).fold(mark.level, Level::max))?;
        }
        unreadable?;
        let (card, log_start) = match replica.hard_state()? {
            Some((card, start)) if mark.is_some() => (Card::decode(&card)?, Some(start)),
            // It has no log, whatever it had in a cluster that it left.
            Some((card, _)) => (Card { purged: None, ..Card::decode(&card)? }, None),
            None => (Card { id: new_id, vote: None, purged: None }, None),
        };
        let mut index = Index::new(card, journal.end());
        for (entry, location) in found.into_iter().filter(|(entry, _)| entry.log_id.index >= card.purged.next_index()) {
            if entry.log_id.index != index.next() {
                return Err(Error::Gap(index.next()));
            }
            index.push(entry, Some(location));
        }
        Ok(Self { journal, store, replica, tuning, index, card, log_start, mark, root })
    }

    /// Starts the workers that write it. These are the two halves of openraft's storage.
    pub fn start(self, host: &Arc<dyn Host>) -> Result<(Log, Machine), Error> {
        let log_start = self.log_start.unwrap_or(self.journal.end());
        if self.log_start.is_none() {
            self.replica.write_hard_state(&self.card.encode(), log_start)?;
        }
        let log = Log::start(host, self.index, self.journal, self.replica, log_start);
        Ok((log.clone(), Machine::start(host, self.store, self.mark, log)))
    }

    /// Makes it a single node's folder, with all that its log holds. What was not committed was not confirmed either,
    /// so keeping it can only make duplicates.
    pub fn leave(mut self) -> Result<(), Error> {
        let mark = self.mark.ok_or(Error::NotClustered(self.root))?;
        for slot in self.index.slots(mark.applied.next_index()..) {
            if let Some(batch) = batch_in(&slot.clone().load(&self.replica)?) {
                self.store.apply_replicated(batch.decode()?, batch.records.len() as u64);
            }
        }
        self.store.leave_cluster(self.journal.end())?;
        Ok(self.replica.remove_hard_state()?)
    }
}
