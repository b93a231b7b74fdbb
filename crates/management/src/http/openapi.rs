//! The OpenAPI document. Handlers say what is their own, and what all of them share is filled in here.

use super::{App, Error, Routes};
use axum::Router;
use axum::body::Bytes;
use axum::http::header;
use axum::routing::get;
use serde_json::{Value as Json, json};
use std::future;
use std::sync::{Arc, LazyLock};
use utoipa::PartialSchema;
use utoipa::openapi::OpenApi;
use utoipa_axum::router::UtoipaMethodRouter;

pub trait Aliases {
    /// Serves handlers at their own path, and at `others` too.
    fn routes_also(self, handlers: UtoipaMethodRouter<App>, others: &[&str]) -> Self;
}

impl Aliases for Routes {
    fn routes_also(self, handlers: UtoipaMethodRouter<App>, others: &[&str]) -> Self {
        others.iter().fold(self.routes(handlers.clone()), |routes, &other| {
            let (schemas, mut paths, methods) = handlers.clone();
            paths.paths = paths.paths.into_values().map(|item| (other.into(), item)).collect();
            routes.routes((schemas, paths, methods))
        })
    }
}

pub fn with_document(routes: Routes) -> Router<App> {
    let (router, described) = routes.split_for_parts();
    let text = Arc::new(LazyLock::new(|| render(described)));
    let serve = move || future::ready(([(header::CONTENT_TYPE, "application/json")], Bytes::clone(&text)));
    router.route("/api/openapi.json", get(serve))
}

fn render(described: OpenApi) -> Bytes {
    let mut document = json!(described);
    document["info"] = json!({"title": "Leveret management API", "version": env!("CARGO_PKG_VERSION")});
    document["security"] = json!([{"password": []}]);
    document["components"]["securitySchemes"] = json!({"password": {"type": "http", "scheme": "basic"}});
    document["components"]["schemas"]["Error"] = json!(Error::schema());
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            complete(path, method, operation);
        }
    }
    document.to_string().into()
}

fn complete(path: &str, method: &str, operation: &mut Json) {
    let segments = || path.trim_start_matches("/api").split('/').skip(1);
    let words: Vec<_> = segments().map(|segment| segment.replace('{', "by_").replace('}', "")).collect();
    operation["operationId"] = format!("{method}_{}", words.join("_").replace('-', "_")).into();
    operation["tags"] = json!([words[0]]);

    let names = segments().filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    let own = operation["parameters"].as_array().cloned().unwrap_or_default();
    operation["parameters"] = in_path.chain(own).collect();

    if operation["responses"].as_object().is_none_or(|responses| responses.is_empty()) {
        operation["responses"] = match method {
            "put" => json!({"201": {"description": "Created"}, "204": {"description": "It existed"}}),
            "delete" => json!({"204": {"description": "Done"}}),
            _ => json!({"200": {"description": "The answer", "content": {"application/json": {}}}}),
        };
    }
    let error = json!({"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}});
    operation["responses"]["4XX"] = json!({"description": "Refused; nothing has changed", "content": error});
}
