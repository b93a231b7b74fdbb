//! Tracing a virtual host: `amq.rabbitmq.trace` gets a copy of each publish and delivery, in RabbitMQ's form.
//!
//! A trace message is sent at most once. If it reaches no queue or is turned away, nothing was lost.

use crate::access::principal::Principal;
use crate::catalog::routing::detours::Passage;
use crate::flow::context::Flow;
use crate::flow::distribute::{self, Cause};
use crate::flow::route::Routed;
use crate::keys::QueueKey;
use crate::message::envelope::with_envelope;
use crate::message::new::properties_of;
use crate::names::TRACE_EXCHANGE;
use leveret_codec::{ArrayBuf, Message, MessageParts, Properties, Table, TableBuf, Value};

const ROUTING_KEY_BYTES_MAX: usize = 255;
/// A trace message's properties must fit in a frame of the usual size.
const HEADERS_BYTES_MAX: usize = (128 << 10) - 64;

/// Who publishes a message, or is given one.
#[derive(Clone, Copy)]
pub struct Tap<'a> {
    pub who: &'a Principal,
    /// 0 for a request from outside AMQP.
    pub channel: u16,
}

#[cold]
pub(crate) fn publish(flow: &mut Flow, tap: Tap, routed: &Routed) {
    let (catalog, message) = (flow.catalog, &routed.new.message);
    let Some(node) = tracing_node(flow, tap, message) else { return };
    let queues = routed.targets.queues.iter().filter_map(|&key| catalog.get_queue(key));
    let names = ArrayBuf::from_iter(queues.map(|queue| Value::text(&queue.definition.name)));
    let mut headers = describe(node, tap, message);
    headers.push("routed_queues", Value::Array(names.view()));
    send(flow, tap, &format!("publish.{}", String::from_utf8_lossy(message.parts().exchange)), &headers, message);
}

#[cold]
pub(crate) fn delivery(flow: &mut Flow, tap: Tap, queue: QueueKey, message: &Message, is_redelivered: bool) {
    let Some((node, queue)) = tracing_node(flow, tap, message).zip(flow.catalog.get_queue(queue)) else { return };
    let mut headers = describe(node, tap, message);
    headers.push("redelivered", Value::I32(is_redelivered.into()));
    send(flow, tap, &format!("deliver.{}", queue.definition.name), &headers, message);
}

/// `None` if the message is not to be traced.
fn tracing_node<'a>(flow: &Flow<'a>, tap: Tap, message: &Message) -> Option<&'a str> {
    // Nothing slows a consumer down, so its trace messages could fill what an alarm or the pipeline protects.
    let has_room = flow.queues.conditions.alarm.is_none() && !flow.queues.batch.is_congested();
    flow.catalog.tracing_node(tap.who.vhost()).filter(|_| has_room && !is_trace_message(message))
}

/// A trace message stays one as a dead letter, or a consumer of those would make another each time.
fn is_trace_message(message: &Message) -> bool {
    let first_exchange = || properties_of(message).headers?.get("x-first-death-exchange")?.as_str();
    message.parts().exchange == TRACE_EXCHANGE.as_bytes() || first_exchange() == Some(TRACE_EXCHANGE)
}

fn describe(node: &str, Tap { who, channel }: Tap, message: &Message) -> TableBuf {
    let mut keys = ArrayBuf::default();
    with_envelope(message, |envelope| envelope.for_each_key(|key| keys.push(Value::String(key))));
    TableBuf::from_iter([
        ("exchange_name", Value::String(message.parts().exchange)),
        ("routing_keys", Value::Array(keys.view())),
        ("properties", Value::Table(as_table(properties_of(message)).view())),
        ("node", Value::text(node)),
        ("vhost", Value::text(who.vhost_name())),
        ("connection", Value::text(who.connection())),
        ("channel", Value::I32(channel.into())),
        ("user", Value::text(who.user())),
    ])
}

fn as_table(properties: Properties) -> TableBuf {
    let number = |number: u64| i32::try_from(number).map_or(Value::I64(number.cast_signed()), Value::I32);
    let fields = [
        ("content_type", properties.content_type.map(Value::String)),
        ("content_encoding", properties.content_encoding.map(Value::String)),
        ("headers", properties.headers.map(Value::Table)),
        ("delivery_mode", properties.delivery_mode.map(|mode| number(mode.into()))),
        ("priority", properties.priority.map(|priority| number(priority.into()))),
        ("correlation_id", properties.correlation_id.map(Value::String)),
        ("reply_to", properties.reply_to.map(Value::String)),
        ("expiration", properties.expiration.map(Value::String)),
        ("message_id", properties.message_id.map(Value::String)),
        ("timestamp", properties.timestamp.map(number)),
        ("type", properties.kind.map(Value::String)),
        ("user_id", properties.user_id.map(Value::String)),
        ("app_id", properties.app_id.map(Value::String)),
        ("cluster_id", properties.cluster_id.map(Value::String)),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn send(flow: &mut Flow, tap: Tap, routing_key: &str, headers: &TableBuf, traced: &Message) {
    // The traced message's headers lie two levels deeper here, which may be too deep.
    let headers = Table::parse(headers.view().as_bytes()).ok().filter(|it| it.as_bytes().len() <= HEADERS_BYTES_MAX);
    if headers.is_none() {
        return;
    }
    let key_end = (0..=ROUTING_KEY_BYTES_MAX).rfind(|&end| routing_key.is_char_boundary(end)).unwrap_or(0);
    let message = Message::new(MessageParts {
        received_at: flow.wall_us(),
        exchange: TRACE_EXCHANGE.as_bytes(),
        routing_key: &routing_key.as_bytes()[..key_end],
        annotations: &[],
        properties: &Properties { headers, ..Properties::default() }.encode(),
        body: traced.parts().body,
    });
    let exchange = flow.catalog[tap.who.vhost()].exchanges[TRACE_EXCHANGE];
    let routed = Routed::held(flow.catalog, exchange, message, Passage::Move);
    distribute::publish(flow, &routed, Cause::Publish);
}
