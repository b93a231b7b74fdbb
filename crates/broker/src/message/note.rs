//! What history says of how a message left, and the audit of what somebody did.
//!
//! Both are stored by position, and read with whatever follows ignored, so that a field can be added at the end.

use leveret_codec::{Message, MessageParts, Properties, Table, TableBuf, Value};
use serde::{Deserialize, Serialize};

const AUDIT_ANNOTATION: &str = "audit";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum HistoryExit {
    #[default]
    Acknowledged,
    AutoAcknowledged,
    Moved,
    Dropped,
}

impl HistoryExit {
    pub fn name(self) -> &'static str {
        ["acknowledged", "auto_acknowledged", "moved", "dropped"][self as usize]
    }
}

/// A text that does not apply is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note<'a> {
    pub exit: HistoryExit,
    pub reason: &'a str,
    /// The queues that a move led to.
    #[serde(borrow)]
    pub to: Vec<&'a str>,
    pub user: &'a str,
    pub connection: &'a str,
    pub consumer_tag: &'a str,
}

impl<'a> Note<'a> {
    pub(crate) fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, Vec::with_capacity(128)).expect("a Vec accepts every write")
    }

    pub(crate) fn decode(bytes: &'a [u8]) -> Self {
        postcard::from_bytes(bytes).expect("the broker wrote it")
    }
}

/// Who has answered a delivery, for a departure that may have to wait until after they have gone.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Witness {
    pub user: Box<str>,
    pub connection: Box<str>,
    pub consumer_tag: Box<str>,
}

/// The way by which a request has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Via {
    Amqp,
    Http,
    Ctl,
}

impl Via {
    pub fn name(self) -> &'static str {
        match self {
            Self::Amqp => "amqp",
            Self::Http => "http",
            Self::Ctl => "ctl",
        }
    }
}

/// One entry of the audit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Act<'a> {
    pub user: &'a str,
    pub via: Via,
    pub action: &'a str,
    /// `None` for what belongs to the whole broker, such as a user.
    pub vhost: Option<&'a str>,
    pub kind: &'a str,
    pub name: &'a str,
}

impl<'a> Act<'a> {
    /// It has no body, so that the audit can be trimmed without being read.
    pub(crate) fn to_message(self, wall_us: u64) -> Message {
        let encoded = postcard::to_stdvec(&self).expect("a Vec accepts every write");
        let annotations = TableBuf::from_iter([(AUDIT_ANNOTATION, Value::Bytes(&encoded))]);
        let (annotations, properties) = (annotations.view().as_bytes(), &Properties::default().encode());
        Message::new(MessageParts { received_at: wall_us, annotations, properties, ..MessageParts::default() })
    }

    /// `None` unless the message is an entry of the audit.
    pub fn of(message: &'a Message) -> Option<Self> {
        match Table::parse(message.parts().annotations).ok()?.get(AUDIT_ANNOTATION)? {
            Value::Bytes(bytes) => postcard::from_bytes(bytes).ok(),
            _ => None,
        }
    }
}
