//! Virtual hosts, and the parameters of the whole broker.

use super::{Permissions, VhostDefinition};
use crate::config::reached;
use crate::definition::Definition;
use crate::error::{Result, refuse};
use crate::{Engine, names};
use leveret_store::DropReason;
use serde_json::Value as Json;

const CLUSTER_NAME: &str = "cluster_name";

impl Engine {
    /// In order of name.
    pub fn vhosts(&self) -> impl Iterator<Item = &VhostDefinition> {
        self.vhost_names.values().map(|&key| &self.vhosts[key].definition)
    }

    pub fn vhost(&self, name: &str) -> Option<&VhostDefinition> {
        self.vhost_names.get(name).map(|&key| &self.vhosts[key].definition)
    }

    /// Adds a virtual host or replaces its settings, and returns whether it is new.
    pub fn put_vhost(&mut self, vhost: VhostDefinition) -> Result<bool> {
        names::check_name("vhost", &vhost.name)?;
        let old = self.vhost_names.get(&vhost.name).copied();
        if let (None, Some(max)) = (old, reached(self.config.limits.vhosts, self.vhosts.len())) {
            refuse!(PreconditionFailed, "cannot create vhost '{}': vhost limit of {max} is reached", vhost.name);
        }
        let id = old.map_or_else(|| self.log.allocate_id(), |key| self.vhosts[key].id);
        self.define(id, &Definition::Vhost(vhost.clone()));
        match old {
            Some(key) => self.vhosts[key].definition = vhost,
            None => {
                self.install_vhost(id, vhost.clone());
                self.sow(&vhost.name);
            }
        }
        Ok(old.is_none())
    }

    /// Closes its connections, and deletes all that is in it, in one batch.
    pub fn delete_vhost(&mut self, name: &str) -> Result<()> {
        let key = self.find_vhost(name)?;
        if self.vhosts[key].definition.protected_from_deletion {
            refuse!(
                PreconditionFailed,
                "Refusing to delete virtual host '{name}' because it is protected from deletion"
            );
        }
        let is_in_it =
            |connection: &crate::connection::Connection| connection.actor().is_some_and(|actor| actor.vhost == key);
        self.force_close(is_in_it, &format!("vhost '{name}' is deleted"));
        while let Some((_, &queue)) = self.vhosts[key].queues.last() {
            self.remove_queue(queue, DropReason::Deleted);
        }
        while let Some((_, &exchange)) = self.vhosts[key].exchanges.last() {
            self.remove_exchange(exchange);
        }
        let abandoned =
            self.queues.iter().filter(|(_, queue)| queue.vhost == key && queue.is_live()).map(|(key, _)| key);
        for queue in abandoned.collect::<Vec<_>>() {
            self.close_queue(queue, Some(DropReason::Deleted));
        }
        for bin in self.vhosts[key].bins.values().flatten().copied().collect::<Vec<_>>() {
            self.close_bin(bin);
        }

        let vhost = self.vhosts.remove(key).expect("found above");
        self.vhost_names.remove(name);
        self.past_traffic += vhost.past_traffic;
        for id in vhost.policies.iter().map(|policy| policy.id).chain([vhost.id]) {
            self.undefine(Some(id));
        }
        let has_rights = |user: &&super::UserDefinition| {
            user.permissions.contains_key(name) || user.topic_permissions.contains_key(name)
        };
        for mut user in self.users().filter(has_rights).cloned().collect::<Vec<_>>() {
            user.permissions.remove(name);
            user.topic_permissions.remove(name);
            self.put_user(user).expect("it was sound with more permissions");
        }
        Ok(())
    }

    /// Lets `user` do anything in `vhost`, as RabbitMQ does for whoever creates one over HTTP.
    pub fn grant_everything(&mut self, user: &str, vhost: &str) -> Result<()> {
        let Some(mut user) = self.user(user).cloned() else { refuse!(NotFound, "no user '{user}'") };
        user.permissions.insert(vhost.into(), Permissions::everything());
        self.put_user(user).map(drop)
    }

    /// In order of name.
    pub fn global_parameters(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.parameters.iter().map(|(name, (_, value))| (name.as_str(), value))
    }

    /// Returns whether it is new. Only `cluster_name` means anything to the broker.
    pub fn put_global_parameter(&mut self, name: &str, value: Json) -> Result<bool> {
        names::check_name("parameter", name)?;
        if name == CLUSTER_NAME {
            names::check_name("cluster", value.as_str().unwrap_or_default())?;
        }
        let old = self.parameters.get(name).map(|(id, _)| *id);
        let id = old.unwrap_or_else(|| self.log.allocate_id());
        self.define(id, &Definition::Parameter { name: name.into(), value: value.clone() });
        self.parameters.insert(name.into(), (id, value));
        Ok(old.is_none())
    }

    pub fn delete_global_parameter(&mut self, name: &str) -> Result<()> {
        let Some((id, _)) = self.parameters.remove(name) else { refuse!(NotFound, "no global parameter '{name}'") };
        self.undefine(Some(id));
        Ok(())
    }

    pub fn cluster_name(&self) -> &str {
        self.parameters.get(CLUSTER_NAME).and_then(|(_, name)| name.as_str()).unwrap_or(&self.config.cluster_name)
    }
}
