"""Declaring a stream: its flags and arguments, and which of them a redeclaration compares."""

import pytest

from harness import (
    Field,
    Queue,
    channel_error,
    queue_ref,
    unique,
)
from harness.streams import OWN_ARGUMENTS, SEGMENT_SIZE, STREAM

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
