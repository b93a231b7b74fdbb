"""/metrics, as Prometheus reads it."""

import json
import re

import pytest

from harness import TIMEOUT, eventually
from harness.client10 import queue_address
from harness.target import free_ports

LABEL = r'(\w+)="((?:[^"\\\n]|\\[\\"n])*)"'
SAMPLE = re.compile(rf"(\w+)(?:\{{((?:{LABEL},?)+)\}})? (?P<value>[\d.]+)")


@pytest.fixture
def fetch(broker, api):
    def fetch(path="/metrics", port=broker.http_port, **options):
        return api.http.get(f"http://127.0.0.1:{port}{path}", timeout=TIMEOUT, **options)

    return fetch


@pytest.fixture
def scrape(fetch):
    """Checks the format, and returns a function that sums the series with a name and labels."""

    def scrape(*arguments, **options):
        response, series, types = fetch(*arguments, **{"auth": ("guest", "guest"), **options}), {}, []
        assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
        for line in response.text.removesuffix("\n").split("\n"):
            if line.startswith("# TYPE "):
                assert line.split()[2] not in types
                types.append(line.split()[2])
            elif not line.startswith("# HELP "):
                sample = SAMPLE.fullmatch(line)
                assert sample and sample[1].startswith(types[-1]), line
                labels = {(k, json.loads(f'"{v}"', strict=False)) for k, v in re.findall(LABEL, sample[2] or "")}
                key = sample[1], frozenset(labels)
                assert key not in series
                series[key] = float(sample["value"])

        def total(name, **labels):
            values = [value for key, value in series.items() if key[0] == name and labels.items() <= key[1]]
            return sum(values) if values else None

        return total

    return scrape


def test_counts_are_exact_under_rabbitmqs_names(ch, scrape):
    queue = ch.queue()
    ch.put(queue, "a", "bb", "ccc", "dddd")
    ch.ack(ch.take(queue, no_ack=False))
    ch.qos(1)
    ch.consume(queue)
    ch.delivery()
    ch.publish("", "nowhere", mandatory=True)
    expected = {
        "rabbitmq_connections": 1,
        "rabbitmq_channels": 1,
        "rabbitmq_consumers": 1,
        "rabbitmq_queues": 1,
        "rabbitmq_queue_messages": 3,
        "rabbitmq_queue_messages_ready": 2,
        "rabbitmq_queue_messages_unacked": 1,
        "rabbitmq_queue_messages_bytes": 9,
        "rabbitmq_global_messages_received_total": 5,
        "rabbitmq_global_messages_routed_total": 4,
        "rabbitmq_global_messages_confirmed_total": 5,
        "rabbitmq_global_messages_delivered_total": 2,
        "rabbitmq_global_messages_acknowledged_total": 1,
        "rabbitmq_global_messages_unroutable_returned_total": 1,
        "rabbitmq_message_size_bytes_sum": 11,
        "rabbitmq_alarms_free_disk_space_watermark": 0,
        "rabbitmq_identity_info": 1,
    }
    total = scrape()
    assert {name: total(name) for name in expected} == expected
    assert total("rabbitmq_process_resident_memory_bytes") > 1 << 20


def test_counters_do_not_fall_when_their_queue_and_connection_go(ch, api, scrape):
    queue = ch.queue()
    ch.put(queue, "m")
    ch.drain(queue)
    ch.client.close()
    api.delete("queues", "/", queue)
    total = scrape()
    names = ["global_messages_delivered_total", "queue_messages_published_total", "connections_closed_total"]
    assert [total(f"rabbitmq_{name}") for name in names] == [1, 1, 1]


def test_drops_are_counted_by_reason_and_the_books_balance(ch, scrape):
    short, brief = ch.queue({"x-max-length": 2}), ch.queue({"x-message-ttl": 0})
    ch.put(short, *"abcde")
    ch.put(brief, *"ab")
    ch.reject_next(short)
    ch.publish("", "nowhere")
    eventually(lambda: ch.depth(brief), 0)
    total = scrape()
    expected = {"maxlen": 3, "expired": 2, "rejected": 1, "unroutable": 1, "purged": 0}
    assert {reason: total("leveret_messages_dropped_total", reason=reason) for reason in expected} == expected
    left = sum(total(f"leveret_messages_{way}_total") for way in ["acknowledged", "moved", "dropped"])
    assert total("leveret_messages_entered_total") == left + total("rabbitmq_queue_messages") == 8
    assert scrape("/metrics/per-object")("leveret_queue_messages_dropped_total", queue=short, reason="maxlen") == 3


def test_each_awaited_confirm_adds_a_sync(ch, scrape):
    queue = ch.queue()
    before = scrape()("leveret_sync_duration_seconds_count")
    ch.put(queue, *"abcde")
    total = scrape()
    assert total("leveret_sync_duration_seconds_count") == before + 5
    assert total("leveret_sync_duration_seconds_bucket", le="+Inf") == before + 5
    assert 0 < total("leveret_sync_recent_max_seconds") <= total("leveret_sync_duration_seconds_sum")


@pytest.mark.parametrize("name", ["a/b", "100%", "a b", "订单", 'x"} 1\nforged{a="', "back\\n\\", "{a=b},#"])
def test_odd_names_round_trip(connect, api, scrape, name):
    api.write("vhosts", name)
    api.permit(name, "guest")
    ch = connect(vhost=name).channel()
    queue = ch.queue(name=name)
    ch.put(queue, "a", "b")
    assert scrape("/metrics/per-object")("rabbitmq_queue_messages", vhost=name, queue=queue) == 2
    detailed = scrape("/metrics/detailed", params={"family": "queue_coarse_metrics", "vhost": name})
    assert detailed("rabbitmq_detailed_queue_messages", vhost=name, queue=queue) == 2


def test_detailed_has_only_the_families_and_vhosts_asked_for(ch, scrape):
    ch.queue()
    total = scrape("/metrics/detailed?family=queue_consumer_count")
    assert (total("rabbitmq_detailed_queue_consumers"), total("rabbitmq_detailed_queue_messages")) == (0, None)
    assert scrape("/metrics/detailed?family=queue_consumer_count&vhost=v")("rabbitmq_detailed_queue_consumers") is None


def test_a_long_scrape_is_whole(ch, scrape):
    for number in range(600):
        ch.queue(name=f"q{number}", durable=False)
    assert scrape("/metrics/per-object")("rabbitmq_queue_info") == 600


def test_metrics_can_have_a_port_a_path_and_a_login(configure, api, fetch, scrape):
    port = free_ports()[0]
    configure(f"""
        prometheus.tcp.ip = 127.0.0.1
        prometheus.tcp.port = {port}
        prometheus.path = /m
        prometheus.authentication.enabled = true
    """)
    api.write("users", "app", json={"password": "p", "tags": "management"})
    assert [fetch("/m", port, auth=auth).status_code for auth in [None, ("guest", "x"), ("app", "p")]] == [401] * 3
    assert scrape("/m", port, auth=("guest", "guest"))("rabbitmq_queues") == 0
    assert fetch("/api/overview", port, auth=("guest", "guest")).status_code == 404


def test_delayed_retrying_and_deduplicated_messages_are_counted(ch, scrape):
    once = {"x-message-deduplication": True}
    exchange = ch.exchange("x-delayed-message", once | {"x-delayed-type": "direct"})
    queue = ch.queue(once | {"x-delayed-retry-type": "all", "x-delayed-retry-min": 3_600_000})
    for key in "abaaa":
        ch.publish(exchange, "", message_id=key, headers={"x-delay": 3_600_000})
    ch.put(queue, "job", "job", message_id="a")
    ch.reject_next(queue, requeue=True)
    ch.sync()
    sums = {
        "leveret_messages_delayed": 2,
        "leveret_messages_retrying": 1,
        "leveret_messages_deduplicated_total": 4,
        "leveret_messages_entered_total": 7,
        "rabbitmq_queue_messages": 1,
        "rabbitmq_queue_messages_ready": 0,
        "rabbitmq_queue_messages_bytes": 3,
    }
    total = scrape()
    assert {name: total(name) for name in sums} == sums
    total = scrape("/metrics/per-object")
    assert total("leveret_exchange_messages_delayed", exchange=exchange) == 2
    assert total("leveret_exchange_messages_deduplicated_total", exchange=exchange) == 3
    for name in ["leveret_queue_messages_retrying", "leveret_queue_messages_deduplicated_total"]:
        assert total(name, queue=queue) == total("rabbitmq_queue_messages", queue=queue) == 1


def test_lost_and_found_shows_what_it_keeps(ch, held, scrape):
    for _ in range(3):
        ch.publish("amq.direct", "stray", bytes(10_000))
    assert scrape()("leveret_lost_and_found_messages") == 3
    assert 30_000 < scrape()("leveret_lost_and_found_bytes") < 33_000
    held.discard(all=True)
    assert scrape()("leveret_lost_and_found_messages") == scrape()("leveret_lost_and_found_bytes") == 0


def test_each_protocol_has_its_own_series(scrape, ch, session):
    queue = ch.queue()
    ch.put(queue, "a")
    session.put(queue, "bb", "cc")
    session.receiver(queue_address(queue)).deliveries(3)
    total = scrape()
    names = ["global_messages_received_total", "global_messages_delivered_total", "global_consumers"]
    for protocol, expected in [("amqp091", [1, 0, 0, 1]), ("amqp10", [2, 3, 1, 4])]:
        found = [total(f"rabbitmq_{name}", protocol=protocol) for name in [*names, "message_size_bytes_sum"]]
        assert found == expected


def test_transient_messages_and_acknowledgements_cause_no_sync_each(scrape, connect):
    ch = connect().channel(confirm=False)
    ch.consume(queue := ch.queue())
    before = scrape()("leveret_sync_duration_seconds_count")
    for _ in range(300):
        ch.send_message("", queue, delivery_mode=1)
        ch.ack(ch.delivery())
    assert scrape()("leveret_sync_duration_seconds_count") - before < 100
