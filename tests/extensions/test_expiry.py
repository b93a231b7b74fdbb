"""Expiry on time."""

import time

import pytest

from harness import QUORUM, deaths, eventually

HOUR = "3600000"


@pytest.mark.parametrize("arguments", [None, QUORUM, {"x-max-priority": 5}], ids=["classic", "quorum", "priority"])
def test_a_short_ttl_does_not_wait_behind_a_long_one(ch, arguments):
    queue, dead = ch.dead_lettering_queue(arguments)
    ch.put(queue, "long", expiration=HOUR)
    start = time.monotonic()
    ch.put(queue, "short", expiration="100")
    message = ch.take(dead)
    assert time.monotonic() - start >= 0.1
    assert (message.text, deaths(message)) == ("short", [(queue, "expired", 1)])
    assert (ch.depth(queue), ch.drain(queue)) == (1, ["long"])


def test_an_expired_message_gives_up_its_room(ch):
    queue = ch.queue({"x-max-length": 2, "x-overflow": "reject-publish"})
    ch.put(queue, "first")
    ch.put(queue, "brief", expiration="50")
    eventually(lambda: ch.depth(queue), 1)
    ch.put(queue, "last")
    assert ch.drain(queue) == ["first", "last"]


def test_a_message_with_a_consumer_expires_only_once_it_is_back(ch):
    queue, dead = ch.dead_lettering_queue()
    ch.consume(queue)
    ch.put(queue, "held", expiration="50")
    message = ch.delivery()
    assert (ch.unread(), ch.depth(dead)) == ([], 0)
    ch.nack(message, requeue=True)
    assert ch.take(dead).text == "held"


def test_messages_deep_on_disk_expire_after_kill_9(ch, connect, crash_and_restart):
    queue, dead = ch.dead_lettering_queue()
    for number in range(2000):
        ch.send_message("", queue, f"{number:4000}", expiration="700" if number % 500 == 499 else HOUR)
    assert all(ch.confirms(2000))
    crash_and_restart()
    ch = connect().channel()
    assert [int(text) for text in ch.drain(dead, at_least=4)] == [499, 999, 1499, 1999]
    assert ch.depth(queue) == 1996


def test_a_policy_may_set_a_span_of_any_length(ch, api, connect, crash_and_restart):
    api.policy("/", {"message-ttl": 10**19, "expires": 10**19, "consumer-timeout": 10**19})
    ch.put(ch.queue(name="patient"), "m")
    crash_and_restart()
    assert connect().channel().take("patient", no_ack=False).text == "m"
