//! Replay and move: sending a held message on afresh.

use crate::access::{Actor, Permission};
use crate::definition::DestinationKind;
use crate::lost::Source;
use crate::queue::{Annotations, Cause, Offer};
use crate::routing::{Destination, Passage, Targets};
use crate::{Engine, QueueKey};
use leveret_store::{Message, MessageParts};
use leveret_wire::{Properties, Table, TableBuf, Value};
use std::collections::BTreeMap;

const REPLAY_COUNT: &str = "x-replay-count";
/// Spring discards a message that fails fatally while it has `x-death`.
const SHED: [&str; 3] = ["x-death", "x-delivery-count", REPLAY_COUNT];
const SHED_PREFIXES: [&str; 2] = ["x-first-death-", "x-last-death-"];

/// How many messages and bytes a dry run would have put in each queue so far, so that it sees a queue fill up.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rehearsal(BTreeMap<QueueKey, (u64, u64)>);

pub(crate) struct Way<'a> {
    /// A queue takes it directly, and an exchange routes it.
    pub to: Source,
    /// The exchange and the routing key that it is to carry, if not those that it has.
    pub address: Option<(&'a [u8], &'a [u8])>,
}

impl<'a> Way<'a> {
    /// Back to where it failed, if its headers say where that was.
    pub fn back(message: &'a Message) -> Option<Self> {
        let headers = Properties::parse(message.parts().properties).ok()?.headers?;
        let short = |value: Option<Value<'a>>| value?.as_string().filter(|text| text.len() <= 255);
        let first = |value: Option<Value<'a>>| value?.as_array()?.iter().next();
        let death = first(headers.get("x-death")).and_then(Value::as_table).unwrap_or_default();
        let (kind, name, address) = match death.get("queue").and_then(Value::as_str) {
            Some(queue) => {
                let address = short(death.get("exchange")).zip(short(first(death.get("routing-keys"))));
                (DestinationKind::Queue, queue, address)
            }
            None => {
                let address =
                    (short(headers.get("x-original-exchange"))?, short(headers.get("x-original-routingKey"))?);
                (DestinationKind::Exchange, str::from_utf8(address.0).ok()?, Some(address))
            }
        };
        Some(Self { to: Source { kind, name: name.into() }, address })
    }
}

fn afresh(message: &Message, address: Option<(&[u8], &[u8])>, now_us: u64) -> Message {
    let parts = message.parts();
    let properties = Properties::parse(parts.properties).expect("checked when it was published");
    let old: Table = properties.headers.unwrap_or_default();
    let is_shed = |name: &[u8]| {
        SHED.iter().any(|shed| name == shed.as_bytes())
            || SHED_PREFIXES.iter().any(|it| name.starts_with(it.as_bytes()))
    };
    let mut headers: TableBuf = old.iter().filter(|(name, _)| !is_shed(name)).collect();
    let replays = old.get(REPLAY_COUNT).and_then(Value::as_integer).unwrap_or(0);
    headers.push(REPLAY_COUNT, Value::I64(replays.max(0).saturating_add(1)));

    let Annotations { bcc, rerouted, fingerprint, .. } = Annotations::parse(parts.annotations);
    let annotations = Annotations { bcc, rerouted, fingerprint, resent: true, ..Annotations::default() }.encode();
    let (exchange, routing_key) = address.unwrap_or((parts.exchange, parts.routing_key));
    Message::new(MessageParts {
        received_at: now_us,
        exchange,
        routing_key,
        annotations: annotations.view().as_bytes(),
        properties: &Properties { headers: Some(headers.view()), expiration: None, ..properties }.encode(),
        body: parts.body,
    })
}

impl Engine {
    /// Returns whether it went, or in a rehearsal would go. It goes to all of its queues or to none.
    pub(crate) fn resend(
        &mut self,
        actor: &Actor,
        message: &Message,
        way: Way,
        rehearsal: Option<&mut Rehearsal>,
    ) -> bool {
        let Some(to) = self.vhosts.get(actor.vhost).and_then(|vhost| vhost.find(way.to.kind, &way.to.name)) else {
            return false;
        };
        let message = afresh(message, way.address, self.now.wall_us);
        if actor.authorize(Permission::Write, actor.resource(&way.to)).is_err() {
            return false;
        }
        let mut targets = match to {
            Destination::Queue(queue) => Targets { queues: vec![queue], ..Targets::default() },
            Destination::Exchange(key) => {
                // A header is a publisher's word, and opens no way that a publisher does not have.
                let is_closed = way.address.is_some() && self.exchanges[key].definition.internal;
                if is_closed || !actor.may_publish(&self.exchanges[key].definition, &message) {
                    return false;
                }
                self.route_message(key, &message, Passage::Move)
            }
        };
        targets.repliers.retain(|&channel| self.takes_reply(channel));
        let offer = Offer::of(self.meter.admit(message));
        let is_full = |queue| {
            let (count, bytes) = rehearsal.as_ref().and_then(|added| added.0.get(queue)).copied().unwrap_or_default();
            self.queues[*queue].refuses(count, bytes, offer.body_bytes)
        };
        let goes = !targets.is_empty() && !targets.queues.iter().any(is_full);
        match rehearsal {
            _ if !goes => {}
            Some(Rehearsal(added)) => {
                for &queue in &targets.queues {
                    let (count, bytes) = added.entry(queue).or_default();
                    (*count, *bytes) = (*count + 1, *bytes + u64::from(offer.body_bytes));
                }
            }
            None => {
                self.distribute(&offer, &targets, Cause::Atomic);
            }
        }
        self.router.recycle(targets);
        goes
    }
}
