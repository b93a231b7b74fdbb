//! Reading a definitions file: its JSON here, and then each section in a file of its own.

use super::file::{DefinitionsFile, SECTIONS};
use super::reader::{DefinitionsReader, ParsedDefinitions, quoted};
use super::{access, policies, priorities, topology};
use crate::json::{Repeat, without_repeats};
use serde::de::IgnoredAny;
use std::collections::{BTreeMap, BTreeSet};

/// The size of a file is limited because its import is one batch in the journal, and one turn of the engine.
pub const BYTES_MAX: usize = 64 << 20;
const REPEATS_NAMED_MAX: usize = 100;

/// Fields that RabbitMQ and its tools export, and that an import has no use for.
const DESCRIPTIVE_FIELDS: &[&str] = &[
    "rabbit_version",
    "product_version",
    "rabbitmq_definition_format",
    "original_cluster_name",
    "explanation",
    "description",
    "limits",
    "properties_key",
    "exclusive",
];

/// With `vhost`, all that belongs in a virtual host goes into that one, whichever one the file names.
pub fn parse(bytes: &[u8], vhost: Option<&str>) -> Result<ParsedDefinitions, String> {
    read(bytes, vhost, None)
}

/// If the file names no virtual host, as RabbitMQ 3's export of one does not, its topology goes into `vhost`.
pub fn parse_with_default(bytes: &[u8], vhost: &str) -> Result<ParsedDefinitions, String> {
    read(bytes, None, Some(vhost))
}

fn read(bytes: &[u8], target: Option<&str>, default: Option<&str>) -> Result<ParsedDefinitions, String> {
    let mut reader = DefinitionsReader { target: target.map(Into::into), parsed: ParsedDefinitions::default() };
    let mut file = decode(&mut reader, bytes)?;
    let vhosts = file.vhost_names();
    if let Some(target) = target.or(file.original_vhost_name.as_deref()) {
        check_single(&vhosts, target)?;
    }
    let default = default.filter(|_| vhosts.is_empty());
    // What `rabbitmqctl` exports has no product name. It lacks exclusive queues and internal exchanges, but has their
    // bindings.
    reader.parsed.definitions.skips_loose_bindings = file.rabbitmq_version.is_some() && file.product_name.is_none();
    access::read_access(&mut reader, &mut file)?;
    reader.target = reader.target.or(default.map(Into::into));
    let policies = priorities::with_whole_priorities(&mut reader, file.policies, &mut file.parameters)?;
    policies::read_policies(&mut reader, policies, file.parameters)?;
    topology::read_topology(&mut reader, file.exchanges, file.queues, file.bindings)?;
    Ok(reader.parsed)
}

/// Refuses to merge several virtual hosts into one, where the policies of each would reach the queues of all.
fn check_single(vhosts: &BTreeSet<&str>, target: &str) -> Result<(), String> {
    match Vec::from_iter(vhosts.iter().take(2).copied().map(quoted)).as_slice() {
        [first, second] => Err(format!(
            "The file spans {} virtual hosts, {first} and {second} among them, so it cannot go into vhost {} alone. \
             Import an export of the whole broker into the whole broker, or export just one virtual host.",
            vhosts.len(),
            quoted(target)
        )),
        _ => Ok(()),
    }
}

/// A file with no section is some other JSON, often the error that a download saved in place of the export.
fn check_has_section(text: &[u8]) -> Result<(), String> {
    let fields: BTreeMap<String, IgnoredAny> = serde_json::from_slice(text).map_err(not_json)?;
    if SECTIONS.iter().any(|&section| fields.contains_key(section)) {
        return Ok(());
    }
    let guess = if fields.contains_key("error") { " It looks like an error reply that was saved." } else { "" };
    Err(format!("The file defines nothing: it has none of {}.{guess}", SECTIONS.join(", ")))
}

pub fn too_large() -> String {
    format!("Definitions are at most {} MiB: import them in parts.", BYTES_MAX >> 20)
}

fn not_json(error: serde_json::Error) -> String {
    format!("The definitions are not valid JSON: {error}.")
}

fn field_names(path: &serde_ignored::Path) -> Vec<String> {
    use serde_ignored::Path::{Map, NewtypeStruct, NewtypeVariant, Root, Seq, Some};
    match path {
        Root => Vec::new(),
        Map { parent, key } => [field_names(parent), vec![key.clone()]].concat(),
        Seq { parent, .. } | Some { parent } | NewtypeStruct { parent } | NewtypeVariant { parent } => {
            field_names(parent)
        }
    }
}

/// Notes each repeated key, and each field that nothing reads, as in `queues.durabel`.
fn decode(reader: &mut DefinitionsReader, bytes: &[u8]) -> Result<DefinitionsFile, String> {
    if bytes.len() > BYTES_MAX {
        return Err(too_large());
    }
    let text = str::from_utf8(bytes).map_err(|error| format!("The definitions are not UTF-8 text: {error}."))?;
    let text = text.trim_start_matches('\u{feff}');
    if !text.trim_start().starts_with('{') {
        return Err("The definitions are not a JSON object: they do not start with '{'.".into());
    }
    let (text, repeats) = without_repeats(text.as_bytes()).map_err(not_json)?;
    check_has_section(&text)?;
    for Repeat { key, line } in repeats.iter().take(REPEATS_NAMED_MAX) {
        reader.note(format!("The key {} is repeated on line {line}, and only the first counts.", quoted(key)));
    }
    if repeats.len() > REPEATS_NAMED_MAX {
        reader.note(format!("{} more keys are repeated.", repeats.len() - REPEATS_NAMED_MAX));
    }
    let mut unknown = BTreeSet::new();
    let mut on_ignored = |path: serde_ignored::Path| {
        if !matches!(&path, serde_ignored::Path::Map { key, .. } if DESCRIPTIVE_FIELDS.contains(&key.as_str())) {
            unknown.insert(field_names(&path).join("."));
        }
    };
    let mut json = serde_json::Deserializer::from_slice(&text);
    let file = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&mut json, &mut on_ignored))
        .map_err(|error| format!("{}: {}.", error.path().to_string().escape_debug(), error.inner()))?;
    for field in unknown {
        reader.note(format!("The field {} is unknown, and is ignored.", quoted(&field)));
    }
    Ok(file)
}
