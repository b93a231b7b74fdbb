//! Reading what lies outside any one virtual host: the hosts themselves, users, permissions and global parameters.

use super::file::{File, Object, Secret, User, Vhost};
use super::topology::queue_type;
use super::{Reader, quoted};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_engine::admin::{HashAlgorithm, PasswordHash, Permissions, QueueKind, TopicPermissions};
use leveret_engine::admin::{UserImport, UserLimits, VhostImport, VhostLimits};
use std::mem::take;

/// Each with RabbitMQ's name for it, and the length of a salt and a digest together.
pub const ALGORITHMS: [(HashAlgorithm, &str, usize); 3] = [
    (HashAlgorithm::Sha256, "rabbit_password_hashing_sha256", 36),
    (HashAlgorithm::Sha512, "rabbit_password_hashing_sha512", 68),
    (HashAlgorithm::Md5, "rabbit_password_hashing_md5", 20),
];

impl Reader {
    pub(super) fn read_access(&mut self, file: &mut File) -> Result<(), String> {
        if let Some(target) = self.target.clone() {
            self.leave_out_access(file, &target);
            return Ok(());
        }
        if let Some(name) = file.original_vhost_name.take() {
            self.target = Some(name.clone());
            file.vhosts.push(Vhost { name, metadata: take(&mut file.metadata), ..Vhost::default() });
        }
        take(&mut file.vhosts).into_iter().try_for_each(|vhost| self.read_vhost(vhost))?;
        take(&mut file.users).into_iter().try_for_each(|user| self.read_user(user))?;
        let definitions = &mut self.parsed.definitions;
        for it in take(&mut file.permissions) {
            let patterns = Permissions { configure: it.configure, write: it.write, read: it.read };
            definitions.permissions.push((it.user, it.vhost, patterns));
        }
        for it in take(&mut file.topic_permissions) {
            let patterns = TopicPermissions { write: it.write, read: it.read };
            definitions.topic_permissions.push((it.user, it.vhost, it.exchange, patterns));
        }
        for parameter in take(&mut file.global_parameters) {
            if parameter.name.starts_with("mqtt_") {
                self.note(format!("Global parameter {} has no effect: Leveret has no MQTT.", quoted(&parameter.name)));
            }
            self.parsed.definitions.global_parameters.push((parameter.name, parameter.value));
        }
        Ok(())
    }

    fn leave_out_access(&mut self, file: &File, target: &str) {
        let sections = [
            ("users", file.users.len()),
            ("vhosts", file.vhosts.len()),
            ("permissions", file.permissions.len()),
            ("topic_permissions", file.topic_permissions.len()),
            ("global_parameters", file.global_parameters.len()),
        ];
        let target = quoted(target);
        for (section, _) in sections.into_iter().filter(|&(_, entries)| entries > 0) {
            self.note(format!("The section '{section}' is left out: this is an import into vhost {target} alone."));
        }
        if let Some(kind) = file
            .metadata
            .default_queue_type
            .as_deref()
            .map(queue_type)
            .filter(|kind| !["classic", "undefined"].contains(kind))
        {
            self.note(format!("The default queue type {} is left out: vhost {target} keeps its own.", quoted(kind)));
        }
    }

    fn read_vhost(&mut self, vhost: Vhost) -> Result<(), String> {
        let (entry, metadata) = (format!("Vhost {}", quoted(&vhost.name)), vhost.metadata);
        let default_queue_kind = metadata.default_queue_type.or(vhost.default_queue_type);
        let default_queue_kind = default_queue_kind.as_deref().map(|given| match queue_type(given) {
            "undefined" | "" => None,
            "classic" => Some(QueueKind::Classic),
            "quorum" => Some(QueueKind::Quorum),
            other => {
                self.note(format!("{entry} loses its default queue type: Leveret has no {} queues.", quoted(other)));
                None
            }
        });
        if vhost.tracing == Some(true) {
            self.note(format!("{entry} is imported without tracing, which Leveret does not have."));
        }
        if !vhost.limits.0.is_empty() {
            self.read_vhost_limits(&entry, vhost.name.clone(), vhost.limits)?;
        }
        self.parsed.definitions.vhosts.push(VhostImport {
            name: vhost.name,
            description: vhost.description.or(metadata.description),
            tags: vhost.tags.or(metadata.tags).map(Into::into),
            default_queue_kind,
            protected_from_deletion: metadata.protected_from_deletion,
        });
        Ok(())
    }

    pub(super) fn read_vhost_limits(&mut self, entry: &str, vhost: String, limits: Object) -> Result<(), String> {
        let [max_connections, max_queues] = self.read_limits(entry, limits, ["max-connections", "max-queues"])?;
        self.parsed.definitions.vhost_limits.push((vhost, VhostLimits { max_connections, max_queues }));
        Ok(())
    }

    /// A negative limit means none.
    fn read_limits(&mut self, entry: &str, limits: Object, names: [&str; 2]) -> Result<[Option<u64>; 2], String> {
        let mut found = [None; 2];
        for (name, value) in limits.0 {
            match (names.iter().position(|known| *known == name), value.as_i64()) {
                (Some(index), Some(limit)) => found[index] = limit.try_into().ok(),
                (Some(_), None) => return Err(format!("{entry}: the limit {name} is {value}, not an integer.")),
                (None, _) => self.note(format!("{entry} loses the limit {}, which is unknown.", quoted(&name))),
            }
        }
        Ok(found)
    }

    fn read_user(&mut self, user: User) -> Result<(), String> {
        let entry = format!("User {}", quoted(&user.name));
        let has_password = user.password.is_some() || user.password_hash.is_some();
        let password = has_password.then(|| self.read_password(&entry, &user)).transpose()?;
        let limits = user.limits.map(|limits| self.read_limits(&entry, limits, ["max-connections", "max-channels"]));
        let limits =
            limits.transpose()?.map(|[max_connections, max_channels]| UserLimits { max_connections, max_channels });
        let tags = user.tags.map(Into::into);
        self.parsed.definitions.users.push(UserImport { name: user.name, password, tags, limits });
        Ok(())
    }

    fn read_password(&mut self, entry: &str, user: &User) -> Result<PasswordHash, String> {
        let named = user.hashing_algorithm.as_deref();
        let mut candidates = ALGORITHMS.into_iter().filter(|(_, name, _)| named.is_none_or(|named| named == *name));
        let hash = user.password_hash.as_ref().map(|Secret(hash)| hash.trim()).filter(|hash| !hash.is_empty());
        match (&user.password, hash) {
            (Some(_), Some(_)) => Err(format!("{entry} has both a password and a password_hash: give one.")),
            (None, None) => Ok(PasswordHash::default()),
            (Some(Secret(password)), None) => {
                salt_and_hash(candidates.next().map(|(algorithm, ..)| algorithm).unwrap_or_default(), password)
            }
            (None, Some(hash)) => {
                let salted =
                    BASE64_STANDARD.decode(hash).map_err(|_| format!("{entry}: the password_hash is not base64."))?;
                // Before 3.6 no algorithm was named, and the length tells.
                if let Some((algorithm, ..)) = candidates.find(|&(.., length)| length == salted.len()) {
                    return Ok(PasswordHash { algorithm, salted });
                }
                let cause = match named {
                    Some(named) if ALGORITHMS.iter().all(|(_, name, _)| *name != named) => {
                        format!("Leveret has no hashing algorithm {}", quoted(named))
                    }
                    _ => format!("a password_hash of {} bytes does not fit its hashing algorithm", salted.len()),
                };
                self.note(format!("{entry} cannot log in until given a password: {cause}."));
                Ok(PasswordHash::default())
            }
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
