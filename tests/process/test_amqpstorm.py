"""AMQPStorm's management client drives every call that it has, except `top`, which needs a RabbitMQ plugin."""

import pytest
from amqpstorm.management import ApiError, ManagementApi

from harness import connection_error


@pytest.fixture
def storm(broker):
    storm = ManagementApi(f"http://127.0.0.1:{broker.http_port}", "guest", "guest")
    storm.http_client.session.trust_env = False
    return storm


def names(items):
    return [item["name"] for item in items]


def status_of(call, *arguments, **options):
    with pytest.raises(ApiError) as refusal:
        call(*arguments, **options)
    return refusal.value.error_code


def test_broker(storm):
    overview = storm.overview()
    assert names(storm.nodes()) == [overview["node"]]
    assert storm.node(overview["node"])["running"]
    assert storm.cluster_name() == {"name": overview["cluster_name"]}
    assert storm.whoami()["tags"] == ["administrator"]
    assert storm.healthchecks.get() == storm.healthchecks.get(overview["node"]) == {"status": "ok"}
    assert storm.aliveness_test() == {"status": "ok"}
    books = storm.queue.get("aliveness-test")["books"]
    assert (books["in"], books["acknowledged"]) == (1, 1)


def test_virtual_hosts_users_and_permissions(storm):
    storm.virtual_host.create("a/b")
    assert (names(storm.virtual_host.list()), storm.virtual_host.get("a/b")["name"]) == (["/", "a/b"], "a/b")
    for name in ("ann", "bob", "cy"):
        storm.user.create(name, "secret", tags="monitoring")
    assert storm.user.get("ann")["tags"] == ["monitoring"]
    storm.user.set_permission("ann", "a/b", configure_regex="^c")
    permission = {"user": "ann", "vhost": "a/b", "configure": "^c", "write": ".*", "read": ".*"}
    assert [storm.user.get_permission("ann", "a/b")] == storm.user.get_permissions("ann") == [permission]
    assert [entry["user"] for entry in storm.virtual_host.get_permissions("a/b")] == ["ann", "guest"]
    storm.user.delete_permission("ann", "a/b")
    assert status_of(storm.user.get_permission, "ann", "a/b") == 404
    storm.user.delete("ann")
    storm.user.delete(["bob", "cy"])
    storm.virtual_host.delete("a/b")
    assert (names(storm.user.list()), names(storm.virtual_host.list())) == (["guest"], ["/"])


def test_exchanges(storm):
    storm.exchange.declare("from", "topic", durable=True)
    storm.exchange.declare("to", "fanout", internal=True)
    assert (storm.exchange.get("from")["type"], storm.exchange.declare("to", passive=True)["internal"]) == (
        "topic",
        True,
    )
    assert names(storm.exchange.list(name="^(from|to)$", use_regex=True, page_size=1)) == ["from", "to"]
    storm.exchange.bind("to", "from", "a.*")
    assert [binding["destination"] for binding in storm.exchange.bindings("from")] == ["to"]
    storm.exchange.unbind("to", "from", "a.*")
    assert storm.exchange.bindings("from") == []
    storm.exchange.delete("to")
    assert "to" not in names(storm.exchange.list(show_all=True))


def test_queues_and_messages(storm):
    assert storm.queue.list() == []
    for name in ("q1", "q2", "other"):
        storm.queue.declare(name, durable=True, arguments={"x-max-length": 9})
    assert names(storm.queue.list(name="q", page_size=1)) == ["q1", "q2"]
    storm.queue.bind("q1", "amq.direct", "key")
    assert [binding["source"] for binding in storm.queue.bindings("q1")] == ["", "amq.direct"]
    for body in ("一", "二", "三"):
        assert storm.basic.publish(body, "key", "amq.direct", properties={"app_id": "shop"}) == {"routed": True}
    assert [message.body for message in storm.basic.get("q1", requeue=True, count=5)] == ["一", "二", "三"]
    [taken] = storm.basic.get("q1")
    assert (taken.body, taken.app_id, storm.queue.get("q1")["messages"]) == ("一", "shop", 2)
    storm.queue.purge("q1")
    assert storm.queue.declare("q1", passive=True)["messages"] == 0
    storm.queue.unbind("q1", "amq.direct", "key")
    assert storm.basic.publish("lost", "key", "amq.direct") == {"routed": False}
    storm.queue.delete("q1")
    assert names(storm.queue.list(show_all=True, page_size=None)) == ["other", "q2"]


def test_connections_and_channels(storm, ch):
    ch.consume(ch.queue(), "worker")
    [connection], [channel] = names(storm.connection.list()), names(storm.channel.list())
    assert storm.connection.get(connection)["channels"] == 1
    assert [consumer["consumer_tag"] for consumer in storm.channel.get(channel)["consumer_details"]] == ["worker"]
    storm.connection.close(connection, "enough")
    with connection_error(320, None, "CONNECTION_FORCED - enough"):
        ch.client.wait_for_close()
    assert status_of(storm.connection.get, connection) == 404
