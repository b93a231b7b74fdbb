//! The checks of a queue.

use super::{Chart, Check, Examination};
use crate::definition::{DestinationKind, QueueKind};
use crate::queue::{Overflow, Queue};
use crate::topology::RESERVED_PREFIX;
use crate::{Engine, QueueKey};

const ADD_DEAD_LETTER_EXCHANGE: &str =
    "give it a dead-letter exchange, or set x-lost-and-found to false if this is meant";

impl Queue {
    /// Whether it was made to end with its client, as one for replies or for a subscription is.
    pub(super) fn is_temporary(&self) -> bool {
        let definition = &self.definition;
        let ends_by_itself = definition.auto_delete || self.settings.expires_us.is_some();
        self.owner.is_some() || definition.name.starts_with(RESERVED_PREFIX) || (!definition.durable && ends_by_itself)
    }

    /// What it was told to drop messages for, with no consumer asking.
    pub(super) fn drop_causes(&self) -> Vec<&'static str> {
        let settings = &self.settings;
        let is_limit_chosen = self.definition.kind == QueueKind::Classic || self.sets("delivery-limit");
        let causes = [
            (settings.message_ttl_us.is_some(), "its TTL"),
            (self.has_length_limit() && settings.overflow != Overflow::RejectPublish, "its length limit"),
            (settings.delivery_limit.is_some() && is_limit_chosen, "its delivery limit"),
        ];
        causes.into_iter().filter_map(|(applies, cause)| applies.then_some(cause)).collect()
    }

    pub(super) fn has_length_limit(&self) -> bool {
        self.settings.max_length.min(self.settings.max_bytes) < u64::MAX
    }

    /// Whether an argument or a policy in effect sets this policy key.
    pub(super) fn sets(&self, key: &str) -> bool {
        self.policies.sets(key) || self.definition.arguments.view().get(format!("x-{key}")).is_some()
    }
}

impl Engine {
    pub(super) fn check_queue(&mut self, key: QueueKey, examination: &mut Examination, chart: &mut Chart) {
        let queue = &self.queues[key];
        let (is_temporary, arguments) = (queue.is_temporary(), queue.definition.arguments.view());
        chart.check_arguments(DestinationKind::Queue, arguments);
        self.check_redelivery(queue, chart);
        if !is_temporary {
            self.check_queue_policies(queue, chart);
            self.check_consumers(queue, chart);
        }
        if !is_temporary && !queue.definition.durable {
            let problem = "the queue is not durable, so a restart loses it with all its messages";
            chart.note(Check::NonDurableQueue, problem, "declare it as durable, or as auto-delete if it is temporary");
        }
        if queue.settings.dead_letter.is_some() {
            // A broad policy also reaches reply queues, whose dead letters nobody wants.
            if !is_temporary || arguments.get("x-dead-letter-exchange").is_some() {
                self.check_dead_letters(key, examination, chart);
            }
        } else if !is_temporary && queue.settings.keeps_lost {
            let causes = queue.drop_causes().join(" or ");
            if !causes.is_empty() {
                let problem = format!("the queue has no dead-letter exchange, and drops messages that pass {causes}");
                chart.note(Check::DropsWithoutDeadLetterExchange, problem, ADD_DEAD_LETTER_EXCHANGE);
            } else if queue.settings.delivery_limit.is_some() {
                examination.postponed.push(key);
            }
        }
    }

    /// Every quorum queue has a delivery limit, but a chain of dead-letter queues has to end somewhere.
    pub(super) fn check_default_limit(&self, key: QueueKey, examination: &Examination, chart: &mut Chart) {
        if let Some(limit) = self.queues[key].settings.delivery_limit
            && !examination.dead_letter_queues.contains(&key)
        {
            let problem = format!(
                "the queue has no dead-letter exchange, and drops messages that pass a quorum queue's default \
                 delivery limit of {limit}"
            );
            let fix = "give it a dead-letter exchange, or set its delivery limit to -1";
            chart.note(Check::DropsWithoutDeadLetterExchange, problem, fix);
        }
    }
}
