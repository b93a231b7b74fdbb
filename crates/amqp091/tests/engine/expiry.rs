//! A message expires on time, wherever it stands.

use crate::support::Event::Nack;
use crate::support::*;
use leveret_broker::BrokerConfig;
use leveret_codec::Value;
use leveret_store::DropReason;

/// `offers` sends its dead letters to `dead`.
fn offers(arguments: &[Argument]) -> Sim {
    Sim::new().with_queue("offers", &[arguments, &dead_letters_to("dead")].concat()).with_queue("dead", &[])
}

#[test]
fn short_ttl_does_not_wait_behind_a_long_one() {
    for arguments in [&[][..], &[QUORUM], &[integer("x-max-priority", 9)]] {
        let mut sim = offers(arguments);
        sim.put("offers", [letter(0).expiring(3000).priority(9), letter(1).expiring(300), letter(2)]);
        sim.advance(299 * MILLISECOND);
        assert_eq!(sim.report("offers").ready, 3);
        sim.advance(MILLISECOND);
        assert_eq!(sim.drain_ids("dead"), [1]);
        assert_eq!(sim.drain_ids("offers"), [0, 2]);
    }
}

#[test]
fn messages_deep_on_disk_expire_in_order_of_time_across_a_power_cut() {
    let mut sim = offers(&[]);
    let ttl_ms = |id: u64| if id % 10 == 5 { 2000 - id } else { 60_000 };
    sim.put("offers", (0..1000).map(|id| letter(id).sized(100).expiring(ttl_ms(id))));
    sim.advance(1500 * MILLISECOND);
    assert_eq!(sim.report("offers").ready, 950);
    sim.lose_power_and_restart();
    sim.advance(SECOND / 2);
    let (expired, live): (Vec<_>, Vec<_>) = (0..1000).partition(|id| id % 10 == 5);
    assert_eq!(sim.drain_ids("dead"), Vec::from_iter(expired.into_iter().rev()));
    assert_eq!(sim.drain_ids("offers"), live);
}

#[test]
fn expired_message_gives_up_its_room_at_once() {
    for limit in [integer("x-max-length", 2), integer("x-max-length-bytes", 16)] {
        let mut sim = offers(&[limit, ("x-overflow", Value::text("reject-publish"))]);
        let letters = [letter(0), letter(1).expiring(100), letter(2)];
        assert_eq!(sim.burst("", letters.map(|it| it.keyed("offers"))), [Nack(3)]);
        sim.advance(100 * MILLISECOND);
        sim.put("offers", [letter(3)]);
        assert_eq!(sim.drain_ids("offers"), [0, 3]);

        let mut sim = offers(&[limit]);
        sim.put("offers", [letter(0), letter(1).expiring(100)]);
        sim.advance(100 * MILLISECOND);
        sim.put("offers", [letter(2)]);
        assert_eq!(sim.drain_ids("offers"), [0, 2]);
    }
}

#[test]
fn message_with_a_consumer_expires_only_once_it_is_back() {
    let mut sim = offers(&[]);
    sim.put("offers", [letter(0).expiring(100), letter(1).expiring(100), letter(2)]);
    let client = sim.connect();
    let [first, second] = [(); 2].map(|()| sim.get(client, "offers").unwrap().tag);
    sim.advance(SECOND);
    assert_eq!((sim.report("offers").unacknowledged, sim.report("dead").ready), (2, 0));
    sim.ack(client, first);
    sim.reject(client, second, true);
    assert_eq!((sim.drain_ids("dead"), sim.drain_ids("offers")), (vec![1], vec![2]));
}

#[test]
fn requeued_message_expires_behind_another() {
    for arguments in [&[][..], &[QUORUM]] {
        let mut sim = offers(arguments);
        sim.put("offers", [letter(0), letter(1).expiring(1000).sized(9000), letter(2).expiring(100)]);
        let (client, _) = sim.hold("offers", 2);
        sim.advance(SECOND / 2);
        sim.disconnect(client);
        sim.advance(SECOND / 2 - MILLISECOND);
        assert_eq!(sim.report("offers").ready, 2);
        sim.advance(MILLISECOND);
        assert_eq!((sim.drain_ids("dead"), sim.drain_ids("offers")), (vec![2, 1], vec![0]));
    }
}

/// Pages for the window and for expiry cross each other, and consumers, in every order.
#[test]
fn each_message_is_consumed_or_expires_however_reads_overlap() {
    for seed in 0..30 {
        println!("seed {seed}");
        let (mut sim, mut random) = (offers(&[integer("x-max-priority", 1)]), fastrand::Rng::with_seed(seed));
        let (publisher, consumer, mut consumed) = (sim.connect(), sim.connect(), Vec::new());
        sim.consume(consumer, "offers", Some(3));
        let (mut count, mut held) = (0, Vec::new());
        for _ in 0..1500 {
            match random.u8(..20) {
                0..6 => {
                    let letter = letter(count).keyed("offers").sized(random.usize(8..300)).priority(random.u8(..2));
                    sim.post(publisher, "", letter.expiring(random.u64(1..1500)));
                    count += 1;
                }
                6..9 if !held.is_empty() => {
                    let Delivery { id, tag, .. } = held.swap_remove(random.usize(..held.len()));
                    if random.bool() {
                        sim.reject(consumer, tag, true);
                    } else {
                        sim.ack(consumer, tag);
                        consumed.push(id);
                    }
                }
                6..14 => sim.turn(),
                14..16 => sim.commit(),
                16..18 => sim.apply(),
                _ => sim.tick(random.u32(..60) * MILLISECOND),
            }
            held.extend(sim.received(consumer).into_iter().filter_map(Event::into_delivery));
        }
        sim.settle();
        sim.disconnect(consumer);
        sim.advance(2 * SECOND);
        assert_eq!(sim.report("offers").books.held(), 0);
        consumed.extend(sim.drain_ids("dead"));
        consumed.sort_unstable();
        assert_eq!(consumed, Vec::from_iter(0..count));
    }
}

#[test]
fn compaction_frees_the_space_of_expired_messages() {
    let mut sim = Sim::new().with_queue("offers", &[("x-lost-and-found", Value::Bool(false))]);
    let ttl_ms = |id: u64| if id.is_multiple_of(20) { 60_000 } else { 1000 };
    sim.put("offers", (0..1000).map(|id| letter(id).sized(2000).expiring(ttl_ms(id))));
    sim.checkpoint();
    let full = sim.disk.used_bytes();
    sim.advance(SECOND);
    (0..4).for_each(|_| sim.checkpoint());
    assert!(sim.disk.used_bytes() < full / 4, "{} of {full} bytes are still used", sim.disk.used_bytes());
    assert_eq!(sim.drain_ids("offers"), Vec::from_iter((0..1000).step_by(20)));
}

#[test]
fn expiry_follows_the_wall_clock_back_and_ahead() {
    let mut sim = offers(&[]);
    sim.put("offers", [letter(0), letter(1).expiring(10_000), letter(2).expiring(3_600_000)]);
    sim.jump(-60);
    sim.advance(70 * SECOND - MILLISECOND);
    assert_eq!(sim.report("offers").ready, 3);
    sim.advance(MILLISECOND);
    assert_eq!(sim.drain_ids("dead"), [1]);
    sim.jump(3600);
    assert_eq!(sim.drain_ids("dead"), [2]);
}

#[test]
fn mass_expiry_does_not_stall_another_client() {
    let mut sim = Sim::with(BrokerConfig::default(), 1).with_queue("offers", &[]).with_queue("bystander", &[]);
    sim.put("offers", [letter(0)].into_iter().chain((1..6000).map(|id| letter(id).sized(100).expiring(1000))));
    sim.tick(SECOND);
    sim.assert_others_are_served(|sim| sim.report("offers").ready - 1);
    assert_eq!(sim.dropped("offers", DropReason::Expired), 5999);
}
