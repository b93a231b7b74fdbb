//! The line of pending publishes: asking the store for each, and deciding the first once it has all its answers.

use crate::access::principal::Principal;
use crate::batch::builder::RECORD_FOOTPRINT;
use crate::batch::reads::Purpose;
use crate::batch::steps;
use crate::flow::answer::Published;
use crate::flow::clients::Receipts;
use crate::flow::commit::Settlement;
use crate::flow::context::Flow;
use crate::flow::distribute::{Cause, Outcome};
use crate::flow::events::Event;
use crate::flow::history::record::Story;
use crate::flow::internal::{keys_for, schedule_for};
use crate::flow::lookups::added::Added;
use crate::flow::lookups::check::KeyCheck;
use crate::flow::lookups::pass::pass;
use crate::flow::route::Routed;
use crate::flow::{answer, commit, history, losses};
use crate::keys::{ClientKey, Destination, JobKey, QueueKey};
use crate::message::delay::DelayRequest;
use crate::message::identity::{FilterKey, KeyDigest, MessageIdentity, key_digest};
use crate::message::new::properties_of;
use crate::queues::body::Body;
use crate::queues::delivery::Sink;
use crate::queues::entry::Leaving;
use crate::queues::table::QueuesMut;
use crate::queues::work::state::Work;
use crate::refusal::{Refusal, Result, refusal};
use crate::traffic::Traffic;
use leveret_store::{DropReason, Exit, Key, KeyKind, Page, Selection, Seq};
use std::collections::VecDeque;
use std::mem;

/// A cancel that finds more messages than this takes them in several batches.
const CANCELS_PER_BATCH_MAX: usize = 16_384;

/// Who is told of the outcome.
pub(crate) enum Origin {
    Client(ClientKey),
    Commit {
        client: ClientKey,
        settlements: Vec<Settlement>,
        /// How far the transaction is under its limit.
        bytes_left: u64,
    },
    Job(JobKey),
    /// A delayed message, which stays in its schedule until it has been decided.
    Due {
        schedule: QueueKey,
        seq: Seq,
        /// Who has released it early.
        by: Option<Box<Principal>>,
    },
}

/// One publish, or all those of a transaction.
struct Pending {
    origin: Origin,
    publishes: Vec<Routed>,
    /// In order of publish.
    checks: Vec<KeyCheck>,
    unanswered: usize,
    /// The size of the messages that a commit has asked to have read back.
    awaited_bytes: u64,
    /// What happened once this many reads had been asked for may not be in the pages.
    asked_at: u64,
    /// Why it cannot be carried out, such as a page that could not be read.
    failure: Option<Refusal>,
}

#[derive(Default)]
pub(crate) struct Lookups {
    line: VecDeque<Pending>,
    /// Commits that need nothing from the store, and so wait for nobody.
    commits: VecDeque<Pending>,
    /// How many have left the line, which is also the number of the first in it.
    decided: u64,
    added: Added,
    /// The sum of [`Pending::awaited_bytes`].
    awaited_bytes: u64,
}

impl Lookups {
    /// How many have joined the line, and how many have left it.
    pub fn submitted(&self) -> u64 {
        self.decided + self.line.len() as u64
    }

    pub fn decided(&self) -> u64 {
        self.decided
    }

    /// The memory that commits in the line take, or are about to, for the messages that they will move.
    pub fn awaited_bytes(&self) -> u64 {
        self.awaited_bytes
    }

    /// Whether [`Self::decide_next`] has work. Unless the phase `has_steps`, the line waits.
    #[inline]
    pub fn has_answer(&self, has_steps: impl FnOnce() -> bool) -> bool {
        !self.commits.is_empty() || (self.line.front().is_some_and(|pending| pending.unanswered == 0) && has_steps())
    }

    /// Begins the look-ups of publishes that are to be decided together.
    pub fn submit(&mut self, flow: &mut Flow, origin: Origin, publishes: Vec<Routed>) {
        let (checks, unanswered, awaited_bytes, asked_at, failure) = Default::default();
        let mut pending = Pending { origin, publishes, checks, unanswered, awaited_bytes, asked_at, failure };
        (0..pending.publishes.len()).for_each(|index| pending.ask_about_keys(flow, self.submitted(), index));
        pending.ask_for_bodies(flow, self.submitted());
        pending.asked_at = flow.queues.batch.reads.asked();
        if let Origin::Client(client) | Origin::Commit { client, .. } = pending.origin {
            flow.clients.begin_pending(client);
        }
        match pending.origin {
            Origin::Commit { .. } if pending.unanswered == 0 => self.commits.push_back(pending),
            Origin::Due { .. } if pending.unanswered == 0 && self.line.is_empty() => {
                pending.release(flow, &mut self.added)
            }
            _ => {
                flow.queues.batch.records.charge(pending.footprint());
                self.awaited_bytes += pending.awaited_bytes;
                pending.cancels().for_each(|(schedule, digest)| self.added.begin_cancel(schedule, digest));
                self.line.push_back(pending);
                self.pin(flow);
            }
        }
    }

    pub fn handle_keys(&mut self, number: u64, check: usize, page: Page) {
        let pending = &mut self.line[(number - self.decided) as usize];
        pending.unanswered -= 1;
        if let Err(error) = pending.checks[check].absorb(page) {
            tracing::error!("{error}; a key cannot be looked up");
            pending.failure =
                Some(refusal!(InternalError, "a key cannot be looked up, because the data folder is damaged"));
        }
    }

    pub fn handle_bodies(&mut self, flow: &mut Flow, number: u64, key: QueueKey, page: Page) {
        let pending = &mut self.line[(number - self.decided) as usize];
        pending.unanswered -= 1;
        let (Origin::Commit { settlements, .. }, Some(mut queue)) =
            (&mut pending.origin, flow.queues.try_open::<Body>(key))
        else {
            return;
        };
        if let Err(damage) = &page.messages {
            pending.failure = Some(refusal!(InternalError, "a rejected message cannot be read: {damage}"));
        }
        let mut bodies = queue.unpack(page.messages).into_iter().flatten().map(|it| (it.seq, it.message)).collect();
        for settlement in settlements.iter_mut().filter(|settlement| settlement.lease.queue() == key) {
            settlement.lease.restore(&mut bodies, &flow.queues.batch.cache);
        }
    }

    /// Decides one that has all its answers, or asks for its next pages. Returns the outcome if that is a job's.
    pub fn decide_next(&mut self, flow: &mut Flow, sink: &dyn Sink) -> Option<(JobKey, Result<Published>)> {
        if let Some(commit) = self.commits.pop_front() {
            return commit.decide(flow, &mut self.added, sink);
        }
        let first = self.line.front_mut().expect("the caller has seen an answer");
        self.added.forget_before(first.asked_at);
        first.ask_for_rest(flow, &self.added, self.decided);
        self.line.front().filter(|first| first.unanswered == 0)?;
        let pending = self.line.pop_front()?;
        self.decided += 1;
        self.awaited_bytes -= pending.awaited_bytes;
        flow.steps().take(steps::MOVE);
        let cancels = Vec::from_iter(pending.cancels());
        let outcome = pending.decide(flow, &mut self.added, sink);
        cancels.into_iter().for_each(|(schedule, digest)| self.added.end_cancel(schedule, digest));
        if self.line.is_empty() {
            self.added.forget_before(u64::MAX);
        }
        self.pin(flow);
        flow.queues.batch.reads.forget_taken();
        outcome
    }

    fn pin(&self, flow: &mut Flow) {
        flow.queues.batch.reads.pin(self.line.front().map(|first| first.asked_at));
    }
}

impl Pending {
    /// The copies are made later, but must hold up the next publish now.
    fn footprint(&self) -> u64 {
        let with_copies = |it: &Routed| it.footprint() + it.targets.queues.len() as u64 * RECORD_FOOTPRINT;
        let publishes: u64 = self.publishes.iter().map(with_copies).sum();
        publishes + size_of::<Self>() as u64 + self.checks.len() as u64 * commit::LOOKUP_BYTES
    }

    /// The schedule and the id that each of its cancels names.
    fn cancels(&self) -> impl Iterator<Item = (QueueKey, KeyDigest)> {
        self.checks.iter().filter(|check| check.filter.is_none()).map(|check| (check.queue, check.digest))
    }

    /// `number` is the one that this will have in the line.
    fn ask_about_keys(&mut self, flow: &mut Flow, number: u64, publish: usize) {
        let Routed { new, targets, .. } = &mut self.publishes[publish];
        let Some(detours) = targets.detours.as_ref().filter(|_| targets.needs_lookup()) else { return };
        let mut ask = |queues: &mut QueuesMut, filter, queue, key, digest| {
            KeyCheck::begin(queues, queue, key, Purpose::Lookup { pending: number, check: self.checks.len() });
            self.checks.push(KeyCheck {
                publish,
                filter,
                queue,
                digest,
                found: Vec::new(),
                rest: None,
                has_cancelled: false,
            });
            self.unanswered += 1;
        };
        let mut identity = MessageIdentity::of(&new.message);
        for &filter in &detours.filters {
            let key = flow.catalog.deduplication(filter).and_then(|deduplication| identity.key_for(deduplication));
            let Some(FilterKey { key, digest, is_in_memory }) = key else { continue };
            let queue = match filter {
                Destination::Queue(queue) if !is_in_memory => queue,
                _ => keys_for(flow.catalog, &mut flow.queues, filter),
            };
            ask(&mut flow.queues, Some(filter), queue, key, digest);
        }
        for &exchange in detours.cancels.iter().filter(|&&exchange| flow.catalog.get_exchange(exchange).is_some()) {
            let request = DelayRequest::parse(properties_of(&new.message).headers.unwrap_or_default());
            let id = request.ok().and_then(|request| request.cancels).expect("the router found it");
            // The schedule is made now, since a message that is ahead in the line may yet need it.
            let schedule = schedule_for(flow.catalog, &mut flow.queues, exchange);
            ask(&mut flow.queues, None, schedule, Key { kind: KeyKind::MessageId, bytes: id.into() }, key_digest(id));
        }
        if let Some(message) = identity.annotated() {
            new.message = message;
        }
    }

    fn ask_for_bodies(&mut self, flow: &mut Flow, number: u64) {
        let Origin::Commit { settlements, .. } = &self.origin else { return };
        let missing;
        (missing, self.awaited_bytes) = commit::missing_bodies(flow, settlements);
        for (key, seqs) in missing {
            flow.queues.open::<Work>(key).read(Purpose::Commit { pending: number }, Selection::Each(seqs), true);
            self.unanswered += 1;
        }
    }

    fn ask_for_rest(&mut self, flow: &mut Flow, added: &Added, number: u64) {
        for (index, check) in self.checks.iter_mut().enumerate() {
            let Some(rest) = check.rest.take().filter(|_| flow.queues.get(check.queue).is_some()) else { continue };
            match check.filter {
                Some(_) if check.is_duplicate(&flow.queues, added) => continue,
                Some(_) => check.found.clear(),
                None if check.found.len() < CANCELS_PER_BATCH_MAX => {}
                None => check.cancel_found(flow, &self.publishes[check.publish]),
            }
            flow.queues.open::<Body>(check.queue).read(Purpose::Lookup { pending: number, check: index }, rest, false);
            self.unanswered += 1;
        }
    }

    fn decide(mut self, flow: &mut Flow, added: &mut Added, sink: &dyn Sink) -> Option<(JobKey, Result<Published>)> {
        self.publishes.iter_mut().for_each(|routed| routed.refresh(flow.catalog));
        match self.origin {
            Origin::Client(client) => {
                flow.clients.end_pending(client);
                // Only a publisher that hears of it can be turned away for a look-up that failed.
                let receipts = flow.clients.receipts(client);
                let outcome = self.pass_only(flow, added, receipts == Some(Receipts::Confirms));
                let receipt = answer::client(flow, client, &self.publishes[0], outcome);
                if receipts.is_some() {
                    flow.clients.events.push(Event::Answered { client, receipt });
                }
            }
            Origin::Job(job) => {
                let outcome = self.pass_only(flow, added, true);
                return Some((job, answer::operator(flow, &self.publishes[0], outcome)));
            }
            Origin::Due { .. } => self.release(flow, added),
            Origin::Commit { client, ref mut settlements, bytes_left } => {
                let settlements = mem::take(settlements);
                self.failure =
                    self.failure.or_else(|| commit::check_dead_letters(flow, &settlements, bytes_left).err());
                self.commit(flow, added, sink, client, settlements);
            }
        }
        None
    }

    /// For one publish that is in no transaction.
    fn pass_only(&mut self, flow: &mut Flow, added: &mut Added, may_fail: bool) -> Outcome {
        match self.failure {
            Some(_) if may_fail => Outcome::LookupFailed,
            _ => pass(flow, added, &mut self.publishes[0], &mut self.checks, Cause::Publish),
        }
    }

    /// A delayed message has been confirmed, so it goes on even if it cannot be told from a duplicate.
    fn release(&mut self, flow: &mut Flow, added: &mut Added) {
        let Origin::Due { schedule, seq, ref by } = self.origin else { unreachable!("the caller has seen that") };
        if !flow.queues.still_holds(schedule, seq) {
            return;
        }
        let routed = &mut self.publishes[0];
        let (exit, is_kept) = match pass(flow, added, routed, &mut self.checks, Cause::Move) {
            Outcome::Unroutable => {
                flow.catalog.get_exchange(routed.exchange).inspect(|it| it.count_unroutable());
                flow.clients.count_in_vhost(routed.vhost, Traffic { drop_unroutable: 1, ..Traffic::default() });
                (Exit::Dropped(DropReason::Unroutable), losses::dead_end(flow, routed))
            }
            Outcome::Distributed(distribution) => {
                losses::refused(flow, &distribution.refused_by, Some(&routed.new.message));
                routed.targets.retain_queues(|queue| !distribution.refused_by.contains(&queue));
                (Exit::Moved, false)
            }
            Outcome::IdleCancel | Outcome::LookupFailed => (Exit::Moved, false),
        };
        if !is_kept {
            let story = match (exit, by.as_deref()) {
                (Exit::Dropped(reason), by) => Story::dropped(reason, by),
                (_, by) => Story::moved(if by.is_some() { "released" } else { "due" }, &routed.targets.queues, by),
            };
            history::record::one(
                flow,
                schedule,
                Leaving { seq, body_bytes: routed.new.body_bytes, deliveries: 0 },
                story,
            );
        }
        flow.queues.open::<Body>(schedule).take(seq, routed.new.body_bytes, exit);
    }

    fn commit(
        mut self,
        flow: &mut Flow,
        added: &mut Added,
        sink: &dyn Sink,
        client: ClientKey,
        settlements: Vec<Settlement>,
    ) {
        flow.clients.end_pending(client);
        if flow.clients.receipts(client).is_none() {
            return commit::abort(flow, settlements);
        }
        if let Err(refusal) = self.failure.map_or_else(|| commit::check_room(&flow.queues, &self.publishes, sink), Err)
        {
            commit::abort(flow, settlements);
            return flow.clients.events.push(Event::Committed { client, outcome: Err(refusal) });
        }
        let (mut returned, mut checks) = (Vec::new(), self.checks.as_mut_slice());
        for (index, routed) in self.publishes.iter_mut().enumerate() {
            let own =
                checks.split_off_mut(..checks.partition_point(|check| check.publish == index)).expect("within it");
            let outcome = pass(flow, added, routed, own, Cause::Commit);
            returned.extend(answer::client(flow, client, routed, outcome).returned);
        }
        commit::finish(flow, client, settlements, returned);
    }
}
