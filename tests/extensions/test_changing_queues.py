"""Pausing a queue, and changing its arguments in place."""

import pytest
from pika import spec

from harness.checks import bodies, channel_error, eventually
from harness.held import answer, payloads, refused
from harness.management import basic_auth, pick

QUORUM, STREAM = {"x-queue-type": "quorum"}, {"x-queue-type": "stream"}


@pytest.fixture
def patch(api):
    return lambda queue, arguments, **body: api.patch("queues", "/", queue, json={"arguments": arguments, **body})


def shown(api, queue, field):
    return api.read("queues", "/", queue)[field]


def acts(held):
    return [(it["action"], it["name"]) for it in reversed(held.items("audit")) if it["kind"] == "queue"]


@pytest.mark.parametrize("arguments", [{}, QUORUM])
def test_a_paused_queue_takes_messages_and_acks_and_delivers_nothing(api, ch, held, arguments):
    queue = ch.queue(arguments)
    ch.put(queue, "done", "failed")
    ch.consume(queue)
    done, failed = ch.deliveries(2)
    api.write("queues", "/", queue, "pause")
    ch.put(queue, "new")
    ch.ack(done)
    ch.nack(failed, requeue=True)
    assert (ch.get(queue), ch.unread()) == (None, [])
    assert pick(api.read("queues", "/", queue), "state", "messages", "consumers", "consumer_capacity") == {
        "state": "paused", "messages": 2, "consumers": 1, "consumer_capacity": 0,
    }  # fmt: skip
    assert payloads(held.peek(queue)) == ["failed", "new"]
    api.write("queues", "/", queue, "resume")
    assert bodies(ch.deliveries(2)) == ["failed", "new"]
    assert shown(api, queue, "state") == "running"


def test_ttls_and_limits_hold_in_a_paused_queue_whose_consumer_waits(api, ch):
    queue, dead = ch.dead_lettering_queue({"x-max-length": 1})
    ch.consume(queue)
    api.write("queues", "/", queue, "pause")
    ch.put(queue, "instant", expiration="0")
    ch.put(queue, "pushed out")
    ch.put(queue, "brief", expiration="50")
    assert ch.drain(dead, at_least=3) == ["instant", "pushed out", "brief"]
    assert ch.unread() == []


def test_a_transaction_cannot_count_on_the_consumer_of_a_paused_queue(api, ch, connect):
    queue = ch.queue({"x-max-length": 1, "x-overflow": "reject-publish"})
    ch.consume(queue)
    api.write("queues", "/", queue, "pause")
    publisher = connect().channel(confirm=False)
    publisher.call(spec.Tx.Select())
    for _ in range(2):
        publisher.send_message("", queue)
    with channel_error(406, spec.Tx.Commit):
        publisher.call(spec.Tx.Commit())
    assert ch.depth(queue) == 0


def test_the_readers_of_a_paused_stream_keep_their_places(api, ch):
    stream = ch.queue(STREAM)
    ch.put(stream, "a")
    ch.qos(10)
    waiting = ch.consume(stream)
    api.write("queues", "/", stream, "pause")
    ch.put(stream, "b", "c")
    late = ch.consume(stream, arguments={"x-stream-offset": "first"})
    assert ch.unread() == []
    api.write("queues", "/", stream, "resume")
    got = ch.deliveries(5)
    assert [bodies(it for it in got if it.consumer_tag == tag) for tag in (waiting, late)] == [list("bc"), list("abc")]


def test_a_pause_outlasts_a_crash_a_policy_and_a_declaration(api, ch, connect, ctl, held, crash_and_restart):
    ch.put(ch.queue(name="orders"), "a")
    for _ in range(2):
        api.write("queues", "/", "orders", "pause")
    api.policy("/", {"consumer-timeout": 60_000})
    crash_and_restart()
    ch = connect().channel()
    assert ch.get(ch.queue(name="orders")) is None
    assert ctl("list_queues", "-s", "name", "state") == "orders\tpaused\n"
    assert [item["check"] for item in api.read("doctor", "/")["items"]] == ["queue_paused"]
    api.write("queues", "/", "orders", "resume")
    crash_and_restart()
    assert connect().channel().drain("orders") == ["a"]
    assert acts(held) == [("pause", "orders"), ("resume", "orders")]


def test_a_change_keeps_messages_bindings_and_consumers(api, ch, patch):
    (exchange, dead), queue = ch.sink(), ch.queue({"x-max-length": 9, "note": "kept"})
    ch.bind(queue, "amq.direct", "key")
    ch.put(queue, "before")
    ch.consume(queue)
    reply = answer(patch(queue, {"x-dead-letter-exchange": exchange, "x-max-length": None}))
    assert reply == {
        "arguments": {"note": "kept", "x-dead-letter-exchange": exchange},
        "dropped": 0,
        "estimated": False,
    }
    assert shown(api, queue, "arguments") == reply["arguments"] | {"x-queue-type": "classic"}
    ch.publish("amq.direct", "key", "after")
    for message in ch.deliveries(2):
        ch.reject(message, requeue=False)
    assert ch.drain(dead, at_least=2) == ["before", "after"]


def test_a_publisher_s_known_route_follows_a_change(ch, patch):
    queue = ch.queue()
    ch.put(queue, "first")
    answer(patch(queue, {"x-message-deduplication": True}))
    ch.put(queue, "same", "same", message_id="1")
    answer(patch(queue, {"x-message-deduplication": None}))
    ch.put(queue, "same", message_id="1")
    assert ch.drain(queue) == ["first", "same", "same"]


def test_old_and_new_declarations_succeed_and_change_nothing(api, ch, connect, held, patch, crash_and_restart):
    ch.put(ch.queue({"x-max-length": 100}, name="orders"), "a")
    exported = api.read("definitions", "/")
    for length in [*range(1, 11), 10]:
        answer(patch("orders", {"x-max-length": length}))
    crash_and_restart()
    for length in [100, *range(3, 11)]:
        connect().channel().queue({"x-max-length": length}, name="orders")
    for forgotten_or_new in [{"x-max-length": 2}, {}]:
        with channel_error(406, spec.Queue.Declare, "inequivalent arg 'x-max-length'", "current is", "'10'"):
            connect().channel().queue(forgotten_or_new, name="orders")
    assert api.post("definitions", "/", json=exported).status_code == 204
    assert api.read("definitions", "/")["queues"][0]["arguments"]["x-max-length"] == 10
    assert connect().channel().drain("orders") == ["a"]
    assert acts(held) == [("change", "orders")] * 10


@pytest.mark.parametrize(
    ("declared", "change", "dropped", "is_estimate"),
    [
        ({}, {"x-max-length": 4}, 6, False),
        (QUORUM, {"x-max-length": 4}, 6, False),
        ({}, {"x-max-length-bytes": 25}, 8, True),
        ({}, {"x-max-length": 4, "x-overflow": "reject-publish"}, 0, False),
        ({}, {"x-message-ttl": 0}, 0, False),
    ],
)
def test_a_dry_run_counts_what_the_change_drops(ch, held, patch, declared, change, dropped, is_estimate):
    queue = ch.queue(declared)
    ch.put(queue, *["ten bytes."] * 10)
    rehearsed = answer(patch(queue, change, dry_run=True))
    assert (rehearsed["dropped"], rehearsed["estimated"]) == (dropped, is_estimate)
    if dropped:
        refused(patch(queue, change, max_dropped=dropped - 1), 400, f"would drop {dropped}")
    assert (ch.depth(queue), acts(held)) == (10, [])
    assert answer(patch(queue, change, max_dropped=dropped)) == rehearsed
    held.await_lost(dropped)
    assert len(ch.drain(queue)) == 10 - dropped


def test_a_stream_s_retention_changes_in_place(api, ch, patch):
    stream = ch.queue(STREAM | {"x-stream-max-segment-size-bytes": 5000})
    ch.put(stream, *["x" * 1000] * 30)
    assert answer(patch(stream, {"x-max-age": "1Y"}, dry_run=True))["estimated"]
    dropped = answer(patch(stream, {"x-max-length-bytes": 10_000}))["dropped"]
    assert 15 < dropped < 30
    eventually(lambda: abs(shown(api, stream, "first_offset") - dropped) <= 1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (QUORUM, "cannot be changed in place"),
        ({"x-queue-type": None}, "cannot be changed in place"),
        ({"x-max-priority": 5}, "cannot be changed in place"),
        ({"x-max-priority": None}, "cannot be changed in place"),
        ({"x-order-by": "routing_key"}, "cannot be changed in place"),
        ({"x-single-active-consumer": True}, "while the queue has consumers"),
        ({"x-message-ttl": -1}, "invalid arg 'x-message-ttl'"),
        ({"x-max-age": "1D"}, "invalid arg 'x-max-age'"),
        ({"x-dead-letter-routing-key": "key"}, "routing_key_but_no_dlx_defined"),
    ],
)
def test_a_refused_change_changes_nothing(api, ch, patch, change, cause):
    queue = ch.queue({"x-max-priority": 3})
    ch.consume(queue)
    for dry_run in (True, False):
        refused(patch(queue, change | {"x-max-length": 1}, dry_run=dry_run), 400, cause)
    assert shown(api, queue, "arguments") == {"x-max-priority": 3, "x-queue-type": "classic"}


def test_a_queue_with_no_consumer_can_get_a_single_active_one(ch, patch):
    queue = ch.queue()
    ch.cancel(ch.consume(queue))
    answer(patch(queue, {"x-single-active-consumer": True, "x-queue-type": "classic"}))
    first, _ = ch.consume(queue), ch.consume(queue)
    ch.put(queue, "a", "b")
    assert [message.consumer_tag for message in ch.deliveries(2)] == [first, first]


def test_the_rights_are_those_of_a_declaration(api, ch):
    ch.queue(name="mine"), ch.queue(name="theirs")
    auth = basic_auth(api.user("/", "management", configure="^(mine|gone)$", write="^open$"))

    def statuses(queue, exchange):
        body = {"arguments": {"x-dead-letter-exchange": exchange}}
        replies = [api.put("queues", "/", queue, action, auth=auth) for action in ("pause", "resume")]
        return [reply.status_code for reply in [*replies, api.patch("queues", "/", queue, json=body, auth=auth)]]

    assert statuses("mine", "open") == [204, 204, 200]
    assert statuses("mine", "closed") == [204, 204, 401]
    assert statuses("theirs", "open") == [401] * 3
    assert statuses("gone", "open") == [404] * 3
