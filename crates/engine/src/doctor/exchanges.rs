//! The checks of an exchange.

use super::{Chart, Check};
use crate::definition::DestinationKind;
use crate::topology::{Exchange, RESERVED_PREFIX};
use crate::{Engine, ExchangeKey};
use std::iter;

/// A longer chain of alternates with no binding is taken for a loop.
const ALTERNATES_MAX: usize = 32;

impl Exchange {
    pub(super) fn is_bound(&self) -> bool {
        !self.bindings.is_empty() || self.definition.name.is_empty()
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
            Some(name) => self.check_alternate(exchange, name, chart),
            None if is_published_to && !exchange.is_bound() && exchange.keeps_lost => chart.note(
                Check::ExchangeUnbound,
                "messages are published to the exchange, but it has no binding and no alternate exchange",
                "bind a queue to it, or give it an alternate exchange",
            ),
            None => {}
        }
    }

    fn check_alternate(&self, exchange: &Exchange, name: &str, chart: &mut Chart) {
        let alternate_of = |exchange: &Exchange| {
            Some(&self.exchanges[*self.vhosts[exchange.vhost].exchanges.get(exchange.alternate.as_deref()?)?])
        };
        let Some(alternate) = alternate_of(exchange) else {
            let problem = format!("its alternate exchange '{name}' does not exist");
            let fix = format!("declare '{name}' and bind a queue to it, or correct the name");
            return chart.note(Check::AlternateExchangeMissing, problem, fix);
        };
        let chain = iter::successors(Some(alternate), |&it| alternate_of(it)).take(ALTERNATES_MAX);
        if !chain.inspect(|_| chart.work += 1).any(Exchange::is_bound) {
            let problem = format!("its alternate exchange '{name}' has no binding, so what it catches is dropped");
            chart.note(Check::AlternateExchangeUnbound, problem, format!("bind a queue to '{name}'"));
        }
    }
}
