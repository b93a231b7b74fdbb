//! The lists whose columns can be chosen.

use super::columns::CellStyle::{Derived, FieldTable, Settings};
use super::columns::{ColumnSet, FieldColumn};
use super::command::ListCommand;
use super::context::{Ctl, vhost_title};
use super::erlang::join;
use crate::failure::{Refused, Result};
use crate::remote::TIMEOUT_SECONDS_DEFAULT;
use leveret_api::NodeName;
use serde_json::Value as Json;

const ARGUMENTS: FieldColumn = FieldColumn::new("arguments").styled(FieldTable);

const QUEUES: ColumnSet = ColumnSet {
    plain: "name durable auto_delete policy operator_policy exclusive exclusive_consumer_tag \
     single_active_consumer_tag messages messages_ready messages_unacknowledged messages_ram messages_ready_ram \
     messages_unacknowledged_ram messages_persistent message_bytes message_bytes_ready message_bytes_unacknowledged \
     message_bytes_ram message_bytes_persistent head_message_timestamp consumers consumer_utilisation \
     consumer_capacity memory state type leader members online messages_retrying messages_deduplicated \
     first_offset next_offset",
    others: &[
        ARGUMENTS,
        FieldColumn::new("effective_policy_definition").styled(Settings),
        FieldColumn::new("pid").from("node").styled(Derived(pid_cell)),
        FieldColumn::new("owner_pid").from("owner_pid_details.name").styled(Derived(pid_cell)),
    ],
    default: "name messages",
};
const EXCHANGES: ColumnSet = ColumnSet {
    plain: "name type durable auto_delete internal policy messages_delayed messages_deduplicated",
    others: &[ARGUMENTS],
    default: "name type",
};
const BINDINGS: ColumnSet = ColumnSet {
    plain: "routing_key",
    others: &[
        ARGUMENTS,
        FieldColumn::new("source_name").from("source"),
        FieldColumn::new("source_kind").from("source").styled(Derived(|_| "exchange".into())),
        FieldColumn::new("destination_name").from("destination"),
        FieldColumn::new("destination_kind").from("destination_type"),
    ],
    default: "source_name source_kind destination_name destination_kind routing_key arguments",
};
const CONSUMERS: ColumnSet = ColumnSet {
    plain: "consumer_tag ack_required prefetch_count active activity_status",
    others: &[
        ARGUMENTS,
        FieldColumn::new("queue_name").from("queue.name"),
        FieldColumn::new("channel_pid").from("channel_details.name").styled(Derived(pid_cell)),
    ],
    default: "queue_name channel_pid consumer_tag ack_required prefetch_count active arguments",
};
const CONNECTIONS: ColumnSet = ColumnSet {
    plain: "name port host peer_port peer_host ssl ssl_protocol ssl_key_exchange ssl_cipher ssl_hash peer_cert_subject \
     peer_cert_issuer peer_cert_validity state channels auth_mechanism user vhost timeout frame_max channel_max \
     recv_oct recv_cnt send_oct send_cnt send_pend connected_at",
    others: &[
        FieldColumn::new("pid").from("name").styled(Derived(pid_cell)),
        FieldColumn::new("protocol").styled(Derived(protocol_cell)),
        FieldColumn::new("client_properties").styled(FieldTable),
    ],
    default: "user peer_host peer_port state",
};
const CHANNELS: ColumnSet = ColumnSet {
    plain: "name number user vhost transactional confirm consumer_count messages_unacknowledged messages_uncommitted \
     acks_uncommitted messages_unconfirmed prefetch_count global_prefetch_count state",
    others: &[
        FieldColumn::new("pid").from("name").styled(Derived(pid_cell)),
        FieldColumn::new("connection").from("connection_details.name").styled(Derived(pid_cell)),
    ],
    default: "pid user consumer_count messages_unacknowledged",
};
const VHOSTS: ColumnSet = ColumnSet {
    plain: "name tracing default_queue_type description tags protected_from_deletion cluster_state",
    others: &[],
    default: "name",
};

/// Scripts pass a pid on as one word, so this is the name without its spaces: `<127.0.0.1:50312-127.0.0.1:5672/1>`.
pub fn pid(name: &str) -> String {
    format!("<{}>", name.replace(" -> ", "-").replace(" (", "/").replace(')', ""))
}

/// `AMQP 0-9-1` is `{0,9,1}`.
fn protocol_cell(name: &Json) -> Json {
    format!("{{{}}}", name.as_str().unwrap_or_default().trim_start_matches("AMQP ").replace('-', ",")).into()
}

fn pid_cell(name: &Json) -> Json {
    name.as_str().map(pid).unwrap_or_default().into()
}

pub fn run(ctl: &Ctl, command: ListCommand) -> Result {
    let vhost = ctl.vhost.as_str();
    let (table, columns, path, banner): (_, _, &[&str], _) = match &command {
        ListCommand::Queues { columns, .. } => {
            (QUEUES, columns, &["queues", vhost], format!("queues for vhost {vhost} "))
        }
        ListCommand::Exchanges(it) => (EXCHANGES, it, &["exchanges", vhost], format!("exchanges for vhost {vhost} ")),
        ListCommand::Bindings(it) => (BINDINGS, it, &["bindings", vhost], format!("bindings for vhost {vhost}")),
        ListCommand::Consumers(it) => (CONSUMERS, it, &["consumers", vhost], format!("consumers in vhost {vhost} ")),
        ListCommand::Connections(it) => (CONNECTIONS, it, &["connections"], "connections ".into()),
        ListCommand::Channels(it) => (CHANNELS, it, &["channels"], "channels ".into()),
        ListCommand::Vhosts(it) => (VHOSTS, it, &["vhosts"], "vhosts ".into()),
    };
    let columns = table.choose(columns)?;
    if matches!(command, ListCommand::Queues { .. }) {
        ctl.out
            .banner(format!("Timeout: {}.0 seconds ...", ctl.connection.timeout.unwrap_or(TIMEOUT_SECONDS_DEFAULT)))?;
    }
    ctl.out.banner(format!("Listing {banner}..."))?;
    let is_local = matches!(command, ListCommand::Queues { local: true, .. });
    let fields = columns.iter().map(|column| column.field).chain(is_local.then_some("node"));
    let mut rows = ctl.api()?.list::<Json>(path, &join(fields.map(Into::into), ",")).found()?;
    if let Some(rows) = rows.as_mut().filter(|_| is_local) {
        let asked: NodeName = ctl.api()?.get(&["node-name"])?;
        rows.retain(|row| row["node"] == asked.node);
    }
    // For a missing virtual host, `rabbitmqctl` lists nothing and succeeds.
    if rows.is_none() {
        ctl.out.warn(&format!("{} does not exist", vhost_title(vhost)));
    }
    ctl.out.table(&columns, &rows.unwrap_or_default())
}
