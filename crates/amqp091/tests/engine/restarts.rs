//! What a restart remembers of deliveries.

use crate::support::*;
use leveret_amqp091::wire::method::*;
use leveret_codec::{Properties, Value};
use leveret_store::DropReason;

fn flags(deliveries: &[Delivery]) -> Vec<(u64, bool)> {
    deliveries.iter().map(|delivery| (delivery.id, delivery.redelivered)).collect()
}

/// Of four messages, the first is acknowledged and the second held.
fn partly_consumed() -> Sim {
    let mut sim = Sim::new().with_queue("orders", &[]);
    sim.fill("orders", 0..4, 8);
    let (client, _) = sim.hold("orders", 1);
    sim.ack(client, 1);
    sim.settle();
    sim
}

#[test]
fn clean_stops_flag_only_what_a_consumer_saw() {
    let mut sim = partly_consumed();
    sim.stop_and_restart();
    sim.stop_and_restart();
    assert_eq!(flags(&sim.drain("orders")), [(1, true), (2, false), (3, false)]);
}

#[test]
fn crash_flags_every_recovered_message_and_a_clean_stop_does_not_clear_that() {
    let mut sim = partly_consumed();
    sim.lose_power_and_restart();
    sim.fill("orders", 4..5, 8);
    sim.stop_and_restart();
    assert_eq!(flags(&sim.drain("orders")), [(1, true), (2, true), (3, true), (4, false)]);
}

#[test]
fn nothing_is_delivered_after_a_clean_stop_until_the_start_is_on_record() {
    let mut sim = partly_consumed();
    sim.stop_and_restart();
    sim.is_disk_stalled = true;
    let (client, early) = sim.hold("orders", 0);
    sim.commit();
    sim.apply();
    assert_eq!((early.len(), sim.deliveries(client).is_empty()), (0, false));
    sim.lose_power_and_restart();
    assert_eq!(flags(&sim.drain("orders")), [(1, true), (2, true), (3, true)]);
}

#[test]
fn each_priority_remembers_what_was_seen_of_it() {
    let mut sim = Sim::new().with_queue("orders", &[("x-max-priority", Value::I64(1))]);
    let client = sim.connect();
    for (id, priority) in (0..).zip([0, 1, 1]) {
        let properties = Properties { priority: Some(priority), ..Default::default() };
        sim.send_bytes(client, &publish_frames(to("", "orders"), properties, &body(id, 8)));
    }
    sim.get(client, "orders").unwrap();
    sim.stop_and_restart();
    assert_eq!(flags(&sim.drain("orders")), [(1, true), (2, false), (0, false)]);
}

#[test]
fn delivery_count_survives_restarts_and_still_reaches_its_limit() {
    let mut sim = Sim::new().with_queue("orders", &[QUORUM, ("x-delivery-limit", Value::I64(2))]);
    sim.fill("orders", 0..1, 8);
    for count in [None, Some(1), Some(2)] {
        // A broker that stops is no failure of the message.
        assert_eq!(sim.hold("orders", 0).1[0].delivery_count, count);
        sim.stop_and_restart();
        let client = sim.connect();
        assert_eq!(sim.get(client, "orders").unwrap().delivery_count, count);
        sim.reject(client, 1, true);
        sim.settle();
        sim.lose_power_and_restart();
    }
    assert_eq!(sim.report("orders").books.dropped[&DropReason::DeliveryLimit], 1);
}

#[test]
fn auto_ack_delivery_that_the_socket_never_took_whole_is_kept() {
    let endings: [fn(&mut Sim, Client); 3] =
        [Sim::disconnect, |sim, _| sim.stop_and_restart(), |sim, _| sim.lose_power_and_restart()];
    for end in endings {
        let mut sim = Sim::new().with_queue("orders", &[]);
        sim.fill("orders", 0..40, 1000);
        let client = sim.connect();
        sim.set_room(client, 2500);
        sim.consume(client, "orders", None);
        assert_eq!(ids(&sim.deliveries(client)), [0, 1]);
        end(&mut sim, client);
        assert_eq!(ids(&sim.drain("orders")), Vec::from_iter(2..40));
    }
}

#[test]
fn stop_confirms_what_it_took_and_keeps_auto_delete_queues() {
    let mut sim = Sim::new();
    sim.call(QueueDeclare { queue: "orders", durable: true, auto_delete: true, ..Default::default() });
    sim.hold("orders", 0);
    let publisher = sim.connect_confirming();
    sim.publish(publisher, to("", "orders"), 0, 8);
    sim.turn();
    sim.stop();
    assert_eq!(sim.received(publisher), [Event::Ack(1), Event::ConnectionClosed(320)]);
    sim.lose_power_and_restart();
    assert_eq!(flags(&sim.drain("orders")), [(0, true)]);
}

#[test]
fn transient_queue_declared_again_has_none_of_its_spilled_messages() {
    let mut sim = Sim::new();
    sim.declare("transient", false, &[]);
    sim.fill("transient", 0..100, 1000);
    sim.lose_power_and_restart();
    sim.declare("transient", false, &[]);
    sim.fill("transient", 100..150, 1000);
    assert_eq!(ids(&sim.drain("transient")), Vec::from_iter(100..150));
}
