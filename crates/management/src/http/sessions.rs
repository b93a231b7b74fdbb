//! Sessions: a login that a cookie stands for, so that a page need not keep a password.

use axum::http::{HeaderMap, HeaderValue, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use leveret_broker::Identity;
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use subtle::ConstantTimeEq;

const SESSIONS_MAX: usize = 4096;
/// So that one user's script cannot push out everybody else.
const SESSIONS_PER_USER_MAX: usize = 64;
const LIFETIME: Duration = Duration::from_secs(8 * 3600);

/// A cookie counts only beside this header, which another origin's page cannot add. `SameSite` alone would admit
/// pages on sibling domains and on other ports.
pub const SCRIPT_HEADER: &str = "x-requested-with";
/// The value that the console gives that header.
pub const CONSOLE: &str = "leveret-console";

pub type SessionKey = [u8; 32];

pub struct CookieSessions {
    lifetime: Duration,
    /// Oldest first.
    open: VecDeque<CookieSession>,
}

struct CookieSession {
    secret: SessionKey,
    identity: Identity,
    since: Instant,
}

impl CookieSessions {
    pub fn new(lifetime: Option<Duration>) -> Self {
        Self { lifetime: lifetime.unwrap_or(LIFETIME), open: VecDeque::new() }
    }

    fn begin(&mut self, secret: SessionKey, identity: Identity, now: Instant) {
        let own: Vec<_> = (0..self.open.len()).filter(|&at| self.open[at].identity.name == identity.name).collect();
        if own.len() == SESSIONS_PER_USER_MAX {
            self.open.remove(own[0]);
        } else if self.open.len() == SESSIONS_MAX {
            self.open.pop_front();
        }
        self.open.push_back(CookieSession { secret, identity, since: now });
    }

    fn find(&mut self, secret: &SessionKey, now: Instant) -> Option<Identity> {
        self.open.retain(|session| now - session.since < self.lifetime);
        self.open.iter().find(|session| session.secret.ct_eq(secret).into()).map(|session| session.identity.clone())
    }

    /// Who logged in for the cookie of this request. Only the engine knows whether that login is still valid.
    pub fn identify(&mut self, request: &HeaderMap) -> Option<Identity> {
        self.find(&offered_secret(request)?, Instant::now())
    }

    /// Starts a session in place of the request's own, if it has one. Returns the value for `Set-Cookie`.
    pub fn start(&mut self, request: &HeaderMap, secret: SessionKey, identity: Identity) -> HeaderValue {
        self.end(request);
        self.begin(secret, identity, Instant::now());
        set_cookie(request, &BASE64_URL_SAFE_NO_PAD.encode(secret))
    }

    /// Ends the request's session. Returns the value for `Set-Cookie` that removes its cookie.
    pub fn end(&mut self, request: &HeaderMap) -> HeaderValue {
        if let Some(secret) = offered_secret(request) {
            self.open.retain(|session| !bool::from(session.secret.ct_eq(&secret)));
        }
        set_cookie(request, "; Max-Age=0")
    }
}

/// Cookies know no ports, so two brokers on one host would otherwise overwrite each other's.
fn cookie_name(request: &HeaderMap) -> String {
    let host = request.get(header::HOST).and_then(|value| value.to_str().ok());
    let port = host.and_then(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
    port.map_or("leveret_session".into(), |port| format!("leveret_session_{port}"))
}

fn offered_secret(request: &HeaderMap) -> Option<SessionKey> {
    let prefix = format!("{}=", cookie_name(request));
    // Other programs on this host may have set cookies that are not ASCII.
    let mut cookies = request.get_all(header::COOKIE).iter().flat_map(|it| it.as_bytes().split(|&byte| byte == b';'));
    let value = cookies.find_map(|cookie| cookie.trim_ascii().strip_prefix(prefix.as_bytes()))?;
    BASE64_URL_SAFE_NO_PAD.decode(value).ok()?.try_into().ok()
}

/// The cookie has no `Path`, so a browser keeps it for the API's folder, behind whatever prefix or proxy.
fn set_cookie(request: &HeaderMap, value: &str) -> HeaderValue {
    let is_secure = request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let (name, secure) = (cookie_name(request), if is_secure { "; Secure" } else { "" });
    let cookie = HeaderValue::try_from(format!("{name}={value}; HttpOnly; SameSite=Strict{secure}"));
    cookie.expect("it is printable ASCII")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(number: usize) -> SessionKey {
        let mut secret = SessionKey::default();
        secret[..size_of::<usize>()].copy_from_slice(&number.to_le_bytes());
        secret
    }

    fn user(name: impl ToString) -> Identity {
        Identity { name: name.to_string(), id: leveret_store::DefinitionId(1), password: Default::default() }
    }

    #[test]
    fn a_session_ends_at_its_age_however_much_it_is_used() {
        let (mut sessions, start) = (CookieSessions::new(None), Instant::now());
        sessions.begin(secret(1), user("ann"), start);
        assert!(sessions.find(&secret(1), start + LIFETIME - Duration::from_secs(1)).is_some());
        assert!(sessions.find(&secret(1), start + LIFETIME).is_none());
    }

    #[test]
    fn one_user_pushes_out_only_their_own_sessions_and_all_users_are_bounded() {
        let (mut sessions, now) = (CookieSessions::new(None), Instant::now());
        sessions.begin(secret(0), user("ann"), now);
        (1..=2 * SESSIONS_MAX).for_each(|number| sessions.begin(secret(number), user("bob"), now));
        assert_eq!(sessions.open.len(), 1 + SESSIONS_PER_USER_MAX);
        assert!(sessions.find(&secret(0), now).is_some() && sessions.find(&secret(1), now).is_none());

        (1..=SESSIONS_MAX).for_each(|number| sessions.begin(secret(number), user(number), now));
        assert_eq!(sessions.open.len(), SESSIONS_MAX);
        assert!(sessions.find(&secret(0), now).is_none());
    }
}
