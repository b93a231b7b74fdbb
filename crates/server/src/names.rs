//! The names that this process last heard. A member that is out cannot say its own, and only an engine knows the
//! cluster's.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

#[derive(Default)]
pub struct Names(Mutex<Heard>);

#[derive(Default)]
struct Heard {
    cluster: Option<String>,
    by_address: BTreeMap<String, String>,
}

impl Names {
    pub fn cluster(&self) -> Option<String> {
        self.lock().cluster.clone()
    }

    pub fn set_cluster(&self, name: String) {
        self.lock().cluster = Some(name);
    }

    /// The name of the member at `address`.
    pub fn at(&self, address: &str) -> Option<String> {
        self.lock().by_address.get(address).cloned()
    }

    pub(crate) fn set_member(&self, address: String, name: String) {
        self.lock().by_address.insert(address, name);
    }

    pub(crate) fn retain_members(&self, is_member: impl Fn(&str) -> bool) {
        self.lock().by_address.retain(|address, _| is_member(address));
    }

    fn lock(&self) -> MutexGuard<'_, Heard> {
        self.0.lock().expect("a panic ends the process")
    }
}
