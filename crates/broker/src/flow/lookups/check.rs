//! One question about one key, and what its answer means by the time it is used.

use crate::access::principal::Permission;
use crate::batch::reads::Purpose;
use crate::flow::context::Flow;
use crate::flow::history::{self, record::Story};
use crate::flow::lookups::added::{Added, Found};
use crate::flow::route::Routed;
use crate::keys::{Destination, QueueKey};
use crate::message::annotations::Annotations;
use crate::message::identity::{KeyDigest, key_counts_until};
use crate::names::ObjectName;
use crate::queues::body::Body;
use crate::queues::entry::{Leaving, WAITING_LANE};
use crate::queues::table::QueuesMut;
use leveret_store::{DropReason, Exit, Key, Page, Selection, Stored};
use std::rc::Rc;

/// A key is mostly on one message or none, and thousands of these pages may be on their way.
const FIRST_PAGE_BYTES: u64 = 4 << 10;
/// Only the first in line asks for more.
const LATER_PAGE_BYTES: u64 = 1 << 20;

pub(super) struct KeyCheck {
    /// Which publish of a transaction the check is for.
    pub publish: usize,
    /// The exchange or queue that filters duplicates, or `None` for a cancel.
    pub filter: Option<Destination>,
    /// The queue in which the key is looked for. It may have been deleted since.
    pub queue: QueueKey,
    pub digest: KeyDigest,
    pub found: Vec<Found>,
    /// How to ask for the rest of what the key names.
    pub rest: Option<Selection>,
    pub has_cancelled: bool,
}

impl KeyCheck {
    /// Asks for the first page.
    pub fn begin(queues: &mut QueuesMut, queue: QueueKey, key: Key, purpose: Purpose) {
        let selection = Selection::Keyed {
            key,
            from: queues[queue].oldest_remembered(),
            bytes: FIRST_PAGE_BYTES,
            is_routine: true,
        };
        queues.open::<Body>(queue).read(purpose, selection, false);
    }

    pub fn absorb(&mut self, page: Page) -> leveret_store::Result<()> {
        self.rest = page.next.and_then(|_| page.rest());
        if let Some(Selection::Keyed { bytes, .. }) = &mut self.rest {
            *bytes = LATER_PAGE_BYTES;
        }
        self.found.extend(page.messages?.iter().map(|Stored { seq, due_at, body_bytes, message, .. }| {
            let parts = message.parts();
            // A message that waits for a retry is due when that wait ends.
            let expires_at =
                if seq.lane() == WAITING_LANE { Annotations::parse(parts.annotations).expires_at } else { *due_at };
            let routing_key = self.filter.is_none().then(|| parts.routing_key.into());
            Found {
                seq: *seq,
                counts_until: key_counts_until(message, expires_at),
                body_bytes: *body_bytes,
                routing_key,
            }
        }));
        Ok(())
    }

    /// For a filter: whether any copy of the key still counts.
    pub fn is_duplicate(&self, queues: &QueuesMut, added: &Added) -> bool {
        let Some(queue) = queues.get(self.queue) else { return false };
        self.found.iter().cloned().chain(added.under(self.queue, self.digest)).any(
            |Found { seq, counts_until, .. }| {
                let has_expired = counts_until != 0 && counts_until <= queues.conditions.now.wall_us;
                // A message that has stopped waiting for a retry is still held, in another lane.
                let is_gone = seq.lane() != WAITING_LANE && queues.batch.reads.was_taken(self.queue, seq);
                !has_expired && !is_gone && seq.number() >= queue.oldest_remembered()
            },
        )
    }

    /// For a cancel: takes what has been found so far, unless its publisher may not write the exchange or the topic.
    pub fn cancel_found(&mut self, flow: &mut Flow, cancel: &Routed) {
        let canceller = cancel.targets.detours.as_ref().and_then(|detours| detours.canceller.as_ref());
        for Found { seq, body_bytes, routing_key, .. } in self.found.drain(..) {
            let routing_key = routing_key.unwrap_or_default();
            let may_cancel = |exchange: &ObjectName| {
                canceller.is_none_or(|who| {
                    who.may(Permission::Write, exchange)
                        && who.may_use_topic(Permission::Write, &exchange.name, &routing_key)
                })
            };
            if flow.queues.still_holds(self.queue, seq) && may_cancel(flow.queues[self.queue].common.name()) {
                let story = Story::dropped(DropReason::Cancelled, canceller.map(Rc::as_ref));
                history::record::one(flow, self.queue, Leaving { seq, body_bytes, deliveries: 0 }, story);
                flow.queues.open::<Body>(self.queue).take(seq, body_bytes, Exit::Dropped(DropReason::Cancelled));
                self.has_cancelled = true;
            }
        }
    }
}
