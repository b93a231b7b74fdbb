"""`leveret pause`, `resume` and `change`."""

import os
import pty
import subprocess

import pytest

from harness import TIMEOUT
from harness.broker import BINARY
from harness.commands import DATA, USAGE


def test_pause_says_how_to_resume(api, ch, data, leveret, shell):
    ch.put(ch.queue(name="new orders"), "m")
    rehearsal = leveret("pause", "new orders", "--dry-run")
    assert rehearsal.endswith("would be paused. It is running, with 0 consumers and 1 ready message.\n")
    hint = leveret("pause", "new orders").splitlines()[-1]
    assert ch.get("new orders") is None
    shell("sh", "-c", hint)
    assert ch.drain("new orders") == ["m"]
    for command, state in [("pause", "paused"), ("resume", "running")]:
        assert data(command, "new orders") == {"name": "new orders", "state": state}
        assert api.read("queues", "/", "new orders")["state"] == state
        assert "no queue 'gone'" in leveret(command, "gone", status=DATA)


def test_change_drops_no_more_than_was_confirmed(ch, data, leveret):
    ch.put(ch.queue({"x-expires": 3_600_000}, name="q"), *"abcde")
    changes = "--set", "x-dead-letter-exchange=dlx", "--set", 'x-dead-letter-routing-key="7"', "--unset", "x-expires"
    assert data("change", "q", *changes)["arguments"] == {
        "x-dead-letter-exchange": "dlx",
        "x-dead-letter-routing-key": "7",
    }
    limit = "change", "q", "--set", "x-max-length=2"
    assert leveret(*limit, "--dry-run").endswith("This would drop 3 messages.\n")
    assert "add --confirm 3 or --yes" in leveret(*limit, status=USAGE)
    ch.put("q", "f")
    assert "would drop 4" in leveret(*limit, "--confirm", "3", status=DATA)
    assert ch.depth("q") == 6
    assert leveret(*limit, "--confirm", "4").endswith("This dropped 4 messages.\n")
    assert data("change", "q", "--set", "x-max-length=1", "--yes")["dropped"] == 1
    assert ch.drain("q") == ["f"]
    assert "cannot be changed in place" in leveret("change", "q", "--set", "x-queue-type=quorum", status=DATA)
    for slip in [("--set", "x-max-lenght=2"), ("--set", "max-length=2"), ("--unset", "x-max-lenght")]:
        assert "did you mean 'x-max-length'" in leveret("change", "q", *slip, status=DATA)
    assert "no queue 'gone'" in leveret("change", "gone", "--unset", "x-expires", status=DATA)
    for mistake in [(), ("--set", "x-expires"), ("--set", "a=1", "--unset", "a")]:
        leveret("change", "q", *mistake, status=USAGE)


@pytest.mark.parametrize(("typed", "status", "left"), [(b"y\n", USAGE, 3), (b"2\n", 0, 1)])
def test_change_asks_for_the_count_on_a_terminal(broker, ch, typed, status, left):
    ch.put(ch.queue(name="q"), *"abc")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    command = [BINARY, "change", "q", "--set", "x-max-length=1", "--url", f"http://127.0.0.1:{broker.http_port}"]
    result = subprocess.run(command, stdin=terminal, capture_output=True, timeout=TIMEOUT)
    os.close(keyboard), os.close(terminal)
    assert b"This would drop 2 messages" in result.stderr
    assert (result.returncode, ch.depth("q")) == (status, left)
