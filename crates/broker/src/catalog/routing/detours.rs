//! What a message may meet on its way besides bindings: a delay, a cancel, a filter for duplicates, a direct reply.

use crate::access::principal::Principal;
use crate::catalog::objects::ExchangeSettings;
use crate::keys::{ClientKey, Destination, ExchangeKey};
use crate::message::delay::DelayRequest;
use crate::message::envelope::Envelope;
use crate::refusal::Refusal;
use std::rc::Rc;

#[derive(Default)]
pub(crate) struct Detours {
    /// The clients that wait for the message as a direct reply.
    pub repliers: Vec<ClientKey>,
    /// The delayed exchanges that are to keep the message, and for how long.
    pub schedules: Vec<ExchangeKey>,
    pub delay_us: u64,
    /// The delayed exchanges in which the message cancels others, and who sent it.
    pub cancels: Vec<ExchangeKey>,
    pub canceller: Option<Rc<Principal>>,
    /// The message is returned to its publisher in place of being delayed, as it could reach no queue.
    pub is_turned_back: bool,
    /// The exchanges and queues that must first be asked whether they have seen the message.
    pub filters: Vec<Destination>,
    /// Why the message could not be routed on, such as a bad delay header, and the exchanges in which it stopped.
    pub fault: Option<Refusal>,
    pub stopped_in: Vec<ExchangeKey>,
}

impl Detours {
    /// The memory that this takes, with the least that one of its lists allocates.
    pub const BYTES: u64 = (size_of::<Self>() + 4 * size_of::<Destination>()) as u64;
}

/// Why a message is being routed.
#[derive(Clone, Copy)]
pub(crate) enum Passage<'a> {
    Publish,
    /// A publish once more, now that these exchanges are known to have seen it.
    Filtered {
        seen_by: &'a [Destination],
    },
    /// A dead letter or a replay, which may be delayed, but is not filtered, and cancels nothing.
    Move,
    /// To learn where a message would go if its delay were over.
    Probe,
}

impl Passage<'_> {
    /// Whether the message goes on to the exchange's bindings now.
    #[cold]
    pub(super) fn passes(
        self,
        key: ExchangeKey,
        settings: &ExchangeSettings,
        envelope: &Envelope,
        detours: &mut Option<Box<Detours>>,
    ) -> bool {
        let headers = envelope.properties.headers.filter(|_| settings.is_delayed && !matches!(self, Self::Probe));
        let delay_us = match headers.map(DelayRequest::parse).transpose() {
            Err(fault) => {
                let detours = detours.get_or_insert_default();
                detours.fault = Some(fault);
                detours.stopped_in.push(key);
                return false;
            }
            Ok(Some(DelayRequest { cancels: Some(_), .. })) if !matches!(self, Self::Move) => {
                detours.get_or_insert_default().cancels.push(key);
                return false;
            }
            Ok(request) => request.map_or(0, |request| request.delay_us),
        };
        if settings.deduplication.is_some() {
            self.note_filter(Destination::Exchange(key), detours);
            if matches!(self, Self::Filtered { seen_by } if seen_by.contains(&Destination::Exchange(key))) {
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
        if matches!(self, Self::Publish | Self::Filtered { .. }) {
            detours.get_or_insert_default().filters.push(filter);
        }
    }
}
