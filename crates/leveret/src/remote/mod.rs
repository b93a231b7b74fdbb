//! A blocking client of the management API, for every command that talks to a running broker.
//!
//! Such a command flattens [`Connection`] into its options, opens a [`Client`], and ends with its [`Failure`].

mod failure;
mod token;

pub use failure::{Exit, Failure, Refused, Result};
pub use ureq::http::Method;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value as Json;
use std::env;
use std::io::Read;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use ureq::http::{Request, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// Routes of the API that stand where a name could. With a letter escaped, such a name is not taken for the route.
const ROUTE_WORDS: [&str; 3] = ["detailed", "without-permissions", "bulk-delete"];
const URL_DEFAULT: &str = "http://127.0.0.1:15672";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub const TIMEOUT_SECONDS_DEFAULT: u32 = 60;

/// Where the broker is, and how to log in.
#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The broker's HTTP API, as http[s]://[USER:PASSWORD@]HOST:PORT; on its own machine it needs no password
    #[arg(long, global = true, env = "LEVERET_URL", hide_env_values = true, default_value = URL_DEFAULT)]
    url: String,
    /// Trust the certificates in this PEM file for https, in place of the public authorities
    #[arg(long, global = true, env = "LEVERET_CACERT", value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// How long to wait for each reply [default: 60; 300 to await; a day to replay, discard, move or back up]
    #[arg(short, long, global = true, value_name = "SECONDS")]
    pub timeout: Option<u32>,
}

pub struct Client {
    agent: ureq::Agent,
    /// The URL without its user and password.
    base: String,
    host: String,
    authorization: Option<String>,
    timeout_seconds: u32,
}

impl Connection {
    /// The options with which another command in the same shell reaches the same broker. They hold no password.
    pub fn options_to_repeat(&self) -> Vec<(&'static str, String)> {
        let mut options = Vec::new();
        if self.url != env::var("LEVERET_URL").as_deref().unwrap_or(URL_DEFAULT) {
            let parts = self.url.split_once("://").zip(self.url.rsplit_once('@'));
            let masked = parts.map(|((scheme, _), (_, address))| format!("{scheme}://USER:PASSWORD@{address}"));
            options.push(("--url", masked.unwrap_or(self.url.clone())));
        }
        let cacert = self.cacert.as_ref().filter(|&path| env::var_os("LEVERET_CACERT").is_none_or(|it| it != *path));
        options.extend(cacert.map(|path| ("--cacert", path.display().to_string())));
        options
    }

    pub fn open(&self) -> Result<Client> {
        // The URL may hold a password, so no message quotes it.
        let invalid = || Exit::Usage.because("the URL must be of the form http[s]://[USER:PASSWORD@]HOST:PORT");
        let (scheme, rest) = self.url.trim().split_once("://").ok_or_else(invalid)?;
        let (login, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let base = format!("{scheme}://{}", address.trim_end_matches('/').trim_end_matches("/api"));
        let uri: Uri = base.parse().map_err(|_| invalid())?;
        let default_port = match uri.scheme_str() {
            Some("http") => 80,
            Some("https") => 443,
            _ => return Err(invalid()),
        };
        let host = uri.host().ok_or_else(invalid)?.trim_matches(['[', ']']);
        let is_local = is_loopback(host);

        let timeout_seconds = self.timeout.unwrap_or(TIMEOUT_SECONDS_DEFAULT);
        let mut config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("leveret/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(Duration::from_secs(timeout_seconds.into())));
        if is_local {
            config = config.proxy(None);
        }
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
            .root_certs(self.cacert.as_deref().map_or(Ok(RootCerts::WebPki), read_certificates)?);
        let agent = config.tls_config(tls.build()).build().into();
        let mut client = Client { agent, base, host: host.into(), authorization: None, timeout_seconds };
        client.authorization = Some(match login.split_once(':') {
            Some((user, password)) => {
                let [user, password] = [user, password].map(|part| percent_decode_str(part).collect::<Vec<_>>());
                basic(&user, &password)
            }
            None if is_local => format!("Bearer {}", client.local_token(uri.port_u16().unwrap_or(default_port))?),
            None => return Err(needs_password(format!("{} is another machine", client.base))),
        });
        Ok(client)
    }
}

/// A path is given as the segments after `/api`, which may hold any text.
impl Client {
    pub fn get(&self, path: &[&str]) -> Result<Json> {
        self.call(Method::GET, path, &[], None)
    }

    pub fn list(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Vec<Json>> {
        match self.call(Method::GET, path, query, None)? {
            Json::Array(items) => Ok(items),
            _ => Err(self.not_an_api()),
        }
    }

    pub fn put(&self, path: &[&str], body: Json) -> Result {
        self.call(Method::PUT, path, &[], Some(body)).map(drop)
    }

    pub fn delete(&self, path: &[&str]) -> Result {
        self.call(Method::DELETE, path, &[], None).map(drop)
    }

    /// An empty reply is `null`.
    pub fn call(&self, method: Method, path: &[&str], query: &[(&str, &str)], body: Option<Json>) -> Result<Json> {
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        self.decode(&self.send(method, path, query, &[], body.as_bytes())?)
    }

    pub fn decode(&self, reply: &[u8]) -> Result<Json> {
        if reply.is_empty() { Ok(Json::Null) } else { serde_json::from_slice(reply).map_err(|_| self.not_an_api()) }
    }

    pub fn send(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        headers: &[(&str, &[u8])],
        body: &[u8],
    ) -> Result<Vec<u8>> {
        self.read(self.request(method, path, query, headers, body)?)
    }

    /// A reply of any length, to be read as it comes.
    pub fn download(&self, path: &[&str]) -> Result<impl Read + use<>> {
        self.request(Method::GET, path, &[], &[], &[]).map(ureq::Body::into_reader)
    }

    fn read(&self, body: ureq::Body) -> Result<Vec<u8>> {
        let mut reply = Vec::new();
        body.into_reader().read_to_end(&mut reply).map_err(|error| self.unreachable(error.into()))?;
        Ok(reply)
    }

    fn request(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        headers: &[(&str, &[u8])],
        body: &[u8],
    ) -> Result<ureq::Body> {
        // It would make this a request about the whole collection.
        if path.contains(&"") {
            return Err(Exit::Usage.because("a name cannot be empty"));
        }
        let escape = |text| utf8_percent_encode(text, ESCAPED);
        let mut url = format!("{}/api", self.base);
        url.extend(path.iter().map(|segment| match ROUTE_WORDS.contains(segment) {
            true => format!("/%{:02X}{}", segment.as_bytes()[0], &segment[1..]),
            false => format!("/{}", escape(segment)),
        }));
        for (index, (name, value)) in query.iter().enumerate() {
            url += &format!("{}{name}={}", if index == 0 { '?' } else { '&' }, escape(value));
        }
        let mut request = Request::builder().method(method).uri(url).header("content-type", "application/json");
        let authorization = self.authorization.iter().map(|value| ("authorization", value.as_bytes()));
        for (name, value) in authorization.chain(headers.iter().copied()) {
            request = request.header(name, value);
        }
        let request = request.body(body).map_err(|error| Exit::Usage.because(format!("cannot send that: {error}")))?;
        let response = self.agent.run(request).map_err(|error| self.unreachable(error))?;
        let (status, reply) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(reply);
        }
        let reply: Json = serde_json::from_slice(&self.read(reply)?).unwrap_or_default();
        let cause = reply["detail"].as_str().or(reply["reason"].as_str());
        let message = cause.map_or_else(|| format!("{} answered {status}", self.base), Into::into);
        let exit = if matches!(status.as_u16(), 401 | 403) { Exit::NoPermission } else { Exit::Unavailable };
        Err(Failure { exit, message, status: Some(status.as_u16()) })
    }

    pub fn base(&self) -> &str {
        &self.base
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// The same broker, as another user.
    pub fn as_user(&self, user: &str, password: &str) -> Self {
        let authorization = Some(basic(user.as_bytes(), password.as_bytes()));
        Self { agent: self.agent.clone(), base: self.base.clone(), host: self.host.clone(), authorization, ..*self }
    }

    fn local_token(&self, port: u16) -> Result<String> {
        let reply = match self.get(&["ctl-token-file"]) {
            Err(Failure { status: Some(400..=499), .. }) => Json::Null,
            reply => reply?,
        };
        let path = reply["path"].as_str().ok_or_else(|| needs_password(format!("{} offers no token", self.base)))?;
        token::read(path.as_ref(), port)
            .map_err(|cause| needs_password(format!("cannot use the broker's token in {path}: {cause}")))
    }

    fn unreachable(&self, error: ureq::Error) -> Failure {
        let base = &self.base;
        match error {
            ureq::Error::Timeout(_) => {
                Exit::Timeout.because(format!("{base} did not answer within {} seconds", self.timeout_seconds))
            }
            ureq::Error::Io(cause) => Exit::Unavailable.because(format!("cannot reach the broker at {base}: {cause}")),
            cause => Exit::Unavailable.because(format!("cannot reach the broker at {base}: {cause}")),
        }
    }

    fn not_an_api(&self) -> Failure {
        Exit::Unavailable.because(format!("{} does not answer as a management API does", self.base))
    }
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn basic(user: &[u8], password: &[u8]) -> String {
    format!("Basic {}", BASE64_STANDARD.encode([user, b":", password].concat()))
}

fn needs_password(cause: String) -> Failure {
    Exit::NoPermission.because(format!("{cause}. Give USER:PASSWORD@ in --url or LEVERET_URL."))
}

fn read_certificates(path: &Path) -> Result<RootCerts> {
    let unusable = |cause: String| Exit::Usage.because(format!("cannot use {}: {cause}", path.display()));
    let pem = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
    let mut certificates = Vec::new();
    for item in ureq::tls::parse_pem(&pem) {
        if let PemItem::Certificate(certificate) = item.map_err(|error| unusable(error.to_string()))? {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() { Err(unusable("it holds no certificate".into())) } else { Ok(certificates.into()) }
}
