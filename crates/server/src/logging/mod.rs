//! The log. Whoever logs only leaves a line in a queue, so a slow terminal or a full disk holds up no client.

mod file;
mod format;

use crate::config::{self, LogOutput};
use anyhow::{Context as _, Result};
use file::LogFile;
use format::Line;
use std::io::{self, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{OnceLock, RwLock};
use std::time::{Duration, Instant};
use std::{panic, thread};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// With this many lines waiting, further ones are dropped and counted.
const WAITING_MAX: usize = 8192;
const LINES_PER_WRITE_MAX: usize = 256;
/// A log that is stuck must not keep the process from starting or ending.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static QUEUE: OnceLock<SyncSender<LogRequest>> = OnceLock::new();
static DROPPED: AtomicU64 = AtomicU64::new(0);
/// Set once an operator has chosen a level.
static CHOSEN_FILTER: RwLock<Option<Targets>> = RwLock::new(None);

enum LogRequest {
    /// Boxed, since the queue takes the memory for all its places at the start.
    Write(Box<Line>),
    /// The sender is dropped once all earlier lines are written.
    Flush(mpsc::Sender<()>),
}

struct LogTarget {
    filter: Targets,
    is_json: bool,
    writer: Box<dyn Write + Send>,
}

pub fn start(settings: &config::LogConfig) -> Result<()> {
    let sink = |output: LogOutput, writer| {
        let level = output.level.or(settings.default_level).unwrap_or(LevelFilter::INFO);
        let filter = filter_for(level).with_targets(settings.module_levels.iter().copied());
        LogTarget { filter, is_json: output.is_json, writer }
    };
    let mut sinks = Vec::new();
    if let Some(path) = settings.path() {
        let file = LogFile::open(&path, settings.rotation_bytes, settings.rotation_count);
        sinks.push(sink(settings.file, Box::new(file.with_context(|| format!("cannot log to {}", path.display()))?)));
    }
    let stands_in = settings.wants_other_output && sinks.is_empty();
    if settings.has_console.unwrap_or(sinks.is_empty()) || stands_in {
        let stream: Box<dyn Write + Send> =
            if settings.uses_stdout { Box::new(io::stdout()) } else { Box::new(io::stderr()) };
        sinks.push(sink(settings.console, stream));
    }
    let (queue, requests) = mpsc::sync_channel(WAITING_MAX);
    let filters = sinks.iter().map(|sink| sink.filter.clone()).collect();
    let forwarder = Forwarder { filters, queue: QUEUE.get_or_init(|| queue) };
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(forwarder))?;
    thread::Builder::new().name("log".into()).spawn(move || write_all(&requests, sinks))?;
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        flush();
        report(panic);
    }));
    Ok(())
}

/// Gives every output and every module this level, in place of the configured ones.
pub fn set_level(level: LevelFilter) {
    *CHOSEN_FILTER.write().expect("a panic ends the process") = Some(filter_for(level));
    // `tracing` remembers for each place that logs whether anybody listens.
    tracing::callsite::rebuild_interest_cache();
}

fn filter_for(level: LevelFilter) -> Targets {
    // openraft reports every missed heartbeat as an error. The cluster logs what an operator can act on.
    let openraft = if level >= LevelFilter::DEBUG { LevelFilter::INFO } else { LevelFilter::OFF };
    Targets::new().with_default(level).with_target("openraft", openraft)
}

fn passes(configured: &Targets, module: &str, level: &Level) -> bool {
    CHOSEN_FILTER.read().expect("a panic ends the process").as_ref().unwrap_or(configured).would_enable(module, level)
}

/// Waits until all that was logged is written. Call it before the process ends.
pub fn flush() {
    let (Some(queue), (done, wait)) = (QUEUE.get(), mpsc::channel()) else { return };
    let deadline = Instant::now() + FLUSH_TIMEOUT;
    while queue.try_send(LogRequest::Flush(done.clone())).is_err() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
    drop(done);
    let _ = wait.recv_timeout(deadline.saturating_duration_since(Instant::now()));
}

pub fn dropped_lines() -> u64 {
    DROPPED.load(Relaxed)
}

struct Forwarder {
    filters: Vec<Targets>,
    queue: &'static SyncSender<LogRequest>,
}

impl<S: Subscriber> Layer<S> for Forwarder {
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        self.filters.iter().any(|filter| passes(filter, metadata.target(), metadata.level()))
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        if self.queue.try_send(LogRequest::Write(Line::of(event).into())).is_err() {
            DROPPED.fetch_add(1, Relaxed);
        }
    }
}

fn write_all(requests: &Receiver<LogRequest>, mut sinks: Vec<LogTarget>) {
    let mut reported = 0;
    for first in requests {
        let (mut lines, mut waiters) = (Vec::new(), Vec::new());
        for request in [first].into_iter().chain(requests.try_iter().take(LINES_PER_WRITE_MAX)) {
            match request {
                LogRequest::Write(line) => lines.push(*line),
                LogRequest::Flush(waiter) => waiters.push(waiter),
            }
        }
        let dropped = dropped_lines() - reported;
        let logged = lines.len();
        if dropped > 0 {
            let message = format!("{dropped} lines were dropped, because the log was not taking them");
            lines.push(Line::new(Level::WARN, module_path!(), message));
        }
        let mut lost = None;
        for LogTarget { filter, is_json, writer } in &mut sinks {
            let is_wanted = |line: &&Line| passes(filter, line.module, &line.level);
            let render = |line: &Line| if *is_json { line.json() } else { line.text() };
            // A log that cannot be written, as on a full disk, is no reason to stop.
            if writer.write_all(lines.iter().filter(is_wanted).map(render).collect::<String>().as_bytes()).is_err() {
                lost = lost.max(Some(lines[..logged].iter().filter(is_wanted).count() as u64));
            }
        }
        match lost {
            Some(lost) => drop(DROPPED.fetch_add(lost, Relaxed)),
            None => reported += dropped,
        }
    }
}
