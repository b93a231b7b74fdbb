//! The final count, from both sides.

use super::origin::explained;
use super::queues::{Listing, Queue, TAP, list_totals};
use super::report::Row;
use super::run::Run;
use super::sweep::Findings;
use crate::failure::{ExitKind, Result};
use crate::printer::counted;
use hyper::Method;
use serde_json::{Value as Json, json};
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;
use std::{mem, thread};

const UNFINISHED_COPY: &str = "a stream, not copied to its end";
/// What a closed channel held is requeued a moment later.
const REQUEUE_TIME: Duration = Duration::from_millis(250);
/// RabbitMQ gathers its figures every 5 s.
const STATISTICS_AGE: Duration = Duration::from_secs(6);

/// Asks both brokers again, now that nothing is on its way.
pub fn report(mut run: Run, findings: &Findings) -> Result<ExitCode> {
    thread::sleep(REQUEUE_TIME);
    let unacknowledged = count_unacknowledged(&run)?;
    run.list()?;
    let clients = run.narrator.clients(&run.all.origin.api)?;
    let (tally, mut rows) = (&run.all.tally, Vec::new());
    for (vhost, mut own) in mem::take(&mut run.vhosts) {
        for (name, queue) in run.there.get(&vhost).into_iter().flatten().filter(|(_, it)| !it.exclusive) {
            let (moved, twin) = (tally.of(&vhost, name), run.here.get(&vhost).and_then(|all| all.get(name)));
            let depth = if queue.is_stream() { None } else { own.link.depth(name)? };
            let held =
                unacknowledged.get(&vhost).and_then(|all| all.get(name)).map_or(0, |it| it.messages_unacknowledged);
            let left_there = depth.map(|it| it.ready + held);
            let restarted =
                if queue.ttl().or(twin.and_then(Queue::ttl)).is_some() { moved.messages } else { moved.timed };
            let note = match findings.held.get(&(vhost.clone(), name.clone())) {
                Some((hold, _)) if left_there > Some(0) => hold.explain(),
                _ if queue.is_stream() && !moved.has_caught_up => UNFINISHED_COPY.into(),
                _ if queue.is_stream() => "a stream, copied".into(),
                _ if restarted > 0 => format!("{restarted} begin their TTL again"),
                _ => String::new(),
            };
            if moved.messages > 0 || left_there > Some(0) || note == UNFINISHED_COPY {
                let (vhost, queue, now_here) = (vhost.clone(), name.clone(), twin.map_or(0, Queue::messages));
                rows.push(Row { vhost, queue, moved: moved.messages, left_there, now_here, note });
            }
        }
        match own.broadcasts.end(&mut own.link)? {
            0 => {}
            count => run
                .narrator
                .note(format!("{} came after the stop, and reach no subscriber here", counted(count, "broadcast"))),
        }
        own.link.close()?;
    }
    for ((vhost, queue), &(_, count)) in &findings.held {
        if !run.there.get(vhost).is_some_and(|all| all.contains_key(queue)) {
            let note = "the queue has gone there, perhaps with these".into();
            rows.push(Row {
                vhost: vhost.clone(),
                queue: queue.clone(),
                moved: 0,
                left_there: Some(count),
                now_here: 0,
                note,
            });
        }
    }
    let broadcasts: u64 = tally.all().iter().filter(|((_, queue), _)| queue == TAP).map(|(_, it)| it.messages).sum();
    let moved = tally.messages() - broadcasts;
    let left_there = rows.iter().filter_map(|row| row.left_there).sum::<u64>() + run.delayed();
    let out = run.narrator.out;
    if out.is_json() {
        out.json(&json!({"moved": moved, "left_there": left_there, "broadcasts": broadcasts, "queues": rows, "left_out": run.left_out, "clients": clients}))?;
    } else {
        run.narrator.table(&rows)?;
        out.line(format!("Moved {}; {left_there} left there.", counted(moved, "message")))?;
    }
    let is_complete = left_there == 0 && run.left_out.is_empty() && rows.iter().all(|row| row.note != UNFINISHED_COPY);
    Ok(if is_complete { ExitCode::SUCCESS } else { ExitKind::Incomplete.into() })
}

/// Lists the queues there with what other clients hold of each. RabbitMQ's figure for a classic queue is current, but
/// that for a quorum queue is only as new as its statistics.
fn count_unacknowledged(run: &Run) -> Result<Listing<Queue>> {
    let origin = &run.all.origin;
    let connections = origin.api.request(Method::GET, &["connections"]).parameter("disable_stats", "true").reply();
    if explained::<Vec<Json>>(&origin.api, connections)?.len() <= run.vhosts.len() {
        return Ok(Listing::new());
    }
    if !origin.is_leveret && run.there.values().flat_map(BTreeMap::values).any(Queue::is_quorum) {
        run.narrator.out.banner("Waiting for RabbitMQ to count what its clients hold.")?;
        thread::sleep(STATISTICS_AGE);
    }
    list_totals(&origin.api)
}
