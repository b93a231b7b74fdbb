//! Requests to the management API, and their replies as values or failures.

use super::transport::{ReplyReader, Transport};
use crate::failure::{CommandFailure, ExitKind, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use hyper::{Method, Request, Uri, header};
use leveret_api::{COMMAND_HEADER, ErrorReply};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use std::error::Error;
use std::io::{self, ErrorKind, Read};
use std::sync::{Arc, LazyLock};
use std::{env, iter};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// Routes of the API that stand where a name could. With a letter escaped, such a name is not taken for the route.
const ROUTE_WORDS: [&str; 3] = ["detailed", "without-permissions", "bulk-delete"];

/// Who runs this command, for the audit. Under `sudo` that is not the user whom it runs as.
static SYSTEM_USER: LazyLock<String> = LazyLock::new(|| {
    let name = env::var("SUDO_USER").ok().or_else(|| whoami::username().ok());
    utf8_percent_encode(&name.unwrap_or_default(), ESCAPED).to_string()
});

/// A path is given as the segments after `/api`, which may hold any text.
#[derive(Clone)]
pub struct ApiClient {
    transport: Arc<Transport>,
    /// The URL without its user and password.
    base: String,
    authorization: Option<String>,
}

/// A request that is being put together. `send`, `reply`, `bytes` or `stream` makes it.
#[derive(Clone)]
#[must_use]
pub struct ApiRequest<'a> {
    client: &'a ApiClient,
    method: Method,
    path: Vec<String>,
    /// Pairs of `name=value`, already escaped.
    query: Vec<String>,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
}

impl ApiClient {
    pub(super) fn new(base: String, transport: Transport) -> Self {
        Self { transport: transport.into(), base, authorization: None }
    }

    /// A client of the same broker that logs in as this user.
    pub fn with_password(&self, user: &[u8], password: &[u8]) -> Self {
        let authorization = Some(format!("Basic {}", BASE64_STANDARD.encode([user, b":", password].concat())));
        Self { authorization, ..self.clone() }
    }

    pub(super) fn with_token(&self, token: &str) -> Self {
        Self { authorization: Some(format!("Bearer {token}")), ..self.clone() }
    }

    pub fn base(&self) -> &str {
        &self.base
    }

    pub fn host(&self) -> &str {
        &self.transport.dialer.broker.host
    }

    pub fn request(&self, method: Method, path: &[&str]) -> ApiRequest<'_> {
        let (path, (query, headers, body)) = (path.iter().map(|&segment| segment.into()).collect(), Default::default());
        ApiRequest { client: self, method, path, query, headers, body }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.request(Method::GET, path).reply()
    }

    /// A list of which each item has only some fields, named with commas between them.
    pub fn list<T: DeserializeOwned>(&self, path: &[&str], columns: &str) -> Result<Vec<T>> {
        self.request(Method::GET, path).parameter("columns", columns).reply()
    }

    pub fn put(&self, path: &[&str], body: Json) -> Result {
        self.request(Method::PUT, path).json(&body).send()
    }

    pub fn delete(&self, path: &[&str]) -> Result {
        self.request(Method::DELETE, path).send()
    }

    fn read(&self, mut reply: ReplyReader) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        reply.read_to_end(&mut bytes).map_err(|error| self.unreachable(&error))?;
        Ok(bytes)
    }

    fn refusal(&self, reply: ReplyReader) -> Result<CommandFailure> {
        let status = reply.status;
        let message = match serde_json::from_slice::<ErrorReply>(&self.read(reply)?) {
            Ok(error) => error.cause().into(),
            Err(_) => format!("{} answered {status}", self.base),
        };
        let exit = if matches!(status.as_u16(), 401 | 403) { ExitKind::NoPermission } else { ExitKind::Unavailable };
        Ok(CommandFailure { exit, message, status: Some(status.as_u16()) })
    }

    fn unreachable(&self, error: &io::Error) -> CommandFailure {
        let base = &self.base;
        if error.kind() == ErrorKind::TimedOut {
            let seconds = self.transport.timeout.as_secs();
            return ExitKind::Timeout.because(format!("{base} did not answer within {seconds} seconds"));
        }
        // hyper's own errors say little, and have the cause as their source.
        let cause = iter::successors(error.source(), |&cause| cause.source()).last().unwrap_or(error);
        ExitKind::Unavailable.because(format!("cannot reach the broker at {base}: {cause}"))
    }

    fn not_an_api(&self) -> CommandFailure {
        ExitKind::Unavailable.because(format!("{} does not answer as a management API does", self.base))
    }
}

impl<'a> ApiRequest<'a> {
    pub fn parameter(mut self, name: &str, value: &str) -> Self {
        self.query.push(format!("{name}={}", utf8_percent_encode(value, ESCAPED)));
        self
    }

    /// Adds a parameter for each field of a struct that is not `None`.
    pub fn query(self, fields: &impl Serialize) -> Self {
        let fields = json!(fields);
        fields.as_object().into_iter().flatten().fold(self, |request, (name, value)| match value {
            Json::Null => request,
            Json::String(text) => request.parameter(name, text),
            other => request.parameter(name, &other.to_string()),
        })
    }

    pub fn header(mut self, name: &'static str, value: String) -> Self {
        self.headers.push((name, value));
        self
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        self.body(json!(body).to_string().into())
    }

    pub fn body(self, body: Vec<u8>) -> Self {
        Self { body, ..self }
    }

    /// For a reply that has nothing to tell. One that is neither empty nor JSON came from some other server.
    pub fn send(self) -> Result {
        let (client, reply) = (self.client, self.bytes()?);
        if reply.is_empty() || serde_json::from_slice::<Json>(&reply).is_ok() {
            Ok(())
        } else {
            Err(client.not_an_api())
        }
    }

    pub fn reply<T: DeserializeOwned>(self) -> Result<T> {
        let client = self.client;
        serde_json::from_slice(&self.bytes()?).map_err(|_| client.not_an_api())
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        self.client.read(self.stream()?)
    }

    /// For a reply of any length.
    pub fn stream(self) -> Result<ReplyReader<'a>> {
        let (client, url) = (self.client, self.url()?);
        let unsendable = |error: &dyn Error| ExitKind::Usage.because(format!("cannot send that: {error}"));
        let url: Uri = url.parse().map_err(|error| unsendable(&error))?;
        let mut request = Request::builder()
            .method(self.method)
            .uri(url.path_and_query().map_or("/", |it| it.as_str()))
            .header(header::HOST, url.authority().map_or("", |it| it.as_str()))
            .header(header::USER_AGENT, concat!("leveret/", env!("CARGO_PKG_VERSION")))
            .header(COMMAND_HEADER, &*SYSTEM_USER)
            .header(header::CONTENT_TYPE, "application/json");
        for (name, value) in
            client.authorization.clone().map(|it| ("authorization", it)).into_iter().chain(self.headers)
        {
            request = request.header(name, value.into_bytes());
        }
        let request = request.body(self.body.into()).map_err(|error| unsendable(&error))?;
        let reply = client.transport.send(request).map_err(|error| client.unreachable(&error))?;
        if reply.status.is_success() { Ok(reply) } else { Err(client.refusal(reply)?) }
    }

    fn url(&self) -> Result<String> {
        let mut url = format!("{}/api", self.client.base);
        for segment in &self.path {
            url += &match segment.as_str() {
                // The request would be about the whole collection.
                "" => return Err(ExitKind::Usage.because("a name cannot be empty")),
                word if ROUTE_WORDS.contains(&word) => format!("/%{:02X}{}", word.as_bytes()[0], &word[1..]),
                name => format!("/{}", utf8_percent_encode(name, ESCAPED)),
            };
        }
        Ok(if self.query.is_empty() { url } else { format!("{url}?{}", self.query.join("&")) })
    }
}
