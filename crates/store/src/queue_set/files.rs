//! The segment files of a queue set: their numbers and lengths, and those that wait to be deleted.

use crate::Result;
use crate::folder::{DataFile, Folder, Name};
use crate::validate::{Validity, countable, require};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::mem;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct SegmentFiles {
    /// The length of each file that an extent is in, by its number.
    lengths: BTreeMap<u64, u64>,
    next_number: u64,
    /// The files hold queues that do not outlive the process, and so are never synced.
    #[serde(skip)]
    is_scratch: bool,
    /// Files that no extent is in, but that the checkpoint on disk may still name.
    #[serde(skip)]
    garbage: Vec<u64>,
}

impl SegmentFiles {
    pub fn scratch() -> Self {
        Self { is_scratch: true, ..Self::default() }
    }

    /// Validates what was read from a checkpoint.
    pub fn check(&self) -> Validity {
        countable(self.lengths.values().copied().chain([self.next_number]))?;
        require(self.lengths.keys().all(|&file| file < self.next_number), "a segment is misnumbered")
    }

    pub fn lengths(&self) -> &BTreeMap<u64, u64> {
        &self.lengths
    }

    pub fn next_number(&self) -> u64 {
        self.next_number
    }

    pub fn is_scratch(&self) -> bool {
        self.is_scratch
    }

    pub fn name(&self, number: u64) -> Name {
        if self.is_scratch { Name::Scratch(number) } else { Name::Segment(number) }
    }

    pub fn open(&self, folder: &Folder, number: u64) -> Result<DataFile> {
        folder.open(self.name(number))
    }

    /// Takes in new files, which are numbered from [`Self::next_number`] on.
    pub fn add(&mut self, mut lengths: BTreeMap<u64, u64>) {
        self.next_number += lengths.len() as u64;
        self.lengths.append(&mut lengths);
    }

    /// Makes garbage of every file that is not live.
    pub fn retain(&mut self, is_live: impl Fn(u64) -> bool) {
        self.garbage.extend(self.lengths.keys().filter(|&&file| !is_live(file)));
        self.lengths.retain(|&file, _| is_live(file));
    }

    /// For the files of another folder, which replace `old`. They get numbers that `old` has not used, in the same
    /// order. Returns the new number for each former one.
    pub fn take_place_of(&mut self, old: &mut Self) -> BTreeMap<u64, u64> {
        old.retain(|_| false);
        let numbers: BTreeMap<u64, u64> = self.lengths.keys().copied().zip(old.next_number..).collect();
        let renumbered = self.lengths.iter().map(|(file, &length)| (numbers[file], length)).collect();
        *self = mem::take(old);
        self.add(renumbered);
        numbers
    }

    /// For durable queues, call this only once a checkpoint that no longer names the files is safe.
    pub fn remove_garbage(&mut self, folder: &Folder) -> Result<()> {
        while let Some(&file) = self.garbage.last() {
            folder.remove(self.name(file))?;
            self.garbage.pop();
        }
        Ok(())
    }
}
