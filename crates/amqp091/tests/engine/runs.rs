//! Frames that arrive together are handled in runs, and a client sees what it would if they had come one by one.

use crate::support::*;
use leveret_amqp091::wire::method::{BasicConsume, BasicQos};

/// One channel that consumes the queues `a` and `b`, under this shared prefetch.
fn consuming_both(prefetch_count: u16) -> (Sim, Client) {
    let mut sim = Sim::new().with_queue("a", &[]).with_queue("b", &[]);
    let client = sim.connect();
    sim.send(client, BasicQos { prefetch_count, global: true, ..Default::default() });
    ["a", "b"]
        .into_iter()
        .for_each(|queue| sim.send(client, BasicConsume { queue, consumer_tag: queue, ..Default::default() }));
    sim.events(client);
    (sim, client)
}

#[test]
fn publishes_to_several_queues_reach_one_channel_in_their_order() {
    let (mut sim, client) = consuming_both(0);
    (0..).zip(["a", "b", "a", "a", "b", "a"]).for_each(|(id, queue)| sim.publish(client, to("", queue), id, 8));
    assert_eq!(ids(&sim.deliveries(client)), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn acks_in_one_write_share_a_prefetch_evenly() {
    let (mut sim, client) = consuming_both(4);
    sim.fill("a", 0..10, 8);
    sim.fill("b", 10..20, 8);
    assert_eq!(ids(&sim.deliveries(client)), [0, 1, 2, 3]);
    (1..=4).for_each(|tag| sim.ack(client, tag));
    assert_eq!(ids(&sim.deliveries(client)), [4, 10, 5, 11]);
}

#[test]
fn mistake_in_a_run_comes_after_the_deliveries_of_what_went_before() {
    let (mut sim, client) = consuming_both(0);
    (0..3).for_each(|id| sim.publish(client, to("", "a"), id, 8));
    sim.post(client, "", letter(3).keyed("a").header("CC", leveret_codec::Value::I64(1)));
    let mut events = sim.events(client);
    assert_eq!(events.pop(), Some(Event::ChannelClosed(406)));
    assert_eq!(ids(&Vec::from_iter(events.into_iter().filter_map(Event::into_delivery))), [0, 1, 2]);
}
