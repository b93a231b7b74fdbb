//! Streams: where readers begin, what retention keeps, and that an offset always names the same message.

use crate::damage::{BAD, BODY_BYTES, spoil};
use crate::support::Event::{Ack, Other};
use crate::support::*;
use leveret_amqp091::wire::method::*;
use leveret_broker::BrokerConfig;
use leveret_codec::{ArrayBuf, TableBuf, Value};
use leveret_store::disk::Disk;
use leveret_store::{DropReason, Pace};
use serde_json::json;
use std::ops::Range;

const LOG: &str = "log";
const STREAM: Argument = ("x-queue-type", Value::String(b"stream"));
const SMALL_SEGMENTS: Argument = integer("x-stream-max-segment-size-bytes", 10_000);
const FIRST: Argument = from(Value::String(b"first"));
const NEXT: Argument = from(Value::String(b"next"));

const fn from(start: Value<'_>) -> Argument<'_> {
    ("x-stream-offset", start)
}

fn with_stream(arguments: &[Argument]) -> Sim {
    Sim::new().with_queue(LOG, &[&[STREAM], arguments].concat())
}

/// The consumer is in place after the next turn.
fn reader(sim: &mut Sim, prefetch_count: u16, arguments: &[Argument]) -> Client {
    let (client, arguments) = (sim.connect(), TableBuf::from_iter(arguments.iter().copied()));
    sim.send(client, BasicQos { prefetch_count, ..Default::default() });
    sim.send(client, BasicConsume { queue: LOG, no_wait: true, arguments: arguments.view(), ..Default::default() });
    client
}

/// Acknowledges until nothing more comes. Returns each offset with the id of its message.
fn read_on(sim: &mut Sim, client: Client) -> Vec<(u64, u64)> {
    let mut read = Vec::new();
    loop {
        let deliveries = sim.deliveries(client);
        if deliveries.is_empty() {
            return read;
        }
        read.extend(deliveries.iter().map(|it| (it.offset.expect("it is from a stream").cast_unsigned(), it.id)));
        sim.ack_all(client);
    }
}

fn read(sim: &mut Sim, arguments: &[Argument]) -> Vec<(u64, u64)> {
    let client = reader(sim, 50, arguments);
    let read = read_on(sim, client);
    sim.disconnect(client);
    read
}

/// Most tests give each message its offset as its id.
fn numbered(offsets: Range<u64>) -> Vec<(u64, u64)> {
    offsets.map(|offset| (offset, offset)).collect()
}

/// The oldest offset, once it is checked that all from there to `end` are kept, and the rest are in the books.
fn oldest(sim: &mut Sim, end: u64) -> u64 {
    let kept = read(sim, &[FIRST]);
    let first = kept[0].0;
    assert_eq!(kept, numbered(first..end));
    assert_eq!((sim.report(LOG).ready, sim.dropped(LOG, DropReason::Retention)), (end - first, first));
    first
}

fn segment_bytes(sim: &Sim) -> u64 {
    let names = sim.disk.list().unwrap().into_iter().filter(|name| name.starts_with("segment-"));
    names.map(|name| sim.disk.open(&name).unwrap().size().unwrap()).sum()
}

#[test]
fn each_reader_begins_where_it_asks_and_then_gets_all_that_follows() {
    let mut sim = with_stream(&[]);
    sim.fill(LOG, 0..200, 300);
    let starts = [(FIRST, 0), (from(Value::text("last")), 199), (NEXT, 200)];
    let offsets = [(-5, 0), (77, 77), (205, 205)].map(|(offset, first)| (from(Value::I64(offset)), first));
    let readers =
        Vec::from_iter(starts.into_iter().chain(offsets).map(|(at, first)| (reader(&mut sim, 7, &[at]), first)));
    sim.settle();
    sim.fill(LOG, 200..210, 300);
    for (client, first) in readers {
        assert_eq!(read_on(&mut sim, client), numbered(first..210));
    }
    assert_eq!(sim.report(LOG).ready, 210, "reading takes nothing away");
}

#[test]
fn a_time_or_an_interval_finds_the_first_message_since_then() {
    let mut sim = with_stream(&[]);
    let start_s = sim.wall_us() / 1_000_000;
    for minute in 0..10 {
        sim.fill(LOG, 25 * minute..25 * (minute + 1), 300);
        sim.advance(60 * SECOND);
    }
    for _ in ["as it was written", "after a restart"] {
        let at = |seconds| from(Value::Timestamp(start_s + seconds));
        let ago = |interval| from(Value::text(interval));
        let before_all = from(Value::Timestamp(0));
        for (start, first) in [(before_all, 0), (at(180), 75), (at(181), 100), (at(540), 225), (ago("2m"), 200)] {
            assert_eq!(read(&mut sim, &[start]), numbered(first..250), "{start:?}");
        }
        assert_eq!((read(&mut sim, &[ago("1D")]).len(), read(&mut sim, &[ago("59s")]).len()), (250, 0));
        sim.lose_power_and_restart();
    }

    let early = reader(&mut sim, 10, &[from(Value::Timestamp(start_s + 86_400))]);
    sim.turn();
    sim.fill(LOG, 250..252, 300);
    assert_eq!(read_on(&mut sim, early), numbered(250..252), "a time in the future means the next message");
}

#[test]
fn any_answer_returns_credit_and_brings_no_message_back() {
    let mut sim = with_stream(&[]);
    sim.fill(LOG, 0..10, 8);
    let client = reader(&mut sim, 2, &[FIRST]);
    assert_eq!(ids(&sim.deliveries(client)), [0, 1]);
    sim.reject(client, 1, true);
    assert_eq!(ids(&sim.deliveries(client)), [2]);
    sim.reject_all(client, false);
    assert_eq!(ids(&sim.deliveries(client)), [3, 4]);
    sim.disconnect(client);
    assert_eq!(oldest(&mut sim, 10), 0);
}

#[test]
fn an_offset_is_not_seen_until_a_power_cut_could_no_longer_give_it_to_another_message() {
    let mut sim = with_stream(&[]);
    sim.fill(LOG, 0..3, 8);
    let (client, publisher) = (reader(&mut sim, 100, &[FIRST]), sim.connect());
    assert_eq!(ids(&sim.deliveries(client)), [0, 1, 2]);
    sim.is_disk_stalled = true;
    (100..105).for_each(|id| sim.publish(publisher, to("", LOG), id, 8));
    assert_eq!(sim.deliveries(client), []);

    sim.lose_power_and_restart();
    sim.fill(LOG, 3..5, 8);
    assert_eq!(read(&mut sim, &[FIRST]), numbered(0..5));
}

#[test]
fn what_readers_saw_before_each_power_cut_is_still_there_at_its_offset() {
    let (mut sim, mut id) = (with_stream(&[]), 0);
    for turns in 1..30 {
        let (clients, publisher) = ([FIRST, NEXT].map(|start| reader(&mut sim, 5000, &[start])), sim.connect());
        for turn in 0..turns {
            for _ in 0..3 {
                id += 1;
                sim.publish(publisher, to("", LOG), id, 200);
            }
            if turn % 3 == 1 { sim.round() } else { sim.turn() }
        }
        let events = clients.into_iter().flat_map(|client| sim.received(client));
        let seen = Vec::from_iter(events.filter_map(Event::into_delivery));
        sim.lose_power_and_restart();
        let kept = read(&mut sim, &[FIRST]);
        assert!(turns < 4 || !seen.is_empty());
        for Delivery { offset, id, .. } in seen {
            let offset = offset.unwrap().cast_unsigned();
            assert_eq!(kept.get(offset as usize), Some(&(offset, id)));
        }
    }
    assert!(sim.report(LOG).ready < id, "some publishes were cut off");
}

#[test]
fn size_limit_drops_the_oldest_and_frees_their_disk() {
    let mut sim = with_stream(&[SMALL_SEGMENTS, integer("x-max-length-bytes", 50_000)]);
    for end in (100..=1000).step_by(100) {
        sim.fill(LOG, end - 100..end, 1000);
        let kept = end - oldest(&mut sim, end);
        assert!((33..=50).contains(&kept), "{kept} messages of 1 kB");
    }
    sim.maintain(Pace::Idle).unwrap();
    sim.checkpoint();
    assert!(segment_bytes(&sim) < 80_000, "{}", segment_bytes(&sim));

    let first = oldest(&mut sim, 1000);
    sim.lose_power_and_restart();
    assert_eq!(oldest(&mut sim, 1000), first);
    assert_eq!(read(&mut sim, &[from(Value::I64(5))]), numbered(first..1000), "an offset that has gone");
}

#[test]
fn size_limit_holds_while_publishing_never_pauses() {
    let mut sim = with_stream(&[SMALL_SEGMENTS, integer("x-max-length-bytes", 50_000)]);
    let publisher = sim.connect();
    for id in 0..1000 {
        sim.publish(publisher, to("", LOG), id, 1000);
        if id % 3 == 0 {
            sim.round();
            let kept = sim.report(LOG).ready;
            assert!(id < 100 || (33..=60).contains(&kept), "{kept} messages of 1 kB");
        }
    }
}

#[test]
fn age_limit_drops_the_oldest_on_time_and_offsets_go_on_after_a_restart() {
    let mut sim = with_stream(&[SMALL_SEGMENTS, ("x-max-age", Value::text("1h"))]);
    sim.fill(LOG, 0..50, 1000);
    sim.advance(1800 * SECOND);
    sim.fill(LOG, 50..100, 1000);
    sim.advance(1799 * SECOND);
    assert_eq!(oldest(&mut sim, 100), 0);
    sim.advance(2 * SECOND);
    assert_eq!(oldest(&mut sim, 100), 50);

    sim = sim.successor(sim.disk.after_power_cut(), 3600 * SECOND);
    sim.settle();
    assert_eq!(oldest(&mut sim, 100), 99, "the last message always stays");
    sim.stop_and_restart();
    sim.fill(LOG, 100..102, 8);
    assert_eq!(oldest(&mut sim, 102), 99);
}

#[test]
fn a_stream_smaller_than_a_segment_keeps_everything() {
    let mut sim = with_stream(&[integer("x-max-length-bytes", 1000), ("x-max-age", Value::text("1s"))]);
    sim.fill(LOG, 0..100, 1000);
    sim.advance(60 * SECOND);
    assert_eq!(oldest(&mut sim, 100), 0);
}

#[test]
fn a_policy_trims_at_once_and_an_overtaken_reader_goes_on_at_the_oldest() {
    let mut sim = with_stream(&[SMALL_SEGMENTS]);
    sim.fill(LOG, 0..300, 1000);
    let slow = reader(&mut sim, 1, &[FIRST]);
    assert_eq!(ids(&sim.deliveries(slow)), [0]);
    assert!(sim.try_policy(LOG, json!({"max-length-bytes": 50_000})));
    let first = oldest(&mut sim, 300);
    assert!((250..270).contains(&first), "{first}");

    sim.ack_all(slow);
    assert_eq!(read_on(&mut sim, slow), numbered(first..300));

    assert!(sim.try_policy(LOG, json!({"max-age": "1D"})));
    sim.fill(LOG, 300..400, 1000);
    assert_eq!(oldest(&mut sim, 400), first);
    sim.advance(86_401 * SECOND);
    assert_eq!(oldest(&mut sim, 400), 399);
}

#[test]
fn readers_that_lag_stall_or_leave_stay_within_the_cache_and_miss_nothing() {
    let mut sim = with_stream(&[]);
    let quick = reader(&mut sim, 1000, &[NEXT]);
    let slow = [(); 30].map(|()| reader(&mut sim, 2, &[NEXT]));
    let deaf = [(); 3].map(|()| reader(&mut sim, 1000, &[NEXT]));
    sim.settle();
    deaf.iter().for_each(|&client| sim.set_room(client, 0));
    sim.fill(LOG, 0..400, 1000);
    assert_eq!(read_on(&mut sim, quick), numbered(0..400));

    let (leaving, staying) = slow.split_at(20);
    for _ in 0..20 {
        leaving.iter().for_each(|&client| sim.ack_all(client));
        sim.round();
    }
    sim.turn();
    leaving.iter().for_each(|&client| sim.disconnect(client));
    for &client in staying.iter().chain(&deaf) {
        sim.set_room(client, usize::MAX);
        assert_eq!(read_on(&mut sim, client), numbered(0..400));
    }
    assert!(sim.cache_peak <= 2 * CACHE_BYTES, "{}", sim.cache_peak);
    assert_eq!(sim.engine.charged(Use::Cache), 0);
}

#[test]
fn a_crowd_of_readers_is_served_over_several_turns() {
    let mut sim = Sim::with(BrokerConfig { phase_steps: 200, ..BrokerConfig::default() }, 1).with_queue(LOG, &[STREAM]);
    let readers = [(); 50].map(|()| reader(&mut sim, 1000, &[NEXT]));
    sim.settle();
    let (publisher, delivered) = (sim.connect(), |sim: &Sim| sim.engine.overview().totals.traffic.deliver);
    (0..200).for_each(|id| sim.publish(publisher, to("", LOG), id, 8));
    for _ in 0..10 {
        let before = delivered(&sim);
        sim.round();
        assert!(delivered(&sim) - before < 2000, "{}", delivered(&sim) - before);
    }
    readers.into_iter().for_each(|client| assert_eq!(read_on(&mut sim, client), numbered(0..200)));
}

#[test]
fn a_filter_is_exact_for_new_messages_and_for_stored_ones() {
    let mut sim = with_stream(&[]);
    let both = ArrayBuf::from_iter([Value::text("red"), Value::text("blue")]);
    let filters: [(&[Argument], &[u64]); 4] = [
        (&[("x-stream-filter", Value::text("red"))], &[0]),
        (&[("x-stream-filter", Value::Array(both.view()))], &[0, 2]),
        (&[("x-stream-filter", Value::text("green")), ("x-stream-match-unfiltered", Value::Bool(true))], &[1, 3]),
        (&[("x-stream-filter", Value::text("none"))], &[]),
    ];
    let readers = filters.map(|(filter, _)| reader(&mut sim, 1000, filter));
    sim.settle();
    let coloured = |id: u64| match ["red", "green", "blue"].get(id as usize % 4) {
        Some(colour) => letter(id).sized(200).header("x-stream-filter-value", Value::text(colour)),
        None => letter(id),
    };
    sim.put(LOG, (0..400).map(coloured));
    for (client, (filter, remainders)) in readers.into_iter().zip(filters) {
        let wanted = Vec::from_iter(numbered(0..400).into_iter().filter(|(id, _)| remainders.contains(&(id % 4))));
        assert_eq!(read_on(&mut sim, client), wanted);
        assert_eq!(read(&mut sim, &[filter, &[FIRST]].concat()), wanted);
    }
}

#[test]
fn a_transaction_reaches_a_stream_and_the_queues_beside_it_whole() {
    let mut sim = with_stream(&[]).with_queue("before", &[]).with_queue("second", &[STREAM]);
    sim.declare("scratch", false, &[]);
    ["scratch", "before", LOG, "second"].into_iter().for_each(|queue| sim.bind(queue, "amq.fanout", ""));
    let (client, publisher) = (reader(&mut sim, 100, &[NEXT]), sim.connect_transactional());
    sim.publish(publisher, to("amq.fanout", ""), 99, 300);
    sim.send(publisher, TxRollback {});
    (0..40).for_each(|id| sim.publish(publisher, to("amq.fanout", ""), id, 300));
    assert_eq!(sim.deliveries(client), []);
    sim.send(publisher, TxCommit {});
    assert_eq!(read_on(&mut sim, client), numbered(0..40));
    assert_eq!(sim.drain_ids("scratch"), Vec::from_iter(0..40));

    sim.lose_power_and_restart();
    assert_eq!(sim.drain_ids("before"), Vec::from_iter(0..40));
    assert_eq!((oldest(&mut sim, 40), sim.report("second").ready), (0, 40));
}

#[test]
fn a_dead_letter_enters_a_stream_at_the_time_of_its_death() {
    let expiring = [dead_letters_to(LOG).as_slice(), &[integer("x-message-ttl", 3_600_000)]].concat();
    let mut sim = with_stream(&[]).with_queue("orders", &expiring);
    sim.fill("orders", 0..60, 600);
    sim.advance(3601 * SECOND);
    sim.lose_power_and_restart();
    assert_eq!(read(&mut sim, &[from(Value::text("1m"))]), numbered(0..60));
    assert_eq!(sim.report("orders").books.moved, 60);
}

#[test]
fn deleting_a_stream_cancels_its_readers_while_their_pages_are_on_the_way() {
    let mut sim = with_stream(&[SMALL_SEGMENTS, integer("x-max-length-bytes", 50_000)]);
    sim.fill(LOG, 0..100, 1000);
    let operator = sim.connect();
    let readers = [FIRST, from(Value::text("1h"))].map(|start| reader(&mut sim, 5, &[start]));
    sim.turn();
    sim.send(operator, QueueDelete { queue: LOG, ..Default::default() });
    sim.turn();
    readers.into_iter().for_each(|client| assert_eq!(sim.events(client).last(), Some(&Other("basic.cancel"))));
    assert_eq!(sim.engine.charged(Use::Cache), 0);

    sim.declare(LOG, true, &[STREAM]);
    sim.fill(LOG, 0..2, 8);
    assert_eq!(oldest(&mut sim, 2), 0);
}

#[test]
fn damage_stops_only_the_readers_that_come_to_it() {
    let mut sim = with_stream(&[]);
    sim.fill(LOG, 0..60, BODY_BYTES);
    spoil(&mut sim);
    assert_eq!(read(&mut sim, &[FIRST]), numbered(0..BAD));
    assert_eq!(read(&mut sim, &[from(Value::I64(40))]), numbered(40..60));

    let publisher = sim.connect_confirming();
    sim.publish(publisher, to("", LOG), 60, 8);
    assert_eq!(sim.events(publisher), [Ack(1)]);
}
