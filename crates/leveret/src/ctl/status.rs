//! `status`, under `rabbitmqctl`'s headings and JSON keys for all that is not about Erlang.

use super::context::Ctl;
use crate::failure::Result;
use crate::printer::{Printer, or_blank};
use leveret_api::NodeListener;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::fmt;
use std::net::IpAddr;

/// The fields of `/api/overview` that are shown. It names the node and its listeners only to a user who may monitor.
#[derive(Deserialize)]
struct OverviewReply {
    #[serde(default)]
    node: String,
    product_name: String,
    product_version: String,
    rabbitmq_version: String,
    object_totals: ObjectTotals,
    #[serde(default)]
    listeners: Vec<NodeListener>,
}

#[derive(Deserialize)]
struct ObjectTotals {
    connections: u64,
    queues: u64,
}

/// The fields of `/api/nodes/NAME` that are shown.
#[derive(Deserialize)]
struct NodeReply {
    name: String,
    os_pid: String,
    /// In milliseconds.
    uptime: u64,
    db_dir: String,
    config_files: Vec<String>,
    mem_used: u64,
    mem_limit: u64,
    mem_alarm: bool,
    disk_free: u64,
    disk_free_limit: u64,
    disk_free_alarm: bool,
    fd_used: Option<u64>,
    fd_total: Option<u64>,
}

/// An alarm as `rabbitmqctl` shows it, in JSON or in words.
#[derive(Serialize)]
pub struct Alarm<'a> {
    #[serde(rename = "type")]
    kind: &'static str,
    resource: &'a str,
    node: &'a str,
}

impl<'a> Alarm<'a> {
    pub fn new(node: &'a str, resource: &'a str) -> Self {
        Self { kind: "resource_limit", resource, node }
    }
}

impl fmt::Display for Alarm<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let resource = if self.resource == "disk" { "Free disk space" } else { "Memory" };
        write!(f, "{resource} alarm on node {}", self.node)
    }
}

/// A listener as `rabbitmqctl` shows it, in JSON or in words.
#[derive(Serialize)]
pub struct ListenerStatus<'a> {
    pub node: &'a str,
    interface: IpAddr,
    port: u16,
    protocol: &'a str,
}

impl<'a> From<&'a NodeListener> for ListenerStatus<'a> {
    fn from(it: &'a NodeListener) -> Self {
        Self { node: &it.node, interface: it.ip_address, port: it.port, protocol: &it.protocol }
    }
}

impl fmt::Display for ListenerStatus<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, port: {}, protocol: {}", self.interface, self.port, self.protocol)
    }
}

pub fn run(ctl: &Ctl) -> Result {
    let (api, out) = (ctl.api()?, ctl.out);
    let overview: OverviewReply = api.get(&["overview"])?;
    let node: NodeReply = api.get(&["nodes", &overview.node])?;
    let vhosts = api.list::<IgnoredAny>(&["vhosts"], "name")?.len();
    let resources = [node.mem_alarm.then_some("memory"), node.disk_free_alarm.then_some("disk")];
    let alarms: Vec<_> = resources.into_iter().flatten().map(|resource| Alarm::new(&node.name, resource)).collect();
    let listeners: Vec<_> = overview.listeners.iter().map(ListenerStatus::from).collect();
    let ObjectTotals { connections, queues } = overview.object_totals;
    if out.is_json() {
        return out.json(&json!({
            "product_name": overview.product_name,
            "product_version": overview.product_version,
            "rabbitmq_version": overview.rabbitmq_version,
            "pid": node.os_pid.parse::<u32>().ok(),
            "uptime": node.uptime / 1000,
            "is_under_maintenance": false,
            "data_directory": node.db_dir,
            "config_files": node.config_files,
            "alarms": alarms,
            "memory": {"total": {"rss": node.mem_used}},
            "vm_memory_high_watermark_limit": node.mem_limit,
            "file_descriptors": {"total_used": node.fd_used, "total_limit": node.fd_total},
            "disk_free": node.disk_free,
            "disk_free_limit": node.disk_free_limit,
            "totals": {"connection_count": connections, "queue_count": queues, "virtual_host_count": vhosts},
            "listeners": listeners,
        }));
    }
    out.banner(format!("Status of node {} ...", node.name))?;
    let runtime = [
        format!("OS PID: {}", node.os_pid),
        format!("Uptime (seconds): {}", node.uptime / 1000),
        format!("Product name: {}", overview.product_name),
        format!("Product version: {}", overview.product_version),
        format!("RabbitMQ version: {}", overview.rabbitmq_version),
        format!("Node name: {}", node.name),
    ];
    print_section(out, "Runtime", &runtime)?;
    let size = |label: &str, bytes: u64| format!("{label}: {:.4} gb", bytes as f64 / 1e9);
    let totals = vec![
        format!("Connection count: {connections}"),
        format!("Queue count: {queues}"),
        format!("Virtual host count: {vhosts}"),
    ];
    let disk =
        vec![size("Low free disk space watermark", node.disk_free_limit), size("Free disk space", node.disk_free)];
    let sections = [
        ("Data directory", vec![format!("Node data directory: {}", node.db_dir)]),
        ("Config files", node.config_files.iter().map(|file| format!(" * {file}")).collect()),
        ("Alarms", alarms.iter().map(Alarm::to_string).collect()),
        ("Memory", vec![size("Total memory used", node.mem_used), size("Memory high watermark", node.mem_limit)]),
        ("File Descriptors", vec![format!("Total: {}, limit: {}", or_blank(node.fd_used), or_blank(node.fd_total))]),
        ("Free Disk Space", disk),
        ("Totals", totals),
        ("Listeners", listeners.iter().map(|it| format!("Interface: {it}")).collect()),
    ];
    sections.iter().try_for_each(|(title, lines)| out.line("").and_then(|()| print_section(out, title, lines)))
}

pub fn print_section(out: Printer, title: &str, lines: &[String]) -> Result {
    out.lines(&[title.into(), String::new()])?;
    if lines.is_empty() { out.line("(none)") } else { out.lines(lines) }
}
