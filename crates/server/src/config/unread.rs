//! The other places that RabbitMQ takes settings from. Leveret reads none of them, and must not start if one guards
//! the broker.

use super::syntax::Environment;
use anyhow::{Context, Result, bail};
use fancy_regex::Regex;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const BYTES_MAX: u64 = 1 << 20;
/// A setting whose name has one of these in it may decide who gets in, or to do what.
const GUARDS: &str = "auth ssl tls cert crl trust loopback listener proxy user pass credential permission anonymous
                      definitions restrictions cors session_timeout";
/// A string, a comment or, in the group, an atom.
const ERLANG_TOKEN: &str = r#""(?:[^"\\]|\\.)*"|%.*|([a-z]\w*)"#;
const ERLANG_VARIABLES: [&str; 2] = ["RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "RABBITMQ_SERVER_START_ARGS"];

/// Returns a warning for each such place that is in use. `files` are the configuration files, or folders of them.
pub fn check(files: &[PathBuf], variable: Environment) -> Result<Vec<String>> {
    for name in ["RABBITMQ_DEFAULT_USER", "RABBITMQ_DEFAULT_PASS"] {
        if variable(&format!("{name}_FILE")).is_some() {
            bail!("{name}_FILE is not read, and guest would take its place: set {name}, or use $(<FILE) in a file");
        }
    }
    let existing = |name: &str, named_by: &str| {
        let beside = files.iter().filter_map(|path| Some(folder_of(path)?.join(name)));
        beside.chain(variable(named_by).map(PathBuf::from)).filter(|path| path.exists()).collect::<BTreeSet<_>>()
    };
    let mut warnings = Vec::new();
    for path in existing("advanced.config", "RABBITMQ_ADVANCED_CONFIG_FILE") {
        let text = File::open(&path).and_then(|file| io::read_to_string(file.take(BYTES_MAX)));
        let text = text.with_context(|| format!("cannot read {}", path.display()))?;
        warnings.push(judge(&path.display().to_string(), &text)?);
    }
    for name in ERLANG_VARIABLES {
        // Flags for the Erlang runtime alone mean nothing here.
        let settings = variable(name).and_then(|flags| Some(flags[flags.find("-rabbit")?..].to_owned()));
        warnings.extend(settings.map(|text| judge(name, &text)).transpose()?);
    }
    let scripts = existing("rabbitmq-env.conf", "RABBITMQ_CONF_ENV_FILE");
    warnings.extend(scripts.iter().map(|path| format!("{} is not read", path.display())));
    Ok(warnings)
}

fn folder_of(path: &Path) -> Option<&Path> {
    if path.is_dir() && !path.ends_with("conf.d") { Some(path) } else { path.parent() }
}

fn judge(place: &str, terms: &str) -> Result<String> {
    for token in Regex::new(ERLANG_TOKEN).expect("it is valid").captures_iter(terms) {
        let atom = token?.get(1).map_or("", |atom| atom.as_str());
        if GUARDS.split_whitespace().any(|guard| atom.contains(guard)) {
            bail!(
                "{place} is not read, and ignoring its {atom} could leave the broker open: \
                 move what it sets to a file in rabbitmq.conf syntax, and remove it there"
            );
        }
    }
    Ok(format!("{place} is not read, so nothing that it sets takes effect"))
}
