//! RabbitMQ's management HTTP API.
//!
//! To add a route, write a handler that takes a [`Session`] (or an [`Admin`]) first, describe it with
//! `#[utoipa::path]`, and list it in its file's `routes()`. That serves it and puts it in `/api/openapi.json`.

mod backup;
mod bindings;
mod browse;
mod channels;
mod cluster;
mod connections;
mod console;
mod definitions;
mod delayed;
mod diagnosis;
mod error;
mod exchanges;
mod extract;
mod health;
mod held;
mod history;
mod limits;
mod listing;
mod login;
mod lost;
mod messages;
mod nodes;
mod openapi;
mod origin;
mod overview;
mod parameters;
mod permissions;
mod policies;
mod properties;
mod queues;
mod sampler;
mod session;
mod token;
mod topology;
mod users;
mod vhosts;
mod view;

pub use diagnosis::render_finding;
pub use origin::mark_old_protocol;
pub use token::Token;

use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Router, middleware};
use error::{Error, Result};
use hyper::service::Service as _;
use hyper_util::service::TowerToHyperService;
use leveret_engine::{Engine, Refusal};
use leveret_server::EngineHandle;
use leveret_server::Node;
use leveret_server::config::Site;
use session::{Admin, Session, Tag};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::task::Poll;
use tokio::runtime::Handle;
use utoipa_axum::router::OpenApiRouter;

type Routes = OpenApiRouter<App>;
type Reply = Result<Response>;
type Refusable<T> = std::result::Result<T, Refusal>;

/// How many things one turn of the engine describes.
const DETAILS_PER_TURN: usize = 256;

/// What every request shares.
#[derive(Clone)]
struct App {
    engine: EngineHandle,
    node: Arc<Node>,
    history: Arc<Mutex<history::History>>,
    logins: Arc<Mutex<login::Logins>>,
    token: Arc<Token>,
    locks_operator_policies: bool,
}

impl App {
    fn history(&self) -> MutexGuard<'_, history::History> {
        self.history.lock().expect("a panic ends the process")
    }

    fn logins(&self) -> MutexGuard<'_, login::Logins> {
        self.logins.lock().expect("a panic ends the process")
    }

    /// Why the engine has stopped, or is about to.
    fn no_engine(&self) -> Error {
        let runs_on = self.node.cluster.get().is_some() && !*self.node.is_stopping.borrow();
        if runs_on {
            Error::no_leader("the leader has stepped down, and may have done what was asked")
        } else {
            Error::stopping()
        }
    }

    /// Runs `job` on the engine's thread, where every client waits for it: copy what is needed, and render it here.
    async fn ask<T: Send + 'static>(&self, job: impl FnOnce(&mut Engine) -> T + Send + 'static) -> Result<T> {
        self.engine.call(job).await.ok_or_else(|| self.no_engine())
    }

    /// Begins some work and polls it to its end, and returns once its effects would survive a power cut. One errand
    /// does both, so a client that goes away cannot leave the work half done.
    async fn see_through<K: Copy + Send + 'static, T: Send + 'static>(
        &self,
        begin: impl Fn(&mut Engine) -> Refusable<K> + Send + 'static,
        poll: fn(&mut Engine, K) -> Poll<Refusable<T>>,
    ) -> Result<Refusable<T>> {
        let mut begun = None;
        let errand = move |engine: &mut Engine| {
            let key = match begun {
                Some(key) => key,
                None => *begun.insert(begin(engine)?),
            };
            poll(engine, key)
        };
        let outcome = self.engine.poll(errand).await.ok_or_else(|| self.no_engine())?;
        self.engine.change(|_| outcome).await.ok_or_else(|| self.no_engine())
    }

    /// The details of those of `keys` that still exist, in one turn.
    async fn load<K: Copy + Send + 'static, T: Send + 'static>(
        &self,
        keys: &[K],
        load: impl Fn(&Engine, K) -> Option<T> + Send + 'static,
    ) -> Result<Vec<T>> {
        let keys = keys.to_vec();
        self.ask(move |engine| keys.into_iter().filter_map(|key| load(engine, key)).collect()).await
    }
}

/// The API of one engine. Its rates are sampled on `runtime` for as long as it runs.
pub fn router(engine: EngineHandle, node: &Arc<Node>, token: Arc<Token>, site: &Site, runtime: &Handle) -> Router {
    let logins = Arc::new(Mutex::new(login::Logins::new(site.login_lifetime)));
    let &Site { locks_operator_policies, .. } = site;
    let app = App { engine, token, node: node.clone(), history: Arc::default(), logins, locks_operator_policies };
    runtime.spawn(sampler::run(app.clone()));
    // Building the routes takes milliseconds and megabytes, which a start or a failover should not wait for.
    let api = Arc::new(LazyLock::new(|| TowerToHyperService::new(routes(app))));
    // A layer runs after routing, so one that changes the path needs a router of its own around the real one.
    let outer = Router::new().fallback(move |request: Request| api.call(request));
    outer.layer(middleware::map_request(trim_trailing_slash)).layer(middleware::map_response(forbid_guessing))
}

fn routes(app: App) -> Router {
    let routes = Routes::new()
        .merge(backup::routes())
        .merge(bindings::routes())
        .merge(browse::routes())
        .merge(channels::routes())
        .merge(cluster::routes())
        .merge(connections::routes())
        .merge(definitions::routes())
        .merge(delayed::routes())
        .merge(diagnosis::routes())
        .merge(exchanges::routes())
        .merge(health::routes())
        .merge(limits::routes())
        .merge(login::routes())
        .merge(lost::routes())
        .merge(messages::routes())
        .merge(nodes::routes())
        .merge(overview::routes())
        .merge(parameters::routes())
        .merge(permissions::routes())
        .merge(policies::routes())
        .merge(queues::routes())
        .merge(token::routes())
        .merge(topology::routes())
        .merge(users::routes())
        .merge(vhosts::routes());
    openapi::with_document(routes).merge(console::router()).fallback(async || Error::not_found()).with_state(app)
}

/// The reply when there is no engine to ask. It reads both as an error and as a health check that failed.
pub fn unavailable(reason: String) -> Response {
    let mut body = serde_json::json!(Error::no_leader(reason));
    body["status"] = "failed".into();
    (StatusCode::SERVICE_UNAVAILABLE, [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], axum::Json(body)).into_response()
}

async fn trim_trailing_slash(mut request: Request) -> Request {
    let uri = request.uri();
    if let Some(path) = uri.path().strip_suffix('/').filter(|path| path.starts_with("/api/"))
        && let Ok(trimmed) = format!("{path}?{}", uri.query().unwrap_or_default()).parse()
    {
        *request.uri_mut() = trimmed;
    }
    request
}

/// Replies hold users' text, which a browser must neither run nor show stale.
async fn forbid_guessing(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache"));
    response
}

/// The reply to a `PUT`.
fn stored(is_new: bool) -> Response {
    if is_new { StatusCode::CREATED } else { StatusCode::NO_CONTENT }.into_response()
}

/// The reply to a change that has nothing to tell.
fn done<T>(_: T) -> Response {
    StatusCode::NO_CONTENT.into_response()
}

fn document(json: serde_json::Value) -> Response {
    axum::Json(json).into_response()
}
