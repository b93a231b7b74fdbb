//! What clients say, all on channel 1. A request lies in its socket until the next turn.

use super::{Client, Delivery, Event, Sim};
use leveret_wire::frame::{self, BASIC_CLASS, ContentHeader, Kind, PROTOCOL_HEADER};
use leveret_wire::method::*;
use leveret_wire::{Properties, TableBuf, Value};
use std::ops::Range;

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

impl Sim {
    pub fn connect(&mut self) -> Client {
        self.connect_with_heartbeat(0)
    }

    pub fn connect_with_heartbeat(&mut self, seconds: u16) -> Client {
        let client = self.dial(LOOPBACK);
        self.send_bytes(client, &handshake(seconds));
        self.turn();
        assert_eq!(self.received(client).last(), Some(&Event::Other("channel.open_ok")));
        client
    }

    pub fn connect_confirming(&mut self) -> Client {
        let client = self.connect();
        self.send(client, ConfirmSelect { no_wait: true });
        client
    }

    pub fn connect_transactional(&mut self) -> Client {
        let client = self.connect();
        self.send(client, TxSelect {});
        self.turn();
        assert_eq!(self.received(client), [Event::Other("tx.select_ok")]);
        client
    }

    pub fn send(&mut self, client: Client, method: impl Arguments) {
        self.send_bytes(client, &frame_of(method));
    }

    /// Makes one request on a connection of its own, and returns the answer.
    pub fn call(&mut self, method: impl Arguments) -> Vec<Event> {
        let client = self.connect();
        self.send(client, method);
        let events = self.events(client);
        self.disconnect(client);
        events
    }

    pub fn with_queue(mut self, queue: &str, arguments: &[Argument]) -> Self {
        self.declare(queue, true, arguments);
        self
    }

    pub fn declare(&mut self, queue: &str, durable: bool, arguments: &[Argument]) {
        let arguments: TableBuf = arguments.iter().copied().collect();
        let answer = self.call(QueueDeclare { queue, durable, arguments: arguments.view(), ..Default::default() });
        assert_eq!(answer, [Event::Other("queue.declare_ok")]);
        self.audit(queue);
    }

    pub fn bind(&mut self, queue: &str, exchange: &str, routing_key: &str) {
        let answer = self.call(QueueBind { queue, exchange, routing_key, ..Default::default() });
        assert_eq!(answer, [Event::Other("queue.bind_ok")]);
    }

    pub fn publish(&mut self, client: Client, publish: BasicPublish, id: u64, bytes: usize) {
        self.send_bytes(client, &publish_frames(publish, Properties::default(), &body(id, bytes)));
    }

    /// Publishes these messages, and awaits their confirms.
    pub fn fill(&mut self, queue: &str, ids: Range<u64>, bytes: usize) {
        let client = self.connect_confirming();
        ids.clone().for_each(|id| self.publish(client, to("", queue), id, bytes));
        assert_eq!(self.events(client).last(), Some(&Event::Ack(ids.end - ids.start)));
        self.disconnect(client);
    }

    /// With no `prefetch` the consumer does not acknowledge. 0 means no limit.
    pub fn consume(&mut self, client: Client, queue: &str, prefetch: Option<u16>) {
        if let Some(prefetch_count) = prefetch {
            self.send(client, BasicQos { prefetch_count, ..Default::default() });
        }
        let no_ack = prefetch.is_none();
        self.send(client, BasicConsume { queue, consumer_tag: queue, no_ack, no_wait: true, ..Default::default() });
    }

    /// A new client with a consumer, and what that is given.
    pub fn hold(&mut self, queue: &str, prefetch: u16) -> (Client, Vec<Delivery>) {
        let client = self.connect();
        self.consume(client, queue, Some(prefetch));
        (client, self.deliveries(client))
    }

    /// Takes all that the queue will deliver.
    pub fn drain(&mut self, queue: &str) -> Vec<Delivery> {
        let client = self.connect();
        self.consume(client, queue, None);
        let deliveries = self.deliveries(client);
        self.disconnect(client);
        deliveries
    }

    pub fn get(&mut self, client: Client, queue: &str) -> Option<Delivery> {
        self.send(client, BasicGet { queue, ..Default::default() });
        match &self.events(client)[..] {
            [Event::Delivery(delivery)] => Some(delivery.clone()),
            [Event::Other("basic.get_empty")] => None,
            other => panic!("basic.get was answered with {other:?}"),
        }
    }

    pub fn ack(&mut self, client: Client, delivery_tag: u64) {
        self.send(client, BasicAck { delivery_tag, multiple: false });
    }

    pub fn reject(&mut self, client: Client, delivery_tag: u64, requeue: bool) {
        self.send(client, BasicReject { delivery_tag, requeue });
    }
}
