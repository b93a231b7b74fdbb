use super::{Binding, RESERVED_PREFIX, arguments, equivalence};
use crate::access::{Actor, Permission};
use crate::config::reached;
use crate::deduplication::Deduplication;
use crate::definition::{Definition, ExchangeDefinition};
use crate::error::{Resource, Result, refuse};
use crate::policy::Applied;
use crate::queue::Annexes;
use crate::routing::{Destination, Matcher};
use crate::traffic::ExchangeTraffic;
use crate::{ChannelKey, Engine, ExchangeKey, VhostKey, delay};
use leveret_store::DefinitionId;
use leveret_wire::{Table, Value};
use std::collections::{BTreeMap, BTreeSet};

pub(crate) const ALTERNATE: &str = "alternate-exchange";

pub(crate) struct Exchange {
    /// `None` for a standard exchange, which is not stored.
    pub id: Option<DefinitionId>,
    pub vhost: VhostKey,
    pub definition: ExchangeDefinition,
    pub policies: Applied,
    pub alternate: Option<String>,
    pub is_delayed: bool,
    pub keeps_lost: bool,
    pub deduplication: Option<Deduplication>,
    pub annexes: Annexes,
    /// Those that start here, each with its id if it is stored.
    pub bindings: BTreeMap<Binding, Option<DefinitionId>>,
    pub matcher: Matcher,
    /// The exchanges with a binding that ends here.
    pub sources: BTreeSet<ExchangeKey>,
    pub route_stamp: u64,
    pub traffic: ExchangeTraffic,
    /// The last channel that published here with neither confirms nor a transaction. It may have closed.
    pub unconfirmed_publisher: Option<ChannelKey>,
}

impl ExchangeDefinition {
    /// The type that says how its bindings match.
    pub fn matching_kind(&self) -> &str {
        let delayed_kind = self.arguments.view().get(delay::KIND_ARGUMENT).and_then(Value::as_str);
        delayed_kind.filter(|_| self.kind == delay::EXCHANGE_KIND).unwrap_or(&self.kind)
    }
}

pub(super) fn check_not_default(name: &str) -> Result<()> {
    if name.is_empty() {
        refuse!(AccessRefused, "operation not permitted on the default exchange");
    }
    Ok(())
}

/// An argument that names an exchange lets messages flow from `owner` to it, so it needs the rights of a binding.
pub(super) fn check_exchange_argument(actor: &Actor, owner: Resource, arguments: Table, name: &str) -> Result<()> {
    match arguments.get(name) {
        None => Ok(()),
        Some(target @ Value::String(bytes)) if bytes.len() > 255 || target.as_str().is_none() => {
            refuse!(PreconditionFailed, "invalid arg '{name}' for {owner}: a name is at most 255 bytes of UTF-8")
        }
        Some(target @ Value::String(_)) => {
            actor.authorize(Permission::Read, owner)?;
            actor.authorize(Permission::Write, actor.exchange(&target.to_string()))
        }
        Some(other) => refuse!(PreconditionFailed, "invalid type '{}' for arg '{name}' in {owner}", other.type_name()),
    }
}

impl Engine {
    #[inline]
    pub(crate) fn find_exchange(&self, actor: &Actor, name: &str) -> Result<ExchangeKey> {
        self.vhosts[actor.vhost].exchanges.get(name).copied().ok_or_else(|| actor.exchange(name).not_found())
    }

    pub(crate) fn check_exchange_exists(&self, actor: &Actor, name: &str) -> Result<()> {
        check_not_default(name)?;
        self.find_exchange(actor, name).map(drop)
    }

    /// Returns whether the exchange is new.
    pub(crate) fn declare_exchange(&mut self, actor: &Actor, wanted: ExchangeDefinition) -> Result<bool> {
        let resource = actor.exchange(&wanted.name);
        Matcher::check_kind(&wanted.kind)?;
        check_not_default(&wanted.name)?;
        actor.authorize(Permission::Configure, resource)?;
        if let Ok(key) = self.find_exchange(actor, &wanted.name) {
            let current = &self.exchanges[key].definition;
            equivalence::check_field(resource, "type", &wanted.kind, &current.kind)?;
            equivalence::check_field(resource, "durable", wanted.durable, current.durable)?;
            equivalence::check_field(resource, "auto_delete", wanted.auto_delete, current.auto_delete)?;
            equivalence::check_field(resource, "internal", wanted.internal, current.internal)?;
            equivalence::check_argument(resource, ALTERNATE, wanted.arguments.view(), current.arguments.view())?;
            arguments::check_exchange_equivalence(resource, wanted.arguments.view(), current)?;
            return Ok(false);
        }
        if wanted.name.starts_with(RESERVED_PREFIX) {
            refuse!(AccessRefused, "exchange name '{}' contains reserved prefix 'amq.*'", wanted.name);
        }
        check_exchange_argument(actor, resource, wanted.arguments.view(), ALTERNATE)?;
        if let Some(max) = reached(self.config.limits.exchanges, self.exchanges.len()) {
            refuse!(PreconditionFailed, "cannot declare {resource}: exchange limit of {max} is reached");
        }
        arguments::check_exchange_arguments(resource, &wanted)?;
        // As in RabbitMQ 4.2, whatever `durable` says. Several clients leave it unset, and count on their bindings.
        let id = self.log.allocate_id();
        self.install_exchange(actor.vhost, Some(id), wanted.clone())?;
        self.define(id, &Definition::Exchange { vhost: actor.vhost_name.clone(), exchange: wanted });
        Ok(true)
    }

    pub(crate) fn install_exchange(
        &mut self,
        vhost: VhostKey,
        id: Option<DefinitionId>,
        definition: ExchangeDefinition,
    ) -> Result<()> {
        let (name, arguments) = (definition.name.as_str().into(), definition.arguments.view());
        let key = self.exchanges.insert(Exchange {
            id,
            vhost,
            matcher: Matcher::new(definition.matching_kind(), arguments)?,
            policies: Applied::default(),
            alternate: None,
            is_delayed: definition.kind == delay::EXCHANGE_KIND,
            keeps_lost: true,
            deduplication: None,
            annexes: Annexes::default(),
            definition,
            bindings: BTreeMap::new(),
            sources: BTreeSet::new(),
            route_stamp: 0,
            traffic: ExchangeTraffic::default(),
            unconfirmed_publisher: None,
        });
        self.vhosts[vhost].exchanges.insert(name, key);
        self.match_exchange(key);
        Ok(())
    }

    /// Deleting an exchange that does not exist succeeds.
    pub(crate) fn delete_exchange(&mut self, actor: &Actor, name: &str, if_unused: bool) -> Result<()> {
        let resource = actor.exchange(name);
        check_not_default(name)?;
        if name.starts_with(RESERVED_PREFIX) {
            refuse!(AccessRefused, "deletion of system {resource} not allowed");
        }
        actor.authorize(Permission::Configure, resource)?;
        let Ok(key) = self.find_exchange(actor, name) else { return Ok(()) };
        if if_unused && !self.exchanges[key].bindings.is_empty() {
            refuse!(PreconditionFailed, "{resource} in use");
        }
        let spent = self.remove_exchange(key);
        self.remove_spent_exchanges(spent);
        Ok(())
    }

    /// Removes auto-delete exchanges that have lost their last binding, and then each that loses its last with them.
    pub(crate) fn remove_spent_exchanges(&mut self, mut spent: Vec<ExchangeKey>) {
        while let Some(key) = spent.pop() {
            if self.exchanges.contains_key(key) {
                self.abandon_schedule(key);
                spent.extend(self.remove_exchange(key));
            }
        }
    }

    /// Returns the auto-delete exchanges that this leaves with no binding.
    pub(crate) fn remove_exchange(&mut self, key: ExchangeKey) -> Vec<ExchangeKey> {
        let outgoing: Vec<Binding> = self.exchanges[key].bindings.keys().cloned().collect();
        outgoing.iter().for_each(|binding| self.remove_binding(key, binding));
        let spent = self.remove_bindings_to(Destination::Exchange(key));
        let exchange = self.exchanges.remove(key).expect("found above");
        self.vhosts[exchange.vhost].exchanges.swap_remove(exchange.definition.name.as_str());
        self.remove_annexes(exchange.annexes);
        self.undefine(exchange.id);
        spent
    }
}
