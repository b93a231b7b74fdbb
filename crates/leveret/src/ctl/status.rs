//! `status`, under `rabbitmqctl`'s headings and JSON keys for all that is not about Erlang.

use super::Ctl;
use super::erlang::cell;
use crate::remote::Result;
use serde_json::{Value as Json, json};

impl Ctl {
    pub(super) fn status(&self) -> Result {
        let api = self.api()?;
        let overview = api.get(&["overview"])?;
        let node = api.get(&["nodes", overview["node"].as_str().unwrap_or_default()])?;
        let vhosts = api.list(&["vhosts"], &[("columns", "name")])?;
        let alarms = [("mem_alarm", "memory"), ("disk_free_alarm", "disk")].into_iter();
        let alarms = alarms.filter(|(flag, _)| node[flag] == true).map(|(_, resource)| resource);
        let status = json!({
            "product_name": overview["product_name"],
            "product_version": overview["product_version"],
            "rabbitmq_version": overview["rabbitmq_version"],
            "pid": cell(&node["os_pid"]).parse::<u32>().ok(),
            "uptime": node["uptime"].as_u64().map(|milliseconds| milliseconds / 1000),
            "is_under_maintenance": false,
            "data_directory": node["db_dir"],
            "config_files": node["config_files"],
            "alarms": list_alarms(&node["name"], alarms),
            "memory": {"total": {"rss": node["mem_used"]}},
            "vm_memory_high_watermark_limit": node["mem_limit"],
            "file_descriptors": {"total_used": node["fd_used"], "total_limit": node["fd_total"]},
            "disk_free": node["disk_free"],
            "disk_free_limit": node["disk_free_limit"],
            "totals": {
                "connection_count": overview["object_totals"]["connections"],
                "queue_count": overview["object_totals"]["queues"],
                "virtual_host_count": vhosts.len(),
            },
            "listeners": list_listeners(&overview["listeners"]),
        });
        if self.out.is_json() {
            return self.out.json(&status);
        }
        self.out.banner(format!("Status of node {} ...", cell(&node["name"])))?;
        describe(&status, &cell(&node["name"])).iter().try_for_each(|line| self.out.text(line))
    }
}

fn describe(status: &Json, node: &str) -> Vec<String> {
    let text = |pointer| status.pointer(pointer).map(cell).unwrap_or_default();
    let size = |pointer| format!("{:.4} gb", status.pointer(pointer).and_then(Json::as_f64).unwrap_or(0.0) / 1e9);
    let each = |key, line: &dyn Fn(&Json) -> String| items(&status[key]).map(line).collect::<Vec<_>>();
    let runtime = vec![
        format!("OS PID: {}", text("/pid")),
        format!("Uptime (seconds): {}", text("/uptime")),
        format!("Product name: {}", text("/product_name")),
        format!("Product version: {}", text("/product_version")),
        format!("RabbitMQ version: {}", text("/rabbitmq_version")),
        format!("Node name: {node}"),
    ];
    let memory = vec![
        format!("Total memory used: {}", size("/memory/total/rss")),
        format!("Memory high watermark: {}", size("/vm_memory_high_watermark_limit")),
    ];
    let (used, limit) = (text("/file_descriptors/total_used"), text("/file_descriptors/total_limit"));
    let disk = vec![
        format!("Low free disk space watermark: {}", size("/disk_free_limit")),
        format!("Free disk space: {}", size("/disk_free")),
    ];
    let totals = vec![
        format!("Connection count: {}", text("/totals/connection_count")),
        format!("Queue count: {}", text("/totals/queue_count")),
        format!("Virtual host count: {}", text("/totals/virtual_host_count")),
    ];
    let listener = |it: &Json| format!("Interface: {}", describe_listener(it));
    let sections = [
        ("Runtime", runtime),
        ("Data directory", vec![format!("Node data directory: {}", text("/data_directory"))]),
        ("Config files", each("config_files", &|file| format!(" * {}", cell(file)))),
        ("Alarms", each("alarms", &describe_alarm)),
        ("Memory", memory),
        ("File Descriptors", vec![format!("Total: {used}, limit: {limit}")]),
        ("Free Disk Space", disk),
        ("Totals", totals),
        ("Listeners", each("listeners", &listener)),
    ];
    let section = |(title, lines): (&str, Vec<String>)| {
        let lines = if lines.is_empty() { vec!["(none)".into()] } else { lines };
        [String::new(), title.into(), String::new()].into_iter().chain(lines)
    };
    sections.into_iter().flat_map(section).skip(1).collect()
}

pub fn list_alarms<'a>(node: &Json, resources: impl Iterator<Item = &'a str>) -> Vec<Json> {
    resources.map(|resource| json!({"type": "resource_limit", "resource": resource, "node": node})).collect()
}

pub fn describe_alarm(alarm: &Json) -> String {
    let resource = if alarm["resource"] == "disk" { "Free disk space" } else { "Memory" };
    format!("{resource} alarm on node {}", cell(&alarm["node"]))
}

pub fn list_listeners(listeners: &Json) -> Vec<Json> {
    let render = |it: &Json| json!({"node": it["node"], "interface": it["ip_address"], "port": it["port"], "protocol": it["protocol"]});
    items(listeners).map(render).collect()
}

pub fn describe_listener(it: &Json) -> String {
    format!("{}, port: {}, protocol: {}", cell(&it["interface"]), it["port"], cell(&it["protocol"]))
}

pub fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}
