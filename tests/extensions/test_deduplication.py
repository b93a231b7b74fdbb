"""Deduplication, on queues and exchanges."""

import time

import pytest

from harness import QUORUM, Exchange, Queue, Tx, channel_error

ON = {"x-message-deduplication": True}
BY_ID = {"x-deduplication-key": "message_id"}
FILTERS = {
    "exchange": ("direct", ON, {}),
    "exchange type": ("x-message-deduplication", {}, {}),
    "queue": ("direct", {}, ON),
    "quorum queue": ("direct", {}, ON | QUORUM),
    "queue with a cache": ("direct", {}, ON | {"x-cache-size": 100}),
}


def build(ch, kind, exchange_arguments, queue_arguments):
    """The exchange `gate` leads to the queue `payments`."""
    ch.bind(ch.queue(queue_arguments, name="payments"), ch.exchange(kind, exchange_arguments, name="gate"))


def pay(ch, keys):
    """Publishes a message for each letter, and empties the queue."""
    for key in keys:
        ch.publish("gate", "", key, message_id=key)
    return "".join(ch.drain("payments"))


@pytest.mark.parametrize("name", FILTERS)
def test_duplicates_are_confirmed_counted_and_not_returned_across_kill_9(ch, api, connect, crash_and_restart, name):
    kind, exchange_arguments, queue_arguments = FILTERS[name]
    build(ch, kind, exchange_arguments | BY_ID, queue_arguments | BY_ID)
    for number, key in enumerate("aaba"):
        ch.send_message("gate", "", f"{key}{number}", message_id=key, mandatory=True)
    assert all(ch.confirms(4)) and ch.inbox == []
    crash_and_restart()
    ch = connect().channel()
    assert pay(ch, "bc") == "a0b2c"
    owner = ("queues", "/", "payments") if "queue" in name else ("exchanges", "/", "gate")
    assert api.read(*owner)["messages_deduplicated"] == 3
    assert pay(ch, "a") == ("a" if name in ("queue", "quorum queue") else "")


@pytest.mark.parametrize("name", FILTERS)
def test_one_id_on_different_bodies_is_no_duplicate_across_kill_9(ch, connect, crash_and_restart, name):
    build(ch, *FILTERS[name])
    for body in ["created", "paid", "paid"]:
        ch.publish("gate", "", body, message_id="order-1")
    crash_and_restart()
    ch = connect().channel()
    for message_id, body in [("order-1", "created"), ("order-1", "shipped"), ("order-2", "paid")]:
        ch.publish("gate", "", body, message_id=message_id)
    assert ch.drain("payments") == ["created", "paid", "shipped", "paid"]


def test_the_plugins_numbers_may_be_strings(ch):
    build(ch, "x-message-deduplication", {"x-cache-size": "1", "x-cache-ttl": "60000"}, {})
    ch.exchange("x-message-deduplication", {"x-cache-size": 1, "x-cache-ttl": 60000}, name="gate")
    assert pay(ch, "aaba") == "aba"


def test_the_plugins_policy_key_reaches_only_classic_queues(ch, api):
    api.policy("/", {"x-message-deduplication": True})
    build(ch, "direct", {}, {})
    ch.bind(ch.queue(QUORUM, name="audit"), "gate")
    assert (pay(ch, "aa"), ch.drain("audit")) == ("a", ["a", "a"])


def test_the_key_is_the_header_or_else_the_id(ch):
    build(ch, "direct", ON | BY_ID, {})
    sent = [("a", "k"), ("b", "k"), ("k", None), ("a", None), (None, 7), (None, 7), (None, None), (None, None)]
    for number, (message_id, header) in enumerate(sent):
        ch.publish("gate", "", str(number), message_id=message_id, headers={"x-deduplication-header": header})
    assert ch.drain("payments") == ["0", "3", "4", "6", "7"]


@pytest.mark.parametrize("owner", ["gate", "payments"])
def test_a_policy_bounds_the_keys_by_number_and_by_age(ch, api, ctl, owner):
    build(ch, "direct", {}, {})
    api.policy("/", {"message-deduplication": True, "cache-size": 2}, owner, name="once")
    assert pay(ch, "abacba") == "abca"
    listing = ctl("list_exchanges" if owner == "gate" else "list_queues", "name", "messages_deduplicated")
    assert f"{owner}\t2" in listing.splitlines()
    api.policy("/", {"message-deduplication": True, "cache-ttl": 50}, owner, name="once")
    assert pay(ch, "d") == "d"
    time.sleep(0.06)
    assert pay(ch, "d") == "d"


def test_a_publish_that_is_nacked_or_reaches_no_queue_leaves_no_key(ch):
    build(ch, "direct", ON, {"x-max-length": 1, "x-overflow": "reject-publish"})
    assert ch.publish("gate", "nowhere", message_id="a", mandatory=True).returned
    assert [ch.publish("gate", "", key, message_id=key).acked for key in "aba"] == [True, False, True]
    assert (ch.drain("payments"), pay(ch, "bb")) == (["a"], "b")


def test_a_transaction_is_filtered_at_its_commit(ch, connect):
    build(ch, *FILTERS["exchange"])
    clerk = connect().channel(confirm=False)
    clerk.call(Tx.Select())
    for keys, end in [("c", Tx.Rollback), ("aab", Tx.Commit)]:
        for key in keys:
            clerk.send_message("gate", "", key, message_id=key)
        clerk.call(end())
    assert pay(ch, "abc") == "abc"


def test_delayed_messages_are_filtered_by_the_queue_when_they_are_due(ch):
    build(ch, "x-delayed-message", {"x-delayed-type": "direct"}, ON | {"x-cache-size": 9})
    for key in "aab":
        ch.publish("gate", "", key, message_id=key, headers={"x-delay": 20})
    assert ch.drain("payments", at_least=2) == ["a", "b"]


def test_dead_letters_retries_replays_and_moves_pass(ch, api):
    retries = {"x-delayed-retry-type": "all", "x-delayed-retry-min": 1}
    build(ch, "fanout", ON | BY_ID, ON | BY_ID | {"x-cache-size": 9} | retries)
    ch.publish("gate", "", "first", message_id="a")
    ch.reject_next("payments", requeue=True)
    ch.reject_next("payments")
    ch.sync()
    assert api.post("lost", "/", "replay", json={"all": True}).json()["replayed"] == 1
    source = ch.queue({"x-dead-letter-exchange": "gate"})
    ch.put(source, "dead", "moved", message_id="a")
    ch.reject_next(source)
    ch.sync()
    assert api.post("queues", "/", source, "move", json={"all": True, "to_queue": "payments"}).json()["moved"] == 1
    assert ch.drain("payments") == ["first", "dead", "moved"]


def test_a_duplicate_over_http_counts_as_routed(ch, api):
    build(ch, *FILTERS["exchange"])
    body = {"routing_key": "", "payload": "a", "payload_encoding": "string", "properties": {"message_id": "a"}}
    assert [api.post("exchanges", "/", "gate", "publish", json=body).json() for _ in "12"] == [{"routed": True}] * 2
    assert ch.drain("payments") == ["a"]


def test_a_wrong_value_is_refused_by_name(connect, api):
    client = connect()
    for key, value in [("message-deduplication", "true"), ("cache-size", 0), ("cache-size", 1.5), ("cache-ttl", -1)]:
        arguments = {f"x-{key}": value}
        with channel_error(406, Queue.Declare, f"'x-{key}'"):
            client.channel().queue(arguments)
        with channel_error(406, Exchange.Declare, f"'x-{key}'"):
            client.channel().exchange("direct", arguments)
        for collection, body in [
            ("queues", {"durable": True, "arguments": arguments}),
            ("exchanges", {"type": "direct", "arguments": arguments}),
            ("policies", {"pattern": "", "definition": {key: value}}),
        ]:
            response = api.put(collection, "/", "wrong", json=body)
            assert (response.status_code, key in response.text) == (400, True)
