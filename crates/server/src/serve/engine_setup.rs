//! Making an engine from the settings and a store.

use super::clock::Clock;
use super::describe::usable_memory;
use crate::config::Settings;
use crate::engine::{Engine, PROTOCOLS};
use crate::management::Management;
use anyhow::{Context, Result, anyhow};
use leveret_broker::{Broker, BrokerConfig, MemoryShares, manage};
use leveret_session::{AmqpConfig, Sessions};
use leveret_store::Store;

/// Of the memory, one client's transaction or unfinished messages may take one part in this many. They are held twice
/// for a moment, and must leave room for everything else.
const CLIENT_MEMORY_SHARE: u64 = 4;
/// A transaction is one entry of a cluster's log, which the leader copies for each member while its lease runs.
const CLUSTER_TRANSACTION_BYTES: u64 = 32 << 20;
/// The usual cache and pipeline take at most one part in this many of the memory.
const CACHE_SHARE: u64 = 8;
const PIPELINE_SHARE: u64 = 32;

fn memory_share(settings: &Settings) -> Option<u64> {
    usable_memory(settings).map(|bytes| bytes / CLIENT_MEMORY_SHARE)
}

fn usual_transaction_bytes(settings: &Settings) -> u64 {
    let in_cluster = settings.cluster.listen.is_some().then_some(CLUSTER_TRANSACTION_BYTES);
    memory_share(settings).into_iter().chain(in_cluster).fold(settings.broker.transaction_bytes_max, u64::min)
}

/// `usual_name` is the name of the cluster, unless the settings give one.
pub fn build_engine(
    settings: &Settings,
    node_name: &str,
    usual_name: &str,
    store: &Store,
    clock: &Clock,
) -> Result<Engine> {
    let (memory_bytes, usual) = (usable_memory(settings), &settings.broker);
    let within = |bytes: u64, share: u64| memory_bytes.map_or(bytes, |memory| bytes.min(memory / share).max(1 << 20));
    let config = BrokerConfig {
        memory: memory_bytes.map_or(usual.memory, MemoryShares::of),
        cache_bytes: settings.cache_bytes.unwrap_or_else(|| within(usual.cache_bytes, CACHE_SHARE)),
        pipeline_bytes: within(usual.pipeline_bytes, PIPELINE_SHARE),
        cluster_name: settings.cluster_name.as_deref().unwrap_or(usual_name).into(),
        creates_defaults: settings.definitions.is_none(),
        transaction_bytes_max: settings.transaction_bytes_max.unwrap_or_else(|| usual_transaction_bytes(settings)),
        ..usual.clone()
    };
    let usual_unfinished = settings.sessions.unfinished_bytes_max;
    let sessions = AmqpConfig {
        node_name: node_name.into(),
        anonymous_login: settings.anonymous_user.clone().map(|user| (user, settings.anonymous_password.clone())),
        unfinished_bytes_max: memory_share(settings).map_or(usual_unfinished, |share| share.min(usual_unfinished)),
        ..settings.sessions.clone()
    };
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)?;
    let broker =
        Broker::new(config, store, clock.now(), seed).with_context(|| settings.data_dir.display().to_string())?;
    Ok(Engine { sessions: Sessions::new(sessions, PROTOCOLS, &broker), broker })
}

/// Makes the changes that the configuration asks for at each start.
pub fn apply_settings(engine: &mut Engine, settings: &Settings, management: &dyn Management) -> Result<()> {
    if let Some(path) = &settings.definitions {
        management.import_definitions(engine, path, settings.skips_unchanged_definitions)?;
    }
    if let Some(name) =
        settings.cluster_name.as_deref().filter(|&name| name != engine.broker.parameters().cluster_name())
    {
        manage::vhosts::put_parameter(&mut engine.broker, "cluster_name", name.into())
            .map_err(|refusal| anyhow!(refusal.reason))?;
    }
    Ok(())
}
