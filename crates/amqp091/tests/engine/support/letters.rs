//! Messages with the properties that expiry, delays and deduplication act on, and the topology that they need.

use super::{Argument, Client, Event, Sim, body, ids, publish_frames, to};
use leveret_amqp091::wire::method::*;
use leveret_broker::definition::{ApplyTo, PolicyDefinition, PolicyKind};
use leveret_broker::inspect::{self, ExchangeInfo};
use leveret_broker::manage;
use leveret_codec::{Properties, TableBuf, Value};
use leveret_store::DropReason;

pub const DEDUPLICATING: Argument = ("x-message-deduplication", Value::Bool(true));

pub const fn integer(name: &str, value: i64) -> Argument<'_> {
    (name, Value::I64(value))
}

#[derive(Clone, Default)]
pub struct Letter {
    id: u64,
    bytes: usize,
    routing_key: String,
    mandatory: bool,
    message_id: Option<String>,
    expiration: Option<String>,
    priority: Option<u8>,
    delivery_mode: Option<u8>,
    headers: TableBuf,
}

pub fn letter(id: u64) -> Letter {
    Letter { id, bytes: 8, ..Letter::default() }
}

pub fn cancel(message_id: impl ToString) -> Letter {
    letter(0).header("x-delay-cancel", Value::text(&message_id.to_string()))
}

pub fn only_policy(pattern: &str, settings: serde_json::Value) -> PolicyDefinition {
    let (name, pattern, settings) = ("only".into(), pattern.into(), settings.as_object().unwrap().clone());
    PolicyDefinition { name, kind: PolicyKind::User, pattern, apply_to: ApplyTo::All, priority: 0, settings }
}

impl Letter {
    pub fn sized(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    pub fn keyed(self, routing_key: &str) -> Self {
        Self { routing_key: routing_key.into(), ..self }
    }

    pub fn mandatory(self) -> Self {
        Self { mandatory: true, ..self }
    }

    pub fn named(self, message_id: impl ToString) -> Self {
        Self { message_id: Some(message_id.to_string()), ..self }
    }

    pub fn expiring(self, ms: u64) -> Self {
        Self { expiration: Some(ms.to_string()), ..self }
    }

    pub fn priority(self, priority: u8) -> Self {
        Self { priority: Some(priority), ..self }
    }

    pub fn delivery_mode(self, mode: u8) -> Self {
        Self { delivery_mode: Some(mode), ..self }
    }

    pub fn delayed(self, ms: i64) -> Self {
        self.header("x-delay", Value::I64(ms))
    }

    pub fn header(mut self, name: &str, value: Value) -> Self {
        self.headers.push(name, value);
        self
    }
}

impl Sim {
    pub fn post(&mut self, client: Client, exchange: &str, letter: Letter) {
        let properties = Properties {
            headers: Some(letter.headers.view()),
            message_id: letter.message_id.as_deref().map(str::as_bytes),
            expiration: letter.expiration.as_deref().map(str::as_bytes),
            priority: letter.priority,
            delivery_mode: letter.delivery_mode,
            ..Properties::default()
        };
        let publish = BasicPublish { mandatory: letter.mandatory, ..to(exchange, &letter.routing_key) };
        self.send_bytes(client, &publish_frames(publish, properties, &body(letter.id, letter.bytes)));
    }

    /// Publishes in one burst, and returns what is said besides the acks. Each publish must get an answer.
    pub fn burst(&mut self, exchange: &str, letters: impl IntoIterator<Item = Letter>) -> Vec<Event> {
        let client = self.connect_confirming();
        let count = letters.into_iter().map(|letter| self.post(client, exchange, letter)).count() as u64;
        let mut events = self.events(client);
        let is_answered = match events.last() {
            Some(&Event::Ack(tag) | &Event::Nack(tag)) => tag == count,
            last => matches!(last, Some(Event::ChannelClosed(_))),
        };
        assert!(is_answered, "{count} publishes got {events:?}");
        self.disconnect(client);
        events.retain(|event| !matches!(event, Event::Ack(_)));
        events
    }

    /// A burst that is acked and not returned.
    pub fn mail(&mut self, exchange: &str, letters: impl IntoIterator<Item = Letter>) {
        assert_eq!(self.burst(exchange, letters), []);
    }

    /// The same, straight to a queue.
    pub fn put(&mut self, queue: &str, letters: impl IntoIterator<Item = Letter>) {
        self.mail("", letters.into_iter().map(|letter| letter.keyed(queue)));
    }

    pub fn drain_ids(&mut self, queue: &str) -> Vec<u64> {
        ids(&self.drain(queue))
    }

    pub fn try_queue(&mut self, queue: &str, arguments: &[Argument]) -> Vec<Event> {
        let arguments: TableBuf = arguments.iter().copied().collect();
        self.call(QueueDeclare { queue, durable: true, arguments: arguments.view(), ..Default::default() })
    }

    pub fn try_exchange(&mut self, exchange: &str, kind: &str, arguments: &[Argument]) -> Vec<Event> {
        let arguments: TableBuf = arguments.iter().copied().collect();
        self.call(ExchangeDeclare { exchange, kind, durable: true, arguments: arguments.view(), ..Default::default() })
    }

    pub fn add_exchange(&mut self, exchange: &str, kind: &str, arguments: &[Argument]) {
        assert_eq!(self.try_exchange(exchange, kind, arguments), [Event::Other("exchange.declare_ok")]);
    }

    /// A direct one.
    pub fn add_delayed_exchange(&mut self, exchange: &str, arguments: &[Argument]) {
        let arguments = [arguments, &[("x-delayed-type", Value::text("direct"))]].concat();
        self.add_exchange(exchange, "x-delayed-message", &arguments);
    }

    pub fn link(&mut self, source: &str, destination: &str) {
        let answer = self.call(ExchangeBind { source, destination, ..Default::default() });
        assert_eq!(answer, [Event::Other("exchange.bind_ok")]);
    }

    /// Replaces the one policy, and returns whether it was accepted.
    pub fn try_policy(&mut self, pattern: &str, settings: serde_json::Value) -> bool {
        let is_accepted =
            manage::policies::put_policy(&mut self.engine.broker, "/", only_policy(pattern, settings)).is_ok();
        self.settle();
        is_accepted
    }

    pub fn exchange_report(&self, exchange: &str) -> ExchangeInfo {
        inspect::exchange_info(&self.engine.broker, inspect::exchange_key(&self.engine.broker, "/", exchange).unwrap())
            .unwrap()
    }

    pub fn dropped(&self, queue: &str, reason: DropReason) -> u64 {
        self.report(queue).books.dropped_for(reason)
    }

    /// One turn and its trip to the disk.
    pub fn round(&mut self) {
        self.turn();
        self.commit();
        self.apply();
    }

    /// Works off `backlog`, and checks that another client's publish is confirmed within each round of that.
    pub fn assert_others_are_served(&mut self, backlog: impl Fn(&Self) -> u64) {
        let (client, mut left) = (self.connect_confirming(), backlog(self));
        let share = left / 4;
        for tag in 1..1000 {
            self.publish(client, to("", "bystander"), tag, 8);
            self.round();
            self.turn();
            assert_eq!(self.received(client), [Event::Ack(tag)]);
            let done = std::mem::replace(&mut left, backlog(self)) - left;
            assert!(done <= share, "{done} messages were handled at once");
            if left == 0 {
                return;
            }
        }
        panic!("{left} messages were never handled");
    }
}
