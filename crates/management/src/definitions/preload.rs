//! Importing definitions at start.

use super::parse::{BYTES_MAX, parse};
use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_broker::{Code, manage};
use leveret_server::{DanglingDefinitions, Engine, config, logging};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// The global parameter that remembers what was imported, as in RabbitMQ.
const IMPORTED_HASH: &str = "imported_definition_hash_value";
/// The log drops lines once too many wait, so a long list of warnings is flushed in parts.
const NOTES_PER_FLUSH: usize = 1000;

pub fn check(path: &Path) -> Result<()> {
    let check = |(file, bytes): (PathBuf, Vec<u8>)| parse(&bytes, None).map(drop).map_err(refused(&file));
    read(path)?.into_iter().try_for_each(check)
}

pub fn import(engine: &mut Engine, path: &Path, skips_unchanged: bool) -> Result<()> {
    let (files, mut hasher) = (read(path)?, Sha256::new());
    files.iter().for_each(|(_, bytes)| hasher.update(bytes));
    let hash = serde_json::Value::from(BASE64_STANDARD.encode(hasher.finalize()));
    if skips_unchanged && engine.broker.parameters().get(IMPORTED_HASH).is_some_and(|last| **last == hash) {
        tracing::info!("the definitions in {} are unchanged, and are not imported again", path.display());
        return Ok(());
    }
    for (file, bytes) in files {
        let (refused, file) = (refused(&file), file.display());
        let parsed = parse(&bytes, None).map_err(&refused)?;
        let report = parsed.import(engine).map_err(|refusal| match refusal.code {
            Code::NotFound => anyhow!(DanglingDefinitions(refused(refusal.reason))),
            _ => refused(refusal.reason),
        })?;
        for notes in report.left_out.chunks(NOTES_PER_FLUSH) {
            notes.iter().for_each(|note| tracing::warn!("{file}: {note}"));
            logging::flush();
        }
        tracing::info!("imported the definitions in {file}. {report}");
    }
    if skips_unchanged {
        manage::vhosts::put_parameter(&mut engine.broker, IMPORTED_HASH, hash)
            .map_err(|refusal| anyhow!(refusal.reason))?;
    }
    Ok(())
}

fn refused(file: &Path) -> impl Fn(String) -> anyhow::Error {
    move |cause| anyhow!("cannot import the definitions in {}: {cause}", file.display())
}

fn read(path: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let unreadable = |path: &Path| format!("cannot read definitions from {}", path.display());
    let read = |file: PathBuf| {
        let (mut bytes, limit) = (Vec::new(), BYTES_MAX as u64 + 1);
        File::open(&file).and_then(|it| it.take(limit).read_to_end(&mut bytes)).with_context(|| unreadable(&file))?;
        Ok((file, bytes))
    };
    config::files_at(path).with_context(|| unreadable(path))?.into_iter().map(read).collect()
}
