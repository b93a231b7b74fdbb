//! Lists of the messages that the broker holds, and work on many of them. The engine does one page at a time, and
//! the loops are here.

mod ids;
mod list;

pub use ids::{resolve, resolve_in};
pub use list::{ListQuery, Order, list, peek};

use super::{Error, Refusable, Result, Session};
use leveret_engine::admin::{Action, Held, Rehearsal, Source, Visit, Visited};
use leveret_engine::{Engine, QueueKey};
use leveret_store::{Key, KeyKind, Selection, Seq};
use serde_json::{Value as Json, json};

/// The messages of one page are dealt with in one turn of the engine.
pub const PAGE_BYTES: u64 = 128 << 10;

#[derive(Clone)]
pub struct Scan {
    pub holder: QueueKey,
    pub selection: Selection,
}

/// Where a message is, and its size. Thousands are kept at a time, and its headers alone may have 100 kB.
#[derive(Clone, Copy)]
pub struct Spot {
    holder: QueueKey,
    seq: Seq,
    bytes: u64,
}

impl Spot {
    /// For one that was read without its body.
    fn of(Held { holder, stored, .. }: &Held) -> Self {
        Self { holder: *holder, seq: stored.seq, bytes: stored.message.footprint() + u64::from(stored.body_bytes) }
    }
}

/// How many messages were taken, and how many were tried and had to stay.
#[derive(Default)]
pub struct Progress {
    pub done: u64,
    pub left: u64,
    rehearsal: Rehearsal,
}

/// Checked before any work, since with nothing selected no visit would.
pub async fn check_destination(session: &Session, vhost: &str, to_queue: Option<&String>) -> Result<()> {
    let Some(name) = to_queue.cloned() else { return Ok(()) };
    let (caller, vhost) = (session.caller.clone(), vhost.to_owned());
    session.read(move |engine| Ok(engine.check_destination(&caller, &vhost, &name)?)).await
}

pub fn by_key(kind: KeyKind, id: String) -> Selection {
    Selection::Keyed { key: Key { kind, bytes: id.into_bytes().into() }, from: 0, bytes: PAGE_BYTES, is_routine: false }
}

/// Scans for just these messages, in this order, each of about a page.
pub fn just<'a>(messages: impl IntoIterator<Item = &'a Spot>) -> Vec<Scan> {
    let (mut scans, mut bytes) = (Vec::<Scan>::new(), 0);
    for Spot { holder, seq, bytes: own_bytes } in messages {
        match scans.last_mut() {
            Some(Scan { holder: same, selection: Selection::Each(seqs) }) if same == holder && bytes < PAGE_BYTES => {
                seqs.push(*seq);
            }
            _ => {
                scans.push(Scan { holder: *holder, selection: Selection::Each(vec![*seq]) });
                bytes = 0;
            }
        }
        bytes += own_bytes;
    }
    scans
}

/// In RFC 3339.
pub fn time(wall_us: u64) -> String {
    jiff::Timestamp::from_microsecond(wall_us.cast_signed()).unwrap_or(jiff::Timestamp::MAX).to_string()
}

pub fn source(source: &Source) -> Json {
    json!({"kind": source.kind.name(), "name": source.name})
}

async fn visit(session: &Session, Scan { holder, selection }: Scan, action: Action) -> Result<Refusable<Visited>> {
    let (caller, visit) = (session.caller.clone(), Visit { holder, selection, action });
    let begin = move |engine: &mut Engine| engine.begin_visit(&caller, visit.clone());
    session.app.see_through(begin, Engine::poll_visit).await
}

impl Progress {
    /// Works through a scan. The limit of a sending covers what this progress has tried before too.
    pub async fn act(&mut self, session: &Session, Scan { holder, selection }: Scan, action: &Action) -> Result<()> {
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
                visit(session, Scan { holder, selection }, action).await?.map_err(|refusal| match self.done {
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
