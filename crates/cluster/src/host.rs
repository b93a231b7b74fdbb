//! What a cluster needs from the process that it runs in.

use crate::Levels;
use futures_util::future::BoxFuture;
use leveret_store::pipeline::JournalMonitor;
use std::any::Any;
use std::time::Duration;
use std::{fmt, io};
use tokio::io::{AsyncRead, AsyncWrite};

pub struct ClusterSettings {
    /// The addresses of the founding nodes, this one among them. A member uses those in its log instead.
    pub peers: Vec<String>,
    /// Whoever proves that it has this key is trusted as a node.
    pub key: [u8; 32],
    /// [`Levels::SUPPORTED`], unless a test plays another release.
    pub levels: Levels,
    /// A follower calls an election when it has heard nothing for one and a half to two times this long.
    pub election_timeout: Duration,
    /// How much log is kept behind the checkpoint for a member that lags.
    pub log_bytes_max: u64,
}

impl ClusterSettings {
    /// How long a leader serves after a majority last answered it. Every other wait is a multiple of this.
    pub(crate) fn lease(&self) -> Duration {
        self.election_timeout
    }
}

/// The bytes of a connection. It is `Any`, so that the host can get its own type back from a [`crate::PassedClient`].
pub trait Stream: AsyncRead + AsyncWrite + Any + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Any + Send + Sync + Unpin> Stream for T {}

/// A connection between two nodes. The host encrypts it, and the cluster finds out who is at the other end.
pub struct PeerConnection {
    pub stream: Box<dyn Stream>,
    /// Keying material that the two ends of this TLS session share, and no other session has.
    pub binding: [u8; 32],
}

pub trait Host: JournalMonitor {
    fn connect(&self, address: &str) -> BoxFuture<'static, io::Result<PeerConnection>>;
    /// Runs `work` where it may block on the disk.
    fn spawn_disk_work(&self, name: &'static str, work: BoxFuture<'static, ()>);
    /// The random bytes must be unpredictable.
    fn fill_random(&self, bytes: &mut [u8]);
    fn is_short_of_disk(&self) -> bool;
    fn has_hung_disk(&self) -> bool;
    /// A description of this node, which the cluster passes to the others unread.
    fn vitals(&self) -> String;
    /// The node cannot go on, and must be started again from its disk.
    fn fail(&self, cause: &dyn fmt::Display);
}

impl dyn Host + '_ {
    pub(crate) fn random<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill_random(&mut bytes);
        bytes
    }
}
