//! What the server asks of this crate: the definitions at start, and serving HTTP connections.

use crate::definitions::preload;
use crate::forward::{self, LeaderProxy};
use crate::http::{App, BodyWatch, ClientAddress, CtlToken, dispatch, origin};
use crate::metrics::{self, MetricsRouters};
use crate::{middleware, routes, sampler, shovels};
use anyhow::Result;
use axum::Router;
use futures_util::TryFutureExt as _;
use futures_util::future::BoxFuture;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use leveret_server::config::{HttpSettings, Settings};
use leveret_server::{Engine, EngineHandle, Entrance, Front, HttpConnection, HttpService, Management, Node};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio_io_timeout::TimeoutWriter;

/// How long a request's head may take, which also limits the silence between two requests.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const HEADER_BYTES_MAX: usize = 64 << 10;
/// A reply holds memory that other requests wait for, so a client that takes none of it for this long is cut off.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// One connection is served for each this much of the memory, so that all their buffers take an eighth of it.
const MEMORY_BYTES_EACH: u64 = 8 * HEADER_BYTES_MAX as u64;

/// Give this to [`leveret_server::run`].
pub struct Manager;

impl Management for Manager {
    fn check_definitions(&self, path: &Path) -> Result<()> {
        preload::check(path)
    }

    fn import_definitions(&self, engine: &mut Engine, path: &Path, skips_unchanged: bool) -> Result<()> {
        preload::import(engine, path, skips_unchanged)
    }

    fn start_http(
        &self,
        settings: &Settings,
        node: &Arc<Node>,
        front: Option<Arc<Front>>,
        runtime: &Handle,
    ) -> Result<Arc<dyn HttpService>> {
        let (token, http_settings) = (Arc::new(CtlToken::issue(node)?), settings.site.clone());
        let standby = routes::router(App::new(EngineHandle::vacant(), node.clone(), token.clone(), &http_settings));
        let (api, latest) = watch::channel(standby.clone());
        // The API, on whichever node the engine runs.
        let anywhere = match front {
            Some(front) => {
                let proxy = LeaderProxy { front, standby, api: latest, token: token.clone() };
                Router::new().fallback(forward::respond).with_state(Arc::new(proxy))
            }
            None => Router::new()
                .fallback(move |request: axum::extract::Request| dispatch(latest.borrow().clone(), request)),
        };
        let MetricsRouters { own_port: metrics_port, beside_api } =
            metrics::routers(node.clone(), anywhere.clone(), &settings.metrics, &http_settings);
        let management_port = middleware::router(anywhere, beside_api, &http_settings);
        let (node, runtime) = (node.clone(), runtime.clone());
        let places =
            Semaphore::new(node.memory_bytes.map_or(Semaphore::MAX_PERMITS, |it| (it / MEMORY_BYTES_EACH) as usize))
                .into();
        Ok(Arc::new(ManagementHttp { places, node, token, http_settings, runtime, api, management_port, metrics_port }))
    }
}

struct ManagementHttp {
    /// A permit for each connection that may be served.
    places: Arc<Semaphore>,
    node: Arc<Node>,
    token: Arc<CtlToken>,
    http_settings: HttpSettings,
    runtime: Handle,
    /// The API of this node's latest engine.
    api: watch::Sender<Router>,
    management_port: Router,
    metrics_port: Router,
}

impl HttpService for ManagementHttp {
    fn attach(&self, engine: EngineHandle) {
        let app = App::new(engine, self.node.clone(), self.token.clone(), &self.http_settings);
        self.runtime.spawn(sampler::run(app.clone()));
        self.runtime.spawn(shovels::supervise(app.clone()));
        drop(self.api.send_replace(routes::router(app)));
    }

    fn serve(&self, connection: HttpConnection) -> BoxFuture<'static, ()> {
        let HttpConnection { stream, peer, entrance, header_timeout } = connection;
        let (router, via) = match entrance {
            Entrance::ManagementPort => (self.management_port.clone(), None),
            Entrance::MetricsPort => (self.metrics_port.clone(), None),
            Entrance::Forwarded(via) => (self.api.borrow().clone(), Some(via)),
        };
        let router = TowerToHyperService::new(router);
        let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
            origin::mark_old_protocol(&mut request);
            request.extensions_mut().insert(ClientAddress(peer));
            via.clone().map(|via| request.extensions_mut().insert(via));
            let body = BodyWatch::default();
            router.call(request.map(|it| body.watch(it))).map_ok(move |reply| body.mark(reply))
        });
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).max_buf_size(HEADER_BYTES_MAX);
        server.header_read_timeout(header_timeout.unwrap_or(HEADER_TIMEOUT));
        let (places, mut stream) = (self.places.clone(), TimeoutWriter::new(stream));
        stream.set_timeout(Some(WRITE_TIMEOUT));
        Box::pin(async move {
            let _place = places.acquire().await;
            if let Err(error) = server.serve_connection(TokioIo::new(Box::pin(stream)), service).await {
                tracing::debug!("the HTTP connection from {peer} ended: {error}");
            }
        })
    }
}
