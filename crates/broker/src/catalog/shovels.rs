//! The shovels of all virtual hosts. They run outside the broker, as its clients.

use crate::batch::budget::{Budget, Charge, Use};
use crate::batch::builder::BatchBuilder;
use crate::catalog::footprint;
use crate::definition::{Definition, ShovelDefinition};
use leveret_store::DefinitionId;
use std::collections::BTreeMap;
use std::sync::Arc;

/// About what a shovel's buffers take while it runs.
const RUNNING_BYTES: u64 = 1 << 20;

pub struct Shovels {
    /// By virtual host and name.
    all: BTreeMap<(String, String), Entry>,
    version: u64,
    budget: Budget,
}

struct Entry {
    id: DefinitionId,
    definition: Arc<ShovelDefinition>,
    charge: Charge,
}

fn key_of(shovel: &ShovelDefinition) -> (String, String) {
    (shovel.vhost.clone(), shovel.name.clone())
}

fn footprint_of(shovel: &ShovelDefinition) -> u64 {
    RUNNING_BYTES + footprint::of_field((&shovel.name, &shovel.value))
}

impl Shovels {
    pub(crate) fn new(budget: Budget) -> Self {
        Self { all: BTreeMap::new(), version: 0, budget }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<ShovelDefinition>> {
        self.all.values().map(|entry| &entry.definition)
    }

    pub fn get(&self, vhost: &str, name: &str) -> Option<&Arc<ShovelDefinition>> {
        self.all.get(&(vhost.into(), name.into())).map(|entry| &entry.definition)
    }

    /// Rises with every change.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// How much more memory the shovels would take with this one.
    pub(crate) fn growth_with(&self, shovel: &ShovelDefinition) -> u64 {
        footprint_of(shovel).saturating_sub(self.all.get(&key_of(shovel)).map_or(0, |old| old.charge.bytes()))
    }

    pub(crate) fn put(&mut self, shovel: ShovelDefinition, records: &mut BatchBuilder) {
        let id = self.all.get(&key_of(&shovel)).map_or_else(|| records.allocate_id(), |old| old.id);
        records.define(id, &Definition::Shovel(shovel.clone()));
        self.restore(id, shovel);
    }

    pub(crate) fn restore(&mut self, id: DefinitionId, definition: ShovelDefinition) {
        let charge = Charge::new(&self.budget, Use::Topology, footprint_of(&definition));
        self.all.insert(key_of(&definition), Entry { id, definition: definition.into(), charge });
        self.version += 1;
    }

    /// Hands a deleted user's shovels to the empty name, which no user can have, so that a later namesake gets nothing.
    pub(crate) fn disown(&mut self, user: &str, records: &mut BatchBuilder) {
        for shovel in Vec::from_iter(self.iter().filter(|it| it.maker.as_deref() == Some(user)).cloned()) {
            self.put(ShovelDefinition { maker: Some(String::new()), ..ShovelDefinition::clone(&shovel) }, records);
        }
    }

    /// Returns whether any was chosen.
    pub(crate) fn remove(&mut self, is_chosen: impl Fn(&ShovelDefinition) -> bool, records: &mut BatchBuilder) -> bool {
        let chosen = Vec::from_iter(self.iter().filter(|it| is_chosen(it)).map(|it| key_of(it)));
        chosen.iter().filter_map(|key| self.all.remove(key)).for_each(|entry| records.undefine(entry.id));
        self.version += chosen.len() as u64;
        !chosen.is_empty()
    }
}
