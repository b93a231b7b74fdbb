//! Explain: the way that a message would take, as the router itself reports it.

mod near_miss;
mod search;

pub use near_miss::Miss;
pub use search::Suggestion;

use crate::access::Permission;
use crate::admin::{BindingDefinition, Caller, DestinationKind};
use crate::channel::copy_keys;
use crate::error::{Result, refuse};
use crate::routing::{Destination, Envelope, Matcher, Passage};
use crate::topology::{Binding, Exchange};
use crate::{Engine, ExchangeKey, names};
use leveret_wire::{Properties, TableBuf};
use search::Search;
use std::collections::BTreeSet;
use std::fmt;

const STEPS_MAX: usize = 1000;
/// The router names destinations, so where several bindings lead to one, each is tried alone. This bounds that work.
const TRIALS_MAX: usize = 4096;

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Exchange {
        exchange: String,
        kind: String,
    },
    Binding(BindingDefinition),
    /// Nothing matched in `exchange`.
    Alternate {
        exchange: String,
        alternate: String,
        exists: bool,
    },
    DeadEnd {
        exchange: String,
    },
    /// The steps after this one are taken when the message is due.
    Delay {
        exchange: String,
        delay_us: u64,
    },
    Cancel {
        exchange: String,
    },
    /// A queue or an exchange that would drop the message if it had seen its key.
    Deduplication {
        kind: DestinationKind,
        name: String,
    },
    DirectReply,
}

#[derive(Default)]
pub struct Trace {
    /// Whether it would reach a queue, now or when it is due, or a client that waits for a direct reply.
    pub is_routed: bool,
    pub queues: BTreeSet<String>,
    pub steps: Vec<Step>,
    /// Whether steps were left out. `queues` is always whole.
    pub is_truncated: bool,
    /// Nearest first. Whole once [`Engine::suggest`] has returned true.
    pub suggestions: Vec<Suggestion>,
    /// How many further near misses there are.
    pub suggestions_left_out: usize,
    trials: usize,
    search: Search,
}

impl Trace {
    fn has_room(&mut self) -> bool {
        self.is_truncated |= self.steps.len() >= STEPS_MAX || self.trials >= TRIALS_MAX;
        !self.is_truncated
    }

    fn push(&mut self, step: Step) {
        if self.has_room() {
            self.steps.push(step);
        }
    }
}

/// Whether an exchange with just this binding would pass the message on.
fn fits(exchange: &Exchange, binding: &Binding, envelope: &Envelope) -> bool {
    let definition = &exchange.definition;
    let mut matcher = Matcher::new(definition.matching_kind(), definition.arguments.view()).expect("it was declared");
    matcher.add(binding, "").expect("it was bound");
    let mut found = Vec::new();
    matcher.find(envelope, 1, &mut found);
    !found.is_empty()
}

/// What one trial of a binding costs. A headers exchange sorts the message's headers for each.
fn trial_cost(envelope: &Envelope) -> usize {
    1 + envelope.properties.headers.map_or(0, |headers| headers.as_bytes().len() / 256)
}

impl Engine {
    /// Routes a message that does not exist. `properties` are as in a content header.
    pub fn explain(
        &mut self,
        caller: &Caller,
        vhost: &str,
        (exchange, routing_key): (&str, &str),
        properties: &[u8],
    ) -> Result<Trace> {
        let actor = self.acting(caller, vhost)?;
        let may = |permission| actor.authorize(permission, actor.exchange(exchange));
        may(Permission::Write).or_else(|_| may(Permission::Read))?;
        let first = self.find_exchange(&actor, exchange)?;
        names::check_length("routing key", routing_key)?;
        if properties.len() > self.config.frame_max as usize {
            refuse!(PreconditionFailed, "the properties are larger than frame_max, {} bytes", self.config.frame_max);
        }
        let properties = &Properties::parse(properties)?;
        let (cc, bcc) = (copy_keys(properties, "CC")?, copy_keys(properties, "BCC")?);
        let (cc, bcc) = (cc.unwrap_or_default(), bcc.unwrap_or_default());
        let envelope = Envelope { routing_key: routing_key.as_bytes(), cc, bcc, properties };
        let mut trace = Trace { search: Search::new(routing_key, properties.headers), ..Trace::default() };
        self.follow(&mut trace, first, &envelope, Passage::Publish)?;
        Ok(trace)
    }

    fn follow(&mut self, trace: &mut Trace, first: ExchangeKey, envelope: &Envelope, passage: Passage) -> Result<()> {
        let mut stops = Vec::new();
        let mut targets = self.route_observed(first, envelope, passage, |key, matched| {
            stops.push((key, BTreeSet::from_iter(matched.iter().copied())));
        });
        let detours = targets.detours.take().unwrap_or_default();
        detours.fault.map_or(Ok(()), Err)?;
        trace.is_routed |= !targets.is_empty();
        trace.queues.extend(targets.queues.iter().map(|&queue| self.queues[queue].definition.name.clone()));
        let is_reply = !targets.repliers.is_empty();
        self.router.recycle(targets);

        for (key, matched) in stops {
            let Exchange { definition, alternate, vhost, .. } = &self.exchanges[key];
            let exchange = definition.name.clone();
            trace.push(Step::Exchange { exchange: exchange.clone(), kind: definition.matching_kind().into() });
            matched.iter().for_each(|&destination| self.name_bindings(trace, key, destination, envelope));
            if is_reply && exchange.is_empty() {
                trace.push(Step::DirectReply);
            } else if matched.is_empty() {
                trace.push(match alternate.clone() {
                    Some(alternate) => {
                        let exists = self.vhosts[*vhost].exchanges.contains_key(alternate.as_str());
                        Step::Alternate { exchange, alternate, exists }
                    }
                    None => Step::DeadEnd { exchange },
                });
            }
            trace.search.add(key, matched);
        }
        for filter in detours.filters {
            let (kind, name) = self.name_of(filter);
            trace.push(Step::Deduplication { kind, name: name.into() });
        }
        for key in detours.cancels {
            trace.push(Step::Cancel { exchange: self.exchanges[key].definition.name.clone() });
        }
        for key in detours.schedules {
            let exchange = self.exchanges[key].definition.name.clone();
            trace.push(Step::Delay { exchange, delay_us: detours.delay_us });
            self.follow(trace, key, envelope, Passage::Probe)?;
        }
        Ok(())
    }

    /// Adds a step for each binding by which the router went from `source` to `destination`.
    fn name_bindings(&self, trace: &mut Trace, source: ExchangeKey, destination: Destination, envelope: &Envelope) {
        if !trace.has_room() {
            return;
        }
        let exchange = &self.exchanges[source];
        let step = |binding: &Binding| Step::Binding(self.describe_binding(source, binding));
        let keyed = |key: &str| Binding { destination, routing_key: key.into(), arguments: TableBuf::default() };
        let from =
            |first| exchange.bindings.range(first..).map(|(it, _)| it).take_while(|it| it.destination == destination);
        if exchange.definition.name.is_empty() {
            trace.push(step(&keyed(self.name_of(destination).1)));
        } else if matches!(exchange.matcher, Matcher::Direct(_)) {
            let mut keys = BTreeSet::new();
            envelope.for_each_key(|key| keys.extend(str::from_utf8(key)));
            trace.trials += keys.len();
            for key in keys {
                let exact = from(keyed(key)).take_while(|binding| binding.routing_key == key);
                exact.take(STEPS_MAX).for_each(|binding| trace.push(step(binding)));
            }
        } else {
            for binding in from(Binding::first_to(destination)) {
                trace.trials += trial_cost(envelope);
                if !trace.has_room() {
                    return;
                } else if fits(exchange, binding, envelope) {
                    trace.push(step(binding));
                }
            }
        }
    }

    pub(crate) fn name_of(&self, destination: Destination) -> (DestinationKind, &str) {
        match destination {
            Destination::Queue(key) => (DestinationKind::Queue, &self.queues[key].definition.name),
            Destination::Exchange(key) => (DestinationKind::Exchange, &self.exchanges[key].definition.name),
        }
    }
}

/// An exchange's name, within a sentence.
pub(crate) fn title(exchange: &str) -> String {
    if exchange.is_empty() { "the default exchange".into() } else { format!("exchange '{exchange}'") }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exchange { exchange, kind } => write!(f, "{} ({kind}) routes it", title(exchange)),
            Self::Binding(BindingDefinition { routing_key, destination_kind, destination, arguments, .. }) => {
                let arguments =
                    arguments.view().iter().map(|(name, it)| format!(" {}={it}", String::from_utf8_lossy(name)));
                let (arguments, kind) = (String::from_iter(arguments), destination_kind.name());
                write!(f, "the binding '{routing_key}'{arguments} takes it to {kind} '{destination}'")
            }
            Self::Alternate { alternate, exists: true, .. } => {
                write!(f, "no binding matches, so it goes to the alternate exchange '{alternate}'")
            }
            Self::Alternate { alternate, exists: false, .. } => {
                write!(f, "no binding matches, and the alternate exchange '{alternate}' does not exist")
            }
            Self::DeadEnd { exchange } if exchange.is_empty() => write!(f, "no queue is named as the routing key"),
            Self::DeadEnd { .. } => write!(f, "no binding matches, and there is no alternate exchange"),
            Self::Delay { exchange, delay_us } => {
                write!(f, "{} keeps it for {} ms", title(exchange), delay_us.div_ceil(1000))
            }
            Self::Cancel { exchange } => write!(f, "{} takes it as a cancel, and does not route it", title(exchange)),
            Self::Deduplication { kind, name } => write!(f, "{} '{name}' drops it if it is a duplicate", kind.name()),
            Self::DirectReply => write!(f, "it goes to a client that waits for a direct reply"),
        }
    }
}
