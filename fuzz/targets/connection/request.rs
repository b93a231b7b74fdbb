//! Well-formed requests from a small vocabulary, so that they often speak of the same things.

use crate::support::{body, frame_of, publish_frames, to};
use arbitrary::{Arbitrary, Result, Unstructured};
use leveret_amqp091::wire::method::*;
use leveret_codec::{ArrayBuf, Properties, TableBuf, Value};

pub const QUEUES: [&str; 5] = ["q0", "q1", "q2", "", "amq.rabbitmq.reply-to"];
const EXCHANGES: [&str; 6] = ["", "x0", "x1", "x2", "amq.topic", "amq.headers"];
const KEYS: [&str; 8] = ["q0", "q1", "q2", "", "#", "*.b.#", "a.b", "2"];
const KINDS: [&str; 6] = ["direct", "fanout", "topic", "headers", "x-consistent-hash", "x-delayed-message"];
const NUMBERS: [i64; 10] = [0, 1, 2, 3, 100, 255, 60_000, 315_360_000_000, i64::MAX, -1];

/// What suits an argument or a header.
enum Takes {
    Number,
    Flag,
    Word(&'static [&'static str]),
    Keys,
    Tables,
}

const FIELDS: &[(&str, Takes)] = &[
    ("CC", Takes::Keys),
    ("BCC", Takes::Keys),
    ("alternate-exchange", Takes::Word(&EXCHANGES)),
    ("count", Takes::Number),
    ("hash-header", Takes::Word(&["count", "CC"])),
    ("hash-property", Takes::Word(&["message_id", "timestamp"])),
    ("queue", Takes::Word(&QUEUES)),
    ("reason", Takes::Word(&["rejected", "expired", "maxlen"])),
    ("x-cache-size", Takes::Number),
    ("x-cache-ttl", Takes::Number),
    ("x-consumer-timeout", Takes::Number),
    ("x-dead-letter-exchange", Takes::Word(&EXCHANGES)),
    ("x-dead-letter-routing-key", Takes::Word(&KEYS)),
    ("x-dead-letter-strategy", Takes::Word(&["at-least-once"])),
    ("x-death", Takes::Tables),
    ("x-deduplication-header", Takes::Word(&KEYS)),
    ("x-delay", Takes::Number),
    ("x-delay-cancel", Takes::Word(&KEYS)),
    ("x-delayed-retry-max", Takes::Number),
    ("x-delayed-retry-min", Takes::Number),
    ("x-delayed-retry-multiplier", Takes::Number),
    ("x-delayed-retry-type", Takes::Word(&["all", "failed", "returned"])),
    ("x-delayed-type", Takes::Word(&KINDS)),
    ("x-delivery-count", Takes::Number),
    ("x-delivery-limit", Takes::Number),
    ("x-expires", Takes::Number),
    ("x-lost-and-found", Takes::Flag),
    ("x-match", Takes::Word(&["all", "any", "all-with-x", "any-with-x"])),
    ("x-max-length", Takes::Number),
    ("x-max-length-bytes", Takes::Number),
    ("x-max-priority", Takes::Number),
    ("x-message-deduplication", Takes::Flag),
    ("x-message-ttl", Takes::Number),
    ("x-overflow", Takes::Word(&["reject-publish", "reject-publish-dlx"])),
    ("x-priority", Takes::Number),
    ("x-queue-type", Takes::Word(&["quorum", "classic"])),
    ("x-single-active-consumer", Takes::Flag),
];

#[derive(Debug)]
pub struct Request(Vec<u8>);

impl Request {
    pub fn frames(self) -> Vec<u8> {
        self.0
    }
}

impl Arbitrary<'_> for Request {
    fn arbitrary(u: &mut Unstructured) -> Result<Self> {
        let (choice, bits) = (u.int_in_range(0..=31)?, u8::arbitrary(u)?);
        let [a, b, c, no_wait, passive] = std::array::from_fn(|bit| bits >> bit & 1 == 1);
        let (queue, exchange, routing_key) = (*u.choose(&QUEUES)?, *u.choose(&EXCHANGES)?, *u.choose(&KEYS)?);
        let (table, small) = (table(u, true)?, bits >> 5);
        let (ticket, arguments, delivery_tag, consumer_tag) = (0, table.view(), small.into(), routing_key);
        let (durable, auto_delete, destination) = (!a, b, EXCHANGES[usize::from(small) % EXCHANGES.len()]);
        Ok(Self(match choice {
            0 | 1 => frame_of(QueueDeclare {
                ticket,
                queue,
                passive,
                durable,
                exclusive: c,
                auto_delete,
                no_wait,
                arguments,
            }),
            2 => frame_of(QueueBind { ticket, queue, exchange, routing_key, no_wait, arguments }),
            3 => frame_of(QueueUnbind { ticket, queue, exchange, routing_key, arguments }),
            4 => frame_of(QueueDelete { ticket, queue, if_unused: a, if_empty: b, no_wait }),
            5 => frame_of(QueuePurge { ticket, queue, no_wait }),
            6 => {
                let (kind, internal) = (*u.choose(&KINDS)?, c);
                let plain = ExchangeDeclare { exchange, kind, arguments, ..Default::default() };
                frame_of(ExchangeDeclare { passive, durable, auto_delete, internal, no_wait, ..plain })
            }
            7 => frame_of(ExchangeBind { ticket, destination, source: exchange, routing_key, no_wait, arguments }),
            8 => frame_of(ExchangeUnbind { ticket, destination, source: exchange, routing_key, no_wait, arguments }),
            9 => frame_of(ExchangeDelete { ticket, exchange, if_unused: a, no_wait }),
            10 => {
                let (no_ack, exclusive, no_local) = (a, b, c);
                frame_of(BasicConsume { ticket, queue, consumer_tag, no_local, no_ack, exclusive, no_wait, arguments })
            }
            11 => frame_of(BasicCancel { consumer_tag, no_wait }),
            12 => frame_of(BasicGet { ticket, queue, no_ack: a }),
            13 => frame_of(BasicAck { delivery_tag, multiple: !a }),
            14 => frame_of(BasicNack { delivery_tag, multiple: !a, requeue: b }),
            15 => frame_of(BasicReject { delivery_tag, requeue: b }),
            16 => frame_of(BasicRecover { requeue: !a }),
            17 => frame_of(BasicQos { prefetch_size: 0, prefetch_count: small.into(), global: a }),
            18 => frame_of(ConfirmSelect { no_wait }),
            19 => frame_of(TxSelect {}),
            20 => frame_of(TxCommit {}),
            21 => frame_of(TxRollback {}),
            22 => frame_of(ChannelFlow { active: a }),
            23 => [frame_of(ChannelClose::default()), frame_of(ChannelOpen::default())].concat(),
            24 => {
                let mut frames = Vec::new();
                ConnectionClose::default().write(0, &mut frames);
                frames
            }
            _ => {
                let expiration = u.choose(&NUMBERS)?.to_string();
                let properties = Properties {
                    headers: Some(arguments),
                    priority: Some(small),
                    expiration: b.then_some(expiration.as_bytes()),
                    message_id: c.then_some(u.choose(&KEYS)?.as_bytes()),
                    reply_to: no_wait.then_some(queue.as_bytes()),
                    ..Default::default()
                };
                // The larger ones overflow the simulation's cache, so that queues page.
                let (bytes, copies) = *u.choose(&[(8, 1), (8, 4), (1500, 1), (1500, 12), (9000, 1)])?;
                let publish = BasicPublish { mandatory: a, ..to(exchange, routing_key) };
                publish_frames(publish, properties, &body(0, bytes)).repeat(copies)
            }
        }))
    }
}

fn table(u: &mut Unstructured, may_nest: bool) -> Result<TableBuf> {
    let mut fields = TableBuf::default();
    for _ in 0..u.int_in_range(0..=4)? {
        let (name, takes) = u.choose(FIELDS)?;
        let is_misfit = u8::arbitrary(u)? >= 240;
        match if is_misfit { &u.choose(FIELDS)?.1 } else { takes } {
            Takes::Number if is_misfit => fields.push(name, Value::F64(u.arbitrary()?)),
            Takes::Number => fields.push(name, Value::I64(*u.choose(&NUMBERS)?)),
            Takes::Flag => fields.push(name, Value::Bool(u.arbitrary()?)),
            Takes::Word(_) if is_misfit => fields.push(name, Value::String(&vec![u.arbitrary()?; 300])),
            Takes::Word(words) => fields.push(name, Value::text(u.choose(words)?)),
            Takes::Keys => {
                let keys = ArrayBuf::from_iter([*u.choose(&KEYS)?, *u.choose(&KEYS)?].map(Value::text));
                fields.push(name, Value::Array(keys.view()));
            }
            Takes::Tables if may_nest => {
                let tables = ArrayBuf::from_iter([Value::Table(table(u, false)?.view())]);
                fields.push(name, Value::Array(tables.view()));
            }
            Takes::Tables => fields.push(name, Value::Void),
        }
    }
    Ok(fields)
}
