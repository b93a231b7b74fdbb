//! The warnings and errors that a test's broker has logged.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

thread_local! {
    static LOG: RefCell<Vec<u8>> = RefCell::default();
}

struct ThreadLog;

impl io::Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One subscriber serves all tests, since `tracing` remembers for the whole process that nobody listens to a line.
pub(super) fn capture() {
    static INSTALLED: Once = Once::new();
    let subscriber = || tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).without_time();
    INSTALLED.call_once(|| subscriber().with_writer(|| ThreadLog).init());
}

/// What this thread has logged since it last looked.
pub fn take_log() -> String {
    String::from_utf8(LOG.take()).unwrap()
}
