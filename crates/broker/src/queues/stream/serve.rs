//! Giving each reader of a stream its next messages, and reading those back from the store.

use crate::batch::reads::Purpose;
use crate::definition::QueueKind;
use crate::keys::{ClientKey, SubscriberKey, Subscription};
use crate::queues::common::QueueMut;
use crate::queues::delivery::{Recipient, Run, RunTerms, Sink, Source};
use crate::queues::entry::Entry;
use crate::queues::run_queue::Line;
use crate::queues::stream::reader::Reader;
use crate::queues::stream::state::Stream;
use crate::queues::subscribers::Terms;
use crate::settings::stream::{Filter, Start};
use crate::traffic::Traffic;
use leveret_store::{Prefix, Selection, Seq, Stored};

impl Stream {
    /// `next` is the offset that the next message will have.
    pub fn has_more_for(&self, key: SubscriberKey, next: u64) -> bool {
        let reader = self.readers.get(key).filter(|reader| !reader.is_stuck && !self.settings.is_paused);
        reader.is_some_and(|reader| !reader.window.is_empty() || reader.seeks.is_some() || reader.end < next)
    }
}

impl QueueMut<'_, Stream> {
    pub fn subscribe(
        &mut self,
        client: ClientKey,
        terms: Terms,
        credit: u32,
        (start, filter): (Start, Option<Filter>),
    ) -> Subscription {
        let (mut reader, next) = (Reader::new(client, terms, credit, filter), self.common.next_number);
        match start {
            Start::Last => reader.end = next.saturating_sub(1),
            Start::Next => reader.end = next,
            Start::Offset(offset) => reader.end = offset,
            Start::Time(at) => reader.seeks = Some(at),
        }
        let subscriber = self.body.readers.insert(reader);
        // Now, so that a time in the future means the next message.
        self.fill(subscriber);
        self.stir(subscriber, |_| {});
        Subscription { queue: self.key, subscriber }
    }

    pub fn unsubscribe(&mut self, key: SubscriberKey) {
        self.body.readers.remove(key);
    }

    /// For a stream that is being deleted.
    pub fn remove_readers(&mut self) -> Vec<(ClientKey, Box<Terms>)> {
        self.body.readers.drain().map(|(_, reader)| (reader.client, reader.terms)).collect()
    }

    pub fn grant(&mut self, key: SubscriberKey, credit: u32) {
        self.stir(key, |reader| reader.credit = reader.credit.saturating_add(credit));
    }

    pub fn resume(&mut self, key: SubscriberKey) {
        self.stir(key, |reader| reader.is_parked = false);
    }

    /// Changes a reader, if it is still there, and has it served.
    fn stir(&mut self, key: SubscriberKey, change: impl FnOnce(&mut Reader)) {
        let Stream { readers, line, .. } = &mut *self.body;
        if let Some(reader) = readers.get_mut(key) {
            change(reader);
            reader.line_up(key, line);
            self.wake();
        }
    }

    /// Lets the readers that have waited longest for that read from the store, for as long as they may.
    pub fn feed_hungry(&mut self) {
        while !self.hungry.is_empty() && (self.may_pass_moves() || self.may_read(Line::Clients)) {
            let key = self.body.hungry.pop_front().expect("just seen");
            if let Some(reader) = self.body.readers.get_mut(key) {
                reader.is_hungry = false;
                self.fill(key);
            }
        }
    }

    /// Gives the next reader in line a run of up to `length_max` messages. `None` if no reader can take any.
    pub fn step(&mut self, sink: &mut dyn Sink, length_max: u32) -> Option<(ClientKey, Traffic)> {
        self.body.forget_safe(self.batch.records.committed());
        if self.settings.is_paused {
            return None;
        }
        loop {
            let key = self.body.line.pop_front()?;
            let Some(reader) = self.body.readers.get_mut(key) else { continue };
            reader.is_in_line = false;
            let delivered = self.deliver(key, sink, length_max);
            let (Stream { readers, line, .. }, cache) = (&mut *self.body, &self.batch.cache);
            match &mut readers[key] {
                reader if !reader.may_take() && cache.bytes() > cache.capacity() => reader.evict(),
                reader if !reader.window.is_empty() => reader.line_up(key, line),
                _ => {}
            }
            self.fill(key);
            if delivered.is_some() {
                return delivered;
            }
        }
    }

    fn deliver(&mut self, key: SubscriberKey, sink: &mut dyn Sink, length_max: u32) -> Option<(ClientKey, Traffic)> {
        let (stream, now) = (&mut *self.body, self.conditions.now);
        let reader = &mut stream.readers[key];
        let head_bytes = match reader.window.front() {
            Some(head) => head.message().map_or(0, |message| message.as_ref().len() as u64),
            None if reader.end < self.common.next_number => stream.body_bytes.checked_div(stream.count)?,
            None => return None,
        };
        let (subscription, queue_kind) = (Subscription { queue: self.key, subscriber: key }, QueueKind::Stream);
        let (client, terms) = (reader.client, &*reader.terms);
        let to = Recipient { client, subscription, terms, queue_kind, is_perishable: false, head_bytes };
        if sink.room(&to) == 0 {
            sink.park(&to);
            reader.is_parked = true;
            return None;
        }
        reader.window.front()?;

        // An offset must not be seen before it is safe, or after a crash it could name another message.
        let unsafe_from = stream.unsafe_from.front().map_or(u64::MAX, |&(offset, _)| offset);
        let safe_count = reader.window.partition_point(|entry| entry.seq.number() < unsafe_from) as u32;
        let hold = stream.unsafe_from.back().filter(|_| safe_count == 0).map(|&(_, ticket)| ticket);
        let terms = RunTerms {
            queue: self.key,
            subscriber: Some(key),
            hold,
            timeout_us: terms.timeout_us.or(stream.settings.consumer_timeout_us),
            length_max: length_max.min(reader.credit).min(if hold.is_some() { u32::MAX } else { safe_count }),
            shows_failures: false,
            wall_us: now.wall_us,
        };
        let mut run = Run::new(terms, Source::Stream(&mut reader.window), &self.batch.cache);
        sink.take(&to, &mut run);
        let totals = run.finish();
        assert!(totals.count > 0, "a session that has room takes a message");
        reader.note_delivered(totals.count, totals.body_bytes, now.monotonic_us);
        self.batch.steps.take(totals.count.into());
        let traffic = Traffic { deliver: totals.count.into(), ..Traffic::default() };
        stream.traffic += traffic;
        Some((client, traffic))
    }

    /// Asks for the reader's next page if its window is running low, by the rules of a work queue's lane.
    fn fill(&mut self, key: SubscriberKey) {
        let oldest = self.offsets(self.common).start;
        let (reader, cache) = (&mut self.body.readers[key], &self.batch.cache);
        if reader.is_idle() && reader.end < self.common.next_number {
            reader.outflow.begin_wait(self.conditions.now.monotonic_us);
        }
        if reader.is_reading || reader.is_hungry || reader.is_stuck {
            return;
        }
        let outflow = reader.outflow.recent_bytes(self.conditions.now.monotonic_us);
        let bytes = outflow.clamp(self.batch.least_page_bytes(), self.batch.page_bytes());
        let fits = cache.bytes() + self.common.largest_message() < cache.capacity();
        let is_low = reader.is_idle() || (fits && reader.window_bytes() < 2 * bytes);
        let selection = match reader.seeks {
            Some(before) => Selection::Prefix { bytes: 0, before, below: self.common.next_number },
            None if is_low && reader.end < self.common.next_number => {
                reader.end = reader.end.max(oldest);
                Selection::From { first: Seq::new(0, reader.end), bytes }
            }
            None => return,
        };
        if reader.seeks.is_some() || self.may_pass_moves() || self.may_read(Line::Clients) {
            self.body.readers[key].is_reading = true;
            self.read_page(Purpose::Reader(key), selection, true);
        } else {
            self.body.readers[key].is_hungry = true;
            self.body.hungry.push_back(key);
        }
    }

    /// Stops a reader whose page is damaged.
    pub fn stop_at_damage(&mut self, key: SubscriberKey) {
        self.stir(key, |reader| reader.is_stuck = true);
    }

    /// Takes the page that was read for a reader from `first` on, or `None` if it could not be read.
    pub fn handle_window(&mut self, key: SubscriberKey, first: Seq, messages: Option<Vec<Stored>>) {
        let (oldest, cache) = (self.offsets(self.common).start, &self.batch.cache);
        let Some(reader) = self.body.readers.get_mut(key) else { return };
        reader.is_reading = false;
        reader.outflow.end_wait(self.conditions.now.monotonic_us);
        // A page that an eviction has overtaken is ignored.
        if let Some(messages) = messages.filter(|_| reader.end == first.number()) {
            // Retention spares the last message, so only a salvage leaves nothing to read.
            if messages.is_empty() {
                reader.end = oldest.max(reader.end + 1);
            }
            for stored in messages {
                let message = stored.message.clone();
                if !reader.offer(stored.seq.number(), &message, || Entry::from_store(stored, cache)) {
                    reader.outflow.add(message.footprint(), self.conditions.now.monotonic_us);
                }
            }
        }
        self.stir(key, |_| {});
    }

    /// Takes the sum of the messages before a reader's time, or `None` if that could not be read.
    pub fn handle_seek(&mut self, key: SubscriberKey, prefix: Option<Prefix>) {
        self.stir(key, |reader| {
            reader.is_reading = false;
            if let Some(prefix) = prefix {
                (reader.end, reader.seeks) = (prefix.end.number(), None);
            }
        });
    }
}
