//! Going through some of a queue's messages, one page in each turn of the engine.

use crate::http::{Error, Refusable, Requester, Result};
use leveret_engine::admin::{Action, Held, Rehearsal, Visit, Visited};
use leveret_engine::{Engine, QueueKey};
use leveret_store::{Key, KeyKind, Selection, Seq};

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
    queue: QueueKey,
    seq: Seq,
    pub(super) bytes: u64,
}

impl Locator {
    /// `held` may have been read without its body.
    pub(super) fn of(held: &Held) -> Self {
        let stored = &held.stored;
        Self { queue: held.holder, seq: stored.seq, bytes: stored.message.footprint() + u64::from(stored.body_bytes) }
    }
}

/// One action on the messages of several scans.
#[derive(Default)]
pub struct BulkWork {
    /// How many messages were taken.
    pub done: u64,
    /// How many were tried, and had to stay.
    pub left: u64,
    /// What a dry run has pretended so far.
    rehearsal: Rehearsal,
}

/// Checks `to_queue` before any work. A scan checks it too, but with nothing selected there is no scan.
pub async fn check_destination(requester: &Requester, vhost: &str, to_queue: Option<&String>) -> Result<()> {
    let Some(name) = to_queue.cloned() else { return Ok(()) };
    let (caller, vhost) = (requester.caller.clone(), vhost.to_owned());
    requester.read(move |engine| Ok(engine.check_destination(&caller, &vhost, &name)?)).await
}

pub fn by_key(kind: KeyKind, id: String) -> Selection {
    Selection::Keyed { key: Key { kind, bytes: id.into_bytes().into() }, from: 0, bytes: PAGE_BYTES, is_routine: false }
}

/// The scans that reach just these messages, in this order. Each has about one page.
pub fn scans_for<'a>(messages: impl IntoIterator<Item = &'a Locator>) -> Vec<Scan> {
    let (mut scans, mut bytes) = (Vec::<Scan>::new(), 0);
    for Locator { queue, seq, bytes: own_bytes } in messages {
        match scans.last_mut() {
            Some(Scan { queue: same, selection: Selection::Each(seqs) }) if same == queue && bytes < PAGE_BYTES => {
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
pub(super) async fn visit(
    requester: &Requester,
    Scan { queue, selection }: Scan,
    action: Action,
) -> Result<Refusable<Visited>> {
    let (caller, visit) = (requester.caller.clone(), Visit { holder: queue, selection, action });
    let begin = move |engine: &mut Engine| engine.begin_visit(&caller, visit.clone());
    requester.app.run_to_end(begin, Engine::poll_visit).await
}

impl BulkWork {
    /// Works through a scan. The `limit` of a move counts the messages of earlier scans too.
    pub async fn act(&mut self, requester: &Requester, Scan { queue, selection }: Scan, action: &Action) -> Result<()> {
        let mut rest = Some(selection);
        while let Some(selection) = rest {
            let mut action = action.clone();
            if let Action::Send(sending) = &mut action {
                sending.limit -= self.done + self.left;
                if let Some(rehearsal) = &mut sending.rehearsal {
                    *rehearsal = std::mem::take(&mut self.rehearsal);
                }
            }
            let visited =
                visit(requester, Scan { queue, selection }, action).await?.map_err(|refusal| match self.done {
                    0 => refusal.into(),
                    done => {
                        Error::unavailable(format!("{}; {done} messages were dealt with before that", refusal.reason))
                    }
                })?;
            self.done += visited.done + visited.held.len() as u64;
            (self.left, rest) = (self.left + visited.left, visited.rest);
            self.rehearsal = visited.rehearsal.unwrap_or_default();
        }
        Ok(())
    }
}
