//! What the broker knows of each client, and the counts of what clients have done.

use crate::access::principal::Principal;
use crate::flow::events::Events;
use crate::flow::route_cache::{Publisher, RouteCache};
use crate::keys::{ClientKey, Map, QueueKey, VhostKey};
use crate::traffic::{Intake, Traffic};
use slotmap::SlotMap;
use std::cell::RefCell;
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
    vhost_traffic: Rc<RefCell<Traffic>>,
}

#[derive(Default)]
pub(crate) struct Clients {
    all: SlotMap<ClientKey, Client>,
    /// With that of clients that have gone, and an operator's publishes.
    by_vhost: Map<VhostKey, Rc<RefCell<Traffic>>>,
    of_deleted_vhosts: Traffic,
    intake: Intake,
    pub events: Events,
}

impl Clients {
    pub fn attach(&mut self, principal: Rc<Principal>) -> ClientKey {
        let (receipts, (routes, traffic)) = (Some(Receipts::None), Default::default());
        let vhost_traffic = self.by_vhost.entry(principal.vhost()).or_default().clone();
        self.all.insert(Client {
            principal,
            receipts,
            pending: 0,
            routes,
            overrun: None,
            reply_address: None,
            is_reading: true,
            traffic,
            vhost_traffic,
        })
    }

    pub fn detach(&mut self, key: ClientKey) {
        self.all.remove(key).expect("a client is detached once");
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn principal(&self, key: ClientKey) -> &Principal {
        &self.all[key].principal
    }

    /// `None` if the client has gone.
    pub fn find_principal(&self, key: ClientKey) -> Option<&Principal> {
        self.all.get(key).map(|client| &*client.principal)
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

    #[inline(always)]
    pub fn count(&mut self, key: ClientKey, traffic: Traffic) {
        let client = &mut self.all[key];
        client.traffic += traffic;
        *client.vhost_traffic.borrow_mut() += traffic;
    }

    /// Counts a publish that reached `queues` queues.
    #[inline(always)]
    pub fn count_publish(&mut self, key: ClientKey, body_bytes: u32, queues: usize, traffic: Traffic) {
        self.intake.count(body_bytes.into(), queues, self.all[key].receipts == Some(Receipts::Confirms));
        self.count(key, Traffic { publish: 1, ..traffic });
    }

    pub fn count_in_vhost(&mut self, vhost: VhostKey, traffic: Traffic) {
        *self.by_vhost.entry(vhost).or_default().borrow_mut() += traffic;
    }

    pub fn forget_vhost(&mut self, vhost: VhostKey) {
        self.of_deleted_vhosts += self.by_vhost.swap_remove(&vhost).unwrap_or_default().take();
    }

    pub fn intake(&self) -> Intake {
        self.intake
    }

    pub fn traffic_in(&self, vhost: VhostKey) -> Traffic {
        self.by_vhost.get(&vhost).map_or_else(Traffic::default, |traffic| *traffic.borrow())
    }

    pub fn traffic_of_deleted_vhosts(&self) -> Traffic {
        self.of_deleted_vhosts
    }
}
