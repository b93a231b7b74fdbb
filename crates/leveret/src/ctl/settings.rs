//! Policies, parameters and limits.

use super::Ctl;
use super::command::{Policy, Settings};
use super::output::{Column, Style};
use crate::remote::{Exit, Refused, Result};
use serde_json::{Map, Value as Json, json};

const NAME: Column = Column::new("name");
const VALUE: Column = Column::new("value").styled(Style::Encoded);
const LIMITS: Column = Column::new("limits").from("value").styled(Style::Encoded);
const POLICY: [Column; 6] = [
    Column::new("vhost"),
    NAME,
    Column::new("pattern"),
    Column::new("apply-to"),
    Column::new("definition").styled(Style::Encoded),
    Column::new("priority"),
];
const VHOST_LIMITS: [&str; 2] = ["max-connections", "max-queues"];
const USER_LIMITS: [&str; 2] = ["max-connections", "max-channels"];

impl Ctl {
    pub(super) fn settings(&self, command: Settings) -> Result {
        let (out, vhost) = (&self.out, self.vhost.as_str());
        match command {
            Settings::ListPolicies => {
                out.banner(format!("Listing policies for vhost \"{vhost}\" ..."))?;
                out.table(&POLICY, &self.list_in_vhost(&["policies", vhost])?)
            }
            Settings::ListOperatorPolicies => {
                out.banner(format!("Listing operator policy overrides for vhost \"{vhost}\" ..."))?;
                out.table(&POLICY, &self.list_in_vhost(&["operator-policies", vhost])?)
            }
            Settings::SetPolicy(policy) => self.set_policy("policies", "policy", policy),
            Settings::SetOperatorPolicy(it) => self.set_policy("operator-policies", "operator policy override", it),
            Settings::ClearPolicy { name } => {
                out.banner(format!("Clearing policy \"{name}\" on vhost \"{vhost}\" ..."))?;
                self.clear(&["policies", vhost, &name])
            }
            Settings::ClearOperatorPolicy { name } => {
                out.banner(format!("Clearing operator policy \"{name}\" on vhost \"{vhost}\" ..."))?;
                self.clear(&["operator-policies", vhost, &name])
            }
            Settings::ListParameters => {
                out.banner(format!("Listing runtime parameters for vhost \"{vhost}\" ..."))?;
                self.vhost_named(vhost, Exit::Data)?;
                let mut rows = self.api()?.list(&["parameters"], &[])?;
                rows.retain(|row| row["vhost"] == vhost);
                out.table(&[Column::new("component"), NAME, VALUE], &rows)
            }
            Settings::SetParameter { component, name, value } => {
                let what = format!("\"{name}\" for component \"{component}\"");
                out.banner(format!("Setting runtime parameter {what} to \"{value}\" in vhost \"{vhost}\" ..."))?;
                self.vhost_named(vhost, Exit::Data)?;
                self.api()?.put(&["parameters", &component, vhost, &name], json!({"value": decode::<Json>(&value)?}))
            }
            Settings::ClearParameter { component, name } => {
                let what = format!("\"{name}\" for component \"{component}\"");
                out.banner(format!("Clearing runtime parameter {what} on vhost \"{vhost}\" ..."))?;
                self.clear(&["parameters", &component, vhost, &name])
            }
            Settings::ListGlobalParameters => {
                out.banner("Listing global runtime parameters ...")?;
                out.table(&[NAME, VALUE], &self.api()?.list(&["global-parameters"], &[])?)
            }
            Settings::SetGlobalParameter { name, value } => {
                out.banner(format!("Setting global runtime parameter \"{name}\" to \"{value}\" ..."))?;
                self.api()?.put(&["global-parameters", &name], json!({"name": name, "value": decode::<Json>(&value)?}))
            }
            Settings::ClearGlobalParameter { name } => {
                out.banner(format!("Clearing global runtime parameter \"{name}\" ..."))?;
                self.clear(&["global-parameters", &name])
            }
            Settings::ListVhostLimits { global: true } => {
                out.banner("Listing limits for all vhosts ...")?;
                out.table(&[Column::new("vhost"), LIMITS], &self.api()?.list(&["vhost-limits"], &[])?)
            }
            Settings::ListVhostLimits { global: false } => {
                out.banner(format!("Listing limits for vhost \"{vhost}\" ..."))?;
                self.vhost_named(vhost, Exit::Data)?;
                self.print_limits(&self.api()?.list(&["vhost-limits", vhost], &[])?, "")
            }
            Settings::SetVhostLimits { definition } => {
                out.banner(format!("Setting vhost limits to \"{definition}\" for vhost \"{vhost}\" ..."))?;
                self.vhost_named(vhost, Exit::Data)?;
                let limits = decode_limits(&definition, VHOST_LIMITS)?;
                self.api()?.put(&["parameters", "vhost-limits", vhost, "limits"], json!({"value": limits}))
            }
            Settings::ClearVhostLimits => {
                out.banner(format!("Clearing vhost \"{vhost}\" limits ..."))?;
                self.clear(&["parameters", "vhost-limits", vhost, "limits"])
            }
            Settings::ListUserLimits { global: true, .. } => {
                out.banner("Listing limits for all users ...")?;
                out.table(&[Column::new("user"), LIMITS], &self.api()?.list(&["user-limits"], &[])?)
            }
            Settings::ListUserLimits { user, global: false } => {
                out.banner(format!("Listing limits for user \"{user}\" ..."))?;
                self.user_named(&user, Exit::Unavailable)?;
                self.print_limits(&self.api()?.list(&["user-limits", &user], &[])?, "{}")
            }
            Settings::SetUserLimits { user, definition } => {
                out.banner(format!("Setting user limits to \"{definition}\" for user \"{user}\" ..."))?;
                self.user_named(&user, Exit::Unavailable)?;
                let mut limits = decode_limits(&definition, USER_LIMITS)?.into_iter();
                limits.try_for_each(|(name, value)| {
                    self.api()?.put(&["user-limits", &user, &name], json!({"value": value}))
                })
            }
            Settings::ClearUserLimits { user, limit } => {
                let what = if limit == "all" { "all limits".into() } else { format!("\"{limit}\" limit") };
                out.banner(format!("Clearing {what} for user \"{user}\" ..."))?;
                self.user_named(&user, Exit::Unavailable)?;
                let mut names = USER_LIMITS.into_iter().filter(|name| limit == "all" || limit == *name);
                names.try_for_each(|name| self.api()?.delete(&["user-limits", &user, name]).found().map(drop))
            }
        }
    }

    fn set_policy(&self, collection: &str, title: &str, policy: Policy) -> Result {
        let (Policy { name, pattern, definition, priority, apply_to }, vhost) = (policy, &self.vhost);
        self.out.banner(format!(
            "Setting {title} \"{name}\" for pattern \"{pattern}\" to \"{definition}\" with priority \"{priority}\" \
             for vhost \"{vhost}\" ..."
        ))?;
        self.vhost_named(vhost, Exit::Data)?;
        let definition: Json = decode(&definition)?;
        let body = json!({"pattern": pattern, "definition": definition, "priority": priority, "apply-to": apply_to});
        self.api()?.put(&[collection, vhost, &name], body)
    }

    fn clear(&self, path: &[&str]) -> Result {
        self.api()?.delete(path).or_missing(Exit::Unavailable, "Parameter")
    }

    /// Ansible parses both, and `rabbitmqctl` shows none in one way for a user and in another for a virtual host.
    fn print_limits(&self, rows: &[Json], if_none: &str) -> Result {
        match rows.first() {
            Some(row) => self.out.json(&row["value"]),
            None => self.out.text(if self.out.is_json() { "{}" } else { if_none }),
        }
    }
}

fn decode<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|error| Exit::Unavailable.because(format!("Could not parse JSON document: {error}")))
}

/// Checks them all first, since the API takes a user's limits one by one.
fn decode_limits(text: &str, names: [&str; 2]) -> Result<Map<String, Json>> {
    let limits: Map<String, Json> = decode(text)?;
    match limits.iter().find(|(name, value)| !names.contains(&name.as_str()) || !value.is_i64()) {
        Some((name, value)) => Err(Exit::Unavailable
            .because(format!("Validation failed\n\n\"{name}\": {value} is not an integer for {}", names.join(" or ")))),
        None => Ok(limits),
    }
}
