//! The memory alarm, and giving freed memory back to the system.

use super::inbox::Event;
use crate::node::{Gauge, Node};
use crate::system;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::sync::watch;

const MEASURE_INTERVAL: Duration = Duration::from_millis(250);
/// Publishers go on once use is under the limit by one part in this many, so that the alarm does not flap.
const MARGIN_SHARE: u64 = 20;
/// Within one part in this many of the limit, every thread gives back the memory that it has freed.
const TIGHT_SHARE: u64 = 4;

static GIVE_BACK: LazyLock<watch::Sender<()>> = LazyLock::new(watch::Sender::default);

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
