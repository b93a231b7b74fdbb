//! What only this protocol keeps for a connection.

use leveret_codec::{Table, Value};
use leveret_session::connection::state::Connection;
use std::collections::VecDeque;

#[derive(Default)]
pub(crate) struct Own {
    pub capabilities: Capabilities,
    pub closed_channels: VecDeque<ClosedChannel>,
    /// The client may rely on something that ends with this engine, such as a consumer.
    pub is_tied_to_engine: bool,
}

/// The methods that the client understands, beyond the specification's.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Capabilities {
    pub cancel_notify: bool,
    pub blocked: bool,
    pub authentication_failure_close: bool,
}

impl Capabilities {
    pub fn of(client_properties: Table) -> Self {
        let told = client_properties.get("capabilities").and_then(Value::as_table).unwrap_or_default();
        let has = |name: &str| told.get(name) == Some(Value::Bool(true));
        Self {
            cancel_notify: has("consumer_cancel_notify"),
            blocked: has("connection.blocked"),
            authentication_failure_close: has("authentication_failure_close"),
        }
    }
}

/// A channel that the client has closed, and whose `close-ok` may have yet to be sent.
pub(crate) struct ClosedChannel {
    pub number: u16,
    /// Where in the output the `close-ok` ends.
    pub end: u64,
}

/// For a connection that has been greeted.
pub(crate) fn own(connection: &Connection) -> &Own {
    connection.own.downcast_ref().expect("the greeting set it")
}

pub(super) fn own_mut(connection: &mut Connection) -> &mut Own {
    connection.own.downcast_mut().expect("the greeting set it")
}

/// For a `close-ok` that has just been written.
pub(super) fn note_closed(connection: &mut Connection, number: u16) {
    let (bytes, closed) = (&connection.outbox.bytes, &own(connection).closed_channels);
    let (end, sent) = (bytes.end(), closed.partition_point(|it| bytes.has_sent(it.end)));
    let closed = &mut own_mut(connection).closed_channels;
    closed.drain(..sent);
    closed.push_back(ClosedChannel { number, end });
}

/// Until its `close-ok` is out, another thread of the client may still be using a channel.
pub(super) fn is_just_closed(connection: &Connection, number: u16) -> bool {
    let mut unsent =
        own(connection).closed_channels.iter().rev().take_while(|it| !connection.outbox.bytes.has_sent(it.end));
    unsent.any(|closed| closed.number == number)
}
