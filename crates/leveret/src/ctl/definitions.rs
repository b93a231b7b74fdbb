//! `export_definitions` and `import_definitions`, of the whole broker or of the virtual host that `-p` names.

use super::context::Ctl;
use crate::failure::{ExitKind, Refused, Result};
use hyper::Method;
use leveret_api::{ImportQuery, ImportReport};
use leveret_management::definitions::{BYTES_MAX, too_large};
use leveret_store::disk::private_file;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

pub fn export(ctl: &Ctl, path: &Path) -> Result {
    let fetch = || ctl.api()?.request(Method::GET, &definitions_path(ctl)?).bytes();
    if path == "-" {
        return Ok(io::stdout().write_all(&fetch()?)?);
    }
    // The definitions are fetched first, so that a failure leaves an earlier export as it was.
    let definitions = fetch()?;
    let unwritable = |error| ExitKind::Data.because(format!("Could not write file {}: {error}", path.display()));
    // The file holds password hashes.
    let file = private_file().write(true).create(true).truncate(true).open(path);
    file.and_then(|mut file| file.write_all(&definitions)).map_err(unwritable)?;
    ctl.out.banner(format!("Exporting definitions in JSON to a file at \"{}\" ...", path.display()))
}

pub fn import(ctl: &Ctl, path: Option<&Path>) -> Result {
    let source: Box<dyn Read> = match path.filter(|&path| path != "-") {
        Some(path) => {
            let unreadable = |error| ExitKind::Data.because(format!("Could not read file {}: {error}", path.display()));
            let file = File::open(path).map_err(unreadable)?;
            ctl.out.banner(format!("Importing definitions in JSON from a file at \"{}\" ...", path.display()))?;
            Box::new(file)
        }
        None => {
            ctl.out.banner("Importing definitions in JSON from standard input ...")?;
            Box::new(io::stdin())
        }
    };
    let mut definitions = Vec::new();
    if source.take(BYTES_MAX as u64 + 1).read_to_end(&mut definitions)? > BYTES_MAX {
        return Err(ExitKind::Data.because(too_large()));
    }
    let (api, path) = (ctl.api()?, definitions_path(ctl)?);
    let request = api.request(Method::POST, &path).query(&ImportQuery { report: Some(true), dry_run: None });
    let reply = request.body(definitions).bytes().invalid_as(ExitKind::Data)?;
    let report: ImportReport = serde_json::from_slice(&reply)
        .map_err(|_| ExitKind::Incomplete.because("the broker took the file, but did not say what it imported"))?;
    report.left_out.iter().for_each(|sentence| ctl.out.warn(sentence));
    if ctl.out.is_json() { ctl.out.json(&report) } else { ctl.out.banner(report.to_string()) }?;
    if !report.left_out.is_empty() {
        return Err(ExitKind::Incomplete.because("the definitions were imported, except as the warnings say"));
    }
    ctl.out.banner("Successfully imported the definitions.")
}

fn definitions_path(ctl: &Ctl) -> Result<Vec<&str>> {
    if !ctl.is_vhost_chosen {
        return Ok(vec!["definitions"]);
    }
    ctl.require_vhost(&ctl.vhost, ExitKind::Data).map(|()| vec!["definitions", &ctl.vhost])
}
