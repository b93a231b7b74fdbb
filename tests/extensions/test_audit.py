"""Who did what."""

import getpass

from pika import spec

from harness.checks import eventually
from harness.held import answer
from harness.management import basic_auth


def acts(held, **parameters):
    """Oldest first."""
    entries = reversed(held.items("audit", **parameters))
    return [tuple(it[key] for key in ["user", "via", "action", "kind", "name", "vhost"]) for it in entries]


def test_every_way_of_asking_is_named_and_outlives_a_crash(api, broker, ch, ctl, held, crash_and_restart, monkeypatch):
    monkeypatch.delenv("SUDO_USER", raising=False)
    ch.bind(ch.queue(name="订单"), "amq.direct", "key")
    ch.call(spec.Queue.Purge(queue="订单"))
    ch.unbind("订单", "amq.direct", "key")
    api.delete("queues", "/", "订单", "contents")
    ctl("purge_queue", "订单")
    ctl("--url", f"http://guest:guest@127.0.0.1:{broker.http_port}", "delete_queue", "订单")
    ch.call(spec.Queue.Delete(queue=ch.queue(durable=False, exclusive=True)))
    assert 'audit: purge of queue "订单" in vhost "/" by "guest" through amqp' in broker.report("runs")
    crash_and_restart()
    assert acts(held) == acts(held, limit=2)
    assert acts(held) == [
        (user, via, action, "queue", "订单", "/")
        for user, via, action in [
            ("guest", "amqp", "purge"),
            ("guest", "amqp", "unbind"),
            ("guest", "http", "purge"),
            (getpass.getuser(), "ctl", "purge"),
            ("guest", "ctl", "delete"),
        ]
    ]


def test_changes_of_users_permissions_and_policies_are_entered_unless_refused(api, held):
    user = api.user("/")["user"]
    policy = api.policy("/", {"max-length": 1})
    for path in [("policies", "/", policy), ("permissions", "/", user), ("users", user)]:
        assert [api.delete(*path).status_code for _ in range(2)] == [204, 404]
    things = [("user", user, None), ("permissions", user, "/"), ("policy", policy, "/")]
    assert [act[2:] for act in acts(held)] == [("set", *it) for it in things] + [("delete", *it) for it in things[::-1]]


def test_action_on_messages_is_entered_once_and_a_dry_run_not_at_all(api, ch, held):
    ch.put(ch.queue({"x-history": "bodies"}, name="work"), *["x" * 100_000] * 5)
    ch.publish("amq.direct", "nowhere")
    ch.publish("amq.direct", "nowhere", message_id="1")
    eventually(lambda: len(held.lost()), 2)
    for dry_run in [True, False]:
        held.move("work", all=True, to_queue=ch.queue(name="other"), dry_run=dry_run)
        held.replay(message_id="1", to_queue="other", dry_run=dry_run)
        held.discard(source="amq.direct", dry_run=dry_run)
        for action in ["rewind", "discard"]:
            answer(held.post("history", "/", action, queue="work", all=True, dry_run=dry_run))
    for mode in ["ack_requeue_true", "ack_requeue_false"]:
        answer(held.post("queues", "/", "work", "get", count=1, ackmode=mode, encoding="auto"))
    assert [act[2:5] for act in acts(held)] == [
        ("move", "queue", "work"),
        ("replay", "lost", ""),
        ("discard", "lost", "amq.direct"),
        ("rewind", "queue", "work"),
        ("discard", "history", "work"),
        ("get", "queue", "work"),
    ]


def test_only_a_monitor_reads_it(api):
    for tags, status in [("management", 401), ("policymaker", 401), ("monitoring", 200)]:
        assert api.get("audit", auth=basic_auth(api.user("/", tags=tags))).status_code == status
