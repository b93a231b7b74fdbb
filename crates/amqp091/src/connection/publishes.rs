//! From the frames of publishes to the broker, a run at a time.
//!
//! A run is the publishes that lie whole in the input, one after another, with the same method frame. Its channel is
//! found, its method parsed and admitted, and its queues served, only once.

use crate::channel::incoming::{Content, Incoming, split_content};
use crate::channel::publish;
use crate::channel::state::{Mode, Progress};
use crate::connection::limits;
use crate::fault::{Result, fail};
use crate::pump;
use crate::sessions::Sessions;
use crate::wire::frame::{self, Frame};
use crate::wire::method::BasicPublish;
use leveret_broker::{Broker, ClientKey, Publish, Routed};

/// A run takes no further publish after this much input, which bounds how far it overshoots any back-pressure.
const RUN_BYTES_MAX: usize = 32 << 10;

/// The publishes that follow the first of a run.
struct Repeats<'a, 'b> {
    method_frame: Frame<'b>,
    input: &'b mut &'a [u8],
    /// The run ends once the input is this short.
    end: usize,
    payload_max: usize,
}

impl<'a> Repeats<'a, '_> {
    #[inline(always)]
    fn next(&mut self) -> Option<Content<'a>> {
        let mut rest = frame::strip_repeat(self.input, self.method_frame).filter(|_| self.input.len() > self.end)?;
        split_content(&mut rest, self.method_frame.channel, self.payload_max).inspect(|_| *self.input = rest)
    }
}

/// For a `basic.publish` that has been admitted. `after` is the input behind its frame.
#[inline]
pub(super) fn begin(
    sessions: &mut Sessions,
    broker: &mut Broker,
    client: ClientKey,
    method: BasicPublish,
    method_frame: Frame,
    after: &mut &[u8],
) -> Result<Progress> {
    let payload_max = sessions.connections[sessions.channels[client].connection].tuning.payload_max;
    let end = after.len().saturating_sub(RUN_BYTES_MAX);
    let Some(first) = split_content(after, method_frame.channel, payload_max) else {
        sessions.channels[client].incoming = Some(Incoming::new(method).into());
        return Ok(Progress::Gathered);
    };
    run(sessions, broker, client, method, first, Some(Repeats { method_frame, input: after, end, payload_max }))
}

/// Takes the next frame of a publish that did not arrive in one piece.
pub(super) fn resume(
    sessions: &mut Sessions,
    broker: &mut Broker,
    client: ClientKey,
    mut incoming: Box<Incoming>,
    frame: Frame,
) -> Result<Progress> {
    let connection = &sessions.connections[sessions.channels[client].connection];
    match incoming.take(broker, frame, |bytes| limits::check_unfinished(sessions, broker, connection, bytes))? {
        Some((method, content)) => run(sessions, broker, client, method, content, None),
        None => {
            let bytes = incoming.body_bytes() as u64;
            incoming.charge.set(&connection.account, bytes);
            sessions.channels[client].incoming = Some(incoming);
            Ok(Progress::Gathered)
        }
    }
}

#[inline(never)]
fn run<'a>(
    sessions: &mut Sessions,
    broker: &mut Broker,
    client: ClientKey,
    BasicPublish { exchange, routing_key, mandatory, immediate, .. }: BasicPublish,
    mut content: Content<'a>,
    mut repeats: Option<Repeats<'a, '_>>,
) -> Result<Progress> {
    if immediate {
        fail!(NotImplemented, "immediate=true");
    }
    let (before, mut call) = (broker.pipeline_bytes(), sessions.call(broker, client));
    let loner = loop {
        let Content { properties, body } = content;
        let routed =
            call.broker.route(client, Publish { exchange, routing_key, properties, body, is_mandatory: mandatory })?;
        if !call.broker.may_gather(&routed) {
            break Some(routed);
        }
        publish::submit(&mut call, routed)?;
        let Some(next) = repeats.as_mut().and_then(Repeats::next) else { break None };
        content = next;
    };
    charge(sessions, client, broker.pipeline_bytes() - before);
    loner.map_or(Ok(()), |routed| alone(sessions, broker, client, routed)).map(|()| Progress::Done)
}

/// For a message that must find its queues served, and have them served before the next.
#[inline(never)]
fn alone(sessions: &mut Sessions, broker: &mut Broker, client: ClientKey, routed: Routed) -> Result<()> {
    pump::run(sessions, broker);
    if sessions.channels.get(client).is_some_and(|channel| !channel.is_closing) {
        let before = broker.pipeline_bytes();
        publish::submit(&mut sessions.call(broker, client), routed)?;
        charge(sessions, client, broker.pipeline_bytes() - before);
    }
    Ok(())
}

/// Charges a connection for what its publishes have added to the pipeline, or to a transaction.
#[inline]
fn charge(sessions: &mut Sessions, client: ClientKey, pipeline_bytes: u64) {
    let channel = &mut sessions.channels[client];
    let connection = &mut sessions.connections[channel.connection];
    connection.throttle.charge(pipeline_bytes);
    if let Mode::Transaction(open) = &mut channel.mode {
        open.charge.set(&connection.account, open.work.bytes());
    }
}
