//! On a disk that is tight, a few messages at a time go all the way to their consumers.

use crate::support::*;
use leveret_amqp091::wire::method::TxCommit;
use leveret_broker::{BrokerConfig, DISK_TIGHT_BYTES, DiskRoom};
use leveret_codec::Value;

/// More than a ration.
const LARGE_BYTES: usize = 300_000;

fn with_free(sim: &mut Sim, free_bytes: u64) {
    sim.engine.broker.set_alarm(Some(Alarm::Disk));
    sim.engine.broker.set_disk_room(DiskRoom { free_bytes, ..DiskRoom::default() });
}

fn tighten(sim: &mut Sim) {
    with_free(sim, 41 << 20);
}

/// A fan-out exchange to `width` queues, whose messages expire into the exchange `next`.
fn add_level(sim: &mut Sim, name: &str, width: usize, ttl_ms: i64, next: &str) -> Vec<String> {
    sim.add_exchange(name, "fanout", &[]);
    let queues = Vec::from_iter((0..width).map(|number| format!("{name}.{number}")));
    for queue in &queues {
        sim.declare(queue, true, &[integer("x-message-ttl", ttl_ms), ("x-dead-letter-exchange", Value::text(next))]);
        sim.bind(queue, name, "");
    }
    queues
}

/// A queue behind a fan-out exchange of the same name.
fn add_end(sim: &mut Sim, name: &str) {
    sim.add_exchange(name, "fanout", &[]);
    sim.declare(name, true, &[]);
    sim.bind(name, name, "");
}

fn with_end() -> Sim {
    let mut sim = Sim::with(BrokerConfig::default(), 1);
    add_end(&mut sim, "end");
    sim
}

fn consumer_of(sim: &mut Sim, queue: &str) -> Client {
    let client = sim.connect();
    sim.consume(client, queue, None);
    sim.settle();
    client
}

fn held_in(sim: &Sim, queues: &[String]) -> u64 {
    queues.iter().map(|queue| sim.report(queue).books.held()).sum()
}

#[test]
fn with_no_memory_for_the_index_delays_wait_for_a_consumer_also_across_restarts() {
    let mut sim = with_end();
    sim.add_delayed_exchange("later", &[]);
    sim.bind("end", "later", "");
    sim.mail("later", (0..10).map(|id| letter(id).sized(LARGE_BYTES).delayed(1000)));
    for _ in 0..3 {
        sim.lose_power_and_restart();
        sim.engine.broker.set_alarm(Some(Alarm::Memory));
        sim.engine.broker.set_index_memory(BrokerConfig::default().memory.total);
        sim.advance(10 * SECOND);
        assert_eq!(sim.report("end").ready, 1);
    }
    let client = consumer_of(&mut sim, "end");
    sim.advance(10 * SECOND);
    assert_eq!(sim.deliveries(client).len(), 10);
}

#[test]
fn one_large_message_at_a_time_goes_through_every_level_also_across_a_restart() {
    let mut sim = with_end();
    let third = add_level(&mut sim, "third", 2, 100, "end");
    let second = add_level(&mut sim, "second", 2, 100, "third");
    let first = add_level(&mut sim, "first", 8, 100, "second");
    sim.mail("first", [letter(0).sized(LARGE_BYTES)]);
    tighten(&mut sim);
    sim.advance(250 * MILLISECOND);
    assert_eq!([&first, &second, &third].map(|level| held_in(&sim, level)), [7, 1, 2]);

    sim.lose_power_and_restart();
    tighten(&mut sim);
    let (client, mut count) = (consumer_of(&mut sim, "end"), 0);
    for _ in 0..400 {
        sim.advance(25 * MILLISECOND);
        count += sim.deliveries(client).len();
        assert!(held_in(&sim, &second) <= 4 && held_in(&sim, &third) <= 4, "one ration, and one from before");
    }
    assert_eq!(count, 8 * 2 * 2);
}

#[test]
fn small_messages_go_many_at_a_time_and_in_order() {
    let mut sim = with_end();
    let second = add_level(&mut sim, "second", 1, 100, "end");
    add_level(&mut sim, "first", 1, 100, "second");
    sim.mail("first", (0..3000).map(letter));
    tighten(&mut sim);
    let client = consumer_of(&mut sim, "end");
    sim.advance(150 * MILLISECOND);
    assert!((500..1500).contains(&held_in(&sim, &second)));
    sim.advance(5 * SECOND);
    assert_eq!(ids(&sim.deliveries(client)), Vec::from_iter(0..3000));
}

#[test]
fn a_consumer_that_answers_only_whole_batches_gets_them() {
    let mut sim = with_end();
    add_level(&mut sim, "first", 2, 100, "end");
    sim.mail("first", (0..10).map(|id| letter(id).sized(LARGE_BYTES)));
    tighten(&mut sim);
    let (client, _) = sim.hold("end", 5);
    for _ in 0..4 {
        sim.advance(SECOND);
        assert_eq!(sim.deliveries(client).len(), 5);
        sim.ack_all(client);
    }
}

#[test]
fn delays_that_fall_due_are_rationed_too() {
    let mut sim = with_end();
    let waits = add_level(&mut sim, "wait", 2, 1000, "end");
    sim.add_delayed_exchange("later", &[]);
    sim.link("later", "wait");
    sim.mail("later", (0..3).map(|id| letter(id).sized(LARGE_BYTES).delayed(100)));
    tighten(&mut sim);
    let client = consumer_of(&mut sim, "end");
    sim.advance(SECOND);
    assert_eq!(held_in(&sim, &waits), 2);
    sim.advance(3 * SECOND);
    assert_eq!(ids(&sim.deliveries(client)), [0, 0, 1, 1, 2, 2]);
}

#[test]
fn neither_a_long_timer_nor_a_queue_that_nobody_reads_holds_up_a_consumer() {
    let mut sim = with_end();
    add_end(&mut sim, "parking");
    let week = add_level(&mut sim, "week", 1, 604_800_000, "end");
    for (level, next) in [("slow", "week"), ("parked", "parking"), ("wanted", "end")] {
        add_level(&mut sim, level, 4, 100, next);
        sim.mail(level, [letter(0).sized(LARGE_BYTES)]);
    }
    tighten(&mut sim);
    let client = consumer_of(&mut sim, "end");
    sim.advance(10 * SECOND);
    assert_eq!((sim.deliveries(client).len(), held_in(&sim, &week), sim.report("parking").ready), (4, 1, 1));

    with_free(&mut sim, 2 * DISK_TIGHT_BYTES);
    sim.advance(100 * MILLISECOND);
    assert_eq!((held_in(&sim, &week), sim.report("parking").ready), (4, 4));
}

#[test]
fn a_long_timer_holds_up_no_short_one_wherever_it_is_on_its_way() {
    for is_first in [true, false] {
        let mut sim = with_end();
        let hour = add_level(&mut sim, "hour", 1, 3_600_000, "end");
        add_level(&mut sim, "before", 1, 100, "hour");
        add_level(&mut sim, "moment", 1, 100, "end");
        let slow = if is_first { "hour" } else { "before" };
        for (level, ttl_ms, next) in [("slow", 100, slow), ("quick", 1000, "moment")] {
            add_level(&mut sim, level, 5, ttl_ms, next);
            sim.mail(level, [letter(0).sized(LARGE_BYTES)]);
        }
        tighten(&mut sim);
        let client = consumer_of(&mut sim, "end");
        sim.advance(10 * SECOND);
        assert_eq!((sim.deliveries(client).len(), held_in(&sim, &hour)), (5, 1));
    }
}

#[test]
fn a_short_delay_does_not_wait_for_the_long_ones_beside_it() {
    let mut sim = with_end();
    sim.add_delayed_exchange("later", &[]);
    sim.link("later", "end");
    sim.mail("later", [letter(9).delayed(86_400_000)]);
    add_level(&mut sim, "first", 1, 100, "later");
    sim.mail("first", (0..3).map(|id| letter(id).sized(LARGE_BYTES).delayed(500)));
    tighten(&mut sim);
    let client = consumer_of(&mut sim, "end");
    sim.advance(5 * SECOND);
    assert_eq!(ids(&sim.deliveries(client)), [0, 1, 2]);
}

#[test]
fn moves_that_free_their_original_go_on_to_a_stream_and_past_an_unread_queue() {
    let mut sim = with_end();
    sim.declare("log", true, &[("x-queue-type", Value::text("stream"))]);
    sim.declare("unread", true, &[]);
    ["log", "unread"].into_iter().for_each(|queue| sim.bind(queue, "end", ""));
    add_level(&mut sim, "first", 1, 100, "end");
    sim.mail("first", (0..10).map(|id| letter(id).sized(LARGE_BYTES)));
    with_free(&mut sim, 44 << 20);
    let client = consumer_of(&mut sim, "end");
    sim.advance(SECOND);
    assert_eq!(ids(&sim.deliveries(client)), Vec::from_iter(0..10));
}

#[test]
fn a_way_that_ends_where_nobody_reads_holds_up_no_other() {
    let mut sim = with_end();
    add_end(&mut sim, "parking");
    let stranded = add_level(&mut sim, "stranded", 1, 100, "parking");
    add_level(&mut sim, "onward", 1, 100, "end");
    for (level, ttl_ms, next) in [("unwanted", 100, "stranded"), ("wanted", 1000, "onward")] {
        add_level(&mut sim, level, 10, ttl_ms, next);
        sim.mail(level, [letter(0).sized(LARGE_BYTES)]);
    }
    tighten(&mut sim);
    let client = consumer_of(&mut sim, "end");
    sim.advance(60 * SECOND);
    assert_eq!((sim.deliveries(client).len(), held_in(&sim, &stranded), sim.report("parking").ready), (10, 1, 1));

    let client = consumer_of(&mut sim, "parking");
    sim.advance(10 * SECOND);
    assert_eq!(sim.deliveries(client).len(), 10);
}

#[test]
fn a_consumer_goes_on_though_another_has_left_and_its_own_rejections_wait() {
    let mut sim = with_end();
    add_end(&mut sim, "parking");
    sim.add_exchange("work", "fanout", &[]);
    sim.declare("work", true, &dead_letters_to("parking"));
    sim.bind("work", "work", "");
    for (level, ttl_ms, next) in [("unwanted", 100, "end"), ("wanted", 1000, "work")] {
        add_level(&mut sim, level, 6, ttl_ms, next);
        sim.mail(level, [letter(0).sized(LARGE_BYTES)]);
    }
    tighten(&mut sim);
    let ((leaver, _), (client, _)) = (sim.hold("end", 1), sim.hold("work", 1));
    sim.advance(500 * MILLISECOND);
    sim.disconnect(leaver);
    for _ in 0..6 {
        sim.advance(3 * SECOND);
        assert_eq!(sim.deliveries(client).len(), 1);
        sim.reject_all(client, false);
    }
}

#[test]
fn a_client_that_polls_gets_its_dead_letters_behind_a_queue_that_nobody_reads() {
    let mut sim = with_end();
    add_end(&mut sim, "parking");
    for (level, ttl_ms, next) in [("parked", 100, "parking"), ("wanted", 200, "end")] {
        add_level(&mut sim, level, 1, ttl_ms, next);
        sim.mail(level, [letter(0).sized(LARGE_BYTES)]);
    }
    tighten(&mut sim);
    sim.advance(SECOND);
    let client = sim.connect();
    assert_eq!(sim.get(client, "end"), None);
    sim.advance(2 * SECOND);
    assert_eq!(sim.get(client, "end").map(|delivery| delivery.id), Some(0));
}

#[test]
fn rejections_wait_for_a_ration_unless_they_are_part_of_a_commit() {
    let mut sim = with_end().with_queue("q", &dead_letters_to("end"));
    sim.put("q", (0..6).map(|id| letter(id).sized(LARGE_BYTES)));
    tighten(&mut sim);
    let clerk = sim.connect_transactional();
    sim.consume(clerk, "q", Some(3));
    sim.settle();
    let (client, _) = sim.hold("q", 3);
    sim.reject_all(client, false);
    sim.advance(5 * SECOND);
    assert_eq!((sim.report("q").dead_lettering, sim.report("end").ready), (2, 1));
    sim.reject_all(clerk, false);
    sim.send(clerk, TxCommit {});
    sim.settle();
    assert_eq!((sim.report("q").dead_lettering, sim.report("end").ready), (2, 4));
}

#[test]
fn a_retry_of_a_fan_out_waits_in_memory() {
    let retry = [("x-delayed-retry-type", Value::text("all")), integer("x-delayed-retry-min", 500)];
    let mut sim = with_end().with_queue("jobs", &retry);
    sim.bind("jobs", "end", "");
    sim.mail("end", [letter(0), letter(1).sized(100_000)]);
    tighten(&mut sim);
    let (client, _) = sim.hold("jobs", 2);
    let before = sim.disk.used_bytes();
    sim.reject_all(client, true);
    sim.advance(499 * MILLISECOND);
    assert_eq!(sim.deliveries(client), []);
    sim.advance(2 * SECOND);
    assert_eq!(ids(&sim.deliveries(client)), [0, 1]);
    assert!(sim.disk.used_bytes() < before + 50_000);
}
