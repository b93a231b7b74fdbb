//! Bindings. One has no name, so its `location` spells out all of it.

use crate::address;
use crate::management::request::{Body, Failure, Response, Result, write_arguments};
use crate::wire::encode::{LIST, MAP};
use crate::wire::value::Value;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use leveret_broker::definition::{BindingDefinition, DestinationKind};
use leveret_broker::manage::topology;
use leveret_broker::{Broker, Principal, inspect};
use leveret_codec::Table;
use std::collections::BTreeMap;

/// Each kind of destination, with what a body and a path call it.
const DESTINATIONS: [(DestinationKind, &str, &str); 2] = [
    (DestinationKind::Queue, "destination_queue", "dstq"),
    (DestinationKind::Exchange, "destination_exchange", "dste"),
];

fn check(binding: BindingDefinition) -> Result<BindingDefinition> {
    let to_default = binding.destination.is_empty() && binding.destination_kind == DestinationKind::Exchange;
    if binding.source.is_empty() || to_default {
        return Err(Failure::Status(403, "operation not permitted on the default exchange".into()));
    }
    Ok(binding)
}

pub(super) fn add(broker: &mut Broker, who: &Principal, body: Value) -> Result<Response> {
    let body = Body::parse(body, &["source", "destination_queue", "destination_exchange", "binding_key", "arguments"])?;
    let (destination_kind, destination) = match (body.text("destination_queue")?, body.text("destination_exchange")?) {
        (Some(name), None) => (DestinationKind::Queue, name.into()),
        (None, Some(name)) => (DestinationKind::Exchange, name.into()),
        _ => return Err(Failure::bad_request("give either destination_queue or destination_exchange")),
    };
    let source = body.text("source")?.ok_or_else(|| Failure::bad_request("a binding needs a source"))?.into();
    let (routing_key, arguments) = (body.text("binding_key")?.unwrap_or_default().into(), body.arguments()?.to_buf());
    topology::bind(
        broker,
        who,
        check(BindingDefinition { source, destination, destination_kind, routing_key, arguments })?,
    )?;
    Ok(Response::empty())
}

/// The binding that a query or a location names.
fn named(mut parts: BTreeMap<String, String>) -> Option<BindingDefinition> {
    let (destination_kind, destination) =
        DESTINATIONS.iter().find_map(|&(kind, _, name)| Some((kind, parts.remove(name)?)))?;
    let arguments = BASE64_URL_SAFE_NO_PAD.decode(parts.remove("args").unwrap_or_default()).ok()?;
    let (source, routing_key, arguments) =
        (parts.remove("src")?, parts.remove("key")?, Table::parse(&arguments).ok()?.to_buf());
    Some(BindingDefinition { source, destination, destination_kind, routing_key, arguments })
}

pub(super) fn list(broker: &Broker, who: &Principal, query: &str) -> Result<Response> {
    let wanted = named(form_urlencoded::parse(query.as_bytes()).into_owned().collect());
    let wanted = wanted.ok_or_else(|| Failure::bad_request("the query needs src, key, and dstq or dste"))?;
    let all = inspect::bindings_to(broker, who.vhost_name(), wanted.destination_kind, &wanted.destination);
    let bindings =
        Vec::from_iter(all.filter(|it| (&it.source, &it.routing_key) == (&wanted.source, &wanted.routing_key)));
    let (_, field, short) =
        DESTINATIONS.into_iter().find(|it| it.0 == wanted.destination_kind).expect("both are listed");
    let BindingDefinition { source, destination, routing_key: key, .. } = &wanted;
    let [from, to, by] = [source, destination, key].map(|name| address::encode(name.as_bytes()));
    Ok(Response::new(200, |body| {
        body.compound(LIST, |list| {
            for arguments in bindings.iter().map(|binding| binding.arguments.view()) {
                list.compound(MAP, |map| {
                    map.string("source")
                        .string(source)
                        .string(field)
                        .string(destination)
                        .string("binding_key")
                        .string(key);
                    let args = BASE64_URL_SAFE_NO_PAD.encode(arguments.as_bytes());
                    map.string("location").string(&format!("/bindings/src={from};{short}={to};key={by};args={args}"));
                    write_arguments(map, arguments);
                });
            }
        });
    }))
}

pub(super) fn remove(broker: &mut Broker, who: &Principal, location: &str) -> Result<Response> {
    let parts = location.split(';').map(|part| {
        let (name, value) = part.split_once('=')?;
        Some((name.into(), address::decode(value.as_bytes())?))
    });
    let binding = parts.collect::<Option<_>>().and_then(named);
    let binding =
        binding.ok_or_else(|| Failure::bad_request(format!("'{location}' is not the location of a binding")))?;
    topology::unbind(broker, who, &check(binding)?)?;
    Ok(Response::empty())
}
