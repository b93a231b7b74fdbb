//! Following bindings and alternates from one exchange to all the places that a message reaches.

use crate::catalog::objects::{Exchange, Vhost};
use crate::catalog::routing::destinations::RoutingScratch;
use crate::catalog::routing::detours::{Detours, Passage};
use crate::catalog::routing::matcher::TOPIC_VISITS_MAX;
use crate::catalog::routing::queue_list::QueueList;
use crate::catalog::state::Catalog;
use crate::keys::{ClientKey, Destination, ExchangeKey, QueueKey};
use crate::message::envelope::{Envelope, with_envelope};
use crate::names::REPLY_ADDRESS_PREFIX;
use crate::refusal::refusal;
use leveret_codec::Message;

const TRIES_PER_STEP: usize = 4;

/// Where a message goes. Each place appears once.
#[derive(Default)]
pub(crate) struct Targets {
    pub queues: QueueList,
    /// `None` for most messages, which thus pay nothing for them.
    pub detours: Option<Box<Detours>>,
    /// An exchange in which nothing matched, and that had no alternate to try.
    pub dead_end: Option<ExchangeKey>,
    /// Whether one of the queues [is tight](crate::settings::queue::QueueSettings::is_tight).
    pub has_tight_queue: bool,
}

impl Targets {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
            && self.detours.as_ref().is_none_or(|it| it.repliers.is_empty() && it.schedules.is_empty())
    }

    /// Whether the message could go straight to a client, as a return or as a direct reply.
    pub fn may_come_back(&self, is_mandatory: bool) -> bool {
        (is_mandatory && self.queues.is_empty()) || self.detours.as_ref().is_some_and(|it| !it.repliers.is_empty())
    }

    pub fn schedules(&self) -> &[ExchangeKey] {
        self.detours.as_ref().map_or(&[], |detours| &detours.schedules)
    }

    /// Whether the store must be asked something before the message can go on.
    #[inline]
    pub fn needs_lookup(&self) -> bool {
        self.detours.as_ref().is_some_and(|detours| !detours.filters.is_empty() || !detours.cancels.is_empty())
    }

    pub fn retain_queues(&mut self, keep: impl Fn(QueueKey) -> bool) {
        if !self.queues.iter().copied().all(&keep) {
            self.queues = Vec::from_iter(self.queues.iter().copied().filter(|&queue| keep(queue))).as_slice().into();
        }
    }

    pub fn retain_repliers(&mut self, keep: impl Fn(ClientKey) -> bool) {
        self.detours.iter_mut().for_each(|detours| detours.repliers.retain(|&client| keep(client)));
    }

    /// For a message that was routed before the catalog last changed.
    pub fn forget_deleted(&mut self, catalog: &Catalog) {
        self.retain_queues(|queue| catalog.get_queue(queue).is_some());
        if let Some(detours) = &mut self.detours {
            detours.schedules.retain(|&exchange| catalog.get_exchange(exchange).is_some());
        }
    }
}

/// Routes a message that the broker already holds.
pub(crate) fn route_held(catalog: &Catalog, first: ExchangeKey, message: &Message, passage: Passage) -> Targets {
    with_envelope(message, |envelope| route(catalog, first, envelope, passage, &mut |_, _| {}))
}

/// As [`route_held`], for a message that really goes that way. `is_counted_in` says that `first` has counted it already.
pub(crate) fn forward(
    catalog: &Catalog,
    first: ExchangeKey,
    message: &Message,
    passage: Passage,
    is_counted_in: bool,
) -> Targets {
    let count = &mut |key: ExchangeKey, matched: &[Destination]| {
        catalog[key].count_forwarded(u64::from(key != first || !is_counted_in), matched.len() as u64)
    };
    with_envelope(message, |envelope| route(catalog, first, envelope, passage, count))
}

/// Visits each exchange once, so loops of bindings or alternates end. `observe` is told what matched in each exchange
/// that the message passed, and must not route.
pub(crate) fn route(
    catalog: &Catalog,
    first: ExchangeKey,
    envelope: &Envelope,
    passage: Passage,
    observe: &mut dyn FnMut(ExchangeKey, &[Destination]),
) -> Targets {
    let RoutingScratch { message, pending, matched, queues } = &mut *catalog.scratch();
    let (mut detours, mut dead_end, mut has_tight_queue, mut visits) = (None, None, false, 0);
    *message += 1;
    pending.push(first);
    while let Some(key) = pending.pop() {
        let exchange @ Exchange { settings, .. } = &catalog[key];
        let has_detours = settings.is_delayed || settings.deduplication.is_some();
        if !exchange.reached.mark(*message) || (has_detours && !passage.passes(key, settings, envelope, &mut detours)) {
            continue;
        }
        let vhost = &catalog[exchange.vhost];
        if exchange.is_default() {
            envelope.for_each_key(|key| match_name(vhost, key, matched, &mut detours));
        } else {
            let tried = exchange.matcher.find(envelope, *message, &mut visits, matched);
            catalog.steps.take(((tried + matched.len()) / TRIES_PER_STEP) as u64);
            if visits > TOPIC_VISITS_MAX {
                give_up_in(key, exchange, detours.get_or_insert_default());
                matched.clear();
                pending.clear();
                break;
            }
        }
        observe(key, matched);
        if matched.is_empty() {
            match settings.alternate.as_deref().and_then(|name| vhost.exchanges.get(name)) {
                Some(&alternate) => pending.push(alternate),
                None => dead_end = Some(key),
            }
        }
        for destination in matched.drain(..) {
            match destination {
                Destination::Exchange(next) => pending.push(next),
                Destination::Queue(key) => {
                    let queue = &catalog[key];
                    if queue.reached.mark(*message) {
                        queues.push(key);
                        has_tight_queue |= queue.settings.is_tight();
                        if queue.settings.deduplication.is_some() {
                            passage.note_filter(destination, &mut detours);
                        }
                    }
                }
            }
        }
    }
    let targets = Targets { queues: queues.as_slice().into(), detours, dead_end, has_tight_queue };
    queues.clear();
    targets
}

#[cold]
fn give_up_in(key: ExchangeKey, exchange: &Exchange, detours: &mut Detours) {
    detours.stopped_in.push(key);
    detours.fault = Some(refusal!(
        PreconditionFailed,
        "matching the message against the patterns of exchange '{}' takes more than {TOPIC_VISITS_MAX} steps; use \
         fewer '#' in its bindings, or fewer keys in CC and BCC",
        exchange.definition.name
    ));
}

/// In the default exchange, a routing key is the name of a queue or the address of a direct reply.
fn match_name(vhost: &Vhost, key: &[u8], matched: &mut Vec<Destination>, detours: &mut Option<Box<Detours>>) {
    match str::from_utf8(key) {
        Ok(address) if address.starts_with(REPLY_ADDRESS_PREFIX) => {
            let repliers = &mut detours.get_or_insert_default().repliers;
            repliers.extend(vhost.repliers.get(address).filter(|client| !repliers.contains(client)));
        }
        Ok(name) => matched.extend(vhost.queues.get(name).map(|&queue| Destination::Queue(queue))),
        Err(_) => {}
    }
}
