"""What crosses the wire between nodes, and what else may arrive at their port."""

import base64
import contextlib
import random
import select
import socket
import socketserver
import ssl
import struct
import threading

import pytest

from harness import TIMEOUT, Wire
from harness.cluster import SECRET, lasting_port, wait_for
from harness.management import PASSWORD

BODY = "a body that is easy to spot"
QUEUE = "a queue that is easy to spot"
NOT_ENCRYPTED = "if it is a Leveret whose links are not encrypted, stop all nodes and upgrade them together"


def framed(*messages):
    return b"".join(struct.pack(">I", len(message)) + message for message in messages)


def greeting(version):
    return b"LEVERETP" + bytes([version]) + bytes(32)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", lasting_port()), None)
        self.peer = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Tap(Server):
    """Stands at the address by which a node is known, and keeps each direction of each connection."""

    def __init__(self, node):
        self.target, self.streams, self.spoils = ("127.0.0.1", node.cluster_port), [], False
        super().__init__()
        node.peer = self.peer

    def finish_request(self, near, _):
        with contextlib.suppress(OSError), socket.create_connection(self.target) as far:
            self.carry(near, far)

    def carry(self, near, far):
        ways = {near: (far, bytearray()), far: (near, bytearray())}
        self.streams += [stream for _, stream in ways.values()]
        while data := bytearray((source := select.select(ways, [], [])[0][0]).recv(1 << 16)):
            sink, stream = ways[source]
            stream += data
            # Only a body is so long.
            if self.spoils and source is near and len(data) > 4000:
                self.spoils = False
                data[3000] ^= 1
            sink.sendall(data)


class Interceptor(Tap):
    """Has a TLS session with each side, under a certificate that both trust."""

    def __init__(self, node, pki):
        self.contexts = [ssl.SSLContext(side) for side in (ssl.PROTOCOL_TLS_SERVER, ssl.PROTOCOL_TLS_CLIENT)]
        for context in self.contexts:
            context.load_cert_chain(pki / "second.pem", pki / "second.key")
            context.load_verify_locations(pki / "root.pem")
        super().__init__(node)

    def carry(self, near, far):
        server, client = self.contexts
        with server.wrap_socket(near, True) as near, client.wrap_socket(far, server_hostname="127.0.0.1") as far:
            far.sendall(near.recv(1 << 16))
            near.sendall(answer := far.recv(1 << 16))
            self.streams.append(answer)


class UnencryptedNode(Server):
    """Does what Leveret did before its links were encrypted: hangs up on a first message that is too long."""

    def finish_request(self, near, _):
        near.recv(1 << 16)


@pytest.fixture
def tap():
    """Puts a tap before each node of a cluster that has not started."""
    with contextlib.ExitStack() as stack:

        def tap(cluster, kind=Tap):
            taps = {node: stack.enter_context(kind(node)) for node in cluster.nodes}
            cluster.introduce()
            return taps

        yield tap


def tls(pki, name="second", authority="root"):
    files = {"certfile": f"{name}.pem", "keyfile": f"{name}.key", "cacertfile": f"{authority}.pem"}
    return "".join(f"cluster.ssl.{key} = {pki / file}\n" for key, file in files.items())


@pytest.mark.parametrize("has_certificates", [False, True])
def test_no_secret_password_name_or_body_crosses_the_wire(plan_cluster, tap, pki, has_certificates):
    cluster = plan_cluster(config=tls(pki) if has_certificates else "")
    taps = tap(cluster)
    cluster.start()
    follower, wiped = cluster.followers()
    # HTTP and AMQP that are passed on, the log, and a snapshot.
    login = follower.api.user("/")
    ch = follower.channel(**login)
    ch.put(ch.queue(name=QUEUE), BODY, BODY * 50_000)
    wiped.wipe()
    cluster.start()
    assert ch.drain(QUEUE) == [BODY, BODY * 50_000]

    heard = b"".join(bytes(stream) for tap in taps.values() for stream in tap.streams)
    assert len(heard) > 5 * len(BODY) * 50_000
    for text in (SECRET, PASSWORD, login["user"], "guest:guest", QUEUE, BODY, "LEVERET", "/api/", follower.peer):
        for spelling in (text.encode(), text.encode().hex().encode(), base64.b64encode(text.encode()).rstrip(b"=")):
            assert spelling not in heard


def test_a_changed_bit_in_the_log_ends_the_link_and_is_not_stored(plan_cluster, tap):
    cluster = plan_cluster()
    taps = tap(cluster)
    leader, follower = cluster.start(), cluster.followers()[0]
    ch = leader.channel()
    taps[follower].spoils = True
    ch.put(ch.queue(name="q"), BODY * 1000)
    wait_for(lambda: follower.has_logged("cannot decrypt peer's message"), "the link to end")
    wait_for(lambda: cluster.members()[follower.peer]["lag"] == 0, "it to catch up")
    leader.ctl("hand_over", follower.peer)
    assert follower.channel().drain("q") == [BODY * 1000]


def test_a_changed_bit_from_a_client_that_is_passed_on_ends_its_connection(plan_cluster, tap):
    cluster = plan_cluster()
    taps = tap(cluster)
    leader, ch = cluster.start(), cluster.followers()[0].channel()
    ch.queue(name="q")
    taps[leader].spoils = True
    ch.send_message("", "q", BODY * 1000)
    ch.client.read_until_closed()
    wait_for(lambda: leader.has_logged("cannot decrypt peer's message"), "the cause")
    assert leader.channel().drain("q") == []


def test_a_proof_is_of_no_use_to_whoever_ends_tls_between_two_nodes(plan_cluster, tap, pki):
    cluster = plan_cluster(config=tls(pki))
    taps = tap(cluster, lambda node: Interceptor(node, pki))
    for node in cluster.nodes:
        node.start()
    for node in cluster.nodes:
        node.fails_health("different cluster secrets, or something between them ends TLS")
    # A stranger is told nothing that depends on the secret.
    assert len({answer for tap in taps.values() for answer in tap.streams}) == 1


def test_a_node_whose_links_are_not_encrypted_is_named_whichever_side_connects(plan_cluster):
    node = plan_cluster().nodes[0]
    with UnencryptedNode() as old:
        node.peers = [node.peer, old.peer]
        node.start()
        phrase = f"waiting for {old.peer}: it hung up on the TLS handshake; {NOT_ENCRYPTED}"
        wait_for(lambda: node.has_logged(phrase), "the cause")
    with contextlib.closing((wire := Wire(("127.0.0.1", node.cluster_port))).socket):
        wire.write(framed(greeting(1)))
        wait_for(lambda: node.has_logged(f"it does not speak TLS; {NOT_ENCRYPTED}"), "the cause")


def test_a_node_of_the_first_protocol_with_certificates_is_told_the_cause(plan_cluster, pki):
    node = plan_cluster(config=tls(pki)).nodes[0]
    node.start()
    context = ssl.create_default_context(cafile=pki / "root.pem")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.load_cert_chain(pki / "second.pem", pki / "second.key")
    plain = socket.create_connection(("127.0.0.1", node.cluster_port), TIMEOUT)
    with context.wrap_socket(plain, server_hostname="127.0.0.1") as link:
        link.sendall(framed(greeting(1)))
        assert b"speak versions 1 and 2 of the cluster's protocol" in link.recv(256)


def test_a_node_of_another_authority_or_without_certificates_is_kept_out(plan_cluster, pki):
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
        ("", "cluster.ssl must be set on all nodes or on none"),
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
    kinds = [
        b"",
        b"AMQP\0\0\x09\x01",
        b"GET / HTTP/1.1\r\n\r\n",
        b"\xff\xff\xff\xff",
        noise(4096),
        framed(b""),
        framed(noise(200)),
        framed(greeting(2))[:20],
        framed(greeting(2), noise(32), noise(100)),
        b"\x16\x03\x01\x00\xc8" + noise(200),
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
