//! The limits of a virtual host or a user, under the names that the API and a definitions file have for them.

use crate::http::{Error, Result};
use leveret_broker::definition::{UserLimits, VhostLimits};
use serde_json::{Map, Value as Json};

pub trait NamedLimits: Copy + Default + PartialEq {
    fn named(&mut self) -> [(&'static str, &mut Option<u64>); 2];

    fn is_empty(self) -> bool {
        self == Self::default()
    }

    fn render(mut self) -> Json {
        self.named().into_iter().filter_map(|(name, limit)| Some((name, (*limit)?))).collect()
    }

    /// A negative value means no limit.
    fn set(&mut self, name: &str, value: i64) -> Result<()> {
        let [first, second] = self.named().map(|(name, _)| name);
        let unknown = || Error::invalid(&format!("'{name}' is not {first} or {second}"));
        *self.named().into_iter().find(|(known, _)| *known == name).ok_or_else(unknown)?.1 = value.try_into().ok();
        Ok(())
    }
}

impl NamedLimits for VhostLimits {
    fn named(&mut self) -> [(&'static str, &mut Option<u64>); 2] {
        [("max-connections", &mut self.max_connections), ("max-queues", &mut self.max_queues)]
    }
}

impl NamedLimits for UserLimits {
    fn named(&mut self) -> [(&'static str, &mut Option<u64>); 2] {
        [("max-connections", &mut self.max_connections), ("max-channels", &mut self.max_channels)]
    }
}

pub fn set_all(limits: &mut impl NamedLimits, values: &Map<String, Json>) -> Result<()> {
    values.iter().try_for_each(|(name, value)| {
        let not_integer = || Error::invalid(&format!("{name} should be an integer"));
        limits.set(name, value.as_i64().ok_or_else(not_integer)?)
    })
}
