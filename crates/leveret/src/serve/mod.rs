//! `leveret serve`: the engine and its sockets on this thread; the journal, the store and the rest on others.

mod clock;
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

pub use inbox::EngineHandle;

use crate::config::{self, Limit, Loaded, Options, Settings};
use crate::logging;
use crate::node::{Gauge, Node};
use anyhow::{Context, Result, anyhow};
use clock::Clock;
use leveret_engine::{Config, Engine};
use leveret_store::disk::OsDisk;
use leveret_store::{Store, Tuning};
use listeners::{Listener, Service};
use std::io::{self, Write};
use std::path::{self, PathBuf};
use std::sync::Arc;
use std::time::Instant;
use std::{env, fs};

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
    let disk = OsDisk::lock(&settings.data_dir)?;
    let (journal, store) = leveret_store::open(Arc::new(disk), Tuning::default(), getrandom::u64()?)?;
    let listeners = plans.into_iter().map(|plan| plan.open(&settings.tcp)).collect::<Result<Vec<_>>>()?;
    let (node, clock) = (Arc::new(describe_node(&settings, file, &listeners)?), Clock::start());
    let engine = build_engine(&settings, &node, &store, &clock)?;

    let poll = mio::Poll::new()?;
    let (handle, inbox) = inbox::channel(poll.registry())?;
    let storage = storage::Storage::start(journal, store, handle.clone(), node.clone())?;
    let (plain, others): (Vec<_>, _) =
        listeners.into_iter().partition(|it| it.plan.service == Service::Amqp && it.plan.identity.is_none());
    side::start(&settings, others, &handle, &node)?;
    greet(&settings, &node, &engine);
    let plain = plain.into_iter().map(|listener| listener.socket).collect();
    reactor::Reactor::new(engine, clock, poll, plain, inbox, storage)?.run()?;
    tracing::info!("stopped");
    Ok(())
}

fn describe_node(settings: &Settings, config_file: Option<PathBuf>, listeners: &[Listener]) -> Result<Node> {
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_else(|_| "localhost".into());
    let name = settings.node_name.as_deref().unwrap_or("leveret");
    let memory_bytes = settings.memory_total.or_else(|| memory::total_bytes("/".as_ref())).unwrap_or(0);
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
        name: if name.contains('@') { name.into() } else { format!("{name}@{}", host.trim()) },
        started: Instant::now(),
        data_dir: path::absolute(&settings.data_dir)?,
        config_file: config_file.map(path::absolute).transpose()?,
        listeners: listeners.iter().map(Listener::describe).collect(),
        free_disk: gauge(settings.disk_limit, room::RESERVE_BYTES),
        memory: gauge(memory_limit, 0),
        sync_latency: Default::default(),
    })
}

fn build_engine(settings: &Settings, node: &Node, store: &Store, clock: &Clock) -> Result<Engine> {
    let config = Config {
        cluster_name: settings.cluster_name.as_ref().unwrap_or(&node.name).clone(),
        creates_defaults: settings.definitions.is_none(),
        anonymous_login: settings.anonymous_user.clone().map(|user| (user, settings.anonymous_password.clone())),
        ..settings.engine.clone()
    };
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)?;
    let engine = Engine::new(config, store, clock.now(), seed);
    let mut engine = engine.with_context(|| settings.data_dir.display().to_string())?;
    if let Some(path) = &settings.definitions {
        preload::import(&mut engine, path, settings.skips_unchanged_definitions)?;
    }
    if let Some(name) = settings.cluster_name.as_deref().filter(|&name| name != engine.cluster_name()) {
        engine.put_global_parameter("cluster_name", name.into()).map_err(|refusal| anyhow!(refusal.reason))?;
    }
    Ok(engine)
}

fn greet(settings: &Settings, node: &Node, engine: &Engine) {
    tracing::info!("Leveret {} keeps its data in {}", env!("CARGO_PKG_VERSION"), node.data_dir.display());
    // The only password that is ever printed is the one that everybody knows.
    let admits_guest = |is_loopback| engine.authenticate("guest", b"guest", is_loopback).is_ok();
    let (login, caveat) = match (admits_guest(true), admits_guest(false)) {
        (false, _) => ("", ""),
        (true, false) => ("guest:guest@", " (guest may log in from this machine only)"),
        (true, true) => ("guest:guest@", " (guest may log in from anywhere)"),
    };
    for crate::node::Listener { protocol, address } in &node.listeners {
        match protocol.split_once('/').unwrap_or((protocol, "")) {
            ("amqp", "") => tracing::info!("connect to amqp://{login}{address}/{caveat}"),
            ("amqp", _) => tracing::info!("connect to amqps://{login}{address}/{caveat}"),
            (scheme, "") => {
                let site = format!("{scheme}://{address}{}", settings.site.path_prefix);
                tracing::info!("console at {site}/, health check at {site}/health");
            }
            (scheme, _) => tracing::info!("metrics at {scheme}://{address}{}", settings.metrics.path),
        }
    }
    logging::flush();
}
