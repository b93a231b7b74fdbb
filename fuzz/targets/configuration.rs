//! Any text as `rabbitmq.conf`. It is loaded or refused, and neither answer shows a secret.

#![no_main]

// The module wants one name from the cluster's large crate. This crate stands in for it.
extern crate self as leveret_cluster;
const MEMBERS_MAX: usize = 7;

#[allow(dead_code, unused_imports)]
#[path = "../../crates/server/src/config/mod.rs"]
mod config;
#[allow(dead_code)]
#[path = "../../crates/server/src/text.rs"]
mod text;

use libfuzzer_sys::Corpus;
use std::fs;
use std::sync::LazyLock;
use tempfile::TempDir;

const SECRET: &str = "correct-horse-battery-staple";
/// Any other could read a file outside the folder.
const INCLUDES: [&str; 4] = ["include other.conf", "include main.conf", "include o*.conf", "include missing.conf"];

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("other.conf"), "heartbeat = 30\ndefault_pass = $(VAULT_PASSWORD)\n").unwrap();
    folder
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| -> Corpus {
    let text = String::from_utf8_lossy(input);
    if text.contains(SECRET) || text.lines().any(|line| line.contains("include") && !INCLUDES.contains(&line)) {
        return Corpus::Reject;
    }
    let file = FOLDER.path().join("main.conf");
    fs::write(&file, input).unwrap();
    let environment = |name: &str| match name {
        "RABBITMQ_CONFIG_FILE" => Some(file.display().to_string()),
        "VAULT_PASSWORD" => Some(SECRET.into()),
        "PORT" => Some("5672".into()),
        _ => None,
    };
    let said = match config::load(&config::Options::default(), &environment) {
        Ok(loaded) => [loaded.summary, loaded.warnings].concat().join("\n"),
        Err(refusal) => format!("{refusal:#}"),
    };
    assert!(!said.contains(SECRET), "{said}");
    Corpus::Keep
});
