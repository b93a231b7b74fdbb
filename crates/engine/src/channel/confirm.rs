//! Publisher confirms, in the order of the publishes.

use super::{Channel, Mode};
use crate::error::{Result, refuse};
use crate::{ChannelKey, Engine};
use leveret_store::Ticket;
use leveret_wire::method::{BasicAck, BasicNack, ConfirmSelect, ConfirmSelectOk};
use std::collections::VecDeque;

#[derive(Default)]
pub(super) struct Confirms {
    last_tag: u64,
    /// Every publish up to this one has had its answer.
    answered: u64,
    /// For each batch that is not yet safe, the last publish that waits for it.
    waiting: VecDeque<(Ticket, u64)>,
    is_listed: bool,
}

impl Confirms {
    pub fn unanswered(&self) -> u64 {
        self.last_tag - self.answered
    }

    /// One ack for all the publishes that `committed` makes safe.
    fn poll_ack(&mut self, committed: Ticket) -> Option<BasicAck> {
        let safe = self.waiting.partition_point(|&(ticket, _)| ticket <= committed);
        let (_, delivery_tag) = self.waiting.drain(..safe).next_back()?;
        let multiple = delivery_tag > std::mem::replace(&mut self.answered, delivery_tag) + 1;
        Some(BasicAck { delivery_tag, multiple })
    }
}

impl Engine {
    pub(super) fn select_confirms(&mut self, key: ChannelKey, select: ConfirmSelect) -> Result<()> {
        let mode = &mut self.channels[key].mode;
        match mode {
            Mode::Transaction(_) => refuse!(PreconditionFailed, "cannot switch from tx to confirm mode"),
            Mode::Plain => *mode = Mode::Confirm(Confirms::default()),
            Mode::Confirm(_) => {}
        }
        self.reply_after(key, self.log.committed, select.no_wait, &ConfirmSelectOk {});
        Ok(())
    }

    /// Acks the latest publish once `ticket` is committed, and no sooner than those before it.
    #[inline]
    pub(super) fn confirm_after(&mut self, key: ChannelKey, ticket: Ticket) {
        let Channel { mode: Mode::Confirm(confirms), traffic, .. } = &mut self.channels[key] else { return };
        confirms.last_tag += 1;
        traffic.confirm += 1;
        match confirms.waiting.back_mut() {
            Some((latest, tag)) if *latest >= ticket => *tag = confirms.last_tag,
            _ => confirms.waiting.push_back((ticket, confirms.last_tag)),
        }
        // One that need not wait is sent at the end of the turn, with the others of its burst.
        self.has_due_confirms |= ticket <= self.log.committed;
        if !std::mem::replace(&mut confirms.is_listed, true) {
            self.confirming.push(key);
        }
    }

    pub(super) fn nack(&mut self, key: ChannelKey) {
        self.flush_confirms(key);
        let Mode::Confirm(confirms) = &mut self.channels[key].mode else { return };
        confirms.last_tag += 1;
        confirms.answered = confirms.last_tag;
        let delivery_tag = confirms.last_tag;
        self.reply(key, &BasicNack { delivery_tag, multiple: false, requeue: false });
    }

    /// Writes the acks that are still owed behind a hold, so that whatever is written next follows them.
    pub(super) fn flush_confirms(&mut self, key: ChannelKey) {
        let Mode::Confirm(confirms) = &mut self.channels[key].mode else { return };
        if let Some(&(ticket, _)) = confirms.waiting.back()
            && let Some(ack) = confirms.poll_ack(ticket)
        {
            self.reply_after(key, ticket, false, &ack);
        }
    }

    pub(crate) fn release_confirms(&mut self) {
        self.has_due_confirms = false;
        let mut listed = std::mem::take(&mut self.confirming);
        listed.retain(|&key| {
            let Some(Mode::Confirm(confirms)) = self.channels.get_mut(key).map(|channel| &mut channel.mode) else {
                return false;
            };
            let ack = confirms.poll_ack(self.log.committed);
            confirms.is_listed = !confirms.waiting.is_empty();
            let stays = confirms.is_listed;
            ack.inspect(|ack| self.reply(key, ack));
            stays
        });
        self.confirming = listed;
    }
}
