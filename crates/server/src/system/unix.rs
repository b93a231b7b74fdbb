//! Signals and file descriptors.

use std::{fs, io};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Ready on SIGTERM or SIGINT. The handlers are in place when this returns.
pub fn stop_request() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// A stream of SIGHUPs. Once one exists, SIGHUP no longer ends the process.
pub struct Hangups(Signal);

impl Hangups {
    pub fn listen() -> io::Result<Self> {
        signal(SignalKind::hangup()).map(Self)
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}

pub fn open_files() -> Option<u64> {
    super::open_files_if_counted().or_else(|| Some(fs::read_dir("/dev/fd").ok()?.count() as u64))
}

pub fn open_files_max() -> Option<u64> {
    rlimit::Resource::NOFILE.get_soft().ok()
}
