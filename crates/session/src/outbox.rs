//! All that is on its way out of one connection, and the handle through which it is written.

use crate::attention::Attention;
use crate::output::{SMALL_BYTES, unsent_max};
use crate::peer::ConnectionKey;
use crate::send_buffer::SendBuffer;
use leveret_broker::{Broker, Budget, Charge, Lease, Principal, Subscription, Use};
use leveret_store::Ticket;
use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;

/// The memory of an [`Addressee`] whose consumer tag has a usual length.
const ADDRESSEE_BYTES: usize = size_of::<Addressee>() + 48;

/// A delivery that needs no acknowledgement. It leaves its queue when the socket takes its last byte, and is requeued
/// if the connection dies first.
struct Unsent {
    end: u64,
    lease: Lease,
}

/// Who gets the next `count` of the unsent deliveries.
struct Addressee {
    /// `None` for a get.
    subscription: Option<Subscription>,
    who: Rc<Principal>,
    consumer_tag: Box<str>,
    count: usize,
}

pub struct Outbox {
    pub bytes: SendBuffer,
    unsent: VecDeque<Unsent>,
    /// The last stays when its count is 0, since the next delivery is likely to be for it too.
    addressees: VecDeque<Addressee>,
    /// Subscriptions that wait for the bytes to drain, longest waiting first.
    pub parked: VecDeque<Subscription>,
    /// Whether [`Attention::noticed`] has the connection.
    pub is_noticed: bool,
    /// The socket takes no more.
    pub is_broken: bool,
    charge: Charge,
}

impl Outbox {
    pub fn new(frame_max: u32) -> Self {
        let (unsent, addressees, parked, charge) = Default::default();
        Self {
            bytes: SendBuffer::new(frame_max),
            unsent,
            addressees,
            parked,
            is_noticed: false,
            is_broken: false,
            charge,
        }
    }

    #[inline]
    pub fn recharge(&mut self, budget: &Budget) {
        let lists = self.unsent.capacity() * size_of::<Unsent>() + self.addressees.capacity() * ADDRESSEE_BYTES;
        let bytes = self.bytes.memory_bytes() + lists as u64;
        self.charge.set(budget, Use::Output, bytes);
    }

    /// For a connection that will be sent nothing more.
    pub fn discard(&mut self, budget: &Budget) {
        self.bytes.discard();
        self.recharge(budget);
    }

    pub fn charged_bytes(&self) -> u64 {
        self.charge.bytes()
    }

    /// Whether the client must read its replies before it may ask for more.
    #[inline]
    pub fn is_clogged(&self, budget: &Budget) -> bool {
        self.bytes.reply_bytes() >= SMALL_BYTES && (self.bytes.is_overflowing() || budget.is_spent(Use::Output))
    }

    /// The subscription whose turn it is, if there is room for a delivery.
    pub fn unpark(&mut self, budget: &Budget) -> Option<Subscription> {
        self.takes_delivery(budget, false).then(|| self.parked.pop_front())?
    }

    #[inline]
    pub fn takes_delivery(&self, budget: &Budget, is_perishable: bool) -> bool {
        self.bytes.unsent_bytes() < unsent_max(budget, is_perishable) && !self.is_broken
    }

    /// Says who gets the deliveries that are [kept](Self::keep_until_sent) from now on.
    #[inline]
    pub fn address(&mut self, subscription: Option<Subscription>, who: &Rc<Principal>, consumer_tag: &str) {
        if self.addressees.back().is_none_or(|last| last.subscription != subscription) {
            self.addressees.push_back(Addressee {
                subscription,
                who: who.clone(),
                consumer_tag: consumer_tag.into(),
                count: 0,
            });
        }
    }

    /// The lease is for the delivery that has just been written.
    #[inline]
    pub fn keep_until_sent(&mut self, lease: Lease) {
        self.unsent.push_back(Unsent { end: self.bytes.end(), lease });
        self.addressees.back_mut().expect("it was addressed").count += 1;
    }

    /// Ends the leases of the deliveries that the socket has taken.
    pub fn settle_sent(&mut self, broker: &mut Broker) {
        let mut sent = self.unsent.iter().take_while(|unsent| self.bytes.has_sent(unsent.end)).count();
        while sent > 0 {
            let Addressee { who, consumer_tag, count, .. } = &mut self.addressees[0];
            let own = sent.min(*count);
            (*count, sent) = (*count - own, sent - own);
            broker.settle_sent(who, consumer_tag, self.unsent.drain(..own).map(|unsent| unsent.lease));
            if *count == 0 && self.addressees.len() > 1 {
                self.addressees.pop_front();
            }
        }
    }

    /// The leases of the deliveries that will never be sent.
    pub fn into_unsent(self) -> impl Iterator<Item = Lease> {
        self.unsent.into_iter().map(|unsent| unsent.lease)
    }

    /// Gives back the memory of a burst that is over.
    pub fn shrink(&mut self) {
        self.unsent.shrink_to_fit();
        self.addressees.retain(|addressee| addressee.count > 0);
        self.addressees.shrink_to_fit();
        self.bytes.shrink();
    }
}

/// Writes to one connection, and sees that the driver hears of it.
pub struct Sender<'a> {
    pub key: ConnectionKey,
    pub outbox: &'a mut Outbox,
    pub attention: &'a mut Attention,
}

impl Sender<'_> {
    /// Append whole frames to this.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.notice();
        self.outbox.bytes.buffer()
    }

    #[inline]
    pub fn notice(&mut self) {
        if !mem::replace(&mut self.outbox.is_noticed, true) {
            self.attention.noticed.push_back(self.key);
        }
    }

    /// Nothing that is written from now on is sent before `ticket` is committed, which it has yet to be.
    pub fn hold(&mut self, ticket: Ticket) {
        if !self.outbox.bytes.is_held() {
            self.attention.holding.push(self.key);
        }
        self.outbox.bytes.hold(ticket);
    }

    /// As [`Self::hold`], for a ticket that may be committed already.
    #[inline]
    pub fn hold_unless_committed(&mut self, ticket: Ticket, broker: &Broker) {
        if ticket > broker.committed() {
            self.hold(ticket);
        }
    }
}
