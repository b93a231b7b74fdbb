//! Order by key.

use crate::support::Event::ChannelClosed;
use crate::support::*;
use leveret_broker::manage::topology;
use leveret_codec::Value;
use leveret_store::DropReason;
use std::collections::{BTreeMap, BTreeSet};

const BY_ORDER: Argument = ("x-order-by", Value::String(b"order"));
const RETRIED: Argument = ("x-delayed-retry-type", Value::String(b"all"));

fn about(order: u64, id: u64) -> Letter {
    letter(id).header("order", Value::I64(order as i64))
}

fn ids(deliveries: &[Delivery]) -> Vec<u64> {
    deliveries.iter().map(|it| it.id).collect()
}

fn consumer(sim: &mut Sim, prefetch: u16) -> Client {
    let client = sim.connect();
    sim.consume(client, "orders", Some(prefetch));
    sim.settle();
    client
}

#[test]
fn refund_waits_for_a_payment_that_is_being_retried_and_others_do_not() {
    for kind in [&[][..], &[QUORUM]] {
        let mut sim = Sim::new().with_queue("orders", &[kind, &[BY_ORDER, RETRIED]].concat());
        let as_text = letter(1).header("order", Value::text("7"));
        sim.put("orders", [about(7, 0), as_text, about(8, 2), letter(3), letter(4)]);
        let client = consumer(&mut sim, 100);
        let first = sim.deliveries(client);
        assert_eq!(ids(&first), [0, 2, 3, 4]);
        sim.reject(client, first[0].tag, true);
        sim.settle();
        sim.advance(999 * MILLISECOND);
        assert_eq!((sim.report("orders").retrying, sim.deliveries(client).len()), (1, 0));
        sim.advance(MILLISECOND);
        let again = sim.deliveries(client);
        assert_eq!((ids(&again), again[0].delivery_count), (vec![0], Some(1)));
        sim.ack(client, again[0].tag);
        sim.turn();
        assert!(sim.received(client).is_empty(), "the acknowledgement is not yet safe");
        sim.settle();
        assert_eq!(ids(&sim.deliveries(client)), [1]);
    }
}

#[test]
fn stuck_key_holds_up_under_a_hundredth_of_the_others() {
    let mut sim = Sim::new().with_queue("orders", &[BY_ORDER]);
    sim.put("orders", [about(0, 0), about(0, 1)].into_iter().chain((2..5002).map(|id| about(id, id))));
    let (client, mut handled) = (consumer(&mut sim, 500), 0);
    while let deliveries @ [_, ..] = &sim.deliveries(client)[..] {
        for delivery in deliveries.iter().filter(|it| it.id != 0) {
            sim.ack(client, delivery.tag);
            handled += 1;
        }
        sim.settle();
    }
    assert!((4950..5000).contains(&handled), "{handled}");
}

#[test]
fn limit_and_purge_reach_messages_whose_key_is_out() {
    let mut sim = Sim::new().with_queue("orders", &[BY_ORDER, RETRIED, integer("x-max-length", 2)]);
    let client = consumer(&mut sim, 10);
    (0..6).for_each(|id| sim.put("orders", [about(7, id)]));
    let first = sim.deliveries(client);
    assert_eq!(
        (ids(&first), sim.report("orders").ready, sim.dropped("orders", DropReason::MaxLength)),
        (vec![0], 2, 3)
    );
    sim.reject(client, first[0].tag, true);
    sim.settle();
    assert_eq!(sim.manage("/", |broker, who| topology::purge_queue(broker, who, "orders")).unwrap(), 3);
    sim.put("orders", [about(7, 6)]);
    assert_eq!(ids(&sim.deliveries(client)), [6]);
    sim.audit("orders");
}

#[test]
fn retries_that_wait_in_memory_keep_to_the_share_of_leases() {
    let mut config = config();
    config.memory.leases = 40 << 10;
    let mut sim = Sim::with(config, 1).with_queue("orders", &[BY_ORDER, RETRIED]);
    sim.put("orders", (0..1000).map(|id| about(id, id)));
    let client = consumer(&mut sim, 10);
    while let deliveries @ [_, ..] = &sim.deliveries(client)[..] {
        deliveries.iter().for_each(|delivery| sim.reject(client, delivery.tag, true));
    }
    assert!((64..300).contains(&sim.report("orders").retrying), "{:?}", sim.report("orders"));
    sim.advance(SECOND);
    while let deliveries @ [_, ..] = &sim.deliveries(client)[..] {
        deliveries.iter().for_each(|delivery| sim.ack(client, delivery.tag));
    }
    assert_eq!(sim.report("orders").books.held(), 0);
}

#[test]
fn priorities_and_consumers_that_do_not_acknowledge_are_refused() {
    let mut sim = Sim::new().with_queue("orders", &[BY_ORDER]);
    for arguments in [&[BY_ORDER, integer("x-max-priority", 5)][..], &[("x-order-by", Value::text(""))]] {
        assert!(matches!(sim.try_queue("other", arguments)[..], [ChannelClosed(406)]));
    }
    let client = sim.connect();
    sim.consume(client, "orders", None);
    sim.settle();
    assert!(matches!(sim.events(client)[..], [ChannelClosed(406)]));
}

/// Consumers come, go, fail and answer at random, in a cache that is far too small, and the power is cut.
#[test]
fn key_has_one_message_out_and_never_goes_back_whatever_happens() {
    const KEYS: u64 = 300;
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut config = config();
        config.cache_bytes = random.choice([8 << 10, 256 << 10]).unwrap();
        let kind = if seed % 2 == 0 { integer("x-message-ttl", 1 << 30) } else { QUORUM };
        let arguments = [BY_ORDER, RETRIED, kind, integer("x-delayed-retry-min", 5), integer("x-delivery-limit", -1)];
        let mut sim = Sim::with(config, seed).with_queue("orders", &arguments);
        let (mut keys, mut unseen) = (Vec::new(), BTreeMap::<u64, BTreeSet<u64>>::new());
        let (mut latest, mut held) = (BTreeMap::new(), Vec::<(Client, Vec<Delivery>)>::new());
        for round in 0..1500 {
            let is_calm = round >= 1000;
            match random.u8(..100) {
                _ if held.is_empty() => held.push((consumer(&mut sim, 20), Vec::new())),
                _ if is_calm => sim.advance(10 * MILLISECOND),
                0..15 => {
                    let mut letters = Vec::new();
                    for _ in 0..random.u8(1..20) {
                        let (key, id) =
                            (if random.bool() { random.u64(..KEYS) } else { random.u64(..20) }, keys.len() as u64);
                        keys.push(key);
                        unseen.entry(key).or_default().insert(id);
                        letters.push(about(key, id).sized(200));
                    }
                    sim.put("orders", letters);
                }
                15..20 => held.push((consumer(&mut sim, random.u16(1..30)), Vec::new())),
                20..25 => sim.disconnect(held.swap_remove(random.usize(..held.len())).0),
                25 => {
                    held.clear();
                    sim.lose_power_and_restart();
                }
                26..30 => sim.checkpoint(),
                30..50 => sim.turn(),
                50..60 => sim.commit(),
                _ => sim.advance(2 * MILLISECOND),
            }
            for index in 0..held.len() {
                for delivery in sim.received(held[index].0).into_iter().filter_map(Event::into_delivery) {
                    let key = keys[delivery.id as usize];
                    let mut out = held.iter().flat_map(|(_, deliveries)| deliveries);
                    assert!(out.all(|other| keys[other.id as usize] != key), "seed {seed}: two of key {key} are out");
                    assert!(latest.insert(key, delivery.id) <= Some(delivery.id), "seed {seed}: key {key} went back");
                    unseen.get_mut(&key).unwrap().remove(&delivery.id);
                    assert!(unseen[&key].first().is_none_or(|&id| id > delivery.id), "seed {seed}: one was overtaken");
                    held[index].1.push(delivery);
                }
            }
            for (client, deliveries) in &mut held {
                for delivery in deliveries.extract_if(.., |_| is_calm || random.u8(..4) == 0).collect::<Vec<_>>() {
                    match !is_calm && random.u8(..5) == 0 {
                        true => sim.reject(*client, delivery.tag, true),
                        false => sim.ack(*client, delivery.tag),
                    }
                }
            }
        }
        sim.settle();
        assert!(unseen.values().all(BTreeSet::is_empty), "seed {seed}: some were never delivered");
        assert_eq!(sim.report("orders").books.held(), 0, "seed {seed}");
    }
}
