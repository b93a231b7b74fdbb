//! Moving a connection to another engine, without its client having to connect again.
//!
//! Only a connection that publishes with confirms can move. All that it may have lost with the old engine is then
//! unconfirmed, and the new engine nacks that.

use crate::channel::confirms::{Confirms, Tags};
use crate::channel::state::{self as channel, Mode};
use crate::connection::close;
use crate::connection::state::{Capabilities, Own};
use crate::fault::Result;
use crate::send::SendMethod;
use crate::wire::frame::PROTOCOL_HEADER;
use crate::wire::method::{BasicNack, ConnectionUnblocked, Method};
use leveret_broker::{Broker, Receipts, clients};
use leveret_codec::Table;
use leveret_session::connection::open;
use leveret_session::connection::state::{Negotiated, Phase, Presence};
use leveret_session::{ConnectionKey, Mechanism, Sessions};
use serde::{Deserialize, Serialize};

/// All that the next engine must know of a connection.
#[derive(Clone, Serialize, Deserialize)]
pub struct Resumption {
    user: String,
    vhost: String,
    mechanism: Mechanism,
    properties: Vec<u8>,
    connected_at: u64,
    tuning: Negotiated,
    is_blocked: bool,
    channels: Vec<ResumedChannel>,
}

#[derive(Clone, Serialize, Deserialize)]
struct ResumedChannel {
    number: u16,
    tags: Tags,
    last_declared_queue: Option<Box<str>>,
}

/// Whether `method` leaves nothing behind that would end with the engine: it is durable, and its reply says so.
pub(super) fn outlasts_engine(method: &Method) -> bool {
    match method {
        Method::ConfirmSelect(_) | Method::ChannelClose(_) => true,
        Method::ExchangeDeclare(it) => it.passive || (it.durable && !it.no_wait),
        Method::QueueDeclare(it) => it.passive || (it.durable && !it.no_wait && !it.exclusive && !it.auto_delete),
        Method::ExchangeBind(it) => !it.no_wait,
        Method::QueueBind(it) => !it.no_wait,
        _ => false,
    }
}

/// For an engine that is being discarded. Returns the connection's state, and the input that the next engine must take
/// before any other. `None` if the connection cannot move.
pub fn suspend(sessions: &Sessions, broker: &Broker, key: ConnectionKey) -> Option<(Resumption, Vec<u8>)> {
    let connection = &sessions.connections[key];
    let (who, own) = (connection.principal()?, connection.own.downcast_ref::<Own>()?);
    let is_settled = connection.outbox.bytes.is_empty() && connection.presence == Presence::There;
    if own.is_tied_to_engine || !is_settled || connection.peer.insider.is_some() || connection.channels.is_empty() {
        return None;
    }
    let (mut channels, mut input) = (Vec::new(), Vec::new());
    for (&number, &client) in &connection.channels {
        let own: &channel::Own = sessions.dialect(client);
        let Mode::Confirm(confirms) = &own.mode else { return None };
        if !sessions.is_open(client) || sessions.channels[client].is_pending(broker) {
            return None;
        }
        own.incoming.iter().for_each(|it| it.write_frames(number, connection.tuning.payload_max, &mut input));
        let last_declared_queue = own.last_declared_queue.clone();
        channels.push(ResumedChannel { number, tags: confirms.tags(), last_declared_queue });
    }
    input.extend_from_slice(&connection.input);
    let resumption = Resumption {
        user: who.user().into(),
        vhost: who.vhost_name().into(),
        mechanism: connection.peer.mechanism,
        properties: connection.peer.properties.view().as_bytes().into(),
        connected_at: connection.peer.connected_at,
        tuning: connection.tuning,
        is_blocked: connection.is_blocked,
        channels,
    };
    Some((resumption, input))
}

/// For a connection that has had no input yet. It is closed if its user or a limit no longer allows it.
pub fn resume(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, resumption: Resumption) {
    if let Err(fault) = reopen(sessions, broker, key, resumption) {
        close::connection(sessions, broker, key, &fault);
    }
}

fn reopen(sessions: &mut Sessions, broker: &mut Broker, key: ConnectionKey, resumption: Resumption) -> Result<()> {
    let Resumption { user, vhost, mechanism, properties, connected_at, tuning, is_blocked, channels } = resumption;
    sessions.choose_protocol(key, PROTOCOL_HEADER);
    let (connection, properties) = (&mut sessions.connections[key], Table::parse(&properties)?);
    let capabilities = Capabilities::of(properties);
    connection.own = Box::new(Own { capabilities, ..Own::default() });
    (connection.peer.mechanism, connection.peer.properties) = (mechanism, properties.to_buf());
    (connection.peer.connected_at, connection.phase) = (connected_at, Phase::AwaitingOpen { user });
    (connection.tuning, connection.outbox.bytes.frame_max) = (tuning, tuning.payload_max);
    open::connection(sessions, broker, key, &vhost)?;
    for ResumedChannel { number, tags, last_declared_queue } in channels {
        let mut own = channel::Own::default();
        (own.mode, own.last_declared_queue) = (Mode::Confirm(Confirms::after(tags.last)), last_declared_queue);
        let client = open::channel(sessions, broker, key, number, own)?;
        clients::set_receipts(broker, client, Receipts::Confirms);
        if tags.answered < tags.last {
            sessions.sender(key).send(number, &BasicNack { delivery_tag: tags.last, multiple: true, requeue: false });
        }
    }
    if is_blocked && capabilities.blocked {
        sessions.sender(key).send(0, &ConnectionUnblocked {});
    }
    Ok(())
}
