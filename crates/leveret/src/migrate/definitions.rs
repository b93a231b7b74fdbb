//! Checking the definitions there, and copying them.

use super::origin::{Origin, explained};
use super::queues::{Listing, Queue, TAP};
use crate::failure::{Refused, Result};
use crate::remote::{ApiClient, ConnectOptions};
use hyper::Method;
use leveret_api::{ImportQuery, ImportReport};
use leveret_shovel::Shovel;
use leveret_shovel::client::Uri;
use serde_json::{Value as Json, json};
use std::collections::BTreeSet;
use std::mem;

const GUEST: &str = "guest";

pub struct Definitions(Json);

pub struct ProtectedUsers {
    /// The import would change the password that this command needs.
    pub own: Option<String>,
    /// Everybody knows its password, and the broker here may let it in from further away.
    pub lacks_guest: bool,
}

impl ProtectedUsers {
    pub fn find(origin: &Origin, target: &ConnectOptions, here: &ApiClient) -> Result<Self> {
        let guest: Option<Json> = explained(here, here.get(&["users", GUEST]).found())?;
        Ok(Self {
            own: target.login().filter(|login| *login != origin.login).map(|(user, _)| user),
            lacks_guest: guest.is_none(),
        })
    }
}

impl Definitions {
    /// Leaves out the auto-delete queues that are not `idle`, since their clients declare them again when they switch.
    pub fn fetch(origin: &Origin, idle: &BTreeSet<[String; 2]>) -> Result<Self> {
        let mut file: Json = explained(&origin.api, origin.api.get(&["definitions"]))?;
        let key =
            |entry: &Json, field: &str| ["vhost", field].map(|key| entry[key].as_str().unwrap_or_default().to_owned());
        let auto_delete = file["queues"].as_array().into_iter().flatten().filter(|it| it["auto_delete"] == true);
        let clients = BTreeSet::from_iter(auto_delete.map(|it| key(it, "name")).filter(|it| !idle.contains(it)));
        let is_clients = |entry: &Json, field: &str| entry[field] == TAP || clients.contains(&key(entry, field));
        retain(&mut file, "queues", |queue| !is_clients(queue, "name"));
        retain(&mut file, "bindings", |it| it["destination_type"] != "queue" || !is_clients(it, "destination"));
        retain(&mut file, "global_parameters", |parameter| parameter["name"] != "internal_cluster_id");
        Ok(Self(file))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.to_string().into()
    }

    /// Returns a note for each user that is not copied.
    pub fn leave_out_users(&mut self, ProtectedUsers { own, lacks_guest }: &ProtectedUsers) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(own) = own.as_ref().filter(|&own| retain(&mut self.0, "users", |user| user["name"] != **own)) {
            notes.push(format!(
                "user '{own}' keeps the password and the tags that it has here, since --url logs in with them"
            ));
        }
        if *lacks_guest {
            ["permissions", "topic_permissions"]
                .iter()
                .for_each(|section| _ = retain(&mut self.0, section, |it| it["user"] != GUEST));
            if retain(&mut self.0, "users", |user| user["name"] != GUEST) {
                notes.push("user 'guest' is not copied, since the broker here was set up without it".into());
            }
        }
        notes
    }

    /// Returns a sentence for each shovel that would move the same messages on both brokers.
    pub fn leave_out_shovels(&mut self, queues: &Listing<Queue>) -> Vec<String> {
        let mut sentences = Vec::new();
        retain(&mut self.0, "parameters", |entry| {
            let Some(shovel) = Shovel::parse(&entry["value"]).ok().filter(|_| entry["component"] == "shovel") else {
                return true;
            };
            let source_of = |uri: &Uri| queues.get(&uri.vhost)?.get(shovel.src_queue.as_deref()?);
            let is_copied = |uri: &Uri| {
                source_of(uri).is_some_and(Queue::is_stream) || (!uri.is_local() && shovel.src_exchange.is_some())
            };
            let doubles = shovel.reads_a_stream() || shovel.src_uri.0.iter().any(is_copied);
            let [vhost, name] = ["vhost", "name"].map(|key| entry[key].as_str().unwrap_or_default());
            sentences.extend(doubles.then(|| format!("Shovel '{name}' in vhost '{vhost}' is left out: it would double its messages. Set it here once it is deleted there.")));
            !doubles
        });
        sentences
    }

    pub fn shovels(&self) -> impl Iterator<Item = (&str, &str)> {
        let shovels = self.0["parameters"].as_array().into_iter().flatten().filter(|it| it["component"] == "shovel");
        shovels.filter_map(|it| it["vhost"].as_str().zip(it["name"].as_str()))
    }

    /// Keeps only what has changed there since `latest`, which it replaces, so that nothing is changed back here. A queue that
    /// `is_missing` is kept too. Returns whether anything is left.
    pub fn keep_new(&mut self, latest: &mut BTreeSet<String>, is_missing: impl Fn(&str, &str) -> bool) -> bool {
        let end = |entry: &Json, kind: &Json, field: &str| json!([entry["vhost"], kind, entry[field]]).to_string();
        let is_missing = |entry: &Json, field: &str| {
            entry["vhost"].as_str().zip(entry[field].as_str()).is_some_and(|(vhost, name)| is_missing(vhost, name))
        };
        let before = mem::take(latest);
        let mut is_new = |section: &str, entry: &Json| {
            let text = format!("{section}{entry}");
            let is_new = !before.contains(&text) || (section == "queues" && is_missing(entry, "name"));
            latest.insert(text);
            is_new
        };
        retain(&mut self.0, "bindings", |it| {
            is_new("bindings", it) || (it["destination_type"] == "queue" && is_missing(it, "destination"))
        });
        // The import tells by its ends whether a binding must be left out.
        let bindings = self.0["bindings"].as_array().into_iter().flatten();
        let ends =
            BTreeSet::from_iter(bindings.flat_map(|it| {
                [end(it, &"exchange".into(), "source"), end(it, &it["destination_type"], "destination")]
            }));
        let sections = Vec::from_iter(
            self.0.as_object().into_iter().flatten().filter(|(_, it)| it.is_array()).map(|(name, _)| name.clone()),
        );
        for section in sections.iter().filter(|&name| name != "bindings") {
            let kind = section.trim_end_matches('s').into();
            retain(&mut self.0, section, |entry| is_new(section, entry) || ends.contains(&end(entry, &kind, "name")));
        }
        !self.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.0.as_object().into_iter().flatten().filter_map(|(_, section)| section.as_array()).all(Vec::is_empty)
    }

    pub fn import(&self, here: &ApiClient, is_dry_run: bool) -> Result<ImportReport> {
        let query = ImportQuery { report: Some(true), dry_run: Some(is_dry_run) };
        explained(here, here.request(Method::POST, &["definitions"]).query(&query).body(self.to_bytes()).reply())
    }
}

/// Returns whether any entry went.
fn retain(file: &mut Json, section: &str, mut stays: impl FnMut(&Json) -> bool) -> bool {
    file.get_mut(section)
        .and_then(Json::as_array_mut)
        .is_some_and(|entries| entries.extract_if(.., |it| !stays(it)).count() > 0)
}
