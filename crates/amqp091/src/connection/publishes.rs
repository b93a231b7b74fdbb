//! From the frames of publishes to the broker, a run at a time.
//!
//! A run is the publishes of one channel that lie whole in the input, one after another. Its channel is found, its
//! publisher admitted, and its queues served, only once.

use crate::channel::incoming::{Content, Incoming, split_content};
use crate::channel::publish;
use crate::channel::state::{Call, Mode, Own};
use crate::fault::{Result, fail};
use crate::wire::frame::{self, ContentHeader, Frame, Kind, Split};
use crate::wire::method::{Arguments, BasicPublish, MethodId};
use leveret_broker::{Broker, ClientKey, Publish, Routed};
use leveret_session::connection::admission::{self, RUN_BYTES_MAX};
use leveret_session::{Progress, Sessions, pump};

/// The publishes that follow the first of a run.
struct Followers<'a, 'b> {
    /// The method frame of the latest.
    latest: Frame<'b>,
    input: &'b mut &'a [u8],
    /// The run ends once the input is this short.
    end: usize,
    payload_max: usize,
}

struct Follower<'a> {
    /// `None` if the method is that of the publish before.
    method: Option<BasicPublish<'a>>,
    content: Content<'a>,
}

impl<'a> Followers<'a, '_> {
    /// Whatever is not a sound and whole publish stays in the input, to be handled in its turn.
    #[inline(always)]
    fn next(&mut self) -> Option<Follower<'a>> {
        let input = Some(*self.input).filter(|input| input.len() > self.end)?;
        let (method, mut rest) = match frame::strip_repeat(input, self.latest) {
            Some(rest) => (None, rest),
            None => self.split_method(input).map(|(method, rest)| (Some(method), rest))?,
        };
        let content = split_content(&mut rest, self.latest.channel, self.payload_max)?;
        *self.input = rest;
        Some(Follower { method, content })
    }

    #[inline]
    fn split_method(&mut self, input: &'a [u8]) -> Option<(BasicPublish<'a>, &'a [u8])> {
        let Ok(Split::Whole(frame)) = frame::split(input, self.payload_max) else { return None };
        let (id, arguments) = MethodId::split(frame.payload).ok()?;
        if (frame.kind, frame.channel, id) != (Kind::Method, self.latest.channel, BasicPublish::ID) {
            return None;
        }
        self.latest = frame;
        let method = BasicPublish::parse(arguments).ok().filter(|method| !method.immediate)?;
        Some((method, &input[frame.payload.len() + frame::OVERHEAD_BYTES..]))
    }
}

/// Whether a `basic.publish` must wait for the queues that it is bound for. Its header is in `after`, if that has come.
#[inline]
pub(super) fn is_in_arrears(
    broker: &mut Broker,
    client: ClientKey,
    BasicPublish { exchange, routing_key, .. }: BasicPublish,
    channel: u16,
    after: &[u8],
) -> bool {
    if broker.must_look_ahead(client) {
        let header = match frame::split(after, usize::MAX) {
            Ok(Split::Whole(frame)) if (frame.kind, frame.channel) == (Kind::Header, channel) => {
                ContentHeader::parse(frame.payload).ok()
            }
            _ => None,
        };
        let bare = Publish::bare(exchange, routing_key);
        broker.look_ahead(client, Publish { properties: header.map_or(bare.properties, |it| it.properties), ..bare });
    }
    broker.is_in_arrears(client)
}

/// For a `basic.publish` that has been admitted. `after` is the input behind its frame.
#[inline]
pub(super) fn begin<'a>(
    sessions: &mut Sessions,
    broker: &mut Broker,
    client: ClientKey,
    method: BasicPublish<'a>,
    method_frame: Frame,
    after: &mut &'a [u8],
) -> Result<Progress> {
    let payload_max = sessions.connections[sessions.channels[client].connection].tuning.payload_max;
    let end = after.len().saturating_sub(RUN_BYTES_MAX);
    let Some(first) = split_content(after, method_frame.channel, payload_max) else {
        sessions.call::<Own>(broker, client).own.incoming = Some(Incoming::new(method).into());
        return Ok(Progress::Gathered);
    };
    run(
        sessions,
        broker,
        client,
        method,
        first,
        Some(Followers { latest: method_frame, input: after, end, payload_max }),
    )
}

/// Takes the next frame of a publish that did not arrive in one piece.
pub(super) fn resume(
    sessions: &mut Sessions,
    broker: &mut Broker,
    client: ClientKey,
    frame: Frame,
) -> Result<Progress> {
    let mut incoming = sessions.call::<Own>(broker, client).own.incoming.take().expect("a publish has begun");
    let connection = &sessions.connections[sessions.channels[client].connection];
    match incoming.take(broker, frame, |bytes| Ok(admission::check_unfinished(sessions, broker, connection, bytes)?))? {
        Some((method, content)) => run(sessions, broker, client, method, content, None),
        None => {
            incoming.recharge(&connection.account);
            sessions.call::<Own>(broker, client).own.incoming = Some(incoming);
            Ok(Progress::Gathered)
        }
    }
}

#[inline(never)]
fn run<'a>(
    sessions: &mut Sessions,
    broker: &mut Broker,
    client: ClientKey,
    mut method: BasicPublish<'a>,
    mut content: Content<'a>,
    mut followers: Option<Followers<'a, '_>>,
) -> Result<Progress> {
    if method.immediate {
        fail!(NotImplemented, "immediate=true");
    }
    let (before, mut call, mut has_new_route) = (broker.pipeline_bytes(), sessions.call::<Own>(broker, client), false);
    let mut previous = None;
    let loner = loop {
        let (BasicPublish { exchange, routing_key, mandatory, .. }, Content { properties, body }) = (method, content);
        let routed = call.broker.route(
            client,
            Publish { exchange, routing_key, properties, body, original: &[], is_mandatory: mandatory },
        )?;
        if !call.broker.may_gather(&routed) || (has_new_route && call.broker.would_overtake(&routed, previous)) {
            break Some(routed);
        }
        previous = routed.sole_queue();
        publish::submit(&mut call, routed)?;
        let Some(next) = followers.as_mut().filter(|_| !call.broker.steps().is_spent()).and_then(Followers::next)
        else {
            break None;
        };
        (has_new_route, method, content) = (next.method.is_some(), next.method.unwrap_or(method), next.content);
    };
    let added = call.broker.pipeline_bytes() - before;
    charge(&mut call, added);
    loner.map_or(Ok(()), |routed| alone(sessions, broker, client, routed)).map(|()| Progress::Done)
}

/// For a message that must find its queues served, and have them served before the next.
#[inline(never)]
fn alone(sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, routed: Routed) -> Result<()> {
    pump::run(sessions, broker);
    if sessions.is_open(client) {
        let (before, call) = (broker.pipeline_bytes(), &mut sessions.call(broker, client));
        publish::submit(call, routed)?;
        charge(call, call.broker.pipeline_bytes() - before);
    }
    Ok(())
}

/// Charges a connection for what a channel has added to the pipeline, or to a transaction.
#[inline]
pub(super) fn charge(call: &mut Call, pipeline_bytes: u64) {
    call.throttle.charge(pipeline_bytes);
    if let Mode::Transaction(open) = &mut call.own.mode {
        open.holding.set_transaction(call.account, open.work.bytes());
    }
}
