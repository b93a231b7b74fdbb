//! Annexes: hidden queues that keep an exchange's delayed messages, or the keys that deduplication remembers.
//!
//! Being queues, they get the journal, the segments, the indexes and the books with no code of their own.

use super::Queue;
use crate::definition::{AnnexDefinition, Contents, Definition, DestinationKind, QueueDefinition, QueueKind};
use crate::routing::Destination;
use crate::{Engine, QueueKey, VhostKey};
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
                (exchange.vhost, DestinationKind::Exchange, &exchange.definition.name, exchange.definition.durable)
            }
        };
        let annex = AnnexDefinition { owner: name.clone(), owner_kind, contents };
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
        let owner = self.vhosts[vhost].find(owner_kind, &name).ok_or_else(|| format!("no {owner_kind:?} {name:?}"))?;
        let (durable, arguments) = (id.is_durable(), Default::default());
        let definition = QueueDefinition { name, kind: QueueKind::Classic, durable, auto_delete: false, arguments };
        let mut annex = Queue::new(id, vhost, definition, None, stored);
        annex.contents = Some(contents);
        if let (Contents::Delayed, Destination::Exchange(exchange)) = (contents, owner) {
            annex.scheduler = Some(exchange);
        }
        let key = self.queues.insert(annex);
        self.annex_count += 1;
        *self.annex_slot(owner, contents) = Some(key);
        self.agenda.defer(key, &mut self.queues[key]);
        self.bound_keys(owner);
        Ok(key)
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
        }
    }
}
