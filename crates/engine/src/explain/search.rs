//! Going through the bindings of the exchanges on a message's way, some in each turn.

use super::near_miss::{Miss, blurred};
use super::{Trace, fits, trial_cost};
use crate::admin::BindingDefinition;
use crate::routing::{Destination, Envelope, Matcher};
use crate::topology::{Binding, Exchange};
use crate::{Engine, ExchangeKey};
use leveret_wire::{Array, Properties, Table, TableBuf};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

const SUGGESTIONS_MAX: usize = 10;
const TRIALS_PER_TURN: usize = 256;

#[derive(Debug, Clone, PartialEq)]
pub struct Suggestion {
    pub binding: BindingDefinition,
    pub miss: Miss,
}

#[derive(Default)]
pub(super) struct Search {
    routing_key: String,
    blurred_headers: TableBuf,
    /// Each with the destinations that it did pass the message to. No binding to those is a miss.
    exchanges: BTreeMap<ExchangeKey, BTreeSet<Destination>>,
    /// How far it is in the first of those: the last binding tried, and how many were.
    last: Option<Binding>,
    tried: usize,
}

impl Search {
    pub fn new(routing_key: &str, headers: Option<Table>) -> Self {
        Self {
            routing_key: routing_key.into(),
            blurred_headers: blurred(headers.unwrap_or_default()),
            ..Self::default()
        }
    }

    pub fn add(&mut self, exchange: ExchangeKey, matched: BTreeSet<Destination>) {
        self.exchanges.insert(exchange, matched);
    }
}

impl Engine {
    /// Does one turn's share of the search for near misses, and returns whether it is over.
    pub fn suggest(&self, Trace { search, suggestions, suggestions_left_out, .. }: &mut Trace) -> bool {
        let properties = &Properties { headers: Some(search.blurred_headers.view()), ..Properties::default() };
        let envelope = Envelope { routing_key: b"", cc: Array::default(), bcc: Array::default(), properties };
        // An edit distance takes the product of two lengths.
        let cost = trial_cost(&envelope) + search.routing_key.len() / 32;
        for _ in 0..TRIALS_PER_TURN.div_ceil(cost) {
            let Some((&key, matched)) = search.exchanges.first_key_value() else { break };
            let next = |exchange| Some((exchange, self.next_binding(exchange, search.last.as_ref(), search.tried)?));
            let Some((exchange, binding)) = self.exchanges.get(key).and_then(next) else {
                search.exchanges.pop_first();
                (search.last, search.tried) = (None, 0);
                continue;
            };
            let miss = match exchange.matcher {
                _ if matched.contains(&binding.destination) => None,
                Matcher::Direct(_) => Miss::between(&binding.routing_key, &search.routing_key, false),
                Matcher::Topic(_) => Miss::between(&binding.routing_key, &search.routing_key, true),
                Matcher::Headers(_) => {
                    let blurred = Binding { arguments: blurred(binding.arguments.view()), ..binding.clone() };
                    fits(exchange, &blurred, &envelope).then_some(Miss::Headers)
                }
                Matcher::Fanout(_) | Matcher::ConsistentHash(_) => None,
            };
            suggestions.extend(miss.map(|miss| Suggestion { binding: self.describe_binding(key, &binding), miss }));
            (search.last, search.tried) = (Some(binding), search.tried + 1);
        }
        suggestions.sort_by_key(|suggestion| suggestion.miss);
        *suggestions_left_out += suggestions.len().saturating_sub(SUGGESTIONS_MAX);
        suggestions.truncate(SUGGESTIONS_MAX);
        search.exchanges.is_empty()
    }

    /// The default exchange has one to each queue.
    fn next_binding(&self, exchange: &Exchange, last: Option<&Binding>, tried: usize) -> Option<Binding> {
        if exchange.definition.name.is_empty() {
            let (name, &queue) = self.vhosts[exchange.vhost].queues.get_index(tried)?;
            return Some(Binding { routing_key: name.to_string(), ..Binding::first_to(Destination::Queue(queue)) });
        }
        exchange.bindings.range((last.map_or(Unbounded, Excluded), Unbounded)).next().map(|(next, _)| next.clone())
    }
}
