//! Back-pressure on publishers: each may be only so far ahead of the disk, and none may publish during an alarm.

use crate::{ConnectionKey, Engine};
use leveret_store::Ticket;
use leveret_wire::method::{ConnectionBlocked, ConnectionUnblocked};

/// Of the pipeline, one part in this many is a connection's stride. It may be two strides ahead of the journal,
/// which caps how long one busy publisher can hold up the confirms of the others.
const STRIDE_SHARE: u64 = 8;
/// With the pipeline full, strides shrink by this much and are measured against the store. That stops the
/// publishers who filled it, and lets quiet ones through.
const CONGESTED_DIVISOR: u64 = 32;
/// At this many times the pipeline everybody waits, since clients that keep reconnecting never use up a stride.
const CEILING_FACTOR: u64 = 4;

#[derive(Default)]
pub(crate) struct Throttle {
    stride_bytes: u64,
    /// The batch in which the previous stride ended.
    previous_stride: Ticket,
    /// The client has been sent `connection.blocked`.
    is_told: bool,
}

impl Throttle {
    #[inline]
    pub fn charge(&mut self, bytes: u64) {
        self.stride_bytes += bytes;
    }
}

impl Engine {
    #[inline]
    pub(crate) fn may_publish(&mut self, key: ConnectionKey) -> bool {
        let connection = &mut self.connections[key];
        let throttle = &mut connection.throttle;
        if let Some(reason) = &self.alarm {
            if connection.capabilities.blocked && !std::mem::replace(&mut throttle.is_told, true) {
                self.send(key, 0, &ConnectionBlocked { reason: &reason.clone() });
            }
            return false;
        }
        self.may_record(key)
    }

    /// Whether the connection may get further ahead of the disk.
    #[inline]
    pub(crate) fn may_record(&mut self, key: ConnectionKey) -> bool {
        let throttle = &mut self.connections[key].throttle;
        let stride = self.config.pipeline_bytes / STRIDE_SHARE;
        let (stride, reached) = match self.log.pipeline_bytes() < self.config.pipeline_bytes {
            true => (stride, self.log.committed),
            false if self.log.pipeline_bytes() / CEILING_FACTOR >= self.config.pipeline_bytes => return false,
            false => (stride / CONGESTED_DIVISOR, self.log.applied),
        };
        if throttle.stride_bytes >= stride {
            if reached < throttle.previous_stride {
                return false;
            }
            (throttle.stride_bytes, throttle.previous_stride) = (0, self.log.latest_ticket());
        }
        true
    }

    pub fn alarm(&self) -> Option<&str> {
        self.alarm.as_deref()
    }

    /// While there is an alarm, publishers and dead letters wait, and consumers go on.
    pub fn set_alarm(&mut self, reason: Option<&str>) {
        self.alarm = reason.map(Into::into);
        if self.alarm.is_none() {
            self.may_resume = true;
            for key in self.paused.clone() {
                if self
                    .connections
                    .get_mut(key)
                    .is_some_and(|connection| std::mem::take(&mut connection.throttle.is_told))
                {
                    self.send(key, 0, &ConnectionUnblocked {});
                }
            }
        }
    }
}
