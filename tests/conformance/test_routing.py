"""Exchange types, exchange-to-exchange bindings and sender-selected routing keys."""

import pytest

from harness import Basic, Exchange, Field, Queue, channel_error, unique


def test_direct_exchange_matches_the_whole_key_exactly(ch):
    exchange = ch.exchange("direct")
    queues = [ch.bound_queue(exchange, key) for key in ("a.b", "a.b", "A.B", "a.*", "")]
    ch.publish(exchange, "a.b", "m")
    assert [ch.drain(queue) for queue in queues] == [["m"], ["m"], [], [], []]


def test_fanout_exchange_ignores_keys_and_sends_one_copy_per_queue(ch):
    exchange = ch.exchange("fanout")
    once, twice = ch.bound_queue(exchange, "a"), ch.bound_queue(exchange, "b")
    ch.bind(twice, exchange, "c")
    ch.publish(exchange, "z", "m")
    assert (ch.drain(once), ch.drain(twice)) == (["m"], ["m"])


def test_default_exchange_routes_by_queue_name_and_returns_the_rest(ch):
    queue = ch.queue()
    ch.put(queue, "m")
    message = ch.take(queue)
    assert (message.exchange, message.routing_key) == ("", queue)
    assert ch.publish("", unique("missing"), mandatory=True).returned.reply_code == 312


TOPIC_KEYS = ["", ".", "a", "b", "a.", "a.b", "a..b", "a.x.b", "a.x.y.b", "a.b.c", "ab", "a*"]


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("#", TOPIC_KEYS),
        ("", [""]),
        ("*", ["a", "b", "ab", "a*"]),
        ("*.*", [".", "a.", "a.b"]),
        ("a.#", ["a", "a.", "a.b", "a..b", "a.x.b", "a.x.y.b", "a.b.c"]),
        ("a.*.b", ["a..b", "a.x.b"]),
        ("a.#.b", ["a.b", "a..b", "a.x.b", "a.x.y.b"]),
        ("#.b.#", ["b", "a.b", "a..b", "a.x.b", "a.x.y.b", "a.b.c"]),
        ("a*", ["a*"]),
    ],
    ids=lambda value: repr(value) if isinstance(value, str) else "keys",
)
def test_topic_pattern_matches_exactly_these_keys(ch, pattern, matches):
    exchange = ch.exchange("topic")
    queue = ch.bound_queue(exchange, pattern)
    for key in TOPIC_KEYS:
        ch.publish(exchange, key, key)
    assert ch.drain(queue) == matches


HEADERS = {
    "none": None,
    "a": {"a": "1"},
    "ab": {"a": "1", "b": "2"},
    "other a": {"a": "9", "b": "2"},
    "x": {"x-k": "1"},
    "ax": {"a": "1", "x-k": "1"},
}
HEADER_BINDINGS = {
    "all is the default": ({"a": "1", "b": "2"}, ["ab"]),
    "any": ({"x-match": "any", "a": "1", "b": "2"}, ["a", "ab", "other a", "ax"]),
    "all of nothing matches everything": ({"x-match": "all"}, list(HEADERS)),
    "any of nothing matches nothing": ({"x-match": "any"}, []),
    "void asks only for presence": ({"a": None}, ["a", "ab", "other a", "ax"]),
    "all skips x- keys": ({"x-match": "all", "a": "1", "x-k": "1"}, ["a", "ab", "ax"]),
    "all-with-x": ({"x-match": "all-with-x", "a": "1", "x-k": "1"}, ["ax"]),
    "any-with-x": ({"x-match": "any-with-x", "b": "2", "x-k": "1"}, ["ab", "other a", "x", "ax"]),
}


@pytest.mark.parametrize("case", HEADER_BINDINGS)
def test_headers_binding_matches_exactly_these_messages(ch, case):
    arguments, matches = HEADER_BINDINGS[case]
    exchange = ch.exchange("headers")
    queue = ch.bound_queue(exchange, "ignored", arguments)
    for name, headers in HEADERS.items():
        ch.publish(exchange, "", name, headers=headers)
    assert ch.drain(queue) == matches


def test_headers_exchange_compares_integers_by_value_and_never_with_strings(ch):
    exchange = ch.exchange("headers")
    queue = ch.bound_queue(exchange, "", {"n": Field("I", 7)})
    for name, value in {"byte": Field("b", 7), "long": Field("l", 7), "string": "7", "eight": 8}.items():
        ch.publish(exchange, "", name, headers={"n": value})
    assert ch.drain(queue) == ["byte", "long"]


def test_unknown_x_match_is_refused(ch):
    with channel_error(406, Queue.Bind, "x-match"):
        ch.bound_queue(ch.exchange("headers"), "", {"x-match": "most"})


def test_exchange_binding_forwards_under_the_original_exchange_and_key_until_unbound(ch):
    source, destination = ch.exchange("topic"), ch.exchange("direct", internal=True)
    ch.bind_exchange(source, destination, "eu.*")
    queue = ch.bound_queue(destination, "eu.fr")
    ch.publish(source, "eu.fr")
    message = ch.take(queue)
    assert (message.exchange, message.routing_key) == (source, "eu.fr")
    ch.call(Exchange.Unbind(source=source, destination=destination, routing_key="eu.*"))
    assert ch.publish(source, "eu.fr", mandatory=True).returned


def test_cycle_of_exchanges_delivers_one_copy(ch):
    ring, queue = [ch.exchange("fanout") for _ in range(3)], ch.queue()
    for source, destination in zip(ring, ring[1:] + ring[:1], strict=True):
        ch.bind_exchange(source, destination)
        ch.bind(queue, source)
    ch.publish(ring[0], "", "m")
    assert ch.drain(queue) == ["m"]


def test_cc_and_bcc_add_routing_keys_and_bcc_is_stripped(ch):
    exchange = ch.exchange()
    queues = [ch.bound_queue(exchange, key) for key in ("to", "cc", "bcc")]
    ch.bind(queues[0], exchange, "cc")
    ch.publish(exchange, "to", headers={"CC": ["cc"], "BCC": ["bcc"]})
    for queue in queues:
        message = ch.take(queue)
        assert (message.routing_key, message.headers, message.message_count) == ("to", {"CC": ["cc"]}, 0)


def test_cc_must_be_an_array(ch):
    with channel_error(406, Basic.Publish, "invalid message"):
        ch.publish("", ch.queue(), headers={"CC": "one"})


def test_consistent_hash_sends_each_key_to_one_queue_in_proportion_to_weight(ch):
    exchange = ch.exchange("x-consistent-hash")
    light, heavy = ch.bound_queue(exchange, "2"), ch.bound_queue(exchange, "10")
    keys = [f"key-{n}" for n in range(200)]
    for key in keys * 2:
        ch.send_message(exchange, key, key)
    assert all(ch.confirms(400))
    few, many = ch.drain(light), ch.drain(heavy)
    assert sorted(few + many) == sorted(keys * 2)
    assert not set(few) & set(many)
    assert 0 < len(few) < len(many)


def test_consistent_hash_can_hash_a_header(ch):
    exchange = ch.exchange("x-consistent-hash", {"hash-header": "tenant"})
    queues = [ch.bound_queue(exchange, "5") for _ in range(2)]
    for n in range(30):
        ch.publish(exchange, f"key-{n}", headers={"tenant": "acme"})
    assert sorted(len(ch.drain(queue)) for queue in queues) == [0, 30]


def test_consistent_hash_binding_key_must_be_a_weight(ch):
    with channel_error(406, Queue.Bind):
        ch.bound_queue(ch.exchange("x-consistent-hash"), "heavy")


@pytest.mark.parametrize("weight", ["0", "-1", "1.5", ""], ids=repr)
def test_consistent_hash_weight_must_be_a_positive_integer(ch, weight):
    with channel_error(406, Queue.Bind, "The binding key must be"):
        ch.bound_queue(ch.exchange("x-consistent-hash"), weight)


@pytest.mark.parametrize("name", ["message_id", "correlation_id", "timestamp"])
def test_consistent_hash_can_hash_a_property(ch, name):
    exchange = ch.exchange("x-consistent-hash", {"hash-property": name})
    queues = [ch.bound_queue(exchange, "5") for _ in range(2)]
    for n in list(range(50)) * 2:
        ch.send_message(exchange, "same key", str(n), **{name: n if name == "timestamp" else str(n)})
    assert all(ch.confirms(100))
    first, second = (set(ch.drain(queue)) for queue in queues)
    assert first
    assert second
    assert not first & second


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ({"hash-property": "app_id"}, "Unsupported property"),
        ({"hash-property": "message_id", "hash-header": "tenant"}, "mutually exclusive"),
    ],
    ids=["unsupported property", "property and header"],
)
def test_consistent_hash_needs_one_supported_thing_to_hash(ch, arguments, phrase):
    with channel_error(406, Exchange.Declare, phrase):
        ch.exchange("x-consistent-hash", arguments)


def test_consistent_hash_sends_all_messages_without_the_header_to_one_queue(ch):
    exchange = ch.exchange("x-consistent-hash", {"hash-header": "tenant"})
    queues = [ch.bound_queue(exchange, "5") for _ in range(2)]
    for n in range(20):
        ch.publish(exchange, f"key-{n}")
    assert sorted(ch.depth(queue) for queue in queues) == [0, 20]


def test_consistent_hash_routes_everything_to_the_queues_that_remain(ch):
    exchange = ch.exchange("x-consistent-hash")
    unbound, kept, deleted = (ch.bound_queue(exchange, "3") for _ in range(3))
    ch.unbind(unbound, exchange, "3")
    ch.call(Queue.Delete(queue=deleted))
    for n in range(20):
        ch.publish(exchange, f"key-{n}")
    assert ch.depth(kept) == 20


@pytest.mark.parametrize(
    ("bound", "sent", "matches"),
    [
        (1, 1.0, False),
        (1.5, Field("f", 1.5), True),
        ("a", b"a", True),
        (b"a", "a", True),
        (True, True, True),
        (True, 1, False),
        (True, "true", False),
        ([1, "a"], [1, "a"], True),
        ([1], [2], False),
        ({"a": 1}, {"a": 1}, True),
        ({"a": 1}, {"a": 2}, False),
        (1, None, False),
    ],
    ids=str,
)
def test_headers_exchange_compares_values_of_every_kind(ch, bound, sent, matches):
    exchange = ch.exchange("headers")
    queue = ch.bound_queue(exchange, "", {"h": bound})
    ch.publish(exchange, "", headers={"h": sent})
    assert ch.depth(queue) == matches


def test_x_match_must_be_a_string(ch):
    with channel_error(406, Queue.Bind, "Invalid x-match field type"):
        ch.bound_queue(ch.exchange("headers"), "", {"x-match": 1})


def test_cc_names_queues_on_the_default_exchange_and_skips_what_is_not_a_string(ch):
    named, in_bytes = ch.queue(), ch.queue()
    ch.publish("", unique("missing"), headers={"CC": [1, None, named, in_bytes.encode(), named]})
    assert (ch.depth(named), ch.depth(in_bytes)) == (1, 0)


def test_cc_keys_match_topic_patterns_and_follow_exchange_bindings(ch):
    source, destination = ch.exchange("fanout"), ch.exchange("topic")
    ch.bind_exchange(source, destination)
    queue = ch.bound_queue(destination, "audit.*")
    ch.publish(source, "orders", "m", headers={"BCC": ["audit.orders"]})
    assert ch.drain(queue) == ["m"]


def test_bcc_must_be_an_array(ch):
    with channel_error(406, Basic.Publish, "invalid message"):
        ch.publish("", ch.queue(), headers={"BCC": 1})


def test_returned_message_has_no_bcc(ch):
    outcome = ch.publish(ch.exchange(), "to", mandatory=True, headers={"CC": ["cc"], "BCC": ["bcc"]})
    assert outcome.returned.headers == {"CC": ["cc"]}
