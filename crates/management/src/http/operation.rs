//! One method on one path: its handler, and what the OpenAPI document says of it.

use super::app::App;
use axum::Router;
use axum::extract::Request;
use axum::handler::Handler;
use axum::http::Method;
use axum::response::Response;
use axum::routing::{MethodFilter, on};
use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use std::sync::Arc;

type ResponseFuture = BoxFuture<'static, Response>;
/// Every handler is given to axum as this one type, so that its routing is compiled once and not for each handler.
type BoxedHandler = Arc<dyn Fn(Request, App) -> ResponseFuture + Send + Sync>;
type SchemaFn = fn(&mut SchemaGenerator) -> Schema;

pub struct Operation {
    handler: BoxedHandler,
    pub(super) method: Method,
    pub(super) paths: Vec<&'static str>,
    pub(super) summary: &'static str,
    /// Each is a struct whose fields are parameters of the query.
    pub(super) queries: Vec<SchemaFn>,
    pub(super) body: Option<SchemaFn>,
    /// If this is empty, the document has the method's usual replies.
    pub(super) successes: Vec<Success>,
    pub(super) needs_login: bool,
}

pub(super) enum Success {
    Json(SchemaFn),
    Stream { description: &'static str },
    Empty { status: u16, description: &'static str },
}

macro_rules! constructors {
    ($($name:ident => $method:ident,)*) => {$(
        pub fn $name<T>(path: &'static str, handler: impl Handler<T, App, Future = ResponseFuture>) -> Self {
            Self::new(Method::$method, path, Arc::new(move |request, app| handler.clone().call(request, app)))
        }
    )*};
}

impl Operation {
    constructors! {
        get => GET,
        put => PUT,
        post => POST,
        patch => PATCH,
        delete => DELETE,
    }

    fn new(method: Method, path: &'static str, handler: BoxedHandler) -> Self {
        let (queries, successes) = Default::default();
        Self { handler, method, paths: vec![path], summary: "", queries, body: None, successes, needs_login: true }
    }

    pub fn also_at(mut self, paths: &[&'static str]) -> Self {
        self.paths.extend(paths);
        self
    }

    pub fn summary(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }

    pub fn query<T: JsonSchema>(mut self) -> Self {
        self.queries.push(T::json_schema);
        self
    }

    pub fn body<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    /// A 200 has this JSON.
    pub fn answers<T: JsonSchema>(self) -> Self {
        self.with(Success::Json(SchemaGenerator::subschema_for::<T>))
    }

    /// A 200 has bytes that are not JSON.
    pub fn streams(self, description: &'static str) -> Self {
        self.with(Success::Stream { description })
    }

    /// A success has this status, and no body.
    pub fn ends_with(self, status: u16, description: &'static str) -> Self {
        self.with(Success::Empty { status, description })
    }

    /// This only documents it. A handler checks the login by taking a `Requester` or an `Admin`.
    pub fn without_login(self) -> Self {
        Self { needs_login: false, ..self }
    }

    fn with(mut self, success: Success) -> Self {
        self.successes.push(success);
        self
    }

    pub fn mount(&self, router: Router, app: &App) -> Router {
        let filter = MethodFilter::try_from(self.method.clone()).expect("it is one of the usual methods");
        let (handler, app) = (self.handler.clone(), app.clone());
        let route = on(filter, move |request: Request| handler(request, app));
        self.paths.iter().fold(router, |router, path| router.route(path, route.clone()))
    }
}
