//! Two threads beside the engine's: one for HTTP, signals and the memory alarm, and one for TLS handshakes and certificates.

use super::accept::{self, Securer};
use super::inbox::{Ending, Event};
use super::listeners::{Listener, Service};
use crate::config::Settings;
use crate::node::{Node, Peer, Via};
use crate::system::{self, Hangups};
use crate::tls::{self, Identity};
use anyhow::Result;
use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use leveret_engine::{Endpoints, Tls};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{future, io, thread};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::{Builder, Handle};
use tokio::time::timeout;

/// For a request's head, and so for the silence between two requests.
pub const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const HEADER_BYTES_MAX: usize = 64 << 10;
const CERTIFICATE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Side<'a> {
    settings: &'a Settings,
    node: &'a Arc<Node>,
    pub http: Handle,
    handshakes: Handle,
}

impl<'a> Side<'a> {
    /// The signal handlers are in place when this returns.
    pub fn start(settings: &'a Settings, listeners: &[Listener], node: &'a Arc<Node>) -> Result<Self> {
        let http = start_thread("http")?;
        let _context = http.enter();
        let (request, stopping) = (system::stop_request()?, node.clone());
        http.spawn(async move {
            request.await;
            stopping.is_stopping.send_replace(true);
            stopping.tell(Event::End(Ending::Stop));
        });
        super::memory::watch(node.clone());
        let mut identities: Vec<_> = listeners.iter().filter_map(|listener| listener.plan.identity.clone()).collect();
        identities.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let handshakes = if identities.is_empty() { http.clone() } else { start_thread("tls")? };
        handshakes.spawn(watch(identities, Hangups::listen()?));
        Ok(Self { settings, node, http: http.clone(), handshakes })
    }

    pub fn securer(&self, listener: &Listener) -> Option<Securer> {
        let (patience, handshakes) = (self.settings.tls_handshake_timeout, self.handshakes.clone());
        listener.plan.identity.clone().map(|identity| Securer { identity, patience, handshakes })
    }

    /// Serves `api` and the metrics on those of `listeners` that are for them, and leaves the others.
    pub fn serve_web(&self, listeners: &mut Vec<Listener>, api: Router) -> io::Result<()> {
        let Settings { metrics, site, .. } = self.settings;
        let [metrics, beside_api] = crate::metrics::routers(self.node.clone(), api.clone(), metrics, site);
        let management = super::site::router(api, &beside_api, site);
        for listener in listeners.extract_if(.., |it| matches!(it.plan.service, Service::Management | Service::Metrics))
        {
            let router = if listener.plan.service == Service::Metrics { metrics.clone() } else { management.clone() };
            let (securer, patience) = (self.securer(&listener), listener.plan.header_timeout.unwrap_or(HEADER_TIMEOUT));
            accept::accept(&self.http, listener.socket, securer, move |stream, endpoints| {
                serve_http(stream, endpoints.peer, None, router.clone(), patience)
            })?;
        }
        Ok(())
    }

    /// Gives each client of `listener` to `serve`, on `runtime` or else where the handshakes run.
    pub fn serve_amqp<F>(
        &self,
        listener: Listener,
        runtime: Option<&Handle>,
        serve: impl Fn(accept::Accepted, Endpoints, Option<Tls>) -> F + Clone + Send + 'static,
    ) -> io::Result<()>
    where
        F: Future<Output = Option<()>> + Send + 'static,
    {
        let (securer, login) = (self.securer(&listener), self.settings.certificate_login);
        let proxy_patience = self.settings.is_proxied.then_some(self.settings.engine.handshake_timeout);
        let runtime = runtime.unwrap_or(&self.handshakes);
        accept::accept_behind(proxy_patience, runtime, listener.socket, securer, move |stream, endpoints| {
            let tls = accept::session_of(&stream).map(|session| tls::describe(session, login));
            serve(stream, endpoints, tls)
        })
    }
}

pub fn start_thread(name: &str) -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().name(name.into()).spawn(move || runtime.block_on(future::pending::<()>()))?;
    Ok(handle)
}

/// Reloads certificates when their files change, and on SIGHUP.
async fn watch(identities: Vec<Arc<Identity>>, mut hangups: Hangups) {
    while !identities.is_empty() {
        let is_asked = timeout(CERTIFICATE_CHECK_INTERVAL, hangups.next()).await.is_ok();
        identities.iter().for_each(|identity| identity.reload(is_asked));
    }
}

pub async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    via: Option<Via>,
    router: Router,
    header_timeout: Duration,
) -> Option<()> {
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
        crate::http::mark_old_protocol(&mut request);
        request.extensions_mut().insert(Peer(peer));
        via.clone().map(|via| request.extensions_mut().insert(via));
        router.call(request)
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(header_timeout).max_buf_size(HEADER_BYTES_MAX);
    let served = server.serve_connection(TokioIo::new(stream), service).await;
    served.inspect_err(|error| tracing::debug!("the HTTP connection from {peer} ended: {error}")).ok()
}
