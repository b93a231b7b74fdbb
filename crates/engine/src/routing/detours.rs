//! What a message may meet on its way besides bindings: a delay, a cancel, a filter for duplicates.

use super::{Destination, Envelope};
use crate::ExchangeKey;
use crate::access::Actor;
use crate::delay;
use crate::error::Refusal;
use crate::topology::Exchange;

#[derive(Default)]
pub(crate) struct Detours {
    /// The delayed exchanges that are to keep it, and for how long.
    pub schedules: Vec<ExchangeKey>,
    pub delay_us: u64,
    /// The delayed exchanges in which it cancels messages.
    pub cancels: Vec<ExchangeKey>,
    pub canceller: Option<Actor>,
    /// It is returned to its publisher in place of being delayed, as it could reach no queue.
    pub is_turned_back: bool,
    /// The exchanges and queues that must first be asked whether they have seen it.
    pub filters: Vec<Destination>,
    /// It has a header that makes no sense, and so went no further in these delayed exchanges.
    pub fault: Option<Refusal>,
    pub stopped_in: Vec<ExchangeKey>,
}

/// Why a message is being routed.
#[derive(Clone, Copy)]
pub(crate) enum Passage<'a> {
    Publish,
    /// A publish once more, now that these exchanges are known to have seen it.
    Screened {
        seen_by: &'a [Destination],
    },
    /// A dead letter or a replay: it may be delayed, but is not filtered, and cancels nothing.
    Move,
    /// To learn where it would go if its delay were over.
    Probe,
}

impl Passage<'_> {
    /// Whether the message goes on to the exchange's bindings now.
    #[cold]
    pub(super) fn passes(
        self,
        key: ExchangeKey,
        exchange: &Exchange,
        envelope: &Envelope,
        detours: &mut Option<Box<Detours>>,
    ) -> bool {
        let headers = envelope.properties.headers.filter(|_| exchange.is_delayed && !matches!(self, Self::Probe));
        let mut refuse = |fault| {
            let detours = detours.get_or_insert_default();
            detours.fault = Some(fault);
            detours.stopped_in.push(key);
            false
        };
        let delay_us = match headers.map(delay::request).transpose() {
            Err(fault) => return refuse(fault),
            Ok(Some(delay::Request { cancels: Some(_), .. })) if !matches!(self, Self::Move) => {
                detours.get_or_insert_default().cancels.push(key);
                return false;
            }
            Ok(request) => request.map_or(0, |request| request.delay_us),
        };
        if exchange.deduplication.is_some() {
            self.note_filter(Destination::Exchange(key), detours);
            if matches!(self, Self::Screened { seen_by } if seen_by.contains(&Destination::Exchange(key))) {
                return false;
            }
        }
        if delay_us > 0 {
            let detours = detours.get_or_insert_default();
            detours.schedules.push(key);
            detours.delay_us = delay_us;
        }
        delay_us == 0
    }

    #[cold]
    pub(super) fn note_filter(self, filter: Destination, detours: &mut Option<Box<Detours>>) {
        if matches!(self, Self::Publish | Self::Screened { .. }) {
            detours.get_or_insert_default().filters.push(filter);
        }
    }
}
