//! The choices that an application has about answering the broker.

use crate::Backoff;

/// Who acknowledges a message. The names are Spring's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum AckMode {
    /// Nobody: the broker forgets a message as it sends it, and sends without limit. A crash loses messages.
    None,
    /// The handler, through [`Delivery::ack`](crate::Delivery::ack). If it fails before answering, the message is
    /// retried as in `Auto`.
    Manual,
    /// The consumer, when the handler has succeeded.
    #[default]
    Auto,
}

/// How a passing failure is tried again.
#[derive(Debug, Clone, Copy)]
pub enum Retry {
    /// Calls the handler again, keeping the delivery meanwhile.
    Stateless(Backoff),
    /// Waits, and then requeues the message, so that each attempt is a delivery of its own. The count is kept by
    /// message id, or else by body; a queue's `x-delivery-count` carries it across consumers and restarts. Once
    /// that count is 10, further attempts keep the delivery, so that the queue's delivery limit does not drop it.
    Stateful(Backoff),
}

/// What becomes of a message whose failure is fatal, or whose attempts have run out.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum Recoverer {
    /// Keeps the delivery, and goes on trying for as long as the failure is a passing one. The waits go on growing up
    /// to the back-off's longest. A fatal failure is rejected.
    #[default]
    Hold,
    /// See [`Delivery::reject`](crate::Delivery::reject).
    Reject,
    /// Puts it back to start over. One that failed fatally is rejected instead, or it would come back for ever.
    /// Once a quorum queue has counted 10 returns, it starts over without going back.
    Requeue,
    /// Publishes it with Spring's `x-exception-*` and `x-original-*` headers, and acknowledges the original once that
    /// is confirmed. If it is not, the original is requeued.
    Republish {
        /// The error exchange.
        exchange: String,
        /// The default is `error.` and the original key.
        routing_key: Option<String>,
    },
}
