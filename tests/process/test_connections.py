"""The two ends of a connection: its handshake, and what a client gets after it has closed in good order."""

import time

from harness import Connection, eventually, frame
from harness.client import HEARTBEAT, Message


def test_a_heartbeat_after_the_close_costs_no_delivery(connect, ch, api):
    queue, client = ch.queue(), connect()
    client.channel().consume(queue, no_ack=True)
    ch.put(queue, *[bytes(1024)] * 1000)
    eventually(lambda: ch.depth(queue), 0)
    client.send(Connection.Close(200, "bye", 0, 0))
    eventually(lambda: len(api.read("connections")), 1)
    time.sleep(0.2)  # for close-ok to reach the kernel, of which no client is told
    client.write(frame(HEARTBEAT, 0, b""))
    while not client.inboxes[0]:
        assert client.pump()
    assert sum(isinstance(event, Message) for event in client.inboxes[1]) == 1000
    assert client.read_until_closed() == b""
    client.drop()


def test_a_broker_with_no_channel_limit_takes_a_client_with_none(configure, connect):
    configure("channel_max = 0\n")
    assert connect(channel_max=0).channel(number=65535).sync()
