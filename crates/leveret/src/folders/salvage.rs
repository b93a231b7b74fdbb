//! Deciding what a salvaged folder has, so that an engine starts on it and can reach every sound message.

use super::draft::{Draft, random_seed};
use super::report::{Adoption, CheckReport, Salvaged};
use crate::failure::Result;
use leveret_broker::fsck;
use leveret_store::check::Salvage;
use leveret_store::{QueueId, Tuning};
use std::path::Path;

pub fn run(report: &CheckReport, target: &Path) -> Result<Salvaged> {
    let (draft, salvaged) = Draft::fill(target, |disk| {
        let mut salvage = Salvage::begin(&report.inspection, disk, Tuning::default());
        let salvaged = copy(report, &mut salvage, target)?;
        Ok(salvage.finish(random_seed()?).map(|()| salvaged)?)
    })?;
    draft.publish().map(|()| salvaged)
}

fn copy(CheckReport { inspection, fsck, .. }: &CheckReport, salvage: &mut Salvage, target: &Path) -> Result<Salvaged> {
    fsck.unusable.keys().for_each(|&id| salvage.undefine(id));
    let (mut messages, mut orphaned) = (0, Vec::new());
    for &queue in inspection.sound.keys() {
        match (fsck.is_usable(queue.definition()), fsck.is_history(queue.definition())) {
            (true, false) => messages += salvage.keep(queue)?,
            (true, true) => _ = salvage.keep(queue)?,
            (false, false) => orphaned.push(queue),
            // Its messages have left, and must not come back unasked.
            (false, true) => {}
        }
    }

    let mut names = ["salvaged".to_owned()].into_iter().chain((2u64..).map(|count| format!("salvaged-{count}")));
    let vhost = names.find(|name| !fsck.has_vhost(name)).expect("there is no end to the names");
    let vhost_id = salvage.define(fsck::plain_vhost(&vhost, "Salvaged messages whose queues are lost"));
    let mut adoptions = Vec::new();
    for from in orphaned.into_iter().map(Some).chain([None]) {
        let queue = from.map_or("unknown".into(), |queue| format!("queue-{}", queue.definition().0));
        let id = salvage.define(fsck::plain_queue(&vhost, &queue));
        let mut items_left_out = 0;
        let (moved, left_out) = salvage.adopt(from, QueueId::new(id, true), |message| {
            let is_item = fsck::is_item(&message);
            items_left_out += u64::from(is_item);
            fsck::as_published(message).filter(|_| !is_item)
        })?;
        messages += moved;
        if moved == 0 {
            salvage.undefine(id);
        }
        if moved + left_out > 0 {
            let keys_left_out = left_out - items_left_out;
            adoptions.push(Adoption { from, queue, messages: moved, keys_left_out, items_left_out });
        }
    }
    if adoptions.iter().all(|adoption| adoption.messages == 0) {
        salvage.undefine(vhost_id);
    }
    Ok(Salvaged { path: target.into(), messages, vhost, adoptions })
}
