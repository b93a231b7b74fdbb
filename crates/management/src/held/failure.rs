//! What went wrong with a message in a dead-letter or error queue, in a form that its like have too.

use crate::json;
use leveret_broker::{Address, Origin};
use leveret_codec::{Message, Properties, Value};
use memchr::memmem;
use sha2::{Digest, Sha256};

const CAUSED_BY: &[u8] = b"\nCaused by: ";
/// Of an exception's line, no more than this is shown or compared.
const EXCEPTION_BYTES_MAX: usize = 500;

pub struct Failure<'a> {
    pub origin: Option<String>,
    pub reason: Option<&'a str>,
    exception: Option<&'a [u8]>,
}

/// A queue's name, or as in `shop/order.created`. The default exchange's routing key is a queue's name.
pub fn origin_name(origin: Origin) -> String {
    match origin {
        Origin::Queue { name, .. } => name.into(),
        Origin::Consumer(Address { exchange: [], routing_key }) => json::from_text(routing_key),
        Origin::Consumer(Address { exchange, routing_key }) => [exchange, routing_key].map(json::from_text).join("/"),
    }
}

impl<'a> Failure<'a> {
    pub fn of(message: &'a Message) -> Self {
        let origin = Origin::of(message);
        let reason =
            origin.map(|origin| if let Origin::Queue { reason, .. } = origin { reason } else { "republished" });
        let properties = Properties::parse(message.parts().properties).expect("checked when the message was published");
        let header = |name| properties.headers?.get(name).and_then(Value::as_string);
        let root_cause =
            |trace: &'a [u8]| &trace[memmem::rfind(trace, CAUSED_BY).map_or(0, |at| at + CAUSED_BY.len())..];
        let text = header("x-exception-stacktrace").map(root_cause).or(header("x-exception-message"));
        let first_line = |text: &'a [u8]| {
            let text = &text[..text.len().min(EXCEPTION_BYTES_MAX)];
            text[..memchr::memchr(b'\n', text).unwrap_or(text.len())].trim_ascii()
        };
        Self { origin: origin.map(origin_name), reason, exception: text.map(first_line) }
    }

    pub fn exception(&self) -> Option<String> {
        self.exception.map(|line| String::from_utf8_lossy(line).into())
    }

    /// The same for failures that differ only in ids and numbers, which are the words that have a digit.
    pub fn id(&self) -> u64 {
        let line = self.exception.unwrap_or_default();
        let (class, text) = line.split_at(class_length(line));
        let mut digest = Sha256::new();
        for part in
            [self.origin.as_deref().unwrap_or_default().as_bytes(), self.reason.unwrap_or_default().as_bytes(), class]
        {
            digest.update(part);
            digest.update([0]);
        }
        let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:+".contains(byte);
        for word in text.chunk_by(|left, right| is_in_word(left) == is_in_word(right)) {
            digest.update(if word.iter().any(u8::is_ascii_digit) { b"#" } else { word });
        }
        u64::from_be_bytes(*digest.finalize().first_chunk().expect("a digest has 32 bytes"))
    }
}

/// The length of the class that begins the line, if one does. Its digits count.
fn class_length(line: &[u8]) -> usize {
    let name = line.split(|&byte| byte == b':').next().unwrap_or_default();
    let is_name = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"._$".contains(byte));
    // An id may stand before a colon too, but hardly ends in a word.
    let is_class = is_name && name.last_chunk::<4>().is_some_and(|end| end.iter().all(u8::is_ascii_lowercase));
    if is_class { name.len() } else { 0 }
}

pub fn id_text(id: u64) -> String {
    format!("{id:016x}")
}

pub fn parse_id(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok().filter(|&id| id_text(id) == text)
}
