//! What a check found, for people and as JSON.

use crate::failure::{ExitKind, Result};
use crate::printer::counted;
use leveret_broker::fsck::{DefinitionCheck, Label};
use leveret_cluster::MemberFormat;
use leveret_store::check::{Damage, Inspection, Part};
use leveret_store::disk::Disk;
use leveret_store::{DefinitionId, QueueId};
use serde_json::{Value as Json, json};
use std::path::PathBuf;
use std::sync::Arc;

pub struct CheckReport {
    root: PathBuf,
    /// What the store finds in the files.
    pub inspection: Inspection,
    /// What the engine finds in the definitions.
    pub fsck: DefinitionCheck,
}

/// What a salvage wrote.
pub struct Salvaged {
    pub path: PathBuf,
    pub messages: u64,
    /// The virtual host for the messages that have no queue. It is new, so it has no policy that could drop them.
    pub vhost: String,
    pub adoptions: Vec<Adoption>,
}

/// A new queue for the messages of one that is lost.
pub struct Adoption {
    /// `None` for messages whose queue cannot be known.
    pub from: Option<QueueId>,
    pub queue: String,
    pub messages: u64,
    pub keys_left_out: u64,
    pub items_left_out: u64,
}

impl CheckReport {
    pub fn of(disk: Arc<dyn Disk>) -> Result<Self> {
        let root = disk.root().to_owned();
        let inspection = leveret_store::check::inspect(disk, &MemberFormat)?
            .ok_or_else(|| ExitKind::Usage.because(format!("{} is not a data folder", root.display())))?;
        Ok(Self { root, fsck: DefinitionCheck::of(inspection.store()), inspection })
    }

    pub fn is_sound(&self) -> bool {
        self.inspection.damage.is_empty() && self.fsck.unusable.is_empty() && self.orphaned().next().is_none()
    }

    pub fn contents(&self) -> String {
        let (definitions, messages) =
            (counted(self.definitions(), "definition"), counted(self.messages(), "sound message"));
        match self.items() {
            0 => format!("{definitions} and {messages}"),
            items => format!("{definitions}, {messages} and {} of history", counted(items, "item")),
        }
    }

    pub fn lines(&self, salvaged: Option<&Salvaged>) -> Vec<String> {
        let mut lines = Vec::new();
        for damage in &self.inspection.damage {
            lines.extend([place(damage), format!("  {}", name_and_consequence(damage.part).1)]);
            let qualifier = if damage.part == Part::Entries { "about " } else { "" };
            lines.extend(damage.losses.iter().map(|(queue, &lost)| {
                let id = queue.definition();
                format!("  {}: {qualifier}{} lost", self.name(id), counted(lost, self.unit(id)))
            }));
        }
        let unusable = self.fsck.unusable.iter();
        lines.extend(unusable.map(|(&id, cause)| format!("{} cannot be used, so it is lost: {cause}", self.name(id))));
        lines.extend(self.orphaned().map(|(id, messages)| {
            let whose =
                id.map_or("no queue that can be known".into(), |id| format!("{}, which is lost", self.name(id)));
            format!("{} of {whose}", counted(messages, "sound message"))
        }));
        lines.extend(self.inspection.torn.iter().map(|torn| {
            format!("{}, as after a crash before its sync; a start cuts it off, and so does a salvage", place(torn))
        }));
        let verdict = if self.is_sound() { "sound" } else { "damaged" };
        lines.push(format!("{} is {verdict}. It has {}.", self.root.display(), self.contents()));
        match salvaged {
            Some(Salvaged { path, messages, vhost, adoptions }) => {
                lines.push(format!(
                    "{} is a single node's folder with {}.",
                    path.display(),
                    counted(*messages, "message")
                ));
                for Adoption { from, queue, messages, keys_left_out, items_left_out } in adoptions {
                    let from = from.map_or("no known queue".into(), |queue| self.name(queue.definition()));
                    let moved = format!("{} of {from}: now in queue '{queue}'", counted(*messages, "message"));
                    lines.extend((*messages > 0).then(|| format!("  {moved} in vhost '{vhost}'")));
                    let keys = counted(*keys_left_out, "deduplication key");
                    lines.extend((*keys_left_out > 0).then(|| format!("  {keys} of {from}: left out")));
                    let items = counted(*items_left_out, "item");
                    lines.extend((*items_left_out > 0).then(|| format!("  {items} of history in {from}: left out")));
                }
            }
            None if self.is_sound() => {}
            None if self.inspection.is_member => {
                lines.push("If its cluster has a majority, start it on an empty folder. If not, see --salvage.".into());
            }
            None => lines.push("`leveret check --salvage NEW_DIR` writes all that is sound to a new folder.".into()),
        }
        lines
    }

    pub fn json(&self, salvaged: Option<&Salvaged>) -> Json {
        let damage = |damage: &Damage| {
            let (part, consequence) = name_and_consequence(damage.part);
            let queues =
                damage.losses.iter().map(|(id, lost)| self.describe(Some(id.definition()), "lost", json!(lost)));
            json!({
                "part": part,
                "file": damage.path.file_name().map(|name| name.to_string_lossy()),
                "offset": damage.offset,
                "cause": damage.cause,
                "consequence": consequence,
                "queues": queues.collect::<Json>(),
            })
        };
        let salvage = |Salvaged { path, messages, vhost, adoptions }: &Salvaged| {
            let adoption = |Adoption { from, queue, messages, keys_left_out, items_left_out }: &Adoption| {
                let from = from.map(|queue| queue.definition().0);
                json!({
                    "id": from, "vhost": vhost, "queue": queue, "messages": messages,
                    "keys_left_out": keys_left_out, "items_left_out": items_left_out,
                })
            };
            let moved = adoptions.iter().map(adoption).collect::<Json>();
            json!({"data_dir": path.to_string_lossy(), "messages": messages, "moved": moved})
        };
        let unusable = self.fsck.unusable.iter().map(|(&id, cause)| self.describe(Some(id), "cause", json!(cause)));
        let orphaned = self.orphaned().map(|(id, messages)| self.describe(id, "messages", json!(messages)));
        json!({
            "data_dir": self.root.to_string_lossy(),
            "sound": self.is_sound(),
            "member": self.inspection.is_member,
            "definitions": self.definitions(),
            "messages": self.messages(),
            "history": self.items(),
            "damage": self.inspection.damage.iter().map(damage).collect::<Json>(),
            "unusable_definitions": unusable.collect::<Json>(),
            "without_queue": orphaned.collect::<Json>(),
            "torn_write": self.inspection.torn.as_ref().map(damage),
            "salvage": salvaged.map(salvage),
        })
    }

    fn definitions(&self) -> u64 {
        self.fsck.labels.keys().filter(|&&id| self.fsck.is_usable(id) && !self.fsck.is_history(id)).count() as u64
    }

    fn messages(&self) -> u64 {
        self.inspection.sound.values().sum::<u64>() + self.inspection.strays - self.items()
    }

    /// Of history and the audit.
    fn items(&self) -> u64 {
        let own = self.inspection.sound.iter().filter(|(queue, _)| self.fsck.is_history(queue.definition()));
        own.map(|(_, items)| items).sum()
    }

    fn unit(&self, id: DefinitionId) -> &'static str {
        if self.fsck.is_history(id) { "item" } else { "message" }
    }

    /// The sound messages that no engine would find, by the queue that they were in if that is known.
    fn orphaned(&self) -> impl Iterator<Item = (Option<DefinitionId>, u64)> {
        let queues = self.inspection.sound.iter().map(|(queue, &messages)| (queue.definition(), messages));
        let lost = queues.filter(|&(id, _)| !self.fsck.is_usable(id) && !self.fsck.is_history(id));
        lost.map(|(id, messages)| (Some(id), messages))
            .chain([(None, self.inspection.strays)])
            .filter(|&(_, messages)| messages > 0)
    }

    fn name(&self, id: DefinitionId) -> String {
        match self.fsck.labels.get(&id) {
            Some(Label { kind, vhost: Some(vhost), name, .. }) => format!("{kind} '{name}' in vhost '{vhost}'"),
            Some(Label { kind, vhost: None, name, .. }) => format!("{kind} '{name}'"),
            None if self.fsck.unusable.contains_key(&id) => format!("definition {}", id.0),
            None => format!("queue number {}", id.0),
        }
    }

    /// A definition's id and label as JSON, with one further field.
    fn describe(&self, id: Option<DefinitionId>, key: &str, value: Json) -> Json {
        let label = id.and_then(|id| self.fsck.labels.get(&id));
        json!({
            "id": id.map(|id| id.0),
            "kind": label.map(|it| &it.kind),
            "vhost": label.and_then(|it| it.vhost.as_ref()),
            "name": label.map(|it| &it.name),
            key: value,
        })
    }
}

/// A part's name in JSON, and what damage to it means.
fn name_and_consequence(part: Part) -> (&'static str, &'static str) {
    match part {
        Part::Checkpoint => (
            "checkpoint",
            "What is older than the journal is lost: users, policies, topology, books, and which queue each message \
             is in. Messages in segments are saved, some that were already acknowledged among them.",
        ),
        Part::HardState => {
            ("replica", "The node's id and vote are lost, so it cannot rejoin as it is. No message is lost.")
        }
        Part::JournalFile => ("journal_header", "Its frames can still be read."),
        Part::Entries => (
            "journal",
            "What was recorded there is lost, also for queues that are not named here: messages published and things \
             declared are gone, and what was acknowledged, changed or deleted is back, users and permissions included.",
        ),
        Part::Segment => ("segment", "Whatever sound blocks it has can be saved."),
        Part::Block => ("block", "The messages in it are lost."),
        Part::Directory => ("directory", "A salvage rebuilds it."),
        Part::Index => ("index", "A salvage rebuilds it."),
        Part::Books => ("books", "A salvage counts again."),
    }
}

fn place(Damage { path, offset, cause, .. }: &Damage) -> String {
    format!("{}{}: {cause}", path.display(), offset.map(|offset| format!(", offset {offset}")).unwrap_or_default())
}

/// A reader that has gone, as `head` does, must not change the exit status that tells whether a folder is sound.
pub fn ignore_closed_output(printed: Result) -> Result {
    printed.or_else(|failure| if failure.exit == ExitKind::OutputClosed { Ok(()) } else { Err(failure) })
}
