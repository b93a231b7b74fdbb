//! Reading every frame that is sound, where recovery would stop at the first that is not.

use super::frame::{ALIGNMENT, JournalFile};
use super::position::Position;
use super::replay::{FrameReader, Replayed};
use crate::folder::{Folder, Name};
use crate::{Error, Result};
use std::collections::BTreeSet;

/// What a survey meets on its way.
pub(crate) enum Sighting<'a> {
    Entry(Replayed<'a>),
    /// Damage that cost no entry by itself.
    Flaw(Error),
    /// Entries are gone: this many, if a later frame tells.
    Gap(Error, Option<u64>),
    /// The last frame, which a start would cut off.
    Torn(Error),
}

struct JournalSurvey<'a, V> {
    folder: &'a Folder,
    visit: V,
    /// The position after the last sound frame.
    end: Position,
    /// Whether `end.index` is known. With no checkpoint, only the first sound frame tells.
    knows_index: bool,
    /// The highest first index of any head after `end`.
    begun: Option<u64>,
}

/// Shows `visit` what the journal holds from `start` on, or else in all of its files. It changes nothing.
pub(crate) fn survey(
    folder: &Folder,
    generations: &BTreeSet<u64>,
    start: Option<Position>,
    visit: impl FnMut(Sighting),
) -> Result<()> {
    let generation = generations.first().copied().unwrap_or(Position::START.generation);
    let first = start.unwrap_or(Position { generation, ..Position::START });
    let mut survey = JournalSurvey { folder, visit, end: first, knows_index: start.is_some(), begun: None };
    for &generation in generations {
        let Some(journal) = survey.open(generation)? else { continue };
        if generation == first.generation && journal.size + ALIGNMENT <= first.offset {
            let error = journal.file.damaged(journal.size, "the file ends before the checkpoint");
            (survey.visit)(Sighting::Gap(error, None));
        } else if generation >= first.generation {
            let offset = if generation == first.generation { first.offset } else { ALIGNMENT };
            survey.read(FrameReader::of(journal), Position { generation, offset, ..first });
        }
    }
    let JournalSurvey { end, begun, .. } = survey;
    let sighting = match begun {
        _ if !generations.contains(&end.generation) => {
            Sighting::Gap(Error::Missing { path: folder.path(Name::Journal(end.generation)) }, None)
        }
        Some(index) if index > end.index => Sighting::Gap(survey.at_end("the last frames are not sound"), None),
        Some(_) => Sighting::Torn(survey.at_end("the last frame is incomplete")),
        None => return Ok(()),
    };
    (survey.visit)(sighting);
    Ok(())
}

impl<V: FnMut(Sighting)> JournalSurvey<'_, V> {
    fn open(&mut self, generation: u64) -> Result<Option<JournalFile>> {
        let error = match JournalFile::open(self.folder, generation) {
            Ok(journal) => return Ok(Some(journal)),
            Err(error) => error.unless_denied()?,
        };
        let journal = JournalFile::open_without_header(self.folder, generation).ok();
        // The unreadable file may be only a spare, but nothing says so.
        let may_have_lost = journal.is_none() && generation >= self.end.generation;
        (self.visit)(if may_have_lost { Sighting::Gap(error, None) } else { Sighting::Flaw(error) });
        Ok(journal)
    }

    /// Visits the sound frames of one file, from the generation and the offset of `at`.
    fn read(&mut self, mut reader: FrameReader, mut at: Position) {
        while at.offset < reader.journal.size {
            // A sector that the disk refuses is as lost as one that is wrong.
            let head = reader.head(at.offset).inspect_err(|_| self.begun = Some(u64::MAX)).ok().flatten();
            let Some(head) = head.filter(|head| head.first_index >= self.end.index) else {
                at.offset += ALIGNMENT;
                continue;
            };
            at.index = head.first_index;
            let (next, payload) = (at.after(head, &reader.journal), reader.frame(at.offset));
            let has_failed = !matches!(payload, Ok(None));
            match payload.ok().flatten().and_then(|(_, payload)| reader.entries(head, payload, at)) {
                Some(entries) => {
                    self.note_gap_before(at);
                    entries.into_iter().for_each(|entry| (self.visit)(Sighting::Entry(entry)));
                    (self.end, self.knows_index, self.begun) = (next, true, None);
                    at.offset += head.frame_bytes();
                }
                None => {
                    self.begun = self.begun.max(Some(if has_failed { u64::MAX } else { head.first_index }));
                    at.offset += ALIGNMENT;
                }
            }
        }
    }

    fn note_gap_before(&mut self, frame: Position) {
        let missing = self.knows_index.then_some(frame.index - self.end.index);
        let is_elsewhere = (frame.generation, frame.offset) != (self.end.generation, self.end.offset);
        if missing.map_or(is_elsewhere, |missing| missing > 0) {
            let error = match self.folder.open_unchecked(Name::Journal(self.end.generation)) {
                Ok(_) => self.at_end("a frame fails its checksum, and later frames follow it"),
                Err(error) => error,
            };
            (self.visit)(Sighting::Gap(error, missing));
        }
    }

    fn at_end(&self, cause: &str) -> Error {
        let path = self.folder.path(Name::Journal(self.end.generation));
        Error::Damaged { path, offset: self.end.offset, cause: cause.into() }
    }
}
