//! The memory alarm.

use super::inbox::Event;
use crate::node::Node;
use crate::system;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const MEASURE_INTERVAL: Duration = Duration::from_millis(250);
/// Publishers go on once use is under the limit by one part in this many, so that the alarm does not flap.
const MARGIN_SHARE: u64 = 20;

/// Measures once now, and then on the current runtime.
pub fn watch(node: Arc<Node>) {
    if measure(&node).is_none() {
        return tracing::warn!("memory cannot be measured on this system, so there is no memory alarm");
    }
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(MEASURE_INTERVAL).await;
            measure(&node);
        }
    });
}

fn measure(node: &Arc<Node>) -> Option<()> {
    let (gauge, resident) = (&node.memory, system::resident_bytes()?);
    gauge.bytes.store(resident, Relaxed);
    let (limit, was_high) = (gauge.limit_bytes.load(Relaxed), gauge.is_alarmed.load(Relaxed));
    let is_high = resident > limit - if was_high { limit / MARGIN_SHARE } else { 0 };
    if is_high != was_high {
        let verdict = if is_high { "set: publishers are blocked" } else { "cleared" };
        tracing::warn!(
            "memory alarm {verdict}; {} MiB is in use, and the limit is {} MiB",
            resident >> 20,
            limit >> 20
        );
        gauge.is_alarmed.store(is_high, Relaxed);
        node.announce();
    }
    if is_high {
        give_back_if_high(node);
        let own = node.clone();
        node.tell(Event::Call(Box::new(move |_| give_back_if_high(&own))));
    }
    Some(())
}

/// The allocator returns a thread's freed memory only in the course of later work, which the alarm has stopped. So
/// each thread that allocates messages calls this from time to time.
pub fn give_back_if_high(node: &Node) {
    if node.memory.is_alarmed.load(Relaxed) {
        mimalloc::collect(true);
    }
}
