//! Accepting connections beside the engine's thread, with TLS or without.

use super::arrival::Arrival;
use super::descriptors::{self, Spare};
use super::listeners::{canonical, pause_after};
use super::proxied;
use super::tls_session::TlsSession;
use crate::tls::TlsIdentity;
use leveret_session::{Endpoints, Tls};
use rustls::ServerConfig;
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

/// Does the TLS handshakes of one listener.
#[derive(Clone)]
pub struct Securer {
    pub identity: Arc<TlsIdentity>,
    pub patience: Duration,
    /// Where the handshakes run. Each costs milliseconds, which no other work should wait for.
    pub handshakes: Handle,
}

impl Securer {
    async fn secure(self, stream: TcpStream, peer: SocketAddr) -> Option<TlsStream<TcpStream>> {
        step("the TLS handshake", self.patience, peer, TlsAcceptor::from(self.identity.current().server).accept(stream))
            .await
    }
}

/// Runs `work`, which must succeed within `patience` before a connection is served, and logs a failure.
async fn step<T>(
    name: &str,
    patience: Duration,
    peer: SocketAddr,
    work: impl Future<Output = io::Result<T>>,
) -> Option<T> {
    match timeout(patience, work).await {
        Ok(Ok(outcome)) => return Some(outcome),
        // Load balancers probe a port like this all day.
        Ok(Err(error)) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
            tracing::debug!("{peer} left during {name}");
        }
        Ok(Err(error)) => tracing::warn!("closing the connection from {peer}: {name} failed: {error}"),
        Err(_) => tracing::warn!("closing the connection from {peer}: {name} was not finished in time"),
    }
    None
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
    accept_behind(None, runtime, socket, securer, serve)
}

/// As [`accept`]. If there is a `proxy_patience`, each connection has that long for a header of the PROXY protocol.
pub fn accept_behind<F>(
    proxy_patience: Option<Duration>,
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
            let (mut stream, peer) = match accepted.await {
                Ok(accepted) => accepted,
                Err(error) => {
                    sleep(pause_after(&error).unwrap_or_default()).await;
                    continue;
                }
            };
            let (securer, serve) = (securer.clone(), serve.clone());
            tokio::spawn(async move {
                let mut endpoints = Endpoints { peer: canonical(peer), local: canonical(stream.local_addr().ok()?) };
                if let Some(patience) = proxy_patience {
                    let header = proxied::endpoints(&mut stream, endpoints);
                    endpoints = step("the PROXY header", patience, endpoints.peer, header).await?;
                }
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
            (stream, Some(TlsSession::new(connection)))
        }
    };
    Some(Arrival { stream: stream.into_std().ok()?, session, endpoints, tls, insider: None, resumption: None }.into())
}

/// Puts a connection back into the current runtime. No handshake is made, so any `config` will do.
pub async fn take_back(
    stream: std::net::TcpStream,
    session: Option<TlsSession>,
    config: Arc<ServerConfig>,
) -> io::Result<Accepted> {
    let stream = TcpStream::from_std(stream)?;
    let Some(session) = session else { return Ok(Either::Left(stream)) };
    // This is tokio-rustls's only way to take a session that exists.
    let secured = TlsAcceptor::from(config).accept_with(stream, |fresh| *fresh = session.into_connection());
    Ok(Either::Right(secured.await?.into()))
}
