"""AMQP 1.0: declaring, inspecting and deleting over RabbitMQ's pair of management links."""

from urllib.parse import quote

import pytest

from harness import VHOST, Exchange, Queue, eventually, unique
from harness.client10 import Ended, Management, ends, exchange_address, queue_address
from harness.management import pick
from harness.types10 import Array, UInt, ULong, amqp_value, typed

QUEUE = {"durable": True, "exclusive": False, "auto_delete": False, "arguments": {}}
EXCHANGE = {"type": "direct", "durable": True, "auto_delete": False, "internal": False, "arguments": {}}


@pytest.fixture
def call(session):
    return Management(session).request


@pytest.fixture
def name(client):
    """For a queue or an exchange, which is deleted after the test."""
    name = unique("订单/a b")
    client.declared += [(VHOST, Queue.Delete(queue=name)), (VHOST, Exchange.Delete(exchange=name))]
    return name


def test_the_links_are_paired_and_a_response_is_settled_and_correlated(session):
    management = Management(session)
    for link in [management.requests, management.responses]:
        assert link.remote.properties["paired"] is True
        assert link.remote.source.address == link.remote.target.address == "/management"
    request = {"message_id": ULong(7), "subject": "GET", "to": "/queues/missing", "reply_to": "$me"}
    management.requests.send_message(amqp_value(None), settled=True, **request)
    response = management.responses.delivery()
    assert typed([response.properties.subject, response.properties.correlation_id]) == typed(["404", ULong(7)])
    assert (response.is_settled, response.application, type(response.value)) == (True, {"http:response": "1.1"}, str)


def test_credit_for_requests_is_renewed(call):
    assert {call("GET", "/queues/missing")[0] for _ in range(500)} == {404}


@pytest.mark.parametrize("kind", ["classic", "quorum", "stream"])
def test_a_queue_is_declared_and_described(call, name, kind):
    body = QUEUE | {"arguments": {"x-queue-type": kind, "x-max-length-bytes": 5000}}
    expected = body | {"name": name, "vhost": VHOST, "type": kind}
    expected |= {"message_count": ULong(0), "consumer_count": UInt(0)}
    for verb, sent, code in [("PUT", body, 201), ("PUT", body, 200), ("GET", None, 200)]:
        status, queue = call(verb, queue_address(name), sent)
        assert (status, typed(pick(queue, *expected))) == (code, typed(expected))
        assert typed(queue["replicas"]) == typed(Array([str(queue["leader"])]))


def test_a_queue_is_durable_and_classic_by_default(call, name):
    queue = call("PUT", queue_address(name), {})[1]
    assert (queue["durable"], queue["exclusive"], queue["auto_delete"], queue["type"]) == (
        True,
        False,
        False,
        "classic",
    )


def test_get_purge_and_delete_count_messages(call, ch):
    address = queue_address(queue := ch.queue())
    ch.put(queue, *"abc")
    assert call("GET", address)[1]["message_count"] == 3
    assert typed(list(call("DELETE", address + "/messages"))) == typed([200, {"message_count": ULong(3)}])
    ch.put(queue, "d")
    assert [call("DELETE", address) for _ in range(2)] == [(200, {"message_count": 1}), (200, {"message_count": 0})]
    assert (call("GET", address)[0], call("DELETE", address + "/messages")[0]) == (404, 404)


def test_an_exclusive_queue_belongs_to_its_connection(call, session, connect10, ch, name):
    address, body = queue_address(name), QUEUE | {"exclusive": True}
    assert call("PUT", address, body)[0] == 201
    session.client.session().receiver(address)
    other = Management(connect10().session()).request
    assert [other("PUT", address, body)[0], other("DELETE", address)[0]] == [400, 400]
    assert other("GET", address)[1]["consumer_count"] == 1
    session.client.close()
    eventually(lambda: ch.exists(name), False)


def test_an_auto_delete_queue_goes_with_its_last_receiver(call, session, ch, name):
    call("PUT", queue_address(name), QUEUE | {"auto_delete": True})
    session.receiver(queue_address(name)).detach()
    eventually(lambda: ch.exists(name), False)


def test_an_exchange_is_declared_and_deleted(call, ch, name):
    assert [call("PUT", exchange_address(name), EXCHANGE) for _ in range(2)] == [(204, None)] * 2
    assert ch.exists(exchange=name)
    assert [call("DELETE", exchange_address(name)) for _ in range(2)] == [(204, None)] * 2
    assert not ch.exists(exchange=name)


@pytest.mark.parametrize(
    ("verb", "path", "body", "status"),
    [
        ("PUT", "/queues/{queue}", QUEUE | {"durable": False}, 409),
        ("PUT", "/queues/{queue}", QUEUE | {"arguments": {"x-max-length": 1}}, 409),
        ("PUT", "/queues/new", QUEUE | {"arguments": {"x-max-length": "text"}}, 409),
        ("PUT", "/queues/amq.new", QUEUE, 403),
        ("PUT", "/queues/", QUEUE, 400),
        ("PUT", "/exchanges/{exchange}", EXCHANGE | {"type": "topic"}, 409),
        ("PUT", "/exchanges/new", EXCHANGE | {"type": "nonsense"}, 400),
        ("PUT", "/exchanges/amq.new", EXCHANGE, 403),
        ("DELETE", "/exchanges/amq.direct", None, 403),
    ],
)
def test_a_refused_request_has_a_status_and_a_reason(call, ch, verb, path, body, status):
    code, reason = call(verb, path.format(queue=ch.queue(), exchange=ch.exchange()), body)
    assert (code, type(reason)) == (status, str)
    assert call("GET", "/queues/new")[0] == 404


@pytest.mark.parametrize(("source", "status"), [("missing", 400), ("", 403)])
def test_a_binding_needs_a_source_that_can_be_bound(call, ch, source, status):
    binding = {"source": source, "destination_queue": ch.queue(), "binding_key": "k", "arguments": {}}
    assert call("POST", "/bindings", binding)[0] == status


@pytest.mark.parametrize("kind", ["queue", "exchange"])
def test_bindings_are_made_listed_and_deleted_by_their_location(call, ch, kind):
    source, (exchange, queue), key = ch.exchange(), ch.sink(), "键 a;b=c&d/e"
    destination = queue if kind == "queue" else exchange
    plain = {"source": source, f"destination_{kind}": destination, "binding_key": key, "arguments": {}}
    bindings = [plain, plain | {"arguments": {"a": 1}}]
    for binding in [*bindings, plain | {"binding_key": "other"}]:
        assert call("POST", "/bindings", binding) == (204, None)
    query = f"/bindings?src={source}&dst{kind[0]}={destination}&key={quote(key, safe='')}"
    while bindings:
        assert not ch.publish(source, key, mandatory=True).returned
        status, found = call("GET", query)
        found.sort(key=lambda it: len(it["arguments"]))
        assert (status, [pick(it, *plain) for it in found]) == (200, bindings)
        assert call("DELETE", found[-1]["location"]) == (204, None)
        bindings.pop()
    assert call("GET", query) == (200, [])
    assert ch.publish(source, key, mandatory=True).returned


def test_a_binding_without_arguments_is_deleted_by_a_path_that_the_client_builds(call, ch):
    queue = ch.bound_queue(exchange := ch.exchange(), "a b")
    for _ in range(2):
        assert call("DELETE", f"/bindings/src={exchange};dstq={queue};key=a%20b;args=") == (204, None)
    assert ch.publish(exchange, "a b", mandatory=True).returned


@pytest.mark.parametrize(("verb", "path"), [("GET", "/nonsense"), ("PATCH", "/queues/q"), ("PUT", "/queues/q")])
def test_a_request_that_makes_no_sense_is_an_error(call, verb, path):
    try:
        assert call(verb, path, "nonsense")[0] >= 400
    except Ended as ended:
        assert ended.error


def test_a_response_over_the_receiver_s_size_is_not_sent(session, ch):
    with ends(condition="amqp:link:message-size-exceeded"):
        Management(session, max_message_size=50).request("GET", f"/queues/{ch.queue()}")
