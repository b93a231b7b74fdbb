//! From a publisher's frames to whole messages, past the connection's back-pressure.
//!
//! A run is the messages of one link that lie whole in the input, one after another. Its session is found, its
//! publisher admitted, and its queues served, only once.

use crate::fault::{Result, fail, fault};
use crate::message::inbound::Converter;
use crate::session::link::{Label, Link, Received, Role, Target};
use crate::session::state::{Call, Session, begin_wait};
use crate::session::{detach, flow, publish, requests};
use crate::wire::code;
use crate::wire::frame::{self, Kind, Performative, Split};
use crate::wire::transfer::Transfer;
use fe2o3_amqp_types::definitions::SenderSettleMode;
use leveret_broker::{Broker, ClientKey, Routed, Use};
use leveret_session::connection::admission::{self, RUN_BYTES_MAX};
use leveret_session::intake::Holding;
use leveret_session::{Progress, Sessions, pump};

/// A session's messages may take one part in this many of the intake during an alarm. Then it is no longer read.
const HELD_SHARE: u64 = 4;

/// `after` is the input behind the frame.
#[inline]
pub(super) fn handle<'a>(
    sessions: &mut Sessions,
    broker: &mut Broker,
    client: ClientKey,
    transfer: Transfer,
    payload: &'a [u8],
    after: &mut &'a [u8],
) -> Result<Progress> {
    let key = sessions.channels[client].connection;
    let call = &mut sessions.call::<Session>(broker, client);
    let has_held = !call.own.held.is_empty();
    let link = call.own.link(transfer.handle)?;
    let (is_request, partial) = match &link.role {
        Role::Publisher(publisher) => (matches!(publisher.target, Target::Management), publisher.partial.as_deref()),
        Role::Consumer(_) => {
            fail!(Session, UNATTACHED_HANDLE, "the broker sends on the link with the handle {}", transfer.handle)
        }
        Role::Detached { .. } => return ignore(call, transfer),
    };
    let had_bytes = partial.map(|partial| partial.bytes.len());
    let label = label_of(link, transfer).or_else(|fault| discard(call, transfer).and(Err(fault)))?;
    let bytes_max = call.broker.config().message_bytes_max;
    if (had_bytes.unwrap_or(0) + payload.len()) as u64 > bytes_max {
        fail!(Session, MESSAGE_SIZE_EXCEEDED, "a message is larger than the max-message-size of {bytes_max} bytes");
    }
    // Ending a message frees memory.
    let alarm = admission::alarm(call.broker.alarm(), after.len(), || had_bytes.is_some());
    let (is_held, is_last) = (!is_request && (has_held || alarm.is_some()), !transfer.has_more && !transfer.is_aborted);
    if is_request && is_last && call.broker.is_busy() {
        return Ok(Progress::ServeFirst);
    }
    let must_wait = match is_held {
        true => {
            call.own.held_bytes + had_bytes.unwrap_or(0) as u64 > call.broker.budget().limit(Use::Intake) / HELD_SHARE
        }
        false if is_request => is_last && requests::must_wait(call),
        false => is_last && publish::must_wait(call, label),
    };
    let is_kept = is_held || transfer.has_more || had_bytes.is_some();
    let reply_key = call
        .broker
        .budget()
        .is_spent(Use::Output)
        .then(|| publish::routing_key(&call.own.links[&label.handle], payload))
        .flatten();
    if must_wait
        || reply_key.is_some_and(|key| admission::is_reply_starved(sessions, broker, key.as_bytes()))
        || (is_kept && !admission::may_grow(sessions, broker, key, |_| true))
    {
        return Ok(Progress::Wait);
    }
    if is_kept && !is_last {
        admission::check_unfinished(sessions, broker, &sessions.connections[key], payload.len())?;
    }

    let call = &mut sessions.call::<Session>(broker, client);
    if had_bytes.is_none() {
        take_credit(&mut call.own.links[&label.handle]).or_else(|fault| discard(call, transfer).and(Err(fault)))?;
    }
    call.own.inbound.take_frame()?;
    let whole = if is_kept || !is_last { gather(call, label, transfer, payload) } else { None };
    let progress = match whole {
        _ if !is_last => Progress::Gathered,
        Some(message) if is_held => {
            hold(call, *message);
            Progress::Gathered
        }
        _ if is_request => {
            requests::answer(call, label, whole.as_ref().map_or(payload, |it| &it.bytes))?;
            Progress::Done
        }
        Some(message) => run(sessions, broker, client, label, &message.bytes, &mut &[][..]).map(|()| Progress::Done)?,
        None => run(sessions, broker, client, label, payload, after).map(|()| Progress::Done)?,
    };
    if sessions.is_open(client) {
        flow::replenish(&mut sessions.call(broker, client), label.handle);
    }
    Ok(progress)
}

/// For a link that the broker has detached.
#[cold]
fn ignore(call: &mut Call, transfer: Transfer) -> Result<Progress> {
    discard(call, transfer)?;
    flow::replenish(call, transfer.handle);
    Ok(Progress::Gathered)
}

/// The session goes on, so it must count the frame as the client does.
#[cold]
fn discard(call: &mut Call, transfer: Transfer) -> Result<()> {
    call.own.inbound.take_frame()?;
    if transfer.is_settled && !transfer.has_more {
        detach::count_lost(call, transfer.handle);
    }
    Ok(())
}

#[inline(always)]
fn label_of(link: &Link, transfer: Transfer) -> Result<Label> {
    let Transfer { handle, id, format, is_settled, settles_second, .. } = transfer;
    let Role::Publisher(publisher) = &link.role else { unreachable!("the caller found it") };
    if let Some(&Received { label, .. }) = publisher.partial.as_deref() {
        if id.is_some_and(|id| id != label.id) {
            fail!(Link, INVALID_FIELD, "delivery {} is unfinished, and a frame names another", label.id);
        }
        return Ok(Label { is_settled: is_settled || label.is_settled, ..label });
    }
    if format != 0 {
        fail!(Link, NOT_IMPLEMENTED, "the message-format {format} is not supported");
    }
    if settles_second {
        fail!(Link, NOT_IMPLEMENTED, "rcv-settle-mode second is not supported");
    }
    if !is_settled && !transfer.has_more && !transfer.is_aborted && publisher.settle_mode == SenderSettleMode::Settled {
        fail!(Link, INVALID_FIELD, "the link's snd-settle-mode is settled, and a transfer is not");
    }
    Ok(Label {
        handle,
        id: id.ok_or_else(|| fault!(Link, INVALID_FIELD, "a delivery has no delivery-id"))?,
        is_settled,
    })
}

#[inline(always)]
fn take_credit(link: &mut Link) -> Result<()> {
    if link.credit == 0 {
        fail!(Link, TRANSFER_LIMIT_EXCEEDED, "a delivery came while the link had no credit");
    }
    link.use_credit(1);
    Ok(())
}

/// Adds a frame to its message, and returns that if it is whole.
fn gather(call: &mut Call, label: Label, transfer: Transfer, payload: &[u8]) -> Option<Box<Received>> {
    let bytes_max = call.broker.config().message_bytes_max as usize;
    let partial = &mut call.own.links[&label.handle].publisher().expect("the caller found it").partial;
    let begin = || Received { label, bytes: Vec::new(), holding: Holding::default() }.into();
    let mut message = Some(partial.take().unwrap_or_else(begin)).filter(|_| !transfer.is_aborted)?;
    let length = message.bytes.len() + payload.len();
    if length > message.bytes.capacity() {
        let capacity = if transfer.has_more { length.next_power_of_two().min(bytes_max) } else { length };
        message.bytes.reserve_exact(capacity - message.bytes.len());
    }
    message.bytes.extend_from_slice(payload);
    let bytes = (size_of::<Received>() + message.bytes.capacity()) as u64;
    message.holding.set(call.account, bytes, bytes);
    message.label = label;
    if transfer.has_more { partial.replace(message) } else { Some(message) }
}

/// Keeps a message until an alarm ends.
fn hold(call: &mut Call, message: Received) {
    call.own.held_bytes += message.bytes.len() as u64;
    call.own.held.push_back(message);
    begin_wait(call);
    flow::shut_for_alarm(call);
}

/// Publishes a message that has been admitted, and those of its link that follow it in `after`.
#[inline(never)]
pub(super) fn run<'a>(
    sessions: &mut Sessions,
    broker: &mut Broker,
    client: ClientKey,
    mut label: Label,
    mut payload: &'a [u8],
    after: &mut &'a [u8],
) -> Result<()> {
    let frame_max = sessions.connections[sessions.channels[client].connection].tuning.payload_max;
    let (before, end, mut converter) =
        (broker.pipeline_bytes(), after.len().saturating_sub(RUN_BYTES_MAX), Converter::default());
    let (call, mut is_first) = (&mut sessions.call::<Session>(broker, client), true);
    let mut previous = None;
    let loner = loop {
        let Some((routed, has_new_route)) = publish::route(call, &mut converter, label, payload)? else { break None };
        if !call.broker.may_gather(&routed)
            || (has_new_route && !is_first && call.broker.would_overtake(&routed, previous))
        {
            break Some(routed);
        }
        previous = routed.sole_queue();
        publish::submit(call, label, routed)?;
        let goes_on = after.len() > end && !call.broker.steps().is_spent();
        let Some(next) = goes_on.then(|| follower(call, label, after, frame_max)).flatten() else { break None };
        ((label, payload), is_first) = (next, false);
    };
    call.throttle.charge(call.broker.pipeline_bytes() - before);
    loner.map_or(Ok(()), |routed| alone(sessions, broker, client, label, routed))
}

/// Takes the next message off `input`, if that is sound, whole, and like the one before. Anything else waits its turn.
#[inline(always)]
fn follower<'a>(call: &mut Call, before: Label, input: &mut &'a [u8], frame_max: usize) -> Option<(Label, &'a [u8])> {
    let Ok(Split::Whole(frame, rest)) = frame::split(input, frame_max) else { return None };
    let Performative { code, fields, payload, .. } = Performative::parse(frame.body).ok()?;
    if (frame.kind, frame.channel, code) != (Kind::Amqp, call.channel.number, Some(code::TRANSFER)) {
        return None;
    }
    let (transfer, Label { handle, is_settled, .. }) = (Transfer::parse(fields).ok()?, before);
    let usual = Transfer {
        handle,
        id: transfer.id,
        format: 0,
        is_settled,
        has_more: false,
        is_aborted: false,
        settles_second: false,
    };
    let (label, link) = (Label { id: transfer.id?, ..before }, &mut call.own.links[&handle]);
    if transfer != usual || link.credit == 0 || payload.len() as u64 > call.broker.config().message_bytes_max {
        return None;
    }
    call.own.inbound.take_frame().ok()?;
    link.use_credit(1);
    *input = rest;
    Some((label, payload))
}

/// For a message that must find its queues served, and have them served before the next.
#[inline(never)]
fn alone(sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, label: Label, routed: Routed) -> Result<()> {
    pump::run(sessions, broker);
    if sessions.is_open(client) {
        let (before, call) = (broker.pipeline_bytes(), &mut sessions.call(broker, client));
        publish::submit(call, label, routed)?;
        call.throttle.charge(call.broker.pipeline_bytes() - before);
    }
    Ok(())
}
