"""What Leveret adds holds for AMQP 1.0 clients too, and leaves their bare messages as they were sent."""

import json
import struct
import time

import pytest

from harness import eventually, peak_memory
from harness.client10 import Ended, Management, ends, exchange_address, filters, from_offset, queue_address
from harness.held import answer, payloads
from harness.samples10 import BARE_MESSAGES, odd_message
from harness.types10 import (
    ANNOTATIONS,
    APPLICATION,
    VALUE,
    Accepted,
    Described,
    Header,
    Modified,
    Raw,
    Rejected,
    Released,
    Symbol,
    ULong,
    message,
    section,
)

DURABLE = Header(durable=True)
ODD = Raw(odd_message(b'{"order": {"id": 4711}}', message_id="4711", tenant="acme"))
HOUR = 3_600_000


@pytest.mark.parametrize("kind", ["classic", "quorum", "stream"])
def test_what_was_accepted_survives_kill_9_byte_for_byte(session, connect10, ch, crash_and_restart, kind):
    queue = ch.queue({"x-queue-type": kind})
    session.put(queue, *map(Raw, BARE_MESSAGES.values()), header=DURABLE, annotations={"x-opt-own": ULong(1)})
    crash_and_restart()
    start = from_offset("first") if kind == "stream" else None
    receiver = connect10().session().receiver(queue_address(queue), filter=start)
    found = [(it.bare, it.annotations["x-opt-own"]) for it in receiver.deliveries(len(BARE_MESSAGES))]
    assert found == [(bare, 1) for bare in BARE_MESSAGES.values()]


def test_what_a_receiver_accepted_before_its_close_stays_gone_after_kill_9(session, connect, ch, crash_and_restart):
    session.put(queue := ch.queue(), "accepted", "held", header=DURABLE)
    session.receiver(queue_address(queue)).deliveries(2)[0].settle()
    session.client.close()
    crash_and_restart()
    assert connect().channel().drain(queue) == ["held"]


def test_an_unroutable_message_is_kept_only_if_its_sender_cannot_be_told(session, ch, held):
    sender = session.sender("/exchanges/amq.direct/key")
    assert sender.publish("released") == Released()
    sender.send_message(ODD, settled=True)
    [lost] = held.await_lost(1)
    assert (lost["reason"], lost["source"]["name"], lost["routing_key"]) == ("unroutable", "amq.direct", "key")
    assert lost["properties"]["message_id"] == "4711"
    queue = ch.bound_queue("amq.direct", "key")
    assert held.replay(message_id="4711") == (1, 0)
    assert session.take(queue).bare == ODD


def test_a_message_for_a_full_queue_is_kept_only_if_its_sender_cannot_be_told(session, ch, held):
    sender = session.sender(queue_address(ch.queue({"x-max-length": 0, "x-overflow": "reject-publish"})))
    assert isinstance(sender.publish("rejected"), Rejected)
    sender.send_message("settled", settled=True)
    assert [(it["payload"], it["reason"]) for it in held.await_lost(1)] == [("settled", "maxlen")]


def test_a_rejected_message_is_found_and_replayed(session, ch, held):
    session.put(queue := ch.queue(), ODD, header=DURABLE)
    receiver = session.receiver(queue_address(queue))
    receiver.delivery().settle(Rejected())
    assert [it["reason"] for it in held.await_lost(1)] == ["rejected"]
    assert [it["state"] for it in held.find(message_id="4711")] == ["lost"]
    assert held.replay(all=True) == (1, 0)
    again = receiver.delivery()
    assert (again.bare, again.annotations["x-replay-count"]) == (ODD, 1)


def test_a_dead_letter_is_moved_back_and_starts_afresh(session, ch, held):
    queue, dead = ch.dead_lettering_queue()
    session.put(queue, ODD, header=DURABLE, annotations={"x-opt-own": 1})
    receiver = session.receiver(queue_address(queue))
    receiver.delivery().settle(Rejected())
    eventually(lambda: ch.depth(dead), 1)
    assert held.move(dead, all=True) == (1, 0)
    again = receiver.delivery()
    assert again.bare == ODD
    assert again.annotations == {"x-exchange": "", "x-routing-key": queue, "x-opt-own": 1, "x-replay-count": 1}


@pytest.mark.parametrize("condition", [{"json": {"/order/id": 4711}}, {"headers": {"tenant": "acme"}}], ids=str)
def test_a_filter_sees_the_body_and_the_application_properties(session, ch, held, condition):
    queue, other = ch.queue(), ch.queue()
    session.put(queue, '{"order": {"id": 1}}', ODD, header=DURABLE)
    assert payloads(held.peek(queue, filter=json.dumps(condition))) == ['{"order": {"id": 4711}}']
    assert held.move(queue, filter=condition, to_queue=other) == (1, 0)
    assert session.take(other).bare == ODD


def test_history_says_who_accepted_a_message_and_rewinds_it(session, ch, held):
    session.put(queue := ch.queue({"x-history": "bodies"}), ODD, header=DURABLE)
    session.take(queue)
    eventually(lambda: len(held.items("history", "/", message_id="4711")), 1)
    [item] = held.items("history", "/", queue=queue)
    assert (item["exit"], item["by"]["user"]) == ("acknowledged", "guest")
    assert answer(held.post("history", "/", "rewind", queue=queue, all=True))["replayed"] == 1
    assert session.take(queue).bare == ODD


@pytest.fixture
def delayed(session, ch):
    """A sender to a delayed exchange, and the queue behind that."""
    exchange = exchange_address("later")
    declaration = {"type": "x-delayed-message", "durable": True, "arguments": {"x-delayed-type": "fanout"}}
    assert Management(session).request("PUT", exchange, declaration) == (204, None)
    return session.sender(exchange), ch.bound_queue("later")


def test_the_annotation_x_delay_delays_a_message(session, delayed):
    sender, queue = delayed
    start = time.monotonic()
    assert sender.publish(ODD, annotations={"x-delay": 300}) == Accepted()
    delivery = session.take(queue)
    assert time.monotonic() - start >= 0.3
    assert (delivery.bare, delivery.annotations["x-delay"]) == (ODD, -300)


def test_a_delayed_message_survives_kill_9_unless_it_was_cancelled(delayed, connect10, held, crash_and_restart):
    sender, queue = delayed
    for body in [ODD, Raw(message(message_id="paid"))]:
        assert sender.publish(body, header=DURABLE, annotations={"x-delay": HOUR}) == Accepted()
    assert sender.publish(annotations={"x-delay-cancel": "paid"}) == Accepted()
    crash_and_restart()
    assert [it["properties"]["message_id"] for it in held.items("delayed", "/", "later")] == ["4711"]
    answer(held.api.post("delayed", "/", "later", "release", params={"message_id": "4711"}))
    assert connect10().session().take(queue).bare == ODD


@pytest.mark.parametrize(("kind", "outcome"), [("returned", Released()), ("failed", Modified(delivery_failed=True))])
def test_a_retry_waits_and_the_delivery_limit_ends_it(session, ch, kind, outcome):
    retry = {"x-delayed-retry-type": kind, "x-delayed-retry-min": 300, "x-delivery-limit": 1}
    queue, dead = ch.dead_lettering_queue(retry)
    session.put(queue, ODD)
    receiver = session.receiver(queue_address(queue))
    first, start = receiver.delivery(), time.monotonic()
    first.settle(outcome)
    second = receiver.delivery()
    assert time.monotonic() - start >= 0.3
    assert (second.bare, second.annotations["x-delivery-count"]) == (ODD, 1)
    second.settle(outcome)
    letter = session.take(dead)
    assert (letter.bare, letter.annotations["x-first-death-reason"]) == (ODD, "delivery_limit")


@pytest.mark.parametrize(
    "keyed",
    [
        lambda key: {"message_id": str(key)},
        lambda key: {"message_id": ULong(key)},
        lambda key: {"message_id": bytes([key])},
        lambda key: {"annotations": {"x-deduplication-header": key}},
        lambda key: {"application": {"x-deduplication-header": key}},
    ],
    ids=["string id", "ulong id", "binary id", "annotation", "application property"],
)
def test_a_duplicate_is_accepted_and_held_back(session, ch, keyed):
    queue = ch.queue({"x-message-deduplication": True})
    for key in [1, 2, 1]:
        session.put(queue, "m", **keyed(key))
    assert ch.depth(queue) == 2


def test_one_message_of_a_key_is_out_at_a_time(session, ch):
    queue = ch.queue({"x-order-by": "order"})
    for body, order in [("paid", 1), ("other", 2), ("refunded", 1)]:
        session.put(queue, body, application={"order": order})
    receiver = session.receiver(queue_address(queue))
    out = {it.text: it for it in receiver.deliveries(2)}
    assert (out.keys(), receiver.unread()) == ({"paid", "other"}, [])
    out["paid"].settle(Released())
    (again := receiver.delivery()).settle()
    assert (again.text, receiver.delivery().text) == ("paid", "refunded")


@pytest.mark.parametrize(
    ("kind", "filter"),
    [
        ("stream", {"sql-filter": Described(Symbol("amqp:sql-filter"), "a = 1")}),
        ("stream", {"sql-filter": Described(ULong(0x120), "a = 1")}),
        ("stream", filters({"amqp:properties-filter": {Symbol("subject"): "s"}})),
        ("stream", filters({"amqp:application-properties-filter": {"a": 1}})),
        ("stream", from_offset("first") | filters({"unknown": 1})),
        ("classic", {"jms-selector": Described(Symbol("apache.org:selector-filter:string"), "a = 1")}),
        ("classic", filters({"rabbitmq:stream-filter": "a"})),
        ("quorum", from_offset("first")),
    ],
    ids=["sql", "sql by code", "properties", "application properties", "unknown", "jms", "classic", "quorum"],
)
def test_a_filter_that_would_be_ignored_refuses_the_link(session, ch, kind, filter):
    ch.put(queue := ch.queue({"x-queue-type": kind}), "m")
    with ends("link", "amqp:not-implemented"):
        session.receiver(queue_address(queue), credit=0, filter=filter)
    session.sync()


@pytest.mark.parametrize("more", [False, True])
def test_an_aborted_delivery_is_forgotten(session, ch, more):
    sender = session.sender(queue_address(queue := ch.queue()))
    sender.start(message("aborted"), more=True)
    sender.transfer(aborted=True, more=more)
    assert sender.publish("whole") == Accepted()
    assert ch.drain(queue) == ["whole"]


def test_the_largest_credit_is_no_error(session, ch):
    ch.put(queue := ch.queue(), "m")
    assert session.receiver(queue_address(queue), credit=0xFFFF_FFFF).delivery().text == "m"


@pytest.mark.parametrize("name", BARE_MESSAGES)
def test_every_message_can_be_read_over_0_9_1_and_http(session, ch, held, name):
    session.put(queue := ch.queue(), Raw(BARE_MESSAGES[name]), annotations={"x-opt-null": None})
    [item] = held.peek(queue)
    assert item["payload_bytes"] == len(ch.take(queue).body)


def nested_lists(depth):
    return b"".join(struct.pack(">BII", 0xD0, 9 * level - 4, 1) for level in range(depth, 0, -1)) + b"\x45"


HARD_VALUES = {
    "deep lists": nested_lists(12_000),
    "deep descriptors": b"\0" * 50_000 + b"\x40" * 50_001,
    "four billion nulls": struct.pack(">BIIB", 0xF0, 5, 0xFFFF_FFFF, 0x40),
    "count beyond size": struct.pack(">BII", 0xD0, 4, 0xFFFF_FFFF),
    "size beyond frame": struct.pack(">BI", 0xB0, 0xFFFF_FFFF),
}
PLACES = {
    "annotation": lambda value: section(ANNOTATIONS, {Symbol("x-hard"): value}) + message(),
    "application property": lambda value: section(APPLICATION, {"hard": value}) + message(),
    "body": lambda value: section(VALUE, value),
}


@pytest.mark.parametrize("name", HARD_VALUES)
def test_a_deep_or_huge_value_in_a_message_is_refused_or_carried(broker, session, connect10, ch, held, name):
    for place in PLACES.values():
        queue, client = ch.queue(), connect10()
        try:
            outcome = client.session().sender(queue_address(queue)).publish(Raw(place(Raw(HARD_VALUES[name]))))
        except Ended as ended:
            outcome = Rejected(error=ended.error)
        assert outcome == Accepted() or outcome.error
        session.put(queue, "next")
        assert len(held.peek(queue)) == len(ch.drain(queue)) == 1 + (outcome == Accepted())
    assert peak_memory(broker) < 256 << 20


@pytest.mark.parametrize("name", HARD_VALUES)
def test_a_deep_or_huge_value_in_a_frame_harms_no_other_client(broker, session, connect10, ch, api, name):
    try:
        connect10(properties={"hard": Raw(HARD_VALUES[name])}).session()
    except Ended as ended:
        assert ended.error
    session.put(ch.queue(), "m")
    assert api.read("connections")
    assert peak_memory(broker) < 256 << 20


@pytest.mark.parametrize("key", [b"\xff", "k" * 300], ids=["binary", "long"])
def test_any_correlation_id_is_a_key(session, ch, key):
    session.put(queue := ch.queue({"x-order-by": "correlation_id"}), "first", "second", correlation_id=key)
    receiver = session.receiver(queue_address(queue))
    first = receiver.delivery()
    assert (first.text, receiver.unread()) == ("first", [])
    first.settle()
    assert receiver.delivery().text == "second"


def test_settled_messages_behind_a_wrong_address_are_counted(session, ch, held):
    sender, good = session.sender(), queue_address(ch.queue())
    for to in ["/exchanges/missing", good, good]:
        sender.send_message(settled=True, to=to)
    eventually(lambda: sum(total for (_, why), (_, total) in held.summary().items() if why == "undelivered"), 3)


@pytest.mark.parametrize("fields", [{}, {"message_format": 1}], ids=["no body", "another format"])
def test_a_settled_message_that_cannot_be_read_is_counted_and_so_is_its_frame(session, ch, held, fields):
    address = queue_address(ch.queue())
    session.sender(address).start(b"", settled=True, **fields)
    eventually(lambda: sum(total for (_, why), (_, total) in held.summary().items() if why == "undelivered"), 1)
    sender = session.sender(address)
    sender.wait(lambda: sender.credit > 0)
    assert sender.inbox[-1].next_incoming_id == session.next_outgoing_id


LONG_IDS = pytest.mark.parametrize(
    ("id", "typed"),
    [
        (b"\xff\0", "ff00"),
        (b"\0\0\0\7", "00000007"),
        ("订单".encode(), "订单"),
        ("i" * 300, "i" * 300),
        (b"\xff" * 200, "ff" * 200),
    ],
    ids=["binary", "counter", "text as binary", "long", "long binary"],
)


@LONG_IDS
@pytest.mark.parametrize("field", ["message_id", "correlation_id"])
def test_a_binary_or_long_id_is_found_wherever_it_is(session, ch, held, crash_and_restart, field, id, typed):
    waiting, consumed = ch.queue(), ch.queue()
    for queue in (waiting, consumed):
        session.put(queue, "m", header=DURABLE, **{field: id})
    session.put(waiting, "other", header=DURABLE, **{field: b"\xfe"})
    session.sender("/exchanges/amq.direct/key").send_message("m", settled=True, **{field: id})
    held.await_lost(1)
    session.receiver(queue_address(consumed)).delivery().settle()
    session.client.close()
    for restart in (crash_and_restart, lambda: None):
        assert sorted(it["state"] for it in held.find(**{field: typed})) == ["lost", "ready"]
        [item] = held.items("history", "/", **{field: typed})
        assert (item["source"]["name"], item[field][:200]) == (consumed, typed[:200])
        assert len(item[field]) <= 255
        assert held.items("history", "/", **{field: typed[:-1] + "j"}) == []
        restart()


@LONG_IDS
def test_a_delayed_message_with_a_binary_or_long_id_can_be_cancelled(delayed, held, id, typed):
    sender, _ = delayed
    assert sender.publish(message_id="stays", annotations={"x-delay": HOUR}) == Accepted()
    assert sender.publish(message_id=id, annotations={"x-delay": HOUR}) == Accepted()
    assert sender.publish(annotations={"x-delay-cancel": id}) == Accepted()
    assert [it["properties"]["message_id"] for it in held.items("delayed", "/", "later")] == ["stays"]
    assert sender.publish(message_id=id, annotations={"x-delay": HOUR}) == Accepted()
    assert answer(held.api.delete("delayed", "/", "later", params={"message_id": typed})) == {"cancelled": 1}


def test_an_id_in_a_header_makes_no_later_message_a_duplicate(ch):
    queue = ch.queue({"x-message-deduplication": True, "x-deduplication-key": "message_id"})
    ch.put(queue, "first", headers={"x-message-id": "a"})
    ch.put(queue, "second", message_id="a")
    assert ch.drain(queue) == ["first", "second"]
