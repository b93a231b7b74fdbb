//! A virtual host, an exchange and a queue, as the catalog has them. Others get them only to read.

use crate::batch::budget::Charge;
use crate::catalog::binding::Bindings;
use crate::catalog::footprint;
use crate::catalog::policies::{AppliedPolicies, Policies};
use crate::catalog::routing::destinations::Stamp;
use crate::catalog::routing::matcher::Matcher;
use crate::definition::{
    DELAYED_EXCHANGE, DestinationKind, ExchangeDefinition, HistoryMode, QueueDefinition, VhostDefinition,
};
use crate::keys::{ClientKey, Destination, ExchangeKey, Map, Owner, QueueKey, VhostKey};
use crate::names::{RESERVED_PREFIX, TRACE_EXCHANGE};
use crate::settings::deduplication::Deduplication;
use crate::settings::policy::{Subject, with_policies};
use crate::settings::queue::{QueueSettings, history_mode, wants_lost_kept};
use crate::settings::schema::ALTERNATE_EXCHANGE;
use crate::traffic::ExchangeTraffic;
use leveret_codec::{TableBuf, Value};
use leveret_store::{DefinitionId, QueueId};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

/// Every virtual host has these exchanges, so they are never stored.
pub(super) fn standard_exchanges() -> impl Iterator<Item = ExchangeDefinition> {
    let kinds = [
        ("", "direct"),
        ("amq.direct", "direct"),
        ("amq.fanout", "fanout"),
        ("amq.headers", "headers"),
        ("amq.match", "headers"),
        (TRACE_EXCHANGE, "topic"),
        ("amq.topic", "topic"),
    ];
    kinds.into_iter().map(|(name, kind)| ExchangeDefinition {
        name: name.into(),
        kind: kind.into(),
        durable: true,
        auto_delete: false,
        internal: name == TRACE_EXCHANGE,
        arguments: TableBuf::default(),
    })
}

pub(crate) struct Vhost {
    pub id: DefinitionId,
    pub definition: Arc<VhostDefinition>,
    pub charge: Charge,
    pub exchanges: Map<Box<str>, ExchangeKey>,
    pub queues: Map<Box<str>, QueueKey>,
    pub policies: Policies,
    /// The clients that wait for direct replies, by address.
    pub repliers: Map<Box<str>, ClientKey>,
}

impl Vhost {
    pub fn find(&self, kind: DestinationKind, name: &str) -> Option<Destination> {
        match kind {
            DestinationKind::Queue => self.queues.get(name).copied().map(Destination::Queue),
            DestinationKind::Exchange => self.exchanges.get(name).copied().map(Destination::Exchange),
        }
    }

    /// Every queue, and then every exchange.
    pub fn objects(&self) -> impl DoubleEndedIterator<Item = Destination> {
        let exchanges = self.exchanges.values().copied().map(Destination::Exchange);
        self.queues.values().copied().map(Destination::Queue).chain(exchanges)
    }
}

/// What an exchange's arguments and policies add up to.
pub(crate) struct ExchangeSettings {
    pub is_delayed: bool,
    pub alternate: Option<String>,
    pub keeps_lost: bool,
    /// For its delayed messages. `None` for the default.
    pub history: Option<HistoryMode>,
    pub deduplication: Option<Deduplication>,
}

impl ExchangeSettings {
    pub(super) fn new(definition: &ExchangeDefinition, policies: &AppliedPolicies) -> Self {
        let kind = definition.matching_kind();
        let arguments = with_policies(definition.arguments.view(), Subject::Exchange { kind }, &policies.effective());
        let arguments = arguments.view();
        Self {
            is_delayed: definition.kind == DELAYED_EXCHANGE,
            alternate: arguments.get(ALTERNATE_EXCHANGE).and_then(Value::as_str).map(Into::into),
            keeps_lost: wants_lost_kept(arguments),
            history: history_mode(arguments),
            deduplication: Deduplication::of_exchange(kind, arguments),
        }
    }
}

pub(crate) struct Exchange {
    /// `None` for a standard exchange, which is not stored.
    pub id: Option<DefinitionId>,
    pub vhost: VhostKey,
    pub definition: ExchangeDefinition,
    pub policies: AppliedPolicies,
    pub settings: ExchangeSettings,
    pub bindings: Bindings,
    pub matcher: Matcher,
    /// The exchanges with a binding that ends here.
    pub sources: BTreeSet<ExchangeKey>,
    pub reached: Stamp,
    /// Publishing writes these two for operators to see. Nothing that the broker does depends on them.
    pub traffic: Cell<ExchangeTraffic>,
    /// The last client that published here and asked for no receipt. It may have gone.
    pub unconfirmed_publisher: Cell<Option<ClientKey>>,
}

impl Exchange {
    #[inline]
    pub fn is_default(&self) -> bool {
        self.definition.name.is_empty()
    }

    pub fn footprint(&self) -> u64 {
        footprint::of_exchange(&self.definition, self.policies.extras)
    }

    /// Whether every virtual host has the exchange.
    pub fn is_standard(&self) -> bool {
        self.id.is_none()
    }

    #[inline]
    pub fn count(&self, more: ExchangeTraffic) {
        let mut traffic = self.traffic.get();
        traffic += more;
        self.traffic.set(traffic);
    }

    pub fn count_unroutable(&self) {
        self.count(ExchangeTraffic { unroutable: 1, ..ExchangeTraffic::default() });
    }

    pub fn count_forwarded(&self, forward_in: u64, forward_out: u64) {
        self.count(ExchangeTraffic { forward_in, forward_out, ..ExchangeTraffic::default() });
    }
}

/// A queue as it was declared. Its messages are elsewhere, under the same key.
pub(crate) struct DeclaredQueue {
    pub id: QueueId,
    pub vhost: VhostKey,
    pub definition: QueueDefinition,
    /// Set for an exclusive queue.
    pub owner: Option<Owner>,
    pub policies: AppliedPolicies,
    pub settings: Rc<QueueSettings>,
    /// The exchanges with a binding that ends here.
    pub sources: BTreeSet<ExchangeKey>,
    pub reached: Stamp,
}

impl DeclaredQueue {
    pub fn footprint(&self) -> u64 {
        footprint::of_queue(&self.definition, self.policies.extras)
    }

    pub fn settings_of(definition: &QueueDefinition, policies: &AppliedPolicies) -> Rc<QueueSettings> {
        let QueueDefinition { kind, ref arguments, .. } = *definition;
        let arguments = with_policies(arguments.view(), Subject::Queue(kind), &policies.effective());
        let mut settings = QueueSettings::new(kind, arguments.view());
        settings.is_paused = definition.paused;
        settings.into()
    }

    /// Whether the queue was made to end with its client, as one for replies or for a subscription is.
    pub fn is_temporary(&self) -> bool {
        let definition = &self.definition;
        let ends_by_itself = definition.auto_delete || self.settings.expires_us.is_some();
        self.owner.is_some() || definition.name.starts_with(RESERVED_PREFIX) || (!definition.durable && ends_by_itself)
    }
}
