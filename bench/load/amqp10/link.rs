//! A connection as guest with one session and one link, and the counts by which both ends control its flow.

use super::types::{FALSE, NULL, TRUE, Value, binary, composite, put_composite, string, symbol, uint};
use crate::options::Options;
use crate::socket::Socket;
use std::io::{Error, Result};
use std::time::{Duration, Instant};

const OPEN: u8 = 0x10;
const BEGIN: u8 = 0x11;
const ATTACH: u8 = 0x12;
const FLOW: u8 = 0x13;
pub const TRANSFER: u8 = 0x14;
pub const DISPOSITION: u8 = 0x15;
const DETACH: u8 = 0x16;
const END: u8 = 0x17;
const CLOSE: u8 = 0x18;
const SOURCE: u8 = 0x28;
const TARGET: u8 = 0x29;
const SASL_MECHANISMS: u8 = 0x40;
const SASL_INIT: u8 = 0x41;
const SASL_OUTCOME: u8 = 0x44;

pub const FRAME_MAX: usize = 131_072;
/// In transfers. Each `flow` opens it again, and it is wide enough that only the link's credit holds a broker back.
const INCOMING_WINDOW: u32 = 1 << 20;
/// Well within the idle time-out of a broker with default settings.
const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Sender,
    Receiver,
}

/// Appends a frame on channel 0.
pub fn put_frame(out: &mut Vec<u8>, performative: u8, fields: &[&[u8]], payload: &[u8]) {
    let start = out.len();
    out.extend_from_slice(&[0, 0, 0, 0, 2, u8::from(performative >= SASL_MECHANISMS), 0, 0]);
    put_composite(out, performative, fields);
    out.extend_from_slice(payload);
    let size = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&size.to_be_bytes());
}

/// How far the serial number `limit` is ahead of `position`, if it is.
fn ahead(limit: u32, position: u32) -> u32 {
    (limit.wrapping_sub(position) as i32).max(0) as u32
}

/// All are serial numbers, which wrap.
#[derive(Default)]
struct Counts {
    next_incoming_id: u32,
    next_outgoing_id: u32,
    /// The first transfer that the broker's session window has no room for.
    outgoing_id_limit: u32,
    delivery_count: u32,
    /// The delivery count at which the link's credit is used up.
    delivery_limit: u32,
}

pub struct Link {
    socket: Socket,
    pub output: Vec<u8>,
    written: Instant,
    role: Role,
    counts: Counts,
    pub broker_frame_max: usize,
}

impl Link {
    pub fn attach(options: &Options, queue: &str, role: Role) -> Result<Self> {
        let mut this = Self {
            socket: Socket::dial(options.port, options.tls, FRAME_MAX)?,
            output: Vec::new(),
            written: Instant::now(),
            role,
            counts: Counts::default(),
            broker_frame_max: 0,
        };
        this.log_in()?;
        this.greet(b"AMQP\0\x01\0\0")?;
        this.put(OPEN, &[&string(&options.name), NULL, &uint(FRAME_MAX as u32)]);
        let [_, _, frame_max] = this.await_numbers(OPEN)?;
        this.broker_frame_max = frame_max.unwrap_or(u32::MAX) as usize;
        this.put(BEGIN, &[NULL, &uint(0), &uint(INCOMING_WINDOW), &uint(u32::MAX)]);
        let [_, Some(first_id), Some(window)] = this.await_numbers(BEGIN)? else {
            return Err(Error::other("the broker's begin has no window"));
        };
        (this.counts.next_incoming_id, this.counts.outgoing_id_limit) = (first_id, window.min(i32::MAX as u32));

        let (name, address) = (string(queue), string(&format!("/queues/{queue}")));
        let (unsettled, first) = (&[0x50, 0], &[0x50, 0]);
        let (is_receiver, from, to, count): (_, &[u8], &[u8], &[u8]) = match role {
            Role::Sender => (FALSE, NULL, &address, &uint(0)),
            Role::Receiver => (TRUE, &address, NULL, NULL),
        };
        let (source, target) = (composite(SOURCE, &[from]), composite(TARGET, &[to]));
        this.put(ATTACH, &[&name, &uint(0), is_receiver, unsettled, first, &source, &target, NULL, NULL, count]);
        let [.., initial_delivery_count] = this.await_numbers::<10>(ATTACH)?;
        match role {
            // Its first credit may have come with the attach.
            Role::Sender => while this.frame()?.is_some() {},
            Role::Receiver => this.counts.delivery_count = initial_delivery_count.unwrap_or(0),
        }
        Ok(this)
    }

    fn log_in(&mut self) -> Result<()> {
        self.greet(b"AMQP\x03\x01\0\0")?;
        self.await_numbers::<0>(SASL_MECHANISMS)?;
        self.put(SASL_INIT, &[&symbol("PLAIN"), &binary(b"\0guest\0guest")]);
        match self.await_numbers(SASL_OUTCOME)? {
            [Some(0)] => Ok(()),
            _ => Err(Error::other("the broker refused guest")),
        }
    }

    fn greet(&mut self, header: &[u8; 8]) -> Result<()> {
        self.output.extend_from_slice(header);
        while self.socket.pending().len() < header.len() {
            self.exchange()?;
        }
        match self.socket.take(header.len()) == Some(header) {
            true => Ok(()),
            false => Err(Error::other("the broker does not speak AMQP 1.0")),
        }
    }

    /// Waits for this performative, and returns those of its first fields that are numbers.
    fn await_numbers<const COUNT: usize>(&mut self, wanted: u8) -> Result<[Option<u32>; COUNT]> {
        loop {
            match self.frame()? {
                Some((found, _)) if found.descriptor == Some(wanted) => return Ok(found.fields()?.map(Value::number)),
                Some(_) => {}
                None => self.exchange()?,
            }
        }
    }

    pub fn set_patience(&self, patience: Duration) -> Result<()> {
        self.socket.set_patience(patience)
    }

    pub fn put(&mut self, performative: u8, fields: &[&[u8]]) {
        put_frame(&mut self.output, performative, fields, &[]);
    }

    /// How many messages of one frame each both the link's credit and the session's window allow now.
    pub fn room(&self) -> u32 {
        let counts = &self.counts;
        ahead(counts.delivery_limit, counts.delivery_count)
            .min(ahead(counts.outgoing_id_limit, counts.next_outgoing_id))
    }

    /// Counts messages of one frame each that have been added to `output`.
    pub fn count_sent(&mut self, count: u32) {
        self.counts.next_outgoing_id = self.counts.next_outgoing_id.wrapping_add(count);
        self.counts.delivery_count = self.counts.delivery_count.wrapping_add(count);
    }

    /// Counts whole messages that have come. Fails if the broker had no credit for them.
    pub fn count_received(&mut self, count: u32) -> Result<()> {
        if count > ahead(self.counts.delivery_limit, self.counts.delivery_count) {
            return Err(Error::other("the broker sent more than its credit"));
        }
        self.counts.delivery_count = self.counts.delivery_count.wrapping_add(count);
        Ok(())
    }

    /// Lets the broker send `credit` messages beyond those counted.
    pub fn grant(&mut self, credit: u32) {
        self.counts.delivery_limit = self.counts.delivery_count.wrapping_add(credit);
        let Counts { next_incoming_id, next_outgoing_id, delivery_count, .. } = self.counts;
        let fields = [next_incoming_id, INCOMING_WINDOW, next_outgoing_id, u32::MAX, 0, delivery_count, credit];
        self.put(FLOW, &fields.map(uint).each_ref().map(|field| &field[..]));
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.output.is_empty() {
            if self.written.elapsed() < HEARTBEAT {
                return Ok(());
            }
            self.output.extend_from_slice(&[0, 0, 0, 8, 2, 0, 0, 0]);
        }
        self.socket.send(&mut self.output)?;
        self.written = Instant::now();
        Ok(())
    }

    /// Flushes, then waits for more bytes.
    pub fn exchange(&mut self) -> Result<()> {
        self.flush()?;
        self.socket.receive()
    }

    /// The performative and payload of the next whole frame already received, which has been counted.
    /// The end of the link, the session or the connection is an error.
    pub fn frame(&mut self) -> Result<Option<(Value<'_>, &[u8])>> {
        let mut body = loop {
            let Some(&[a, b, c, d, offset, ..]) = self.socket.pending().get(..8) else { return Ok(None) };
            let (size, header_size) = (u32::from_be_bytes([a, b, c, d]) as usize, 4 * offset as usize);
            if header_size < 8 || !(header_size..=FRAME_MAX).contains(&size) {
                return Err(Error::other(format!("the broker sent a frame of {size} bytes")));
            }
            if size > header_size {
                let Some(frame) = self.socket.take(size) else { return Ok(None) };
                break &frame[header_size..];
            }
            if self.socket.take(size).is_none() {
                return Ok(None);
            }
        };
        let (performative, counts) = (Value::take(&mut body)?, &mut self.counts);
        match performative.descriptor {
            Some(TRANSFER) => counts.next_incoming_id = counts.next_incoming_id.wrapping_add(1),
            Some(FLOW) => {
                let [next_id, window, _, _, handle, count, credit] = performative.fields()?;
                let limit = |from: Value, room: u32| from.number().unwrap_or(0).wrapping_add(room.min(i32::MAX as u32));
                counts.outgoing_id_limit = limit(next_id, window.required()?);
                if self.role == Role::Sender && !handle.is_null() {
                    counts.delivery_limit = limit(count, credit.required()?);
                }
            }
            Some(DETACH | END | CLOSE) => {
                let why = String::from_utf8_lossy(performative.bytes).replace(|c: char| !c.is_ascii_graphic(), " ");
                return Err(Error::other(format!("the broker ended the link: {}", why.trim())));
            }
            _ => {}
        }
        Ok(Some((performative, body)))
    }
}
