//! Global parameters, and those of virtual hosts, which are another way to reach their limits and policies.

use super::extract::{JsonBody, Path};
use super::limits::{self, Limits};
use super::listing::{ListQuery, Listing};
use super::openapi::Aliases;
use super::policies::{self, Kind};
use super::{Admin, Error, Reply, Result, Routes, Session, Tag, document, done, stored, vhosts};
use leveret_engine::Engine;
use leveret_engine::admin::{PolicyKind, VhostDefinition, VhostLimits};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use std::mem;
use utoipa::ToSchema;
use utoipa_axum::routes;

const VHOST_LIMITS: &str = "vhost-limits";
const LIMITS_NAME: &str = "limits";
const POLICY: &str = "policy";
const OPERATOR_POLICY: &str = "operator_policy";

pub fn routes() -> Routes {
    Routes::new()
        .routes_also(routes!(list), &["/api/parameters/{component}", "/api/parameters/{component}/{vhost}"])
        .routes(routes!(show, put, delete))
        .routes(routes!(list_global))
        .routes(routes!(show_global, put_global, delete_global))
        .routes(routes!(show_cluster_name, put_cluster_name))
}

#[derive(Deserialize)]
struct Selection {
    component: Option<String>,
    vhost: Option<String>,
}

/// As in RabbitMQ, plain policies are listed only if they are asked for.
fn of_vhost(engine: &Engine, vhost: &str, chosen: Option<&str>) -> Vec<Json> {
    let limits = engine.vhost(vhost).map(|vhost| vhost.limits).filter(|limits| !limits.is_empty());
    let policies = engine.policies(vhost).map(|policy| {
        let component = if policy.kind == PolicyKind::User { POLICY } else { OPERATOR_POLICY };
        (component, policy.name.as_str(), policies::value(policy))
    });
    policies
        .chain(limits.map(|limits| (VHOST_LIMITS, LIMITS_NAME, limits.render())))
        .filter(|&(component, ..)| chosen.map_or(component != POLICY, |chosen| chosen == component))
        .map(|(component, name, value)| json!({"vhost": vhost, "component": component, "name": name, "value": value}))
        .collect()
}

/// List the parameters of virtual hosts
#[utoipa::path(get, path = "/api/parameters", params(ListQuery))]
async fn list(session: Session, Path(Selection { component, vhost }): Path<Selection>, listing: Listing) -> Reply {
    session.require(Tag::Policymaker)?;
    let vhosts = session.scope(vhost).await?;
    let found = session
        .app
        .ask(move |engine| vhosts.iter().flat_map(|vhost| of_vhost(engine, vhost, component.as_deref())).collect());
    listing.of(found.await?).await
}

/// Show a parameter
#[utoipa::path(get, path = "/api/parameters/{component}/{vhost}/{name}")]
async fn show(session: Session, Path((component, vhost, name)): Path<(String, String, String)>) -> Reply {
    session.require(Tag::Policymaker)?;
    session.enter(&vhost).await?;
    let found = session
        .find(move |engine| of_vhost(engine, &vhost, Some(&component)).into_iter().find(|it| it["name"] == name));
    found.await.map(document)
}

#[derive(Deserialize, ToSchema)]
struct NewParameter {
    value: Json,
}

impl NewParameter {
    fn parse<T: DeserializeOwned>(self) -> Result<T> {
        serde_path_to_error::deserialize(self.value).map_err(|error| invalid(&format!("value: {error}")))
    }
}

fn invalid(cause: &str) -> Error {
    Error::bad_request(format!("Validation failed\n\n{cause}\n"))
}

/// Set a parameter of the component `vhost-limits`, `operator_policy` or `policy`
#[utoipa::path(put, path = "/api/parameters/{component}/{vhost}/{name}", request_body = NewParameter)]
async fn put(
    session: Session,
    Path((component, vhost, name)): Path<(String, String, String)>,
    JsonBody(body): JsonBody<NewParameter>,
) -> Reply {
    session.require(Tag::Policymaker)?;
    let kind = match component.as_str() {
        POLICY => PolicyKind::User,
        OPERATOR_POLICY => PolicyKind::Operator,
        VHOST_LIMITS => {
            session.require(Tag::Administrator)?;
            let mut new = VhostLimits::default();
            limits::set_all(&mut new, &body.parse()?)?;
            let replace = move |vhost: &mut VhostDefinition| Ok(mem::replace(&mut vhost.limits, new).is_empty());
            return session.change(move |engine, _| vhosts::edit(engine, &vhost, replace)).await.map(stored);
        }
        "shovel" => return Err(invalid("component shovel not found: Leveret has no shovels")),
        other if other.starts_with("federation") => {
            return Err(invalid(&format!("component {other} not found: Leveret has no federation")));
        }
        other => return Err(invalid(&format!("component {other} not found"))),
    };
    policies::put(session, Kind(kind), Path((vhost, name)), JsonBody(body.parse()?)).await
}

/// Delete a parameter
#[utoipa::path(delete, path = "/api/parameters/{component}/{vhost}/{name}")]
async fn delete(session: Session, Path((component, vhost, name)): Path<(String, String, String)>) -> Reply {
    session.require(Tag::Policymaker)?;
    let kind = match (component.as_str(), name.as_str()) {
        (POLICY, _) => PolicyKind::User,
        (OPERATOR_POLICY, _) => PolicyKind::Operator,
        (VHOST_LIMITS, LIMITS_NAME) => {
            session.require(Tag::Administrator)?;
            let clear = |vhost: &mut VhostDefinition| {
                if mem::take(&mut vhost.limits).is_empty() { Err(Error::not_found()) } else { Ok(()) }
            };
            return session.change(move |engine, _| vhosts::edit(engine, &vhost, clear)).await.map(done);
        }
        _ => return Err(Error::not_found()),
    };
    policies::delete(session, Kind(kind), Path((vhost, name))).await
}

fn render_global((name, value): (&str, &Json)) -> Json {
    json!({"name": name, "value": value})
}

/// List global parameters
#[utoipa::path(get, path = "/api/global-parameters", params(ListQuery))]
async fn list_global(session: Session, listing: Listing) -> Reply {
    session.require(Tag::Policymaker)?;
    listing.of(session.app.ask(|engine| engine.global_parameters().map(render_global).collect()).await?).await
}

/// Show a global parameter
#[utoipa::path(get, path = "/api/global-parameters/{name}")]
async fn show_global(session: Session, Path(name): Path<String>) -> Reply {
    session.require(Tag::Policymaker)?;
    let found = session.find(move |engine| engine.global_parameters().find(|it| it.0 == name).map(render_global));
    found.await.map(document)
}

/// Set a global parameter
#[utoipa::path(put, path = "/api/global-parameters/{name}", request_body = NewParameter)]
async fn put_global(session: Session, Path(name): Path<String>, JsonBody(body): JsonBody<NewParameter>) -> Reply {
    session.require(Tag::Policymaker)?;
    session.change(move |engine, _| Ok(engine.put_global_parameter(&name, body.value)?)).await.map(stored)
}

/// Delete a global parameter
#[utoipa::path(delete, path = "/api/global-parameters/{name}")]
async fn delete_global(session: Session, Path(name): Path<String>) -> Reply {
    session.require(Tag::Policymaker)?;
    session.change(move |engine, _| Ok(engine.delete_global_parameter(&name)?)).await.map(done)
}

/// Show the cluster's name
#[utoipa::path(get, path = "/api/cluster-name")]
async fn show_cluster_name(session: Session) -> Reply {
    session.app.ask(|engine| json!({"name": engine.cluster_name()})).await.map(document)
}

#[derive(Deserialize, ToSchema)]
struct ClusterName {
    name: String,
}

/// Rename the cluster
#[utoipa::path(put, path = "/api/cluster-name", request_body = ClusterName, responses((status = 204, description = "Done")))]
async fn put_cluster_name(admin: Admin, JsonBody(body): JsonBody<ClusterName>) -> Reply {
    admin.change(move |engine, _| Ok(engine.put_global_parameter("cluster_name", body.name.into())?)).await.map(done)
}
