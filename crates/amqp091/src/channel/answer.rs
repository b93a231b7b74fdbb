//! A client's answers to deliveries: `basic.ack`, `basic.nack` and `basic.reject`.

use crate::channel::state::{Call, Channel, Mode, Progress};
use crate::channel::unacked::{Unacked, Unanswered};
use crate::fault::{Fault, Result, fault};
use crate::wire::frame;
use crate::wire::method::BasicAck;
use leveret_broker::Verdict;

/// An ack, and with it the acks of single deliveries that follow it in `after`, all as one run.
#[inline]
pub(crate) fn acks(call: &mut Call, first: BasicAck, after: &mut &[u8]) -> Result<Progress> {
    let Channel { client, number, mode, outstanding, .. } = call.channel;
    // The room under a shared prefetch goes round the consumers one ack at a time.
    if first.multiple || matches!(mode, Mode::Transaction(_)) || outstanding.shared_prefetch() > 0 {
        return deliveries(call, first.delivery_tag, first.multiple, Verdict::Acknowledge).map(|()| Progress::Done);
    }
    let mut first = Some(outstanding.unacked.take(first.delivery_tag).ok_or_else(|| unknown(first.delivery_tag))?);
    outstanding.settle(call.broker, *client, Verdict::Acknowledge, |unacked| {
        // A frame with an unknown tag stays in the input, to be refused in its turn.
        first.take().or_else(|| {
            let (tag, rest) = frame::split_single_ack(after, *number)?;
            unacked.take(tag).inspect(|_| *after = rest)
        })
    });
    Ok(Progress::Gathered)
}

/// With `multiple`, tag 0 means all, and any other tag must be open.
pub(super) fn deliveries(call: &mut Call, tag: u64, multiple: bool, verdict: Verdict) -> Result<()> {
    let Channel { client, mode, outstanding, .. } = call.channel;
    let is_all = multiple && tag == 0;
    if !is_all && !outstanding.unacked.contains(tag) {
        return Err(unknown(tag));
    }
    let next = |unacked: &mut Unacked| match multiple {
        true => unacked.take_oldest(if is_all { u64::MAX } else { tag }),
        false => unacked.take(tag),
    };
    if let Mode::Transaction(open) = mode {
        while let Some(Unanswered { stub, lease }) = next(&mut outstanding.unacked) {
            open.stubs.push(stub);
            open.work.add_settlement(lease, verdict, call.broker.config())?;
        }
    } else {
        outstanding.settle(call.broker, *client, verdict, next);
        call.offer_room();
    }
    Ok(())
}

fn unknown(tag: u64) -> Fault {
    fault!(PreconditionFailed, "unknown delivery tag {tag}")
}
