"""`leveret check` says what is damaged, and its salvage is a folder that a broker opens. See docs/backup.md."""

import shutil

import pytest

from harness.folders import check, contents, flip, leveret, run_on

BLOCK = 16 << 10  # a body of this size has a block to itself


def body(text):
    return text.ljust(BLOCK, ".")


def holding(folder, pattern, text):
    """The file that has this text, and where."""
    [found] = [(it, at) for it in folder.glob(pattern) if (at := it.read_bytes().find(text.encode())) >= 0]
    return found


def losses(damage):
    return [(it["vhost"], it["kind"], it["name"], it["lost"]) for it in damage["queues"]]


@pytest.fixture
def new(broker):
    return broker.data.with_name("new")


@pytest.fixture
def stopped(broker, ch):
    """Its queue `订单` has three messages in a segment."""
    ch.put(ch.queue(name="订单"), body("first"), body("second"), body("third"), message_id="id")
    ch.client.close()
    broker.stop()
    return broker


def test_a_sound_folder_passes_and_not_a_byte_of_it_changes(stopped):
    (stopped.data / "lock").unlink()
    (stopped.data / "checkpoint.next").write_text("a start would delete this")
    before = contents(stopped.data)
    text = leveret("check", "--data-dir", stopped.data)
    assert text == f"{stopped.data} is sound. It has 3 definitions and 3 sound messages.\n"
    report = check(stopped.data)
    assert (report["sound"], report["member"], report["messages"], report["damage"]) == (True, False, 3, [])
    assert contents(stopped.data) == before


def test_what_cannot_be_checked_is_refused(broker, new):
    assert "locked by another running Leveret" in leveret("check", "--data-dir", broker.data, status=69)
    assert str(new) in leveret("check", "--data-dir", new, status=74)
    assert not new.exists()
    new.mkdir()
    assert "is not a data folder" in leveret("check", "--data-dir", new, status=64)
    broker.stop()
    before = contents(broker.data)
    for target, cause in [(new, "already exists"), (broker.data / "a/b", "cannot be inside")]:
        assert cause in leveret("check", "--data-dir", broker.data, "--salvage", target, status=64)
    assert contents(broker.data) == before


def test_a_bad_block_is_named_with_its_queue_and_the_rest_is_salvaged(stopped, new, connect):
    segment, at = holding(stopped.data, "segment-*", "second")
    flip(segment, at)
    before = contents(stopped.data)
    text = leveret("check", "--data-dir", stopped.data, status=65)
    [damage] = check(stopped.data, "--salvage", new, status=65)["damage"]
    assert (damage["part"], damage["file"], losses(damage)) == ("block", segment.name, [("/", "queue", "订单", 1)])
    assert at - 100 < damage["offset"] < at
    assert f"{segment}, offset {damage['offset']}: " in text and "queue '订单' in vhost '/': 1 message lost" in text
    assert contents(stopped.data) == before
    run_on(stopped, new)
    assert connect().channel().drain("订单") == [body("first"), body("third")]


def test_a_bad_index_is_rebuilt(stopped, new, held):
    [segment] = stopped.data.glob("segment-*")
    flip(segment, segment.stat().st_size - 60)
    [damage] = check(stopped.data, "--salvage", new, status=65)["damage"]
    assert (damage["part"], losses(damage)) == ("index", [("/", "queue", "订单", 0)])
    run_on(stopped, new)
    assert len(held.find(message_id="id")) == 3


def test_a_name_cannot_drive_the_terminal(broker, ch):
    ch.put(ch.queue(name="a\x1b[2Jb"), "one")
    broker.stop()
    next(broker.data.glob("segment-*")).unlink()
    assert r"queue 'a\u{1b}[2Jb' in vhost '/': 1 message lost" in leveret("check", "--data-dir", broker.data, status=65)


def test_after_a_bad_frame_an_acknowledged_message_is_redelivered(broker, ch, new, connect):
    ch.put(ch.queue(name="q"), "acknowledged")
    ch.ack(ch.take("q", no_ack=False))
    ch.close()
    ch = ch.client.channel()
    ch.put("q", "gone", "later")
    broker.kill()
    journal, at = holding(broker.data, "journal-*", "gone")
    flip(journal, at)
    flip(journal, at // 4096 * 4096 - 4096)
    [damage] = check(broker.data, "--salvage", new, status=65)["damage"]
    assert (damage["part"], damage["offset"]) == ("journal", at // 4096 * 4096 - 4096)
    assert losses(damage) == [("/", "queue", "q", 1)]
    run_on(broker, new)
    ch = connect().channel()
    found = [ch.get("q"), ch.get("q")]
    assert ([(it.text, it.redelivered) for it in found], ch.get("q")) == ([("acknowledged", 1), ("later", 1)], None)


def test_messages_outlive_the_lost_definition_of_their_queue(broker, ch, new, ctl, connect):
    ch.bind(ch.queue(name="its-own-frame"), "amq.fanout")
    ch.put("its-own-frame", "one", "two")
    broker.kill()
    [journal] = broker.data.glob("journal-*")
    flip(journal, journal.read_bytes().index(b"its-own-frame"))
    report = check(broker.data, "--salvage", new, status=65)
    [binding], [moved] = report["unusable_definitions"], report["salvage"]["moved"]
    assert binding["kind"].startswith("binding from 'amq.fanout'") and "no queue 'its-own-frame'" in binding["cause"]
    assert (moved["vhost"], moved["messages"], report["without_queue"][0]["messages"]) == ("salvaged", 2, 2)
    run_on(broker, new)
    ctl("set_permissions", "-p", "salvaged", "guest", ".*", ".*", ".*")
    assert connect(vhost="salvaged").channel().drain(moved["queue"]) == ["one", "two"]


def test_a_queue_whose_deletion_is_lost_does_not_hide_behind_its_namesake(broker, ch, api, new, connect):
    ch.put(ch.queue(name="q"), "old")
    assert api.delete("queues", "/", "q").status_code == 204
    ch.put(ch.queue(name="q"), "new")
    broker.kill()
    journal, at = holding(broker.data, "journal-*", "old")
    flip(journal, at // 4096 * 4096 + 4096)
    report = check(broker.data, "--salvage", new, status=65)
    assert [(it["name"], it["messages"]) for it in report["without_queue"]] == [("q", 1)]
    assert report["salvage"]["messages"] == 2
    run_on(broker, new)
    assert connect().channel().drain("q") == ["new"]


@pytest.mark.parametrize("harm", [lambda path: flip(path, 40), lambda path: path.unlink()], ids=["flipped", "missing"])
def test_without_a_checkpoint_the_messages_are_saved_and_the_rest_is_said_to_be_lost(
    broker, ch, new, ctl, connect, harm
):
    ch.put(ch.queue({"x-message-deduplication": True, "x-cache-size": 9}, name="q"), "queued", message_id="1")
    ch.publish("amq.direct", "nowhere", "unroutable")
    broker.stop()
    # A salvaged folder has a journal that does not reach back.
    check(broker.data, "--salvage", new)
    shutil.rmtree(broker.data)
    new.rename(broker.data)
    harm(broker.data / "checkpoint")
    text = leveret("check", "--data-dir", broker.data, "--salvage", new, status=65)
    assert "is lost: users, policies, topology" in text and "1 deduplication key of no known queue: left out" in text
    assert "2 messages of no known queue: now in queue 'unknown' in vhost 'salvaged'" in text
    run_on(broker, new)
    ctl("add_user", "guest", "guest")
    ctl("set_permissions", "-p", "salvaged", "guest", ".*", ".*", ".*")
    ch = connect(vhost="salvaged").channel()
    found = [ch.get("unknown"), ch.get("unknown")]
    assert [(it.routing_key, it.text) for it in found] == [("q", "queued"), ("nowhere", "unroutable")]


@pytest.fixture
def with_history(broker, api, ch):
    """One message of its queue `q` is acknowledged, two are purged, and one is held."""
    ch.put(ch.queue(name="q"), body("acknowledged"), body("spoiled"), body("spared"), message_id="id")
    ch.ack(ch.take("q", no_ack=False))
    ch.sync()
    assert api.delete("queues", "/", "q", "contents").ok
    ch.put("q", "held")
    ch.client.close()
    broker.stop()
    return broker


def test_history_and_the_audit_are_counted_apart_from_messages(with_history):
    text = leveret("check", "--data-dir", with_history.data)
    assert text.endswith("It has 4 definitions, 1 sound message and 4 items of history.\n")
    assert check(with_history.data)["history"] == 4


def test_the_sound_part_of_history_is_salvaged_and_can_be_rewound(with_history, api, new, connect):
    flip(*holding(with_history.data, "segment-*", "spoiled"))
    text = leveret("check", "--data-dir", with_history.data, "--salvage", new, status=65)
    assert "history of queue 'q' in vhost '/': 1 item lost" in text and "folder with 1 message." in text
    run_on(with_history, new)
    assert [it["action"] for it in api.read("audit")["items"]] == ["purge"]
    assert api.post("history", "/", "rewind", json={"queue": "q", "reason": "purged"}).json()["replayed"] == 1
    assert connect().channel().drain("q") == ["held", body("spared")]


def test_without_a_checkpoint_no_item_is_taken_for_a_message(with_history, new):
    # A salvaged folder has a journal that does not reach back.
    check(with_history.data, "--salvage", new)
    (new / "checkpoint").unlink()
    [moved] = check(new, "--salvage", new.with_name("newer"), status=65)["salvage"]["moved"]
    assert (moved["messages"], moved["items_left_out"], moved["keys_left_out"]) == (3, 2, 0)
