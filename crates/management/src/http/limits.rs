//! Limits on virtual hosts and on users.

use super::extract::{self, JsonBody, Path, Scope};
use super::openapi::Aliases;
use super::{Admin, Error, Reply, Result, Routes, Session, Tag, document, done, users, vhosts};
use leveret_engine::admin::{UserLimits, VhostLimits};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};
use utoipa::ToSchema;
use utoipa_axum::routes;

pub fn routes() -> Routes {
    Routes::new()
        .routes_also(routes!(list_of_vhosts), &["/api/vhost-limits/{vhost}"])
        .routes(routes!(set_on_vhost, clear_on_vhost))
        .routes_also(routes!(list_of_users), &["/api/user-limits/{user}"])
        .routes(routes!(set_on_user, clear_on_user))
}

pub trait Limits: Copy + Default + PartialEq {
    fn named(&mut self) -> [(&'static str, &mut Option<u64>); 2];

    fn is_empty(self) -> bool {
        self == Self::default()
    }

    fn render(mut self) -> Json {
        self.named().into_iter().filter_map(|(name, limit)| Some((name, (*limit)?))).collect()
    }

    /// A negative value means no limit.
    fn set(&mut self, name: &str, value: i64) -> Result<()> {
        let [first, second] = self.named().map(|(name, _)| name);
        let unknown = || Error::bad_request(format!("Validation failed\n\n'{name}' is not {first} or {second}\n"));
        *self.named().into_iter().find(|(known, _)| *known == name).ok_or_else(unknown)?.1 = value.try_into().ok();
        Ok(())
    }
}

impl Limits for VhostLimits {
    fn named(&mut self) -> [(&'static str, &mut Option<u64>); 2] {
        [("max-connections", &mut self.max_connections), ("max-queues", &mut self.max_queues)]
    }
}

impl Limits for UserLimits {
    fn named(&mut self) -> [(&'static str, &mut Option<u64>); 2] {
        [("max-connections", &mut self.max_connections), ("max-channels", &mut self.max_channels)]
    }
}

pub fn set_all(limits: &mut impl Limits, values: &Map<String, Json>) -> Result<()> {
    values.iter().try_for_each(|(name, value)| {
        let not_integer = || Error::bad_request(format!("Validation failed\n\n{name} should be an integer\n"));
        limits.set(name, value.as_i64().ok_or_else(not_integer)?)
    })
}

#[derive(Deserialize, ToSchema)]
struct NewLimit {
    /// Negative for no limit
    #[serde(deserialize_with = "extract::scalar")]
    value: i64,
}

/// List the limits of virtual hosts
#[utoipa::path(get, path = "/api/vhost-limits")]
async fn list_of_vhosts(session: Session, Path(scope): Path<Scope>) -> Reply {
    let visible = match scope.vhost {
        Some(vhost) if session.has(Tag::Monitoring) => {
            let found = session.vhosts(Tag::Monitoring).await?.take(&vhost);
            [found.ok_or_else(Error::not_found)?].into()
        }
        Some(vhost) => session.scope(Some(vhost)).await?,
        None => session.vhosts(Tag::Monitoring).await?,
    };
    let found = session.app.ask(move |engine| {
        let limited = visible.iter().filter_map(|name| engine.vhost(name)).filter(|vhost| !vhost.limits.is_empty());
        limited.map(|vhost| json!({"vhost": vhost.name, "value": vhost.limits.render()})).collect()
    });
    found.await.map(document)
}

/// Set a virtual host's `max-connections` or `max-queues`
#[utoipa::path(
    put,
    path = "/api/vhost-limits/{vhost}/{name}",
    request_body = NewLimit,
    responses((status = 204, description = "Done")),
)]
async fn set_on_vhost(admin: Admin, Path((vhost, name)): Path<(String, String)>, body: JsonBody<NewLimit>) -> Reply {
    admin.change(move |engine, _| vhosts::edit(engine, &vhost, |it| it.limits.set(&name, body.0.value))).await.map(done)
}

/// Lift a virtual host's limit
#[utoipa::path(delete, path = "/api/vhost-limits/{vhost}/{name}")]
async fn clear_on_vhost(admin: Admin, path: Path<(String, String)>) -> Reply {
    set_on_vhost(admin, path, JsonBody(NewLimit { value: -1 })).await
}

#[derive(Deserialize)]
struct OfUser {
    user: Option<String>,
}

/// List the limits of users
#[utoipa::path(get, path = "/api/user-limits")]
async fn list_of_users(session: Session, Path(OfUser { user }): Path<OfUser>) -> Reply {
    let found = session.app.ask(move |engine| {
        let chosen = engine.users().filter(|it| user.as_ref().is_none_or(|name| *name == it.name));
        let limited = chosen.filter(|user| !user.limits.is_empty());
        limited.map(|user| json!({"user": user.name, "value": user.limits.render()})).collect()
    });
    found.await.map(document)
}

/// Set a user's `max-connections` or `max-channels`
#[utoipa::path(
    put,
    path = "/api/user-limits/{user}/{name}",
    request_body = NewLimit,
    responses((status = 204, description = "Done")),
)]
async fn set_on_user(admin: Admin, Path((user, name)): Path<(String, String)>, body: JsonBody<NewLimit>) -> Reply {
    admin.change(move |engine, _| users::edit(engine, &user, |it| it.limits.set(&name, body.0.value))).await.map(done)
}

/// Lift a user's limit
#[utoipa::path(delete, path = "/api/user-limits/{user}/{name}")]
async fn clear_on_user(admin: Admin, path: Path<(String, String)>) -> Reply {
    set_on_user(admin, path, JsonBody(NewLimit { value: -1 })).await
}
