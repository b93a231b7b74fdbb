//! What a session calls for each message or run of messages. The module `clients` has the rarer calls.
//!
//! No call here delivers anything. After a command, or a run of them, a session alternates [`Broker::poll_event`] and
//! [`Broker::serve`] for as long as [`Broker::is_busy`].

use crate::access::principal::Principal;
use crate::batch::budget::{Charge, Use};
use crate::batch::throttle::Throttle;
use crate::broker::Broker;
use crate::catalog::objects::DeclaredQueue;
use crate::definition::{Contents, QueueKind};
use crate::flow::arrears::Arrears;
use crate::flow::clients::Receipts;
use crate::flow::commit::Transaction;
use crate::flow::distribute::Cause;
use crate::flow::events::{Event, Receipt};
use crate::flow::firehose::Tap;
use crate::flow::lookups::line::Origin;
use crate::flow::route::{Publish, Routed};
use crate::flow::serve::Availability;
use crate::flow::settle::{Answerer, Verdict};
use crate::flow::{answer, commit, dead_letter, distribute, firehose, route, serve, settle};
use crate::keys::{ClientKey, QueueKey, Subscription};
use crate::manage::removal;
use crate::queues::delivery::{Run, Sink};
use crate::queues::entry::Lease;
use crate::queues::stream::state::Stream;
use crate::queues::subscribers::Terms;
use crate::queues::table::QueuesMut;
use crate::queues::work::departures::Timing;
use crate::queues::work::line::Amendment;
use crate::queues::work::state::Work;
use crate::refusal::{Result, refuse};
use crate::settings::arguments::check_consumer_arguments;
use crate::settings::stream::{Filter, Start};
use crate::traffic::Traffic;
use leveret_codec::{Message, TableBuf};
use std::rc::Rc;

/// What came of asking a queue for one message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Got {
    Message,
    Empty,
    /// Ask again after [`Event::Progress`].
    Wait,
}

impl Broker {
    /// Checks a message and finds where it goes. It enters no queue until it is published or committed.
    #[inline(always)]
    pub fn route(&mut self, client: ClientKey, publish: Publish) -> Result<Routed> {
        let (publisher, now) = (self.clients.publisher(client), self.conditions.now);
        route::publish(&self.catalog, publisher, publish, self.config.message_bytes_max, now)
    }

    /// Whether the message may join a run, which is served once at its end. If not, serve before it and after it.
    #[inline]
    pub fn may_gather(&self, routed: &Routed) -> bool {
        // With the cache filling up, a message stays in memory only if it finds its queue empty.
        routed.is_plain() && !self.batch.cache.is_half_full()
    }

    /// Whether one of the message's queues has yet to be served. A message with a new route must not join such a run,
    /// since it would be delivered ahead of those that went to other queues meanwhile. `previous` is the
    /// [`Routed::sole_queue`] of the message before it.
    #[inline]
    pub fn would_overtake(&self, routed: &Routed, previous: Option<QueueKey>) -> bool {
        (previous.is_none() || routed.sole_queue() != previous)
            && routed.targets.queues.iter().any(|&queue| self.queues.is_urgent(queue))
    }

    /// `None` if the store must be asked first. The receipt then comes as [`Event::Answered`], as do those of the
    /// client's later publishes until then.
    #[inline(always)]
    pub fn publish(&mut self, client: ClientKey, mut routed: Routed) -> Option<Receipt> {
        let (mut flow, lookups, _) = self.split();
        routed.refresh(flow.catalog);
        if flow.clients.receipts(client) == Some(Receipts::None) {
            routed.note_unconfirmed(flow.catalog, client);
        }
        // A publish never overtakes an earlier one of its client.
        if routed.targets.needs_lookup() || flow.clients.has_pending(client) {
            lookups.submit(&mut flow, Origin::Client(client), vec![routed]);
            return None;
        }
        let outcome = distribute::publish(&mut flow, &routed, Cause::Publish);
        Some(answer::client(&mut flow, client, &routed, outcome))
    }

    /// Whether any virtual host is traced. Only then must a session tell of each publish and delivery.
    #[inline]
    pub fn is_tracing(&self) -> bool {
        self.catalog.is_tracing()
    }

    /// For a message that is about to be published, or added to a transaction.
    pub fn trace_publish(&mut self, tap: Tap, routed: &Routed) {
        firehose::publish(&mut self.flow(), tap, routed);
    }

    pub fn trace_delivery(&mut self, tap: Tap, queue: QueueKey, message: &Message, is_redelivered: bool) {
        firehose::delivery(&mut self.flow(), tap, queue, message, is_redelivered);
    }

    /// Carries out all of a transaction in one batch, or none of it. [`Event::Committed`] says which.
    pub fn commit(&mut self, client: ClientKey, transaction: Transaction) {
        let bytes_left = self.config.transaction_bytes_max.saturating_sub(transaction.bytes());
        let (mut flow, lookups, _) = self.split();
        let (publishes, settlements) = transaction.into_parts();
        lookups.submit(&mut flow, Origin::Commit { client, settlements, bytes_left }, publishes);
    }

    /// `credit` is how many messages the subscriber may have before it is granted more, or `None` for any number.
    pub fn subscribe(
        &mut self,
        client: ClientKey,
        queue: QueueKey,
        terms: Terms,
        credit: Option<u32>,
    ) -> Result<Subscription> {
        let DeclaredQueue { definition, settings, .. } = &self.catalog[queue];
        let resource = self.clients.principal(client).queue(&definition.name);
        check_consumer_arguments(resource, definition.kind, terms.arguments.view())?;
        if definition.kind == QueueKind::Stream {
            let (arguments, wall_us) = (terms.arguments.view(), self.conditions.now.wall_us);
            let wish =
                (Start::parse(resource, arguments, wall_us)?, Filter::parse(resource, arguments, self.budget())?);
            let (terms, credit) = (Terms { is_exclusive: false, ..terms }, credit.unwrap_or(u32::MAX));
            return Ok(self.queues_mut().open::<Stream>(queue).subscribe(client, terms, credit, wish));
        }
        if terms.is_auto_ack && settings.order_by.is_some() {
            refuse!(PreconditionFailed, "{resource} keeps order by key, so its consumers must acknowledge");
        }
        // Quorum queues ignore the flag.
        let is_exclusive = terms.is_exclusive && definition.kind == QueueKind::Classic;
        let first = self.queues.body::<Work>(queue).and_then(|work| work.subscribers().iter().next());
        if first.is_some_and(|(_, first)| first.terms.is_exclusive || is_exclusive)
            || (is_exclusive && settings.single_active_consumer)
        {
            refuse!(AccessRefused, "{resource} in exclusive use");
        }
        Ok(self.queues_mut().open::<Work>(queue).subscribe(client, Terms { is_exclusive, ..terms }, credit))
    }

    /// The client keeps its leases. The last subscriber takes an auto-delete queue with it.
    pub fn unsubscribe(&mut self, Subscription { queue, subscriber }: Subscription) {
        let mut queues = self.queues_mut();
        queues.try_open::<Stream>(queue).into_iter().for_each(|mut stream| stream.unsubscribe(subscriber));
        let is_unused = queues
            .try_open::<Work>(queue)
            .is_some_and(|mut it| it.unsubscribe(subscriber) && it.subscribers().is_empty());
        // A broker that stops is not the application letting go of its queue.
        if is_unused && self.catalog[queue].definition.auto_delete && !self.conditions.is_stopping {
            removal::abandon_queue(self, queue, Contents::Deleted);
        }
    }

    #[inline]
    pub fn grant(&mut self, Subscription { queue, subscriber }: Subscription, credit: u32) {
        let mut queues = self.queues_mut();
        if let Some(mut work) = queues.try_open::<Work>(queue) {
            work.grant(subscriber, credit);
        } else if let Some(mut stream) = queues.try_open::<Stream>(queue) {
            stream.grant(subscriber, credit);
        }
    }

    /// For a subscription that was [parked](Sink::park), once its session has room again.
    pub fn resume(&mut self, Subscription { queue, subscriber }: Subscription) {
        let mut queues = self.queues_mut();
        if let Some(mut work) = queues.try_open::<Work>(queue) {
            work.resume(subscriber);
        } else if let Some(mut stream) = queues.try_open::<Stream>(queue) {
            stream.resume(subscriber);
        }
    }

    /// Offers `take` a run of one message, if the queue has one at hand.
    pub fn get(
        &mut self,
        client: ClientKey,
        queue: QueueKey,
        is_auto_ack: bool,
        take: impl FnOnce(&mut Run),
    ) -> Result<Got> {
        self.catalog[queue].check_not_stream(self.clients.principal(client), "basic.get")?;
        let mut flow = self.flow();
        let got = serve::prepare_head(&mut flow, queue)?;
        let mut queue = flow.queues.open::<Work>(queue);
        queue.touch();
        let traffic = match got {
            Availability::Ready => queue.hand_over(is_auto_ack, take),
            Availability::Empty => {
                let traffic = Traffic { get_empty: 1, ..Traffic::default() };
                queue.count(traffic);
                flow.clients.count(client, traffic);
                return Ok(Got::Empty);
            }
            Availability::Wait => return Ok(Got::Wait),
        };
        flow.clients.count(client, traffic);
        Ok(Got::Message)
    }

    /// Ends leases that `client` has answered for. With `None`, the client has gone.
    #[inline]
    pub fn settle(&mut self, client: Option<ClientKey>, verdict: Verdict, leases: impl Iterator<Item = Lease>) {
        settle::run(
            &mut self.flow(),
            client.map_or(Answerer::Nobody, Answerer::Client),
            verdict,
            leases,
            Timing::InOrder,
        );
    }

    /// Whether an answer that [amends](Self::amend) a message of the queue must wait for [`Event::Progress`].
    pub fn must_wait_to_amend(&mut self, queue: QueueKey) -> bool {
        self.queues_mut().try_open::<Work>(queue).is_some_and(|queue| queue.must_wait_to_amend())
    }

    /// Call this just before the leases are rejected or requeued, to add these headers to their messages. They are left
    /// out if those of messages that are stuck have taken all the memory for them.
    pub fn amend(&mut self, leases: impl Iterator<Item = Lease>, headers: TableBuf) {
        if self.budget().is_spent(Use::Annotations) {
            return;
        }
        let charge = Charge::new(self.budget(), Use::Annotations, headers.view().as_bytes().len() as u64);
        let amendment = Rc::new(Amendment { headers, _charge: charge });
        for lease in leases {
            self.queues_mut()
                .try_open::<Work>(lease.queue())
                .into_iter()
                .for_each(|mut queue| queue.amend(&lease, &amendment));
        }
    }

    /// Ends the leases of messages that need no answer, and that a socket has taken. The tag is empty for a get.
    #[inline]
    pub fn settle_sent(&mut self, who: &Principal, consumer_tag: &str, leases: impl Iterator<Item = Lease>) {
        settle::run(
            &mut self.flow(),
            Answerer::Socket { who, consumer_tag },
            Verdict::Acknowledge,
            leases,
            Timing::InOrder,
        );
    }

    /// For a requeue that will take several turns. Nothing leaves the queue until [`Self::end_return`].
    pub fn begin_return(&mut self, queue: QueueKey) {
        self.queues_mut().try_open::<Work>(queue).into_iter().for_each(|mut queue| queue.begin_return());
    }

    pub fn end_return(&mut self, queue: QueueKey) {
        self.queues_mut().try_open::<Work>(queue).into_iter().for_each(|mut queue| queue.end_return());
        self.clients.events.note_progress();
    }

    /// Whether there is an event to poll, or work that must be done before the next command.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.clients.events.has_any()
            || self.queues.has_urgent()
            || (self.queues.has_readers() && self.batch.may_read())
            || !self.overflow.is_empty()
            || self.lookups.has_answer(|| !self.batch.steps.is_spent())
    }

    /// Does the work that commands have left, until none is left or there is an event.
    pub fn serve(&mut self, sink: &mut dyn Sink) {
        let (mut flow, lookups, jobs) = self.split();
        while !flow.clients.events.has_any() {
            if let Some(next) = flow.overflow.begin_next() {
                dead_letter::turned_away(&mut flow, next.queue, &next.message);
                flow.overflow.end();
            // Readers go first, or the queue whose page has just come would take its room again.
            } else if let Some(queue) =
                flow.queues.next_reader().or_else(|| flow.queues.next_deferred()).or_else(|| flow.queues.next_urgent())
            {
                serve::queue(&mut flow, queue, sink);
            } else if !lookups.has_answer(|| !flow.steps().is_spent()) {
                return;
            // Only now, so that a pending publish finds the queues as a publish that had just come would.
            } else if let Some((job, outcome)) = lookups.decide_next(&mut flow, sink) {
                jobs.finish_publication(job, outcome);
            }
        }
    }

    #[inline]
    pub fn poll_event(&mut self) -> Option<Event> {
        self.clients.events.poll()
    }

    /// Whether the connection that `throttle` belongs to may get further ahead of the disk.
    #[inline]
    pub fn admits(&self, throttle: &mut Throttle) -> bool {
        !self.batch.is_overdrawn() && throttle.admits(&self.batch.records, self.batch.budget.limit(Use::Pipeline))
    }

    /// Whether so much waits for the store that not even a publish which was admitted may end.
    #[inline]
    pub fn is_at_ceiling(&self) -> bool {
        self.batch.is_overdrawn()
            || Throttle::is_at_ceiling(&self.batch.records, self.batch.budget.limit(Use::Pipeline))
    }

    /// Whether the transaction may be committed now. If it must wait for memory or for the store, [`Event::Progress`]
    /// follows. If the disk has no room for it, it is refused.
    pub fn admits_commit(&mut self, transaction: &Transaction) -> Result<bool> {
        let (mut flow, lookups, _) = self.split();
        commit::admits(&mut flow, transaction, lookups.awaited_bytes())
    }

    /// Whether to call [`Self::look_ahead`] before [`Self::is_in_arrears`].
    #[inline]
    pub fn must_look_ahead(&self, client: ClientKey) -> bool {
        (self.clients.may_have_overrun() || self.batch.is_full()) && !self.clients.has_looked_ahead(client)
    }

    /// Tells of the client's next publish, as far as that is known. Its body does not matter.
    pub fn look_ahead(&mut self, client: ClientKey, publish: Publish) {
        let queues = &mut QueuesMut::new(&mut self.queues, &mut self.batch, &self.conditions);
        let found = Arrears::ahead_of(&self.catalog, queues, self.clients.principal(client), publish);
        self.clients.note_looked_ahead(client, found);
    }

    /// Whether the client's next publish must wait for a queue to get back to its limit, or for the store to get through
    /// a wide fan-out. [`Event::Progress`] follows.
    #[inline]
    pub fn is_in_arrears(&mut self, client: ClientKey) -> bool {
        let arrears = self.clients.arrears(client);
        !arrears.is_empty() && !arrears.pay(&mut QueuesMut::new(&mut self.queues, &mut self.batch, &self.conditions))
    }

    /// Whether so much waits for the store that only what is small, or frees memory, should add to it.
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.batch.is_congested()
    }

    /// The memory held by records that the store has yet to apply. What a command adds to this is its cost.
    #[inline]
    pub fn pipeline_bytes(&self) -> u64 {
        self.batch.records.pipeline_bytes()
    }
}
