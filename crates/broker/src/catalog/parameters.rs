//! The parameters of the whole broker. Only `cluster_name` means anything to it.

use crate::batch::budget::{Budget, Charge, Use};
use crate::batch::builder::BatchBuilder;
use crate::catalog::footprint;
use crate::definition::Definition;
use crate::names::check_name;
use crate::refusal::{Result, refuse};
use leveret_store::DefinitionId;
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::sync::Arc;

const CLUSTER_NAME: &str = "cluster_name";

pub struct Parameters {
    by_name: BTreeMap<String, Parameter>,
    default_cluster_name: String,
    budget: Budget,
}

struct Parameter {
    id: DefinitionId,
    value: Arc<Json>,
    charge: Charge,
}

pub(super) fn check_parameter(name: &str, value: &Json) -> Result<()> {
    check_name("parameter", name)?;
    if name == CLUSTER_NAME { check_name("cluster", value.as_str().unwrap_or_default()) } else { Ok(()) }
}

impl Parameters {
    pub(crate) fn new(default_cluster_name: String, budget: Budget) -> Self {
        Self { by_name: BTreeMap::new(), default_cluster_name, budget }
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Arc<Json>)> {
        self.by_name.iter().map(|(name, it)| (name.as_str(), &it.value))
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Json>> {
        self.by_name.get(name).map(|it| &it.value)
    }

    pub fn cluster_name(&self) -> &str {
        self.get(CLUSTER_NAME).and_then(|name| name.as_str()).unwrap_or(&self.default_cluster_name)
    }

    /// How much more memory the parameters would take with this one.
    pub(crate) fn growth_with(&self, name: &str, value: &Json) -> u64 {
        let old_bytes = self.by_name.get(name).map_or(0, |old| old.charge.bytes());
        footprint::of_field((&name.into(), value)).saturating_sub(old_bytes)
    }

    /// Returns whether the parameter is new.
    pub(crate) fn put(&mut self, name: &str, value: Json, records: &mut BatchBuilder) -> Result<bool> {
        check_parameter(name, &value)?;
        let old = self.by_name.get(name).map(|old| old.id);
        let id = old.unwrap_or_else(|| records.allocate_id());
        records.define(id, &Definition::Parameter { name: name.into(), value: value.clone() });
        self.restore(id, name.into(), value);
        Ok(old.is_none())
    }

    pub(crate) fn restore(&mut self, id: DefinitionId, name: String, value: Json) {
        let charge = Charge::new(&self.budget, Use::Topology, footprint::of_field((&name, &value)));
        self.by_name.insert(name, Parameter { id, value: value.into(), charge });
    }

    pub(crate) fn remove(&mut self, name: &str, records: &mut BatchBuilder) -> Result<()> {
        let Some(Parameter { id, .. }) = self.by_name.remove(name) else {
            refuse!(NotFound, "no global parameter '{name}'")
        };
        records.undefine(id);
        Ok(())
    }
}
