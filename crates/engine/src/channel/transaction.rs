//! Transactions: publishes and answers that are held back, and then go into one batch.

use super::publish::Routed;
use super::unacked::Delivery;
use super::{Mode, Progress};
use crate::error::{Result, refusal, refuse};
use crate::memory::Resident;
use crate::queue::{Cause, Outcome, Verdict};
use crate::reads::Purpose;
use crate::screening::Origin;
use crate::{ChannelKey, Config, Engine, Map, QueueKey};
use leveret_store::{Selection, Seq, Ticket};
use leveret_wire::method::{Arguments, TxCommit, TxCommitOk, TxRollbackOk, TxSelectOk};
use std::mem;

#[derive(Default)]
pub(super) struct Transaction {
    /// Routed when they were published, as in RabbitMQ.
    publishes: Vec<Routed>,
    settlements: Vec<(Delivery, Verdict)>,
    bytes: u64,
    /// The batch in which the commit asked for the bodies that it may have to dead-letter.
    fetch_ticket: Ticket,
}

impl Transaction {
    pub fn add_publish(&mut self, routed: Routed, config: &Config) -> Result<()> {
        let bytes = routed.offer.message.footprint() + (size_of::<Routed>() + 8 * routed.targets.queues.len()) as u64;
        self.publishes.push(routed);
        self.grow(bytes, config)
    }

    pub fn add_settlement(&mut self, delivery: Delivery, verdict: Verdict, config: &Config) -> Result<()> {
        let body_bytes = if verdict == Verdict::Acknowledge { 0 } else { delivery.entry.body_bytes.into() };
        self.settlements.push((delivery, verdict));
        self.grow(size_of::<Delivery>() as u64 + body_bytes, config)
    }

    /// How many publishes and answers it holds.
    pub fn counts(&self) -> (u64, u64) {
        (self.publishes.len() as u64, self.settlements.len() as u64)
    }

    pub fn publishes(&self) -> &[Routed] {
        &self.publishes
    }

    pub fn deliveries(&self) -> impl Iterator<Item = &Delivery> {
        self.settlements.iter().map(|(delivery, _)| delivery)
    }

    fn grow(&mut self, bytes: u64, config: &Config) -> Result<()> {
        self.bytes += bytes;
        if self.bytes > config.transaction_bytes_max {
            refuse!(
                PreconditionFailed,
                "transaction is larger than the limit of {} bytes",
                config.transaction_bytes_max
            );
        }
        Ok(())
    }
}

impl Engine {
    pub(super) fn select_transactions(&mut self, key: ChannelKey) -> Result<()> {
        let mode = &mut self.channels[key].mode;
        match mode {
            Mode::Confirm(_) => refuse!(PreconditionFailed, "cannot switch from confirm to tx mode"),
            Mode::Plain => *mode = Mode::Transaction(Box::default()),
            Mode::Transaction(_) => {}
        }
        self.reply(key, &TxSelectOk {});
        Ok(())
    }

    pub(super) fn commit(&mut self, key: ChannelKey) -> Result<Progress> {
        let connection = self.channels[key].connection;
        let has_publishes = !self.transaction(key)?.publishes.is_empty();
        if (has_publishes && !self.may_publish(connection)) || self.fetch_transaction_bodies(key)? {
            return Ok(Progress::Wait);
        }
        let mut publishes = mem::take(&mut self.transaction(key)?.publishes);
        let bytes = self.transaction(key)?.bytes;
        self.connections[connection].throttle.charge(bytes);
        if publishes.iter().any(Routed::needs_screening) {
            self.screen(Origin::Commit(key), publishes);
        } else {
            publishes.iter_mut().for_each(|routed| self.forget_deleted_targets(&mut routed.targets));
            self.finish_commit(key, publishes, |engine, _, it| {
                engine.distribute(&it.offer, &it.targets, Cause::Transaction)
            })?;
        }
        Ok(Progress::Done)
    }

    pub(crate) fn finish_screened_commit(
        &mut self,
        key: ChannelKey,
        publishes: Vec<Routed>,
        has_failed: bool,
        pass: impl FnMut(&mut Self, usize, &mut Routed) -> Outcome,
    ) {
        let outcome = match has_failed {
            true => Err(refusal!(InternalError, "a key cannot be looked up, because the data folder is damaged")),
            false => self.finish_commit(key, publishes, pass),
        };
        if let Err(refusal) = outcome {
            self.fail_channel(key, &refusal, TxCommit::ID);
        }
    }

    /// `pass` sends on each publish, given its place in the transaction.
    fn finish_commit(
        &mut self,
        key: ChannelKey,
        publishes: Vec<Routed>,
        mut pass: impl FnMut(&mut Self, usize, &mut Routed) -> Outcome,
    ) -> Result<()> {
        self.check_room(&publishes)?;
        let settlements = mem::take(self.transaction(key)?).settlements;
        self.agenda.in_transaction = true;
        for (index, mut routed) in publishes.into_iter().enumerate() {
            let outcome = pass(self, index, &mut routed);
            self.answer_publish(Some(key), &routed, outcome);
        }
        settlements.into_iter().for_each(|(delivery, verdict)| self.finish_delivery(key, delivery, verdict));
        self.agenda.in_transaction = false;
        self.reply_after(key, self.log.durable_ticket(), false, &TxCommitOk {});
        Ok(())
    }

    pub(super) fn rollback(&mut self, key: ChannelKey) -> Result<()> {
        self.transaction(key)?;
        self.roll_back(key);
        self.reply(key, &TxRollbackOk {});
        Ok(())
    }

    /// Forgets the publishes, and reopens the deliveries.
    pub(super) fn roll_back(&mut self, key: ChannelKey) {
        let channel = &mut self.channels[key];
        if let Mode::Transaction(transaction) = &mut channel.mode {
            let settlements = mem::take(&mut **transaction).settlements;
            channel.unacked.restore(settlements.into_iter().map(|(delivery, _)| delivery));
        }
    }

    fn transaction(&mut self, key: ChannelKey) -> Result<&mut Transaction> {
        match &mut self.channels[key].mode {
            Mode::Transaction(transaction) => Ok(transaction),
            _ => refuse!(PreconditionFailed, "channel is not transactional"),
        }
    }

    /// The text is RabbitMQ's, but here no part of the transaction takes effect.
    fn check_room(&self, publishes: &[Routed]) -> Result<()> {
        struct Load {
            /// How many more the queue's consumers would take as they come, so that they need no room.
            credit: u64,
            count: u64,
            bytes: u64,
        }
        let mut loads: Map<QueueKey, Load> = Map::default();
        for Routed { offer, targets, .. } in publishes {
            for &queue in &targets.queues {
                let load =
                    loads.entry(queue).or_insert_with(|| Load { credit: self.credit(queue), count: 0, bytes: 0 });
                if self.queues[queue].refuses(load.count, load.bytes, offer.body_bytes) {
                    refuse!(PreconditionFailed, "partial tx completion");
                }
                match load.credit.checked_sub(1) {
                    Some(rest) => load.credit = rest,
                    None => (load.count, load.bytes) = (load.count + 1, load.bytes + u64::from(offer.body_bytes)),
                }
            }
        }
        Ok(())
    }

    /// A dead letter or a retry belongs in the transaction's batch, so the commit waits for its body. Returns whether it must.
    fn fetch_transaction_bodies(&mut self, key: ChannelKey) -> Result<bool> {
        let Mode::Transaction(transaction) = &self.channels[key].mode else { return Ok(false) };
        let mut missing: Map<QueueKey, Vec<Seq>> = Map::default();
        for (Delivery { queue: key, entry, .. }, verdict) in &transaction.settlements {
            let needs_body = self
                .queues
                .get(*key)
                .is_some_and(|queue| self.needs_dead_bodies(*key) || queue.settings.retry.is_some());
            if *verdict != Verdict::Acknowledge && entry.message.is_none() && needs_body {
                missing.entry(*key).or_default().push(entry.seq);
            }
        }
        let (must_wait, is_fetching) = (!missing.is_empty(), self.log.applied < transaction.fetch_ticket);
        if must_wait && !is_fetching {
            self.transaction(key)?.fetch_ticket = self.log.await_open_batch();
        }
        for (queue, seqs) in missing {
            if let Some(damage) = self.damage_of(queue) {
                refuse!(InternalError, "a rejected message cannot be read: {damage}");
            }
            if !is_fetching {
                self.read(queue, Purpose::Bodies, Selection::Each(seqs), true);
            }
        }
        Ok(must_wait)
    }

    pub(crate) fn restore_transaction_bodies(&mut self, queue: QueueKey, bodies: &Map<Seq, Resident>) {
        let waiting = self.paused.iter().filter_map(|&key| self.connections.get(key));
        for &channel in waiting.flat_map(|connection| connection.channels.values()) {
            if let Mode::Transaction(transaction) = &mut self.channels[channel].mode {
                let deliveries = transaction.settlements.iter_mut().map(|(delivery, _)| delivery);
                deliveries
                    .filter(|delivery| delivery.queue == queue)
                    .for_each(|delivery| delivery.entry.restore(bodies));
            }
        }
    }
}
