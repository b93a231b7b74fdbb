//! A machine in the simulation: turmoil's network, and a disk that takes its time.

use futures_util::future::BoxFuture;
use leveret_cluster::{Host, PeerConnection};
use leveret_store::pipeline::{DiskSpace, JournalMonitor};
use leveret_store::{Pace, Release, Result, Store, Tuning, unless_full};
use std::sync::Mutex;
use std::time::Duration;
use std::{fmt, future, io, task};
use turmoil::net::TcpStream;

/// Small enough that a few dozen messages spill, and that a node which was away for a second needs a snapshot.
pub const TINY: Tuning = Tuning {
    journal_file_bytes: 32 << 10,
    checkpoint_bytes: 96 << 10,
    tail_bytes: 16 << 10,
    backlog_tail_bytes: 16 << 10,
    own_file_bytes: 4 << 10,
    block_bytes: 512,
    filter_bytes: 1 << 10,
};

pub struct SimHost {
    random: Mutex<fastrand::Rng>,
    pub failure: Mutex<Option<String>>,
}

impl SimHost {
    pub fn new(seed: u64) -> Self {
        Self { random: Mutex::new(fastrand::Rng::with_seed(seed)), failure: Mutex::new(None) }
    }
}

/// Maintenance that finds the disk full is left for the next round.
pub struct RetryWhenFull;

impl DiskSpace for RetryWhenFull {
    fn maintain(&mut self, store: &mut Store, pace: Pace) -> Result<Option<Release>> {
        unless_full(store.maintain(pace)).map(Option::flatten)
    }
}

impl JournalMonitor for SimHost {}

impl Host for SimHost {
    fn connect(&self, address: &str) -> BoxFuture<'static, io::Result<PeerConnection>> {
        let address = address.to_owned();
        Box::pin(async {
            Ok(PeerConnection { stream: Box::new(TcpStream::connect(address).await?), binding: [0; 32] })
        })
    }

    /// Whatever wakes a worker, it acts a little later, and now and then much later.
    fn spawn_disk_work(&self, _: &'static str, mut work: BoxFuture<'static, ()>) {
        let (mut random, mut delay) = (self.random.lock().unwrap().fork(), None);
        tokio::spawn(future::poll_fn(move |context| {
            let mut draw =
                || Duration::from_millis(if random.u8(..100) == 0 { random.u64(..250) } else { random.u64(..8) });
            task::ready!(delay.get_or_insert_with(|| Box::pin(tokio::time::sleep(draw()))).as_mut().poll(context));
            delay = None;
            work.as_mut().poll(context)
        }));
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        self.random.lock().unwrap().fill(bytes);
    }

    fn is_short_of_disk(&self) -> bool {
        false
    }

    fn has_hung_disk(&self) -> bool {
        false
    }

    fn vitals(&self) -> String {
        String::new()
    }

    fn fail(&self, cause: &dyn fmt::Display) {
        self.failure.lock().unwrap().get_or_insert(cause.to_string());
    }
}
