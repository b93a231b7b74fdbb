//! A client's end of a connection, and what it makes of the frames that arrive.

use super::{Engine, id_of};
use leveret_amqp091::wire::Method;
use leveret_amqp091::wire::frame::{self, ContentHeader, Frame, Kind, PROTOCOL_HEADER, Split};
use leveret_codec::Properties;
use leveret_session::ConnectionKey;
use std::collections::VecDeque;

/// Not a round number, so that reads end in the middle of frames.
const READ_BYTES: usize = 4001;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    Delivery(Delivery),
    Return(u64),
    /// Every publish up to this one is confirmed.
    Ack(u64),
    Nack(u64),
    ChannelClosed(u16),
    ConnectionClosed(u16),
    /// Any other method, by name, or a heartbeat.
    Other(&'static str),
}

impl Event {
    pub fn into_delivery(self) -> Option<Delivery> {
        if let Self::Delivery(delivery) = self { Some(delivery) } else { None }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Delivery {
    /// Which message it is. The whole body has been checked against this.
    pub id: u64,
    pub tag: u64,
    /// Consumers are tagged with the name of their queue. Empty for `basic.get`.
    pub queue: String,
    pub redelivered: bool,
    pub delivery_count: Option<i64>,
    pub delay: Option<i64>,
    pub offset: Option<i64>,
    /// Whether a consumer's annotation `x-opt-why` has been added.
    pub is_annotated: bool,
}

/// Stands between a client and its socket, if that speaks another protocol. Each method returns what to send.
pub trait Interpreter {
    /// For whole requests in AMQP 0-9-1.
    fn say(&mut self, frames: &[u8]) -> Vec<u8>;

    /// Takes the whole frames off `input`.
    fn hear(&mut self, input: &mut &[u8], events: &mut Vec<Event>) -> Vec<u8>;
}

pub(super) struct Socket {
    pub interpreter: Option<Box<dyn Interpreter>>,
    pub key: Option<ConnectionKey>,
    pub outbox: VecDeque<u8>,
    pub room: usize,
    pub events: Vec<Event>,
    is_paused: bool,
    inbox: Vec<u8>,
    /// The content that is arriving: its delivery unless it is a return, its size, and its body so far.
    content: (Option<Delivery>, usize, Vec<u8>),
}

impl Socket {
    pub fn new(key: ConnectionKey) -> Self {
        let (outbox, events, inbox, content) = Default::default();
        Self { interpreter: None, key: Some(key), outbox, room: usize::MAX, events, is_paused: false, inbox, content }
    }

    pub fn can_feed(&self) -> bool {
        self.key.is_some() && !self.is_paused && !self.outbox.is_empty()
    }

    pub fn feed(&mut self, engine: &mut Engine) {
        let Some(key) = self.key.filter(|_| self.can_feed()) else { return };
        self.is_paused = !engine.sessions.wants_input(key);
        if !self.is_paused {
            let length = self.outbox.len().min(READ_BYTES).min(engine.sessions.input_bytes_max(&engine.broker, key));
            engine.sessions.handle_input(&mut engine.broker, key, &Vec::from_iter(self.outbox.drain(..length)));
        }
    }

    /// Takes what the engine has to say, as far as there is room.
    pub fn attend(&mut self, engine: &mut Engine) {
        let Some(key) = self.key else { return };
        let mut bytes = Vec::from_iter(engine.sessions.output(key)).concat();
        bytes.truncate(self.room);
        if !bytes.is_empty() {
            self.room -= bytes.len();
            engine.sessions.handle_written(&mut engine.broker, key, bytes.len());
            self.parse(&bytes);
        }
        self.is_paused &= !engine.sessions.wants_input(key);
        if engine.sessions.is_finished(&engine.broker, key) {
            self.close(engine);
        }
    }

    pub fn close(&mut self, engine: &mut Engine) {
        if let Some(key) = self.key.take() {
            engine.sessions.handle_disconnect(&mut engine.broker, key);
        }
    }

    fn parse(&mut self, bytes: &[u8]) {
        let mut inbox = std::mem::take(&mut self.inbox);
        inbox.extend_from_slice(bytes);
        if let Some(interpreter) = &mut self.interpreter {
            let mut rest = &inbox[..];
            self.outbox.extend(interpreter.hear(&mut rest, &mut self.events));
            return self.inbox = rest.to_vec();
        }
        // The protocol header is the answer to a wrong greeting.
        let mut rest = inbox.strip_prefix(PROTOCOL_HEADER).unwrap_or(&inbox);
        while let Split::Whole(frame) = frame::split(rest, usize::MAX).expect("the broker's frames are sound") {
            rest = &rest[frame.payload.len() + frame::OVERHEAD_BYTES..];
            let event = self.interpret(frame);
            self.events.extend(event);
        }
        self.inbox = rest.to_vec();
    }

    fn interpret(&mut self, frame: Frame) -> Option<Event> {
        let (delivery, size, body) = &mut self.content;
        match frame.kind {
            Kind::Heartbeat => return Some(Event::Other("heartbeat")),
            Kind::Method => {
                let (tag, redelivered, queue) = match Method::parse(frame.payload).unwrap() {
                    Method::BasicDeliver(it) => (it.delivery_tag, it.redelivered, it.consumer_tag),
                    Method::BasicGetOk(it) => (it.delivery_tag, it.redelivered, &[][..]),
                    Method::BasicReturn(_) => return None,
                    Method::BasicAck(ack) => return Some(Event::Ack(ack.delivery_tag)),
                    Method::BasicNack(nack) => return Some(Event::Nack(nack.delivery_tag)),
                    Method::ChannelClose(close) => return Some(Event::ChannelClosed(close.code)),
                    Method::ConnectionClose(close) => return Some(Event::ConnectionClosed(close.code)),
                    other => return Some(Event::Other(other.name())),
                };
                let queue = String::from_utf8_lossy(queue).into();
                *delivery = Some(Delivery { tag, redelivered, queue, ..Delivery::default() });
                return None;
            }
            Kind::Header => {
                let header = ContentHeader::parse(frame.payload).unwrap();
                let headers = Properties::parse(header.properties).unwrap().headers.unwrap_or_default();
                if let Some(delivery) = delivery {
                    delivery.delivery_count = headers.get("x-delivery-count").and_then(|count| count.as_integer());
                    delivery.delay = headers.get("x-delay").and_then(|delay| delay.as_integer());
                    delivery.offset = headers.get("x-stream-offset").and_then(|offset| offset.as_integer());
                    delivery.is_annotated = headers.get("x-opt-why").is_some();
                }
                *size = header.body_bytes as usize;
            }
            Kind::Body => body.extend_from_slice(frame.payload),
        }
        (body.len() == *size).then(|| {
            let id = id_of(&std::mem::take(body));
            delivery.take().map_or(Event::Return(id), |delivery| Event::Delivery(Delivery { id, ..delivery }))
        })
    }
}
