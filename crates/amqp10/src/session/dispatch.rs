//! From a frame of a session, or an event of the broker's, to the code that handles it.

use crate::fault::{Fault, Result, Scope, decode, fault};
use crate::session::link::{Role, Source};
use crate::session::state::{Session, send};
use crate::session::{answers, attach, deliver, detach, flow, publish, transfers};
use crate::wire::code;
use crate::wire::disposition::Disposition;
use crate::wire::frame::Performative;
use crate::wire::transfer::Transfer;
use fe2o3_amqp_types::performatives::{Attach, Detach, End, Flow};
use leveret_broker::{Broker, ClientKey, Event, Requeue};
use leveret_session::connection::close;
use leveret_session::{Progress, Sessions, pump};

/// `after` is the input behind the frame. An error is one that ends the connection.
#[inline]
pub(crate) fn handle<'a>(
    sessions: &mut Sessions,
    broker: &mut Broker,
    client: ClientKey,
    performative: Performative<'a>,
    after: &mut &'a [u8],
) -> Result<Progress> {
    let malformed = |cause| Fault::from(cause).ending(Scope::Connection);
    let (handle, outcome) = match performative.code {
        Some(code::TRANSFER) => {
            let transfer = Transfer::parse(performative.fields).map_err(malformed)?;
            (Some(transfer.handle), transfers::handle(sessions, broker, client, transfer, performative.payload, after))
        }
        Some(code::DISPOSITION) => {
            let disposition = Disposition::parse(performative.fields).map_err(malformed)?;
            return Ok(answers::handle(&mut sessions.call(broker, client), disposition, after));
        }
        Some(code::FLOW) => {
            let flow: Flow = decode(performative)?;
            let handle = flow.handle.as_ref().map(|handle| handle.0);
            (handle, flow::handle(&mut sessions.call(broker, client), flow).map(|()| Progress::Done))
        }
        // Any other frame must find the queues as the frames before it have left them.
        _ if broker.is_busy() => return Ok(Progress::ServeFirst),
        _ if sessions.channels[client].is_pending(broker) => return Ok(Progress::Wait),
        Some(code::ATTACH) => {
            let wanted: Attach = decode(performative)?;
            if sessions.call::<Session>(broker, client).own.leaving.contains_key(&wanted.handle.0) {
                return Ok(Progress::Wait);
            }
            (Some(wanted.handle.0), attach::handle(&mut sessions.call(broker, client), wanted).map(|()| Progress::Done))
        }
        Some(code::DETACH) => {
            detach::handle(&mut sessions.call(broker, client), decode::<Detach>(performative)?);
            return Ok(Progress::Done);
        }
        Some(code::END) if !sessions.dialect::<Session>(client).held.is_empty() => return Ok(Progress::Wait),
        Some(code::END) => {
            decode::<End>(performative)?;
            close::vacate_channels(sessions, broker, &[client], Requeue::Failed);
            let call = &mut sessions.call(broker, client);
            // Whoever ends in good order can count on its answers being safe.
            call.out.hold_unless_committed(call.broker.safe_point(), call.broker);
            send(call, &End { error: None });
            close::forget_channel(sessions, broker, client);
            return Ok(Progress::Done);
        }
        _ => return Err(fault!(Connection, ILLEGAL_STATE, "a session takes no such frame")),
    };
    Ok(outcome.unwrap_or_else(|fault| {
        // What came before the mistake takes full effect.
        pump::run(sessions, broker);
        fail(sessions, broker, client, handle, fault);
        Progress::Done
    }))
}

/// Ends the link that `handle` names, or the session if the fault calls for that.
pub(super) fn fail(sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, handle: Option<u32>, fault: Fault) {
    match handle.filter(|_| fault.scope == Scope::Link) {
        _ if !sessions.is_open(client) => {}
        Some(handle) => {
            let name = &sessions.dialect::<Session>(client).links[&handle].name;
            close::log_link(sessions, client, name, &fault.to_string());
            detach::fail(&mut sessions.call(broker, client), handle, &fault);
        }
        None => end(sessions, broker, client, &fault),
    }
}

/// The session then ignores all but the answer.
pub(crate) fn end(sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, fault: &Fault) {
    close::log_channel(sessions, client, &fault.to_string());
    close::vacate_channels(sessions, broker, &[client], Requeue::Failed);
    send(&mut sessions.call(broker, client), &End { error: Some(fault.to_error()) });
}

pub(crate) fn handle_event(sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, event: Event) {
    let call = &mut sessions.call::<Session>(broker, client);
    match event {
        Event::Answered { receipt, .. } => publish::decide(call, receipt),
        Event::Reply { client: deputy, message, hold } => {
            let is_its = |role: &Role| matches!(role, Role::Consumer(it) if matches!(it.source, Source::Replies(own) if own == deputy));
            let handle = call.own.links.iter().find_map(|(&handle, link)| is_its(&link.role).then_some(handle));
            deliver::reply(call, handle.expect("a deputy goes with its link"), &message, hold);
        }
        Event::Cancelled { tag, .. } if call.channel.consumers.contains_key(&tag) => {
            let fault = fault!(Link, RESOURCE_DELETED, "the queue has been deleted, or may no longer be read");
            fail(sessions, broker, client, tag.parse().ok(), fault);
        }
        _ => {}
    }
}
