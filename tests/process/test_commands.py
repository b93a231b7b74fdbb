"""What the commands of docs/diagnosis.md share: lists, tables, escapes, progress and mistakes."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import time
import unicodedata

import pytest

from harness.broker import BINARY
from harness.commands import DATA, ESCAPES, NO_PERMISSION, USAGE, payloads, reject


def test_list_longer_than_one_page_of_the_api_is_one_document(connect, data):
    ch = connect().channel(confirm=False)
    ch.queue(name="work")
    for number in range(10_010):
        ch.send_message("", "work", str(number))
    ch.sync()
    assert payloads(data("peek", "work", "--limit", "10005")) == [str(number) for number in range(10_005)]


def test_table_is_aligned_with_chinese_text_and_shortens_payloads(ch, leveret):
    ch.put(ch.queue(name="work"), "plain", "订单已创建", "兔" * 100, b"\xff\xfe\x00")
    rows = leveret("peek", "work").splitlines()
    widths = {sum(1 + (unicodedata.east_asian_width(it) == "W") for it in row.rpartition("  ")[0]) for row in rows}
    assert (len(rows), len(widths)) == (5, 1)
    assert "兔" * 40 + "… (300 bytes)" in rows[3] and "(3 bytes, not text)" in rows[4]
    assert "兔" * 100 in leveret("peek", "work", "--full")


def test_terminal_escapes_are_spelled_out_everywhere(ch, leveret, data):
    """The `shell` fixture checks that none comes through."""
    queue = ch.queue({"x-dead-letter-exchange": ESCAPES}, name=f"q{ESCAPES}")
    ch.bind(queue, "amq.direct", f"key{ESCAPES}")
    reject(ch, queue, ESCAPES)
    ch.put(queue, ESCAPES, headers={ESCAPES: ESCAPES})
    for command in (
        ["lost"], ["lost", "summary"], ["find", ESCAPES], ["peek", queue], ["peek", queue, "--full"],
        ["explain", "amq.direct", f"KEY{ESCAPES}"],
    ):  # fmt: skip
        assert r"\u{1b}[2J" in leveret(*command)
    assert r"\u{1b}[2J" in leveret("doctor", status=1)
    assert r"\u{1b}[2J" in leveret("peek", ESCAPES, status=DATA)
    assert payloads(data("peek", queue)) == [ESCAPES]


def test_progress_shows_on_a_terminal(broker, connect):
    ch = connect().channel(confirm=False)
    for name in ("old", "new"):
        ch.queue(name=name)
    for _ in range(30_000):
        ch.send_message("", "old")
    ch.sync()
    terminal, device = pty.openpty()
    command = [BINARY, "move", "old", "--all", "--to-queue", "new", "--url", f"http://127.0.0.1:{broker.http_port}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=device, env=os.environ | {"TERM": "xterm"}) as mover:
        os.close(device)
        while ch.depth("new") == 0 and mover.poll() is None:
            pass
        # However fast the machine, the work now takes long.
        broker.process.send_signal(signal.SIGSTOP)
        time.sleep(0.6)
        broker.process.send_signal(signal.SIGCONT)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(terminal, 4096):
                shown += chunk
        assert mover.stdout.read() == b"30000 messages moved.\n"
    os.close(terminal)
    assert re.search(rb"[\d,]+ of 30,000", shown)


@pytest.mark.parametrize("command", ["doctor", "find 4711"])
def test_answer_about_the_default_vhost_says_that_there_are_others(api, broker, shell, leveret, command):
    assert "only vhost" not in shell("bash", "-c", f"leveret {command} 2>&1")
    api.write("vhosts", "shop")
    assert "only vhost '/'" in shell("bash", "-c", f"leveret {command} 2>&1")
    assert "only vhost" not in shell("bash", "-c", f"leveret {command} -p / 2>&1")
    api.delete("permissions", "shop", "guest")
    url = f"http://guest:guest@127.0.0.1:{broker.http_port}"
    assert "shop" in leveret(*command.split(), "-p", "shop", "--url", url, status=NO_PERMISSION)


def test_mistakes_are_named(api, broker, ch, leveret):
    ch.put(ch.queue(name="work"), "m")
    for arguments, status, cause in [
        (["lost", "discard"], USAGE, "say which"),
        (["lost", "discard", "--all", "--reason", "expired"], USAGE, "cannot be used with"),
        (["move", "work"], USAGE, "--all"),
        (["explain", "amq.topic", "-H", "colour"], USAGE, "NAME=VALUE"),
        (["lost", "list", "--reason", "bored"], DATA, "must be one of"),
        (["peek", "work", "--after", "nonsense"], DATA, "not a cursor"),
        (["peek", "gone"], DATA, "no queue 'gone' in vhost '/'"),
        (["move", "work", "--all", "--to-queue", "gone"], DATA, "no queue 'gone'"),
        (["explain", "gone"], DATA, "no exchange 'gone'"),
        (["find", "1", "-p", "gone"], DATA, "no vhost 'gone'"),
        (["lost", "replay", "--all", "-p", "gone"], DATA, "no vhost 'gone'"),
        (["doctor", "gone.json"], DATA, "cannot read gone.json"),
    ]:
        assert cause in leveret(*arguments, status=status), arguments
    login = api.user("/", "management", read="^$")
    url = f"http://{login['user']}:pass%20phrase@127.0.0.1:{broker.http_port}"
    assert "read access" in json.loads(leveret("peek", "work", "--url", url, "--json", status=NO_PERMISSION))["message"]
