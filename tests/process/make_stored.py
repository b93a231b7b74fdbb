"""Makes the data folders in stored/, with the real broker. README.md says how to run it, and when.

The broker's clock is set centuries ahead, so that nothing in them expires, ages or falls due while they are tested.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from harness import Queue, Tx
from harness.cluster import Node, wait_for

STORED = Path(__file__).with_name("stored")
YEAR = 2500
DAY_MS = 86_400_000
# A member's address is in its folder. This one is outside the ports that the other tests take.
MEMBER_PORT = 25_699
# Each is a virtual host with the same contents, named for where they are stored.
PLACES = ["checkpoint", "journal"]


def node_in(folder: Path, is_member: bool) -> Node:
    node = Node(folder)
    if is_member:
        node.cluster_port, node.peer = MEMBER_PORT, f"127.0.0.1:{MEMBER_PORT}"
        node.peers = [node.peer]
    return node


def start(node: Node) -> None:
    node.start()
    wait_for(lambda: node.health().status_code == 200, "an engine")


def definitions(vhost: str) -> dict[str, object]:
    def within(*items: dict[str, object]) -> list[dict[str, object]]:
        return [{"vhost": vhost, **item} for item in items]

    queues = {
        "plain": {},
        "copy": {"x-queue-type": "quorum"},
        "priorities": {"x-max-priority": 5},
        "expiring": {"x-message-ttl": DAY_MS},
        "retrying": {"x-delayed-retry-type": "all", "x-delayed-retry-min": DAY_MS},
        "once": {"x-message-deduplication": True, "x-cache-ttl": DAY_MS},
        "dead": {},
        "doomed": {},
    }
    exchanges = {"fan": ("fanout", {}), "later": ("x-delayed-message", {"x-delayed-type": "direct"})}
    bindings = [("fan", "queue", "plain"), ("fan", "queue", "copy"), ("fan", "queue", "doomed")]
    bindings += [("later", "queue", "plain"), ("amq.topic", "exchange", "fan")]
    dead_letters = {"dead-letter-exchange": "", "dead-letter-routing-key": "dead"}
    return {
        "vhosts": [{"name": vhost, "metadata": {"description": "说明", "tags": ["old"]}}],
        "users": [{"name": vhost, "password": "pass phrase", "tags": ["monitoring"]}],
        "permissions": within(
            *({"user": it, "configure": ".*", "write": ".*", "read": ".*"} for it in (vhost, "guest"))
        ),
        "topic_permissions": within({"user": vhost, "exchange": "amq.topic", "write": "^k", "read": ".*"}),
        "global_parameters": [{"name": vhost, "value": {"answer": 42}}],
        "parameters": within(
            {"component": "vhost-limits", "name": "limits", "value": {"max-queues": 50}},
            {
                "component": "operator_policy",
                "name": "cap",
                "value": {"pattern": "^plain$", "definition": {"max-length": 99}, "apply-to": "queues", "priority": 0},
            },
        ),
        "policies": within(
            {"name": "dlx", "pattern": "^priorities$", "definition": dead_letters, "apply-to": "queues", "priority": 3}
        ),
        "queues": within(*({"name": name, "durable": True, "arguments": it} for name, it in queues.items())),
        "exchanges": within(
            *({"name": name, "type": kind, "durable": True, "arguments": it} for name, (kind, it) in exchanges.items())
        ),
        "bindings": within(
            *(
                {"source": source, "destination_type": kind, "destination": name, "routing_key": "key", "arguments": {}}
                for source, kind, name in bindings
            )
        ),
    }


def fill(node: Node, vhost: str) -> None:
    """Transactions keep the frames few, since each takes 4 KiB."""
    assert node.api.post("definitions", json=definitions(vhost)).ok
    ch = node.connect(vhost=vhost).channel(confirm=False)
    ch.call(Tx.Select())
    for text in ["acknowledged", "seen", "rejected", "unseen"]:
        ch.send_message("fan", "key", text, message_id=text, correlation_id="order", headers={"名": "值"})
    for text, priority in [("low", 1), ("high", 4), ("dead", 5)]:
        ch.send_message("", "priorities", text, priority=priority)
    for queue in ["expiring", "retrying", "once"]:
        ch.send_message("", queue, queue, message_id=queue)
    ch.send_message("later", "key", "delayed", message_id="delayed", headers={"x-delay": DAY_MS})
    ch.send_message("amq.direct", "nowhere", "unroutable", message_id="unroutable")
    ch.call(Tx.Commit())

    ch.send_message("", "once", "duplicate", message_id="once")
    acknowledged, _, rejected = (ch.take("plain", no_ack=False) for _ in range(3))
    ch.ack(acknowledged)
    ch.reject(rejected, requeue=False)
    ch.reject_next("priorities")
    ch.reject_next("retrying", requeue=True)
    ch.reject_next("copy", requeue=True)
    ch.call(Tx.Commit())
    ch.call(Queue.Delete(queue="doomed"))
    ch.client.close()


def make(folder: Path, is_member: bool, library: str) -> Path:
    node = node_in(folder, is_member)
    node.variables |= {"LD_PRELOAD": library, "FAKETIME": f"@{YEAR}-01-01 00:00:00", "DONT_FAKE_MONOTONIC": "1"}
    try:
        for place in PLACES:
            start(node)
            fill(node, place)
            if place == "journal":
                # The stop then journals its last records, and fails to write its checkpoint, as in a power cut.
                (node.data / "checkpoint.next").mkdir()
            node.stop()
    finally:
        node.kill()
    (node.data / "checkpoint.next").rmdir()
    return node.data


def main(library: str, version: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for kind in ["single", "member"]:
            data = make(Path(scratch, kind), kind == "member", library)
            shutil.copytree(
                data, STORED / f"{version}-{kind}", ignore=shutil.ignore_patterns("ballast", "ctl.*", "lock")
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
