//! Carrying out what a client has said of the messages that it was given.

use crate::batch::steps;
use crate::flow::context::Flow;
use crate::flow::dead_letter;
use crate::keys::ClientKey;
use crate::queues::entry::Lease;
use crate::queues::work::departures::Timing;
use crate::queues::work::state::Work;
use crate::settings::retry::Requeue;
use crate::traffic::Traffic;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Acknowledge,
    Requeue(Requeue),
    /// Dead-letter or drop.
    Reject,
    /// Back to its place, flagged as redelivered. That never counts toward a delivery limit.
    PutBack,
}

/// If a lease's queue has been deleted, the message went with it, and nothing is left to do.
#[inline]
pub(crate) fn run(
    flow: &mut Flow,
    client: Option<ClientKey>,
    verdict: Verdict,
    leases: impl Iterator<Item = Lease>,
    timing: Timing,
) {
    let mut leases = leases.peekable();
    while let Some(lease) = leases.next() {
        let key = lease.queue();
        let Some(mut queue) = flow.queues.try_open::<Work>(key) else { continue };
        let departure = match verdict {
            Verdict::Acknowledge => {
                let traffic = Traffic { ack: queue.acknowledge(lease, &mut leases), ..Traffic::default() };
                if let Some(client) = client {
                    queue.count(traffic);
                    flow.clients.count(client, traffic);
                }
                None
            }
            Verdict::Requeue(how) => queue.requeue(lease, how),
            Verdict::Reject => Some(queue.reject(lease)),
            Verdict::PutBack => queue.put_back(lease),
        };
        match departure {
            Some(departure) => dead_letter::send_off(flow, key, departure, timing),
            None if verdict == Verdict::Acknowledge => {}
            None => flow.steps().take(steps::MOVE),
        }
    }
}
