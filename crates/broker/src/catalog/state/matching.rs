//! Finding the policies of each queue and exchange, a bounded number in each turn.

use super::Catalog;
use crate::batch::budget::Use;
use crate::catalog::footprint;
use crate::catalog::objects::{DeclaredQueue, ExchangeSettings, Vhost};
use crate::catalog::policies::{AppliedPolicies, Policies};
use crate::definition::{ExchangeDefinition, QueueKind};
use crate::keys::{Destination, VhostKey};

/// How many queues and exchanges one turn matches against changed policies.
const MATCHES_MAX: usize = 256;

impl Catalog {
    /// Brings a bounded number of objects up to date with their policies, and returns those whose settings changed.
    pub fn match_policies(&mut self) -> Vec<Destination> {
        if self.unmatched.is_empty()
            && let Some(vhost) = self.stale_vhosts.pop_first().and_then(|key| self.vhosts.get(key))
        {
            self.unmatched.extend(vhost.objects());
        }
        let mut due = Vec::new();
        for _ in 0..MATCHES_MAX {
            let Some(object) = self.unmatched.pop() else { break };
            due.extend(self.rematch(object).map(|()| object));
            if self.steps.is_spent() {
                break;
            }
        }
        self.version += due.len() as u64;
        due
    }

    /// `None` if the object is gone, or has the policies that it had.
    fn rematch(&mut self, object: Destination) -> Option<()> {
        let (before, after) = match object {
            Destination::Queue(key) => {
                let DeclaredQueue { vhost, definition, .. } = self.queues.get(key)?;
                let policies = self.policies_for(*vhost, &definition.name, Some(definition.kind));
                let (before, queue) = (self[key].footprint(), &mut self.queues[key]);
                queue.policies = Some(policies).filter(|policies| !policies.is_same(&queue.policies))?;
                queue.settings = DeclaredQueue::settings_of(&queue.definition, &queue.policies);
                (before, queue.footprint())
            }
            Destination::Exchange(key) => {
                let exchange = self.exchanges.get(key)?;
                let policies = self.policies_for_exchange(exchange.vhost, &exchange.definition);
                let (before, exchange) = (exchange.footprint(), &mut self.exchanges[key]);
                exchange.policies = Some(policies).filter(|policies| !policies.is_same(&exchange.policies))?;
                exchange.settings = ExchangeSettings::new(&exchange.definition, &exchange.policies);
                (before, exchange.footprint())
            }
        };
        self.budget.subtract(Use::Topology, before);
        self.budget.add(Use::Topology, after);
        Some(())
    }

    /// How much more memory the queues and exchanges of `vhost` would take with [these](Policies::costly) too.
    pub fn growth_under(&self, vhost: &Vhost, added: &Policies) -> u64 {
        let growth = |object| match object {
            Destination::Queue(key) => {
                let queue @ DeclaredQueue { definition, policies, .. } = &self[key];
                let extras = policies.extras | added.extras_for(&definition.name, Some(definition.kind));
                footprint::of_queue(definition, extras) - queue.footprint()
            }
            Destination::Exchange(key) => {
                let exchange = &self[key];
                let extras = exchange.policies.extras | added.extras_for(&exchange.definition.name, None);
                footprint::of_exchange(&exchange.definition, extras) - exchange.footprint()
            }
        };
        added.iter().next().map_or(0, |_| vhost.objects().map(growth).sum())
    }

    /// As in RabbitMQ, no policy reaches the default exchange.
    pub(super) fn policies_for_exchange(&self, vhost: VhostKey, exchange: &ExchangeDefinition) -> AppliedPolicies {
        match exchange.name.as_str() {
            "" => AppliedPolicies::default(),
            name => self.policies_for(vhost, name, None),
        }
    }

    pub(super) fn policies_for(&self, vhost: VhostKey, name: &str, queue: Option<QueueKind>) -> AppliedPolicies {
        self.steps.take(self[vhost].policies.matching_steps());
        self[vhost].policies.applied_to(name, queue)
    }
}
