//! Lists of bindings. The default exchange's, one to each queue, are implied and never listed.

use crate::broker::Broker;
use crate::catalog::binding::Binding;
use crate::definition::{BindingDefinition, DestinationKind};
use crate::keys::ExchangeKey;

/// Where a listing of an exchange's bindings has got to.
#[derive(Debug, Clone)]
pub struct BindingCursor(Binding);

/// Up to `limit` of the bindings that start at an exchange, and where to go on if there may be more.
pub fn bindings_from(
    Broker { catalog, .. }: &Broker,
    key: ExchangeKey,
    after: Option<&BindingCursor>,
    limit: usize,
) -> (Vec<BindingDefinition>, Option<BindingCursor>) {
    let Some(exchange) = catalog.get_exchange(key) else { return (Vec::new(), None) };
    let page = Vec::from_iter(exchange.bindings.after(after.map(|cursor| &cursor.0)).take(limit));
    let next = page.last().filter(|_| page.len() == limit).map(|&last| BindingCursor(last.clone()));
    (page.into_iter().map(|binding| catalog.describe(key, binding)).collect(), next)
}

/// The bindings that end at a queue or an exchange.
pub fn bindings_to<'a>(
    Broker { catalog, .. }: &'a Broker,
    vhost: &str,
    kind: DestinationKind,
    name: &str,
) -> impl Iterator<Item = BindingDefinition> + use<'a> {
    let destination = catalog.vhost_named(vhost).and_then(|vhost| vhost.find(kind, name));
    let bindings = destination.into_iter().flat_map(|destination| catalog.bindings_to(destination));
    bindings.map(|(source, binding)| catalog.describe(source, binding))
}

pub fn has_binding(Broker { catalog, .. }: &Broker, vhost: &str, definition: &BindingDefinition) -> bool {
    let resolved = catalog.find_vhost(vhost).and_then(|vhost| catalog.resolve(vhost, definition));
    resolved.is_ok_and(|(source, binding)| catalog[source].bindings.contains(&binding))
}
