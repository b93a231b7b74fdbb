//! RabbitMQ's definitions file: users, virtual hosts, policies and topology as one JSON document.

mod access;
mod export;
mod file;
mod policies;
mod topology;

pub use access::{ALGORITHMS, hash_password};
pub use export::{export, user_entry};

use file::File;
use leveret_engine::admin::Definitions;
use std::collections::BTreeSet;

/// An import is one batch in the journal, and one turn of the engine.
pub const BYTES_MAX: usize = 64 << 20;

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

#[derive(Debug, Default)]
pub struct Parsed {
    pub definitions: Definitions,
    /// A sentence for each thing in the file that is not in `definitions`. None has a secret or a line break.
    pub unsupported: Vec<String>,
}

/// With `vhost`, all that belongs in a virtual host goes into that one, whichever the file names.
pub fn parse(bytes: &[u8], vhost: Option<&str>) -> Result<Parsed, String> {
    let (mut file, unknown_fields) = decode(bytes)?;
    let mut reader = Reader { target: vhost.map(Into::into), parsed: Parsed::default() };
    for field in unknown_fields {
        reader.note(format!("The field {} is unknown, and is ignored.", quoted(&field)));
    }
    // What `rabbitmqctl` exports has no product name. It lacks exclusive queues and internal exchanges, but has their
    // bindings.
    reader.parsed.definitions.skips_loose_bindings = file.rabbitmq_version.is_some() && file.product_name.is_none();
    reader.read_access(&mut file)?;
    reader.read_policies(file.policies, file.parameters)?;
    reader.read_topology(file.exchanges, file.queues, file.bindings)?;
    Ok(reader.parsed)
}

/// Also returns the fields that nothing reads, each once, as in `queues.durabel`.
fn decode(bytes: &[u8]) -> Result<(File, BTreeSet<String>), String> {
    if bytes.len() > BYTES_MAX {
        return Err(too_large());
    }
    let text = str::from_utf8(bytes).map_err(|error| format!("The definitions are not UTF-8 text: {error}."))?;
    let text = text.trim_start_matches('\u{feff}');
    if !text.trim_start().starts_with('{') {
        return Err("The definitions are not a JSON object: they do not start with '{'.".into());
    }
    let mut unknown = BTreeSet::new();
    let mut on_ignored = |path: serde_ignored::Path| {
        if !matches!(&path, serde_ignored::Path::Map { key, .. } if DESCRIPTIVE_FIELDS.contains(&key.as_str())) {
            unknown.insert(field_names(&path).join("."));
        }
    };
    let mut json = serde_json::Deserializer::from_str(text);
    let file = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&mut json, &mut on_ignored));
    let file = file.map_err(|error| match error.inner().is_data() {
        true => format!("{}: {}.", error.path().to_string().escape_debug(), error.inner()),
        false => not_json(error.into_inner()),
    })?;
    json.end().map_err(not_json)?;
    Ok((file, unknown))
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

struct Reader {
    /// The virtual host that takes everything, if there is one.
    target: Option<String>,
    parsed: Parsed,
}

impl Reader {
    fn note(&mut self, sentence: String) {
        self.parsed.unsupported.push(sentence);
    }

    /// The virtual host that an entry goes to, and the entry's name for a sentence to start with.
    fn place(&self, kind: &str, name: &str, vhost: Option<String>) -> Result<(String, String), String> {
        let entry = format!("{kind} {}", quoted(name));
        let vhost = self.target.clone().or(vhost).ok_or_else(|| {
            format!("{entry} has no vhost. Add that field, or import the file into one virtual host.")
        })?;
        let entry = format!("{entry} in vhost {}", quoted(&vhost));
        Ok((vhost, entry))
    }
}

fn quoted(name: &str) -> String {
    format!("'{}'", name.escape_debug())
}
