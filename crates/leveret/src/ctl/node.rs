//! Whether the broker is up, and its name.

use super::context::Ctl;
use crate::failure::{CommandFailure, ExitKind, Result};
use crate::remote::ApiClient;
use leveret_api::ClusterStatus;
use serde::de::IgnoredAny;
use serde_json::json;
use std::time::{Duration, Instant};

const STARTUP_SECONDS_DEFAULT: u32 = 300;
const STARTUP_POLL: Duration = Duration::from_millis(100);

pub fn ping(ctl: &Ctl) -> Result {
    ctl.out.banner(format!("Will ping {}. This only checks that it answers.", ctl.api()?.base()))?;
    // This route checks the login on the engine's thread, so an answer shows that the engine runs.
    if let Err(failure) = ctl.api()?.get::<IgnoredAny>(&["whoami"]) {
        // A node that lacks a majority is alive, and restarting it would not help.
        let is_member =
            || ctl.api().and_then(|api| api.get::<ClusterStatus>(&["cluster"])).is_ok_and(|it| it.clustered);
        if failure.status != Some(503) || !is_member() {
            return Err(failure);
        }
        ctl.out.warn(&failure.message);
    }
    ctl.out.line("Ping succeeded")
}

pub fn await_startup(ctl: &Ctl) -> Result {
    wait_for(ctl, "no start", |api| api.get::<IgnoredAny>(&["whoami"]).map(drop))
}

/// Repeats `check` for as long as it finds something unavailable.
/// It connects anew each time, since a broker that starts has a new token.
pub fn wait_for(ctl: &Ctl, lack: &str, check: impl Fn(&ApiClient) -> Result) -> Result {
    let seconds = ctl.connection.timeout.unwrap_or(STARTUP_SECONDS_DEFAULT);
    let deadline = Instant::now() + Duration::from_secs(seconds.into());
    loop {
        match ctl.connect().and_then(|api| check(&api)) {
            Err(CommandFailure { exit: ExitKind::Unavailable | ExitKind::Timeout, message, .. })
                if Instant::now() >= deadline =>
            {
                return Err(ExitKind::Timeout.because(format!("{lack} within {seconds} seconds: {message}")));
            }
            Err(CommandFailure { exit: ExitKind::Unavailable | ExitKind::Timeout, .. }) => {
                std::thread::sleep(STARTUP_POLL)
            }
            outcome => return outcome,
        }
    }
}

pub fn set_cluster_name(ctl: &Ctl, name: &str) -> Result {
    ctl.out.banner(format!("Setting cluster name to {name} ..."))?;
    ctl.api()?.put(&["cluster-name"], json!({"name": name}))
}
