//! The budget for what clients have sent and the broker cannot take yet: input, unfinished bodies, open transactions.
//!
//! Only more input can free most of that, so not everybody may be paused. When the budget is spent, the connection that
//! holds most goes on until it has finished. The others wait, first those that are at something large.

use leveret_broker::{Alarm, Broker, Budget, Charge, Use};
use leveret_store::Ticket;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

/// This much is covered by what a connection itself is charged, so a small message never waits.
const FREE_BYTES: u64 = 2 << 10;
/// One that holds this much waits while the pipeline is congested.
const SIZABLE_BYTES: u64 = 16 << 10;
/// A body or a transaction of this size is large.
const LARGE_BYTES: u64 = 256 << 10;
/// One that holds less than a part in this many of the budget need not wait for the largest alone.
const MODEST_SHARE: u64 = 16;
/// One read from a socket takes at most one part in this many of what is left of half the budget.
const READ_SHARE: u64 = 32;

pub struct Intake {
    budget: Budget,
    charge: RefCell<Charge>,
    /// The accounts that hold at least [`FREE_BYTES`], each as its bytes and its number.
    holders: RefCell<BTreeSet<(u64, u64)>>,
    accounts_opened: Cell<u64>,
    /// The account that may go on although the store is far behind, until the store has this batch.
    pass: Cell<(Option<u64>, Ticket)>,
    /// When a connection last had to wait for others, on the monotonic clock.
    pub waited_at: Cell<Option<u64>>,
    /// While a connection may be waiting, memory has been freed or another has become the largest.
    pub is_relieved: Cell<bool>,
}

impl Intake {
    pub fn new(budget: Budget) -> Self {
        let (charge, holders, accounts_opened, pass, waited_at, is_relieved) = Default::default();
        Self { budget, charge, holders, accounts_opened, pass, waited_at, is_relieved }
    }

    /// Moves, and the history of deliveries, can keep the store behind for good. So one account passes in each round.
    fn lets_pass(&self, account: u64, broker: &Broker) -> bool {
        if broker.applied() >= self.pass.get().1 {
            self.pass.set((Some(account), broker.latest_ticket()));
        }
        self.pass.get().0 == Some(account)
    }

    fn largest(&self) -> Option<(u64, u64)> {
        self.holders.borrow().last().copied()
    }
}

/// What one connection holds.
pub struct Account {
    intake: Rc<Intake>,
    number: u64,
    bytes: Cell<u64>,
    transaction_bytes: Cell<u64>,
    /// How many of its holdings are large, or will be.
    large: Cell<u32>,
    /// When the connection last made headway or was made to wait, on the monotonic clock, and what it held then.
    active: Cell<(u64, u64)>,
}

impl Account {
    pub fn open(intake: &Rc<Intake>) -> Rc<Self> {
        let number = intake.accounts_opened.replace(intake.accounts_opened.get() + 1);
        let (bytes, transaction_bytes, large, active) = Default::default();
        Rc::new(Self { intake: intake.clone(), number, bytes, transaction_bytes, large, active })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.get()
    }

    pub fn is_at_something_large(&self) -> bool {
        self.large.get() > 0
    }

    /// How much to read from the connection at once. All of it may have to be held.
    pub fn read_bytes(&self, broker: &Broker) -> u64 {
        let budget = &self.intake.budget;
        let left = (budget.limit(Use::Intake) / 2).saturating_sub(budget.used(Use::Intake));
        match broker.alarm() {
            Some(Alarm::Memory | Alarm::Both) => FREE_BYTES,
            _ if self.bytes() >= FREE_BYTES && self.is_largest() => u64::MAX,
            _ => (left / READ_SHARE).max(FREE_BYTES),
        }
    }

    /// Whether the connection may send more.
    pub fn may_grow(&self, broker: &Broker) -> bool {
        let (now_us, bytes) = (broker.now().monotonic_us, self.bytes());
        let may_grow = self.has_room(broker);
        // While others wait, a trickle is no headway, or it could keep them waiting for ever.
        let is_trickle = bytes >= LARGE_BYTES && bytes.abs_diff(self.active.get().1) < LARGE_BYTES;
        if !(may_grow && is_trickle && self.intake.waited_at.get().is_some()) {
            self.active.set((now_us, bytes));
        }
        if !may_grow && self.intake.budget.is_spent(Use::Intake) {
            self.intake.waited_at.set(Some(now_us));
        }
        may_grow
    }

    fn has_room(&self, broker: &Broker) -> bool {
        let budget = &self.intake.budget;
        let (used, limit) = (budget.used(Use::Intake), budget.limit(Use::Intake));
        let beside_largest = || used - self.intake.largest().map_or(0, |(bytes, _)| bytes);
        // A thousand publishes may have been admitted at once, and their bodies must not all end at once.
        let is_sizable = self.is_at_something_large() || self.bytes() >= SIZABLE_BYTES;
        if broker.is_congested() && is_sizable && !self.intake.lets_pass(self.number, broker) {
            return false;
        }
        if !self.is_at_something_large() {
            return self.bytes() < FREE_BYTES || beside_largest() < limit + limit / 4 || self.is_largest();
        }
        let (waiting, is_modest) = (broker.pipeline_bytes(), self.bytes() < limit / MODEST_SHARE);
        used + waiting < limit || (is_modest && beside_largest() + waiting < limit / 4) || self.is_largest()
    }

    /// What the connection's open transactions hold, but for the one with this holding.
    pub fn transaction_bytes_beside(&self, holding: &Holding) -> u64 {
        self.transaction_bytes.get() - holding.bytes
    }

    /// Since when the connection has been idle, if it is the one for which others would wait.
    pub fn obstructs_since(&self) -> Option<u64> {
        (self.bytes() >= FREE_BYTES && self.is_largest()).then(|| self.active.get().0)
    }

    /// The time until now does not count as idle.
    pub fn excuse(&self, now_us: u64) {
        self.active.set((now_us, self.bytes()));
    }

    /// Whether other connections wait for this one to finish.
    pub fn is_awaited(&self) -> bool {
        self.intake.waited_at.get().is_some() && self.obstructs_since().is_some()
    }

    pub fn is_largest(&self) -> bool {
        self.intake.largest().is_none_or(|(_, number)| number == self.number)
    }

    fn change(&self, from: u64, to: u64) {
        let (old, new, Intake { budget, charge, holders, .. }) =
            (self.bytes(), self.bytes() - from + to, &*self.intake);
        self.bytes.set(new);
        let was_largest = self.is_largest();
        charge.borrow_mut().set(budget, Use::Intake, budget.used(Use::Intake) - from + to);
        if old.max(new) >= FREE_BYTES {
            let mut holders = holders.borrow_mut();
            holders.remove(&(old, self.number));
            holders.extend((new >= FREE_BYTES).then_some((new, self.number)));
        }
        if self.intake.waited_at.get().is_some() && (new < old || self.is_largest() != was_largest) {
            self.intake.is_relieved.set(true);
        }
    }
}

/// The bytes of a connection's input, of one body, or of one transaction. They count until this is dropped.
#[derive(Default)]
pub struct Holding {
    account: Option<Rc<Account>>,
    bytes: u64,
    is_large: bool,
    is_transaction: bool,
}

impl Holding {
    /// `final_bytes` is what the holding is known to grow to.
    #[inline]
    pub fn set(&mut self, account: &Rc<Account>, bytes: u64, final_bytes: u64) {
        let becomes_large = !self.is_large && final_bytes >= LARGE_BYTES;
        if bytes != self.bytes || becomes_large {
            self.account.get_or_insert_with(|| account.clone()).change(self.bytes, bytes);
            account.large.set(account.large.get() + u32::from(becomes_large));
            (self.bytes, self.is_large) = (bytes, self.is_large || becomes_large);
        }
    }

    pub fn set_transaction(&mut self, account: &Rc<Account>, bytes: u64) {
        account.transaction_bytes.set(account.transaction_bytes_beside(self) + bytes);
        self.is_transaction = true;
        self.set(account, bytes, bytes);
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        if let Some(account) = &self.account {
            if self.is_transaction {
                account.transaction_bytes.set(account.transaction_bytes_beside(self));
            }
            account.change(self.bytes, 0);
            account.large.set(account.large.get() - u32::from(self.is_large));
        }
    }
}
