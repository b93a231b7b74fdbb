//! The store's worker, and the queue that feeds it.

use super::applier::{LogApplier, StoreJob};
use crate::Host;
use crate::worker::lock;
use leveret_store::pipeline::{IDLE_AFTER, RELAY_PATIENCE, Relay, Urgency};
use std::sync::{Arc, Mutex};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

pub(super) struct StoreQueue {
    /// A round is sent while this is locked, which keeps the rounds in order.
    relay: Mutex<Relay<StoreJob>>,
    rounds: mpsc::UnboundedSender<Vec<StoreJob>>,
}

impl StoreQueue {
    /// The worker runs until the queue is dropped, or until it fails the node.
    pub fn start(host: &Arc<dyn Host>, applier: Arc<Mutex<LogApplier>>) -> Arc<Self> {
        let ((rounds, mut inbox), own_host) = (mpsc::unbounded_channel(), host.clone());
        let work = async move {
            while let Some(round) = timeout(IDLE_AFTER, inbox.recv()).await.unwrap_or(Some(Vec::new())) {
                if let Err(error) = lock(&applier).run_round(round) {
                    return own_host.fail(&error);
                }
            }
        };
        host.spawn_disk_work("store", Box::pin(work));
        Arc::new(Self { relay: Mutex::default(), rounds })
    }

    /// A job that is not awaited needs a tokio runtime, for the relay's timer.
    pub fn push(self: &Arc<Self>, job: StoreJob, urgency: Urgency) {
        let mut relay = lock(&self.relay);
        let is_first = relay.is_empty();
        relay.push(job, urgency);
        if let Some(round) = relay.poll() {
            let _ = self.rounds.send(round);
        } else if is_first {
            tokio::spawn(self.clone().flush_soon());
        }
    }

    async fn flush_soon(self: Arc<Self>) {
        sleep(RELAY_PATIENCE).await;
        if let Some(round) = lock(&self.relay).flush() {
            let _ = self.rounds.send(round);
        }
    }
}
