//! The catalog's tables, and the changes that keep them consistent with each other and with the journal.
//!
//! The changes here have been checked already: by `rules` for one declaration, or by `plan` for an import.

mod matching;

use crate::access::principal::{Permission, Principal};
use crate::batch::budget::{Budget, Charge, Use};
use crate::batch::builder::BatchBuilder;
use crate::batch::steps::{self, Steps};
use crate::catalog::binding::{Binding, Bindings};
use crate::catalog::footprint;
use crate::catalog::objects::{DeclaredQueue, Exchange, ExchangeSettings, Vhost, standard_exchanges};
use crate::catalog::policies::Policy;
use crate::catalog::routing::destinations::{RoutingScratch, Stamp};
use crate::catalog::routing::matcher::Matcher;
use crate::catalog::rules::{Census, NewQueue};
use crate::definition::{BindingDefinition, ExchangeDefinition, QueueDefinition, VhostDefinition};
use crate::keys::{ClientKey, Destination, ExchangeKey, Owner, QueueKey, VhostKey};
use crate::names::ObjectName;
use crate::refusal::{Result, refusal};
use crate::settings::deduplication::Deduplication;
use crate::traffic::Churn;
use leveret_store::{DefinitionId, QueueId};
use slotmap::{KeyData, SecondaryMap, SlotMap};
use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Catalog {
    vhost_names: BTreeMap<String, VhostKey>,
    vhosts: SlotMap<VhostKey, Vhost>,
    exchanges: SlotMap<ExchangeKey, Exchange>,
    queues: SecondaryMap<QueueKey, DeclaredQueue>,
    exclusive_queues: BTreeSet<(Owner, QueueKey)>,
    /// Owners that have gone, and whose queues have yet to.
    departed: BTreeSet<Owner>,
    /// Virtual hosts whose policies changed, and the objects that have yet to be matched again.
    stale_vhosts: BTreeSet<VhostKey>,
    unmatched: Vec<Destination>,
    /// The virtual hosts that are traced, each with the name of the node that its trace messages give. Not stored.
    traced: BTreeMap<VhostKey, Box<str>>,
    /// Rises with every change that could alter a route.
    version: u64,
    /// Only the counts of queues are kept here.
    churn: Churn,
    /// In a cell, since routing only reads the catalog.
    scratch: RefCell<RoutingScratch>,
    budget: Budget,
    pub(super) steps: Steps,
}

impl Catalog {
    pub fn new(budget: Budget, steps: Steps) -> Self {
        Self { budget, steps, ..Self::default() }
    }

    /// An object that takes `bytes` has been added.
    fn note_added(&mut self, bytes: u64) {
        self.budget.add(Use::Topology, bytes);
        self.steps.take(steps::DEFINITION);
        self.version += 1;
    }

    fn note_removed(&mut self, bytes: u64) {
        self.budget.subtract(Use::Topology, bytes);
        self.steps.take(steps::DEFINITION);
        self.version += 1;
    }
}

/// Reading.
impl Catalog {
    /// In order of name.
    pub fn vhosts(&self) -> impl Iterator<Item = &Arc<VhostDefinition>> {
        self.vhost_names.values().map(|&key| &self.vhosts[key].definition)
    }

    pub fn vhost(&self, name: &str) -> Option<&Arc<VhostDefinition>> {
        self.vhost_named(name).map(|vhost| &vhost.definition)
    }

    pub fn find_vhost(&self, name: &str) -> Result<VhostKey> {
        self.vhost_names.get(name).copied().ok_or_else(|| refusal!(NotFound, "vhost '{name}' not found"))
    }

    /// The default exchange's name is empty. A client may ask, as it closes, in a virtual host that has been deleted.
    pub fn find_exchange(&self, who: &Principal, name: &str) -> Result<ExchangeKey> {
        let key = self.get_vhost(who.vhost()).and_then(|vhost| vhost.exchanges.get(name));
        key.copied().ok_or_else(|| who.exchange(name).not_found())
    }

    /// A queue that exists, and is not another's exclusive one.
    pub fn find_queue(&self, who: &Principal, name: &str) -> Result<QueueKey> {
        let key = self.get_vhost(who.vhost()).and_then(|vhost| vhost.queues.get(name));
        let key = *key.ok_or_else(|| who.queue(name).not_found())?;
        self[key].check_owner(who).map(|()| key)
    }

    /// As [`Self::find_queue`], if `who` may read the queue.
    pub fn readable_queue(&self, who: &Principal, name: &str) -> Result<QueueKey> {
        who.authorize(Permission::Read, who.queue(name))?;
        self.find_queue(who, name)
    }

    #[inline]
    pub fn version(&self) -> u64 {
        self.version
    }

    pub(super) fn scratch(&self) -> RefMut<'_, RoutingScratch> {
        self.scratch.borrow_mut()
    }

    pub fn vhost_named(&self, name: &str) -> Option<&Vhost> {
        self.vhost_names.get(name).map(|&key| &self.vhosts[key])
    }

    /// These three yield `None` for an object that has been deleted.
    pub fn get_vhost(&self, key: VhostKey) -> Option<&Vhost> {
        self.vhosts.get(key)
    }

    #[inline]
    pub fn get_exchange(&self, key: ExchangeKey) -> Option<&Exchange> {
        self.exchanges.get(key)
    }

    pub fn get_queue(&self, key: QueueKey) -> Option<&DeclaredQueue> {
        self.queues.get(key)
    }

    /// Whether any virtual host is traced.
    #[inline]
    pub fn is_tracing(&self) -> bool {
        !self.traced.is_empty()
    }

    /// `None` unless the virtual host is traced.
    pub fn tracing_node(&self, vhost: VhostKey) -> Option<&str> {
        self.traced.get(&vhost).map(|node| &**node)
    }

    pub fn churn(&self) -> Churn {
        self.churn
    }

    pub fn census(&self) -> Census {
        Census { vhosts: self.vhosts.len(), exchanges: self.exchanges.len(), queues: self.queues.len() }
    }

    pub fn name_of(&self, object: Destination) -> ObjectName {
        match object {
            Destination::Queue(key) => ObjectName::queue(&self[key].definition.name),
            Destination::Exchange(key) => ObjectName::exchange(&self[key].definition.name),
        }
    }

    /// `None` also if the object is gone.
    pub fn deduplication(&self, object: Destination) -> Option<Deduplication> {
        match object {
            Destination::Queue(key) => self.queues.get(key)?.settings.deduplication.as_deref().copied(),
            Destination::Exchange(key) => self.exchanges.get(key)?.settings.deduplication,
        }
    }

    pub fn queues_of(&self, owner: Owner) -> impl Iterator<Item = QueueKey> {
        // The null key sorts after every other, so the range starts from the lowest key that there can be.
        let first = (owner, KeyData::from_ffi(0).into());
        self.exclusive_queues.range(first..).take_while(move |(other, _)| *other == owner).map(|&(_, key)| key)
    }

    /// The queue of this name, if it only waits to go with its owner.
    pub fn orphan(&self, vhost: VhostKey, name: &str) -> Option<QueueKey> {
        let key = *self[vhost].queues.get(name)?;
        self[key].owner.filter(|owner| self.departed.contains(owner)).map(|_| key)
    }

    pub fn has_departed(&self) -> bool {
        !self.departed.is_empty()
    }

    /// The bindings that end at an object, each after its source. The default exchange's are implied, and not here.
    pub fn bindings_to(&self, destination: Destination) -> impl Iterator<Item = (ExchangeKey, &Binding)> {
        let sources = match destination {
            Destination::Queue(key) => &self[key].sources,
            Destination::Exchange(key) => &self[key].sources,
        };
        sources.iter().flat_map(move |&source| self[source].bindings.to(destination, "").map(move |it| (source, it)))
    }

    /// The source of a binding, and the binding, if both its ends exist.
    pub fn resolve(&self, vhost: VhostKey, binding: &BindingDefinition) -> Result<(ExchangeKey, Binding)> {
        let vhost = &self[vhost];
        let [source, destination] = binding.ends(&vhost.definition.name);
        let source = vhost.exchanges.get(source.name).copied().ok_or_else(|| source.not_found())?;
        let destination = vhost.find(destination.kind, destination.name).ok_or_else(|| destination.not_found())?;
        let (routing_key, arguments) = (binding.routing_key.clone(), binding.arguments.view().sorted());
        Ok((source, Binding { destination, routing_key, arguments }))
    }

    pub fn describe(&self, source: ExchangeKey, binding: &Binding) -> BindingDefinition {
        let (Binding { routing_key, arguments, .. }, end) = (binding.clone(), self.name_of(binding.destination));
        let source = self[source].definition.name.clone();
        BindingDefinition { source, destination: end.name, destination_kind: end.kind, routing_key, arguments }
    }

    /// Whether a change of policy has yet to reach every queue and exchange.
    pub fn has_policy_work(&self) -> bool {
        !self.stale_vhosts.is_empty() || !self.unmatched.is_empty()
    }
}

/// Adding. The caller has journaled the object, or has just read it from the store.
impl Catalog {
    /// Adds a virtual host, or replaces its definition.
    pub fn put_vhost(&mut self, id: DefinitionId, definition: VhostDefinition) {
        let charge = Charge::new(&self.budget, Use::Topology, footprint::of_vhost(&definition));
        let definition = Arc::new(definition);
        if let Some(&key) = self.vhost_names.get(&definition.name) {
            let vhost = &mut self.vhosts[key];
            return (vhost.definition, vhost.charge) = (definition, charge);
        }
        let (name, (exchanges, queues, policies, repliers)) = (definition.name.clone(), Default::default());
        let key = self.vhosts.insert(Vhost { id, definition, charge, exchanges, queues, policies, repliers });
        self.vhost_names.insert(name, key);
        for exchange in standard_exchanges() {
            self.add_exchange(key, None, exchange).expect("the standard exchanges are sound");
        }
    }

    /// Adds a policy, or replaces the one with its id.
    pub fn put_policy(&mut self, vhost: VhostKey, policy: Policy) {
        self.vhosts[vhost].policies.put(policy, &self.budget);
        self.stale_vhosts.insert(vhost);
    }

    /// Fails only for a stored exchange whose type this version lacks.
    pub fn add_exchange(
        &mut self,
        vhost: VhostKey,
        id: Option<DefinitionId>,
        definition: ExchangeDefinition,
    ) -> Result<()> {
        let (name, policies) = (definition.name.as_str().into(), self.policies_for_exchange(vhost, &definition));
        let key = self.exchanges.insert(Exchange {
            id,
            vhost,
            matcher: Matcher::new(&definition)?,
            settings: ExchangeSettings::new(&definition, &policies),
            definition,
            policies,
            bindings: Bindings::default(),
            sources: BTreeSet::new(),
            reached: Stamp::default(),
            traffic: Cell::default(),
            unconfirmed_publisher: Cell::default(),
        });
        self.vhosts[vhost].exchanges.insert(name, key);
        self.note_added(self[key].footprint());
        Ok(())
    }

    /// `create` makes the queue that is to hold the messages, and returns its key.
    pub fn add_queue(
        &mut self,
        vhost: VhostKey,
        id: QueueId,
        NewQueue { definition, owner }: NewQueue,
        create: impl FnOnce(&DeclaredQueue) -> QueueKey,
    ) -> QueueKey {
        let policies = self.policies_for(vhost, &definition.name, Some(definition.kind));
        let (settings, (sources, reached)) = (DeclaredQueue::settings_of(&definition, &policies), Default::default());
        let queue = DeclaredQueue { id, vhost, definition, owner, policies, settings, sources, reached };
        let key = create(&queue);
        self.vhosts[vhost].queues.insert(queue.definition.name.as_str().into(), key);
        self.exclusive_queues.extend(owner.map(|owner| (owner, key)));
        self.queues.insert(key, queue);
        self.note_added(self[key].footprint());
        key
    }

    /// Replaces the definition of a queue. The caller gives the queue its new settings.
    pub fn redefine_queue(&mut self, key: QueueKey, definition: QueueDefinition) {
        self.note_removed(self[key].footprint());
        self.note_added(footprint::of_queue(&definition, self[key].policies.extras));
        let queue = &mut self.queues[key];
        (queue.settings, queue.definition) = (DeclaredQueue::settings_of(&definition, &queue.policies), definition);
    }

    /// `None` ends the tracing.
    pub fn set_tracing(&mut self, vhost: VhostKey, node: Option<&str>) {
        match node {
            Some(node) => self.traced.insert(vhost, node.into()),
            None => self.traced.remove(&vhost),
        };
    }

    pub fn count_declaration(&mut self) {
        self.churn.queue_declared += 1;
    }

    pub fn count_creation(&mut self) {
        self.churn.queue_created += 1;
    }

    /// The binding must be new. After an error nothing has changed.
    pub fn add_binding(&mut self, source: ExchangeKey, binding: Binding, id: Option<DefinitionId>) -> Result<()> {
        let destination = self.name_of(binding.destination);
        self.exchanges[source].matcher.add(&binding, &destination.name)?;
        self.sources_mut(binding.destination).insert(source);
        self.note_added(footprint::of_binding(&self[source].definition, &binding.routing_key, &binding.arguments));
        self.exchanges[source].bindings.insert(binding, id);
        Ok(())
    }

    /// No route to a reply address is cached, so these two leave the version alone.
    pub fn add_replier(&mut self, vhost: VhostKey, address: &str, client: ClientKey) {
        self.vhosts[vhost].repliers.insert(address.into(), client);
    }

    pub fn remove_replier(&mut self, vhost: VhostKey, address: &str) {
        self.vhosts.get_mut(vhost).and_then(|vhost| vhost.repliers.swap_remove(address));
    }
}

/// Removing. Each of these journals what it takes away, except for a queue, which goes with its messages.
impl Catalog {
    /// The virtual host must have no queue or exchange left.
    pub fn remove_vhost(&mut self, key: VhostKey, records: &mut BatchBuilder) {
        let vhost = self.vhosts.remove(key).expect("the caller found it");
        self.vhost_names.remove(&vhost.definition.name);
        self.traced.remove(&key);
        vhost.policies.iter().map(|policy| policy.id).chain([vhost.id]).for_each(|id| records.undefine(id));
    }

    pub fn note_departed(&mut self, owner: Owner) {
        self.departed.insert(owner);
    }

    pub fn pop_departed(&mut self) -> Option<Owner> {
        self.departed.pop_first()
    }

    pub fn remove_policy(&mut self, vhost: VhostKey, id: DefinitionId, records: &mut BatchBuilder) {
        self.vhosts[vhost].policies.remove(id);
        self.stale_vhosts.insert(vhost);
        records.undefine(id);
    }

    /// Returns the auto-delete exchanges that this leaves with no binding.
    pub fn remove_exchange(&mut self, key: ExchangeKey, records: &mut BatchBuilder) -> Vec<ExchangeKey> {
        for binding in Vec::from_iter(self[key].bindings.iter().cloned()) {
            self.remove_binding(key, &binding, records);
        }
        let spent = self.remove_bindings_to(Destination::Exchange(key), records);
        let exchange = self.exchanges.remove(key).expect("the caller found it");
        self.vhosts[exchange.vhost].exchanges.swap_remove(exchange.definition.name.as_str());
        exchange.id.inspect(|&id| records.undefine(id));
        self.note_removed(exchange.footprint());
        spent
    }

    /// Returns the auto-delete exchanges that this leaves with no binding.
    pub fn remove_queue(&mut self, key: QueueKey, records: &mut BatchBuilder) -> Vec<ExchangeKey> {
        let spent = self.remove_bindings_to(Destination::Queue(key), records);
        let queue = self.queues.remove(key).expect("the caller found it");
        self.vhosts[queue.vhost].queues.swap_remove(queue.definition.name.as_str());
        queue.owner.map(|owner| self.exclusive_queues.remove(&(owner, key)));
        self.churn.queue_deleted += 1;
        self.note_removed(queue.footprint());
        spent
    }

    /// Returns `source` if it is auto-delete, and this was its last binding.
    pub fn remove_binding(
        &mut self,
        source: ExchangeKey,
        binding: &Binding,
        records: &mut BatchBuilder,
    ) -> Option<ExchangeKey> {
        let exchange = &mut self.exchanges[source];
        exchange.matcher.remove(binding);
        exchange.bindings.remove(binding).inspect(|&id| records.undefine(id));
        let is_spent = exchange.definition.auto_delete && exchange.bindings.is_empty();
        if exchange.bindings.to(binding.destination, "").next().is_none() {
            self.sources_mut(binding.destination).remove(&source);
        }
        self.note_removed(footprint::of_binding(&self[source].definition, &binding.routing_key, &binding.arguments));
        is_spent.then_some(source)
    }

    fn remove_bindings_to(&mut self, destination: Destination, records: &mut BatchBuilder) -> Vec<ExchangeKey> {
        let bindings = Vec::from_iter(self.bindings_to(destination).map(|(source, binding)| (source, binding.clone())));
        bindings.iter().filter_map(|(source, binding)| self.remove_binding(*source, binding, records)).collect()
    }

    fn sources_mut(&mut self, destination: Destination) -> &mut BTreeSet<ExchangeKey> {
        match destination {
            Destination::Queue(key) => &mut self.queues[key].sources,
            Destination::Exchange(key) => &mut self.exchanges[key].sources,
        }
    }
}

impl Index<VhostKey> for Catalog {
    type Output = Vhost;

    #[inline]
    fn index(&self, key: VhostKey) -> &Vhost {
        &self.vhosts[key]
    }
}

impl Index<ExchangeKey> for Catalog {
    type Output = Exchange;

    #[inline]
    fn index(&self, key: ExchangeKey) -> &Exchange {
        &self.exchanges[key]
    }
}

impl Index<QueueKey> for Catalog {
    type Output = DeclaredQueue;

    #[inline]
    fn index(&self, key: QueueKey) -> &DeclaredQueue {
        &self.queues[key]
    }
}
