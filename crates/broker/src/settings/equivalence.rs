//! Whether a declaration agrees with what exists, in RabbitMQ's words if it does not.

use crate::refusal::{Resource, Result, refuse};
use crate::settings::rule::amount;
use crate::settings::schema::{CACHE_SIZE, CACHE_TTL};
use leveret_codec::{Table, Value};
use std::fmt::Display;

pub(crate) fn check_same_field<T: PartialEq + Display>(
    resource: Resource,
    name: &str,
    received: T,
    current: T,
) -> Result<()> {
    if received != current {
        return inequivalent(resource, name, format!("'{received}'"), format!("'{current}'"));
    }
    Ok(())
}

/// The width of an integer makes no difference.
pub(crate) fn check_same_argument(resource: Resource, name: &str, received: Table, current: Table) -> Result<()> {
    let in_full = |value: Value| format!("the value '{value}' of type '{}'", value.type_name());
    match (received.get(name), current.get(name)) {
        (None, None) => Ok(()),
        (Some(received), None) => inequivalent(resource, name, in_full(received), "none".into()),
        (None, Some(current)) => inequivalent(resource, name, "none".into(), in_full(current)),
        (Some(received), Some(current)) => {
            let integer =
                |value: Value| if matches!(name, CACHE_SIZE | CACHE_TTL) { amount(value) } else { value.as_integer() };
            if received == current || integer(received).is_some_and(|n| Some(n) == integer(current)) {
                Ok(())
            } else if received.to_string() == current.to_string() {
                inequivalent(resource, name, in_full(received), in_full(current))
            } else {
                inequivalent(resource, name, format!("'{received}'"), format!("'{current}'"))
            }
        }
    }
}

fn inequivalent(resource: Resource, name: &str, received: String, current: String) -> Result<()> {
    refuse!(
        PreconditionFailed,
        "inequivalent arg '{name}' for {resource}: received {received} but current is {current}"
    )
}
