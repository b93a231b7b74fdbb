//! A cluster's members and its leader. `cluster_status` has `rabbitmqctl`'s headings and JSON keys where they fit.

use super::command::ClusterCommand;
use super::context::Ctl;
use super::node::wait_for;
use super::status::{Alarm, ListenerStatus, print_section};
use crate::failure::{CommandFailure, ExitKind, Result};
use crate::printer::{OutputFormat, Printer, TextColumn, or_blank};
use hyper::Method;
use leveret_api::{ClusterMember, ClusterStatus, HandOver, HandedOver};
use serde_json::{Value as Json, json};

const MEMBER_COLUMNS: [TextColumn<ClusterMember>; 5] = [
    TextColumn("name", |it| it.name.clone()),
    TextColumn("address", address),
    TextColumn("role", |it| or_blank(it.raft.as_ref().map(|raft| &raft.role))),
    TextColumn("running", |it| it.running.to_string()),
    TextColumn("lag", |it| or_blank(it.raft.as_ref().and_then(|raft| raft.lag))),
];

const HOW_TO_JOIN: &str = "a Leveret node joins with no command of its own, and without stop_app, reset or start_app. \
    Start it on an empty data folder with --cluster-listen, --cluster-peers and the cluster's secret, \
    and then run `leveret ctl add_member HOST:PORT` on a member.";
const HOW_TO_RESET: &str = "to empty a node, stop it and delete its data folder. It then rejoins its cluster by \
    itself, unless `leveret ctl remove_member HOST:PORT` has removed it.";
const HOW_TO_STOP: &str =
    "send the node's process SIGTERM. A leader hands over first. `leveret ctl status` shows the process id.";
const HOW_TO_FORCE: &str = "nodes start in any order, and serve once a majority runs. If a majority is gone for good, \
    stop a survivor and run `leveret leave-cluster --data-dir DIR`.";
const HOW_TO_CHANGE: &str = "every member keeps all data on disk, and is known by its address. To move one, use \
    `leveret ctl add_member HOST:PORT` and then `leveret ctl remove_member HOST:PORT`.";

pub fn run(ctl: &Ctl, command: ClusterCommand) -> Result {
    let instead = |advice| Err(ExitKind::Usage.because(format!("Leveret has no such command: {advice}")));
    match command {
        ClusterCommand::Status => cluster_status(ctl),
        ClusterCommand::AwaitOnlineNodes { count } => await_online_nodes(ctl, count),
        ClusterCommand::AddMember { address } => {
            ctl.out.banner(format!("Adding the node at {address} to the cluster ..."))?;
            ctl.api()?.put(&["cluster", "members", &address], json!({}))
        }
        ClusterCommand::RemoveMember { member } => remove_member(ctl, &member),
        ClusterCommand::HandOver { address } => {
            ctl.out.banner("Handing over the lead ...")?;
            let request = ctl.api()?.request(Method::POST, &["cluster", "hand-over"]);
            let reply: HandedOver = request.json(&HandOver { to: address }).reply()?;
            match &reply.leader {
                _ if ctl.out.is_json() => ctl.out.json(&reply),
                Some(leader) => ctl.out.banner(format!("The node at {leader} leads.")),
                None => Ok(()),
            }
        }
        ClusterCommand::Join(_) => instead(HOW_TO_JOIN),
        ClusterCommand::Reset(_) => instead(HOW_TO_RESET),
        ClusterCommand::Stop(_) => instead(HOW_TO_STOP),
        ClusterCommand::ForceBoot(_) => instead(HOW_TO_FORCE),
        ClusterCommand::RenameNode(_) => instead(HOW_TO_CHANGE),
    }
}

fn remove_member(ctl: &Ctl, member: &str) -> Result {
    ctl.out.banner(format!("Removing node {member} from the cluster ..."))?;
    let cluster: ClusterStatus = ctl.api()?.get(&["cluster"])?;
    let named = cluster.members.iter().filter(|it| it.name == member);
    let mut addresses: Vec<_> = named.filter_map(|it| Some(it.raft.as_ref()?.address.as_str())).collect();
    addresses.dedup();
    let address = match addresses[..] {
        [address] => address,
        [] if member.contains(':') || !cluster.clustered => member,
        [] => {
            return Err(ExitKind::Unavailable
                .because(format!("no member is known as {member}. Give its address, as in cluster_status.")));
        }
        _ => {
            let choice = addresses.join(", ");
            return Err(ExitKind::Usage.because(format!("several members are named {member}. Give one of {choice}.")));
        }
    };
    ctl.api()?.delete(&["cluster", "members", address])
}

fn await_online_nodes(ctl: &Ctl, count: u32) -> Result {
    ctl.out.banner(format!("Will wait for at least {count} nodes to be running in the cluster."))?;
    let outcome = wait_for(ctl, "not enough nodes", |api| {
        let cluster: ClusterStatus = api.get(&["cluster"])?;
        // A node that is in no cluster yet runs all the same.
        let running = cluster.members.iter().filter(|it| it.running).count().max(1);
        if running < count as usize { Err(ExitKind::Unavailable.because(format!("{running} running"))) } else { Ok(()) }
    });
    // For this command, rabbitmqctl has another exit status for a timeout.
    outcome
        .map_err(|it| if it.exit == ExitKind::Timeout { CommandFailure { exit: ExitKind::Software, ..it } } else { it })
}

fn cluster_status(ctl: &Ctl) -> Result {
    let (out, cluster): (_, ClusterStatus) = (ctl.out, ctl.api()?.get(&["cluster"])?);
    if out.is_json() {
        return out.json(&summarise(&cluster));
    }
    out.banner(format!("Cluster status of node {} ...", cluster.node))?;
    out.lines(&["Basics".into(), String::new()])?;
    out.lines(&describe_basics(&cluster))?;
    if cluster.clustered && !cluster.members.is_empty() {
        out.lines(&["", "Members", ""].map(String::from))?;
        Printer { format: OutputFormat::Boxes, ..out }.table(&MEMBER_COLUMNS, &cluster.members)?;
    }
    let (running, absent): (Vec<_>, Vec<_>) = cluster.members.iter().partition(|it| it.running);
    let trouble = |it: &ClusterMember| format!("{}: {}", address(it), or_blank(it.trouble.as_ref()));
    let listeners = running.iter().flat_map(|it| &it.listeners).map(ListenerStatus::from);
    let sections: [(_, Vec<String>); 6] = [
        ("Members That Are Out", absent.into_iter().map(trouble).collect()),
        ("Disk Nodes", distinct_names(&cluster)),
        ("Running Nodes", running.iter().map(|it| it.name.clone()).collect()),
        ("Versions", running.iter().map(|it| describe_version(it)).collect()),
        ("Alarms", alarms(&cluster).iter().map(Alarm::to_string).collect()),
        ("Listeners", listeners.map(|it| format!("Node: {}, interface: {it}", it.node)).collect()),
    ];
    sections.iter().try_for_each(|(title, lines)| out.line("").and_then(|()| print_section(out, title, lines)))
}

fn address(member: &ClusterMember) -> String {
    or_blank(member.raft.as_ref().map(|raft| &raft.address))
}

/// A node that has lost its disk is listed twice for a while, once as the member that it was.
fn distinct_names(cluster: &ClusterStatus) -> Vec<String> {
    let mut names: Vec<_> = cluster.members.iter().map(|it| it.name.clone()).collect();
    names.dedup();
    names
}

fn alarms(cluster: &ClusterStatus) -> Vec<Alarm<'_>> {
    cluster.members.iter().flat_map(|it| it.alarms.iter().map(|resource| Alarm::new(&it.name, resource))).collect()
}

fn describe_basics(cluster: &ClusterStatus) -> Vec<String> {
    let name = format!("Cluster name: {}", cluster.name.as_deref().unwrap_or("(unknown)"));
    let Some(raft) = &cluster.raft else { return vec![name, "This is a single node.".into()] };
    let leader = raft.leader.clone().unwrap_or_else(|| format!("(none) {}", or_blank(raft.trouble.as_ref())));
    let level = raft.feature_level.map_or("(unknown)".into(), |level| level.to_string());
    vec![name, format!("Leader: {leader}"), format!("Term: {}", raft.term), format!("Feature level: {level}")]
}

fn describe_version(member: &ClusterMember) -> String {
    let version = format!("{}: Leveret {}", member.name, or_blank(member.version.as_ref()));
    match member.raft.as_ref().and_then(|raft| raft.feature_levels.as_ref()) {
        Some(levels) => format!("{version}, feature levels {} to {}", levels.min, levels.max),
        None => version,
    }
}

fn summarise(cluster: &ClusterStatus) -> Json {
    let (running, raft) = (|| cluster.members.iter().filter(|it| it.running), cluster.raft.as_ref());
    let by_name = |value: fn(&ClusterMember) -> Json| running().map(|it| (&it.name, value(it))).collect::<Json>();
    json!({
        "cluster_name": cluster.name,
        "disk_nodes": distinct_names(cluster),
        "running_nodes": running().map(|it| &it.name).collect::<Vec<_>>(),
        "versions": by_name(|it| json!({"rabbitmq_name": "Leveret", "rabbitmq_version": it.version})),
        "cpu_cores": by_name(|it| it.processors.into()),
        "alarms": alarms(cluster),
        "listeners": by_name(|it| json!(Vec::from_iter(it.listeners.iter().map(ListenerStatus::from)))),
        "partitions": {},
        "clustered": cluster.clustered,
        "leader": raft.map(|it| &it.leader),
        "term": raft.map(|it| it.term),
        "feature_level": raft.map(|it| it.feature_level),
        "trouble": raft.map(|it| &it.trouble),
        "members": cluster.members,
    })
}
