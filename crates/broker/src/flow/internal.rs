//! Making the internal queues of an exchange or a queue, each when it is first needed.
//!
//! Being queues, they get the journal, the segments, the indexes and the books with no code of their own.

use crate::catalog::objects::Vhost;
use crate::catalog::state::Catalog;
use crate::definition::{Contents, Definition, InternalDefinition};
use crate::keys::{Destination, ExchangeKey, QueueKey};
use crate::names::ObjectName;
use crate::queues::body::Body;
use crate::queues::common::Common;
use crate::queues::key_memory::Keys;
use crate::queues::schedule::Schedule;
use crate::queues::table::QueuesMut;
use leveret_store::{QueueId, QueueSummary};

/// The body of an internal queue that belongs to `owner`. `None` if such contents have no owner of that kind.
pub(crate) fn owned_body(
    catalog: &Catalog,
    owner: Destination,
    contents: Contents,
    stored: &QueueSummary,
) -> Option<Body> {
    match (contents, owner) {
        (Contents::Delayed, Destination::Exchange(exchange)) => Some(Body::Schedule(Schedule::new(exchange, stored))),
        (Contents::DeduplicationKeys, _) => {
            let size = catalog.deduplication(owner).and_then(|it| it.memory).map_or(u64::MAX, |memory| memory.size);
            Some(Body::Keys(Keys::new(owner, size, stored)))
        }
        _ => None,
    }
}

/// What an internal queue is stored as.
pub(crate) fn internal_definition(
    vhost: &Vhost,
    ObjectName { kind, name }: ObjectName,
    contents: Contents,
) -> Definition {
    let queue = InternalDefinition { owner: name, owner_kind: kind, contents };
    Definition::Internal { vhost: vhost.definition.name.clone(), queue }
}

/// The queue that keeps an exchange's delayed messages.
pub(crate) fn schedule_for(catalog: &Catalog, queues: &mut QueuesMut, exchange: ExchangeKey) -> QueueKey {
    let existing = queues.schedule_of(exchange);
    existing.unwrap_or_else(|| create_owned(catalog, queues, Destination::Exchange(exchange), Contents::Delayed))
}

/// The queue that remembers the keys which `owner` has seen.
pub(crate) fn keys_for(catalog: &Catalog, queues: &mut QueuesMut, owner: Destination) -> QueueKey {
    queues.keys_of(owner).unwrap_or_else(|| create_owned(catalog, queues, owner, Contents::DeduplicationKeys))
}

fn create_owned(catalog: &Catalog, queues: &mut QueuesMut, owner: Destination, contents: Contents) -> QueueKey {
    let (vhost, is_durable) = match owner {
        Destination::Queue(key) => (catalog[key].vhost, catalog[key].id.is_durable()),
        Destination::Exchange(key) => (catalog[key].vhost, true),
    };
    let (id, name, empty) = (queues.batch.records.allocate_id(), catalog.name_of(owner), &QueueSummary::default());
    if is_durable {
        queues.batch.records.define_internal(id, &internal_definition(&catalog[vhost], name.clone(), contents));
    }
    let body = owned_body(catalog, owner, contents, empty).expect("the contents fit their owner");
    queues.install(Common::new(QueueId::new(id, is_durable), vhost, name, empty), body)
}
