//! A cluster's members and its leader. `cluster_status` has `rabbitmqctl`'s headings and JSON keys where they fit.

use super::Ctl;
use super::command::Cluster;
use super::erlang::cell;
use super::output::Column;
use super::status::{describe_alarm, describe_listener, items, list_alarms, list_listeners};
use crate::remote::{Exit, Failure, Method, Result};
use serde_json::{Value as Json, json};

const MEMBER_COLUMNS: [Column; 5] =
    [Column::new("name"), Column::new("address"), Column::new("role"), Column::new("running"), Column::new("lag")];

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

impl Ctl {
    pub(super) fn cluster(&self, command: Cluster) -> Result {
        let instead = |advice| Err(Exit::Usage.because(format!("Leveret has no such command: {advice}")));
        match command {
            Cluster::Status => self.cluster_status(),
            Cluster::AwaitOnlineNodes { count } => self.await_online_nodes(count),
            Cluster::AddMember { address } => {
                self.out.banner(format!("Adding the node at {address} to the cluster ..."))?;
                self.api()?.put(&["cluster", "members", &address], json!({}))
            }
            Cluster::RemoveMember { member } => self.remove_member(&member),
            Cluster::HandOver { address } => {
                self.out.banner("Handing over the lead ...")?;
                let body = Some(json!({"to": address}));
                let reply = self.api()?.call(Method::POST, &["cluster", "hand-over"], &[], body)?;
                match reply["leader"].as_str() {
                    _ if self.out.is_json() => self.out.json(&reply),
                    Some(leader) => self.out.banner(format!("The node at {leader} leads.")),
                    None => Ok(()),
                }
            }
            Cluster::Join(_) => instead(HOW_TO_JOIN),
            Cluster::Reset(_) => instead(HOW_TO_RESET),
            Cluster::Stop(_) => instead(HOW_TO_STOP),
            Cluster::ForceBoot(_) => instead(HOW_TO_FORCE),
            Cluster::RenameNode(_) => instead(HOW_TO_CHANGE),
        }
    }

    fn remove_member(&self, member: &str) -> Result {
        self.out.banner(format!("Removing node {member} from the cluster ..."))?;
        let cluster = self.api()?.get(&["cluster"])?;
        let named = items(&cluster["members"]).filter(|it| it["name"] == member);
        let mut addresses: Vec<_> = named.filter_map(|it| it["address"].as_str()).collect();
        addresses.dedup();
        let address = match addresses[..] {
            [address] => address,
            [] if member.contains(':') || cluster["clustered"] == false => member,
            [] => {
                return Err(Exit::Unavailable
                    .because(format!("no member is known as {member}. Give its address, as in cluster_status.")));
            }
            _ => {
                let choice = addresses.join(", ");
                return Err(Exit::Usage.because(format!("several members are named {member}. Give one of {choice}.")));
            }
        };
        self.api()?.delete(&["cluster", "members", address])
    }

    fn await_online_nodes(&self, count: u32) -> Result {
        self.out.banner(format!("Will wait for at least {count} nodes to be running in the cluster."))?;
        let outcome = self.wait_for("not enough nodes", |api| {
            let cluster = api.get(&["cluster"])?;
            // A node that is in no cluster yet runs all the same.
            let running = items(&cluster["members"]).filter(|it| it["running"] == true).count().max(1);
            if running < count as usize { Err(Exit::Unavailable.because(format!("{running} running"))) } else { Ok(()) }
        });
        // As rabbitmqctl has it for this command.
        outcome.map_err(|it| if it.exit == Exit::Timeout { Failure { exit: Exit::Software, ..it } } else { it })
    }

    fn cluster_status(&self) -> Result {
        let cluster = self.api()?.get(&["cluster"])?;
        let status = summarise(&cluster);
        if self.out.is_json() {
            return self.out.json(&status);
        }
        self.out.banner(format!("Cluster status of node {} ...", cell(&cluster["node"])))?;
        self.out.text("Basics")?;
        self.out.text("")?;
        describe_basics(&cluster).iter().try_for_each(|line| self.out.text(line))?;
        let members: Vec<_> = items(&cluster["members"]).cloned().collect();
        if cluster["clustered"] == true && !members.is_empty() {
            self.section("Members", None)?;
            self.out.boxed().table(&MEMBER_COLUMNS, &members)?;
        }
        let (running, out): (Vec<_>, Vec<_>) = members.iter().partition(|it| it["running"] == true);
        let trouble = |it: &&Json| format!("{}: {}", cell(&it["address"]), cell(&it["trouble"]));
        let listener = |it: Json| format!("Node: {}, interface: {}", cell(&it["node"]), describe_listener(&it));
        let sections: [(_, Vec<String>); 6] = [
            ("Members That Are Out", out.iter().map(trouble).collect()),
            ("Disk Nodes", items(&status["disk_nodes"]).map(cell).collect()),
            ("Running Nodes", items(&status["running_nodes"]).map(cell).collect()),
            ("Versions", running.iter().map(|it| describe_version(it)).collect()),
            ("Alarms", items(&status["alarms"]).map(describe_alarm).collect()),
            ("Listeners", running.iter().flat_map(|it| list_listeners(&it["listeners"])).map(listener).collect()),
        ];
        sections.iter().try_for_each(|(title, lines)| self.section(title, Some(lines)))
    }

    /// With no `lines`, the caller writes what follows the heading.
    fn section(&self, title: &str, lines: Option<&Vec<String>>) -> Result {
        ["", title, ""].iter().try_for_each(|line| self.out.text(line))?;
        match lines {
            Some(lines) if lines.is_empty() => self.out.text("(none)"),
            _ => lines.into_iter().flatten().try_for_each(|line| self.out.text(line)),
        }
    }
}

fn describe_basics(cluster: &Json) -> Vec<String> {
    let text = |key: &str| cell(&cluster[key]);
    let name = format!("Cluster name: {}", if cluster["name"].is_null() { "(unknown)".into() } else { text("name") });
    if cluster["clustered"] == false {
        return vec![name, "This is a single node.".into()];
    }
    let leader = if cluster["leader"].is_null() { format!("(none) {}", text("trouble")) } else { text("leader") };
    let level = if cluster["feature_level"].is_null() { "(unknown)".into() } else { text("feature_level") };
    vec![name, format!("Leader: {leader}"), format!("Term: {}", text("term")), format!("Feature level: {level}")]
}

fn describe_version(member: &Json) -> String {
    let version = format!("{}: Leveret {}", cell(&member["name"]), cell(&member["version"]));
    match &member["feature_levels"] {
        Json::Null => version,
        levels => format!("{version}, feature levels {} to {}", levels["min"], levels["max"]),
    }
}

fn summarise(cluster: &Json) -> Json {
    let members = || items(&cluster["members"]);
    let running = || members().filter(|it| it["running"] == true);
    let by_name = |value: fn(&Json) -> Json| running().map(|it| (cell(&it["name"]), value(it))).collect::<Json>();
    let mut names: Vec<_> = members().map(|it| &it["name"]).collect();
    names.dedup();
    let alarms = running().flat_map(|it| list_alarms(&it["name"], items(&it["alarms"]).filter_map(Json::as_str)));
    json!({
        "cluster_name": cluster["name"],
        "disk_nodes": names,
        "running_nodes": running().map(|it| &it["name"]).collect::<Vec<_>>(),
        "versions": by_name(|it| json!({"rabbitmq_name": "Leveret", "rabbitmq_version": it["version"]})),
        "cpu_cores": by_name(|it| it["processors"].clone()),
        "alarms": alarms.collect::<Json>(),
        "listeners": by_name(|it| list_listeners(&it["listeners"]).into()),
        "partitions": {},
        "clustered": cluster["clustered"],
        "leader": cluster["leader"],
        "term": cluster["term"],
        "feature_level": cluster["feature_level"],
        "trouble": cluster["trouble"],
        "members": cluster["members"],
    })
}
