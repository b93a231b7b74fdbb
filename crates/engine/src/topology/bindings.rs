use super::exchanges::check_not_default;
use crate::access::{Actor, Permission};
use crate::definition::{BindingDefinition, Definition, DestinationKind};
use crate::error::{Resource, Result};
use crate::routing::Destination;
use crate::{Engine, ExchangeKey, VhostKey};
use leveret_store::DefinitionId;
use leveret_wire::TableBuf;
use std::collections::BTreeSet;

/// Ordered by destination first, so that those to one queue stand together.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Binding {
    pub destination: Destination,
    pub routing_key: String,
    /// Sorted by key.
    pub arguments: TableBuf,
}

impl Binding {
    /// Sorts before every other binding to `destination`.
    pub fn first_to(destination: Destination) -> Self {
        Self { destination, routing_key: String::new(), arguments: TableBuf::default() }
    }
}

fn destination_resource<'a>(vhost: &'a str, binding: &'a BindingDefinition) -> Resource<'a> {
    Resource { kind: binding.destination_kind.name(), name: &binding.destination, vhost }
}

impl Engine {
    pub(crate) fn bind(&mut self, actor: &Actor, definition: BindingDefinition) -> Result<()> {
        self.authorize_binding(actor, &definition)?;
        let (source, binding) = self.resolve_binding(actor.vhost, &definition)?;
        if self.exchanges[source].bindings.contains_key(&binding) {
            return Ok(());
        }
        let is_durable = match binding.destination {
            Destination::Queue(queue) => self.queues[queue].id.is_durable(),
            Destination::Exchange(_) => true,
        };
        let id = is_durable.then(|| self.log.allocate_id());
        self.install_binding(source, binding, &definition.destination, id)?;
        if let Some(id) = id {
            self.define(id, &Definition::Binding { vhost: actor.vhost_name.clone(), binding: definition });
        }
        Ok(())
    }

    /// Unbinding what is not bound succeeds, even if neither end exists.
    pub(crate) fn unbind(&mut self, actor: &Actor, definition: &BindingDefinition) -> Result<()> {
        self.authorize_binding(actor, definition)?;
        if let Ok((source, binding)) = self.resolve_binding(actor.vhost, definition)
            && self.exchanges[source].bindings.contains_key(&binding)
        {
            self.remove_binding(source, &binding);
            self.remove_spent_exchanges(self.is_spent(source).then_some(source).into_iter().collect());
        }
        Ok(())
    }

    pub(crate) fn restore_binding(
        &mut self,
        vhost: VhostKey,
        id: DefinitionId,
        stored: &BindingDefinition,
    ) -> Result<()> {
        let (source, binding) = self.resolve_binding(vhost, stored)?;
        self.install_binding(source, binding, &stored.destination, Some(id))
    }

    /// Returns the auto-delete exchanges that this leaves with no binding.
    pub(crate) fn remove_bindings_to(&mut self, destination: Destination) -> Vec<ExchangeKey> {
        let mut sources: Vec<_> = self.sources_mut(destination).iter().copied().collect();
        for &source in &sources {
            while let Some(binding) = self.first_binding(source, destination).cloned() {
                self.remove_binding(source, &binding);
            }
        }
        sources.retain(|&source| self.is_spent(source));
        sources
    }

    pub(super) fn remove_binding(&mut self, source: ExchangeKey, binding: &Binding) {
        let exchange = &mut self.exchanges[source];
        let id = exchange.bindings.remove(binding).expect("it is bound");
        exchange.matcher.remove(binding);
        self.undefine(id);
        if self.first_binding(source, binding.destination).is_none() {
            self.sources_mut(binding.destination).remove(&source);
        }
    }

    fn authorize_binding(&self, actor: &Actor, binding: &BindingDefinition) -> Result<()> {
        actor.authorize(Permission::Write, destination_resource(&actor.vhost_name, binding))?;
        check_not_default(&binding.source)?;
        if binding.destination_kind == DestinationKind::Exchange {
            check_not_default(&binding.destination)?;
        }
        actor.authorize(Permission::Read, actor.exchange(&binding.source))?;
        if let Ok(source) = self.find_exchange(actor, &binding.source) {
            actor.authorize_topic(
                Permission::Read,
                &self.exchanges[source].definition,
                binding.routing_key.as_bytes(),
            )?;
        }
        match self.vhosts[actor.vhost].queues.get(binding.destination.as_str()) {
            Some(&queue) if binding.destination_kind == DestinationKind::Queue => self.check_owner(actor, queue),
            _ => Ok(()),
        }
    }

    fn resolve_binding(&self, vhost: VhostKey, binding: &BindingDefinition) -> Result<(ExchangeKey, Binding)> {
        let vhost = &self.vhosts[vhost];
        let source = Resource { kind: "exchange", name: &binding.source, vhost: &vhost.definition.name };
        let source = vhost.exchanges.get(source.name).copied().ok_or_else(|| source.not_found())?;
        let destination = vhost.find(binding.destination_kind, &binding.destination);
        let destination =
            destination.ok_or_else(|| destination_resource(&vhost.definition.name, binding).not_found())?;
        let (routing_key, arguments) = (binding.routing_key.clone(), binding.arguments.view().sorted());
        Ok((source, Binding { destination, routing_key, arguments }))
    }

    fn install_binding(
        &mut self,
        source: ExchangeKey,
        binding: Binding,
        destination_name: &str,
        id: Option<DefinitionId>,
    ) -> Result<()> {
        self.exchanges[source].matcher.add(&binding, destination_name)?;
        self.sources_mut(binding.destination).insert(source);
        self.exchanges[source].bindings.insert(binding, id);
        Ok(())
    }

    fn first_binding(&self, source: ExchangeKey, destination: Destination) -> Option<&Binding> {
        let (binding, _) = self.exchanges[source].bindings.range(Binding::first_to(destination)..).next()?;
        (binding.destination == destination).then_some(binding)
    }

    fn is_spent(&self, exchange: ExchangeKey) -> bool {
        self.exchanges[exchange].definition.auto_delete && self.exchanges[exchange].bindings.is_empty()
    }

    fn sources_mut(&mut self, destination: Destination) -> &mut BTreeSet<ExchangeKey> {
        match destination {
            Destination::Queue(queue) => &mut self.queues[queue].sources,
            Destination::Exchange(exchange) => &mut self.exchanges[exchange].sources,
        }
    }
}
