//! A single node: one engine, from the start of the process to its end.

use super::accept;
use super::clock::Clock;
use super::disk_space::DiskWatch;
use super::engine_setup::{apply_settings, build_engine};
use super::greeting::{greet, greeting};
use super::helpers::HelperThreads;
use super::inbox::Event;
use super::listeners::{Listener, Service};
use super::reactor::{Inlet, Reactor};
use super::storage::Storage;
use crate::config::Settings;
use crate::management::Management;
use crate::node::Node;
use anyhow::Result;
use leveret_store::pipeline::{Applier, LocalCommit};
use leveret_store::{Journal, Store};
use std::future;
use std::sync::Arc;

pub fn run(
    settings: &Settings,
    management: &dyn Management,
    node: &Arc<Node>,
    mut listeners: Vec<Listener>,
    journal: Journal,
    store: Store,
) -> Result<()> {
    let (clock, inlet) = (Clock::start(), Inlet::new()?);
    let mut engine = build_engine(settings, &node.name, &node.name, &store, &clock)?;
    apply_settings(&mut engine, settings, management)?;
    node.set_index_memory(store.index_bytes());
    let space = Box::new(DiskWatch::new(node.clone(), store.free_bytes()?));
    let (commit, applier) = (LocalCommit::new(journal, node.clone()), Applier::new(store, space));
    let storage = Storage::start(commit, applier, inlet.handle.clone())?;
    node.snapshots.get_or_init(|| storage.snapshots());
    let helpers = HelperThreads::start(settings, &listeners, node)?;
    let is_plain = |it: &mut Listener| it.plan.service == Service::Amqp && it.plan.identity.is_none();
    let plain = listeners.extract_if(.., |it| is_plain(it) && !settings.is_proxied);
    let (plain, handle) = (plain.map(|listener| listener.socket).collect(), inlet.handle.clone());
    let greeting = greeting(settings, node, Some(&engine));
    let reactor = Reactor::new(engine, inlet, plain, settings.io_threads, node, &clock, &storage)?;
    let http = management.start_http(settings, node, None, &helpers.http)?;
    http.attach(handle.clone());
    helpers.serve_web(&mut listeners, &http)?;
    for listener in listeners {
        let handle = handle.clone();
        helpers.serve_amqp(listener, None, move |stream, endpoints, tls| {
            future::ready(accept::arrival(stream, endpoints, tls).map(|client| handle.send(Event::Arrival(client))))
        })?;
    }
    greet(&greeting);
    reactor.run()?;
    storage.stop();
    Ok(())
}
