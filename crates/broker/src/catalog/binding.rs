//! Bindings, and an exchange's set of them.

use crate::keys::Destination;
use leveret_codec::TableBuf;
use leveret_store::DefinitionId;
use std::collections::BTreeMap;
use std::ops::Bound;

/// Ordered by destination first, so that the bindings to one queue stand together.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Binding {
    pub destination: Destination,
    pub routing_key: String,
    /// Sorted by key.
    pub arguments: TableBuf,
}

impl Binding {
    pub fn plain(destination: Destination, routing_key: &str) -> Self {
        Self { destination, routing_key: routing_key.into(), arguments: TableBuf::default() }
    }
}

/// The bindings that start at one exchange, each with its id if it is stored.
#[derive(Default)]
pub(crate) struct Bindings(BTreeMap<Binding, Option<DefinitionId>>);

impl Bindings {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, binding: &Binding) -> bool {
        self.0.contains_key(binding)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Binding> {
        self.0.keys()
    }

    /// Those after `last`, or with `None` all.
    pub fn after(&self, last: Option<&Binding>) -> impl Iterator<Item = &Binding> + use<'_> {
        self.0.range((last.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)).map(|(binding, _)| binding)
    }

    /// Those to `destination`, from the first whose routing key is at least `first_key`.
    pub fn to(&self, destination: Destination, first_key: &str) -> impl Iterator<Item = &Binding> + use<'_> {
        let rest = self.0.range(Binding::plain(destination, first_key)..).map(|(binding, _)| binding);
        rest.take_while(move |binding| binding.destination == destination)
    }

    pub(super) fn insert(&mut self, binding: Binding, id: Option<DefinitionId>) {
        self.0.insert(binding, id);
    }

    /// Returns the id that the binding is stored under.
    pub(super) fn remove(&mut self, binding: &Binding) -> Option<DefinitionId> {
        self.0.remove(binding).expect("it is bound")
    }
}
