//! Reading what lies outside any one virtual host: the hosts themselves, users, permissions and global parameters.

use super::file::{DefinitionsFile, Object, Secret, User, Vhost};
use super::reader::{DefinitionsReader, quoted};
use super::topology::queue_type;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_broker::definition::{Permissions, QueueKind, TopicPermissions, UserLimits, VhostLimits};
use leveret_broker::{
    HashAlgorithm, InVhost, PasswordHash, PermissionsImport, TopicPermissionsImport, UserImport, VhostImport,
};
use std::mem::take;

#[derive(Clone, Copy)]
pub struct NamedAlgorithm {
    pub algorithm: HashAlgorithm,
    /// As RabbitMQ calls it.
    pub name: &'static str,
    /// The length of a salt and a digest together.
    hash_bytes: usize,
}

pub const ALGORITHMS: [NamedAlgorithm; 3] = [
    NamedAlgorithm { algorithm: HashAlgorithm::Sha256, name: "rabbit_password_hashing_sha256", hash_bytes: 36 },
    NamedAlgorithm { algorithm: HashAlgorithm::Sha512, name: "rabbit_password_hashing_sha512", hash_bytes: 68 },
    NamedAlgorithm { algorithm: HashAlgorithm::Md5, name: "rabbit_password_hashing_md5", hash_bytes: 20 },
];

pub fn read_access(reader: &mut DefinitionsReader, file: &mut DefinitionsFile) -> Result<(), String> {
    if let Some(target) = reader.target.clone() {
        leave_out_access(reader, file, &target);
        return Ok(());
    }
    if let Some(name) = file.original_vhost_name.take() {
        reader.target = Some(name.clone());
        file.vhosts.push(Vhost { name, metadata: take(&mut file.metadata), ..Vhost::default() });
    }
    take(&mut file.vhosts).into_iter().try_for_each(|vhost| read_vhost(reader, vhost))?;
    take(&mut file.users).into_iter().try_for_each(|user| read_user(reader, user))?;
    let definitions = &mut reader.parsed.definitions;
    for it in take(&mut file.permissions) {
        let patterns = Permissions { configure: it.configure, write: it.write, read: it.read };
        definitions.permissions.push(PermissionsImport { user: it.user, vhost: it.vhost, permissions: patterns });
    }
    for it in take(&mut file.topic_permissions) {
        let patterns = TopicPermissions { write: it.write, read: it.read };
        definitions.topic_permissions.push(TopicPermissionsImport {
            user: it.user,
            vhost: it.vhost,
            exchange: it.exchange,
            permissions: patterns,
        });
    }
    for parameter in take(&mut file.global_parameters) {
        if parameter.name.starts_with("mqtt_") {
            reader.note(format!("Global parameter {} has no effect: Leveret has no MQTT.", quoted(&parameter.name)));
        }
        reader.parsed.definitions.global_parameters.push((parameter.name, parameter.value));
    }
    Ok(())
}

fn leave_out_access(reader: &mut DefinitionsReader, file: &DefinitionsFile, target: &str) {
    let sections = [
        ("users", file.users.len()),
        ("vhosts", file.vhosts.len()),
        ("permissions", file.permissions.len()),
        ("topic_permissions", file.topic_permissions.len()),
        ("global_parameters", file.global_parameters.len()),
    ];
    let target = quoted(target);
    for (section, _) in sections.into_iter().filter(|&(_, entries)| entries > 0) {
        reader.note(format!("The section '{section}' is left out: this is an import into vhost {target} alone."));
    }
    if let Some(kind) = file
        .metadata
        .default_queue_type
        .as_deref()
        .map(queue_type)
        .filter(|kind| !["classic", "undefined"].contains(kind))
    {
        reader.note(format!("The default queue type {} is left out: vhost {target} keeps its own.", quoted(kind)));
    }
}

fn read_vhost(reader: &mut DefinitionsReader, vhost: Vhost) -> Result<(), String> {
    let (entry, metadata) = (format!("Vhost {}", quoted(&vhost.name)), vhost.metadata);
    let default_queue_kind = metadata.default_queue_type.or(vhost.default_queue_type);
    let default_queue_kind = default_queue_kind.as_deref().map(|given| match queue_type(given) {
        "undefined" | "" => None,
        name => QueueKind::parse(name).or_else(|| {
            reader.note(format!("{entry} loses its default queue type: Leveret has no {} queues.", quoted(name)));
            None
        }),
    });
    if vhost.tracing == Some(true) {
        reader.note(format!("{entry} is imported without tracing; `leveret ctl trace_on` turns that on."));
    }
    if !vhost.limits.0.is_empty() {
        read_vhost_limits(reader, &entry, vhost.name.clone(), vhost.limits)?;
    }
    reader.parsed.definitions.vhosts.push(VhostImport {
        name: vhost.name,
        description: vhost.description.or(metadata.description),
        tags: vhost.tags.or(metadata.tags).map(Into::into),
        default_queue_kind,
        protected_from_deletion: metadata.protected_from_deletion,
    });
    Ok(())
}

pub fn read_vhost_limits(
    reader: &mut DefinitionsReader,
    entry: &str,
    vhost: String,
    limits: Object,
) -> Result<(), String> {
    let [max_connections, max_queues] = read_limits(reader, entry, limits, ["max-connections", "max-queues"])?;
    reader.parsed.definitions.vhost_limits.push(InVhost { vhost, item: VhostLimits { max_connections, max_queues } });
    Ok(())
}

/// Returns the limits in the order of `names`. A negative limit means none.
fn read_limits(
    reader: &mut DefinitionsReader,
    entry: &str,
    limits: Object,
    names: [&str; 2],
) -> Result<[Option<u64>; 2], String> {
    let mut found = [None; 2];
    for (name, value) in limits.0 {
        match (names.iter().position(|known| *known == name), value.as_i64()) {
            (Some(index), Some(limit)) => found[index] = limit.try_into().ok(),
            (Some(_), None) => return Err(format!("{entry}: the limit {name} is {value}, not an integer.")),
            (None, _) => reader.note(format!("{entry} loses the limit {}, which is unknown.", quoted(&name))),
        }
    }
    Ok(found)
}

fn read_user(reader: &mut DefinitionsReader, user: User) -> Result<(), String> {
    let entry = format!("User {}", quoted(&user.name));
    let has_password = user.password.is_some() || user.password_hash.is_some();
    let password = has_password.then(|| read_password(reader, &entry, &user)).transpose()?;
    let limits = user.limits.map(|limits| read_limits(reader, &entry, limits, ["max-connections", "max-channels"]));
    let limits =
        limits.transpose()?.map(|[max_connections, max_channels]| UserLimits { max_connections, max_channels });
    let tags = user.tags.map(Into::into);
    reader.parsed.definitions.users.push(UserImport { name: user.name, password, tags, limits });
    Ok(())
}

fn read_password(reader: &mut DefinitionsReader, entry: &str, user: &User) -> Result<PasswordHash, String> {
    let named = user.hashing_algorithm.as_deref();
    let mut candidates = ALGORITHMS.into_iter().filter(|it| named.is_none_or(|named| named == it.name));
    let hash = user.password_hash.as_ref().map(|Secret(hash)| hash.trim()).filter(|hash| !hash.is_empty());
    match (&user.password, hash) {
        (Some(_), Some(_)) => Err(format!("{entry} has both a password and a password_hash: give one.")),
        (None, None) => Ok(PasswordHash::default()),
        (Some(Secret(password)), None) => {
            salt_and_hash(candidates.next().map(|it| it.algorithm).unwrap_or_default(), password)
        }
        (None, Some(hash)) => {
            let salted =
                BASE64_STANDARD.decode(hash).map_err(|_| format!("{entry}: the password_hash is not base64."))?;
            // RabbitMQ before 3.6 named no algorithm, but the hash's length tells it.
            if let Some(NamedAlgorithm { algorithm, .. }) = candidates.find(|it| it.hash_bytes == salted.len()) {
                return Ok(PasswordHash { algorithm, salted });
            }
            let cause = match named {
                Some(named) if ALGORITHMS.iter().all(|it| it.name != named) => {
                    format!("Leveret has no hashing algorithm {}", quoted(named))
                }
                _ => format!("a password_hash of {} bytes does not fit its hashing algorithm", salted.len()),
            };
            reader.note(format!("{entry} cannot log in until given a password: {cause}."));
            Ok(PasswordHash::default())
        }
    }
}

/// A `password_hash` for a definitions file.
pub fn hash_password(password: &str) -> Result<String, String> {
    salt_and_hash(HashAlgorithm::default(), password).map(|hash| BASE64_STANDARD.encode(hash.salted))
}

fn salt_and_hash(algorithm: HashAlgorithm, password: &str) -> Result<PasswordHash, String> {
    let salt = getrandom::u32().map_err(|error| format!("There is no randomness for a password's salt: {error}."))?;
    Ok(PasswordHash::new(algorithm, password.as_bytes(), salt.to_le_bytes()))
}
