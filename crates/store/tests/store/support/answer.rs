//! What a read must return.

use super::ids::kinds_of;
use super::model::{Model, body_bytes};
use leveret_store::*;

/// A prefix that ends early has read three extents, and so has at least as many messages.
const EARLY_COUNT_MIN: usize = 3;

#[derive(Debug)]
pub struct Answer {
    read: Read,
    /// Where the size of the page depends on the extents, all that the queue holds.
    messages: Vec<Stored>,
    /// The page has no room for more.
    is_full: bool,
    /// The highest mark that a search has dealt with, and the lowest that it has left out.
    last: Option<Mark>,
    left_out: Option<Mark>,
}

impl Answer {
    pub fn of(model: &Model, read: &Read) -> Self {
        let held = model.queues.get(&read.queue).map(|queue| &queue.messages);
        let all = held.into_iter().flat_map(|held| held.values());
        let numbered = |stored: &Stored| Mark { value: 0, number: stored.seq.number() };
        let (mut listed, until, bytes): (Vec<_>, _, _) = match read.selection {
            Selection::From { first, bytes } => {
                let lane = all.filter(|stored| stored.seq.lane() == first.lane() && stored.seq >= first);
                (lane.map(|stored| (numbered(stored), stored)).collect(), 0, bytes)
            }
            Selection::Each(ref seqs) => {
                (seqs.iter().filter_map(|seq| Some((Mark::default(), held?.get(seq)?))).collect(), 0, u64::MAX)
            }
            Selection::Due { ref lanes, from, until, bytes } => {
                let due = all.filter(|stored| stored.due_at != 0 && lanes.contains(&stored.seq.lane()));
                let due = due.map(|stored| (Mark { value: stored.due_at, ..numbered(stored) }, stored));
                (due.filter(|&(mark, _)| mark >= from).collect(), until, bytes)
            }
            Selection::Before { .. } | Selection::Prefix { .. } => {
                (all.map(|stored| (Mark::default(), stored)).collect(), 0, u64::MAX)
            }
            // The same id under another kind of key takes room in the page, though it is not returned.
            Selection::Keyed { ref key, from, bytes, .. } => {
                let rest = all.filter(|stored| stored.seq.number() >= from);
                let found = rest.filter(|stored| !kinds_of(&key.bytes, &stored.message).is_empty());
                (found.map(|stored| (numbered(stored), stored)).collect(), 0, bytes)
            }
        };
        listed.sort_by_key(|&(mark, _)| mark);

        let mut answer = Self { read: read.clone(), messages: Vec::new(), is_full: false, last: None, left_out: None };
        let mut taken = 0;
        for (mark, stored) in listed {
            if answer.is_full || mark.value > until {
                answer.left_out = Some(mark);
                break;
            }
            taken += stored.message.footprint();
            (answer.is_full, answer.last) = (taken >= bytes, Some(mark));
            if let Selection::Keyed { key, .. } = &read.selection
                && !kinds_of(&key.bytes, &stored.message).contains(&key.kind)
            {
                continue;
            }
            let parts = stored.message.parts();
            let body = if read.with_bodies { parts.body } else { &[] };
            answer.messages.push(Stored { message: Message::new(MessageParts { body, ..parts }), ..*stored });
        }
        answer
    }

    /// Returns where to go on from.
    pub fn check(&self, page: Page) -> Option<Mark> {
        let Self { read, is_full, last, left_out, .. } = self;
        let messages = page.messages.unwrap();
        match read.selection {
            Selection::Before { end, until, .. } => self.check_before(end, until, &messages),
            Selection::Prefix { bytes, before, below } => self.check_prefix(bytes, before, below, page.prefix),
            _ => self.check_messages(&messages),
        }
        assert_eq!(&page.read, read);
        match (&read.selection, page.next) {
            (
                Selection::From { .. } | Selection::Each(_) | Selection::Before { .. } | Selection::Prefix { .. },
                next,
            ) => assert_eq!(next, None),
            (_, None) => assert_eq!(*left_out, None, "{read:?} ends too soon"),
            (&Selection::Due { until, .. }, Some(next)) => {
                assert!(Some(next) > *last && left_out.is_none_or(|mark| next <= mark), "{next:?} after {self:?}");
                assert!(*is_full || next.value > until, "{read:?} would be asked again for nothing");
            }
            (Selection::Keyed { .. }, Some(next)) => assert_eq!(Some(next.number), left_out.map(|mark| mark.number)),
        }
        page.next
    }

    fn check_messages(&self, messages: &[Stored]) {
        let seqs = |messages: &[Stored]| Vec::from_iter(messages.iter().map(|stored| stored.seq));
        assert_eq!(seqs(messages), seqs(&self.messages), "{:?}", self.read);
        assert_eq!(messages, self.messages);
    }

    fn lane(&self, lane: u16) -> Vec<Stored> {
        self.messages.iter().filter(|stored| stored.seq.lane() == lane).cloned().collect()
    }

    fn check_before(&self, end: Seq, until: Option<u64>, page: &[Stored]) {
        let lane = self.lane(end.lane());
        let earlier = lane.iter().take_while(|it| until.is_none_or(|until| time(it) < until)).count();
        let is_last_of = |all: &[Stored]| {
            let mut expected = all.iter().rev().filter(|stored| stored.seq < end);
            expected.by_ref().take(page.len().max(1)).eq(page)
        };
        assert!(is_last_of(&lane[..earlier]) || earlier > EARLY_COUNT_MIN && is_last_of(&lane), "{:?}", self.read);
    }

    fn check_prefix(&self, bytes: u64, before: u64, below: u64, prefix: Prefix) {
        let (read, lane) = (&self.read, self.lane(prefix.end.lane()));
        assert_eq!((prefix.queue_count, lane.is_empty()), (self.messages.len() as u64, self.messages.is_empty()));
        let (taken, rest) = lane.split_at(lane.partition_point(|stored| stored.seq < prefix.end));
        assert_eq!((prefix.count, prefix.body_bytes), (taken.len() as u64, taken.iter().map(body_bytes).sum()));
        assert_eq!(prefix.last_at, taken.iter().map(time).max().unwrap_or(0));
        assert_eq!(prefix.next_at, rest.first().map(time));
        assert!(taken.iter().all(|it| it.seq.number() < below && (bytes > 0 || time(it) < before)), "{read:?}");
        let stays = |next: &Stored| next.seq.number() >= below || time(next) >= before && prefix.bytes >= bytes;
        assert!(rest.first().is_none_or(stays) || taken.len() >= EARLY_COUNT_MIN, "{read:?} ends too soon");
    }
}

fn time(stored: &Stored) -> u64 {
    stored.message.parts().received_at
}
