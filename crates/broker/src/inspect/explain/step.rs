//! One step on a message's way, and how it is put in words.

use crate::definition::{BindingDefinition, DestinationKind};
use std::fmt;

#[derive(Debug, Clone, PartialEq)]
pub enum TraceStep {
    Exchange {
        exchange: String,
        kind: String,
    },
    Binding(BindingDefinition),
    /// Nothing matched in `exchange`.
    Alternate {
        exchange: String,
        alternate: String,
        exists: bool,
    },
    DeadEnd {
        exchange: String,
    },
    /// The steps after this one are taken when the message is due.
    Delay {
        exchange: String,
        delay_us: u64,
    },
    Cancel {
        exchange: String,
    },
    /// A queue or an exchange that would drop the message if it had seen its key.
    Deduplication {
        kind: DestinationKind,
        name: String,
    },
    DirectReply,
}

/// An exchange's name, within a sentence.
pub(crate) fn title(exchange: &str) -> String {
    if exchange.is_empty() { "the default exchange".into() } else { format!("exchange '{exchange}'") }
}

impl fmt::Display for TraceStep {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exchange { exchange, kind } => write!(f, "{} ({kind}) routes it", title(exchange)),
            Self::Binding(BindingDefinition { routing_key, destination_kind, destination, arguments, .. }) => {
                let arguments =
                    arguments.view().iter().map(|(name, it)| format!(" {}={it}", String::from_utf8_lossy(name)));
                let (arguments, kind) = (String::from_iter(arguments), destination_kind.name());
                write!(f, "the binding '{routing_key}'{arguments} takes it to {kind} '{destination}'")
            }
            Self::Alternate { alternate, exists: true, .. } => {
                write!(f, "no binding matches, so it goes to the alternate exchange '{alternate}'")
            }
            Self::Alternate { alternate, exists: false, .. } => {
                write!(f, "no binding matches, and the alternate exchange '{alternate}' does not exist")
            }
            Self::DeadEnd { exchange } if exchange.is_empty() => write!(f, "no queue is named as the routing key"),
            Self::DeadEnd { .. } => write!(f, "no binding matches, and there is no alternate exchange"),
            Self::Delay { exchange, delay_us } => {
                write!(f, "{} keeps it for {} ms", title(exchange), delay_us.div_ceil(1000))
            }
            Self::Cancel { exchange } => write!(f, "{} takes it as a cancel, and does not route it", title(exchange)),
            Self::Deduplication { kind, name } => write!(f, "{} '{name}' drops it if it is a duplicate", kind.name()),
            Self::DirectReply => write!(f, "it goes to a client that waits for a direct reply"),
        }
    }
}
