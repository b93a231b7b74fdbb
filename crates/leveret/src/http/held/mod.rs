//! Lists of the messages that the broker holds, and work on many of them. The engine does one page at a time, and
//! the loops are here.

mod list;

pub use list::{ListQuery, Order, Scan, list};

use super::{Error, Result, Session};
use leveret_engine::admin::{Action, Visit, Visited};
use leveret_engine::{Engine, QueueKey};
use leveret_store::{Key, KeyKind, Selection};

/// The messages of one page are dealt with in one turn of the engine.
pub const PAGE_BYTES: u64 = 128 << 10;

pub fn by_key(kind: KeyKind, id: String) -> Selection {
    Selection::Keyed { key: Key { kind, bytes: id.into_bytes().into() }, from: 0, bytes: PAGE_BYTES, is_routine: false }
}

/// In RFC 3339.
pub fn time(wall_us: u64) -> String {
    jiff::Timestamp::from_microsecond(wall_us.cast_signed()).unwrap_or(jiff::Timestamp::MAX).to_string()
}

async fn visit(session: &Session, visit: Visit) -> Result<Visited> {
    let caller = session.caller.clone();
    let begin = move |engine: &mut Engine| engine.begin_visit(&caller, visit.clone());
    session.app.see_through(begin, Engine::poll_visit).await?.map_err(Error::from)
}

/// Returns how many messages it took.
pub async fn act(session: &Session, holder: QueueKey, selection: Selection, action: Action) -> Result<u64> {
    let (mut done, mut rest) = (0, Some(selection));
    while let Some(selection) = rest {
        let visited = visit(session, Visit { holder, selection, action: action.clone() }).await?;
        (done, rest) = (done + visited.done, visited.rest);
    }
    session.log_change();
    Ok(done)
}
