//! The one budget for memory whose size clients decide.
//!
//! Each use has a share. The shares add up to more than the whole, so a use may take only what the others leave, but
//! always a quarter of its share: no use can starve another. Each user of the budget says what waits when it is spent.

use crate::config::BrokerConfig;
use crate::refusal::{Result, refuse};
use std::cell::Cell;
use std::rc::Rc;

/// About the memory of a queue that no client declares.
pub(crate) const INTERNAL_QUEUE_BYTES: u64 = 2560;
/// What a client names or asks for is charged this many times its size. A share that was all resident would leave too
/// little for the largest messages.
pub const CLIENT_TEXT_FACTOR: u64 = 2;
const FLOOR_DIVISOR: u64 = 4;
/// Of the topology's share, one part in this many is kept for clients, so that somebody can still consume and delete.
const CLIENTS_RESERVE_DIVISOR: u64 = 8;
/// History may take one part in this many of the budget, up to what can be gone through in one turn.
const HISTORY_DIVISOR: u64 = 8;
const HISTORY_BYTES_MAX: u64 = 96 << 20;
/// Idle queues and channels keep buffers, which may come to one part in this many of the budget.
const AT_REST_DIVISOR: u64 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// Queues, exchanges and bindings.
    Topology,
    /// Connections, channels and consumers.
    Clients,
    /// What is known of each message that is unacknowledged, requeued, or on its way out of a queue.
    Leases,
    /// Messages that queues and leases keep in memory.
    Cache,
    /// Set aside for pages on their way from the store.
    Reads,
    /// Records on their way to the store.
    Pipeline,
    /// What clients have sent and the broker cannot take yet.
    Intake,
    /// What clients have yet to read.
    Output,
    /// What is known of each volume of history.
    History,
    /// What the store knows of where the messages are on the disk. It leaves the others less, and at last moves wait.
    Index,
    /// The headers that consumers have added to messages, until those are written again.
    Annotations,
}

impl Use {
    pub const ALL: [Self; 11] = [
        Self::Topology,
        Self::Clients,
        Self::Leases,
        Self::Cache,
        Self::Reads,
        Self::Pipeline,
        Self::Intake,
        Self::Output,
        Self::History,
        Self::Index,
        Self::Annotations,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Topology => "topology",
            Self::Clients => "clients",
            Self::Leases => "leases",
            Self::Cache => "cache",
            Self::Reads => "reads",
            Self::Pipeline => "pipeline",
            Self::Intake => "intake",
            Self::Output => "output",
            Self::History => "history",
            Self::Index => "index",
            Self::Annotations => "annotations",
        }
    }
}

/// Clones share the accounts.
#[derive(Clone)]
pub struct Budget(Rc<Accounts>);

struct Accounts {
    total: u64,
    by_use: [Account; Use::ALL.len()],
}

struct Account {
    share: u64,
    limit: Cell<u64>,
    used: Cell<u64>,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(&BrokerConfig::default())
    }
}

impl Budget {
    pub(crate) fn new(&BrokerConfig { memory, cache_bytes, pipeline_bytes, .. }: &BrokerConfig) -> Self {
        let by_use = Use::ALL.map(|purpose| {
            let share = match purpose {
                Use::Topology | Use::Clients => memory.topology,
                Use::Leases => memory.leases,
                Use::Cache => cache_bytes,
                Use::Reads => cache_bytes / 2,
                Use::Pipeline => pipeline_bytes,
                Use::Intake => memory.intake,
                Use::Output => memory.output,
                Use::History => (memory.total / HISTORY_DIVISOR).min(HISTORY_BYTES_MAX),
                Use::Index => memory.total,
                Use::Annotations => memory.leases / 2,
            };
            Account { share, limit: share.into(), used: 0.into() }
        });
        Self(Rc::new(Accounts { total: memory.total, by_use }))
    }

    #[inline]
    fn account(&self, purpose: Use) -> &Account {
        &self.0.by_use[purpose as usize]
    }

    #[inline]
    pub fn used(&self, purpose: Use) -> u64 {
        self.account(purpose).used.get()
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.total
    }

    /// Whether so little of what is charged can drain away that blocking publishers would free next to nothing.
    pub fn is_at_rest(&self) -> bool {
        let passing = Use::ALL.into_iter().filter(|it| !matches!(it, Use::Topology | Use::Clients | Use::History));
        passing.map(|purpose| self.used(purpose)).sum::<u64>() < self.0.total / AT_REST_DIVISOR
    }

    /// How much the use may take, beside what the others have.
    #[inline]
    pub fn limit(&self, purpose: Use) -> u64 {
        let Account { share, limit, .. } = self.account(purpose);
        let reserve = || share / CLIENTS_RESERVE_DIVISOR;
        match purpose {
            Use::Topology => share.saturating_sub(self.used(Use::Clients).max(reserve())),
            Use::Clients => share.saturating_sub(self.used(Use::Topology)).max(reserve()),
            _ => limit.get(),
        }
    }

    #[inline]
    pub fn is_spent(&self, purpose: Use) -> bool {
        self.used(purpose) >= self.limit(purpose)
    }

    /// For topology and clients, which cannot wait for memory: nothing frees it but a client's own act.
    pub fn check_room(&self, purpose: Use, bytes: u64, what: &str) -> Result<()> {
        let (used, limit) = (self.used(purpose), self.limit(purpose));
        if bytes > 0 && used + bytes > limit {
            refuse!(
                PreconditionFailed,
                "no memory for {what}: it needs {bytes} bytes, and {used} of the {limit} bytes that the broker's memory \
                 limit leaves for {} are in use",
                purpose.name()
            );
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn add(&self, purpose: Use, bytes: u64) {
        self.account(purpose).used.set(self.used(purpose) + bytes);
    }

    #[inline]
    pub(crate) fn subtract(&self, purpose: Use, bytes: u64) {
        self.account(purpose).used.set(self.used(purpose) - bytes);
    }

    #[inline]
    pub(crate) fn set(&self, purpose: Use, bytes: u64) {
        self.account(purpose).used.set(bytes);
    }

    /// Lowers the limit of the pipeline to `bytes`, or restores it.
    pub(crate) fn narrow_pipeline(&self, bytes: u64) {
        let Account { share, limit, .. } = self.account(Use::Pipeline);
        limit.set(bytes.min(*share));
    }

    /// Gives each use that can yield what the others leave it. With `is_short`, only leases get more than their floor,
    /// since consumers are what ends an alarm.
    pub(crate) fn rebalance(&self, is_short: bool) {
        let used: u64 = Use::ALL.into_iter().map(|purpose| self.used(purpose)).sum();
        for purpose in [Use::Leases, Use::Cache, Use::Reads, Use::Intake, Use::Output] {
            let Account { share, limit, used: own } = self.account(purpose);
            let left =
                if is_short && purpose != Use::Leases { 0 } else { self.0.total.saturating_sub(used - own.get()) };
            limit.set(left.clamp(share / FLOOR_DIVISOR, *share));
        }
    }
}

/// Memory that counts toward the budget until this is dropped.
#[derive(Default)]
pub struct Charge {
    account: Option<(Budget, Use)>,
    bytes: u64,
}

impl Charge {
    pub fn new(budget: &Budget, purpose: Use, bytes: u64) -> Self {
        budget.add(purpose, bytes);
        Self { account: Some((budget.clone(), purpose)), bytes }
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// One charge is always for the same use.
    #[inline]
    pub fn set(&mut self, budget: &Budget, purpose: Use, bytes: u64) {
        if bytes != self.bytes {
            self.account.get_or_insert_with(|| (budget.clone(), purpose));
            budget.set(purpose, budget.used(purpose) - self.bytes + bytes);
            self.bytes = bytes;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.iter().for_each(|(budget, purpose)| budget.subtract(*purpose, self.bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::MemoryShares;

    fn budget() -> Budget {
        let memory = MemoryShares { total: 1000, topology: 800, leases: 400, intake: 400, output: 400 };
        Budget::new(&BrokerConfig { memory, ..BrokerConfig::default() })
    }

    #[test]
    fn a_use_gets_what_the_others_leave_and_never_less_than_its_floor() {
        let (budget, mut topology) = (budget(), Charge::default());
        let limits = [0, 700, 1000, 0].map(|bytes| {
            topology.set(&budget, Use::Topology, bytes);
            budget.rebalance(false);
            budget.limit(Use::Output)
        });
        assert_eq!(limits, [400, 300, 100, 400]);
    }

    #[test]
    fn topology_leaves_room_for_clients_even_if_a_start_has_found_too_much_of_it() {
        let budget = budget();
        assert!(budget.check_room(Use::Topology, 701, "a queue").is_err());
        let _stored = Charge::new(&budget, Use::Topology, 5000);
        assert_eq!([100, 101].map(|bytes| budget.check_room(Use::Clients, bytes, "a channel").is_ok()), [true, false]);
    }
}
