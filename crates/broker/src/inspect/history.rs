//! The volumes of history, and what their items say. Times are in nanoseconds since the Unix epoch.

use crate::access::principal::{Permission, Principal};
use crate::broker::Broker;
use crate::definition::VolumeKind;
use crate::flow::history::index::volume_in;
use crate::keys::{Map, QueueKey};
use crate::message::note::{HistoryExit, Note};
use crate::names::ObjectName;
use leveret_store::{Departure, DropReason, QueueId, Seq, Stored};
use std::collections::BTreeSet;

pub struct HistoryInfo {
    pub volumes: Vec<VolumeInfo>,
    /// Nothing that left later has been trimmed.
    pub complete_since: u64,
    /// How many queues and exchanges have volumes that the caller may not read.
    pub unreadable: usize,
}

#[derive(Debug, Clone)]
pub struct VolumeInfo {
    pub queue: QueueKey,
    pub queue_id: QueueId,
    pub source: ObjectName,
    /// Of two queues that have had one name, the later has the higher id.
    pub source_id: u64,
    pub is_in_doubt: bool,
    pub lanes: Vec<u16>,
    /// No item left after this.
    pub last_at: u64,
    /// Every message that has come to the source so far has a lower number. It is tight only if the source was named.
    pub numbers_end: u64,
    /// For messages that all left at once, and are stored as they were: the time and the note of that.
    bulk: Option<(u64, Vec<u8>)>,
}

/// What became of one message.
#[derive(Debug, Clone)]
pub struct Item<'a> {
    /// In microseconds.
    pub received_at: u64,
    pub left_at: u64,
    /// Its number in its queue, which is its place in the order of arrival.
    pub number: u64,
    pub deliveries: u32,
    pub is_whole: bool,
    pub note: Note<'a>,
}

impl VolumeInfo {
    pub fn is_bulk(&self) -> bool {
        self.bulk.is_some()
    }

    /// False if no item here left for this reason. What is purged is always kept in bulk.
    pub fn may_have(&self, reason: &str) -> bool {
        match &self.bulk {
            Some((_, note)) => Note::decode(note).reason == reason,
            None => reason != DropReason::Purged.name(),
        }
    }

    /// For a message that a scan of this volume has found.
    pub fn item<'a>(&'a self, stored: &'a Stored) -> Item<'a> {
        let time = stored.message.parts().received_at;
        if let Some((left_at, note)) = &self.bulk {
            let note = Note::decode(note);
            let deliveries = stored.requeues + u32::from(note.exit == HistoryExit::Acknowledged);
            let number = stored.seq.number();
            return Item { received_at: time, left_at: *left_at, number, deliveries, is_whole: true, note };
        }
        let Departure { received_at, deliveries, is_whole, note } =
            Departure::of(&stored.message).expect("the store made it");
        Item { received_at, left_at: time, number: stored.due_at - 1, deliveries, is_whole, note: Note::decode(note) }
    }
}

/// The history that `who` may read: of the queues and exchanges with the name `source`, or of all.
pub fn history(broker: &Broker, who: &Principal, source: Option<&str>) -> HistoryInfo {
    let mut info =
        HistoryInfo { volumes: Vec::new(), complete_since: broker.history.horizon(who.vhost()), unreadable: 0 };
    let named = broker.queues.iter().map(|(_, queue)| &queue.common).filter(|it| source == Some(&it.name().name));
    let numbers_ends = Map::from_iter(named.map(|common| (common.id().definition(), common.next_number())));
    let mut unreadable = BTreeSet::new();
    for queue in broker.history.volumes_in(&broker.queues, who.vhost()) {
        let (common, volume) = (&broker.queues[queue].common, volume_in(&broker.queues, queue));
        if volume.is_provisional() || source.is_some_and(|name| name != common.name().name) {
            continue;
        }
        if !who.may(Permission::Read, common.name()) {
            unreadable.insert(common.name());
            continue;
        }
        let kind = &volume.definition.kind;
        info.complete_since = info.complete_since.max(volume.definition.trimmed_at);
        info.volumes.push(VolumeInfo {
            queue,
            queue_id: common.id(),
            source: common.name().clone(),
            source_id: volume.definition.source_id.0,
            is_in_doubt: matches!(kind, VolumeKind::Recent | VolumeKind::InDoubt),
            lanes: volume.lanes().into(),
            last_at: volume.last_at(),
            numbers_end: numbers_ends.get(&volume.definition.source_id).copied().unwrap_or(Seq::MAX.number()),
            bulk: if let VolumeKind::Bulk { left_at, note } = kind { Some((*left_at, note.clone())) } else { None },
        });
    }
    HistoryInfo { unreadable: unreadable.len(), ..info }
}
