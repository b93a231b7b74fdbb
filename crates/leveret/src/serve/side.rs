//! Two threads beside the engine's: one for HTTP, signals and the memory alarm, and one for TLS handshakes and certificates.

use super::inbox::{EngineHandle, Event};
use super::listeners::{Listener, Service, canonical, pause_after};
use super::session::{Secured, Session};
use crate::config::Settings;
use crate::node::{Node, Peer};
use crate::tls::{self, Identity};
use anyhow::Result;
use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{future, thread};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

/// For a request's head, and so for the silence between two requests.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const HEADER_BYTES_MAX: usize = 64 << 10;
const CERTIFICATE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// The signal handlers are in place when this returns.
pub fn start(settings: &Settings, listeners: Vec<Listener>, engine: &EngineHandle, node: &Arc<Node>) -> Result<()> {
    let http = start_thread("http")?;
    let _context = http.enter();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, engine) = (signal(kind)?, engine.clone());
        http.spawn(async move {
            signals.recv().await;
            engine.send(Event::Stop);
        });
    }
    super::memory::watch(node.clone(), engine.clone());
    let mut identities: Vec<_> = listeners.iter().filter_map(|listener| listener.plan.identity.clone()).collect();
    identities.dedup_by(|a, b| Arc::ptr_eq(a, b));
    let handshakes = if identities.is_empty() { http.clone() } else { start_thread("tls")? };
    handshakes.spawn(watch(identities, signal(SignalKind::hangup())?));

    let metrics = crate::metrics::router(engine.clone(), node.clone(), &settings.metrics);
    let api = crate::http::router(engine.clone(), node.clone(), settings.site.login_lifetime)?;
    let management = super::site::router(api, &metrics, &settings.site);
    for Listener { plan, socket, .. } in listeners {
        let securer = plan.identity.map(|identity| Securer { identity, patience: settings.tls_handshake_timeout });
        if let (Service::Amqp, Some(securer)) = (plan.service, securer.clone()) {
            let (engine, login, _context) = (engine.clone(), settings.certificate_login, handshakes.enter());
            handshakes.spawn(accept(TcpListener::from_std(socket)?, move |stream, peer| {
                let (engine, secured) = (engine.clone(), securer.clone().secure(stream, peer));
                async move {
                    let (stream, connection) = secured.await?.into_inner();
                    let (description, session) = (tls::describe(&connection, login), Session::new(connection));
                    let client = Secured { stream: stream.into_std().ok()?, peer, session, description };
                    engine.send(Event::Secured(client.into()));
                    Some(())
                }
            }));
            continue;
        }
        let router = if plan.service == Service::Metrics { metrics.clone() } else { management.clone() };
        let (handshakes, patience) = (handshakes.clone(), plan.header_timeout.unwrap_or(HEADER_TIMEOUT));
        http.spawn(accept(TcpListener::from_std(socket)?, move |stream, peer| {
            let (router, securer, handshakes) = (router.clone(), securer.clone(), handshakes.clone());
            async move {
                let Some(securer) = securer else { return serve_http(stream, peer, router, patience).await };
                serve_http(handshakes.spawn(securer.secure(stream, peer)).await.ok()??, peer, router, patience).await
            }
        }));
    }
    Ok(())
}

fn start_thread(name: &str) -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().name(name.into()).spawn(move || runtime.block_on(future::pending::<()>()))?;
    Ok(handle)
}

/// Reloads certificates when their files change, and on SIGHUP.
async fn watch(identities: Vec<Arc<Identity>>, mut hangups: Signal) {
    while !identities.is_empty() {
        let is_asked = timeout(CERTIFICATE_CHECK_INTERVAL, hangups.recv()).await.is_ok();
        identities.iter().for_each(|identity| identity.reload(is_asked));
    }
}

async fn accept<F>(listener: TcpListener, serve: impl Fn(TcpStream, SocketAddr) -> F)
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => drop(tokio::spawn(serve(stream, canonical(peer)))),
            Err(error) => sleep(pause_after(&error).unwrap_or_default()).await,
        }
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    router: Router,
    header_timeout: Duration,
) -> Option<()> {
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(Peer(peer));
        router.call(request)
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(header_timeout).max_buf_size(HEADER_BYTES_MAX);
    let served = server.serve_connection(TokioIo::new(stream), service).await;
    served.inspect_err(|error| tracing::debug!("the HTTP connection from {peer} ended: {error}")).ok()
}

#[derive(Clone)]
struct Securer {
    identity: Arc<Identity>,
    patience: Duration,
}

impl Securer {
    async fn secure(self, stream: TcpStream, peer: SocketAddr) -> Option<TlsStream<TcpStream>> {
        match timeout(self.patience, TlsAcceptor::from(self.identity.current()).accept(stream)).await {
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
