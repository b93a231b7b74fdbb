//! The checks of an exchange.

use super::{Chart, Check};
use crate::definition::DestinationKind;
use crate::routing::{Destination, Matcher, words};
use crate::topology::{Binding, Exchange, RESERVED_PREFIX};
use crate::{Engine, ExchangeKey};
use leveret_wire::Value;
use std::collections::BTreeSet;
use std::iter;

/// Past either of these, the rest of an exchange's routes are reported as not checked.
const ALTERNATES_MAX: usize = 32;
const WORK_PER_EXCHANGE_MAX: usize = 4096;
const ROUTES: &str = "the routes of its alternate exchange";

impl Exchange {
    pub(super) fn is_bound(&self) -> bool {
        !self.bindings.is_empty() || self.definition.name.is_empty()
    }

    fn matches_everything(&self, binding: &Binding) -> bool {
        match self.matcher {
            Matcher::Fanout(_) | Matcher::ConsistentHash(_) => true,
            Matcher::Direct(_) => false,
            // `*.#` misses the empty key.
            Matcher::Topic(_) => {
                !binding.routing_key.is_empty() && words(binding.routing_key.as_bytes()).all(|word| word == b"#")
            }
            Matcher::Headers(_) => {
                let mut names = binding.arguments.view().iter().map(|(name, _)| name);
                match binding.arguments.view().get("x-match") {
                    None | Some(Value::String(b"all")) => names.all(|name| name.starts_with(b"x-")),
                    Some(Value::String(b"all-with-x")) => names.all(|name| name == b"x-match"),
                    Some(_) => false,
                }
            }
        }
    }
}

impl Engine {
    pub(super) fn check_exchange(&self, key: ExchangeKey, chart: &mut Chart) {
        let exchange = &self.exchanges[key];
        let is_published_to = exchange.traffic.publish_in > 0;
        // A broad policy also reaches the standard exchanges, most of which nobody uses.
        if exchange.definition.name.starts_with(RESERVED_PREFIX) && !is_published_to && !exchange.is_bound() {
            return;
        }
        chart.check_arguments(DestinationKind::Exchange, exchange.definition.arguments.view());
        self.check_exchange_policies(exchange, chart);
        self.check_publisher(exchange, chart);
        match &exchange.alternate {
            Some(name) => self.check_alternate(key, name, chart),
            None if is_published_to && !exchange.is_bound() && exchange.keeps_lost => chart.note(
                Check::ExchangeUnbound,
                "messages are published to the exchange, but it has no binding and no alternate exchange",
                "bind a queue to it, or give it an alternate exchange",
            ),
            None => {}
        }
    }

    fn check_alternate(&self, key: ExchangeKey, name: &str, chart: &mut Chart) {
        let Some(alternate) = self.alternate_of(key) else {
            let problem = format!("its alternate exchange '{name}' does not exist");
            let fix = format!("declare '{name}' and bind a queue to it, or correct the name");
            return chart.note(Check::AlternateExchangeMissing, problem, fix);
        };
        let mut seen = BTreeSet::new();
        let mut chain = iter::successors(Some(alternate), |&it| self.alternate_of(it))
            .take_while(|&it| seen.insert(it))
            .inspect(|_| chart.work += 1);
        let is_bound = chain.by_ref().take(ALTERNATES_MAX).any(|it| self.exchanges[it].is_bound());
        if !is_bound && chain.next().is_some() {
            chart.note_unchecked(ROUTES);
        } else if !is_bound {
            let problem = format!("its alternate exchange '{name}' has no binding, so what it catches is dropped");
            chart.note(Check::AlternateExchangeUnbound, problem, format!("bind a queue to '{name}'"));
        } else if self.exchanges[key].keeps_lost && self.drops_some(key, chart) {
            let problem = format!("its alternate exchange '{name}' routes only some messages, and drops the rest");
            let fix = "use a fanout exchange with a queue as the alternate, or bind a queue to a topic one with '#'";
            chart.note(Check::AlternateExchangePartial, problem, fix);
        }
    }

    fn alternate_of(&self, key: ExchangeKey) -> Option<ExchangeKey> {
        let exchange = &self.exchanges[key];
        self.vhosts[exchange.vhost].exchanges.get(exchange.alternate.as_deref()?).copied()
    }

    /// Whether a message that no particular binding matches would reach no queue from `first`.
    fn drops_some(&self, first: ExchangeKey, chart: &mut Chart) -> bool {
        let (mut pending, mut seen, work_max) = (vec![first], BTreeSet::new(), chart.work + WORK_PER_EXCHANGE_MAX);
        let mut is_cut = false;
        while let Some(key) = pending.pop() {
            if !seen.insert(key) {
                continue;
            }
            let exchange = &self.exchanges[key];
            chart.work += 1;
            // A direct exchange has no such binding, however many it has.
            let candidates = if matches!(exchange.matcher, Matcher::Direct(_)) { 0 } else { exchange.bindings.len() };
            let affordable = candidates.min(work_max.saturating_sub(chart.work));
            let waiting = pending.len();
            for binding in exchange.bindings.keys().take(affordable).inspect(|_| chart.work += 1) {
                match binding.destination {
                    _ if !exchange.matches_everything(binding) => {}
                    Destination::Queue(_) => return false,
                    Destination::Exchange(next) => pending.push(next),
                }
            }
            is_cut |= affordable < candidates;
            if pending.len() == waiting {
                let alternate = self.alternate_of(key);
                is_cut |= alternate.is_some() && seen.len() > ALTERNATES_MAX;
                pending.extend(alternate.filter(|_| seen.len() <= ALTERNATES_MAX));
            }
        }
        if is_cut {
            chart.note_unchecked(ROUTES);
        }
        !is_cut
    }
}
