//! The flow through its seam, with no session and no store.

use crate::access::principal::Principal;
use crate::batch::builder::BatchBuilder;
use crate::broker::Broker;
use crate::catalog::rules::QueueRequest;
use crate::clients;
use crate::conditions::Now;
use crate::config::BrokerConfig;
use crate::flow::commit::Transaction;
use crate::flow::events::{Acceptance, Event, Receipt};
use crate::flow::route::{Publish, Routed};
use crate::keys::{ClientKey, QueueKey};
use crate::manage::{access, restore, topology};
use crate::queues::delivery::{Recipient, Run, Sink};
use crate::refusal::{Code, Result};
use crate::settings::schema::{DEAD_LETTER_EXCHANGE, DEAD_LETTER_ROUTING_KEY, MAX_LENGTH, OVERFLOW};
use leveret_codec::{TableBuf, Value};
use leveret_store::DefinitionId;
use std::rc::Rc;

/// A session whose clients have no room, so that every message stays in its queue.
struct NoRoom;

impl Sink for NoRoom {
    fn room(&self, _: &Recipient) -> u32 {
        0
    }

    fn park(&mut self, _: &Recipient) {}

    fn take(&mut self, _: &Recipient, _: &mut Run) {
        unreachable!("there is no room")
    }
}

struct Shop {
    broker: Broker,
    who: Rc<Principal>,
    client: ClientKey,
}

impl Shop {
    fn new() -> Self {
        let now = Now { wall_us: 1_000_000, monotonic_us: 0 };
        let mut broker = Broker::blank(BrokerConfig::default(), BatchBuilder::new(1, DefinitionId(0)), now, [0; 32]);
        restore::define_defaults(&mut broker);
        let who = Rc::new(access::principal(&broker, "guest", "/").unwrap());
        let client = clients::attach(&mut broker, who.clone(), Default::default());
        Self { broker, who, client }
    }

    fn declare(&mut self, name: &str, arguments: &[(&str, Value)]) -> QueueKey {
        let arguments = TableBuf::from_iter(arguments.iter().copied());
        let request =
            QueueRequest { name, durable: true, exclusive: false, auto_delete: false, arguments: arguments.view() };
        topology::declare_queue(&mut self.broker, &self.who, request).unwrap().key
    }

    fn route(&mut self, queue: &str) -> Result<Routed> {
        let publish = Publish {
            original: &[],
            exchange: b"",
            routing_key: queue.as_bytes(),
            properties: &[0, 0],
            body: b"x",
            is_mandatory: true,
        };
        self.broker.route(self.client, publish)
    }

    fn publish(&mut self, queue: &str) -> Receipt {
        let routed = self.route(queue).unwrap();
        let receipt = self.broker.publish(self.client, routed).unwrap();
        self.broker.serve(&mut NoRoom);
        receipt
    }

    fn held(&self, queue: QueueKey) -> u64 {
        self.broker.queues[queue].common.books().held()
    }
}

#[test]
fn a_cached_route_ends_when_the_topology_changes() {
    let mut shop = Shop::new();
    assert!(shop.publish("late").returned.is_some());
    let late = shop.declare("late", &[]);
    assert!(shop.publish("late").returned.is_none() && shop.publish("late").returned.is_none());
    assert_eq!(shop.held(late), 2);
    topology::delete_queue(&mut shop.broker, &shop.who, "late", Default::default()).unwrap();
    assert!(shop.publish("late").returned.is_some());
}

#[test]
fn a_cached_permission_ends_when_the_principal_changes() {
    let mut shop = Shop::new();
    shop.declare("q", &[]);
    shop.publish("q");
    let mut guest = shop.broker.users().get("guest").unwrap().clone();
    guest.permissions.get_mut("/").unwrap().write = "^other$".into();
    access::put_user(&mut shop.broker, guest).unwrap();
    let who = access::principal(&shop.broker, "guest", "/").unwrap();
    clients::set_principal(&mut shop.broker, shop.client, who.into());
    assert_eq!(shop.route("q").err().unwrap().code, Code::AccessRefused);
}

#[test]
fn a_message_routed_before_its_queue_was_deleted_is_returned() {
    let mut shop = Shop::new();
    shop.declare("q", &[]);
    let routed = shop.route("q").unwrap();
    topology::delete_queue(&mut shop.broker, &shop.who, "q", Default::default()).unwrap();
    assert!(shop.broker.publish(shop.client, routed).unwrap().returned.is_some());
}

#[test]
fn a_queue_with_a_limit_is_served_after_each_message_and_dead_letters_its_excess() {
    let mut shop = Shop::new();
    let route = [(DEAD_LETTER_EXCHANGE, Value::text("")), (DEAD_LETTER_ROUTING_KEY, Value::text("dead"))];
    let (short, dead) =
        (shop.declare("short", &[route[0], route[1], (MAX_LENGTH, Value::I32(1))]), shop.declare("dead", &[]));
    let [to_short, to_dead] = ["short", "dead"].map(|queue| shop.route(queue).unwrap());
    assert_eq!([&to_short, &to_dead].map(|routed| shop.broker.may_gather(routed)), [false, true]);
    for _ in 0..3 {
        assert_eq!(shop.publish("short").acceptance, Acceptance::After(shop.broker.safe_point()));
    }
    assert_eq!([short, dead].map(|queue| shop.held(queue)), [1, 2]);
}

#[test]
fn a_transaction_that_one_queue_has_no_room_for_reaches_none() {
    let mut shop = Shop::new();
    let limit = [(MAX_LENGTH, Value::I32(1)), (OVERFLOW, Value::text("reject-publish"))];
    let (open, full) = (shop.declare("open", &[]), shop.declare("full", &limit));
    let mut transaction = Transaction::default();
    for queue in ["open", "full", "full"] {
        transaction.add_publish(shop.route(queue).unwrap(), &BrokerConfig::default()).unwrap();
    }
    shop.broker.commit(shop.client, transaction);
    shop.broker.serve(&mut NoRoom);
    assert!(matches!(shop.broker.poll_event(), Some(Event::Committed { outcome: Err(_), .. })));
    assert_eq!([open, full].map(|queue| shop.held(queue)), [0, 0]);
}
