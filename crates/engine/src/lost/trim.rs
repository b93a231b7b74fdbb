//! Keeping lost and found within its size and its age.

use super::item;
use super::stretches::{Stretch, Stretches};
use crate::queue::WAITING_LANE;
use crate::reads::Purpose;
use crate::turn::micros;
use crate::{Engine, Map, QueueKey, VhostKey};
use leveret_store::{Exit, Page, Selection, Seq};
use std::collections::BinaryHeap;

/// Items are read only to learn their age, or the sizes of those from before the start. They come without bodies.
const PAGE_BYTES_MIN: u64 = 64 << 10;
const PAGE_BYTES_MAX: u64 = 4 << 20;
const TRIMS_MAX: usize = 16;
/// Among virtual hosts or bins of about one size, each gives up one part in this many before the largest is looked for again.
const TURN_SHARE: u64 = 8;
/// Of the size limit, one part in this many is never given up for the disk. It would not help, and it holds the rare
/// losses that a flood would otherwise push out by filling the disk.
const SPARED_SHARE: u64 = 16_384;

/// Takes the largest size off a heap, with how much of it to give up before the largest is looked for again.
fn pop_largest<K: Ord>(sizes: &mut BinaryHeap<(u64, K)>) -> Option<(K, u64, u64)> {
    let (bytes, key) = sizes.pop()?;
    let second_bytes = sizes.peek().map_or(0, |(bytes, _)| *bytes);
    Some((key, bytes, (bytes - second_bytes).max(bytes.div_ceil(TURN_SHARE))))
}

impl Engine {
    /// Says how much more of the disk lost and found may take. If that is negative, it gives up as much.
    pub fn set_spare_disk(&mut self, bytes: i64) {
        self.lost.disk_bytes_max = self.lost.bytes.saturating_add_signed(bytes);
    }

    pub(super) fn has_room_for_lost(&self) -> bool {
        self.config.lost_bytes_max.min(self.lost.disk_bytes_max) > 0
    }

    fn lost_bytes_max(&self) -> u64 {
        self.lost.disk_bytes_max.clamp(self.config.lost_bytes_max / SPARED_SHARE, self.config.lost_bytes_max)
    }

    pub(super) fn aged_at(&self, lost_at: u64) -> u64 {
        lost_at.saturating_add(micros(self.config.lost_age_max))
    }

    /// When an item may next be too old, on the monotonic clock.
    pub(crate) fn trim_deadline(&self) -> Option<u64> {
        let is_set = self.lost.aging_at != u64::MAX && self.lost.trims == 0 && !self.stopping;
        is_set.then(|| self.now.monotonic_us.saturating_add(self.lost.aging_at.saturating_sub(self.now.wall_us)))
    }

    /// Asks for the oldest items of bins that may have too old ones, and if the whole is too large, of the largest
    /// bin in the largest virtual host.
    pub(crate) fn trim_lost(&mut self) {
        let mut excess = self.lost.bytes.saturating_sub(self.lost_bytes_max());
        if (excess == 0 && self.now.wall_us < self.lost.aging_at) || self.lost.trims > 0 || self.stopping {
            return;
        }
        let (mut vhosts, mut trims) = (Map::<VhostKey, BinaryHeap<(u64, QueueKey)>>::default(), Vec::new());
        let mut aging_at = u64::MAX;
        for (&key, bin) in &self.lost.bins {
            let (bytes, aged_at) = (self.bin_bytes(key), self.aged_at(bin.oldest_at));
            if bytes == 0 || self.damage_of(key).is_some() {
                // No other source pays for what cannot be trimmed.
                excess = excess.saturating_sub(bytes);
                continue;
            }
            if aged_at <= self.now.wall_us && trims.len() < TRIMS_MAX {
                trims.push((key, 0));
            } else {
                aging_at = aging_at.min(aged_at);
            }
            vhosts.entry(self.queues[key].vhost).or_default().push((bytes, key));
        }
        self.lost.aging_at = aging_at;
        let mut sizes =
            vhosts.iter().map(|(&vhost, bins)| (bins.iter().map(|(bytes, _)| bytes).sum(), vhost)).collect();
        while excess > 0
            && let Some((vhost, vhost_bytes, vhost_share)) = pop_largest(&mut sizes)
            && let Some((key, bytes, bin_share)) = pop_largest(&mut vhosts[&vhost])
        {
            let budget = excess.min(vhost_share).min(bin_share);
            if !self.lost.bins[&key].stretches.cover_all() {
                // Its items must be read first, and until then it is not known who is largest.
                trims.push((key, budget));
                break;
            }
            self.drop_stretches(key, budget);
            let freed = bytes - self.bin_bytes(key);
            excess = excess.saturating_sub(freed);
            vhosts[&vhost].extend((bytes > freed).then_some((bytes - freed, key)));
            sizes.push((vhost_bytes - freed, vhost));
        }
        for (key, budget) in trims {
            let (first, bytes) = (Seq::new(WAITING_LANE, 0), budget.clamp(PAGE_BYTES_MIN, PAGE_BYTES_MAX));
            self.lost.trims += 1;
            self.read(key, Purpose::Trim { budget }, Selection::From { first, bytes }, false);
        }
    }

    fn drop_stretches(&mut self, key: QueueKey, mut budget: u64) {
        while budget > 0
            && let Some(Stretch { end, count, body_bytes }) = self.lost.bins[&key].stretches.pop_oldest()
        {
            let bytes = item::cost(count, body_bytes);
            (budget, self.lost.bytes) = (budget.saturating_sub(bytes), self.lost.bytes - bytes);
            self.take_waiting_below(key, end, count, body_bytes, Exit::Acknowledged);
        }
    }

    /// Takes what is too old, and up to `budget` bytes more.
    pub(crate) fn handle_trim_page(&mut self, key: QueueKey, mut budget: u64, page: Page) {
        self.lost.trims -= 1;
        if !self.queues.contains_key(key) {
            return;
        }
        for stored in self.unpack(key, page.messages).into_iter().flatten() {
            if !self.still_holds(key, stored.seq) {
                continue;
            }
            let lost_at = stored.message.parts().received_at;
            self.lost.bins[&key].oldest_at = lost_at;
            if self.aged_at(lost_at) > self.now.wall_us && (budget == 0 || self.lost.bytes <= self.lost_bytes_max()) {
                break;
            }
            budget = budget.saturating_sub(item::cost(1, stored.body_bytes.into()));
            self.take_lost(key, stored.seq, stored.body_bytes, Exit::Acknowledged);
        }
        self.lost.aging_at = self.lost.aging_at.min(self.aged_at(self.lost.bins[&key].oldest_at));
    }

    pub(crate) fn take_lost(&mut self, key: QueueKey, seq: Seq, body_bytes: u32, exit: Exit) {
        self.lost.bytes -= item::cost(1, body_bytes.into());
        self.lost.bins[&key].stretches.remove(seq.number(), body_bytes.into());
        self.take(key, seq, body_bytes, exit);
    }

    /// Returns how many items the bin had.
    pub(crate) fn empty_bin(&mut self, key: QueueKey) -> u64 {
        self.lost.bytes -= self.bin_bytes(key);
        self.lost.bins[&key].stretches = Stretches::default();
        self.purge(key)
    }
}
