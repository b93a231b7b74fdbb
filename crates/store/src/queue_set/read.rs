//! Answering a [`Read`] from one queue.

use super::files::SegmentFiles;
use super::queue::{StoredQueue, StoredQueues};
use crate::folder::Folder;
use crate::index::{IndexKind, IndexSearch};
use crate::{Error, Mark, Page, Prefix, Read, Result, Selection, Seq, Stored};
use std::ops::RangeInclusive;

/// What it takes to read a set of queues. A spill lends it out between its steps.
pub(crate) struct Readable<'a> {
    /// Mutable only because a search builds indexes and caches filters.
    pub(super) queues: &'a mut StoredQueues,
    pub(super) files: &'a SegmentFiles,
}

impl Readable<'_> {
    /// The memory of the key filters that are cached on the way is taken from `filter_budget`.
    pub fn answer(&mut self, folder: &Folder, read: Read, filter_budget: &mut u64) -> Page {
        match self.queues.get_mut(&read.queue) {
            Some(queue) => PageReader { queue, files: self.files, folder }.answer(read, filter_budget),
            None => Page { read, messages: Ok(Vec::new()), next: None, prefix: Prefix::default() },
        }
    }
}

struct PageReader<'a> {
    queue: &'a mut StoredQueue,
    files: &'a SegmentFiles,
    folder: &'a Folder,
}

impl PageReader<'_> {
    fn answer(mut self, read: Read, filter_budget: &mut u64) -> Page {
        if let Selection::Prefix { bytes, before, below } = read.selection {
            let prefix = self.prefix(bytes, before, below);
            let (prefix, messages) = (*prefix.as_ref().unwrap_or(&Prefix::default()), prefix.map(|_| Vec::new()));
            return Page { read, messages, next: None, prefix };
        }
        let (selected, prefix) = (self.select(&read, filter_budget), Prefix::default());
        match selected.and_then(|(messages, next)| check_size(&messages, read.bytes_max).map(|()| (messages, next))) {
            Ok((messages, next)) => Page { read, messages: Ok(messages), next, prefix },
            Err(error) => Page { read, messages: Err(error), next: None, prefix },
        }
    }

    fn prefix(&self, bytes: u64, before: u64, below: u64) -> Result<Prefix> {
        let lane = self.queue.lanes.iter().find(|lane| lane.summary.count > 0);
        let prefix = lane.map(|lane| lane.prefix(bytes, before, below, |file| self.files.open(self.folder, file)));
        let (queue_count, queue_bytes) = (self.queue.books.held(), self.queue.bytes());
        Ok(Prefix { queue_count, queue_bytes, ..prefix.transpose()?.unwrap_or_default() })
    }

    fn select(&mut self, read: &Read, filter_budget: &mut u64) -> Result<(Vec<Stored>, Option<Mark>)> {
        match &read.selection {
            &Selection::From { first, bytes } => Ok((self.read_from(read, first, bytes)?, None)),
            Selection::Each(seqs) if seqs.is_sorted() => Ok((self.read_each(read, seqs)?, None)),
            Selection::Each(seqs) => Ok((self.read_scattered(read, seqs)?, None)),
            &Selection::Before { end, until, bytes } => Ok((self.read_before(read, end, until, bytes)?, None)),
            Selection::Prefix { .. } => unreachable!("it has no messages"),
            &Selection::Due { ref lanes, from, until, bytes } => {
                let (seqs, next) = self.search(lanes, IndexSearch::new(IndexKind::Due, from, until, bytes, None))?;
                let mut found = self.read_each(read, &seqs)?;
                found.sort_unstable_by_key(Stored::due_mark);
                Ok((found, next))
            }
            &Selection::Keyed { ref key, from, bytes, is_routine } => {
                let from = Mark { value: key.hash(), number: from };
                let search =
                    IndexSearch::new(IndexKind::Key, from, from.value, bytes, is_routine.then_some(filter_budget));
                let (seqs, next) = self.search(&(0..=u16::MAX), search)?;
                let mut found = self.read_each(read, &seqs)?;
                found.retain(|stored| key.is_carried_by(&stored.message));
                found.sort_unstable_by_key(|stored| stored.seq.number());
                Ok((found, next.filter(|next| next.value == from.value)))
            }
        }
    }

    fn search(&mut self, lanes: &RangeInclusive<u16>, mut search: IndexSearch) -> Result<(Vec<Seq>, Option<Mark>)> {
        for lane in self.queue.lanes.iter_mut().filter(|lane| lanes.contains(&lane.summary.lane)) {
            lane.search(&mut search, |file| self.files.open(self.folder, file))?;
        }
        Ok(search.finish())
    }

    fn read_from(&self, read: &Read, first: Seq, mut bytes: u64) -> Result<Vec<Stored>> {
        let mut found = Vec::new();
        let Some(lane) = self.queue.lane(first.lane()) else { return Ok(found) };
        let visit = |stored: Stored| {
            bytes = bytes.saturating_sub(stored.message.footprint());
            let next = stored.seq.number() + 1;
            found.push(stored.with_body_if(read.with_bodies));
            (bytes > 0).then_some(next)
        };
        let outcome = lane.scan(first.number(), |file| self.files.open(self.folder, file), visit);
        // The sound messages before a damaged block are delivered; the next read reports the damage.
        if found.is_empty() { outcome.map(|()| found) } else { Ok(found) }
    }

    fn read_before(&self, read: &Read, end: Seq, until: Option<u64>, bytes: u64) -> Result<Vec<Stored>> {
        let Some(lane) = self.queue.lane(end.lane()) else { return Ok(Vec::new()) };
        let prefix = until
            .map(|until| lane.prefix(0, until, u64::MAX, |file| self.files.open(self.folder, file)))
            .transpose()?;
        // A prefix that ended early bounds nothing.
        let bound = prefix.filter(|prefix| prefix.next_at >= until).map_or(end, |prefix| prefix.end.min(end));
        let numbers = lane.last_before(bound.number(), bytes);
        let seqs = Vec::from_iter(numbers.into_iter().rev().map(|number| Seq::new(end.lane(), number)));
        Ok(self.read_each(read, &seqs)?.into_iter().rev().collect())
    }

    /// Reads in order of seq, so that no block is read twice, and returns in the order of `seqs`.
    fn read_scattered(&self, read: &Read, seqs: &[Seq]) -> Result<Vec<Stored>> {
        let mut sorted = seqs.to_vec();
        sorted.sort_unstable();
        let found = self.read_each(read, &sorted)?;
        let find = |seq: &Seq| Some(found[found.binary_search_by_key(seq, |stored| stored.seq).ok()?].clone());
        Ok(seqs.iter().filter_map(find).collect())
    }

    fn read_each(&self, read: &Read, seqs: &[Seq]) -> Result<Vec<Stored>> {
        let mut found = Vec::new();
        // One scan for each rising run, so that a block is read once however many messages are wanted from it.
        for run in seqs.chunk_by(|left, right| left.lane() == right.lane() && left < right) {
            let Some(lane) = self.queue.lane(run[0].lane()) else { continue };
            let mut wanted = run.iter().map(|seq| seq.number()).filter(|&number| lane.holds(number));
            let Some(first) = wanted.next() else { continue };
            let visit = |stored: Stored| {
                found.push(stored.with_body_if(read.with_bodies));
                wanted.next()
            };
            lane.scan(first, |file| self.files.open(self.folder, file), visit)?;
        }
        Ok(found)
    }
}

fn check_size(messages: &[Stored], bytes_max: u64) -> Result<()> {
    let footprints = || messages.iter().map(|stored| stored.message.footprint());
    match footprints().sum::<u64>() > bytes_max {
        true => Err(Error::PageTooLarge { largest: footprints().max().unwrap_or(0) }),
        false => Ok(()),
    }
}
