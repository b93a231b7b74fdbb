//! The console's events stand for signals. There is no SIGHUP, and no limit on handles that a broker would reach.

use std::{future, io};
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};

/// The handlers are in place when this returns.
pub fn stop_request() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut quit, mut close, mut shutdown) =
        (ctrl_c()?, ctrl_break()?, ctrl_close()?, ctrl_shutdown()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = quit.recv() => {}
            _ = close.recv() => {}
            _ = shutdown.recv() => {}
        }
    })
}

pub struct Hangups;

impl Hangups {
    pub fn listen() -> io::Result<Self> {
        Ok(Self)
    }

    pub async fn next(&mut self) {
        future::pending().await
    }
}

pub fn open_files() -> Option<u64> {
    None
}

pub fn open_files_max() -> Option<u64> {
    None
}
