"""Streams in the management API, and which policies apply to them."""

import pytest

from harness import (
    USER,
    Queue,
    channel_error,
    eventually,
)
from harness.management import pick
from harness.streams import OWN_ARGUMENTS, STREAM, reader, stream_of

FOREIGN_POLICY_KEYS = {
    "expires": 600000,
    "message-ttl": 600000,
    "dead-letter-exchange": "dead",
    "dead-letter-routing-key": "dead",
    "dead-letter-strategy": "at-most-once",
    "max-length": 5,
    "max-in-memory-length": 5,
    "max-in-memory-bytes": 5000,
    "overflow": "drop-head",
    "queue-mode": "lazy",
    "delivery-limit": 5,
    "queue-master-locator": "min-masters",
    "target-group-size": 1,
}


def policies_in_force(api, vhost):
    return {queue["name"]: queue.get("policy") for queue in api.read("queues", vhost)}


@pytest.mark.management
def test_apply_to_selects_streams(api, vhost, vch):
    api.policy(vhost, {"max-age": "7D"}, name="fallback")
    applies = dict.fromkeys(["streams", "queues", "all"], True)
    applies |= dict.fromkeys(["classic_queues", "quorum_queues", "exchanges"], False)
    for kind in applies:
        api.policy(vhost, {"max-length-bytes": 1 << 30}, pattern=f"^{kind}$", apply_to=kind, priority=1, name=kind)
        vch.queue(STREAM, name=kind)
    eventually(lambda: policies_in_force(api, vhost), {kind: kind if applies[kind] else "fallback" for kind in applies})


@pytest.mark.management
def test_policy_with_a_key_that_streams_lack_gives_way_to_the_next(api, vhost, vch):
    api.policy(vhost, {"max-age": "7D"}, name="fallback")
    allowed = {argument.removeprefix("x-"): value for argument, value in OWN_ARGUMENTS.items()}
    allowed |= {"stream-filter-size-bytes": 32, "consumer-timeout": 600000, "queue-version": 2}
    for key, value in (allowed | FOREIGN_POLICY_KEYS).items():
        api.policy(vhost, {"max-length-bytes": 1 << 30, key: value}, pattern=f"^{key}$", priority=1, name=key)
        vch.queue(STREAM, name=key)
    expected = {key: key for key in allowed} | dict.fromkeys(FOREIGN_POLICY_KEYS, "fallback")
    eventually(lambda: policies_in_force(api, vhost), expected)


@pytest.mark.management
@pytest.mark.parametrize(
    ("collection", "key", "value"),
    [
        *[("policies", "max-age", value) for value in ("1d", "0s", "1")],
        *[("policies", "stream-max-segment-size-bytes", value) for value in (-1, "big", 3_000_000_001)],
        *[("policies", "stream-filter-size-bytes", value) for value in (15, 256)],
        ("policies", "initial-cluster-size", -1),
        ("operator-policies", "max-age", "7D"),
        ("operator-policies", "stream-max-segment-size-bytes", 5000),
    ],
)
def test_invalid_policy_is_a_bad_request(api, vhost, collection, key, value):
    response = api.put(collection, vhost, "p", json={"pattern": ".*", "definition": {key: value}})
    assert (response.status_code, response.json()["error"]) == (400, "bad_request")


@pytest.mark.management
def test_default_type_of_stream_applies_to_what_can_be_one(api, connect):
    vhost = api.vhost(default_queue_type="stream")
    api.permit(vhost, USER)
    ch = connect(vhost=vhost).channel()
    queues = [ch.queue(**flags) for flags in ({}, {"durable": False}, {"exclusive": True}, {"auto_delete": True})]
    assert [api.read("queues", vhost, queue)["type"] for queue in queues] == ["stream", "classic", "classic", "classic"]
    ch.queue(STREAM, name=queues[0])
    with channel_error(406, Queue.Declare, "invalid arg 'x-max-length'"):
        ch.queue({"x-max-length": 1})


@pytest.mark.management
def test_api_counts_every_message_as_ready_and_lists_readers(api, vhost, vch):
    stream = stream_of(vch, *"abc")
    channel = reader(vch, stream, prefetch=2)
    channel.ack(channel.delivery())
    expected = {
        "type": "stream", "state": "running", "durable": True, "arguments": STREAM,
        "messages": 3, "messages_ready": 3, "messages_unacknowledged": 0, "consumers": 1,
    }  # fmt: skip
    eventually(lambda: {key: it for key, it in api.read("queues", vhost, stream).items() if key in expected}, expected)
    eventually(lambda: [it["arguments"] for it in api.read("consumers", vhost)], [{"x-stream-offset": "first"}])


@pytest.mark.management
def test_api_declares_publishes_to_and_deletes_a_stream(api, vhost, vch):
    assert api.put("queues", vhost, "s", json={"durable": False, "arguments": STREAM}).status_code == 400
    assert api.put("queues", vhost, "s", json={"durable": True, "arguments": STREAM}).status_code == 201
    message = {"routing_key": "s", "properties": {}, "payload": "m", "payload_encoding": "string"}
    assert api.post("exchanges", vhost, "amq.default", "publish", json=message).json() == {"routed": True}
    assert reader(vch, "s").delivery().text == "m"
    assert api.delete("queues", vhost, "s", params={"if-empty": "true", "if-unused": "true"}).status_code == 204


@pytest.mark.management
def test_api_will_not_get_from_or_purge_a_stream(api, vhost, vch):
    stream, body = stream_of(vch, "m"), {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}
    for name, response in [
        ("basic.get", api.post("queues", vhost, stream, "get", json=body)),
        ("queue.purge", api.delete("queues", vhost, stream, "contents")),
    ]:
        assert (response.status_code, response.json()["error"]) == (400, "bad_request")
        assert f"{name} not supported by stream queues" in response.json()["reason"]


@pytest.mark.management
def test_definitions_carry_a_stream_to_another_vhost(api, vhost, vch):
    stream, other = vch.queue(STREAM | OWN_ARGUMENTS), api.vhost()
    definitions = api.read("definitions", vhost)
    assert [queue["arguments"] for queue in definitions["queues"]] == [STREAM | OWN_ARGUMENTS]
    assert api.post("definitions", other, json=definitions).ok
    assert api.read("queues", other, stream)["type"] == "stream"


@pytest.mark.management
def test_feature_flags_say_that_streams_are_enabled(api):
    flags = {flag["name"]: flag for flag in api.read("feature-flags")}
    for name in ("stream_queue", "stream_filtering", "quorum_queue"):
        assert pick(flags[name], "state", "stability") == {"state": "enabled", "stability": "required"}
        assert flags[name].keys() >= {"desc", "doc_url", "provided_by"}
