//! What a queue has been told to drop by itself.

use crate::catalog::objects::DeclaredQueue;
use crate::definition::QueueKind;
use crate::settings::queue::OverflowPolicy;
use crate::settings::schema::{DELIVERY_LIMIT, policy_key};

/// What the queue was told to drop messages for, with no consumer asking.
pub(super) fn drop_causes(queue: &DeclaredQueue) -> Vec<&'static str> {
    let settings = &queue.settings;
    let is_limit_chosen = settings.kind == QueueKind::Classic || is_set(queue, policy_key(DELIVERY_LIMIT));
    let causes = [
        (settings.message_ttl_us.is_some(), "its TTL"),
        (settings.has_length_limit() && settings.overflow != OverflowPolicy::RejectPublish, "its length limit"),
        (settings.delivery_limit.is_some() && is_limit_chosen, "its delivery limit"),
    ];
    causes.into_iter().filter_map(|(applies, cause)| applies.then_some(cause)).collect()
}

/// Whether an argument or a policy in effect sets this policy key.
pub(super) fn is_set(queue: &DeclaredQueue, key: &str) -> bool {
    queue.policies.sets(key) || queue.definition.arguments.view().get(format!("x-{key}")).is_some()
}
