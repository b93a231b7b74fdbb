//! What a cluster needs from the process that it runs in.

use crate::Levels;
use futures_util::future::BoxFuture;
use leveret_store::{Pace, Release, Store};
use std::any::Any;
use std::time::Duration;
use std::{fmt, io};
use tokio::io::{AsyncRead, AsyncWrite};

pub struct Settings {
    /// The addresses of the founding nodes, this one among them. A member goes by its log instead.
    pub peers: Vec<String>,
    /// Whoever proves this key is taken for a node.
    pub key: [u8; 32],
    /// [`Levels::SUPPORTED`], unless a test plays another release.
    pub levels: Levels,
    /// A follower calls an election when it has heard nothing for one and a half to two times this long.
    pub election_timeout: Duration,
    /// How much log is kept behind the checkpoint for a member that lags.
    pub log_bytes_max: u64,
}

impl Settings {
    /// How long a leader serves after a majority last answered it. Every other wait is a multiple of this.
    pub(crate) fn lease(&self) -> Duration {
        self.election_timeout
    }
}

/// `Any`, so that the host gets its own type back when a peer passes a client on.
pub trait Stream: AsyncRead + AsyncWrite + Any + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Any + Send + Sync + Unpin> Stream for T {}

/// The host encrypts it, and need not know who is at the other end: the cluster finds that out.
pub struct Connection {
    pub stream: Box<dyn Stream>,
    /// Keying material that the two ends of this TLS session share, and no other session has.
    pub binding: [u8; 32],
}

pub trait Host: Send + Sync {
    fn connect(&self, address: &str) -> BoxFuture<'static, io::Result<Connection>>;
    /// Runs `work` where it may block on the disk.
    fn spawn_disk_work(&self, name: &'static str, work: BoxFuture<'static, ()>);
    /// The bytes must be unpredictable.
    fn fill_random(&self, bytes: &mut [u8]);
    /// Calls [`Store::maintain`], or holds back if room is short. `bytes` were applied since the last call.
    fn maintain(&self, store: &mut Store, pace: Pace, bytes: u64) -> leveret_store::Result<Option<Release>>;
    fn is_short_of_disk(&self) -> bool;
    /// What other nodes show of this one. It means nothing to the cluster.
    fn vitals(&self) -> String;
    fn note_sync(&self, duration: Duration);
    /// The log finds no room, or has found some again.
    fn note_full(&self, is_full: bool);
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
