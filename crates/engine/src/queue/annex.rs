//! Annexes: hidden queues that keep delayed messages, the keys that deduplication remembers, or what was lost.
//!
//! Being queues, they get the journal, the segments, the indexes and the books with no code of their own.

use super::settings::Settings;
use super::{Queue, RETRY_INTERVAL_US};
use crate::definition::{AnnexDefinition, Contents, Definition, DestinationKind, QueueDefinition, QueueKind};
use crate::routing::Destination;
use crate::{Engine, ExchangeKey, QueueKey, VhostKey};
use leveret_store::{DropReason, QueueId, QueueSummary};

/// Each is made when it is first needed.
#[derive(Default, Clone, Copy)]
pub(crate) struct Annexes {
    pub delayed: Option<QueueKey>,
    pub keys: Option<QueueKey>,
}

impl Engine {
    pub(crate) fn annex(&mut self, owner: Destination, contents: Contents) -> QueueKey {
        if let Some(key) = *self.annex_slot(owner, contents) {
            return key;
        }
        let (vhost, owner_kind, name, durable) = match owner {
            Destination::Queue(key) => {
                let Queue { vhost, definition, .. } = &self.queues[key];
                (*vhost, DestinationKind::Queue, &definition.name, definition.durable)
            }
            Destination::Exchange(key) => {
                let exchange = &self.exchanges[key];
                (exchange.vhost, DestinationKind::Exchange, &exchange.definition.name, true)
            }
        };
        self.create_annex(vhost, AnnexDefinition { owner: name.clone(), owner_kind, contents }, durable)
    }

    pub(crate) fn create_annex(&mut self, vhost: VhostKey, annex: AnnexDefinition, durable: bool) -> QueueKey {
        let id = QueueId::new(self.log.allocate_id(), durable);
        if durable {
            let vhost = self.vhosts[vhost].definition.name.clone();
            self.log.define(id.definition(), &Definition::Annex { vhost, annex: annex.clone() });
        }
        self.install_annex(vhost, id, annex, QueueSummary::default()).expect("its owner exists")
    }

    pub(crate) fn install_annex(
        &mut self,
        vhost: VhostKey,
        id: QueueId,
        AnnexDefinition { owner: name, owner_kind, contents }: AnnexDefinition,
        stored: QueueSummary,
    ) -> Result<QueueKey, String> {
        let owner =
            self.vhosts[vhost].find(owner_kind, &name).ok_or_else(|| format!("no {} {name:?}", owner_kind.name()));
        let (durable, arguments, last_at) = (id.is_durable(), Default::default(), stored.last_at);
        let definition = QueueDefinition { name, kind: QueueKind::Classic, durable, auto_delete: false, arguments };
        let key = self.queues.insert(Queue::new(id, vhost, definition, None, stored));
        self.annex_count += 1;
        let annex = &mut self.queues[key];
        (annex.contents, annex.named_for) = (Some(contents), owner_kind);
        self.agenda.defer(key, annex);
        match contents {
            Contents::Lost(reason) => self.install_bin(key, owner_kind, reason, last_at),
            Contents::Expired | Contents::AutoDeleted => self.drain_abandoned(key),
            Contents::Delayed | Contents::DeduplicationKeys => {
                let owner = owner?;
                if let (Contents::Delayed, Destination::Exchange(exchange)) = (contents, owner) {
                    annex.scheduler = Some(exchange);
                }
                annex.settings.keeps_lost = false;
                *self.annex_slot(owner, contents) = Some(key);
                self.bound_keys(owner);
            }
        }
        Ok(key)
    }

    /// Removes a queue that nobody asked to delete. A durable one stays out of sight until lost and found has its
    /// messages.
    pub(super) fn abandon_queue(&mut self, key: QueueKey, contents: Contents) {
        let queue = &self.queues[key];
        if queue.books.held() == 0 || !self.keeps_lost(queue.keeps_lost()) {
            return self.remove_queue(key, contents.abandoned_for().expect("the caller gives a cause"));
        }
        self.detach_queue(key);
        self.annex_count += 1;
        self.abandon(key, contents);
    }

    /// The same for the delayed messages of an auto-delete exchange that is about to go.
    pub(crate) fn abandon_schedule(&mut self, key: ExchangeKey) {
        let is_kept = self.keeps_lost(self.exchanges[key].keeps_lost);
        if let Some(schedule) = self.exchanges[key].annexes.delayed.take_if(|_| is_kept) {
            self.queues[schedule].scheduler = None;
            self.abandon(schedule, Contents::AutoDeleted);
        }
    }

    fn abandon(&mut self, key: QueueKey, contents: Contents) {
        let queue = &mut self.queues[key];
        queue.contents = Some(contents);
        let (id, vhost) = (queue.id.definition(), self.vhosts[queue.vhost].definition.name.clone());
        let annex = AnnexDefinition { owner: queue.definition.name.clone(), owner_kind: queue.named_for, contents };
        self.define(id, &Definition::Annex { vhost, annex });
        self.drain_abandoned(key);
    }

    /// With room for nothing, it drops all that it has. Its timer deletes it once that is done.
    pub(super) fn drain_abandoned(&mut self, key: QueueKey) {
        let queue = &mut self.queues[key];
        if queue.books.held() == 0 {
            let reason = queue.contents.and_then(Contents::abandoned_for);
            return drop(self.close_queue(key, reason));
        }
        queue.settings = Settings::new(QueueKind::Classic, Default::default());
        self.bound_queue(key, 0);
        self.set_queue_timer(key, self.now.monotonic_us + RETRY_INTERVAL_US);
    }

    /// For an owner that is going.
    pub(crate) fn remove_annexes(&mut self, Annexes { delayed, keys }: Annexes) {
        if let Some(delayed) = delayed {
            self.close_queue(delayed, Some(DropReason::Deleted));
        }
        if let Some(keys) = keys {
            // Keys are not messages, so of these books only the duplicates count.
            let duplicates = self.close_queue(keys, None).books.dropped_for(DropReason::Duplicate);
            self.closed_books.tally(DropReason::Duplicate, duplicates);
        }
    }

    pub(crate) fn annex_slot(&mut self, owner: Destination, contents: Contents) -> &mut Option<QueueKey> {
        let annexes = match owner {
            Destination::Queue(key) => &mut self.queues[key].annexes,
            Destination::Exchange(key) => &mut self.exchanges[key].annexes,
        };
        match contents {
            Contents::Delayed => &mut annexes.delayed,
            Contents::DeduplicationKeys => &mut annexes.keys,
            Contents::Lost(_) | Contents::Expired | Contents::AutoDeleted => unreachable!("these have no owner"),
        }
    }
}
