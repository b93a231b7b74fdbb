//! Keeping lost and found within its size and its age.

use crate::batch::reads::Purpose;
use crate::conditions::Conditions;
use crate::flow::largest::{Largest, pop_largest};
use crate::flow::lost::index::{LostAndFound, lost_in};
use crate::keys::{Map, QueueKey, VhostKey};
use crate::message::lost::lost_cost;
use crate::queues::body::Body;
use crate::queues::entry::WAITING_LANE;
use crate::queues::lost::Lost;
use crate::queues::table::QueuesMut;
use leveret_store::{Exit, Page, Selection, Seq};
use std::collections::BinaryHeap;

/// Items are read only to learn their age, or the sizes of those from before the start. They come without bodies.
const PAGE_BYTES_MIN: u64 = 64 << 10;
const PAGE_BYTES_MAX: u64 = 4 << 20;
const TRIMS_MAX: usize = 16;

impl LostAndFound {
    fn excess(&self) -> u64 {
        self.bytes.saturating_sub(self.disk_bytes_max.clamp(self.spared_bytes(), self.bytes_max))
    }

    /// When an item may next be too old, on the monotonic clock.
    pub fn deadline(&self, &Conditions { now, is_stopping, .. }: &Conditions) -> Option<u64> {
        let is_set = self.aging_at != u64::MAX && self.trims == 0 && !is_stopping;
        is_set.then(|| now.monotonic_us.saturating_add(self.aging_at.saturating_sub(now.wall_us)))
    }

    /// Asks for the oldest items of the queues that may have too old ones. If the whole is too large, trims the
    /// largest queue of the largest virtual host.
    pub fn trim(&mut self, queues: &mut QueuesMut) {
        let (mut excess, wall_us) = (self.excess(), queues.conditions.now.wall_us);
        if (excess == 0 && wall_us < self.aging_at) || self.trims > 0 || queues.conditions.is_stopping {
            return;
        }
        let (mut vhosts, mut reads) = (Map::<VhostKey, BinaryHeap<(u64, QueueKey)>>::default(), Vec::new());
        let mut aging_at = u64::MAX;
        for (loss, &key) in &self.queues {
            let lost = lost_in(queues, key);
            if lost.bytes() == 0 || queues[key].common.damage().is_some() {
                // No other source pays for what cannot be trimmed.
                excess = excess.saturating_sub(lost.bytes());
                continue;
            }
            match self.aged_at(lost.oldest_at()) {
                aged_at if aged_at <= wall_us && reads.len() < TRIMS_MAX => reads.push((key, 0)),
                aged_at => aging_at = aging_at.min(aged_at),
            }
            vhosts.entry(loss.vhost).or_default().push((lost.bytes(), key));
        }
        self.aging_at = aging_at;

        let mut sizes = vhosts.iter().map(|(&vhost, own)| (own.iter().map(|(bytes, _)| bytes).sum(), vhost)).collect();
        while excess > 0
            && let Some(vhost) = pop_largest(&mut sizes)
            && let Some(Largest { key, bytes, share }) = pop_largest(&mut vhosts[&vhost.key])
        {
            let budget = excess.min(vhost.share).min(share);
            if !lost_in(queues, key).knows_its_sizes() {
                // Until the queue's items have been read, it is not known which queue is largest.
                reads.push((key, budget));
                break;
            }
            self.change(queues, key, |queues| queues.open::<Lost>(key).drop_oldest(budget));
            let freed = bytes - lost_in(queues, key).bytes();
            excess = excess.saturating_sub(freed);
            vhosts[&vhost.key].extend((bytes > freed).then_some((bytes - freed, key)));
            sizes.push((vhost.bytes - freed, vhost.key));
        }
        self.trims = reads.len();
        for (key, budget) in reads {
            let (first, bytes) = (Seq::new(WAITING_LANE, 0), budget.clamp(PAGE_BYTES_MIN, PAGE_BYTES_MAX));
            queues.open::<Lost>(key).read(Purpose::Trim { budget }, Selection::From { first, bytes }, false);
        }
    }

    /// Takes what is too old, and up to `budget` bytes more.
    pub fn handle_trim_page(&mut self, queues: &mut QueuesMut, key: QueueKey, mut budget: u64, page: Page) {
        self.trims -= 1;
        let Some(mut queue) = queues.try_open::<Body>(key) else { return };
        for item in queue.unpack(page.messages).into_iter().flatten() {
            if !queues.still_holds(key, item.seq) {
                continue;
            }
            let lost_at = item.message.parts().received_at;
            queues.open::<Lost>(key).note_oldest(lost_at);
            if self.aged_at(lost_at) > queues.conditions.now.wall_us && (budget == 0 || self.excess() == 0) {
                break;
            }
            budget = budget.saturating_sub(lost_cost(1, item.body_bytes.into()));
            self.take(queues, key, &item, Exit::Acknowledged);
        }
        self.aging_at = self.aging_at.min(self.aged_at(lost_in(queues, key).oldest_at()));
    }
}
