//! The bytes that a client sends, all on channel 1. The cluster's simulation uses them too.

use super::Delivery;
use leveret_amqp091::wire::frame::{self, BASIC_CLASS, ContentHeader, Kind, PROTOCOL_HEADER};
use leveret_amqp091::wire::method::*;
use leveret_codec::{Properties, TableBuf, Value};

pub const LOOPBACK: &str = "127.0.0.1:40000";
pub const FRAME_MAX: u32 = 8192;
pub const QUORUM: Argument = ("x-queue-type", Value::String(b"quorum"));
/// The id of a body that [`body`] did not make.
pub const GARBLED: u64 = u64::MAX;

pub type Argument<'a> = (&'a str, Value<'a>);

pub fn dead_letters_to(queue: &str) -> [Argument<'_>; 2] {
    [("x-dead-letter-exchange", Value::text("")), ("x-dead-letter-routing-key", Value::text(queue))]
}

/// At least 8 bytes, each of which depends on the id and the size.
pub fn body(id: u64, bytes: usize) -> Vec<u8> {
    id.to_be_bytes().into_iter().chain((8..bytes).map(|at| (id as usize + bytes + at) as u8)).collect()
}

pub fn id_of(received: &[u8]) -> u64 {
    let id = received.first_chunk().map(|id| u64::from_be_bytes(*id));
    id.filter(|&id| id <= u32::MAX.into() && received == body(id, received.len())).unwrap_or(GARBLED)
}

pub fn ids(deliveries: &[Delivery]) -> Vec<u64> {
    deliveries.iter().map(|delivery| delivery.id).collect()
}

pub fn frame_of(method: impl Arguments) -> Vec<u8> {
    let mut out = Vec::new();
    method.write(1, &mut out);
    out
}

pub fn to<'a>(exchange: &'a str, routing_key: &'a str) -> BasicPublish<'a> {
    BasicPublish { exchange: exchange.as_bytes(), routing_key: routing_key.as_bytes(), ..Default::default() }
}

pub fn publish_frames(publish: BasicPublish, properties: Properties, body: &[u8]) -> Vec<u8> {
    let (mut out, properties) = (frame_of(publish), &properties.encode());
    ContentHeader { class: BASIC_CLASS, body_bytes: body.len() as u64, properties }.write(1, &mut out);
    for piece in body.chunks(FRAME_MAX as usize - frame::OVERHEAD_BYTES) {
        frame::write(&mut out, Kind::Body, 1, |out| out.extend_from_slice(piece));
    }
    out
}

/// All that `guest` says up to an open channel.
pub fn handshake(heartbeat: u16) -> Vec<u8> {
    handshake_as("guest", heartbeat)
}

/// Each user's password is its name.
pub fn handshake_as(user: &str, heartbeat: u16) -> Vec<u8> {
    let capabilities = ["connection.blocked", "authentication_failure_close", "consumer_cancel_notify"];
    let capabilities = TableBuf::from_iter(capabilities.map(|it| (it, Value::Bool(true))));
    let credentials = format!("\0{user}\0{user}");
    let properties = TableBuf::from_iter([("capabilities", Value::Table(capabilities.view()))]);
    let (mut out, response) = (PROTOCOL_HEADER.to_vec(), Long(credentials.as_bytes()));
    ConnectionStartOk { client_properties: properties.view(), mechanism: "PLAIN", response, locale: "en_US" }
        .write(0, &mut out);
    ConnectionTuneOk { channel_max: 16, frame_max: FRAME_MAX, heartbeat }.write(0, &mut out);
    ConnectionOpen { vhost: "/", ..Default::default() }.write(0, &mut out);
    ChannelOpen::default().write(1, &mut out);
    out
}
