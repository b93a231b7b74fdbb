//! Logging in once, for a cookie, so that a page need not keep a password.

use super::{Error, Reply, Routes, Session, done};
use axum::http::{HeaderMap, HeaderValue, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use leveret_engine::admin::Identity;
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use subtle::ConstantTimeEq;
use utoipa_axum::routes;

const LOGINS_MAX: usize = 4096;
/// So that one user's script cannot push out everybody else.
const LOGINS_EACH_MAX: usize = 64;
const LIFETIME: Duration = Duration::from_secs(8 * 3600);

/// A cookie counts only beside this header, which another origin's page cannot add. `SameSite` alone would admit
/// pages on sibling domains and on other ports.
pub const SCRIPT_HEADER: &str = "x-requested-with";
/// The console's value for it.
pub const CONSOLE: &str = "leveret-console";

type Secret = [u8; 32];

/// Oldest first.
pub struct Logins {
    lifetime: Duration,
    open: VecDeque<Login>,
}

struct Login {
    secret: Secret,
    identity: Identity,
    since: Instant,
}

impl Logins {
    pub fn new(lifetime: Option<Duration>) -> Self {
        Self { lifetime: lifetime.unwrap_or(LIFETIME), open: VecDeque::new() }
    }

    fn begin(&mut self, secret: Secret, identity: Identity, now: Instant) {
        let own: Vec<_> = (0..self.open.len()).filter(|&at| self.open[at].identity.name == identity.name).collect();
        if own.len() == LOGINS_EACH_MAX {
            self.open.remove(own[0]);
        } else if self.open.len() == LOGINS_MAX {
            self.open.pop_front();
        }
        self.open.push_back(Login { secret, identity, since: now });
    }

    fn find(&mut self, secret: &Secret, now: Instant) -> Option<Identity> {
        self.open.retain(|login| now - login.since < self.lifetime);
        self.open.iter().find(|login| login.secret.ct_eq(secret).into()).map(|login| login.identity.clone())
    }

    /// Who logged in for the cookie of this request. The engine knows whether that still holds.
    pub fn identify(&mut self, request: &HeaderMap) -> Option<Identity> {
        self.find(&offered_secret(request)?, Instant::now())
    }

    pub fn end(&mut self, request: &HeaderMap) {
        if let Some(secret) = offered_secret(request) {
            self.open.retain(|login| !bool::from(login.secret.ct_eq(&secret)));
        }
    }
}

/// Cookies know no ports, so two brokers on one host would otherwise overwrite each other's.
fn cookie_name(request: &HeaderMap) -> String {
    let host = request.get(header::HOST).and_then(|value| value.to_str().ok());
    let port = host.and_then(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
    port.map_or("leveret_session".into(), |port| format!("leveret_session_{port}"))
}

fn offered_secret(request: &HeaderMap) -> Option<Secret> {
    let prefix = format!("{}=", cookie_name(request));
    // Other programs on this host may have set cookies that are not ASCII.
    let mut cookies = request.get_all(header::COOKIE).iter().flat_map(|it| it.as_bytes().split(|&byte| byte == b';'));
    let value = cookies.find_map(|cookie| cookie.trim_ascii().strip_prefix(prefix.as_bytes()))?;
    BASE64_URL_SAFE_NO_PAD.decode(value).ok()?.try_into().ok()
}

/// With no `Path`, a browser takes the API's own, under whatever prefix or proxy it sees.
fn with_cookie(request: &HeaderMap, value: &str) -> Reply {
    let is_secure = request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let (name, secure) = (cookie_name(request), if is_secure { "; Secure" } else { "" });
    let cookie = HeaderValue::try_from(format!("{name}={value}; HttpOnly; SameSite=Strict{secure}"));
    let mut reply = done(());
    reply.headers_mut().insert(header::SET_COOKIE, cookie.expect("it is printable ASCII"));
    Ok(reply)
}

pub fn routes() -> Routes {
    Routes::new().routes(routes!(log_in, log_out))
}

/// Trade a password for a cookie, which counts in requests that have the header `X-Requested-With`
#[utoipa::path(post, path = "/api/session", responses((status = 204, description = "`Set-Cookie` has the session")))]
async fn log_in(session: Session, request: HeaderMap) -> Reply {
    let identity = session.by_password.clone().ok_or_else(|| Error::not_authorised("a session needs a password"))?;
    let mut secret = Secret::default();
    getrandom::fill(&mut secret).map_err(|error| Error::unavailable(format!("no random numbers: {error}")))?;
    let mut logins = session.app.logins();
    logins.end(&request);
    logins.begin(secret, identity, Instant::now());
    session.log_change();
    with_cookie(&request, &BASE64_URL_SAFE_NO_PAD.encode(secret))
}

/// End the session of this request's cookie
#[utoipa::path(delete, path = "/api/session")]
async fn log_out(session: Session, request: HeaderMap) -> Reply {
    session.app.logins().end(&request);
    session.log_change();
    with_cookie(&request, "; Max-Age=0")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(number: usize) -> Secret {
        let mut secret = Secret::default();
        secret[..size_of::<usize>()].copy_from_slice(&number.to_le_bytes());
        secret
    }

    fn user(name: impl ToString) -> Identity {
        Identity { name: name.to_string(), id: leveret_store::DefinitionId(1), password: Default::default() }
    }

    #[test]
    fn a_session_ends_at_its_age_however_much_it_is_used() {
        let (mut logins, start) = (Logins::new(None), Instant::now());
        logins.begin(secret(1), user("ann"), start);
        assert!(logins.find(&secret(1), start + LIFETIME - Duration::from_secs(1)).is_some());
        assert!(logins.find(&secret(1), start + LIFETIME).is_none());
    }

    #[test]
    fn one_user_pushes_out_only_their_own_sessions_and_all_users_are_bounded() {
        let (mut logins, now) = (Logins::new(None), Instant::now());
        logins.begin(secret(0), user("ann"), now);
        (1..=2 * LOGINS_MAX).for_each(|number| logins.begin(secret(number), user("bob"), now));
        assert_eq!(logins.open.len(), 1 + LOGINS_EACH_MAX);
        assert!(logins.find(&secret(0), now).is_some() && logins.find(&secret(1), now).is_none());

        (1..=LOGINS_MAX).for_each(|number| logins.begin(secret(number), user(number), now));
        assert_eq!(logins.open.len(), LOGINS_MAX);
        assert!(logins.find(&secret(0), now).is_none());
    }
}
