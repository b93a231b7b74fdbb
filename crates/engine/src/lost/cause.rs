//! Why a message was lost, in a sentence, and what to do about it.

use super::{Loss, Source};
use crate::access::{Actor, Permission};
use crate::channel::Routed;
use crate::definition::DestinationKind;
use crate::routing::Targets;
use crate::{Engine, ExchangeKey, QueueKey};
use leveret_store::{DropReason, Message};
use std::borrow::Cow;

pub(crate) struct Explanation {
    pub detail: Cow<'static, str>,
    pub fix: &'static str,
}

impl Explanation {
    pub const NO_DEAD_LETTER_EXCHANGE: Self = Self::fixed(
        "there is no dead-letter exchange",
        "give the queue one, or set x-lost-and-found to false if this is meant",
    );
    pub const QUEUE_EXPIRED: Self =
        Self::fixed("the queue went unused for longer than its x-expires", "raise x-expires, or keep a consumer on it");
    pub const AUTO_DELETED: Self = Self::fixed(
        "it is auto-delete, and its last consumer or binding went",
        "declare it without auto-delete if its messages matter",
    );
    pub const AFTER_CLOSE: Self = Self::fixed(
        "it was published on a channel that its client had just closed",
        "do not share a channel between threads, and publish with confirms",
    );
    pub const PURGED: Self = Self::fixed("the queue was purged", "if that was not meant, narrow who may read it");
    pub const DELETED: Self = Self::fixed(
        "it was deleted while it held messages",
        "if they matter, make it durable, and neither exclusive nor auto-delete",
    );
    pub const UNDELIVERED: Self = Self::fixed(
        "the client that waited for this direct reply had gone or had stopped reading",
        "use a queue for replies that must arrive",
    );
    const REFUSED: Self = Self::fixed(
        "the queue is full, and no publisher could be told",
        "raise its length limit, add consumers, or publish with confirms",
    );

    const fn fixed(detail: &'static str, fix: &'static str) -> Self {
        Self { detail: Cow::Borrowed(detail), fix }
    }

    fn new(detail: String, fix: &'static str) -> Self {
        Self { detail: detail.into(), fix }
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
}

impl Engine {
    /// For a message that `first`, which is called `title`, routed nowhere.
    pub(crate) fn explain_dead_end(
        &self,
        title: &str,
        first: ExchangeKey,
        targets: &Targets,
        message: &Message,
    ) -> Explanation {
        if let Some(fault) = targets.detours.as_ref().and_then(|detours| detours.fault.as_ref()) {
            return Explanation::new(fault.reason.clone(), "correct the header");
        }
        let key = String::from_utf8_lossy(message.parts().routing_key);
        let (Some(start), Some(end)) =
            (self.exchanges.get(first), targets.dead_end.and_then(|end| self.exchanges.get(end)))
        else {
            let detail = "the route reaches no queue: it is a loop of exchanges, or its end has just been deleted";
            return Explanation::fixed(detail, "bind a queue to one of the exchanges");
        };
        let (start_name, name) = (&start.definition.name, &end.definition.name);
        if name.is_empty() {
            let detail = format!("the default exchange has no binding for routing key '{key}': no queue has that name");
            return Explanation::new(detail, "declare the queue, or correct the key");
        }
        let unbound = format!("has no binding for routing key '{key}'");
        let way = match start.alternate.as_ref() {
            _ if name == start_name => format!("{title} '{name}' {unbound}"),
            Some(alternate) if alternate == name => {
                format!("{title} '{start_name}' {unbound}, nor has its alternate exchange '{name}'")
            }
            _ => format!("{title} '{start_name}' leads to exchange '{name}', which {unbound}"),
        };
        match &end.alternate {
            Some(alternate) => Explanation::new(
                format!("{way}, and the alternate exchange '{alternate}' does not exist"),
                "declare the alternate exchange, and bind a queue to it",
            ),
            None => Explanation::new(way, "add the binding or correct the key; `leveret explain` shows near misses"),
        }
    }

    pub(crate) fn lose_unroutable(&mut self, Routed { vhost, exchange: first, offer, targets, .. }: &Routed) {
        let exchange = self.exchanges.get(*first);
        let published_to = || String::from_utf8_lossy(offer.message.parts().exchange).into();
        let name = exchange.map_or_else(published_to, |exchange| exchange.definition.name.clone());
        let source = Source { kind: DestinationKind::Exchange, name };
        let is_wanted = exchange.is_none_or(|exchange| exchange.keeps_lost);
        let explanation = self.explain_dead_end("exchange", *first, targets, &offer.message);
        self.lose(
            Loss { vhost: *vhost, source, reason: DropReason::Unroutable },
            is_wanted,
            &offer.message,
            &explanation,
        );
    }

    /// The protocol has a broker discard such a publish, and leaves no channel on which to say so.
    pub(crate) fn count_publish_after_close(&mut self, actor: &Actor, exchange: &str) {
        let may_write = actor.authorize(Permission::Write, actor.exchange(exchange)).is_ok();
        if may_write && self.find_exchange(actor, exchange).is_ok() {
            let source = Source { kind: DestinationKind::Exchange, name: exchange.into() };
            let loss = Loss { vhost: actor.vhost, source, reason: DropReason::Undelivered };
            self.count_losses(loss, 1, &Explanation::AFTER_CLOSE);
            self.drop_unqueued(DropReason::Undelivered);
        }
    }

    /// For the message that full queues have just turned away, if its publisher does not hear of that.
    pub(crate) fn lose_refused(&mut self, message: &Message, is_wanted: bool) {
        for key in std::mem::take(&mut self.agenda.refusers) {
            self.lose_copy(key, DropReason::MaxLength, is_wanted, message, &Explanation::REFUSED);
        }
    }

    /// For a copy that was routed to a queue and never entered it.
    pub(crate) fn lose_copy(
        &mut self,
        key: QueueKey,
        reason: DropReason,
        is_wanted: bool,
        message: &Message,
        why: &Explanation,
    ) {
        self.tally(key, reason, 1);
        self.lose(self.loss_in(key, reason), is_wanted && self.queues[key].keeps_lost(), message, why);
    }
}
