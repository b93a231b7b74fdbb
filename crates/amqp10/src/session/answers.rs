//! A client's answers to deliveries.

use crate::message::fields;
use crate::session::state::Call;
use crate::wire::code;
use crate::wire::disposition::{Disposition, Outcome};
use crate::wire::frame::{self, Kind, Performative, Split};
use leveret_broker::{Requeue, Verdict};
use leveret_codec::TableBuf;
use leveret_session::Progress;
use leveret_session::channel::state::Channel;
use leveret_session::channel::unacked::{Unacked, Unanswered};
use leveret_session::channel::{answers, settlement};
use std::ops::RangeInclusive;

/// `after` is the input behind the frame. Acceptances that follow an acceptance are taken from there, as one run.
#[inline]
pub(super) fn handle(call: &mut Call, disposition: Disposition, after: &mut &[u8]) -> Progress {
    let verdict = match disposition.outcome {
        // The broker settles all that it is sent by itself.
        _ if !disposition.is_from_receiver => return Progress::Gathered,
        None if !disposition.is_settled => return Progress::Gathered,
        Some(Outcome::Accepted) => Verdict::Acknowledge,
        Some(Outcome::Rejected | Outcome::Modified { is_undeliverable: true, .. }) => Verdict::Reject,
        Some(Outcome::Modified { has_failed: true, .. }) => Verdict::Requeue(Requeue::Failed),
        Some(Outcome::Released | Outcome::Modified { .. }) | None => Verdict::Requeue(Requeue::Returned),
    };
    let Channel { client, number, outstanding, .. } = &mut *call.channel;
    let (last_tag, mut left) = (outstanding.next_tag() - 1, settlement::allowance(call.broker, verdict));
    let mut tags = tags_of(disposition, last_tag);
    let is_long = tags.end().saturating_sub(*tags.start()) >= left;
    match disposition.outcome {
        Some(Outcome::Modified { annotations, .. }) if !annotations.is_empty() => {
            let open = outstanding.unacked.copies(Some(*tags.start())).take_while(|it| tags.contains(&it.stub.tag));
            let mut open = open.peekable();
            if open.peek().is_some_and(|first| call.broker.must_wait_to_amend(first.lease.queue())) {
                return Progress::Wait;
            }
            let mut headers = TableBuf::default();
            fields::add_annotations(&mut headers, annotations);
            call.broker.amend(open.take(left as usize).map(|it| it.lease), headers);
        }
        _ if is_long && outstanding.unacked.first().is_some_and(|first| tags.contains(&first.stub.tag)) => {
            answers::up_to(call, *tags.end(), verdict);
            return conclude(call, disposition, Progress::Done);
        }
        _ => {}
    }
    let is_run = verdict == Verdict::Acknowledge && disposition.is_settled && !is_long;
    outstanding.settle(call.broker, *client, verdict, |unacked| {
        loop {
            if let Some(next) = left.checked_sub(1).and_then(|_| take_within(unacked, &tags)) {
                left -= 1;
                return Some(next);
            }
            let (next, rest) = is_run.then(|| split_acceptance(after, *number))??;
            let more = Some(tags_of(next, last_tag)).filter(|it| it.end().saturating_sub(*it.start()) < left)?;
            (tags, *after) = (more, rest);
        }
    });
    if left == 0 && outstanding.unacked.copies(Some(*tags.start())).next().is_some_and(|it| tags.contains(&it.stub.tag))
    {
        // What has been settled is no longer open, so the frame can be taken again.
        call.out.attention.may_resume = true;
        return Progress::Wait;
    }
    conclude(call, disposition, if is_run { Progress::Gathered } else { Progress::Done })
}

/// A client that has not settled waits for the broker to.
fn conclude(call: &mut Call, disposition: Disposition, progress: Progress) -> Progress {
    if !disposition.is_settled {
        call.out.hold_unless_committed(call.broker.safe_point(), call.broker);
        Disposition { is_from_receiver: false, is_settled: true, ..disposition }
            .write(call.channel.number, call.out.buffer());
    }
    progress
}

/// An id is one less than its tag, in 32 bits. Ids that were never sent are ignored.
#[inline]
fn tags_of(Disposition { first, last, .. }: Disposition, last_tag: u64) -> RangeInclusive<u64> {
    let [first, last] = [first, last].map(|id| {
        let ahead = id.wrapping_add(1).wrapping_sub(last_tag as u32).cast_signed();
        last_tag.saturating_add_signed(ahead.into())
    });
    first..=last.min(last_tag)
}

#[inline(always)]
fn take_within(unacked: &mut Unacked, tags: &RangeInclusive<u64>) -> Option<Unanswered> {
    match unacked.first()?.stub.tag {
        oldest if oldest >= *tags.start() => (oldest <= *tags.end()).then(|| unacked.pop_first())?,
        _ if tags.start() == tags.end() => unacked.remove(*tags.start()),
        _ => {
            let tag = unacked.copies(Some(*tags.start())).next()?.stub.tag;
            tags.contains(&tag).then(|| unacked.remove(tag))?
        }
    }
}

/// The settled acceptance that `input` begins with, and what follows it.
#[inline]
fn split_acceptance(input: &[u8], channel: u16) -> Option<(Disposition<'_>, &[u8])> {
    let Ok(Split::Whole(frame, rest)) = frame::split(input, 512) else { return None };
    let performative = Performative::parse(frame.body).ok()?;
    if (frame.kind, frame.channel, performative.code) != (Kind::Amqp, channel, Some(code::DISPOSITION)) {
        return None;
    }
    let next = Disposition::parse(performative.fields).ok()?;
    (next.is_from_receiver && next.is_settled && next.outcome == Some(Outcome::Accepted)).then_some((next, rest))
}
