"""`leveret backup` copies a running broker, and nothing but a whole copy gets the name that was asked for."""

import contextlib
import http.server
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import eventually
from harness.folders import check, flip, leveret, run_on
from harness.management import basic_auth

MEGABYTE = 1 << 20


@pytest.fixture
def copy(broker):
    return broker.data.with_name("copy")


@pytest.fixture
def back_up(broker, copy):
    def back_up(login="", port=broker.http_port, status=0):
        return leveret("backup", copy, "--url", f"http://{login}127.0.0.1:{port}", status=status)

    return back_up


def leftovers(copy):
    return [path.name for path in copy.parent.glob("copy*")]


def test_a_backup_taken_under_load_has_all_that_was_confirmed_before_it(broker, api, connect, ch, back_up, copy):
    user = api.user("/")
    for queue in ["left", "right"]:
        ch.bind(ch.queue(name=queue), "amq.fanout")
    ch.put(ch.queue(name="backlog"), *[bytes([n]) * MEGABYTE for n in range(24)])
    confirmed, stop = [], threading.Event()

    def publish(ch):
        while not stop.is_set():
            assert ch.publish("amq.fanout", "", str(len(confirmed))).acked
            confirmed.append(str(len(confirmed)))

    with ThreadPoolExecutor() as pool:
        publishing = pool.submit(publish, connect().channel())
        try:
            eventually(lambda: len(confirmed) > 20, True)
            before = len(confirmed)
            assert f"{copy} is a whole backup" in back_up()
            after = len(confirmed)
        finally:
            stop.set()
        publishing.result()
    assert after > before, "clients were served meanwhile"
    assert copy.stat().st_mode & 0o777 == 0o700

    run_on(broker, copy)
    ch = connect(**user).channel()
    left = ch.drain("left")
    assert left == ch.drain("right") == confirmed[: len(left)] and before <= len(left) <= after + 1
    assert [ch.get("backlog").body for _ in range(24)] == [bytes([n]) * MEGABYTE for n in range(24)]


def test_segments_stay_for_a_slow_client_and_go_once_it_has_left(broker, api, ch):
    ch.put(ch.queue({"x-history": "off"}, name="backlog"), *[bytes(MEGABYTE)] * 32)
    with api.get("backup", stream=True) as slow, api.get("backup", stream=True):
        assert api.delete("queues", "/", "backlog").status_code == 204
        assert len(api.get("backup").content) < MEGABYTE
        assert len(slow.content) == int(slow.headers["content-length"]) > 32 * MEGABYTE
    # The audit has the deletion.
    eventually(lambda: len(list(broker.data.glob("segment-*"))), 1)


def test_a_fifth_backup_at_once_is_refused(api, ch, back_up, copy):
    ch.put(ch.queue(), *[bytes(MEGABYTE)] * 32)
    with contextlib.ExitStack() as stack:
        assert [stack.enter_context(api.get("backup", stream=True)).status_code for _ in range(4)] == [200] * 4
        assert "4 backups are already under way" in back_up(status=69)
    assert leftovers(copy) == []


def test_only_an_administrator_may_take_one(api, back_up, copy):
    user = api.user("/", tags="monitoring,policymaker")
    assert api.get("backup", auth=basic_auth(user)).status_code == 401
    back_up("guest:wrong@", status=77)
    assert leftovers(copy) == []
    back_up("guest:guest@")
    assert "already exists" in back_up(status=64)
    assert check(copy)["sound"]


def test_an_interrupted_backup_leaves_no_folder(api, ch, back_up, copy):
    ch.put(ch.queue(), bytes(MEGABYTE))
    stream, seen = api.get("backup").content, []

    class Dying(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(stream[:-1])
            eventually(lambda: len(list(copy.parent.glob("copy*/segment-*"))), 1)
            seen.extend(leftovers(copy) + list(copy.parent.glob("copy*/checkpoint")))

    with http.server.HTTPServer(("127.0.0.1", 0), Dying) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert "it ended too soon" in back_up("guest:guest@", server.server_port, status=74)
    assert (seen, leftovers(copy)) == (["copy.partial"], [])


def test_a_copy_of_a_damaged_segment_is_not_taken_for_a_whole_backup(broker, ch, back_up, copy):
    ch.put(ch.queue(name="q"), "one")
    broker.stop()
    flip(next(broker.data.glob("segment-*")), 30)
    broker.start()
    assert "queue 'q' in vhost '/': 1 message lost" in back_up(status=65)
    assert leftovers(copy) == ["copy.partial"]
    assert "is not whole" in back_up(status=64)
