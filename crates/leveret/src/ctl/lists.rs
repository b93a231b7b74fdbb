//! The lists whose columns can be chosen.

use super::command::{Columns, List};
use super::erlang::join;
use super::output::Style::{Derived, FieldTable, Settings};
use super::{Ctl, output::Column, vhost_title};
use crate::remote::{Exit, Refused, Result, TIMEOUT_SECONDS_DEFAULT};
use serde_json::{Value as Json, json};

/// Columns that the API has under the same names; then those that it has not; then the default choice.
pub(super) struct Table(pub &'static str, pub &'static [Column], pub &'static str);

const ARGUMENTS: Column = Column::new("arguments").styled(FieldTable);

const QUEUES: Table = Table(
    "name durable auto_delete policy operator_policy exclusive exclusive_consumer_tag \
     single_active_consumer_tag messages messages_ready messages_unacknowledged messages_ram messages_ready_ram \
     messages_unacknowledged_ram messages_persistent message_bytes message_bytes_ready message_bytes_unacknowledged \
     message_bytes_ram message_bytes_persistent head_message_timestamp consumers consumer_utilisation \
     consumer_capacity memory state type leader members online messages_retrying messages_deduplicated",
    &[
        ARGUMENTS,
        Column::new("effective_policy_definition").styled(Settings),
        Column::new("pid").from("node").styled(Derived(pid)),
        Column::new("owner_pid").from("owner_pid_details.name").styled(Derived(pid)),
    ],
    "name messages",
);
const EXCHANGES: Table = Table(
    "name type durable auto_delete internal policy messages_delayed messages_deduplicated",
    &[ARGUMENTS],
    "name type",
);
const BINDINGS: Table = Table(
    "routing_key",
    &[
        ARGUMENTS,
        Column::new("source_name").from("source"),
        Column::new("source_kind").from("source").styled(Derived(|_| "exchange".into())),
        Column::new("destination_name").from("destination"),
        Column::new("destination_kind").from("destination_type"),
    ],
    "source_name source_kind destination_name destination_kind routing_key arguments",
);
const CONSUMERS: Table = Table(
    "consumer_tag ack_required prefetch_count active activity_status",
    &[
        ARGUMENTS,
        Column::new("queue_name").from("queue.name"),
        Column::new("channel_pid").from("channel_details.name").styled(Derived(pid)),
    ],
    "queue_name channel_pid consumer_tag ack_required prefetch_count active arguments",
);
const CONNECTIONS: Table = Table(
    "name port host peer_port peer_host ssl ssl_protocol ssl_key_exchange ssl_cipher ssl_hash peer_cert_subject \
     peer_cert_issuer peer_cert_validity state channels auth_mechanism user vhost timeout frame_max channel_max \
     recv_oct recv_cnt send_oct send_cnt send_pend connected_at",
    &[
        Column::new("pid").from("name").styled(Derived(pid)),
        Column::new("protocol").styled(Derived(|_| "{0,9,1}".into())),
        Column::new("client_properties").styled(FieldTable),
    ],
    "user peer_host peer_port state",
);
const CHANNELS: Table = Table(
    "name number user vhost transactional confirm consumer_count messages_unacknowledged messages_uncommitted \
     acks_uncommitted messages_unconfirmed prefetch_count global_prefetch_count state",
    &[
        Column::new("pid").from("name").styled(Derived(pid)),
        Column::new("connection").from("connection_details.name").styled(Derived(pid)),
    ],
    "pid user consumer_count messages_unacknowledged",
);
const VHOSTS: Table =
    Table("name tracing default_queue_type description tags protected_from_deletion cluster_state", &[], "name");

/// Scripts pass a pid on as one word, so this is the name without its spaces: `<127.0.0.1:50312-127.0.0.1:5672/1>`.
pub fn pid(name: &Json) -> Json {
    let Some(name) = name.as_str() else { return json!("") };
    format!("<{}>", name.replace(" -> ", "-").replace(" (", "/").replace(')', "")).into()
}

impl Table {
    pub fn choose(&self, Columns { columns }: &Columns) -> Result<Vec<Column>> {
        let Self(plain, others, default) = *self;
        let all: Vec<_> = plain.split(' ').map(Column::new).chain(others.iter().copied()).collect();
        let asked: Vec<_> = columns.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect();
        let (mut chosen, mut unknown) = (Vec::<Column>::new(), Vec::new());
        for name in if asked.is_empty() { default.split(' ').collect() } else { asked } {
            match all.iter().find(|column| column.name == name) {
                Some(_) if chosen.iter().any(|column| column.name == name) => {}
                Some(&column) => chosen.push(column),
                None => unknown.push(name),
            }
        }
        if !unknown.is_empty() {
            let (unknown, all) = (unknown.join(", "), join(all.iter().map(|column| column.name.into()), ", "));
            return Err(Exit::Usage.because(format!("Info key(s) {unknown} are not supported. There are: {all}")));
        }
        Ok(chosen)
    }
}

impl Ctl {
    pub(super) fn list(&self, command: List) -> Result {
        let vhost = self.vhost.as_str();
        let (table, columns, path, banner): (_, _, &[&str], _) = match &command {
            List::Queues { columns, .. } => (QUEUES, columns, &["queues", vhost], format!("queues for vhost {vhost} ")),
            List::Exchanges(it) => (EXCHANGES, it, &["exchanges", vhost], format!("exchanges for vhost {vhost} ")),
            List::Bindings(it) => (BINDINGS, it, &["bindings", vhost], format!("bindings for vhost {vhost}")),
            List::Consumers(it) => (CONSUMERS, it, &["consumers", vhost], format!("consumers in vhost {vhost} ")),
            List::Connections(it) => (CONNECTIONS, it, &["connections"], "connections ".into()),
            List::Channels(it) => (CHANNELS, it, &["channels"], "channels ".into()),
            List::Vhosts(it) => (VHOSTS, it, &["vhosts"], "vhosts ".into()),
        };
        let columns = table.choose(columns)?;
        if matches!(command, List::Queues { .. }) {
            self.out.banner(format!(
                "Timeout: {}.0 seconds ...",
                self.connection.timeout.unwrap_or(TIMEOUT_SECONDS_DEFAULT)
            ))?;
        }
        self.out.banner(format!("Listing {banner}..."))?;
        let is_local = matches!(command, List::Queues { local: true, .. });
        let fields = columns.iter().map(|column| column.field).chain(is_local.then_some("node"));
        let mut rows = self.api()?.list(path, &[("columns", &join(fields.map(Into::into), ","))]).found()?;
        if let Some(rows) = rows.as_mut().filter(|_| is_local) {
            let asked = self.api()?.get(&["node-name"])?;
            rows.retain(|row| row["node"] == asked["node"]);
        }
        // `rabbitmqctl` lists nothing, and succeeds.
        if rows.is_none() {
            self.out.warn(&format!("{} does not exist", vhost_title(vhost)));
        }
        self.out.table(&columns, &rows.unwrap_or_default())
    }
}
