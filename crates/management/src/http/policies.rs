//! Policies and operator policies, which differ only in their paths and in who may set them.

use super::extract::{self, JsonBody, Path, Scope};
use super::listing::{ListQuery, Listing};
use super::openapi::Aliases;
use super::view::extend;
use super::{App, Reply, Routes, Session, Tag, document, done, stored};
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use leveret_engine::admin::{ApplyTo, PolicyDefinition, PolicyInfo, PolicyKind};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};
use std::convert::Infallible;
use utoipa::ToSchema;
use utoipa_axum::routes;

pub fn routes() -> Routes {
    let lists = ["/api/policies/{vhost}", "/api/operator-policies", "/api/operator-policies/{vhost}"];
    Routes::new()
        .routes_also(routes!(list), &lists)
        .routes_also(routes!(show, put, delete), &["/api/operator-policies/{vhost}/{name}"])
}

pub struct Kind(pub PolicyKind);

impl FromRequestParts<App> for Kind {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, Infallible> {
        Ok(Self(if parts.uri.path().starts_with("/api/policies") { PolicyKind::User } else { PolicyKind::Operator }))
    }
}

impl Kind {
    fn editor(&self) -> Tag {
        match self.0 {
            PolicyKind::User => Tag::Policymaker,
            PolicyKind::Operator => Tag::Administrator,
        }
    }
}

/// Says on a queue or an exchange which policies apply to it.
pub fn add_names(object: &mut Json, applied: &PolicyInfo) {
    for (key, name) in [("policy", &applied.policy), ("operator_policy", &applied.operator_policy)] {
        if let Some(name) = name {
            object[key] = name.as_str().into();
        }
    }
}

/// All of a policy but its name.
pub fn value(policy: &PolicyDefinition) -> Json {
    let PolicyDefinition { pattern, apply_to, priority, settings, .. } = policy;
    json!({"pattern": pattern, "apply-to": apply_to, "priority": priority, "definition": settings})
}

fn render(vhost: &str, policy: &PolicyDefinition) -> Json {
    let mut json = value(policy);
    extend(&mut json, json!({"vhost": vhost, "name": policy.name}));
    json
}

/// List policies
#[utoipa::path(get, path = "/api/policies", params(ListQuery))]
async fn list(session: Session, Kind(kind): Kind, Path(scope): Path<Scope>, listing: Listing) -> Reply {
    let vhosts = session.scope(scope.vhost).await?;
    let policies = session.app.ask(move |engine| {
        let all = vhosts.iter().flat_map(|vhost| engine.policies(vhost).map(move |policy| (vhost, policy)));
        all.filter(|(_, policy)| policy.kind == kind).map(|(vhost, policy)| render(vhost, policy)).collect()
    });
    listing.of(policies.await?).await
}

/// Show a policy
#[utoipa::path(get, path = "/api/policies/{vhost}/{name}")]
async fn show(session: Session, Kind(kind): Kind, Path((vhost, name)): Path<(String, String)>) -> Reply {
    session.require(Tag::Policymaker)?;
    session.enter(&vhost).await?;
    let policy = session.find(move |engine| {
        engine.policies(&vhost).find(|it| it.kind == kind && it.name == name).map(|policy| render(&vhost, policy))
    });
    policy.await.map(document)
}

#[derive(Deserialize, ToSchema)]
pub struct NewPolicy {
    pattern: String,
    #[serde(deserialize_with = "extract::object")]
    #[schema(value_type = Object)]
    definition: Map<String, Json>,
    /// `all` (the default), `exchanges`, `queues`, `classic_queues` or `quorum_queues`
    #[serde(rename = "apply-to")]
    #[schema(value_type = Option<String>)]
    apply_to: Option<ApplyTo>,
    #[serde(default, deserialize_with = "extract::scalar")]
    priority: i64,
}

/// Set a policy. The reply comes once it is in effect
#[utoipa::path(put, path = "/api/policies/{vhost}/{name}", request_body = NewPolicy)]
pub async fn put(
    session: Session,
    kind: Kind,
    Path((vhost, name)): Path<(String, String)>,
    body: JsonBody<NewPolicy>,
) -> Reply {
    session.require(kind.editor())?;
    session.enter(&vhost).await?;
    let JsonBody(NewPolicy { pattern, definition: settings, apply_to, priority }) = body;
    let apply_to = apply_to.unwrap_or(ApplyTo::All);
    let policy = PolicyDefinition { name, kind: kind.0, pattern, apply_to, priority, settings };
    session.change(move |engine, _| Ok(engine.put_policy(&vhost, policy)?)).await.map(stored)
}

/// Delete a policy
#[utoipa::path(delete, path = "/api/policies/{vhost}/{name}")]
pub async fn delete(session: Session, kind: Kind, Path((vhost, name)): Path<(String, String)>) -> Reply {
    session.require(kind.editor())?;
    session.enter(&vhost).await?;
    session.change(move |engine, _| Ok(engine.delete_policy(&vhost, kind.0, &name)?)).await.map(done)
}
