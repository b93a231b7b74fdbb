//! The queues that are stuck or growing, as the last round of sampling found them.

use super::counts::SampledCounts;
use super::history::{RateHistory, Sampled};
use leveret_api::Trouble;
use leveret_broker::QueueKey;
use leveret_broker::inspect::{QueueActivity, Reliance};
use schemars::JsonSchema;
use serde::Deserialize;
use std::cmp::Reverse;

/// How many queues of each kind are named.
const NAMED_MAX: usize = 5;
/// A queue is stuck if no message has been settled in this long.
const STUCK_SECONDS: u64 = 60;
/// A queue is growing if it has gained ready messages in each of the last two spans of this length.
pub const GROWTH_SECONDS: u64 = 15;
/// It must also have gained this many over both.
const GROWTH_MIN: u64 = 10;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Concern {
    Stuck,
    Growing,
}

#[derive(Clone, Copy)]
pub struct Troubled {
    pub queue: QueueKey,
    pub trouble: Trouble,
    pub messages: u64,
    /// In the last half minute.
    pub gained: u64,
}

/// The queues of one kind, and the worst of them.
#[derive(Clone, Default)]
pub struct Shortlist {
    pub all: Vec<QueueKey>,
    pub worst: Vec<Troubled>,
}

#[derive(Clone, Default)]
pub struct Attention {
    pub stuck: Shortlist,
    pub growing: Shortlist,
}

impl Shortlist {
    fn add(&mut self, all: &[QueueKey], queues: &[Troubled]) {
        self.all.extend(all);
        self.worst.extend(queues);
        self.worst.sort_by_key(|it| Reverse(if it.trouble == Trouble::Growing { it.gained } else { it.messages }));
        self.worst.truncate(NAMED_MAX);
    }
}

/// One of the queue's counts, as it was `age` seconds before `at`.
fn earlier<C: SampledCounts>(history: &RateHistory, queue: QueueKey, counts: &C, name: &str, at: u64, age: u64) -> u64 {
    let index = counts.counts().position(|(own, _)| own == name).expect("it is one of the counts");
    history.sums(&[Sampled::Queue(queue)], C::MEASURE, &[at.saturating_sub(age)])[0][index]
}

impl Attention {
    pub fn add(&mut self, Self { stuck, growing }: &Self) {
        self.stuck.add(&stuck.all, &stuck.worst);
        self.growing.add(&growing.all, &growing.worst);
    }

    /// For a queue that the round at `at` has recorded.
    pub fn consider(&mut self, history: &RateHistory, at: u64, queue: QueueKey, activity: QueueActivity) {
        let QueueActivity { depth, traffic, reliance: Some(reliance) } = activity else { return };
        let messages = depth.messages();
        if messages == 0 {
            return;
        }
        let was = |name, age| earlier(history, queue, &depth, name, at, age);
        let [middle, first] = [1, 2].map(|n| was("messages_ready", n * GROWTH_SECONDS));
        let gained = depth.ready.saturating_sub(first);
        let troubled = |trouble| [Troubled { queue, trouble, messages, gained }];
        if first < middle && middle < depth.ready && gained >= GROWTH_MIN {
            self.growing.add(&[queue], &troubled(Trouble::Growing));
        }
        let mut settled = traffic.named().filter(|(name, _)| ["ack", "deliver_no_ack", "get_no_ack"].contains(name));
        let is_still = settled.all(|(name, count)| count == earlier(history, queue, &traffic, name, at, STUCK_SECONDS));
        let is_retrying = depth.retrying.min(was("messages_retrying", STUCK_SECONDS)) > depth.unacknowledged;
        let trouble = match reliance {
            Reliance::Resuming => Trouble::Paused,
            Reliance::Subscribing if is_still => Trouble::NoConsumer,
            Reliance::Consuming { .. } if is_still && is_retrying => Trouble::OnlyRetries,
            Reliance::Consuming { oldest_age_us } if is_still && oldest_age_us / 1_000_000 >= STUCK_SECONDS => {
                Trouble::NoAcknowledgement
            }
            _ => return,
        };
        self.stuck.add(&[queue], &troubled(trouble));
    }
}
