//! Opening every port that the settings name.

use crate::config::{self, Address, Settings, TcpConfig};
use crate::node;
use crate::tls::TlsIdentity;
use anyhow::{Context, Result, ensure};
use socket2::{Domain, Socket, Type};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

/// After a restart every client reconnects at once. The kernel may cap this.
const BACKLOG: i32 = 4096;
const ACCEPT_RETRY: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Amqp,
    Management,
    Metrics,
    Cluster,
}

/// A listener that is not yet open.
pub struct Plan {
    pub service: Service,
    address: Address,
    pub identity: Option<Arc<TlsIdentity>>,
    pub header_timeout: Option<Duration>,
}

pub struct Listener {
    pub plan: Plan,
    pub socket: TcpListener,
    pub address: SocketAddr,
}

/// Lists the listeners that `settings` ask for, and loads their certificates.
pub fn plan(settings: &Settings) -> Result<Vec<Plan>> {
    let Settings { management, prometheus, .. } = settings;
    let mut plans = Vec::new();
    let mut add =
        |service, addresses: &[Address], tls: Option<(_, &config::TlsConfig)>, header_timeout| -> Result<()> {
            let identity =
                tls.filter(|_| !addresses.is_empty()).map(|(name, tls)| TlsIdentity::load(name, tls)).transpose()?;
            let plan = |address| Plan { service, address, identity: identity.clone(), header_timeout };
            plans.extend(addresses.iter().cloned().map(plan));
            Ok(())
        };
    add(Service::Amqp, &settings.amqp, None, None)?;
    add(Service::Amqp, &settings.amqp_tls, Some(("ssl_options", &settings.tls)), None)?;
    for (service, name, web, plain, secure_port) in [
        (Service::Management, "management.ssl", management, settings.http_address(), 15671),
        (Service::Metrics, "prometheus.ssl", prometheus, prometheus.plain.address(15692), 15691),
    ] {
        add(service, plain.as_slice(), None, web.plain.header_timeout)?;
        add(service, web.secure.address(secure_port).as_slice(), Some((name, &web.tls)), web.secure.header_timeout)?;
    }
    let cluster = &settings.cluster;
    let has_tls = [&cluster.tls.certificate_file, &cluster.tls.key_file, &cluster.tls.authorities_file]
        .iter()
        .any(|it| it.is_some());
    add(Service::Cluster, cluster.listen.as_slice(), has_tls.then_some(("cluster.ssl", &cluster.tls)), None)?;
    Ok(plans)
}

/// Finds what would keep `plans` from opening, short of a port that another process has.
pub fn check(plans: &[Plan]) -> Result<()> {
    let mut taken: Vec<SocketAddr> = Vec::new();
    for plan in plans {
        let address = resolve(&plan.address).with_context(|| plan.failure())?;
        let covers = |wide: &SocketAddr, other: &SocketAddr| {
            wide.ip() == other.ip() || (wide.ip().is_unspecified() && (wide.is_ipv6() || other.is_ipv4()))
        };
        let clashes = |it: &SocketAddr| it.port() == address.port() && (covers(it, &address) || covers(&address, it));
        ensure!(
            address.port() == 0 || !taken.iter().any(clashes),
            "{}: another listener has that port",
            plan.failure()
        );
        taken.push(address);
    }
    Ok(())
}

impl Plan {
    fn failure(&self) -> String {
        let name = match self.service {
            Service::Amqp => "AMQP",
            Service::Cluster => "the cluster",
            Service::Management | Service::Metrics => "HTTP",
        };
        format!("cannot listen for {name} on {}", self.address)
    }

    pub fn open(self, tcp: &TcpConfig) -> Result<Listener> {
        let tcp = if self.service == Service::Amqp { tcp } else { &TcpConfig::default() };
        let socket = listen(&self.address, tcp).with_context(|| self.failure())?;
        Ok(Listener { address: socket.local_addr()?, socket, plan: self })
    }
}

impl Listener {
    pub fn describe(&self) -> node::ListenerInfo {
        let protocol = match (self.plan.service, self.plan.identity.is_some()) {
            (Service::Amqp, false) => "amqp",
            (Service::Amqp, true) => "amqp/ssl",
            (Service::Management, false) => "http",
            (Service::Management, true) => "https",
            (Service::Metrics, false) => "http/prometheus",
            (Service::Metrics, true) => "https/prometheus",
            (Service::Cluster, false) => "clustering",
            (Service::Cluster, true) => "clustering/ssl",
        };
        node::ListenerInfo { protocol, address: self.address, identity: self.plan.identity.clone() }
    }
}

fn resolve(address: &Address) -> io::Result<SocketAddr> {
    match address {
        Address::Everywhere(port) => Ok((Ipv6Addr::UNSPECIFIED, *port).into()),
        // `localhost` names both families, and clients that were given an address mostly use 127.0.0.1.
        Address::Named(name) => {
            Ok(name.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6).ok_or(ErrorKind::NotFound)?)
        }
    }
}

fn listen(address: &Address, tcp: &TcpConfig) -> io::Result<TcpListener> {
    match (bind(resolve(address)?, tcp), address) {
        // A machine may have no IPv6.
        (Err(_), Address::Everywhere(port)) => bind((Ipv4Addr::UNSPECIFIED, *port).into(), tcp),
        (bound, _) => bound,
    }
}

/// The options are set on the listener, and accepted sockets inherit them.
fn bind(address: SocketAddr, tcp: &TcpConfig) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // Windows can listen again at once without this option, and would take it as permission to share a port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_keepalive(tcp.keepalive)?;
    tcp.send_buffer_bytes.map_or(Ok(()), |bytes| socket.set_send_buffer_size(bytes))?;
    tcp.receive_buffer_bytes.map_or(Ok(()), |bytes| socket.set_recv_buffer_size(bytes))?;
    socket.bind(&address.into())?;
    socket.listen(tcp.backlog.unwrap_or(BACKLOG))?;
    Ok(socket.into())
}

/// Undoes the mapping by which a listener for both families sees an IPv4 client as `::ffff:…`.
pub fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// How long to wait after `accept` failed, as it does when the process has no file descriptor left.
pub fn pause_after(error: &io::Error) -> Option<Duration> {
    if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::Interrupted) {
        return None;
    }
    tracing::error!("cannot accept a connection: {error}");
    Some(ACCEPT_RETRY)
}
