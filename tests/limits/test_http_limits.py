"""The limits of the HTTP API."""

import base64
import json
import time
from select import select

import pytest

from harness import Basic, Queue, Wire, content_header, frame, method_payload
from harness.client import HEADER, METHOD
from harness.held import answer, refused
from harness.management import ADMINISTRATOR

pytestmark = pytest.mark.usefixtures("capped")
KIB, MIB = 1 << 10, 1 << 20
LOGIN = b"Host: localhost\r\nAuthorization: Basic " + base64.b64encode(b"guest:guest") + b"\r\n"


@pytest.fixture
def raw(broker):
    """Sends these bytes on a new connection."""
    wires = []

    def raw(data):
        wires.append(Wire(("127.0.0.1", broker.http_port)))
        wires[-1].write(data)
        return wires[-1]

    yield raw
    for wire in wires:
        wire.drop()


def status_of(wire):
    return int(wire.read(12)[-3:])


def publish(api, queue, **fields):
    message = {"routing_key": queue, "properties": {}, "payload": "", "payload_encoding": "string"}
    return api.post("exchanges", "/", "amq.default", "publish", json=message | fields)


def get(api, queue):
    request = {"count": 1 << 30, "ackmode": "ack_requeue_false", "encoding": "auto"}
    return answer(api.post("queues", "/", queue, "get", json=request))


def test_head(raw):
    start = b"GET /api/overview HTTP/1.1\r\n" + LOGIN + b"Filler: "
    assert status_of(raw(start + b"x" * 63 * KIB + b"\r\n\r\n")) == 200
    assert status_of(raw(start + b"x" * 100 * KIB)) == 431


def test_body_of_unstated_length(api, raw):
    assert api.put("queues", "/", "q", data=b"{}".ljust(MIB)).status_code == 201
    head = b"PUT /api/queues/%2F/q HTTP/1.1\r\n" + LOGIN + b"Transfer-Encoding: chunked\r\n\r\n"
    assert status_of(raw(head + b"%x\r\n" % (1 << 40) + b" " * (MIB + 1))) == 413


def test_publish(api, ch, raw):
    queue, body = ch.queue(), bytes(range(256)) * (16 * MIB // 256)
    answer(publish(api, queue, payload=base64.encodebytes(body).decode(), payload_encoding="base64"))
    head = b"POST /api/exchanges/%2F/amq.default/publish HTTP/1.1\r\n" + LOGIN
    assert status_of(raw(head + b"Content-Length: %d\r\n\r\n" % (1 << 40))) == 413
    answer(publish(api, queue, properties={"headers": {"filler": "x" * 127 * KIB}}))
    refused(publish(api, queue, properties={"headers": {"filler": "x" * 512 * KIB}}), 400)
    refused(publish(api, queue, properties={"headers": {"filler": [0] * 4 * MIB}}), 400, "at most 1048576 bytes")
    assert [ch.take(queue).body, ch.take(queue).body, ch.get(queue)] == [body, b"", None]


def test_get_by_count(api, ch):
    queue = ch.queue()
    empty = frame(METHOD, 1, method_payload(Basic.Publish(routing_key=queue))) + frame(HEADER, 1, content_header(0))
    ch.client.write(empty * 60_000)
    assert ch.depth(queue) == 60_000
    assert [len(get(api, queue)) for _ in range(2)] == [50_000, 10_000]


def test_get_by_size(api, ch):
    queue = ch.queue()
    # JSON spells each of these bytes with six.
    ch.put(queue, *[bytes(MIB)] * 40)
    taken = len(get(api, queue))
    assert taken == 31  # a sixteenth of the memory
    assert ch.depth(queue) == 40 - taken


@pytest.mark.parametrize(
    ("within", "past"),
    [
        ({"page_size": 500}, {"page_size": 1 << 40}),
        ({"columns": ",".join(["name"] * 200)}, {"columns": ",".join(["name"] * 5000)}),
        ({"lengths_age": 2500, "lengths_incr": 5}, {"lengths_age": 1 << 31, "lengths_incr": 1}),
        ({"name": "x" * KIB}, {"name": "x" * 32 * KIB}),
        ({"name": "(q{9}){9}", "use_regex": "true"}, {"name": "((q{999}){999}){999}", "use_regex": "true"}),
    ],
    ids=["page", "columns", "samples", "name", "compiled name"],
)
def test_list(api, within, past):
    answer(api.get("queues", params={"page": 1} | within))
    refused(api.get("queues", params={"page": 1} | past), 400)


def test_list_of_messages(ch, held):
    queue = ch.queue()
    for _ in range(10_001):
        ch.send_message("", queue)
    assert ch.depth(queue) == 10_001
    assert len(answer(held.get("queues", "/", queue, "messages", limit=10_000))["items"]) == 10_000
    refused(held.get("queues", "/", queue, "messages", limit=1 << 40), 400)


@pytest.mark.parametrize("past", ["x" * 512 * KIB, "((x{999}){999}){999}", "(" * 8000], ids=["long", "large", "deep"])
def test_pattern(api, past):
    api.policy("/", {"max-length": 1}, pattern="x" * 16 * KIB)
    refused(api.put("policies", "/", "p", json={"pattern": past, "definition": {"max-length": 1}}), 400)


def test_console_sessions(api):
    cookies = []
    for _ in range(200):
        cookies.append(api.post("session").headers["set-cookie"].split(";")[0])
        api.http.cookies.clear()
    asks = (api.get("whoami", auth=None, headers={"cookie": it, "x-requested-with": "test"}) for it in cookies)
    assert [reply.status_code for reply in asks] == [401] * 136 + [200] * 64


@pytest.mark.slow
def test_request_that_never_ends(raw):
    start, began = b"PUT /api/queues/%2F/q HTTP/1.1\r\n" + LOGIN, time.monotonic()
    half_a_head, half_a_body = raw(start), raw(start + b"Content-Length: 2\r\n\r\n{")
    half_a_head.read_until_closed()
    assert time.monotonic() - began > 9
    half_a_body.socket.settimeout(70)
    assert status_of(half_a_body) == 408
    assert time.monotonic() - began > 59


@pytest.mark.slow
def test_definitions(api, raw):
    api.write("vhosts", "v", json={})
    names = [f"orders.tenant-{number:05}" for number in range(20_000)]
    queues = [{"vhost": "v", "name": name, "durable": True, "auto_delete": False, "arguments": {}} for name in names]
    common = {"vhost": "v", "source": "amq.direct", "destination_type": "queue", "arguments": {}}

    def post(keys):
        bindings = [common | {"destination": it, "routing_key": f"{it}.{key}"} for it in names for key in range(keys)]
        file = json.dumps({"queues": queues, "bindings": bindings}).encode().ljust(32_000_000)
        return api.http.post(api.base + "definitions", file, auth=ADMINISTRATOR, timeout=300)

    too_much = post(9)
    assert too_much.status_code == 400 and "no memory for" in too_much.text
    assert api.read("queues", "v") == []
    assert post(7).status_code == 204
    head = b"POST /api/definitions HTTP/1.1\r\n" + LOGIN
    assert status_of(raw(head + b"Content-Length: 32000001\r\n\r\n")) == 413
    assert len(api.read("bindings", "v", "e", "amq.direct", "q", names[-1])) == 7
    assert api.http.delete(api.base + "vhosts/v", auth=ADMINISTRATOR, timeout=300).status_code == 204


@pytest.mark.slow
def test_sources_of_loss(connect, held):
    channel = connect().channel(confirm=False)

    def lose_one_in_each(numbers):
        for name in map("q{}".format, numbers):
            channel.send(Queue.Declare(queue=name, durable=True, nowait=True, arguments={"x-max-length": 0}))
            channel.send_message("", name)
            channel.send(Queue.Delete(queue=name, nowait=True))
        channel.sync()
        return held.summary(limit=10_000)

    assert lose_one_in_each(range(20_000)) == {(f"q{number}", "maxlen"): (1, 1) for number in range(20_000)}
    summary = lose_one_in_each(range(20_000, 60_000))
    assert len(summary) <= 20_000
    assert sum(total for _, total in summary.values()) == 60_000
    assert summary["*", "maxlen"][1] >= 40_000


def test_requests_past_the_limit_wait_for_their_share(api, raw):
    """512 MB have 122 shares, and a large body takes four."""
    head = b"PUT /api/queues/%2F/q HTTP/1.1\r\n" + LOGIN + b"Content-Length: 100000\r\nExpect: 100-continue\r\n\r\n"
    admitted = [raw(head) for _ in range(30)]
    assert [status_of(wire) for wire in admitted] == [100] * 30
    assert api.get("overview").ok
    waiting = raw(head)
    assert waiting.socket not in select([waiting.socket], [], [], 0.3)[0]
    admitted[0].drop()
    assert status_of(waiting) == 100


@pytest.mark.parametrize("columns", [None, "name,consumer_details.consumer_tag", "consumer_details", "name"])
def test_queue_lists_every_one_of_many_consumers(api, ch, columns):
    few, many = ch.queue(name="few"), ch.queue(name="many")
    ch.consume(few)
    tags = [ch.consume(many) for _ in range(600)]
    small, large = (api.get("queues", "/", name, params={"columns": columns}).json() for name in (few, many))
    assert large.keys() == small.keys()
    if columns != "name":
        assert sorted(it["consumer_tag"] for it in large["consumer_details"]) == sorted(tags)
        assert large["consumer_details"][0].keys() == small["consumer_details"][0].keys()


def test_a_reply_says_when_a_body_that_was_not_read_ends_the_connection(raw, api, ch):
    head = f"DELETE /api/queues/%2F/{ch.queue()} HTTP/1.1\r\nContent-Length: 2\r\n".encode()
    reply = raw(head + LOGIN + b"\r\n").socket.recv(4096)
    assert reply.startswith(b"HTTP/1.1 204") and b"connection: close" in reply
    assert "connection" not in api.put("queues", "/", "q", json={}).headers
