//! Publishing and getting messages from outside any channel.

use super::Caller;
use crate::access::Permission;
use crate::error::{Result, refusal, refuse};
use crate::queue::{Entry, Verdict};
use crate::screening::Origin;
use crate::{Engine, QueueKey, names};
use leveret_store::Message;
use leveret_wire::method::BasicPublish;
use std::task::Poll;

/// One fetch stops at either of these, since it holds its messages in memory and settles them in one turn.
const FETCH_COUNT_MAX: usize = 50_000;
const FETCH_BYTES_MAX: u64 = 32 << 20;
const FETCH_STEPS_MAX: usize = 512;

slotmap::new_key_type! { pub struct FetchKey; pub struct PublicationKey; }

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AckMode {
    /// Each message goes back to its place, flagged as redelivered. That never counts toward a delivery limit.
    PutBack,
    Acknowledge,
    /// Dead-letter or drop.
    Reject,
}

#[derive(Debug, Clone)]
pub struct Fetched {
    pub message: Message,
    pub redelivered: bool,
    /// How many were ready after it.
    pub message_count: u64,
}

pub(crate) struct Fetch {
    queue: QueueKey,
    wanted: usize,
    mode: AckMode,
    bytes: u64,
    taken: Vec<(Entry, Fetched)>,
}

impl Engine {
    /// `properties` are as in a content header. Call [`Engine::poll_publication`] after each turn until it is ready.
    pub fn begin_publication(
        &mut self,
        caller: &Caller,
        vhost: &str,
        (exchange, routing_key): (&str, &str),
        properties: &[u8],
        body: &[u8],
    ) -> Result<PublicationKey> {
        let actor = self.acting(caller, vhost)?;
        self.find_exchange(&actor, exchange)?;
        names::check_length("routing key", routing_key)?;
        if let Some(reason) = &self.alarm {
            refuse!(ResourceError, "publishers are blocked: {reason}");
        }
        if properties.len() > self.config.frame_max as usize {
            refuse!(PreconditionFailed, "the properties are larger than frame_max, {} bytes", self.config.frame_max);
        }
        let (exchange, routing_key) = (exchange.as_bytes(), routing_key.as_bytes());
        let publish = BasicPublish { exchange, routing_key, ..Default::default() };
        let routed = self.route_publish(&actor, None, publish, properties, body)?;
        let traffic = &mut self.vhosts[actor.vhost].past_traffic;
        traffic.publish += 1;
        traffic.return_unroutable += u64::from(routed.targets.is_empty() && !routed.needs_screening());
        let key = self.publications.insert(None);
        self.screen(Origin::Admin(key), vec![routed]);
        self.serve_urgent_queues();
        Ok(key)
    }

    /// Whether the message was routed. If not, it is in lost and found.
    pub fn poll_publication(&mut self, key: PublicationKey) -> Poll<Result<bool>> {
        let Some(outcome) = self.publications[key] else { return Poll::Pending };
        self.publications.remove(key);
        Poll::Ready(match outcome.refused {
            true => Err(refusal!(PreconditionFailed, "Unable to publish message. Check queue limits.")),
            false => Ok(!outcome.is_unroutable && !outcome.is_idle_cancel),
        })
    }

    /// Starts to take up to `count` messages. Call [`Engine::poll_fetch`] after each turn until it is ready.
    pub fn begin_fetch(
        &mut self,
        caller: &Caller,
        vhost: &str,
        name: &str,
        count: usize,
        mode: AckMode,
    ) -> Result<FetchKey> {
        let actor = self.acting(caller, vhost)?;
        actor.authorize(Permission::Read, actor.queue(name))?;
        let queue = self.find_queue(&actor, name)?;
        self.touch_queue(queue);
        Ok(self.fetches.insert(Fetch { queue, wanted: count.min(FETCH_COUNT_MAX), mode, bytes: 0, taken: Vec::new() }))
    }

    pub fn poll_fetch(&mut self, key: FetchKey) -> Poll<Result<Vec<Fetched>>> {
        let outcome = std::task::ready!(self.continue_fetch(key));
        let Fetch { queue, mode, taken, .. } = self.fetches.remove(key).expect("a fetch ends once");
        let verdict = match mode {
            AckMode::Acknowledge if outcome.is_ok() => Verdict::Acknowledge,
            AckMode::Reject if outcome.is_ok() => Verdict::Reject,
            _ => Verdict::PutBack,
        };
        let (entries, fetched): (Vec<_>, _) = taken.into_iter().unzip();
        entries.into_iter().for_each(|entry| self.settle(queue, entry, verdict));
        self.serve_urgent_queues();
        Poll::Ready(outcome.map(|()| fetched))
    }

    fn continue_fetch(&mut self, key: FetchKey) -> Poll<Result<()>> {
        let queue_key = self.fetches[key].queue;
        for _ in 0..FETCH_STEPS_MAX {
            let fetch = &self.fetches[key];
            let is_full = fetch.taken.len() >= fetch.wanted || fetch.bytes >= FETCH_BYTES_MAX;
            if is_full || self.stopping || !self.queues.contains_key(queue_key) {
                return Poll::Ready(Ok(()));
            }
            let Some(head) = self.head_for_get(queue_key)? else { return Poll::Pending };
            let Some(head) = head else { return Poll::Ready(Ok(())) };
            let (queue, fetch) = (&mut self.queues[queue_key], &mut self.fetches[key]);
            let (entry, redelivered) = queue.check_out(head);
            queue.traffic.count_delivery(false, fetch.mode == AckMode::Acknowledge, redelivered);
            let message = Message::clone(entry.message.as_ref().expect("the head is in memory"));
            fetch.bytes += message.footprint();
            fetch.taken.push((entry, Fetched { message, redelivered, message_count: queue.depth() }));
            self.agenda.add(queue_key, queue);
        }
        // The queue is on the agenda, so the next turn comes at once.
        Poll::Pending
    }
}
