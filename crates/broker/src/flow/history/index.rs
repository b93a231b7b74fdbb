//! Finding, opening and closing the volumes, and keeping the sum of their sizes.
//!
//! Times are in nanoseconds since the Unix epoch. No two departures share one, so that they have an order.

use crate::batch::budget::Use;
use crate::catalog::state::Catalog;
use crate::conditions::micros;
use crate::config::BrokerConfig;
use crate::definition::{Definition, HistoryMode, VolumeDefinition, VolumeKind};
use crate::flow::history::bookmarks::Bookmarks;
use crate::keys::{Map, Owner, QueueKey, VhostKey};
use crate::message::note::Act;
use crate::names::ObjectName;
use crate::queues::audit::Audit;
use crate::queues::body::Body;
use crate::queues::common::{Common, QueueMut};
use crate::queues::table::{Queues, QueuesMut};
use crate::queues::volume::{Doubt, Volume};
use leveret_store::{DefinitionId, DropReason, QueueId, QueueSummary, Ticket};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// With no memory for another volume, one part in this many is closed.
const CLOSED_SHARE: usize = 8;
/// History leaves the disk this much sooner than lost and found does.
const DISK_MARGIN_BYTES: i64 = 32 << 20;
/// For this long after each page of a rewind, history may be twice as large, and take this much of its margin on the
/// disk. The copies would otherwise push out the items that are still to be sent.
const REWIND_US: u64 = 2_000_000;
const REWIND_DISK_BYTES: i64 = 64 << 20;
/// While departures go unrecorded, the horizon is stored this far ahead, so that it is not written for each.
const GAP_NS: u64 = 1_000_000_000;

/// Which of a queue's volumes takes further items.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slot {
    Log(DefinitionId),
    Recent(Owner, DefinitionId),
}

pub(crate) struct History {
    pub(super) default_mode: HistoryMode,
    pub(super) volumes: BTreeSet<QueueKey>,
    pub(super) open: BTreeMap<Slot, QueueKey>,
    /// The last bulk, with its batch. Until that is sealed, more can join it.
    pub(super) last_bulk: Option<(Ticket, QueueKey)>,
    /// The sums of [`Volume::bytes`] and of [`Volume::bytes_to_stay`].
    bytes: u64,
    pub(super) bytes_to_stay: u64,
    bytes_max: u64,
    /// How large history may be for the disk's sake. It is negative if the disk would be short even with none.
    pub(super) disk_bytes_max: i64,
    /// Set while a rewind seems to be under way. On the monotonic clock.
    pub(super) rewinds_until: Option<u64>,
    pub(super) age_us_max: u64,
    /// Every departure so far was before this, and every later one will not be.
    next_at: u64,
    /// Nothing that left after these times is missing, except from a volume that says so itself.
    began_at: u64,
    horizons: Map<VhostKey, (DefinitionId, u64)>,
    audit: Option<QueueKey>,
    pub bookmarks: Bookmarks,
    /// How many messages have been found in doubt since the start.
    pub(super) in_doubt: u64,
}

pub(crate) fn volume_in(queues: &Queues, key: QueueKey) -> &Volume {
    queues.body(key).expect("the index has only volumes")
}

impl History {
    pub fn new(config: &BrokerConfig) -> Self {
        Self {
            default_mode: config.default_history,
            volumes: BTreeSet::new(),
            open: BTreeMap::new(),
            last_bulk: None,
            bytes: 0,
            bytes_to_stay: 0,
            bytes_max: config.history_bytes_max,
            disk_bytes_max: i64::MAX,
            rewinds_until: None,
            age_us_max: micros(config.history_age_max),
            next_at: 0,
            began_at: 0,
            horizons: Map::default(),
            audit: None,
            bookmarks: Bookmarks::default(),
            in_doubt: 0,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn in_doubt(&self) -> u64 {
        self.in_doubt
    }

    pub(super) fn limit(&self) -> u64 {
        let (factor, more_bytes) = if self.rewinds_until.is_some() { (2, REWIND_DISK_BYTES) } else { (1, 0) };
        self.bytes_max.saturating_mul(factor).min(self.disk_bytes_max.saturating_add(more_bytes).max(0) as u64)
    }

    pub fn note_rewind(&mut self, now_us: u64) {
        self.rewinds_until = Some(now_us + REWIND_US);
    }

    /// `bytes` is what lost and found could still take if there were no history.
    pub fn set_disk_room(&mut self, bytes: i64) {
        self.disk_bytes_max = bytes.saturating_sub(DISK_MARGIN_BYTES);
    }

    pub fn volumes_in<'a>(&'a self, queues: &'a Queues, vhost: VhostKey) -> impl Iterator<Item = QueueKey> + 'a {
        self.volumes.iter().copied().filter(move |&key| queues[key].common.vhost() == vhost)
    }

    pub fn horizon(&self, vhost: VhostKey) -> u64 {
        self.horizons.get(&vhost).map_or(0, |&(_, at)| at).max(self.began_at)
    }

    /// The time of the first of `count` departures.
    pub fn take_times(&mut self, wall_us: u64, count: u64) -> u64 {
        let first = self.next_at.max(wall_us * 1000);
        self.next_at = first + count;
        first
    }

    /// Every change to a volume's size goes through here, so that the sums stay right.
    pub fn change<T>(&mut self, queues: &mut QueuesMut, key: QueueKey, change: impl FnOnce(&mut QueuesMut) -> T) -> T {
        self.subtract(volume_in(queues, key));
        let outcome = change(queues);
        self.add(volume_in(queues, key));
        outcome
    }

    fn add(&mut self, volume: &Volume) {
        (self.bytes, self.bytes_to_stay) = (self.bytes + volume.bytes(), self.bytes_to_stay + volume.bytes_to_stay());
    }

    fn subtract(&mut self, volume: &Volume) {
        (self.bytes, self.bytes_to_stay) = (self.bytes - volume.bytes(), self.bytes_to_stay - volume.bytes_to_stay());
    }

    /// Adds a volume from the store. The connection of a recent one has ended with the engine before.
    pub fn restore(
        &mut self,
        queues: &mut QueuesMut,
        id: QueueId,
        vhost: VhostKey,
        definition: VolumeDefinition,
        stored: &QueueSummary,
    ) {
        let doubt = if definition.kind == VolumeKind::Recent { Doubt::Raised { since: 0 } } else { Doubt::None };
        self.install(queues, id, vhost, Volume::new(definition, doubt, stored), stored);
    }

    fn install(
        &mut self,
        queues: &mut QueuesMut,
        id: QueueId,
        vhost: VhostKey,
        volume: Volume,
        stored: &QueueSummary,
    ) -> QueueKey {
        let name = ObjectName { kind: volume.definition.source_kind, name: volume.definition.source.clone() };
        let slot = slot_of(&volume);
        self.add(&volume);
        self.next_at = self.next_at.max(volume.last_at() + 1);
        let key = queues.install(Common::new(id, vhost, name, stored), Body::Volume(volume.into()));
        self.volumes.insert(key);
        self.open.extend(slot.map(|slot| (slot, key)));
        key
    }

    /// Opens a volume for what leaves `source`.
    pub(super) fn create(
        &mut self,
        catalog: &Catalog,
        queues: &mut QueuesMut,
        source: QueueKey,
        kind: VolumeKind,
        doubt: Doubt,
    ) -> QueueKey {
        let common = &queues[source].common;
        let (vhost, ObjectName { kind: source_kind, name }) = (common.vhost(), common.name().clone());
        let source_id = common.id().definition();
        let definition = VolumeDefinition { source: name, source_kind, source_id, kind, trimmed_at: 0 };
        let (id, empty) = (QueueId::new(queues.batch.records.allocate_id(), true), &QueueSummary::default());
        let key = self.install(queues, id, vhost, Volume::new(definition, doubt, empty), empty);
        store_definition(catalog, &mut queues.open(key));
        key
    }

    /// Closes some volumes if there is no memory for another: the oldest of the queues that have the most, so that a
    /// consumer which keeps crashing costs other queues nothing.
    pub(super) fn make_room(&mut self, catalog: &Catalog, queues: &mut QueuesMut) {
        if queues.batch.budget.is_spent(Use::History) {
            let mut all = Vec::from_iter(self.volumes.iter().map(|&key| (volume_in(queues, key).last_at(), key)));
            all.sort_unstable();
            let mut counts = Map::<_, usize>::default();
            let rank = |&(at, key): &(u64, QueueKey)| {
                let newer = counts.entry((queues[key].common.vhost(), queues[key].common.name())).or_default();
                *newer += 1;
                (Reverse(*newer), at, key)
            };
            let mut ranked = Vec::from_iter(all.iter().rev().map(rank));
            ranked.sort_unstable();
            ranked.truncate(all.len().div_ceil(CLOSED_SHARE));
            ranked.into_iter().for_each(|(_, _, key)| self.give_up(catalog, queues, key));
        }
    }

    /// Closes a volume that still has items.
    pub(super) fn give_up(&mut self, catalog: &Catalog, queues: &mut QueuesMut, key: QueueKey) {
        let last_at = volume_in(queues, key).last_at();
        self.close_up_to(catalog, queues, key, last_at);
    }

    /// Closes a volume, whose virtual host then remembers that what left by `lost_at` may be missing.
    pub(super) fn close_up_to(&mut self, catalog: &Catalog, queues: &mut QueuesMut, key: QueueKey, lost_at: u64) {
        if !volume_in(queues, key).is_provisional() {
            self.raise_horizon(catalog, queues, queues[key].common.vhost(), lost_at);
        }
        self.close(queues, key);
    }

    /// Deletes a volume as if it had never been.
    pub fn close(&mut self, queues: &mut QueuesMut, key: QueueKey) {
        let volume = volume_in(queues, key);
        self.subtract(volume);
        slot_of(volume).map(|slot| self.open.remove(&slot));
        self.volumes.remove(&key);
        queues.close(key, DropReason::Deleted);
    }

    /// Notes that something has just left a queue of the virtual host, and that history had no room for it.
    pub(super) fn note_gap(&mut self, catalog: &Catalog, queues: &mut QueuesMut, vhost: VhostKey) {
        let at = self.take_times(queues.conditions.now.wall_us, 1);
        if self.horizon(vhost) < at {
            self.raise_horizon(catalog, queues, vhost, at + GAP_NS);
        }
    }

    fn raise_horizon(&mut self, catalog: &Catalog, queues: &mut QueuesMut, vhost: VhostKey, at: u64) {
        if at > self.horizon(vhost) {
            let records = &mut queues.batch.records;
            let id = self.horizons.get(&vhost).map_or_else(|| records.allocate_id(), |&(id, _)| id);
            records.define_internal(id, &Definition::Horizon { vhost: catalog[vhost].definition.name.clone(), at });
            self.restore_horizon(id, vhost, at);
        }
    }

    pub fn restore_horizon(&mut self, id: DefinitionId, vhost: VhostKey, at: u64) {
        self.horizons.insert(vhost, (id, at));
    }

    pub fn forget_vhost(&mut self, queues: &mut QueuesMut, vhost: VhostKey) {
        Vec::from_iter(self.volumes_in(queues, vhost)).into_iter().for_each(|key| self.close(queues, key));
        self.horizons.swap_remove(&vhost).into_iter().for_each(|(id, _)| queues.batch.records.undefine(id));
    }

    pub fn audit_queue(&self) -> Option<QueueKey> {
        self.audit
    }

    /// Begins history and the audit, unless the store had them.
    pub fn begin(&mut self, queues: &mut QueuesMut) {
        if self.audit.is_none() {
            let (id, began_at) = (queues.batch.records.allocate_id(), queues.conditions.now.wall_us * 1000);
            queues.batch.records.define_internal(id, &Definition::Audit { began_at });
            self.restore_audit(queues, QueueId::new(id, true), began_at, &QueueSummary::default());
        }
    }

    pub fn restore_audit(&mut self, queues: &mut QueuesMut, id: QueueId, began_at: u64, stored: &QueueSummary) {
        let common = Common::new(id, VhostKey::default(), ObjectName::queue("audit"), stored);
        (self.audit, self.began_at) = (Some(queues.install(common, Body::Audit(Audit))), began_at);
    }

    /// Enters what somebody did in the audit and in the log.
    pub fn audit(&self, queues: &mut QueuesMut, act: Act) {
        let Act { user, via, action, vhost, kind, name } = act;
        let place = vhost.map(|vhost| format!(" in vhost {vhost:?}")).unwrap_or_default();
        tracing::info!("audit: {action} of {kind} {name:?}{place} by {user:?} through {}", via.name());
        self.audit.into_iter().for_each(|key| queues.open::<Audit>(key).add(act));
    }
}

fn slot_of(volume: &Volume) -> Option<Slot> {
    match (&volume.definition.kind, volume.doubt) {
        (VolumeKind::Log, _) => Some(Slot::Log(volume.definition.source_id)),
        (_, Doubt::Open(owner)) => Some(Slot::Recent(owner, volume.definition.source_id)),
        _ => None,
    }
}

pub(super) fn store_definition(catalog: &Catalog, volume: &mut QueueMut<Volume>) {
    let vhost = catalog[volume.common().vhost()].definition.name.clone();
    volume.store_as(&Definition::Volume { vhost, volume: volume.definition.clone() });
}
