//! Going through some of a queue's messages, one page in each turn of the engine.

use crate::http::{Deed, OBJECTS_PER_TURN, Refusable, Requester, Result};
use leveret_broker::jobs::{self, Action, Held, ScanRequest, Scanned, WIDE_PAGE_BYTES};
use leveret_broker::{Alarm, Broker, QueueKey, inspect};
use leveret_store::{Key, KeyKind, Selection, Seq};
use std::task::Poll;
use std::time::{Duration, Instant};

/// About how many bytes of messages the engine deals with in one turn.
pub const PAGE_BYTES: u64 = 128 << 10;
/// A burst of large messages raises a memory alarm for less than this, and must not end a long move.
const ALARM_PATIENCE: Duration = Duration::from_secs(3);

/// Some of the messages of one queue, which may be an internal one.
#[derive(Clone)]
pub struct Scan {
    pub queue: QueueKey,
    pub selection: Selection,
}

/// Where a message is, and its size. A list keeps thousands of these in place of messages, whose headers alone may have
/// 100 kB.
#[derive(Clone, Copy)]
pub struct Locator {
    pub queue: QueueKey,
    pub seq: Seq,
    pub bytes: u64,
}

impl Locator {
    /// `held` may have been read without its body.
    pub fn of(held: &Held) -> Self {
        let stored = &held.stored;
        Self { queue: held.queue, seq: stored.seq, bytes: stored.message.footprint() + u64::from(stored.body_bytes) }
    }
}

/// Checks `to_queue` before any work. A scan checks it too, but with nothing selected there is no scan.
pub async fn check_destination(requester: &Requester, vhost: &str, to_queue: Option<&String>) -> Result<()> {
    let Some(name) = to_queue.cloned() else { return Ok(()) };
    requester.read_in(vhost.into(), move |broker, who| jobs::check_destination(broker, who, &name)).await
}

/// The scans that cover all that these queues hold.
pub async fn everything(requester: &Requester, queues: &[QueueKey]) -> Result<Vec<Scan>> {
    let mut scans = Vec::new();
    for some in queues.chunks(OBJECTS_PER_TURN) {
        let found = requester.app.load(some, |engine, queue| {
            let selections = inspect::everything(&engine.broker, queue, WIDE_PAGE_BYTES);
            Some(Vec::from_iter(selections.into_iter().map(|selection| Scan { queue, selection })))
        });
        scans.extend(found.await?.into_iter().flatten());
    }
    Ok(scans)
}

pub fn by_key(kind: KeyKind, id: String) -> Selection {
    Selection::Keyed { key: Key { kind, bytes: id.into_bytes().into() }, from: 0, bytes: PAGE_BYTES, is_routine: false }
}

/// The scans that reach just these messages, in this order. Each has about one page.
pub fn scans_for<'a>(messages: impl IntoIterator<Item = &'a Locator>) -> Vec<Scan> {
    scans_of_size(messages, PAGE_BYTES)
}

pub fn scans_of_size<'a>(messages: impl IntoIterator<Item = &'a Locator>, page_bytes: u64) -> Vec<Scan> {
    let (mut scans, mut bytes) = (Vec::<Scan>::new(), 0);
    for Locator { queue, seq, bytes: own_bytes } in messages {
        match scans.last_mut() {
            Some(Scan { queue: same, selection: Selection::Each(seqs) }) if same == queue && bytes < page_bytes => {
                seqs.push(*seq);
            }
            _ => {
                scans.push(Scan { queue: *queue, selection: Selection::Each(vec![*seq]) });
                bytes = 0;
            }
        }
        bytes += own_bytes;
    }
    scans
}

/// Applies `action` to the first page of a scan. The caller must let go of any bodies before it waits again.
pub async fn scan_page(requester: &Requester, scan: Scan, action: Action) -> Result<Refusable<Scanned>> {
    scan_audited(requester, scan, action, None).await
}

/// The engine's thread enters `deed` if a message was taken, so a client that hangs up cannot stay out of the audit.
pub(super) async fn scan_audited(
    requester: &Requester,
    Scan { queue, selection }: Scan,
    action: Action,
    deed: Option<Deed>,
) -> Result<Refusable<Scanned>> {
    requester.work.check_not_stopped()?;
    let has_bodies = action == Action::Look { with_bodies: true };
    let _place = if has_bodies { Some(requester.app.bulk.admit_page().await) } else { None };
    let (caller, request) = (requester.caller.clone(), ScanRequest { queue, selection, action });
    let audit = deed.map(|deed| (deed, caller.clone()));
    let (is_move, asked_at, mut request) = (request.action.is_move(), Instant::now(), Some(request));
    let begin = move |broker: &mut Broker| {
        if is_move && broker.alarm() == Some(Alarm::Memory) && asked_at.elapsed() < ALARM_PATIENCE {
            return Poll::Pending;
        }
        Poll::Ready(jobs::begin_scan(broker, &caller, request.take().expect("it is begun once")))
    };
    let poll = move |broker: &mut Broker, key| {
        let outcome = jobs::poll_scan(broker, key);
        if let (Poll::Ready(Ok(Scanned { done: 1.., dry_run: None, .. })), Some((deed, caller))) = (&outcome, &audit) {
            deed.enter(broker, caller);
        }
        outcome
    };
    let outcome = requester.app.run_when(begin, poll).await?;
    Ok(outcome.inspect(|Scanned { held, done, dry_run, .. }| match dry_run {
        Some(_) => requester.work.count(*done, 0),
        None => requester.work.count(held.len() as u64, *done),
    }))
}
