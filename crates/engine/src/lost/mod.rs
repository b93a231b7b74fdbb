//! Lost and found: what RabbitMQ would discard without being told to is kept, with the reason.
//!
//! Each source and reason has a bin, which is an annex. A message enters it in the batch in which it is dropped.

mod cause;
mod item;
mod stretches;
mod trim;

pub(crate) use cause::Explanation;
pub(crate) use item::unwrap;

use crate::definition::{AnnexDefinition, Contents, DestinationKind};
use crate::{Engine, Map, QueueKey, VhostKey};
use leveret_store::{DropReason, Message};
use std::cmp::Reverse;
use stretches::Stretches;

/// Past this, one part in eight of the bins is closed.
const BINS_MAX: usize = 20_000;
const CLOSED_SHARE: usize = 8;
/// Of bins that keep nothing and whose source is gone, such as those of reply queues, only the latest stay.
const ORPHANS_MAX: usize = 1000;
/// They are counted each time that this many bins have been opened.
const ORPHAN_CHECK_INTERVAL: u64 = 100;
/// The source under which the counts of closed bins live on.
const OTHERS: &str = "*";
/// Trimming takes about one part in this many of the size limit at a time.
const STRETCH_SHARE: u64 = 4096;
const WARNING_INTERVAL_US: u64 = 60_000_000;

/// A queue or an exchange, which may no longer exist.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub kind: DestinationKind,
    pub name: String,
}

pub(crate) struct Bin {
    pub source: Source,
    pub reason: DropReason,
    /// On the wall clock: the latest loss, and a time before which it holds none.
    pub last_at: u64,
    oldest_at: u64,
    /// On the monotonic clock, and how many losses the log has not mentioned since.
    quiet_until: u64,
    unmentioned: u64,
    stretches: Stretches,
}

pub(crate) struct LostAndFound {
    pub bins: Map<QueueKey, Bin>,
    pub bytes: u64,
    /// How large it may be for the disk's sake.
    disk_bytes_max: u64,
    /// The time of the latest item. No two share one, so that they have an order.
    last_at: u64,
    /// On the wall clock: nothing is too old before this.
    aging_at: u64,
    trims: usize,
    opened: u64,
}

impl Default for LostAndFound {
    fn default() -> Self {
        Self {
            bins: Map::default(),
            bytes: 0,
            disk_bytes_max: u64::MAX,
            last_at: 0,
            aging_at: u64::MAX,
            trims: 0,
            opened: 0,
        }
    }
}

/// Who dropped something, and why.
pub(crate) struct Loss {
    pub vhost: VhostKey,
    pub source: Source,
    pub reason: DropReason,
}

impl Engine {
    pub(crate) fn loss_in(&self, key: QueueKey, reason: DropReason) -> Loss {
        let queue = &self.queues[key];
        Loss { vhost: queue.vhost, source: queue.source(), reason }
    }

    /// Whether a source that wants its losses kept has them kept now.
    pub(crate) fn keeps_lost(&self, is_wanted: bool) -> bool {
        is_wanted && self.has_room_for_lost()
    }

    /// Keeps a message that is being dropped, or only counts it unless `is_wanted`.
    pub(crate) fn lose(&mut self, loss: Loss, is_wanted: bool, message: &Message, explanation: &Explanation) {
        let Some(key) = self.bin(loss) else { return };
        // A damaged bin cannot be trimmed, so it must not grow.
        let is_kept = self.keeps_lost(is_wanted) && self.damage_of(key).is_none();
        self.mention(key, 1, explanation, is_kept);
        if !is_kept {
            return self.tally_loss(key, 1);
        }
        let lost_at = self.now.wall_us.max(self.lost.last_at + 1);
        let item = item::wrap(message, lost_at, &explanation.detail);
        let bin = &mut self.lost.bins[&key];
        (bin.last_at, self.lost.last_at) = (lost_at, lost_at);
        if self.queues[key].waiting.count == 0 {
            bin.oldest_at = lost_at;
            self.lost.aging_at = self.lost.aging_at.min(self.aged_at(lost_at));
        }
        let body_bytes = item.parts().body.len() as u64;
        self.lost.bytes += item::cost(1, body_bytes);
        // The index of what falls due then lists the newest first.
        let seq = self.put_waiting(key, u64::MAX - lost_at, &item);
        self.lost.bins[&key].stretches.add(seq.number(), body_bytes, self.config.lost_bytes_max / STRETCH_SHARE);
    }

    /// For messages whose bodies go.
    pub(crate) fn count_losses(&mut self, loss: Loss, count: u64, explanation: &Explanation) {
        if let Some(key) = (count > 0).then(|| self.bin(loss)).flatten() {
            self.mention(key, count, explanation, false);
            self.tally_loss(key, count);
        }
    }

    fn tally_loss(&mut self, key: QueueKey, count: u64) {
        let bin = &mut self.lost.bins[&key];
        bin.last_at = bin.last_at.max(self.now.wall_us);
        let reason = bin.reason;
        self.tally(key, reason, count);
    }

    fn mention(&mut self, key: QueueKey, count: u64, Explanation { detail, fix }: &Explanation, is_kept: bool) {
        let bin = &mut self.lost.bins[&key];
        bin.unmentioned += count;
        if self.now.monotonic_us < bin.quiet_until {
            return;
        }
        bin.quiet_until = self.now.monotonic_us + WARNING_INTERVAL_US;
        let (count, reason, Source { kind, name }) =
            (std::mem::take(&mut bin.unmentioned), bin.reason.name(), &bin.source);
        let (kind, vhost) = (kind.name(), &self.vhosts[self.queues[key].vhost].definition.name);
        let fate = if is_kept { "`leveret lost list` shows what is kept" } else { "only the count is kept" };
        let messages = if count == 1 { "message" } else { "messages" };
        tracing::warn!(
            "{kind} {name:?} in vhost {vhost:?} dropped {count} {messages} as {reason}: {detail:?}; {fix}; {fate}"
        );
    }

    /// `None` if the virtual host is gone.
    fn bin(&mut self, Loss { vhost, source, reason }: Loss) -> Option<QueueKey> {
        let namesakes = self.vhosts.get(vhost)?.bins.get(source.name.as_str()).into_iter().flatten();
        let is_it =
            |key: &&QueueKey| (self.lost.bins[*key].source.kind, self.lost.bins[*key].reason) == (source.kind, reason);
        if let Some(&key) = namesakes.into_iter().find(is_it) {
            return Some(key);
        }
        if source.name != OTHERS {
            self.make_room_for_bin();
        }
        let annex = AnnexDefinition { owner: source.name, owner_kind: source.kind, contents: Contents::Lost(reason) };
        Some(self.create_annex(vhost, annex, true))
    }

    pub(crate) fn install_bin(&mut self, key: QueueKey, kind: DestinationKind, reason: DropReason, last_at: u64) {
        let queue = &self.queues[key];
        let source = Source { kind, name: queue.definition.name.clone() };
        self.vhosts[queue.vhost].bins.entry(source.name.as_str().into()).or_default().push(key);
        let stretches = Stretches::after(queue.waiting.count, queue.ready.next_number);
        self.lost
            .bins
            .insert(key, Bin { source, reason, last_at, oldest_at: 0, quiet_until: 0, unmentioned: 0, stretches });
        self.lost.bytes += self.bin_bytes(key);
        self.lost.last_at = self.lost.last_at.max(last_at);
        if queue.waiting.count > 0 {
            self.lost.aging_at = 0;
        }
    }

    fn make_room_for_bin(&mut self) {
        self.lost.opened += 1;
        if self.lost.opened.is_multiple_of(ORPHAN_CHECK_INTERVAL) {
            let orphans = self.bins_by_claim(|key, Source { kind, name }| {
                let queue = &self.queues[key];
                queue.waiting.count == 0 && self.vhosts[queue.vhost].find(*kind, name).is_none()
            });
            orphans.into_iter().skip(ORPHANS_MAX).for_each(|key| self.merge_into_others(key));
        }
        if self.lost.bins.len() >= BINS_MAX {
            let closed = self.bins_by_claim(|_, _| true).into_iter().rev().take(BINS_MAX / CLOSED_SHARE);
            let mut bodies = 0;
            for key in closed {
                bodies += self.queues[key].waiting.count;
                self.merge_into_others(key);
            }
            if bodies > 0 {
                tracing::warn!("lost and found has {BINS_MAX} sources and reasons, and gave up {bodies} messages");
            }
        }
    }

    /// Best claim to stay first. The virtual hosts take turns, so one with many bins pushes out only its own. Each
    /// puts forward those that keep bodies, and then those with the latest loss.
    fn bins_by_claim(&self, is_chosen: impl Fn(QueueKey, &Source) -> bool) -> Vec<QueueKey> {
        let chosen =
            self.lost.bins.iter().filter(|&(&key, bin)| bin.source.name != OTHERS && is_chosen(key, &bin.source));
        let mut keys = Vec::from_iter(chosen.map(|(&key, _)| key));
        keys.sort_by_cached_key(|key| {
            let queue = &self.queues[*key];
            Reverse((queue.waiting.count > 0, self.lost.bins[key].last_at, queue.id))
        });
        let mut turns: Map<VhostKey, usize> = Map::default();
        let mut take_turn = |key: QueueKey| {
            let turn = turns.entry(self.queues[key].vhost).or_default();
            *turn += 1;
            (*turn, key)
        };
        let mut ranked = Vec::from_iter(keys.into_iter().map(&mut take_turn));
        ranked.sort_by_key(|&(turn, _)| turn);
        ranked.into_iter().map(|(_, key)| key).collect()
    }

    fn merge_into_others(&mut self, key: QueueKey) {
        let (vhost, total) = (self.queues[key].vhost, self.queues[key].books.entered);
        let Bin { source, reason, .. } = self.close_bin(key);
        let others = self.bin(Loss { vhost, source: Source { name: OTHERS.into(), ..source }, reason });
        self.tally_loss(others.expect("the virtual host exists"), total);
    }

    pub(crate) fn close_bin(&mut self, key: QueueKey) -> Bin {
        self.lost.bytes -= self.bin_bytes(key);
        let (bin, queue) = (self.lost.bins.swap_remove(&key).expect("it is a bin"), self.close_queue(key, None));
        let (by_name, name) = (&mut self.vhosts[queue.vhost].bins, bin.source.name.as_str());
        by_name[name].retain(|&other| other != key);
        if by_name[name].is_empty() {
            by_name.swap_remove(name);
        }
        bin
    }

    fn bin_bytes(&self, key: QueueKey) -> u64 {
        let waiting = &self.queues[key].waiting;
        item::cost(waiting.count, waiting.body_bytes)
    }
}
