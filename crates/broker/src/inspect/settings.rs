//! What a queue or an exchange acts on, and where each value comes from.

use crate::catalog::policies::AppliedPolicies;
use crate::definition::PolicySettings;
use crate::settings::policy::{Subject, with_policies};
use crate::settings::rule::json_integer;
use crate::settings::schema::policy_key;
use leveret_codec::{Table, TableBuf, Value};
use std::collections::BTreeMap;

#[derive(Debug, Clone, Default)]
pub struct PolicyInfo {
    pub policy: Option<String>,
    pub operator_policy: Option<String>,
    /// The two as one.
    pub effective: PolicySettings,
    operator: PolicySettings,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SettingSource {
    Argument,
    Policy,
    OperatorPolicy,
}

/// Both are by the name of the argument.
#[derive(Debug, Default)]
pub struct SettingsInEffect {
    pub values: TableBuf,
    pub sources: BTreeMap<String, SettingSource>,
}

impl PolicyInfo {
    pub(super) fn new(applied @ AppliedPolicies { user, operator, .. }: &AppliedPolicies) -> Self {
        let [policy, operator_policy] = [user, operator].map(|it| it.as_ref().map(|it| it.definition.name.clone()));
        let operator = operator.as_ref().map(|it| it.definition.settings.clone()).unwrap_or_default();
        Self { policy, operator_policy, effective: applied.effective(), operator }
    }

    pub(super) fn over(&self, arguments: Table, subject: Subject) -> SettingsInEffect {
        let mut settings = SettingsInEffect::default();
        // Of two values under one name, the first applies.
        for (name, value) in with_policies(arguments, subject, &self.effective).view().iter() {
            settings.sources.entry(String::from_utf8_lossy(name).into()).or_insert_with_key(|name| {
                settings.values.push(name, value);
                self.source_of(name, value, arguments)
            });
        }
        settings
    }

    fn source_of(&self, name: &str, value: Value, arguments: Table) -> SettingSource {
        let is_same = |own: Value| own == value || own.as_integer().is_some_and(|own| Some(own) == value.as_integer());
        match self.operator.get(policy_key(name)) {
            _ if arguments.get(name).is_some_and(is_same) => SettingSource::Argument,
            Some(set) if json_integer(set) == value.as_integer() => SettingSource::OperatorPolicy,
            _ => SettingSource::Policy,
        }
    }
}
