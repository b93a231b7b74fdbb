"""What crosses the wire between nodes, and what else may arrive at their port."""

import base64
import contextlib
import random
import select
import socket
import socketserver
import struct
import threading

import pytest

from harness import Wire
from harness.cluster import SECRET, lasting_port, wait_for

BODY = "a body that is easy to spot"


class Tap(socketserver.ThreadingTCPServer):
    """Stands at the address by which a node is known, and keeps each direction of each connection."""

    daemon_threads = True

    def __init__(self, node):
        super().__init__(("127.0.0.1", lasting_port()), None)
        self.target, self.streams = ("127.0.0.1", node.cluster_port), []
        node.peer = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, near, _):
        with contextlib.suppress(OSError), socket.create_connection(self.target) as far:
            ways = {near: (far, bytearray()), far: (near, bytearray())}
            self.streams += [stream for _, stream in ways.values()]
            while data := (source := select.select(ways, [], [])[0][0]).recv(1 << 16):
                sink, stream = ways[source]
                stream += data
                sink.sendall(data)


@pytest.fixture
def overhear():
    """Starts a cluster, and passes a client through a follower. Returns all that the nodes sent each other."""
    taps = []

    def overhear(cluster):
        taps.extend(Tap(node) for node in cluster.nodes)
        cluster.introduce()
        cluster.start()
        ch = cluster.followers()[0].channel()
        ch.put(ch.queue(name="q"), BODY, BODY * 50_000)
        assert ch.drain("q") == [BODY, BODY * 50_000]
        return b"".join(bytes(stream) for tap in taps for stream in tap.streams)

    yield overhear
    for tap in taps:
        tap.shutdown()
        tap.server_close()


def tls(pki, name="second", authority="root"):
    files = {"certfile": f"{name}.pem", "keyfile": f"{name}.key", "cacertfile": f"{authority}.pem"}
    return "".join(f"cluster.ssl.{key} = {pki / file}\n" for key, file in files.items())


def test_the_secret_never_crosses_the_wire(plan_cluster, overhear):
    heard, secret = overhear(plan_cluster()), SECRET.encode()
    assert BODY.encode() in heard
    for spelling in (secret, secret.hex().encode(), base64.b64encode(secret).rstrip(b"=")):
        assert spelling not in heard


def test_tls_hides_the_log_and_the_clients_that_are_passed_on(plan_cluster, overhear, pki):
    heard = overhear(plan_cluster(config=tls(pki)))
    assert len(heard) > len(BODY) * 50_000
    assert BODY.encode() not in heard and b"guest" not in heard


def test_a_node_of_another_authority_or_without_tls_is_kept_out(plan_cluster, pki):
    cluster = plan_cluster(config=tls(pki))
    leader, node = cluster.start(), cluster.followers()[0]
    ch = leader.channel()
    ch.queue(name="q")

    def is_seen():
        (member,) = (it for it in leader.api.read("cluster")["members"] if it["address"] == node.peer)
        return member["running"]

    node.kill()
    wait_for(lambda: not is_seen(), "the leader to miss the node")
    for config, cause in [
        (tls(pki, authority="foreign"), "UnknownIssuer"),
        (tls(pki, "stranger"), "UnknownCA"),
        ("", ""),
    ]:
        node.wipe()
        node.config = config
        node.start()
        node.fails_health("not in a cluster yet: waiting for")
        wait_for(lambda cause=cause: node.has_logged(cause), repr(cause))
        assert not is_seen()
        ch.put("q", "m")
    node.wipe()
    node.config = tls(pki)
    cluster.start()


def test_garbage_on_the_cluster_port_harms_nobody(cluster):
    ch = cluster.followers()[0].channel()
    ch.queue(name="q")
    noise = random.Random(1).randbytes
    greeting = b"LEVERETP\x01" + noise(32)

    def framed(*messages):
        return b"".join(struct.pack(">I", len(message)) + message for message in messages)

    kinds = [
        b"",
        b"AMQP\0\0\x09\x01",
        b"GET / HTTP/1.1\r\n\r\n",
        b"\xff\xff\xff\xff",
        noise(4096),
        framed(b""),
        framed(noise(200)),
        framed(greeting)[:20],
        framed(greeting.replace(b"P\x01", b"P\x7f")),
        framed(greeting, noise(32), noise(100)),
    ]
    wires = [(Wire(("127.0.0.1", node.cluster_port)), garbage) for node in cluster.nodes for garbage in kinds]
    for wire, garbage in wires:
        wire.write(garbage)
    ch.put("q", "during")
    for wire, _ in wires:
        with contextlib.closing(wire.socket):
            wire.read_until_closed()
    ch.put("q", "after")
    assert ch.drain("q") == ["during", "after"]
    cluster.settle()
