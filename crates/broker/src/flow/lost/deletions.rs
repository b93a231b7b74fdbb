//! Who has lately deleted which queue, so that a message that is still sent to it can say so.

use crate::keys::{Map, VhostKey};
use jiff::Timestamp;

/// The audit has the earlier ones, and those from before the start.
const DELETIONS_MAX: usize = 256;

/// The user and the time of each, oldest first.
#[derive(Default)]
pub(crate) struct Deletions(Map<(VhostKey, String), (String, Timestamp)>);

impl Deletions {
    /// With no `user` the queue has gone by itself, and whoever deleted an earlier one of its name is not the cause.
    pub fn note(&mut self, vhost: VhostKey, queue: &str, user: Option<&str>, wall_us: u64) {
        let key = (vhost, queue.to_owned());
        self.0.shift_remove(&key);
        if let Some((user, at)) = user.zip(Timestamp::from_second((wall_us / 1_000_000).cast_signed()).ok()) {
            self.0.insert(key, (user.into(), at));
        }
        if self.0.len() > DELETIONS_MAX {
            self.0.shift_remove_index(0);
        }
    }

    pub fn of(&self, vhost: VhostKey, queue: &str) -> Option<&(String, Timestamp)> {
        self.0.get(&(vhost, queue.to_owned()))
    }
}
