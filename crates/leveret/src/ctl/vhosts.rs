//! Adding, changing and deleting virtual hosts.

use super::command::{Metadata, Vhosts};
use super::{Ctl, vhost_title};
use crate::remote::{Exit, Failure, Method, Refused, Result};
use serde_json::json;

impl Ctl {
    pub(super) fn vhosts(&self, command: Vhosts) -> Result {
        let out = &self.out;
        match command {
            Vhosts::AddVhost { name, metadata } => {
                out.banner(format!("Adding vhost \"{name}\" ..."))?;
                self.put_vhost(&name, metadata)
            }
            Vhosts::UpdateVhostMetadata { name, metadata } => {
                out.banner(format!("Updating metadata of vhost \"{name}\" ..."))?;
                self.vhost_named(&name, Exit::Data)?;
                self.put_vhost(&name, metadata)
            }
            Vhosts::SetVhostTags { name, tags } => {
                out.banner(format!("Setting tags for virtual host \"{name}\" to [{}] ...", tags.join(", ")))?;
                self.vhost_named(&name, Exit::Data)?;
                self.put_vhost(&name, Metadata { tags: Some(tags.join(",")), ..Metadata::default() })
            }
            Vhosts::DeleteVhost { name } => {
                out.banner(format!("Deleting vhost \"{name}\" ..."))?;
                match self.api()?.delete(&["vhosts", &name]) {
                    Err(protected @ Failure { status: Some(412), .. }) => Err(Exit::Data.because(protected.message)),
                    deleted => deleted.or_missing(Exit::Data, vhost_title(&name)),
                }
            }
            Vhosts::EnableVhostDeletionProtection { name } => {
                out.banner(format!("Protecting virtual host \"{name}\" from removal by updating its metadata..."))?;
                self.protect(&name, Method::POST)
            }
            Vhosts::DisableVhostDeletionProtection { name } => {
                out.banner(format!(
                    "Removing deletion protection from virtual host \"{name}\" by updating its metadata..."
                ))?;
                self.protect(&name, Method::DELETE)
            }
        }
    }

    /// What is not given stays as it was.
    fn put_vhost(&self, name: &str, Metadata { description, tags, default_queue_type }: Metadata) -> Result {
        let old = self.api()?.get(&["vhosts", name]).found()?.unwrap_or_default();
        let mut body = json!({});
        for (field, value) in [("description", description), ("tags", tags), ("default_queue_type", default_queue_type)]
        {
            let kept = old["metadata"].get(field).cloned();
            if let Some(value) = value.map(Into::into).or(kept) {
                body[field] = value;
            }
        }
        self.api()?.put(&["vhosts", name], body).invalid_as(Exit::Usage)
    }

    fn protect(&self, name: &str, method: Method) -> Result {
        self.vhost_named(name, Exit::Data)?;
        self.api()?.call(method, &["vhosts", name, "deletion", "protection"], &[], None).map(drop)
    }
}
