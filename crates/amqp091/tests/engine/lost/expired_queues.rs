//! A durable queue whose lease runs out is gone at once for clients, and its messages follow into lost and found.

use super::*;
use leveret_amqp091::wire::method::BasicGet;
use leveret_broker::{inspect, manage};

const LEASE: Argument = integer("x-expires", 5000);
const RETRIES: [Argument; 2] =
    [("x-delayed-retry-type", Value::String(b"all")), integer("x-delayed-retry-min", 600_000)];
const COUNT: u64 = 30;

/// Message 0 waits for a retry, and the client holds 1, 2 and 3 under the tags 2, 3 and 4.
fn busy_queue(kind: &[Argument]) -> (Sim, Client) {
    let mut sim = Sim::new().with_queue("orders", &[kind, &[LEASE], &RETRIES].concat());
    sim.fill("orders", 0..COUNT, 600);
    let client = sim.connect();
    (0..4).for_each(|_| sim.send(client, BasicGet { queue: "orders", ..Default::default() }));
    sim.reject(client, 1, true);
    sim.settle();
    assert_eq!((sim.report("orders").retrying, sim.report("orders").unacknowledged), (1, 3));
    (sim, client)
}

fn assert_nothing_else_is_left(sim: &Sim, lost: u64) {
    let books = inspect::closed_books(&sim.engine.broker);
    assert_eq!((books.entered, books.held(), books.dropped_for(DropReason::QueueExpired)), (COUNT, 0, lost));
    assert_eq!((lost_queue(sim, "orders").kept, lost_queue(sim, "orders").total), (lost, lost));
    assert_eq!(
        inspect::queues_with_messages(&sim.engine.broker, &sim.engine.owner("/")),
        [lost_queue(sim, "orders").queue]
    );
}

#[test]
fn expired_queue_drains_whenever_the_power_fails() {
    for kind in [&[][..], &[QUORUM]] {
        let ((mut sim, _), mut progress) = (busy_queue(kind), Vec::new());
        for mut survivor in survivors_of(&mut sim, |sim| sim.advance(6 * SECOND)) {
            progress.push(lost_queues(&survivor).iter().map(|lost| lost.kept).sum());
            survivor.advance(8 * SECOND);
            assert!(!survivor.has_queue("orders"));
            assert_eq!(lost_ids(&mut survivor, DropReason::QueueExpired), Vec::from_iter(0..COUNT));
            assert_nothing_else_is_left(&survivor, COUNT);
        }
        assert_some_were_halfway(&progress, COUNT - 3);
    }
}

#[test]
fn deliveries_can_be_settled_after_their_queue_has_expired() {
    let (mut sim, client) = busy_queue(&[]);
    sim.advance(6 * SECOND);
    assert_eq!((lost_queue(&sim, "orders").kept, lost_queue(&sim, "orders").arriving), (COUNT - 3, 3));
    sim.ack(client, 2);
    sim.reject(client, 3, true);
    sim.reject(client, 4, false);
    sim.advance(2 * SECOND);
    assert_eq!(lost_ids(&mut sim, DropReason::QueueExpired), Vec::from_iter((0..COUNT).filter(|&id| id != 1)));
    assert_nothing_else_is_left(&sim, COUNT - 1);
}

#[test]
fn name_of_a_queue_that_is_still_draining_is_free() {
    let (mut sim, _) = busy_queue(&[]);
    sim.advance(6 * SECOND);
    sim.declare("orders", true, &[]);
    sim.fill("orders", 100..101, 600);
    sim.lose_power_and_restart();
    sim.advance(2 * SECOND);
    assert_eq!(ids(&sim.drain("orders")), [100]);
    let queue = lost_queue(&sim, "orders").queue;
    assert_eq!(send_all(&mut sim, queue, None), (COUNT, 0));
    assert_eq!(sim.report("orders").ready, COUNT);
}

#[test]
fn messages_of_an_expired_queue_are_not_dead_lettered() {
    let (mut sim, client) = busy_queue(&dead_letters_to("dead"));
    sim.declare("dead", true, &[]);
    sim.advance(6 * SECOND);
    sim.send(client, REJECT_ALL);
    sim.advance(2 * SECOND);
    assert_eq!(sim.report("dead").books.entered, 0);
    assert_nothing_else_is_left(&sim, COUNT);
}

#[test]
fn virtual_host_can_go_while_a_queue_drains() {
    let (mut sim, _) = busy_queue(&[]);
    sim.advance(6 * SECOND);
    manage::vhosts::delete_vhost(&mut sim.engine.broker, "/").unwrap();
    sim.advance(2 * SECOND);
    assert_eq!(sim.engine.overview().lost_bytes, 0);
    sim.lose_power_and_restart();
    let overview = sim.engine.overview();
    assert_eq!((overview.lost_bytes, overview.books.held()), (0, 0));
}
