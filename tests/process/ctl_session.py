"""Plays the session in recorded/rabbitmqctl.txt on a fresh broker, RabbitMQ or Leveret.

In that file `$ ARGS` is a command, followed by its standard output and, unless it is 0, `[exit STATUS]`. `@ NAME` calls
a method of `Stage`, and `#` starts a comment.
"""

import json
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from harness import QUORUM, Client

RECORDED = Path(__file__).parent / "recorded"
SESSION = RECORDED / "rabbitmqctl.txt"


@dataclass
class Step:
    line: str
    output: list = field(default_factory=list)

    def __str__(self):
        return "".join(f"{line}\n" for line in [self.line, *self.output])


def read_session():
    steps = []
    for line in SESSION.read_text().splitlines():
        if line.startswith(("$ ", "@ ", "# ")):
            steps.append(Step(line))
        else:
            steps[-1].output.append(line)
    return steps


class Stage:
    """What clients do during the session."""

    def __init__(self, address):
        self.address, self.clients = address, []

    def connect(self):
        self.clients.append(Client([], vhost="shop", user="alice", password="pass phrase", address=self.address))
        return self.clients[-1]

    def declare(self):
        ch = self.connect().channel()
        ch.exchange("topic", {"alternate-exchange": "unrouted"}, name="events")
        ch.exchange("fanout", name="unrouted", internal=True)
        ch.exchange("headers", name="by headers", durable=False, auto_delete=True)
        ch.queue({"x-message-ttl": 10**10, "x-dead-letter-exchange": "unrouted"}, name="orders")
        ch.queue(name="订单 a/b 100%")
        ch.queue(name="scratch", durable=False, auto_delete=True)
        ch.queue(name="private", exclusive=True, durable=False)
        ch.bind("orders", "events", "order.#")
        ch.bind("scratch", "unrouted")
        ch.bind("private", "events", "#")
        ch.bind("订单 a/b 100%", "by headers", arguments={"语言": "中文"})
        ch.bind("scratch", "by headers", arguments={"nested": {"list": [True, "é", ""]}})
        ch.bind_exchange("amq.topic", "events", "*.eu")
        ch.put("orders", "one", "two", "three")
        ch.put("订单 a/b 100%", "four")
        ch.qos(1)
        ch.consume("orders", tag="worker", arguments={"x-priority": 2**40})
        ch.delivery()

    def declare_quorum_queue(self):
        ch = self.clients[0].channel()
        ch.queue(QUORUM, name="payments")
        ch.close()

    def export(self):
        """The moment at which the recorded definitions were exported."""

    def leave(self):
        for client in self.clients:
            client.drop()


def play(run, stage):
    """The session's steps, with the output that `run(arguments, stdin)` gives now."""
    for step in read_session():
        played = Step(step.line)
        if step.line.startswith("@"):
            getattr(stage, step.line[2:])()
        elif step.line.startswith("$"):
            command, _, stdin = step.line[2:].partition(" <<< ")
            result = run(shlex.split(command), "".join(f"{line}\n" for line in shlex.split(stdin)))
            played.output = result.stdout.splitlines() + [f"[exit {result.returncode}]"] * bool(result.returncode)
            assert result.stderr or not result.returncode, f"{step.line} failed and did not say why"
        yield played
    stage.leave()


def comparable(step):
    """Neither broker promises an order for the rows under a header, or for the keys of an object."""
    if "--formatter json" in step.line and step.output and not step.output[-1].startswith("[exit"):
        document = json.loads("".join(step.output))
        return sorted(json.dumps(row, sort_keys=True) for row in document) if isinstance(document, list) else document
    banners = sum(line.endswith("...") for line in step.output)
    has_header = not re.search(r" (-s|--silent|--no-table-headers)\b", step.line)
    head = banners + has_header
    rows = [
        [json.loads(cell) if cell.startswith('{"') else cell for cell in row.split("\t")] for row in step.output if row
    ]
    return rows[:head] + sorted(rows[head:], key=lambda row: json.dumps(row, sort_keys=True))
