//! `leveret serve`: the engine and its sockets on this thread; the journal, the store and the rest on others.

mod accept;
mod clock;
mod cluster;
mod descriptors;
mod inbox;
mod listeners;
mod memory;
mod preload;
mod reactor;
mod room;
mod session;
mod side;
mod site;
mod sockets;
mod storage;

pub use cluster::{Names, Vitals, leave as leave_cluster, role};
pub use inbox::EngineHandle;
pub use storage::Snapshots;

use crate::config::{self, Limit, Loaded, Options, Settings};
use crate::node::{Gauge, Node};
use crate::{http, logging, system};
use anyhow::{Context, Result, anyhow};
use clock::Clock;
use inbox::Event;
use leveret_engine::{Config, Engine};
use leveret_store::disk::OsDisk;
use leveret_store::{Journal, Store, Tuning};
use listeners::{Listener, Service};
use reactor::{Inlet, Reactor};
use side::Side;
use std::io::{self, Write};
use std::path::{self, PathBuf};
use std::sync::Arc;
use std::time::Instant;
use std::{env, future};
use storage::Storage;

const CLUSTER_PORT: u16 = 25672;
/// A commit holds its messages twice, and must leave room for everything else.
const TRANSACTION_MEMORY_SHARE: u64 = 4;
/// A transaction is one entry of a cluster's log, which the leader copies for each member while its lease runs.
const CLUSTER_TRANSACTION_BYTES: u64 = 32 << 20;

pub fn run(options: &Options) -> Result<()> {
    let Loaded { settings, file, warnings, summary } = config::load(options, &|name| env::var(name).ok())?;
    let console = config::Log::default();
    logging::start(if options.check { &console } else { &settings.log })?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let plans = listeners::plan(&settings)?;
    if options.check {
        return Ok(summary.iter().try_for_each(|line| writeln!(io::stdout(), "{line}"))?);
    }
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files, which caps the connections: {error}");
    }
    let disk = Arc::new(OsDisk::lock(&settings.data_dir)?);
    let open_ports = || {
        let listeners = plans.into_iter().map(|plan| plan.open(&settings.tcp)).collect::<Result<Vec<_>>>()?;
        anyhow::Ok((Arc::new(describe_node(&settings, file, &listeners)?), listeners))
    };
    if settings.cluster.listen.is_some() {
        let folder = cluster::open(disk)?;
        let (node, listeners) = open_ports()?;
        cluster::run(&settings, &node, listeners, folder)?;
    } else {
        let (journal, store) = leveret_store::open(disk, Tuning::default(), getrandom::u64()?)?;
        let (node, listeners) = open_ports()?;
        run_alone(&settings, &node, listeners, journal, store)?;
    }
    tracing::info!("stopped");
    Ok(())
}

fn run_alone(
    settings: &Settings,
    node: &Arc<Node>,
    mut listeners: Vec<Listener>,
    journal: Journal,
    store: Store,
) -> Result<()> {
    let (clock, inlet) = (Clock::start(), Inlet::new()?);
    let mut engine = build_engine(settings, &node.name, &store, &clock)?;
    apply_settings(&mut engine, settings)?;
    let storage = Storage::start(journal, store, inlet.handle.clone(), node.clone())?;
    let side = Side::start(settings, &listeners, node)?;
    let plain = listeners.extract_if(.., |it| it.plan.service == Service::Amqp && it.plan.identity.is_none());
    let (plain, handle) = (plain.map(|listener| listener.socket).collect(), inlet.handle.clone());
    let greeting = greeting(settings, node, Some(&engine));
    let reactor = Reactor::new(engine, inlet, plain, node, &clock, &storage)?;
    let token = Arc::new(http::Token::issue(node)?);
    side.serve_web(&mut listeners, http::router(handle.clone(), node, token, &settings.site, &side.http))?;
    for listener in listeners {
        let handle = handle.clone();
        side.serve_amqp(listener, None, move |stream, endpoints, tls| {
            future::ready(accept::arrival(stream, endpoints, tls).map(|client| handle.send(Event::Arrival(client))))
        })?;
    }
    greet(&greeting);
    reactor.run()?;
    storage.stop();
    Ok(())
}

fn total_memory(settings: &Settings) -> Option<u64> {
    settings.memory_total.or_else(system::total_memory_bytes)
}

fn usual_transaction_bytes(settings: &Settings) -> u64 {
    let in_memory = total_memory(settings).map(|bytes| bytes / TRANSACTION_MEMORY_SHARE);
    let in_cluster = settings.cluster.listen.is_some().then_some(CLUSTER_TRANSACTION_BYTES);
    in_memory.into_iter().chain(in_cluster).fold(settings.engine.transaction_bytes_max, u64::min)
}

fn describe_node(settings: &Settings, config_file: Option<PathBuf>, listeners: &[Listener]) -> Result<Node> {
    let host = system::host_name().unwrap_or_else(|| "localhost".into());
    // Several nodes on one machine differ by their ports.
    let port = listeners.iter().find(|it| it.plan.service == Service::Cluster).map(|it| it.address.port());
    let usual_name =
        port.filter(|&port| port != CLUSTER_PORT).map_or("leveret".into(), |port| format!("leveret-{port}"));
    let name = settings.node_name.as_deref().unwrap_or(&usual_name);
    let memory_bytes = total_memory(settings).unwrap_or(0);
    let gauge = |limit, least: u64| {
        let bytes = match limit {
            Limit::Bytes(bytes) => bytes,
            Limit::Share(share) => (memory_bytes as f64 * share) as u64,
        };
        Gauge { limit_bytes: bytes.max(least).into(), ..Gauge::default() }
    };
    // The process would be killed before it reached a higher limit.
    let memory_limit = match settings.memory_limit {
        Limit::Bytes(bytes) if (1..bytes).contains(&memory_bytes) => Limit::Share(1.0),
        limit => limit,
    };
    if let Limit::Bytes(1..room::RESERVE_BYTES) = settings.disk_limit {
        tracing::warn!("disk_free_limit is raised to the {} MiB that the store needs", room::RESERVE_BYTES >> 20);
    }
    Ok(Node {
        name: if name.contains('@') { name.into() } else { format!("{name}@{host}") },
        started: Instant::now(),
        data_dir: path::absolute(&settings.data_dir)?,
        config_file: config_file.map(path::absolute).transpose()?,
        listeners: listeners.iter().map(Listener::describe).collect(),
        free_disk: gauge(settings.disk_limit, room::RESERVE_BYTES),
        memory: gauge(memory_limit, 0),
        sync_latency: Default::default(),
        spare_disk: i64::MAX.into(),
        engine: Default::default(),
        is_stopping: Default::default(),
        cluster: Default::default(),
        snapshots: Default::default(),
        has_full_peer: Default::default(),
        has_full_journal: Default::default(),
        names: Default::default(),
    })
}

fn build_engine(settings: &Settings, usual_name: &str, store: &Store, clock: &Clock) -> Result<Engine> {
    let config = Config {
        cluster_name: settings.cluster_name.as_deref().unwrap_or(usual_name).into(),
        creates_defaults: settings.definitions.is_none(),
        anonymous_login: settings.anonymous_user.clone().map(|user| (user, settings.anonymous_password.clone())),
        transaction_bytes_max: settings.transaction_bytes_max.unwrap_or_else(|| usual_transaction_bytes(settings)),
        ..settings.engine.clone()
    };
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)?;
    Engine::new(config, store, clock.now(), seed).with_context(|| settings.data_dir.display().to_string())
}

/// Makes the changes that the configuration asks for at each start.
fn apply_settings(engine: &mut Engine, settings: &Settings) -> Result<()> {
    if let Some(path) = &settings.definitions {
        preload::import(engine, path, settings.skips_unchanged_definitions)?;
    }
    if let Some(name) = settings.cluster_name.as_deref().filter(|&name| name != engine.cluster_name()) {
        engine.put_global_parameter("cluster_name", name.into()).map_err(|refusal| anyhow!(refusal.reason))?;
    }
    Ok(())
}

fn greeting(settings: &Settings, node: &Node, engine: Option<&Engine>) -> Vec<String> {
    // The only password that is ever printed is the one that everybody knows.
    let admits_guest = |is_loopback| engine.is_some_and(|it| it.authenticate("guest", b"guest", is_loopback).is_ok());
    let (login, caveat) = match (admits_guest(true), admits_guest(false)) {
        (false, _) => ("", ""),
        (true, false) => ("guest:guest@", " (guest may log in from this machine only)"),
        (true, true) => ("guest:guest@", " (guest may log in from anywhere)"),
    };
    let ports = node.listeners.iter().map(|crate::node::Listener { protocol, address }| {
        match protocol.split_once('/').unwrap_or((protocol, "")) {
            ("amqp", "") => format!("connect to amqp://{login}{address}/{caveat}"),
            ("amqp", _) => format!("connect to amqps://{login}{address}/{caveat}"),
            ("clustering", _) => format!("listening for other nodes on {address}"),
            (scheme, "") => {
                let site = format!("{scheme}://{address}{}", settings.site.path_prefix);
                format!("console at {site}/, health check at {site}/health")
            }
            (scheme, _) => format!("metrics at {scheme}://{address}{}", settings.metrics.path),
        }
    });
    let folder = format!("Leveret {} keeps its data in {}", env!("CARGO_PKG_VERSION"), node.data_dir.display());
    [folder].into_iter().chain(ports).collect()
}

fn greet(greeting: &[String]) {
    greeting.iter().for_each(|line| tracing::info!("{line}"));
    if let Err(error) = system::report_ready() {
        tracing::warn!("cannot tell systemd that the broker is ready: {error}");
    }
    logging::flush();
}
