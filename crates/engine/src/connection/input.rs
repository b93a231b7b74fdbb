//! From a client's bytes to frames, and from frames to channels.

use super::Phase;
use crate::channel::{Channel, Progress};
use crate::error::{Refusal, refusal};
use crate::queue::Requeue;
use crate::{ChannelKey, ConnectionKey, Engine};
use leveret_wire::frame::{self, BASIC_CLASS, ContentHeader, Frame, Kind, PROTOCOL_HEADER, Split};
use leveret_wire::method::{Arguments, BasicPublish, ChannelCloseOk, ChannelOpenOk};
use leveret_wire::{Method, MethodId};
use std::mem;

/// Why processing stopped.
enum Stop {
    /// The rest must grow to this many bytes.
    Needs(usize),
    Paused,
}

/// A mistake, and the method that made it.
pub(super) type Fault = (Refusal, MethodId);

pub(super) fn no_method(refusal: Refusal) -> Fault {
    (refusal, MethodId::default())
}

pub(super) fn parse_method(payload: &[u8]) -> Result<Method<'_>, Fault> {
    Method::parse(payload).map_err(|error| (error.into(), MethodId::of(payload).unwrap_or_default()))
}

impl Engine {
    /// Takes all of `bytes`. Whole frames are handled where they lie, and only a remainder is copied.
    pub fn handle_input(&mut self, key: ConnectionKey, mut bytes: &[u8]) {
        self.connections[key].received_at = self.now.monotonic_us;
        self.connections[key].octets.recv_oct += bytes.len() as u64;
        let mut held = mem::take(&mut self.connections[key].input);
        while !held.is_empty() && !self.connections[key].is_paused {
            let (used, stop) = self.process(key, &held);
            held.drain(..used);
            match stop {
                Stop::Needs(length) if !held.is_empty() && !bytes.is_empty() => {
                    let wanted = (length - held.len()).min(bytes.len());
                    held.extend_from_slice(bytes.split_off(..wanted).expect("no more than there is"));
                }
                _ => break,
            }
        }
        if held.is_empty() && !self.connections[key].is_paused {
            bytes = &bytes[self.process(key, bytes).0..];
        }
        held.extend_from_slice(bytes);
        self.connections[key].input = held;
    }

    pub(crate) fn resume(&mut self, key: ConnectionKey) {
        let Some(connection) = self.connections.get_mut(key) else { return };
        connection.is_paused = false;
        self.handle_input(key, &[]);
        if !self.connections[key].is_paused {
            self.notice(key);
        }
    }

    /// Handles as many frames as it can, and returns how many bytes they took.
    fn process(&mut self, key: ConnectionKey, input: &[u8]) -> (usize, Stop) {
        let mut rest = input;
        let stop = loop {
            let connection = &self.connections[key];
            match connection.phase {
                Phase::Unframed | Phase::Finished => return (input.len(), Stop::Needs(1)),
                Phase::AwaitingGreeting => {
                    let Some(greeting) = rest.split_off(..PROTOCOL_HEADER.len()) else {
                        break Stop::Needs(PROTOCOL_HEADER.len());
                    };
                    self.greet(key, greeting);
                    continue;
                }
                _ => {}
            }
            let frame = match frame::split(rest, connection.payload_max) {
                Ok(Split::Whole(frame)) => frame,
                Ok(Split::Needs(length)) => break Stop::Needs(length),
                Err(error) => {
                    self.lose_framing(key, &refusal!(FrameError, "{error}"));
                    continue;
                }
            };
            let mut after = &rest[frame.payload.len() + frame::OVERHEAD_BYTES..];
            let progress = match connection.phase {
                Phase::Open(_) if connection.output.is_overflowing() => Ok(Progress::Wait),
                Phase::Open(_) if frame.channel != 0 => self.handle_channel_frame(key, frame, &mut after),
                // Whoever closes in good order is owed the outcome of every publish.
                Phase::Open(_) if frame.kind == Kind::Method && self.is_screening(key) => Ok(Progress::Wait),
                _ => self.handle_control_frame(key, frame).map(|()| Progress::Done),
            };
            if let Err((refusal, cause)) = &progress {
                match self.connections[key].channels.get(&frame.channel) {
                    Some(&channel) => self.fail_channel(channel, refusal, *cause),
                    None => self.fail_connection(key, refusal, *cause),
                }
            }
            self.serve_urgent_queues();
            if matches!(progress, Ok(Progress::Wait)) {
                self.connections[key].is_paused = true;
                self.paused.push(key);
                break Stop::Paused;
            }
            rest = after;
        };
        (input.len() - rest.len(), stop)
    }

    /// `after` is the input behind the frame. A publish whose content lies whole in it takes that too.
    #[inline]
    fn handle_channel_frame(&mut self, key: ConnectionKey, frame: Frame, after: &mut &[u8]) -> Result<Progress, Fault> {
        if frame.kind == Kind::Heartbeat {
            return Err(no_method(refusal!(
                UnexpectedFrame,
                "type 8 on channel {}: a heartbeat belongs on 0",
                frame.channel
            )));
        }
        let Some(&channel_key) = self.connections[key].channels.get(&frame.channel) else {
            if !self.discards_after_close(key, frame) {
                self.open_channel(key, frame)?;
            }
            return Ok(Progress::Done);
        };
        let channel = &mut self.channels[channel_key];
        if channel.is_closing {
            self.await_channel_close(key, channel_key, frame);
            return Ok(Progress::Done);
        }
        let in_publish =
            |outcome: Result<(), Refusal>| outcome.map(|()| Progress::Done).map_err(|no| (no, BasicPublish::ID));
        if let Some(incoming) = channel.incoming.take() {
            return in_publish(self.continue_publish(channel_key, incoming, frame));
        }
        match expect_method(frame)? {
            method if channel.must_wait(&method) => Ok(Progress::Wait),
            Method::BasicPublish(_) if !self.may_publish(key) => Ok(Progress::Wait),
            Method::BasicPublish(publish) => {
                match split_content(after, frame.channel, self.connections[key].payload_max) {
                    Some((properties, body)) => in_publish(self.publish(channel_key, publish, properties, body)),
                    None => {
                        self.begin_publish(channel_key, publish);
                        Ok(Progress::Done)
                    }
                }
            }
            Method::ChannelClose(_) => {
                self.vacate_channels(&[channel_key], Requeue::Failed);
                self.forget_channel(key, channel_key);
                // Whoever closes in good order can count on its acknowledgements being safe.
                self.hold_output(key, self.log.durable_ticket());
                self.send(key, frame.channel, &ChannelCloseOk {});
                let connection = &mut self.connections[key];
                connection.closed_channels.push_back((frame.channel, connection.output.end()));
                Ok(Progress::Done)
            }
            // With `no-wait`, nothing else would keep these from outrunning the disk.
            method @ (Method::QueueDeclare(_)
            | Method::ExchangeDeclare(_)
            | Method::QueueBind(_)
            | Method::ExchangeBind(_)) => {
                if !self.may_record(key) {
                    return Ok(Progress::Wait);
                }
                let before = self.log.pipeline_bytes();
                let outcome = self.handle_method(channel_key, method);
                self.connections[key].throttle.charge(self.log.pipeline_bytes() - before);
                outcome.map_err(|refusal| (refusal, method.id()))
            }
            method => self.handle_method(channel_key, method).map_err(|refusal| (refusal, method.id())),
        }
    }

    fn is_screening(&self, key: ConnectionKey) -> bool {
        self.connections[key].channels.values().any(|&channel| self.channels[channel].screened > 0)
    }

    /// Until its `close-ok` is out, another thread of the client may still be using a channel.
    fn discards_after_close(&mut self, key: ConnectionKey, frame: Frame) -> bool {
        let (connection, method) = (&self.connections[key], expect_method(frame));
        if matches!(method, Ok(Method::ChannelOpen(_)))
            || !connection.closed_channels.iter().rev().any(|&(number, _)| number == frame.channel)
        {
            return false;
        }
        if let (Ok(Method::BasicPublish(publish)), Some(actor)) = (method, connection.actor().cloned()) {
            self.count_publish_after_close(&actor, &String::from_utf8_lossy(publish.exchange));
        }
        true
    }

    fn open_channel(&mut self, key: ConnectionKey, frame: Frame) -> Result<(), Fault> {
        let (method, connection) = (expect_method(frame)?, &self.connections[key]);
        let (Method::ChannelOpen(_), Phase::Open(actor)) = (method, &connection.phase) else {
            return Err((refusal!(ChannelError, "expected 'channel.open'"), method.id()));
        };
        let (open, max) = (connection.channels.len(), connection.channel_max);
        if open >= max.into() {
            let refusal = refusal!(
                NotAllowed,
                "number of channels opened ({open}) has reached the negotiated channel_max ({max})"
            );
            return Err((refusal, method.id()));
        }
        self.check_channel_limit(&actor.user).map_err(|refusal| (refusal, method.id()))?;
        let channel = self.channels.insert(Channel::new(key, frame.channel, actor.clone()));
        self.connections[key].channels.insert(frame.channel, channel);
        self.churn.channel_created += 1;
        self.send(key, frame.channel, &ChannelOpenOk::default());
        Ok(())
    }

    fn await_channel_close(&mut self, key: ConnectionKey, channel: ChannelKey, frame: Frame) {
        match expect_method(frame) {
            Ok(Method::ChannelCloseOk(_)) => self.forget_channel(key, channel),
            // The two closes crossed. The client still owes an answer to the broker's.
            Ok(Method::ChannelClose(_)) => self.send(key, frame.channel, &ChannelCloseOk {}),
            _ => {}
        }
    }

    fn forget_channel(&mut self, key: ConnectionKey, channel: ChannelKey) {
        let number = self.remove_channel(channel);
        self.connections[key].channels.swap_remove(&number);
    }
}

#[inline]
fn expect_method(frame: Frame<'_>) -> Result<Method<'_>, Fault> {
    match frame.kind {
        Kind::Method => parse_method(frame.payload),
        _ => Err(no_method(refusal!(UnexpectedFrame, "expected method frame, got non method frame instead"))),
    }
}

/// The properties and the body, if `input` starts with a header frame and then one frame that has the whole body.
#[inline]
fn split_content<'a>(input: &mut &'a [u8], channel: u16, payload_max: usize) -> Option<(&'a [u8], &'a [u8])> {
    let mut rest = *input;
    let mut next = |kind: Kind| match frame::split(rest, payload_max) {
        Ok(Split::Whole(frame)) if (frame.kind, frame.channel) == (kind, channel) => {
            rest = &rest[frame.payload.len() + frame::OVERHEAD_BYTES..];
            Some(frame.payload)
        }
        _ => None,
    };
    let header = ContentHeader::parse(next(Kind::Header)?).ok().filter(|header| header.class == BASIC_CLASS)?;
    let body = next(Kind::Body).filter(|body| body.len() as u64 == header.body_bytes && !body.is_empty())?;
    *input = rest;
    Some((header.properties, body))
}
