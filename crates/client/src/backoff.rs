use std::time::Duration;

/// How often to try something, and how long to wait in between.
///
/// ```
/// # use {leveret_client::Backoff, std::time::Duration};
/// let backoff = Backoff::new(Duration::from_secs(1)).multiplier(3.0).jitter(0.0).attempts(3);
/// let waits = [1, 2, 3].map(|failures| backoff.wait_after(failures));
/// assert_eq!(waits, [Some(Duration::from_secs(1)), Some(Duration::from_secs(3)), None]);
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    multiplier: f64,
    jitter: f64,
    attempts: u32,
}

impl Backoff {
    /// Three attempts. The wait starts at `first` and doubles up to ten seconds, with a jitter of 0.2.
    pub fn new(first: Duration) -> Self {
        Self { first, longest: Duration::from_secs(10).max(first), multiplier: 2.0, jitter: 0.2, attempts: 3 }
    }

    /// Each wait is this many times the one before. Less than 1 counts as 1.
    #[must_use]
    pub fn multiplier(self, multiplier: f64) -> Self {
        Self { multiplier: multiplier.max(1.0), ..self }
    }

    /// No wait is longer than this.
    #[must_use]
    pub fn longest(self, longest: Duration) -> Self {
        Self { longest, ..self }
    }

    /// Each wait is shortened by a random part of up to this share, from 0 to 1, so that clients do not act in step.
    #[must_use]
    pub fn jitter(self, share: f64) -> Self {
        Self { jitter: if share > 0.0 { share.min(1.0) } else { 0.0 }, ..self }
    }

    /// How many attempts there are in all, the first included.
    #[must_use]
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// The wait after this many failed attempts, or `None` if those were all.
    pub fn wait_after(&self, failures: u32) -> Option<Duration> {
        (failures < self.attempts).then(|| self.wait(failures))
    }

    pub(crate) fn wait(&self, failures: u32) -> Duration {
        let factor = self.multiplier.powf(failures.saturating_sub(1).into()).min(f64::MAX);
        let full = Duration::try_from_secs_f64(self.first.as_secs_f64() * factor).unwrap_or(Duration::MAX);
        let full = full.min(self.longest);
        full.saturating_sub((full / 2).mul_f64(self.jitter * fastrand::f64()).saturating_mul(2))
    }
}
