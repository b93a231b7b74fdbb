//! Where messages are held, for those who want to visit them.

use super::{Caller, Source};
use crate::access::Permission;
use crate::definition::Contents;
use crate::error::{Result, refuse};
use crate::queue::{Queue, RETRIED_LANE, Turn, WAITING_LANE, lane_rank};
use crate::{Engine, QueueKey, delay};
use leveret_store::{DropReason, Mark, QueueId, Selection, Seq};

/// Where a message stands in a list. Lower comes first.
pub type Place = [u64; 3];

/// The first number of a place in the order of delivery.
const UNACKED: u64 = 0;
const RETRIED: u64 = 1;
const READY: u64 = 2;
const RETRYING: u64 = 3;
/// Bounds a page of scattered messages, whose headers may be large.
const EACH_COUNT_MAX: usize = 16;

/// What one source has lost for one reason.
#[derive(Debug, Clone)]
pub struct BinInfo {
    pub holder: QueueKey,
    pub id: QueueId,
    pub source: Source,
    pub reason: DropReason,
    pub kept: u64,
    pub total: u64,
    /// Microseconds since the Unix epoch.
    pub last_at: u64,
}

impl Queue {
    fn ready_place(&self, seq: Seq) -> Place {
        match self.ready.turn(seq) {
            Turn::Retried(number) => [RETRIED, number, u64::MAX],
            Turn::Later(rank, returns) => [READY, rank, returns],
        }
    }

    pub(super) fn delivery_place(&self, seq: Seq, due_at: u64, is_unacked: bool) -> Place {
        match seq.lane() {
            WAITING_LANE => [RETRYING, due_at, seq.number()],
            lane if is_unacked => [UNACKED, lane_rank(lane, seq.number()), u64::MAX],
            _ => self.ready_place(seq),
        }
    }
}

impl Engine {
    /// What holds an exchange's delayed messages. `None` if it has never had one.
    pub fn schedule_of(&self, caller: &Caller, vhost: &str, name: &str) -> Result<Option<QueueKey>> {
        let actor = self.acting(caller, vhost)?;
        actor.authorize(Permission::Read, actor.exchange(name))?;
        let exchange = &self.exchanges[self.find_exchange(&actor, name)?];
        if !exchange.is_delayed {
            refuse!(PreconditionFailed, "{} is not of type {}", actor.exchange(name), delay::EXCHANGE_KIND);
        }
        Ok(exchange.annexes.delayed)
    }

    /// Even another connection's exclusive queue can be visited.
    pub fn holder_named(&self, caller: &Caller, vhost: &str, name: &str) -> Result<(QueueKey, QueueId)> {
        let actor = self.acting(caller, vhost)?;
        actor.authorize(Permission::Read, actor.queue(name))?;
        let key = self.queue_key(vhost, name).ok_or_else(|| actor.queue(name).not_found())?;
        Ok((key, self.queues[key].id))
    }

    /// All in a virtual host that hold a message. A visit finds out whether the caller may read one.
    pub fn holders(&self, caller: &Caller, vhost: &str) -> Result<Vec<QueueKey>> {
        let vhost = self.acting(caller, vhost)?.vhost;
        let has_messages = |queue: &Queue| {
            queue.contents != Some(Contents::DeduplicationKeys)
                && queue.ready.count + queue.unacked + queue.waiting.count + queue.dying.len() as u64 > 0
        };
        Ok(self
            .queues
            .iter()
            .filter(|(_, queue)| queue.vhost == vhost && has_messages(queue))
            .map(|(key, _)| key)
            .collect())
    }

    /// Those whose source the caller may read.
    pub fn bins(&self, caller: &Caller, vhost: &str) -> Result<Vec<BinInfo>> {
        let actor = self.acting(caller, vhost)?;
        let describe = |&holder: &QueueKey| {
            let (bin, Queue { id, waiting, books, .. }) = (&self.lost.bins[&holder], &self.queues[holder]);
            actor.authorize(Permission::Read, actor.resource(&bin.source)).ok()?;
            let (source, reason, last_at) = (bin.source.clone(), bin.reason, bin.last_at);
            Some(BinInfo { holder, id: *id, source, reason, kept: waiting.count, total: books.entered, last_at })
        };
        Ok(self.vhosts[actor.vhost].bins.values().flatten().filter_map(describe).collect())
    }

    /// Discards all that a bin keeps, and returns how much that was.
    pub fn discard_bin(&mut self, caller: &Caller, holder: QueueKey) -> Result<u64> {
        if !self.lost.bins.contains_key(&holder) {
            return Ok(0);
        }
        self.visitor(caller, holder)?;
        Ok(self.empty_bin(holder))
    }

    /// The number that the holder's next message will have, and selections that cover what can be sent on from it.
    pub fn contents_of(&self, holder: QueueKey, bytes: u64) -> (u64, Vec<Selection>) {
        let Some(queue) = self.queues.get(holder) else { return (0, Vec::new()) };
        let lanes = queue.ready.lanes().iter().map(|lane| lane.priority);
        let lanes = lanes.chain(self.lost.bins.contains_key(&holder).then_some(WAITING_LANE));
        (queue.ready.next_number, lanes.map(|lane| Selection::From { first: Seq::new(lane, 0), bytes }).collect())
    }

    /// Selections among which are the `count` messages that follow `after` in a queue's order of delivery.
    pub fn delivery_order(&self, holder: QueueKey, after: Place, count: usize, bytes: u64) -> Vec<Selection> {
        let Some(queue) = self.queues.get(holder) else { return Vec::new() };
        let [group, value, number] = after;
        let from = if group == RETRYING { Mark { value, number } } else { Mark::default() };
        let requeued = queue.ready.requeued().skip_while(|&seq| queue.ready_place(seq) <= after).take(count);
        let mut selections = vec![Selection::Due { lanes: WAITING_LANE..=WAITING_LANE, from, until: u64::MAX, bytes }];
        selections.extend(Vec::from_iter(requeued).chunks(EACH_COUNT_MAX).map(|seqs| Selection::Each(seqs.into())));
        let has_unacked = queue.unacked > 0 || !queue.dying.is_empty();
        for lane in queue.ready.lanes() {
            // Where the lane's part of a group goes on, unless the list is past it.
            let resume = |own_group| {
                let rank = if group == own_group { value.saturating_sub(lane_rank(lane.priority, 0)) } else { 0 };
                (group <= own_group && Seq::from_bits(rank).lane() == 0).then_some(rank)
            };
            let passed = resume(if lane.priority == RETRIED_LANE { RETRIED } else { READY });
            let ready = lane.first_number().zip(passed).map(|(first, passed)| first.max(passed));
            let first = resume(UNACKED).filter(|_| has_unacked).into_iter().chain(ready).min();
            selections.extend(first.map(|first| Selection::From { first: Seq::new(lane.priority, first), bytes }));
        }
        selections
    }
}
