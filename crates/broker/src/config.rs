//! What the configuration tells the broker. Each protocol has its own settings beside these.

use crate::definition::{ApplyTo, HistoryMode, Permissions, PolicySettings, QueueKind, VhostLimits};
use crate::password::HashAlgorithm;
use std::collections::BTreeMap;
use std::time::Duration;

/// The defaults are RabbitMQ's, where it has the setting.
#[derive(Debug, Clone)]
pub struct BrokerConfig {
    pub cluster_name: String,
    /// Whether a new data folder starts with the default virtual host and user.
    pub creates_defaults: bool,
    pub default_vhost: String,
    pub default_user: String,
    pub default_password: String,
    pub default_user_tags: Vec<String>,
    pub default_permissions: Permissions,
    pub vhost_defaults: VhostDefaults,
    /// For a virtual host that has none of its own.
    pub default_queue_kind: QueueKind,
    pub password_hashing: HashAlgorithm,
    /// These users may log in only from the broker's own machine.
    pub loopback_users: Vec<String>,
    pub limits: TopologyLimits,
    pub message_bytes_max: u64,
    pub memory: MemoryShares,
    /// Memory for the bodies of ready and unacknowledged messages. The rest are read back when needed.
    pub cache_bytes: u64,
    /// Memory for records on their way to the store. Past this, busy publishers wait.
    pub pipeline_bytes: u64,
    /// A transaction is one batch, held in memory until it commits.
    pub transaction_bytes_max: u64,
    /// How much work each phase of a turn may do.
    pub phase_steps: u32,
    /// How much lost and found keeps, and for how long.
    pub lost_bytes_max: u64,
    pub lost_age_max: Duration,
    /// The same for history, and what a queue keeps there unless it says otherwise.
    pub history_bytes_max: u64,
    pub history_age_max: Duration,
    pub default_history: HistoryMode,
}

impl Default for BrokerConfig {
    fn default() -> Self {
        Self {
            cluster_name: "leveret".into(),
            creates_defaults: true,
            default_vhost: "/".into(),
            default_user: "guest".into(),
            default_password: "guest".into(),
            default_user_tags: vec!["administrator".into()],
            default_permissions: Permissions::everything(),
            vhost_defaults: VhostDefaults::default(),
            default_queue_kind: QueueKind::Classic,
            password_hashing: HashAlgorithm::Sha256,
            loopback_users: vec!["guest".into()],
            limits: TopologyLimits::default(),
            message_bytes_max: 16 << 20,
            memory: MemoryShares::of(1 << 40),
            cache_bytes: 32 << 20,
            pipeline_bytes: 16 << 20,
            transaction_bytes_max: 256 << 20,
            phase_steps: 8192,
            lost_bytes_max: 1 << 30,
            lost_age_max: Duration::from_secs(7 * 24 * 3600),
            history_bytes_max: 1 << 30,
            history_age_max: Duration::from_secs(7 * 24 * 3600),
            default_history: HistoryMode::Trail,
        }
    }
}

/// The [budget](crate::Budget) of memory in bytes, and the most that some of its uses may take.
#[derive(Debug, Clone, Copy)]
pub struct MemoryShares {
    pub total: u64,
    /// With clients.
    pub topology: u64,
    pub leases: u64,
    pub intake: u64,
    pub output: u64,
}

impl MemoryShares {
    /// For a process that may have `bytes`. The rest is for the program, the store, and what may overshoot the budget:
    /// a transaction, and one message in each stage.
    pub fn of(bytes: u64) -> Self {
        let eighth = bytes / 8;
        Self { total: 4 * eighth, topology: 3 * eighth, leases: eighth, intake: eighth.min(128 << 20), output: eighth }
    }

    /// The messages in one reply to an operator, which are held several times over while it is rendered.
    pub fn reply_bytes(self) -> u64 {
        (self.total / 8).min(32 << 20)
    }
}

/// How many there may be in the whole broker. `None` is no limit.
#[derive(Debug, Clone, Copy, Default)]
pub struct TopologyLimits {
    pub vhosts: Option<u64>,
    pub queues: Option<u64>,
    pub exchanges: Option<u64>,
}

/// The limit, if there is no room under it for one more than `count`.
pub fn reached(limit: Option<u64>, count: usize) -> Option<u64> {
    limit.filter(|&max| count as u64 >= max)
}

/// What each new virtual host starts with, by the names that the configuration uses.
#[derive(Debug, Clone, Default)]
pub struct VhostDefaults {
    /// Only the first entry that matches applies.
    pub limits: BTreeMap<String, Scoped<VhostLimits>>,
    pub policies: BTreeMap<String, Scoped<DefaultPolicy>>,
    pub users: BTreeMap<String, Scoped<DefaultUser>>,
}

#[derive(Debug, Clone, Default)]
pub struct Scoped<T> {
    /// A pattern for the names of virtual hosts, or `None` for all.
    pub vhosts: Option<String>,
    pub value: T,
}

/// An operator policy.
#[derive(Debug, Clone)]
pub struct DefaultPolicy {
    pub queues: String,
    pub apply_to: ApplyTo,
    pub settings: PolicySettings,
}

#[derive(Debug, Clone)]
pub struct DefaultUser {
    /// Without a password, only a certificate logs the user in.
    pub password: Option<String>,
    pub tags: Vec<String>,
    pub permissions: Permissions,
}

impl Default for DefaultPolicy {
    fn default() -> Self {
        Self { queues: ".*".into(), apply_to: ApplyTo::Queues, settings: PolicySettings::default() }
    }
}

impl Default for DefaultUser {
    fn default() -> Self {
        Self { password: None, tags: Vec::new(), permissions: Permissions::everything() }
    }
}
