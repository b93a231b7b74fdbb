//! A node of a cluster: Raft on a thread of its own, and on this one an engine for each term that the node leads.

mod front;
mod host;
mod port;
mod relay;
mod secure;
mod vitals;

pub use front::{Client, Front, Passage, Route};
pub use vitals::{Via, Vitals, role};

use super::clock::Clock;
use super::committer::Committer;
use super::disk_space::DiskWatch;
use super::engine_setup::{apply_settings, build_engine};
use super::greeting::{greet, greeting};
use super::helpers::{self, HelperThreads};
use super::inbox::Ending;
use super::listeners::{Listener, Service};
use super::memory;
use super::reactor::{Inlet, Reactor};
use crate::config::Settings;
use crate::management::Management;
use crate::node::Node;
use anyhow::{Result, ensure};
use host::Process;
use leveret_cluster::{Cluster, ClusterSettings, Levels, MemberFolder, Term, TermEvent};
use leveret_store::disk::{Disk, OsDisk};
use leveret_store::pipeline::Notice;
use leveret_store::{Batch, Tuning};
use secure::PeerTls;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

/// How long to wait for a stopped engine's last batch. If that is lost, more messages are flagged as redelivered.
const FINISH_TIMEOUT: Duration = Duration::from_secs(5);
const PEER_ALARM_INTERVAL: Duration = Duration::from_millis(200);

pub struct Opened {
    folder: MemberFolder,
    free_bytes: u64,
}

pub fn open(disk: Arc<OsDisk>, tuning: Tuning) -> Result<Opened> {
    let (seed, new_id) = (getrandom::u64()?, getrandom::u64()?);
    let folder = MemberFolder::open(disk.clone(), tuning, Levels::SUPPORTED, seed, new_id)?;
    Ok(Opened { folder, free_bytes: disk.free_bytes()? })
}

pub fn leave(data_dir: &Path) -> Result<()> {
    ensure!(data_dir.join("checkpoint").exists(), "{} is not a data folder", data_dir.display());
    open(OsDisk::lock(data_dir)?.into(), Tuning::default())?.folder.leave()?;
    println!("{} is now a single node's. Start no other node of its cluster with its old data.", data_dir.display());
    Ok(())
}

pub fn run(
    settings: &Settings,
    management: &dyn Management,
    node: &Arc<Node>,
    mut listeners: Vec<Listener>,
    opened: Opened,
) -> Result<()> {
    // The definitions are imported only when this node comes to lead, which is too late to refuse to start.
    settings.definitions.as_deref().map_or(Ok(()), |path| management.check_definitions(path))?;
    let helpers = HelperThreads::start(settings, &listeners, node)?;
    let peers =
        listeners.extract_if(.., |it| it.plan.service == Service::Cluster).next().expect("a member has a cluster port");
    let (raft, own) = (helpers::start_thread("raft")?, &settings.cluster);
    let tls = PeerTls::new(peers.plan.identity)?;
    let host = Arc::new(Process::new(node.clone(), tls.clone()));
    let space = Box::new(DiskWatch::new(node.clone(), opened.free_bytes));
    let cluster_settings = ClusterSettings {
        peers: own.peers.clone(),
        key: secure::derive_key(&own.secret),
        levels: Levels::SUPPORTED,
        election_timeout: own.election_timeout,
        log_bytes_max: own.log_bytes_max,
    };
    let cluster = raft.block_on(async { Cluster::start(opened.folder, cluster_settings, host, space) })?;
    let cluster = node.cluster.get_or_init(|| cluster);
    raft.spawn(follow_peer_alarms(node.clone(), cluster.clone()));

    let front = Front::start(node.clone(), own.election_timeout, &helpers.http);
    let http = management.start_http(settings, node, Some(front.clone()), &helpers.http)?;
    helpers.serve_web(&mut listeners, &http)?;
    let relays = helpers::start_thread("relay")?;
    for listener in listeners {
        let front = front.clone();
        helpers.serve_amqp(listener, Some(&relays), move |stream, ends, tls| {
            front.clone().serve_amqp(stream, ends, tls)
        })?;
    }
    port::serve(&raft, peers.socket, front.clone(), http.clone(), tls.clone(), settings.tls_handshake_timeout)?;
    greet(&greeting(settings, node, None));

    // The settings are applied by each engine of this process until one has committed them.
    let (clock, has_committed) = (Clock::start(), Arc::new(AtomicBool::new(false)));
    while let Some((term, inlet)) = raft.block_on(next_term(node, cluster, has_committed.clone()))? {
        let name = format!("leveret-{:016x}", cluster.status().cluster.unwrap_or_default());
        let build = || term.with_store(|store| build_engine(settings, &node.name, &name, store, &clock));
        let mut engine = build()?;
        if !has_committed.load(Relaxed)
            && let Err(error) = apply_settings(&mut engine, settings, management)
        {
            tracing::error!("{error:#}; leading without that");
            engine = build()?;
        }
        // The first turn must know whether there is room for moves.
        node.set_index_memory(term.with_store(|store| store.index_bytes()));
        memory::measure(node);
        http.attach(inlet.handle.clone());
        let mut ending = Reactor::new(engine, inlet, Vec::new(), settings.io_threads, node, &clock, &term)?.run()?;
        if let Ending::Deposed(suspended) = &mut ending {
            suspended.drain(..).for_each(|it| drop(relays.spawn(front.clone().resume(it, tls.server_config()))));
        }
        end_term(&raft, cluster, term, ending);
    }
    raft.block_on(cluster.checkpoint());
    Ok(())
}

/// Waits until this node leads. `None` once the process is to stop.
async fn next_term(node: &Node, cluster: &Cluster, has_committed: Arc<AtomicBool>) -> Result<Option<(Term, Inlet)>> {
    let (inlet, mut is_stopping) = (Inlet::new()?, node.is_stopping.subscribe());
    let engine = inlet.handle.clone();
    let listener = move |event| match event {
        TermEvent::Notice(notice) => {
            if matches!(notice, Notice::Committed(_)) {
                has_committed.store(true, Relaxed);
            }
            engine.notify(notice);
        }
        TermEvent::Over => engine.wake(),
    };
    tokio::select! {
        biased;
        _ = is_stopping.wait_for(|&is_stopping| is_stopping) => Ok(None),
        term = cluster.lead(listener) => Ok(Some((term, inlet))),
    }
}

fn end_term(raft: &Handle, cluster: &Cluster, term: Term, ending: Ending) {
    raft.block_on(async {
        let _ = timeout(FINISH_TIMEOUT, term.finish()).await;
        match ending {
            Ending::Deposed(_) => {}
            Ending::HandOver(successor, reply) => drop(reply.send(cluster.hand_over(&successor).await)),
            Ending::Stop => {
                if let Err(cause) = async { cluster.hand_over(&cluster.successor(None)?).await }.await {
                    tracing::warn!("stopping without handing over: {cause}");
                }
            }
        }
    });
}

/// Keeps `node` up to date with the other members' names, free disk space and disk alarms.
async fn follow_peer_alarms(node: Arc<Node>, cluster: Cluster) {
    loop {
        sleep(PEER_ALARM_INTERVAL).await;
        let status = cluster.status();
        vitals::note_names(&node.names, &status, cluster.id());
        // No publish adds to the disk of a member that needs a snapshot, and no consumer can free it.
        let others = || status.members.iter().filter(|it| it.id != cluster.id() && !it.needs_snapshot);
        let least_free = others().filter_map(Vitals::of_member).map(|it| it.free_disk.bytes).min();
        node.set_peers_free_disk(least_free.unwrap_or(u64::MAX));
        let full = others().find(|it| it.is_short_of_disk);
        if node.set_full_peer(full.is_some()) {
            match full {
                Some(member) => tracing::warn!("publishers are blocked: the node at {} is low on disk", member.address),
                None => tracing::warn!("no other node is low on disk any more"),
            }
        }
    }
}

impl Committer for Term {
    fn submit(&self, batch: Batch) {
        self.submit(batch);
    }

    fn is_current(&self) -> bool {
        self.is_current()
    }
}
