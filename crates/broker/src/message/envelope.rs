//! The parts of a message that routing looks at.

use crate::message::annotations::Annotations;
use crate::message::new::properties_of;
use crate::refusal::{Result, refuse};
use leveret_codec::{Array, Message, Properties, Value};

pub(crate) struct Envelope<'a> {
    pub routing_key: &'a [u8],
    /// Further routing keys, from the headers of these names.
    pub cc: Array<'a>,
    pub bcc: Array<'a>,
    pub properties: &'a Properties<'a>,
}

impl<'a> Envelope<'a> {
    /// With no further routing keys.
    pub fn plain(routing_key: &'a [u8], properties: &'a Properties<'a>) -> Self {
        Self { routing_key, cc: Array::default(), bcc: Array::default(), properties }
    }

    /// For what a publisher has just sent.
    pub fn parse(routing_key: &'a [u8], properties: &'a Properties<'a>) -> Result<Self> {
        let Some(headers) = properties.headers else { return Ok(Self::plain(routing_key, properties)) };
        let keys = |header| match headers.get(header) {
            None => Ok(Array::default()),
            Some(Value::Array(keys)) => Ok(keys),
            Some(other) => refuse!(
                PreconditionFailed,
                "invalid message: {{unacceptable_type_in_header,\"{header}\",{}}}",
                other.type_name()
            ),
        };
        Ok(Self { routing_key, cc: keys("CC")?, bcc: keys("BCC")?, properties })
    }

    pub fn further_keys(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.cc.iter().chain(self.bcc.iter()).filter_map(Value::as_string)
    }

    #[inline]
    pub fn for_each_key(&self, mut visit: impl FnMut(&'a [u8])) {
        visit(self.routing_key);
        if !(self.cc.is_empty() && self.bcc.is_empty()) {
            self.further_keys().for_each(visit);
        }
    }
}

/// For a message that the broker already holds.
pub(crate) fn with_envelope<T>(message: &Message, look: impl FnOnce(&Envelope) -> T) -> T {
    let (parts, properties) = (message.parts(), &properties_of(message));
    let Annotations { bcc, rerouted, .. } = Annotations::parse(parts.annotations);
    let cc = properties.headers.and_then(|headers| headers.get("CC")).and_then(Value::as_array);
    let cc = cc.filter(|_| !rerouted).unwrap_or_default();
    look(&Envelope { routing_key: parts.routing_key, cc, bcc, properties })
}
