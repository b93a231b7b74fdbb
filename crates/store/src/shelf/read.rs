//! Answering a [`Read`].

use super::Shelf;
use crate::folder::{Folder, Name};
use crate::index::{Index, Search};
use crate::lane::Lane;
use crate::{Mark, Page, QueueId, Read, Result, Selection, Seq, Stored, Tuning};
use std::ops::RangeInclusive;

impl Shelf {
    pub fn read(&mut self, folder: &Folder, tuning: Tuning, read: Read) -> Page {
        self.is_in_demand = true;
        match self.select(folder, tuning, &read) {
            Ok((messages, next)) => Page { read, messages: Ok(messages), next },
            Err(error) => Page { read, messages: Err(error), next: None },
        }
    }

    fn select(&mut self, folder: &Folder, tuning: Tuning, read: &Read) -> Result<(Vec<Stored>, Option<Mark>)> {
        let queue = read.queue;
        match &read.selection {
            &Selection::From { first, bytes } => Ok((self.read_from(folder, read, first, bytes)?, None)),
            Selection::Each(seqs) => Ok((self.read_each(folder, read, seqs)?, None)),
            &Selection::Due { ref lanes, from, until, bytes } => {
                let (seqs, next) =
                    self.search(folder, queue, lanes, Search::new(Index::Due, from, until, bytes, None))?;
                let mut found = self.read_each(folder, read, &seqs)?;
                found.sort_unstable_by_key(Stored::due_mark);
                Ok((found, next))
            }
            &Selection::Keyed { ref key, from, bytes, is_routine } => {
                let (from, budget) =
                    (Mark { value: key.hash(), number: from }, tuning.filter_bytes - self.filter_bytes);
                let mut left = budget;
                let search = Search::new(Index::Key, from, from.value, bytes, is_routine.then_some(&mut left));
                let searched = self.search(folder, queue, &(0..=u16::MAX), search);
                self.filter_bytes += budget - left;
                let (seqs, next) = searched?;
                let mut found = self.read_each(folder, read, &seqs)?;
                found.retain(|stored| key.is_carried_by(&stored.message));
                found.sort_unstable_by_key(|stored| stored.seq.number());
                Ok((found, next.filter(|next| next.value == from.value)))
            }
        }
    }

    fn search(
        &mut self,
        folder: &Folder,
        queue: QueueId,
        lanes: &RangeInclusive<u16>,
        mut search: Search,
    ) -> Result<(Vec<Seq>, Option<Mark>)> {
        let all = self.queues.get_mut(&queue).into_iter().flat_map(|queue| &mut queue.lanes);
        for lane in all.filter(|lane| lanes.contains(&lane.summary.lane)) {
            lane.search(&mut search, |file| folder.open(Name::segment(file, self.scratch)))?;
        }
        Ok(search.finish())
    }

    fn read_from(&self, folder: &Folder, read: &Read, first: Seq, mut bytes: u64) -> Result<Vec<Stored>> {
        let mut found = Vec::new();
        let Some(lane) = self.lane_at(read.queue, first) else { return Ok(found) };
        let outcome = lane.scan(
            first.number(),
            |file| folder.open(self.name(file)),
            |stored| {
                bytes = bytes.saturating_sub(stored.message.footprint());
                let next = stored.seq.number() + 1;
                found.push(stored.with_body_if(read.with_bodies));
                (bytes > 0).then_some(next)
            },
        );
        // The sound messages before a damaged block are delivered; the next read reports it.
        if found.is_empty() { outcome.map(|()| found) } else { Ok(found) }
    }

    fn read_each(&self, folder: &Folder, read: &Read, seqs: &[Seq]) -> Result<Vec<Stored>> {
        let mut found = Vec::new();
        // One scan for each rising run, so that a block is read once however many are wanted from it.
        for run in seqs.chunk_by(|left, right| left.lane() == right.lane() && left < right) {
            let Some(lane) = self.lane_at(read.queue, run[0]) else { continue };
            let mut wanted = run.iter().map(|seq| seq.number()).filter(|&number| lane.holds(number));
            let Some(first) = wanted.next() else { continue };
            let visit = |stored: Stored| {
                found.push(stored.with_body_if(read.with_bodies));
                wanted.next()
            };
            lane.scan(first, |file| folder.open(self.name(file)), visit)?;
        }
        Ok(found)
    }

    fn lane_at(&self, queue: QueueId, seq: Seq) -> Option<&Lane> {
        self.queues.get(&queue)?.lane(seq.lane())
    }
}
