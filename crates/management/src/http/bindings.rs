//! Bindings. One has no name, so a path picks it by its `properties_key`: its routing key and a hash of its arguments.

use super::exchanges::real_name;
use super::extract::{self, JsonBody, Path, Scope};
use super::listing::{Item, ListQuery, Listing};
use super::openapi::Aliases;
use super::view::View;
use super::{App, DETAILS_PER_TURN, Error, Reply, Result, Routes, Session, done};
use crate::json;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use leveret_engine::admin::{BindingDefinition, DestinationKind};
use leveret_engine::{Engine, ExchangeKey};
use leveret_wire::TableBuf;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;
use utoipa_axum::routes;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'~');

pub fn routes() -> Routes {
    Routes::new()
        .routes_also(routes!(list), &["/api/bindings/{vhost}"])
        .routes(routes!(list_from_exchange))
        .routes(routes!(list_to_exchange))
        .routes(routes!(list_to_queue))
        .routes(routes!(list_between, bind))
        .routes(routes!(show, unbind))
}

struct Binding {
    vhost: String,
    definition: BindingDefinition,
}

impl Item for Binding {
    fn place(&self) -> (String, String) {
        let BindingDefinition { source, destination, routing_key, .. } = &self.definition;
        (self.vhost.clone(), format!("{source}\0{destination}\0{routing_key}"))
    }

    fn render(&self, _: &View) -> Json {
        let binding = &self.definition;
        json!({
            "source": binding.source,
            "vhost": self.vhost,
            "destination": binding.destination,
            "destination_type": binding.destination_kind,
            "routing_key": binding.routing_key,
            "arguments": json::from_table(binding.arguments.view()),
            "properties_key": properties_key(binding),
        })
    }
}

fn in_vhost(vhost: &str, definitions: Vec<BindingDefinition>) -> Vec<Binding> {
    definitions.into_iter().map(|definition| Binding { vhost: vhost.into(), definition }).collect()
}

fn properties_key(BindingDefinition { routing_key, arguments, .. }: &BindingDefinition) -> String {
    let key = utf8_percent_encode(routing_key, RESERVED).to_string().replace("%20", "+");
    if arguments.view().is_empty() {
        return if key.is_empty() { "~".into() } else { key };
    }
    let hash = Sha256::digest(arguments.view().sorted().view().as_bytes());
    format!("{key}~{}", BASE64_URL_SAFE_NO_PAD.encode(&hash[..9]))
}

/// The binding that every queue has from the default exchange.
fn implied(queue: String) -> BindingDefinition {
    BindingDefinition {
        source: String::new(),
        destination: queue.clone(),
        destination_kind: DestinationKind::Queue,
        routing_key: queue,
        arguments: TableBuf::default(),
    }
}

async fn all_implied(app: &App, vhost: &str) -> Result<Vec<BindingDefinition>> {
    let (vhost, mut bindings) = (vhost.to_owned(), Vec::new());
    for keys in app.ask(move |engine| engine.queue_keys(&vhost)).await?.chunks(DETAILS_PER_TURN) {
        let queues = app.load(keys, Engine::queue_info).await?;
        bindings.extend(queues.into_iter().map(|queue| implied(queue.definition.name)));
    }
    Ok(bindings)
}

async fn all_from(app: &App, exchange: ExchangeKey) -> Result<Vec<BindingDefinition>> {
    let (mut bindings, mut cursor) = (Vec::new(), None);
    loop {
        let (more, next) =
            app.ask(move |engine| engine.bindings_from(exchange, cursor.as_ref(), DETAILS_PER_TURN)).await?;
        bindings.extend(more);
        cursor = next;
        if cursor.is_none() {
            return Ok(bindings);
        }
    }
}

fn all_to(engine: &Engine, vhost: &str, kind: DestinationKind, name: &str) -> Vec<BindingDefinition> {
    let mut bindings = engine.bindings_to(vhost, kind, name);
    if kind == DestinationKind::Queue && engine.queue_key(vhost, name).is_some() {
        bindings.push(implied(name.into()));
    }
    bindings
}

/// List bindings
#[utoipa::path(get, path = "/api/bindings", params(ListQuery))]
async fn list(session: Session, Path(scope): Path<Scope>, listing: Listing) -> Reply {
    let (app, mut bindings) = (&session.app, Vec::new());
    for vhost in session.scope(scope.vhost).await? {
        bindings.extend(in_vhost(&vhost, all_implied(app, &vhost).await?));
        let name = vhost.clone();
        for exchange in app.ask(move |engine| engine.exchange_keys(&name)).await? {
            bindings.extend(in_vhost(&vhost, all_from(app, exchange).await?));
        }
    }
    listing.of(bindings).await
}

/// List the bindings that start at an exchange
#[utoipa::path(get, path = "/api/exchanges/{vhost}/{name}/bindings/source", params(ListQuery))]
async fn list_from_exchange(session: Session, Path((vhost, name)): Path<(String, String)>, listing: Listing) -> Reply {
    session.enter(&vhost).await?;
    let (app, place) = (&session.app, (vhost.clone(), real_name(name)));
    let bindings = if place.1.is_empty() {
        all_implied(app, &vhost).await?
    } else if let Some(exchange) = app.ask(move |engine| engine.exchange_key(&place.0, &place.1)).await? {
        all_from(app, exchange).await?
    } else {
        Vec::new()
    };
    listing.of(in_vhost(&vhost, bindings)).await
}

/// List the bindings that end at an exchange
#[utoipa::path(get, path = "/api/exchanges/{vhost}/{name}/bindings/destination", params(ListQuery))]
async fn list_to_exchange(session: Session, Path((vhost, name)): Path<(String, String)>, listing: Listing) -> Reply {
    list_to(session, vhost, DestinationKind::Exchange, name, listing).await
}

/// List the bindings that end at a queue
#[utoipa::path(get, path = "/api/queues/{vhost}/{name}/bindings", params(ListQuery))]
async fn list_to_queue(session: Session, Path((vhost, name)): Path<(String, String)>, listing: Listing) -> Reply {
    list_to(session, vhost, DestinationKind::Queue, name, listing).await
}

async fn list_to(session: Session, vhost: String, kind: DestinationKind, name: String, listing: Listing) -> Reply {
    session.enter(&vhost).await?;
    listing.of(session.app.ask(move |engine| in_vhost(&vhost, all_to(engine, &vhost, kind, &name))).await?).await
}

#[derive(Deserialize)]
struct Ends {
    vhost: String,
    source: String,
    kind: String,
    destination: String,
    #[serde(default)]
    properties_key: String,
}

impl Ends {
    fn binding(&self, routing_key: String, arguments: TableBuf) -> Result<BindingDefinition> {
        let (destination_kind, destination) = match self.kind.as_str() {
            "q" => (DestinationKind::Queue, self.destination.clone()),
            "e" => (DestinationKind::Exchange, real_name(self.destination.clone())),
            _ => return Err(Error::not_found()),
        };
        let source = real_name(self.source.clone());
        Ok(BindingDefinition { source, destination, destination_kind, routing_key, arguments })
    }

    async fn between(&self, session: &Session) -> Result<Vec<BindingDefinition>> {
        session.enter(&self.vhost).await?;
        let vhost = self.vhost.clone();
        let BindingDefinition { source, destination, destination_kind, .. } =
            self.binding(String::new(), TableBuf::default())?;
        let mut bindings =
            session.app.ask(move |engine| all_to(engine, &vhost, destination_kind, &destination)).await?;
        bindings.retain(|binding| binding.source == source);
        Ok(bindings)
    }

    /// Clients often put a bare routing key, such as `a.#`, where its encoded form belongs.
    async fn pick(&self, session: &Session) -> Result<BindingDefinition> {
        let bindings = self.between(session).await?;
        let exact = bindings.iter().find(|binding| properties_key(binding) == self.properties_key);
        let bare =
            || bindings.iter().find(|it| it.routing_key == self.properties_key && it.arguments.view().is_empty());
        exact.or_else(bare).cloned().ok_or_else(Error::not_found)
    }
}

/// List the bindings from an exchange to a queue (`kind` is `q`) or to another exchange (`e`)
#[utoipa::path(get, path = "/api/bindings/{vhost}/e/{source}/{kind}/{destination}", params(ListQuery))]
async fn list_between(session: Session, Path(ends): Path<Ends>, listing: Listing) -> Reply {
    listing.of(in_vhost(&ends.vhost, ends.between(&session).await?)).await
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default)]
struct NewBinding {
    routing_key: Option<String>,
    #[serde(deserialize_with = "extract::table")]
    #[schema(value_type = Object)]
    arguments: TableBuf,
}

/// Bind a queue (`kind` is `q`) or an exchange (`e`)
#[utoipa::path(
    post,
    path = "/api/bindings/{vhost}/e/{source}/{kind}/{destination}",
    request_body = NewBinding,
    responses((status = 201, description = "Bound; `Location` ends in the properties key")),
)]
async fn bind(session: Session, Path(ends): Path<Ends>, JsonBody(body): JsonBody<NewBinding>) -> Reply {
    session.enter(&ends.vhost).await?;
    let binding = ends.binding(body.routing_key.unwrap_or_default(), body.arguments)?;
    let [destination, key] = [&ends.destination, &properties_key(&binding)]
        .map(|part| utf8_percent_encode(part, RESERVED_IN_PATH).to_string());
    session.change(move |engine, caller| Ok(engine.put_binding(caller, &ends.vhost, binding)?)).await?;
    Ok((StatusCode::CREATED, [(header::LOCATION, format!("{destination}/{key}"))]).into_response())
}

/// Show a binding
#[utoipa::path(get, path = "/api/bindings/{vhost}/e/{source}/{kind}/{destination}/{properties_key}")]
async fn show(session: Session, Path(ends): Path<Ends>, view: View) -> Reply {
    let definition = ends.pick(&session).await?;
    Ok(view.show(Binding { vhost: ends.vhost, definition }.render(&view)))
}

/// Delete a binding
#[utoipa::path(delete, path = "/api/bindings/{vhost}/e/{source}/{kind}/{destination}/{properties_key}")]
async fn unbind(session: Session, Path(ends): Path<Ends>) -> Reply {
    let binding = ends.pick(&session).await?;
    session.change(move |engine, caller| Ok(engine.drop_binding(caller, &ends.vhost, &binding)?)).await.map(done)
}
