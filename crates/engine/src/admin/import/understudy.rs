//! The engine on which an import is rehearsed. Whatever could make the real one refuse must be copied here.

use super::Definitions;
use crate::definition::DestinationKind;
use crate::log::Log;
use crate::names::without_line_breaks;
use crate::queue::Queue;
use crate::routing::Destination;
use crate::{Config, Engine};
use leveret_store::{DefinitionId, QueueSummary};
use std::collections::BTreeSet;

impl Engine {
    /// An engine with no store that has as much of this one's topology as `definitions` depend on.
    pub(super) fn understudy(&self, definitions: &Definitions) -> Self {
        let mut copy = Self::blank(Config::default(), Log::new(0, DefinitionId(0)), self.now, [0; 32]);
        for vhost in self.vhosts() {
            copy.put_vhost(vhost.clone()).expect("it exists");
        }
        copy.users = self.users.clone();
        let mirror = |copy: &Self, vhost| copy.vhost_names[&self.vhosts[vhost].definition.name];
        for object in BTreeSet::from_iter(self.named_by(definitions).chain(self.counted_against(definitions))) {
            match object {
                Destination::Exchange(key) => {
                    let exchange = &self.exchanges[key];
                    // The standard exchanges have no id, and came with their virtual host.
                    if exchange.id.is_some() {
                        let vhost = mirror(&copy, exchange.vhost);
                        copy.install_exchange(vhost, None, exchange.definition.clone()).expect("it exists");
                    }
                }
                Destination::Queue(key) => {
                    let Queue { id, vhost, ref definition, owner, .. } = self.queues[key];
                    let vhost = mirror(&copy, vhost);
                    let key = copy.install_queue(vhost, id, definition.clone(), None, QueueSummary::default());
                    copy.queues[key].owner = owner;
                }
            }
        }
        // Last, so that no limit and no default of the configuration acts on what is only being copied.
        copy.config = self.config.clone();
        copy
    }

    /// The queues and exchanges that `definitions` declare or bind, and that exist.
    fn named_by<'a>(&'a self, definitions: &'a Definitions) -> impl Iterator<Item = Destination> {
        use DestinationKind::{Exchange, Queue};
        let ends = definitions
            .bindings
            .iter()
            .flat_map(|(vhost, it)| [(vhost, Exchange, &it.source), (vhost, it.destination_kind, &it.destination)]);
        let exchanges = definitions.exchanges.iter().map(|(vhost, exchange)| (vhost, Exchange, &exchange.name));
        let queues = definitions.queues.iter().map(|(vhost, queue)| (vhost, Queue, &queue.name));
        ends.chain(exchanges).chain(queues).filter_map(|(vhost, kind, name)| {
            self.vhosts[self.find_vhost(vhost).ok()?].find(kind, &without_line_breaks(name))
        })
    }

    /// The queues and exchanges that count toward a limit which `definitions` could reach.
    fn counted_against(&self, definitions: &Definitions) -> Vec<Destination> {
        let limits = &self.config.limits;
        let counts_all_queues = limits.queues.is_some() && !definitions.queues.is_empty();
        let counts_all_exchanges = limits.exchanges.is_some() && !definitions.exchanges.is_empty();
        let with_queues = BTreeSet::from_iter(definitions.queues.iter().map(|(vhost, _)| vhost));
        let with_limits = BTreeSet::from_iter(definitions.vhost_limits.iter().map(|(vhost, _)| vhost));
        let mut counted = Vec::new();
        for vhost in self.vhosts.values() {
            let name = &vhost.definition.name;
            let is_limited = vhost.definition.limits.max_queues.is_some() || with_limits.contains(name);
            if counts_all_queues || (is_limited && with_queues.contains(name)) {
                counted.extend(vhost.queues.values().copied().map(Destination::Queue));
            }
            if counts_all_exchanges {
                counted.extend(vhost.exchanges.values().copied().map(Destination::Exchange));
            }
        }
        counted
    }
}
