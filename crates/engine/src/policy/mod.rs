//! Policies: settings for every queue or exchange whose name fits a pattern.

mod keys;

pub(crate) use keys::is_foreign;
pub use keys::{is_policy_key, is_retired_policy_key};

use crate::access::Pattern;
use crate::deduplication::Deduplication;
use crate::definition::{ApplyTo, Definition, PolicyDefinition, PolicyKind, QueueKind};
use crate::error::{Result, refusal, refuse};
use crate::queue::keeps_lost;
use crate::routing::Destination;
use crate::topology::ALTERNATE;
use crate::{Engine, ExchangeKey, QueueKey, VhostKey};
use keys::Subject;
use leveret_store::DefinitionId;
use leveret_wire::Value;
use std::rc::Rc;

/// How many queues and exchanges one turn matches against changed policies.
const MATCHES_MAX: usize = 256;

pub(crate) struct Policy {
    pub id: DefinitionId,
    pub definition: PolicyDefinition,
    pattern: Pattern,
}

/// The policy and the operator policy that apply to a queue or an exchange.
#[derive(Default)]
pub(crate) struct Applied {
    pub user: Option<Rc<Policy>>,
    pub operator: Option<Rc<Policy>>,
}

impl Policy {
    pub fn new(id: DefinitionId, definition: PolicyDefinition) -> Result<Self> {
        let pattern = Pattern::new(&definition.pattern).map_err(|cause| refusal!(PreconditionFailed, "{cause}"))?;
        Ok(Self { id, definition, pattern })
    }

    /// `queue` is `None` for an exchange.
    pub fn covers(&self, name: &str, queue: Option<QueueKind>) -> bool {
        self.selects(name, queue) && queue.is_none_or(|kind| self.definition.ruled_out_by(kind).is_none())
    }

    /// By its pattern and `apply-to` alone.
    pub fn selects(&self, name: &str, queue: Option<QueueKind>) -> bool {
        let is_for_it = match self.definition.apply_to {
            ApplyTo::All => true,
            ApplyTo::Exchanges => queue.is_none(),
            ApplyTo::Queues => queue.is_some(),
            ApplyTo::ClassicQueues => queue == Some(QueueKind::Classic),
            ApplyTo::QuorumQueues => queue == Some(QueueKind::Quorum),
            ApplyTo::Streams => false,
        };
        is_for_it && self.pattern.matches(name)
    }
}

impl Engine {
    /// Adds or replaces a policy, and returns whether it is new. It is in effect once [`Engine::is_safe`] holds.
    pub fn put_policy(&mut self, vhost_name: &str, policy: PolicyDefinition) -> Result<bool> {
        keys::check(&policy, false)?;
        self.import_policy(vhost_name, policy)
    }

    /// The same for a policy that may have keys of RabbitMQ 3.
    pub(crate) fn import_policy(&mut self, vhost_name: &str, policy: PolicyDefinition) -> Result<bool> {
        let vhost = self.find_vhost(vhost_name)?;
        keys::check(&policy, true)?;
        Pattern::check_bounded(&policy.pattern).map_err(|cause| refusal!(PreconditionFailed, "{cause}"))?;
        let old = self.find_policy(vhost, policy.kind, &policy.name).map(|index| self.vhosts[vhost].policies[index].id);
        let id = old.unwrap_or_else(|| self.log.allocate_id());
        self.install_policy(vhost, Policy::new(id, policy.clone())?);
        self.define(id, &Definition::Policy { vhost: vhost_name.into(), policy });
        Ok(old.is_none())
    }

    pub fn delete_policy(&mut self, vhost_name: &str, kind: PolicyKind, name: &str) -> Result<()> {
        let vhost = self.find_vhost(vhost_name)?;
        let Some(index) = self.find_policy(vhost, kind, name) else {
            refuse!(NotFound, "no policy '{name}' in vhost '{vhost_name}'")
        };
        let policy = self.vhosts[vhost].policies.remove(index);
        self.undefine(Some(policy.id));
        self.stale_vhosts.insert(vhost);
        Ok(())
    }

    pub(crate) fn install_policy(&mut self, vhost: VhostKey, policy: Policy) {
        let policies = &mut self.vhosts[vhost].policies;
        policies.retain(|other| other.id != policy.id);
        policies.push(policy.into());
        // Among equals RabbitMQ's choice is undefined. Going by name makes it the same after a restart.
        policies.sort_by(|a, b| {
            (b.definition.priority, &a.definition.name).cmp(&(a.definition.priority, &b.definition.name))
        });
        self.stale_vhosts.insert(vhost);
    }

    fn find_policy(&self, vhost: VhostKey, kind: PolicyKind, name: &str) -> Option<usize> {
        self.vhosts[vhost]
            .policies
            .iter()
            .position(|policy| policy.definition.kind == kind && policy.definition.name == name)
    }

    pub(crate) fn has_policy_work(&self) -> bool {
        !self.stale_vhosts.is_empty() || !self.unmatched.is_empty()
    }

    /// Brings some of the queues and exchanges whose policies changed up to date.
    pub(crate) fn match_policies(&mut self) {
        if self.unmatched.is_empty()
            && let Some(vhost) = self.stale_vhosts.pop_first().and_then(|key| self.vhosts.get(key))
        {
            self.unmatched.extend(vhost.queues.values().copied().map(Destination::Queue));
            self.unmatched.extend(vhost.exchanges.values().copied().map(Destination::Exchange));
        }
        for _ in 0..MATCHES_MAX {
            match self.unmatched.pop() {
                Some(Destination::Queue(key)) if self.queues.get(key).is_some_and(|it| it.contents.is_none()) => {
                    self.match_queue(key)
                }
                Some(Destination::Exchange(key)) if self.exchanges.contains_key(key) => self.match_exchange(key),
                Some(_) => {}
                None => return,
            }
        }
    }

    fn applied(&self, vhost: VhostKey, name: &str, queue: Option<QueueKind>) -> Applied {
        let best = |kind: PolicyKind| {
            let mut policies = self.vhosts[vhost].policies.iter();
            policies.find(|policy| policy.definition.kind == kind && policy.covers(name, queue)).cloned()
        };
        Applied { user: best(PolicyKind::User), operator: best(PolicyKind::Operator) }
    }

    pub(crate) fn match_queue(&mut self, key: QueueKey) {
        let queue = &self.queues[key];
        let applied = self.applied(queue.vhost, &queue.definition.name, Some(queue.definition.kind));
        if !applied.is_same(&queue.policies) {
            let arguments = keys::with_policies(
                queue.definition.arguments.view(),
                Subject::Queue(queue.definition.kind),
                &applied.effective(),
            );
            self.queues[key].policies = applied;
            self.reconfigure_queue(key, arguments.view());
        }
    }

    pub(crate) fn match_exchange(&mut self, key: ExchangeKey) {
        let exchange = &self.exchanges[key];
        // As in RabbitMQ, no policy reaches the default exchange.
        if exchange.definition.name.is_empty() {
            return;
        }
        let applied = self.applied(exchange.vhost, &exchange.definition.name, None);
        let by_policy = applied.user.as_ref().and_then(|policy| policy.definition.settings.get(ALTERNATE)?.as_str());
        let alternate = exchange.definition.arguments.view().get(ALTERNATE).and_then(Value::as_str).or(by_policy);
        let subject = Subject::Exchange { kind: exchange.definition.matching_kind() };
        let arguments = keys::with_policies(exchange.definition.arguments.view(), subject, &applied.effective());
        let deduplication = Deduplication::of_exchange(exchange.definition.matching_kind(), arguments.view());
        let (alternate, exchange) = (alternate.map(Into::into), &mut self.exchanges[key]);
        (exchange.alternate, exchange.deduplication, exchange.policies) = (alternate, deduplication, applied);
        exchange.keeps_lost = keeps_lost(arguments.view());
        self.reconfigure_keys(Destination::Exchange(key));
    }
}

impl Applied {
    fn is_same(&self, other: &Self) -> bool {
        let identity =
            |applied: &Self| [&applied.user, &applied.operator].map(|policy| policy.as_ref().map(Rc::as_ptr));
        identity(self) == identity(other)
    }

    /// The two policies as one. Where both set a number the stricter wins, and otherwise the operator's value.
    pub fn effective(&self) -> keys::Settings {
        let mut settings = self.user.as_ref().map(|policy| policy.definition.settings.clone()).unwrap_or_default();
        for (key, value) in self.operator.iter().flat_map(|policy| &policy.definition.settings) {
            let both = settings.get(key).and_then(keys::integer).zip(keys::integer(value));
            settings.insert(key.clone(), both.map_or_else(|| value.clone(), |(a, b)| keys::stricter(a, b).into()));
        }
        settings
    }
}
