//! Topic routing against a matcher that is too simple to be wrong.

use crate::support::*;
use leveret_amqp091::wire::method::*;
use leveret_broker::BrokerConfig;
use leveret_codec::{ArrayBuf, Value};
use std::collections::BTreeSet;

const QUEUES: [&str; 5] = ["q0", "q1", "q2", "q3", "q4"];

fn words(key: &str) -> Vec<&str> {
    if key.is_empty() { Vec::new() } else { key.split('.').collect() }
}

fn matches(pattern: &[&str], key: &[&str]) -> bool {
    match (pattern, key) {
        (["#", rest @ ..], _) => (0..=key.len()).any(|skipped| matches(rest, &key[skipped..])),
        ([word, rest @ ..], [first, others @ ..]) => (*word == "*" || word == first) && matches(rest, others),
        _ => pattern.is_empty() && key.is_empty(),
    }
}

fn phrase(random: &mut fastrand::Rng) -> String {
    let vocabulary = ["a", "a", "b", "b", "订单", "", "*", "#", "a*"];
    Vec::from_iter((0..random.usize(..5)).map(|_| random.choice(vocabulary).unwrap())).join(".")
}

#[test]
fn trie_agrees_with_a_naive_matcher_as_bindings_come_and_go() {
    for seed in 0..8 {
        println!("seed {seed}");
        let (mut sim, mut random) = (Sim::new(), fastrand::Rng::with_seed(seed));
        QUEUES.into_iter().for_each(|queue| sim.declare(queue, false, &[]));
        let (client, exchange) = (sim.connect(), "amq.topic");
        QUEUES.into_iter().for_each(|queue| sim.consume(client, queue, None));
        let (mut bindings, mut routed) = (BTreeSet::<(&str, String)>::new(), 0);
        for id in 0..1500 {
            if random.usize(..40) >= bindings.len() {
                let (queue, routing_key) = (random.choice(QUEUES).unwrap(), &phrase(&mut random));
                sim.send(client, QueueBind { queue, exchange, routing_key, ..Default::default() });
                bindings.insert((queue, routing_key.clone()));
            } else {
                let (queue, routing_key) = &bindings.take(&random.choice(&bindings).unwrap().clone()).unwrap();
                sim.send(client, QueueUnbind { queue, exchange, routing_key, ..Default::default() });
            }
            let key = phrase(&mut random);
            sim.publish(client, to(exchange, &key), id, 8);
            let mut reached = Vec::from_iter(sim.deliveries(client).into_iter().map(|delivery| delivery.queue));
            reached.sort();
            let fitting = bindings.iter().filter(|(_, pattern)| matches(&words(pattern), &words(&key)));
            let expected = BTreeSet::from_iter(fitting.map(|(queue, _)| *queue));
            assert_eq!(reached, Vec::from_iter(expected), "{key:?} among {bindings:?}");
            routed += reached.len();
        }
        assert!(routed > 500, "only {routed} messages were routed");
    }
}

/// Backtracking would not finish this in a lifetime.
#[test]
fn pattern_full_of_hashes_is_no_trap() {
    let mut sim = Sim::new().with_queue("orders", &[]);
    sim.bind("orders", "amq.topic", &format!("{}b", "#.a.".repeat(60)));
    let client = sim.connect();
    for (id, last) in (0..).zip(["c", "b"]) {
        sim.publish(client, to("amq.topic", &format!("{}{last}", "a.".repeat(127))), id, 8);
    }
    assert_eq!(ids(&sim.drain("orders")), [1]);
}

/// Binds "q0" with 1,024 patterns, all of which a key of a's and b's keeps alive.
fn with_costly_patterns() -> Sim {
    let mut sim = Sim::with(BrokerConfig::default(), 1).with_queue("q0", &[]);
    for bits in 0..1024 {
        let pattern = String::from_iter((0..10).map(|at| if bits >> at & 1 == 0 { "#.a." } else { "#.b." }));
        sim.bind("q0", "amq.topic", &(pattern + "#"));
    }
    sim
}

#[test]
fn matching_that_takes_too_long_refuses_a_publish_and_keeps_a_dead_letter() {
    let mut sim = with_costly_patterns().with_queue("source", &[("x-dead-letter-exchange", Value::text("amq.topic"))]);
    let key = "a.b.".repeat(60);
    sim.mail("amq.topic", [letter(0).keyed(&key)]);
    let further = ArrayBuf::from_iter([Value::text(&key); 3]);
    let costly = letter(1).header("CC", Value::Array(further.view()));
    assert_eq!(sim.burst("amq.topic", [costly.clone().keyed(&key)]), [Event::ChannelClosed(406)]);
    assert!(take_log().contains("takes more than 500000 steps"));

    sim.mail("", [costly.keyed("source").expiring(1)]);
    sim.advance(SECOND);
    assert_eq!((sim.drain_ids("q0"), lost_queues(&sim)[0].kept), (vec![0], 1));
}

#[test]
fn one_rejection_of_many_messages_that_are_costly_to_route_takes_many_turns() {
    let mut sim = with_costly_patterns().with_queue("source", &[("x-dead-letter-exchange", Value::text("amq.topic"))]);
    sim.bind("source", "amq.fanout", "");
    sim.mail("amq.fanout", (0..50).map(|id| letter(id).keyed(&"a.b.".repeat(20))));
    let (client, _) = sim.hold("source", 0);
    sim.reject_all(client, false);
    sim.turn();
    assert!(sim.report("q0").ready < 5, "{}", sim.report("q0").ready);
    assert_eq!(sim.drain_ids("q0"), Vec::from_iter(0..50));
}
