//! Adding, changing and deleting virtual hosts.

use super::command::{VhostCommand, VhostMetadata};
use super::context::{Ctl, vhost_title};
use crate::failure::{CommandFailure, ExitKind, Refused, Result};
use hyper::Method;
use serde_json::{Value as Json, json};

pub fn run(ctl: &Ctl, command: VhostCommand) -> Result {
    let out = &ctl.out;
    match command {
        VhostCommand::AddVhost { name, metadata } => {
            out.banner(format!("Adding vhost \"{name}\" ..."))?;
            put_vhost(ctl, &name, metadata)
        }
        VhostCommand::UpdateVhostMetadata { name, metadata } => {
            out.banner(format!("Updating metadata of vhost \"{name}\" ..."))?;
            ctl.require_vhost(&name, ExitKind::Data)?;
            put_vhost(ctl, &name, metadata)
        }
        VhostCommand::SetVhostTags { name, tags } => {
            out.banner(format!("Setting tags for virtual host \"{name}\" to [{}] ...", tags.join(", ")))?;
            ctl.require_vhost(&name, ExitKind::Data)?;
            put_vhost(ctl, &name, VhostMetadata { tags: Some(tags.join(",")), ..VhostMetadata::default() })
        }
        VhostCommand::DeleteVhost { name } => {
            out.banner(format!("Deleting vhost \"{name}\" ..."))?;
            match ctl.api()?.delete(&["vhosts", &name]) {
                Err(protected @ CommandFailure { status: Some(412), .. }) => {
                    Err(ExitKind::Data.because(protected.message))
                }
                deleted => deleted.or_missing(ExitKind::Data, vhost_title(&name)),
            }
        }
        VhostCommand::EnableVhostDeletionProtection { name } => {
            out.banner(format!("Protecting virtual host \"{name}\" from removal by updating its metadata..."))?;
            protect(ctl, &name, Method::POST)
        }
        VhostCommand::DisableVhostDeletionProtection { name } => {
            out.banner(format!(
                "Removing deletion protection from virtual host \"{name}\" by updating its metadata..."
            ))?;
            protect(ctl, &name, Method::DELETE)
        }
    }
}

/// A field that is not given keeps its value.
fn put_vhost(ctl: &Ctl, name: &str, VhostMetadata { description, tags, default_queue_type }: VhostMetadata) -> Result {
    let old: Json = ctl.api()?.get(&["vhosts", name]).found()?.unwrap_or_default();
    // The broker keeps the queue type by itself, and shows its own default for a virtual host that has none.
    let mut body = json!({"default_queue_type": default_queue_type});
    for (field, value) in [("description", description), ("tags", tags)] {
        let kept = old["metadata"].get(field).cloned();
        if let Some(value) = value.map(Into::into).or(kept) {
            body[field] = value;
        }
    }
    ctl.api()?.put(&["vhosts", name], body).invalid_as(ExitKind::Usage)
}

fn protect(ctl: &Ctl, name: &str, method: Method) -> Result {
    ctl.require_vhost(name, ExitKind::Data)?;
    ctl.api()?.request(method, &["vhosts", name, "deletion", "protection"]).send()
}
