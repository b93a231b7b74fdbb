//! What an operator can see and do: the engine's side of the management API.
//!
//! A change takes effect at once. Tell the operator of it only when [`Engine::is_safe`] holds for the
//! [`Engine::safe_point`] taken after it. A [`Refusal`](crate::Refusal) leaves everything as it was.
//! Tags are for the caller to check; permissions within a virtual host are checked here, as over AMQP.

mod delivery_order;
mod holders;
mod import;
mod inspect;
mod map;
mod messages;
mod reports;
mod resources;
mod seeds;
mod users;
mod vhosts;
mod visit;

pub use crate::access::{HashAlgorithm, PasswordHash};
pub use crate::definition::{
    ApplyTo, BindingDefinition, DestinationKind, ExchangeDefinition, Permissions, PolicyDefinition, PolicyKind,
    QueueDefinition, QueueKind, TopicPermissions, UserDefinition, UserLimits, VhostDefinition, VhostLimits,
};
pub use crate::doctor::{Check, Examination, Finding, Severity};
pub use crate::explain::{Miss, Step, Suggestion, Trace};
pub use crate::lost::Source;
pub use crate::policy::{is_policy_key, is_retired_policy_key};
pub use crate::queue::Oldest;
pub use crate::resend::Rehearsal;
pub use crate::topology::{DeleteConditions, QueueRequest};
pub use crate::traffic::{Churn, ExchangeTraffic, Intake, Octets, Traffic};
pub use delivery_order::{Bookmark, Place};
pub use holders::BinInfo;
pub use import::{Definitions, Imported, QueueImport, UserImport, VhostImport};
pub use inspect::BindingCursor;
pub use map::{MapNode, Route, RouteKind, RoutingMap};
pub use messages::{AckMode, FetchKey, Fetched, PublicationKey};
pub use reports::*;
pub use seeds::Seeds;
pub use users::Identity;
pub use visit::{Action, Held, Sending, State, Visit, VisitKey, Visited};

pub(crate) use messages::Fetch;
pub(crate) use visit::Visiting;

use crate::access::Actor;
use crate::error::{Result, refusal};
use crate::{Engine, VhostKey};
use leveret_store::Ticket;

/// Whether a permission or a policy may use this pattern.
pub fn check_pattern(source: &str) -> std::result::Result<(), String> {
    crate::access::Pattern::check_bounded(source)
}

/// The types of exchange that can be declared.
pub const EXCHANGE_KINDS: &[&str] = &crate::routing::Matcher::KINDS;

/// Whose permissions an operation needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Caller {
    User(String),
    /// Whoever runs the broker: allowed everything, in every virtual host.
    Owner,
}

impl Engine {
    pub fn safe_point(&self) -> Ticket {
        self.log.durable_ticket()
    }

    /// Whether all that came before `point` would survive a power cut, and every policy is in effect.
    pub fn is_safe(&self, point: Ticket) -> bool {
        point <= self.log.committed && !self.has_policy_work()
    }

    pub(crate) fn find_vhost(&self, name: &str) -> Result<VhostKey> {
        self.vhost_names.get(name).copied().ok_or_else(|| refusal!(NotFound, "vhost '{name}' not found"))
    }

    pub(crate) fn acting(&self, caller: &Caller, vhost: &str) -> Result<Actor> {
        let key = self.find_vhost(vhost)?;
        match caller {
            Caller::User(user) => self.actor(user, vhost, None),
            Caller::Owner => Ok(Actor::owner(key, vhost)),
        }
    }
}
