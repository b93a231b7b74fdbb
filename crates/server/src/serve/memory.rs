//! The memory alarm, and giving freed memory back to the system.

use super::inbox::Event;
use crate::config::USUAL_WATERMARK;
use crate::node::{Gauge, Node};
use crate::system;
use leveret_broker::Budget;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::sync::watch;

const MEASURE_INTERVAL: Duration = Duration::from_millis(250);
/// Publishers go on once use is under the limit by one part in this many, so that the alarm does not flap.
const MARGIN_SHARE: u64 = 20;
/// Within one part in this many of the limit, every thread gives back the memory that it has freed.
const TIGHT_SHARE: u64 = 4;

/// How long an alarm has to end by itself before the limit may rise.
const PATIENCE: Duration = Duration::from_secs(5);
/// The limit rises in steps of this share of the memory, up to `RAISED_SHARE`.
const RISE_SHARE: f64 = 0.05;
const RAISED_SHARE: f64 = 0.8;

static GIVE_BACK: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

/// Measures once now, and then on the current runtime.
pub fn watch(node: Arc<Node>) {
    if measure(&node).is_none() {
        return tracing::warn!("memory cannot be measured on this system, so there is no memory alarm");
    }
    tokio::spawn(async move {
        let mut alarmed_for = Duration::ZERO;
        loop {
            tokio::time::sleep(MEASURE_INTERVAL).await;
            measure(&node);
            alarmed_for =
                if node.memory.is_alarmed.load(Relaxed) { alarmed_for + MEASURE_INTERVAL } else { Duration::ZERO };
            if alarmed_for >= PATIENCE {
                let own = node.clone();
                node.tell(Event::Call(Box::new(move |engine| relent(&own, engine.broker.budget()))));
            }
        }
    });
}

/// Very many queues can by themselves take more than the usual watermark, and no consumer could end that alarm. The
/// limit then rises, but only as far as it must, since a burst of large messages needs the rest. A limit that an
/// operator has set lower stays.
fn relent(node: &Node, budget: &Budget) {
    let (gauge, total) = (&node.memory, node.thresholds.total_memory_bytes as f64);
    let (limit, ceiling) = (gauge.limit_bytes.load(Relaxed), (total * RAISED_SHARE) as u64);
    if budget.is_at_rest() && ((total * USUAL_WATERMARK) as u64..ceiling).contains(&limit) {
        let raised = ceiling.min(limit.max(gauge.bytes.load(Relaxed)) + (total * RISE_SHARE) as u64);
        tracing::warn!("the memory is taken by queues, not by messages; its limit rises to {} MiB", raised >> 20);
        gauge.limit_bytes.store(raised, Relaxed);
    }
}

/// Sets or clears the alarm. `None` if this system cannot measure memory.
pub fn measure(node: &Arc<Node>) -> Option<()> {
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
    if is_tight(gauge) {
        GIVE_BACK.send_replace(());
        node.tell(Event::Call(Box::new(|_| give_back())));
    }
    Some(())
}

/// The allocator returns a thread's freed memory only in the course of its later work, which may be long in coming.
pub fn give_back() {
    mimalloc::collect(true);
}

/// For a thread with a runtime, to run for as long as it lives.
pub async fn give_back_when_tight() {
    let mut requests = GIVE_BACK.subscribe();
    while requests.changed().await.is_ok() {
        give_back();
    }
}

/// For a thread with no runtime, to call from time to time.
pub fn give_back_if_tight(node: &Node) {
    if is_tight(&node.memory) {
        give_back();
    }
}

fn is_tight(gauge: &Gauge) -> bool {
    let limit = gauge.limit_bytes.load(Relaxed);
    gauge.bytes.load(Relaxed) > limit - limit / TIGHT_SHARE
}
