//! A virtual host's policies: settings for every queue or exchange whose name fits a pattern.

use crate::batch::budget::{Budget, Charge, Use};
use crate::catalog::footprint::{self, Extras};
use crate::definition::{ApplyTo, PolicyDefinition, PolicyKind, PolicySettings, QueueKind};
use crate::pattern::Pattern;
use crate::settings::policy::overlay;
use leveret_store::DefinitionId;
use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;

const MATCHES_PER_STEP: u64 = 8;

pub(crate) struct Policy {
    pub id: DefinitionId,
    pub definition: Arc<PolicyDefinition>,
    pattern: Pattern,
    extras: Extras,
    charge: Charge,
}

impl Policy {
    /// The error says what is wrong with the pattern.
    pub fn new(id: DefinitionId, definition: PolicyDefinition) -> std::result::Result<Self, String> {
        Ok(Self {
            id,
            pattern: Pattern::new(&definition.pattern)?,
            extras: Extras::of(&definition.settings),
            definition: definition.into(),
            charge: Charge::default(),
        })
    }

    pub fn bytes(&self) -> u64 {
        footprint::of_policy(&self.definition, &self.pattern)
    }

    /// `queue` is `None` for an exchange.
    pub fn covers(&self, name: &str, queue: Option<QueueKind>) -> bool {
        self.selects(name, queue) && queue.is_none_or(|kind| self.definition.ruled_out_by(kind).is_none())
    }

    /// As [`Self::covers`], but by the pattern and `apply-to` alone.
    pub fn selects(&self, name: &str, queue: Option<QueueKind>) -> bool {
        let is_for_it = match self.definition.apply_to {
            ApplyTo::All => true,
            ApplyTo::Exchanges => queue.is_none(),
            ApplyTo::Queues => queue.is_some(),
            ApplyTo::ClassicQueues => queue == Some(QueueKind::Classic),
            ApplyTo::QuorumQueues => queue == Some(QueueKind::Quorum),
            ApplyTo::Streams => queue == Some(QueueKind::Stream),
        };
        is_for_it && self.pattern.matches(name)
    }
}

/// Of both kinds, highest priority first.
#[derive(Default, Clone)]
pub(crate) struct Policies(Vec<Rc<Policy>>);

impl Policies {
    pub fn iter(&self) -> impl Iterator<Item = &Policy> {
        self.0.iter().map(Rc::as_ref)
    }

    pub fn find(&self, kind: PolicyKind, name: &str) -> Option<&Policy> {
        self.iter().find(|policy| policy.definition.kind == kind && policy.definition.name == name)
    }

    /// How much more memory the policies would take with this one, whose pattern has been checked.
    pub fn growth_with(&self, policy: &PolicyDefinition) -> u64 {
        let bytes = footprint::of_policy(policy, &Pattern::new(&policy.pattern).expect("it was checked"));
        bytes.saturating_sub(self.find(policy.kind, &policy.name).map_or(0, Policy::bytes))
    }

    pub(super) fn put(&mut self, mut policy: Policy, budget: &Budget) {
        policy.charge = Charge::new(budget, Use::Topology, policy.bytes());
        self.remove(policy.id);
        self.insert(policy);
    }

    /// As they would be without those that are `gone`, and with these, whose patterns have been checked.
    pub fn supposing(&self, gone: impl Fn(&PolicyDefinition) -> bool, added: &[PolicyDefinition]) -> Self {
        let mut policies = self.clone();
        policies.0.retain(|policy| !gone(&policy.definition));
        for policy in added {
            policies.insert(Policy::new(DefinitionId(0), policy.clone()).expect("it was checked"));
        }
        policies
    }

    fn insert(&mut self, policy: Policy) {
        // Among equals RabbitMQ's choice is undefined. Going by name makes it the same after a restart.
        let rank = |policy: &Policy| (Reverse(policy.definition.priority), policy.definition.name.clone());
        self.0.insert(self.0.partition_point(|other| rank(other) <= rank(&policy)), policy.into());
    }

    pub(super) fn remove(&mut self, id: DefinitionId) {
        self.0.retain(|policy| policy.id != id);
    }

    /// What [`Self::applied_to`] may cost.
    pub fn matching_steps(&self) -> u64 {
        self.0.len() as u64 / MATCHES_PER_STEP
    }

    /// `queue` is `None` for an exchange.
    pub fn applied_to(&self, name: &str, queue: Option<QueueKind>) -> AppliedPolicies {
        let best = |kind| self.0.iter().find(|it| it.definition.kind == kind && it.covers(name, queue)).cloned();
        let extras = self.extras_for(name, queue);
        AppliedPolicies { user: best(PolicyKind::User), operator: best(PolicyKind::Operator), extras }
    }

    /// Policies that others outrank count too, so that deleting one never needs memory.
    pub fn extras_for(&self, name: &str, queue: Option<QueueKind>) -> Extras {
        let costly = self.iter().filter(|it| !it.extras.is_empty() && it.covers(name, queue));
        costly.fold(Extras::default(), |all, it| all | it.extras)
    }

    /// Those of these that take memory in what they cover. Their patterns have been checked.
    pub fn costly(policies: &[PolicyDefinition]) -> Self {
        let costly = Vec::from_iter(policies.iter().filter(|it| !Extras::of(&it.settings).is_empty()).cloned());
        Self::default().supposing(|_| false, &costly)
    }
}

/// The policy and the operator policy that apply to a queue or an exchange.
#[derive(Default)]
pub(crate) struct AppliedPolicies {
    pub user: Option<Rc<Policy>>,
    pub operator: Option<Rc<Policy>>,
    pub extras: Extras,
}

impl AppliedPolicies {
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let identity = |it: &Self| [&it.user, &it.operator].map(|policy| policy.as_ref().map(Rc::as_ptr));
        identity(self) == identity(other) && self.extras == other.extras
    }

    /// The two policies as one.
    pub fn effective(&self) -> PolicySettings {
        let mut settings = self.user.as_ref().map(|policy| policy.definition.settings.clone()).unwrap_or_default();
        if let Some(operator) = &self.operator {
            overlay(&mut settings, &operator.definition.settings);
        }
        settings
    }

    pub fn sets(&self, key: &str) -> bool {
        self.user.iter().chain(&self.operator).any(|policy| policy.definition.settings.contains_key(key))
    }
}
