//! Ending a publish: its receipt if a client waits for one, and lost and found for whatever no client hears of.

use crate::batch::steps;
use crate::catalog::routing::detours::Passage;
use crate::catalog::routing::router::route_held;
use crate::flow::arrears::Arrears;
use crate::flow::clients::Receipts;
use crate::flow::context::Flow;
use crate::flow::distribute::{Outcome, Reach};
use crate::flow::events::{Acceptance, Receipt};
use crate::flow::losses;
use crate::flow::route::Routed;
use crate::keys::{ClientKey, ExchangeKey};
use crate::refusal::{Result, refuse};
use crate::traffic::Traffic;
use leveret_store::DropReason;

/// For a client that may have closed since it published. Then nobody reads the receipt.
#[inline(always)]
pub(crate) fn client(flow: &mut Flow, key: ClientKey, routed: &Routed, outcome: Outcome) -> Receipt {
    let receipts = flow.clients.receipts(key);
    let is_returned =
        routed.is_mandatory && receipts.is_some() && matches!(outcome, Outcome::Unroutable | Outcome::IdleCancel);
    let is_recorded = match &outcome {
        Outcome::Distributed(distribution) => {
            if !distribution.refused_by.is_empty() && receipts != Some(Receipts::Confirms) {
                losses::refused(flow, &distribution.refused_by, Some(&routed.new.message));
            }
            let arrears = Arrears::of(routed.targets.queues.len(), distribution.overrun);
            if !arrears.is_empty() {
                flow.clients.add_arrears(Some(key), arrears);
            }
            (!distribution.is_refused()).then_some(distribution.reach == Reach::Disk)
        }
        Outcome::Unroutable => Some(unroutable(flow, routed, is_returned)),
        // An earlier cancel may have taken the message, and must be safe first.
        Outcome::IdleCancel => Some(true),
        Outcome::LookupFailed => None,
    };
    let acceptance = match is_recorded {
        Some(true) if receipts == Some(Receipts::None) && !routed.new.traits.is_persistent => {
            Acceptance::After(flow.queues.batch.records.unhurried_ticket())
        }
        Some(true) => Acceptance::After(flow.queues.batch.records.durable_ticket()),
        Some(false) => Acceptance::Now,
        None => Acceptance::Refused,
    };
    if receipts.is_some() {
        let traffic = Traffic {
            confirm: (receipts == Some(Receipts::Confirms) && acceptance != Acceptance::Refused).into(),
            return_unroutable: is_returned.into(),
            drop_unroutable: (!is_returned && matches!(outcome, Outcome::Unroutable)).into(),
            ..Traffic::default()
        };
        flow.clients.count_publish(key, routed.new.body_bytes, routed.targets.queues.len(), traffic);
    }
    Receipt { returned: is_returned.then(|| routed.new.message.clone()), acceptance }
}

/// What became of an operator's publish. If that differs from one route to another, it is the first of these that applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Published {
    Queued,
    Delayed,
    /// As the bindings are now, it will reach no queue when it is due.
    DelayedWithoutRoute,
    Duplicate,
    /// It has cancelled delayed messages.
    Cancelled,
    NothingToCancel,
    Unroutable,
}

impl Published {
    /// As RabbitMQ's API has it.
    pub fn is_routed(self) -> bool {
        !matches!(self, Self::NothingToCancel | Self::Unroutable)
    }
}

/// For an operator, who hears of a refusal but gets no message back.
pub(crate) fn operator(flow: &mut Flow, routed: &Routed, outcome: Outcome) -> Result<Published> {
    let Routed { targets, new, .. } = routed;
    if let Outcome::Distributed(distribution) = &outcome {
        flow.clients.add_arrears(None, Arrears::of(targets.queues.len(), distribution.overrun));
    }
    let has_route =
        |&exchange: &ExchangeKey| !route_held(flow.catalog, exchange, &new.message, Passage::Probe).is_empty();
    Ok(match outcome {
        Outcome::Distributed(distribution) if !distribution.is_refused() => match targets.schedules() {
            _ if targets.is_empty() && distribution.is_duplicate => Published::Duplicate,
            _ if targets.is_empty() => Published::Cancelled,
            schedules if schedules.is_empty() || !targets.queues.is_empty() => Published::Queued,
            schedules if schedules.iter().any(has_route) => Published::Delayed,
            _ => Published::DelayedWithoutRoute,
        },
        Outcome::Distributed(_) | Outcome::LookupFailed => {
            refuse!(PreconditionFailed, "Unable to publish message. Check queue limits.")
        }
        Outcome::IdleCancel => Published::NothingToCancel,
        Outcome::Unroutable => {
            unroutable(flow, routed, false);
            Published::Unroutable
        }
    })
}

/// Returns whether the message went to lost and found.
#[cold]
fn unroutable(flow: &mut Flow, routed: &Routed, is_returned: bool) -> bool {
    flow.steps().take(steps::VISIT);
    flow.catalog.get_exchange(routed.exchange).inspect(|it| it.count_unroutable());
    // The delay plugin returns every mandatory message, so applications written for it ignore those returns.
    let is_lost = !is_returned || routed.targets.detours.as_ref().is_some_and(|detours| detours.is_turned_back);
    if is_lost {
        flow.queues.drop_unqueued(DropReason::Unroutable);
        losses::dead_end(flow, routed);
    }
    is_lost
}
