//! The ways to log in besides a password in each request: a session's cookie, and the token of `leveret ctl`.

use crate::http::{App, ClientAddress, Error, Operation, Reply, Requester, SessionKey, document, done, origin};
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use leveret_api::TokenLocation;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::post("/api/session", log_in)
            .summary("Trade a password for a cookie, which counts in requests that have the header `X-Requested-With`")
            .ends_with(204, "`Set-Cookie` has the session"),
        Operation::delete("/api/session", log_out).summary("End the session of this request's cookie"),
        Operation::get("/api/ctl-token-file", locate_token)
            .summary("Where the token for `leveret ctl` is. Needs no login, and answers only the broker's own machine")
            .without_login()
            .answers::<TokenLocation>(),
    ]
}

async fn log_in(requester: Requester, request: HeaderMap) -> Reply {
    let identity = requester.by_password.clone().ok_or_else(|| Error::not_authorised("a session needs a password"))?;
    let mut secret = SessionKey::default();
    getrandom::fill(&mut secret).map_err(|error| Error::unavailable(format!("no random numbers: {error}")))?;
    let cookie = requester.app.sessions().start(&request, secret, identity);
    requester.log_change();
    Ok(([(header::SET_COOKIE, cookie)], done(())).into_response())
}

async fn log_out(requester: Requester, request: HeaderMap) -> Reply {
    let cookie = requester.app.sessions().end(&request);
    requester.log_change();
    Ok(([(header::SET_COOKIE, cookie)], done(())).into_response())
}

async fn locate_token(State(app): State<App>, parts: Parts) -> Reply {
    if let Some(why) = origin::remoteness(&parts.headers, ClientAddress::of(&parts.extensions)) {
        return Err(
            Error::new(StatusCode::FORBIDDEN, "forbidden", "only the broker's own machine may ask this").because(why)
        );
    }
    Ok(document(TokenLocation { path: app.token.path.to_string_lossy().into() }))
}
