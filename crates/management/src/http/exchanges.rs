//! Exchanges.

use super::extract::{self, JsonBody, Path, Query, Scope};
use super::history::Subject;
use super::listing::{Item, ListQuery, Listing};
use super::openapi::Aliases;
use super::view::{View, ViewQuery};
use super::{Reply, Routes, Session, done, policies, stored};
use crate::json;
use leveret_engine::Engine;
use leveret_engine::admin::{ExchangeDefinition, ExchangeInfo};
use leveret_wire::TableBuf;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

pub fn routes() -> Routes {
    Routes::new().routes_also(routes!(list), &["/api/exchanges/{vhost}"]).routes(routes!(show, declare, delete))
}

/// A path calls the default exchange, whose name is empty, `amq.default`.
pub fn real_name(in_path: String) -> String {
    if in_path == "amq.default" { String::new() } else { in_path }
}

impl Item for ExchangeInfo {
    fn place(&self) -> (String, String) {
        (self.vhost.clone(), self.definition.name.clone())
    }

    fn render(&self, view: &View) -> Json {
        let ExchangeDefinition { name, kind, durable, auto_delete, internal, arguments } = &self.definition;
        let mut exchange = json!({
            "name": name,
            "vhost": self.vhost,
            "type": kind,
            "durable": durable,
            "auto_delete": auto_delete,
            "internal": internal,
            "arguments": json::from_table(arguments.view()),
        });
        for (name, count) in [("messages_delayed", self.delayed), ("messages_deduplicated", self.deduplicated)] {
            count.inspect(|&count| exchange[name] = count.into());
        }
        if !self.policies.effective.is_empty() {
            exchange["effective_policy_definition"] = self.policies.effective.clone().into();
        }
        policies::add_names(&mut exchange, &self.policies);
        view.add_message_stats(&mut exchange, Subject::Exchange(self.key), &self.traffic);
        exchange
    }
}

/// List exchanges
#[utoipa::path(get, path = "/api/exchanges", params(ListQuery, ViewQuery))]
async fn list(session: Session, Path(scope): Path<Scope>, listing: Listing) -> Reply {
    let vhosts = session.scope(scope.vhost).await?;
    let keys = session.app.ask(move |engine| vhosts.iter().flat_map(|vhost| engine.exchange_keys(vhost)).collect());
    listing.of_keys(keys.await?, Engine::exchange_info).await
}

/// Show an exchange
#[utoipa::path(get, path = "/api/exchanges/{vhost}/{name}", params(ViewQuery))]
async fn show(session: Session, Path((vhost, name)): Path<(String, String)>, view: View) -> Reply {
    session.enter(&vhost).await?;
    let exchange = session.find(move |engine| engine.exchange_info(engine.exchange_key(&vhost, &real_name(name))?));
    Ok(view.show(exchange.await?.render(&view)))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default)]
struct NewExchange {
    /// `direct` by default
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(deserialize_with = "extract::scalar")]
    durable: bool,
    #[serde(deserialize_with = "extract::scalar")]
    auto_delete: bool,
    #[serde(deserialize_with = "extract::scalar")]
    internal: bool,
    #[serde(deserialize_with = "extract::table")]
    #[schema(value_type = Object)]
    arguments: TableBuf,
}

/// Declare an exchange
#[utoipa::path(put, path = "/api/exchanges/{vhost}/{name}", request_body = NewExchange)]
async fn declare(session: Session, Path((vhost, name)): Path<(String, String)>, body: JsonBody<NewExchange>) -> Reply {
    session.enter(&vhost).await?;
    let JsonBody(NewExchange { kind, durable, auto_delete, internal, arguments }) = body;
    let (name, kind) = (real_name(name), kind.unwrap_or("direct".into()));
    let exchange = ExchangeDefinition { name, kind, durable, auto_delete, internal, arguments };
    session.change(move |engine, caller| Ok(engine.put_exchange(caller, &vhost, exchange)?)).await.map(stored)
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "kebab-case")]
#[into_params(parameter_in = Query)]
struct Conditions {
    if_unused: Option<bool>,
}

/// Delete an exchange
#[utoipa::path(delete, path = "/api/exchanges/{vhost}/{name}", params(Conditions))]
async fn delete(
    session: Session,
    Path((vhost, name)): Path<(String, String)>,
    Query(only): Query<Conditions>,
) -> Reply {
    session.enter(&vhost).await?;
    let (name, if_unused) = (real_name(name), only.if_unused == Some(true));
    session.change(move |engine, caller| Ok(engine.drop_exchange(caller, &vhost, &name, if_unused)?)).await.map(done)
}
