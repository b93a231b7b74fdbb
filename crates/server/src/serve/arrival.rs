use super::tls_session::TlsSession;
use leveret_amqp091::Resumption;
use leveret_session::{Endpoints, Insider, Tls};

/// A client that another thread has accepted, or that another engine has given up.
pub struct Arrival {
    pub stream: std::net::TcpStream,
    /// Present if `stream` is encrypted.
    pub session: Option<TlsSession>,
    /// The ends of the client's own connection, which may be to another node of the cluster.
    pub endpoints: Endpoints,
    /// What the client's own TLS handshake said of it.
    pub tls: Option<Tls>,
    pub insider: Option<Insider>,
    pub resumption: Option<Box<Resumption>>,
}

/// A client that a discarded engine has given up.
pub struct Suspended {
    pub arrival: Arrival,
    /// What was read from its socket, and not handled.
    pub input: Vec<u8>,
}
