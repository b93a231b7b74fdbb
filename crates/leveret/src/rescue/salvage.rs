//! Deciding what a salvaged folder has, so that an engine starts on it and can reach every sound message.

use super::draft::Draft;
use super::report::Report;
use crate::remote::Result;
use leveret_engine::review;
use leveret_store::check::Salvage;
use leveret_store::{QueueId, Tuning};
use std::path::{Path, PathBuf};

pub struct Salvaged {
    pub path: PathBuf,
    pub messages: u64,
    /// Made for the messages that have no queue. Being new, it has no policy that could drop them.
    pub vhost: String,
    pub adoptions: Vec<Adoption>,
}

pub struct Adoption {
    /// `None` for messages whose queue cannot be known.
    pub from: Option<QueueId>,
    pub queue: String,
    pub messages: u64,
    pub keys_left_out: u64,
}

pub fn run(report: &Report, target: &Path) -> Result<Salvaged> {
    let (draft, salvaged) = Draft::fill(target, |disk| {
        let mut salvage = Salvage::begin(&report.inspection, disk, Tuning::default());
        let salvaged = copy(report, &mut salvage, target)?;
        Ok(salvage.finish(super::seed()?).map(|()| salvaged)?)
    })?;
    draft.publish().map(|()| salvaged)
}

fn copy(Report { inspection, review, .. }: &Report, salvage: &mut Salvage, target: &Path) -> Result<Salvaged> {
    review.unusable.keys().for_each(|&id| salvage.undefine(id));
    let (kept, homeless): (Vec<QueueId>, Vec<_>) =
        inspection.sound.keys().partition(|queue| review.is_usable(queue.definition()));
    let mut messages = kept.into_iter().map(|queue| salvage.keep(queue)).sum::<leveret_store::Result<u64>>()?;

    let mut names = ["salvaged".to_owned()].into_iter().chain((2u64..).map(|count| format!("salvaged-{count}")));
    let vhost = names.find(|name| !review.has_vhost(name)).expect("there is no end to the names");
    let vhost_id = salvage.define(review::plain_vhost(&vhost, "Salvaged messages whose queues are lost"));
    let mut adoptions = Vec::new();
    for from in homeless.into_iter().map(Some).chain([None]) {
        let queue = from.map_or("unknown".into(), |queue| format!("queue-{}", queue.definition().0));
        let id = salvage.define(review::plain_queue(&vhost, &queue));
        let (moved, keys_left_out) = salvage.adopt(from, QueueId::new(id, true), review::as_published)?;
        messages += moved;
        if moved == 0 {
            salvage.undefine(id);
        }
        if moved + keys_left_out > 0 {
            adoptions.push(Adoption { from, queue, messages: moved, keys_left_out });
        }
    }
    if adoptions.iter().all(|adoption| adoption.messages == 0) {
        salvage.undefine(vhost_id);
    }
    Ok(Salvaged { path: target.into(), messages, vhost, adoptions })
}
