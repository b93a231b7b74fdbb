"""Clients of a follower, which passes them to the leader."""

import http.client
import json
import socket
import ssl
import subprocess

import pika
import pytest

from harness import TIMEOUT, connection_error, eventually
from harness.cluster import lasting_port
from harness.management import PASSWORD, pick


@pytest.fixture
def outside():
    """An address of this machine that is not loopback's. Clients send from it, to loopback."""
    listed = subprocess.run(["hostname", "-I"], capture_output=True, text=True).stdout.split()
    return next((it for it in listed if "." in it), None) or pytest.skip("this machine has only loopback")


def http_get(node, source, path, authorization):
    link = http.client.HTTPConnection("127.0.0.1", node.http_port, timeout=TIMEOUT, source_address=(source, 0))
    try:
        link.request("GET", path, headers={"Authorization": authorization})
        return link.getresponse().status
    finally:
        link.close()


def test_every_node_serves_amqp_and_http(cluster):
    for number, node in enumerate(cluster.nodes):
        ch = node.channel()
        ch.put(ch.queue(name="q"), str(number))
        assert node.api.read("queues", "/", "q")["messages"] == number + 1
        assert node.health().status_code == 200
        assert "<html" in node.api.http.get(node.url, timeout=TIMEOUT).text
    assert cluster.followers()[0].channel().drain("q") == ["0", "1", "2"]


def test_a_client_keeps_its_address_and_leaves_with_its_follower(cluster):
    leader, follower = cluster.leader(), cluster.followers()[0]
    client = follower.connect(source="127.0.0.7")
    [listed] = leader.api.read("connections")
    assert (listed["peer_host"], listed["peer_port"]) == client.socket.getsockname()
    assert (listed["host"], listed["port"]) == follower.address

    private = client.channel().queue(exclusive=True, durable=False)
    follower.kill()
    eventually(lambda: leader.api.read("connections"), [])
    assert not leader.channel().exists(private)


def test_a_remote_client_does_not_become_local_by_being_passed_on(cluster, outside):
    follower = cluster.followers()[0]
    with connection_error(403, ...):
        follower.connect(source=outside)
    follower.connect(source=outside, **follower.api.user("/")).close()

    token = json.loads((follower.data / "ctl.token").read_text())["token"]
    for authorization in ("Basic Z3Vlc3Q6Z3Vlc3Q=", f"Bearer {token}"):
        assert http_get(follower, "127.0.0.1", "/api/users", authorization) == 200
        assert http_get(follower, outside, "/api/users", authorization) == 401


def test_ctl_needs_no_password_on_a_follower(cluster):
    follower = cluster.followers()[0]
    follower.ctl("delete_user", "guest")
    follower.ctl("add_user", "ann", PASSWORD)
    assert follower.ctl("-s", "list_users").split() == ["ann", "[]"]
    assert http_get(follower, "127.0.0.1", "/api/users", "Bearer not-the-token") == 401


def test_a_certificate_that_a_follower_verified_logs_in(plan_cluster, pki):
    cluster, ports = plan_cluster(), {}
    for node in cluster.nodes:
        ports[node] = lasting_port()
        node.config = f"""
            listeners.ssl.default = 127.0.0.1:{ports[node]}
            ssl_options.certfile = {pki}/second.pem
            ssl_options.keyfile = {pki}/second.key
            ssl_options.cacertfile = {pki}/root.pem
            ssl_options.verify = verify_peer
            ssl_options.fail_if_no_peer_cert = false
            auth_mechanisms.1 = EXTERNAL
        """
    leader, user = cluster.start(), "CN=张三,O=Shop"
    leader.api.write("users", user, json={"password_hash": "", "tags": ""})
    leader.api.permit("/", user)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(pki / "root.pem")
    login, secured = pika.credentials.ExternalCredentials(), pika.SSLOptions(context, "127.0.0.1")
    target = pika.ConnectionParameters("127.0.0.1", ports[cluster.followers()[0]], "/", login, ssl_options=secured)
    with pytest.raises(pika.exceptions.AuthenticationError):
        pika.BlockingConnection(target)
    context.load_cert_chain(pki / "client.pem", pki / "client.key")
    with pika.BlockingConnection(target):
        [listed] = leader.api.read("connections")
    assert pick(listed, "user", "ssl", "peer_cert_issuer") == {"user": user, "ssl": True, "peer_cert_issuer": "CN=root"}


def test_what_a_blocked_client_sent_before_it_hung_up_is_published(cluster):
    leader, (follower, low) = cluster.leader(), cluster.followers()
    ch = follower.connect().channel(confirm=False)
    ch.queue(name="q")
    low.kill()
    low.config = "disk_free_limit.absolute = 1000TB"
    low.start()
    eventually(lambda: leader.health().status_code, 503)
    # Frozen, the leader finds the messages and the end of TLS in one read.
    leader.freeze()
    for number in range(3):
        ch.send_message("", "q", str(number))
    ch.client.socket.shutdown(socket.SHUT_WR)
    follower.api.http.get(f"{follower.url}/metrics", timeout=TIMEOUT)
    leader.resume()
    eventually(lambda: [it["state"] for it in leader.api.read("connections")], ["blocked"])
    low.kill()
    assert leader.channel().drain("q", at_least=3) == ["0", "1", "2"]
