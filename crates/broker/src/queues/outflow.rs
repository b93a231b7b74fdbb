//! How fast messages are leaving a queue, which is how much of the cache it can make use of.

const PERIOD_US: u64 = 250_000;
/// In a cache that is getting full, a queue or a stream's reader keeps at most this many times its recent outflow.
pub(super) const KEPT_OUTFLOWS_MAX: u64 = 4;

#[derive(Default)]
pub(super) struct Outflow {
    /// Counts the periods of the monotonic clock.
    period: u64,
    bytes: u64,
    bytes_before: u64,
    /// The period since which a consumer has waited for the store.
    waits_since: Option<u64>,
}

impl Outflow {
    #[inline]
    pub fn add(&mut self, bytes: u64, now_us: u64) {
        let period = now_us / PERIOD_US;
        if period != self.period {
            self.bytes_before = if period == self.period + 1 { self.bytes } else { 0 };
            (self.period, self.bytes) = (period, 0);
        }
        self.bytes += bytes;
    }

    /// The time until [`Self::end_wait`] will not count. If it did, a slow store would make pages smaller, not larger.
    pub fn begin_wait(&mut self, now_us: u64) {
        self.waits_since.get_or_insert(now_us / PERIOD_US);
    }

    pub fn end_wait(&mut self, now_us: u64) {
        let period = now_us / PERIOD_US;
        self.period = period.min(self.period + self.waits_since.take().map_or(0, |since| period - since));
    }

    /// What has left in this period and the one before it.
    #[inline]
    pub fn recent_bytes(&self, now_us: u64) -> u64 {
        match now_us / PERIOD_US - self.period {
            0 => self.bytes + self.bytes_before,
            1 => self.bytes,
            _ => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_left_is_forgotten_after_the_next_period() {
        let mut outflow = Outflow::default();
        outflow.add(5, 0);
        outflow.add(7, PERIOD_US);
        assert_eq!([1, 2, 3].map(|period| outflow.recent_bytes(period * PERIOD_US)), [12, 7, 0]);
        outflow.add(1, 3 * PERIOD_US);
        assert_eq!(outflow.recent_bytes(3 * PERIOD_US), 1);
    }
}
