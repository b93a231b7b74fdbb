"""Sockets, memory and disk space stay bounded, whatever a client does."""

import contextlib
import struct
import time

import pytest

from harness import Basic, Wire, connection_error, eventually, peak_memory

MIB = 1 << 20
BODY_BYTES = 64 << 10


def disk_usage(broker):
    total = 0
    # The ballast has a fixed size, whatever the queues hold.
    for path in set(broker.data.iterdir()) - {broker.data / "ballast"}:
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def body(number):
    return struct.pack(">I", number) * (BODY_BYTES // 4)


def fill(ch, queue, size):
    """Publishes `size` bytes on a fresh channel, and returns in how many messages."""
    count = size // BODY_BYTES
    for number in range(count):
        ch.send_message("", queue, body(number), delivery_mode=2)
    assert all(ch.confirms(count))
    return count


def test_clients_that_stall_in_the_handshake_are_dropped_after_10_seconds(broker, ch):
    began = time.monotonic()
    silent, half_greeted, greeted, logged_in = wires = [Wire(broker.address) for _ in range(4)]
    half_greeted.write(b"AMQP")
    greeted.start()
    logged_in.start()
    logged_in.log_in()

    silent.read_until_closed()
    assert time.monotonic() - began > 9
    for wire in wires:
        wire.read_until_closed()
        wire.drop()
    eventually(lambda: broker.log.read_text().count("the handshake was not finished in time"), len(wires))
    ch.sync()  # an open connection may be idle for as long as it likes


@pytest.mark.parametrize("no_ack", [True, False], ids=["no-ack", "unlimited prefetch"])
def test_a_consumer_that_stops_reading_holds_up_nobody_and_takes_bounded_memory(broker, connect, ch, no_ack):
    queue, stalled = ch.queue(), connect().channel()
    stalled.consume(queue, no_ack=no_ack)

    count = fill(connect().channel(), queue, 384 * MIB)
    other = ch.queue()
    ch.put(other, "m")
    assert ch.drain(other) == ["m"]
    assert ch.depth(queue) > count // 2
    assert peak_memory(broker) < 160 * MIB

    for number in range(count):
        assert stalled.delivery().body == body(number)
    assert peak_memory(broker) < 160 * MIB


def test_disk_space_comes_back_once_a_backlog_is_consumed(broker, ch):
    queue = ch.queue()
    count = fill(ch, queue, 100 * MIB)
    assert disk_usage(broker) >= 100 * MIB

    ch.qos(100)
    ch.consume(queue)
    for number in range(count):
        message = ch.delivery()
        assert message.body == body(number)
        ch.ack(message)
    # The journal file in use stays, and so may the next. Each takes 16 MiB.
    eventually(lambda: disk_usage(broker) < 40 * MIB)
    eventually(lambda: list(broker.data.glob("segment-*")), [])


def test_a_frame_that_claims_4_gb_is_refused_with_501(broker, connect, ch):
    offender = connect()
    offender.channel()
    before = peak_memory(broker)
    offender.write(struct.pack(">BHI", 1, 1, 0xFFFF_FFFF) + struct.pack(">I", Basic.Publish.INDEX))
    with connection_error(501, None, "frame_too_large"):
        offender.wait_for_close()
    ch.sync()
    assert peak_memory(broker) - before < 16 * MIB
