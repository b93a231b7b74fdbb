//! Requests on a management link, whose responses go back on the link of the same name.

use crate::fault::{Result, fail};
use crate::management;
use crate::message::outbound::Payload;
use crate::session::link::{Consumer, Label, Role, Source};
use crate::session::state::Call;
use crate::session::{deliver, outcomes};
use leveret_broker::Use;
use leveret_store::Ticket;

/// Responses that may wait for credit.
const BACKLOG_MAX: usize = 256;

/// A request must find the queues as the frames before it have left them, and must not outrun the disk.
pub(super) fn must_wait(call: &mut Call) -> bool {
    call.channel.is_pending(call.broker) || !call.broker.admits(call.throttle)
}

pub(super) fn answer(call: &mut Call, label: Label, request: &[u8]) -> Result<()> {
    let name = &call.own.links[&label.handle].name;
    let pair = call.own.links.iter().find_map(|(&handle, link)| match &link.role {
        Role::Consumer(Consumer { source: Source::Management, backlog, .. }) if link.name == *name => {
            Some((handle, backlog.len()))
        }
        _ => None,
    });
    let handle = match pair {
        None => fail!(Link, PRECONDITION_FAILED, "no link named '{name}' receives from /management"),
        Some((_, BACKLOG_MAX..)) => fail!(Link, RESOURCE_LIMIT_EXCEEDED, "{BACKLOG_MAX} responses wait for credit"),
        Some((handle, _))
            if (call.own.links[&handle].credit == 0 || !call.own.may_send())
                && call.broker.budget().is_spent(Use::Output) =>
        {
            fail!(Link, RESOURCE_LIMIT_EXCEEDED, "there is no memory for a response that would have to wait for credit")
        }
        Some((handle, _)) => handle,
    };
    let before = call.broker.pipeline_bytes();
    let response = management::respond(call.broker, &call.channel.principal, request, &call.config.node_name)?;
    call.throttle.charge(call.broker.pipeline_bytes() - before);
    call.out.hold_unless_committed(call.broker.safe_point(), call.broker);
    let (bytes, receiver) = (response.len() as u64, call.own.links[&handle].consumer().expect("it was found as one"));
    if bytes > receiver.message_bytes_max {
        fail!(Session, MESSAGE_SIZE_EXCEEDED, "a response of {bytes} bytes is over its link's max-message-size");
    }
    if !label.is_settled {
        outcomes::accept(call, label, Ticket::default());
    }
    deliver::push(call, handle, Payload { head: &response, body_of: None, tail: &[] });
    Ok(())
}
