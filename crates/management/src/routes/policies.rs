//! Policies and operator policies, which differ only in their paths and in who may set them.

use crate::definitions::policy_value;
use crate::http::{
    App, Deed, JsonBody, ListQuery, Listing, Operation, Path, Query, Reply, Requester, Tag, Unrendered, VhostPath,
    document, done, extend, extract, stored,
};
use crate::{json, policy_trial};
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use leveret_api::{PolicyQuery, PolicyTrial, lenient};
use leveret_broker::definition::{ApplyTo, PolicyDefinition, PolicyKind};
use leveret_broker::inspect::{self, PolicyChange, PolicyInfo, SettingsInEffect};
use leveret_broker::{Broker, manage};
use leveret_server::Engine;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};
use std::convert::Infallible;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/policies", list)
            .also_at(&["/api/policies/{vhost}", "/api/operator-policies", "/api/operator-policies/{vhost}"])
            .summary("List policies")
            .query::<ListQuery>(),
        Operation::get("/api/policies/{vhost}/{name}", show)
            .also_at(&["/api/operator-policies/{vhost}/{name}"])
            .summary("Show a policy"),
        Operation::put("/api/policies/{vhost}/{name}", put)
            .also_at(&["/api/operator-policies/{vhost}/{name}"])
            .summary("Set a policy. The reply comes once it is in effect")
            .query::<PolicyQuery>()
            .body::<NewPolicy>()
            .ends_with(201, "Created")
            .ends_with(204, "Replaced")
            .answers::<PolicyTrial>(),
        Operation::delete("/api/policies/{vhost}/{name}", delete)
            .also_at(&["/api/operator-policies/{vhost}/{name}"])
            .summary("Delete a policy")
            .query::<PolicyQuery>()
            .ends_with(204, "Deleted")
            .answers::<PolicyTrial>(),
    ]
}

/// The kind of policy that a request is about, as its path tells.
pub struct PolicyRoute(pub PolicyKind);

impl FromRequestParts<App> for PolicyRoute {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, Infallible> {
        Ok(Self(if parts.uri.path().starts_with("/api/policies") { PolicyKind::User } else { PolicyKind::Operator }))
    }
}

impl PolicyRoute {
    fn deed(&self, action: &'static str, vhost: &str, name: &str) -> Deed {
        Deed::new(action, if self.0 == PolicyKind::User { "policy" } else { "operator_policy" }, name).in_vhost(vhost)
    }

    /// The tag that it takes to set or delete such a policy.
    fn editor(&self) -> Tag {
        match self.0 {
            PolicyKind::User => Tag::Policymaker,
            PolicyKind::Operator => Tag::Administrator,
        }
    }
}

/// Says on a queue or an exchange which policies apply to it and, if any do, where each of its settings comes from.
pub fn add_applied(object: &mut Json, applied: &PolicyInfo, in_effect: impl FnOnce() -> SettingsInEffect) {
    for (key, name) in [("policy", &applied.policy), ("operator_policy", &applied.operator_policy)] {
        if let Some(name) = name {
            object[key] = name.as_str().into();
        }
    }
    if !applied.effective.is_empty() {
        let SettingsInEffect { values, sources } = in_effect();
        let values = json::from_table(values.view());
        let describe = |(name, source)| (String::clone(name), json!({"value": values[name], "source": source}));
        object["effective_settings"] = sources.iter().map(describe).collect();
    }
}

fn render(vhost: &str, policy: &PolicyDefinition) -> Json {
    let mut json = policy_value(policy);
    extend(&mut json, json!({"vhost": vhost, "name": policy.name}));
    json
}

async fn list(
    requester: Requester,
    PolicyRoute(kind): PolicyRoute,
    Path(scope): Path<VhostPath>,
    listing: Listing,
) -> Reply {
    let vhosts = requester.scope(scope.vhost).await?;
    let find = move |engine: &Engine, most| {
        let all = vhosts
            .iter()
            .flat_map(|vhost| inspect::policies_in(&engine.broker, vhost).map(move |policy| (vhost, policy)));
        let chosen =
            all.filter(|(_, policy)| policy.kind == kind).map(|(vhost, policy)| (vhost.clone(), policy.clone()));
        Some(chosen.take(most).map(|it| Unrendered::new(it, |(vhost, policy)| render(vhost, policy))).collect())
    };
    listing.gathered(find).await
}

async fn show(
    requester: Requester,
    PolicyRoute(kind): PolicyRoute,
    Path((vhost, name)): Path<(String, String)>,
) -> Reply {
    requester.require(Tag::Policymaker)?;
    requester.enter(&vhost).await?;
    let own_vhost = vhost.clone();
    let policy = requester.find(move |engine| {
        inspect::policies_in(&engine.broker, &own_vhost).find(|it| it.kind == kind && it.name == name).cloned()
    });
    Ok(document(render(&vhost, &*policy.await?)))
}

#[derive(Deserialize, JsonSchema)]
pub struct NewPolicy {
    pattern: String,
    #[serde(deserialize_with = "extract::object")]
    definition: Map<String, Json>,
    /// `all` (the default), `exchanges`, `queues`, `classic_queues`, `quorum_queues` or `streams`
    #[serde(rename = "apply-to")]
    #[schemars(with = "Option<String>")]
    apply_to: Option<ApplyTo>,
    #[serde(default, deserialize_with = "lenient::scalar")]
    priority: i64,
}

pub async fn put(
    requester: Requester,
    kind: PolicyRoute,
    Path((vhost, name)): Path<(String, String)>,
    Query(query): Query<PolicyQuery>,
    body: JsonBody<NewPolicy>,
) -> Reply {
    requester.require(kind.editor())?;
    requester.enter(&vhost).await?;
    let JsonBody(NewPolicy { pattern, definition: settings, apply_to, priority }) = body;
    let apply_to = apply_to.unwrap_or(ApplyTo::All);
    let policy = PolicyDefinition { name, kind: kind.0, pattern, apply_to, priority, settings };
    let (precondition, name) = (requester.precondition, policy.name.clone());
    let check = move |broker: &Broker, vhost: &str| {
        precondition.check(inspect::policies_in(broker, vhost).any(|it| it.kind == kind.0 && it.name == name))
    };
    let change = PolicyChange { vhost: vhost.clone(), added: vec![policy.clone()], deleted: None };
    if query.dry_run {
        requester.read(move |engine| check(&engine.broker, &vhost)).await?;
        return rehearse(&requester, change).await;
    }
    requester
        .commit(kind.deed("set", &vhost, &policy.name), move |engine| {
            check(&engine.broker, &vhost)?;
            query.max_dropped.map_or(Ok(()), |max| change.check_dropped(&engine.broker, max))?;
            Ok(manage::policies::put_policy(&mut engine.broker, &vhost, policy)?)
        })
        .await
        .map(stored)
}

pub async fn delete(
    requester: Requester,
    kind: PolicyRoute,
    Path((vhost, name)): Path<(String, String)>,
    Query(query): Query<PolicyQuery>,
) -> Reply {
    requester.require(kind.editor())?;
    requester.enter(&vhost).await?;
    let change = PolicyChange { vhost: vhost.clone(), added: Vec::new(), deleted: Some((kind.0, name.clone())) };
    if query.dry_run {
        return rehearse(&requester, change).await;
    }
    requester
        .commit(kind.deed("delete", &vhost, &name), move |engine| {
            query.max_dropped.map_or(Ok(()), |max| change.check_dropped(&engine.broker, max))?;
            Ok(manage::policies::delete_policy(&mut engine.broker, &vhost, kind.0, &name)?)
        })
        .await
        .map(done)
}

async fn rehearse(requester: &Requester, change: PolicyChange) -> Reply {
    let change = requester.read(move |engine| Ok(change.check(&engine.broker).map(|()| change)?)).await?;
    policy_trial::run(&requester.app, [change]).await.map(document)
}
