//! Whether the broker is up, its name, and its definitions.

use super::Ctl;
use crate::remote::{Client, Exit, Failure, Method, Refused, Result};
use leveret_engine::admin::Imported;
use leveret_management::definitions::BYTES_MAX;
use leveret_store::disk::private_file;
use serde_json::json;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

const STARTUP_SECONDS_DEFAULT: u32 = 300;
const STARTUP_POLL: Duration = Duration::from_millis(100);

impl Ctl {
    pub(super) fn ping(&self) -> Result {
        self.out.banner(format!("Will ping {}. This only checks that it answers.", self.api()?.base()))?;
        // Logging in takes a turn of the engine.
        if let Err(failure) = self.api()?.get(&["whoami"]) {
            // A node that lacks a majority is alive, and restarting it would not help.
            let is_member = || self.api().and_then(|api| api.get(&["cluster"])).is_ok_and(|it| it["clustered"] == true);
            if failure.status != Some(503) || !is_member() {
                return Err(failure);
            }
            self.out.warn(&failure.message);
        }
        self.out.text("Ping succeeded")
    }

    pub(super) fn await_startup(&self) -> Result {
        self.wait_for("no start", |api| api.get(&["whoami"]).map(drop))
    }

    /// Repeats `check` for as long as it finds something unavailable. A broker that starts has a new token.
    pub(super) fn wait_for(&self, lack: &str, check: impl Fn(&Client) -> Result) -> Result {
        let seconds = self.connection.timeout.unwrap_or(STARTUP_SECONDS_DEFAULT);
        let deadline = Instant::now() + Duration::from_secs(seconds.into());
        loop {
            match self.connect().and_then(|api| check(&api)) {
                Err(Failure { exit: Exit::Unavailable | Exit::Timeout, message, .. }) if Instant::now() >= deadline => {
                    return Err(Exit::Timeout.because(format!("{lack} within {seconds} seconds: {message}")));
                }
                Err(Failure { exit: Exit::Unavailable | Exit::Timeout, .. }) => std::thread::sleep(STARTUP_POLL),
                outcome => return outcome,
            }
        }
    }

    pub(super) fn set_cluster_name(&self, name: &str) -> Result {
        self.out.banner(format!("Setting cluster name to {name} ..."))?;
        self.api()?.put(&["cluster-name"], json!({"name": name}))
    }

    pub(super) fn export_definitions(&self, path: &Path) -> Result {
        let fetch = || self.api()?.send(Method::GET, &self.definitions_path()?, &[], &[], b"");
        if path == "-" {
            return Ok(io::stdout().write_all(&fetch()?)?);
        }
        // Fetched first, so that a failure leaves an earlier export as it was.
        let definitions = fetch()?;
        let unwritable = |error| Exit::Data.because(format!("Could not write file {}: {error}", path.display()));
        // It holds password hashes.
        let file = private_file().write(true).create(true).truncate(true).open(path);
        file.and_then(|mut file| file.write_all(&definitions)).map_err(unwritable)?;
        self.out.banner(format!("Exporting definitions in JSON to a file at \"{}\" ...", path.display()))
    }

    pub(super) fn import_definitions(&self, path: Option<&Path>) -> Result {
        let source: Box<dyn Read> = match path.filter(|&path| path != "-") {
            Some(path) => {
                let unreadable = |error| Exit::Data.because(format!("Could not read file {}: {error}", path.display()));
                let file = File::open(path).map_err(unreadable)?;
                self.out.banner(format!("Importing definitions in JSON from a file at \"{}\" ...", path.display()))?;
                Box::new(file)
            }
            None => {
                self.out.banner("Importing definitions in JSON from standard input ...")?;
                Box::new(io::stdin())
            }
        };
        let mut definitions = Vec::new();
        if source.take(BYTES_MAX as u64 + 1).read_to_end(&mut definitions)? > BYTES_MAX {
            return Err(Exit::Data.because(leveret_management::definitions::too_large()));
        }
        let (api, path) = (self.api()?, self.definitions_path()?);
        let reply = api.send(Method::POST, &path, &[("report", "true")], &[], &definitions).invalid_as(Exit::Data)?;
        let report: Imported = serde_json::from_slice(&reply)
            .map_err(|_| Exit::Incomplete.because("the broker took the file, but did not say what it imported"))?;
        report.left_out.iter().for_each(|sentence| self.out.warn(sentence));
        if self.out.is_json() { self.out.json(&json!(report)) } else { self.out.banner(report.to_string()) }?;
        if !report.left_out.is_empty() {
            return Err(Exit::Incomplete.because("the definitions were imported, except as the warnings say"));
        }
        self.out.banner("Successfully imported the definitions.")
    }

    fn definitions_path(&self) -> Result<Vec<&str>> {
        match &self.named_vhost {
            Some(vhost) => self.vhost_named(vhost, Exit::Data).map(|_| vec!["definitions", vhost]),
            None => Ok(vec!["definitions"]),
        }
    }
}
