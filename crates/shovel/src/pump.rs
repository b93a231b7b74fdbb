//! Passing messages from the source to the destination, and answers back.

use crate::backlog::{BODY_BYTES_MAX, Backlog, Parcel};
use crate::client::{self, Connection, Error, Frame};
use crate::ends::{End, Host, needs_acks};
use crate::labels::Labels;
use crate::settings::{AckMode, Shovel};
use crate::status::Status;
use leveret_amqp091::wire::Method;
use leveret_amqp091::wire::frame::Kind;
use leveret_amqp091::wire::method::*;
use leveret_broker::STREAM_OFFSET;
use leveret_codec::{Properties, Value};
use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

/// The source is not read while this much waits for the destination's socket.
const UNSENT_BYTES_MAX: usize = 128 << 10;
const PAUSE_AFTER_NACK: Duration = Duration::from_millis(200);
/// For a message that had to be given back, since each time may count towards its delivery limit.
const PAUSE_AFTER_REQUEUE: Duration = Duration::from_secs(10);

/// Which end has failed, and why.
pub(crate) enum Stop {
    Source(String),
    Destination(String),
}

pub(crate) fn at_source(error: Error) -> Stop {
    Stop::Source(format!("the source: {error}"))
}

pub(crate) fn at_destination(error: Error) -> Stop {
    Stop::Destination(format!("the destination: {error}"))
}

/// The source's next frame.
#[derive(Default)]
enum Awaited {
    #[default]
    Delivery,
    Header(Parcel),
    Body {
        parcel: Parcel,
        missing_bytes: u64,
    },
}

/// One connection to the source, which may outlast several to the destination.
pub(crate) struct Intake<'a> {
    pub source: End<'a>,
    awaited: Awaited,
    backlog: Backlog,
    /// For a stream: the offsets that are not acknowledged, by tag, and the one after the latest.
    offsets: BTreeMap<u64, i64>,
    next_offset: Option<i64>,
}

impl<'a> Intake<'a> {
    pub fn new(source: End<'a>) -> Self {
        let (awaited, backlog, offsets, next_offset) = Default::default();
        Self { source, awaited, backlog, offsets, next_offset }
    }

    /// Where a stream must be read from for nothing to be missed.
    pub fn resume_at(&self) -> Option<i64> {
        self.offsets.values().next().copied().or(self.next_offset)
    }

    /// The destination has gone. Returns whether another can take over from here.
    pub fn lose_destination(&mut self) -> bool {
        self.backlog.lose_channel() && !self.is_passing_a_body()
    }

    /// Whether the destination has only the start of a message that is too large to keep.
    fn is_passing_a_body(&self) -> bool {
        matches!(self.awaited, Awaited::Body { parcel: Parcel { body: None, .. }, .. })
    }

    /// Sends acknowledgements and heartbeats, and takes nothing. Returns only if the connection fails.
    pub async fn idle(&mut self) {
        while self.source.connection.exchange(false).await.is_ok() {}
    }
}

pub(crate) struct Pump<'a, 'i> {
    shovel: &'a Shovel,
    labels: Labels<'a>,
    status: &'a mut Status,
    intake: &'a mut Intake<'i>,
    destination: Connection,
    /// An exchange of this broker keeps what it cannot route in lost and found, unless that is returned.
    is_mandatory: bool,
    has_alarm: bool,
    paused_until: Option<Instant>,
}

impl<'a, 'i> Pump<'a, 'i> {
    pub fn new(
        host: &impl Host,
        shovel: &'a Shovel,
        status: &'a mut Status,
        intake: &'a mut Intake<'i>,
        destination: End,
    ) -> Self {
        let labels = Labels::new(host, shovel, intake.source.uri, destination.uri);
        let is_mandatory = shovel.dest_queue.is_some() || !destination.uri.is_local();
        Self {
            shovel,
            labels,
            status,
            intake,
            destination: destination.connection,
            is_mandatory,
            has_alarm: false,
            paused_until: None,
        }
    }

    /// Ends without an error only when nothing remains to be moved.
    pub async fn run(mut self, host: &impl Host) -> Result<(), Stop> {
        loop {
            while let Some(frame) = self.destination.take_frame().map_err(at_destination)? {
                self.hear_destination(host, &frame).map_err(at_destination)?;
            }
            // Nothing may come between the frames of a message.
            let may_repeat = self.paused_until.is_none() && !self.intake.is_passing_a_body();
            may_repeat
                .then(|| self.intake.backlog.next_to_repeat())
                .flatten()
                .into_iter()
                .for_each(|parcel| self.publish(parcel));
            while self.may_take()
                && let Some(frame) = self.source().take_frame().map_err(at_source)?
            {
                self.hear_source(&frame).map_err(at_source)?;
            }
            self.status.pending = self.intake.backlog.count();
            self.status.is_blocked = self.has_alarm || self.paused_until.is_some();
            host.report(self.status);
            if self.status.remaining == Some(0) {
                return self.destination.close().await.map_err(at_destination);
            }
            let (reads, resume_at) = (self.may_take(), self.paused_until.unwrap_or_else(Instant::now));
            tokio::select! {
                outcome = self.intake.source.connection.exchange(reads) => outcome.map_err(at_source)?,
                outcome = self.destination.exchange(true) => outcome.map_err(at_destination)?,
                () = sleep_until(resume_at), if self.paused_until.is_some() => self.paused_until = None,
            }
        }
    }

    fn source(&mut self) -> &mut Connection {
        &mut self.intake.source.connection
    }

    fn may_take(&self) -> bool {
        let (backlog, remaining) = (&self.intake.backlog, self.status.remaining.unwrap_or(u64::MAX));
        let has_room = self.paused_until.is_none() && backlog.has_room() && backlog.count() < remaining;
        self.destination.unsent_bytes() < UNSENT_BYTES_MAX && (has_room || self.intake.is_passing_a_body())
    }

    fn hear_source(&mut self, frame: &Frame) -> client::Result {
        self.intake.awaited = match (frame.method()?, mem::take(&mut self.intake.awaited)) {
            (Some(Method::BasicDeliver(delivery)), Awaited::Delivery) => Awaited::Header(self.address(delivery)),
            (Some(Method::BasicCancel(_)), _) => {
                return Err(Error::Closed("its queue has been deleted, or may no longer be read".into()));
            }
            (Some(Method::ConnectionBlocked(_) | Method::ConnectionUnblocked(_)), awaited) => awaited,
            (None, Awaited::Header(mut parcel)) => {
                let header = frame.header()?;
                if self.shovel.reads_a_stream() {
                    self.note_offset(parcel.tag, header.properties)?;
                }
                parcel.properties = self.labels.apply(header.properties)?.into_owned();
                parcel.body =
                    (header.body_bytes <= BODY_BYTES_MAX).then(|| Vec::with_capacity(header.body_bytes as usize));
                if parcel.body.is_none() {
                    self.send_head(&parcel, header.body_bytes);
                }
                self.await_body(parcel, header.body_bytes)
            }
            (None, Awaited::Body { mut parcel, missing_bytes })
                if frame.kind == Kind::Body && frame.payload.len() as u64 <= missing_bytes =>
            {
                match &mut parcel.body {
                    Some(body) => body.extend_from_slice(&frame.payload),
                    None => self.destination.send_body(&frame.payload),
                }
                self.await_body(parcel, missing_bytes - frame.payload.len() as u64)
            }
            _ => return Err(Error::garbled("a frame is out of place")),
        };
        Ok(())
    }

    fn address(&self, delivery: BasicDeliver) -> Parcel {
        let Shovel { dest_queue, dest_exchange, dest_exchange_key, .. } = self.shovel;
        let (exchange, routing_key) = match dest_queue {
            Some(queue) => (&[][..], queue.as_bytes()),
            None => (
                dest_exchange.as_deref().map_or(delivery.exchange, str::as_bytes),
                dest_exchange_key.as_deref().map_or(delivery.routing_key, str::as_bytes),
            ),
        };
        Parcel {
            tag: delivery.delivery_tag,
            exchange: exchange.into(),
            routing_key: routing_key.into(),
            ..Parcel::default()
        }
    }

    fn note_offset(&mut self, tag: u64, properties: &[u8]) -> client::Result {
        let headers = Properties::parse(properties).map_err(Error::garbled)?.headers.unwrap_or_default();
        if let Some(offset) = headers.get(STREAM_OFFSET).and_then(Value::as_integer) {
            self.intake.offsets.insert(tag, offset);
            self.intake.next_offset = Some(offset.saturating_add(1));
        }
        Ok(())
    }

    fn await_body(&mut self, parcel: Parcel, missing_bytes: u64) -> Awaited {
        if missing_bytes > 0 {
            return Awaited::Body { parcel, missing_bytes };
        }
        self.publish(parcel);
        Awaited::Delivery
    }

    fn send_head(&mut self, Parcel { exchange, routing_key, properties, .. }: &Parcel, body_bytes: u64) {
        self.destination.send(BasicPublish {
            exchange,
            routing_key,
            mandatory: self.is_mandatory,
            ..Default::default()
        });
        self.destination.send_header(body_bytes, properties);
    }

    /// One that is too large to keep has been sent already.
    fn publish(&mut self, parcel: Parcel) {
        if let Some(body) = &parcel.body {
            self.send_head(&parcel, body.len() as u64);
            self.destination.send_body(body);
        }
        match self.shovel.ack_mode {
            AckMode::OnConfirm => self.intake.backlog.add_sent(parcel),
            AckMode::OnPublish | AckMode::NoAck => self.acknowledge(parcel.tag),
        }
    }

    fn hear_destination(&mut self, host: &impl Host, frame: &Frame) -> client::Result {
        match frame.method()? {
            Some(Method::BasicAck(BasicAck { delivery_tag, multiple })) => {
                self.intake
                    .backlog
                    .take_answered(delivery_tag, multiple)
                    .into_iter()
                    .for_each(|it| self.acknowledge(it.tag));
            }
            Some(Method::BasicNack(BasicNack { delivery_tag, multiple, .. })) => {
                self.intake
                    .backlog
                    .take_answered(delivery_tag, multiple)
                    .into_iter()
                    .try_for_each(|it| self.take_back(it))?;
            }
            // A return comes before its confirm, so the message is still in the backlog.
            Some(Method::BasicReturn(_)) if self.shovel.dest_queue.is_some() => {
                return Err(Error::Closed("its queue has been deleted".into()));
            }
            Some(Method::BasicReturn(returned)) => {
                self.status.unroutable += 1;
                if self.status.unroutable.is_power_of_two() {
                    let ((vhost, name), count) = (host.shovel(), self.status.unroutable);
                    let [exchange, key] = [returned.exchange, returned.routing_key].map(String::from_utf8_lossy);
                    tracing::warn!(
                        ?vhost,
                        ?exchange,
                        ?key,
                        count,
                        "shovel {name:?} sent a message that reached no queue"
                    );
                }
            }
            Some(Method::ConnectionBlocked(_)) => self.has_alarm = true,
            Some(Method::ConnectionUnblocked(_)) => self.has_alarm = false,
            _ => {}
        }
        Ok(())
    }

    fn take_back(&mut self, parcel: Parcel) -> client::Result {
        let pause = match parcel.body {
            Some(_) => {
                self.intake.backlog.add_refused(parcel);
                PAUSE_AFTER_NACK
            }
            // A stream delivers nothing twice, and must be read again.
            None if self.shovel.reads_a_stream() => {
                self.intake.backlog.add_sent(parcel);
                return Err(Error::Closed("it has refused a message".into()));
            }
            None => {
                self.source().send(BasicNack { delivery_tag: parcel.tag, multiple: false, requeue: true });
                PAUSE_AFTER_REQUEUE
            }
        };
        self.paused_until = self.paused_until.max(Some(Instant::now() + pause));
        Ok(())
    }

    fn acknowledge(&mut self, delivery_tag: u64) {
        if needs_acks(self.shovel) {
            self.source().send(BasicAck { delivery_tag, multiple: false });
        }
        self.intake.offsets.remove(&delivery_tag);
        self.status.forwarded += 1;
        self.status.remaining.iter_mut().for_each(|left| *left -= 1);
    }
}
