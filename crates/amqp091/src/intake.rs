//! One budget for what clients have sent and the broker cannot take yet: unfinished bodies and open transactions.
//!
//! Only more input can free that memory, so not everybody may be paused. When the budget is spent, the connection that
//! holds most goes on until it has finished, and the others that hold much wait.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

/// A connection that holds less than this never waits, so ordinary messages and transactions pass the large ones.
const FREE_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub(crate) struct Intake {
    bytes: Cell<u64>,
    /// The accounts that hold at least [`FREE_BYTES`], each as its bytes and its number.
    large: RefCell<BTreeSet<(u64, u64)>>,
    accounts_opened: Cell<u64>,
}

/// What one connection holds.
pub(crate) struct Account {
    intake: Rc<Intake>,
    number: u64,
    bytes: Cell<u64>,
    /// When the connection last added to it or was made to wait, on the monotonic clock.
    active_at: Cell<u64>,
}

impl Account {
    pub fn open(intake: &Rc<Intake>) -> Rc<Self> {
        let number = intake.accounts_opened.replace(intake.accounts_opened.get() + 1);
        Rc::new(Self { intake: intake.clone(), number, bytes: 0.into(), active_at: 0.into() })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.get()
    }

    /// Whether the connection may send more. What waits for the store counts toward `budget` too.
    pub fn may_grow(&self, budget: u64, pipeline_bytes: u64, now_us: u64) -> bool {
        self.active_at.set(now_us);
        let others = if self.is_largest() { 0 } else { self.intake.bytes.get() };
        self.bytes() < FREE_BYTES || others + pipeline_bytes < budget
    }

    /// Since when the connection has been idle, if others may be waiting for it to finish.
    pub fn obstructs_since(&self, budget: u64) -> Option<u64> {
        let is_spent = self.intake.bytes.get() >= budget && self.intake.large.borrow().len() > 1;
        (is_spent && self.is_largest()).then(|| self.active_at.get())
    }

    fn is_largest(&self) -> bool {
        self.intake.large.borrow().last() == Some(&(self.bytes(), self.number))
    }

    fn change(&self, from: u64, to: u64) {
        let (old, new) = (self.bytes(), self.bytes() - from + to);
        self.bytes.set(new);
        self.intake.bytes.set(self.intake.bytes.get() - from + to);
        if old.max(new) >= FREE_BYTES {
            let mut large = self.intake.large.borrow_mut();
            large.remove(&(old, self.number));
            large.extend((new >= FREE_BYTES).then_some((new, self.number)));
        }
    }
}

/// The bytes of one body or one transaction. They count until this is dropped.
#[derive(Default)]
pub(crate) struct Charge {
    account: Option<Rc<Account>>,
    bytes: u64,
}

impl Charge {
    pub fn set(&mut self, account: &Rc<Account>, bytes: u64) {
        self.account.get_or_insert_with(|| account.clone()).change(self.bytes, bytes);
        self.bytes = bytes;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.iter().for_each(|account| account.change(self.bytes, 0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_the_budget_spent_only_the_largest_and_the_small_go_on() {
        let (intake, budget) = (Rc::default(), 5 * FREE_BYTES);
        let accounts = [(); 3].map(|()| Account::open(&intake));
        let mut charges = [(); 3].map(|()| Charge::default());
        for ((charge, account), bytes) in
            charges.iter_mut().zip(&accounts).zip([FREE_BYTES - 1, 2 * FREE_BYTES, 3 * FREE_BYTES])
        {
            charge.set(account, bytes);
        }
        let going_on = |pipeline_bytes| accounts.each_ref().map(|account| account.may_grow(budget, pipeline_bytes, 0));
        assert_eq!((going_on(0), going_on(budget)), ([true, false, true], [true, false, false]));
        charges[2] = Charge::default();
        assert_eq!(going_on(0), [true; 3]);
    }
}
