//! Who purged, deleted or unbound something, and when.

use super::*;
use leveret_broker::Act;
use leveret_broker::manage::{access, topology};

const ENTRIES_MAX: usize = 100_000;

#[test]
fn destructive_requests_are_entered_once_they_are_answered() {
    let mut sim = shop(&[]);
    sim.add_exchange("shop", "direct", &[]);
    sim.bind("orders", "shop", "");
    purge(&mut sim, "orders");
    sim.call(QueueUnbind { queue: "orders", exchange: "shop", ..Default::default() });
    sim.call(ExchangeDelete { exchange: "shop", ..Default::default() });
    let who = ada().in_vhost(&sim.engine.broker, "/").unwrap();
    topology::delete_queue(&mut sim.engine.broker, &who, "orders", Default::default()).unwrap();
    sim.settle();
    let expected = [
        "ada http delete queue orders",
        "guest amqp delete exchange shop",
        "guest amqp unbind queue orders",
        "guest amqp purge queue orders",
    ];
    assert_eq!(audit_entries(&mut sim), expected);
    sim.lose_power_and_restart();
    assert_eq!(audit_entries(&mut sim), expected);
}

#[test]
fn request_that_is_refused_finds_nothing_or_concerns_nothing_durable_is_not_entered() {
    let mut sim = shop(&[]);
    sim.put("orders", orders(0..1));
    sim.call(QueueDelete { queue: "orders", if_empty: true, ..Default::default() });
    sim.call(QueueUnbind { queue: "orders", exchange: "amq.direct", ..Default::default() });
    delete(&mut sim, "nothing");
    sim.declare("replies", false, &[]);
    purge(&mut sim, "replies");
    delete(&mut sim, "replies");
    assert_eq!(audit_entries(&mut sim), [""; 0]);
}

#[test]
fn neither_size_nor_age_nor_a_full_disk_trims_it() {
    let mut sim = Sim::with(BrokerConfig { history_bytes_max: 10_000, ..config() }, 1).with_queue("orders", &[BODIES]);
    purge(&mut sim, "orders");
    pass_through(&mut sim, "orders", 0..300);
    sim.engine.broker.set_spare_disk(i64::MIN);
    sim.advance(30 * DAY);
    assert_eq!(audit_entries(&mut sim), ["guest amqp purge queue orders"]);
}

#[test]
fn it_keeps_its_latest_entries_and_is_in_nobodys_books() {
    let mut sim = Sim::new();
    let enter = |sim: &mut Sim, numbers: Range<usize>| {
        for name in numbers.map(|number| number.to_string()) {
            let act = Act { user: "ada", via: Via::Ctl, action: "delete", vhost: None, kind: "user", name: &name };
            access::audit(&mut sim.engine.broker, act);
        }
        sim.settle();
    };
    enter(&mut sim, 0..ENTRIES_MAX + 5);
    sim.lose_power_and_restart();
    enter(&mut sim, ENTRIES_MAX + 5..ENTRIES_MAX + 10);
    let expected = (10..ENTRIES_MAX + 10).rev().map(|number| format!("ada ctl delete user {number}"));
    assert!(audit_entries(&mut sim).into_iter().eq(expected));
    assert_eq!((sim.engine.overview().books.entered, try_inventory(&mut sim).unwrap().len()), (0, 0));
}

#[test]
fn warning_for_a_deleted_queues_messages_names_who_deleted_it() {
    let mut sim = shop(&[]);
    sim.put("orders", orders(0..3));
    take_log();
    delete(&mut sim, "orders");
    let log = take_log();
    assert!(log.contains("user 'guest' deleted it") && log.contains("leveret rewind"), "{log}");
    assert!(!log.contains("durable"), "{log}");
}

#[test]
fn message_for_a_deleted_queue_is_told_who_deleted_that_and_when() {
    let mut sim = shop(&[]);
    let detail = |sim: &mut Sim| {
        sim.put("orders", [letter(sim.report("other").books.entered)]);
        sim.put("other", [letter(100)]);
        let lost = try_inventory(sim).unwrap().into_iter().rfind(|(id, _)| *id < 100);
        lost.unwrap().1.detail().to_owned()
    };
    sim.declare("other", true, &[]);
    delete(&mut sim, "orders");
    sim.advance(MINUTE);
    assert!(detail(&mut sim).ends_with("user 'guest' deleted the queue of that name at 2027-01-15T08:00:00Z"));

    sim.declare("orders", true, &[integer("x-expires", 1000)]);
    sim.advance(MINUTE);
    assert!(detail(&mut sim).ends_with("no queue has that name"));
}
