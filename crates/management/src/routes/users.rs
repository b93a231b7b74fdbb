//! Users.

use crate::definitions::{ALGORITHMS, user_entry};
use crate::http::{
    Admin, Deed, Error, JsonBody, ListQuery, Listing, Operation, Path, Reply, Requester, Result, Unrendered, View,
    document, done, extract, stored,
};
use crate::named_limits;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_broker::definition::UserDefinition;
use leveret_broker::manage::access::Caller;
use leveret_broker::{PasswordHash, manage};
use leveret_server::Engine;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};
use std::slice;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/whoami", whoami).summary("Show who has logged in"),
        Operation::get("/api/users", list).summary("List users").query::<ListQuery>(),
        Operation::get("/api/users/without-permissions", list_without_permissions)
            .summary("List the users who have no permissions in any virtual host")
            .query::<ListQuery>(),
        Operation::get("/api/users/{user}", show).summary("Show a user"),
        Operation::put("/api/users/{user}", put)
            .summary("Add a user, or replace their password and tags")
            .body::<NewUser>(),
        Operation::delete("/api/users/{user}", delete).summary("Delete a user, and close their connections"),
        Operation::post("/api/users/bulk-delete", delete_many)
            .summary("Delete those of several users that exist")
            .body::<UserNames>()
            .ends_with(204, "Done"),
        Operation::get("/api/auth/hash_password/{password}", hash_password)
            .summary("Hash a password, for use as a `password_hash`"),
    ]
}

/// Changes a user who exists.
pub fn edit<T>(engine: &mut Engine, name: &str, edit: impl FnOnce(&mut UserDefinition) -> Result<T>) -> Result<T> {
    let mut user = engine.broker.users().get(name).ok_or_else(|| Error::missing("user_not_found"))?.clone();
    let outcome = edit(&mut user)?;
    manage::access::put_user(&mut engine.broker, user)?;
    Ok(outcome)
}

async fn whoami(requester: Requester) -> Reply {
    Ok(document(json!({"name": requester.name(), "tags": requester.tags, "is_internal_user": true})))
}

async fn list(_: Admin, listing: Listing) -> Reply {
    list_those(listing, |_| true).await
}

async fn list_without_permissions(_: Admin, listing: Listing) -> Reply {
    list_those(listing, |user| user.permissions.is_empty()).await
}

async fn list_those(listing: Listing, is_chosen: fn(&UserDefinition) -> bool) -> Reply {
    let find = move |engine: &Engine, most| {
        let users = engine.broker.users().iter().filter(|user| is_chosen(user)).take(most);
        Some(users.map(|user| Unrendered::new(user.clone(), |user| user_entry(user))).collect())
    };
    listing.gathered(find).await
}

async fn show(admin: Admin, Path(name): Path<String>, view: View) -> Reply {
    Ok(view.show(admin.find(move |engine| engine.broker.users().get(&name).map(user_entry)).await?))
}

/// With neither `password` nor `password_hash`, the user cannot log in by password
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["tags"]))]
struct NewUser {
    password: Option<String>,
    password_hash: Option<String>,
    hashing_algorithm: Option<String>,
    #[serde(deserialize_with = "extract::tags")]
    tags: Option<Vec<String>>,
    #[serde(deserialize_with = "extract::object")]
    limits: Map<String, Json>,
}

impl NewUser {
    fn password(&self, engine: &mut Engine) -> Result<PasswordHash> {
        let algorithm = match &self.hashing_algorithm {
            None => engine.broker.config().password_hashing,
            Some(given) => {
                let known = ALGORITHMS.iter().find(|it| it.name == given);
                known.ok_or_else(|| Error::bad_request(format!("hashing_algorithm: '{given}' is unknown")))?.algorithm
            }
        };
        match (self.password.as_deref(), &self.password_hash) {
            (Some(_), Some(_)) => Err(Error::bad_request("both_password_and_password_hash_are_provided")),
            (None | Some(""), None) => Ok(PasswordHash { algorithm, salted: Vec::new() }),
            (Some(password), None) => Ok(manage::access::hash_password(&mut engine.broker, password)),
            (None, Some(hash)) => match BASE64_STANDARD.decode(hash) {
                Ok(salted) => Ok(PasswordHash { algorithm, salted }),
                Err(error) => Err(Error::bad_request(format!("password_hash: not base64: {error}"))),
            },
        }
    }
}

async fn put(admin: Admin, Path(name): Path<String>, JsonBody(mut body): JsonBody<NewUser>) -> Reply {
    let tags = body.tags.take().ok_or_else(|| Error::bad_request("tags_not_present"))?;
    let (precondition, caller) = (admin.precondition, admin.caller.clone());
    let put = admin.commit(Deed::new("set", "user", &name), move |engine| {
        precondition.check(engine.broker.users().get(&name).is_some())?;
        let mut old = engine.broker.users().get(&name).cloned().unwrap_or_default();
        named_limits::set_all(&mut old.limits, &body.limits)?;
        let user = UserDefinition { name, password: body.password(engine)?, tags, ..old };
        check_no_lock_out(engine, &caller, &[&user], &[])?;
        Ok(manage::access::put_user(&mut engine.broker, user)?)
    });
    put.await.map(stored)
}

async fn delete(admin: Admin, Path(name): Path<String>) -> Reply {
    let caller = admin.caller.clone();
    let deleted = admin.commit(Deed::new("delete", "user", &name), move |engine| {
        check_no_lock_out(engine, &caller, &[], slice::from_ref(&name))?;
        Ok(manage::access::delete_user(&mut engine.broker, &name)?)
    });
    deleted.await.map(done)
}

/// The owner needs no user, and can make one again.
fn check_no_lock_out(engine: &Engine, caller: &Caller, changed: &[&UserDefinition], deleted: &[String]) -> Result<()> {
    if caller.is_owner { Ok(()) } else { Ok(manage::access::check_no_lock_out(&engine.broker, changed, deleted)?) }
}

#[derive(Deserialize, JsonSchema)]
struct UserNames {
    users: Vec<String>,
}

async fn delete_many(admin: Admin, JsonBody(body): JsonBody<UserNames>) -> Reply {
    let deleted = admin.change(move |engine, caller| {
        check_no_lock_out(engine, caller, &[], &body.users)?;
        for name in &body.users {
            if engine.broker.users().get(name).is_some() {
                manage::access::delete_user(&mut engine.broker, name)?;
                Deed::new("delete", "user", name).enter(&mut engine.broker, caller);
            }
        }
        Ok(())
    });
    deleted.await.map(done)
}

async fn hash_password(admin: Admin, Path(password): Path<String>) -> Reply {
    let hash = admin.app.ask(move |engine| manage::access::hash_password(&mut engine.broker, &password)).await?;
    Ok(document(json!({"ok": BASE64_STANDARD.encode(hash.salted)})))
}
