//! Loads any AMQP 0-9-1 or 1.0 broker on 127.0.0.1 and prints one line of JSON.
//!
//! `load VERB key=value...`; every option and its default is in `Options::parse`.
//! Each body starts with its sequence number and the time it was sent or is due.

mod amqp10;
mod options;
mod publish;
mod socket;
mod usage;
mod wire;

use options::Options;
use publish::{produce, produce_in_turns};
use std::io::{Error, ErrorKind, Result};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use usage::{CpuMeter, resident_kb};
use wire::{BODY, Fields, HEADER, METHOD, be64, message_id};

/// A stream keeps this much, so that a fast broker does not fill the disk.
const STREAM_BYTES: u64 = 2_000_000_000;

#[derive(Default)]
struct Progress {
    published: AtomicU64,
    /// Confirmed with no gap before them.
    confirmed: AtomicU64,
    consumed: AtomicU64,
    /// Delivered before they were due.
    early: AtomicU64,
    /// The longest that a producer waited for its next confirm.
    longest_wait_us: AtomicU64,
    /// Threads that have made all their subscriptions or connections.
    ready: AtomicU64,
    measuring: AtomicBool,
    stop_publishing: AtomicBool,
    stop_consuming: AtomicBool,
}

fn now_us() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as u64
}

fn declare(options: &Options) -> Result<()> {
    let mut link = options.connect()?;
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
        "stream" => none.clone().text_entry("x-queue-type", "stream").number_entry("x-max-length-bytes", STREAM_BYTES),
        other => none.clone().text_entry("x-queue-type", other),
    };
    let arguments =
        if options.order_by.is_empty() { arguments } else { arguments.text_entry("x-order-by", &options.order_by) };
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

/// Consumes its share of the queues until the stop signal, handing over each message's sequence number and age.
fn consume(options: &Options, progress: &Progress, consumer: u64, seen: impl FnMut(u64, u64)) -> Result<()> {
    match options.amqp10 {
        true => amqp10::consume(options, progress, consumer, seen),
        false => consume_from(options, progress, consumer, 0, seen),
    }
}

/// Only a stream heeds `offset`.
fn consume_from(
    options: &Options,
    progress: &Progress,
    consumer: u64,
    offset: u64,
    mut seen: impl FnMut(u64, u64),
) -> Result<()> {
    let arguments = match options.queue_type.as_str() {
        "stream" => Fields::default().number_entry("x-stream-offset", offset),
        _ => Fields::default(),
    };
    let mut link = options.connect()?;
    link.call(Fields::method(60, 10).u32(0).u16(options.prefetch).u8(0))?;
    let no_ack = if options.prefetch == 0 { 2 } else { 0 };
    for (tag, queue) in (consumer..options.queues).step_by(options.consumers as usize).enumerate() {
        let method = Fields::method(60, 20).u16(0).short(&options.queue(queue)).short(&tag.to_string());
        link.call(method.u8(no_ack).table(&arguments))?;
    }
    progress.ready.fetch_add(1, Relaxed);
    link.set_patience(Duration::from_millis(100))?;
    let (mut tag, mut missing) = (0, 0);
    while !progress.stop_consuming.load(Relaxed) {
        let (now, mut count) = (now_us(), 0);
        while let Some((kind, payload)) = link.frame()? {
            match (kind, payload) {
                (METHOD, [0, 60, 0, 60, length, rest @ ..]) => tag = be64(&rest[*length as usize..]),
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

/// Waits until each of these threads is ready, or one has failed. Then clears the count, which they may wait for.
fn await_ready<T>(progress: &Progress, threads: &[ScopedJoinHandle<T>]) {
    while progress.ready.load(Relaxed) < threads.len() as u64 && !threads.iter().any(|thread| thread.is_finished()) {
        thread::sleep(Duration::from_millis(5));
    }
    progress.ready.store(0, Relaxed);
}

fn expect_consumed(progress: &Progress, expected: u64) -> Result<()> {
    match progress.consumed.load(Relaxed) {
        consumed if consumed == expected => Ok(()),
        consumed => Err(Error::other(format!("{expected} deliveries were due and {consumed} came"))),
    }
}

/// Producers and consumers together. Fails unless every message arrives exactly once.
fn flow(options: &Options) -> Result<String> {
    declare(options)?;
    let (progress, slow_progress) = (&Progress::default(), &Progress::default());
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
        let fast = options.consumers - u64::from(options.slow > 0);
        let consumers: Vec<_> = (0..options.readers).flat_map(|_| 0..fast).map(consumer).collect();
        let dawdle = |_, _| {
            if !progress.stop_publishing.load(Relaxed) {
                thread::sleep(Duration::from_micros(1_000_000 / options.slow));
            }
        };
        let slow = (options.slow > 0).then(|| scope.spawn(move || consume(options, slow_progress, fast, dawdle)));
        await_ready(progress, &consumers);
        thread::sleep(Duration::from_millis(300));
        let count = if options.total > 0 { options.total } else { u64::MAX };
        let producer = |index| {
            scope.spawn(move || match options.links {
                0 if options.amqp10 => amqp10::produce(options, progress, index, count, lead),
                0 => produce(options, progress, index, count, lead),
                _ => produce_in_turns(options, progress, index, lead),
            })
        };
        let producers: Vec<_> = (0..options.producers).map(producer).collect();
        if options.links > 0 {
            await_ready(progress, &producers);
        }
        thread::sleep(Duration::from_secs(1));

        progress.measuring.store(true, Relaxed);
        let (before, cpu, started) = (progress.consumed.load(Relaxed), CpuMeter::start(&options.pids), Instant::now());
        thread::sleep(Duration::from_secs(if options.total > 0 { 0 } else { options.seconds }));
        while options.total > 0 && !producers.iter().all(|producer| producer.is_finished()) {
            thread::sleep(Duration::from_millis(10));
        }
        let moved = progress.consumed.load(Relaxed) - before;
        let (rate, cpu) = (moved as f64 / started.elapsed().as_secs_f64(), cpu.fields(moved));

        progress.stop_publishing.store(true, Relaxed);
        let produced: Result<Vec<()>> = producers.into_iter().map(|thread| thread.join().unwrap()).collect();
        let expected = progress.published.load(Relaxed) * options.copies();
        await_consumed(progress, |count| count >= expected, Duration::from_millis(10_000 + 2 * options.delay));
        if let Some(slow) = slow {
            let published = progress.published.load(Relaxed);
            await_consumed(slow_progress, |count| count >= published, Duration::from_secs(10));
            slow.join().unwrap().and(expect_consumed(slow_progress, published))?;
        }
        let ages: Result<Vec<_>> = consumers.into_iter().map(|thread| thread.join().unwrap()).collect();
        let mut ages = produced.and(ages)?.concat();
        expect_consumed(progress, expected)?;
        ages.sort_unstable();
        let percentile = |p: usize| ages.get(ages.len() * p / 100).copied().unwrap_or(0);
        let (p50, p99, early) = (percentile(50), percentile(99), progress.early.load(Relaxed));
        let max = ages.last().unwrap_or(&0);
        Ok(format!(r#""rate":{rate:.0},{cpu},"p50_us":{p50},"p99_us":{p99},"max_us":{max},"early":{early}"#))
    })
}

/// Publishes `count` messages. If the broker dies meanwhile, still reports how many it had confirmed.
fn fill(options: &Options) -> Result<String> {
    declare(options)?;
    let (progress, cpu, started) = (Progress::default(), CpuMeter::start(&options.pids), Instant::now());
    if let Err(error) = produce(options, &progress, 0, options.count, u64::MAX) {
        eprintln!("load: cut short: {error}");
    }
    let confirmed = progress.confirmed.into_inner();
    let rate = confirmed as f64 / started.elapsed().as_secs_f64();
    Ok(format!(r#""confirmed":{confirmed},"rate":{rate:.0},{}"#, cpu.fields(confirmed)))
}

/// Consumes what `fill` left, and counts the sequence numbers below `count` that never came.
fn drain(options: &Options) -> Result<String> {
    let (progress, cpu, started) = (&Progress::default(), CpuMeter::start(&options.pids), Instant::now());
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
    Ok(format!(r#""lost":{lost},"rate":{rate:.0},{}"#, cpu.fields(options.count)))
}

/// Consumes what `fill` left while a producer adds to it, from `first_id` on. Fails unless all of both come in order.
fn catch_up(options: &Options) -> Result<String> {
    let (progress, cpu, started) = (&Progress::default(), CpuMeter::start(&options.pids), Instant::now());
    let (mut next, mut misplaced, mut figures) = (0, 0, String::new());
    let expected = || options.first_id + progress.published.load(Relaxed);
    let check = |sequence, _| {
        misplaced += u64::from(sequence != next);
        next += 1;
        if next == options.first_id {
            progress.stop_publishing.store(true, Relaxed);
            let seconds = started.elapsed().as_secs_f64();
            let (rate, publish_rate) = (next as f64 / seconds, progress.confirmed.load(Relaxed) as f64 / seconds);
            figures = format!(r#""rate":{rate:.0},"publish_rate":{publish_rate:.0},{}"#, cpu.fields(next));
        }
    };
    thread::scope(|scope| {
        let consumer = scope.spawn(|| consume(options, progress, 0, check));
        let producer = scope.spawn(|| produce(options, progress, 0, u64::MAX, u64::MAX));
        await_consumed(progress, |count| producer.is_finished() && count >= expected(), Duration::from_secs(20));
        progress.stop_publishing.store(true, Relaxed);
        producer.join().unwrap().and(consumer.join().unwrap())
    })?;
    expect_consumed(progress, expected())?;
    if misplaced > 0 {
        return Err(Error::other(format!("{misplaced} messages came out of order")));
    }
    Ok(format!(r#"{figures},"max_confirm_us":{}"#, progress.longest_wait_us.load(Relaxed)))
}

/// Adds to a stream that has had `first_id` messages, while its readers go through the last `count` of those, each
/// from a place of its own. They stay a quarter of `count` behind its end. Reports the rate of confirms, and by how many
/// messages the foremost reader lagged at last.
fn lag(options: &Options) -> Result<String> {
    let (progress, foremost) = (&Progress::default(), &AtomicU64::new(0));
    thread::scope(|scope| {
        let reader = |index: u64| {
            let offset = options.first_id - options.count + index * options.count / (2 * options.readers);
            let (started, mut count) = (Instant::now(), 0u64);
            let pace = move |sequence, _| {
                count += 1;
                if count % 64 == 0 {
                    foremost.fetch_max(sequence, Relaxed);
                    let due = Duration::from_micros((count * 1_000_000).checked_div(options.read_rate).unwrap_or(0));
                    thread::sleep(due.saturating_sub(started.elapsed()));
                    while sequence + options.count / 4 > options.first_id + progress.confirmed.load(Relaxed)
                        && !progress.stop_consuming.load(Relaxed)
                    {
                        thread::sleep(Duration::from_millis(1));
                    }
                }
            };
            scope.spawn(move || consume_from(options, progress, 0, offset, pace))
        };
        let readers: Vec<_> = (0..options.readers).map(reader).collect();
        await_ready(progress, &readers);
        let producer = scope.spawn(|| produce(options, progress, 0, u64::MAX, u64::MAX));
        thread::sleep(Duration::from_secs(1));

        let counts = || [&progress.confirmed, &progress.consumed].map(|count| count.load(Relaxed));
        let (before, started) = (counts(), Instant::now());
        thread::sleep(Duration::from_secs(options.seconds));
        let (after, seconds) = (counts(), started.elapsed().as_secs_f64());
        let [rate, read_rate] = [0, 1].map(|which| (after[which] - before[which]) as f64 / seconds);
        let lag = (options.first_id + after[0]).saturating_sub(foremost.load(Relaxed));

        progress.stop_publishing.store(true, Relaxed);
        progress.stop_consuming.store(true, Relaxed);
        readers.into_iter().chain([producer]).try_for_each(|thread| thread.join().unwrap())?;
        let confirmed = progress.confirmed.load(Relaxed);
        Ok(format!(r#""rate":{rate:.0},"read_rate":{read_rate:.0},"lag":{lag},"confirmed":{confirmed}"#))
    })
}

/// Cancels 2,000 of the `count` messages that `fill` delayed, awaiting each confirm. Fails if one was not pending.
fn cancel(options: &Options) -> Result<String> {
    const CANCELS: u64 = 2000;
    let mut link = options.connect()?;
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

/// Holds `count` connections, each with a channel, and reports the broker's memory for one.
fn idle(options: &Options) -> Result<String> {
    let before = resident_kb(options)?;
    let links: Vec<_> = (0..options.count).map(|_| options.connect()).collect::<Result<_>>()?;
    thread::sleep(Duration::from_secs(2));
    Ok(format!(r#""kb_each":{:.1}"#, resident_kb(options)?.saturating_sub(before) as f64 / links.len() as f64))
}

/// Declares `queues` durable queues one after another.
fn topology(options: &Options) -> Result<String> {
    let (before, cpu, started) = (resident_kb(options)?, CpuMeter::start(&options.pids), Instant::now());
    declare(options)?;
    let (count, grown) = (options.queues as f64, resident_kb(options)?.saturating_sub(before) as f64);
    let rate = count / started.elapsed().as_secs_f64();
    Ok(format!(r#""rate":{rate:.0},"kb_each":{:.1},{}"#, grown / count, cpu.fields(options.queues)))
}

fn main() {
    let mut words = std::env::args().skip(1);
    let (verb, options) = (words.next().unwrap_or_default(), Options::parse(words));
    let outcome = match verb.as_str() {
        "flow" => flow(&options),
        _ if options.amqp10 => Err(Error::other("amqp10=1 is only for flow")),
        "fill" => fill(&options),
        "drain" => drain(&options),
        "catch-up" => catch_up(&options),
        "lag" => lag(&options),
        "cancel" => cancel(&options),
        "idle" => idle(&options),
        "topology" => topology(&options),
        _ => Err(Error::other("usage: load flow|fill|drain|catch-up|lag|cancel|idle|topology key=value...")),
    };
    match outcome {
        Ok(fields) => println!("{{{fields}}}"),
        Err(error) => {
            eprintln!("load: {error}");
            std::process::exit(1);
        }
    }
}
