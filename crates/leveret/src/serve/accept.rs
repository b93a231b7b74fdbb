//! Accepting connections beside the engine's thread, with TLS or without.

use super::descriptors::{self, Spare};
use super::listeners::{canonical, pause_after};
use super::session::Session;
use super::sockets::Arrival;
use crate::tls::Identity;
use leveret_engine::{Endpoints, Tls};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

pub type Accepted = Either<TcpStream, Box<TlsStream<TcpStream>>>;

#[derive(Clone)]
pub struct Securer {
    pub identity: Arc<Identity>,
    pub patience: Duration,
    /// A handshake costs milliseconds, which no other work should wait for.
    pub handshakes: Handle,
}

impl Securer {
    async fn secure(self, stream: TcpStream, peer: SocketAddr) -> Option<TlsStream<TcpStream>> {
        match timeout(self.patience, TlsAcceptor::from(self.identity.current().server).accept(stream)).await {
            Ok(Ok(stream)) => return Some(stream),
            // Load balancers probe a port like this all day.
            Ok(Err(error)) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
                tracing::debug!("{peer} left during the TLS handshake");
            }
            Ok(Err(error)) => tracing::warn!("closing the connection from {peer}: the TLS handshake failed: {error}"),
            Err(_) => tracing::warn!("closing the connection from {peer}: the TLS handshake was not finished in time"),
        }
        None
    }
}

/// Serves each connection to `socket` in a task of its own on `runtime`, once its handshake is over.
pub fn accept<F>(
    runtime: &Handle,
    socket: std::net::TcpListener,
    securer: Option<Securer>,
    serve: impl Fn(Accepted, Endpoints) -> F + Clone + Send + 'static,
) -> io::Result<()>
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    let _context = runtime.enter();
    let listener = TcpListener::from_std(socket)?;
    runtime.spawn(async move {
        loop {
            let accepted = async {
                descriptors::check(&listener, Spare::AfterClients)?;
                listener.accept().await
            };
            let (stream, peer) = match accepted.await {
                Ok(accepted) => accepted,
                Err(error) => {
                    sleep(pause_after(&error).unwrap_or_default()).await;
                    continue;
                }
            };
            let (securer, serve) = (securer.clone(), serve.clone());
            tokio::spawn(async move {
                let endpoints = Endpoints { peer: canonical(peer), local: canonical(stream.local_addr().ok()?) };
                let accepted = match securer {
                    None => Either::Left(stream),
                    Some(securer) => {
                        let secured = securer.handshakes.clone().spawn(securer.secure(stream, endpoints.peer));
                        Either::Right(secured.await.ok()??.into())
                    }
                };
                serve(accepted, endpoints).await
            });
        }
    });
    Ok(())
}

pub fn session_of(accepted: &Accepted) -> Option<&rustls::ServerConnection> {
    if let Either::Right(stream) = accepted { Some(stream.get_ref().1) } else { None }
}

/// Takes the connection out of its runtime, for the engine's thread.
pub fn arrival(accepted: Accepted, endpoints: Endpoints, tls: Option<Tls>) -> Option<Box<Arrival>> {
    let (stream, session) = match accepted {
        Either::Left(stream) => (stream, None),
        Either::Right(stream) => {
            let (stream, connection) = stream.into_inner();
            (stream, Some(Session::new(connection)))
        }
    };
    Some(Arrival { stream: stream.into_std().ok()?, session, endpoints, tls }.into())
}
