//! What the broker knows of each client, and the counts of what clients have done.

use crate::access::principal::Principal;
use crate::catalog::state::Catalog;
use crate::flow::events::Events;
use crate::flow::route_cache::{Publisher, RouteCache};
use crate::keys::{ClientKey, QueueKey, VhostKey};
use crate::traffic::{Intake, Traffic};
use slotmap::{SecondaryMap, SlotMap};
use std::mem;
use std::rc::Rc;

/// How a client learns what became of its publishes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Receipts {
    None,
    Confirms,
    Commits,
}

struct Client {
    principal: Rc<Principal>,
    /// `None` once the client is closed.
    receipts: Option<Receipts>,
    /// How many of its publishes and commits have yet to be decided.
    pending: u32,
    routes: RouteCache,
    /// A queue that the client has pushed far over its limit, and must wait for.
    overrun: Option<QueueKey>,
    reply_address: Option<Box<str>>,
    is_reading: bool,
    traffic: Traffic,
}

#[derive(Default)]
pub(crate) struct Clients {
    all: SlotMap<ClientKey, Client>,
    /// Of clients that have gone and of an operator's publishes, by virtual host, and the same for deleted ones.
    past: SecondaryMap<VhostKey, Traffic>,
    past_of_deleted: Traffic,
    intake: Intake,
    pub events: Events,
}

impl Clients {
    pub fn attach(&mut self, principal: Rc<Principal>) -> ClientKey {
        let (receipts, (routes, traffic)) = (Some(Receipts::None), Default::default());
        self.all.insert(Client {
            principal,
            receipts,
            pending: 0,
            routes,
            overrun: None,
            reply_address: None,
            is_reading: true,
            traffic,
        })
    }

    pub fn detach(&mut self, key: ClientKey, catalog: &Catalog) {
        let Client { principal, traffic, .. } = self.all.remove(key).expect("a client is detached once");
        match catalog.get_vhost(principal.vhost()) {
            Some(_) => self.count_in_vhost(principal.vhost(), traffic),
            None => self.past_of_deleted += traffic,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn principal(&self, key: ClientKey) -> &Principal {
        &self.all[key].principal
    }

    pub fn set_principal(&mut self, key: ClientKey, principal: Rc<Principal>) {
        let client = &mut self.all[key];
        (client.principal, client.routes) = (principal, RouteCache::default());
    }

    #[inline]
    pub fn publisher(&mut self, key: ClientKey) -> Publisher<'_> {
        let Client { principal, routes, reply_address, .. } = &mut self.all[key];
        Publisher { principal, routes, reply_address: reply_address.as_deref() }
    }

    /// `None` if the client is closed or gone.
    #[inline]
    pub fn receipts(&self, key: ClientKey) -> Option<Receipts> {
        self.all.get(key)?.receipts
    }

    pub fn set_receipts(&mut self, key: ClientKey, receipts: Option<Receipts>) {
        self.all[key].receipts = receipts;
    }

    #[inline]
    pub fn has_pending(&self, key: ClientKey) -> bool {
        self.all[key].pending > 0
    }

    #[inline]
    pub fn overrun(&self, key: ClientKey) -> Option<QueueKey> {
        self.all[key].overrun
    }

    pub fn set_overrun(&mut self, key: ClientKey, queue: Option<QueueKey>) {
        self.all[key].overrun = queue;
    }

    pub fn begin_pending(&mut self, key: ClientKey) {
        self.all[key].pending += 1;
    }

    pub fn end_pending(&mut self, key: ClientKey) {
        self.all.get_mut(key).into_iter().for_each(|client| client.pending -= 1);
        self.events.note_progress();
    }

    /// Returns the address that the client had.
    pub fn set_reply_address(&mut self, key: ClientKey, address: Option<Box<str>>) -> Option<Box<str>> {
        mem::replace(&mut self.all[key].reply_address, address)
    }

    pub fn set_reading(&mut self, key: ClientKey, is_reading: bool) {
        self.all[key].is_reading = is_reading;
    }

    /// Whether the client still waits for direct replies, and reads them.
    pub fn takes_reply(&self, key: ClientKey) -> bool {
        self.all.get(key).is_some_and(|client| client.reply_address.is_some() && client.is_reading)
    }

    pub fn traffic(&self, key: ClientKey) -> Traffic {
        self.all[key].traffic
    }

    #[inline]
    pub fn count(&mut self, key: ClientKey, traffic: Traffic) {
        self.all[key].traffic += traffic;
    }

    /// Counts a publish that reached `queues` queues, and returns the client's counts for the rest to be added.
    #[inline]
    pub fn count_publish(&mut self, key: ClientKey, body_bytes: u32, queues: usize) -> &mut Traffic {
        let client = &mut self.all[key];
        self.intake.count(body_bytes.into(), queues, client.receipts == Some(Receipts::Confirms));
        client.traffic.publish += 1;
        &mut client.traffic
    }

    pub fn count_in_vhost(&mut self, vhost: VhostKey, traffic: Traffic) {
        *self.past.entry(vhost).expect("the virtual host exists").or_default() += traffic;
    }

    pub fn forget_vhost(&mut self, vhost: VhostKey) {
        self.past_of_deleted += self.past.remove(vhost).unwrap_or_default();
    }

    pub fn intake(&self) -> Intake {
        self.intake
    }

    /// All the counts that there are, each after its virtual host, which is `None` if that has been deleted.
    pub fn all_traffic(&self) -> impl Iterator<Item = (Option<VhostKey>, Traffic)> {
        let present = self.all.values().map(|client| (client.principal.vhost(), client.traffic));
        let known = present.chain(self.past.iter().map(|(vhost, &traffic)| (vhost, traffic)));
        known.map(|(vhost, traffic)| (Some(vhost), traffic)).chain([(None, self.past_of_deleted)])
    }
}
