//! What an auto-ack consumer was sent in the minute before its connection broke is kept whole.

use super::*;

fn consuming(arguments: &[Argument]) -> (Sim, Client) {
    let mut sim = shop(arguments);
    let client = sim.connect();
    sim.consume(client, "orders", None);
    take_log();
    (sim, client)
}

fn send(sim: &mut Sim, client: Client, letters: impl IntoIterator<Item = Letter>) {
    sim.put("orders", letters);
    assert!(!sim.deliveries(client).is_empty());
}

fn in_doubt(sim: &mut Sim) -> Vec<Item> {
    items(sim).into_iter().filter(|item| item.is_in_doubt).collect()
}

fn bodies_in_doubt(sim: &mut Sim) -> Vec<u64> {
    in_doubt(sim).into_iter().map(|item| item.body.unwrap()).collect()
}

#[track_caller]
fn assert_warned_once(sim: &Sim, count: u64) {
    let log = take_log();
    let [warning] = Vec::from_iter(log.lines().filter(|line| line.contains("in doubt")))[..] else { panic!("{log}") };
    assert!(warning.contains(&format!(" {count} messages are in doubt: queue \"orders\"")), "{warning}");
    assert!(warning.contains("leveret rewind"));
    assert_eq!(sim.engine.overview().in_doubt, count);
}

#[test]
fn broken_connection_leaves_its_persistent_messages_in_doubt_and_they_can_be_had_again() {
    for arguments in [&[][..], &[BODIES]] {
        let (mut sim, client) = consuming(arguments);
        let transient = [letter(100).named(100), letter(101).delivery_mode(1)];
        send(&mut sim, client, orders(0..99).chain([letter(99).delivery_mode(2)]).chain(transient));
        assert_eq!(bodies_in_doubt(&mut sim), NONE);
        sim.disconnect(client);
        assert_eq!(bodies_in_doubt(&mut sim), Vec::from_iter(0..100));
        assert_warned_once(&sim, 100);

        sim.advance(DAY);
        sim.lose_power_and_restart();
        let doubted = in_doubt(&mut sim);
        assert_eq!(story(&doubted[0]), "orders: AutoAcknowledged by guest as orders, whole");
        assert_eq!((take_log().contains("in doubt"), sim.engine.overview().in_doubt), (false, 0));
        assert_eq!((rewind(&mut sim, &doubted), sim.drain_ids("orders")), (100, Vec::from_iter(0..100)));
    }
}

#[test]
fn close_handshake_leaves_nothing_in_doubt_and_frees_the_bodies() {
    let (mut sim, client) = consuming(&[]);
    send(&mut sim, client, (0..100).map(|id| letter(id).sized(BODY_BYTES).delivery_mode(2)));
    close(&mut sim, client);
    for mut sim in [sim.successor(sim.disk.after_power_cut(), SECOND), sim] {
        assert_eq!((items(&mut sim), sim.engine.overview().history_bytes), (vec![], 0));
    }
    assert!(!take_log().contains("in doubt"));
}

#[test]
fn client_that_answers_the_brokers_close_has_shaken_hands() {
    for answers in [true, false] {
        let (mut sim, client) = consuming(&[]);
        send(&mut sim, client, orders(0..3));
        sim.engine.sessions.begin_stop(&mut sim.engine.broker);
        sim.advance(2 * SECOND);
        assert!(sim.events(client).contains(&Event::ConnectionClosed(320)));
        if answers {
            let mut frame = Vec::new();
            ConnectionCloseOk {}.write(0, &mut frame);
            sim.send_bytes(client, &frame);
        }
        sim.stop_and_restart();
        assert_eq!(in_doubt(&mut sim).len(), if answers { 0 } else { 3 });
    }
}

#[test]
fn only_the_last_minute_is_in_doubt() {
    let (mut sim, client) = consuming(&[]);
    let complete_since = history_of(&sim, "/", None).complete_since;
    for first in (0..200).step_by(10) {
        send(&mut sim, client, orders(first..first + 10));
        sim.advance(14 * SECOND);
    }
    sim.disconnect(client);
    assert_eq!(bodies_in_doubt(&mut sim), Vec::from_iter(160..200));
    assert_warned_once(&sim, 40);
    assert_eq!(history_of(&sim, "/", None).complete_since, complete_since);
}

#[test]
fn what_has_just_passed_its_minute_is_not_in_doubt() {
    let (mut sim, client) = consuming(&[]);
    send(&mut sim, client, orders(0..3));
    sim.advance(MINUTE + MILLISECOND);
    send(&mut sim, client, orders(3..5));
    sim.disconnect(client);
    assert_eq!(bodies_in_doubt(&mut sim), [3, 4]);
    assert_warned_once(&sim, 2);
}

#[test]
fn bodies_are_let_go_while_the_connection_lasts() {
    let (mut sim, client) = consuming(&[]);
    for _ in 0..2 {
        send(&mut sim, client, (0..100).map(|id| letter(id).sized(BODY_BYTES).delivery_mode(2)));
        assert!(sim.engine.overview().history_bytes > 100 * BODY_BYTES as u64);
        sim.advance(MINUTE + 2 * SECOND);
        assert_eq!(sim.engine.overview().history_bytes, 0);
    }
    sim.disconnect(client);
    assert_eq!(items(&mut sim), []);
    assert!(!take_log().contains("in doubt"));
}

#[test]
fn crash_of_the_broker_breaks_every_connection_however_long_it_is_down() {
    let (mut sim, client) = consuming(&[]);
    send(&mut sim, client, orders(0..10));
    sim.advance(2 * MINUTE);
    send(&mut sim, client, orders(10..100));
    let mut sim = sim.successor(sim.disk.after_power_cut(), DAY);
    assert_eq!(bodies_in_doubt(&mut sim), Vec::from_iter(10..100));
    assert_warned_once(&sim, 90);
    sim.advance(6 * DAY + 2 * MINUTE);
    assert_eq!(items(&mut sim), []);
}

#[test]
fn power_cut_leaves_each_message_in_its_queue_or_in_doubt() {
    let mut sim = shop(&[]);
    sim.put("orders", orders(0..100));
    for mut survivor in survivors_of(&mut sim, |sim| {
        sim.drain("orders");
        sim.settle();
    }) {
        assert_eq!([bodies_in_doubt(&mut survivor), survivor.drain_ids("orders")].concat(), Vec::from_iter(0..100));
    }
}

#[test]
fn each_connection_has_its_own_doubt() {
    let (mut sim, first) = consuming(&[]);
    let second = sim.connect();
    sim.consume(second, "orders", None);
    sim.settle();
    (0..20).for_each(|id| sim.put("orders", orders(id..id + 1)));
    let [_, broken] = [first, second].map(|client| ids(&sim.deliveries(client)));
    close(&mut sim, first);
    sim.disconnect(second);
    assert_eq!((broken.len(), bodies_in_doubt(&mut sim)), (10, broken));
}

#[test]
fn what_the_socket_has_not_taken_stays_in_its_queue() {
    let (mut sim, client) = consuming(&[]);
    sim.settle();
    sim.set_room(client, 3 * BODY_BYTES);
    send(&mut sim, client, orders(0..10));
    sim.disconnect(client);
    assert_eq!((bodies_in_doubt(&mut sim), sim.report("orders").ready), (vec![0, 1], 8));
}

#[test]
fn consumer_that_acknowledges_leaves_nothing_in_doubt() {
    let mut sim = shop(&[]);
    pass_through(&mut sim, "orders", 0..10);
    assert_eq!(bodies_in_doubt(&mut sim), NONE);
}
