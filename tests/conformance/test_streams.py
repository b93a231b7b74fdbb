"""Reading a stream, and the other methods on one.

RabbitMQ writes in batches, and both `last` and filters work on whole batches. `put` waits for each confirm, so that
every message is a batch of its own. It also skips offsets between segments, so only short streams count 0, 1, 2.
"""

import time

import pytest

from harness import (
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
)
from harness.management import pick
from harness.streams import STREAM, offsets, read_through, reader, stream_of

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
