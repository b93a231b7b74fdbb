//! Which items of history a request means.

use crate::held::Filter;
use crate::http::{Error, Requester, Result};
use leveret_broker::inspect::{self, HistoryInfo, Item, VolumeInfo};
use leveret_broker::{Permission, jobs};
use leveret_store::{DropReason, Key, KeyKind, Message};

/// The reasons for a move that no queue has as its own.
const MOVES: [&str; 3] = ["operator", "due", "released"];

/// All of its conditions must hold.
pub struct Search {
    keys: Vec<Key>,
    reason: Option<String>,
    in_doubt: Option<bool>,
    pub filter: Filter,
}

impl Search {
    pub fn new(
        [message_id, correlation_id]: [Option<String>; 2],
        reason: Option<String>,
        in_doubt: Option<bool>,
        filter: Filter,
    ) -> Result<Self> {
        let reasons = [&DropReason::ALL.map(DropReason::name)[..], &MOVES].concat();
        if reason.as_deref().is_some_and(|reason| !reasons.contains(&reason)) {
            return Err(Error::bad_request(format!("reason: must be one of {}", reasons.join(", "))));
        }
        let mut keys = Vec::new();
        for (field, kind, id) in
            [("message_id", KeyKind::MessageId, message_id), ("correlation_id", KeyKind::CorrelationId, correlation_id)]
        {
            if id.as_ref().is_some_and(String::is_empty) {
                return Err(Error::bad_request(format!("{field}: must not be empty")));
            }
            keys.extend(id.map(|id| Key { kind, bytes: id.into_bytes().into() }));
        }
        Ok(Self { keys, reason, in_doubt, filter })
    }

    /// An id that the index can look up.
    pub(super) fn key(&self) -> Option<&Key> {
        self.keys.first()
    }

    /// False if the volume need not be read.
    pub(super) fn concerns(&self, volume: &VolumeInfo) -> bool {
        let times = &self.filter.times;
        (if volume.is_bulk() { times.contains(&volume.last_at) } else { times.start <= volume.last_at })
            && self.reason.iter().all(|reason| volume.may_have(reason))
            && (volume.is_in_doubt || self.in_doubt != Some(true))
    }

    pub(super) fn matches(&self, volume: &VolumeInfo, item: &Item, message: &Message) -> bool {
        self.filter.times.contains(&item.left_at)
            && self.in_doubt.is_none_or(|wanted| wanted == volume.is_in_doubt)
            && self.reason.iter().all(|reason| reason == item.note.reason)
            && self.keys.iter().all(|key| key.is_carried_by(message))
            && self.filter.matches(message)
    }
}

/// The history that the user may read, of one source or of all, and a time that is after all of it.
pub(super) async fn volumes(requester: &Requester, vhost: &str, source: Option<&str>) -> Result<(HistoryInfo, u64)> {
    requester.enter(vhost).await?;
    let (caller, vhost, source) = (requester.caller.clone(), vhost.to_owned(), source.map(String::from));
    let found = requester.app.ask(move |engine| {
        let who = caller.in_vhost(&engine.broker, &vhost)?;
        source.iter().try_for_each(|name| who.authorize(Permission::Read, who.queue(name)))?;
        Ok((inspect::history(&engine.broker, &who, source.as_deref()), jobs::history_now(&mut engine.broker)))
    });
    found.await?
}
