//! Transactions: publishes and answers that a session holds back, and that then go into one batch.

use crate::access::principal::Principal;
use crate::batch::budget::Use;
use crate::batch::disk::{DiskRoom, Fit};
use crate::catalog::state::Catalog;
use crate::config::BrokerConfig;
use crate::flow::context::Flow;
use crate::flow::dead_letter;
use crate::flow::events::{Commit, Event};
use crate::flow::route::Routed;
use crate::flow::settle::{self, Answerer, Verdict};
use crate::keys::{ClientKey, Map, QueueKey};
use crate::queues::delivery::Sink;
use crate::queues::entry::Lease;
use crate::queues::table::Queues;
use crate::queues::work::departures::Timing;
use crate::queues::work::state::{Load, Work};
use crate::refusal::{Result, refuse};
use crate::settings::retry::Requeue;
use leveret_codec::Message;
use leveret_store::{DropReason, Seq};
use std::iter;

/// What each further queue adds to a commit: a record, and a slot here and in the store.
const COPY_BYTES: u64 = 128;
/// What a message that is moved takes beside its properties and body: its names, its records, and an `x-death` header.
const MOVE_BYTES: u64 = 512;
/// What each look-up of a key takes: its read and page, and the key in the store's index.
pub(super) const LOOKUP_BYTES: u64 = 768;

pub(crate) struct Settlement {
    pub lease: Lease,
    pub verdict: Verdict,
    /// What the message takes if it has to be read back and moved, which an acknowledged one never has.
    message_bytes: u64,
}

#[derive(Default)]
pub struct Transaction {
    /// Routed when they were published, as in RabbitMQ.
    publishes: Vec<Routed>,
    settlements: Vec<Settlement>,
    bytes: u64,
    may_come_back: bool,
}

impl Transaction {
    /// After a refusal the transaction is over its limit, and must be rolled back.
    pub fn add_publish(&mut self, routed: Routed, config: &BrokerConfig) -> Result<()> {
        let copies = (routed.targets.queues.len() + routed.targets.schedules().len()).saturating_sub(1) as u64;
        let lookups = routed.targets.detours.as_ref().map_or(0, |it| it.filters.len() + it.cancels.len()) as u64;
        let bytes = routed.footprint() + copies * COPY_BYTES + lookups * LOOKUP_BYTES;
        self.may_come_back |= routed.targets.may_come_back(routed.is_mandatory);
        self.publishes.push(routed);
        self.grow(bytes, config)
    }

    /// As [`Self::add_publish`]. Unless the message is acknowledged, the commit may have to read it back and move it.
    pub fn add_settlement(
        &mut self,
        lease: Lease,
        properties_bytes: u32,
        verdict: Verdict,
        config: &BrokerConfig,
    ) -> Result<()> {
        let message_bytes = MOVE_BYTES + u64::from(properties_bytes) + u64::from(lease.body_bytes());
        let message_bytes = if verdict == Verdict::Acknowledge { 0 } else { message_bytes };
        self.settlements.push(Settlement { lease, verdict, message_bytes });
        self.grow(size_of::<Settlement>() as u64 + message_bytes, config)
    }

    /// The memory that the transaction holds, or will need when it commits.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Whether one of its publishes could end as a return or as a direct reply.
    pub fn may_come_back(&self) -> bool {
        self.may_come_back
    }

    pub fn publish_count(&self) -> usize {
        self.publishes.len()
    }

    /// In the order in which they were added.
    pub fn leases(&self) -> impl ExactSizeIterator<Item = &Lease> {
        self.settlements.iter().map(|settlement| &settlement.lease)
    }

    /// Forgets the publishes, and returns the leases in the order in which they were added.
    pub fn roll_back(self) -> impl ExactSizeIterator<Item = Lease> {
        self.settlements.into_iter().map(|settlement| settlement.lease)
    }

    /// Whether `who` could have made each of the publishes.
    pub(crate) fn is_allowed(&self, catalog: &Catalog, who: &Principal) -> bool {
        self.publishes.iter().all(|Routed { exchange, new, .. }| {
            catalog.get_exchange(*exchange).is_none_or(|exchange| who.may_publish(&exchange.definition, &new.message))
        })
    }

    pub(crate) fn into_parts(self) -> (Vec<Routed>, Vec<Settlement>) {
        (self.publishes, self.settlements)
    }

    fn grow(&mut self, bytes: u64, &BrokerConfig { transaction_bytes_max: max, .. }: &BrokerConfig) -> Result<()> {
        self.bytes += bytes;
        if self.bytes > max {
            refuse!(PreconditionFailed, "transaction is larger than the limit of {max} bytes");
        }
        Ok(())
    }
}

/// Whether a commit may begin, behind others that wait for `awaited_bytes` of messages to be read back.
pub(crate) fn admits(flow: &mut Flow, transaction: &Transaction, awaited_bytes: u64) -> Result<bool> {
    let (mut read_bytes, mut moved_bytes) = (0, 0);
    for settlement @ Settlement { lease, verdict, message_bytes } in &transaction.settlements {
        let Some(settings) = flow.queues.body::<Work>(lease.queue()).map(Work::settings) else { continue };
        // Lost and found is not counted, since it keeps only what the disk has room for.
        let is_move = match verdict {
            Verdict::Requeue(_) if !lease.is_last_allowed(settings) => settings.retry.is_some(),
            _ => settings.dead_letter.is_some(),
        };
        moved_bytes += if is_move { *message_bytes } else { 0 };
        read_bytes += if needs_body(flow, settlement) { *message_bytes } else { 0 };
    }
    let batch = &flow.queues.batch;
    let ahead = batch.records.pipeline_bytes() + awaited_bytes;
    if read_bytes > 0 && ahead >= 2 * batch.budget.limit(Use::Pipeline) {
        return Ok(false);
    }
    let bytes = moved_bytes + transaction.publishes.iter().map(|it| it.new.message.footprint()).sum::<u64>();
    match batch.disk().fit(bytes, ahead) {
        Fit::No if bytes > 0 => refuse!(
            PreconditionFailed,
            "no disk space for a transaction of {bytes} bytes: it needs {} bytes to be free, and {} are",
            DiskRoom::needed_for(bytes),
            batch.disk().free_bytes.saturating_sub(batch.disk().owed_bytes + 2 * ahead)
        ),
        fit => Ok(bytes == 0 || fit == Fit::Now),
    }
}

/// A dead letter or a retry belongs in its transaction's batch, so a commit needs such bodies first.
fn needs_body(flow: &mut Flow, Settlement { lease, verdict, .. }: &Settlement) -> bool {
    let queue = flow.queues.try_open::<Work>(lease.queue()).filter(|_| *verdict != Verdict::Acknowledge);
    queue.is_some_and(|queue| queue.needs_dead_bodies() || queue.settings().retry.is_some())
}

/// The messages that a commit must have read back, by queue, and about their size.
pub(super) fn missing_bodies(flow: &mut Flow, settlements: &[Settlement]) -> (Map<QueueKey, Vec<Seq>>, u64) {
    let (mut missing, mut bytes) = (Map::<QueueKey, Vec<Seq>>::default(), 0);
    for settlement in settlements {
        if let Some(seq) = settlement.lease.missing_body().filter(|_| needs_body(flow, settlement)) {
            missing.entry(settlement.lease.queue()).or_default().push(seq);
            bytes += settlement.message_bytes;
        }
    }
    (missing, bytes)
}

/// The text of the refusal is RabbitMQ's, but here no part of the transaction takes effect.
pub(super) fn check_room(queues: &Queues, publishes: &[Routed], sink: &dyn Sink) -> Result<()> {
    struct Demand {
        /// How many more messages the queue's subscribers would take as they come, so that those need no room.
        credit: u64,
        load: Load,
    }
    let mut demands: Map<QueueKey, Demand> = Map::default();
    for Routed { new, targets, .. } in publishes {
        for &key in &*targets.queues {
            // A stream turns nothing away.
            let Some(queue) = queues.body::<Work>(key) else { continue };
            let demand = demands
                .entry(key)
                .or_insert_with(|| Demand { credit: queue.spare_credit(key, sink), load: Load::default() });
            if queue.refuses(demand.load, new.body_bytes) {
                refuse!(PreconditionFailed, "partial tx completion");
            }
            match demand.credit.checked_sub(1) {
                Some(rest) => demand.credit = rest,
                None => demand.load.add(new.body_bytes),
            }
        }
    }
    Ok(())
}

/// Refuses a commit whose dead letters would make more copies than fit in `bytes_left`. How many they make is known only
/// now that their messages have been read.
pub(super) fn check_dead_letters(flow: &Flow, settlements: &[Settlement], bytes_left: u64) -> Result<()> {
    let copies_max = bytes_left / COPY_BYTES;
    let mut copies = 0;
    for Settlement { lease, verdict, .. } in settlements {
        let Some(queue) = flow.queues.body::<Work>(lease.queue()) else { continue };
        let reason = match verdict {
            Verdict::Reject => DropReason::Rejected,
            Verdict::Requeue(_) if lease.is_last_allowed(queue.settings()) => DropReason::DeliveryLimit,
            _ => continue,
        };
        let width = lease.message().map_or(0, |it| dead_letter::width(flow, lease.queue(), it, reason));
        copies += width.saturating_sub(1) as u64;
        if copies > copies_max {
            refuse!(
                PreconditionFailed,
                "transaction is too large: its dead letters make over {copies_max} further copies"
            );
        }
    }
    Ok(())
}

/// Ends a transaction whose publishes have been distributed.
pub(super) fn finish(flow: &mut Flow, client: ClientKey, settlements: Vec<Settlement>, returned: Vec<Message>) {
    for Settlement { lease, verdict, .. } in settlements {
        settle::run(flow, Answerer::Client(client), verdict, iter::once(lease), Timing::AtOnce);
    }
    let safe_at = flow.queues.batch.records.durable_ticket();
    flow.clients.events.push(Event::Committed { client, outcome: Ok(Commit { returned, safe_at }) });
}

/// Requeues the leases of a transaction that cannot be carried out.
pub(super) fn abort(flow: &mut Flow, settlements: Vec<Settlement>) {
    let leases = settlements.into_iter().map(|settlement| settlement.lease);
    settle::run(flow, Answerer::Nobody, Verdict::Requeue(Requeue::Failed), leases, Timing::InOrder);
}
