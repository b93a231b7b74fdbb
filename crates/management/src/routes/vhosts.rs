//! Virtual hosts.

use crate::http::{
    Admin, App, Deed, Error, JsonBody, ListItem, ListQuery, Listing, Operation, Path, Reply, Requester, Result,
    SortName, Tag, View, ViewQuery, done, extend, extract, stored,
};
use crate::stats::Sampled;
use axum::http::StatusCode;
use leveret_api::lenient;
use leveret_broker::definition::{QueueKind, VhostDefinition};
use leveret_broker::inspect::{self, Totals};
use leveret_broker::manage::access::Caller;
use leveret_broker::{Broker, manage};
use leveret_server::Engine;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use std::sync::Arc;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/vhosts", list).summary("List virtual hosts").query::<ListQuery>().query::<ViewQuery>(),
        Operation::get("/api/vhosts/{vhost}", show).summary("Show a virtual host").query::<ViewQuery>(),
        Operation::put("/api/vhosts/{vhost}", put)
            .summary("Add a virtual host, in which its creator may do anything, or replace its description and tags")
            .body::<NewVhost>(),
        Operation::delete("/api/vhosts/{vhost}", delete).summary("Delete a virtual host and all that is in it"),
        Operation::post("/api/vhosts/{vhost}/deletion/protection", protect)
            .summary("Protect a virtual host from deletion")
            .ends_with(204, "Done"),
        Operation::delete("/api/vhosts/{vhost}/deletion/protection", unprotect)
            .summary("Let a virtual host be deleted"),
        Operation::put("/api/vhosts/{vhost}/tracing", trace_on)
            .summary("Copy each publish and delivery in a virtual host to amq.rabbitmq.trace")
            .ends_with(204, "Done"),
        Operation::delete("/api/vhosts/{vhost}/tracing", trace_off).summary("Stop tracing a virtual host"),
    ]
}

struct ListedVhost {
    definition: Arc<VhostDefinition>,
    queue_kind: QueueKind,
    is_traced: bool,
    totals: Totals,
}

async fn load(app: &App, is_chosen: impl Fn(&str) -> bool) -> Result<Vec<ListedVhost>> {
    let vhosts = Vec::from_iter(app.overview().await?.vhosts.into_iter().filter(|(name, _)| is_chosen(name)));
    app.ask(|Engine { broker, .. }| {
        let list = |(name, totals): (String, _)| {
            let definition = inspect::vhost(broker, &name)?.clone();
            let queue_kind = definition.default_queue_kind.unwrap_or(broker.config().default_queue_kind);
            Some(ListedVhost { definition, queue_kind, is_traced: inspect::is_traced(broker, &name), totals })
        };
        vhosts.into_iter().filter_map(list).collect()
    })
    .await
}

impl ListItem for ListedVhost {
    fn sort_name(&self) -> SortName {
        SortName { vhost: String::new(), name: self.definition.name.clone() }
    }

    fn render(&self, view: &View) -> Json {
        let VhostDefinition { name, description, tags, protected_from_deletion, .. } = &*self.definition;
        let mut metadata = json!({"description": description, "tags": tags, "default_queue_type": self.queue_kind});
        let mut vhost = json!({
            "name": name,
            "protected_from_deletion": protected_from_deletion,
            "tracing": self.is_traced,
            "cluster_state": {view.node(): "running"},
        });
        extend(&mut vhost, metadata.clone());
        if *protected_from_deletion {
            metadata["protected_from_deletion"] = true.into();
        }
        vhost["metadata"] = metadata;
        let subject = [Sampled::Vhost(name.clone())];
        extend(&mut vhost, view.stats(&subject, &self.totals.depth));
        extend(&mut vhost, view.stats(&subject, &self.totals.octets));
        view.add_message_stats(&mut vhost, Sampled::Vhost(name.clone()), &self.totals.traffic);
        vhost
    }
}

/// Changes the settings of a virtual host that exists.
pub fn edit<T>(engine: &mut Engine, name: &str, edit: impl FnOnce(&mut VhostDefinition) -> Result<T>) -> Result<T> {
    let old = inspect::vhost(&engine.broker, name).ok_or_else(|| Error::missing("vhost_not_found"))?;
    let mut vhost = VhostDefinition::clone(old);
    let outcome = edit(&mut vhost)?;
    manage::vhosts::put_vhost(&mut engine.broker, vhost)?;
    Ok(outcome)
}

async fn list(requester: Requester, mut listing: Listing) -> Reply {
    let visible = requester.vhosts(Tag::Monitoring).await?;
    listing.make_room(visible.len()).await?;
    listing.of(load(&requester.app, |name| visible.contains(name)).await?).await
}

async fn show(admin: Admin, Path(name): Path<String>, view: View) -> Reply {
    let vhost = load(&admin.app, |it| it == name).await?.pop().ok_or_else(Error::not_found)?;
    Ok(view.show(vhost.render(&view)))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct NewVhost {
    description: Option<String>,
    #[serde(deserialize_with = "extract::tags")]
    tags: Option<Vec<String>>,
    /// `classic`, `quorum` or `stream`; unchanged if absent
    #[serde(alias = "defaultqueuetype")]
    default_queue_type: Option<String>,
    /// Unchanged if absent
    #[serde(deserialize_with = "lenient::scalar")]
    protected_from_deletion: Option<bool>,
    /// Unchanged if absent
    #[serde(deserialize_with = "lenient::scalar")]
    tracing: Option<bool>,
}

async fn put(admin: Admin, Path(name): Path<String>, JsonBody(body): JsonBody<NewVhost>) -> Reply {
    let queue_kind = match body.default_queue_type.as_deref() {
        None | Some("" | "undefined") => None,
        Some(name) => Some(QueueKind::parse(name).ok_or_else(|| {
            Error::bad_request(format!("default_queue_type: '{name}' is not classic, quorum or stream"))
        })?),
    };
    let (node, precondition) = (admin.app.node.name.clone(), admin.precondition);
    let put = admin.change(move |engine, caller| {
        precondition.check(inspect::vhost(&engine.broker, &name).is_some())?;
        let old = inspect::vhost(&engine.broker, &name).map(|old| VhostDefinition::clone(old)).unwrap_or_default();
        let is_new = manage::vhosts::put_vhost(
            &mut engine.broker,
            VhostDefinition {
                name: name.clone(),
                description: body.description.unwrap_or_default(),
                tags: body.tags.unwrap_or_default(),
                default_queue_kind: queue_kind.or(old.default_queue_kind),
                protected_from_deletion: body.protected_from_deletion.unwrap_or(old.protected_from_deletion),
                limits: old.limits,
            },
        )?;
        if is_new && !caller.is_owner {
            manage::access::grant_everything(&mut engine.broker, &caller.name, &name)?;
            Deed::new("set", "permissions", &caller.name).in_vhost(&name).enter(&mut engine.broker, caller);
        }
        if let Some(is_on) = body.tracing {
            set_tracing(&mut engine.broker, caller, &name, is_on.then_some(&node))?;
        }
        Ok(is_new)
    });
    put.await.map(stored)
}

async fn delete(admin: Admin, Path(name): Path<String>) -> Reply {
    let deleted = admin.commit(Deed::new("delete", "vhost", &name).in_vhost(&name), move |engine| {
        inspect::vhost(&engine.broker, &name).ok_or_else(Error::not_found)?;
        let protected = |reason| Error::new(StatusCode::PRECONDITION_FAILED, "precondition_failed", reason);
        manage::vhosts::delete_vhost(&mut engine.broker, &name).map_err(|refusal| protected(refusal.reason))
    });
    deleted.await.map(done)
}

async fn protect(admin: Admin, Path(name): Path<String>) -> Reply {
    set_protection(admin, name, true).await
}

async fn unprotect(admin: Admin, Path(name): Path<String>) -> Reply {
    set_protection(admin, name, false).await
}

async fn set_protection(admin: Admin, name: String, is_protected: bool) -> Reply {
    let set =
        move |vhost: &mut VhostDefinition| Ok(std::mem::replace(&mut vhost.protected_from_deletion, is_protected));
    admin.change(move |engine, _| edit(engine, &name, set)).await.map(done)
}

async fn trace_on(admin: Admin, Path(name): Path<String>) -> Reply {
    let node = admin.app.node.name.clone();
    admin.change(move |engine, caller| set_tracing(&mut engine.broker, caller, &name, Some(&node))).await.map(done)
}

async fn trace_off(admin: Admin, Path(name): Path<String>) -> Reply {
    admin.change(move |engine, caller| set_tracing(&mut engine.broker, caller, &name, None)).await.map(done)
}

/// `node` is the name that trace messages are to give, or `None` to stop them.
fn set_tracing(broker: &mut Broker, caller: &Caller, vhost: &str, node: Option<&String>) -> Result<()> {
    let was_on = inspect::is_traced(broker, vhost);
    manage::vhosts::set_tracing(broker, vhost, node.map(String::as_str))?;
    if was_on != node.is_some() {
        Deed::new(if was_on { "trace_off" } else { "trace_on" }, "vhost", vhost).in_vhost(vhost).enter(broker, caller);
    }
    Ok(())
}
