//! Finding, opening and closing the lost queues, and keeping the sum of their sizes.

use crate::batch::budget::INTERNAL_QUEUE_BYTES;
use crate::batch::disk::Fit;
use crate::catalog::state::Catalog;
use crate::conditions::micros;
use crate::definition::Contents;
use crate::flow::internal::internal_definition;
use crate::flow::lost::cause::Explanation;
use crate::flow::lost::deletions::Deletions;
use crate::keys::{Map, QueueKey, VhostKey};
use crate::message::lost::wrap_lost;
use crate::names::ObjectName;
use crate::queues::body::Body;
use crate::queues::common::{Common, QueueMut};
use crate::queues::lost::Lost;
use crate::queues::table::{Queues, QueuesMut};
use leveret_codec::Message;
use leveret_store::{DropReason, Exit, QueueId, QueueSummary, Stored};
use std::cmp::Reverse;
use std::time::Duration;

/// The limit on the number of lost queues.
const QUEUES_MAX: usize = 20_000;
/// The limit is lower if they would take over one part in this many of the budget, but never below [`ORPHANS_MAX`].
const MEMORY_SHARE: u64 = 8;
/// At the limit, one part in this many of the lost queues is closed.
const CLOSED_SHARE: usize = 8;
/// Of lost queues that keep nothing and whose source is gone, such as those of reply queues, only the latest stay.
const ORPHANS_MAX: usize = 1000;
/// [`ORPHANS_MAX`] is enforced each time that this many lost queues have been opened.
const ORPHAN_CHECK_INTERVAL: u64 = 100;
/// The source under which the counts of closed queues live on.
const OTHERS: &str = "*";
/// Trimming takes about one part in this many of the size limit at a time.
const STRETCH_SHARE: u64 = 4096;
/// Of the size limit, one part in this many is kept even when the disk is nearly full. That is too little to matter to
/// the disk, and enough for a rare loss.
const SPARED_SHARE: u64 = 16_384;

/// Who dropped something, and why.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Loss {
    pub vhost: VhostKey,
    pub source: ObjectName,
    pub reason: DropReason,
}

pub(crate) struct LostAndFound {
    pub(super) queues: Map<Loss, QueueKey>,
    pub(super) bytes: u64,
    pub(super) bytes_max: u64,
    /// How large lost and found may be for the disk's sake.
    pub(super) disk_bytes_max: u64,
    /// Space that is about to be freed counts in `disk_bytes_max`, but must not be spent while the disk is this full.
    is_disk_spent: bool,
    pub(super) age_us_max: u64,
    /// The time of the latest item. No two items share a time, so that they have an order.
    last_at: u64,
    /// On the wall clock: no item is too old before this.
    pub(super) aging_at: u64,
    /// How many reads for trimming are on their way.
    pub(super) trims: usize,
    opened: u64,
    pub deletions: Deletions,
}

pub(super) fn lost_in(queues: &Queues, key: QueueKey) -> &Lost {
    queues.body(key).expect("the index has only lost queues")
}

impl LostAndFound {
    pub fn new(bytes_max: u64, age_max: Duration) -> Self {
        Self {
            queues: Map::default(),
            bytes: 0,
            bytes_max,
            disk_bytes_max: u64::MAX,
            is_disk_spent: false,
            age_us_max: micros(age_max),
            last_at: 0,
            aging_at: u64::MAX,
            deletions: Deletions::default(),
            trims: 0,
            opened: 0,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn has_room(&self) -> bool {
        self.bytes_max > 0 && ((self.disk_bytes_max > 0 && !self.is_disk_spent) || self.bytes < self.spared_bytes())
    }

    pub(super) fn spared_bytes(&self) -> u64 {
        self.bytes_max / SPARED_SHARE
    }

    pub fn set_disk_spent(&mut self, is_spent: bool) {
        self.is_disk_spent = is_spent;
    }

    pub fn set_disk_room(&mut self, bytes: u64) {
        self.disk_bytes_max = bytes;
    }

    pub fn queues_in(&self, vhost: VhostKey) -> impl Iterator<Item = QueueKey> {
        self.queues.iter().filter(move |(loss, _)| loss.vhost == vhost).map(|(_, &key)| key)
    }

    /// Keeps a message for each of these losses while there is room, and counts it for the others. All share one copy.
    /// Returns whether any keeps it.
    pub fn keep(
        &mut self,
        catalog: &Catalog,
        queues: &mut QueuesMut,
        losses: &[Loss],
        message: &Message,
        why: &Explanation,
    ) -> bool {
        // No other record may come between those of the copies.
        let keys = Vec::from_iter(losses.iter().map(|loss| self.queue_for(catalog, queues, loss)));
        let (mut item, mut unkept, mut kept_bytes) = (None, Vec::new(), 0);
        let (lost_at, stretch_bytes) =
            (queues.conditions.now.wall_us.max(self.last_at + 1), self.bytes_max / STRETCH_SHARE);
        for (loss, key) in losses.iter().zip(keys) {
            // One commit may drop more than the disk has room for, before any measurement can show that.
            let fits =
                queues.batch.fit(kept_bytes + message.footprint()) == Fit::Now || self.bytes < self.spared_bytes();
            // A damaged queue cannot be trimmed, so it must not grow.
            let is_sound = |&key: &QueueKey| queues.get(key).is_some_and(|queue| queue.common.damage().is_none());
            let Some(key) = key.filter(is_sound).filter(|_| fits && self.has_room()) else {
                unkept.push(loss.clone());
                continue;
            };
            mention(catalog, &mut queues.open(key), 1, why, "`leveret lost list` shows what is kept");
            (self.last_at, self.aging_at) = (lost_at, self.aging_at.min(self.aged_at(lost_at)));
            let is_copy = item.is_some();
            let item = item.get_or_insert_with(|| wrap_lost(message, lost_at, &why.detail));
            self.change(queues, key, |queues| queues.open::<Lost>(key).keep(item, is_copy, stretch_bytes));
            kept_bytes += if is_copy { message.footprint() } else { 0 };
        }
        unkept.into_iter().for_each(|loss| self.count(catalog, queues, loss, 1, why));
        item.is_some()
    }

    /// For messages whose bodies go.
    pub fn count(&mut self, catalog: &Catalog, queues: &mut QueuesMut, loss: Loss, count: u64, why: &Explanation) {
        if let Some(key) = (count > 0).then(|| self.queue_for(catalog, queues, &loss)).flatten() {
            let mut queue = queues.open::<Lost>(key);
            let is_short_of_disk = self.bytes_max > 0 && !self.has_room();
            let fate = if why.is_in_history {
                "history has the bodies"
            } else if is_short_of_disk {
                "only the count is kept while the disk is nearly full"
            } else {
                "only the count is kept"
            };
            mention(catalog, &mut queue, count, why, fate);
            queue.count_only(count);
        }
    }

    /// Removes an item that a lost queue still holds.
    pub fn take(&mut self, queues: &mut QueuesMut, key: QueueKey, item: &Stored, exit: Exit) {
        self.change(queues, key, |queues| queues.open::<Body>(key).take(item.seq, item.body_bytes, exit));
    }

    /// Discards all that a lost queue keeps, and returns how many items that was.
    pub fn empty(&mut self, queues: &mut QueuesMut, key: QueueKey) -> u64 {
        self.change(queues, key, |queues| queues.open::<Lost>(key).empty())
    }

    /// Adds a lost queue whose definition is in the journal already.
    pub fn install(&mut self, queues: &mut QueuesMut, id: QueueId, loss: Loss, stored: &QueueSummary) -> QueueKey {
        let lost = Lost::new(loss.reason, stored);
        (self.bytes, self.last_at) = (self.bytes + lost.bytes(), self.last_at.max(lost.last_at()));
        if lost.count() > 0 {
            self.aging_at = 0;
        }
        let key = queues.install(Common::new(id, loss.vhost, loss.source.clone(), stored), Body::Lost(lost));
        self.queues.insert(loss, key);
        key
    }

    /// Deletes a lost queue with its items and its counts, and returns what it was for.
    pub fn close(&mut self, queues: &mut QueuesMut, key: QueueKey) -> Loss {
        let (common, lost) = (&queues[key].common, lost_in(queues, key));
        let loss = Loss { vhost: common.vhost(), source: common.name().clone(), reason: lost.reason() };
        self.bytes -= lost.bytes();
        self.queues.swap_remove(&loss);
        queues.close(key, DropReason::Deleted);
        loss
    }

    pub(super) fn aged_at(&self, lost_at: u64) -> u64 {
        lost_at.saturating_add(self.age_us_max)
    }

    /// Every change to what a lost queue keeps goes through here, so that the sum stays right.
    pub(super) fn change<T>(
        &mut self,
        queues: &mut QueuesMut,
        key: QueueKey,
        change: impl FnOnce(&mut QueuesMut) -> T,
    ) -> T {
        self.bytes -= lost_in(queues, key).bytes();
        let outcome = change(queues);
        self.bytes += lost_in(queues, key).bytes();
        outcome
    }

    /// `None` if the virtual host is gone.
    fn queue_for(&mut self, catalog: &Catalog, queues: &mut QueuesMut, loss: &Loss) -> Option<QueueKey> {
        if let Some(&key) = self.queues.get(loss) {
            return Some(key);
        }
        let vhost = catalog.get_vhost(loss.vhost)?;
        if loss.source.name != OTHERS {
            self.make_room(catalog, queues);
        }
        let id = queues.batch.records.allocate_id();
        queues
            .batch
            .records
            .define_internal(id, &internal_definition(vhost, loss.source.clone(), Contents::Lost(loss.reason)));
        Some(self.install(queues, QueueId::new(id, true), loss.clone(), &QueueSummary::default()))
    }

    fn make_room(&mut self, catalog: &Catalog, queues: &mut QueuesMut) {
        self.opened += 1;
        if self.opened.is_multiple_of(ORPHAN_CHECK_INTERVAL) {
            let orphans = self.by_claim(queues, |Loss { vhost, source, .. }, lost| {
                lost.count() == 0 && catalog[*vhost].find(source.kind, &source.name).is_none()
            });
            orphans.into_iter().skip(ORPHANS_MAX).for_each(|key| self.merge_into_others(catalog, queues, key));
        }
        let queues_max = QUEUES_MAX.min((queues.batch.budget.total() / MEMORY_SHARE / INTERNAL_QUEUE_BYTES) as usize);
        if self.queues.len() >= queues_max.max(ORPHANS_MAX) {
            let (count, mut bodies) = (self.queues.len(), 0);
            for key in self.by_claim(queues, |_, _| true).into_iter().rev().take(count / CLOSED_SHARE) {
                bodies += lost_in(queues, key).count();
                self.merge_into_others(catalog, queues, key);
            }
            if bodies > 0 {
                tracing::warn!("lost and found has {count} sources and reasons, and gave up {bodies} messages");
            }
        }
    }

    /// The chosen queues, with the best claim to stay first. The virtual hosts take turns, so one with many queues
    /// pushes out only its own. Each puts forward those that keep bodies, and then those with the latest loss.
    fn by_claim(&self, queues: &Queues, is_chosen: impl Fn(&Loss, &Lost) -> bool) -> Vec<QueueKey> {
        let chosen = self
            .queues
            .iter()
            .filter(|&(loss, &key)| loss.source.name != OTHERS && is_chosen(loss, lost_in(queues, key)));
        let mut keys = Vec::from_iter(chosen.map(|(_, &key)| key));
        keys.sort_by_cached_key(|&key| {
            let lost = lost_in(queues, key);
            Reverse((lost.count() > 0, lost.last_at(), queues[key].common.id()))
        });
        let mut turns: Map<VhostKey, usize> = Map::default();
        let take_turn = |key: QueueKey| {
            let turn = turns.entry(queues[key].common.vhost()).or_default();
            *turn += 1;
            (*turn, key)
        };
        let mut ranked = Vec::from_iter(keys.into_iter().map(take_turn));
        ranked.sort_by_key(|&(turn, _)| turn);
        ranked.into_iter().map(|(_, key)| key).collect()
    }

    fn merge_into_others(&mut self, catalog: &Catalog, queues: &mut QueuesMut, key: QueueKey) {
        let total = queues[key].common.books().entered;
        let mut loss = self.close(queues, key);
        loss.source.name = OTHERS.into();
        let others = self.queue_for(catalog, queues, &loss).expect("the virtual host exists");
        queues.open::<Lost>(others).count_only(total);
    }
}

/// Warns of losses, unless the log has lately heard of this queue's. `fate` says what is left of them.
fn mention(
    catalog: &Catalog,
    queue: &mut QueueMut<Lost>,
    count: u64,
    Explanation { detail, fix, .. }: &Explanation,
    fate: &str,
) {
    let Some(count) = queue.mention(count) else { return };
    let (ObjectName { kind, name }, vhost) = (queue.common().name(), &catalog[queue.common().vhost()].definition.name);
    let (kind, reason, messages) =
        (kind.name(), queue.reason().name(), if count == 1 { "message" } else { "messages" });
    tracing::warn!(
        "{kind} {name:?} in vhost {vhost:?} dropped {count} {messages} as {reason}: {detail:?}; {fix}; {fate}"
    );
}
