"""Requests to the management API that would each take megabytes, many at once."""

import base64
import contextlib
import json
import socket
import time
from functools import partial
from urllib.error import HTTPError
from urllib.parse import quote

import pytest

from rig import LARGEST, together, with_queues
from wire import Client, ack, bind, consume, declare, nack, publish

LOGIN = "Host: localhost\r\nAuthorization: Basic " + base64.b64encode(b"guest:guest").decode()


def test_slow_publishers(broker):
    client = Client(broker.port)
    client.set_up(declare("q"))
    message = {"properties": {}, "routing_key": "q", "payload": "x" * 900_000, "payload_encoding": "string"}
    body = json.dumps(message).encode()
    head = f"POST /api/exchanges/%2F/amq.default/publish HTTP/1.1\r\n{LOGIN}\r\nContent-Length: {len(body)}\r\n\r\n"

    def post_slowly(_):
        with socket.create_connection(("127.0.0.1", broker.http_port), 90) as link:
            link.sendall(head.encode())
            for start in range(0, len(body), 100_000):
                link.sendall(body[start : start + 100_000])
                time.sleep(0.1)
            statuses.append(link.recv(12)[-3:])

    statuses = []
    together(post_slowly, range(300))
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


def test_moves_of_large_messages_at_once(broker):
    client, names = with_queues(broker, 30)
    client.set_up(declare("to"))
    for name in names:
        client.flood(publish("", name, 12_000_000), 2)
    together(lambda name: broker.http(f"/api/queues/%2F/{name}/move", b'{"all": true, "to_queue": "to"}'), names)
    assert client.depth("to") == 60


def test_users_without_end(broker):
    def add(numbers):
        users = [{"name": f"u{it}", "password_hash": "", "tags": []} for it in numbers]
        own = {it: rf"^tenant{it}\.[\w.-]{{1,128}}$" for it in numbers}
        grants = [{"user": f"u{it}", "vhost": "/", "configure": "", "write": ".*", "read": own[it]} for it in numbers]
        broker.http("/api/definitions", json.dumps({"users": users, "permissions": grants}).encode())

    with pytest.raises(HTTPError) as refusal:
        for first in range(0, 20_000, 20):
            add(range(first, first + 20))
    assert b"no memory for" in refusal.value.read()


def test_large_requests_over_http(broker):
    with_queues(broker, 1)
    payload = base64.b64encode(bytes(LARGEST)).decode()
    message = json.dumps({"routing_key": "q0", "properties": {}, "payload": payload, "payload_encoding": "base64"})
    together(lambda body: broker.http("/api/exchanges/%2F/amq.default/publish", body), [message.encode()] * 8)
    request = json.dumps({"count": 100, "ackmode": "ack_requeue_true", "encoding": "base64"}).encode()
    together(lambda body: broker.http("/api/queues/%2F/q0/get", body), [request] * 4)
    together(broker.http, ["/api/queues/%2F/q0/messages"] * 4)


def test_many_filters_parse_large_bodies_at_once(broker):
    client, _ = with_queues(broker, 1)
    client.flood(publish("", "q0", b'{"a": [' + b"0," * 7_000_000 + b'0], "id": 7}'), 2)
    path = "/api/queues/%2F/q0/messages?truncate=0&filter=" + quote('{"json": {"/id": 7}}')
    together(broker.http, [path] * 24)


def test_headers_that_swell_as_json(broker):
    client, _ = with_queues(broker, 1)
    client.flood(publish("", "q0", 1, {"a": [None] * 120_000}), 300)
    request = json.dumps({"count": 300, "ackmode": "ack_requeue_true", "encoding": "auto"}).encode()
    for reply in broker.http("/api/queues/%2F/q0/messages?limit=300"), broker.http("/api/queues/%2F/q0/get", request):
        assert len(reply) < 20_000_000


def test_arguments_that_swell_as_json(broker):
    with_queues(broker, 200, {"a": [None] * 100_000})
    assert len(broker.http("/api/definitions")) > 200_000_000
    together(broker.http, ["/api/queues?columns=name"] * 20)


def test_long_keys_are_stuck_in_many_queues(broker):
    arguments = {"x-order-by": "k", "x-delayed-retry-type": "all", "x-delayed-retry-min": 60_000}
    client, names = with_queues(broker, 20, arguments, "amq.fanout")
    for key in [*range(300)] * 2:
        client.put(publish("amq.fanout", "", 10, {"k": f"{key}-" + "k" * 100_000}))
    consumer = Client(broker.port, timeout=2)
    consumer.send(*map(consume, names))
    with contextlib.suppress(TimeoutError):
        while True:
            consumer.send(nack(consumer.take(), True))

    def list_stuck(name):
        keys = [it["key"] for it in json.loads(broker.http(f"/api/queues/%2F/{name}/stuck-keys"))["items"]]
        assert len(keys) > 100
        assert {len(key) for key in keys} == {255}

    together(list_stuck, names)


def test_largest_messages_in_every_stage_beside_the_largest_topology(broker):
    retries = {"x-history": "bodies", "x-delayed-retry-type": "all", "x-delayed-retry-min": 100, "x-delivery-limit": 1}
    client, names = with_queues(broker, 21_000)
    client.set_up(declare("s", {"x-queue-type": "stream", "x-max-length-bytes": 300_000_000}), declare("r", retries))
    for _ in range(8):
        client.put(b"".join(publish("", name, 300) for name in names), len(names))
    large, end = publish("", "s", LARGEST, {"CC": ["r"], "x-message-id": "big"}), time.monotonic() + 30
    posted = {"routing_key": "r", "payload": "y" * LARGEST, "payload_encoding": "string", "properties": {}}

    def repeat(work, pause):
        while time.monotonic() < end:
            work()
            time.sleep(pause)

    def publish_large():
        publisher = Client(broker.port, confirms=True)
        repeat(lambda: publisher.put(large), 2)

    def answer(queue, reply):
        consumer = Client(broker.port, timeout=10)
        consumer.prefetch(5)
        consumer.send(consume(queue))
        with contextlib.suppress(TimeoutError):
            repeat(lambda: consumer.send(reply(consumer.take())), 0.2)

    def post():
        try:
            broker.http("/api/exchanges/%2F/amq.default/publish", json.dumps(posted).encode())
        except HTTPError as refusal:
            assert b"blocked" in refusal.read()

    paths = ["messages/%2F?message_id=big", "lost/%2F", "queues?sort=messages", "definitions"]
    lists = [partial(repeat, partial(broker.http, f"/api/{path}"), 0.5) for path in paths]
    consumers = [partial(answer, "r", lambda tag: nack(tag, True))] + [partial(answer, "s", ack)] * 10
    together(lambda work: work(), [publish_large] * 5 + consumers + lists + [partial(repeat, post, 0.5)])
    assert json.loads(broker.http("/api/lost/%2F?truncate=1"))["items"]
