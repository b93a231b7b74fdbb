//! What the broker knows about a message and consumers do not see. It is stored as a field table.

use leveret_wire::{Array, Table, TableBuf, Value};

#[derive(Default, Clone, Copy)]
pub(crate) struct Annotations<'a> {
    /// The routing keys from the `BCC` header, which is never delivered.
    pub bcc: Array<'a>,
    /// Its `x-death` header is the broker's own. One that a publisher sent is not continued.
    pub died: bool,
    /// A dead-letter routing key replaced its keys, so the `CC` header no longer routes it.
    pub rerouted: bool,
    /// These two are kept here while it waits for a retry, so that a waiting message costs no memory.
    pub requeues: u32,
    pub expires_at: u64,
    /// A replay or a move sent it on its present way.
    pub resent: bool,
    /// Why it is in lost and found.
    pub loss: &'a str,
}

impl<'a> Annotations<'a> {
    pub fn parse(bytes: &'a [u8]) -> Self {
        let table = Table::parse(bytes).expect("the broker wrote them");
        let number = |name| table.get(name).and_then(Value::as_integer).unwrap_or(0);
        Self {
            bcc: table.get("bcc").and_then(Value::as_array).unwrap_or_default(),
            died: table.get("died").is_some(),
            rerouted: table.get("rerouted").is_some(),
            resent: table.get("resent").is_some(),
            loss: table.get("loss").and_then(Value::as_str).unwrap_or_default(),
            requeues: number("requeues") as u32,
            expires_at: number("expires_at") as u64,
        }
    }

    /// Whether the broker, not a publisher, sent it on its present way.
    pub fn was_moved(self) -> bool {
        self.died || self.resent
    }

    pub fn encode(self) -> TableBuf {
        let fields = [
            (self.bcc != Array::default()).then_some(("bcc", Value::Array(self.bcc))),
            self.died.then_some(("died", Value::Void)),
            self.rerouted.then_some(("rerouted", Value::Void)),
            (self.requeues != 0).then_some(("requeues", Value::U32(self.requeues))),
            (self.expires_at != 0).then_some(("expires_at", Value::I64(self.expires_at as i64))),
            self.resent.then_some(("resent", Value::Void)),
            (!self.loss.is_empty()).then_some(("loss", Value::text(self.loss))),
        ];
        fields.into_iter().flatten().collect()
    }
}
