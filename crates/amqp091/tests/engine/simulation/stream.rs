//! The stream: what is known of its offsets, and the client that reads it.

use super::model::*;
use super::run::Run;
use super::topology::*;
use crate::support::*;
use leveret_amqp091::wire::method::{BasicConsume, BasicQos};
use leveret_codec::{TableBuf, Value};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct StreamModel {
    /// Whether each message that was sent is confirmed.
    pub sent: BTreeMap<u64, bool>,
    /// The message that a reader of the running broker has seen at each offset.
    seen: BTreeMap<u64, u64>,
    /// Retention lets the oldest go.
    pub is_bounded: bool,
}

pub struct Reader {
    pub client: Client,
    /// The offset and the id that its next delivery follows on.
    next_offset: u64,
    last_id: Option<u64>,
}

impl Reader {
    pub fn connect(sim: &mut Sim, offset: u64) -> Self {
        let client = sim.connect();
        subscribe(sim, client, offset, 3);
        Self { client, next_offset: offset, last_id: None }
    }
}

fn subscribe(sim: &mut Sim, client: Client, offset: u64, prefetch_count: u16) {
    let arguments = TableBuf::from_iter([("x-stream-offset", Value::I64(offset.cast_signed()))]);
    let (queue, consumer_tag, arguments) = (STREAM, STREAM, arguments.view());
    sim.send(client, BasicQos { prefetch_count, ..Default::default() });
    sim.send(client, BasicConsume { queue, consumer_tag, arguments, no_wait: true, ..Default::default() });
}

impl StreamModel {
    /// Returns the offset of the delivery, which `reader` has come to.
    fn check_next(&self, reader: &mut Reader, &Delivery { id, offset, .. }: &Delivery) -> Verdict<u64> {
        ensure!(id != GARBLED, Intact, "a body in the stream is garbled");
        ensure!(self.sent.contains_key(&id), InOnePlace, "{id} was never sent to the stream");
        let (offset, next_offset, last_id) = (offset.unwrap().unsigned_abs(), reader.next_offset, reader.last_id);
        let named = *self.seen.get(&offset).unwrap_or(&id);
        ensure!(named == id, Numbered, "offset {offset} has named both {named} and {id}");
        let is_next = offset == next_offset || (self.is_bounded && offset > next_offset);
        ensure!(
            is_next && last_id < Some(id),
            Ordered,
            "{id} came at {offset}, after {last_id:?} before {next_offset}"
        );
        (reader.next_offset, reader.last_id) = (offset + 1, Some(id));
        Ok(offset)
    }

    /// Reads all of it from a broker that was started on a surviving disk. Returns how many messages it has.
    pub fn inspect(&self, broker: &mut Sim) -> Verdict<u64> {
        let mut reader = Reader { client: broker.connect(), next_offset: 0, last_id: None };
        subscribe(broker, reader.client, 0, u16::MAX);
        let all = broker.deliveries(reader.client);
        broker.disconnect(reader.client);
        let offsets = all.iter().map(|it| self.check_next(&mut reader, it)).collect::<Verdict<Vec<_>>>()?;
        ensure!(offsets.windows(2).all(|it| it[0] + 1 == it[1]), Ordered, "the stream has a gap: {offsets:?}");
        let unsafe_offset = self.seen.range(reader.next_offset..).next();
        ensure!(unsafe_offset.is_none(), SafeWhenSeen, "{unsafe_offset:?} was seen in the stream, and is not there");

        let (held, is_trimmed) = (ids(&all), offsets.first() > Some(&0));
        let mut confirmed = self.sent.range(if is_trimmed { held[0] } else { 0 }..).filter(|(_, it)| **it);
        let lost = confirmed.find(|(id, _)| held.binary_search(id).is_err());
        ensure!(lost.is_none(), Kept, "{lost:?} was confirmed, and is lost from the stream");
        let bytes: usize = held.iter().map(|&id| super::publisher::body_bytes(id)).sum();
        ensure!(!is_trimmed || bytes > STREAM_BYTES / 4, Kept, "retention has left only {bytes} bytes");
        ensure!(!self.is_bounded || bytes < 2 * STREAM_BYTES, Bounded, "retention has left {bytes} bytes");
        Ok(held.len() as u64)
    }
}

impl Run {
    /// The reader returns its credit, or makes way for one that begins elsewhere.
    pub fn read_on(&mut self) {
        let client = self.clients.reader.client;
        if self.random.u8(..8) > 0 {
            return self.sim.ack_all(client);
        }
        self.sim.disconnect(client);
        let end = self.model.stream.seen.last_key_value().map_or(0, |(offset, _)| offset + 1);
        self.clients.reader = Reader::connect(&mut self.sim, end.saturating_sub(self.random.u64(..8)));
    }

    pub fn hear_as_reader(&mut self, delivery: &Delivery) -> Verdict {
        let offset = self.model.stream.check_next(&mut self.clients.reader, delivery)?;
        let is_new = self.model.stream.seen.insert(offset, delivery.id).is_none();
        self.tally.note(if is_new { "offsets read" } else { "offsets read again" });
        Ok(())
    }
}
