//! What a queue had given up on still reaches its dead-letter route when the queue is removed right after.

use super::*;
use leveret_amqp091::wire::method::{QueueDeclare, QueueDelete};
use leveret_broker::inspect;

/// Too many for the cache, so that their bodies must be read back when they are rejected.
const COUNT: u64 = 100;

fn rejecting(durable: bool, auto_delete: bool) -> (Sim, Client) {
    let mut sim = Sim::new().with_queue("dead", &[]);
    let arguments = leveret_codec::TableBuf::from_iter(dead_letters_to("dead"));
    sim.call(QueueDeclare { queue: "orders", durable, auto_delete, arguments: arguments.view(), ..Default::default() });
    sim.fill("orders", 0..COUNT, 1000);
    let (client, _) = sim.hold("orders", 0);
    sim.send(client, REJECT_ALL);
    (sim, client)
}

fn delete(sim: &mut Sim, client: Client) {
    sim.send(client, QueueDelete { queue: "orders", ..Default::default() });
    sim.advance(2 * SECOND);
}

fn assert_all_are_dead_letters(sim: &mut Sim) {
    assert!(!sim.has_queue("orders"));
    assert_eq!(sim.drain_ids("dead"), Vec::from_iter(0..COUNT));
    assert_eq!(inspect::queues_with_messages(&sim.engine.broker, &sim.engine.owner("/")), []);
}

#[test]
fn rejections_outlive_a_deleted_queue_even_in_an_alarm() {
    for (durable, alarm) in [(true, None), (false, None), (true, Some(Alarm::Disk))] {
        let (mut sim, client) = rejecting(durable, false);
        sim.engine.broker.set_alarm(alarm);
        delete(&mut sim, client);
        assert_all_are_dead_letters(&mut sim);
    }
}

#[test]
fn on_a_full_disk_a_deleted_queue_gives_up_its_dead_letters_and_says_so() {
    let (mut sim, client) = rejecting(true, false);
    sim.engine.broker.hold_moves(true);
    delete(&mut sim, client);
    assert_eq!((sim.report("dead").books.entered, lost_queue(&sim, "orders").total), (0, COUNT));
    let kept = inventory(&mut sim);
    assert!((1..COUNT).contains(&(kept.len() as u64)), "lost and found keeps only its floor: {}", kept.len());
    assert!(kept.iter().all(|(_, held)| held.detail().contains("the disk was too full")));
}

#[test]
fn rejections_outlive_an_auto_delete_queue() {
    for durable in [true, false] {
        let (mut sim, client) = rejecting(durable, true);
        sim.turn();
        sim.disconnect(client);
        sim.advance(2 * SECOND);
        assert_all_are_dead_letters(&mut sim);
    }
}

#[test]
fn power_cut_leaves_each_rejection_in_the_queue_on_its_route_or_in_lost_and_found() {
    let (mut sim, client) = rejecting(true, false);
    let mut progress = Vec::new();
    for mut survivor in survivors_of(&mut sim, |sim| delete(sim, client)) {
        progress.push(survivor.report("dead").ready);
        survivor.advance(2 * SECOND);
        assert_eq!(all_ids(&mut survivor), Vec::from_iter(0..COUNT));
    }
    assert_some_were_halfway(&progress, COUNT);
}

#[test]
fn wait_queue_sends_on_what_expired_before_it_did() {
    for downtime in [None, Some(6 * SECOND)] {
        let limits = [integer("x-message-ttl", 5000), integer("x-expires", 5001)];
        let mut sim = Sim::new().with_queue("dead", &[]);
        sim.declare("orders", true, &[limits, dead_letters_to("dead")].concat());
        sim.fill("orders", 0..COUNT, 1000);
        match downtime {
            Some(downtime) => sim = sim.successor(sim.disk.after_power_cut(), downtime),
            None => sim.tick(6 * SECOND),
        }
        sim.advance(8 * SECOND);
        assert_all_are_dead_letters(&mut sim);
    }
}
