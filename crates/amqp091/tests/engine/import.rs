//! An import under every limit and default of the configuration: whole or not at all, and never a panic.

use crate::support::*;
use leveret_broker::definition::{BindingDefinition, DestinationKind, ExchangeDefinition, Permissions, VhostLimits};
use leveret_broker::{
    BrokerConfig, Definitions, InVhost, PermissionsImport, QueueImport, VhostImport, inspect, manage,
};
use leveret_codec::{TableBuf, Value};
use std::collections::BTreeSet;

const VHOSTS: [&str; 3] = ["/", "a", "b"];
const STANDARD_EXCHANGES: usize = 7;

fn limit(random: &mut fastrand::Rng, range: std::ops::Range<u64>) -> Option<u64> {
    (random.u8(..3) == 0).then(|| random.u64(range))
}

fn limited_config(random: &mut fastrand::Rng) -> BrokerConfig {
    let mut config = config();
    let limits = &mut config.limits;
    (limits.vhosts, limits.queues, limits.exchanges) = (limit(random, 1..4), limit(random, 0..9), limit(random, 7..29));
    config.vhost_defaults.limits.entry("all".into()).or_default().value.max_queues = limit(random, 0..5);
    config.vhost_defaults.users.entry("seeded".into()).or_default();
    config
}

/// Few names, so that most entries meet something that exists. Some queues and exchanges bring an internal queue.
fn some_definitions(random: &mut fastrand::Rng) -> Definitions {
    let mut all = Definitions::default();
    for _ in 0..random.u8(1..5) {
        let vhost = VHOSTS[random.usize(..3).min(random.usize(..3))].to_owned();
        let (queue, exchange) = (format!("q{}", random.u8(..8)), format!("x{}", random.u8(..6)));
        let filtering = TableBuf::from_iter(random.bool().then_some(("x-message-deduplication", Value::Bool(true))));
        match random.u8(..10) {
            0 => all.vhosts.push(VhostImport { name: VHOSTS[random.usize(..3)].into(), ..Default::default() }),
            1 => all
                .vhost_limits
                .push(InVhost { vhost, item: VhostLimits { max_queues: limit(random, 0..5), ..Default::default() } }),
            2 => all.permissions.push(PermissionsImport {
                user: "seeded".into(),
                vhost,
                permissions: Permissions::everything(),
            }),
            3 | 4 => {
                let (name, kind) = (exchange, "fanout".into());
                let (durable, auto_delete, internal) = (true, false, false);
                let exchange = ExchangeDefinition { name, kind, durable, auto_delete, internal, arguments: filtering };
                all.exchanges.push(InVhost { vhost, item: exchange });
            }
            5 => {
                let (source, destination, destination_kind) = (exchange, queue, DestinationKind::Queue);
                let (routing_key, arguments) = Default::default();
                let binding = BindingDefinition { source, destination, destination_kind, routing_key, arguments };
                all.bindings.push(InVhost { vhost, item: binding });
            }
            _ => {
                let (durable, arguments) = (random.bool(), filtering);
                all.queues
                    .push(InVhost { vhost, item: QueueImport { name: queue, durable, auto_delete: false, arguments } });
            }
        }
    }
    all
}

fn census(engine: &Engine) -> [u64; 3] {
    let sum =
        |count: &dyn Fn(&str) -> usize| inspect::vhosts(&engine.broker).map(|vhost| count(&vhost.name) as u64).sum();
    [
        sum(&|_| 1),
        sum(&|vhost| inspect::queue_keys(&engine.broker, vhost).len()),
        sum(&|vhost| inspect::exchange_keys(&engine.broker, vhost).len() - STANDARD_EXCHANGES),
    ]
}

#[test]
fn import_is_refused_whole_or_creates_just_what_it_reports() {
    let (mut causes, mut accepted) = (BTreeSet::new(), 0);
    for seed in 0..200 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut sim = Sim::with(limited_config(&mut random), seed);
        for _ in 0..40 {
            let (before, definitions) = (census(&sim.engine), some_definitions(&mut random));
            let safe_point = sim.engine.broker.safe_point();
            let created = match manage::import::import(&mut sim.engine.broker, &definitions) {
                Ok(report) => {
                    accepted += 1;
                    ["vhosts", "queues", "exchanges"].map(|kind| report.created.get(kind).copied().unwrap_or(0))
                }
                Err(refusal) => {
                    let limits = ["vhost limit", "queue limit in vhost", "queue limit in cluster", "exchange limit"];
                    causes.extend(limits.into_iter().filter(|&limit| refusal.reason.contains(limit)));
                    assert_eq!(sim.engine.broker.safe_point(), safe_point, "it wrote, and then: {}", refusal.reason);
                    [0; 3]
                }
            };
            assert_eq!(census(&sim.engine), std::array::from_fn(|index| before[index] + created[index]));
            sim.settle();
        }
    }
    assert!(causes.len() == 4 && accepted > 1000, "{accepted} accepted, and refused for {causes:?}");
}
