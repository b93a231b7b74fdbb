use axum::http::Extensions;
use std::net::SocketAddr;

/// The address of the client. Every request carries it as an extension.
#[derive(Debug, Clone, Copy)]
pub struct ClientAddress(pub SocketAddr);

impl ClientAddress {
    pub fn of(extensions: &Extensions) -> SocketAddr {
        extensions.get::<Self>().expect("the service adds it to each request").0
    }
}
