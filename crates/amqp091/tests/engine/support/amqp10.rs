//! Lets a client of the simulation speak AMQP 1.0. It says what it would in 0-9-1, and hears the same events.
//!
//! Frames are encoded and decoded by `fe2o3-amqp-types`, which so checks those that the broker handles by hand.

use super::socket::Interpreter;
use super::{Client, Delivery, Event, FRAME_MAX, LOOPBACK, Sim, id_of};
use fe2o3_amqp_types::definitions::{ConnectionError, Role, SenderSettleMode};
use fe2o3_amqp_types::messaging::message::__private::{Deserializable, Serializable};
use fe2o3_amqp_types::messaging::*;
use fe2o3_amqp_types::performatives::{self, *};
use fe2o3_amqp_types::primitives::SimpleValue;
use fe2o3_amqp_types::sasl::SaslInit;
use leveret_amqp10::wire::frame::{self, AMQP_HEADER, Kind, SASL_HEADER, Split};
use leveret_amqp10::wire::value::{self, Value};
use leveret_amqp091::wire::frame::{self as old, ContentHeader};
use leveret_amqp091::wire::{Method, method};
use leveret_codec::Value as Field;
use std::collections::{BTreeMap, VecDeque};
use std::mem;

/// The client's incoming window. It is narrow, so that it often closes in the middle of a message.
const WINDOW_FRAMES: u32 = 12;
const NO_LIMIT: u32 = 1 << 30;
/// The handle of the anonymous relay. Consumers have the ones after it.
const RELAY: u32 = 0;

impl Sim {
    /// With a session, and a link that publishes unsettled.
    pub fn connect_over_amqp10(&mut self) -> Client {
        let (client, mut session) = (self.dial(LOOPBACK), Session::default());
        session.attach("relay", RELAY, Role::Sender, SenderSettleMode::Unsettled);
        self.send_bytes(client, &[handshake10(), mem::take(&mut session.out)].concat());
        self.interpret(client, session);
        self.turn_until(client, "begin");
        client
    }
}

/// All that `guest` says up to a session on channel 1.
pub fn handshake10() -> Vec<u8> {
    let (mut out, initial_response) = (SASL_HEADER.to_vec(), Some(b"\0guest\0guest".to_vec().into()));
    frame::write(&mut out, Kind::Sasl, 0, &SaslInit { mechanism: "PLAIN".into(), initial_response, hostname: None });
    out.extend(AMQP_HEADER);
    let open = Open {
        container_id: "simulation".into(),
        hostname: None,
        max_frame_size: FRAME_MAX.into(),
        channel_max: 16.into(),
        idle_time_out: None,
        outgoing_locales: None,
        incoming_locales: None,
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
    };
    frame::write(&mut out, Kind::Amqp, 0, &open);
    out.extend(frame10(1, begin(), &[]));
    out
}

pub fn begin() -> Begin {
    Begin {
        remote_channel: None,
        next_outgoing_id: 0,
        incoming_window: WINDOW_FRAMES,
        outgoing_window: NO_LIMIT,
        handle_max: 255.into(),
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
    }
}

pub fn attach(name: &str, handle: u32, role: Role, snd_settle_mode: SenderSettleMode) -> Attach {
    Attach {
        name: name.into(),
        handle: handle.into(),
        initial_delivery_count: (role == Role::Sender).then_some(0),
        role,
        snd_settle_mode,
        rcv_settle_mode: Default::default(),
        source: Some(Source::default().into()),
        target: Some(Box::new(Target::default().into())),
        unsettled: None,
        incomplete_unsettled: false,
        max_message_size: None,
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
    }
}

pub fn transfer(handle: u32, id: u32) -> Transfer {
    Transfer {
        handle: handle.into(),
        delivery_id: Some(id),
        delivery_tag: Some(id.to_be_bytes().to_vec().into()),
        message_format: Some(0),
        settled: None,
        more: false,
        rcv_settle_mode: None,
        state: None,
        resume: false,
        aborted: false,
        batchable: false,
    }
}

pub fn frame10(channel: u16, performative: impl serde::Serialize, payload: &[u8]) -> Vec<u8> {
    let performative = serde_amqp::to_vec(&performative).unwrap();
    [&frame::head(Kind::Amqp, channel, performative.len() + payload.len())[..], &performative, payload].concat()
}

/// Takes the protocol headers and the SASL frames off `input`, and then the next frame's performative and payload.
pub fn next_performative<'a>(input: &mut &'a [u8]) -> Option<(Performative, &'a [u8])> {
    loop {
        if let Some(rest) = input.strip_prefix(SASL_HEADER).or(input.strip_prefix(AMQP_HEADER)) {
            *input = rest;
            continue;
        }
        let Split::Whole(frame, rest) = frame::split(input, usize::MAX).expect("the broker's frames are sound") else {
            return None;
        };
        *input = rest;
        if frame.kind == Kind::Amqp && !frame.body.is_empty() {
            let mut payload = frame.body;
            return Some((serde_amqp::from_reader(&mut payload).expect("it is a performative"), payload));
        }
    }
}

#[derive(Default)]
struct Session {
    out: Vec<u8>,
    frames_sent: u32,
    frames_received: u32,
    /// For the consumers that follow.
    prefetch: u32,
    consumers: Vec<Consumer>,
    /// The handle of each delivery that is not settled.
    unsettled: BTreeMap<u32, u32>,
    arriving: Vec<u8>,
    /// The publishes after the first `answered`: each message's id, and its outcome if that came before an earlier one's.
    published: VecDeque<(u64, Option<DeliveryState>)>,
    answered: u32,
    has_ended: bool,
}

struct Consumer {
    queue: String,
    /// The delivery-count that it may reach.
    limit: u32,
    received: u32,
}

impl Interpreter for Session {
    fn say(&mut self, mut frames: &[u8]) -> Vec<u8> {
        let mut next = || {
            let old::Split::Whole(frame) = old::split(frames, usize::MAX).unwrap() else { return None };
            frames = &frames[frame.payload.len() + old::OVERHEAD_BYTES..];
            Some(frame.payload)
        };
        while let Some(payload) = next() {
            match Method::parse(payload).unwrap() {
                Method::BasicPublish(publish) => {
                    let (header, mut body) = (ContentHeader::parse(next().unwrap()).unwrap(), Vec::new());
                    while (body.len() as u64) < header.body_bytes {
                        body.extend(next().unwrap());
                    }
                    self.publish(publish, leveret_codec::Properties::parse(header.properties).unwrap(), body);
                }
                other => self.request(other),
            }
        }
        mem::take(&mut self.out)
    }

    fn hear(&mut self, input: &mut &[u8], events: &mut Vec<Event>) -> Vec<u8> {
        while let Some((performative, payload)) = next_performative(input) {
            match performative {
                Performative::Begin(_) => events.push(Event::Other("begin")),
                Performative::Transfer(transfer) => events.extend(self.receive(transfer, payload)),
                Performative::Disposition(disposition) => self.learn(disposition, events),
                Performative::End(End { error: None }) => events.push(Event::Other("channel.close_ok")),
                Performative::Close(Close { error: Some(error) }) => {
                    let is_forced = error.condition == ConnectionError::ConnectionForced.into();
                    events.push(Event::ConnectionClosed(if is_forced { 320 } else { 541 }));
                }
                Performative::Open(_) | Performative::Attach(_) | Performative::Flow(_) => {}
                other => panic!("nothing called for {other:?}"),
            }
        }
        mem::take(&mut self.out)
    }
}

impl Session {
    fn send(&mut self, performative: impl serde::Serialize, payload: &[u8]) {
        if !self.has_ended {
            self.out.extend(frame10(1, performative, payload));
        }
    }

    fn attach(&mut self, name: &str, handle: u32, role: Role, mode: SenderSettleMode) {
        let source =
            Source { address: (role == Role::Receiver).then(|| format!("/queues/{name}")), ..Source::default() };
        self.send(Attach { source: Some(source.into()), ..attach(name, handle, role, mode) }, &[]);
    }

    fn flow(&mut self, handle: Option<u32>) {
        let consumer = handle.map(|handle| &self.consumers[handle as usize - 1]);
        let flow = Flow {
            next_incoming_id: Some(self.frames_received),
            incoming_window: WINDOW_FRAMES,
            next_outgoing_id: self.frames_sent,
            outgoing_window: NO_LIMIT,
            handle: handle.map(Into::into),
            delivery_count: consumer.map(|it| it.received),
            link_credit: consumer.map(|it| it.limit - it.received),
            available: None,
            drain: false,
            echo: false,
            properties: None,
        };
        self.send(flow, &[]);
    }

    fn request(&mut self, method: Method) {
        let failed = Modified { delivery_failed: Some(true), undeliverable_here: None, message_annotations: None };
        let refusal = |requeue: bool, way_back| if requeue { way_back } else { Rejected { error: None }.into() };
        match method {
            Method::BasicQos(qos) => self.prefetch = qos.prefetch_count.into(),
            Method::BasicConsume(method::BasicConsume { queue, no_ack, .. }) => {
                let limit = if no_ack || self.prefetch == 0 { NO_LIMIT } else { self.prefetch };
                self.consumers.push(Consumer { queue: queue.into(), limit, received: 0 });
                let mode = if no_ack { SenderSettleMode::Settled } else { SenderSettleMode::Unsettled };
                self.attach(queue, self.consumers.len() as u32, Role::Receiver, mode);
                self.flow(Some(self.consumers.len() as u32));
            }
            Method::BasicAck(it) => self.settle(it.delivery_tag, it.multiple, Accepted {}.into()),
            Method::BasicReject(it) => self.settle(it.delivery_tag, false, refusal(it.requeue, failed.into())),
            Method::BasicNack(it) => self.settle(it.delivery_tag, it.multiple, refusal(it.requeue, Released {}.into())),
            Method::ChannelClose(_) => {
                self.send(End { error: None }, &[]);
                self.has_ended = true;
            }
            other => panic!("AMQP 1.0 has no {}", other.name()),
        }
    }

    /// A tag is one more than its delivery's id.
    fn settle(&mut self, tag: u64, is_all: bool, state: DeliveryState) {
        let ids = if is_all { Vec::from_iter(self.unsettled.keys().copied()) } else { vec![tag as u32 - 1] };
        let (Some(&first), last) = (ids.first(), ids.last().copied()) else { return };
        let (role, state) = (Role::Receiver, Some(state));
        self.send(performatives::Disposition { role, first, last, settled: true, state, batchable: false }, &[]);
        let mut handles = Vec::from_iter(ids.iter().map(|id| self.unsettled.remove(id).unwrap()));
        handles.iter().for_each(|&handle| self.consumers[handle as usize - 1].limit += 1);
        handles.sort_unstable();
        handles.dedup();
        handles.into_iter().for_each(|handle| self.flow(Some(handle)));
    }

    fn publish(&mut self, publish: method::BasicPublish, properties: leveret_codec::Properties, body: Vec<u8>) {
        let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
        let to = match (text(publish.exchange), text(publish.routing_key)) {
            (exchange, queue) if exchange.is_empty() => format!("/queues/{queue}"),
            (exchange, key) if key.is_empty() => format!("/exchanges/{exchange}"),
            (exchange, key) => format!("/exchanges/{exchange}/{key}"),
        };
        let headers = properties.headers.unwrap_or_default().iter().map(|(name, value)| match value {
            Field::String(value) => (text(name), SimpleValue::String(text(value))),
            number => (text(name), SimpleValue::Long(number.as_integer().unwrap())),
        });
        let id = self.answered + self.published.len() as u32;
        self.published.push_back((id_of(&body), None));
        let message = Message {
            header: Some(Header {
                durable: properties.delivery_mode == Some(2),
                // 4 is the default, and so left out. The broker then takes it for none, as RabbitMQ does.
                priority: properties
                    .priority
                    .map_or_else(Priority::default, |it| Priority(if it == 4 { 5 } else { it })),
                ttl: properties.expiration.map(|ms| text(ms).parse().unwrap()),
                ..Header::default()
            }),
            delivery_annotations: None,
            message_annotations: None,
            properties: Some(Properties {
                message_id: properties.message_id.map(|id| text(id).into()),
                to: Some(to),
                ..Properties::default()
            }),
            application_properties: Some(ApplicationProperties(headers.collect())),
            body: Data(body.into()),
            footer: None,
        };
        // Every third message comes in small pieces.
        let (bytes, piece_bytes) =
            (serde_amqp::to_vec(&Serializable(message)).unwrap(), [8000, 8000, 400][id as usize % 3]);
        let mut pieces = bytes.chunks(piece_bytes.max(bytes.len() / 40)).peekable();
        while let Some(piece) = pieces.next() {
            self.frames_sent += 1;
            self.send(Transfer { more: pieces.peek().is_some(), ..transfer(RELAY, id) }, piece);
        }
    }

    /// Tells the outcomes in the order of the publishes, as confirms come.
    fn learn(&mut self, disposition: performatives::Disposition, events: &mut Vec<Event>) {
        for id in disposition.first..=disposition.last.unwrap_or(disposition.first) {
            let earlier = mem::replace(&mut self.published[(id - self.answered) as usize].1, disposition.state.clone());
            assert_eq!(earlier, None, "delivery {id} was answered twice");
        }
        while let Some((id, Some(state))) = self.published.front().cloned() {
            self.published.pop_front();
            self.answered += 1;
            let tag = self.answered.into();
            match state {
                DeliveryState::Accepted(_) => events.push(Event::Ack(tag)),
                DeliveryState::Released(_) => events.extend([Event::Return(id), Event::Ack(tag)]),
                _ => events.push(Event::Nack(tag)),
            }
        }
    }

    fn receive(&mut self, transfer: Transfer, payload: &[u8]) -> Option<Event> {
        self.frames_received += 1;
        if self.frames_received.is_multiple_of(WINDOW_FRAMES) {
            self.flow(None);
        }
        self.arriving.extend(payload);
        if transfer.more {
            return None;
        }
        let bytes = mem::take(&mut self.arriving);
        let mut rest = &bytes[..];
        let header: Header = serde_amqp::from_reader(&mut rest).unwrap();
        // `serde_amqp` cannot read an array of maps, which `x-opt-deaths` is.
        let annotations = value::read_described(&mut rest).unwrap().1.map().unwrap();
        let Deserializable::<Message<Data>>(message) = serde_amqp::from_slice(rest).unwrap();
        let (id, consumer) = (transfer.delivery_id.unwrap(), &mut self.consumers[transfer.handle.0 as usize - 1]);
        consumer.received += 1;
        assert!(consumer.received <= consumer.limit, "{} was sent more than its credit", consumer.queue);
        self.unsettled.extend((transfer.settled != Some(true)).then_some((id, transfer.handle.0)));
        let number = |name: &str| match annotations.entries().find(|it| it.0.as_text() == Some(name.as_bytes()))?.1 {
            Value::I64(number) => Some(number),
            _ => None,
        };
        Some(Event::Delivery(Delivery {
            id: id_of(&message.body.0),
            tag: u64::from(id) + 1,
            queue: consumer.queue.clone(),
            redelivered: !header.first_acquirer,
            delivery_count: number("x-delivery-count"),
            delay: number("x-delay"),
            offset: number("x-stream-offset"),
            is_annotated: annotations.entries().any(|it| it.0.as_text() == Some(b"x-opt-why")),
        }))
    }
}
