//! What the counts were in the past. A series gains a point only when it changes, so what is idle costs one point,
//! and what has never been used costs nothing.

use foldhash::HashMap;
use leveret_amqp091::ConnectionKey;
use leveret_broker::{ClientKey, ExchangeKey, QueueKey};
use std::collections::VecDeque;

const MINUTE_MS: i64 = 60_000;
/// Pairs of an age and a step, in milliseconds: up to that age, one point is kept for each step.
const RESOLUTIONS: [(i64, i64); 3] =
    [(10 * MINUTE_MS, 1), (60 * MINUTE_MS, MINUTE_MS), (24 * 60 * MINUTE_MS, 10 * MINUTE_MS)];
/// All series with more than one point share this many. A point takes about 60 bytes.
const POINTS_MAX: usize = 200_000;
/// A rate needs two points, and a round in progress may have added a third.
const POINTS_EACH_MIN: usize = 3;

/// The object that a series is about.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Sampled {
    Broker,
    Vhost(String),
    Queue(QueueKey),
    Exchange(ExchangeKey),
    Channel(ClientKey),
    Connection(ConnectionKey),
}

/// Counts that are sampled together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Measure {
    Lengths,
    Messages,
    Data,
    Churn,
    Resources,
}

/// Times are milliseconds on the sampler's monotonic clock.
#[derive(Default)]
pub struct RateHistory {
    series: HashMap<(Sampled, Measure), Series>,
    /// When the last two complete rounds of sampling began.
    pub previous_at: i64,
    pub latest_at: i64,
    /// `latest_at` in milliseconds since the Unix epoch.
    pub latest_timestamp: i64,
    /// How many series had more than one point after the last round.
    active: usize,
}

#[derive(Default)]
pub struct Series {
    points: VecDeque<Point>,
    /// The latest round in which the subject existed.
    seen_at: i64,
}

struct Point {
    at: i64,
    /// As varints. Most counts are small or zero, and there may be hundreds of thousands of points.
    values: Box<[u8]>,
}

fn pack(values: &[u64]) -> Box<[u8]> {
    postcard::to_stdvec(values).expect("a Vec accepts every write").into()
}

impl RateHistory {
    pub fn series(&self, subject: &Sampled, measure: Measure) -> Option<&Series> {
        self.series.get(&(subject.clone(), measure))
    }

    pub fn record(&mut self, at: i64, subject: Sampled, measure: Measure, values: &[u64]) {
        // The broker's own few series are the ones that dashboards draw, so they are never cut short.
        let share = if subject == Sampled::Broker { POINTS_MAX } else { POINTS_MAX / self.active.max(1) };
        let key = (subject, measure);
        if values.iter().all(|&value| value == 0) && !self.series.contains_key(&key) {
            return;
        }
        let series = self.series.entry(key).or_default();
        if series.points.is_empty() && at > self.latest_at {
            series.points.push_back(Point { at: self.latest_at, values: pack(&vec![0; values.len()]) });
        }
        let values = pack(values);
        if series.points.back().is_none_or(|last| last.values != values) {
            series.points.push_back(Point { at, values });
        }
        series.seen_at = at;
        series.thin(at, share.max(POINTS_EACH_MIN));
    }

    /// Makes the round visible, and forgets the subjects that it did not record.
    pub fn finish_round(&mut self, at: i64, timestamp: i64) {
        self.series.retain(|_, series| series.seen_at == at);
        self.active = self.series.values().filter(|series| series.points.len() > 1).count();
        (self.previous_at, self.latest_at, self.latest_timestamp) = (self.latest_at, at, timestamp);
    }
}

impl Series {
    /// The count with this index at a time. For a time before the oldest point, it is that point's.
    pub fn value_at(&self, at: i64, index: usize) -> u64 {
        let point = &self.points[self.points.partition_point(|point| point.at <= at).saturating_sub(1)];
        postcard::from_bytes::<Vec<u64>>(&point.values).expect("`pack` wrote it")[index]
    }

    fn thin(&mut self, now: i64, points_max: usize) {
        let step_of = |at: i64| RESOLUTIONS.iter().find(|(age, _)| now - at <= *age).map(|(_, step)| (step, at / step));
        // Of the points in one step the last is kept, since it holds until the next. All that are too old are one step.
        let mut kept = 0;
        for index in 0..self.points.len() {
            if self.points.get(index + 1).is_none_or(|next| step_of(next.at) != step_of(self.points[index].at)) {
                self.points.swap(kept, index);
                kept += 1;
            }
        }
        self.points.truncate(kept);
        self.points.drain(..kept.saturating_sub(points_max));
        self.points.shrink_to(2 * self.points.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROUND_MS: i64 = 5000;

    fn vhost(number: usize) -> Sampled {
        Sampled::Vhost(number.to_string())
    }

    fn play(history: &mut RateHistory, rounds: std::ops::Range<i64>, subjects: usize, value: impl Fn(i64) -> u64) {
        for round in rounds {
            for number in 0..subjects {
                history.record(round * ROUND_MS, vhost(number), Measure::Messages, &[value(round)]);
            }
            history.finish_round(round * ROUND_MS, 0);
        }
    }

    fn points(history: &RateHistory) -> usize {
        history.series.values().map(|series| series.points.len()).sum()
    }

    #[test]
    fn recent_past_is_exact_and_older_past_is_coarse() {
        let mut history = RateHistory::default();
        play(&mut history, 0..20_001, 1, |round| round as u64);
        let series = history.series(&vhost(0), Measure::Messages).unwrap();
        assert!((19_880..=20_000).all(|round| series.value_at(round * ROUND_MS, 0) == round as u64));
        assert!((19_488..=19_500).contains(&series.value_at(19_500 * ROUND_MS, 0)));
        assert!((4880..=5000).contains(&series.value_at(5000 * ROUND_MS, 0)));
        assert!(points(&history) < 320);
    }

    #[test]
    fn unused_costs_nothing_idle_costs_one_point_and_gone_is_forgotten() {
        let mut history = RateHistory::default();
        play(&mut history, 0..3, 1, |_| 0);
        assert_eq!(points(&history), 0);
        play(&mut history, 3..20_000, 1, |round| round.min(50) as u64);
        assert_eq!(points(&history), 1);
        play(&mut history, 20_000..20_001, 0, |_| 0);
        assert_eq!(points(&history), 0);
    }

    #[test]
    fn many_busy_subjects_share_a_bounded_number_of_points() {
        let mut history = RateHistory::default();
        play(&mut history, 0..30, 10_000, |round| round as u64);
        assert_eq!(points(&history), POINTS_MAX);
        assert_eq!(history.series(&vhost(7), Measure::Messages).unwrap().value_at(28 * ROUND_MS, 0), 28);
    }
}
