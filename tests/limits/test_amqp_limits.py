"""The limits that an AMQP client meets."""

import resource
import struct

import pytest

from harness import (
    Basic,
    Channel,
    Connection,
    Queue,
    Wire,
    channel_error,
    connection_error,
    content_header,
    encode_properties,
    eventually,
    frame,
    method_payload,
)
from harness.client import BODY, HEADER, METHOD

pytestmark = pytest.mark.usefixtures("capped")
KIB, MIB = 1 << 10, 1 << 20


def head_frames(channel, queue, body_bytes, properties=b"\0\0", exchange=""):
    publish = method_payload(Basic.Publish(exchange=exchange, routing_key=queue))
    return frame(METHOD, channel, publish) + frame(HEADER, channel, content_header(body_bytes, properties))


def nested(depth):
    """Properties whose headers are tables within tables, this many in all."""
    levels = (struct.pack(">I", 6 * inner) + b"\0F" for inner in range(depth - 1, 0, -1))
    return b"\x20\0" + b"".join(levels) + bytes(4)


def test_body(ch):
    queue, body = ch.queue(), bytes(range(256)) * (16 * MIB // 256)
    ch.put(queue, body)
    ch.client.write(head_frames(ch.number, queue, 1 << 60))
    with channel_error(406, Basic.Publish, "larger than"):
        ch.sync()
    assert ch.client.channel().take(queue).body == body


def test_channels_each_with_the_largest_body_begun(connect):
    client = connect()
    queue = client.channel().queue()
    channels = [client.channel(confirm=False) for _ in range(2046)]
    for channel in channels:
        client.write(head_frames(channel.number, queue, 16 * MIB) + frame(BODY, channel.number, b"begun"))
    client.send(Channel.Open(), 65535)
    with connection_error(530, ...):
        client.wait_for_close()


def test_unfinished_bodies(connect):
    client, piece = connect(), bytes(64 * KIB)
    first = client.channel()
    queue = first.queue()

    def send_all_but_the_end(count):
        for channel in [client.channel() for _ in range(count)]:
            client.write(head_frames(channel.number, queue, 16 * MIB) + frame(BODY, channel.number, piece) * 255)
        first.sync()

    send_all_but_the_end(7)
    with connection_error(506, ..., "unfinished messages"):
        send_all_but_the_end(60)


def test_a_frame_full_of_copies_for_many_queues(ch):
    exchange = ch.exchange("topic")
    queues = [ch.queue(durable=False) for _ in range(2500)]
    for queue in queues:
        ch.bind(queue, exchange, "#")
    assert ch.publish(exchange, "key", headers={"CC": [""] * 25_000}).acked
    assert ch.depth(queues[-1]) == 1


def test_properties(ch):
    queue = ch.queue()
    room = 128 * KIB - 8 - len(content_header(0, encode_properties(headers={"filler": ""})))
    ch.put(queue, "fits", headers={"filler": "x" * room})
    assert len(ch.take(queue).headers["filler"]) == room
    with connection_error(501, ..., "frame_too_large"):
        ch.put(queue, "does not", headers={"filler": "x" * 2 * room})


def test_frame_before_tuning(broker, connect):
    connect(filler="x" * 7900).channel()
    wire = Wire(broker.address)
    wire.start()
    wire.write(struct.pack(">BHII", METHOD, 0, 64 * KIB, Connection.StartOk.INDEX))
    assert wire.read_until_closed() == b""
    eventually(lambda: "frame_too_large" in broker.log.read_text())
    wire.drop()


@pytest.mark.parametrize("too_deep", [65, 20_000])
def test_nesting(ch, api, too_deep):
    queue, dead = ch.dead_lettering_queue()
    ch.client.write(head_frames(ch.number, queue, 0, nested(64)))
    assert ch.confirms(1) == [True]
    assert ch.reject_next(queue).raw_properties == nested(64)
    eventually(lambda: ch.depth(dead), 1)
    assert api.read("queues", "/", dead, "messages")["items"]
    assert "x-death" in ch.take(dead).headers
    ch.client.write(head_frames(ch.number, queue, 0, nested(too_deep)))
    with connection_error(501, ..., "nested more than 64"):
        ch.sync()


def test_priorities(ch):
    queue = ch.queue({"x-max-priority": 255})
    for priority in range(256):
        ch.send_message("", queue, str(priority), priority=priority)
    assert all(ch.confirms(256))
    assert ch.drain(queue) == [str(priority) for priority in reversed(range(256))]
    with channel_error(406, Queue.Declare, "x-max-priority"):
        ch.queue({"x-max-priority": 1 << 40})


def test_delay_and_cancel(ch, api):
    exchange = ch.exchange("x-delayed-message", {"x-delayed-type": "fanout"})
    queue, count = ch.bound_queue(exchange), 2 * 16_384
    properties = encode_properties(message_id="id", headers={"x-delay": (1 << 63) - 1})
    ch.client.write(head_frames(ch.number, "", 0, properties, exchange) * count)
    while ch.next(Basic.Ack).delivery_tag < count:
        pass
    assert api.read("delayed", "/", exchange)["items"][0]["due_at"].startswith("9999-12-")
    assert ch.publish(exchange, "", headers={"x-delay-cancel": "id"}).acked
    assert api.read("delayed", "/", exchange)["items"] == []
    assert ch.depth(queue) == 0


@pytest.mark.parametrize(("sent", "is_within"), [(3, True), (100, False)])
def test_unread_direct_replies(connect, ch, held, sent, is_within):
    queue, requester = ch.queue(), connect().channel()
    requester.consume("amq.rabbitmq.reply-to", no_ack=True)
    requester.put(queue, "request", reply_to="amq.rabbitmq.reply-to")
    address = ch.take(queue).properties["reply_to"]
    for _ in range(sent):
        assert ch.publish("", address, bytes(MIB)).acked
    requester.sync()
    dropped = sum(total for (_, reason), (_, total) in held.summary().items() if reason == "undelivered")
    assert (dropped == 0) == is_within
    assert len(requester.inbox) + dropped == sent


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can set another process's limit")
@pytest.mark.parametrize("port", ["amqp_port", "http_port"])
def test_connections(broker, ch, port):
    queue = ch.queue()
    resource.prlimit(broker.process.pid, resource.RLIMIT_NOFILE, (150, 150))
    wires = [Wire(("127.0.0.1", getattr(broker, port))) for _ in range(300)]
    eventually(lambda: "Too many open files" in broker.log.read_text())
    # Enough to need new journal and segment files, for which the connections must have left room.
    ch.put(queue, *[bytes(MIB)] * 60)
    assert len(ch.drain(queue)) == 60
    for wire in wires:
        wire.write(b"GET /health HTTP/1.0\r\n\r\n")
        assert wire.read(4) == (b"AMQP" if port == "amqp_port" else b"HTTP")
        wire.drop()


@pytest.mark.slow
def test_unacknowledged_deliveries(connect, api):
    channel, count = connect().channel(confirm=False), 1_000_000
    queue = channel.queue()
    for _ in range(11):
        channel.client.write(head_frames(channel.number, queue, 0) * (count // 10))
    channel.sync()
    channel.consume(queue, "c")
    deliver = method_payload(Basic.Deliver("c", 1, False, "", queue))
    delivery_bytes = len(frame(METHOD, 1, deliver) + frame(HEADER, 1, content_header(0)))
    channel.client.read(count * delivery_bytes)
    assert channel.unread() == []
    assert channel.depth(queue) == count // 10
    with channel_error(406, Basic.Get, "1000000 unacknowledged"):
        channel.get(queue, no_ack=False)
    other = connect().channel()
    eventually(lambda: other.depth(queue), count + count // 10)
