//! What a change of policies would do to each queue and exchange.

use crate::broker::Broker;
use crate::catalog::objects::DeclaredQueue;
use crate::catalog::policies::{Policies, Policy};
use crate::definition::{PolicyDefinition, PolicyKind};
use crate::inspect::settings::{PolicyInfo, SettingsInEffect};
use crate::keys::Destination;
use crate::names::ObjectName;
use crate::queues::excess::Excess;
use crate::refusal::{Result, refuse};
use crate::settings::policy::{RetiredKeys, Subject, check_policy};

/// Policies to put in place of any with their names, or one to delete.
#[derive(Debug, Clone)]
pub struct PolicyChange {
    pub vhost: String,
    pub added: Vec<PolicyDefinition>,
    pub deleted: Option<(PolicyKind, String)>,
}

/// For an object that a changed policy matches, before the change or after it.
pub struct PolicyEffect {
    pub object: ObjectName,
    /// Each pair is before and after.
    pub policies: [PolicyInfo; 2],
    pub settings: [SettingsInEffect; 2],
    pub dropped: Excess,
}

impl PolicyChange {
    /// Refuses what putting or deleting the policies would refuse.
    pub fn check(&self, broker: &Broker) -> Result<()> {
        let policies = &broker.catalog[broker.catalog.find_vhost(&self.vhost)?].policies;
        if let Some((_, name)) = self.deleted.as_ref().filter(|(kind, name)| policies.find(*kind, name).is_none()) {
            refuse!(NotFound, "no policy '{name}' in vhost '{}'", self.vhost);
        }
        self.added.iter().try_for_each(|policy| check_policy(policy, RetiredKeys::Refused))
    }

    /// As [`Self::check`], and refuses to drop more than `max` messages.
    pub fn check_dropped(&self, broker: &Broker, max: u64) -> Result<()> {
        self.check(broker)?;
        let queues = broker.catalog[broker.catalog.find_vhost(&self.vhost)?].queues.values().copied();
        let filled =
            Vec::from_iter(queues.filter(|&key| broker.queues[key].body.depth().ready > 0).map(Destination::Queue));
        let count: u64 = self.effects(broker, &filled).iter().map(|effect| effect.dropped.count).sum();
        if count > max {
            refuse!(
                PreconditionFailed,
                "the change would drop {count} from vhost '{}', and only {max} may go",
                self.vhost
            );
        }
        Ok(())
    }

    fn concerns(&self, policy: &PolicyDefinition) -> bool {
        let mut named =
            self.added.iter().map(|it| (it.kind, &it.name)).chain(self.deleted.iter().map(|it| (it.0, &it.1)));
        named.any(|named| named == (policy.kind, &policy.name))
    }

    /// For a change that has been checked.
    pub fn effects(&self, broker: &Broker, objects: &[Destination]) -> Vec<PolicyEffect> {
        let Some(vhost) = broker.catalog.vhost_named(&self.vhost) else { return Vec::new() };
        let supposed = vhost.policies.supposing(|policy| self.concerns(policy), &self.added);
        let both = [&vhost.policies, &supposed];
        let changed =
            Vec::from_iter(both.into_iter().flat_map(Policies::iter).filter(|it| self.concerns(&it.definition)));
        objects.iter().filter_map(|&object| Self::effect(broker, both, &changed, object)).collect()
    }

    fn effect(
        Broker { catalog, queues, .. }: &Broker,
        both: [&Policies; 2],
        changed: &[&Policy],
        object: Destination,
    ) -> Option<PolicyEffect> {
        let (name, arguments, kind, subject) = match object {
            Destination::Queue(key) => {
                let queue = &catalog.get_queue(key)?.definition;
                (&queue.name, queue.arguments.view(), Some(queue.kind), Subject::Queue(queue.kind))
            }
            Destination::Exchange(key) => {
                // No policy applies to the default exchange.
                let exchange = &catalog.get_exchange(key).filter(|it| !it.definition.name.is_empty())?.definition;
                (&exchange.name, exchange.arguments.view(), None, Subject::Exchange { kind: exchange.matching_kind() })
            }
        };
        changed.iter().find(|policy| policy.selects(name, kind))?;
        let applied = both.map(|policies| policies.applied_to(name, kind));
        let dropped = match object {
            Destination::Queue(key) => {
                let new = DeclaredQueue::settings_of(&catalog[key].definition, &applied[1]);
                queues[key].body.excess_under(&catalog[key].settings, &new)
            }
            Destination::Exchange(_) => Excess::default(),
        };
        let policies = applied.each_ref().map(PolicyInfo::new);
        let settings = policies.each_ref().map(|it| it.over(arguments, subject));
        Some(PolicyEffect { object: catalog.name_of(object), policies, settings, dropped })
    }
}
