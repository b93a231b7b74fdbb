"""Finding a message wherever it is, and looking into a queue without touching it."""

import random

import pytest

from harness import QUORUM, eventually
from harness.held import answer, payloads, refused

SPRING = "spring_returned_message_correlation"
RETRIES = {"x-delayed-retry-type": "failed", "x-delayed-retry-min": 600_000}


def places(items):
    return sorted((item["source"]["kind"], item["source"]["name"], item["state"]) for item in items)


def test_every_copy_is_found_by_either_id_in_memory_and_on_disk(broker, ch, held, crash_and_restart):
    exchange = ch.exchange("fanout")
    delayed = ch.exchange("x-delayed-message", {"x-delayed-type": "fanout"}, "delayed")
    ch.bind_exchange(exchange, delayed)
    for name in ["ready", "unacked", "retrying", "lost", "acknowledged"]:
        ch.bind(ch.queue(RETRIES, name), exchange)
    ids = {"message_id": "4711", "correlation_id": "c"}
    ch.publish(exchange, "", "wanted", headers={"x-delay": 600_000, SPRING: "s"}, **ids)
    ch.publish(exchange, "", "other", headers={"x-delay": 600_000, SPRING: "4711"}, message_id="c")
    ch.take("unacked", no_ack=False)
    ch.reject_next("retrying", requeue=True)
    ch.reject_next("lost")
    ch.take("acknowledged")
    held.await_lost(1)

    def check(unacked):
        expected = [("queue", state, state) for state in ["lost", "ready", "retrying"]]
        for wanted in [{"message_id": "4711"}, {"correlation_id": "c", "limit": 1}, {"correlation_id": "s"}]:
            items = held.find(**wanted)
            assert places(items) == [("exchange", "delayed", "delayed"), *expected, ("queue", "unacked", unacked)]
            assert set(payloads(items)) == {"wanted"} and len({item["id"] for item in items}) == 5
        assert held.find(message_id="s") == held.find(message_id="471") == []

    check("unacked")
    crash_and_restart()
    check("ready")
    broker.stop()
    broker.start()
    check("ready")


def test_many_copies_are_found_page_by_page(ch, held):
    exchange, _ = ch.sink()
    ch.bound_queue(exchange)
    for number in range(150):
        ch.send_message(exchange, "", f"{number:<5000}", correlation_id="batch", priority=number % 3)
    assert all(ch.confirms(150))
    assert list(map(int, payloads(held.find(correlation_id="batch", limit=40, truncate=3)))) == [*range(150)] * 2


KINDS = {
    "classic": ({}, [0]),
    "priority": ({"x-max-priority": 3}, [0, 1, 3]),
    "quorum": (QUORUM, [0]),
    "quorum with no delivery limit": ({**QUORUM, "x-delivery-limit": -1}, [0]),
    "quorum with priorities": (QUORUM, [0, 9]),
    "quorum with priorities and no delivery limit": ({**QUORUM, "x-delivery-limit": -1}, [0, 9, 9]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_peek_pages_through_a_queue_in_the_order_of_delivery(broker, ch, connect, api, held, kind):
    (arguments, priorities), chance = KINDS[kind], random.Random(5)
    queue = ch.queue({**arguments, **RETRIES})

    def publish(numbers):
        channel = ch.client.channel()
        for number in numbers:
            channel.send_message("", queue, f"{number:<4000}", priority=chance.choice(priorities))
        assert all(channel.confirms(len(numbers)))

    publish(range(120))
    ch.client.drop()
    broker.stop()  # which leaves them only on disk
    broker.start()
    ch = connect().channel()
    taken = [ch.take(queue, no_ack=False) for _ in range(40)]
    chance.shuffle(taken)
    unacked, retrying, requeued = taken[:9], taken[9:18], taken[18:]
    for message in retrying:
        ch.reject(message, requeue=True)
    for message in requeued:
        ch.nack(message, requeue=True)
    publish(range(120, 140))
    eventually(lambda: api.read("queues", "/", queue)["messages_retrying"], 9)
    books = api.read("queues", "/", queue)["books"]

    items = held.peek(queue, limit=1000, truncate=3)
    for limit in [7, 70]:
        assert held.peek(queue, limit=limit, truncate=3) == items
    assert [item["state"] for item in items] == ["unacked"] * 9 + ["ready"] * 122 + ["retrying"] * 9
    assert set(payloads(items[:9])) == {message.text[:3] for message in unacked}
    assert payloads(items[-9:]) == [message.text[:3] for message in retrying]
    assert api.read("queues", "/", queue)["books"] == books

    ch.consume(queue)
    deliveries = ch.deliveries(122)
    assert {it.body for it in deliveries if it.redelivered} == {message.body for message in requeued}
    assert {it.headers.get("x-delivery-count", 0) for it in deliveries} == {0, 1}
    delivered, shown = [message.text[:3] for message in deliveries], payloads(items[9:-9])
    assert shown == delivered


def test_a_message_whose_retry_is_due_is_shown_first(ch, held):
    queue = ch.queue({**RETRIES, "x-delayed-retry-min": 20})
    ch.put(queue, *"abcd")
    first, second, third = (ch.take(queue, no_ack=False) for _ in range(3))
    ch.nack(first, requeue=True)
    ch.reject(third, requeue=True)
    ch.reject(second, requeue=True)
    eventually(lambda: ch.depth(queue), 4)
    assert payloads(held.peek(queue, limit=1)) == ch.drain(queue) == list("cbad")


def test_a_cursor_outlasts_the_messages_around_it(ch, held):
    queue = ch.queue()
    ch.put(queue, *"abcde")
    cursor = answer(held.get("queues", "/", queue, "messages", limit=2))["next"]
    for _ in range(3):
        ch.take(queue)
    ch.put(queue, "f")
    assert payloads(answer(held.get("queues", "/", queue, "messages", after=cursor))["items"]) == list("def")


def test_a_page_of_large_messages_ends_early_with_a_cursor(ch, held):
    queue = ch.queue()
    ch.put(queue, *(letter * (12 << 20) for letter in "abcd"))
    assert payloads(answer(held.get("queues", "/", queue, "messages", truncate=1))["items"]) == list("abc")
    assert payloads(held.peek(queue, truncate=1)) == list("abcd")


def test_a_bad_cursor_limit_or_filter_is_refused(ch, held):
    queue = ch.queue()
    for exchange in ["amq.direct", "amq.topic"]:
        ch.put(queue, "m", message_id="1")
        ch.publish(exchange, "stray")
    lists = {
        ("lost", "/"): {},
        ("lost", "/", "summary"): {},
        ("messages", "/"): {"message_id": "1"},
        ("queues", "/", queue, "messages"): {},
    }
    cursors = {path: answer(held.get(*path, limit=1, **lists[path]))["next"] for path in lists}
    message_id = held.peek(queue)[0]["id"]
    for path, wanted in lists.items():
        foreign = [cursor for other, cursor in cursors.items() if other != path]
        for cursor in ["", "1", "订单", cursors[path][:-1], cursors[path].swapcase(), message_id, *foreign]:
            refused(held.get(*path, after=cursor, **wanted), 400, "after")
        for limit in [0, -1, 10_001, "all"]:
            refused(held.get(*path, limit=limit, **wanted), 400, "limit")
        refused(held.get(*path, truncate=-1, **wanted), 400, "truncate")
        refused(held.get(path[0], "absent", *path[2:], **wanted), 404)
    for wanted in [{}, {"message_id": ""}, {"message_id": "1", "correlation_id": "1"}]:
        refused(held.get("messages", "/", **wanted), 400, "message_id")
    refused(held.get("lost", "/", reason="bored"), 400, "reason")
    refused(held.get("lost", "/", "summary", message_id="1"), 400, "message_id")
    refused(held.get("queues", "/", "absent", "messages"), 404)
