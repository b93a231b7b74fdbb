//! The parameters of virtual hosts: their shovels, and another way to reach their limits and policies.

use super::policies::PolicyRoute;
use super::{policies, shovels, vhosts};
use crate::definitions::policy_value;
use crate::http::{
    Error, JsonBody, ListQuery, Listing, Operation, Path, Query, Reply, Requester, Result, Tag, Unrendered, document,
    done, stored,
};
use crate::named_limits::{self, NamedLimits};
use leveret_api::PolicyQuery;
use leveret_broker::definition::{PolicyKind, VhostDefinition, VhostLimits};
use leveret_broker::inspect;
use leveret_server::Engine;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use std::mem;

const VHOST_LIMITS: &str = "vhost-limits";
const LIMITS_NAME: &str = "limits";
const POLICY: &str = "policy";
const OPERATOR_POLICY: &str = "operator_policy";

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/parameters", list)
            .also_at(&["/api/parameters/{component}", "/api/parameters/{component}/{vhost}"])
            .summary("List the parameters of virtual hosts")
            .query::<ListQuery>(),
        Operation::get("/api/parameters/{component}/{vhost}/{name}", show).summary("Show a parameter"),
        Operation::put("/api/parameters/{component}/{vhost}/{name}", put)
            .summary("Set a parameter of the component `shovel`, `vhost-limits`, `operator_policy` or `policy`")
            .query::<PolicyQuery>()
            .body::<NewParameter>(),
        Operation::delete("/api/parameters/{component}/{vhost}/{name}", delete)
            .summary("Delete a parameter")
            .query::<PolicyQuery>(),
    ]
}

#[derive(Deserialize)]
struct ParameterPath {
    component: Option<String>,
    vhost: Option<String>,
}

/// A virtual host's parameters, of one component or of all. As in RabbitMQ, plain policies are listed only if their
/// component is the `chosen` one.
fn of_vhost<'a>(
    engine: &'a Engine,
    vhost: &'a str,
    chosen: Option<&'a str>,
) -> impl Iterator<Item = (&'a str, Unrendered)> {
    let limits = inspect::vhost(&engine.broker, vhost).map(|vhost| vhost.limits).filter(|limits| !limits.is_empty());
    let limits = limits.map(|limits| (VHOST_LIMITS, LIMITS_NAME, Unrendered::new(limits, |it| it.render())));
    let policies = inspect::policies_in(&engine.broker, vhost).map(|policy| {
        let component = if policy.kind == PolicyKind::User { POLICY } else { OPERATOR_POLICY };
        (component, policy.name.as_str(), Unrendered::new(policy.clone(), |it| policy_value(it)))
    });
    let render = |(vhost, component, name, value): &(String, &'static str, String, Unrendered)| {
        let value = value.json();
        json!({"vhost": vhost, "component": component, "name": name, "value": value})
    };
    policies
        .chain(limits)
        .filter(move |&(component, ..)| chosen.map_or(component != POLICY, |chosen| chosen == component))
        .map(move |(component, name, value)| {
            (name, Unrendered::new((vhost.into(), component, name.into(), value), render))
        })
}

async fn list(
    requester: Requester,
    Path(ParameterPath { component, vhost }): Path<ParameterPath>,
    listing: Listing,
) -> Reply {
    requester.require(Tag::Policymaker)?;
    let (vhosts, viewer) = (requester.scope(vhost).await?, shovels::Viewer::of(&requester));
    let find = move |engine: &Engine, most| {
        let has_shovels = component.as_deref().is_none_or(|it| it == shovels::COMPONENT);
        let shovels = engine.broker.shovels().iter().filter(|it| has_shovels && vhosts.contains(&it.vhost));
        let others = vhosts.iter().flat_map(|vhost| of_vhost(engine, vhost, component.as_deref())).map(|(_, it)| it);
        Some(shovels.map(|it| viewer.as_parameter(it)).chain(others).take(most).collect())
    };
    listing.gathered(find).await
}

async fn show(requester: Requester, Path((component, vhost, name)): Path<(String, String, String)>) -> Reply {
    if component == shovels::COMPONENT {
        return shovels::show(requester, Path((vhost, name))).await;
    }
    requester.require(Tag::Policymaker)?;
    requester.enter(&vhost).await?;
    let found =
        requester.find(move |engine| Some(of_vhost(engine, &vhost, Some(&component)).find(|it| it.0 == name)?.1));
    Ok(document(found.await?.json()))
}

#[derive(Deserialize, JsonSchema)]
pub struct NewParameter {
    pub value: Json,
}

impl NewParameter {
    fn parse<T: DeserializeOwned>(self) -> Result<T> {
        serde_path_to_error::deserialize(self.value).map_err(|error| Error::invalid(&format!("value: {error}")))
    }
}

fn check_trial(component: &str, query: &PolicyQuery) -> Result<()> {
    let is_refused = query.dry_run && ![POLICY, OPERATOR_POLICY].contains(&component);
    if is_refused { Err(Error::bad_request("only a policy has a dry run")) } else { Ok(()) }
}

async fn put(
    requester: Requester,
    Path((component, vhost, name)): Path<(String, String, String)>,
    Query(query): Query<PolicyQuery>,
    JsonBody(body): JsonBody<NewParameter>,
) -> Reply {
    requester.require(Tag::Policymaker)?;
    check_trial(&component, &query)?;
    let kind = match component.as_str() {
        POLICY => PolicyKind::User,
        OPERATOR_POLICY => PolicyKind::Operator,
        VHOST_LIMITS => {
            requester.require(Tag::Administrator)?;
            let mut new = VhostLimits::default();
            named_limits::set_all(&mut new, &body.parse()?)?;
            let replace = move |vhost: &mut VhostDefinition| Ok(mem::replace(&mut vhost.limits, new).is_empty());
            return requester.change(move |engine, _| vhosts::edit(engine, &vhost, replace)).await.map(stored);
        }
        shovels::COMPONENT => return shovels::put(requester, vhost, name, body.value).await,
        other if other.starts_with("federation") => {
            return Err(Error::invalid(&format!("component {other} not found: Leveret has no federation")));
        }
        other => return Err(Error::invalid(&format!("component {other} not found"))),
    };
    policies::put(requester, PolicyRoute(kind), Path((vhost, name)), Query(query), JsonBody(body.parse()?)).await
}

async fn delete(
    requester: Requester,
    Path((component, vhost, name)): Path<(String, String, String)>,
    Query(query): Query<PolicyQuery>,
) -> Reply {
    requester.require(Tag::Policymaker)?;
    check_trial(&component, &query)?;
    let kind = match (component.as_str(), name.as_str()) {
        (POLICY, _) => PolicyKind::User,
        (OPERATOR_POLICY, _) => PolicyKind::Operator,
        (shovels::COMPONENT, _) => return shovels::delete(requester, Path((vhost, name))).await,
        (VHOST_LIMITS, LIMITS_NAME) => {
            requester.require(Tag::Administrator)?;
            let clear = |vhost: &mut VhostDefinition| {
                if mem::take(&mut vhost.limits).is_empty() { Err(Error::not_found()) } else { Ok(()) }
            };
            return requester.change(move |engine, _| vhosts::edit(engine, &vhost, clear)).await.map(done);
        }
        _ => return Err(Error::not_found()),
    };
    policies::delete(requester, PolicyRoute(kind), Path((vhost, name)), Query(query)).await
}
