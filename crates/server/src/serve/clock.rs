use leveret_broker::Now;
use std::time::{Instant, SystemTime};

pub struct Clock {
    started: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { started: Instant::now() }
    }

    pub fn now(&self) -> Now {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Now { wall_us: (wall.as_micros() as u64).max(1), monotonic_us: self.started.elapsed().as_micros() as u64 }
    }
}
