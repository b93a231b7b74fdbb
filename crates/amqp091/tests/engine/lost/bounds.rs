//! Lost and found stays within its size, its age and its number of queues.

use super::*;
use leveret_amqp091::wire::method::{QueueDeclare, QueueDelete, QueuePurge};
use leveret_broker::definition::{DestinationKind, ExchangeDefinition, VhostDefinition};
use leveret_broker::manage::topology;
use leveret_broker::{BrokerConfig, Publish, inspect, jobs, manage};
use std::time::Duration;

const SIZE: u64 = 40_000;
const DAY: Duration = Duration::from_secs(24 * 3600);

fn of_size(lost_bytes_max: u64) -> Sim {
    Sim::with(BrokerConfig { lost_bytes_max, ..config() }, 1)
}

fn bytes(sim: &Sim) -> u64 {
    sim.engine.overview().lost_bytes
}

#[test]
fn flood_loses_its_own_oldest_and_spares_a_rare_loss() {
    let mut sim = of_size(SIZE);
    misroute(&mut sim, "amq.topic", 0..2, 500);
    misroute(&mut sim, "amq.direct", 2..1000, 500);
    for _ in 0..2 {
        let LostInfo { kept, total, .. } = lost_queue(&sim, "amq.direct");
        assert_eq!((total, all_ids(&mut sim)), (998, Vec::from_iter((0..2).chain(1000 - kept..1000))));
        assert!((SIZE - 1000..=SIZE).contains(&bytes(&sim)), "{}", bytes(&sim));
        sim.lose_power_and_restart();
    }
    assert!(sim.disk.used_bytes() < 6 * SIZE, "{} bytes on disk", sim.disk.used_bytes());
}

#[test]
fn floods_share_the_room_evenly() {
    let mut sim = of_size(SIZE);
    let sources = ["amq.direct", "amq.topic", "amq.match"];
    sources.iter().for_each(|source| misroute(&mut sim, source, 0..200, 500));
    let kept = sources.map(|source| lost_queue(&sim, source).kept);
    assert!(kept.iter().all(|&own| own > 0 && own.abs_diff(kept[0]) <= 3), "{kept:?}");
}

#[test]
fn message_larger_than_the_whole_pushes_out_no_other_source() {
    let mut sim = of_size(SIZE);
    misroute(&mut sim, "amq.topic", 0..3, 500);
    misroute(&mut sim, "amq.direct", 3..4, 2 * SIZE as usize);
    assert_eq!(all_ids(&mut sim), [0, 1, 2]);
}

#[test]
fn flood_is_trimmed_without_being_read_back() {
    let mut sim = of_size(SIZE);
    misroute(&mut sim, "amq.direct", 0..40, 600);
    crate::damage::spoil(&mut sim);
    misroute(&mut sim, "amq.direct", 40..400, 600);
    assert!(bytes(&sim) <= SIZE);
    assert_eq!(all_ids(&mut sim).last(), Some(&399));
}

#[test]
fn damaged_lost_queue_stops_growing_and_pushes_out_no_other_until_it_is_discarded() {
    let mut sim = of_size(SIZE);
    misroute(&mut sim, "amq.topic", 1000..1002, 600);
    misroute(&mut sim, "amq.direct", 0..40, 600);
    // Only items from before a start are read in order to be trimmed.
    sim.stop_and_restart();
    crate::damage::spoil(&mut sim);
    misroute(&mut sim, "amq.direct", 40..400, 600);
    assert!((SIZE..2 * SIZE).contains(&bytes(&sim)), "{}", bytes(&sim));
    let queue = lost_queue(&sim, "amq.direct").queue;
    jobs::discard_lost(&mut sim.engine.broker, &Caller::OWNER, queue).unwrap();
    misroute(&mut sim, "amq.direct", 400..401, 600);
    assert_eq!((all_ids(&mut sim), lost_queue(&sim, "amq.direct").total), (vec![400, 1000, 1001], 401));
}

#[test]
fn size_of_zero_keeps_counts_only() {
    let mut sim = of_size(0).with_queue("orders", &[]).with_queue("leased", &[integer("x-expires", 1000)]);
    misroute(&mut sim, "amq.direct", 0..3, 500);
    sim.fill("orders", 0..40, 500);
    sim.fill("leased", 0..5, 500);
    reject_all(&mut sim, "orders");
    sim.advance(2 * SECOND);
    sim.lose_power_and_restart();
    assert_eq!(["amq.direct", "orders", "leased"].map(|source| lost_queue(&sim, source).total), [3, 40, 5]);
    assert_eq!((all_ids(&mut sim), bytes(&sim)), (vec![], 0));
}

#[test]
fn space_is_given_up_for_the_disk_and_taken_again_later() {
    let mut sim = of_size(SIZE);
    misroute(&mut sim, "amq.direct", 0..40, 500);
    let before = bytes(&sim);
    sim.engine.broker.set_spare_disk(-10_000);
    sim.settle();
    assert!((before - 11_000..=before - 10_000).contains(&bytes(&sim)));
    sim.engine.broker.set_spare_disk(i64::MIN);
    misroute(&mut sim, "amq.direct", 40..41, 500);
    assert_eq!(all_ids(&mut sim), [0; 0]);
    sim.engine.broker.set_spare_disk(10_000);
    misroute(&mut sim, "amq.direct", 41..42, 500);
    assert_eq!((all_ids(&mut sim), lost_queue(&sim, "amq.direct").total), (vec![41], 42));
}

#[test]
fn shortage_that_is_measured_again_before_the_store_has_the_remedy_is_met_once() {
    let mut sim = of_size(SIZE);
    misroute(&mut sim, "amq.direct", 0..40, 500);
    let before = bytes(&sim);
    for _ in 0..3 {
        sim.engine.broker.set_spare_disk(-10_000);
        sim.engine.broker.run();
    }
    sim.settle();
    assert!((before - 11_000..=before - 10_000).contains(&bytes(&sim)));
}

#[test]
fn rare_loss_is_kept_on_a_disk_that_is_nearly_full() {
    let mut sim = Sim::new();
    sim.engine.broker.set_spare_disk(i64::MIN);
    misroute(&mut sim, "amq.direct", 0..2, 500);
    assert_eq!(all_ids(&mut sim), [0, 1]);
}

#[test]
fn each_message_goes_seven_days_after_its_loss() {
    for restarts in [false, true] {
        let mut sim = Sim::new();
        misroute(&mut sim, "amq.direct", 0..300, 500);
        sim.advance(DAY);
        misroute(&mut sim, "amq.direct", 300..301, 500);
        misroute(&mut sim, "amq.topic", 301..302, 500);
        if restarts {
            sim.lose_power_and_restart();
        }
        sim.advance(6 * DAY - MILLISECOND);
        assert_eq!(lost_queue(&sim, "amq.direct").kept, 301);
        sim.advance(2 * MILLISECOND);
        assert_eq!(lost_queue(&sim, "amq.direct").kept, 1);
        assert_eq!(all_ids(&mut sim), [300, 301]);
        sim.advance(DAY);
        assert_eq!((bytes(&sim), lost_queue(&sim, "amq.direct").total), (0, 301));
        assert_eq!(sim.engine.sessions.poll_timeout(&sim.engine.broker), None);
    }
}

#[test]
fn what_grew_too_old_during_a_stop_goes_at_the_start() {
    let mut sim = Sim::new();
    for queue in (0..40).map(|number| format!("queue {number}")) {
        sim.declare(&queue, true, &[integer("x-max-length", 0)]);
        sim.fill(&queue, 0..2, 8);
    }
    assert_eq!(all_ids(&mut sim).len(), 80);
    let mut sim = sim.successor(sim.disk.after_power_cut(), 8 * DAY);
    sim.advance(MILLISECOND);
    assert_eq!(bytes(&sim), 0);
}

#[test]
fn counts_of_the_quietest_sources_are_merged_when_there_are_too_many() {
    const SOURCES: u64 = 20_100;
    let mut sim = Sim::with(BrokerConfig::default(), 1);
    misroute(&mut sim, "amq.direct", 0..1, 8);
    let client = sim.connect();
    // One commit for all, since each checkpoint writes every lost queue.
    sim.is_disk_stalled = true;
    for queue in (0..SOURCES).map(|number| format!("reply {number}")) {
        sim.send(client, QueueDeclare { queue: &queue, no_wait: true, ..Default::default() });
        sim.publish(client, to("", &queue), 1, 8);
        sim.send(client, QueuePurge { queue: &queue, no_wait: true, ..Default::default() });
    }
    sim.settle();
    sim.is_disk_stalled = false;
    sim.settle();
    for _ in 0..2 {
        let purged = Vec::from_iter(lost_queues(&sim).into_iter().filter(|lost| lost.reason == DropReason::Purged));
        assert!((17_000..20_000).contains(&purged.len()));
        assert_eq!(purged.iter().map(|lost| lost.total).sum::<u64>(), SOURCES);
        assert_eq!(
            (lost_queue(&sim, "*").source.kind, lost_queue(&sim, "reply 20099").total),
            (DestinationKind::Queue, 1)
        );
        assert_eq!(all_ids(&mut sim), [0]);
        sim.lose_power_and_restart();
    }
}

#[test]
fn queues_that_come_and_go_leave_few_bins_and_spare_those_that_matter() {
    let mut sim = Sim::with(BrokerConfig::default(), 1).with_queue("purged", &[]).with_queue("gone", &[]);
    ["purged", "gone"].into_iter().for_each(|queue| sim.fill(queue, 0..1, 8));
    reject_all(&mut sim, "gone");
    sim.call(QueuePurge { queue: "purged", ..Default::default() });
    sim.call(QueueDelete { queue: "gone", ..Default::default() });
    let client = sim.connect();
    for queue in (0..2000).map(|number| format!("reply {number}")) {
        sim.send(client, QueueDeclare { queue: &queue, no_wait: true, ..Default::default() });
        sim.publish(client, to("", &queue), 1, 8);
        sim.send(client, QueueDelete { queue: &queue, no_wait: true, ..Default::default() });
    }
    sim.settle();
    let deleted = Vec::from_iter(lost_queues(&sim).into_iter().filter(|lost| lost.reason == DropReason::Deleted));
    assert!((1000..=1101).contains(&deleted.len()), "{}", deleted.len());
    assert_eq!(deleted.iter().map(|lost| lost.total).sum::<u64>(), 2000);
    assert_eq!(
        [lost_queue(&sim, "reply 1999").total, lost_queue(&sim, "purged").total, lost_queue(&sim, "gone").kept],
        [1; 3]
    );
}

/// Has each of these new exchanges in the virtual host `noisy` lose one message.
fn make_noise(sim: &mut Sim, sources: Range<u64>, bytes: usize) {
    manage::vhosts::put_vhost(&mut sim.engine.broker, VhostDefinition { name: "noisy".into(), ..Default::default() })
        .unwrap();
    for number in sources {
        let (name, kind, arguments) = (format!("x{number}"), "direct".into(), Default::default());
        let exchange = ExchangeDefinition {
            name: name.clone(),
            kind,
            durable: true,
            auto_delete: false,
            internal: false,
            arguments,
        };
        sim.manage("noisy", |broker, who| topology::declare_exchange(broker, who, exchange)).unwrap();
        let body = &body(0, bytes);
        let publish = Publish {
            exchange: name.as_bytes(),
            routing_key: b"",
            properties: &[0, 0],
            body,
            original: &[],
            is_mandatory: false,
        };
        sim.engine.broker.steps().renew();
        let publication = sim.manage("noisy", |broker, who| jobs::begin_publication(broker, who.clone(), publish));
        sim.engine.sessions.catch_up(&mut sim.engine.broker);
        assert!(jobs::poll_publication(&mut sim.engine.broker, publication.unwrap()).is_ready());
    }
    sim.settle();
}

#[test]
fn many_sources_in_one_virtual_host_push_out_only_their_own() {
    let mut sim = Sim::new();
    misroute(&mut sim, "amq.direct", 0..1, 8);
    make_noise(&mut sim, 0..20_100, 8);
    assert_eq!(all_ids(&mut sim), [0]);
    assert!(inspect::lost_queues(&sim.engine.broker, &sim.engine.owner("noisy")).len() < 20_000);
}

#[test]
fn many_small_sources_in_one_virtual_host_do_not_outweigh_a_larger_one_in_another() {
    let mut sim = of_size(SIZE);
    misroute(&mut sim, "amq.direct", 0..20, 500);
    make_noise(&mut sim, 0..200, 500);
    assert_eq!((all_ids(&mut sim), bytes(&sim) <= SIZE), (Vec::from_iter(0..20), true));
}
