//! Whatever one client sends, the broker stays up, keeps its books and serves the others.

use crate::support::*;
use fastrand::Rng;
use leveret_amqp091::wire::frame::{self, BASIC_CLASS, ContentHeader, Kind};
use leveret_amqp091::wire::method::*;
use leveret_codec::{Properties, TableBuf, Value};

const QUEUES: [&str; 4] = ["q0", "q1", "q2", ""];
const EXCHANGES: [&str; 4] = ["x0", "x1", "", "amq.fanout"];

fn arguments(random: &mut Rng) -> TableBuf {
    let number = Value::I64(random.choice([-1, 0, 0, 1, 2, 2, 300, i64::MAX]).unwrap());
    let choices = [
        QUORUM,
        ("x-message-ttl", number),
        ("x-expires", number),
        ("x-max-length", number),
        ("x-max-priority", number),
        ("x-delivery-limit", number),
        ("x-consumer-timeout", number),
        ("x-priority", number),
        ("x-death", number),
        ("CC", number),
        ("x-single-active-consumer", Value::Bool(true)),
        ("x-overflow", Value::text(random.choice(["reject-publish", "reject-publish-dlx"]).unwrap())),
        ("x-dead-letter-strategy", Value::text("at-least-once")),
        ("x-dead-letter-exchange", Value::text(random.choice(EXCHANGES).unwrap())),
        ("x-dead-letter-exchange", Value::text("amq.fanout")),
        ("alternate-exchange", Value::text(random.choice(EXCHANGES).unwrap())),
    ];
    choices.into_iter().filter(|_| random.u8(..8) == 0).collect()
}

/// Well-formed, with no regard for whether it makes sense.
fn request(random: &mut Rng) -> Vec<u8> {
    let [queue, routing_key, consumer_tag] = [(); 3].map(|()| random.choice(QUEUES).unwrap());
    let [exchange, source] = [(); 2].map(|()| random.choice(EXCHANGES).unwrap());
    let [durable, auto_delete, no_wait, no_ack, multiple, requeue] = [(); 6].map(|()| random.bool());
    let (table, exclusive, delivery_tag) = (arguments(random), random.u8(..8) == 0, random.u64(..3));
    let (ticket, passive, arguments) = (0, false, table.view());
    match random.u8(..40) {
        0..4 => frame_of(QueueDeclare { ticket, queue, passive, durable, exclusive, auto_delete, no_wait, arguments }),
        4..7 => frame_of(QueueBind { ticket, queue, exchange, routing_key, no_wait, arguments }),
        7 => frame_of(QueueUnbind { queue, exchange, routing_key, ..Default::default() }),
        8 => frame_of(QueueDelete { queue, ..Default::default() }),
        9 => frame_of(QueuePurge { queue, ..Default::default() }),
        10 => {
            let kind = random.choice(["direct", "fanout", "topic", "headers", "x-consistent-hash"]).unwrap();
            frame_of(ExchangeDeclare { exchange, kind, durable, auto_delete, arguments, ..Default::default() })
        }
        11 => frame_of(ExchangeBind { destination: exchange, source, routing_key, ..Default::default() }),
        12 => frame_of(ExchangeDelete { exchange, ..Default::default() }),
        13..16 => frame_of(BasicConsume { queue, no_ack, exclusive, arguments, ..Default::default() }),
        16 => {
            let queue = if random.bool() { queue } else { "amq.rabbitmq.reply-to" };
            frame_of(BasicConsume { queue, consumer_tag, no_ack, ..Default::default() })
        }
        17 => frame_of(BasicCancel { consumer_tag, no_wait }),
        18 | 19 => frame_of(BasicGet { ticket, queue, no_ack }),
        20 => frame_of(BasicAck { delivery_tag, multiple }),
        21..24 => frame_of(BasicNack { delivery_tag: 0, multiple: true, requeue }),
        24 => frame_of(BasicRecover { requeue: true }),
        25 => frame_of(BasicQos { prefetch_size: 0, prefetch_count: random.u16(..3), global: exclusive }),
        26 => frame_of(ConfirmSelect { no_wait }),
        27 => frame_of(TxSelect {}),
        28 => [frame_of(TxSelect {}), frame_of(TxCommit {})].concat(),
        29 => frame_of(TxRollback {}),
        _ => {
            let expiration = random.choice([None, None, Some(&b"0"[..]), Some(b"200")]).unwrap();
            let properties = Properties {
                headers: Some(arguments),
                priority: Some(random.u8(..)),
                expiration,
                ..Default::default()
            };
            let publish = BasicPublish { mandatory: requeue, ..to(if multiple { "" } else { exchange }, routing_key) };
            publish_frames(publish, properties, &body(0, random.usize(8..3000)))
        }
    }
}

fn mutate(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..bytes.len().min(200));
    match random.u8(..6) {
        0 | 1 => bytes[at] ^= 1 << random.u8(..8),
        2 => bytes[at] = random.choice([0, 0x7f, 0xff]).unwrap(),
        3 => bytes.truncate(at),
        4 => bytes.insert(at, random.u8(..)),
        _ => {
            let kind = random.choice([Kind::Method, Kind::Header, Kind::Body, Kind::Heartbeat]).unwrap();
            let noise = Vec::from_iter((0..at).map(|_| random.u8(..)));
            frame::write(bytes, kind, random.u16(..3), |out| out.extend(noise));
        }
    }
}

/// Three clients misbehave beside one that publishes in good order. One request in `mutated_one_in` is garbled.
fn misbehave(seed: u64, mutated_one_in: u32) {
    println!("seed {seed}");
    let (mut sim, mut random) = (Sim::with(config(), seed).with_queue("innocent", &[]), Rng::with_seed(seed));
    QUEUES.into_iter().for_each(|queue| sim.audit(queue));
    let (innocent, mut rogues) = (sim.connect_confirming(), [(); 3].map(|()| sim.connect()));
    for step in 0..2000 {
        let rogue = &mut rogues[random.usize(..3)];
        let events = sim.received(*rogue);
        let is_closed = events.iter().any(|event| matches!(event, Event::ConnectionClosed(_)));
        let mut bytes = Vec::new();
        if is_closed || !sim.is_connected(*rogue) || random.u8(..50) == 0 {
            sim.disconnect(*rogue);
            (*rogue, bytes) = (sim.dial(LOOPBACK), handshake(0));
        } else if events.iter().any(|event| matches!(event, Event::ChannelClosed(_))) {
            bytes = [frame_of(ChannelCloseOk {}), frame_of(ChannelOpen::default())].concat();
        }
        bytes.extend(request(&mut random));
        if random.u32(..mutated_one_in) == 0 {
            mutate(&mut bytes, &mut random);
        }
        sim.send_bytes(*rogue, &bytes);
        if step % 10 == 0 {
            sim.publish(innocent, to("", "innocent"), step / 10, 100);
        }
        match random.u8(..10) {
            0 => sim.advance(100 * MILLISECOND),
            1 | 2 => sim.commit(),
            3 | 4 => sim.apply(),
            _ => {}
        }
        sim.turn();
    }
    assert_eq!(sim.events(innocent).last(), Some(&Event::Ack(200)));
    if random.bool() {
        sim.stop();
    }
    sim.lose_power_and_restart();
    assert_eq!(ids(&sim.drain("innocent")), Vec::from_iter(0..200));
}

#[test]
fn senseless_requests_harm_no_other_client() {
    (0..40).for_each(|seed| misbehave(seed, u32::MAX));
}

#[test]
fn garbled_frames_harm_no_other_client() {
    (100..130).for_each(|seed| misbehave(seed, 4));
}

#[test]
fn oversized_body_is_refused_at_its_header() {
    let mut sim = Sim::new();
    let (client, mut bytes) = (sim.connect(), frame_of(to("", "orders")));
    ContentHeader { class: BASIC_CLASS, body_bytes: u64::MAX, properties: &[0, 0] }.write(1, &mut bytes);
    sim.send_bytes(client, &bytes);
    assert_eq!(sim.events(client), [Event::ChannelClosed(406)]);
}

/// The peers are only labels: the simulation has no network.
#[test]
fn guest_logs_in_only_from_loopback() {
    let (welcome, refusal) = (Event::Other("channel.open_ok"), Event::ConnectionClosed(403));
    for (peer, answer) in [
        ("127.0.0.9:1", &welcome),
        ("[::1]:1", &welcome),
        ("[::ffff:127.0.0.1]:1", &welcome),
        ("192.0.2.1:1", &refusal),
        ("[::ffff:192.0.2.1]:1", &refusal),
        ("[2001:db8::1]:1", &refusal),
    ] {
        let mut sim = Sim::new();
        let client = sim.dial(peer);
        sim.send_bytes(client, &handshake(0));
        assert_eq!(sim.events(client).last(), Some(answer), "{peer}");
    }
}
