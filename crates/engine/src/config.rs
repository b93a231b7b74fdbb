use crate::admin::{HashAlgorithm, Permissions, QueueKind, Seeds};
use std::time::Duration;

/// The defaults are RabbitMQ's, where it has the setting.
#[derive(Debug, Clone)]
pub struct Config {
    pub cluster_name: String,
    /// Whether a new data folder starts with the default virtual host and user.
    pub creates_defaults: bool,
    pub default_vhost: String,
    pub default_user: String,
    pub default_password: String,
    pub default_user_tags: Vec<String>,
    pub default_permissions: Permissions,
    pub seeds: Seeds,
    /// For a virtual host that has none of its own.
    pub default_queue_kind: QueueKind,
    pub password_hashing: HashAlgorithm,
    /// In the order in which they are offered.
    pub mechanisms: Vec<Mechanism>,
    /// The name and password that `ANONYMOUS` stands for.
    pub anonymous_login: Option<(String, String)>,
    /// These may log in only from the broker's own machine.
    pub loopback_users: Vec<String>,
    pub limits: Limits,
    pub channel_max: u16,
    pub frame_max: u32,
    pub heartbeat_seconds: u16,
    pub message_bytes_max: u64,
    pub handshake_timeout: Duration,
    /// How long a delivery may stay unacknowledged before its channel is closed.
    pub consumer_timeout: Duration,
    /// Memory for the bodies of ready and unacknowledged messages. The rest are read back when needed.
    pub cache_bytes: u64,
    /// Memory for records on their way to the store. Past it, busy publishers wait.
    pub pipeline_bytes: u64,
    /// A transaction is one batch, held in memory until it commits.
    pub transaction_bytes_max: u64,
    /// The bodies that are still arriving on all of one connection's channels. One message always fits.
    pub unfinished_bytes_max: u64,
    /// How much lost and found keeps, and for how long.
    pub lost_bytes_max: u64,
    pub lost_age_max: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            cluster_name: "leveret".into(),
            creates_defaults: true,
            default_vhost: "/".into(),
            default_user: "guest".into(),
            default_password: "guest".into(),
            default_user_tags: vec!["administrator".into()],
            default_permissions: Permissions::everything(),
            seeds: Seeds::default(),
            default_queue_kind: QueueKind::Classic,
            password_hashing: HashAlgorithm::Sha256,
            mechanisms: vec![Mechanism::Plain, Mechanism::AmqPlain, Mechanism::Anonymous],
            anonymous_login: Some(("guest".into(), "guest".into())),
            loopback_users: vec!["guest".into()],
            limits: Limits::default(),
            channel_max: 2047,
            frame_max: 128 << 10,
            heartbeat_seconds: 60,
            message_bytes_max: 16 << 20,
            handshake_timeout: Duration::from_secs(10),
            consumer_timeout: Duration::from_secs(30 * 60),
            cache_bytes: 32 << 20,
            pipeline_bytes: 16 << 20,
            transaction_bytes_max: 256 << 20,
            unfinished_bytes_max: 256 << 20,
            lost_bytes_max: 1 << 30,
            lost_age_max: Duration::from_secs(7 * 24 * 3600),
        }
    }
}

/// How many there may be in the whole broker. `None` is no limit.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    pub connections: Option<u64>,
    pub channels: Option<u64>,
    pub consumers_per_channel: Option<u64>,
    pub vhosts: Option<u64>,
    pub queues: Option<u64>,
    pub exchanges: Option<u64>,
}

/// The limit, if there is no room under it for one more than `count`.
pub(crate) fn reached(limit: Option<u64>, count: usize) -> Option<u64> {
    limit.filter(|&max| count as u64 >= max)
}

/// A way to log in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    AmqPlain,
    Anonymous,
    /// By the client's certificate.
    External,
}

impl Mechanism {
    pub const ALL: [Self; 4] = [Self::Plain, Self::AmqPlain, Self::Anonymous, Self::External];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::AmqPlain => "AMQPLAIN",
            Self::Anonymous => "ANONYMOUS",
            Self::External => "EXTERNAL",
        }
    }
}
