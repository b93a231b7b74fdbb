//! How much a queue keeps: a trail, bodies, or nothing.

use super::*;
use leveret_broker::definition::HistoryMode;
use leveret_store::SPRING_CORRELATION_HEADER;
use serde_json::json;

const TRAIL: &str = "orders: Acknowledged by guest as orders";
const WHOLE: &str = "orders: Acknowledged by guest as orders, whole";

/// 0 and 2 have ids, and 1 has none.
fn mixed(sim: &mut Sim) {
    sim.put("orders", [letter(0).named(0), letter(1), letter(2).named(2)]);
    work_off(sim, "orders");
}

#[test]
fn argument_says_what_is_kept_and_else_the_default_does() {
    let trail = ("x-history", Value::text("trail"));
    let kept = [(HistoryMode::Trail, trail), (HistoryMode::Bodies, BODIES), (HistoryMode::Off, OFF)];
    let expected: [&[_]; 3] = [&[(0..1, TRAIL), (2..3, TRAIL)], &[(0..3, WHOLE)], &[]];
    for (index, (mode, argument)) in kept.into_iter().enumerate() {
        for (default_history, arguments) in [(mode, &[][..]), (kept[(index + 1) % 3].0, &[argument])] {
            let mut sim = Sim::with(BrokerConfig { default_history, ..config() }, 1).with_queue("orders", arguments);
            mixed(&mut sim);
            assert_history(&mut sim, expected[index]);
        }
    }
}

#[test]
fn policy_applies_to_what_leaves_from_then_on() {
    let mut sim = shop(&[]);
    pass_through(&mut sim, "orders", 0..1);
    sim.put("orders", orders(1..2));
    assert!(sim.try_policy("orders", json!({"history": "bodies"})));
    work_off(&mut sim, "orders");
    assert!(sim.try_policy("orders", json!({"history": "off"})));
    pass_through(&mut sim, "orders", 2..3);
    assert_history(&mut sim, &[(0..1, TRAIL), (1..2, WHOLE)]);
}

#[test]
fn unknown_mode_is_refused() {
    let mut sim = Sim::new();
    assert_eq!(sim.try_queue("orders", &[("x-history", Value::text("all"))]), [Event::ChannelClosed(406)]);
    assert!(!sim.try_policy("orders", json!({"history": "all"})));
}

#[test]
fn queue_that_is_off_or_not_durable_keeps_not_even_a_purge() {
    for (durable, arguments) in [(true, OFF), (false, BODIES)] {
        let mut sim = Sim::new();
        sim.declare("orders", durable, &[arguments]);
        sim.put("orders", orders(0..3));
        sim.drain("orders");
        sim.put("orders", orders(3..6));
        purge(&mut sim, "orders");
        sim.put("orders", orders(6..9));
        delete(&mut sim, "orders");
        assert_eq!((items(&mut sim), sim.engine.overview().history_bytes), (vec![], 0));
    }
}

#[test]
fn messages_from_before_a_restart_get_their_trail() {
    for is_clean in [true, false] {
        let mut sim = shop(&[]);
        sim.put("orders", orders(0..3));
        if is_clean {
            sim.stop_and_restart()
        } else {
            sim.lose_power_and_restart()
        }
        work_off(&mut sim, "orders");
        assert_history(&mut sim, &[(0..3, TRAIL)]);
    }
}

#[test]
fn springs_header_counts_as_an_id() {
    let mut sim = shop(&[]);
    sim.put("orders", [letter(0).header(SPRING_CORRELATION_HEADER, Value::text("order"))]);
    work_off(&mut sim, "orders");
    assert_eq!(items(&mut sim).len(), 1);
}

#[test]
fn messages_with_no_id_leave_nothing_behind_under_a_trail() {
    let mut sim = shop(&[]);
    sim.fill("orders", 0..100, BODY_BYTES);
    work_off(&mut sim, "orders");
    assert!(history_of(&sim, "/", None).volumes.is_empty());
}

#[test]
fn one_answer_to_more_than_the_store_may_hold_keeps_every_body() {
    let mut sim = shop(&[BODIES]);
    sim.put("orders", orders(0..1000));
    let (client, _) = sim.hold("orders", 0);
    sim.ack_all(client);
    assert_history(&mut sim, &[(0..1000, WHOLE)]);
    assert!(items(&mut sim).iter().all(|item| item.deliveries == 1));
}

#[test]
fn one_answer_to_more_than_the_store_may_hold_leaves_a_trail_or_says_that_it_has_not() {
    let mut sim = shop(&[]);
    sim.put("orders", (0..5000).map(|id| letter(id).named(id)));
    let (client, _) = sim.hold("orders", 0);
    sim.advance(SECOND);
    sim.ack_all(client);
    let is_whole = ids_from(&mut sim, "orders") == Vec::from_iter(0..5000);
    assert_eq!(is_whole, history_of(&sim, "/", None).complete_since < sim.wall_us() * 1000);
}
