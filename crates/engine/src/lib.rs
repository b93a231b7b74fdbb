//! The broker as one deterministic state machine, with no socket, file, clock or source of randomness.
//!
//! Facts go in through `handle_*` and [`Engine::set_time`]; decisions come out through `poll_*` and
//! [`Engine::output`]. A driver's turn is: set the time, hand over what happened, [`Engine::run`], write what each
//! connection from [`Engine::poll_connection`] has to say, and pass [`Engine::poll_batch`] to the journal.

mod access;
pub mod admin;
mod channel;
mod config;
mod connection;
mod deduplication;
mod definition;
mod delay;
mod doctor;
mod error;
mod explain;
mod lifecycle;
mod log;
mod lost;
mod memory;
mod names;
mod policy;
mod queue;
mod reads;
mod recent;
mod resend;
pub mod review;
mod routing;
mod screening;
mod topology;
mod traffic;
mod turn;

pub use access::{LoginAnswer, Origin, from_pcre};
pub use config::{Config, Mechanism};
pub use connection::{COMPATIBLE_VERSION, Certificate, Endpoints, Tls, forced_close};
pub use definition::UnreadableDefinition;
pub use error::Refusal;
pub use queue::QueueReport;
pub use turn::Now;

use leveret_store::{Books, DefinitionId, Ticket};
use slotmap::SlotMap;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

slotmap::new_key_type! {
    /// Never names another connection, even after its own is gone.
    pub struct ConnectionKey;
    pub struct ChannelKey;
    pub struct ConsumerKey;
    struct VhostKey;
    pub struct ExchangeKey;
    pub struct QueueKey;
}

/// Iterates in an order that depends only on what was done to it, so that a seeded test repeats.
type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

pub struct Engine {
    config: Config,
    now: Now,
    /// The least by which the wall clock has been ahead of the monotonic one since the timers were set.
    clock_offset_us: i128,
    log: log::Log,
    reads: reads::Reads,
    screening: screening::Screening,
    lost: lost::LostAndFound,
    meter: memory::Meter,
    tokens: names::Tokens,

    users: BTreeMap<String, access::User>,
    logins: access::Logins,
    parameters: BTreeMap<String, (DefinitionId, serde_json::Value)>,
    vhost_names: BTreeMap<String, VhostKey>,
    vhosts: SlotMap<VhostKey, topology::Vhost>,
    exchanges: SlotMap<ExchangeKey, topology::Exchange>,
    queues: SlotMap<QueueKey, queue::Queue>,
    /// How many of the queues are hidden.
    annex_count: usize,
    connections: SlotMap<ConnectionKey, connection::Connection>,
    channels: SlotMap<ChannelKey, channel::Channel>,
    consumers: SlotMap<ConsumerKey, queue::Consumer>,
    reply_addresses: Map<String, ChannelKey>,
    router: routing::Router,

    /// The sum of the books of deleted queues, and of messages that were dropped before they reached any.
    closed_books: Books,
    /// Of deleted virtual hosts.
    past_traffic: traffic::Traffic,
    churn: traffic::Churn,
    intake: traffic::Intake,
    /// A reply about topology waits for this, even if its own request changed nothing.
    topology_ticket: Ticket,
    /// Why publishers are blocked, if they are.
    alarm: Option<String>,
    stopping: bool,

    agenda: queue::Agenda,
    ages: queue::Ages,
    queue_timers: BTreeSet<(u64, QueueKey)>,
    next_sweep_at: u64,
    /// Virtual hosts whose policies changed, and the queues and exchanges that have yet to be matched again.
    stale_vhosts: BTreeSet<VhostKey>,
    unmatched: Vec<routing::Destination>,
    fetches: SlotMap<admin::FetchKey, admin::Fetch>,
    visits: SlotMap<admin::VisitKey, admin::Visiting>,
    /// Publishes from outside any channel, each with its outcome once that is known.
    publications: SlotMap<admin::PublicationKey, Option<queue::Outcome>>,
    /// Connections that the driver should look at.
    noticed: VecDeque<ConnectionKey>,
    /// Connections with output that waits for a commit.
    holding: Vec<ConnectionKey>,
    /// Connections whose input waits, and whether something has happened that may let it go on.
    paused: Vec<ConnectionKey>,
    may_resume: bool,
    /// Channels that are owed confirms, and whether any of those wait for no commit.
    confirming: Vec<ChannelKey>,
    has_due_confirms: bool,
}
