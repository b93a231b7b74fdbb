//! Reading history and the audit, as an operator does.

use super::{PAGE_BYTES, Sim, finish_scan, id_of, try_scans};
use leveret_broker::inspect::{self, HistoryInfo};
use leveret_broker::jobs::{self, Action};
use leveret_broker::{Act, HistoryExit, Note, QueueKey, Refusal};
use leveret_codec::Properties;
use leveret_store::{Selection, Seq};

/// History leaves the disk this much sooner than lost and found does.
const DISK_MARGIN_BYTES: i64 = 32 << 20;

/// What history says of one message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Item {
    pub source: String,
    /// Its message id, or else the id in its body.
    pub id: u64,
    /// The id in its body, if that was kept.
    pub body: Option<u64>,
    pub exit: HistoryExit,
    pub reason: String,
    pub to: Vec<String>,
    pub user: String,
    pub connection: String,
    pub consumer_tag: String,
    pub deliveries: u32,
    pub is_in_doubt: bool,
    pub received_us: u64,
    pub left_ns: u64,
    pub volume: QueueKey,
    pub seq: Seq,
}

impl Sim {
    /// Measures the disk as the real driver does, such that history must give way once the folder has `bytes`.
    pub fn spare_disk_up_to(&mut self, bytes: u64) {
        let needed = self.disk.used_bytes().saturating_sub(self.applier.store().dead_bytes());
        self.engine.broker.set_spare_disk(DISK_MARGIN_BYTES + bytes.cast_signed() - needed.cast_signed());
    }
}

pub fn history_of(sim: &Sim, vhost: &str, source: Option<&str>) -> HistoryInfo {
    inspect::history(&sim.engine.broker, &sim.engine.owner(vhost), source)
}

/// In order of departure. Those that left at once are in order of arrival.
pub fn try_items(sim: &mut Sim, vhost: &str) -> Result<Vec<Item>, Refusal> {
    sim.settle();
    let (volumes, bytes) = (history_of(sim, vhost, None).volumes, 8 * PAGE_BYTES);
    let lanes = volumes.iter().flat_map(|volume| volume.lanes.iter().map(|&lane| (volume.queue, Seq::new(lane, 0))));
    let selections = lanes.map(|(queue, first)| (queue, Selection::From { first, bytes })).collect();
    let mut items = Vec::new();
    for held in try_scans(sim, selections, &Action::Look { with_bodies: true })?.held {
        let volume = volumes.iter().find(|volume| volume.queue == held.queue).unwrap();
        let (item, parts) = (volume.item(&held.stored), held.stored.message.parts());
        let Note { exit, reason, to, user, connection, consumer_tag } = item.note;
        let message_id = Properties::parse(parts.properties).unwrap().message_id;
        let named = message_id.and_then(|id| str::from_utf8(id).ok()?.parse().ok());
        assert!(item.is_whole || parts.body.is_empty());
        let found = Item {
            source: volume.source.name.clone(),
            id: named.unwrap_or_else(|| id_of(parts.body)),
            body: item.is_whole.then(|| id_of(parts.body)),
            exit,
            reason: reason.into(),
            to: to.into_iter().map(Into::into).collect(),
            user: user.into(),
            connection: connection.into(),
            consumer_tag: consumer_tag.into(),
            deliveries: item.deliveries,
            is_in_doubt: volume.is_in_doubt,
            received_us: item.received_at,
            left_ns: item.left_at,
            volume: held.queue,
            seq: held.stored.seq,
        };
        items.push(((item.left_at, item.number), found));
    }
    items.sort_by_key(|&(order, _)| order);
    Ok(items.into_iter().map(|(_, item)| item).collect())
}

/// Newest first, each as in `guest amqp purge queue orders`.
pub fn audit_entries(sim: &mut Sim) -> Vec<String> {
    let (mut entries, mut end) = (Vec::new(), u64::MAX);
    loop {
        let scan = jobs::begin_audit_scan(&mut sim.engine.broker, end, 1 << 20);
        let held = finish_scan(sim, scan).unwrap().held;
        let Some(last) = held.last() else { return entries };
        end = last.stored.seq.number();
        entries.extend(held.iter().map(|held| {
            let Act { user, via, action, kind, name, .. } = Act::of(&held.stored.message).unwrap();
            format!("{user} {} {action} {kind} {name}", via.name())
        }));
    }
}
