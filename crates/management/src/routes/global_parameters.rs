//! Global parameters, of which the cluster's name is one.

use super::parameters::NewParameter;
use crate::http::{
    Admin, JsonBody, ListQuery, Listing, Operation, Path, Reply, Requester, Tag, Unrendered, document, done, stored,
};
use leveret_broker::manage;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use std::sync::Arc;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/global-parameters", list).summary("List global parameters").query::<ListQuery>(),
        Operation::get("/api/global-parameters/{name}", show).summary("Show a global parameter"),
        Operation::put("/api/global-parameters/{name}", put).summary("Set a global parameter").body::<NewParameter>(),
        Operation::delete("/api/global-parameters/{name}", delete).summary("Delete a global parameter"),
        Operation::get("/api/cluster-name", show_cluster_name).summary("Show the cluster's name"),
        Operation::put("/api/cluster-name", put_cluster_name)
            .summary("Rename the cluster")
            .body::<ClusterName>()
            .ends_with(204, "Done"),
    ]
}

fn entry((name, value): (&str, &Arc<Json>)) -> Unrendered {
    Unrendered::new((name.to_owned(), value.clone()), |(name, value)| json!({"name": name, "value": **value}))
}

async fn list(requester: Requester, listing: Listing) -> Reply {
    requester.require(Tag::Policymaker)?;
    listing.gathered(|engine, most| Some(engine.broker.parameters().iter().take(most).map(entry).collect())).await
}

async fn show(requester: Requester, Path(name): Path<String>) -> Reply {
    requester.require(Tag::Policymaker)?;
    let found = requester.find(move |engine| Some(entry((&name, engine.broker.parameters().get(&name)?))));
    Ok(document(found.await?.json()))
}

async fn put(requester: Requester, Path(name): Path<String>, JsonBody(body): JsonBody<NewParameter>) -> Reply {
    requester.require(Tag::Policymaker)?;
    requester
        .change(move |engine, _| Ok(manage::vhosts::put_parameter(&mut engine.broker, &name, body.value)?))
        .await
        .map(stored)
}

async fn delete(requester: Requester, Path(name): Path<String>) -> Reply {
    requester.require(Tag::Policymaker)?;
    requester.change(move |engine, _| Ok(manage::vhosts::delete_parameter(&mut engine.broker, &name)?)).await.map(done)
}

async fn show_cluster_name(requester: Requester) -> Reply {
    requester.app.ask(|engine| json!({"name": engine.broker.parameters().cluster_name()})).await.map(document)
}

#[derive(Deserialize, JsonSchema)]
struct ClusterName {
    name: String,
}

async fn put_cluster_name(admin: Admin, JsonBody(body): JsonBody<ClusterName>) -> Reply {
    admin
        .change(move |engine, _| {
            Ok(manage::vhosts::put_parameter(&mut engine.broker, "cluster_name", body.name.into())?)
        })
        .await
        .map(done)
}
