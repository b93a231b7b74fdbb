//! `leveret serve`: the engine and its sockets on this thread; the journal, the store and HTTP each on one beside it.

mod clock;
mod inbox;
mod reactor;
mod sockets;
mod storage;

pub use inbox::EngineHandle;

use crate::node::{Listener, Node, Peer};
use anyhow::{Context, Result};
use axum::extract::{ConnectInfo, Request};
use clock::Clock;
use inbox::Event;
use leveret_engine::{Config, Engine};
use leveret_store::Tuning;
use leveret_store::disk::OsDisk;
use socket2::{Domain, Socket, Type};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::{io, thread};
use tokio::signal::unix::{SignalKind, signal};

/// After a restart every client reconnects at once. The kernel may cap this.
const BACKLOG: i32 = 4096;

#[derive(clap::Args)]
pub struct Options {
    /// Where messages and topology are kept; created if missing
    #[arg(long, value_name = "DIR", default_value = "leveret-data")]
    data_dir: PathBuf,
    /// Where AMQP 0-9-1 clients connect
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:5672")]
    amqp_listen: String,
    /// Where HTTP is served
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:15672")]
    http_listen: String,
}

pub fn run(options: Options) -> Result<()> {
    // A log that cannot be written, as on a full disk, is no reason to stop.
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).log_internal_errors(false).init();
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files, which caps the connections: {error}");
    }
    let disk = OsDisk::lock(&options.data_dir)?;
    let (journal, store) = leveret_store::open(Arc::new(disk), Tuning::default(), getrandom::u64()?)?;
    let (clock, mut seed) = (Clock::start(), [0; 32]);
    getrandom::fill(&mut seed)?;
    let engine = Engine::new(Config::default(), &store, clock.now(), seed);
    let engine = engine.with_context(|| options.data_dir.display().to_string())?;

    let amqp =
        listen(&options.amqp_listen).with_context(|| format!("cannot listen for AMQP on {}", options.amqp_listen))?;
    let http =
        listen(&options.http_listen).with_context(|| format!("cannot listen for HTTP on {}", options.http_listen))?;
    let (amqp_address, http_address) = (amqp.local_addr()?, http.local_addr()?);
    let poll = mio::Poll::new()?;
    let (handle, inbox) = inbox::channel(poll.registry())?;
    let storage = storage::Storage::start(journal, store, handle.clone())?;
    let listeners = [("amqp", amqp_address), ("http", http_address)];
    let node = Node {
        name: "leveret@localhost".into(),
        started: std::time::Instant::now(),
        data_dir: std::path::absolute(&options.data_dir)?,
        config_file: None,
        listeners: listeners.map(|(protocol, address)| Listener { protocol, address }).into(),
        free_disk: Default::default(),
        memory: Default::default(),
    };
    start_side_thread(http, handle, node)?;

    tracing::info!(
        "Leveret {} keeps its data in {}",
        env!("CARGO_PKG_VERSION"),
        std::path::absolute(options.data_dir)?.display()
    );
    tracing::info!("connect to amqp://guest:guest@{amqp_address}/ (guest may log in from this machine only)");
    tracing::info!("health check at http://{http_address}/health");
    reactor::Reactor::new(engine, clock, poll, amqp, inbox, storage)?.run()?;
    tracing::info!("stopped");
    Ok(())
}

fn listen(address: &str) -> io::Result<TcpListener> {
    // `localhost` names both families, and clients that were given an address mostly use 127.0.0.1.
    let address = address.to_socket_addrs()?.min_by_key(|address| address.is_ipv6()).ok_or(io::ErrorKind::NotFound)?;
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Serves HTTP and waits for signals. The handlers are in place when this returns.
fn start_side_thread(http: TcpListener, engine: EngineHandle, node: Node) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let context = runtime.enter();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, engine) = (signal(kind)?, engine.clone());
        runtime.spawn(async move {
            signals.recv().await;
            engine.send(Event::Stop);
        });
    }
    let name_peer = async |ConnectInfo(peer): ConnectInfo<SocketAddr>, mut request: Request| {
        request.extensions_mut().insert(Peer(peer));
        request
    };
    let router = crate::http::router(engine, node.into())?.layer(axum::middleware::map_request(name_peer));
    let service = router.into_make_service_with_connect_info::<SocketAddr>();
    let server = axum::serve(tokio::net::TcpListener::from_std(http)?, service);
    drop(context);
    thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(server.into_future()))?;
    Ok(())
}
