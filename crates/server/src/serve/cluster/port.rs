//! The cluster's port: other nodes come to it for Raft, or with a client for this node's engine.

use super::front::{Client, Front};
use super::host;
use super::secure::{Inbound, PeerTls};
use crate::management::{Entrance, HttpConnection, HttpService};
use crate::serve::accept::{self, Accepted};
use crate::serve::arrival::Arrival;
use crate::serve::helpers;
use crate::serve::inbox::Event;
use crate::serve::tls_session::TlsSession;
use leveret_cluster::PassedClient;
use std::any::Any;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout};
use tokio_util::either::Either;

/// The least time between two warnings, since a node that is refused tries again many times a second.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

struct Port {
    front: Arc<Front>,
    http: Arc<dyn HttpService>,
    tls: PeerTls,
    handshake_timeout: Duration,
    /// Anybody can start a handshake, and Raft's thread must not pay for it.
    handshakes: Handle,
    warn_at: Mutex<Instant>,
}

pub fn serve(
    raft: &Handle,
    socket: TcpListener,
    front: Arc<Front>,
    http: Arc<dyn HttpService>,
    tls: PeerTls,
    handshake_timeout: Duration,
) -> io::Result<()> {
    let (handshakes, warn_at) = (helpers::start_thread("peer-tls")?, Mutex::new(Instant::now()));
    let port = Arc::new(Port { front, http, tls, handshake_timeout, handshakes, warn_at });
    accept::accept(raft, socket, None, move |stream, endpoints| {
        let port = port.clone();
        async move {
            let visitor = port.serve_node(stream).await.inspect_err(|error| port.report(endpoints.peer, error));
            port.serve_client(visitor.ok()??).await
        }
    })
}

impl Port {
    async fn serve_node(&self, accepted: Accepted) -> io::Result<Option<PassedClient>> {
        let Either::Left(stream) = accepted else { unreachable!("the listener was given no certificate") };
        host::tune(&stream)?;
        let (tls, patience) = (self.tls.clone(), self.handshake_timeout);
        let connection = self.handshakes.spawn(async move { timeout(patience, tls.accept(stream)).await }).await???;
        self.front.cluster.accept(connection).await
    }

    /// A node that stops or a port that is probed is nothing to warn of. A refusal or a forged byte is.
    fn report(&self, peer: SocketAddr, error: &io::Error) {
        let mut warn_at = self.warn_at.lock().expect("a panic ends the process");
        if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::Other) && *warn_at <= Instant::now() {
            *warn_at = Instant::now() + WARNING_INTERVAL;
            tracing::warn!("closing the cluster connection from {peer}: {error}");
        } else {
            tracing::debug!("the cluster connection from {peer} ended: {error}");
        }
    }

    async fn serve_client(&self, visitor: PassedClient) -> Option<()> {
        let front = &self.front;
        let client = serde_json::from_str(&visitor.description).map_err(|error| error.to_string());
        let (client, engine) =
            match client.and_then(|client| Ok((client, front.node.engine().ok_or_else(|| front.explain())?))) {
                Ok(both) => both,
                Err(reason) => return visitor.refuse(reason).await.ok(),
            };
        let stream: Box<dyn Any> = visitor.admit().await.ok()?;
        let stream: Inbound = *stream.downcast().expect("it is the one that was accepted");
        match client {
            Client::Amqp { endpoints, tls, resumption } => {
                // The buffer is empty: the client speaks only once it is admitted, and nothing was read since.
                let (buffered, session) = stream.into_inner();
                let (stream, session) = (buffered.into_inner().into_std().ok()?, Some(TlsSession::new(session)));
                engine.send(Event::Arrival(
                    Arrival { stream, session, endpoints, tls, insider: None, resumption }.into(),
                ));
            }
            Client::Http { peer, via } => {
                let (stream, entrance) = (Box::new(stream), Entrance::Forwarded(via));
                front.http.spawn(self.http.serve(HttpConnection { stream, peer, entrance, header_timeout: None }));
            }
        }
        Some(())
    }
}
