//! The sockets, threads and alarms that the cluster runs on.

use super::secure::PeerTls;
use super::vitals::Vitals;
use crate::node::Node;
use crate::serve::descriptors::{self, Spare};
use crate::serve::{helpers, storage};
use futures_util::future::BoxFuture;
use leveret_cluster::{Host, PeerConnection};
use leveret_store::pipeline::JournalMonitor;
use socket2::{SockRef, TcpKeepalive};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, io};
use tokio::net::TcpStream;

/// A machine that loses power says nothing, and the leader would keep the clients that came through it.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(5)).with_interval(Duration::from_secs(1));

pub struct Process {
    node: Arc<Node>,
    tls: PeerTls,
}

impl Process {
    pub fn new(node: Arc<Node>, tls: PeerTls) -> Self {
        Self { node, tls }
    }
}

impl JournalMonitor for Process {
    fn note_writing(&self, is_writing: bool) {
        self.node.note_writing(is_writing);
    }

    fn note_sync(&self, duration: Duration) {
        self.node.note_sync(duration);
    }

    fn note_full(&self, is_full: bool) {
        self.node.note_full(is_full);
    }
}

impl Host for Process {
    fn connect(&self, address: &str) -> BoxFuture<'static, io::Result<PeerConnection>> {
        let (address, tls) = (address.to_owned(), self.tls.clone());
        Box::pin(async move {
            let stream = TcpStream::connect(&address).await?;
            descriptors::check(&stream, Spare::AfterPeers)?;
            tune(&stream)?;
            tls.connect(&address, stream).await
        })
    }

    fn spawn_disk_work(&self, name: &'static str, work: BoxFuture<'static, ()>) {
        helpers::start_thread(name).unwrap_or_else(|error| storage::fail(&error)).spawn(work);
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        getrandom::fill(bytes).unwrap_or_else(|error| storage::fail(&error));
    }

    fn is_short_of_disk(&self) -> bool {
        self.node.free_disk.is_alarmed.load(Relaxed)
    }

    fn has_hung_disk(&self) -> bool {
        self.node.disk_hang().is_some()
    }

    fn vitals(&self) -> String {
        serde_json::to_string(&Vitals::of(&self.node)).expect("it has only plain fields")
    }

    fn fail(&self, cause: &dyn fmt::Display) {
        storage::fail(cause);
    }
}

pub fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(stream).set_tcp_keepalive(&KEEPALIVE)
}
