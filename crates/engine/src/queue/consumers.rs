//! A queue's consumers, and whose turn it is.

use super::Queue;
use crate::definition::{Contents, QueueKind};
use crate::{ChannelKey, ConsumerKey, Engine, QueueKey};
use leveret_wire::TableBuf;
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

pub(crate) struct Consumer {
    pub tag: Box<str>,
    pub channel: ChannelKey,
    pub queue: QueueKey,
    pub no_ack: bool,
    pub exclusive: bool,
    pub priority: i64,
    /// 0 for no limit.
    pub prefetch: u16,
    /// Whether its channel's shared prefetch limits it too. A quorum queue's consumers ignore that.
    pub shares_prefetch: bool,
    pub unacked: u32,
    pub own_timeout_us: Option<u64>,
    pub arguments: TableBuf,
    /// Why it is not among its queue's available consumers.
    pub wait: Option<Wait>,
    /// Its queue gives it this.
    pub claim: Claim,
}

/// The lowest is the first to become a single active consumer: by priority on a quorum queue, and then by age.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Claim {
    rank: Reverse<i64>,
    arrival: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    /// For an acknowledgement of its own.
    Prefetch,
    /// For an acknowledgement on its channel, which lists it.
    Channel,
    /// For its connection to send what it has, which lists it.
    Socket,
    /// To become the single active consumer.
    Election,
}

#[derive(Default)]
pub(crate) struct Consumers {
    all: BTreeMap<Claim, ConsumerKey>,
    arrivals: u64,
    /// Those not known to be full or gone: by priority, then longest without a message first.
    available: VecDeque<(i64, ConsumerKey)>,
    pub single_active: Option<ConsumerKey>,
}

impl Consumers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = ConsumerKey> + Clone {
        self.all.values().copied()
    }

    #[inline]
    pub fn any_available(&self) -> bool {
        !self.available.is_empty()
    }

    #[inline]
    fn line_up(&mut self, key: ConsumerKey, priority: i64) {
        if self.available.back().is_none_or(|&(last, _)| last >= priority) {
            self.available.push_back((priority, key));
        } else {
            self.available.insert(self.available.partition_point(|&(other, _)| other >= priority), (priority, key));
        }
    }

    /// The first in line has had a message.
    #[inline]
    pub(super) fn rotate(&mut self) {
        if self.available.len() > 1
            && let Some((priority, key)) = self.available.pop_front()
        {
            self.line_up(key, priority);
        }
    }
}

impl Engine {
    pub(crate) fn add_consumer(&mut self, consumer: Consumer) -> ConsumerKey {
        let queue = consumer.queue;
        let rank = if self.queues[queue].definition.kind == QueueKind::Quorum { consumer.priority } else { 0 };
        let consumers = &mut self.queues[queue].consumers;
        consumers.arrivals += 1;
        let claim = Claim { rank: Reverse(rank), arrival: consumers.arrivals };
        let key = self.consumers.insert(Consumer { wait: Some(Wait::Election), claim, ..consumer });
        consumers.all.insert(claim, key);
        if self.queues[queue].settings.single_active_consumer {
            self.elect(queue);
        } else {
            self.wake(key, Wait::Election);
        }
        key
    }

    /// Its unacknowledged messages stay with its channel.
    pub(crate) fn remove_consumer(&mut self, key: ConsumerKey) {
        let Some(Consumer { queue: queue_key, claim, .. }) = self.consumers.remove(key) else { return };
        let queue = &mut self.queues[queue_key];
        queue.consumers.all.remove(&claim);
        // The line is not searched each time, or closing a crowd would take quadratic time.
        let Consumers { all, available, .. } = &mut queue.consumers;
        if available.len() > 2 * all.len() {
            available.retain(|&(_, other)| self.consumers.contains_key(other));
        }
        while available.front().is_some_and(|&(_, first)| !self.consumers.contains_key(first)) {
            available.pop_front();
        }
        queue.consumers.single_active.take_if(|active| *active == key);
        // A broker that stops is not the application letting go of its queue.
        if queue.consumers.is_empty() && queue.definition.auto_delete && !self.stopping {
            return self.abandon_queue(queue_key, Contents::AutoDeleted);
        }
        if queue.settings.single_active_consumer {
            self.elect(queue_key);
        }
        self.touch_queue(queue_key);
    }

    /// For a queue that is being deleted.
    pub(crate) fn cancel_consumers_of(&mut self, queue: QueueKey) {
        for key in std::mem::take(&mut self.queues[queue].consumers).all.into_values() {
            let consumer = self.consumers.remove(key).expect("a queue lists only live consumers");
            self.channels[consumer.channel].forget_consumer(&consumer.tag);
            self.agenda.cancelled.push((consumer.channel, consumer.tag));
        }
    }

    /// Puts a consumer back in line, if it is still there and `reason` is what it waits for.
    #[inline]
    pub(crate) fn wake(&mut self, key: ConsumerKey, reason: Wait) {
        let Some(consumer) = self.consumers.get_mut(key).filter(|consumer| consumer.wait == Some(reason)) else {
            return;
        };
        consumer.wait = None;
        let queue = &mut self.queues[consumer.queue];
        queue.consumers.line_up(key, consumer.priority);
        self.agenda.add(consumer.queue, queue);
    }

    /// Wakes those that shared a limit. Whoever went first last time goes last, so that none is starved.
    pub(crate) fn wake_all(&mut self, waiting: Vec<ConsumerKey>, reason: Wait) {
        let Some((&first, rest)) = waiting.split_first() else { return };
        rest.iter().copied().chain([first]).for_each(|key| self.wake(key, reason));
    }

    /// The consumer that the next message should go to. Those found to be full step out of line.
    #[inline]
    pub(super) fn next_consumer(&mut self, queue: QueueKey, is_last_chance: bool) -> Option<ConsumerKey> {
        let Queue { consumers: Consumers { available, .. }, settings, .. } = &mut self.queues[queue];
        while let Some(&(_, key)) = available.front() {
            let Some(consumer) = self.consumers.get_mut(key) else {
                available.pop_front();
                continue;
            };
            let channel = &mut self.channels[consumer.channel];
            let connection = &mut self.connections[channel.connection];
            consumer.wait = if consumer.prefetch != 0 && consumer.unacked >= consumer.prefetch.into() {
                Some(Wait::Prefetch)
            } else if !consumer.no_ack && channel.room(consumer.shares_prefetch) == 0 {
                channel.waiting.push(key);
                Some(Wait::Channel)
            } else if connection.output.is_full()
                && !((is_last_chance || settings.is_shallow()) && connection.output.takes_perishables())
            {
                connection.waiting.push(key);
                Some(Wait::Socket)
            } else {
                return Some(key);
            };
            available.pop_front();
        }
        None
    }

    /// How many messages the consumers that wait at an empty queue would take with no acknowledgement.
    pub(crate) fn credit(&self, key: QueueKey) -> u64 {
        let queue = &self.queues[key];
        let waiting = queue.consumers.available.iter().filter_map(|&(_, key)| self.consumers.get(key));
        let credit = |consumer: &Consumer| {
            let channel = &self.channels[consumer.channel];
            let own = if consumer.prefetch == 0 { u32::MAX } else { consumer.prefetch.into() };
            let shared = if consumer.no_ack { u32::MAX } else { channel.room(consumer.shares_prefetch) };
            let is_reading = !self.connections[channel.connection].output.is_full();
            u64::from(own.saturating_sub(consumer.unacked).min(shared)) * u64::from(is_reading)
        };
        if queue.ready.count == 0 { waiting.map(credit).sum() } else { 0 }
    }

    /// Picks the single active consumer. On a quorum queue a higher priority takes over, once the active consumer
    /// has settled all that it holds.
    pub(crate) fn elect(&mut self, key: QueueKey) {
        let queue = &mut self.queues[key];
        let Some((claim, &(mut best))) = queue.consumers.all.first_key_value() else { return };
        if let Some(active) = queue.consumers.single_active {
            if self.consumers[active].claim.rank <= claim.rank {
                best = active;
            } else {
                queue.consumers.available.clear();
                self.consumers[active].wait = Some(Wait::Election);
                if self.consumers[active].unacked > 0 {
                    return;
                }
            }
        }
        queue.consumers.single_active = Some(best);
        self.wake(best, Wait::Election);
    }
}
