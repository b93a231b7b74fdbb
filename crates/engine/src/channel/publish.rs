//! From the frames of a publish to the queues.

use super::Mode;
use super::reply_to::REPLY_QUEUE;
use crate::access::{Actor, Permission};
use crate::error::{Result, refusal, refuse};
use crate::queue::{Annotations, Cause, Offer, Outcome};
use crate::routing::{Envelope, Passage, Targets};
use crate::screening::Origin;
use crate::topology::TTL_MS_MAX;
use crate::{ChannelKey, Engine, ExchangeKey, VhostKey};
use leveret_store::{DropReason, Message, MessageParts, Ticket};
use leveret_wire::frame::{BASIC_CLASS, ContentHeader, Frame, Kind};
use leveret_wire::method::{Arguments, BasicPublish, BasicReturn};
use leveret_wire::{Array, Properties, ReplyCode, Value};

/// A publish that did not arrive in one piece.
pub(crate) struct Incoming {
    exchange: Vec<u8>,
    routing_key: Vec<u8>,
    mandatory: bool,
    immediate: bool,
    /// The properties and the size of the body, once the header has come.
    header: Option<(Vec<u8>, usize)>,
    /// Grows with what arrives, not with what the header claims.
    body: Vec<u8>,
}

/// A publish that has been checked and routed.
pub(crate) struct Routed {
    pub vhost: VhostKey,
    pub exchange: ExchangeKey,
    pub offer: Offer,
    pub targets: Targets,
    pub mandatory: bool,
}

impl Engine {
    pub(crate) fn begin_publish(&mut self, key: ChannelKey, publish: BasicPublish) {
        let BasicPublish { exchange, routing_key, mandatory, immediate, .. } = publish;
        let (exchange, routing_key) = (exchange.to_vec(), routing_key.to_vec());
        let incoming = Incoming { exchange, routing_key, mandatory, immediate, header: None, body: Vec::new() };
        self.channels[key].incoming = Some(incoming.into());
    }

    pub(crate) fn continue_publish(
        &mut self,
        key: ChannelKey,
        mut incoming: Box<Incoming>,
        frame: Frame,
    ) -> Result<()> {
        let mut piece: &[u8] = &[];
        match (&incoming.header, frame.kind) {
            (None, Kind::Header) => {
                let ContentHeader { class, body_bytes, properties } = ContentHeader::parse(frame.payload)?;
                if class != BASIC_CLASS {
                    refuse!(UnexpectedFrame, "expected content header for class 60, got one for class {class} instead");
                }
                self.check_size(body_bytes)?;
                incoming.header = Some((properties.to_vec(), body_bytes as usize));
            }
            (None, _) => {
                refuse!(UnexpectedFrame, "expected content header for class 60, got non content header frame instead")
            }
            (Some(_), Kind::Body) => piece = frame.payload,
            (Some(_), _) => refuse!(UnexpectedFrame, "expected content body, got non content body frame instead"),
        }
        let Incoming { exchange, routing_key, mandatory, immediate, header, body } = &mut *incoming;
        let (properties, size) = header.as_ref().expect("it has come");
        if body.len() + piece.len() > *size {
            refuse!(FrameError, "the body is longer than the {size} bytes that its header gave");
        }
        if piece.len() < *size {
            // Only as the buffer doubles, since it looks at every channel.
            if body.len() + piece.len() > body.capacity() {
                self.check_unfinished(key, body.len() + piece.len())?;
            }
            body.extend_from_slice(piece);
            piece = body;
        }
        if piece.len() < *size {
            self.channels[key].incoming = Some(incoming);
            return Ok(());
        }
        let publish = BasicPublish { ticket: 0, exchange, routing_key, mandatory: *mandatory, immediate: *immediate };
        self.publish(key, publish, properties, piece)
    }

    /// An alarm stops only new publishes, and pausing these would deadlock a client that interleaves them.
    fn check_unfinished(&self, key: ChannelKey, own_bytes: usize) -> Result<()> {
        let channels = self.connections[self.channels[key].connection].channels.values();
        let others = channels.filter_map(|&channel| self.channels[channel].incoming.as_ref());
        let bytes = others.map(|incoming| incoming.body.len()).sum::<usize>() + own_bytes;
        let max = self.config.unfinished_bytes_max.max(self.config.message_bytes_max);
        if bytes as u64 > max {
            refuse!(
                ResourceError,
                "the unfinished messages of this connection are larger than the limit of {max} bytes"
            );
        }
        Ok(())
    }

    #[inline]
    fn check_size(&self, body_bytes: u64) -> Result<()> {
        let max = self.config.message_bytes_max;
        if body_bytes > max {
            refuse!(PreconditionFailed, "message size {body_bytes} is larger than configured max size {max}");
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn publish(
        &mut self,
        key: ChannelKey,
        publish: BasicPublish,
        properties: &[u8],
        body: &[u8],
    ) -> Result<()> {
        let before = self.log.pipeline_bytes();
        let actor = self.channels[key].actor.clone();
        let routed = self.route_publish(&actor, Some(key), publish, properties, body)?;
        if let Mode::Transaction(transaction) = &mut self.channels[key].mode {
            return transaction.add_publish(routed, &self.config);
        }
        if !self.channels[key].gives_receipts() {
            self.note_unconfirmed(key, &routed);
        }
        // A publish never overtakes an earlier one of its channel.
        if routed.needs_screening() || self.channels[key].screened > 0 {
            self.screen(Origin::Channel(key), vec![routed]);
        } else {
            let outcome = self.distribute(&routed.offer, &routed.targets, Cause::Publish);
            self.answer_publish(Some(key), &routed, outcome);
            self.router.recycle(routed.targets);
        }
        self.connections[self.channels[key].connection].throttle.charge(self.log.pipeline_bytes() - before);
        Ok(())
    }

    #[inline]
    pub(crate) fn route_publish(
        &mut self,
        actor: &Actor,
        channel: Option<ChannelKey>,
        publish: BasicPublish,
        properties: &[u8],
        body: &[u8],
    ) -> Result<Routed> {
        let BasicPublish { exchange, routing_key, .. } = publish;
        let parsed = Properties::parse(properties)?;
        if publish.immediate {
            refuse!(NotImplemented, "immediate=true");
        }
        self.check_size(body.len() as u64)?;
        let name =
            str::from_utf8(exchange).map_err(|_| actor.exchange(&String::from_utf8_lossy(exchange)).not_found())?;
        actor.authorize(Permission::Write, actor.exchange(name))?;
        let exchange_key = self.find_exchange(actor, name)?;
        let definition = &self.exchanges[exchange_key].definition;
        if definition.internal {
            refuse!(AccessRefused, "cannot publish to internal {}", actor.exchange(name));
        }
        actor.authorize_topic(Permission::Write, definition, routing_key)?;
        check_user_id(actor, parsed.user_id)?;
        let ttl_us = parsed.expiration.map(parse_expiration).transpose()?;
        let (cc, bcc) = (copy_keys(&parsed, "CC")?, copy_keys(&parsed, "BCC")?);
        // Unchecked, a copy would reach whatever topic its publisher may not write.
        if cc.is_some() || bcc.is_some() {
            let mut keys = [cc, bcc].into_iter().flatten().flat_map(Array::iter).filter_map(Value::as_string);
            keys.try_for_each(|key| actor.authorize_topic(Permission::Write, definition, key))?;
        }

        let wants_reply = parsed.reply_to == Some(REPLY_QUEUE.as_bytes());
        let parts =
            MessageParts { received_at: self.now.wall_us, exchange, routing_key, annotations: &[], properties, body };
        let message = if wants_reply || bcc.is_some() {
            let headers = parsed.headers.map(|headers| headers.without(&["BCC"]));
            let reply_to = match channel.and_then(|key| self.channels[key].reply_address()) {
                _ if !wants_reply => parsed.reply_to,
                Some(address) => Some(address.as_bytes()),
                None => refuse!(PreconditionFailed, "fast reply consumer does not exist"),
            };
            let properties =
                &Properties { headers: headers.as_ref().map(|table| table.view()), reply_to, ..parsed }.encode();
            let annotations = Annotations { bcc: bcc.unwrap_or_default(), ..Annotations::default() }.encode();
            Message::new(MessageParts { annotations: annotations.view().as_bytes(), properties, ..parts })
        } else {
            Message::new(parts)
        };
        let (cc, bcc) = (cc.unwrap_or_default(), bcc.unwrap_or_default());
        let envelope = Envelope { routing_key, cc, bcc, properties: &parsed };
        let mut targets = self.route(exchange_key, &envelope, Passage::Publish);
        if targets.detours.is_some() {
            self.check_detours(actor, exchange_key, &envelope, &mut targets, publish.mandatory)?;
        }
        let traffic = &mut self.exchanges[exchange_key].traffic;
        traffic.publish_in += 1;
        traffic.publish_out += targets.queues.len() as u64;
        let (body_bytes, priority) = (body.len() as u32, parsed.priority.unwrap_or(0));
        let offer = Offer { message: self.meter.admit(message), body_bytes, priority, ttl_us };
        Ok(Routed { vhost: actor.vhost, exchange: exchange_key, offer, targets, mandatory: publish.mandatory })
    }

    fn check_detours(
        &mut self,
        actor: &Actor,
        first: ExchangeKey,
        envelope: &Envelope,
        targets: &mut Targets,
        mandatory: bool,
    ) -> Result<()> {
        let detours = targets.detours.as_mut().expect("the caller looked");
        detours.fault.take().map_or(Ok(()), Err)?;
        detours.canceller = (!detours.cancels.is_empty()).then(|| actor.clone());
        if mandatory && targets.queues.is_empty() && !detours.schedules.is_empty() {
            let later = self.route(first, envelope, Passage::Probe);
            if later.is_empty() {
                detours.schedules.clear();
                (detours.is_turned_back, targets.dead_end) = (true, later.dead_end);
            }
            self.router.recycle(later);
        }
        Ok(())
    }

    /// Returns the message if need be, and arranges its confirm. `channel` is `None` if it has closed meanwhile.
    #[inline]
    pub(crate) fn answer_publish(&mut self, channel: Option<ChannelKey>, routed: &Routed, mut outcome: Outcome) {
        if outcome.is_unroutable
            && let Some(exchange) = self.exchanges.get_mut(routed.exchange)
        {
            exchange.traffic.unroutable += 1;
        }
        // The delay plugin returns every mandatory message, so applications written for it ignore those returns.
        let is_turned_back = || routed.targets.detours.as_ref().is_some_and(|detours| detours.is_turned_back);
        if outcome.is_unroutable && (!routed.mandatory || channel.is_none() || is_turned_back()) {
            self.drop_unqueued(DropReason::Unroutable);
            self.lose_unroutable(routed);
            outcome.is_recorded = true;
        }
        if outcome.refused && !channel.is_some_and(|key| self.channels[key].is_confirming()) {
            self.lose_refused(&routed.offer.message, true);
        }
        let Some(key) = channel else { return };
        let is_to_confirm = self.channels[key].is_confirming();
        self.intake.count(routed.offer.body_bytes.into(), routed.targets.queues.len(), is_to_confirm);
        let traffic = &mut self.channels[key].traffic;
        traffic.publish += 1;
        let is_returned = routed.mandatory && (outcome.is_unroutable || outcome.is_idle_cancel);
        if is_returned {
            traffic.return_unroutable += 1;
            self.send_back(key, &routed.offer.message);
        } else if outcome.is_unroutable {
            traffic.drop_unroutable += 1;
        }
        if outcome.refused {
            self.nack(key);
        } else {
            self.confirm_after(key, if outcome.is_recorded { self.log.durable_ticket() } else { Ticket::default() });
        }
        if is_returned && !outcome.is_recorded {
            // A client that pairs a return with the next confirm needs that to be for this publish alone.
            self.flush_confirms(key);
        }
    }

    /// `targets` must exist.
    #[inline]
    pub(crate) fn distribute(&mut self, offer: &Offer, targets: &Targets, cause: Cause) -> Outcome {
        let mut outcome = self.enqueue(&targets.queues, offer, cause);
        for &channel in &targets.repliers {
            outcome.taken |= self.deliver_reply(channel, &offer.message, cause);
        }
        if let Some(detours) = &targets.detours {
            for &exchange in &detours.schedules {
                outcome.is_recorded |= self.schedule(exchange, &offer.message, detours.delay_us);
                outcome.taken = true;
            }
            if outcome.taken {
                self.lose_stopped_copies(offer, detours);
            }
        }
        outcome.is_unroutable = targets.is_empty();
        outcome
    }

    /// For a publish that was routed some time ago.
    pub(crate) fn forget_deleted_targets(&self, targets: &mut Targets) {
        targets.queues.retain(|&queue| self.queues.contains_key(queue));
        targets.repliers.retain(|&channel| self.channels.contains_key(channel));
        if let Some(detours) = &mut targets.detours {
            detours.schedules.retain(|&exchange| self.exchanges.contains_key(exchange));
        }
    }

    /// Some clients pair a return with the next confirm, so the confirms of earlier publishes go first.
    fn send_back(&mut self, key: ChannelKey, message: &Message) {
        self.flush_confirms(key);
        let MessageParts { exchange, routing_key, .. } = message.parts();
        let code = ReplyCode::NoRoute;
        self.send_message(
            key,
            &BasicReturn { code: code as u16, text: code.name().as_bytes(), exchange, routing_key },
            message,
        );
    }

    pub(super) fn send_message(&mut self, key: ChannelKey, method: &impl Arguments, message: &Message) {
        self.reply(key, method);
        let (channel, parts) = (&self.channels[key], message.parts());
        self.connections[channel.connection].output.push_content(channel.number, message, parts.properties, parts.body);
    }
}

#[inline]
fn check_user_id(actor: &Actor, user_id: Option<&[u8]>) -> Result<()> {
    match user_id {
        Some(claimed) if claimed != actor.user.as_bytes() && !actor.is_impersonator => {
            let (claimed, actual) = (String::from_utf8_lossy(claimed), &actor.user);
            refuse!(PreconditionFailed, "user_id property set to '{claimed}' but authenticated user was '{actual}'")
        }
        _ => Ok(()),
    }
}

/// Milliseconds as text, to microseconds.
pub(crate) fn parse_expiration(expiration: &[u8]) -> Result<u64> {
    let text = String::from_utf8_lossy(expiration);
    let cause = match text.parse::<i64>() {
        Ok(ms @ 0..=TTL_MS_MAX) => return Ok(ms as u64 * 1000),
        Ok(ms @ ..0) => format!("{{value_negative,{ms}}}"),
        Ok(ms) => format!("{{value_too_large,{ms}}}"),
        Err(_) => "no_integer".into(),
    };
    refuse!(PreconditionFailed, "invalid expiration '{text}': {cause}")
}

/// The further routing keys in the `CC` or the `BCC` header.
#[inline]
pub(crate) fn copy_keys<'a>(properties: &Properties<'a>, header: &str) -> Result<Option<Array<'a>>> {
    let as_array = |value: Value<'a>| {
        let kind = value.type_name();
        let wrong =
            || refusal!(PreconditionFailed, "invalid message: {{unacceptable_type_in_header,\"{header}\",{kind}}}");
        value.as_array().ok_or_else(wrong)
    };
    properties.headers.and_then(|headers| headers.get(header)).map(as_array).transpose()
}
