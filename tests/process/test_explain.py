"""Explain over HTTP. That it agrees with real routing is a property in crates/amqp091/tests."""

import pytest

from harness.management import basic_auth, pick

DELAYED = "x-delayed-message"


@pytest.fixture
def explain(api):
    def explain(exchange, key, status=200, **headers):
        body = {"routing_key": key, "properties": {"headers": headers}}
        reply = api.post("exchanges", "/", exchange, "explain", json=body)
        assert reply.status_code == status, reply.text
        return reply.json()

    return explain


def way(reply):
    return [(step["kind"], step.get("exchange"), step.get("destination")) for step in reply["steps"]]


def test_steps_name_each_exchange_binding_and_alternate_and_nothing_is_published(ch, api, explain):
    ch.exchange("fanout", name="rest")
    ch.exchange("topic", name="shop")
    ch.exchange("direct", {"alternate-exchange": "rest"}, name="eu")
    ch.bind_exchange("shop", "eu", "#.eu")
    for queue, exchange, key in [("all", "shop", "order.#"), ("all", "shop", "refund.#"), ("odd", "rest", "")]:
        ch.bind(ch.queue(name=queue), exchange, key)
    reply = explain("shop", "order.eu")
    assert pick(reply, "routed", "queues") == {"routed": True, "queues": ["all", "odd"]}
    assert way(reply) == [
        ("exchange", "shop", None), ("binding", "shop", "all"), ("binding", "shop", "eu"),
        ("exchange", "eu", None), ("alternate", "eu", "rest"),
        ("exchange", "rest", None), ("binding", "rest", "odd"),
    ]  # fmt: skip
    assert [step["routing_key"] for step in reply["steps"] if step["kind"] == "binding"] == ["order.#", "#.eu", ""]
    assert explain("shop", "nothing")["routed"] is False
    assert (ch.depth("all"), ch.depth("odd"), api.read("lost", "/", "summary")["items"]) == (0, 0, [])


def test_missing_alternate_is_named(ch, explain):
    reply = explain(ch.exchange(arguments={"alternate-exchange": "gone"}), "key")
    assert pick(reply["steps"][-1], "destination", "exists") == {"destination": "gone", "exists": False}


def test_delay_is_a_step_and_the_way_after_it_is_shown(ch, explain):
    ch.bind(ch.queue(name="due"), ch.exchange(DELAYED, {"x-delayed-type": "direct"}, name="later"), "remind")
    reply = explain("later", "remind", **{"x-delay": 5000})
    assert way(reply) == [("delay", "later", None), ("exchange", "later", None), ("binding", "later", "due")]
    assert (reply["steps"][0]["delay_ms"], reply["routed"], reply["queues"]) == (5000, True, ["due"])
    assert explain("later", "remnid", **{"x-delay": 5000})["routed"] is False
    assert way(explain("later", "remind", **{"x-delay-cancel": "7"})) == [("cancel", "later", None)]
    assert "x-delay" in explain("later", "remind", status=400, **{"x-delay": "soon"})["reason"]


def test_filter_for_duplicates_is_a_step(ch, explain):
    ch.queue({"x-message-deduplication": True}, name="once")
    assert way(explain("amq.default", "once"))[1:] == [("binding", "", "once"), ("deduplication", None, "once")]


@pytest.mark.parametrize(
    ("kind", "bound", "key", "expected"),
    [
        ("direct", "order.created", "order.craeted", "typo"),
        ("direct", "order.created", "order_created", "typo"),
        ("direct", "订单.已创建", "订单.己创建", "typo"),
        ("topic", "order.*.eu", "ordr.created.eu", "typo"),
        ("topic", "#.created", "shop.order.creatd", "typo"),
        ("direct", "order.created", "Order.Created", "letter_case"),
        ("topic", "order.#", "ORDER.created", "letter_case"),
        ("direct", "order.created", "order.created\n", "white_space"),
        ("topic", " order.*", "order.created", "white_space"),
        ("topic", "order.*", "order.created.eu", "star_for_hash"),
        ("direct", "order.*", "order.created", "wildcard_on_direct"),
        ("direct", "#", "order.created", "wildcard_on_direct"),
        ("direct", "order.created", "invoice.sent", None),
        ("direct", "a", "b", None),
        ("topic", "order.*", "refund.created", None),
        ("topic", "order.*", "order.created", None),
    ],
)
def test_near_miss(ch, explain, kind, bound, key, expected):
    exchange = ch.exchange(kind)
    queue = ch.bound_queue(exchange, bound)
    suggested = [(it["kind"], it["routing_key"], it["destination"]) for it in explain(exchange, key)["suggestions"]]
    assert suggested == ([(expected, bound, queue)] if expected else [])


def test_near_miss_is_named_although_another_queue_takes_the_message(ch, explain):
    for queue, key in [("audit", "#"), ("audit", "order.creates"), ("orders", "order.created")]:
        ch.bind(ch.queue(name=queue), "amq.topic", key)
    reply = explain("amq.topic", "order.create")
    assert (reply["queues"], [it["destination"] for it in reply["suggestions"]]) == (["audit"], ["orders"])
    assert explain("amq.topic", "order.created")["suggestions"] == []


def test_near_miss_of_a_header_and_of_a_queue_name(ch, explain):
    ch.bind(ch.queue(name="invoices"), "amq.headers", arguments={"x-match": "all", "version": 2})
    assert [it["kind"] for it in explain("amq.headers", "", Version="2")["suggestions"]] == ["headers"]
    assert explain("amq.headers", "", version=3)["suggestions"] == []
    assert [it["routing_key"] for it in explain("amq.default", "invoice")["suggestions"]] == ["invoices"]


def test_large_exchange_is_searched_to_its_end_and_only_steps_are_cut(api, explain):
    names = [f"q{number}" for number in range(1500)]
    keys = [("amq.direct", name, f"customer.{name}") for name in names] + [("amq.fanout", name, "") for name in names]
    bindings = [{"source": s, "destination": q, "destination_type": "queue", "routing_key": k} for s, q, k in keys]
    assert api.post("definitions", "/", json={"queues": [{"name": it} for it in names], "bindings": bindings}).ok
    suggestions = explain("amq.direct", "Customer.q1499")["suggestions"]
    assert (len(suggestions), suggestions[0]["destination"]) == (10, "q1499")
    assert explain("amq.direct", "Customer.q1499")["suggestions_left_out"] > 100
    reply = explain("amq.fanout", "")
    assert (len(reply["queues"]), len(reply["steps"]), reply["truncated"]) == (1500, 1000, True)


def test_refusals(api, explain):
    assert "no exchange 'gone'" in explain("gone", "key", status=404)["reason"]
    assert "routing key" in explain("amq.direct", "k" * 256, status=400)["reason"]
    assert "CC" in explain("amq.direct", "key", status=400, CC="not a list")["reason"]
    login = basic_auth(api.user("/", "management", read="^amq.topic$", write="^amq.fanout$"))
    for exchange, status in {"amq.topic": 200, "amq.fanout": 200, "amq.direct": 401}.items():
        assert (
            api.post("exchanges", "/", exchange, "explain", json={"routing_key": ""}, auth=login).status_code == status
        )
