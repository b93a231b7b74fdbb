"""examples/first_steps.py, as the README has a new user run it."""

import os
import subprocess
import sys
from pathlib import Path

from harness import TIMEOUT

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/first_steps.py"


def run(broker, step):
    env = {**os.environ, "AMQP_URL": f"amqp://guest:guest@127.0.0.1:{broker.amqp_port}/"}
    return subprocess.run([sys.executable, EXAMPLE, step], env=env, capture_output=True, text=True, timeout=TIMEOUT)


def events(broker, step):
    result = run(broker, step)
    assert (result.returncode, result.stderr) == (0, "")
    return [line.strip() for line in result.stdout.splitlines() if line.startswith(" ")]


def test_what_the_example_sends_it_receives_after_kill_9(broker):
    assert events(broker, "send") == [
        "order 1 to shop with key order.placed: confirmed",
        "order 2 to shop with key order.placed: confirmed",
        "order 3 to shop with key order.placed: confirmed",
        "order 4 to shop with key order.plcaed: returned, NO_ROUTE",
        "order 5 to safe-shop with key order.plcaed: confirmed",
        "messages in queue unrouted: 1",
    ]
    broker.kill()
    broker.start()
    assert events(broker, "receive") == [
        "order 1 with key order.placed, flagged redelivered",
        "order 2 with key order.placed, flagged redelivered",
        "order 3 with key order.placed, flagged redelivered",
        "no more messages",
        "order 5 with key order.plcaed, flagged redelivered",
        "no more messages",
    ]
    assert events(broker, "receive") == ["no more messages"] * 2


def test_the_example_says_when_no_broker_is_running(broker):
    broker.stop()
    result = run(broker, "send")
    assert result.returncode == 1
    assert result.stderr.startswith(f"Cannot connect to 127.0.0.1:{broker.amqp_port}.")
