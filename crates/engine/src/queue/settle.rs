//! What becomes of a message that was with a consumer.

use super::{Entry, Fate, Requeue};
use crate::{Engine, QueueKey};
use leveret_store::{DropReason, Exit, Record};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Acknowledge,
    Requeue(Requeue),
    Reject,
    /// Back to its place, as if it had only been looked at.
    PutBack,
}

impl Engine {
    /// If the queue has been deleted, the message went with it, and nothing is left to do.
    #[inline]
    pub(crate) fn settle(&mut self, key: QueueKey, entry: Entry, verdict: Verdict) {
        let Some(queue) = self.queues.get_mut(key) else { return };
        queue.unacked -= 1;
        queue.unacked_bytes -= u64::from(entry.body_bytes);
        match verdict {
            Verdict::Acknowledge => self.leave(key, (&entry).into(), Exit::Acknowledged),
            Verdict::Reject => self.discard(key, entry, DropReason::Rejected),
            Verdict::Requeue(how) => self.requeue(key, entry, how),
            Verdict::PutBack => self.make_ready_again(key, entry, true),
        }
    }

    fn requeue(&mut self, key: QueueKey, mut entry: Entry, how: Requeue) {
        let queue = &mut self.queues[key];
        // A broker that stops is no failure of the message.
        if queue.settings.counts_requeues() && !self.stopping {
            entry.requeues = entry.requeues.saturating_add(1);
            self.log.push(queue.id, Record::Requeued { queue: queue.id, seq: entry.seq, count: entry.requeues });
            if queue.settings.delivery_limit.is_some_and(|limit| entry.requeues > limit) {
                return self.discard(key, entry, DropReason::DeliveryLimit);
            }
            if let Some(wait_us) = queue.settings.retry.as_ref().and_then(|retry| retry.wait_us(how, entry.requeues))
                && !entry.has_expired(self.now.wall_us)
            {
                return self.send_off(key, entry, Fate::Wait { until: self.now.wall_us + wait_us });
            }
        }
        queue.loop_watch.note_requeue(entry.seq, self.now.monotonic_us);
        let has_delivery_limit = queue.settings.delivery_limit.is_some();
        self.make_ready_again(key, entry, has_delivery_limit);
    }

    fn make_ready_again(&mut self, key: QueueKey, entry: Entry, goes_first: bool) {
        if entry.has_expired(self.now.wall_us) && !self.stopping {
            return self.discard(key, entry, DropReason::Expired);
        }
        let queue = &mut self.queues[key];
        queue.expiry.add(entry.expires_at, entry.seq);
        queue.ready.requeue(entry, goes_first);
        self.agenda.add(key, queue);
    }
}
