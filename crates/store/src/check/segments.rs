//! Checking the segments against the checkpoint, and the books against what the queues really hold.

use super::blocks;
use super::damage::{Damage, Part, note};
use crate::folder::{DataFile, Folder, Name};
use crate::lane::StoredLane;
use crate::queue_set::QueueSet;
use crate::segment::{Extent, LaneEntry};
use crate::{QueueId, Result};
use std::collections::BTreeMap;

/// Adds what is wrong with `set` to `damage`, and returns how many sound messages each queue holds.
pub(super) fn check(folder: &Folder, set: &QueueSet, damage: &mut Vec<Damage>) -> Result<BTreeMap<QueueId, u64>> {
    let mut sound_counts = BTreeMap::new();
    let is_journal_whole = !damage.iter().any(|it| matches!(it.part, Part::Checkpoint | Part::Entries));
    let mut flawed_files = BTreeMap::new();
    for (&number, &length) in set.files.lengths() {
        if note(damage, Part::Segment, folder.open_segment(number, length))?.is_none() {
            flawed_files.insert(number, damage.len() - 1);
        }
    }
    for (&id, queue) in &set.queues {
        let (mut sound, mut counted, mut do_lanes_agree) = (0, 0, true);
        for lane in &queue.lanes {
            let (mut count, mut body_bytes, mut lost) = (0, 0, 0);
            let mut tally = |item: LaneEntry| {
                (count, body_bytes) = (count + 1, body_bytes + item.message.parts().body.len() as u64);
                Ok(())
            };
            read_lane(folder, lane, &mut tally, &mut |extent, found, count| {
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
            damage.extend(lane.extents.iter().filter_map(|extent| check_runs(folder, id, extent)));
        }
        if !do_lanes_agree || queue.books.entered != queue.books.exits() + counted {
            let cause = format!("the books of a queue do not agree with the {counted} messages that it holds");
            damage.push(Damage::of_books(folder, cause, Some(id)));
        }
        sound_counts.insert(id, sound);
    }
    Ok(sound_counts)
}

/// Shows `visit` each sound message in order, and `report` each damaged extent with how many messages it lost.
pub(super) fn read_lane(
    folder: &Folder,
    lane: &StoredLane,
    visit: &mut dyn FnMut(LaneEntry) -> Result<()>,
    report: &mut dyn FnMut(&Extent, Damage, u64),
) -> Result<()> {
    for extent in &lane.extents {
        let found = match open(folder, extent.file) {
            Ok(file) => blocks::read_extent(extent, &file, visit)?,
            Err(error) => Some((Damage::new(Part::Segment, error.unless_denied()?), extent.count())),
        };
        found.into_iter().for_each(|(damage, lost)| report(extent, damage, lost));
    }
    lane.tail.items_from(0).try_for_each(|entry| visit(entry.to_owned()))
}

fn check_runs(folder: &Folder, queue: QueueId, extent: &Extent) -> Option<Damage> {
    // What a file that is missing or cut short lacks is reported already.
    let file = open(folder, extent.file).ok()?;
    let size = file.size().ok()?;
    let mut present = extent.index_pieces().filter(|(offset, length)| offset + length <= size);
    let error = present.find_map(|(offset, length)| file.read_sealed(offset, length).err())?;
    Some(Damage { losses: [(queue, 0)].into(), ..Damage::new(Part::Index, error) })
}

/// Every block has a checksum of its own, so a segment is read even if its header is bad.
fn open(folder: &Folder, number: u64) -> Result<DataFile> {
    folder.open_unchecked(Name::Segment(number))
}
