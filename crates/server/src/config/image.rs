//! What is different in the container image, which takes the place of RabbitMQ's.
//!
//! Its defaults are not a file: a mount could hide a file, and a file cannot give way to a TLS listener.

use super::plugins::{self, EnabledPlugins};
use super::syntax::{ConfigLine, Environment};
use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// The image sets this to `/`.
const ROOT_VARIABLE: &str = "LEVERET_IMAGE_ROOT";
/// RabbitMQ's image once read these, and now refuses them. Testcontainers for Java sets them in `withSSL`.
const TLS_VARIABLES: [&str; 2] = ["RABBITMQ_SSL_CERTFILE", "RABBITMQ_MANAGEMENT_SSL_CERTFILE"];
/// Holds a folder for each of RabbitMQ's nodes. Some mount this and some its parent, so the data must be inside both.
const NODES: &str = "var/lib/rabbitmq/mnesia";
/// The data folder of the Debian package. The image lacks it, so it exists only if it is mounted.
const OWN_VOLUME: &str = "var/lib/leveret";

type Entries = BTreeMap<Vec<String>, ConfigLine>;

pub struct Image {
    root: PathBuf,
    nodes: PathBuf,
    plugins_file: PathBuf,
}

impl Image {
    /// `None` outside the image.
    pub fn find(environment: Environment) -> Option<Self> {
        let path = |name: &str| environment(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let root = path(ROOT_VARIABLE)?;
        let nodes = path("RABBITMQ_MNESIA_DIR").or_else(|| path("RABBITMQ_MNESIA_BASE"));
        let plugins_file = path("RABBITMQ_ENABLED_PLUGINS_FILE");
        Some(Self {
            nodes: nodes.unwrap_or_else(|| root.join(NODES)),
            plugins_file: plugins_file.unwrap_or_else(|| root.join("etc/rabbitmq/enabled_plugins")),
            root,
        })
    }

    /// A file or a folder in `/etc/rabbitmq`, if it is there. One that cannot be looked at counts, so that reading it
    /// fails.
    pub(super) fn config(&self, name: &str) -> Option<PathBuf> {
        Some(self.root.join("etc/rabbitmq").join(name)).filter(|path| path.try_exists().unwrap_or(true))
    }

    pub fn enabled_plugins(&self) -> Result<EnabledPlugins> {
        EnabledPlugins::read(&self.plugins_file)
    }

    pub(super) fn data_dir(&self) -> PathBuf {
        Some(self.root.join(OWN_VOLUME)).filter(|path| path.exists()).unwrap_or_else(|| self.nodes.join("leveret"))
    }

    /// Where a volume with a broker's data may have been mounted.
    pub fn volumes(&self) -> Vec<PathBuf> {
        let usual = [OWN_VOLUME, "var/lib/rabbitmq", NODES].map(|path| self.root.join(path));
        usual.into_iter().chain([self.nodes.clone(), self.nodes.join("leveret")]).collect()
    }

    /// Adds a key for each subject on which `entries` are silent. Returns warnings.
    pub(super) fn add_defaults(&self, entries: &mut Entries, variable: Environment) -> Result<Vec<String>> {
        if let Some(name) = TLS_VARIABLES.iter().find(|name| variable(name).is_some()) {
            bail!("{name} is not read, and a plain port would take the place of TLS: name the certificate in a file");
        }
        let enabled = self.enabled_plugins()?;
        let mut warnings = enabled.warnings()?;
        let (ports, withheld) = plain_ports(entries, &enabled, variable);
        if !withheld.is_empty() {
            let lines = withheld.join(", ");
            warnings.push(format!("beside TLS the image opens no plain port unasked; RabbitMQ's would add {lines}"));
        }
        // With the PROXY protocol, whoever reaches the port can claim a private address.
        let admits_guest = !names(entries, &["loopback_users"])
            && is_unset_or(entries, "default_user", "guest")
            && is_unset_or(entries, "proxy_protocol", "false");
        let usual = [("log.console", "true"), ("log.console.stdio", "stdout")];
        let others = usual.into_iter().chain(admits_guest.then_some(("private_networks_are_local", "true")));
        for (key, line) in ports.into_iter().chain(others.map(|(key, text)| (key, own_line(text)))) {
            entries.entry(key.split('.').map(Into::into).collect()).or_insert(line);
        }
        Ok(warnings)
    }
}

/// The listeners that RabbitMQ's image opens unasked: those that are opened here too, and those that TLS keeps closed.
fn plain_ports(
    entries: &Entries,
    enabled: &EnabledPlugins,
    variable: Environment,
) -> (Vec<(&'static str, ConfigLine)>, Vec<String>) {
    const AMQP_PORT: &str = "RABBITMQ_NODE_PORT";
    let amqp_port = variable(AMQP_PORT).map_or(own_line("5672"), |port| ConfigLine::from_variable(AMQP_PORT, port));
    let has_any = |prefix: &str| entries.keys().any(|key| key.len() == 3 && key[..2] == ["listeners", prefix]);
    let is_tls_only = has_any("ssl") && !has_any("tcp") && !entries.keys().any(|key| key == &["listeners", "ssl"]);
    let (mut opened, mut withheld) = (Vec::new(), Vec::new());
    let mut offer = |key, port: ConfigLine, has_tls: bool| match is_tls_only || has_tls {
        true => withheld.push(format!("{key} = {}", port.text)),
        false => opened.push((key, port)),
    };
    if !names(entries, &["listeners.tcp"]) {
        offer("listeners.tcp.default", amqp_port, false);
    }
    let management = ["management.tcp.ip", "management.tcp.port", "management.listener.ip", "management.listener.port"];
    if enabled.has(plugins::MANAGEMENT) && !names(entries, &management) {
        offer("management.tcp.port", own_line("15672"), names(entries, &["management.ssl.ip", "management.ssl.port"]));
    }
    let metrics = ["prometheus.tcp.ip", "prometheus.tcp.port", "prometheus.tcp.listener"];
    if enabled.has(plugins::PROMETHEUS) && !names(entries, &metrics) {
        offer("prometheus.tcp.port", own_line("15692"), names(entries, &["prometheus.ssl.ip", "prometheus.ssl.port"]));
    }
    if is_tls_only {
        // Even on loopback, where a broker listens that is told nothing.
        opened.push(("listeners.tcp", own_line("none")));
    }
    (opened, withheld)
}

fn own_line(text: &str) -> ConfigLine {
    ConfigLine::from_variable("the image", text.into())
}

/// Whether a key is one of `prefixes`, or is below one.
fn names(entries: &Entries, prefixes: &[&str]) -> bool {
    let is_below = |key: &[String], prefix: &str| key.iter().take(prefix.split('.').count()).eq(prefix.split('.'));
    entries.keys().any(|key| prefixes.iter().any(|prefix| is_below(key, prefix)))
}

fn is_unset_or(entries: &Entries, key: &str, value: &str) -> bool {
    entries.get(&[key.to_owned()][..]).is_none_or(|line| line.text.eq_ignore_ascii_case(value))
}
