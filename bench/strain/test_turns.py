"""Loads that would keep the engine from its other clients, or outrun a limit. Each sync takes 2 ms more."""

import json
import threading
import time

import pytest

from rig import together, wait_until
from wire import EXCLUSIVE, NO_WAIT, Client, ack, bind, consume, declare, exchange, publish

READY = "rabbitmq_queue_messages_ready"
DROPPED = 'leveret_messages_dropped_total{reason="maxlen"}'


@pytest.fixture
def client(broker, nodes):
    for node in nodes:
        node.slow_syncs(2)
    return Client(broker.port, confirms=True)


@pytest.mark.parametrize("rule", ["all", "any"])
def test_many_headers_bindings(client, rule):
    bindings = (bind("q", "amq.headers", "", {"x-match": rule, "a": number, "b": -1}) for number in range(50_000))
    client.set_up(declare("q"), *bindings)
    client.flood(publish("amq.headers", "", 16, {"a": 1, "b": -1}), 500)
    assert client.depth("q") == 500


def test_consistent_hash_over_many_queues(client):
    queues = (declare(f"q{number}") + bind(f"q{number}", "ring", "1") for number in range(5000))
    client.set_up(exchange("ring", "x-consistent-hash"), *queues)
    client.flood(publish("ring", "key", 16), 20_000)


def test_one_connection_drains_very_many_queues(broker, client):
    names = [f"q{number}" for number in range(15_000)]
    client.set_up(*map(declare, names))
    for _ in range(10):
        client.put(b"".join(publish("", name, 300) for name in names), len(names))
    consumer = Client(broker.port)
    consumer.send(b"".join(map(consume, names)))
    consumer.take(150_000)


def test_shared_prefetch_over_many_consumers(broker, client):
    names = [f"q{number}" for number in range(10_000)]
    client.set_up(*map(declare, names))
    client.put(b"".join(publish("", name, 1) for name in names * 2), 20_000)
    consumer = Client(broker.port)
    consumer.prefetch(2000, shared=True)
    consumer.send(b"".join(map(consume, names)))
    for _ in range(10):
        last = consumer.take(2000)
        consumer.send(b"".join(map(ack, range(last - 1999, last + 1))))


def test_many_exclusive_queues_go_with_their_owner(broker, client):
    owner = Client(broker.port)
    owner.set_up(*(declare(f"q{it}", flags=EXCLUSIVE | NO_WAIT) + bind(f"q{it}", "amq.fanout") for it in range(10_000)))
    client.put(publish("amq.fanout", "", 8))
    owner.close()
    wait_until(lambda: broker.metric("rabbitmq_queues") == 1)


@pytest.mark.parametrize(
    ("overflow", "count"), [("reject-publish-dlx", 9), ("reject-publish-dlx", 300), ("drop-head", 8)]
)
def test_full_queues_share_a_dead_letter_exchange(broker, client, overflow, count):
    arguments = {"x-max-length": 1, "x-overflow": overflow, "x-dead-letter-exchange": "amq.fanout"}
    for name in (f"q{number}" for number in range(count)):
        client.set_up(declare(name, arguments), bind(name, "amq.fanout"))
        client.put(publish("", name, 1))
    client.put(publish("amq.fanout", "", 100))
    wait_until(lambda: broker.metric("rabbitmq_queue_messages") == count)


def test_expiry_into_a_wide_fan_out(client):
    queues = (declare(f"q{number}") + bind(f"q{number}", "amq.fanout") for number in range(1000))
    client.set_up(declare("wait", {"x-message-ttl": 500, "x-dead-letter-exchange": "amq.fanout"}), *queues)
    client.flood(publish("", "wait", 16), 2000)
    wait_until(lambda: client.depth("q999") == 2000)


def test_fast_publisher_does_not_outrun_a_length_limit(broker, client):
    client.set_up(declare("capped", {"x-max-length": 10_000, "x-lost-and-found": False}))
    for _ in range(5):
        client.flood(publish("", "capped", 1024), 100_000)
        assert client.sent - broker.metric(DROPPED) < 15_000


@pytest.mark.parametrize("way", ["http", "connections"])
def test_publishers_that_come_and_go_do_not_outrun_a_length_limit(broker, client, way):
    names = [f"q{number}" for number in range(100)]
    client.set_up(exchange("x", "fanout"), *(declare(name, {"x-max-length": 10}) + bind(name, "x") for name in names))
    request = {"properties": {}, "routing_key": "", "payload": "x" * 100_000, "payload_encoding": "string"}
    for sent in range(1, 300):
        if way == "http":
            broker.http("/api/exchanges/%2F/x/publish", json.dumps(request).encode())
        else:
            publisher = Client(broker.port, confirms=True)
            publisher.put(publish("x", "", 100_000))
            publisher.close()
        if sent % 50 == 0:
            assert sent - broker.metric(DROPPED) / len(names) < 50


def test_large_headers_count_toward_what_is_over_a_length_limit(broker, client):
    client.set_up(declare("capped", {"x-max-length": 50}))
    for _ in range(5):
        client.flood(publish("", "capped", 100, {"trace": "x" * 100_000}), 2000)
        assert client.sent - broker.metric(DROPPED) < 150


def test_slow_consumers_leave_another_its_share_of_the_reads(broker, client):
    def drain():
        client.flood(publish("", "fast", 1000), 100_000)
        consumer, began = Client(broker.port), time.monotonic()
        consumer.send(consume("fast", auto_ack=True))
        consumer.take(100_000)
        consumer.close()
        return time.monotonic() - began

    names = [f"slow{number}" for number in range(200)]
    client.set_up(declare("fast"), *map(declare, names))
    alone, slow, crowded = drain(), Client(broker.port), []
    for name in names:
        client.flood(publish("", name, 1000), 1000)
    slow.prefetch(1)
    slow.send(*map(consume, names))

    def dawdle():
        while not crowded:
            slow.send(ack(slow.take(200), multiple=True))
            time.sleep(0.05)

    together(lambda work: work(), [dawdle, lambda: crowded.append(drain())])
    print(f" {crowded[0] / alone:.1f} times as long as alone;", end="")


@pytest.mark.parametrize("publishers", [4, 40])
def test_others_go_on_beside_broadcasts_to_very_many_queues(broker, client, publishers):
    names, waits = [f"q{number}" for number in range(20_000)], []
    client.set_up(declare("backlog"))
    client.flood(publish("", "backlog", 10_000), 8000)
    client.set_up(exchange("x", "fanout"), *(declare(name) + bind(name, "x") for name in names))

    def broadcast():
        publisher = Client(broker.port, confirms=True)
        while len(waits) < 5000:
            publisher.put(publish("x", "", 2000))

    def drain():
        consumer = Client(broker.port)
        consumer.prefetch(10)
        consumer.send(consume("backlog"))
        for number in range(5000):
            time.sleep(0.001)
            began = time.monotonic()
            consumer.send(ack(consumer.take()))
            if number % 50 == 0:
                client.put(publish("", "backlog", 100))
            waits.append(time.monotonic() - began)

    together(lambda work: work(), [broadcast] * publishers + [drain])
    print(f" the consumer waited {sum(waits):.1f} s in all, and {max(waits) * 1000:.0f} ms at most;", end="")
    assert broker.metric(READY) > 10 * len(names)


@pytest.mark.parametrize(("size", "count"), [(20_000, 1000), (16_000_000, 1)])
def test_publishers_go_on_while_history_copies_a_fan_out(broker, client, size, count):
    names = [f"q{number}" for number in range(100)]
    client.set_up(declare("other"), exchange("x", "fanout"), *(declare(name) + bind(name, "x") for name in names))
    client.flood(publish("x", "", size), count)
    consumer, is_drained = Client(broker.port), threading.Event()

    def drain():
        consumer.send(*(consume(name, auto_ack=True) for name in names))
        consumer.take(count * len(names))
        is_drained.set()

    def publish_meanwhile():
        while not is_drained.wait(0.02):
            client.put(publish("", "other", 200_000))

    together(lambda work: work(), [drain, publish_meanwhile])
    assert client.sent - count > 10
