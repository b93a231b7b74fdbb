//! Limits on virtual hosts and on users.

use super::{users, vhosts};
use crate::http::{
    Admin, Deed, Error, JsonBody, ListQuery, Listing, Operation, Path, Reply, Requester, Tag, Unrendered, VhostPath,
    done,
};
use crate::named_limits::NamedLimits;
use leveret_api::lenient;
use leveret_broker::definition::{UserDefinition, VhostDefinition};
use leveret_broker::inspect;
use leveret_server::Engine;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/vhost-limits", list_of_vhosts)
            .also_at(&["/api/vhost-limits/{vhost}"])
            .summary("List the limits of virtual hosts")
            .query::<ListQuery>(),
        Operation::put("/api/vhost-limits/{vhost}/{name}", set_on_vhost)
            .summary("Set a virtual host's `max-connections` or `max-queues`")
            .body::<NewLimit>()
            .ends_with(204, "Done"),
        Operation::delete("/api/vhost-limits/{vhost}/{name}", clear_on_vhost).summary("Lift a virtual host's limit"),
        Operation::get("/api/user-limits", list_of_users)
            .also_at(&["/api/user-limits/{user}"])
            .summary("List the limits of users")
            .query::<ListQuery>(),
        Operation::put("/api/user-limits/{user}/{name}", set_on_user)
            .summary("Set a user's `max-connections` or `max-channels`")
            .body::<NewLimit>()
            .ends_with(204, "Done"),
        Operation::delete("/api/user-limits/{user}/{name}", clear_on_user).summary("Lift a user's limit"),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct NewLimit {
    /// Negative for no limit
    #[serde(deserialize_with = "lenient::scalar")]
    value: i64,
}

async fn list_of_vhosts(requester: Requester, Path(scope): Path<VhostPath>, listing: Listing) -> Reply {
    let visible = match scope.vhost {
        Some(vhost) if requester.has(Tag::Monitoring) => {
            let found = requester.vhosts(Tag::Monitoring).await?.take(&vhost);
            [found.ok_or_else(Error::not_found)?].into()
        }
        Some(vhost) => requester.scope(Some(vhost)).await?,
        None => requester.vhosts(Tag::Monitoring).await?,
    };
    let render = |vhost: &Arc<VhostDefinition>| json!({"vhost": vhost.name, "value": vhost.limits.render()});
    let find = move |engine: &Engine, most| {
        let vhosts = visible.iter().filter_map(|name| inspect::vhost(&engine.broker, name));
        let limited = vhosts.filter(|vhost| !vhost.limits.is_empty()).take(most);
        Some(limited.map(|vhost| Unrendered::new(vhost.clone(), render)).collect())
    };
    listing.gathered(find).await
}

async fn set_on_vhost(admin: Admin, Path((vhost, name)): Path<(String, String)>, body: JsonBody<NewLimit>) -> Reply {
    admin.change(move |engine, _| vhosts::edit(engine, &vhost, |it| it.limits.set(&name, body.0.value))).await.map(done)
}

async fn clear_on_vhost(admin: Admin, path: Path<(String, String)>) -> Reply {
    set_on_vhost(admin, path, JsonBody(NewLimit { value: -1 })).await
}

#[derive(Deserialize)]
struct UserPath {
    user: Option<String>,
}

async fn list_of_users(_: Requester, Path(UserPath { user }): Path<UserPath>, listing: Listing) -> Reply {
    let render = |user: &Arc<UserDefinition>| json!({"user": user.name, "value": user.limits.render()});
    let find = move |engine: &Engine, most| {
        let chosen = engine.broker.users().iter().filter(|it| user.as_ref().is_none_or(|name| *name == it.name));
        let limited = chosen.filter(|user| !user.limits.is_empty()).take(most);
        Some(limited.map(|user| Unrendered::new(user.clone(), render)).collect())
    };
    listing.gathered(find).await
}

async fn set_on_user(admin: Admin, Path((user, name)): Path<(String, String)>, body: JsonBody<NewLimit>) -> Reply {
    let deed = Deed::new("set", "user_limits", &user);
    admin
        .commit(deed, move |engine| users::edit(engine, &user, |it| it.limits.set(&name, body.0.value)))
        .await
        .map(done)
}

async fn clear_on_user(admin: Admin, path: Path<(String, String)>) -> Reply {
    set_on_user(admin, path, JsonBody(NewLimit { value: -1 })).await
}
