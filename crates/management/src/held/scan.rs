//! Going through some of a queue's messages, one page in each turn of the engine.

use crate::http::{Deed, Error, Refusable, Requester, Result};
use leveret_broker::jobs::{self, Action, DryRun, Held, Obstacle, ScanRequest, Scanned};
use leveret_broker::{Broker, QueueKey};
use leveret_store::{Key, KeyKind, Selection, Seq};
use std::task::Poll;

/// About how many bytes of messages the engine deals with in one turn.
pub const PAGE_BYTES: u64 = 128 << 10;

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

/// One action on the messages of several scans.
pub struct BulkWork {
    /// How many messages were taken.
    pub done: u64,
    /// How many were tried, and had to stay.
    pub left: u64,
    /// What a dry run has pretended so far.
    dry_run: DryRun,
    /// What has ended a rewind.
    pub obstacle: Option<Obstacle>,
    /// For the audit, until the first message is taken.
    deed: Option<Deed>,
}

/// Checks `to_queue` before any work. A scan checks it too, but with nothing selected there is no scan.
pub async fn check_destination(requester: &Requester, vhost: &str, to_queue: Option<&String>) -> Result<()> {
    let Some(name) = to_queue.cloned() else { return Ok(()) };
    requester.read_in(vhost.into(), move |broker, who| jobs::check_destination(broker, who, &name)).await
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

/// Applies `action` to the first page of a scan.
pub async fn scan_page(requester: &Requester, scan: Scan, action: Action) -> Result<Refusable<Scanned>> {
    scan_audited(requester, scan, action, None).await
}

/// The engine's thread enters `deed` if a message was taken, so a client that hangs up cannot stay out of the audit.
async fn scan_audited(
    requester: &Requester,
    Scan { queue, selection }: Scan,
    action: Action,
    deed: Option<Deed>,
) -> Result<Refusable<Scanned>> {
    let (caller, request) = (requester.caller.clone(), ScanRequest { queue, selection, action });
    let audit = deed.map(|deed| (deed, caller.clone()));
    let begin = move |broker: &mut Broker| jobs::begin_scan(broker, &caller, request.clone());
    let poll = move |broker: &mut Broker, key| {
        let outcome = jobs::poll_scan(broker, key);
        if let (Poll::Ready(Ok(Scanned { done: 1.., dry_run: None, .. })), Some((deed, caller))) = (&outcome, &audit) {
            deed.enter(broker, caller);
        }
        outcome
    };
    requester.app.run_to_end(begin, poll).await
}

impl BulkWork {
    pub fn new(deed: Deed) -> Self {
        Self { done: 0, left: 0, dry_run: DryRun::default(), obstacle: None, deed: Some(deed) }
    }

    pub async fn act_on_all(&mut self, requester: &Requester, scans: Vec<Scan>, action: &Action) -> Result<()> {
        for scan in scans {
            self.act(requester, scan, action).await?;
        }
        Ok(())
    }

    /// Works through a scan. The `limit` of a move counts the messages of earlier scans too.
    pub async fn act(&mut self, requester: &Requester, Scan { queue, selection }: Scan, action: &Action) -> Result<()> {
        let mut rest = Some(selection);
        while let Some(selection) = rest.filter(|_| self.obstacle.is_none()) {
            let mut action = action.clone();
            if let Action::Send(sending) | Action::Rewind(sending) = &mut action {
                sending.limit -= self.done + self.left;
                if let Some(dry_run) = &mut sending.dry_run {
                    *dry_run = std::mem::take(&mut self.dry_run);
                }
            }
            let scanned = scan_audited(requester, Scan { queue, selection }, action, self.deed.clone())
                .await?
                .map_err(|refusal| match self.done {
                    0 => refusal.into(),
                    done => {
                        Error::unavailable(format!("{}; {done} messages were dealt with before that", refusal.reason))
                    }
                })?;
            self.done += scanned.done + scanned.held.len() as u64;
            (self.left, rest) = (self.left + scanned.left, scanned.rest);
            (self.dry_run, self.obstacle) = (scanned.dry_run.unwrap_or_default(), scanned.obstacle);
            self.deed.take_if(|_| scanned.done > 0);
        }
        Ok(())
    }
}
