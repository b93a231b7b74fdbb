"""`leveret lost`, `peek`, `move`, `discard`, `history` and `rewind`."""

import re
from pathlib import Path

from harness.commands import DATA, USAGE, payloads, reject


def test_incident_of_the_manual(ch, leveret, shell):
    ch.queue({"x-history": "bodies"}, name="orders")
    ch.put("orders", "skipped")
    ch.drain("orders")
    ch.queue(name="orders.errors")
    for body, cause in [("1", "SQLException: lock 1"), ("2", "SQLException: lock 2"), ("3", "BadCoupon: X")]:
        origin = {"x-original-exchange": "", "x-original-routingKey": "orders"}
        ch.put("orders.errors", body, headers=origin | {"x-exception-message": cause})
    page = (Path(__file__).parents[2] / "docs/incidents.md").read_text()
    output = {}
    for command in re.findall(r"^\$ (leveret .*)$", page, re.MULTILINE):
        if "--failure" in command:
            command = re.sub(r"\b[0-9a-f]{16}\b", re.findall(r"\b[0-9a-f]{16}\b", output["failures"])[0], command)
        if "resume" in command:
            assert ch.get("orders") is None
        output[command.split()[1]] = shell("bash", "-c", command)
    assert list(output) == ["pause", "failures", "move", "rewind", "resume"]
    assert (ch.drain("orders"), ch.drain("orders.errors")) == (["1", "2", "skipped"], ["3"])


def test_rewind_takes_spans_and_local_times(ch, leveret, shell, monkeypatch):
    monkeypatch.setenv("TZ", "CST-8")
    ch.put(ch.queue({"x-history": "bodies", "x-max-length": 2}, name="work"), "a", "b")
    ch.drain("work")
    minute_ago = shell("date", "-d", "1 minute ago", "+%F %T").strip()
    assert leveret("rewind", "work", "--until", minute_ago).startswith("0 messages rewound.\nHistory is complete since")
    assert "auto_acknowledged" in leveret("history", "work", "--since", minute_ago)
    [as_of] = re.findall(r"--as-of (\S+)", shell("bash", "-c", "leveret rewind work --since 20m --dry-run 2>&1"))
    ch.put("work", "live")
    output = leveret("rewind", "work", "--since", "20m", "--as-of", as_of)
    assert output.startswith("1 message rewound.\n1 message stayed: the queue is at its length limit")
    assert ch.drain("work") == ["live", "a"]
    for options, phrase in [([], "say which"), (["--since", "20"], "--since"), (["--since", "2999-01-01"], "yet to")]:
        assert phrase in leveret("rewind", "work", *options, status=USAGE)
    assert "no queue 'wrok'" in leveret("rewind", "wrok", "--all", status=DATA)


def test_lost_lists_and_counts(ch, leveret, data):
    assert leveret("lost", "summary") == "Nothing has been lost.\n"
    reject(ch, ch.queue(name="work"), "a", "b")
    ch.publish("", "nowhere", "c")
    assert payloads(data("lost")) == ["c", "b", "a"]
    assert payloads(data("lost", "list", "--reason", "rejected", "--message-id", "a")) == ["a"]
    assert payloads(data("lost", "list", "--source", "amq.default")) == ["c"]
    assert leveret("lost", "list").count("queue 'work', rejected: there is no dead-letter exchange.") == 1
    assert re.search(r"^queue 'work' +rejected +2 +2 +20\S+:\d\dZ$", leveret("lost", "summary"), re.MULTILINE)


def test_lost_replays_and_discards_but_not_in_a_dry_run(ch, leveret, data):
    reject(ch, ch.queue(name="work"), "a", "b", "c")
    ch.publish("", "nowhere", "d")
    rehearsal = leveret("lost", "replay", "--all", "--dry-run")
    assert rehearsal.startswith("3 messages would be replayed.\n1 message would stay: ")
    assert leveret("lost", "discard", "--source", "work", "--dry-run") == "3 messages would be discarded.\n"
    ids = {item["payload"]: item["id"] for item in data("lost")["items"]}
    assert (len(ids), ch.depth("work")) == (4, 0)
    assert data("lost", "discard", "--id", ids["a"], "--id", ids["b"]) == {"discarded": 2}
    assert data("lost", "replay", "--all") == {
        "replayed": 1,
        "remaining": 1,
        "why": [{"cause": "no_route", "count": 1}],
    }
    assert leveret("lost", "replay", "--reason", "unroutable", "--to-queue", "work") == "1 message replayed.\n"
    assert (ch.drain("work"), data("lost")) == (["c", "d"], {"items": [], "next": None})
    assert "moved or removed" in leveret("lost", "replay", "--id", ids["c"], status=DATA)


def test_peek_pages_and_touches_nothing(ch, leveret, data):
    bodies = [str(number) for number in range(120)]
    ch.put(ch.queue(name="work"), *bodies)
    assert payloads(data("peek", "work")) == bodies[:100]
    assert payloads(data("peek", "work", "--all")) == bodies
    [option] = re.findall(r"--after=\S+", leveret("peek", "work", "-n", "3"))
    assert payloads(data("peek", "work", "-n", "2", option)) == ["3", "4"]
    assert (ch.get("work").method.redelivered, ch.depth("work")) == (False, 119)


def test_move(ch, leveret, data):
    for body in "abcd":
        ch.put(ch.queue(name="old"), body, message_id=body)
    to_new = ["--to-queue", ch.queue(name="new")]
    assert leveret("move", "old", "--all", "--dry-run", *to_new) == "4 messages would be moved.\n"
    assert leveret("move", "old", "--all").startswith("0 messages moved.\n4 messages stayed: ")
    assert data("move", "old", "--message-id", "d", *to_new) == {"moved": 1, "remaining": 0, "why": []}
    assert leveret("move", "old", "--all", "--limit", "2", *to_new) == "2 messages moved.\n"
    assert (ch.drain("new"), ch.drain("old")) == (["d", "a", "b"], ["c"])


def test_discard_counts_first_and_can_be_undone(ch, data, leveret):
    ch.put(ch.queue(name="work"), '{"id":1}', '{"id":2}', '{"id":1}')
    counted = data("discard", "work", "--field", "/id=1", "--dry-run")
    ch.put("work", '{"id":1}')
    assert (counted["discarded"], ch.depth("work")) == (2, 4)
    assert leveret("discard", "work", "--field", "/id=1", "--as-of", counted["as_of"]) == "2 messages discarded.\n"
    assert ch.drain("work") == ['{"id":2}', '{"id":1}']
    assert data("rewind", "work", "--reason", "deleted")["replayed"] == 2
    ch.put(ch.queue({"x-history": "off"}, name="forgetful"), "m")
    assert "cannot come back" in leveret("discard", "forgetful", "--all")
    assert "say which" in leveret("discard", "work", status=USAGE)
    assert "no queue 'wrok'" in leveret("discard", "wrok", "--all", status=DATA)
