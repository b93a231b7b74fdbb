//! Loads any AMQP 0-9-1 broker on 127.0.0.1 and prints one line of JSON.
//!
//! `load VERB key=value...`; every option and its default is in `Options::parse`.
//! Each body starts with its sequence number and the time it was sent or is due.

mod options;
mod wire;

use options::Options;
use std::collections::VecDeque;
use std::io::{Error, ErrorKind, Result};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use wire::{BODY, Connection, Fields, HEADER, ID_BYTES, METHOD, Template, be64, message_id, scramble};

#[derive(Default)]
struct Progress {
    published: AtomicU64,
    /// Confirmed with no gap before them.
    confirmed: AtomicU64,
    consumed: AtomicU64,
    /// Delivered before they were due.
    early: AtomicU64,
    measuring: AtomicBool,
    stop_publishing: AtomicBool,
    stop_consuming: AtomicBool,
}

fn now_us() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as u64
}

fn declare(options: &Options) -> Result<()> {
    let mut link = Connection::open(options.port)?;
    let none = Fields::default();
    let exchange = |kind: &str| Fields::method(40, 10).u16(0).short(&options.name).short(kind).u8(2);
    match options.exchange.as_str() {
        "default" => Vec::new(),
        "delayed" => {
            link.call(exchange("x-delayed-message").table(&none.clone().text_entry("x-delayed-type", "direct")))?
        }
        "deduplicating" => link.call(exchange("x-message-deduplication").table(&none))?,
        "unbound" => link.call(exchange("direct").table(&none))?,
        kind => link.call(exchange(kind).table(&none))?,
    };
    let arguments = match options.queue_type.as_str() {
        "classic" => none.clone(),
        other => none.clone().text_entry("x-queue-type", other),
    };
    for index in 0..options.queues {
        let queue = options.queue(index);
        link.call(Fields::method(50, 10).u16(0).short(&queue).u8(2).table(&arguments))?;
        let keys = match options.exchange.as_str() {
            "default" | "unbound" => vec![],
            "topic" => (0..250).map(|region| format!("{queue}.region{region}.*.#")).collect(),
            _ => vec![queue.clone()],
        };
        for key in keys {
            link.call(Fields::method(50, 20).u16(0).short(&queue).short(&options.name).short(&key).u8(0).table(&none))?;
        }
    }
    Ok(())
}

fn templates(options: &Options, producer: u64) -> Vec<Template> {
    let queue = options.queue(producer);
    let make = |exchange: &str, key: &str| {
        Template::new(exchange, key, options.size, options.persistent, options.exchange == "delayed", options.ids)
    };
    match options.exchange.as_str() {
        "default" => vec![make("", &queue)],
        "topic" => (0..5000).map(|n| make(&options.name, &format!("{queue}.region{}.order.{n}", n % 250))).collect(),
        _ => vec![make(&options.name, &queue)],
    }
}

/// Publishes until `count` or the stop signal, keeping at most `lead` messages ahead of the consumers.
fn produce(options: &Options, progress: &Progress, producer: u64, count: u64, lead: u64) -> Result<()> {
    let mut link = Connection::open(options.port)?;
    if options.window > 0 {
        link.call(Fields::method(85, 10).u8(0))?;
    }
    let templates = templates(options, producer);
    let (mut sent, mut unconfirmed, started) = (0, VecDeque::new(), Instant::now());
    loop {
        let finished = sent == count || progress.stop_publishing.load(Relaxed);
        if finished && unconfirmed.is_empty() {
            // A round trip (basic.qos), because a broker may discard what it has not read from a closed socket.
            return link.call(Fields::method(60, 10).u32(0).u16(0).u8(0)).map(drop);
        }
        let backlog =
            (progress.published.load(Relaxed) * options.copies()).saturating_sub(progress.consumed.load(Relaxed));
        let mut room = if finished || backlog > lead { 0 } else { count - sent };
        if options.window > 0 {
            room = room.min((options.window - unconfirmed.len()) as u64);
        }
        if options.rate > 0 {
            room = room.min((started.elapsed().as_micros() as u64 * options.rate / 1_000_000).saturating_sub(sent));
        }
        let (now, batch) = (now_us(), room.min(1 + 65_536 / templates[0].bytes.len() as u64));
        for sequence in sent..sent + batch {
            let (template, at) = (&templates[sequence as usize % templates.len()], link.output.len());
            link.output.extend_from_slice(&template.bytes);
            let mut due = now;
            if let Some(delay_at) = template.delay_at {
                let delay = match options.together {
                    true => options.delay.saturating_sub(started.elapsed().as_millis() as u64),
                    false => options.delay + scramble(sequence) % options.delay.max(1),
                };
                link.output[at + delay_at..][..4].copy_from_slice(&(delay as u32).to_be_bytes());
                due += delay * 1000;
            }
            if let Some(id_at) = template.id_at {
                link.output[at + id_at..][..ID_BYTES].copy_from_slice(&message_id(options.first_id + sequence));
            }
            link.output[at + template.body_at..][..8].copy_from_slice(&sequence.to_be_bytes());
            link.output[at + template.body_at + 8..][..8].copy_from_slice(&due.to_be_bytes());
        }
        sent += batch;
        progress.published.fetch_add(batch, Relaxed);
        link.flush()?;
        if options.window > 0 {
            unconfirmed.resize(unconfirmed.len() + batch as usize, false);
        }
        if batch == 0 && unconfirmed.is_empty() {
            thread::sleep(Duration::from_micros(200));
        } else if batch == 0 {
            progress.confirmed.fetch_add(await_confirms(&mut link, &mut unconfirmed, sent)?, Relaxed);
        }
    }
}

/// Reads confirms once, and returns how many left the front of `unconfirmed`.
fn await_confirms(link: &mut Connection, unconfirmed: &mut VecDeque<bool>, sent: u64) -> Result<u64> {
    link.exchange()?;
    let first = sent + 1 - unconfirmed.len() as u64;
    while let Some(frame) = link.frame()? {
        match frame {
            (METHOD, [0, 60, 0, 80, tag @ .., multiple]) => {
                let Some(last) = be64(tag).checked_sub(first) else { continue };
                let from = if *multiple == 1 { 0 } else { last };
                unconfirmed.range_mut(from as usize..=last as usize).for_each(|done| *done = true);
            }
            (METHOD, [0, 60, 0, 120, ..]) => return Err(Error::other("the broker nacked a publish")),
            _ => {}
        }
    }
    let done = unconfirmed.iter().take_while(|done| **done).count();
    unconfirmed.drain(..done);
    Ok(done as u64)
}

/// Consumes one queue until the stop signal, handing over each message's sequence number and age.
fn consume(options: &Options, progress: &Progress, queue: u64, mut seen: impl FnMut(u64, u64)) -> Result<()> {
    let mut link = Connection::open(options.port)?;
    link.call(Fields::method(60, 10).u32(0).u16(options.prefetch).u8(0))?;
    let no_ack = if options.prefetch == 0 { 2 } else { 0 };
    link.call(Fields::method(60, 20).u16(0).short(&options.queue(queue)).short("c").u8(no_ack).u32(0))?;
    link.set_patience(Duration::from_millis(100))?;
    let (mut tag, mut missing) = (0, 0);
    while !progress.stop_consuming.load(Relaxed) {
        let (now, mut count) = (now_us(), 0);
        while let Some((kind, payload)) = link.frame()? {
            match (kind, payload) {
                (METHOD, [0, 60, 0, 60, 1, b'c', rest @ ..]) => tag = be64(rest),
                (HEADER, _) if be64(&payload[4..]) as usize != options.size => {
                    return Err(Error::other("a body changed size"));
                }
                (HEADER, _) => missing = options.size,
                (BODY, _) => {
                    if missing == options.size {
                        let due = be64(&payload[8..]);
                        if now < due {
                            progress.early.fetch_add(1, Relaxed);
                        }
                        seen(be64(payload), now.saturating_sub(due));
                    }
                    missing -= payload.len();
                    if missing == 0 {
                        count += 1;
                        if options.prefetch > 0 {
                            link.ack(tag);
                        }
                    }
                }
                _ => {}
            }
        }
        progress.consumed.fetch_add(count, Relaxed);
        match link.exchange() {
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// Waits until `is_done` holds for the number consumed, or none has come for `patience`; returns when the last one came.
fn await_consumed(progress: &Progress, is_done: impl Fn(u64) -> bool, patience: Duration) -> Instant {
    let (mut count, mut changed) = (0, Instant::now());
    while !is_done(count) && changed.elapsed() < patience {
        thread::sleep(Duration::from_millis(5));
        if progress.consumed.load(Relaxed) != count {
            (count, changed) = (progress.consumed.load(Relaxed), Instant::now());
        }
    }
    progress.stop_consuming.store(true, Relaxed);
    changed
}

/// Producers and one consumer per queue together. Fails unless every message arrives exactly once.
fn flow(options: &Options) -> Result<String> {
    declare(options)?;
    let progress = &Progress::default();
    let lead = if options.delay > 0 { u64::MAX } else { (50_000_000 / options.size as u64).min(50_000) };
    thread::scope(|scope| {
        let consumer = |queue| {
            scope.spawn(move || {
                let mut ages = Vec::new();
                consume(options, progress, queue, |_, age| {
                    if options.rate > 0 && progress.measuring.load(Relaxed) {
                        ages.push(age);
                    }
                })
                .map(|()| ages)
            })
        };
        let consumers: Vec<_> = (0..options.queues).map(consumer).collect();
        thread::sleep(Duration::from_millis(300));
        let count = if options.total > 0 { options.total } else { u64::MAX };
        let producer = |index| scope.spawn(move || produce(options, progress, index, count, lead));
        let producers: Vec<_> = (0..options.producers).map(producer).collect();
        thread::sleep(Duration::from_secs(1));

        progress.measuring.store(true, Relaxed);
        let (before, cpu, started) = (progress.consumed.load(Relaxed), options.broker_cpu_us(), Instant::now());
        thread::sleep(Duration::from_secs(if options.total > 0 { 0 } else { options.seconds }));
        while options.total > 0 && !producers.iter().all(|producer| producer.is_finished()) {
            thread::sleep(Duration::from_millis(10));
        }
        let moved = (progress.consumed.load(Relaxed) - before) as f64;
        let (rate, cpu) = (moved / started.elapsed().as_secs_f64(), (options.broker_cpu_us() - cpu) / moved.max(1.0));

        progress.stop_publishing.store(true, Relaxed);
        let produced: Result<Vec<()>> = producers.into_iter().map(|thread| thread.join().unwrap()).collect();
        let expected = progress.published.load(Relaxed) * options.copies();
        await_consumed(progress, |count| count >= expected, Duration::from_millis(10_000 + 2 * options.delay));
        let ages: Result<Vec<_>> = consumers.into_iter().map(|thread| thread.join().unwrap()).collect();
        let mut ages = produced.and(ages)?.concat();
        let consumed = progress.consumed.load(Relaxed);
        if consumed != expected {
            return Err(Error::other(format!("{expected} deliveries were due and {consumed} came")));
        }
        ages.sort_unstable();
        let percentile = |p: usize| ages.get(ages.len() * p / 100).copied().unwrap_or(0);
        let (p50, p99, early) = (percentile(50), percentile(99), progress.early.load(Relaxed));
        let max = ages.last().unwrap_or(&0);
        Ok(format!(
            r#""rate":{rate:.0},"cpu_us":{cpu:.3},"p50_us":{p50},"p99_us":{p99},"max_us":{max},"early":{early}"#
        ))
    })
}

/// Publishes `count` messages. If the broker dies meanwhile, still reports how many it had confirmed.
fn fill(options: &Options) -> Result<String> {
    declare(options)?;
    let (progress, started) = (Progress::default(), Instant::now());
    if let Err(error) = produce(options, &progress, 0, options.count, u64::MAX) {
        eprintln!("load: cut short: {error}");
    }
    let confirmed = progress.confirmed.into_inner();
    Ok(format!(r#""confirmed":{confirmed},"rate":{:.0}"#, confirmed as f64 / started.elapsed().as_secs_f64()))
}

/// Consumes what `fill` left, and counts the sequence numbers below `count` that never came.
fn drain(options: &Options) -> Result<String> {
    let (progress, started) = (&Progress::default(), Instant::now());
    let mut arrived = vec![false; options.count as usize];
    // Messages that were stored but never confirmed may fall due before some that were, and must not end the wait.
    let others = &AtomicU64::new(0);
    let ended = thread::scope(|scope| {
        let mark = |sequence: u64, _| match arrived.get_mut(sequence as usize) {
            Some(slot @ false) => *slot = true,
            _ => _ = others.fetch_add(1, Relaxed),
        };
        let consumer = scope.spawn(move || consume(options, progress, 0, mark));
        let is_done = |count| count >= options.count + others.load(Relaxed);
        let ended = await_consumed(progress, is_done, Duration::from_secs(options.seconds));
        consumer.join().unwrap().map(|()| ended)
    })?;
    let lost = arrived.iter().filter(|arrived| !**arrived).count();
    let rate = progress.consumed.load(Relaxed) as f64 / (ended - started).as_secs_f64();
    Ok(format!(r#""lost":{lost},"rate":{rate:.0}"#))
}

/// Cancels 2,000 of the `count` messages that `fill` delayed, awaiting each confirm. Fails if one was not pending.
fn cancel(options: &Options) -> Result<String> {
    const CANCELS: u64 = 2000;
    let mut link = Connection::open(options.port)?;
    link.call(Fields::method(85, 10).u8(0))?;
    let started = Instant::now();
    for index in 0..CANCELS {
        // A stride with no factor in common with their number visits them all, far apart.
        let id = message_id(index * 1237 % CANCELS * (options.count / CANCELS));
        let headers = Fields::default().short("x-delay-cancel").u8(b'S').long(&id);
        if be64(&link.publish_headers(&options.name, &headers)?) != index + 1 {
            return Err(Error::other("a cancel found nothing"));
        }
    }
    Ok(format!(r#""mean_us":{:.0}"#, started.elapsed().as_micros() as f64 / CANCELS as f64))
}

fn resident_kb(options: &Options) -> Result<u64> {
    let of = |pid| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
        let line = status.lines().find(|line| line.starts_with("VmRSS")).unwrap();
        Ok(line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap())
    };
    options.pids.iter().map(of).sum()
}

/// Holds `count` connections, each with a channel, and reports the broker's memory for one.
fn idle(options: &Options) -> Result<String> {
    let before = resident_kb(options)?;
    let links: Vec<_> = (0..options.count).map(|_| Connection::open(options.port)).collect::<Result<_>>()?;
    thread::sleep(Duration::from_secs(2));
    Ok(format!(r#""kb_each":{:.1}"#, resident_kb(options)?.saturating_sub(before) as f64 / links.len() as f64))
}

/// Declares `queues` durable queues one after another.
fn topology(options: &Options) -> Result<String> {
    let (before, started) = (resident_kb(options)?, Instant::now());
    declare(options)?;
    let (count, grown) = (options.queues as f64, resident_kb(options)?.saturating_sub(before) as f64);
    Ok(format!(r#""rate":{:.0},"kb_each":{:.1}"#, count / started.elapsed().as_secs_f64(), grown / count))
}

fn main() {
    let mut words = std::env::args().skip(1);
    let (verb, options) = (words.next().unwrap_or_default(), Options::parse(words));
    let outcome = match verb.as_str() {
        "flow" => flow(&options),
        "fill" => fill(&options),
        "drain" => drain(&options),
        "cancel" => cancel(&options),
        "idle" => idle(&options),
        "topology" => topology(&options),
        _ => Err(Error::other("usage: load flow|fill|drain|cancel|idle|topology key=value...")),
    };
    match outcome {
        Ok(fields) => println!("{{{fields}}}"),
        Err(error) => {
            eprintln!("load: {error}");
            std::process::exit(1);
        }
    }
}
