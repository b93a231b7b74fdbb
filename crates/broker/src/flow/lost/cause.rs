//! Why a message was lost, in a sentence, and what to do about it.

use crate::catalog::routing::router::Targets;
use crate::catalog::state::Catalog;
use crate::flow::lost::deletions::Deletions;
use crate::keys::ExchangeKey;
use crate::refusal::Refusal;
use leveret_codec::Message;
use leveret_store::DropReason;
use std::borrow::Cow;

pub(crate) struct Explanation {
    pub detail: Cow<'static, str>,
    pub fix: &'static str,
    pub is_in_history: bool,
}

impl Explanation {
    pub const NO_DEAD_LETTER_EXCHANGE: Self = Self::fixed(
        "there is no dead-letter exchange",
        "give the queue one, or set x-lost-and-found to false if this is meant",
    );
    pub const QUEUE_EXPIRED: Self =
        Self::fixed("the queue went unused for longer than its x-expires", "raise x-expires, or keep a consumer on it");
    pub const REMOVED: Self = Self::fixed(
        "it was deleted, or is auto-delete and lost its last consumer or binding",
        "if its messages matter, do not make it auto-delete, and delete it only once they have all left",
    );
    pub const REMOVED_ON_FULL_DISK: Self = Self::fixed(
        "its queue was removed while the disk was too full for dead letters",
        "free some disk space before removing a queue that owes dead letters",
    );
    pub const UNREAD: Self = Self::fixed(
        "its publisher was blocked, and went away before the broker could read it",
        "publish with confirms, and send again what was not confirmed",
    );
    pub const AFTER_CLOSE: Self = Self::fixed(
        "it was published on a channel that its client had just closed",
        "do not share a channel between threads, and publish with confirms",
    );
    pub const DELETED: Self = Self::fixed(
        "it was deleted while it held messages",
        "if they matter, make it durable, and neither exclusive nor auto-delete",
    );
    pub const UNDELIVERED: Self = Self::fixed(
        "the client that waited for this direct reply had gone or had stopped reading",
        "use a queue for replies that must arrive",
    );
    pub const REFUSED: Self = Self::fixed(
        "the queue is full, and no publisher could be told",
        "raise its length limit, add consumers, or publish with confirms",
    );
    pub const TOO_MANY_TURNED_AWAY: Self = Self::fixed(
        "the queue is full, and so many were at once that their dead letters did not all fit in memory",
        "raise its length limit, add consumers, or let it drop its head",
    );

    const fn fixed(detail: &'static str, fix: &'static str) -> Self {
        Self { detail: Cow::Borrowed(detail), fix, is_in_history: false }
    }

    fn new(detail: String, fix: &'static str) -> Self {
        Self { detail: detail.into(), fix, is_in_history: false }
    }

    /// For a purge or a deletion that `user` asked for.
    pub fn asked_for(user: &str, reason: DropReason, is_in_history: bool) -> Self {
        let fix = match is_in_history {
            true => "if that was not meant, `leveret rewind` puts those that history has room for in a queue again",
            false => "if that was not meant, narrow who may do that",
        };
        Self { is_in_history, ..Self::new(format!("user '{user}' {} it while it held messages", reason.name()), fix) }
    }

    pub fn missing_dead_letter_exchange(name: &str) -> Self {
        Self::new(format!("the dead-letter exchange '{name}' does not exist"), "declare it, or correct the name")
    }

    pub fn full_dead_letter_queue(name: &str) -> Self {
        let detail = format!("the dead-letter exchange leads to queue '{name}', which is full");
        Self::new(detail, "raise that queue's length limit, or consume from it")
    }

    pub fn dead_letter_loop(name: &str) -> Self {
        let detail = format!("the dead-letter route is a loop: it leads back to queue '{name}'");
        Self::new(detail, "send dead letters to a queue that they have not been through")
    }

    pub fn stopped_by(fault: &Refusal) -> Self {
        Self::new(fault.reason.clone(), "correct that, and replay the message")
    }

    /// For a message that `first`, which is called `title`, routed nowhere.
    pub fn dead_end(
        catalog: &Catalog,
        deletions: &Deletions,
        title: &str,
        first: ExchangeKey,
        targets: &Targets,
        message: &Message,
    ) -> Self {
        if let Some(fault) = targets.detours.as_ref().and_then(|detours| detours.fault.as_ref()) {
            return Self::stopped_by(fault);
        }
        let key = String::from_utf8_lossy(message.parts().routing_key);
        let (Some(start), Some(end)) =
            (catalog.get_exchange(first), targets.dead_end.and_then(|end| catalog.get_exchange(end)))
        else {
            let detail = "the route reaches no queue: it is a loop of exchanges, or its end has just been deleted";
            return Self::fixed(detail, "bind a queue to one of the exchanges");
        };
        let (start_name, name) = (&start.definition.name, &end.definition.name);
        if name.is_empty() {
            let unbound = format!("the default exchange has no binding for routing key '{key}'");
            return match deletions.of(end.vhost, &key) {
                Some((user, at)) => Self::new(
                    format!("{unbound}: user '{user}' deleted the queue of that name at {at}"),
                    "declare the queue again, or stop its publishers",
                ),
                None => {
                    Self::new(format!("{unbound}: no queue has that name"), "declare the queue, or correct the key")
                }
            };
        }
        let unbound = format!("has no binding for routing key '{key}'");
        let way = match start.settings.alternate.as_ref() {
            _ if name == start_name => format!("{title} '{name}' {unbound}"),
            Some(alternate) if alternate == name => {
                format!("{title} '{start_name}' {unbound}, nor has its alternate exchange '{name}'")
            }
            _ => format!("{title} '{start_name}' leads to exchange '{name}', which {unbound}"),
        };
        match &end.settings.alternate {
            Some(alternate) => Self::new(
                format!("{way}, and the alternate exchange '{alternate}' does not exist"),
                "declare the alternate exchange, and bind a queue to it",
            ),
            None => Self::new(way, "add the binding or correct the key; `leveret explain` shows near misses"),
        }
    }
}
