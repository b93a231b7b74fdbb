"""Streams as an operator meets them. What a client sees is in tests/conformance."""

import json

from harness import eventually
from harness.clusters import cluster, plan_cluster  # noqa: F401
from harness.folders import check, leveret, run_on
from harness.held import payloads, refused

STREAM = {"x-queue-type": "stream"}
SMALL_SEGMENTS = STREAM | {"x-stream-max-segment-size-bytes": 10_000}
PAGES = [str(number).ljust(1000) for number in range(100)]
MEGABYTE = 1 << 20


def reader(client, offset="first"):
    channel = client.channel(confirm=False)
    channel.qos(10_000)
    channel.consume("log", arguments={"x-stream-offset": offset})
    return channel


def by_offset(messages):
    return {message.headers["x-stream-offset"]: message.text for message in messages}


def offsets(api):
    stream = api.read("queues", "/", "log")
    return range(stream["first_offset"], stream["next_offset"])


def trimmed_stream(api, ch):
    """Returns the pages that retention has kept, by offset."""
    ch.put(ch.queue(SMALL_SEGMENTS, name="log"), *PAGES)
    api.policy("/", {"max-length-bytes": 30_000}, apply_to="streams")
    eventually(lambda: 10 < len(offsets(api)) < 30, True)
    return {offset: PAGES[offset] for offset in offsets(api)}


def test_api_and_ctl_show_the_offsets_and_the_readers(api, ctl, ch):
    first = min(kept := trimmed_stream(api, ch))
    assert by_offset(reader(ch.client).deliveries(len(kept))) == kept
    stream = api.read("queues", "/", "log")
    assert (stream["messages"], stream["books"]["dropped"]) == (len(kept), {"retention": first})
    assert (stream["readers"], stream["members"]) == ({stream["node"]: 1}, [stream["leader"]])
    assert [it["arguments"] for it in stream["consumer_details"]] == [{"x-stream-offset": "first"}]
    columns = "name", "type", "first_offset", "next_offset", "consumers"
    assert ctl("list_queues", "-s", *columns).split() == ["log", "stream", str(first), "100", "1"]
    assert "not supported by stream" in ctl("purge_queue", "log", status=69)
    ctl("delete_queue", "log")
    assert not ch.exists("log")


def test_metrics_tell_streams_and_their_retention_from_backlogs_and_losses(broker, api, held, ch):
    kept = trimmed_stream(api, ch)
    ch.put(ch.queue(), "waiting")
    lines = api.http.get(f"http://127.0.0.1:{broker.http_port}/metrics", auth=("guest", "guest")).text.splitlines()
    assert f"leveret_stream_messages {len(kept)}" in lines
    assert f"rabbitmq_queue_messages_ready {len(kept) + 1}" in lines
    assert f'leveret_messages_dropped_total{{reason="retention"}} {min(kept)}' in lines
    assert held.lost() == []


def test_messages_can_be_seen_found_and_moved_in_but_not_out(api, held, ch):
    ch.put(ch.queue(STREAM, name="log"), *"abc")
    ch.put("log", "d", message_id="4711")
    ch.put(ch.queue(name="work"), "e")
    assert payloads(held.peek("log", limit=3)) == list("abcd")
    [found] = held.find(message_id="4711")
    for selection in {"all": True}, {"ids": [found["id"]]}, {"message_id": "4711"}:
        refused(held.post("queues", "/", "log", "move", to_queue="work", **selection), 400, "stream")
    held.move("work", all=True, to_queue="log")
    assert by_offset(reader(ch.client).deliveries(5)) == dict(enumerate("abcde"))


def test_doctor_warns_of_a_stream_until_it_has_a_limit(api, ctl, ch):
    ch.queue(STREAM, name="log")
    assert [item["check"] for item in api.read("doctor", "/")["items"]] == ["stream_without_retention"]
    ctl("set_policy", "week", "^log$", '{"max-age": "7D"}', "--apply-to", "streams")
    assert api.read("doctor", "/")["items"] == []


def test_definitions_bring_back_streams_their_policy_and_the_default_type(api, ctl, configure):
    ctl("add_vhost", "events", "--default-queue-type", "stream")
    api.permit("events", "guest")
    api.write("queues", "events", "log", json={"durable": True, "arguments": {"x-max-age": "1h"}})
    api.policy("events", {"max-length-bytes": 5000}, apply_to="streams")
    exported = ctl("export_definitions", "-")
    configure("")
    ctl("import_definitions", stdin=exported)
    assert json.loads(ctl("export_definitions", "-"))["queues"] == json.loads(exported)["queues"]
    stream = api.read("queues", "events", "log")
    assert (stream["type"], stream["effective_policy_definition"]) == ("stream", {"max-length-bytes": 5000})
    assert api.read("vhosts", "events")["default_queue_type"] == "stream"


def test_a_backup_has_the_same_messages_at_the_same_offsets(broker, api, connect, ch):
    kept, copy = trimmed_stream(api, ch), broker.data.with_name("copy")
    leveret("backup", copy, "--url", f"http://127.0.0.1:{broker.http_port}")
    run_on(broker, copy)
    ch = connect().channel()
    ch.put("log", "later")
    assert by_offset(reader(ch.client, 95).deliveries(6)) == {n: kept[n] for n in range(95, 100)} | {100: "later"}
    assert offsets(api) == range(min(kept), 101)


def test_check_counts_what_a_stream_holds(broker, api, ch):
    ch.put(ch.queue(SMALL_SEGMENTS | {"x-max-length-bytes": 30_000}, name="log"), *PAGES)
    eventually(lambda: len(offsets(api)) < 30, True)
    broker.stop()
    checked = check(broker.data)["messages"]
    broker.start()
    assert checked == len(offsets(api))


def test_retention_gives_the_disk_back(broker, api, ch):
    def megabytes():
        return sum(path.stat().st_size for path in list(broker.data.glob("segment-*")) if path.exists()) / MEGABYTE

    ch.put(ch.queue(STREAM | {"x-stream-max-segment-size-bytes": MEGABYTE}, name="log"), *[bytes(MEGABYTE)] * 48)
    eventually(lambda: megabytes() > 30, True)
    api.policy("/", {"max-length-bytes": 4 * MEGABYTE}, apply_to="streams")
    eventually(lambda: megabytes() < 8, True)


def test_offsets_name_the_same_messages_after_a_failover(cluster):  # noqa: F811
    old = cluster.leader()
    ch = old.channel()
    ch.put(ch.queue(STREAM, name="log"), *PAGES)
    watcher = reader(old.connect())
    for number in range(2000):
        ch.send_message("", "log", f"unconfirmed {number}")
    seen = by_offset(watcher.deliveries(len(PAGES) + 500))
    old.kill()

    ch = cluster.leader().channel()
    ch.put("log", "after")
    kept = by_offset(reader(ch.client).deliveries(ch.depth("log")))
    assert seen.items() <= kept.items()
    assert list(kept) == list(range(len(kept))) and kept[len(kept) - 1] == "after"
