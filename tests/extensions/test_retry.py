"""Retry with back-off, and delivery limits."""

import time

import pytest

from harness import QUORUM, Basic, Queue, channel_error, deaths, eventually
from harness.management import pick

HOUR = 3_600_000
every_type = pytest.mark.parametrize("kind", [{}, QUORUM], ids=["classic", "quorum"])


def retry(which="all", **numbers):
    return {f"x-delayed-retry-{name}": value for name, value in {"type": which, **numbers}.items()}


def retrying(api, queue):
    return api.read("queues", "/", queue)["messages_retrying"]


@every_type
def test_the_type_says_which_requeues_wait(connect, ch, api, kind):
    client = connect()
    ways = [
        ("failed", lambda ch, message: (ch.reject(message, True), ch.sync())),
        ("failed", lambda ch, message: ch.close()),
        ("returned", lambda ch, message: (ch.nack(message, True), ch.sync())),
        ("returned", lambda ch, message: ch.call(Basic.Recover(requeue=True))),
    ]
    for which in ["all", "failed", "returned", "disabled"]:
        for way, give_back in ways:
            queue, worker = ch.queue(kind | retry(which, min=HOUR)), client.channel()
            ch.put(queue, "job")
            give_back(worker, worker.get(queue, no_ack=False))
            waits = which in ("all", way)
            assert (retrying(api, queue), ch.depth(queue)) == (waits, not waits), (which, way)


def test_a_consumer_timeout_counts_as_returned(ch, api):
    queue = ch.queue(retry("returned", min=HOUR) | {"x-consumer-timeout": 50})
    ch.put(queue, "job")
    ch.get(queue, no_ack=False)
    eventually(lambda: retrying(api, queue), 1)


@every_type
@pytest.mark.parametrize(
    ("numbers", "waits"), [({"min": 30, "max": 70}, [30, 60, 70]), ({"min": 10, "multiplier": 3.0}, [10, 30, 90])]
)
def test_waits_grow_until_the_delivery_limit(ch, kind, numbers, waits):
    queue, dead = ch.dead_lettering_queue(kind | retry(**numbers) | {"x-delivery-limit": 3})
    ch.consume(queue)
    ch.put(queue, "job")
    message = ch.delivery()
    for count, wait in enumerate(waits, 1):
        start = time.monotonic()
        ch.nack(message, requeue=True)
        message = ch.delivery()
        assert time.monotonic() - start >= wait / 1000
        assert (message.redelivered, message.headers["x-delivery-count"]) == (True, count)
    ch.nack(message, requeue=True)
    assert deaths(ch.take(dead)) == [(queue, "delivery_limit", 1)]


@pytest.mark.parametrize(
    ("arguments", "deliveries", "count"),
    [({}, 25, None), (QUORUM, 21, 20), (QUORUM | {"x-delivery-limit": -1}, 25, 24), ({"x-delivery-limit": 1}, 2, 1)],
)
def test_delivery_limits_and_their_defaults(ch, arguments, deliveries, count):
    queue, messages = ch.queue(arguments), []
    ch.put(queue, "job")
    while len(messages) < 25 and (message := ch.get(queue, no_ack=False)):
        messages.append(message)
        ch.nack(message, requeue=True)
    assert (len(messages), messages[-1].headers.get("x-delivery-count")) == (deliveries, count)


def test_looking_over_http_neither_counts_nor_waits(ch, api):
    queue = ch.queue(retry(min=HOUR) | {"x-delivery-limit": 0})
    ch.put(queue, "job")
    for mode in ["ack_requeue_true", "reject_requeue_true"]:
        assert len(api.post("queues", "/", queue, "get", json={"count": 1, "ackmode": mode, "encoding": "auto"}).json())
    assert len(api.read("queues", "/", queue, "messages")["items"]) == 1
    assert ch.get(queue).headers == {}


def test_a_waiting_message_holds_up_no_other_and_is_counted_everywhere(ch, api, ctl):
    queue = ch.queue(retry(min=HOUR))
    ch.put(queue, "bad", "good", "next")
    ch.qos(1)
    ch.consume(queue)
    ch.nack(ch.delivery(), requeue=True)
    assert ch.delivery().text == "good"
    counts = {"messages": 3, "messages_ready": 1, "messages_unacknowledged": 1, "messages_retrying": 1}
    for figures in [api.read("queues", "/", queue), api.read("overview")["queue_totals"], api.read("vhosts", "/")]:
        assert pick(figures, *counts) == counts
    assert ctl("list_queues", "-s", *counts) == "3\t1\t1\t1\n"
    assert "deleted with 2 ready" in ctl("delete_queue", queue)


def test_purge_and_delete_count_waiting_messages(ch):
    queue = ch.queue(retry(min=HOUR))
    for method in [Queue.Purge, Queue.Delete]:
        ch.put(queue, "a", "b")
        ch.reject_next(queue, requeue=True)
        assert ch.call(method(queue=queue)).message_count == 2


@every_type
def test_counts_and_waits_survive_kill_9(ch, api, connect, crash_and_restart, kind):
    queue = ch.queue(kind | retry(min=1, max=HOUR, multiplier=HOUR))
    ch.put(queue, "long")
    ch.reject_next(queue, requeue=True)
    ch.reject_next(queue, requeue=True)
    ch.put(queue, "short")
    ch.reject_next(queue, requeue=True)
    ch.close()
    crash_and_restart()
    message = connect().channel().take(queue)
    assert (message.text, message.headers["x-delivery-count"], retrying(api, queue)) == ("short", 1, 1)


def test_a_policy_sets_what_the_queue_does_not(ch, api):
    policy = {"delayed-retry-type": "all", "delayed-retry-min": HOUR, "delayed-retry-multiplier": 1.5}
    api.policy("/", policy | {"delayed-retry-max": HOUR})
    plain, own = ch.queue(), ch.queue({"x-delayed-retry-min": 1})
    for queue in [plain, own]:
        ch.put(queue, "job")
        ch.reject_next(queue, requeue=True)
    assert (ch.take(own).redelivered, retrying(api, plain)) == (True, 1)


def test_a_wrong_value_is_refused_by_name(connect, api):
    client = connect()
    for name, arguments in [
        ("delayed-retry-type", retry("sometimes")),
        ("delayed-retry-min", retry(min=0)),
        ("delayed-retry-min", retry(min="5")),
        ("delayed-retry-max", retry(min=10, max=9)),
        ("delayed-retry-multiplier", retry(multiplier=0.5)),
        ("delivery-limit", {"x-delivery-limit": "3"}),
    ]:
        with channel_error(406, Queue.Declare, f"'x-{name}'"):
            client.channel().queue(arguments)
        policy = {"pattern": "", "definition": {key.removeprefix("x-"): value for key, value in arguments.items()}}
        for collection, body in [("queues", {"durable": True, "arguments": arguments}), ("policies", policy)]:
            response = api.put(collection, "/", "wrong", json=body)
            assert (response.status_code, name in response.text) == (400, True)
