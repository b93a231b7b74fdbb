"""Requests to the management API that would each take megabytes, many at once."""

import base64
import json
import socket
import time
from urllib.error import HTTPError

import pytest

from rig import together
from wire import Client, bind, consume, declare

LOGIN = "Host: localhost\r\nAuthorization: Basic " + base64.b64encode(b"guest:guest").decode()


def test_slow_publishers(broker):
    client = Client(broker.port)
    client.set_up(declare("q"))
    message = {"properties": {}, "routing_key": "q", "payload": "x" * 900_000, "payload_encoding": "string"}
    body = json.dumps(message).encode()
    head = f"POST /api/exchanges/%2F/amq.default/publish HTTP/1.1\r\n{LOGIN}\r\nContent-Length: {len(body)}\r\n\r\n"

    def publish(_):
        with socket.create_connection(("127.0.0.1", broker.http_port), 90) as link:
            link.sendall(head.encode())
            for start in range(0, len(body), 100_000):
                link.sendall(body[start : start + 100_000])
                time.sleep(0.1)
            statuses.append(link.recv(12)[-3:])

    statuses = []
    together(publish, range(300))
    # In a cluster the burst can raise the memory alarm for a moment, and a publish is then refused.
    assert {b"200"} <= set(statuses) <= {b"200", b"503"}
    print(f"{statuses.count(b'503')} refused;", end="")
    assert client.depth("q") == statuses.count(b"200")


def test_long_lists_of_bindings(broker):
    Client(broker.port).set_up(declare("q"), *(bind("q", "amq.direct", f"key.{n}") for n in range(120_000)))

    def read(_):
        assert broker.http("/api/bindings").count(b'"source":"amq.direct"') == 120_000

    together(read, range(6))


def test_queue_with_very_many_consumers(broker):
    client = Client(broker.port)
    client.set_up(declare("q"), *(consume("q", tag=f"c{n}") for n in range(100_000)))

    def read(_):
        assert broker.http("/api/queues/%2F/q").count(b'"consumer_tag"') == 100_000

    together(read, range(6))


def test_a_policy_for_each_tenant(broker):
    rule = {"vhost": "/", "definition": {"max-length": 1000}, "apply-to": "queues"}
    policies = [rule | {"name": f"p{n}", "pattern": f"^tenant{n}\\."} for n in range(1500)]
    broker.http("/api/definitions", json.dumps({"policies": policies}).encode())
    Client(broker.port).set_up(*(declare(f"tenant{n % 1500}.q{n}") for n in range(12_000)))
    assert json.loads(broker.http("/api/queues/%2F/tenant7.q1507"))["policy"] == "p7"


def leave_unread(broker, path):
    """Asks for a list on more connections than are served at once, and reads none for a while."""
    links = [socket.create_connection(("127.0.0.1", broker.http_port)) for _ in range(80)]
    for link in links:
        link.sendall(f"GET {path} HTTP/1.1\r\n{LOGIN}\r\n\r\n".encode())
    time.sleep(4)
    for link in links:
        link.close()


def test_unread_lists_of_huge_arguments(broker):
    Client(broker.port).set_up(*(declare(f"q{n}", {"a": "\1" * 100_000}) for n in range(180)))
    leave_unread(broker, "/api/queues?sort=arguments")
    assert len(json.loads(broker.http("/api/queues?columns=name&name=q"))) == 180


def test_unread_lists_of_definitions(broker):
    grant = {"vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}
    users = [{"name": f"u{n}", "password_hash": "", "limits": {"max-channels": 9}} for n in range(15_000)]
    permissions = [grant | {"user": user["name"]} for user in users]
    broker.http("/api/definitions", json.dumps({"users": users, "permissions": permissions}).encode())
    for number in range(8):
        parameter = {"name": f"g{number}", "value": ["x" * 1000] * 500}
        broker.http("/api/definitions", json.dumps({"global_parameters": [parameter]}).encode())
    Client(broker.port).set_up(declare("q"), *(bind("q", "amq.direct", f"key.{n}") for n in range(30_000)))
    for path in ["users", "permissions", "user-limits", "global-parameters", "queues/%2F/q/bindings"]:
        leave_unread(broker, f"/api/{path}")
    assert len(json.loads(broker.http("/api/user-limits"))) == 15_000


def test_descriptions_without_end(broker):
    with pytest.raises(HTTPError) as refusal:
        for number in range(300):
            vhost = {"name": f"v{number}", "description": "x" * 1_000_000}
            broker.http("/api/definitions", json.dumps({"vhosts": [vhost]}).encode())
    assert b"no memory for" in refusal.value.read()
