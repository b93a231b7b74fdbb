//! Delayed messages: an exchange keeps them in an annex, and routes each when it is due.

use crate::channel::Routed;
use crate::definition::Contents;
use crate::error::{Result, refuse};
use crate::queue::{Annotations, Offer};
use crate::routing::{Destination, Detours, Passage, Targets};
use crate::screening::Origin;
use crate::{Engine, ExchangeKey, QueueKey};
use leveret_store::{DropReason, Message, MessageParts, Stored};
use leveret_wire::{Properties, Table, TableBuf, Value};

pub(crate) const EXCHANGE_KIND: &str = "x-delayed-message";
pub(crate) const KIND_ARGUMENT: &str = "x-delayed-type";
const DELAY: &str = "x-delay";
const CANCEL: &str = "x-delay-cancel";
/// The end of the year 9999, which is as far as RFC 3339 goes. A later time is taken for this one.
const DUE_AT_MAX: u64 = 253_402_300_799_000_000;

/// What a message's headers ask of a delayed exchange.
pub(crate) struct Request<'a> {
    pub delay_us: u64,
    pub cancels: Option<&'a [u8]>,
}

pub(crate) fn request(headers: Table) -> Result<Request> {
    let delay_ms = match headers.get(DELAY).map(|value| (value, milliseconds(value))) {
        None | Some((Value::Void, _)) => 0.0,
        Some((_, Some(delay_ms))) => delay_ms,
        Some((value, None)) => refuse!(
            PreconditionFailed,
            "invalid header '{DELAY}': expected a number of milliseconds, got the {} '{value}'",
            value.type_name()
        ),
    };
    let cancels = match headers.get(CANCEL) {
        None | Some(Value::Void) => None,
        Some(Value::String(id)) if (1..=255).contains(&id.len()) => Some(id),
        Some(_) => refuse!(PreconditionFailed, "invalid header '{CANCEL}': expected a message id of 1 to 255 bytes"),
    };
    // The cast makes 0 of a negative delay.
    Ok(Request { delay_us: (delay_ms * 1000.0).ceil() as u64, cancels })
}

fn milliseconds(value: Value) -> Option<f64> {
    value.as_str().map_or(Some(value), |text| text.trim().parse().ok().map(Value::F64))?.as_number()
}

/// A signed number keeps its type, which a consumer may count on.
fn negated(delay: Value) -> Value {
    match (delay, milliseconds(delay).unwrap_or_default()) {
        (Value::I8(ms), _) => Value::I8(-ms),
        (Value::I16(ms), _) => Value::I16(-ms),
        (Value::I32(ms), _) => Value::I32(-ms),
        (Value::I64(ms), _) => Value::I64(-ms),
        (Value::F32(ms), _) => Value::F32(-ms),
        (Value::F64(ms), _) => Value::F64(-ms),
        (_, ms) if ms.fract() == 0.0 => Value::I64(-ms as i64),
        (_, ms) => Value::F64(-ms),
    }
}

impl Engine {
    pub(crate) fn delayed_annex(&mut self, exchange: ExchangeKey) -> QueueKey {
        self.annex(Destination::Exchange(exchange), Contents::Delayed)
    }

    /// Returns whether the exchange keeps it durably.
    pub(crate) fn schedule(&mut self, exchange: ExchangeKey, message: &Message, delay_us: u64) -> bool {
        let annex = self.delayed_annex(exchange);
        self.put_waiting(annex, self.now.wall_us.saturating_add(delay_us).min(DUE_AT_MAX), message);
        self.queues[annex].id.is_durable()
    }

    /// For a dead letter or a replay that went on elsewhere. It has no publisher to hear what is wrong with its header.
    pub(crate) fn lose_stopped_copies(&mut self, offer: &Offer, Detours { fault, stopped_in, .. }: &Detours) {
        for &exchange in stopped_in {
            let Some(vhost) = self.exchanges.get(exchange).map(|exchange| exchange.vhost) else { continue };
            let detours = Some(Box::new(Detours { fault: fault.clone(), ..Detours::default() }));
            let targets = Targets { detours, ..Targets::default() };
            self.drop_unqueued(DropReason::Unroutable);
            self.lose_unroutable(&Routed { vhost, exchange, offer: offer.clone(), targets, mandatory: false });
        }
    }

    /// Sends a message that `annex` still holds on through the exchange's bindings.
    pub(crate) fn release(&mut self, exchange: ExchangeKey, annex: QueueKey, stored: Stored) {
        let parts = stored.message.parts();
        let properties = Properties::parse(parts.properties).expect("checked when it was published");
        let spent =
            |(name, value)| (name, if name == DELAY.as_bytes() && is_delay(value) { negated(value) } else { value });
        let headers: TableBuf = properties.headers.unwrap_or_default().iter().map(spent).collect();
        let properties = &Properties { headers: Some(headers.view()), ..properties }.encode();
        let message = Message::new(MessageParts { received_at: self.now.wall_us, properties, ..parts });

        let passage = if Annotations::parse(parts.annotations).was_moved() { Passage::Move } else { Passage::Publish };
        let mut targets = self.route_message(exchange, &message, passage);
        if let Some(detours) = &mut targets.detours {
            // This exchange looked for a duplicate when the message came.
            detours.filters.retain(|&filter| filter != Destination::Exchange(exchange));
        }
        let routed = Routed {
            vhost: self.exchanges[exchange].vhost,
            exchange,
            offer: Offer::of(self.meter.admit(message)),
            targets,
            mandatory: false,
        };
        self.screen(Origin::Due { annex, seq: stored.seq }, vec![routed]);
    }
}

fn is_delay(value: Value) -> bool {
    milliseconds(value).is_some_and(|delay_ms| delay_ms > 0.0)
}
