//! Checking the segments against the checkpoint, and the books against what the queues really hold.

use super::{Damage, Inspection, Part, blocks, fingerprint, note};
use crate::folder::{File, Name};
use crate::lane::Lane;
use crate::segment::{Extent, Item};
use crate::{Message, QueueId, Result};
use std::collections::BTreeMap;

impl Inspection {
    pub(super) fn check_segments(&mut self) -> Result<()> {
        let mut damage = std::mem::take(&mut self.damage);
        let is_journal_whole = !damage.iter().any(|it| matches!(it.part, Part::Checkpoint | Part::Entries));
        let mut flawed_files = BTreeMap::new();
        for (&number, &length) in &self.store.state.shelf.files {
            if note(&mut damage, Part::Segment, self.folder.open_segment(number, length))?.is_none() {
                flawed_files.insert(number, damage.len() - 1);
            }
        }
        for (&id, queue) in &self.store.state.shelf.queues {
            let (mut sound, mut counted, mut do_lanes_agree) = (0, 0, true);
            for lane in &queue.lanes {
                let (mut count, mut body_bytes, mut lost) = (0, 0, 0);
                let mut tally = |item: Item| {
                    (count, body_bytes) = (count + 1, body_bytes + item.message.parts().body.len() as u64);
                    Ok(())
                };
                self.read_lane(lane, &mut tally, &mut |extent, found, count| {
                    lost += count;
                    match flawed_files.get(&extent.file) {
                        // One finding is enough for a file that is gone.
                        Some(&place) if damage[place].offset.is_none() => {
                            *damage[place].losses.entry(id).or_default() += count;
                        }
                        _ => damage.push(Damage { losses: [(id, count)].into(), ..found }),
                    }
                })?;
                do_lanes_agree &= lane.summary.count == count + lost;
                do_lanes_agree &= lane.summary.body_bytes == body_bytes || lost > 0 || !is_journal_whole;
                (sound, counted) = (sound + count, counted + count + lost);
                damage.extend(lane.extents.iter().filter_map(|extent| self.check_runs(id, extent)));
            }
            if !do_lanes_agree || queue.books.entered != queue.books.exits() + counted {
                let cause = format!("the books of a queue do not agree with the {counted} messages that it holds");
                damage.push(Damage::of_books(&self.folder, cause, Some(id)));
            }
            self.sound.insert(id, sound);
        }
        let mut strays = 0;
        damage.extend(self.read_strays(&mut |_| {
            strays += 1;
            Ok(())
        })?);
        (self.damage, self.strays) = (damage, strays);
        Ok(())
    }

    /// Shows `visit` each sound message in order, and `report` each damaged extent with how many messages it lost.
    pub(super) fn read_lane(
        &self,
        lane: &Lane,
        visit: &mut dyn FnMut(Item) -> Result<()>,
        report: &mut dyn FnMut(&Extent, Damage, u64),
    ) -> Result<()> {
        for extent in &lane.extents {
            let found = match self.open(extent.file) {
                Ok(file) => blocks::read_extent(extent, &file, visit)?,
                Err(error) => Some((Damage::new(Part::Segment, error.unless_denied()?), extent.count())),
            };
            found.into_iter().for_each(|(damage, lost)| report(extent, damage, lost));
        }
        let mut tail = lane.tail.items_from(0);
        tail.try_for_each(|(number, due_at, message)| visit(Item { number, due_at, message: message.clone() }))
    }

    /// Shows `visit` the messages that belong to no queue that can be known.
    pub(super) fn read_strays(&self, visit: &mut dyn FnMut(Message) -> Result<()>) -> Result<Vec<Damage>> {
        let mut damage = Vec::new();
        for &number in &self.stray_files {
            let Some(file) = note(&mut damage, Part::Segment, self.open(number))? else { continue };
            damage.extend(blocks::read_undescribed(&file, &mut |Item { number, message, .. }| {
                if self.journaled.contains(&fingerprint(number, &message)) { Ok(()) } else { visit(message) }
            })?);
        }
        self.displaced.iter().cloned().try_for_each(visit).map(|()| damage)
    }

    fn check_runs(&self, queue: QueueId, extent: &Extent) -> Option<Damage> {
        // What a file that is missing or cut short lacks is reported already.
        let file = self.open(extent.file).ok()?;
        let size = file.size().ok()?;
        let mut present = extent.index_pieces().filter(|(offset, length)| offset + length <= size);
        let error = present.find_map(|(offset, length)| file.read_sealed(offset, length).err())?;
        Some(Damage { losses: [(queue, 0)].into(), ..Damage::new(Part::Index, error) })
    }

    /// Every block has a checksum of its own, so a bad header is no reason to give up on them.
    fn open(&self, number: u64) -> Result<File> {
        self.folder.open_unchecked(Name::Segment(number))
    }
}
