//! What the configuration says of clients, and what the broker says of itself.

use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Clients switch features on these two, so they name the release that Leveret behaves as. Celery, for one, raises its
/// prefetch past waiting tasks only for RabbitMQ.
pub const PRODUCT: &str = "RabbitMQ";
pub const COMPATIBLE_VERSION: &str = "4.2.5";

pub fn server_properties(cluster_name: &str) -> [(&'static str, &str); 7] {
    [
        ("cluster_name", cluster_name),
        ("copyright", "The Leveret authors"),
        ("information", "This is Leveret, licensed under MIT OR Apache-2.0"),
        ("platform", "Rust"),
        ("product", PRODUCT),
        ("version", COMPATIBLE_VERSION),
        ("leveret_version", env!("CARGO_PKG_VERSION")),
    ]
}

/// The defaults are RabbitMQ's, where it has the setting.
#[derive(Debug, Clone)]
pub struct AmqpConfig {
    /// What the node is called. AMQP 1.0 tells its clients.
    pub node_name: String,
    /// In the order in which they are offered.
    pub mechanisms: Vec<Mechanism>,
    /// The name and password that `ANONYMOUS` stands for.
    pub anonymous_login: Option<(String, String)>,
    /// The broker's `loopback_users` may also log in from a private network.
    pub trusts_private_networks: bool,
    pub limits: ClientLimits,
    pub channel_max: u16,
    pub frame_max: u32,
    pub heartbeat_seconds: u16,
    pub handshake_timeout: Duration,
    /// How long a delivery may stay unacknowledged before its channel is closed.
    pub consumer_timeout: Duration,
    /// The bodies that are still arriving on all of one connection's channels. One message always fits.
    /// Its open transactions may hold as much, or as much as one of them may.
    pub unfinished_bytes_max: u64,
}

impl Default for AmqpConfig {
    fn default() -> Self {
        Self {
            node_name: "leveret".into(),
            mechanisms: vec![Mechanism::Plain, Mechanism::AmqPlain, Mechanism::Anonymous],
            anonymous_login: Some(("guest".into(), "guest".into())),
            trusts_private_networks: false,
            limits: ClientLimits::default(),
            channel_max: 2047,
            frame_max: 128 << 10,
            heartbeat_seconds: 60,
            handshake_timeout: Duration::from_secs(10),
            consumer_timeout: Duration::from_secs(30 * 60),
            unfinished_bytes_max: 256 << 20,
        }
    }
}

/// How many there may be in the whole broker. `None` is no limit.
#[derive(Debug, Clone, Copy, Default)]
pub struct ClientLimits {
    pub connections: Option<u64>,
    pub channels: Option<u64>,
    pub consumers_per_channel: Option<u64>,
}

/// A way to log in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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
