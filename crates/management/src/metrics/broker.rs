//! The metrics of the broker as a whole.

use super::text::{MetricsText, labels};
use leveret_broker::inspect::{MemoryUse, Overview};
use leveret_server::Node;
use leveret_server::latency::BOUNDS_US;
use leveret_server::system::{open_files, open_files_max};
use leveret_session::COMPATIBLE_VERSION;
use leveret_store::DropReason;
use std::sync::atomic::Ordering::Relaxed;

/// Dashboards join every other metric with these.
pub fn identity(text: &mut MetricsText, node: &Node, cluster: &str, endpoint: &str) {
    let version = env!("CARGO_PKG_VERSION");
    let build = [
        ("rabbitmq_version", COMPATIBLE_VERSION),
        ("prometheus_plugin_version", COMPATIBLE_VERSION),
        ("product_name", "Leveret"),
        ("product_version", version),
    ];
    text.single("rabbitmq_build_info", "Leveret's version, and the RabbitMQ that it stands for", &labels(&build), 1);
    let names = [("rabbitmq_node", &*node.name), ("rabbitmq_cluster", cluster), ("rabbitmq_endpoint", endpoint)];
    text.single("rabbitmq_identity_info", "The names of the node and its cluster", &labels(&names), 1);
}

pub fn churn(text: &mut MetricsText, prefix: &str, Overview { churn, .. }: &Overview) {
    for (name, value, help) in [
        ("connections_opened_total", churn.connection_created, "Connections opened"),
        ("connections_closed_total", churn.connection_closed, "Connections closed"),
        ("channels_opened_total", churn.channel_created, "Channels opened"),
        ("channels_closed_total", churn.channel_closed, "Channels closed"),
        ("queues_declared_total", churn.queue_declared, "Declarations of new and existing queues"),
        ("queues_created_total", churn.queue_created, "Queues created"),
        ("queues_deleted_total", churn.queue_deleted, "Queues deleted"),
    ] {
        text.single(&format!("{prefix}{name}"), help, "", value);
    }
}

pub fn usage(text: &mut MetricsText, prefix: &str, node: &Node) {
    for (name, value, help) in [
        ("process_open_fds", open_files(), "Open file descriptors"),
        ("process_resident_memory_bytes", Some(node.memory.bytes.load(Relaxed)), "Resident memory"),
        ("disk_space_available_bytes", Some(node.free_disk.bytes.load(Relaxed)), "Free space for the data folder"),
    ] {
        value.inspect(|value| text.single(&format!("{prefix}{name}"), help, "", value));
    }
}

pub fn limits(text: &mut MetricsText, prefix: &str, node: &Node) {
    open_files_max().inspect(|max| {
        text.single(&format!("{prefix}process_max_fds"), "The limit on open file descriptors", "", max);
    });
    for (name, value, help) in [
        ("resident_memory_limit_bytes", node.memory.limit_bytes.load(Relaxed), "Where the memory alarm is set"),
        ("disk_space_available_limit_bytes", node.free_disk.limit_bytes.load(Relaxed), "Where the disk alarm is set"),
        ("erlang_uptime_seconds", node.started.elapsed().as_secs(), "Time since the broker started"),
    ] {
        text.single(&format!("{prefix}{name}"), help, "", value);
    }
}

pub fn budget(text: &mut MetricsText, Overview { memory, .. }: &Overview) {
    let mut family = |name, help, value: fn(&MemoryUse) -> u64| {
        text.head(name, help);
        memory.iter().for_each(|it| text.sample(name, &labels(&[("use", it.purpose.name())]), value(it)));
    };
    family("leveret_memory_charged_bytes", "What each use has taken of the memory budget", |it| it.used);
    family("leveret_memory_allowed_bytes", "What each use may take, beside the others", |it| it.limit);
}

pub fn totals(text: &mut MetricsText, Overview { totals, .. }: &Overview) {
    for (name, value, help) in [
        ("rabbitmq_connections", totals.connections, "Open connections"),
        ("rabbitmq_channels", totals.channels, "Open channels"),
        ("rabbitmq_consumers", totals.consumers, "Consumers"),
        ("rabbitmq_queues", totals.queues, "Queues"),
    ] {
        text.single(name, help, "", value);
    }
}

/// Leveret's own metrics.
pub fn own(text: &mut MetricsText, overview: &Overview) {
    let Overview { books, totals, lost_bytes, history_bytes, in_doubt, consumed_age_us, .. } = overview;
    for (name, value, help) in [
        ("leveret_messages_entered_total", books.entered, "Messages that entered a queue, or were dropped before one"),
        ("leveret_messages_acknowledged_total", books.acknowledged, "Messages that left a queue as consumed"),
        ("leveret_messages_moved_total", books.moved, "Messages that left one queue for another"),
        ("leveret_messages_delayed", totals.delayed, "Messages that wait in an exchange for their due time"),
        ("leveret_stream_messages", overview.stream_messages, "Ready messages that are in streams"),
        ("leveret_messages_retrying", totals.depth.retrying, "Messages that wait in a queue for a retry"),
        ("leveret_messages_deduplicated_total", books.dropped_for(DropReason::Duplicate), "Duplicates held back"),
        (
            "leveret_oldest_message_age_seconds",
            consumed_age_us / 1_000_000,
            "The longest stay in a queue with a consumer",
        ),
        ("leveret_lost_and_found_messages", totals.lost, "Dropped messages that lost and found keeps"),
        ("leveret_lost_and_found_bytes", *lost_bytes, "What they count toward lost_and_found.max_size"),
        ("leveret_history_bytes", *history_bytes, "What history counts toward history.max_size"),
        (
            "leveret_messages_in_doubt_total",
            *in_doubt,
            "Messages sent to an auto-ack consumer just before it broke off",
        ),
    ] {
        text.single(name, help, "", value);
    }
    let name = "leveret_messages_dropped_total";
    text.head(name, "Messages dropped, by reason");
    for reason in DropReason::ALL {
        text.sample(name, &labels(&[("reason", reason.name())]), books.dropped.get(&reason).unwrap_or(&0));
    }
}

/// The metrics that a node has even while it runs no engine.
pub fn health(text: &mut MetricsText, node: &Node) {
    let [disk, memory] = [&node.free_disk, &node.memory].map(|gauge| gauge.is_alarmed.load(Relaxed).into());
    for (name, value, help) in [
        ("rabbitmq_alarms_free_disk_space_watermark", disk, "1 during a disk alarm"),
        ("rabbitmq_alarms_memory_used_watermark", memory, "1 during a memory alarm"),
        (
            "leveret_log_lines_dropped_total",
            leveret_server::logging::dropped_lines(),
            "Lines that the log did not take",
        ),
    ] {
        text.single(name, help, "", value);
    }
    let (all, recent) = (node.sync_latency.histogram(), node.sync_latency.recent(node.started.elapsed()));
    let (bounds, sum) = (BOUNDS_US.map(|us| us as f64 / 1e6), all.total.as_secs_f64());
    text.histogram_head("leveret_sync_duration_seconds", "Writing and syncing the journal");
    text.histogram("leveret_sync_duration_seconds", "", &bounds, &all.counts, sum);
    text.single(
        "leveret_sync_wait_seconds",
        "How long the sync in progress has taken",
        "",
        node.sync_wait().as_secs_f64(),
    );
    text.single("leveret_sync_recent_mean_seconds", "The last minute's mean sync", "", recent.mean().as_secs_f64());
    text.single("leveret_sync_recent_max_seconds", "The last minute's slowest sync", "", recent.slowest.as_secs_f64());
}
