//! Whether a request was made on the broker's own machine, and not only passed on by a program there.

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Request, Version, header};
use std::net::{IpAddr, SocketAddr};

/// The beginnings of the names of headers that proxies and tunnels add.
const PROXY_HEADERS: [&str; 12] = [
    "forwarded",
    "via",
    "x-forwarded",
    "x-real-ip",
    "x-original-",
    "x-client-ip",
    "x-cluster-client-ip",
    "x-envoy-",
    "client-ip",
    "true-client-ip",
    "cf-connecting-ip",
    "cdn-loop",
];

/// A plain `proxy_pass` of nginx adds no header, and names the broker as the host. Only its HTTP/1.0 gives it away.
/// This adds a `Via` header to such a request, so that the fact survives being forwarded to a cluster's leader.
pub fn mark_old_protocol<B>(request: &mut Request<B>) {
    if request.version() < Version::HTTP_11 {
        request.headers_mut().append(header::VIA, HeaderValue::from_static("1.0 unknown"));
    }
}

/// Why a request does not count as local. `None` if it does.
pub fn remoteness(headers: &HeaderMap, peer: SocketAddr) -> Option<&'static str> {
    if !peer.ip().to_canonical().is_loopback() {
        Some("it comes from another machine")
    } else if headers.keys().any(|name| PROXY_HEADERS.iter().any(|start| name.as_str().starts_with(start))) {
        Some("it has a proxy's header, or is in HTTP/1.0 as a proxy's may be")
    } else if !names_loopback(headers) {
        Some("its Host header is not localhost or a loopback address")
    } else {
        None
    }
}

/// Any other `Host` means a proxy, or a web page that has had its own name resolve to this machine.
fn names_loopback(headers: &HeaderMap) -> bool {
    headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok()).is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']).trim_end_matches('.');
        match host.parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
            Err(_) => host.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost")),
        }
    })
}
