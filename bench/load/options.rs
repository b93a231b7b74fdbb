//! What to do, from `key=value` words.

use std::collections::HashMap;

pub struct Options {
    pub port: u16,
    /// The broker's processes, for their CPU time and memory.
    pub pids: Vec<u64>,
    /// The prefix of every queue and exchange name.
    pub name: String,
    pub queue_type: String,
    /// `default`, `fanout`, `topic`, `delayed`, `deduplicating`, or `unbound`, which routes nothing.
    pub exchange: String,
    pub queues: u64,
    pub producers: u64,
    pub size: usize,
    pub persistent: bool,
    /// Unconfirmed publishes allowed per producer; 0 turns confirms off.
    pub window: usize,
    /// Unacknowledged deliveries allowed per consumer, each acked singly; 0 means auto-ack.
    pub prefetch: u16,
    /// Publishes a second per producer; 0 means as fast as possible.
    pub rate: u64,
    /// Delays are spread evenly from `delay` to twice that, in milliseconds.
    pub delay: u64,
    /// Every message falls due `delay` after the start instead.
    pub together: bool,
    /// Each message has an id, made from `first_id` plus its sequence number.
    pub ids: bool,
    pub first_id: u64,
    /// A flow ends after this many messages from each producer, and not after `seconds`. 0 leaves it to those.
    pub total: u64,
    pub seconds: u64,
    pub count: u64,
}

impl Options {
    pub fn parse(words: impl Iterator<Item = String>) -> Self {
        let pair = |word: String| word.split_once('=').map(|(k, v)| (k.to_owned(), v.to_owned()));
        let mut given: HashMap<_, _> = words.map(|word| pair(word).expect("key=value")).collect();
        let mut text = |key: &str, default: &str| given.remove(key).unwrap_or(default.into());
        let (name, queue_type) = (text("name", "load"), text("type", "classic"));
        let exchange = text("exchange", "default");
        let pids = text("pid", "0").split(',').map(|pid| pid.parse().expect("pid")).collect();
        let mut number = |key: &str, default: u64| text(key, &default.to_string()).parse::<u64>().expect(key);
        let options = Self {
            port: number("port", 5672) as u16,
            queues: number("queues", 1),
            producers: number("producers", 1),
            size: number("size", 16).max(16) as usize,
            persistent: number("persistent", 1) == 1,
            window: number("window", 1000) as usize,
            prefetch: number("prefetch", 1000) as u16,
            rate: number("rate", 0),
            delay: number("delay", 0),
            together: number("together", 0) == 1,
            ids: number("ids", 0) == 1,
            first_id: number("first_id", 0),
            total: number("total", 0),
            seconds: number("seconds", 5).min(600),
            count: number("count", 1_000_000),
            pids,
            name,
            queue_type,
            exchange,
        };
        assert!(given.is_empty(), "unknown options: {given:?}");
        options
    }

    pub fn queue(&self, index: u64) -> String {
        format!("{}.{}", self.name, index % self.queues)
    }

    pub fn copies(&self) -> u64 {
        if self.exchange == "fanout" { self.queues } else { 1 }
    }

    pub fn broker_cpu_us(&self) -> f64 {
        let cpu_us = |pid| {
            let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
            let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
            fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap() * 10_000.0).sum::<f64>()
        };
        self.pids.iter().map(cpu_us).sum()
    }
}
