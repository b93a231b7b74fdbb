"""`leveret explain` and `doctor`."""

import json
import re
from pathlib import Path

import pytest

from harness.commands import DATA, INCOMPLETE, UNAVAILABLE

DEFINITIONS = {
    "permissions": [{"user": "absent", "vhost": "/", "configure": "", "write": "", "read": ""}],
    "policies": [{"vhost": "店铺", "name": "dlx", "pattern": "^订单", "definition": {"dead-letter-exchange": "死信"}}],
    "queues": [{"vhost": "店铺", "name": "订单"}, {"vhost": "/", "name": "订单"}],
}


def test_explain(ch, leveret, data):
    ch.bind(ch.queue(name="orders"), "amq.topic", "order.*")
    ch.bind("orders", "amq.headers", arguments={"version": 2, "region": "eu"})
    assert leveret("explain", "amq.topic", "order.created") == (
        "exchange 'amq.topic' (topic) routes it\n"
        "  the binding 'order.*' takes it to queue 'orders'\n\n"
        "It reaches 1 queue: 'orders'.\n"
    )
    miss = leveret("explain", "amq.topic", "order.created.eu")
    assert "It reaches no queue." in miss and re.search(r"'order\.\*' +queue 'orders' +'\*' stands for exactly", miss)
    assert data("explain", "", "orders")["queues"] == ["orders"]
    assert data("explain", "amq.headers", "-H", "version=2", "--properties", '{"headers": {"region": "eu"}}')["routed"]


def test_doctor_fails_on_an_error_but_not_on_a_warning(ch, leveret, data):
    assert leveret("doctor") == "0 errors, 0 warnings.\n"
    ch.queue(name="cache", durable=False)
    assert leveret("doctor").startswith("warning: queue 'cache' [non_durable_queue]\n")
    ch.queue({"x-dead-letter-exchange": "dlx"})
    assert leveret("doctor", status=1).endswith("1 error, 1 warning.\n")
    assert [item["severity"] for item in data("doctor", status=1)["items"]] == ["error", "warning"]


def test_doctor_gives_no_all_clear_for_what_it_did_not_check(api, broker, ch, leveret, data):
    ch.queue({"x-dead-letter-exchange": "gone"})
    login = api.user("/", "management", read="^$")
    url = f"http://{login['user']}:pass%20phrase@127.0.0.1:{broker.http_port}"
    assert leveret("doctor", "--url", url, status=INCOMPLETE).endswith("0 warnings. Not everything was checked.\n")
    file = json.dumps({"queues": [{"name": "sensor", "type": "rabbit_mqtt_qos0_queue"}, {"name": "q"}]}).encode()
    assert "Not everything" in leveret("doctor", "-", stdin=file, status=INCOMPLETE)
    assert "no MQTT" in data("doctor", "-", stdin=file, status=INCOMPLETE)["left_out"][0]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_doctor_checks_a_file_with_no_broker(broker, tmp_path, leveret, data, encoding, newline):
    broker.kill()
    file = tmp_path / "定义.json"
    file.write_text(json.dumps(DEFINITIONS, indent=2, ensure_ascii=False), encoding, newline=newline)
    assert leveret("doctor", file, status=1).startswith(
        "error: queue '订单' in vhost '店铺' [dead_letter_exchange_missing]"
    )
    assert [item["vhost"] for item in data("doctor", "-", stdin=file.read_bytes(), status=1)["items"]] == ["店铺"]
    assert leveret("doctor", file, "-p", "/") == "0 errors, 0 warnings.\n"
    assert "cannot reach the broker" in leveret("doctor", status=UNAVAILABLE)


@pytest.mark.parametrize("name", ["ctl", "http", "vhost"])
def test_doctor_says_the_same_of_an_export_of_rabbitmq_as_of_a_broker_that_imported_it(api, shell, name):
    file = Path(__file__).with_name("recorded") / f"definitions-{name}.json"

    def items(*arguments):
        listing = json.loads(shell("bash", "-c", 'leveret doctor --json "$@"; test $? -le 2', "-", *arguments))
        return sorted((item["check"], item["source"]["name"], item["problem"]) for item in listing["items"])

    offline = items(file)
    assert api.post("definitions", *(["/"] if name == "vhost" else []), data=file.read_bytes()).ok
    live = shell("leveret", "ctl", "-s", "list_vhosts").splitlines()
    assert offline and offline == sorted(item for vhost in live for item in items("-p", vhost))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a JSON object"),
        (b'{"queues": [', "not valid JSON"),
        (b'{"name": "another kind of file"}', "defines no"),
        (b'{"queues": [{"name": "q", "arguments": {"x-message-ttl": "1"}}]}', "invalid arg 'x-message-ttl'"),
    ],
)
def test_doctor_names_what_is_wrong_with_a_file(leveret, content, cause):
    assert cause in leveret("doctor", "-", stdin=content, status=DATA)
