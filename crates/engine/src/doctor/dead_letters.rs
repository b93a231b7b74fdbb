//! Where a queue's dead letters would go, according to the router.

use super::keys::ROUTES;
use super::{Chart, Check, Examination};
use crate::explain::title;
use crate::routing::{Envelope, Passage};
use crate::{Engine, ExchangeKey, QueueKey};
use leveret_wire::{Array, Properties};
use std::collections::BTreeSet;

/// Past this, the rest of one queue's routes are reported as not checked.
const WORK_PER_QUEUE_MAX: usize = 4096;

struct Landing {
    queues: Vec<QueueKey>,
    /// The exchanges on the way in which nothing matched.
    misses: Vec<ExchangeKey>,
}

impl Engine {
    /// The queue has a dead-letter exchange.
    pub(super) fn check_dead_letters(&mut self, key: QueueKey, examination: &mut Examination, chart: &mut Chart) {
        let name = self.queues[key].settings.dead_letter.as_ref().expect("the caller looked").exchange.clone();
        let Some(exchange) = self.dead_letter_exchange(key) else {
            let problem = format!("its dead-letter exchange '{name}' does not exist");
            let fix = format!("declare '{name}' and bind a queue to it, or correct the name");
            return chart.note(Check::DeadLetterExchangeMissing, problem, fix);
        };
        let (mut unroutable, mut cycle) = (None, None);
        for keys in self.dead_letter_keys(key, chart) {
            if chart.work > WORK_PER_QUEUE_MAX {
                chart.note_unchecked(ROUTES);
                break;
            }
            let Landing { queues, misses } = self.land(exchange, &keys.sample(), chart);
            cycle = cycle.or_else(|| self.find_cycle(key, keys.sample(), chart));
            if queues.is_empty() && !misses.iter().any(|&miss| keys.may_match(&self.exchanges[miss], chart)) {
                unroutable.get_or_insert(keys);
            }
            examination.dead_letter_queues.extend(queues);
        }
        if let Some(keys) = unroutable {
            let (keys, exchange) = (keys.describe(), title(&name));
            let problem = format!("its dead letters will carry {keys}, which {exchange} routes to no queue");
            let fix = match name.is_empty() {
                true => "set the dead-letter routing key to the name of a queue that exists".into(),
                false => format!("bind a queue to '{name}' for that, or set a dead-letter routing key that is bound"),
            };
            chart.note(Check::DeadLetterUnroutable, problem, fix);
        }
        if let Some(cycle) = cycle {
            let names = Vec::from_iter(cycle.iter().map(|&queue| format!("'{}'", self.queues[queue].definition.name)));
            let problem = format!(
                "dead letters can go round {} with no consumer rejecting them, and are dropped when they return",
                names.join(" → ")
            );
            let fix = "send them to a queue outside the loop, or take the TTL or limit off one of these queues";
            chart.note(Check::DeadLetterCycle, problem, fix);
        }
    }

    fn dead_letter_exchange(&self, key: QueueKey) -> Option<ExchangeKey> {
        let queue = &self.queues[key];
        self.vhosts[queue.vhost].exchanges.get(&queue.settings.dead_letter.as_ref()?.exchange).copied()
    }

    fn land(&mut self, exchange: ExchangeKey, routing_key: &[u8], chart: &mut Chart) -> Landing {
        let properties = &Properties::default();
        let envelope = Envelope { routing_key, cc: Array::default(), bcc: Array::default(), properties };
        let mut misses = Vec::new();
        let targets = self.route_observed(exchange, &envelope, Passage::Probe, |key, matched| {
            chart.work += 1 + matched.len();
            misses.extend(matched.is_empty().then_some(key));
        });
        let queues = targets.queues.clone();
        self.router.recycle(targets);
        Landing { queues, misses }
    }

    /// A way from `start` back to it through queues that each drop messages by themselves. A retry loop has one that
    /// does not: there a consumer rejects, and a message that was rejected may return.
    fn find_cycle(&mut self, start: QueueKey, routing_key: Vec<u8>, chart: &mut Chart) -> Option<Vec<QueueKey>> {
        // Each arrival: the queue, the key, and the index of the arrival that led to it.
        let (mut arrivals, mut seen) = (vec![(start, routing_key, None)], BTreeSet::new());
        for index in 0.. {
            let (key, carried, _) = arrivals.get(index)?.clone();
            if chart.work > WORK_PER_QUEUE_MAX {
                chart.note_unchecked(ROUTES);
                break;
            }
            let queue = &self.queues[key];
            let Some(exchange) = self.dead_letter_exchange(key).filter(|_| !queue.drop_causes().is_empty()) else {
                continue;
            };
            let own_key = queue.settings.dead_letter.as_ref().and_then(|route| route.routing_key.as_deref());
            let routing_key = own_key.map_or(carried, Into::into);
            let next = self.land(exchange, &routing_key, chart).queues;
            if next.contains(&start) {
                let way_back = std::iter::successors(Some(index), |&index| arrivals[index].2);
                let mut cycle = Vec::from_iter([start].into_iter().chain(way_back.map(|index| arrivals[index].0)));
                cycle.reverse();
                return Some(cycle);
            }
            let unseen = next.into_iter().take(WORK_PER_QUEUE_MAX).filter(|&it| seen.insert((it, routing_key.clone())));
            arrivals.extend(unseen.map(|queue| (queue, routing_key.clone(), Some(index))));
        }
        None
    }
}
