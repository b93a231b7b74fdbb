use crate::Message;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::sync::oneshot;

/// What became of one publish.
#[derive(Debug, Clone, PartialEq)]
#[must_use = "a message that is not confirmed may be lost"]
#[non_exhaustive]
pub enum Outcome {
    /// The broker has taken responsibility for it.
    Confirmed,
    /// It reached no queue.
    Returned(Box<Returned>),
    /// The broker would not take it: a queue is full, the exchange does not exist, or the like.
    Nacked {
        /// In the broker's words, if it gave any.
        cause: String,
    },
    /// There was no connection, and the attempts ran out. It may have arrived or not.
    Unknown {
        /// The last error.
        cause: String,
    },
    /// It was written to the socket, which is all that [`ConfirmMode::None`](super::ConfirmMode::None) can tell.
    Sent,
}

/// A mandatory message that the broker sent back.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Returned {
    /// 312 if it had no route.
    pub code: u16,
    /// Such as `NO_ROUTE`.
    pub text: String,
    /// Ready to be sent again.
    pub message: Message,
}

/// The outcome of a message in a publisher's buffer. Dropping it does not stop the message.
#[derive(Debug)]
pub struct Receipt(pub(super) oneshot::Receiver<Outcome>);

impl Outcome {
    /// Whether it is [`Outcome::Confirmed`].
    pub fn is_confirmed(&self) -> bool {
        *self == Self::Confirmed
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Confirmed => write!(f, "confirmed"),
            Self::Returned(returned) => write!(f, "returned: {} {}", returned.code, returned.text),
            Self::Nacked { cause } => write!(f, "nacked: {cause}"),
            Self::Unknown { cause } => write!(f, "unknown: {cause}"),
            Self::Sent => write!(f, "sent without a confirm"),
        }
    }
}

impl Future for Receipt {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Outcome> {
        let stopped = |_| Outcome::Unknown { cause: "the publisher's task has stopped".into() };
        Pin::new(&mut self.0).poll(context).map(|outcome| outcome.unwrap_or_else(stopped))
    }
}
