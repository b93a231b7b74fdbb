//! What users may do in virtual hosts, and with the routing keys of topic exchanges.

use super::extract::{JsonBody, Path};
use super::listing::{ListQuery, Listing};
use super::openapi::Aliases;
use super::{Admin, Error, Reply, Result, Routes, document, done, stored, users};
use leveret_engine::Engine;
use leveret_engine::admin::{Permissions, TopicPermissions, UserDefinition};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use utoipa::ToSchema;
use utoipa_axum::routes;

pub fn routes() -> Routes {
    let topic_lists = ["/api/vhosts/{vhost}/topic-permissions", "/api/users/{user}/topic-permissions"];
    Routes::new()
        .routes_also(routes!(list), &["/api/vhosts/{vhost}/permissions", "/api/users/{user}/permissions"])
        .routes(routes!(show, put, delete))
        .routes_also(routes!(list_topics), &topic_lists)
        .routes_also(routes!(show_topics, delete_topics), &["/api/topic-permissions/{vhost}/{user}/{exchange}"])
        .routes(routes!(put_topic))
}

/// Whichever of these a path has.
#[derive(Deserialize)]
struct Selection {
    vhost: Option<String>,
    user: Option<String>,
    exchange: Option<String>,
}

fn fits(chosen: &Option<String>, name: &str) -> bool {
    chosen.as_ref().is_none_or(|chosen| chosen == name)
}

impl Selection {
    /// `None` if the user or the virtual host does not exist.
    fn users<'a>(&self, engine: &'a Engine) -> Option<Vec<&'a UserDefinition>> {
        if let Some(vhost) = &self.vhost {
            engine.vhost(vhost)?;
        }
        self.user.as_ref().map_or_else(|| Some(engine.users().collect()), |name| Some(vec![engine.user(name)?]))
    }

    fn permissions(&self, engine: &Engine) -> Option<Vec<Json>> {
        let mut found = Vec::new();
        for user in self.users(engine)? {
            for (vhost, it) in user.permissions.iter().filter(|(vhost, _)| fits(&self.vhost, vhost)) {
                let Permissions { configure, write, read } = it;
                found.push(
                    json!({"user": user.name, "vhost": vhost, "configure": configure, "write": write, "read": read}),
                );
            }
        }
        Some(found)
    }

    fn topics(&self, engine: &Engine) -> Option<Vec<Json>> {
        let mut found = Vec::new();
        for user in self.users(engine)? {
            for (vhost, exchanges) in user.topic_permissions.iter().filter(|(vhost, _)| fits(&self.vhost, vhost)) {
                for (exchange, it) in exchanges.iter().filter(|(exchange, _)| fits(&self.exchange, exchange)) {
                    let TopicPermissions { write, read } = it;
                    found.push(
                        json!({"user": user.name, "vhost": vhost, "exchange": exchange, "write": write, "read": read}),
                    );
                }
            }
        }
        Some(found)
    }
}

fn check_both_exist(engine: &Engine, vhost: &str, user: &str) -> Result<()> {
    engine.vhost(vhost).and(engine.user(user)).map(drop).ok_or_else(|| Error::bad_request("vhost_or_user_not_found"))
}

/// List permissions
#[utoipa::path(get, path = "/api/permissions", params(ListQuery))]
async fn list(admin: Admin, Path(selection): Path<Selection>, listing: Listing) -> Reply {
    listing.of(admin.find(move |engine| selection.permissions(engine)).await?).await
}

/// Show a user's permissions in a virtual host
#[utoipa::path(get, path = "/api/permissions/{vhost}/{user}")]
async fn show(admin: Admin, Path(selection): Path<Selection>) -> Reply {
    admin.find(move |engine| selection.permissions(engine)?.pop()).await.map(document)
}

/// Regular expressions for the names of queues and exchanges
#[derive(Deserialize, ToSchema)]
struct NewPermissions {
    configure: String,
    write: String,
    read: String,
}

/// Set a user's permissions in a virtual host, for open connections too
#[utoipa::path(put, path = "/api/permissions/{vhost}/{user}", request_body = NewPermissions)]
async fn put(admin: Admin, Path((vhost, user)): Path<(String, String)>, body: JsonBody<NewPermissions>) -> Reply {
    let JsonBody(NewPermissions { configure, write, read }) = body;
    let put = admin.change(move |engine, _| {
        check_both_exist(engine, &vhost, &user)?;
        let permissions = Permissions { configure, write, read };
        users::edit(engine, &user, |user| Ok(user.permissions.insert(vhost, permissions).is_none()))
    });
    put.await.map(stored)
}

/// Take away a user's permissions in a virtual host
#[utoipa::path(delete, path = "/api/permissions/{vhost}/{user}")]
async fn delete(admin: Admin, Path((vhost, user)): Path<(String, String)>) -> Reply {
    let remove = move |user: &mut UserDefinition| user.permissions.remove(&vhost).ok_or_else(Error::not_found);
    admin.change(move |engine, _| users::edit(engine, &user, remove)).await.map(done)
}

/// List topic permissions
#[utoipa::path(get, path = "/api/topic-permissions", params(ListQuery))]
async fn list_topics(admin: Admin, Path(selection): Path<Selection>, listing: Listing) -> Reply {
    listing.of(admin.find(move |engine| selection.topics(engine)).await?).await
}

/// Show a user's topic permissions in a virtual host
#[utoipa::path(get, path = "/api/topic-permissions/{vhost}/{user}")]
async fn show_topics(admin: Admin, Path(selection): Path<Selection>) -> Reply {
    let found = admin.find(move |engine| selection.topics(engine).filter(|found| !found.is_empty()));
    Ok(document(found.await?.into()))
}

/// Regular expressions for routing keys
#[derive(Deserialize, ToSchema)]
struct NewTopicPermissions {
    exchange: String,
    write: String,
    read: String,
}

/// Limit the routing keys that a user may use with a topic exchange
#[utoipa::path(put, path = "/api/topic-permissions/{vhost}/{user}", request_body = NewTopicPermissions)]
async fn put_topic(
    admin: Admin,
    Path((vhost, user)): Path<(String, String)>,
    body: JsonBody<NewTopicPermissions>,
) -> Reply {
    let JsonBody(NewTopicPermissions { exchange, write, read }) = body;
    let put = admin.change(move |engine, _| {
        check_both_exist(engine, &vhost, &user)?;
        users::edit(engine, &user, |user| {
            let exchanges = user.topic_permissions.entry(vhost).or_default();
            Ok(exchanges.insert(exchange, TopicPermissions { write, read }).is_none())
        })
    });
    put.await.map(stored)
}

/// Lift a user's topic permissions in a virtual host
#[utoipa::path(delete, path = "/api/topic-permissions/{vhost}/{user}")]
async fn delete_topics(admin: Admin, Path(Selection { vhost, user, exchange }): Path<Selection>) -> Reply {
    let (vhost, user) = vhost.zip(user).expect("both are in the path");
    let remove = move |user: &mut UserDefinition| {
        let mut exchanges = user.topic_permissions.remove(&vhost).unwrap_or_default();
        let count = exchanges.len();
        exchanges.retain(|name, _| !fits(&exchange, name));
        if exchanges.len() == count {
            return Err(Error::not_found());
        }
        if !exchanges.is_empty() {
            user.topic_permissions.insert(vhost, exchanges);
        }
        Ok(())
    };
    admin.change(move |engine, _| users::edit(engine, &user, remove)).await.map(done)
}
