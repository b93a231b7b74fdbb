//! From a frame to its channel, past the connection's back-pressure.

use crate::channel::state::{Mode, Own};
use crate::channel::{answer, dispatch};
use crate::connection::{close, handshake, publishes, resumption, state};
use crate::fault::{Fault, Result, expect_method, fail, fault};
use crate::send::SendMethod;
use crate::wire::frame::{self, Frame, Kind, Split};
use crate::wire::method::{
    Arguments, BasicAck, BasicPublish, ChannelCloseOk, ChannelOpenOk, Method, QueueDeclare, QueueDelete, QueuePurge,
};
use leveret_broker::{Alarm, Broker, ClientKey, Requeue, clients};
use leveret_session::connection::close::{discard_input, forget_channel, vacate_channels};
use leveret_session::connection::state::Presence;
use leveret_session::connection::{admission, open};
use leveret_session::{ConnectionKey, Progress, Sessions, pump};

#[inline]
pub(crate) fn take(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, input: &mut &[u8]) -> Progress {
    let frame = match frame::split(input, sessions.connections[key].tuning.payload_max) {
        Ok(Split::Whole(frame)) => frame,
        Ok(Split::Needs(length)) => return Progress::Needs(length),
        Err(error) => {
            close::connection(sessions, broker, key, &fault!(FrameError, "{error}"));
            discard_input(sessions, key);
            return Progress::Done;
        }
    };
    *input = &input[frame.payload.len() + frame::OVERHEAD_BYTES..];
    handle(sessions, broker, key, frame, input).unwrap_or_else(|fault| {
        // What came before the mistake takes full effect.
        pump::run(sessions, broker);
        match sessions.connections[key].channels.get(&frame.channel) {
            Some(&client) => close::channel(sessions, broker, client, &fault),
            None => close::connection(sessions, broker, key, &fault),
        }
        Progress::Done
    })
}

/// `after` is the input behind the frame. A publish or an ack takes the rest of its run from there too.
#[inline]
fn handle<'a>(
    sessions: &mut Sessions,
    broker: &mut Broker,
    key: ConnectionKey,
    frame: Frame<'a>,
    after: &mut &'a [u8],
) -> Result<Progress> {
    let connection = &sessions.connections[key];
    if connection.must_read_first(broker) {
        return Ok(Progress::Wait);
    }
    let client = connection.channels.get(&frame.channel).copied().filter(|_| frame.kind != Kind::Heartbeat);
    let Some(client) = client.filter(|&client| !sessions.channels[client].is_closing) else {
        return handle_without_channel(sessions, broker, key, frame);
    };
    let in_publish = |fault: Fault| fault.in_method(BasicPublish::ID);
    let may_come_back = |sessions: &Sessions| sessions.dialect::<Own>(client).may_come_back(broker, client);
    let own: &Own = sessions.dialect(client);
    if own.incoming.is_some() {
        if !admission::may_grow(sessions, broker, key, may_come_back) {
            return Ok(Progress::Wait);
        }
        // Thousands of bodies may have been admitted while the disk still had room.
        let alarm = sessions.connections[key].alarm(broker).filter(|&alarm| alarm != Alarm::Memory);
        if alarm.inspect(|&alarm| admission::block(sessions, key, alarm)).is_some() || broker.is_at_ceiling() {
            return Ok(Progress::Wait);
        }
        return publishes::resume(sessions, broker, client, frame).map_err(in_publish);
    }
    let is_transactional = matches!(own.mode, Mode::Transaction(_));
    match expect_method(frame)? {
        method if own.must_wait(&sessions.channels[client], broker, &method) => Ok(Progress::Wait),
        Method::BasicPublish(_) if is_transactional && !admission::may_grow(sessions, broker, key, may_come_back) => {
            Ok(Progress::Wait)
        }
        Method::BasicPublish(publish) if admission::is_reply_starved(sessions, broker, publish.routing_key) => {
            Ok(Progress::Wait)
        }
        Method::BasicPublish(method)
            if !may_publish(sessions, broker, client, after.len())
                || publishes::is_in_arrears(broker, client, method, frame.channel, after) =>
        {
            Ok(Progress::Wait)
        }
        Method::BasicPublish(method) => {
            publishes::begin(sessions, broker, client, method, frame, after).map_err(in_publish)
        }
        Method::BasicAck(ack) => {
            let call = &mut sessions.call(broker, client);
            let outcome = answer::acks(call, ack, after);
            publishes::charge(call, 0);
            outcome.map_err(|fault| fault.in_method(BasicAck::ID))
        }
        // Any other method must find the queues as the frames before it have left them.
        _ if broker.is_busy() => Ok(Progress::ServeFirst),
        method => {
            state::own_mut(&mut sessions.connections[key]).is_tied_to_engine |= !resumption::outlasts_engine(&method);
            handle_method(sessions, broker, client, method).map_err(|fault| fault.in_method(method.id()))
        }
    }
}

fn handle_method(sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, method: Method) -> Result<Progress> {
    let (channel, own) = (&sessions.channels[client], sessions.dialect::<Own>(client));
    let (key, number, before) = (channel.connection, channel.number, broker.pipeline_bytes());
    let queue = match method {
        Method::QueueDeclare(QueueDeclare { queue, .. })
        | Method::QueuePurge(QueuePurge { queue, .. })
        | Method::QueueDelete(QueueDelete { queue, .. }) => own.queue_name(queue).ok(),
        _ => None,
    };
    match method {
        _ if queue.is_some_and(|name| clients::awaits_return(broker, &channel.principal, name)) => Ok(Progress::Wait),
        Method::BasicNack(_) | Method::BasicReject(_) => {
            let call = &mut sessions.call(broker, client);
            let outcome = dispatch::method(call, method);
            publishes::charge(call, 0);
            outcome
        }
        Method::ChannelClose(_) => {
            vacate_channels(sessions, broker, &[client], Requeue::Failed);
            forget_channel(sessions, broker, client);
            // Whoever closes in good order can count on its acknowledgements being safe.
            let mut out = sessions.sender(key);
            out.hold_unless_committed(broker.safe_point(), broker);
            out.send(number, &ChannelCloseOk {});
            state::note_closed(&mut sessions.connections[key], number);
            Ok(Progress::Done)
        }
        Method::TxCommit(_) => {
            let (publishes, bytes) =
                own.transaction().map_or((0, 0), |open| (open.work.publish_count(), open.work.bytes()));
            if publishes > 0 && !may_publish(sessions, broker, client, usize::MAX) {
                return Ok(Progress::Wait);
            }
            if let Some(open) = sessions.dialect::<Own>(client).transaction()
                && !broker.admits_commit(&open.work)?
            {
                return Ok(Progress::Wait);
            }
            sessions.connections[key].throttle.charge(bytes);
            dispatch::method(&mut sessions.call(broker, client), method)
        }
        // With `no-wait`, nothing else would keep these from outrunning the disk.
        Method::QueueDeclare(_) | Method::ExchangeDeclare(_) | Method::QueueBind(_) | Method::ExchangeBind(_) => {
            if !broker.admits(&mut sessions.connections[key].throttle) {
                return Ok(Progress::Wait);
            }
            let outcome = dispatch::method(&mut sessions.call(broker, client), method);
            sessions.connections[key].throttle.charge(broker.pipeline_bytes() - before);
            outcome
        }
        _ => dispatch::method(&mut sessions.call(broker, client), method),
    }
}

/// For channel 0, a channel that is not open, or any frame before the handshake is over.
#[cold]
fn handle_without_channel(
    sessions: &mut Sessions,
    broker: &mut Broker,
    key: ConnectionKey,
    frame: Frame,
) -> Result<Progress> {
    let (connection, number) = (&sessions.connections[key], frame.channel);
    if broker.is_busy() {
        return Ok(Progress::ServeFirst);
    }
    let Some(who) = connection.principal().filter(|_| number != 0).cloned() else {
        // Whoever closes in good order is owed the outcome of every publish.
        if frame.kind == Kind::Method
            && connection.channels.values().any(|&client| sessions.channels[client].is_pending(broker))
        {
            return Ok(Progress::Wait);
        }
        return handshake::handle_frame(sessions, broker, key, frame).map(|()| Progress::Done);
    };
    if frame.kind == Kind::Heartbeat {
        fail!(UnexpectedFrame, "type 8 on channel {number}: a heartbeat belongs on 0");
    }
    let is_just_closed = state::is_just_closed(connection, number);
    match (connection.channels.get(&number), expect_method(frame)) {
        (Some(&client), Ok(Method::ChannelCloseOk(_))) => forget_channel(sessions, broker, client),
        // The two closes crossed. The client still owes an answer to the broker's.
        (Some(_), Ok(Method::ChannelClose(_))) => sessions.sender(key).send(number, &ChannelCloseOk {}),
        (Some(&client), Ok(Method::BasicPublish(publish))) if connection.presence == Presence::GivenUp => {
            sessions.dialect::<Own>(client).count_unread(&who, broker, publish.exchange);
        }
        (Some(_), _) => {}
        (None, _) if connection.presence == Presence::GivenUp => {}
        (None, Ok(method @ Method::ChannelOpen(_))) => {
            let opened = open::channel(sessions, broker, key, number, Own::default());
            opened.map_err(|refusal| Fault::from(refusal).in_method(method.id()))?;
            sessions.sender(key).send(number, &ChannelOpenOk::default());
        }
        (None, Ok(Method::BasicPublish(publish))) if is_just_closed => {
            clients::count_late_publish(broker, &who, &String::from_utf8_lossy(publish.exchange));
        }
        (None, _) if is_just_closed => {}
        (None, method) => return Err(fault!(ChannelError, "expected 'channel.open'").in_method(method?.id())),
    }
    Ok(Progress::Done)
}

/// A commit frees memory, and so does the largest open transaction on its way to one.
#[inline]
fn may_publish(sessions: &mut Sessions, broker: &Broker, client: ClientKey, held_bytes: usize) -> bool {
    let key = sessions.channels[client].connection;
    let is_largest = || {
        let account = &sessions.connections[key].account;
        sessions.dialect::<Own>(client).transaction().is_some()
            && account.is_at_something_large()
            && account.is_largest()
    };
    let Some(alarm) = admission::alarm(sessions.connections[key].alarm(broker), held_bytes, is_largest) else {
        return broker.admits(&mut sessions.connections[key].throttle);
    };
    admission::block(sessions, key, alarm);
    false
}
