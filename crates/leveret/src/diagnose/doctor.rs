//! `leveret doctor`, for a running broker or for a definitions file.

use super::listing::Paging;
use super::{Shared, progress, screen, text};
use crate::remote::{Exit, Result};
use leveret_engine::admin::Caller;
use leveret_engine::{Engine, Refusal};
use leveret_management::definitions::{self, BYTES_MAX, Parsed};
use leveret_management::render_finding;
use serde_json::{Value as Json, json};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Options {
    /// Check every virtual host in this definitions file, with no broker; - is standard input
    file: Option<PathBuf>,
}

#[derive(Default)]
struct Tally {
    errors: u64,
    warnings: u64,
    unchecked: u64,
}

impl Tally {
    fn add(&mut self, items: &[Json]) {
        let errors = items.iter().filter(|item| item["severity"] == "error").count() as u64;
        let unchecked = items.iter().filter(|item| item["check"] == "not_checked").count() as u64;
        self.errors += errors;
        self.unchecked += unchecked;
        self.warnings += items.len() as u64 - errors - unchecked;
    }
}

pub(super) fn run(Options { file }: Options, shared: Shared) -> Result<ExitCode> {
    let (mut tally, is_json) = (Tally::default(), shared.json);
    if let Some(path) = file {
        let bytes =
            read(&path).map_err(|error| Exit::Data.because(format!("cannot read {}: {error}", path.display())))?;
        let (items, notes) = progress::spin(|| examine(&bytes, shared.vhost.as_deref()))
            .map_err(|cause| Exit::Data.because(format!("{}: {cause}", path.display())))?;
        notes.iter().for_each(|note| screen::warn(note));
        tally.add(&items);
        tally.unchecked += notes.len() as u64;
        if is_json { screen::json(&json!({"items": items, "next": null, "left_out": notes})) } else { show(&items) }?;
    } else {
        let broker = shared.connect()?;
        Paging::whole().open(&broker, &["doctor"], Vec::new())?.print_observed(|it| tally.add(it), show)?;
        broker.warn_of_other_vhosts("checked")?;
    }
    let Tally { errors, warnings, unchecked } = tally;
    if !is_json {
        let (errors, warnings) = (screen::counted(errors, "error"), screen::counted(warnings, "warning"));
        let caveat = if unchecked > 0 { " Not everything was checked." } else { "" };
        screen::line(format!("{errors}, {warnings}.{caveat}"))?;
    }
    Ok(match (errors, unchecked) {
        (1.., _) => ExitCode::FAILURE,
        (0, 1..) => ExitCode::from(Exit::Incomplete as u8),
        (0, 0) => ExitCode::SUCCESS,
    })
}

fn show(items: &[Json]) -> Result {
    for item in items {
        let vhost = item["vhost"].as_str().map(|vhost| format!(" in vhost '{vhost}'")).unwrap_or_default();
        screen::line(format!(
            "{}: {}{vhost} [{}]",
            text(&item["severity"]),
            screen::source(item),
            text(&item["check"])
        ))?;
        screen::line(format!("  {}", text(&item["problem"])))?;
        screen::line(format!("  fix: {}", text(&item["fix"])))?;
        screen::line("")?;
    }
    Ok(())
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(BYTES_MAX as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

/// The findings, and sentences about what in the file was left out.
fn examine(bytes: &[u8], only: Option<&str>) -> std::result::Result<(Vec<Json>, Vec<String>), String> {
    let Parsed { definitions, unsupported } = definitions::parse_with_default(bytes, only.unwrap_or("/"))?;
    let reason = |refusal: Refusal| refusal.reason;
    let (mut model, left_out) = Engine::model_of(definitions).map_err(reason)?;
    let every = || model.vhosts().map(|vhost| vhost.name.clone()).collect();
    let vhosts: Vec<String> = only.map_or_else(every, |name| vec![name.into()]);
    if vhosts.is_empty() {
        return Err("it defines no virtual host, queue, exchange, binding or policy".into());
    }
    let mut items = Vec::new();
    for vhost in vhosts {
        let (mut examination, mut findings) =
            (model.begin_examination(&Caller::Owner, &vhost).map_err(reason)?, Vec::new());
        while !examination.is_over() {
            findings.extend(model.examine(&mut examination).map_err(reason)?);
        }
        findings.sort_by_key(|finding| finding.place);
        items.extend(findings.iter().map(render_finding).map(|mut item| {
            item["vhost"] = vhost.as_str().into();
            item
        }));
    }
    Ok((items, [unsupported, left_out].concat()))
}
