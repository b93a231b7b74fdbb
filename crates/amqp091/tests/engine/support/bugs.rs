//! Bugs to plant between the engine, the journal and the disk, in order to see the simulation catch them.

use super::Sim;
use leveret_store::disk::{Disk, DiskFile, MemoryDisk};
use leveret_store::pipeline::Notice;
use leveret_store::{Batch, Exit, Record};
use std::io;
use std::path::Path;
use std::sync::Arc;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bug {
    ConfirmsBeforeSync,
    MovesInTwoBatches,
    /// This one takes effect at the next start.
    SkipsDirectorySync,
    TakesCrashForCleanStop,
    ForgetsRequeues,
    /// Messages go to history after their removal, when the store no longer has them.
    KeepsTooLate,
}

impl Sim {
    pub(super) fn tamper(&mut self, batch: &mut Batch) {
        match self.bug {
            None | Some(Bug::SkipsDirectorySync) => {}
            Some(Bug::ConfirmsBeforeSync) => self.engine.tell(Notice::Committed(batch.ticket)),
            Some(Bug::MovesInTwoBatches) => {
                batch.id.sequence += self.extra_batches;
                let is_departure = |record: &Record| matches!(record, Record::Remove { exit: Exit::Moved, .. });
                if let Some(at @ 1..) = batch.records.iter().position(is_departure) {
                    let records = batch.records.drain(..at).collect();
                    self.sealed.push(Batch { ticket: batch.ticket, id: batch.id, records, ..Batch::default() });
                    batch.id.sequence += 1;
                    self.extra_batches += 1;
                }
            }
            Some(Bug::TakesCrashForCleanStop) => {
                batch.records.iter_mut().filter(|it| **it == Record::Started).for_each(|it| *it = Record::Stopped);
            }
            Some(Bug::KeepsTooLate) => batch.records.sort_by_key(|record| matches!(record, Record::Keep(_))),
            Some(Bug::ForgetsRequeues) => {
                for record in &mut batch.records {
                    if let Record::Requeued { count, .. } = record {
                        *count = 1;
                    }
                }
            }
        }
    }
}

pub(super) fn mount(disk: &MemoryDisk, bug: Option<Bug>) -> Arc<dyn Disk> {
    match bug {
        Some(Bug::SkipsDirectorySync) => Arc::new(NoDirectorySync(disk.clone())),
        _ => Arc::new(disk.clone()),
    }
}

struct NoDirectorySync(MemoryDisk);

impl Disk for NoDirectorySync {
    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }

    fn root(&self) -> &Path {
        self.0.root()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        self.0.create(name)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        self.0.open(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }

    fn free_bytes(&self) -> io::Result<u64> {
        self.0.free_bytes()
    }
}
