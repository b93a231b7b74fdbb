"""What a change would do, told before it is made; changes that must create or must not; and work that is followed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.checks import eventually
from harness.held import answer, payloads, refused
from harness.management import basic_auth, pick

DRY_RUN = {"dry_run": True}
NEW, OLD = {"If-None-Match": "*"}, {"If-Match": "*"}


def test_a_policy_s_dry_run_lists_what_it_matches_and_changes_nothing(api, ch):
    ch.put(ch.queue(name="smtp.attempts"), *["m"] * 10)
    ch.put(ch.queue({"x-max-length": 3}, name="temp.own"), "m")
    ch.queue(name="temp.outranked"), ch.queue(name="other")
    api.policy("/", {"message-ttl": 9000}, "outranked", priority=1, name="higher")
    body = {"pattern": "temp", "definition": {"max-length": 4}, "apply-to": "queues"}
    trial = answer(api.put("policies", "/", "short", json=body, params=DRY_RUN))
    assert pick(trial, "matched", "changed", "dropped") == {"matched": 3, "changed": 1, "dropped": 6}
    assert [(it["name"], it["policy"], it["changes"]) for it in trial["items"]] == [
        ("smtp.attempts", "short", [{"name": "x-max-length", "from": None, "to": 4}]),
        ("temp.own", "short", []),
        ("temp.outranked", "higher", []),
    ]
    assert (len(api.read("policies")), ch.depth("smtp.attempts")) == (1, 10)
    refused(api.put("policies", "/", "short", json=body | {"pattern": "("}, params=DRY_RUN), 400, "regular expression")
    assert api.delete("policies", "/", "short", params=DRY_RUN).status_code == 404


def test_a_policy_that_is_set_as_a_parameter_has_a_dry_run_too(api):
    value = {"pattern": "^$", "apply-to": "exchanges", "definition": {"alternate-exchange": "ae"}}
    trial = answer(api.put("parameters", "policy", "/", "p", json={"value": value}, params=DRY_RUN))
    assert (trial["matched"], api.read("policies")) == (0, [])
    limits = api.put("parameters", "vhost-limits", "/", "limits", json={"value": {"max-queues": 1}}, params=DRY_RUN)
    refused(limits, 400, "only a policy has a dry run")


def test_the_commands_of_policies_have_a_dry_run(ctl, api, ch):
    ch.put(ch.queue(name="q"), *["m"] * 10)
    shown = ctl("set_policy", "--dry-run", "short", "^q$", '{"max-length": 4}')
    assert "x-max-length: none -> 4" in shown and "6 messages would be dropped" in shown
    assert api.read("policies") == []
    api.policy("/", {"max-length": 99}, "^q$", name="roomy")
    assert "x-max-length: 99 -> none" in ctl("clear_policy", "--dry-run", "roomy")
    assert len(api.read("policies")) == 1


def test_a_policy_drops_no_more_than_was_confirmed(api, ch, ctl):
    ch.put(ch.queue(name="q"), *["m"] * 10)
    body = {"pattern": "^q$", "definition": {"max-length": 4}}
    refused(api.put("policies", "/", "short", json=body, params={"max_dropped": 5}), 400, "would drop 6")
    assert api.read("policies") == []
    api.policy("/", {"max-length": 99}, "^q$", priority=1, name="roomy")
    ctl("set_policy", "--confirm", "0", "short", "^q$", '{"max-length": 4}')
    refused(api.delete("policies", "/", "roomy", params={"max_dropped": 5}), 400, "would drop 6")
    assert "only 5 may go" in ctl("clear_policy", "--confirm", "5", "roomy", status=69)
    assert ch.depth("q") == 10
    ctl("clear_policy", "--confirm", "6", "roomy")
    eventually(lambda: ch.depth("q"), 4)


def test_a_dry_run_counts_the_messages_that_a_new_or_shorter_expiry_puts_at_risk(api, ch, ctl):
    ch.put(ch.queue(name="q"), *["m"] * 3)
    ch.put(ch.queue({"x-expires": 600_000}, name="q.brief"), "m")
    for expires, expiring in [(900_000, 3), (300_000, 4)]:
        body = {"pattern": "^q", "definition": {"expires": expires}}
        assert answer(api.put("policies", "/", "p", json=body, params=DRY_RUN))["expiring"] == expiring
        body = {"arguments": {"x-expires": expires}, "dry_run": True}
        changed = answer(api.patch("queues", "/", "q.brief", json=body))
        assert changed.get("expiring") == (1 if expires < 600_000 else None)
    assert "puts 3 messages at risk" in ctl("set_policy", "--dry-run", "p", "^q$", '{"expires": 900000}')


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (["users", "u"], {"tags": ""}),
        (["vhosts", "v"], {}),
        (["policies", "/", "p"], {"pattern": "x", "definition": {"max-length": 1}}),
        (["queues", "/", "q"], {"durable": True}),
        (["exchanges", "/", "e"], {}),
        (["topic-permissions", "/", "guest"], {"exchange": "e", "write": "", "read": ""}),
    ],
)
def test_an_edit_never_creates_and_an_addition_never_overwrites(api, path, body):
    statuses = [api.put(*path, json=body, headers=it).status_code for it in (OLD, NEW, NEW, OLD)]
    assert statuses == [412, 201, 412, 204]


def test_no_request_leaves_the_broker_without_an_administrator_but_the_owner_may(api, ctl):
    demoted = {"name": "guest", "password": "guest", "tags": "monitoring"}
    for reply in (
        api.delete("users", "guest"),
        api.put("users", "guest", json=demoted),
        api.put("users", "guest", json={"tags": "administrator"}),
        api.post("users", "bulk-delete", json={"users": ["guest"]}),
        api.post("definitions", json={"users": [demoted]}),
    ):
        refused(reply, 400, "no administrator")
    heir = api.user(tags="administrator")
    assert api.delete("users", "guest").status_code == 204
    ctl("delete_user", heir["user"])


def test_an_import_s_dry_run_names_only_what_would_differ(api):
    user = api.user("/", read="^a")["user"]
    definitions = api.read("definitions")
    next(it for it in definitions["permissions"] if it["user"] == user)["read"] = ".*"
    preview = answer(api.post("definitions", json=definitions, params=DRY_RUN))["preview"]
    assert preview["overwritten"] == [{"kind": "permissions", "vhost": "/", "name": user}]
    assert api.read("permissions", "/", user)["read"] == "^a"


def test_a_discard_takes_only_ready_messages_that_were_counted_and_history_has_them(api, ch, held):
    ch.put(ch.queue(name="q"), "bad held", "bad 1", "good", "bad 2")
    ch.take("q", no_ack=False)
    choice = {"filter": {"contains": "bad"}}
    counted = answer(held.post("queues", "/", "q", "discard", dry_run=True, **choice))
    ch.put("q", "bad late")
    done = answer(held.post("queues", "/", "q", "discard", as_of=counted["as_of"], **choice))
    assert counted["discarded"] == done["discarded"] == 2
    assert ch.drain("q") == ["good", "bad late"]
    assert payloads(held.items("history", "/", queue="q", reason="deleted")) == ["bad 2", "bad 1"]
    assert [it["action"] for it in held.items("audit")] == ["discard"]
    refused(held.post("queues", "/", "q", "discard"), 400, "select by")
    outsider = basic_auth(api.user("/", "management", read="^$"))
    assert api.post("queues", "/", "q", "discard", json={"all": True}, auth=outsider).status_code == 401


def test_departures_are_counted_in_logs_and_purges_and_estimated_after_a_discard(api, ch, held):
    def counted():
        reply = answer(held.get("history", "/", "departures", queue="q", age=600, incr=60))
        return len(reply["counts"]), sum(reply["counts"]), reply["estimated"]

    ch.queue(name="q")
    for number in range(7):
        ch.put("q", "m", message_id=str(number))
    for _ in range(4):
        ch.ack(ch.take("q", no_ack=False))
    ch.sync()
    api.delete("queues", "/", "q", "contents")
    assert counted() == (10, 7, False)
    answer(held.post("history", "/", "discard", queue="q", message_id="1"))
    assert counted()[2] and 6 <= counted()[1] <= 7
    refused(held.get("history", "/", "departures", queue="q", age=600, incr=1), 400, "500")


def test_only_its_own_user_sees_and_stops_a_request_and_a_stopped_move_says_how_far_it_came(disk, api, ch, held):
    count, other = 1 << 18, basic_auth(api.user("/", "administrator"))
    ch.put(ch.queue(name="q"), *["m"] * (count >> 10))
    ch.queue(name="target")
    for _ in range(10):
        api.delete("queues", "/", "q", "contents")
        answer(held.post("history", "/", "rewind", queue="q", all=True))
    before, choice = ch.depth("q"), {"all": True, "to_queue": "target"}
    disk.delay_syncs(200)
    with ThreadPoolExecutor(1) as pool:
        moving = pool.submit(api.post, "queues", "/", "q", "move", json=choice, headers={"X-Work-Id": "w"})
        while api.get("work", "w").json().get("done", 0) == 0:
            assert not moving.done()
        assert [api.delete("work", "w", auth=it).status_code for it in (other, ("guest", "guest"))] == [404, 204]
    refused(moving.result(), 409, f"{ch.depth('target')} messages were dealt with")
    assert 0 < ch.depth("q") == before - ch.depth("target")
    eventually(lambda: api.get("work", "w").status_code, 404)
