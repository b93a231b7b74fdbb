//! The publisher's task: one connection after another, until the last handle is dropped and all is answered.

use super::buffer::{Buffer, PublishRequest};
use super::outcome::Outcome;
use super::session::PublishSession;
use super::settings::{ConfirmMode, PublisherSettings};
use std::collections::VecDeque;
use tokio::sync::mpsc::UnboundedReceiver;

pub(super) async fn run(settings: PublisherSettings, inbox: UnboundedReceiver<PublishRequest>) {
    let mut buffer = Buffer { settings, inbox, unsent: VecDeque::new(), suspects: 0 };
    loop {
        match buffer.settings.broker.connect(buffer.settings.mode != ConfirmMode::None).await {
            Ok(link) => {
                PublishSession::new(&mut buffer, &link).run().await;
                link.close().await;
            }
            Err(error) => {
                buffer.suspects = 0;
                // Only the requests that are here now fail, or a busy caller could keep the task from reconnecting.
                let waiting: Vec<_> = (0..buffer.inbox.len()).map_while(|_| buffer.inbox.try_recv().ok()).collect();
                for request in std::mem::take(&mut buffer.unsent).into_iter().chain(waiting) {
                    buffer.answer(request, Outcome::Unknown { cause: error.to_string() });
                }
            }
        }
        if buffer.unsent.is_empty() {
            let Some(request) = buffer.inbox.recv().await else { return };
            buffer.unsent.push_back(request);
        }
    }
}
