//! Where messages are held, for those who want to visit them.

use super::{Caller, Source};
use crate::access::Permission;
use crate::definition::Contents;
use crate::error::{Result, refuse};
use crate::queue::{Queue, WAITING_LANE};
use crate::{Engine, QueueKey, delay};
use leveret_store::{DropReason, QueueId, Selection, Seq};

/// What one source has lost for one reason.
#[derive(Debug, Clone)]
pub struct BinInfo {
    pub holder: QueueKey,
    pub id: QueueId,
    pub source: Source,
    pub reason: DropReason,
    pub kept: u64,
    pub total: u64,
    /// The caller may see only some routing keys here, so perhaps not all that is kept.
    pub is_partial: bool,
    /// Microseconds since the Unix epoch.
    pub last_at: u64,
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

    pub fn holder_named(&self, caller: &Caller, vhost: &str, name: &str) -> Result<(QueueKey, QueueId)> {
        let actor = self.acting(caller, vhost)?;
        actor.authorize(Permission::Read, actor.queue(name))?;
        let key = self.find_queue(&actor, name)?;
        Ok((key, self.queues[key].id))
    }

    /// All in a virtual host that hold a message, but for exclusive queues. A visit finds out whether the caller may read one.
    pub fn holders(&self, caller: &Caller, vhost: &str) -> Result<Vec<QueueKey>> {
        let vhost = self.acting(caller, vhost)?.vhost;
        let has_messages = |queue: &Queue| {
            queue.owner.is_none()
                && queue.contents != Some(Contents::DeduplicationKeys)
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
            let (kept, total, is_partial) = (waiting.count, books.entered, actor.sees_by_key(&source));
            Some(BinInfo { holder, id: *id, source, reason, kept, total, is_partial, last_at })
        };
        Ok(self.vhosts[actor.vhost].bins.values().flatten().filter_map(describe).collect())
    }

    /// Discards all that a bin keeps, and returns how much that was.
    pub fn discard_bin(&mut self, caller: &Caller, holder: QueueKey) -> Result<u64> {
        if !self.lost.bins.contains_key(&holder) {
            return Ok(0);
        }
        let (actor, source) = (self.visitor(caller, holder)?, self.source_of(holder));
        if actor.sees_by_key(&source) {
            refuse!(AccessRefused, "user '{}' may read only part of {}", actor.user, actor.resource(&source));
        }
        Ok(self.empty_bin(holder))
    }

    /// The number that the holder's next message will have, and selections that cover what can be sent on from it.
    pub fn contents_of(&self, holder: QueueKey, bytes: u64) -> (u64, Vec<Selection>) {
        let Some(queue) = self.queues.get(holder) else { return (0, Vec::new()) };
        let lanes = queue.ready.lanes().iter().map(|lane| lane.priority);
        let lanes = lanes.chain(self.lost.bins.contains_key(&holder).then_some(WAITING_LANE));
        (queue.ready.next_number, lanes.map(|lane| Selection::From { first: Seq::new(lane, 0), bytes }).collect())
    }
}
