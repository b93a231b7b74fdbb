//! What is kept for one link.

use crate::address::Address;
use crate::message::outbound::Payload;
use fe2o3_amqp_types::definitions::SenderSettleMode;
use leveret_broker::{Budget, Charge, ClientKey, Subscription, Use};
use leveret_codec::Message;
use leveret_session::intake::Holding;
use std::collections::VecDeque;

/// A publisher is given this much credit again whenever half of it is used. Back-pressure comes from not being read.
pub(crate) const CREDIT: u32 = 4096;

pub(crate) struct Link {
    pub name: String,
    /// `None` for the anonymous relay.
    pub address: Option<String>,
    /// A queue that was made for the link, and goes with it.
    pub temporary: Option<String>,
    pub delivery_count: u32,
    pub credit: u32,
    pub role: Role,
    pub _charge: Charge,
}

pub(crate) enum Role {
    Publisher(Publisher),
    Consumer(Consumer),
    /// The broker has detached it, and ignores all but the answer. What a publisher still sends to this exchange is lost.
    Detached {
        exchange: Option<String>,
    },
}

pub(crate) struct Publisher {
    pub target: Target,
    pub settle_mode: SenderSettleMode,
    pub partial: Option<Box<Received>>,
}

pub(crate) enum Target {
    Fixed(Address),
    /// With the latest `to`, and what it means.
    Anonymous(Option<(Vec<u8>, Address)>),
    Management,
}

/// What the broker must know of a delivery to answer it.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    pub handle: u32,
    pub id: u32,
    pub is_settled: bool,
}

/// A message, or the start of one, that the broker cannot take yet.
pub(crate) struct Received {
    pub label: Label,
    /// Grows with what arrives.
    pub bytes: Vec<u8>,
    pub holding: Holding,
}

pub(crate) struct Consumer {
    pub source: Source,
    pub is_settled: bool,
    pub message_bytes_max: u64,
    pub is_draining: bool,
    /// The client waits for the link's state: after an echo, or at the end of a drain.
    pub owes_flow: bool,
    /// Replies that wait for credit or for the window.
    pub backlog: VecDeque<Outgoing>,
}

#[derive(Clone, Copy)]
pub(crate) enum Source {
    Queue(Subscription),
    /// Direct replies, which come to this deputy.
    Replies(ClientKey),
    Management,
}

/// A [`Payload`] that has to wait.
pub(crate) struct Outgoing {
    head: Vec<u8>,
    body_of: Option<Message>,
    tail: Vec<u8>,
    /// When a sweep first saw that none of it was going out.
    pub stalled_at: Option<u64>,
    _charge: Charge,
}

impl Outgoing {
    pub fn new(payload: Payload, budget: &Budget) -> Self {
        let charge = Charge::new(budget, Use::Output, (size_of::<Self>() + payload.len()) as u64);
        Self {
            head: payload.head.into(),
            body_of: payload.body_of.cloned(),
            tail: payload.tail.into(),
            stalled_at: None,
            _charge: charge,
        }
    }

    pub fn payload(&self) -> Payload<'_> {
        Payload { head: &self.head, body_of: self.body_of.as_ref(), tail: &self.tail }
    }
}

impl Link {
    #[inline]
    pub fn publisher(&mut self) -> Option<&mut Publisher> {
        if let Role::Publisher(publisher) = &mut self.role { Some(publisher) } else { None }
    }

    #[inline]
    pub fn consumer(&mut self) -> Option<&mut Consumer> {
        if let Role::Consumer(consumer) = &mut self.role { Some(consumer) } else { None }
    }

    #[inline]
    pub fn use_credit(&mut self, count: u32) {
        (self.credit, self.delivery_count) = (self.credit - count, self.delivery_count.wrapping_add(count));
    }

    pub fn partial(&self) -> Option<&Received> {
        if let Role::Publisher(publisher) = &self.role { publisher.partial.as_deref() } else { None }
    }

    /// Where a publisher's messages go first. If each names its own, the latest one's, or at first the default exchange.
    pub fn exchange(&self) -> Option<&str> {
        match &self.role {
            Role::Publisher(Publisher { target: Target::Fixed(address), .. }) => Some(address.route().0),
            Role::Publisher(Publisher { target: Target::Anonymous(latest), .. }) => {
                Some(latest.as_ref().map_or("", |(_, address)| address.route().0))
            }
            Role::Detached { exchange } => exchange.as_deref(),
            _ => None,
        }
    }
}
