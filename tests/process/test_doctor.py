"""Each of the doctor's checks, in a case that fires and one that stays quiet."""

import pytest

from harness import QUORUM, Confirm, Tx
from harness.management import basic_auth

DLX, KEY = "x-dead-letter-exchange", "x-dead-letter-routing-key"
TTL = {"x-message-ttl": 60_000}


@pytest.fixture
def items(api):
    return lambda **options: api.read("doctor", "/", **options)["items"]


@pytest.fixture
def found(items):
    return lambda **options: sorted((item["check"], item["source"]["name"]) for item in items(**options))


def to_queue(name):
    return {DLX: "", KEY: name}


def test_dead_letter_exchange_missing(ch, items):
    ch.queue({DLX: "dlx"}, name="orders")
    [item] = items()
    assert (item["check"], item["severity"]) == ("dead_letter_exchange_missing", "error")
    assert item["source"] == {"kind": "queue", "name": "orders"}
    assert "'dlx'" in item["problem"] and "'dlx'" in item["fix"]
    ch.sink(name="dlx")
    assert items() == []


@pytest.mark.parametrize(
    ("source", "keys", "own_key", "kind", "bound", "is_sound"),
    [
        (None, [], None, "direct", ["work"], True),
        (None, [], None, "direct", ["dead"], False),
        (None, [], None, "fanout", [], False),
        ("direct", ["a"], "dead", "direct", ["dead"], True),
        ("direct", ["a"], "dead", "direct", ["a"], False),
        ("direct", ["a", "b"], None, "direct", ["a", "b"], True),
        ("direct", ["a", "b"], None, "direct", ["a", "work"], False),
        ("direct", ["a"], None, "direct", ["#"], False),
        ("direct", ["a"], None, "headers", [""], True),
        ("topic", ["order.*"], None, "topic", ["#"], True),
        ("topic", ["order.#"], None, "topic", ["*.created"], True),
        ("topic", ["order.*"], None, "topic", ["refund.#"], False),
        ("topic", ["order.*"], None, "direct", ["order.created"], True),
        ("topic", ["order.*"], None, "direct", ["order.*"], False),
        ("fanout", [""], None, "direct", ["any"], True),
        ("fanout", [""], None, "direct", [], False),
    ],
)
def test_dead_letter_unroutable(ch, found, source, keys, own_key, kind, bound, is_sound):
    ch.queue({DLX: ch.exchange(kind, name="dlx")} | ({KEY: own_key} if own_key else {}), name="work")
    for key in keys:
        ch.bind("work", f"amq.{source}", key)
    for key in bound:
        ch.bound_queue("dlx", key, {"kind": "order"} if kind == "headers" else None)
    assert found() == ([] if is_sound else [("dead_letter_unroutable", "work")])


def test_dead_letters_may_go_through_an_alternate_or_a_delayed_exchange(ch, found):
    ch.queue({DLX: ch.exchange(arguments={"alternate-exchange": ch.sink()[0]})})
    later = ch.exchange("x-delayed-message", {"x-delayed-type": "direct"})
    ch.bind(ch.queue({DLX: later}, name="work"), later, "work")
    ch.publish(later, "work", headers={"x-delay": 60_000})
    assert found() == []


def test_dead_letter_cycle(ch, items, found):
    ch.queue(TTL | to_queue("b"), name="a")
    ch.queue({"x-max-length": 5} | to_queue("a"), name="b")
    ch.queue(TTL | to_queue("a"), name="feeder")
    ch.queue(TTL | {DLX: ""}, name="self")
    assert found() == [("dead_letter_cycle", name) for name in ("a", "b", "self")]
    assert "'a' → 'b' → 'a'" in items()[0]["problem"]


@pytest.mark.parametrize("kind", [{}, QUORUM])
def test_retry_loop_through_a_rejection_is_no_cycle(ch, found, kind):
    ch.bind(ch.queue(kind | {DLX: ch.exchange("topic", name="retry")}, name="work"), "amq.topic", "order.*")
    ch.bind(ch.queue(kind | TTL | {DLX: "amq.topic"}, name="wait"), "retry", "order.*")
    assert found() == []


def test_alternate_exchange_missing_and_then_unbound(ch, items, found):
    ch.exchange(arguments={"alternate-exchange": "rest"}, name="shop")
    assert found() == [("alternate_exchange_missing", "shop")]
    ch.exchange("fanout", name="rest")
    assert found() == [("alternate_exchange_unbound", "shop")]
    assert (items()[0]["severity"], items()[0]["source"]["kind"]) == ("error", "exchange")
    ch.bound_queue("rest")
    ch.exchange(arguments={"alternate-exchange": "shop"})
    assert found() == []


@pytest.mark.parametrize(
    ("kind", "key", "arguments", "catches_all"),
    [
        ("fanout", "", {}, True),
        ("x-consistent-hash", "1", {}, True),
        ("topic", "#", {}, True),
        ("topic", "#.#", {}, True),
        ("headers", "", {"x-match": "all"}, True),
        ("direct", "", {}, False),
        ("direct", "#", {}, False),
        ("topic", "", {}, False),
        ("topic", "*.#", {}, False),
        ("headers", "", {"x-match": "any"}, False),
        ("headers", "", {"size": 1}, False),
    ],
)
def test_alternate_exchange_partial_agrees_with_the_router(ch, found, kind, key, arguments, catches_all):
    ch.bound_queue(ch.exchange(kind, name="rest"), key, arguments)
    ch.exchange(arguments={"alternate-exchange": "rest"}, name="shop")
    assert all(not ch.publish("shop", it, mandatory=True).returned for it in ("", "a.b")) == catches_all
    assert found() == ([] if catches_all else [("alternate_exchange_partial", "shop")])


def test_alternate_is_followed_through_further_exchanges(ch, api, found):
    ch.exchange(arguments={"alternate-exchange": ch.exchange("fanout", name="rest")}, name="shop")
    ch.bind_exchange("rest", ch.exchange(name="sorter"))
    ch.bound_queue("sorter", "known")
    assert found() == [("alternate_exchange_partial", "shop")]
    api.policy("/", {"alternate-exchange": ch.sink()[0]}, pattern="^sorter$")
    assert found() == []


def test_partial_alternate_is_sound_if_nothing_reaches_it_or_dropping_is_meant(ch, found):
    ch.bound_queue(ch.exchange(name="rest"), "known")
    ch.sink(arguments={"alternate-exchange": "rest"})
    ch.exchange(arguments={"alternate-exchange": "rest", "x-lost-and-found": False})
    assert found() == []


def test_what_lies_past_a_bound_is_reported_as_not_checked(ch, api, found):
    def bindings(source, queue, count):
        ends = {"source": source, "destination": queue, "destination_type": "queue"}
        return [ends | {"routing_key": f"k{number}"} for number in range(count)]

    ch.queue({DLX: ch.sink()[0]}, name="bound")
    ch.queue({f"note{number}": 1 for number in range(17)}, name="annotated")
    ch.exchange(arguments={"alternate-exchange": "amq.topic"}, name="wide")
    chain = [{"name": f"x{n}", "type": "direct", "arguments": {"alternate-exchange": f"x{n + 1}"}} for n in range(33)]
    ch.sink(name="x33")
    many = bindings("amq.direct", "bound", 257) + bindings("amq.topic", "annotated", 4097)
    assert api.post("definitions", "/", json={"exchanges": chain, "bindings": many}).status_code == 204
    assert found() == [("not_checked", name) for name in ("annotated", "bound", "wide", "x0")]


def test_alternate_that_is_its_own_exchange_is_unbound(ch, found):
    ch.exchange(arguments={"alternate-exchange": "shop"}, name="shop")
    assert found() == [("alternate_exchange_unbound", "shop")]


@pytest.mark.parametrize(
    "limit", [TTL, {"x-max-length": 9}, {"x-max-length-bytes": 9}, {"x-delivery-limit": 3}, QUORUM]
)
def test_drops_without_dead_letter_exchange(ch, items, found, limit):
    ch.dead_lettering_queue(limit)
    ch.queue(limit | {"x-lost-and-found": False})
    assert found() == []
    ch.queue(limit, name="bare")
    assert found() == [("drops_without_dead_letter_exchange", "bare")]
    assert items()[0]["severity"] == "warning"


def test_limits_that_drop_nothing_and_the_last_dead_letter_queue_are_sound(ch, found):
    ch.queue({"x-max-length": 9, "x-overflow": "reject-publish"})
    ch.queue(QUORUM | {"x-delivery-limit": -1})
    ch.queue(QUORUM | to_queue("parked"))
    ch.queue(QUORUM, name="parked")
    assert found() == []


@pytest.mark.parametrize(
    ("argument", "fix"),
    [
        ("x-dead-letter-exhange", "'x-dead-letter-exchange'"),
        ("X_Message_TTL", "'x-message-ttl'"),
        ("message-ttl", "'x-message-ttl'"),
        ("x-ttl", "'x-message-ttl'"),
        ("alternate-exchange", "on an exchange"),
        ("x-colour", "remove it"),
    ],
)
def test_unknown_argument(ch, items, argument, fix):
    ch.queue({"x-queue-type": "classic", "x-consumer-timeout": 60_000, "x-queue-mode": "lazy", "team": "billing"})
    assert items() == []
    ch.queue({argument: "1"})
    [item] = items()
    assert item["check"] == "unknown_argument" and f"'{argument}'" in item["problem"] and fix in item["fix"]


def test_unknown_argument_of_an_exchange(ch, items):
    ch.exchange(arguments={"x-alternate-exchange": "rest"})
    assert [item["fix"] for item in items()] == ["spell it 'alternate-exchange'"]


def test_policy_shadowed(ch, api, items, found):
    dlx, _ = ch.sink()
    api.policy("/", {"dead-letter-exchange": dlx, "alternate-exchange": dlx}, name="safety")
    ch.queue(name="orders")
    ch.queue({DLX: dlx}, name="orders.own")
    ch.exchange(name="orders.in")
    assert found() == []
    api.policy("/", {"queue-mode": "lazy"}, "^orders", priority=5, name="lazy")
    assert found() == [("policy_shadowed", "orders"), ("policy_shadowed", "orders.in")]
    assert "'lazy' outranks 'safety', which would set dead-letter-exchange" in items()[0]["problem"]
    api.policy("/", {"dead-letter-exchange": dlx, "alternate-exchange": dlx}, "^orders", priority=5, name="lazy")
    assert found() == []


def test_what_a_policy_sets_is_checked_but_not_on_unused_standard_exchanges_or_reply_queues(ch, api, found):
    api.policy("/", {"dead-letter-exchange": "gone", "alternate-exchange": "gone"})
    ch.queue(name="", exclusive=True)
    ch.queue(name="orders")
    ch.exchange(name="shop")
    assert found() == [("alternate_exchange_missing", "shop"), ("dead_letter_exchange_missing", "orders")]


def test_exchange_unbound(ch, found):
    ch.exchange(name="shop")
    ch.publish("", "no such queue")
    assert found() == []
    ch.publish("shop", "key")
    assert found() == [("exchange_unbound", "shop")]
    ch.bound_queue("shop", "key")
    assert found() == []


def requeue(ch, queue, rounds, held=1):
    for _ in range(rounds):
        for message in [ch.take(queue, no_ack=False) for _ in range(held)]:
            ch.reject(message, requeue=True)
    ch.sync()


@pytest.mark.parametrize("count", [1, 7])
def test_redelivery_loop(ch, found, count):
    limited, _ = ch.dead_lettering_queue({"x-delivery-limit": 100})
    for queue in (limited, ch.queue(name="work")):
        ch.put(queue, *["poison"] * count)
        requeue(ch, queue, 15, held=count)
    assert found() == [("redelivery_loop", "work")]
    ch.drain("work")
    assert found() == []


def test_many_messages_requeued_once_are_no_loop(ch, found):
    ch.put(ch.queue(name="work"), *["m"] * 40)
    requeue(ch, "work", 1, held=40)
    assert found() == []


def test_auto_ack_consumer(ch, found):
    ch.consume(ch.queue(name="work"))
    assert found() == []
    tag = ch.consume("work", no_ack=True)
    assert found() == [("auto_ack_consumer", "work")]
    ch.cancel(tag)
    assert found() == []


def test_publisher_without_confirms(ch, connect, found):
    ch.sink(name="shop")
    ch.publish("shop", "")
    transactional, careless = connect().channel(confirm=False), connect().channel(confirm=False)
    transactional.call(Tx.Select())
    transactional.send_message("shop", "")
    transactional.call(Tx.Commit())
    assert found() == []
    careless.send_message("shop", "")
    careless.sync()
    assert found() == [("publisher_without_confirms", "shop")]
    careless.call(Confirm.Select())
    assert found() == []


def test_retry_overtaken(ch, found):
    arguments = {"x-single-active-consumer": True, "x-delayed-retry-type": "all"}
    ch.queue(arguments, name="orders")
    ch.queue(arguments | {"x-order-by": "routing_key"})
    assert found() == [("retry_overtaken", "orders")]


def test_non_durable_queue(ch, found):
    ch.queue(name="cache", durable=False)
    ch.queue()
    assert found() == [("non_durable_queue", "cache")]


@pytest.mark.parametrize("flags", [{"name": ""}, {"exclusive": True}, {"auto_delete": True}])
def test_reply_queue_is_sound(ch, connect, found, flags):
    replies = ch.queue(TTL, durable=False, **flags)
    ch.consume(replies, no_ack=True)
    server = connect().channel(confirm=False)
    server.send_message("", replies)
    server.sync()
    assert found() == []


def test_user_sees_only_what_it_may_read(ch, api, found):
    for name in ("mine", "theirs"):
        ch.queue({DLX: "gone"}, name=name)
    login = basic_auth(api.user("/", "management", read="^mine$"))
    assert found(auth=login) == [("dead_letter_exchange_missing", "mine"), ("not_checked", "/")]
    first = api.read("doctor", "/", auth=login, params={"limit": 1})
    [last] = api.read("doctor", "/", auth=login, params={"after": first["next"]})["items"]
    assert (last["source"]["kind"], "may not read 1 of" in last["problem"]) == ("vhost", True)
    assert api.get("doctor", "/", auth=basic_auth(api.user(tags="management"))).status_code == 401
    assert api.get("doctor", "gone").status_code == 404
    assert api.get("doctor", "/", params={"after": "nonsense"}).status_code == 400


def test_pages_cover_many_queues_once_with_errors_first(api):
    queues = [{"name": f"q{number}", "arguments": TTL if number % 2 else {DLX: "gone"}} for number in range(3000)]
    assert api.post("definitions", "/", json={"queues": queues}).ok
    listed, query = [], {"limit": 700}
    while query.get("after", True):
        page = api.read("doctor", "/", params=query)
        listed, query["after"] = listed + page["items"], page["next"]
    assert [item["severity"] for item in listed] == ["error"] * 1500 + ["warning"] * 1500
    assert len({item["source"]["name"] for item in listed}) == 3000
