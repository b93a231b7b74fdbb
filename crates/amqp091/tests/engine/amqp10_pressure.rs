//! Memory that AMQP 1.0 clients hold through their windows and their credit.

use crate::support::amqp10::{attach, frame10, handshake10};
use crate::support::*;
use fe2o3_amqp_types::definitions::{Role, SenderSettleMode};
use fe2o3_amqp_types::messaging::{Modified, Source};
use fe2o3_amqp_types::performatives::{Attach, Detach, Disposition, Flow};
use leveret_broker::{BrokerConfig, DiskRoom, MemoryShares};

/// Reads all that it is sent, and answers nothing.
struct Mute;

impl Interpreter for Mute {
    fn say(&mut self, frames: &[u8]) -> Vec<u8> {
        frames.into()
    }

    fn hear(&mut self, input: &mut &[u8], _: &mut Vec<Event>) -> Vec<u8> {
        *input = &[];
        Vec::new()
    }
}

/// The frames that attach a receiver, and give it credit.
fn receiver(queue: &str, handle: u32, incoming_window: u32, credit: u32) -> Vec<u8> {
    let source = Some(Source { address: Some(format!("/queues/{queue}")), ..Source::default() }.into());
    let link =
        Attach { source, ..attach(&format!("link{handle}"), handle, Role::Receiver, SenderSettleMode::Unsettled) };
    let flow = Flow {
        next_incoming_id: Some(0),
        incoming_window,
        next_outgoing_id: 0,
        outgoing_window: 0,
        handle: Some(handle.into()),
        delivery_count: Some(0),
        link_credit: Some(credit),
        available: None,
        drain: false,
        echo: false,
        properties: None,
    };
    [frame10(1, link, &[]), frame10(1, flow, &[])].concat()
}

fn receive(sim: &mut Sim, queue: &str, incoming_window: u32) -> Client {
    receive_with_credit(sim, queue, incoming_window, 10_000)
}

fn receive_with_credit(sim: &mut Sim, queue: &str, incoming_window: u32, credit: u32) -> Client {
    let client = sim.dial(LOOPBACK);
    sim.interpret(client, Mute);
    sim.send_bytes(client, &[handshake10(), receiver(queue, 0, incoming_window, credit)].concat());
    sim.settle();
    client
}

#[test]
fn a_shut_window_does_not_starve_other_consumers_for_ever() {
    let memory = MemoryShares { output: 256 << 10, ..config().memory };
    let mut sim = Sim::with(BrokerConfig { memory, ..config() }, 1).with_queue("stalled", &[]).with_queue("other", &[]);
    sim.fill("stalled", 0..4, 100_000);
    sim.fill("other", 4..5, 100_000);
    (0..3).for_each(|_| _ = receive(&mut sim, "stalled", 1));
    let (bystander, early) = sim.hold("other", 1);
    assert_eq!(early, []);
    sim.advance(31 * SECOND);
    assert_eq!(ids(&sim.deliveries(bystander)), [4]);
    assert_eq!(sim.report("stalled").books.held(), 4);
}

/// The frame that gives these deliveries back, with 50 kB of annotations.
fn modified(first: u32, last: u32) -> Vec<u8> {
    let message_annotations = Some([("x-opt-why".into(), "a".repeat(50_000).into())].into_iter().collect());
    let state = Some(Modified { delivery_failed: None, undeliverable_here: None, message_annotations }.into());
    frame10(
        1,
        Disposition { role: Role::Receiver, first, last: Some(last), settled: true, state, batchable: false },
        &[],
    )
}

/// A consumer gives back 200 messages one by one, which is ten times the annotations that there is memory for.
fn annotate_each(prepare: fn(&mut Sim)) -> Sim {
    let memory = MemoryShares { leases: 2_000_000, ..config().memory };
    let mut sim = Sim::with(BrokerConfig { memory, pipeline_bytes: 500_000, ..config() }, 1).with_queue("q", &[QUORUM]);
    sim.fill("q", 0..200, 8);
    let client = receive_with_credit(&mut sim, "q", 200, 200);
    prepare(&mut sim);
    (0..200).for_each(|id| sim.send_bytes(client, &modified(id, id)));
    sim.settle();
    assert!(sim.engine.charged(Use::Annotations) < 1_060_000);
    sim
}

#[test]
fn annotations_wait_for_a_slow_disk() {
    let mut sim = annotate_each(|sim| sim.is_disk_stalled = true);
    sim.is_disk_stalled = false;
    sim.advance(SECOND);
    let (_, deliveries) = sim.hold("q", 200);
    assert_eq!(deliveries.iter().filter(|it| it.is_annotated).count(), 200);
}

#[test]
fn annotations_never_wait_for_a_full_disk() {
    let sim = annotate_each(|sim| sim.engine.broker.hold_moves(true));
    assert_eq!(sim.report("q").unacknowledged, 0);
}

#[test]
fn a_requeue_adds_no_annotations_on_a_tight_disk() {
    let mut sim = annotate_each(|sim| {
        sim.engine.broker.set_alarm(Some(Alarm::Disk));
        sim.engine.broker.set_disk_room(DiskRoom { free_bytes: 41 << 20, ..DiskRoom::default() });
    });
    let (_, deliveries) = sim.hold("q", 200);
    assert_eq!((deliveries.len(), deliveries.iter().filter(|it| it.is_annotated).count()), (200, 0));
}

#[test]
fn the_annotations_of_one_disposition_are_held_once() {
    let mut sim = Sim::new().with_queue("q", &[QUORUM]);
    sim.fill("q", 0..500, 8);
    let client = receive(&mut sim, "q", 1000);
    sim.send_bytes(client, &modified(0, 499));
    sim.is_disk_stalled = true;
    sim.settle();
    assert_eq!(sim.report("q").unacknowledged, 0);
    assert!(sim.engine.charged(Use::Leases) + sim.engine.charged(Use::Annotations) < 1 << 20);
}

#[test]
fn links_that_detach_beside_many_unsettled_deliveries_take_a_turn_each() {
    let mut sim = Sim::new().with_queue("q", &[]);
    sim.fill("q", 0..10_010, 8);
    let client = receive(&mut sim, "q", 20_000);
    (1..=10).for_each(|handle| sim.send_bytes(client, &receiver("q", handle, 20_000, 1)));
    sim.settle();
    assert_eq!(sim.report("q").ready, 0);
    let detach = |handle: u32| frame10(1, Detach { handle: handle.into(), closed: true, error: None }, &[]);
    sim.send_bytes(client, &Vec::from_iter((1..=10).flat_map(detach)));
    sim.turn();
    assert!(sim.report("q").ready < 5);
    sim.settle();
    assert_eq!(sim.report("q").ready, 10);
}
