//! Writing messages to a client: for a consumer, for `basic.get`, and as direct replies.

use crate::channel::state::{Call, Reply, wire_count};
use crate::fault::{Result, fail};
use crate::send::{SendMethod, push_content};
use crate::wire::method::{Arguments, BasicDeliver, BasicGet, BasicGetEmpty, BasicGetOk};
use leveret_broker::definition::QueueKind;
use leveret_broker::{Delivery, Got, Run, STREAM_OFFSET, clients};
use leveret_codec::{Message, MessageParts, Properties, Value};
use leveret_session::Progress;
use leveret_session::channel::outstanding::{UNACKED_MAX, shares_prefetch, unacked_max};
use leveret_session::channel::state::{Channel, Offer, Traced};
use leveret_session::channel::unacked::Allowance;
use leveret_session::output::{self, Size};
use leveret_session::send_buffer::SendBuffer;
use leveret_store::Ticket;

const DELIVERY_COUNT: &str = "x-delivery-count";

pub(super) fn to_consumer(Offer { channel, out, to, allowance, budget, mut traced }: Offer, run: &mut Run) {
    let (Channel { number, outstanding, .. }, outbox) = (channel, out.outbox);
    let (consumer_tag, is_shared) = (to.terms.tag.as_bytes(), shares_prefetch(to));
    let (is_tight, unsent_max) = (output::is_tight(budget), output::unsent_max(budget, to.is_perishable));
    for _ in 0..outstanding.room(to, budget) {
        let mut properties_bytes = 0;
        let Some(lease) = run.next(|delivery| {
            let (parts @ MessageParts { exchange, routing_key, .. }, delivery_tag) =
                (delivery.message.parts(), outstanding.next_tag());
            BasicDeliver { consumer_tag, delivery_tag, redelivered: delivery.is_redelivered, exchange, routing_key }
                .write(*number, outbox.bytes.buffer());
            write_content(&mut outbox.bytes, *number, &delivery, parts);
            properties_bytes = parts.properties.len();
            if let Some(traced) = &mut traced {
                traced.push(Traced::new(to.client, to.subscription.queue, &delivery));
            }
        }) else {
            break;
        };
        if to.terms.is_auto_ack {
            outstanding.use_tag();
            outbox.keep_until_sent(lease);
        } else {
            outstanding.add(lease, properties_bytes, is_shared, allowance);
        }
        if outbox.bytes.unsent_bytes() >= unsent_max || (is_tight && Size::of(run.head_bytes()).is_some()) {
            break;
        }
    }
}

pub(super) fn get(call: &mut Call, get: BasicGet) -> Result<Progress> {
    let Call { channel, own, out, account, broker, config, .. } = call;
    if out.outbox.is_broken {
        return Ok(Progress::Done);
    }
    let name = own.queue_name(get.queue)?;
    let queue = clients::readable_queue(broker, channel.client, name)?;
    if queue.kind == QueueKind::Quorum && queue.has_single_active_consumer {
        fail!(
            ResourceLocked,
            "cannot obtain access to locked {}. basic.get operations are not supported by quorum queues with single \
             active consumer",
            channel.principal.queue(name)
        );
    }
    let (held, budget) = (channel.outstanding.unacked.len(), broker.budget());
    if !get.no_ack && held >= unacked_max(budget) as usize {
        let cause = if held < UNACKED_MAX as usize { ", and the broker has no memory for more" } else { "" };
        fail!(PreconditionFailed, "this channel already has {held} unacknowledged messages{cause}");
    }
    if Size::of(queue.head_bytes).is_some_and(|size| !size.has_room_for(budget, account)) {
        out.attention.starved_at = Some(broker.now().monotonic_us);
        return Ok(Progress::Wait);
    }
    channel.outstanding.note_source(queue.key);
    let (now, number, delivery_tag) = (broker.now(), channel.number, channel.outstanding.next_tag());
    let (is_tracing, mut traced) = (broker.is_tracing(), None);
    let got = broker.get(channel.client, queue.key, get.no_ack, |run| {
        run.hold().into_iter().for_each(|ticket| out.hold(ticket));
        let mut properties_bytes = 0;
        let lease = run.next(|delivery| {
            let parts @ MessageParts { exchange, routing_key, .. } = delivery.message.parts();
            let (redelivered, message_count) = (delivery.is_redelivered, wire_count(delivery.remaining));
            out.send(number, &BasicGetOk { delivery_tag, redelivered, exchange, routing_key, message_count });
            write_content(&mut out.outbox.bytes, number, &delivery, parts);
            properties_bytes = parts.properties.len();
            traced = is_tracing.then(|| Traced::new(channel.client, queue.key, &delivery));
        });
        let lease = lease.expect("the broker offers no empty run");
        if get.no_ack {
            channel.outstanding.use_tag();
            out.outbox.address(None, &channel.principal, "");
            out.outbox.keep_until_sent(lease);
        } else {
            channel.outstanding.add(lease, properties_bytes, false, Allowance::new(run, config, now));
        }
    })?;
    traced.into_iter().for_each(|delivery| delivery.report(channel, broker));
    channel.outstanding.recharge(broker.budget());
    if got == Got::Empty {
        call.reply(&BasicGetEmpty::default());
    }
    Ok(if got == Got::Wait { Progress::Wait } else { Progress::Done })
}

pub(crate) fn reply(call: &mut Call, message: &Message, hold: Ticket) {
    let Call { channel, own, out, broker, .. } = call;
    let consumer_tag = own.reply_tag.as_deref().expect("the reply is sent before the next method").as_bytes();
    let (MessageParts { exchange, routing_key, .. }, delivery_tag) = (message.parts(), channel.outstanding.next_tag());
    channel.outstanding.use_tag();
    out.hold_unless_committed(hold, broker);
    out.send_message(
        channel.number,
        &BasicDeliver { consumer_tag, delivery_tag, redelivered: false, exchange, routing_key },
        message,
    );
    if out.outbox.bytes.is_overflowing() {
        clients::set_reading(broker, channel.client, false);
    }
}

#[inline(always)]
fn write_content(bytes: &mut SendBuffer, channel: u16, delivery: &Delivery, parts: MessageParts) {
    let (name, value) = match *delivery {
        Delivery { offset: Some(offset), .. } => (STREAM_OFFSET, offset.cast_signed()),
        Delivery { failures: 0, .. } => {
            return push_content(bytes, channel, delivery.message, parts.properties, parts.body);
        }
        Delivery { failures, .. } => (DELIVERY_COUNT, failures.into()),
    };
    push_content(bytes, channel, delivery.message, &with_header(parts.properties, name, value), parts.body);
}

fn with_header(properties: &[u8], name: &str, value: i64) -> Vec<u8> {
    let properties = Properties::parse(properties).expect("checked when it was published");
    let mut headers = properties.headers.unwrap_or_default().without(&[name]);
    headers.push(name, Value::I64(value));
    Properties { headers: Some(headers.view()), ..properties }.encode()
}
