"""`leveret find`, and the commands that it suggests."""

import re

import pytest

from harness.commands import DATA, ESCAPES, payloads, reject


@pytest.mark.parametrize("queue", ["orders", "订单 it's $(exit)", "-dash", "odd'\\" + ESCAPES])
def test_find_tells_where_a_mistyped_order_went_and_prints_the_command_that_gets_it_back(ch, leveret, obey, queue):
    ch.bind(ch.queue(name=queue), "amq.topic", "order.*")
    ch.publish("amq.topic", "ordr.created", "two hares", message_id="4711")
    output = leveret("find", "4711")
    assert "exchange 'amq.topic' has no binding for routing key 'ordr.created'" in output and "two hares" in output
    assert obey(output) == "1 message replayed.\n"
    assert ch.drain(queue) == ["two hares"]
    assert "was sent to an auto-ack consumer at 20" in leveret("find", "4711")


def test_find_of_an_unknown_id_says_how_far_it_could_see(api, broker, ch, leveret):
    ch.put(ch.queue(name="payroll"), "m", message_id="4711")
    ch.drain("payroll")
    clerk = api.user("/", tags="management", read="^$")["user"]
    output = leveret("find", "4711", "--url", f"http://{clerk}:pass%20phrase@127.0.0.1:{broker.http_port}")
    assert output.startswith("No message with this id is held where this user may read")
    assert re.search(r"History is complete since 20\S+Z\. .* This user may not read that of 1 other queue\.", output)


def test_find_tells_one_story_and_prints_the_command_that_undoes_a_purge(api, ch, leveret, data, obey):
    ch.queue({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": ch.queue(name="dead")}, name="work")
    reject(ch, "work", "4711")
    api.delete("queues", "/", "dead", "contents")
    output = leveret("find", "4711")
    assert re.search(r"queue 'work' .* moved to 'dead' as rejected .* by user 'guest'(?s:.*)dropped as purged", output)
    assert obey(output) == "1 message rewound.\n"
    assert "leveret rewind" not in leveret("find", "4711")
    found = data("find", "4711")
    assert (payloads(found), len(found["history"]["items"])) == (["4711"], 2)
    assert [(it["via"], it["action"]) for it in data("audit")["items"]] == [("ctl", "rewind"), ("http", "purge")]


def test_find_looks_into_held_messages_for_what_is_no_id(ch, leveret, data):
    ch.put(ch.queue(name="work"), '{"orderId":4711}', '{"orderId":815}', headers={"tenant": "acme"})
    assert "These have it in their body" in leveret("find", "4711")
    assert payloads(data("find", "4711")) == ['{"orderId":4711}']
    options = ["--header", "tenant=acme", "--field", "/orderId=815", "--since", "30m"]
    assert payloads(data("peek", "work", *options)) == ['{"orderId":815}']
    assert "JSON pointer" in leveret("peek", "work", "--field", "orderId=815", status=DATA)


def test_suggested_command_keeps_the_virtual_host_and_the_url_but_no_password(api, broker, connect, leveret, obey):
    api.write("vhosts", "店 铺")
    api.permit("店 铺", "guest")
    ch = connect(vhost="店 铺").channel()
    reject(ch, ch.queue(name="work"), "4711")
    remote = leveret("find", "4711", "-p", "店 铺", "--url", f"http://guest:guest@127.0.0.1:{broker.http_port}")
    assert f"--url http://USER:PASSWORD@127.0.0.1:{broker.http_port}" in remote and "guest" not in remote
    obey(leveret("find", "4711", "-p", "店 铺"))
    assert ch.drain("work") == ["4711"]


@pytest.mark.parametrize("dead", ["parked", "-parked"])
def test_find_sends_a_dead_letter_back(ch, leveret, obey, dead):
    ch.queue({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": ch.queue(name=dead)}, name="work")
    reject(ch, "work", "4711")
    output = leveret("find", "4711")
    assert "queue 'work' dead-lettered it as rejected" in output
    assert obey(output) == "1 message moved.\n"
    assert (ch.drain("work"), ch.drain(dead)) == (["4711"], [])


def test_find_by_correlation_id_and_of_a_delayed_message(ch, leveret, data):
    ch.put(ch.queue(name="work"), "request", message_id="7")
    ch.put("work", "reply", correlation_id="7")
    ch.publish(ch.exchange("x-delayed-message", {"x-delayed-type": "direct"}, name="later"), "", "reminder",
               correlation_id="8", headers={"x-delay": 60_000})  # fmt: skip
    assert payloads(data("find", "7")) == ["request"]
    assert payloads(data("find", "7", "--correlation-id")) == ["reply"]
    assert "It waits in exchange 'later' until 20" in leveret("find", "8")
