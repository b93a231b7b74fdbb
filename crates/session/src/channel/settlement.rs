//! One answer to more deliveries than a turn can settle. The rest follow in later turns, even if the channel has gone.

use crate::channel::unacked::Unacked;
use leveret_broker::{Broker, Charge, ClientKey, QueueKey, Use, Verdict, steps};

/// Acknowledging this many deliveries is a step.
const ACKS_PER_STEP: u64 = 8;
/// This many acknowledgements, or other answers, are settled at once even if the phase has no steps left.
const ACKS_MIN: u64 = 1024;
const OTHERS_MIN: u64 = 8;

/// How many deliveries may get `verdict` now.
#[inline]
pub fn allowance(broker: &Broker, verdict: Verdict) -> u64 {
    match verdict {
        _ if broker.is_stopping() => u64::MAX,
        Verdict::Acknowledge => (broker.steps().left() * ACKS_PER_STEP).max(ACKS_MIN),
        _ => (broker.steps().left() / steps::MOVE).max(OTHERS_MIN),
    }
}

pub struct Settlement {
    pub client: ClientKey,
    pub verdict: Verdict,
    pub deliveries: Unacked,
    /// The queues that wait for their messages to come back.
    queues: Vec<QueueKey>,
    charge: Charge,
}

impl Settlement {
    pub(crate) fn begin(
        broker: &mut Broker,
        client: ClientKey,
        verdict: Verdict,
        deliveries: Unacked,
        queues: Vec<QueueKey>,
    ) -> Self {
        queues.iter().for_each(|&queue| broker.begin_return(queue));
        let charge = Charge::new(broker.budget(), Use::Leases, deliveries.bytes());
        Self { client, verdict, deliveries, queues, charge }
    }

    /// For after `count` deliveries have been taken and settled. Returns the settlement unless those were the last.
    pub fn note_settled(mut self, broker: &mut Broker, count: u64) -> Option<Self> {
        broker.steps().take(count.div_ceil(ACKS_PER_STEP));
        self.charge.set(broker.budget(), Use::Leases, self.deliveries.bytes());
        if self.deliveries.is_empty() {
            self.queues.iter().for_each(|&queue| broker.end_return(queue));
            return None;
        }
        Some(self)
    }
}
