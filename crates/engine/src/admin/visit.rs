//! Looking at held messages and acting on them, one page at a time.
//!
//! A visit is one read and what follows from it, in one turn. Whoever works through millions of messages makes a visit
//! for each page, so the engine keeps no state between them and no other client waits.

use super::Caller;
use crate::access::Permission;
use crate::error::{Result, refusal, refuse};
use crate::queue::WAITING_LANE;
use crate::reads::Purpose;
use crate::{Engine, QueueKey};
use leveret_store::{DropReason, Exit, Page, QueueId, Selection, Stored};
use std::task::Poll;

slotmap::new_key_type! { pub struct VisitKey; }

#[derive(Debug, Clone)]
pub struct Visit {
    /// A queue, or an annex such as [`Engine::schedule_of`] gives.
    pub holder: QueueKey,
    pub selection: Selection,
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    Look {
        with_bodies: bool,
    },
    /// These two are for delayed messages.
    Cancel,
    Release,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Ready,
    Unacked,
    Retrying,
    Delayed,
}

#[derive(Debug, Clone)]
pub struct Held {
    pub holder: QueueKey,
    pub queue: QueueId,
    pub state: State,
    pub stored: Stored,
}

#[derive(Debug, Clone, Default)]
pub struct Visited {
    /// What a look saw.
    pub held: Vec<Held>,
    /// How many messages another action took.
    pub done: u64,
    /// Where the selection goes on, if the page did not reach its end.
    pub rest: Option<Selection>,
}

pub(crate) enum Visiting {
    Reading(Action),
    /// It is over once this many cases have been screened, since those include the messages that it released.
    Ending(Result<Visited>, u64),
}

impl Visit {
    /// The lanes of an exchange's schedule, for [`Selection::Due`].
    pub const DELAYED_LANES: std::ops::RangeInclusive<u16> = WAITING_LANE..=WAITING_LANE;
}

impl Engine {
    /// What holds an exchange's delayed messages. `None` if it has never had one.
    pub fn schedule_of(&self, caller: &Caller, vhost: &str, name: &str) -> Result<Option<QueueKey>> {
        let actor = self.acting(caller, vhost)?;
        actor.authorize(Permission::Read, actor.exchange(name))?;
        let exchange = &self.exchanges[self.find_exchange(&actor, name)?];
        if !exchange.is_delayed {
            refuse!(PreconditionFailed, "{} is not of type {}", actor.exchange(name), crate::delay::EXCHANGE_KIND);
        }
        Ok(exchange.annexes.delayed)
    }

    /// Call [`Engine::poll_visit`] after each turn until it is ready.
    pub fn begin_visit(&mut self, caller: &Caller, Visit { holder, selection, action }: Visit) -> Result<VisitKey> {
        let Some(queue) = self.queues.get(holder) else {
            return Ok(self.visits.insert(Visiting::Ending(Ok(Visited::default()), 0)));
        };
        let actor = self.acting(caller, &self.vhosts[queue.vhost].definition.name)?;
        let name = &queue.definition.name;
        let resource = if queue.scheduler.is_some() { actor.exchange(name) } else { actor.queue(name) };
        actor.authorize(Permission::Read, resource)?;
        if matches!(action, Action::Cancel | Action::Release) {
            assert!(queue.scheduler.is_some(), "only delayed messages are cancelled or released");
            actor.authorize(Permission::Write, resource)?;
        }
        if let (Action::Release, Some(reason)) = (&action, &self.alarm) {
            refuse!(ResourceError, "messages cannot be moved: {reason}");
        }
        let with_bodies = !matches!(action, Action::Look { with_bodies: false } | Action::Cancel);
        let key = self.visits.insert(Visiting::Reading(action));
        self.read(holder, Purpose::Visit(key), selection, with_bodies);
        Ok(key)
    }

    /// What a visit changed is safe once [`Engine::is_safe`] holds for a point taken after this.
    pub fn poll_visit(&mut self, key: VisitKey) -> Poll<Result<Visited>> {
        if !matches!(self.visits[key], Visiting::Ending(_, cases) if cases <= self.screening.decided) {
            return Poll::Pending;
        }
        let Some(Visiting::Ending(outcome, _)) = self.visits.remove(key) else { unreachable!("just seen") };
        Poll::Ready(outcome)
    }

    pub(crate) fn handle_visit_page(&mut self, key: VisitKey, holder: QueueKey, page: Page) {
        let Visiting::Reading(action) = &self.visits[key] else { unreachable!("a visit has one page") };
        let (action, opened, rest) = (action.clone(), self.screening.opened(), page.rest());
        let outcome = page.messages.map_err(|error| refusal!(InternalError, "{error}")).map(|messages| {
            let mut visited = Visited { rest, ..Visited::default() };
            messages.into_iter().for_each(|stored| self.visit(holder, stored, &action, &mut visited));
            visited
        });
        let cases = if self.screening.opened() > opened { self.screening.opened() } else { 0 };
        self.visits[key] = Visiting::Ending(outcome, cases);
    }

    fn visit(&mut self, holder: QueueKey, stored: Stored, action: &Action, visited: &mut Visited) {
        let Some(queue) = self.queues.get(holder).filter(|_| !self.reads.was_taken(holder, stored.seq)) else { return };
        let state = match (self.still_holds(holder, stored.seq), stored.seq.lane()) {
            (false, WAITING_LANE) => return,
            (false, _) => State::Unacked,
            (true, WAITING_LANE) if queue.scheduler.is_some() => State::Delayed,
            (true, WAITING_LANE) => State::Retrying,
            (true, _) => State::Ready,
        };
        match (action, queue.scheduler) {
            (Action::Look { .. }, _) => return visited.held.push(Held { holder, queue: queue.id, state, stored }),
            (Action::Release, Some(exchange)) => self.release(exchange, holder, stored),
            _ => self.take(holder, stored.seq, stored.body_bytes, Exit::Dropped(DropReason::Cancelled)),
        }
        visited.done += 1;
    }
}
