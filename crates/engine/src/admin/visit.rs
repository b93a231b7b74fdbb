//! Looking at held messages and acting on them, one page at a time.
//!
//! A visit is one read and what follows from it, in one turn. Whoever works through millions of messages makes a visit
//! for each page, so the engine keeps no state between them and no other client waits.

use super::{Caller, DestinationKind, Place, Source};
use crate::access::{Actor, Permission};
use crate::error::{Result, refusal, refuse};
use crate::queue::{Annotations, WAITING_LANE};
use crate::reads::Purpose;
use crate::resend::{Rehearsal, Way};
use crate::{Engine, QueueKey, lost};
use leveret_store::{DropReason, Exit, Mark, Message, Page, QueueId, Selection, Stored};
use std::task::Poll;

slotmap::new_key_type! { pub struct VisitKey; }

#[derive(Debug, Clone)]
pub struct Visit {
    /// A queue or an annex.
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
    /// For lost ones.
    Discard,
    /// Replays lost messages, or moves ready ones.
    Send(Sending),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sending {
    pub to_queue: Option<String>,
    /// With this, it only counts what would go.
    pub rehearsal: Option<Rehearsal>,
    /// Messages from this number on came after the work began, perhaps through it, and are left alone.
    pub below: u64,
    /// How many messages to try.
    pub limit: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Ready,
    Unacked,
    Retrying,
    Delayed,
    Lost(DropReason),
}

#[derive(Debug, Clone)]
pub struct Held {
    pub holder: QueueKey,
    pub queue: QueueId,
    pub source: Source,
    pub state: State,
    pub stored: Stored,
    /// When it came to this holder, in microseconds since the Unix epoch.
    pub since: u64,
    /// In its queue's order of delivery.
    pub turn: Place,
}

#[derive(Debug, Clone, Default)]
pub struct Visited {
    /// What a look saw.
    pub held: Vec<Held>,
    /// How many messages another action took, and how many it tried and had to leave.
    pub done: u64,
    pub left: u64,
    /// Where the selection goes on, if the page did not reach its end.
    pub rest: Option<Selection>,
    /// For the next visit of a dry run.
    pub rehearsal: Option<Rehearsal>,
}

pub(crate) enum Visiting {
    Reading(Actor, Action),
    /// It is over once this many cases have been screened, since those include the messages that it released.
    Ending(Result<Visited>, u64),
}

impl Visit {
    /// All that a schedule holds, soonest first, or that a bin holds, newest first.
    pub fn by_time(bytes: u64) -> Selection {
        Selection::Due { lanes: WAITING_LANE..=WAITING_LANE, from: Mark::default(), until: u64::MAX, bytes }
    }
}

impl Held {
    /// Why it was lost. Empty unless it was, and was read with its body.
    pub fn detail(&self) -> &str {
        Annotations::parse(self.stored.message.parts().annotations).loss
    }
}

impl Engine {
    pub(super) fn source_of(&self, holder: QueueKey) -> Source {
        self.queues[holder].source()
    }

    /// The caller, if it may read what `holder` has.
    pub(super) fn visitor(&self, caller: &Caller, holder: QueueKey) -> Result<Actor> {
        let actor = self.acting(caller, &self.vhosts[self.queues[holder].vhost].definition.name)?;
        actor.authorize(Permission::Read, actor.resource(&self.source_of(holder)))?;
        self.check_owner(&actor, holder).map(|()| actor)
    }

    /// Whether the caller may send messages to this queue, and it exists.
    pub fn check_destination(&self, caller: &Caller, vhost: &str, name: &str) -> Result<()> {
        let actor = self.acting(caller, vhost)?;
        actor.authorize(Permission::Write, actor.queue(name))?;
        self.queue_key(vhost, name).map(drop).ok_or_else(|| actor.queue(name).not_found())
    }

    /// Call [`Engine::poll_visit`] after each turn until it is ready.
    pub fn begin_visit(&mut self, caller: &Caller, Visit { holder, selection, action }: Visit) -> Result<VisitKey> {
        if !self.queues.contains_key(holder) {
            return Ok(self.visits.insert(Visiting::Ending(Ok(Visited::default()), 0)));
        }
        let actor = self.visitor(caller, holder)?;
        match &action {
            Action::Cancel | Action::Release => {
                actor.authorize(Permission::Write, actor.resource(&self.source_of(holder)))?
            }
            Action::Send(Sending { to_queue: Some(name), .. }) => {
                self.check_destination(caller, &actor.vhost_name, name)?
            }
            _ => {}
        }
        if let (Action::Release | Action::Send(Sending { rehearsal: None, .. }), Some(reason)) = (&action, &self.alarm)
        {
            refuse!(ResourceError, "messages cannot be moved: {reason}");
        }
        // A lost message has its routing keys inside the body that wraps it.
        let with_bodies = matches!(action, Action::Look { with_bodies: true } | Action::Release | Action::Send(_))
            || (self.lost.bins.contains_key(&holder) && actor.sees_by_key(&self.source_of(holder)));
        let key = self.visits.insert(Visiting::Reading(actor, action));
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
        let placeholder = Visiting::Ending(Ok(Visited::default()), 0);
        let Visiting::Reading(actor, action) = std::mem::replace(&mut self.visits[key], placeholder) else {
            unreachable!("a visit has one page")
        };
        let (opened, mut visited) = (self.screening.opened(), Visited { rest: page.rest(), ..Visited::default() });
        if let Action::Send(sending) = &action {
            visited.rehearsal = sending.rehearsal.clone();
        }
        let outcome = page.messages.map_err(|error| refusal!(InternalError, "{error}")).map(|messages| {
            for stored in messages {
                if let Action::Send(Sending { below, limit, .. }) = action
                    && (stored.seq.number() >= below || visited.done + visited.left >= limit)
                {
                    visited.rest = None;
                } else if let Some(state) = self.state_of(holder, &stored)
                    && self.may_touch(&actor, holder, state, &stored.message, &action)
                {
                    self.visit(&actor, holder, state, stored, &action, &mut visited);
                }
            }
            visited
        });
        let cases = if self.screening.opened() > opened { self.screening.opened() } else { 0 };
        self.visits[key] = Visiting::Ending(outcome, cases);
    }

    /// `None` if it has gone since its page was read.
    fn state_of(&self, holder: QueueKey, stored: &Stored) -> Option<State> {
        let queue = self.queues.get(holder).filter(|_| !self.reads.was_taken(holder, stored.seq))?;
        Some(match (self.still_holds(holder, stored.seq), stored.seq.lane()) {
            (false, WAITING_LANE) => return None,
            (false, _) => State::Unacked,
            (true, WAITING_LANE) if queue.scheduler.is_some() => State::Delayed,
            (true, WAITING_LANE) => self.lost.bins.get(&holder).map_or(State::Retrying, |bin| State::Lost(bin.reason)),
            (true, _) => State::Ready,
        })
    }

    /// Nobody sees or acts on a message that they could not have consumed.
    fn may_touch(&self, actor: &Actor, holder: QueueKey, state: State, held: &Message, action: &Action) -> bool {
        let source = self.source_of(holder);
        let may_see = !actor.sees_by_key(&source)
            || match state {
                State::Lost(_) => actor.may_see(&source.name, &lost::unwrap(held)),
                _ => actor.may_see(&source.name, held),
            };
        let is_write = matches!(action, Action::Cancel | Action::Release);
        may_see && (!is_write || actor.may_use_topic(Permission::Write, &source.name, held.parts().routing_key))
    }

    fn visit(
        &mut self,
        actor: &Actor,
        holder: QueueKey,
        state: State,
        stored: Stored,
        action: &Action,
        visited: &mut Visited,
    ) {
        let Stored { seq, body_bytes, .. } = stored;
        match (action, state) {
            (&Action::Look { with_bodies }, _) => {
                return visited.held.push(self.describe_held(holder, state, stored, with_bodies));
            }
            (Action::Cancel, State::Delayed) => {
                self.take(holder, seq, body_bytes, Exit::Dropped(DropReason::Cancelled))
            }
            (Action::Release, State::Delayed) => {
                self.release(self.queues[holder].scheduler.expect("it is delayed"), holder, stored);
            }
            (Action::Discard, State::Lost(_)) => self.take_lost(holder, seq, body_bytes, Exit::Acknowledged),
            (Action::Send(sending), State::Ready | State::Lost(_)) => {
                if !self.send_on(actor, holder, state, stored, sending.to_queue.as_ref(), visited.rehearsal.as_mut()) {
                    return visited.left += 1;
                }
            }
            _ => return,
        }
        visited.done += 1;
    }

    fn describe_held(&self, holder: QueueKey, state: State, mut stored: Stored, has_body: bool) -> Held {
        let (queue, since) = (&self.queues[holder], stored.message.parts().received_at);
        if has_body && matches!(state, State::Lost(_)) {
            stored.message = lost::unwrap(&stored.message);
        }
        let turn = queue.delivery_place(stored.seq, stored.due_at, state == State::Unacked);
        Held { holder, queue: queue.id, source: self.source_of(holder), state, stored, since, turn }
    }

    fn send_on(
        &mut self,
        actor: &Actor,
        holder: QueueKey,
        state: State,
        stored: Stored,
        to_queue: Option<&String>,
        rehearsal: Option<&mut Rehearsal>,
    ) -> bool {
        let (is_lost, is_real) = (state != State::Ready, rehearsal.is_none());
        let message = if is_lost { lost::unwrap(&stored.message) } else { stored.message };
        let way = match to_queue {
            Some(name) => Some(Way { to: Source { kind: DestinationKind::Queue, name: name.clone() }, address: None }),
            None if is_lost => Some(Way { to: self.source_of(holder), address: None }),
            None => Way::back(&message),
        };
        let goes = way.is_some_and(|way| self.resend(actor, &message, way, rehearsal));
        if goes && is_real {
            let take = if is_lost { Self::take_lost } else { Self::take };
            take(self, holder, stored.seq, stored.body_bytes, Exit::Moved);
        }
        goes
    }
}
