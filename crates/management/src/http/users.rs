//! Users.

use super::extract::{self, JsonBody, Path};
use super::limits;
use super::listing::{ListQuery, Listing};
use super::view::View;
use super::{Admin, Error, Reply, Result, Routes, Session, document, done, stored};
use crate::definitions::{ALGORITHMS, user_entry};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_engine::Engine;
use leveret_engine::admin::{PasswordHash, UserDefinition};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};
use utoipa::ToSchema;
use utoipa_axum::routes;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(whoami))
        .routes(routes!(list))
        .routes(routes!(list_without_permissions))
        .routes(routes!(show, put, delete))
        .routes(routes!(delete_many))
        .routes(routes!(hash_password))
}

/// Changes a user who exists.
pub fn edit<T>(engine: &mut Engine, name: &str, edit: impl FnOnce(&mut UserDefinition) -> Result<T>) -> Result<T> {
    let mut user = engine.user(name).ok_or_else(|| Error::missing("user_not_found"))?.clone();
    let outcome = edit(&mut user)?;
    engine.put_user(user)?;
    Ok(outcome)
}

/// Show who has logged in
#[utoipa::path(get, path = "/api/whoami")]
async fn whoami(session: Session) -> Reply {
    Ok(document(json!({"name": session.name(), "tags": session.tags, "is_internal_user": true})))
}

/// List users
#[utoipa::path(get, path = "/api/users", params(ListQuery))]
async fn list(admin: Admin, listing: Listing) -> Reply {
    listing.of(admin.app.ask(|engine| engine.users().map(user_entry).collect()).await?).await
}

/// List the users who have no permissions in any virtual host
#[utoipa::path(get, path = "/api/users/without-permissions", params(ListQuery))]
async fn list_without_permissions(admin: Admin, listing: Listing) -> Reply {
    let users =
        admin.app.ask(|engine| engine.users().filter(|user| user.permissions.is_empty()).map(user_entry).collect());
    listing.of(users.await?).await
}

/// Show a user
#[utoipa::path(get, path = "/api/users/{user}")]
async fn show(admin: Admin, Path(name): Path<String>, view: View) -> Reply {
    Ok(view.show(admin.find(move |engine| engine.user(&name).map(user_entry)).await?))
}

/// With neither `password` nor `password_hash`, the user cannot log in by password
#[derive(Default, Deserialize, ToSchema)]
#[serde(default)]
struct NewUser {
    password: Option<String>,
    password_hash: Option<String>,
    hashing_algorithm: Option<String>,
    #[serde(deserialize_with = "extract::tags")]
    #[schema(required)]
    tags: Option<Vec<String>>,
    #[serde(deserialize_with = "extract::object")]
    #[schema(value_type = Object)]
    limits: Map<String, Json>,
}

impl NewUser {
    fn password(&self, engine: &mut Engine) -> Result<PasswordHash> {
        let algorithm = match &self.hashing_algorithm {
            None => engine.config().password_hashing,
            Some(given) => {
                let known = ALGORITHMS.iter().find(|(_, name, _)| name == given);
                known.ok_or_else(|| Error::bad_request(format!("hashing_algorithm: '{given}' is unknown")))?.0
            }
        };
        match (self.password.as_deref(), &self.password_hash) {
            (Some(_), Some(_)) => Err(Error::bad_request("both_password_and_password_hash_are_provided")),
            (None | Some(""), None) => Ok(PasswordHash { algorithm, salted: Vec::new() }),
            (Some(password), None) => Ok(engine.hash_password(password)),
            (None, Some(hash)) => match BASE64_STANDARD.decode(hash) {
                Ok(salted) => Ok(PasswordHash { algorithm, salted }),
                Err(error) => Err(Error::bad_request(format!("password_hash: not base64: {error}"))),
            },
        }
    }
}

/// Add a user, or replace their password and tags
#[utoipa::path(put, path = "/api/users/{user}", request_body = NewUser)]
async fn put(admin: Admin, Path(name): Path<String>, JsonBody(mut body): JsonBody<NewUser>) -> Reply {
    let tags = body.tags.take().ok_or_else(|| Error::bad_request("tags_not_present"))?;
    let put = admin.change(move |engine, _| {
        let mut old = engine.user(&name).cloned().unwrap_or_default();
        limits::set_all(&mut old.limits, &body.limits)?;
        let password = body.password(engine)?;
        Ok(engine.put_user(UserDefinition { name, password, tags, ..old })?)
    });
    put.await.map(stored)
}

/// Delete a user, and close their connections
#[utoipa::path(delete, path = "/api/users/{user}")]
async fn delete(admin: Admin, Path(name): Path<String>) -> Reply {
    admin.change(move |engine, _| Ok(engine.delete_user(&name)?)).await.map(done)
}

#[derive(Deserialize, ToSchema)]
struct UserNames {
    users: Vec<String>,
}

/// Delete those of several users that exist
#[utoipa::path(
    post,
    path = "/api/users/bulk-delete",
    request_body = UserNames,
    responses((status = 204, description = "Done")),
)]
async fn delete_many(admin: Admin, JsonBody(body): JsonBody<UserNames>) -> Reply {
    let deleted = admin.change(move |engine, _| {
        for name in &body.users {
            if engine.user(name).is_some() {
                engine.delete_user(name)?;
            }
        }
        Ok(())
    });
    deleted.await.map(done)
}

/// Hash a password, for use as a `password_hash`
#[utoipa::path(get, path = "/api/auth/hash_password/{password}")]
async fn hash_password(admin: Admin, Path(password): Path<String>) -> Reply {
    let hash = admin.app.ask(move |engine| engine.hash_password(&password)).await?;
    Ok(document(json!({"ok": BASE64_STANDARD.encode(hash.salted)})))
}
