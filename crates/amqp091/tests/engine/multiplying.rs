//! One message that becomes many must take no more memory for that than the pipeline has.

use crate::support::*;
use leveret_broker::{BrokerConfig, MemoryShares};
use leveret_codec::Value;

const PIPELINE_BYTES: u64 = 16 << 10;
const WIDTH: u64 = 100;

fn narrow() -> Sim {
    let memory = MemoryShares { intake: 200_000, ..BrokerConfig::default().memory };
    Sim::with(BrokerConfig { pipeline_bytes: PIPELINE_BYTES, memory, ..BrokerConfig::default() }, 1)
}

/// Queues behind a fan-out exchange, whose name they have before their number.
fn add_fan_out(sim: &mut Sim, name: &str, exchange_arguments: &[Argument], queue_arguments: &[Argument]) {
    sim.add_exchange(name, "fanout", exchange_arguments);
    for queue in (0..WIDTH).map(|number| format!("{name}{number}")) {
        sim.declare(&queue, true, queue_arguments);
        sim.bind(&queue, name, "");
    }
}

/// The most that the pipeline holds until `is_done`, if the store is slow.
fn peak_until(sim: &mut Sim, is_done: impl Fn(&Sim) -> bool) -> u64 {
    let mut peak = 0;
    for _ in 0..1000 {
        (0..30).for_each(|_| sim.turn());
        peak = peak.max(sim.engine.broker.pipeline_bytes());
        sim.commit();
        sim.apply();
        if is_done(sim) {
            return peak;
        }
    }
    panic!("it is stuck");
}

fn kept_in_all(sim: &Sim) -> u64 {
    lost_queues(sim).iter().map(|lost| lost.kept).sum()
}

#[test]
fn what_many_queues_send_to_a_wide_fan_out_takes_turns() {
    for how in ["expired", "rejected", "delayed"] {
        let mut sim = narrow();
        add_fan_out(&mut sim, "to", &[], &[]);
        add_fan_out(&mut sim, "from", &[], &[("x-dead-letter-exchange", Value::text("to"))]);
        match how {
            "expired" => sim.mail("from", [letter(0).expiring(1000)]),
            "rejected" => {
                sim.mail("from", [letter(0)]);
                let client = sim.connect();
                (0..WIDTH).for_each(|number| sim.consume(client, &format!("from{number}"), Some(1)));
                sim.settle();
                sim.reject_all(client, false);
            }
            _ => (0..WIDTH).map(|number| format!("later{number}")).for_each(|exchange| {
                sim.add_delayed_exchange(&exchange, &[]);
                sim.link(&exchange, "to");
                sim.mail(&exchange, [letter(0).delayed(1000)]);
            }),
        }
        sim.tick(2 * SECOND);
        let peak = peak_until(&mut sim, |sim| sim.report("to0").ready == WIDTH);
        assert!(peak < 5 * PIPELINE_BYTES, "{how}: {peak}");
    }
}

#[test]
fn publishes_that_wait_for_a_look_up_count_with_their_copies() {
    let mut sim = narrow();
    add_fan_out(&mut sim, "to", &[("x-message-deduplication", Value::Bool(true))], &[]);
    let client = sim.connect();
    (0..50).for_each(|id| sim.post(client, "to", letter(id).named(id)));
    let peak = peak_until(&mut sim, |sim| sim.report("to0").ready == 50);
    assert!(peak < 2 * PIPELINE_BYTES, "{peak}");
}

#[test]
fn a_broadcast_that_many_full_queues_refuse_is_kept_for_each_but_held_once() {
    for (overflow, dead_letters) in [("reject-publish", 0), ("reject-publish-dlx", 5)] {
        let mut sim = narrow().with_queue("dead", &[]);
        let full = [integer("x-max-length", 0), ("x-overflow", Value::text(overflow))];
        add_fan_out(&mut sim, "to", &[], &[&full[..], &dead_letters_to("dead")].concat());
        let client = sim.connect();
        sim.post(client, "to", letter(7).sized(40_000));
        let peak = peak_until(&mut sim, |sim| kept_in_all(sim) > 0);
        assert!(peak < 400_000, "{overflow}: {peak}");
        sim.lose_power_and_restart();
        assert_eq!((sim.report("dead").ready, kept_in_all(&sim)), (dead_letters, WIDTH - dead_letters));
    }
}

#[test]
fn a_message_for_many_delayed_exchanges_is_held_once() {
    let mut sim = narrow().with_queue("end", &[]);
    for exchange in (0..20).map(|number| format!("later{number}")) {
        sim.add_delayed_exchange(&exchange, &[]);
        sim.link("amq.fanout", &exchange);
        sim.bind("end", &exchange, "");
    }
    let client = sim.connect();
    sim.post(client, "amq.fanout", letter(7).sized(40_000).delayed(1000));
    let peak = peak_until(&mut sim, |sim| sim.exchange_report("later19").delayed == Some(1));
    assert!(peak < 80_000, "{peak}");
    sim.lose_power_and_restart();
    sim.advance(2 * SECOND);
    assert_eq!(sim.drain_ids("end"), [7; 20]);
}
