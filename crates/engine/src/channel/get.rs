//! `basic.get`.

use super::{Progress, Recipient, UNACKED_MAX};
use crate::definition::QueueKind;
use crate::error::{Result, refuse};
use crate::{ChannelKey, Engine};
use leveret_wire::method::{BasicGet, BasicGetEmpty};

impl Engine {
    pub(super) fn get(&mut self, key: ChannelKey, get: BasicGet) -> Result<Progress> {
        let queue_key = self.readable_queue(key, get.queue)?;
        let (channel, queue) = (&self.channels[key], &self.queues[queue_key]);
        if queue.definition.kind == QueueKind::Quorum && queue.settings.single_active_consumer {
            refuse!(
                ResourceLocked,
                "cannot obtain access to locked {}. basic.get operations are not supported by quorum queues with \
                 single active consumer",
                channel.actor.queue(&queue.definition.name)
            );
        }
        if !get.no_ack && channel.unacked.len() >= UNACKED_MAX as usize {
            refuse!(PreconditionFailed, "this channel already has {UNACKED_MAX} unacknowledged messages");
        }
        self.touch_queue(queue_key);
        match self.head_for_get(queue_key)? {
            None => return Ok(Progress::Wait),
            Some(None) => {
                self.channels[key].traffic.get_empty += 1;
                self.queues[queue_key].traffic.get_empty += 1;
                self.reply(key, &BasicGetEmpty::default());
            }
            Some(Some(head)) => {
                self.deliver(queue_key, head, Recipient::Get { channel: key, no_ack: get.no_ack });
                // The new head may have a deadline of its own.
                self.agenda.add(queue_key, &mut self.queues[queue_key]);
            }
        }
        Ok(Progress::Done)
    }
}
