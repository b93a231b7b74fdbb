//! The publisher's task: one connection after another, until the last handle is dropped and all is answered.

use super::session::Session;
use super::{Outcome, PublisherBuilder, Request, Returned};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use tokio::sync::mpsc::UnboundedReceiver;

pub(super) struct Worker {
    pub settings: PublisherBuilder,
    pub inbox: UnboundedReceiver<Request>,
    /// These go before whatever is in the inbox.
    pub unsent: VecDeque<Request>,
    /// This many are sent one at a time, because one of them made the broker close the channel.
    pub suspects: usize,
}

pub(super) async fn run(settings: PublisherBuilder, inbox: UnboundedReceiver<Request>) {
    let mut worker = Worker { settings, inbox, unsent: VecDeque::new(), suspects: 0 };
    loop {
        match worker.settings.broker.connect().await {
            Ok(link) => {
                Session::new(&mut worker, &link).run().await;
                link.close().await;
            }
            Err(error) => {
                worker.suspects = 0;
                // Only those that are here now, or a busy caller could keep this from ever trying again.
                let waiting: Vec<_> = (0..worker.inbox.len()).map_while(|_| worker.inbox.try_recv().ok()).collect();
                for request in std::mem::take(&mut worker.unsent).into_iter().chain(waiting) {
                    worker.answer(request, Outcome::Unknown { cause: error.to_string() });
                }
            }
        }
        if worker.unsent.is_empty() {
            let Some(request) = worker.inbox.recv().await else { return };
            worker.unsent.push_back(request);
        }
    }
}

impl Worker {
    pub fn answer(&self, request: Request, outcome: Outcome) {
        if let Outcome::Returned(returned) = &outcome {
            self.announce_return(returned);
        }
        if let Some(callback) = &self.settings.on_confirm {
            shielded(|| callback(&request.message, &outcome));
        }
        // Nobody is listening, so the log is the only place left to say it.
        if let Err(outcome @ (Outcome::Returned(_) | Outcome::Nacked { .. } | Outcome::Unknown { .. })) =
            request.reply.send(outcome)
            && self.settings.on_confirm.is_none()
        {
            tracing::error!("message {:?} was {outcome}", request.message.message_id().unwrap_or_default());
        }
    }

    pub fn announce_return(&self, returned: &Returned) {
        if let Some(callback) = &self.settings.on_return {
            shielded(|| callback(returned));
        }
    }
}

/// A callback's panic must not take the other messages with it. The panic hook has already reported it.
fn shielded(callback: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(callback));
}
