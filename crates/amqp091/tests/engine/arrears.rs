//! Publishers wait for what their messages have caused, however they connect.

use crate::support::Event::Ack;
use crate::support::*;
use leveret_broker::{BrokerConfig, Publish, jobs};

/// Broadcasts reach enough queues to wait for the store twice, and a few of them fill the pipeline.
fn with_wide_fan_out() -> Sim {
    let mut sim = Sim::new().with_queue("other", &[]);
    for queue in (0..512).map(|number| format!("q{number}")) {
        sim.declare(&queue, false, &[]);
        sim.bind(&queue, "amq.fanout", "");
    }
    sim
}

/// Publishes as the HTTP API does, unless that must wait.
fn try_publication(sim: &mut Sim, exchange: &str, routing_key: &str, body: &[u8]) -> bool {
    let (exchange, routing_key) = (exchange.as_bytes(), routing_key.as_bytes());
    let publish = Publish { exchange, routing_key, properties: &[0, 0], body, original: &[], is_mandatory: false };
    sim.manage("/", |broker, who| {
        jobs::PublicationGate::default().is_open(broker, who, publish)
            && jobs::begin_publication(broker, who.clone(), publish).is_ok()
    })
}

#[test]
fn a_connection_for_each_message_does_not_outrun_a_length_limit() {
    let mut sim = Sim::new().with_queue("capped", &[integer("x-max-length", 50)]).with_queue("other", &[]);
    sim.fill("capped", 0..50, 1000);
    let mut clients = Vec::from_iter((0..100).map(|_| sim.connect_confirming()));
    // The store is never given the batches, so no head is read back.
    while let Some(client) = clients.pop() {
        sim.publish(client, to("", "capped"), 50, 1000);
        sim.turn();
        sim.commit();
        sim.turn();
        if sim.received(client) != [Ack(1)] {
            assert!(sim.report("capped").ready < 70, "{}", sim.report("capped").ready);
            assert!(try_publication(&mut sim, "", "other", &body(0, 8)), "only that queue's publishers wait");
            let other = clients.pop().unwrap();
            sim.publish(other, to("", "other"), 1, 8);
            (0..3).for_each(|_| sim.turn());
            assert_eq!(sim.report("other").ready, 2);
            return assert_eq!(sim.events(client), [Ack(1)]);
        }
    }
    panic!("none of them waited");
}

#[test]
fn a_publisher_does_not_wait_for_its_queue_behind_many_that_expire() {
    let config = BrokerConfig { cache_bytes: 1 << 20, ..BrokerConfig::default() };
    let mut sim = Sim::with(config, 1).with_queue("dead", &[]).with_queue("capped", &[integer("x-max-length", 1)]);
    for queue in (0..1000).map(|number| format!("q{number}")) {
        sim.declare(&queue, true, &[&dead_letters_to("dead")[..], &[integer("x-message-ttl", 1000)]].concat());
        sim.bind(&queue, "amq.fanout", "");
    }
    sim.mail("amq.fanout", [letter(0).sized(30_000)]);
    sim.fill("capped", 0..1, 200_000);
    sim.lose_power_and_restart();
    let client = sim.connect_confirming();
    sim.tick(SECOND);
    (0..100).for_each(|_| sim.turn());
    (1..=4).for_each(|id| sim.publish(client, to("", "capped"), id, 200_000));
    while sim.report("capped").books.entered < 5 {
        (0..200).for_each(|_| sim.turn());
        sim.commit();
        sim.apply();
        assert!(sim.report("dead").ready < 500);
    }
}

#[test]
fn one_large_body_goes_on_in_each_round_of_a_store_that_is_far_behind() {
    let mut sim = Sim::with(BrokerConfig { pipeline_bytes: 1 << 20, ..config() }, 1).with_queue("q", &[]);
    let clients = [(); 3].map(|()| sim.connect());
    sim.is_disk_stalled = true;
    for (client, bytes) in clients.into_iter().zip([2_200_000, 300_000, 300_000]) {
        sim.publish(client, to("", "q"), 0, bytes);
        sim.settle();
    }
    assert_eq!(sim.report("q").ready, 2);
}

#[test]
fn publications_do_not_outrun_a_length_limit() {
    let mut sim = Sim::new().with_queue("capped", &[integer("x-max-length", 50)]);
    sim.fill("capped", 0..50, 1000);
    for _ in 0..100 {
        try_publication(&mut sim, "", "capped", &body(50, 1000));
        sim.turn();
        sim.commit();
    }
    assert!(sim.report("capped").ready < 70, "{}", sim.report("capped").ready);
    sim.settle();
    assert!(try_publication(&mut sim, "", "capped", &body(50, 1000)));
}

#[test]
fn broadcasts_leave_room_for_a_quiet_publisher_while_the_store_is_behind() {
    for is_over_http in [false, true] {
        let mut sim = with_wide_fan_out();
        let (quiet, clients) = (sim.connect_confirming(), [(); 20].map(|()| sim.connect()));
        for client in clients {
            sim.publish(client, to("amq.fanout", ""), 0, 8);
            sim.settle();
        }
        for client in clients {
            match is_over_http {
                true => _ = try_publication(&mut sim, "amq.fanout", "", &body(1, 8)),
                false => sim.publish(client, to("amq.fanout", ""), 1, 8),
            }
            sim.turn();
            sim.commit();
        }
        sim.publish(quiet, to("", "other"), 2, 8);
        sim.turn();
        sim.commit();
        sim.turn();
        assert_eq!(sim.received(quiet), [Ack(1)]);
    }
}
