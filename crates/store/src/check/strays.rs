//! Sound messages that belong to no queue that can be known.

use super::blocks;
use super::damage::{Damage, Part, note};
use crate::folder::{Folder, Name};
use crate::segment::LaneEntry;
use crate::{Message, Result};
use std::collections::{BTreeSet, HashSet};

pub(super) struct Strays {
    /// The segments that no checkpoint describes.
    files: BTreeSet<u64>,
    /// Fingerprints of the messages in the journal. Those that `files` hold too have a queue, and are no strays.
    journaled: HashSet<u64>,
    /// Messages of the journal that could not take their place in a queue.
    displaced: Vec<Message>,
}

impl Strays {
    pub fn in_files(files: BTreeSet<u64>) -> Self {
        Self { files, journaled: HashSet::new(), displaced: Vec::new() }
    }

    pub fn note_journaled(&mut self, number: u64, message: &Message) {
        self.journaled.insert(fingerprint(number, message));
    }

    pub fn add_displaced(&mut self, message: Message) {
        self.displaced.push(message);
    }

    /// Shows `visit` each stray, and returns the damage that was met on the way.
    pub fn read(&self, folder: &Folder, visit: &mut dyn FnMut(Message) -> Result<()>) -> Result<Vec<Damage>> {
        let mut damage = Vec::new();
        for &number in &self.files {
            let opened = folder.open_unchecked(Name::Segment(number));
            let Some(file) = note(&mut damage, Part::Segment, opened)? else { continue };
            damage.extend(blocks::read_undescribed(&file, &mut |LaneEntry { number, message, .. }| {
                if self.journaled.contains(&fingerprint(number, &message)) { Ok(()) } else { visit(message) }
            })?);
        }
        self.displaced.iter().cloned().try_for_each(visit).map(|()| damage)
    }
}

fn fingerprint(number: u64, message: &Message) -> u64 {
    twox_hash::XxHash3_64::oneshot_with_seed(number, message.as_ref())
}
