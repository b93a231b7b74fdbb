use std::net::SocketAddr;

/// The address of the client. Every request carries it as an extension.
#[derive(Debug, Clone, Copy)]
pub struct Peer(pub SocketAddr);
