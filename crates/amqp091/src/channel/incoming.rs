//! Gathering the content of a publish from its frames.

use crate::fault::{Result, fail};
use crate::wire::frame;
use crate::wire::frame::{BASIC_CLASS, ContentHeader, Frame, Kind, Split};
use crate::wire::method::{Arguments, BasicPublish};
use leveret_broker::{Broker, Publish, clients};
use leveret_session::intake::{Account, Holding};
use std::rc::Rc;

#[derive(Clone, Copy)]
pub(crate) struct Content<'a> {
    pub properties: &'a [u8],
    pub body: &'a [u8],
}

/// Takes the content off the front of `input`, if that is a header frame and then one frame with the whole body.
#[inline(always)]
pub(crate) fn split_content<'a>(input: &mut &'a [u8], channel: u16, payload_max: usize) -> Option<Content<'a>> {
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
    Some(Content { properties: header.properties, body })
}

/// A publish that did not arrive in one piece.
pub(crate) struct Incoming {
    pub exchange: Vec<u8>,
    routing_key: Vec<u8>,
    mandatory: bool,
    immediate: bool,
    header: Option<Header>,
    /// Grows with what arrives, not with what the header claims.
    body: Vec<u8>,
    holding: Holding,
}

struct Header {
    properties: Vec<u8>,
    body_bytes: usize,
}

impl Incoming {
    pub fn new(BasicPublish { exchange, routing_key, mandatory, immediate, .. }: BasicPublish) -> Self {
        let (exchange, routing_key) = (exchange.to_vec(), routing_key.to_vec());
        Self {
            exchange,
            routing_key,
            mandatory,
            immediate,
            header: None,
            body: Vec::new(),
            holding: Holding::default(),
        }
    }

    /// How much of the body has been kept so far.
    pub fn body_bytes(&self) -> usize {
        self.body.len()
    }

    fn method(&self) -> BasicPublish<'_> {
        let Self { ref exchange, ref routing_key, mandatory, immediate, .. } = *self;
        BasicPublish { ticket: 0, exchange, routing_key, mandatory, immediate }
    }

    /// The publish without its body. `None` until its header has come.
    pub fn head(&self) -> Option<Publish<'_>> {
        let (Self { exchange, routing_key, .. }, properties) = (self, &self.header.as_ref()?.properties);
        Some(Publish { exchange, routing_key, properties, body: &[], original: &[], is_mandatory: self.mandatory })
    }

    /// Appends frames with all that has come so far.
    pub fn write_frames(&self, channel: u16, payload_max: usize, out: &mut Vec<u8>) {
        self.method().write(channel, out);
        if let Some(Header { properties, body_bytes }) = &self.header {
            ContentHeader { class: BASIC_CLASS, body_bytes: *body_bytes as u64, properties }.write(channel, out);
        }
        for piece in self.body.chunks(payload_max) {
            frame::write(out, Kind::Body, channel, |out| out.extend_from_slice(piece));
        }
    }

    pub fn recharge(&mut self, account: &Rc<Account>) {
        let (properties, body) = self.header.as_ref().map_or((0, 0), |it| (it.properties.len(), it.body_bytes));
        self.holding.set(account, (properties + self.body.capacity()) as u64, body as u64);
    }

    /// Takes the channel's next frame, and returns the publish if that completes it. `check_room` is asked each time
    /// that the body's buffer must grow, with the size that the body would have.
    pub fn take<'a>(
        &'a mut self,
        broker: &Broker,
        frame: Frame<'a>,
        check_room: impl FnOnce(usize) -> Result<()>,
    ) -> Result<Option<(BasicPublish<'a>, Content<'a>)>> {
        let mut body = match (&self.header, frame.kind) {
            (None, Kind::Header) => {
                let ContentHeader { class, body_bytes, properties } = ContentHeader::parse(frame.payload)?;
                if class != BASIC_CLASS {
                    fail!(UnexpectedFrame, "expected content header for class 60, got one for class {class} instead");
                }
                clients::check_size(broker, body_bytes)?;
                self.header = Some(Header { properties: properties.to_vec(), body_bytes: body_bytes as usize });
                &[]
            }
            (None, _) => {
                fail!(UnexpectedFrame, "expected content header for class 60, got non content header frame instead")
            }
            (Some(_), Kind::Body) => frame.payload,
            (Some(_), _) => fail!(UnexpectedFrame, "expected content body, got non content body frame instead"),
        };
        let &Header { ref properties, body_bytes } = self.header.as_ref().expect("it has come");
        if self.body.len() + body.len() > body_bytes {
            fail!(FrameError, "the body is longer than the {body_bytes} bytes that its header gave");
        }
        // A body that comes in one frame is not copied.
        if body.len() < body_bytes {
            if self.body.len() + body.len() > self.body.capacity() {
                check_room(self.body.len() + body.len())?;
                let capacity = (self.body.len() + body.len()).next_power_of_two().min(body_bytes);
                self.body.reserve_exact(capacity - self.body.len());
            }
            self.body.extend_from_slice(body);
            body = &self.body;
        }
        Ok((body.len() == body_bytes).then_some((self.method(), Content { properties, body })))
    }
}
