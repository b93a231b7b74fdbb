"""Importing definitions: RabbitMQ's own exports, atomicity, and what Leveret cannot honour."""

import http.client
import json

import pytest

from ctl_session import RECORDED
from harness import TIMEOUT

SECTIONS = (
    "users", "permissions", "topic_permissions", "global_parameters", "parameters", "policies", "queues", "exchanges",
    "bindings",
)  # fmt: skip
QUEUE = {"vhost": "new", "name": "q", "durable": True, "arguments": {}}
BINDING = {"vhost": "new", "source": "amq.direct", "destination": "q", "destination_type": "queue", "routing_key": ""}
PERMISSION = {"user": "new", "vhost": "new", "configure": ".*", "write": ".*", "read": ".*"}
POLICY = {"vhost": "new", "name": "p", "pattern": "", "definition": {"max-length": 1}}
SOUND = {
    "vhosts": [{"name": "new"}],
    "users": [{"name": "new", "password": "密码", "tags": "management"}, {"name": "guest", "password": "changed"}],
    "permissions": [PERMISSION],
    "policies": [POLICY],
    "exchanges": [{"vhost": "/", "name": "订单", "type": "topic"}],
    "queues": [QUEUE],
    "bindings": [BINDING],
}


def recorded(name):
    return (RECORDED / f"definitions-{name}.json").read_bytes()


def entries(definitions, section):
    """Without the vhost that only RabbitMQ's plugins can serve."""
    kept = (entry for entry in definitions.get(section, []) if entry.get("vhost") != "plugins")
    return sorted(json.dumps(entry, sort_keys=True) for entry in kept)


@pytest.mark.parametrize("exporter", ["http", "ctl"])
def test_rabbitmqs_export_imports_whole_and_its_users_log_in(api, connect, crash_and_restart, exporter):
    assert api.post("definitions", data=recorded(exporter)).status_code == 200
    theirs, ours = json.loads(recorded("http")), api.read("definitions")
    if exporter == "ctl":
        # rabbitmqctl writes an object in a global parameter as a list of pairs, and omits internal exchanges.
        theirs["global_parameters"] = json.loads(recorded("ctl"))["global_parameters"]
        theirs["exchanges"] = [it for it in theirs["exchanges"] if not it["internal"]]
        theirs["bindings"] = [it for it in theirs["bindings"] if it["source"] != "unrouted"]
    for section in SECTIONS:
        assert entries(ours, section) == entries(theirs, section) != [], section
    assert {it["name"]: it["metadata"] for it in ours["vhosts"]} == {
        it["name"]: it["metadata"] for it in theirs["vhosts"]
    }

    crash_and_restart()
    connect(vhost="shop", user="小明 a/b", password="密码").close()
    ch = connect(vhost="shop", user="alice", password="pass phrase").channel()
    ch.publish("events", "order.paid", "m")
    assert ch.drain("orders") == ["m"]


def test_what_cannot_be_honoured_is_named_in_the_reply_the_log_and_ctl(broker, api, run_ctl):
    notes = api.post("definitions", data=recorded("http")).json()["unsupported"]
    expected = [
        ("'mover'", "no shovels"), ("'origin'", "no federation"), ("'federate'", "'federation-upstream'"),
        ("'dice'", "'x-random'"), ("Queue 'audit'", "no streams"), ("binding", "'audit'"),
    ]  # fmt: skip
    assert [sum(name in note and cause in note for note in notes) for name, cause in expected] == [1] * len(notes)
    warnings = run_ctl(["import_definitions"], recorded("http").decode()).stderr
    assert warnings.splitlines() == [f"Warning: {note}" for note in notes]
    broker.stop()
    log = broker.log.read_text()
    assert [note for note in notes if note not in log] == []
    assert "amqp://" not in warnings


def test_bindings_of_what_rabbitmqctl_does_not_export_are_named(api):
    notes = api.post("definitions", data=recorded("ctl")).json()["unsupported"]
    for missing in ("no queue 'private'", "no exchange 'unrouted'"):
        assert sum(missing in note for note in notes) == 1


@pytest.mark.parametrize("target", [[], ["copy"]], ids=["its own", "another"])
def test_export_of_one_vhost_goes_into_its_own_or_another(api, target):
    api.write("vhosts", "copy")
    assert api.post("definitions", *target, data=recorded("vhost")).status_code == 204
    theirs, ours = json.loads(recorded("vhost")), api.read("definitions", *target or ["shop"])
    for section in SECTIONS:
        assert entries(ours, section) == entries(theirs, section), section


@pytest.mark.parametrize(
    ("section", "entry", "cause"),
    [
        ("bindings", BINDING | {"destination": "missing"}, "no queue 'missing'"),
        ("bindings", BINDING | {"destination_type": "pipe"}, "bindings[1].destination_type"),
        ("queues", QUEUE | {"name": "r", "arguments": {"x-message-ttl": -1}}, "x-message-ttl"),
        ("queues", QUEUE | {"name": "r" * 256}, "255 bytes"),
        ("queues", QUEUE | {"vhost": "missing"}, "vhost 'missing'"),
        ("queues", QUEUE | {"durable": 1}, "queues[1].durable"),
        ("queues", {"name": "r"}, "has no vhost"),
        ("exchanges", {"vhost": "/", "name": "x", "type": "topik"}, "'topik'"),
        ("policies", POLICY | {"name": "r", "pattern": "("}, "policy 'r'"),
        ("permissions", PERMISSION | {"user": "missing"}, "user 'missing'"),
        ("users", {"name": "r", "password_hash": "!"}, "not base64"),
    ],
)
def test_one_bad_entry_is_named_and_nothing_is_imported(api, crash_and_restart, section, entry, cause):
    before = api.read("definitions")
    reply = api.post("definitions", json=SOUND | {section: [*SOUND[section], entry]})
    assert (reply.status_code, cause in reply.json()["reason"]) == (400, True), reply.text
    assert api.read("definitions") == before
    crash_and_restart()
    assert api.read("definitions") == before


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"queues": [', b"{} {}", b'{"a": "\xff"}', b'{"queues":' + b"[" * 10**5]
)
def test_what_is_no_json_object_is_refused(api, body):
    assert api.post("definitions", data=body).status_code == 400


def test_oversized_file_is_refused_before_it_is_sent(broker):
    link = http.client.HTTPConnection("127.0.0.1", broker.http_port, timeout=TIMEOUT)
    headers = {"Authorization": "Basic Z3Vlc3Q6Z3Vlc3Q=", "Content-Length": str(64 * 2**20 + 1)}
    link.request("POST", "/api/definitions", headers=headers)
    assert link.getresponse().status == 413
    link.close()


@pytest.mark.parametrize("as_form", [False, True])
def test_file_saved_on_windows_imports_as_a_body_or_in_a_form(api, connect, as_form):
    saved = ("\ufeff\n" + json.dumps(SOUND, ensure_ascii=False, indent=2) + "\n\n").replace("\n", "\r\n").encode()
    assert api.post("definitions", **{"files": {"file": saved}} if as_form else {"data": saved}).status_code == 204
    assert connect(password="changed").channel().exists(exchange="订单")
    assert connect(vhost="new", user="new", password="密码").channel().exists("q")


def test_queue_that_exists_keeps_its_messages_and_the_difference_is_named(api, ch):
    ch.put(ch.queue(name="q"), "a", "b")
    reply = api.post("definitions", "/", json={"queues": [QUEUE | {"arguments": {"x-max-length": 1}, "durabel": 0}]})
    misspelt, kept = reply.json()["unsupported"]
    assert ("queues.durabel" in misspelt, "x-max-length" in kept, ch.drain("q")) == (True, True, ["a", "b"])


def test_policy_that_only_a_plugin_understands_still_shields_its_queues(api, ch):
    shield = POLICY | {"name": "ha", "pattern": "^kept$", "priority": 1, "definition": {"ha-mode": "all"}}
    [note] = api.post("definitions", "/", json={"policies": [POLICY, shield]}).json()["unsupported"]
    ch.put(ch.queue(name="kept"), "a", "b")
    assert ("'ha-mode'" in note, ch.drain("kept")) == (True, ["a", "b"])


def test_only_an_administrator_exports_or_imports(api):
    login = api.user("/", tags="monitoring,policymaker")
    auth = login["user"], login["password"]
    for path in (["definitions"], ["definitions", "/"]):
        assert [api.request(verb, *path, auth=auth, json={}).status_code for verb in ("GET", "POST")] == [401, 401]
