//! Limits on virtual hosts and on users.

use super::named_limits::NamedLimits;
use super::{users, vhosts};
use crate::http::{Admin, Deed, Error, JsonBody, Operation, Path, Reply, Requester, Tag, VhostPath, document, done};
use leveret_api::lenient;
use leveret_broker::inspect;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/vhost-limits", list_of_vhosts)
            .also_at(&["/api/vhost-limits/{vhost}"])
            .summary("List the limits of virtual hosts"),
        Operation::put("/api/vhost-limits/{vhost}/{name}", set_on_vhost)
            .summary("Set a virtual host's `max-connections` or `max-queues`")
            .body::<NewLimit>()
            .ends_with(204, "Done"),
        Operation::delete("/api/vhost-limits/{vhost}/{name}", clear_on_vhost).summary("Lift a virtual host's limit"),
        Operation::get("/api/user-limits", list_of_users)
            .also_at(&["/api/user-limits/{user}"])
            .summary("List the limits of users"),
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

async fn list_of_vhosts(requester: Requester, Path(scope): Path<VhostPath>) -> Reply {
    let visible = match scope.vhost {
        Some(vhost) if requester.has(Tag::Monitoring) => {
            let found = requester.vhosts(Tag::Monitoring).await?.take(&vhost);
            [found.ok_or_else(Error::not_found)?].into()
        }
        Some(vhost) => requester.scope(Some(vhost)).await?,
        None => requester.vhosts(Tag::Monitoring).await?,
    };
    let found = requester.app.ask(move |engine| {
        let limited = visible
            .iter()
            .filter_map(|name| inspect::vhost(&engine.broker, name))
            .filter(|vhost| !vhost.limits.is_empty());
        limited.map(|vhost| json!({"vhost": vhost.name, "value": vhost.limits.render()})).collect()
    });
    Ok(document(Json::Array(found.await?)))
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

async fn list_of_users(requester: Requester, Path(UserPath { user }): Path<UserPath>) -> Reply {
    let found = requester.app.ask(move |engine| {
        let chosen = engine.broker.users().iter().filter(|it| user.as_ref().is_none_or(|name| *name == it.name));
        let limited = chosen.filter(|user| !user.limits.is_empty());
        limited.map(|user| json!({"user": user.name, "value": user.limits.render()})).collect()
    });
    Ok(document(Json::Array(found.await?)))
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
