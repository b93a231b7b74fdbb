//! Dynamic shovels, which are set as parameters.

use crate::http::{
    App, Deed, Error, ListQuery, Listing, Operation, Path, Reply, Requester, Tag, Unrendered, VhostPath, document,
    done, stored,
};
use jiff::Timestamp;
use leveret_broker::definition::ShovelDefinition;
use leveret_broker::manage;
use leveret_server::Engine;
use leveret_shovel::{Shovel, State, Status, without_passwords};
use serde_json::{Value as Json, json};
use std::sync::Arc;

pub const COMPONENT: &str = "shovel";
const ENDS: [&str; 6] =
    ["src-queue", "src-exchange", "src-exchange-key", "dest-queue", "dest-exchange", "dest-exchange-key"];

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/shovels", list)
            .also_at(&["/api/shovels/{vhost}"])
            .summary("List what the shovels are doing")
            .query::<ListQuery>(),
        Operation::get("/api/shovels/vhost/{vhost}/{name}", show).summary("Show a shovel's parameter"),
        Operation::delete("/api/shovels/vhost/{vhost}/{name}", delete).summary("Delete a shovel"),
        Operation::delete("/api/shovels/vhost/{vhost}/{name}/restart", restart).summary("Restart a shovel"),
    ]
}

/// Only an administrator and the shovel's maker see its passwords.
pub struct Viewer {
    name: String,
    is_administrator: bool,
}

impl Viewer {
    pub fn of(requester: &Requester) -> Self {
        Self { name: requester.name().into(), is_administrator: requester.has(Tag::Administrator) }
    }

    pub fn as_parameter(&self, shovel: &Arc<ShovelDefinition>) -> Unrendered {
        let may_see = self.is_administrator || shovel.maker.as_ref() == Some(&self.name);
        Unrendered::new(shovel.clone(), move |shovel| {
            let value = if may_see { shovel.value.clone() } else { without_passwords(&shovel.value) };
            json!({"vhost": shovel.vhost, "component": COMPONENT, "name": shovel.name, "value": value})
        })
    }
}

async fn list(requester: Requester, Path(VhostPath { vhost }): Path<VhostPath>, listing: Listing) -> Reply {
    if !requester.has(Tag::Policymaker) {
        requester.require(Tag::Monitoring)?;
    }
    let vhosts = match vhost {
        None => requester.vhosts(Tag::Monitoring).await?,
        one => requester.scope(one).await?,
    };
    let app = requester.app.clone();
    let find = move |engine: &Engine, most| {
        let shovels = engine.broker.shovels().iter().filter(|it| vhosts.contains(&it.vhost)).take(most);
        Some(shovels.map(|it| Unrendered::new((app.clone(), it.clone()), |(app, it)| render_status(app, it))).collect())
    };
    listing.gathered(find).await
}

fn render_status(app: &App, ShovelDefinition { vhost, name, value, .. }: &ShovelDefinition) -> Json {
    let status = app.shovels.find(vhost, name).map(|slot| slot.status().clone()).unwrap_or_default();
    let Status { state, changed_at, forwarded, pending, unroutable, remaining, is_blocked } = status;
    let mut entry = json!({
        "node": app.node.name, "vhost": vhost, "name": name, "type": "dynamic", "state": "starting",
        "timestamp": Timestamp::try_from(changed_at).unwrap_or_default().strftime("%F %T").to_string(),
        "forwarded": forwarded, "pending": pending, "unroutable": unroutable,
        "remaining": remaining.map_or("unlimited".into(), |count| json!(count.saturating_sub(pending))),
        "remaining_unacked": remaining.map_or("unlimited".into(), Json::from),
    });
    ENDS.into_iter()
        .filter(|&key| !value[key].is_null())
        .for_each(|key| entry[key.replace('-', "_")] = value[key].clone());
    let fields = match &state {
        State::Starting => vec![],
        State::Terminated(reason) => vec![("state", "terminated"), ("reason", reason)],
        State::Running { source, destination } => vec![
            ("state", "running"),
            ("blocked_status", if is_blocked { "blocked" } else { "running" }),
            ("src_protocol", "amqp091"),
            ("dest_protocol", "amqp091"),
            ("src_uri", source),
            ("dest_uri", destination),
        ],
    };
    fields.into_iter().for_each(|(key, text)| entry[key] = text.into());
    entry
}

pub async fn show(requester: Requester, Path((vhost, name)): Path<(String, String)>) -> Reply {
    requester.require(Tag::Policymaker)?;
    requester.enter(&vhost).await?;
    let shovel = requester.find(move |engine| engine.broker.shovels().get(&vhost, &name).cloned()).await?;
    Ok(document(Viewer::of(&requester).as_parameter(&shovel).json()))
}

pub async fn put(requester: Requester, vhost: String, name: String, value: Json) -> Reply {
    requester.enter(&vhost).await?;
    let shovel = Shovel::parse(&value).map_err(|cause| Error::invalid(&cause))?;
    if shovel.uris().any(|uri| uri.names_files()) && !requester.has(Tag::Administrator) {
        return Err(Error::not_authorised("only an administrator may name the broker's files in a URI"));
    }
    // From this machine guest is let in, with a password that everybody knows.
    if shovel.uris().any(|uri| !uri.is_local() && !uri.is_external && uri.user == "guest")
        && !requester.has(Tag::Administrator)
    {
        return Err(Error::not_authorised(
            "only an administrator's shovel may log in as guest: give the URI another user",
        ));
    }
    let (caller, precondition, deed) =
        (requester.caller.clone(), requester.precondition, Deed::new("set", COMPONENT, &name).in_vhost(&vhost));
    let local_vhosts = Vec::from_iter(shovel.uris().filter(|uri| uri.is_local()).map(|uri| uri.vhost.clone()));
    let store = move |Engine { broker, .. }: &mut Engine| {
        precondition.check(broker.shovels().get(&vhost, &name).is_some())?;
        if let Some(closed) = local_vhosts.iter().find(|it| caller.in_vhost(broker, it).is_err()) {
            return Err(Error::invalid(&format!("user \"{}\" may not connect to vhost \"{closed}\"", caller.name)));
        }
        let maker = (!caller.is_owner).then_some(caller.name);
        Ok(manage::vhosts::put_shovel(broker, ShovelDefinition { vhost, name, value, maker })?)
    };
    requester.commit(deed, store).await.map(stored)
}

pub async fn delete(requester: Requester, Path((vhost, name)): Path<(String, String)>) -> Reply {
    requester.require(Tag::Policymaker)?;
    requester.enter(&vhost).await?;
    let deed = Deed::new("delete", COMPONENT, &name).in_vhost(&vhost);
    requester
        .commit(deed, move |engine| Ok(manage::vhosts::delete_shovel(&mut engine.broker, &vhost, &name)?))
        .await
        .map(done)
}

async fn restart(requester: Requester, Path((vhost, name)): Path<(String, String)>) -> Reply {
    requester.require(Tag::Policymaker)?;
    requester.enter(&vhost).await?;
    let slot = requester.app.shovels.find(&vhost, &name);
    requester.find(move |engine| engine.broker.shovels().get(&vhost, &name).map(drop)).await?;
    // One that has no slot yet is about to start.
    slot.into_iter().for_each(|slot| slot.restart.notify_one());
    requester.log_change();
    Ok(done(()))
}
