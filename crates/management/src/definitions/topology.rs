//! Reading exchanges, queues and bindings.

use super::arguments;
use super::file::{Binding, Exchange, Queue};
use super::reader::{DefinitionsReader, quoted};
use leveret_broker::definition::{BindingDefinition, DestinationKind, ExchangeDefinition};
use leveret_broker::{EXCHANGE_KINDS, InVhost, QueueImport};
use std::collections::HashSet;

pub(super) const RESERVED_PREFIX: &str = "amq.";
/// Every virtual host has these exchanges.
const STANDARD_EXCHANGES: [&str; 6] = ["", "amq.direct", "amq.fanout", "amq.headers", "amq.match", "amq.topic"];

/// The exchanges or queues that are not imported, by virtual host and name.
type LeftOut = HashSet<(String, String)>;

pub fn read_topology(
    reader: &mut DefinitionsReader,
    exchanges: Vec<Exchange>,
    queues: Vec<Queue>,
    bindings: Vec<Binding>,
) -> Result<(), String> {
    let (no_exchanges, no_queues) = (read_exchanges(reader, exchanges)?, read_queues(reader, queues)?);
    for Binding { vhost, source, destination, destination_type, routing_key, arguments, amqp_arguments } in bindings {
        // The default exchange is bound to every queue already.
        if source.is_empty() && routing_key.as_ref() == Some(&destination) {
            continue;
        }
        let routing_key = routing_key.unwrap_or_default();
        let title = format!("The binding {} from {} to", quoted(&routing_key), quoted(&source));
        let (vhost, entry) = reader.place(&title, &destination, vhost)?;
        // The rest of `amq.*` belongs to RabbitMQ's log, tracing and event plugins.
        let lacks_exchange = |name: &str| {
            (name.starts_with(RESERVED_PREFIX) && !STANDARD_EXCHANGES.contains(&name))
                || no_exchanges.contains(&(vhost.clone(), name.into()))
        };
        let lacks_destination = match destination_type {
            DestinationKind::Exchange => lacks_exchange(&destination),
            DestinationKind::Queue => no_queues.contains(&(vhost.clone(), destination.clone())),
        };
        if lacks_destination || lacks_exchange(&source) {
            let end = quoted(if lacks_destination { &destination } else { &source });
            reader.note(format!("{entry} is left out: Leveret cannot provide {end}."));
            continue;
        }
        let arguments = arguments::read(&entry, arguments, amqp_arguments)?;
        let binding =
            BindingDefinition { source, destination, destination_kind: destination_type, routing_key, arguments };
        reader.parsed.definitions.bindings.push(InVhost { vhost, item: binding });
    }
    Ok(())
}

fn read_exchanges(reader: &mut DefinitionsReader, exchanges: Vec<Exchange>) -> Result<LeftOut, String> {
    let mut left_out = LeftOut::new();
    for Exchange { vhost, name, kind, durable, auto_delete, internal, arguments, amqp_arguments } in exchanges {
        if STANDARD_EXCHANGES.contains(&name.as_str()) {
            continue;
        }
        let (vhost, entry) = reader.place("Exchange", &name, vhost)?;
        let inner_kind = arguments.0.get("x-delayed-type").and_then(|it| it.as_str());
        let kinds = [Some(kind.as_str()), inner_kind.filter(|_| kind == "x-delayed-message")];
        let cause = match kinds.into_iter().flatten().find(|kind| !EXCHANGE_KINDS.contains(kind)) {
            // Every type that a plugin adds starts with `x-`. Anything else is a typing mistake.
            Some(kind) if !kind.starts_with("x-") => {
                return Err(format!("{entry}: {} is none of {}.", quoted(kind), EXCHANGE_KINDS.join(", ")));
            }
            Some(kind) => Some(format!("Leveret has no exchanges of type {}", quoted(kind))),
            None => reserved(&name),
        };
        if let Some(cause) = cause {
            reader.note(format!("{entry} is left out: {cause}."));
            left_out.insert((vhost, name));
            continue;
        }
        let exchange = ExchangeDefinition {
            name,
            kind,
            durable: durable.unwrap_or(true),
            auto_delete: auto_delete.unwrap_or(false),
            internal: internal.unwrap_or(false),
            arguments: arguments::read(&entry, arguments, amqp_arguments)?,
        };
        reader.parsed.definitions.exchanges.push(InVhost { vhost, item: exchange });
    }
    Ok(left_out)
}

fn read_queues(reader: &mut DefinitionsReader, queues: Vec<Queue>) -> Result<LeftOut, String> {
    let mut left_out = LeftOut::new();
    for Queue { vhost, name, kind, durable, auto_delete, mut arguments, amqp_arguments } in queues {
        let (vhost, entry) = reader.place("Queue", &name, vhost)?;
        if let Some(kind) = kind {
            arguments.0.entry("x-queue-type").or_insert(queue_type(&kind).into());
        }
        let cause = match arguments.0.get("x-queue-type").and_then(|it| it.as_str()).map(queue_type) {
            Some("rabbit_mqtt_qos0_queue") => Some("Leveret has no MQTT".into()),
            _ => reserved(&name),
        };
        if let Some(cause) = cause {
            reader.note(format!("{entry} is left out: {cause}."));
            left_out.insert((vhost, name));
            continue;
        }
        let (durable, auto_delete) = (durable.unwrap_or(true), auto_delete.unwrap_or(false));
        let arguments = arguments::read(&entry, arguments, amqp_arguments)?;
        let queue = QueueImport { name, durable, auto_delete, arguments };
        reader.parsed.definitions.queues.push(InVhost { vhost, item: queue });
    }
    Ok(left_out)
}

fn reserved(name: &str) -> Option<String> {
    name.starts_with(RESERVED_PREFIX)
        .then(|| format!("only the broker gives names that start with {RESERVED_PREFIX:?}"))
}

/// RabbitMQ also knows a type by the name of its Erlang module.
pub(super) fn queue_type(name: &str) -> &str {
    match name {
        "rabbit_classic_queue" => "classic",
        "rabbit_quorum_queue" => "quorum",
        "rabbit_stream_queue" => "stream",
        other => other,
    }
}
