use super::outcome::{Outcome, Returned};
use crate::{Broker, Message};

/// How the broker answers for what is published.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ConfirmMode {
    /// It does not. A message is [`Outcome::Sent`] once the socket has it, and may still be lost.
    None,
    /// Each message is confirmed before the next is sent.
    Simple,
    /// Many are on their way at once, and each has its own outcome.
    #[default]
    Correlated,
}

type ConfirmCallback = Box<dyn Fn(&Message, &Outcome) + Send + Sync>;
type ReturnCallback = Box<dyn Fn(&Returned) + Send + Sync>;

/// What a publisher's task needs of its builder.
pub(super) struct PublisherSettings {
    pub broker: Broker,
    pub mode: ConfirmMode,
    pub on_confirm: Option<ConfirmCallback>,
    pub on_return: Option<ReturnCallback>,
}
