//! What every `ctl` command is given: the options that they share, and the way to the broker.

use super::target;
use crate::failure::{ExitKind, Refused, Result};
use crate::printer::Printer;
use crate::remote::{ApiClient, ConnectOptions};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Json;
use std::cell::OnceCell;
use std::fmt::Display;

pub struct Ctl {
    pub out: Printer,
    /// The virtual host to act on.
    pub vhost: String,
    /// False if `vhost` is the default, because `-p` was not given.
    pub is_vhost_chosen: bool,
    pub connection: ConnectOptions,
    /// The node that the URL must reach, if `-n` names one.
    node: Option<String>,
    client: OnceCell<ApiClient>,
}

/// The fields of a user that a command must send back to keep them.
#[derive(Deserialize)]
pub struct StoredUser {
    pub tags: Json,
    pub password_hash: Json,
    pub hashing_algorithm: Json,
}

impl Ctl {
    pub fn new(out: Printer, vhost: Option<String>, node: Option<String>, connection: ConnectOptions) -> Self {
        let (is_vhost_chosen, node) = (vhost.is_some(), node.filter(|name| !name.is_empty()));
        Self { out, vhost: vhost.unwrap_or("/".into()), is_vhost_chosen, connection, node, client: OnceCell::new() }
    }

    /// The client, which connects on first use.
    pub fn api(&self) -> Result<&ApiClient> {
        match self.client.get() {
            Some(client) => Ok(client),
            None => self.connect().map(|client| self.client.get_or_init(|| client)),
        }
    }

    /// A new client, which has read the token anew.
    pub fn connect(&self) -> Result<ApiClient> {
        let api = self.connection.open()?;
        self.node.as_deref().map_or(Ok(()), |wanted| target::check(&api, wanted))?;
        Ok(api)
    }

    /// `rabbitmqctl` succeeds where there is nothing to remove, and scripts count on that. A warning shows a typo.
    pub fn remove_if_there(&self, path: &[&str], what: impl Display) -> Result {
        if self.api()?.delete(path).found()?.is_none() {
            self.out.warn(&format!("nothing was removed: there is no {what}"));
        }
        Ok(())
    }

    pub fn require_vhost(&self, name: &str, if_missing: ExitKind) -> Result {
        self.api()?.get::<IgnoredAny>(&["vhosts", name]).or_missing(if_missing, vhost_title(name)).map(drop)
    }

    pub fn user_named(&self, name: &str, if_missing: ExitKind) -> Result<StoredUser> {
        self.api()?.get(&["users", name]).or_missing(if_missing, format_args!("User \"{name}\""))
    }

    /// Reads a list for which a 404 means that the virtual host does not exist.
    pub fn list_in_vhost(&self, path: &[&str]) -> Result<Vec<Json>> {
        self.api()?.get(path).or_missing(ExitKind::Data, vhost_title(&self.vhost))
    }
}

pub fn vhost_title(name: &str) -> String {
    format!("Virtual host '{name}'")
}
