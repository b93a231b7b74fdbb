//! Handing a publisher's whole messages to the broker.

use crate::address::Address;
use crate::fault::{Fault, Result, Scope, condition, fail, fault};
use crate::message::inbound::{Converted, Converter};
use crate::message::sections::{Envelope, Sections};
use crate::session::attach::queue_exists;
use crate::session::link::{Label, Link, Publisher, Role, Target};
use crate::session::state::Call;
use crate::session::{detach, outcomes};
use leveret_broker::{Code, Principal, Publish, Receipt, Receipts, Refusal, Routed, clients};

/// Whether a message must wait: for back-pressure, or to switch between settled and unsettled. The broker has one
/// setting of receipts for the session, which must not change while earlier publishes are undecided.
#[inline]
pub(super) fn must_wait(call: &mut Call, label: Label) -> bool {
    if call.broker.must_look_ahead(call.channel.client)
        && let Some(Role::Publisher(Publisher { target: Target::Fixed(address), .. })) =
            call.own.links.get(&label.handle).map(|link| &link.role)
    {
        let (exchange, key) = address.route();
        let publish = Publish::bare(exchange.as_bytes(), key.unwrap_or_default().as_bytes());
        call.broker.look_ahead(call.channel.client, publish);
    }
    !call.broker.admits(call.throttle)
        || call.broker.is_in_arrears(call.channel.client)
        || (call.own.wants_receipts == label.is_settled && !call.own.undecided.is_empty())
}

/// Of a message that begins with `payload`, as far as that shows it.
#[cold]
pub(super) fn routing_key(link: &Link, payload: &[u8]) -> Option<String> {
    let address = match &link.role {
        Role::Publisher(Publisher { target: Target::Fixed(address), .. }) => address.clone(),
        _ => Address::parse_current(Envelope::parse(Sections::parse(payload, drop).ok()?.properties).ok()?.to?).ok()?,
    };
    address.route().1.map(Into::into)
}

/// Returns the message, and whether its way differs from that of the one before. `None` if it has been rejected.
#[inline]
pub(super) fn route(
    call: &mut Call,
    converter: &mut Converter,
    label: Label,
    payload: &[u8],
) -> Result<Option<(Routed, bool)>> {
    let message = converter.convert(payload).inspect_err(|_| {
        if label.is_settled {
            detach::count_lost(call, label.handle);
        }
    })?;
    let target = &mut call.own.links[&label.handle].publisher().expect("the caller found it").target;
    let is_relay = matches!(target, Target::Anonymous(_));
    let outcome = find_address(target, &message).and_then(|(address, is_new)| {
        let (exchange, key) = address.route();
        let routing_key = key.map(str::as_bytes).or(message.subject).unwrap_or_default();
        if routing_key.len() > 255 {
            fail!(Link, PRECONDITION_FAILED, "a subject that is a routing key has at most 255 bytes");
        }
        let Converted { properties, original, ref body, .. } = message;
        let publish = Publish {
            exchange: exchange.as_bytes(),
            routing_key,
            properties,
            body,
            original,
            is_mandatory: !label.is_settled,
        };
        match call.broker.route(call.channel.client, publish) {
            Ok(routed) => Ok((routed, is_new || key.is_none())),
            Err(refusal) => Err(explain(&call.channel.principal, refusal, message.user_id)),
        }
    });
    match outcome {
        Ok(routed) => Ok(Some(routed)),
        Err(fault) if fault.condition == condition::UNAUTHORIZED_ACCESS => Err(fault),
        Err(fault) if label.is_settled => {
            clients::count_late_at(call.broker, call.channel.principal.vhost());
            Err(fault)
        }
        Err(fault) if fault.condition == condition::NOT_FOUND && !is_relay => {
            outcomes::release(call, label);
            Err(fault)
        }
        Err(fault) => {
            outcomes::reject(call, label, &fault);
            Ok(None)
        }
    }
}

#[inline]
fn find_address<'a>(target: &'a mut Target, message: &Converted) -> Result<(&'a Address, bool)> {
    match (target, message.to) {
        (Target::Fixed(address), _) => Ok((address, false)),
        (Target::Anonymous(latest), Some(to)) => {
            let is_new = latest.as_ref().is_none_or(|(known, _)| known != to);
            if is_new {
                let address = Address::parse_current(to);
                *latest =
                    Some((to.into(), address.map_err(|it| Fault { condition: condition::PRECONDITION_FAILED, ..it })?));
            }
            Ok((&latest.as_ref().expect("it is set").1, is_new))
        }
        _ => fail!(Link, PRECONDITION_FAILED, "a message on a link with no target address needs 'to'"),
    }
}

#[cold]
fn explain(who: &Principal, refusal: Refusal, user_id: Option<&[u8]>) -> Fault {
    if refusal.code == Code::PreconditionFailed && who.authorize_user_id(user_id).is_err() {
        return Fault { scope: Scope::Link, condition: condition::UNAUTHORIZED_ACCESS, reason: refusal.reason };
    }
    refusal.into()
}

#[inline]
pub(super) fn submit(call: &mut Call, label: Label, routed: Routed) -> Result<()> {
    let client = call.channel.client;
    if call.own.wants_receipts == label.is_settled {
        call.own.wants_receipts = !label.is_settled;
        clients::set_receipts(call.broker, client, if label.is_settled { Receipts::None } else { Receipts::Confirms });
    }
    if call.broker.is_tracing() {
        call.broker.trace_publish(call.channel.tap(), &routed);
    }
    let is_unroutable = routed.is_unroutable();
    match call.broker.publish(client, routed) {
        Some(receipt) => outcomes::answer(call, label, receipt),
        None => call.own.undecided.push_back(label),
    }
    if is_unroutable { check_queue(call, &call.own.links[&label.handle]) } else { Ok(()) }
}

/// For a publish that had to wait for the store.
pub(super) fn decide(call: &mut Call, receipt: Receipt) {
    let label = call.own.undecided.pop_front().expect("receipts come in order");
    outcomes::answer(call, label, receipt);
}

#[cold]
fn check_queue(call: &Call, link: &Link) -> Result<()> {
    match &link.role {
        Role::Publisher(Publisher {
            target: Target::Fixed(Address::Queue(name) | Address::ImpliedQueue(name)),
            ..
        }) if !queue_exists(call, name) => {
            Err(fault!(Link, RESOURCE_DELETED, "{} has been deleted", call.channel.principal.queue(name)))
        }
        _ => Ok(()),
    }
}
