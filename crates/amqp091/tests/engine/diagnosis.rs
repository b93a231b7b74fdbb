//! Explain against real publishes, and the doctor's share of a turn. Its checks are tested in `tests/process`.

use crate::support::*;
use leveret_broker::definition::{BindingDefinition, DestinationKind, ExchangeDefinition};
use leveret_broker::inspect::{self, Examination, TraceStep};
use leveret_broker::manage::access::Caller;
use leveret_broker::manage::import::model_of;
use leveret_broker::manage::topology::{self, DeleteConditions};
use leveret_broker::{Definitions, InVhost, QueueImport};
use leveret_codec::{ArrayBuf, Properties, TableBuf, Value};
use std::collections::BTreeSet;

const QUEUES: [&str; 5] = ["q0", "q1", "q2", "q3", "q4"];
const EXCHANGES: [&str; 6] = ["x0", "x1", "x2", "x3", "x4", "x5"];
const KINDS: [&str; 7] = ["direct", "direct", "topic", "topic", "fanout", "headers", "x-consistent-hash"];
const KEYS: [&str; 8] = ["a", "b", "a.b", "a.*", "#.b", "订单", "", "q1"];

fn some_headers(random: &mut fastrand::Rng) -> TableBuf {
    ["size", "colour"]
        .into_iter()
        .filter_map(|name| Some((name, Value::I64(random.i64(0..3).checked_ilog2()?.into()))))
        .collect()
}

fn tangle(sim: &mut Sim, random: &mut fastrand::Rng) {
    let mut kinds = Vec::new();
    for name in EXCHANGES {
        let (mut kind, mut arguments) = (random.choice(KINDS).unwrap(), TableBuf::default());
        kinds.push((name, kind));
        if random.u8(..3) == 0 {
            arguments.push("alternate-exchange", Value::text(random.choice(["x0", "x1", "x2", "gone"]).unwrap()));
        }
        if random.u8(..4) == 0 {
            arguments.push("x-delayed-type", Value::text(std::mem::replace(&mut kind, "x-delayed-message")));
        }
        let (name, kind) = (name.into(), kind.into());
        let exchange = ExchangeDefinition { name, kind, durable: true, auto_delete: false, internal: false, arguments };
        sim.manage("/", |broker, who| topology::declare_exchange(broker, who, exchange)).unwrap();
    }
    for _ in 0..14 {
        let (source, kind) = *random.choice(&kinds).unwrap();
        let (destination_kind, destination) = match random.u8(..3) {
            0 => (DestinationKind::Exchange, random.choice(EXCHANGES).unwrap().into()),
            _ => (DestinationKind::Queue, random.choice(QUEUES).unwrap().into()),
        };
        let routing_key = if kind == "x-consistent-hash" { "1" } else { random.choice(KEYS).unwrap() }.into();
        let (source, arguments) = (source.into(), some_headers(random));
        let binding = BindingDefinition { source, destination, destination_kind, routing_key, arguments };
        sim.manage("/", |broker, who| topology::bind(broker, who, binding)).unwrap();
    }
}

#[test]
fn explain_names_the_queues_that_a_publish_reaches_and_a_binding_to_each() {
    let (mut routed, mut unrouted, mut delayed) = (0, 0, 0);
    for seed in 0..40 {
        println!("seed {seed}");
        let (mut sim, mut random) = (Sim::new(), fastrand::Rng::with_seed(seed));
        QUEUES.into_iter().for_each(|queue| sim.declare(queue, false, &[]));
        tangle(&mut sim, &mut random);
        let client = sim.connect();
        QUEUES.into_iter().for_each(|queue| sim.consume(client, queue, None));
        for id in 0..30 {
            let exchange = if id % 10 == 0 { "" } else { random.choice(EXCHANGES).unwrap() };
            let (key, mut headers) = (random.choice(KEYS).unwrap(), some_headers(&mut random));
            let copies = ArrayBuf::from_iter(random.choice(KEYS).map(Value::text));
            match random.u8(..5) {
                0 => headers.push("CC", Value::Array(copies.view())),
                1 => headers.push("BCC", Value::Array(copies.view())),
                2 | 3 => headers.push("x-delay", Value::I64(500)),
                _ => {}
            }
            let properties = Properties { headers: Some(headers.view()), ..Properties::default() };
            let trace =
                inspect::explain(&sim.engine.broker, &sim.engine.owner("/"), exchange, key, &properties.encode())
                    .unwrap();

            sim.send_bytes(client, &publish_frames(to(exchange, key), properties, &body(id, 8)));
            sim.advance(SECOND);
            let reached = BTreeSet::from_iter(sim.deliveries(client).into_iter().map(|delivery| delivery.queue));
            assert_eq!((&trace.queues, trace.is_routed), (&reached, !reached.is_empty()), "{:#?}", trace.steps);
            let ends = trace.steps.iter().filter_map(|step| match step {
                TraceStep::Binding(it) if it.destination_kind == DestinationKind::Queue => Some(it.destination.clone()),
                _ => None,
            });
            assert_eq!(BTreeSet::from_iter(ends), reached, "{:#?}", trace.steps);
            *if trace.is_routed { &mut routed } else { &mut unrouted } += 1;
            delayed += usize::from(trace.steps.iter().any(|step| matches!(step, TraceStep::Delay { .. })));
        }
    }
    assert!(routed > 300 && unrouted > 300 && delayed > 50, "{routed} routed, {unrouted} not, {delayed} delayed");
}

#[test]
fn examination_takes_many_short_turns_and_passes_over_what_is_deleted_meanwhile() {
    let arguments = TableBuf::from_iter(dead_letters_to("gone"));
    let queue = |number| QueueImport {
        name: format!("q{number}"),
        durable: true,
        auto_delete: false,
        arguments: arguments.clone(),
    };
    let queues = (0..10_000).map(|number| InVhost { vhost: "/".into(), item: queue(number) }).collect();
    let (mut broker, _) = model_of(Definitions { queues, ..Default::default() }).unwrap();
    let mut examination = Examination::begin(&broker, &Caller::OWNER, "/").unwrap();
    let who = Caller::OWNER.in_vhost(&broker, "/").unwrap();
    topology::delete_queue(&mut broker, &who, "q0", DeleteConditions::default()).unwrap();
    let mut shares = Vec::new();
    while !examination.is_over() {
        shares.push(examination.advance(&broker).unwrap().len());
    }
    assert_eq!(shares.iter().sum::<usize>(), 9_999);
    assert!(shares.iter().all(|&share| share <= 512), "{shares:?}");
}
