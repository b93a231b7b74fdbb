//! What the broker knows of each client, and the counts of what clients have done.

use crate::access::principal::Principal;
use crate::flow::arrears::{self, Arrears};
use crate::flow::events::Events;
use crate::flow::route_cache::{Publisher, RouteCache};
use crate::keys::{ClientKey, Map, QueueKey, VhostKey};
use crate::queues::table::QueuesMut;
use crate::traffic::{Group, Tally, Traffic};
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
    arrears: Arrears,
    /// Those include what its next publish must wait for.
    has_looked_ahead: bool,
    reply_address: Option<Box<str>>,
    is_reading: bool,
    traffic: Traffic,
    group: Group,
    /// That of its group in its virtual host.
    tally: Rc<RefCell<Tally>>,
}

#[derive(Default)]
pub(crate) struct Clients {
    all: SlotMap<ClientKey, Client>,
    /// For each group. Clients that have gone are in these, and so are an operator's publishes.
    by_vhost: Map<VhostKey, Vec<Rc<RefCell<Tally>>>>,
    of_deleted_vhosts: Vec<Tally>,
    /// One of the queues that publishers have overrun. With none, there is no need to look for any.
    overrun: Option<QueueKey>,
    pub events: Events,
}

impl Clients {
    pub fn attach(&mut self, principal: Rc<Principal>, group: Group) -> ClientKey {
        let (receipts, (routes, traffic)) = (Some(Receipts::None), Default::default());
        let tally = self.tally(principal.vhost(), group).clone();
        self.all.insert(Client {
            principal,
            receipts,
            pending: 0,
            routes,
            arrears: Arrears::default(),
            has_looked_ahead: false,
            reply_address: None,
            is_reading: true,
            traffic,
            group,
            tally,
        })
    }

    pub fn attach_beside(&mut self, other: ClientKey) -> ClientKey {
        self.attach(self.all[other].principal.clone(), self.all[other].group)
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
        let Client { principal, routes, reply_address, has_looked_ahead, .. } = &mut self.all[key];
        *has_looked_ahead = false;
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
    pub fn arrears(&mut self, key: ClientKey) -> &mut Arrears {
        &mut self.all[key].arrears
    }

    /// For a publish of an operator, or of a client that may have gone.
    #[cold]
    pub fn add_arrears(&mut self, key: Option<ClientKey>, more: Arrears) {
        self.overrun = self.overrun.or(more.overrun());
        key.and_then(|key| self.all.get_mut(key)).into_iter().for_each(|client| client.arrears.add(more));
    }

    #[inline]
    pub fn has_looked_ahead(&self, key: ClientKey) -> bool {
        self.all[key].has_looked_ahead
    }

    pub fn note_looked_ahead(&mut self, key: ClientKey, found: Arrears) {
        self.add_arrears(Some(key), found);
        self.all[key].has_looked_ahead = true;
    }

    #[inline]
    pub fn may_have_overrun(&self) -> bool {
        self.overrun.is_some()
    }

    pub fn review_overrun(&mut self, queues: &mut QueuesMut) {
        self.overrun.take_if(|&mut key| !arrears::is_overrun(queues, key));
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
        client.tally.borrow_mut().traffic += traffic;
    }

    /// Counts a publish that reached `queues` queues.
    #[inline(always)]
    pub fn count_publish(&mut self, key: ClientKey, body_bytes: u32, queues: usize, traffic: Traffic) {
        let (client, traffic) = (&mut self.all[key], Traffic { publish: 1, ..traffic });
        let tally = &mut *client.tally.borrow_mut();
        tally.intake.count(body_bytes.into(), queues, client.receipts == Some(Receipts::Confirms));
        tally.traffic += traffic;
        client.traffic += traffic;
    }

    pub fn count_in_vhost(&mut self, vhost: VhostKey, traffic: Traffic) {
        self.tally(vhost, Group::default()).borrow_mut().traffic += traffic;
    }

    pub fn forget_vhost(&mut self, vhost: VhostKey) {
        add_by_group(&mut self.of_deleted_vhosts, &self.by_vhost.swap_remove(&vhost).unwrap_or_default());
    }

    /// Of the whole broker, for each group up to the last that has had a client.
    pub fn by_group(&self) -> Vec<Tally> {
        let mut sums = self.of_deleted_vhosts.clone();
        self.by_vhost.values().for_each(|tallies| add_by_group(&mut sums, tallies));
        sums
    }

    pub fn traffic_in(&self, vhost: VhostKey) -> Traffic {
        self.by_vhost.get(&vhost).into_iter().flatten().map(|tally| tally.borrow().traffic).sum()
    }

    pub fn traffic_of_deleted_vhosts(&self) -> Traffic {
        self.of_deleted_vhosts.iter().map(|tally| tally.traffic).sum()
    }

    fn tally(&mut self, vhost: VhostKey, Group(index): Group) -> &Rc<RefCell<Tally>> {
        let tallies = self.by_vhost.entry(vhost).or_default();
        tallies.resize_with(tallies.len().max(index + 1), Rc::default);
        &tallies[index]
    }
}

fn add_by_group(sums: &mut Vec<Tally>, tallies: &[Rc<RefCell<Tally>>]) {
    sums.resize(sums.len().max(tallies.len()), Tally::default());
    sums.iter_mut().zip(tallies).for_each(|(sum, tally)| *sum += *tally.borrow());
}
