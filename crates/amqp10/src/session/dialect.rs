//! What the sessions call on a channel.

use crate::session::link::{Link, Received};
use crate::session::state::Session;
use crate::session::{deliver, detach, flow, outcomes, source};
use leveret_broker::{Recipient, Run, Verdict, clients};
use leveret_session::channel::state::{Call, Description, Dialect, Offer};
use leveret_session::output::SMALL_BYTES;
use std::mem;

impl Dialect for Session {
    fn room(&self, to: &Recipient) -> u32 {
        if self.may_send() { self.links[&self.handles[&to.subscription]].credit } else { 0 }
    }

    fn deliver(&mut self, offer: Offer, run: &mut Run) {
        deliver::to_consumer(self, offer, run);
    }

    fn release_confirms(&mut self, call: Call<()>) -> bool {
        let (committed, call) = (call.broker.committed(), &mut call.with(self));
        outcomes::send_through(call, committed);
        call.own.is_confirming = !call.own.accepted.is_empty();
        call.own.is_confirming
    }

    fn vacate(&mut self, call: Call<()>) {
        self.held_bytes = 0;
        for Received { label, .. } in mem::take(&mut self.held).into_iter().filter(|message| message.label.is_settled) {
            let exchange = self.links[&label.handle].exchange().unwrap_or_default();
            clients::count_unread_publish(call.broker, &call.channel.principal, exchange);
        }
        call.broker.settle(None, Verdict::PutBack, mem::take(&mut self.oversized).into_iter().map(|(lease, _)| lease));
        let call = &mut call.with(self);
        outcomes::flush(call);
        Vec::from_iter(call.own.links.keys().copied()).into_iter().for_each(|handle| _ = detach::vacate(call, handle));
        for name in mem::take(&mut call.own.links).into_values().filter_map(|link| link.temporary) {
            source::delete_temporary(call, &name);
        }
    }

    fn handle_alarm(&mut self, call: Call<()>) {
        flow::shut_for_alarm(&mut call.with(self));
    }

    fn withheld_since(&mut self, now_us: u64) -> Option<u64> {
        let replies = self.links.values_mut().filter_map(Link::consumer).flat_map(|it| &mut it.backlog);
        let all = replies.chain(self.unfinished.as_mut().map(|it| &mut it.message));
        let (bytes, since) = all.fold((0, now_us), |(bytes, since), it| {
            (bytes + it.payload().len() as u64, since.min(*it.stalled_at.get_or_insert(now_us)))
        });
        (bytes > 2 * SMALL_BYTES).then_some(since)
    }

    fn unfinished_bytes(&self) -> usize {
        self.links.values().filter_map(Link::partial).map(|partial| partial.bytes.len()).sum()
    }

    fn describe(&self) -> Description {
        Description {
            prefetch: 0,
            unconfirmed: self.wants_receipts.then(|| self.unconfirmed().map(|(_, count)| count).sum()),
        }
    }
}
