"""Every later Leveret must open the folders in stored/, and find all that make_stored.py put there.

If one of these fails, mend the broker. The folders and what is expected of them never change.
"""

import contextlib
import shutil
from pathlib import Path

import pytest

from harness.folders import check, leveret
from harness.held import Held, payloads
from harness.management import pick
from make_stored import PLACES, STORED, YEAR, node_in, start


def salvage(data):
    old = data.rename(data.with_name("old"))
    check(old, "--salvage", data)


@pytest.fixture(
    params=[
        ("0.1.0-single", False, check),
        ("0.1.0-single", False, salvage),
        ("0.1.0-backup", False, check),
        ("0.1.0-member", True, check),
        ("0.1.0-member", False, salvage),
        ("0.1.0-member", False, lambda data: leveret("leave-cluster", "--data-dir", data)),
    ],
    ids=["single", "single-salvaged", "backup", "member", "member-salvaged", "member-that-left"],
)
def node(request, tmp_path: Path):
    name, is_member, prepare = request.param
    node = node_in(tmp_path / "node", is_member)
    shutil.copytree(STORED / name, node.data)
    prepare(node.data)
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, node.data)
        stack.callback(lambda: [client.drop() for client in node.clients])
        stack.callback(lambda: node.process and node.kill())
        start(node)
        yield node


def test_a_stored_folder_opens_with_all_that_it_held(node, request):
    is_backup = request.node.callspec.id == "backup"
    by_id = {"deduplication-key": "message_id"}
    for vhost in PLACES:
        has_definitions(node.api, vhost)
        has_hidden_messages(Held(node.api), vhost)
        # The stored keys are ids alone. This is the changelog's step to have them count.
        node.api.write("policies", vhost, "ids", json={"pattern": "^once$", "priority": 9, "definition": by_id})
        has_messages(node.channel(vhost=vhost, user=vhost, password="pass phrase"), is_backup)


def test_a_purge_of_stored_messages_is_undone_after_a_restart(node):
    for vhost in PLACES:
        assert node.api.delete("queues", vhost, "plain", "contents").ok
    node.kill()
    start(node)
    for vhost in PLACES:
        reply = node.api.post("history", vhost, "rewind", json={"queue": "plain", "reason": "purged"})
        assert pick(reply.json(), "replayed", "remaining") == {"replayed": 2, "remaining": 0}
        assert node.channel(vhost=vhost).drain("plain") == ["seen", "unseen"]


def has_definitions(api, vhost):
    assert pick(api.read("vhosts", vhost), "description", "tags") == {"description": "说明", "tags": ["old"]}
    assert api.read("users", vhost)["tags"] == ["monitoring"]
    assert [(it["exchange"], it["write"]) for it in api.read("topic-permissions", vhost, vhost)] == [
        ("amq.topic", "^k")
    ]
    assert api.read("global-parameters", vhost)["value"] == {"answer": 42}
    assert [it["value"] for it in api.read("vhost-limits", vhost)] == [{"max-queues": 50}]
    assert api.read("operator-policies", vhost, "cap")["definition"] == {"max-length": 99}
    policy = api.read("policies", vhost, "dlx")
    assert (policy["priority"], policy["definition"]["dead-letter-routing-key"]) == (3, "dead")
    queues = {it["name"]: it for it in api.read("queues", vhost)}
    assert sorted(queues) == ["copy", "dead", "expiring", "once", "plain", "priorities", "retrying"]
    assert (queues["copy"]["type"], queues["priorities"]["policy"]) == ("quorum", "dlx")
    assert queues["expiring"]["arguments"]["x-message-ttl"] == 86_400_000
    assert api.read("queues", vhost, "once")["messages_deduplicated"] == 1
    assert api.read("exchanges", vhost, "later")["type"] == "x-delayed-message"
    bindings = sorted((it["source"], it["destination"]) for it in api.read("bindings", vhost) if it["source"])
    assert bindings == [("amq.topic", "fan"), ("fan", "copy"), ("fan", "plain"), ("later", "plain")]


def has_hidden_messages(held, vhost):
    for text, state in [("delayed", "delayed"), ("retrying", "retrying")]:
        [found] = held.items("messages", vhost, message_id=text)
        assert (found["payload"], found["state"], found["due_at"][:10]) == (text, state, f"{YEAR}-01-02")
    lost = held.items("lost", vhost)
    assert [(it["payload"], it["reason"], it["source"]["name"], it["lost_at"][:10]) for it in lost] == [
        ("rejected", "rejected", "plain", f"{YEAR}-01-01"),
        ("unroutable", "unroutable", "amq.direct", f"{YEAR}-01-01"),
    ]
    totals = {(it["source"]["name"], it["reason"]): it["total"] for it in held.items("lost", vhost, "summary")}
    assert totals == {("plain", "rejected"): 1, ("amq.direct", "unroutable"): 1, ("doomed", "deleted"): 4}
    copies = payloads(held.items("messages", vhost, correlation_id="order"))
    assert sorted(copies) == ["acknowledged", "rejected", "rejected", "seen", "seen", "unseen", "unseen"]


def has_messages(ch, is_backup):
    seen, unseen = ch.get("plain"), ch.get("plain")
    assert [(it.text, it.redelivered) for it in (seen, unseen)] == [("seen", True), ("unseen", is_backup)]
    assert (unseen.exchange, unseen.routing_key) == ("fan", "key")
    assert unseen.properties == {"message_id": "unseen", "correlation_id": "order", "headers": {"名": "值"}}
    requeued, dead = ch.get("copy"), ch.get("dead")
    assert (requeued.text, requeued.headers["x-delivery-count"]) == ("acknowledged", 1)
    assert (dead.text, dead.headers["x-first-death-queue"]) == ("dead", "priorities")
    assert ch.drain("once") == ["once"]
    for key in ["once", "another"]:
        ch.put("once", key, message_id=key)
    assert {queue: ch.drain(queue) for queue in ["plain", "copy", "priorities", "expiring", "once", "dead"]} == {
        "plain": [],
        "copy": ["seen", "rejected", "unseen"],
        "priorities": ["high", "low"],
        "expiring": ["expiring"],
        "once": ["another"],
        "dead": [],
    }
