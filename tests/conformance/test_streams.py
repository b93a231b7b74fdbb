"""Queues of type stream, as a client sees them.

RabbitMQ writes in batches, and both `last` and filters work on whole batches. `put` waits for each confirm, so that
every message is a batch of its own. It also skips offsets between segments, so only short streams count 0, 1, 2.
"""

import time

import pytest

from harness import (
    USER,
    Basic,
    Field,
    Queue,
    Tx,
    bodies,
    channel_error,
    connection_error,
    deaths,
    eventually,
    queue_ref,
    unique,
)
from harness.management import pick

STREAM = {"x-queue-type": "stream"}
SEGMENT_SIZE = "x-stream-max-segment-size-bytes"
SMALL_SEGMENTS = STREAM | {SEGMENT_SIZE: 5000}
OWN_ARGUMENTS = {
    "x-max-length-bytes": 1 << 30,
    "x-max-age": "7D",
    SEGMENT_SIZE: 1 << 20,
    "x-initial-cluster-size": 1,
    "x-queue-leader-locator": "balanced",
}
FOREIGN_ARGUMENTS = {
    "x-expires": 600000,
    "x-message-ttl": 600000,
    "x-dead-letter-exchange": "dead",
    "x-dead-letter-routing-key": "dead",
    "x-dead-letter-strategy": "at-most-once",
    "x-max-length": 5,
    "x-max-in-memory-length": 5,
    "x-max-in-memory-bytes": 5000,
    "x-max-priority": 5,
    "x-overflow": "drop-head",
    "x-queue-mode": "lazy",
    "x-queue-version": 2,
    "x-single-active-consumer": True,
    "x-quorum-initial-group-size": 1,
    "x-delivery-limit": 5,
    "x-queue-master-locator": "min-masters",
}
FOREIGN_POLICY_KEYS = {
    "expires": 600000,
    "message-ttl": 600000,
    "dead-letter-exchange": "dead",
    "dead-letter-routing-key": "dead",
    "dead-letter-strategy": "at-most-once",
    "max-length": 5,
    "max-in-memory-length": 5,
    "max-in-memory-bytes": 5000,
    "overflow": "drop-head",
    "queue-mode": "lazy",
    "delivery-limit": 5,
    "queue-master-locator": "min-masters",
    "target-group-size": 1,
}
# 60 kB, which is a dozen small segments.
PAGES = [str(number).ljust(1000) for number in range(60)]


def stream_of(ch, *texts):
    stream = ch.queue(STREAM)
    ch.put(stream, *texts)
    return stream


def reader(ch, stream, offset="first", prefetch=1000, arguments=None):
    """A new channel that consumes the stream. An offset of None sends no such argument."""
    channel = ch.client.channel(confirm=False)
    channel.qos(prefetch)
    channel.consume(stream, arguments=({} if offset is None else {"x-stream-offset": offset}) | (arguments or {}))
    return channel


def read_through(channel, last):
    """The deliveries up to and including the one whose body is `last`."""
    messages = [channel.delivery()]
    while messages[-1].text != last:
        messages.append(channel.delivery())
    return messages


def offsets(messages):
    return [message.headers["x-stream-offset"] for message in messages]


def oldest_page(ch, stream):
    channel = reader(ch, stream, prefetch=1)
    page = int(channel.delivery().text)
    channel.close()
    return page


def await_trimming(ch, stream):
    eventually(lambda: oldest_page(ch, stream) >= len(PAGES) // 2)


# Declaring


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ({"durable": False}, "non-durable"),
        ({"exclusive": True}, "exclusive-owner"),
        ({"auto_delete": True}, "auto-delete"),
    ],
)
def test_stream_must_be_durable_and_shared(ch, flags, name):
    stream = unique("q")
    with channel_error(406, Queue.Declare, f"invalid property '{name}' for {queue_ref(stream)}"):
        ch.queue(STREAM, name=stream, **flags)


def test_server_will_not_name_a_stream(ch):
    with channel_error(406, Queue.Declare, "server-named queue"):
        ch.queue(STREAM, name="")


@pytest.mark.parametrize("argument", FOREIGN_ARGUMENTS)
def test_argument_of_another_queue_type_is_refused(ch, argument):
    stream = unique("q")
    with channel_error(406, Queue.Declare, f"invalid arg '{argument}' for {queue_ref(stream)}"):
        ch.queue(STREAM | {argument: FOREIGN_ARGUMENTS[argument]}, name=stream)


@pytest.mark.parametrize("kind", ["classic", "quorum"])
@pytest.mark.parametrize("argument", ["x-max-age", SEGMENT_SIZE, "x-initial-cluster-size"])
def test_other_queue_types_refuse_a_streams_arguments(ch, kind, argument):
    with channel_error(406, Queue.Declare, f"invalid arg '{argument}'"):
        ch.queue({"x-queue-type": kind, argument: OWN_ARGUMENTS[argument]})


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_other_queue_types_ignore_the_filter_size(ch, kind):
    ch.queue({"x-queue-type": kind, "x-stream-filter-size-bytes": 32})


@pytest.mark.parametrize(
    ("argument", "values"),
    [
        ("x-max-age", ["1Y", "2M", "3D", "4h", "5m", "06s"]),
        ("x-max-length-bytes", [0, Field("b", 5), 1 << 62]),
        (SEGMENT_SIZE, [Field("I", 5000), 3_000_000_000]),
        ("x-stream-filter-size-bytes", [16, 255]),
        ("x-initial-cluster-size", [1, 7]),
        ("x-queue-leader-locator", ["client-local", "balanced", "random", "least-leaders"]),
    ],
)
def test_valid_values_are_accepted(ch, argument, values):
    for value in values:
        ch.queue(STREAM | {argument: value})


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        *[("x-max-age", value) for value in ("0s", "1d", "1", "1.5h", "1h30m", "1 s", "1ms", 5)],
        *[("x-max-length-bytes", value) for value in (-1, "5", 1.5)],
        *[(SEGMENT_SIZE, value) for value in (-1, "5", 1.5, 3_000_000_001)],
        *[("x-stream-filter-size-bytes", value) for value in (15, 256, "32")],
        *[("x-initial-cluster-size", value) for value in (0, -1, "1")],
        *[("x-queue-leader-locator", value) for value in ("nearest", 1)],
    ],
)
def test_invalid_value_is_refused_by_name(ch, argument, value):
    with channel_error(406, Queue.Declare, argument):
        ch.queue(STREAM | {argument: value})


@pytest.mark.parametrize("argument", [*STREAM, *OWN_ARGUMENTS])
def test_streams_arguments_are_compared_on_redeclare(ch, argument):
    arguments = STREAM | OWN_ARGUMENTS
    stream = ch.queue(arguments)
    ch.queue(arguments, name=stream)
    del arguments[argument]
    with channel_error(406, Queue.Declare, f"inequivalent arg '{argument}' for {queue_ref(stream)}"):
        ch.queue(arguments, name=stream)


def test_max_age_is_compared_as_text(ch):
    stream = ch.queue(STREAM | {"x-max-age": "1m"})
    with channel_error(406, Queue.Declare, "inequivalent arg 'x-max-age'", "received '60s' but current is '1m'"):
        ch.queue(STREAM | {"x-max-age": "60s"}, name=stream)


def test_no_other_argument_is_compared_on_redeclare(ch):
    stream = ch.queue(STREAM | {"x-stream-filter-size-bytes": 32, "x-consumer-timeout": 600000, "x-unknown": 1})
    ch.queue(STREAM, name=stream)
    ch.queue(STREAM | FOREIGN_ARGUMENTS, name=stream)


# Starting to consume


@pytest.mark.parametrize(("channel_wide", "no_ack"), [(0, False), (0, True), (5, False)])
def test_consumer_needs_a_prefetch_of_its_own(ch, channel_wide, no_ack):
    stream = stream_of(ch)
    ch.qos(channel_wide, channel_wide=True)
    with channel_error(406, Basic.Consume, f"consumer prefetch count is not set for stream {queue_ref(stream)}"):
        ch.consume(stream, no_ack=no_ack)


def test_automatic_acknowledgement_is_not_implemented(ch):
    stream = stream_of(ch)
    ch.qos(5)
    with connection_error(540, Basic.Consume, f"automatic acknowledgement not supported by stream {queue_ref(stream)}"):
        ch.consume(stream, no_ack=True)


def test_global_prefetch_is_not_implemented(ch):
    stream = stream_of(ch)
    ch.qos(5)
    ch.qos(5, channel_wide=True)
    with connection_error(540, Basic.Consume, f"{queue_ref(stream)} does not support global qos"):
        ch.consume(stream)


def test_exclusive_consumer_excludes_nobody(ch):
    stream = stream_of(ch)
    ch.qos(5)
    tags = {ch.consume(stream, exclusive=exclusive) for exclusive in (True, True, False)}
    ch.put(stream, "m")
    assert {message.consumer_tag for message in ch.deliveries(3)} == tags


@pytest.mark.parametrize(
    ("kind", "argument", "value"),
    [
        ("stream", "x-priority", 1),
        *[("stream", "x-stream-offset", value) for value in ("1", "0s", "1d")],
        *[
            (kind, *setting)
            for kind in ("classic", "quorum")
            for setting in [("x-stream-offset", "first"), ("x-stream-filter", "a"), ("x-stream-match-unfiltered", True)]
        ],
    ],
)
def test_invalid_consumer_argument_is_refused(ch, kind, argument, value):
    queue = ch.queue({"x-queue-type": kind})
    ch.qos(5)
    with channel_error(406, Basic.Consume, f"invalid arg '{argument}' for {queue_ref(queue)}"):
        ch.consume(queue, arguments={argument: value})


@pytest.mark.parametrize(
    ("offset", "expected"),
    [
        (None, "de"),
        ("next", "de"),
        ("first", "abcde"),
        (Field("x", b"first"), "abcde"),
        ("last", "cde"),
        (0, "abcde"),
        *[(Field(kind, 1), "bcde") for kind in "bBsuIil"],
        (3, "de"),
        (4, "e"),
        (-1, "abcde"),
        (Field("T", 0), "abcde"),
        (Field("T", 1 << 33), "de"),
        ("1h", "abcde"),
        ("100Y", "abcde"),
    ],
    ids=str,
)
def test_offset_chooses_where_reading_starts(ch, offset, expected):
    stream = stream_of(ch, *"abc")
    channel = reader(ch, stream, offset)
    ch.put(stream, *"de")
    assert bodies(read_through(channel, "e")) == list(expected)


@pytest.mark.parametrize("offset", ["first", "last", "next", 0, Field("T", 0), "1h"], ids=str)
def test_reader_of_an_empty_stream_gets_its_first_message(ch, offset):
    stream = stream_of(ch)
    channel = reader(ch, stream, offset)
    ch.put(stream, "m")
    assert offsets([channel.delivery()]) == [0]


def test_times_refer_to_when_the_broker_stored_the_message(ch):
    stream = stream_of(ch)
    ch.put(stream, "old", timestamp=1 << 33)
    time.sleep(2.2)
    between = Field("T", int(time.time()))
    ch.put(stream, "new", timestamp=1)
    assert [reader(ch, stream, offset).delivery().text for offset in ("2s", between)] == ["new", "new"]


def test_numeric_offset_is_exact_within_a_burst(ch):
    stream = stream_of(ch)
    for number in range(200):
        ch.send_message("", stream, str(number))
    assert all(ch.confirms(200))
    messages = read_through(reader(ch, stream, 150), "199")
    assert offsets(messages) == [int(text) for text in bodies(messages)] == list(range(150, 200))


@pytest.mark.parametrize(
    ("wanted", "unfiltered", "expected"),
    [
        ("red", None, ["red"]),
        ("red", False, ["red"]),
        ("red", "true", ["red"]),
        ("red", True, ["red", "none", "empty"]),
        (["red", "blue"], None, ["red", "blue"]),
        (["red", 1], None, ["red"]),
        (None, False, ["red", "green", "blue", "none", "empty"]),
        (5, None, ["red", "green", "blue", "none", "empty"]),
    ],
    ids=str,
)
def test_filter_selects_by_the_publishers_filter_value(ch, wanted, unfiltered, expected):
    stream = stream_of(ch)
    for body, value in [("red", "red"), ("green", "green"), ("blue", "blue"), ("none", None), ("empty", "")]:
        ch.put(stream, body, headers=None if value is None else {"x-stream-filter-value": value})
    ch.put(stream, "end", headers={"x-stream-filter-value": "red"})
    given = {"x-stream-filter": wanted, "x-stream-match-unfiltered": unfiltered}
    channel = reader(ch, stream, arguments={key: value for key, value in given.items() if value is not None})
    messages = read_through(channel, "end")
    assert bodies(messages) == [*expected, "end"]
    assert messages[-1].headers == {"x-stream-filter-value": "red", "x-stream-offset": 5}


# Deliveries and credit


def test_delivery_keeps_its_route_and_properties_and_gains_its_offset(ch):
    stream, exchange = stream_of(ch), ch.exchange("topic")
    for pattern in ("#", "a.*"):
        ch.bind(stream, exchange, pattern)
    properties = {
        "content_type": "text/plain", "content_encoding": "gzip", "delivery_mode": 2, "priority": 3,
        "correlation_id": "c", "reply_to": "r", "expiration": "600000", "message_id": "i", "timestamp": 1234,
        "type": "t", "app_id": "a",
    }  # fmt: skip
    headers = {kind: Field(kind, 1) for kind in "tbBsuIilfdT"} | {"x-list": Field("A", [Field("S", "s")])}
    ch.publish(exchange, "a.b", "m", headers=headers | {"x-stream-offset": "forged"}, **properties)
    channel = reader(ch, stream)
    message = channel.delivery()
    assert (message.exchange, message.routing_key, message.redelivered, message.text) == (exchange, "a.b", False, "m")
    assert message.typed_headers == headers | {"x-stream-offset": Field("l", 0)}
    assert pick(message.properties, *properties) == properties
    assert channel.unread() == []


def test_cc_reaches_a_stream_and_bcc_is_removed(ch):
    stream = stream_of(ch)
    ch.publish("", "nowhere", headers={"CC": [stream], "BCC": ["hidden"]})
    assert reader(ch, stream).delivery().headers == {"CC": [stream], "x-stream-offset": 0}


def test_empty_and_large_bodies_survive(ch):
    texts = ["", "0123456789" * 50_000]
    assert bodies(reader(ch, stream_of(ch, *texts)).deliveries(2)) == texts


def test_expiration_and_priority_have_no_effect(ch):
    stream = stream_of(ch)
    ch.put(stream, "a", expiration="0", priority=0)
    ch.put(stream, "b", expiration="1", priority=9)
    time.sleep(0.1)
    assert bodies(reader(ch, stream).deliveries(2)) == ["a", "b"]


def test_dead_letters_can_go_to_a_stream(ch):
    stream = stream_of(ch)
    queue = ch.queue({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": stream})
    ch.put(queue, "m")
    ch.reject_next(queue)
    message = reader(ch, stream).delivery()
    assert (deaths(message), offsets([message])) == ([(queue, "rejected", 1)], [0])


def test_stalled_reader_holds_up_no_other(ch):
    stream = stream_of(ch)
    stalled, other = reader(ch, stream, prefetch=1), reader(ch, stream)
    ch.put(stream, *"abc")
    assert (bodies(other.deliveries(3)), stalled.delivery().text, stalled.unread()) == (list("abc"), "a", [])


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (Basic.Ack(2), "c"),
        (Basic.Ack(2, multiple=True), "cd"),
        (Basic.Nack(2, requeue=True), "c"),
        (Basic.Nack(2, multiple=True, requeue=False), "cd"),
        (Basic.Reject(1, requeue=True), "c"),
        (Basic.Reject(1, requeue=False), "c"),
    ],
    ids=["ack", "multiple ack", "requeuing nack", "multiple nack", "requeuing reject", "reject"],
)
def test_settling_only_returns_credit(ch, method, expected):
    stream = stream_of(ch, *"abcde")
    channel = reader(ch, stream, prefetch=2)
    channel.deliveries(2)
    channel.send(method)
    assert (bodies(channel.deliveries(len(expected))), channel.unread()) == (list(expected), [])
    assert bodies(reader(ch, stream).deliveries(5)) == list("abcde")


def test_recover_only_returns_credit(ch):
    channel = reader(ch, stream_of(ch, *"abcde"), prefetch=2)
    channel.deliveries(2)
    channel.call(Basic.Recover(requeue=True))
    assert (bodies(channel.deliveries(2)), channel.unread()) == (["c", "d"], [])


def test_closing_a_channel_redelivers_nothing(ch):
    stream = stream_of(ch, "a")
    closing, waiting = reader(ch, stream), reader(ch, stream, "next")
    closing.delivery()
    closing.close()
    assert waiting.unread() == []
    assert not reader(ch, stream).delivery().redelivered


def test_cancelled_reader_may_still_acknowledge_and_gets_no_more(ch):
    channel = reader(ch, stream_of(ch, *"ab"), prefetch=1)
    message = channel.delivery()
    channel.cancel(message.consumer_tag)
    channel.ack(message)
    assert channel.unread() == []


def test_acknowledging_twice_is_an_error(ch):
    channel = reader(ch, stream_of(ch, "m"))
    message = channel.delivery()
    with channel_error(406, Basic.Ack, "unknown delivery tag 1"):
        channel.ack(message)
        channel.ack(message)
        channel.sync()


def test_publishes_and_credit_wait_for_the_commit(ch):
    stream = stream_of(ch, *"ab")
    channel, watcher = reader(ch, stream, prefetch=1), reader(ch, stream, "next")
    message = channel.delivery()
    channel.call(Tx.Select())
    for body, end in [("rolled back", Tx.Rollback()), ("committed", Tx.Commit())]:
        channel.ack(message)
        channel.send_message("", stream, body)
        assert channel.unread() == watcher.unread() == []
        channel.call(end)
    assert (channel.delivery().text, watcher.delivery().text) == ("b", "committed")


# Other methods


@pytest.mark.parametrize(("method", "name"), [(Basic.Get, "basic.get"), (Queue.Purge, "queue.purge")])
def test_get_and_purge_are_not_implemented(ch, method, name):
    stream = stream_of(ch, "m")
    with connection_error(540, method, f"{name} not supported by stream queues", queue_ref(stream)):
        ch.call(method(queue=stream))


def test_declare_counts_acknowledged_messages_and_no_consumers(ch):
    stream = stream_of(ch, *"abc")
    channel = reader(ch, stream)
    channel.ack(channel.deliveries(3)[1], multiple=True)
    channel.sync()
    eventually(lambda: ch.depth(stream), 3)
    assert ch.inspect(stream).consumer_count == 0


def test_delete_ignores_its_conditions_counts_nothing_and_cancels_readers(ch):
    stream = stream_of(ch, "m")
    channel = reader(ch, stream)
    message = channel.delivery()
    assert ch.call(Queue.Delete(queue=stream, if_empty=True, if_unused=True)).message_count == 0
    assert channel.next(Basic.Cancel).consumer_tag == message.consumer_tag
    channel.ack(message)
    assert channel.unread() == []
    assert not ch.exists(stream)


def test_stream_that_is_declared_again_starts_afresh(ch):
    stream = stream_of(ch, *"ab")
    ch.call(Queue.Delete(queue=stream))
    ch.put(ch.queue(STREAM, name=stream), "c")
    message = reader(ch, stream).delivery()
    assert (message.text, offsets([message])) == ("c", [0])


# Retention


def test_size_limit_drops_the_oldest_and_the_rest_keep_their_offsets(ch):
    stream = ch.queue(SMALL_SEGMENTS | {"x-max-length-bytes": 15_000})
    live, written = reader(ch, stream), []
    for page in PAGES:
        ch.put(stream, page)
        written += offsets([live.delivery()])
    assert written == sorted(set(written))
    await_trimming(ch, stream)
    for offset in ("first", 0, Field("T", 0)):
        kept = read_through(reader(ch, stream, offset), PAGES[-1])
        assert 5 <= len(kept) <= len(PAGES) // 2
        assert (bodies(kept), offsets(kept)) == (PAGES[-len(kept) :], written[-len(kept) :])


def test_reader_that_retention_overtakes_carries_on_with_what_is_left(ch):
    stream = ch.queue(SMALL_SEGMENTS | {"x-max-length-bytes": 15_000})
    channel, pages = reader(ch, stream, prefetch=1), []
    ch.put(stream, *PAGES)
    await_trimming(ch, stream)
    while len(PAGES) - 1 not in pages:
        channel.ack(message := channel.delivery())
        pages.append(int(message.text))
    assert pages == sorted(set(pages))
    assert len(pages) < len(PAGES)


def test_age_limit_drops_old_segments_as_new_ones_are_written(ch):
    stream = ch.queue(SMALL_SEGMENTS | {"x-max-age": "1s"})
    ch.put(stream, *PAGES[:40])
    time.sleep(1.2)
    ch.put(stream, *PAGES[40:])
    await_trimming(ch, stream)


# Policies and the management API


@pytest.mark.management
def test_new_policy_trims_an_existing_stream(api, vhost, vch):
    stream = vch.queue(SMALL_SEGMENTS)
    vch.put(stream, *PAGES)
    assert oldest_page(vch, stream) == 0
    api.policy(vhost, {"max-length-bytes": 15_000}, apply_to="streams")
    await_trimming(vch, stream)


@pytest.mark.management
@pytest.mark.parametrize("collection", ["policies", "operator-policies"])
def test_policy_beats_the_argument_even_when_it_is_larger(api, vhost, vch, collection):
    for name, by_policy, by_argument in [("loose", 1 << 30, 15_000), ("tight", 15_000, 1 << 30)]:
        body = {"pattern": name, "apply-to": "streams", "definition": {"max-length-bytes": by_policy}}
        api.write(collection, vhost, name, json=body)
        vch.put(vch.queue(SMALL_SEGMENTS | {"x-max-length-bytes": by_argument}, name=name), *PAGES)
    await_trimming(vch, "tight")
    assert oldest_page(vch, "loose") == 0


@pytest.mark.management
def test_policy_can_set_the_segment_size(api, vhost, vch):
    api.policy(vhost, {"max-length-bytes": 15_000, "stream-max-segment-size-bytes": 5000})
    await_trimming(vch, stream_of(vch, *PAGES))


def policies_in_force(api, vhost):
    return {queue["name"]: queue.get("policy") for queue in api.read("queues", vhost)}


@pytest.mark.management
def test_apply_to_selects_streams(api, vhost, vch):
    api.policy(vhost, {"max-age": "7D"}, name="fallback")
    applies = dict.fromkeys(["streams", "queues", "all"], True)
    applies |= dict.fromkeys(["classic_queues", "quorum_queues", "exchanges"], False)
    for kind in applies:
        api.policy(vhost, {"max-length-bytes": 1 << 30}, pattern=f"^{kind}$", apply_to=kind, priority=1, name=kind)
        vch.queue(STREAM, name=kind)
    eventually(lambda: policies_in_force(api, vhost), {kind: kind if applies[kind] else "fallback" for kind in applies})


@pytest.mark.management
def test_policy_with_a_key_that_streams_lack_gives_way_to_the_next(api, vhost, vch):
    api.policy(vhost, {"max-age": "7D"}, name="fallback")
    allowed = {argument.removeprefix("x-"): value for argument, value in OWN_ARGUMENTS.items()}
    allowed |= {"stream-filter-size-bytes": 32, "consumer-timeout": 600000, "queue-version": 2}
    for key, value in (allowed | FOREIGN_POLICY_KEYS).items():
        api.policy(vhost, {"max-length-bytes": 1 << 30, key: value}, pattern=f"^{key}$", priority=1, name=key)
        vch.queue(STREAM, name=key)
    expected = {key: key for key in allowed} | dict.fromkeys(FOREIGN_POLICY_KEYS, "fallback")
    eventually(lambda: policies_in_force(api, vhost), expected)


@pytest.mark.management
@pytest.mark.parametrize(
    ("collection", "key", "value"),
    [
        *[("policies", "max-age", value) for value in ("1d", "0s", "1")],
        *[("policies", "stream-max-segment-size-bytes", value) for value in (-1, "big", 3_000_000_001)],
        *[("policies", "stream-filter-size-bytes", value) for value in (15, 256)],
        ("policies", "initial-cluster-size", -1),
        ("operator-policies", "max-age", "7D"),
        ("operator-policies", "stream-max-segment-size-bytes", 5000),
    ],
)
def test_invalid_policy_is_a_bad_request(api, vhost, collection, key, value):
    response = api.put(collection, vhost, "p", json={"pattern": ".*", "definition": {key: value}})
    assert (response.status_code, response.json()["error"]) == (400, "bad_request")


@pytest.mark.management
def test_default_type_of_stream_applies_to_what_can_be_one(api, connect):
    vhost = api.vhost(default_queue_type="stream")
    api.permit(vhost, USER)
    ch = connect(vhost=vhost).channel()
    queues = [ch.queue(**flags) for flags in ({}, {"durable": False}, {"exclusive": True}, {"auto_delete": True})]
    assert [api.read("queues", vhost, queue)["type"] for queue in queues] == ["stream", "classic", "classic", "classic"]
    ch.queue(STREAM, name=queues[0])
    with channel_error(406, Queue.Declare, "invalid arg 'x-max-length'"):
        ch.queue({"x-max-length": 1})


@pytest.mark.management
def test_api_counts_every_message_as_ready_and_lists_readers(api, vhost, vch):
    stream = stream_of(vch, *"abc")
    channel = reader(vch, stream, prefetch=2)
    channel.ack(channel.delivery())
    expected = {
        "type": "stream", "state": "running", "durable": True, "arguments": STREAM,
        "messages": 3, "messages_ready": 3, "messages_unacknowledged": 0, "consumers": 1,
    }  # fmt: skip
    eventually(lambda: {key: it for key, it in api.read("queues", vhost, stream).items() if key in expected}, expected)
    eventually(lambda: [it["arguments"] for it in api.read("consumers", vhost)], [{"x-stream-offset": "first"}])


@pytest.mark.management
def test_api_declares_publishes_to_and_deletes_a_stream(api, vhost, vch):
    assert api.put("queues", vhost, "s", json={"durable": False, "arguments": STREAM}).status_code == 400
    assert api.put("queues", vhost, "s", json={"durable": True, "arguments": STREAM}).status_code == 201
    message = {"routing_key": "s", "properties": {}, "payload": "m", "payload_encoding": "string"}
    assert api.post("exchanges", vhost, "amq.default", "publish", json=message).json() == {"routed": True}
    assert reader(vch, "s").delivery().text == "m"
    assert api.delete("queues", vhost, "s", params={"if-empty": "true", "if-unused": "true"}).status_code == 204


@pytest.mark.management
def test_api_will_not_get_from_or_purge_a_stream(api, vhost, vch):
    stream, body = stream_of(vch, "m"), {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}
    for name, response in [
        ("basic.get", api.post("queues", vhost, stream, "get", json=body)),
        ("queue.purge", api.delete("queues", vhost, stream, "contents")),
    ]:
        assert (response.status_code, response.json()["error"]) == (400, "bad_request")
        assert f"{name} not supported by stream queues" in response.json()["reason"]


@pytest.mark.management
def test_definitions_carry_a_stream_to_another_vhost(api, vhost, vch):
    stream, other = vch.queue(STREAM | OWN_ARGUMENTS), api.vhost()
    definitions = api.read("definitions", vhost)
    assert [queue["arguments"] for queue in definitions["queues"]] == [STREAM | OWN_ARGUMENTS]
    assert api.post("definitions", other, json=definitions).ok
    assert api.read("queues", other, stream)["type"] == "stream"


@pytest.mark.management
def test_feature_flags_say_that_streams_are_enabled(api):
    flags = {flag["name"]: flag for flag in api.read("feature-flags")}
    for name in ("stream_queue", "stream_filtering", "quorum_queue"):
        assert pick(flags[name], "state", "stability") == {"state": "enabled", "stability": "required"}
        assert flags[name].keys() >= {"desc", "doc_url", "provided_by"}
