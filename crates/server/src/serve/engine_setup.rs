//! Making an engine from the settings and a store.

use super::clock::Clock;
use super::describe::total_memory;
use crate::config::Settings;
use crate::engine::Engine;
use crate::management::Management;
use anyhow::{Context, Result, anyhow};
use leveret_amqp091::{AmqpConfig, Sessions};
use leveret_broker::{Broker, BrokerConfig, manage};
use leveret_store::Store;

/// Of the memory, one client's transaction or unfinished messages may take one part in this many. They are held twice
/// for a moment, and must leave room for everything else.
const CLIENT_MEMORY_SHARE: u64 = 4;
/// A transaction is one entry of a cluster's log, which the leader copies for each member while its lease runs.
const CLUSTER_TRANSACTION_BYTES: u64 = 32 << 20;

fn memory_share(settings: &Settings) -> Option<u64> {
    total_memory(settings).map(|bytes| bytes / CLIENT_MEMORY_SHARE)
}

/// Half of one client's share, but always more than ordinary publishers keep on its way to the store.
fn intake_bytes(settings: &Settings) -> u64 {
    let usual = settings.sessions.intake_bytes;
    memory_share(settings).map_or(usual, |share| usual.min(share / 2)).max(2 * settings.broker.pipeline_bytes)
}

fn usual_transaction_bytes(settings: &Settings) -> u64 {
    let in_cluster = settings.cluster.listen.is_some().then_some(CLUSTER_TRANSACTION_BYTES);
    memory_share(settings).into_iter().chain(in_cluster).fold(settings.broker.transaction_bytes_max, u64::min)
}

/// `usual_name` is the name of the cluster, unless the settings give one.
pub fn build_engine(settings: &Settings, usual_name: &str, store: &Store, clock: &Clock) -> Result<Engine> {
    let config = BrokerConfig {
        cluster_name: settings.cluster_name.as_deref().unwrap_or(usual_name).into(),
        creates_defaults: settings.definitions.is_none(),
        transaction_bytes_max: settings.transaction_bytes_max.unwrap_or_else(|| usual_transaction_bytes(settings)),
        ..settings.broker.clone()
    };
    let usual_unfinished = settings.sessions.unfinished_bytes_max;
    let sessions = Sessions::new(AmqpConfig {
        anonymous_login: settings.anonymous_user.clone().map(|user| (user, settings.anonymous_password.clone())),
        unfinished_bytes_max: memory_share(settings).map_or(usual_unfinished, |share| share.min(usual_unfinished)),
        intake_bytes: intake_bytes(settings),
        ..settings.sessions.clone()
    });
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)?;
    let broker =
        Broker::new(config, store, clock.now(), seed).with_context(|| settings.data_dir.display().to_string())?;
    Ok(Engine { broker, sessions })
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
