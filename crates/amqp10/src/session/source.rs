//! Finding or making the queue at a link's end.

use crate::address::Address;
use crate::fault::{Result, fail};
use crate::session::state::Call;
use fe2o3_amqp_types::definitions::Fields;
use fe2o3_amqp_types::messaging::TerminusDurability;
use leveret_broker::definition::{BindingDefinition, DestinationKind};
use leveret_broker::manage::topology::{self, DeleteConditions};
use leveret_broker::{QueueRequest, inspect};
use leveret_codec::Table;
use serde_amqp::Value;
use serde_amqp::described::Described;
use serde_amqp::descriptor::Descriptor;
use serde_amqp::primitives::{Array, Symbol};

pub(super) const TEMPORARY: &str = "temporary-queue";
pub(super) const VOLATILE: &str = "rabbitmq:volatile-queue";

pub(super) fn has(capabilities: &Option<Array<Symbol>>, wanted: &str) -> bool {
    capabilities.iter().flat_map(|all| all.iter()).any(|it| it.as_str() == wanted)
}

/// What the broker says of a node that it has made for a link.
pub(super) fn node_properties() -> Fields {
    let lifetime =
        Described { descriptor: Descriptor::Name("amqp:delete-on-close:list".into()), value: Value::List(Vec::new()) };
    let modes = Value::Array(vec![Value::Symbol("move".into())].into());
    Fields::from_iter([
        ("lifetime-policy".into(), Value::Described(lifetime.into())),
        ("supported-dist-modes".into(), modes),
    ])
}

/// An exclusive queue, under a name that the broker chooses.
pub(super) fn declare_temporary(call: &mut Call) -> Result<String> {
    let request =
        QueueRequest { name: "", durable: false, exclusive: true, auto_delete: false, arguments: Table::default() };
    Ok(topology::declare_queue(call.broker, &call.channel.principal, request)?.name)
}

pub(super) fn delete_temporary(call: &mut Call, name: &str) {
    // If the user may no longer delete it, it still goes with the connection.
    let _ = topology::delete_queue(call.broker, &call.channel.principal, name, DeleteConditions::default());
}

/// An address in an older form declares its queue, but takes one that exists as it is.
pub(super) fn declare_implied(call: &mut Call, name: &str, durability: &TerminusDurability) -> Result<()> {
    if inspect::queue_key(call.broker, call.channel.principal.vhost_name(), name).is_none() {
        let durable = !matches!(durability, TerminusDurability::None);
        let request = QueueRequest { name, durable, exclusive: false, auto_delete: false, arguments: Table::default() };
        topology::declare_queue(call.broker, &call.channel.principal, request)?;
    }
    Ok(())
}

/// The queue that a consumer's address means. If it is made for the link, `temporary` is given its name.
pub(super) fn queue_at(
    call: &mut Call,
    text: &str,
    durability: &TerminusDurability,
    temporary: &mut Option<String>,
) -> Result<String> {
    match Address::parse(text)? {
        Address::Queue(name) => Ok(name),
        Address::ImpliedQueue(name) => declare_implied(call, &name, durability).map(|()| name),
        Address::Exchange { name: source, key: Some(routing_key) } if !text.starts_with("/exchanges/") => {
            let destination = temporary.insert(declare_temporary(call)?).clone();
            let (destination_kind, arguments) = (DestinationKind::Queue, Default::default());
            let binding = BindingDefinition {
                source,
                destination: destination.clone(),
                destination_kind,
                routing_key,
                arguments,
            };
            topology::bind(call.broker, &call.channel.principal, binding)?;
            Ok(destination)
        }
        Address::Exchange { .. } => fail!(Link, INVALID_FIELD, "'{text}' is no source: use /queues/QUEUE"),
    }
}
