//! Beginning and polling a publication or a scan, with the checks of who may.

use crate::access::principal::{Permission, Principal};
use crate::broker::Broker;
use crate::flow::answer::Published;
use crate::flow::arrears::Arrears;
use crate::flow::context::Flow;
use crate::flow::firehose::Tap;
use crate::flow::lookups::line::Origin;
use crate::flow::route;
use crate::flow::route::Publish;
use crate::flow::route_cache::{Publisher, RouteCache};
use crate::jobs::scan;
use crate::jobs::table::Job;
use crate::jobs::types::{Action, ScanRequest, Scanned, Sending};
use crate::keys::{JobKey, QueueKey, VhostKey};
use crate::manage::access::Caller;
use crate::names::check_length;
use crate::queues::body::{Body, Queue};
use crate::queues::lost::Lost;
use crate::queues::table::QueuesMut;
use crate::refusal::{Result, refuse};
use crate::traffic::Traffic;
use leveret_store::{Selection, Seq};
use std::rc::Rc;
use std::task::Poll;

/// A larger publication is like a busy publisher's: it does not pass a full pipeline.
const QUIET_BYTES_MAX: usize = 32 << 10;

/// The back-pressure on one publication.
#[derive(Default)]
pub struct PublicationGate(Option<Arrears>);

impl PublicationGate {
    /// Whether [`begin_publication`] need not wait. During an alarm it refuses at once.
    pub fn is_open(&mut self, broker: &mut Broker, who: &Principal, publish: Publish) -> bool {
        let (has_alarm, is_at_ceiling) = (broker.conditions.alarm.is_some(), broker.is_at_ceiling());
        let queues = &mut QueuesMut::new(&mut broker.queues, &mut broker.batch, &broker.conditions);
        let arrears = self.0.get_or_insert_with(|| {
            let mut arrears = Arrears::ahead_of(&broker.catalog, queues, who, publish);
            arrears.add(if publish.body.len() > QUIET_BYTES_MAX { Arrears::one_round() } else { Arrears::default() });
            arrears
        });
        has_alarm || (!is_at_ceiling && arrears.pay(queues))
    }
}

/// Publishes from outside any client. A message that reaches nothing goes to lost and found.
pub fn begin_publication(broker: &mut Broker, who: Principal, publish: Publish) -> Result<JobKey> {
    broker.catalog.find_exchange(&who, &String::from_utf8_lossy(publish.exchange))?;
    check_length("routing key", &String::from_utf8_lossy(publish.routing_key))?;
    if let Some(alarm) = broker.conditions.alarm {
        refuse!(ResourceError, "publishers are blocked: {}", alarm.reason());
    }
    let who = Rc::new(who);
    let publisher = Publisher { principal: &who, routes: &mut RouteCache::default(), reply_address: None };
    let routed =
        route::publish(&broker.catalog, publisher, publish, broker.config.message_bytes_max, broker.conditions.now)?;
    let return_unroutable = u64::from(routed.targets.is_empty() && !routed.targets.needs_lookup());
    broker.clients.count_in_vhost(routed.vhost, Traffic { publish: 1, return_unroutable, ..Traffic::default() });
    broker.trace_publish(Tap { who: &who, channel: 0 }, &routed);

    let (mut flow, lookups, jobs) = broker.split();
    let key = jobs.begin(Job::Publication(None));
    lookups.submit(&mut flow, Origin::Job(key), vec![routed]);
    Ok(key)
}

pub fn poll_publication(broker: &mut Broker, key: JobKey) -> Poll<Result<Published>> {
    match broker.jobs.end_if(key, |job| matches!(job, Job::Publication(Some(_)))) {
        Some(Job::Publication(Some(outcome))) => Poll::Ready(outcome),
        _ => Poll::Pending,
    }
}

/// Whether `who` may send messages to this queue, and it exists.
pub fn check_destination(broker: &Broker, who: &Principal, queue: &str) -> Result<()> {
    who.authorize(Permission::Write, who.queue(queue))?;
    broker.catalog[who.vhost()].queues.get(queue).map(drop).ok_or_else(|| who.queue(queue).not_found())
}

/// The caller, if they may read what a queue of any role holds.
fn reader(broker: &Broker, caller: &Caller, key: QueueKey) -> Result<Principal> {
    let common = &broker.queues[key].common;
    let who = caller.in_vhost(broker, &broker.catalog[common.vhost()].definition.name)?;
    who.authorize(Permission::Read, who.resource(common.name()))?;
    broker.catalog.get_queue(key).map_or(Ok(()), |queue| queue.check_owner(&who)).map(|()| who)
}

pub fn begin_scan(broker: &mut Broker, caller: &Caller, request: ScanRequest) -> Result<JobKey> {
    let (key, action) = (request.queue, &request.action);
    let Some(Queue { common, body }) = broker.queues.get(key) else {
        return Ok(broker.jobs.begin(Job::Scanned { outcome: Ok(Scanned::default()), lookups: 0 }));
    };
    let who = reader(broker, caller, key)?;
    match action {
        Action::Look { .. } => {}
        _ if matches!(body, Body::Stream(_)) => {
            refuse!(PreconditionFailed, "nothing can be taken out of stream {}", who.resource(common.name()))
        }
        Action::Cancel | Action::Release => who.authorize(Permission::Write, who.resource(common.name()))?,
        Action::Send(Sending { to_queue: Some(name), .. }) => check_destination(broker, &who, name)?,
        _ => {}
    }
    // A dry run is refused too, or it would promise what cannot be done.
    if let Some(alarm) = broker.conditions.alarm.filter(|_| action.is_move()) {
        refuse!(ResourceError, "messages cannot be moved: {}", alarm.reason());
    }
    let (mut flow, _, jobs) = broker.split();
    let job = jobs.begin(Job::Waiting { who, request });
    scan::ask_for_page(&mut flow, jobs, job);
    Ok(job)
}

/// Looks at a page of the audit: about `bytes` of the entries before number `end`, last first.
pub fn begin_audit_scan(broker: &mut Broker, end: u64, bytes: u64) -> JobKey {
    let queue = broker.history.audit_queue().expect("a broker that runs has an audit");
    let selection = Selection::Before { end: Seq::new(0, end.min(Seq::MAX.number())), until: None, bytes };
    let request = ScanRequest { queue, selection, action: Action::Look { with_bodies: false } };
    broker.jobs.begin(Job::Waiting { who: Principal::operator(VhostKey::default(), ""), request })
}

pub fn poll_scan(broker: &mut Broker, key: JobKey) -> Poll<Result<Scanned>> {
    let (mut flow, _, jobs) = broker.split();
    scan::ask_for_page(&mut flow, jobs, key);
    let decided = broker.lookups.decided();
    match broker.jobs.end_if(key, |job| matches!(*job, Job::Scanned { lookups, .. } if lookups <= decided)) {
        Some(Job::Scanned { outcome, .. }) => Poll::Ready(outcome),
        _ => Poll::Pending,
    }
}

/// Discards all that a lost queue keeps, with no scan, and returns how many messages that was.
pub fn discard_lost(broker: &mut Broker, caller: &Caller, key: QueueKey) -> Result<u64> {
    if broker.queues.body::<Lost>(key).is_none() {
        return Ok(0);
    }
    let (who, source) = (reader(broker, caller, key)?, broker.queues[key].common.name());
    if who.sees_by_key(source) {
        refuse!(AccessRefused, "user '{}' may read only part of {}", who.user(), who.resource(source));
    }
    let Flow { lost, mut queues, .. } = broker.flow();
    Ok(lost.empty(&mut queues, key))
}

/// A time in nanoseconds that is after every departure so far, and before every later one.
pub fn history_now(broker: &mut Broker) -> u64 {
    broker.history.take_times(broker.conditions.now.wall_us, 1)
}
