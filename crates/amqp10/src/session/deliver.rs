//! Writing messages to a client, as far as its credit and its window go.

use crate::message::outbound::{self, Payload};
use crate::session::link::{Consumer, Outgoing, Role, Source};
use crate::session::state::{Call, Session, Unfinished, begin_wait};
use crate::wire::transfer::Heading;
use leveret_broker::{Delivery, Run, clients};
use leveret_codec::Message;
use leveret_session::channel::outstanding::Outstanding;
use leveret_session::channel::state::{Channel, Offer, Traced};
use leveret_session::output::{self, Size};
use leveret_store::Ticket;
use std::mem;

/// A delivery's id is one less than its tag among the channel's, in 32 bits.
#[inline]
fn next_id(outstanding: &Outstanding) -> u32 {
    (outstanding.next_tag() - 1) as u32
}

pub(super) fn to_consumer(
    own: &mut Session,
    Offer { channel, out, to, allowance, budget, mut traced }: Offer,
    run: &mut Run,
) {
    let (&mut Channel { number, ref mut outstanding, .. }, handle) = (channel, own.handles[&to.subscription]);
    let (link, is_settled, mut head) = (&mut own.links[&handle], to.terms.is_auto_ack, Vec::with_capacity(256));
    let bytes_max = link.consumer().expect("only a consumer subscribes").message_bytes_max;
    let (is_tight, unsent_max) = (output::is_tight(budget), output::unsent_max(budget, to.is_perishable));
    for _ in 0..outstanding.room(to, budget).min(link.credit) {
        let (heading, mut length) = (Heading { channel: number, handle, id: next_id(outstanding), is_settled }, 0);
        let Some(lease) = run.next(|delivery| {
            let payload = outbound::encode(&delivery, &mut head);
            length = payload.len();
            if length as u64 <= bytes_max
                && let Some(sent) = own.outbound.send(&mut out.outbox.bytes, heading, payload, 0)
            {
                own.unfinished =
                    Some(Unfinished { heading, message: Outgoing::new(payload, budget), sent, lease: None }.into());
            }
            if let Some(traced) = &mut traced {
                traced.push(Traced::new(to.client, to.subscription.queue, &delivery));
            }
        }) else {
            break;
        };
        if length as u64 > bytes_max {
            own.oversized.push((lease, length));
            out.attention.waiting.extend((!mem::replace(&mut own.is_waiting, true)).then_some(to.client));
            break;
        }
        link.use_credit(1);
        match &mut own.unfinished {
            _ if !is_settled => outstanding.add(lease, 0, false, allowance),
            Some(unfinished) => {
                outstanding.use_tag();
                unfinished.lease = Some((to.subscription, lease));
            }
            None => {
                outstanding.use_tag();
                out.outbox.keep_until_sent(lease);
            }
        }
        let is_full =
            out.outbox.bytes.unsent_bytes() >= unsent_max || (is_tight && Size::of(run.head_bytes()).is_some());
        if is_full || own.outbound.left == 0 {
            break;
        }
    }
}

/// For a direct reply, which the client must not see before `hold` is safe. It may wait only while memory is plenty.
pub(super) fn reply(call: &mut Call, handle: u32, message: &Message, hold: Ticket) {
    let delivery = Delivery { message, is_redelivered: false, failures: 0, returns: 0, remaining: 0, offset: None };
    let (link, mut head) = (&call.own.links[&handle], Vec::new());
    let payload = outbound::encode(&delivery, &mut head);
    let cannot_wait = output::is_tight(call.broker.budget()) && (link.credit == 0 || !call.own.may_send());
    if let Role::Consumer(Consumer { source: Source::Replies(deputy), message_bytes_max, .. }) = link.role
        && (cannot_wait || payload.len() as u64 > message_bytes_max)
    {
        return clients::count_undelivered_reply(call.broker, deputy);
    }
    call.out.hold_unless_committed(hold, call.broker);
    push(call, handle, payload);
}

/// For a settled message that has no queue to wait in.
pub(super) fn push(call: &mut Call, handle: u32, payload: Payload) {
    let consumer = call.own.links[&handle].consumer().expect("the caller found it");
    consumer.backlog.push_back(Outgoing::new(payload, call.broker.budget()));
    resume(call, handle);
}

/// The window may have opened.
pub(super) fn go_on(call: &mut Call) {
    if let Some(mut unfinished) = call.own.unfinished.take() {
        let (outbox, heading) = (&mut *call.out.outbox, unfinished.heading);
        let rest = call.own.outbound.send(&mut outbox.bytes, heading, unfinished.message.payload(), unfinished.sent);
        outbox.bytes.mark_delivery();
        if let Some(sent) = rest {
            if mem::replace(&mut unfinished.sent, sent) < sent {
                unfinished.message.stalled_at = None;
            }
            call.own.unfinished = Some(unfinished);
        } else if let Some((subscription, lease)) = unfinished.lease {
            outbox.address(Some(subscription), &call.channel.principal, &heading.handle.to_string());
            outbox.keep_until_sent(lease);
        }
        call.out.notice();
    }
    if !call.own.waiting.is_empty() {
        begin_wait(call);
    }
    if call.own.may_send() {
        // Each time another link goes first, so that a narrow window starves none.
        let mut handles = Vec::from_iter(call.own.links.keys().copied());
        let turn = call.channel.outstanding.next_tag() as usize % handles.len().max(1);
        handles.rotate_left(turn);
        handles.into_iter().for_each(|handle| resume(call, handle));
    }
}

/// The link may have credit, and the session a window.
pub(super) fn resume(call: &mut Call, handle: u32) {
    let link = &call.own.links[&handle];
    let Role::Consumer(consumer) = &link.role else { return };
    match consumer.source {
        Source::Queue(subscription) if link.credit > 0 => {
            // A stream counts credit of its own, which must never be what runs out.
            call.broker.grant(subscription, u32::MAX);
            call.broker.resume(subscription);
        }
        Source::Queue(_) => {}
        Source::Management => drop(send_backlog(call, handle)),
        Source::Replies(deputy) => {
            let is_overflowing = !send_backlog(call, handle) || call.out.outbox.bytes.is_overflowing();
            clients::set_reading(call.broker, deputy, !is_overflowing);
            if is_overflowing {
                call.own.waiting.insert(handle);
                begin_wait(call);
            }
        }
    }
}

/// Returns false if as many replies wait as a link may keep.
fn send_backlog(call: &mut Call, handle: u32) -> bool {
    const BACKLOG_BYTES_MAX: usize = 1 << 20;
    const BACKLOG_MAX: usize = 256;
    loop {
        let (may_send, link) = (call.own.may_send(), &mut call.own.links[&handle]);
        let (may_send, backlog) = (may_send && link.credit > 0, &mut link.consumer().expect("it is one").backlog);
        let Some(message) = may_send.then(|| backlog.pop_front()).flatten() else {
            return backlog.len() < BACKLOG_MAX
                && backlog.iter().map(|it| it.payload().len()).sum::<usize>() < BACKLOG_BYTES_MAX;
        };
        link.use_credit(1);
        let heading =
            Heading { channel: call.channel.number, handle, id: next_id(&call.channel.outstanding), is_settled: true };
        call.channel.outstanding.use_tag();
        call.out.notice();
        if let Some(sent) = call.own.outbound.send(&mut call.out.outbox.bytes, heading, message.payload(), 0) {
            call.own.unfinished = Some(Unfinished { heading, message, sent, lease: None }.into());
        }
    }
}
