//! What users may do in virtual hosts, and with the routing keys of topic exchanges.

use super::users;
use crate::http::{
    Admin, Deed, Error, JsonBody, ListQuery, Listing, Operation, Path, Reply, Requester, Result, Unrendered, document,
    done, stored,
};
use leveret_broker::definition::{Permissions, TopicPermissions, UserDefinition};
use leveret_broker::inspect;
use leveret_server::Engine;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/permissions", list)
            .also_at(&["/api/vhosts/{vhost}/permissions", "/api/users/{user}/permissions"])
            .summary("List permissions")
            .query::<ListQuery>(),
        Operation::get("/api/whoami/permissions", list_own)
            .summary("List the user's own permissions")
            .query::<ListQuery>(),
        Operation::get("/api/permissions/{vhost}/{user}", show).summary("Show a user's permissions in a virtual host"),
        Operation::put("/api/permissions/{vhost}/{user}", put)
            .summary("Set a user's permissions in a virtual host, for open connections too")
            .body::<NewPermissions>(),
        Operation::delete("/api/permissions/{vhost}/{user}", delete)
            .summary("Take away a user's permissions in a virtual host"),
        Operation::get("/api/topic-permissions", list_topics)
            .also_at(&["/api/vhosts/{vhost}/topic-permissions", "/api/users/{user}/topic-permissions"])
            .summary("List topic permissions")
            .query::<ListQuery>(),
        Operation::get("/api/topic-permissions/{vhost}/{user}", show_topics)
            .also_at(&["/api/topic-permissions/{vhost}/{user}/{exchange}"])
            .summary("Show a user's topic permissions in a virtual host")
            .query::<ListQuery>(),
        Operation::delete("/api/topic-permissions/{vhost}/{user}", delete_topics)
            .also_at(&["/api/topic-permissions/{vhost}/{user}/{exchange}"])
            .summary("Lift a user's topic permissions in a virtual host"),
        Operation::put("/api/topic-permissions/{vhost}/{user}", put_topic)
            .summary("Limit the routing keys that a user may use with a topic exchange")
            .body::<NewTopicPermissions>(),
    ]
}

/// The routes share this type, and each has only some of the fields. One that is absent selects everything.
#[derive(Deserialize)]
struct PermissionPath {
    vhost: Option<String>,
    user: Option<String>,
    exchange: Option<String>,
}

fn fits(chosen: &Option<String>, name: &str) -> bool {
    chosen.as_ref().is_none_or(|chosen| chosen == name)
}

impl PermissionPath {
    /// The users that the path selects. `None` if it names a user or a virtual host that does not exist.
    fn users<'a>(&self, engine: &'a Engine) -> Option<Vec<&'a Arc<UserDefinition>>> {
        if let Some(vhost) = &self.vhost {
            inspect::vhost(&engine.broker, vhost)?;
        }
        self.user.as_ref().map_or_else(
            || Some(engine.broker.users().iter().collect()),
            |name| Some(vec![engine.broker.users().shared(name)?]),
        )
    }

    fn permissions(&self, engine: &Engine, most: usize) -> Option<Vec<Unrendered>> {
        let all = self.users(engine)?.into_iter().flat_map(|user| {
            let vhosts = user.permissions.keys().filter(|vhost| fits(&self.vhost, vhost));
            vhosts.map(|vhost| (user.clone(), vhost.clone()))
        });
        let render = |(user, vhost): &(Arc<UserDefinition>, String)| {
            let Permissions { configure, write, read } = &user.permissions[vhost];
            json!({"user": user.name, "vhost": vhost, "configure": configure, "write": write, "read": read})
        };
        Some(all.take(most).map(|it| Unrendered::new(it, render)).collect())
    }

    fn topics(&self, engine: &Engine, most: usize) -> Option<Vec<Unrendered>> {
        let all = self.users(engine)?.into_iter().flat_map(|user| {
            let vhosts = user.topic_permissions.iter().filter(|(vhost, _)| fits(&self.vhost, vhost));
            vhosts.flat_map(|(vhost, exchanges)| {
                let exchanges = exchanges.keys().filter(|exchange| fits(&self.exchange, exchange));
                exchanges.map(|exchange| (user.clone(), vhost.clone(), exchange.clone()))
            })
        });
        let render = |(user, vhost, exchange): &(Arc<UserDefinition>, String, String)| {
            let TopicPermissions { write, read } = &user.topic_permissions[vhost][exchange];
            json!({"user": user.name, "vhost": vhost, "exchange": exchange, "write": write, "read": read})
        };
        Some(all.take(most).map(|it| Unrendered::new(it, render)).collect())
    }
}

fn check_both_exist(engine: &Engine, vhost: &str, user: &str) -> Result<()> {
    let missing = match (inspect::vhost(&engine.broker, vhost), engine.broker.users().get(user)) {
        (None, _) => format!("there is no virtual host '{vhost}'"),
        (_, None) => format!("there is no user '{user}'"),
        _ => return Ok(()),
    };
    Err(Error::bad_request("vhost_or_user_not_found").because(missing))
}

async fn list(_: Admin, Path(path): Path<PermissionPath>, listing: Listing) -> Reply {
    listing.gathered(move |engine, most| path.permissions(engine, most)).await
}

async fn list_own(requester: Requester, listing: Listing) -> Reply {
    let path = PermissionPath { vhost: None, user: Some(requester.name().into()), exchange: None };
    listing.gathered(move |engine, most| Some(path.permissions(engine, most).unwrap_or_default())).await
}

async fn show(admin: Admin, Path(path): Path<PermissionPath>) -> Reply {
    Ok(document(admin.find(move |engine| path.permissions(engine, 1)?.pop()).await?.json()))
}

/// Regular expressions for the names of queues and exchanges
#[derive(Deserialize, JsonSchema)]
struct NewPermissions {
    configure: String,
    write: String,
    read: String,
}

async fn put(admin: Admin, Path((vhost, user)): Path<(String, String)>, body: JsonBody<NewPermissions>) -> Reply {
    let (JsonBody(NewPermissions { configure, write, read }), precondition) = (body, admin.precondition);
    let put = admin.commit(Deed::new("set", "permissions", &user).in_vhost(&vhost), move |engine| {
        check_both_exist(engine, &vhost, &user)?;
        let permissions = Permissions { configure, write, read };
        users::edit(engine, &user, |user| {
            precondition.check(user.permissions.contains_key(&vhost))?;
            Ok(user.permissions.insert(vhost, permissions).is_none())
        })
    });
    put.await.map(stored)
}

async fn delete(admin: Admin, Path((vhost, user)): Path<(String, String)>) -> Reply {
    let deed = Deed::new("delete", "permissions", &user).in_vhost(&vhost);
    let remove = move |user: &mut UserDefinition| user.permissions.remove(&vhost).ok_or_else(Error::not_found);
    admin.commit(deed, move |engine| users::edit(engine, &user, remove)).await.map(done)
}

async fn list_topics(_: Admin, Path(path): Path<PermissionPath>, listing: Listing) -> Reply {
    listing.gathered(move |engine, most| path.topics(engine, most)).await
}

async fn show_topics(_: Admin, Path(path): Path<PermissionPath>, listing: Listing) -> Reply {
    listing.gathered(move |engine, most| path.topics(engine, most).filter(|found| !found.is_empty())).await
}

/// Regular expressions for routing keys
#[derive(Deserialize, JsonSchema)]
struct NewTopicPermissions {
    exchange: String,
    write: String,
    read: String,
}

async fn put_topic(
    admin: Admin,
    Path((vhost, user)): Path<(String, String)>,
    body: JsonBody<NewTopicPermissions>,
) -> Reply {
    let (JsonBody(NewTopicPermissions { exchange, write, read }), precondition) = (body, admin.precondition);
    let put = admin.commit(Deed::new("set", "topic_permissions", &user).in_vhost(&vhost), move |engine| {
        check_both_exist(engine, &vhost, &user)?;
        users::edit(engine, &user, |user| {
            let exchanges = user.topic_permissions.entry(vhost).or_default();
            precondition.check(exchanges.contains_key(&exchange))?;
            Ok(exchanges.insert(exchange, TopicPermissions { write, read }).is_none())
        })
    });
    put.await.map(stored)
}

async fn delete_topics(admin: Admin, Path(PermissionPath { vhost, user, exchange }): Path<PermissionPath>) -> Reply {
    let (vhost, user) = vhost.zip(user).expect("both are in the path");
    let deed = Deed::new("delete", "topic_permissions", &user).in_vhost(&vhost);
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
    admin.commit(deed, move |engine| users::edit(engine, &user, remove)).await.map(done)
}
