//! Reading and writing files away from the thread that runs Raft.

use crate::Host;
use tokio::sync::{mpsc, oneshot};

#[derive(Clone)]
pub(crate) struct DiskWorker(mpsc::UnboundedSender<Box<dyn FnOnce() + Send>>);

impl DiskWorker {
    pub fn start(host: &dyn Host, name: &'static str) -> Self {
        let (jobs, mut inbox) = mpsc::unbounded_channel::<Box<dyn FnOnce() + Send>>();
        let work = async move {
            while let Some(job) = inbox.recv().await {
                job();
            }
        };
        host.spawn_disk_work(name, Box::pin(work));
        Self(jobs)
    }

    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(Box::new(|| drop(reply.send(job()))));
        outcome(answer).await
    }
}

/// Waits for a worker's answer. A worker that ends without one has failed the node, and then this never returns.
pub(crate) async fn outcome<T>(answer: oneshot::Receiver<T>) -> T {
    match answer.await {
        Ok(outcome) => outcome,
        Err(_) => std::future::pending().await,
    }
}

/// A panic ends the process, so no lock is ever found poisoned.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}
