//! Letting a stream's oldest messages go. The store sums them, so the engine remembers nothing of each.

use crate::batch::reads::Purpose;
use crate::queues::common::QueueMut;
use crate::queues::entry::Span;
use crate::queues::excess::Excess;
use crate::queues::stream::state::Stream;
use crate::settings::queue::QueueSettings;
use crate::settings::stream::Retention;
use leveret_store::{DropReason, Exit, Prefix, Selection, Seq};

impl Stream {
    fn retention(&self) -> Retention {
        **self.settings.retention.as_ref().expect("a stream's settings have it")
    }

    fn excess_bytes(&self) -> u64 {
        self.retention().excess_bytes(self.size.bytes)
    }

    /// Where a new age limit may bite, every segment but the newest counts.
    pub fn excess_under(&self, settings: &QueueSettings) -> Excess {
        let (old, new) = (self.retention(), **settings.retention.as_ref().expect("a stream's settings have it"));
        let is_shorter = |age_us| age_us < old.max_age_us.unwrap_or(u64::MAX) || new.segment_bytes < old.segment_bytes;
        let max_bytes = if new.max_age_us.is_some_and(is_shorter) { 0 } else { new.max_bytes };
        Excess::of_bytes(Retention { max_bytes, ..new }.excess_bytes(self.size.bytes), self.count, self.size.bytes)
    }
}

impl QueueMut<'_, Stream> {
    /// Asks for the oldest messages if some may have to go, or sets the timer for when that will be.
    pub fn watch_retention(&mut self) {
        let (Retention { max_age_us, segment_bytes, .. }, wall_us) = (self.retention(), self.conditions.now.wall_us);
        let is_busy = self.size.added_since_asked.is_some() || self.size.is_unreadable;
        if self.size.bytes <= segment_bytes || self.count < 2 || is_busy {
            return;
        }
        let (bytes, before) = match (self.excess_bytes(), max_age_us.zip(self.size.aging_at)) {
            (0, None) => return,
            (0, Some((_, aging_at))) if aging_at > wall_us => return self.set_wall_timer(aging_at),
            (0, Some((age_us, _))) => (segment_bytes, wall_us.saturating_sub(age_us) + 1),
            (excess, _) => (excess, 0),
        };
        self.body.size.added_since_asked = Some(0);
        self.read(Purpose::Retention, Selection::Prefix { bytes, before, below: self.common.next_number - 1 }, false);
    }

    /// `prefix` is `None` if it could not be read.
    pub fn handle_oldest(&mut self, asked: &Selection, prefix: Option<Prefix>) {
        let added = self.body.size.added_since_asked.take().expect("the stream asked");
        let (&Selection::Prefix { bytes, before, below }, Some(prefix)) = (asked, prefix) else {
            return self.body.size.is_unreadable = true;
        };
        // The store has counted those of the added messages that were in the question's own batch.
        let (added_count, uncounted) = (self.common.next_number - 1 - below, self.count - prefix.queue_count);
        self.body.size.bytes = prefix.queue_bytes + added.checked_div(added_count).unwrap_or(0) * uncounted;
        // A policy may have changed meanwhile.
        let Retention { max_age_us, segment_bytes, .. } = self.retention();
        let aged_at =
            max_age_us.filter(|_| prefix.bytes >= segment_bytes).map(|age| prefix.last_at.saturating_add(age));
        let is_too_old = aged_at.is_some_and(|at| at <= self.conditions.now.wall_us);
        let is_in_excess = before == 0 && self.excess_bytes() >= bytes;
        if !is_too_old && !is_in_excess {
            return self.body.size.aging_at = aged_at.or((added > 0).then_some(0));
        }
        let Prefix { end, count, body_bytes, .. } = prefix;
        let span = Span { first: Seq::new(0, 0), span: end.number(), count, body_bytes };
        self.leave(span, Exit::Dropped(DropReason::Retention));
        let stream = &mut *self.body;
        (stream.count, stream.body_bytes) = (stream.count - count, stream.body_bytes - body_bytes);
        (stream.size.bytes, stream.size.aging_at) = (stream.size.bytes.saturating_sub(prefix.bytes), Some(0));
        stream.readers.values_mut().for_each(|reader| reader.evict_if_before(end.number()));
    }
}
