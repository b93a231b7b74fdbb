//! How long the journal takes to write and sync a frame, which is most of a confirm's latency.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

pub const BOUNDS_US: [u64; 14] =
    [100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 5_000_000];
const RECENT_SECONDS: u64 = 60;

#[derive(Default)]
pub struct SyncLatency(Mutex<Samples>);

#[derive(Default)]
struct Samples {
    histogram: Histogram,
    /// A summary for each second of uptime that had a sync, oldest first.
    recent: VecDeque<(u64, Summary)>,
}

#[derive(Clone, Copy, Default)]
pub struct Histogram {
    /// Each sync counts under the first of [`BOUNDS_US`] that it stayed within, or else in the last place.
    pub counts: [u64; BOUNDS_US.len() + 1],
    pub total: Duration,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Summary {
    pub count: u32,
    pub total: Duration,
    pub slowest: Duration,
}

impl Summary {
    fn plus(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            total: self.total + other.total,
            slowest: self.slowest.max(other.slowest),
        }
    }

    pub fn mean(self) -> Duration {
        self.total / self.count.max(1)
    }
}

impl SyncLatency {
    pub fn record(&self, took: Duration, uptime: Duration) {
        let Samples { histogram, recent } = &mut *self.lock();
        histogram.counts[BOUNDS_US.partition_point(|&bound| Duration::from_micros(bound) < took)] += 1;
        histogram.total += took;
        let one = Summary { count: 1, total: took, slowest: took };
        match recent.back_mut() {
            Some((second, summary)) if *second == uptime.as_secs() => *summary = summary.plus(one),
            _ => recent.push_back((uptime.as_secs(), one)),
        }
        if recent.len() as u64 > RECENT_SECONDS {
            recent.pop_front();
        }
    }

    pub fn histogram(&self) -> Histogram {
        self.lock().histogram
    }

    /// Sums up the syncs of the minute before `uptime`.
    pub fn recent(&self, uptime: Duration) -> Summary {
        let state = self.lock();
        let fresh = state.recent.iter().filter(|(second, _)| second + RECENT_SECONDS > uptime.as_secs());
        fresh.fold(Summary::default(), |sum, &(_, summary)| sum.plus(summary))
    }

    fn lock(&self) -> MutexGuard<'_, Samples> {
        self.0.lock().expect("a panic ends the process")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_sync_stays_in_the_histogram_and_leaves_the_recent_summary_after_a_minute() {
        let (latency, us, seconds) = (SyncLatency::default(), Duration::from_micros, Duration::from_secs);
        latency.record(seconds(6), seconds(1));
        latency.record(us(100), seconds(30));
        latency.record(us(102), seconds(30));
        assert_eq!(latency.histogram().counts, [1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
        assert_eq!(latency.recent(seconds(60)).slowest, seconds(6));
        let recent = latency.recent(seconds(61));
        assert_eq!((recent.count, recent.mean(), recent.slowest), (2, us(101), us(102)));
    }
}
