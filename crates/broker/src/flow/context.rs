//! All that moving a message may touch. It may read the catalog, and cannot reach users, jobs or the configuration.

use crate::catalog::state::Catalog;
use crate::flow::clients::Clients;
use crate::flow::lost::index::LostAndFound;
use crate::keys::QueueKey;
use crate::queues::table::QueuesMut;
use leveret_codec::Message;
use std::collections::VecDeque;

/// Messages that full queues have turned away and are to dead-letter, each after its queue. They wait here because
/// a dead letter may be turned away in its turn, to any depth.
pub(crate) type Overflow = VecDeque<(QueueKey, Message)>;

pub(crate) struct Flow<'a> {
    pub catalog: &'a Catalog,
    pub queues: QueuesMut<'a>,
    pub lost: &'a mut LostAndFound,
    pub clients: &'a mut Clients,
    pub overflow: &'a mut Overflow,
}

impl Flow<'_> {
    pub fn wall_us(&self) -> u64 {
        self.queues.conditions.now.wall_us
    }

    pub fn is_alarmed(&self) -> bool {
        self.queues.conditions.alarm.is_some()
    }
}
