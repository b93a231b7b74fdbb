//! Moving a work queue's head along: to a subscriber, or out for being expired or over the limit.

use crate::keys::{ClientKey, QueueKey, SubscriberKey, Subscription};
use crate::queues::common::QueueMut;
use crate::queues::delivery::{Recipient, Run, RunTerms, RunTotals, Sink, Source};
use crate::queues::ready::Head;
use crate::queues::subscribers::{Subscriber, Terms};
use crate::queues::work::line::Departure;
use crate::queues::work::state::Work;
use crate::settings::queue::QueueSettings;
use crate::traffic::Traffic;
use leveret_store::DropReason;

/// What one step of a queue came to.
pub(crate) enum Step {
    /// Nothing can leave until something else happens.
    Idle,
    Delivered {
        client: ClientKey,
        traffic: Traffic,
    },
    /// The caller must send the message on its way.
    Dropped(Departure),
    /// The head must be dropped, and the turn has no steps left for that.
    Postponed,
}

/// What a client that asks for one message finds.
pub(crate) enum HeadState {
    Ready,
    Empty,
    /// The head is on its way from the store, or behind others that must leave first.
    Wait,
    /// The caller must send this message on its way, and look again.
    Dropped(Departure),
}

impl Work {
    fn recipient<'a>(&self, queue: QueueKey, key: SubscriberKey, subscriber: &'a Subscriber) -> Recipient<'a> {
        recipient(&self.settings, Subscription { queue, subscriber: key }, subscriber, false, 0)
    }

    pub fn has_more_for(&self, key: SubscriberKey) -> bool {
        let is_active = self.subscribers.get(key).is_some_and(|it| !it.is_standing_by()) && !self.settings.is_paused;
        is_active && (self.ready.head().is_some() || self.has_return_under_way())
    }

    /// How many messages the subscribers that wait at an empty queue would take with no answer.
    pub fn spare_credit(&self, key: QueueKey, sink: &dyn Sink) -> u64 {
        let spare =
            |(subscriber, it): (_, &Subscriber)| it.credit().min(sink.room(&self.recipient(key, subscriber, it)));
        if self.ready.count == 0 && self.has_taker() {
            self.subscribers.in_line().map(spare).map(u64::from).sum()
        } else {
            0
        }
    }
}

#[inline]
fn recipient<'a>(
    settings: &QueueSettings,
    subscription: Subscription,
    Subscriber { client, terms, .. }: &'a Subscriber,
    is_perishable: bool,
    head_bytes: u64,
) -> Recipient<'a> {
    Recipient { client: *client, subscription, terms, queue_kind: settings.kind, is_perishable, head_bytes }
}

impl QueueMut<'_, Work> {
    pub fn subscribe(&mut self, client: ClientKey, terms: Terms, credit: Option<u32>) -> Subscription {
        let subscriber = self.body.subscribers.add(client, terms, credit, &self.body.settings);
        self.wake();
        Subscription { queue: self.key, subscriber }
    }

    /// The subscriber's leases stay with its client. Returns false if it had gone already.
    pub fn unsubscribe(&mut self, subscriber: SubscriberKey) -> bool {
        let was_there = self.body.subscribers.remove(subscriber, &self.body.settings);
        if was_there {
            self.wake();
            self.touch();
        }
        was_there
    }

    /// For a queue that is being deleted.
    pub fn remove_subscribers(&mut self) -> Vec<Subscriber> {
        self.body.subscribers.remove_all()
    }

    #[inline]
    pub fn grant(&mut self, subscriber: SubscriberKey, credit: u32) {
        if self.body.subscribers.grant(subscriber, credit) {
            self.wake();
        }
    }

    pub fn resume(&mut self, subscriber: SubscriberKey) {
        if self.body.subscribers.resume(subscriber) {
            self.wake();
        }
    }

    /// Delivers a run of up to `length_max` messages, or drops one.
    pub fn step(&mut self, sink: &mut dyn Sink, length_max: u32) -> Step {
        self.body.is_trimming &= self.is_over_limit();
        let Some(head) = self.head_to_serve().filter(|_| self.returns_under_way == 0) else { return Step::Idle };
        let (wall_us, entry) = (self.conditions.now.wall_us, self.ready.peek(head));
        let is_expired = entry.is_some_and(|entry| entry.has_expired(wall_us));
        // A message with a TTL of zero has this one instant in which a waiting subscriber may take it.
        let is_last_chance =
            is_expired && self.ready.is_fresh(head) && entry.is_some_and(|it| it.expires_at == wall_us);
        if (is_last_chance || !is_expired)
            && !self.is_trimming
            && !self.settings.is_paused
            && !self.has_no_room_for_retries(head)
            && let Some(step) = self.offer_head(sink, head, is_last_chance, length_max)
        {
            return step;
        }
        self.body.is_trimming |= !is_expired && self.is_over_limit();
        let reason = match is_expired {
            true => DropReason::Expired,
            false if self.is_trimming => DropReason::MaxLength,
            false => return Step::Idle,
        };
        self.body.is_behind = self.batch.steps.is_spent();
        if self.is_behind { Step::Postponed } else { self.drop_head(head, reason).map_or(Step::Idle, Step::Dropped) }
    }

    /// A queue whose keys are all out has no head, and must still keep to its limit.
    #[inline]
    fn head_to_serve(&mut self) -> Option<Head> {
        self.ready.head().or_else(|| {
            self.body.is_trimming = self.is_over_limit();
            self.is_trimming.then(|| self.ready.oldest())?
        })
    }

    /// `None` if no subscriber has room for the head.
    fn offer_head(&mut self, sink: &mut dyn Sink, head: Head, is_last_chance: bool, length_max: u32) -> Option<Step> {
        let (queue, Work { subscribers, settings, ready, .. }) = (self.key, &mut *self.body);
        let (is_perishable, head_bytes) = (is_last_chance || settings.is_shallow(), ready.head_bytes(head));
        let subscriber = subscribers.next(|subscriber, it| {
            let to = recipient(settings, Subscription { queue, subscriber }, it, is_perishable, head_bytes);
            let has_room = sink.room(&to) > 0;
            if !has_room {
                sink.park(&to);
            }
            has_room
        })?;
        if self.batch.is_congested() && !is_perishable {
            self.keep_in_step(head, subscriber);
        }
        if !self.ensure_resident(head) {
            return Some(Step::Idle);
        }

        let (terms, work) = (self.run_terms(self.subscribers.turn_length().min(length_max)), &mut *self.body);
        let chosen = work.subscribers.get(subscriber).expect("just chosen");
        let to = recipient(&work.settings, Subscription { queue, subscriber }, chosen, is_perishable, head_bytes);
        let (client, Terms { is_auto_ack, timeout_us, .. }) = (to.client, to.terms);
        let (subscriber, timeout_us) = (Some(subscriber).filter(|_| !is_auto_ack), timeout_us.or(terms.timeout_us));
        let mut run =
            Run::new(RunTerms { subscriber, timeout_us, ..terms }, Source::Queue(&mut work.ready), &self.batch.cache);
        sink.take(&to, &mut run);
        let totals = run.finish();
        assert!(totals.count > 0, "a session that has room takes a message");

        let traffic = match u64::from(totals.count) {
            deliver_no_ack if *is_auto_ack => Traffic { deliver_no_ack, ..Traffic::default() },
            deliver => Traffic { deliver, ..Traffic::default() },
        };
        work.subscribers.end_turn(totals.count);
        Some(Step::Delivered { client, traffic: self.end_run(totals, traffic) })
    }

    /// Prepares the head for [`Self::hand_over`].
    pub fn front(&mut self) -> HeadState {
        self.body.paging.is_asked_for = true;
        let state = if self.has_return_under_way() { HeadState::Wait } else { self.find_front() };
        self.body.paging.is_asked_for = matches!(state, HeadState::Wait);
        state
    }

    /// Drops the head if it has expired or is over the limit, and can go now.
    pub fn drop_overdue(&mut self) -> Option<Departure> {
        let head = self.head_to_serve().filter(|_| !self.has_return_under_way() && !self.is_stalled())?;
        let reason = self.overdue_for(head)?;
        self.drop_head(head, reason)
    }

    fn overdue_for(&mut self, head: Head) -> Option<DropReason> {
        self.body.is_trimming = self.is_over_limit() && (self.is_trimming || !self.has_taker());
        match self.ready.peek(head) {
            Some(entry) if entry.has_expired(self.conditions.now.wall_us) => Some(DropReason::Expired),
            _ => self.is_trimming.then_some(DropReason::MaxLength),
        }
    }

    fn find_front(&mut self) -> HeadState {
        if self.settings.is_paused {
            return HeadState::Empty;
        }
        let Some(head) = self.head_to_serve() else {
            self.body.is_trimming = false;
            return HeadState::Empty;
        };
        let Some(reason) = self.overdue_for(head) else {
            return if self.ensure_resident(head) { HeadState::Ready } else { HeadState::Wait };
        };
        // The caller may be the very client that would mend the route, so it must not wait for that.
        if self.is_stalled() {
            HeadState::Empty
        } else {
            self.drop_head(head, reason).map_or(HeadState::Wait, HeadState::Dropped)
        }
    }

    /// Has `take` take the head, which [`Self::front`] has found ready. Returns what to add to its client's counts.
    pub fn hand_over(&mut self, is_auto_ack: bool, take: impl FnOnce(&mut Run)) -> Traffic {
        let mut run = Run::new(self.run_terms(1), Source::Queue(&mut self.body.ready), &self.batch.cache);
        take(&mut run);
        let totals = run.finish();
        let traffic = match u64::from(totals.count) {
            get_no_ack if is_auto_ack => Traffic { get_no_ack, ..Traffic::default() },
            get => Traffic { get, ..Traffic::default() },
        };
        self.end_run(totals, traffic)
    }

    pub fn count(&mut self, traffic: Traffic) {
        self.body.observations.traffic += traffic;
    }

    #[inline]
    fn run_terms(&self, length_max: u32) -> RunTerms {
        RunTerms {
            queue: self.key,
            subscriber: None,
            hold: Some(self.hold_until).filter(|&ticket| ticket > self.batch.records.committed()),
            timeout_us: self.settings.consumer_timeout_us,
            length_max,
            shows_failures: self.settings.counts_requeues(),
            wall_us: self.conditions.now.wall_us,
        }
    }

    #[inline]
    fn end_run(&mut self, totals: RunTotals, traffic: Traffic) -> Traffic {
        let traffic = Traffic { redeliver: totals.redelivered.into(), ..traffic };
        self.body.leased.count += u64::from(totals.count);
        self.body.leased.body_bytes += totals.body_bytes;
        self.count(traffic);
        self.note_outflow(totals.count, totals.body_bytes);
        self.batch.steps.take(totals.count.into());
        if let Some(head) = self.ready.head() {
            self.read_ahead(head, false);
        }
        traffic
    }

    /// `None` if the head must first be read, or must wait behind other dead letters.
    fn drop_head(&mut self, head: Head, reason: DropReason) -> Option<Departure> {
        if self.must_wait_for_departures() {
            return None;
        }
        let is_by_age = reason == DropReason::MaxLength && self.ready.by_key.is_some();
        let head = if is_by_age { self.ready.oldest()? } else { head };
        self.read_ahead(head, self.ready.peek(head).is_none());
        self.ready.peek(head)?;
        let entry = self.body.ready.pop(head);
        self.note_outflow(1, entry.body_bytes.into());
        Some(self.discarded(entry, reason))
    }
}
