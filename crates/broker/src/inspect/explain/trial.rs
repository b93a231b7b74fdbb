//! Trying one binding by itself.

use crate::catalog::binding::Binding;
use crate::catalog::objects::Exchange;
use crate::catalog::routing::matcher::Matcher;
use crate::message::envelope::Envelope;

/// Whether an exchange with just this binding would pass the message on.
pub(super) fn fits(exchange: &Exchange, binding: &Binding, envelope: &Envelope) -> bool {
    let mut matcher = Matcher::new(&exchange.definition).expect("it was declared");
    matcher.add(binding, "").expect("it was bound");
    let mut found = Vec::new();
    matcher.find(envelope, 1, &mut 0, &mut found);
    !found.is_empty()
}

/// What one trial of a binding costs. A headers exchange sorts the message's headers for each.
pub(super) fn trial_cost(envelope: &Envelope) -> usize {
    1 + envelope.properties.headers.map_or(0, |headers| headers.as_bytes().len() / 256)
}
