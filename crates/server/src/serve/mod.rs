//! `leveret serve`: the engine and its sockets on this thread; the journal, the store and the rest on others.

mod accept;
mod check;
mod clock;
mod cluster;
mod describe;
mod descriptors;
mod greeting;
mod inbox;
mod linger;
mod listeners;
mod memory;
mod proxied;
mod reactor;
mod room;
mod session;
mod side;
mod sockets;
mod storage;

pub use cluster::{Client, Front, Names, Passage, Route, Vitals, leave as leave_cluster, role};
pub use inbox::EngineHandle;
pub use storage::Snapshots;

use crate::config::{self, Loaded, Options, Settings};
use crate::logging;
use crate::management::Management;
use crate::node::Node;
use anyhow::{Context, Result, anyhow};
use clock::Clock;
use describe::{describe_node, total_memory};
use greeting::{greet, greeting};
use inbox::Event;
use leveret_engine::{Config, Engine};
use leveret_store::disk::OsDisk;
use leveret_store::{Journal, Store, Tuning};
use listeners::{Listener, Service};
use reactor::{Inlet, Reactor};
use side::Side;
use std::io::{self, Write};
use std::sync::Arc;
use std::{env, future};
use storage::Storage;
use tracing::level_filters::LevelFilter;

/// Of the memory, one client's transaction or unfinished messages may take one part in this many. They are held twice
/// for a moment, and must leave room for everything else.
const CLIENT_MEMORY_SHARE: u64 = 4;
/// A transaction is one entry of a cluster's log, which the leader copies for each member while its lease runs.
const CLUSTER_TRANSACTION_BYTES: u64 = 32 << 20;

pub fn run(options: &Options, management: &dyn Management) -> Result<()> {
    let Loaded { settings, file, warnings, summary } = config::load(options, &|name| env::var(name).ok())?;
    let console = config::Log { default_level: Some(LevelFilter::WARN), ..Default::default() };
    logging::start(if options.check { &console } else { &settings.log })?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let plans = listeners::plan(&settings)?;
    if options.check {
        check::rehearse(&settings, management, &plans)?;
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
        cluster::run(&settings, management, &node, listeners, folder)?;
    } else {
        let (journal, store) = leveret_store::open(disk, Tuning::default(), getrandom::u64()?)?;
        let (node, listeners) = open_ports()?;
        run_alone(&settings, management, &node, listeners, journal, store)?;
    }
    tracing::info!("stopped");
    Ok(())
}

fn run_alone(
    settings: &Settings,
    management: &dyn Management,
    node: &Arc<Node>,
    mut listeners: Vec<Listener>,
    journal: Journal,
    store: Store,
) -> Result<()> {
    let (clock, inlet) = (Clock::start(), Inlet::new()?);
    let mut engine = build_engine(settings, &node.name, &store, &clock)?;
    apply_settings(&mut engine, settings, management)?;
    let storage = Storage::start(journal, store, inlet.handle.clone(), node.clone())?;
    let side = Side::start(settings, &listeners, node)?;
    let is_plain = |it: &mut Listener| it.plan.service == Service::Amqp && it.plan.identity.is_none();
    let plain = listeners.extract_if(.., |it| is_plain(it) && !settings.is_proxied);
    let (plain, handle) = (plain.map(|listener| listener.socket).collect(), inlet.handle.clone());
    let greeting = greeting(settings, node, Some(&engine));
    let reactor = Reactor::new(engine, inlet, plain, node, &clock, &storage)?;
    let http = management.start_http(settings, node, None, &side.http)?;
    http.attach(handle.clone());
    side.serve_web(&mut listeners, &http)?;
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

fn memory_share(settings: &Settings) -> Option<u64> {
    total_memory(settings).map(|bytes| bytes / CLIENT_MEMORY_SHARE)
}

fn usual_transaction_bytes(settings: &Settings) -> u64 {
    let in_cluster = settings.cluster.listen.is_some().then_some(CLUSTER_TRANSACTION_BYTES);
    memory_share(settings).into_iter().chain(in_cluster).fold(settings.engine.transaction_bytes_max, u64::min)
}

fn build_engine(settings: &Settings, usual_name: &str, store: &Store, clock: &Clock) -> Result<Engine> {
    let usual_unfinished = settings.engine.unfinished_bytes_max;
    let config = Config {
        cluster_name: settings.cluster_name.as_deref().unwrap_or(usual_name).into(),
        creates_defaults: settings.definitions.is_none(),
        anonymous_login: settings.anonymous_user.clone().map(|user| (user, settings.anonymous_password.clone())),
        transaction_bytes_max: settings.transaction_bytes_max.unwrap_or_else(|| usual_transaction_bytes(settings)),
        unfinished_bytes_max: memory_share(settings).map_or(usual_unfinished, |share| share.min(usual_unfinished)),
        ..settings.engine.clone()
    };
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)?;
    Engine::new(config, store, clock.now(), seed).with_context(|| settings.data_dir.display().to_string())
}

/// Makes the changes that the configuration asks for at each start.
fn apply_settings(engine: &mut Engine, settings: &Settings, management: &dyn Management) -> Result<()> {
    if let Some(path) = &settings.definitions {
        management.import_definitions(engine, path, settings.skips_unchanged_definitions)?;
    }
    if let Some(name) = settings.cluster_name.as_deref().filter(|&name| name != engine.cluster_name()) {
        engine.put_global_parameter("cluster_name", name.into()).map_err(|refusal| anyhow!(refusal.reason))?;
    }
    Ok(())
}
