"""Starts a fresh RabbitMQ on loopback, and writes what it says to the files in recorded/.

PYTHONPATH=tests/conformance target/venv/bin/python -B tests/process/record_rabbitmq.py [AMQP_PORT HTTP_PORT]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ctl_session import RECORDED, SESSION, Stage, play
from harness.management import Api

PEER = Path(__file__).resolve().parents[2] / "bench/peers/rabbitmq"
STARTUP_SECONDS_MAX = 600  # The first run installs it.


class RecordingStage(Stage):
    def __init__(self, folder, amqp_port, http_port):
        super().__init__(("127.0.0.1", amqp_port))
        self.folder, self.api = folder, Api(f"http://127.0.0.1:{http_port}/api/")

    def run(self, arguments, stdin=""):
        command = [PEER, "ctl", self.folder, str(self.address[1]), *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=self.folder, timeout=120)

    def must(self, *arguments):
        result = self.run(arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def export(self):
        """Saves the definitions in each way, with what Leveret does not have added for the moment."""
        plugins = self.folder / "enabled_plugins"
        plugins.write_text("[rabbitmq_management,rabbitmq_random_exchange,rabbitmq_shovel,rabbitmq_federation].")
        self.must("eval", f'{{ok, _, _}} = rabbit_plugins:ensure("{plugins}").')
        own = f"amqp://guest:guest@127.0.0.1:{self.address[1]}/plugins"
        shovel = {"src-uri": own, "src-queue": "from", "dest-uri": own, "dest-queue": "to"}
        for path, body in (
            (("vhosts", "plugins"), {}),
            (("queues", "plugins", "from"), {"durable": True}),
            (("queues", "plugins", "to"), {"durable": True}),
            (("queues", "plugins", "audit"), {"durable": True, "arguments": {"x-queue-type": "stream"}}),
            (("exchanges", "plugins", "dice"), {"type": "x-random", "durable": True}),
            (("parameters", "shovel", "plugins", "mover"), {"value": shovel}),
            (("parameters", "federation-upstream", "plugins", "origin"), {"value": {"uri": own}}),
            (("policies", "plugins", "federate"), {"pattern": "^fed", "definition": {"federation-upstream": "origin"}}),
        ):
            self.api.write(*path, json=body)
        assert self.api.post("bindings", "plugins", "e", "amq.fanout", "q", "audit", json={}).status_code == 201
        for name, definitions in (
            ("http", self.api.read("definitions")),
            ("vhost", self.api.read("definitions", "shop")),
            ("ctl", json.loads(self.must("export_definitions", "-"))),
        ):
            (RECORDED / f"definitions-{name}.json").write_text(one_entry_a_line(definitions))
        self.must("delete_vhost", "plugins")


def one_entry_a_line(definitions):
    def text(value):
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(f"  {json.dumps(entry, ensure_ascii=False)}" for entry in value) + "]"
        return json.dumps(value, ensure_ascii=False)

    return "{" + ",\n".join(f'"{key}": {text(value)}' for key, value in definitions.items()) + "}\n"


def main(amqp_port="5872", http_port="15872"):
    with tempfile.TemporaryDirectory(prefix="rabbitmq-") as name:
        folder = Path(name)
        (folder / "extra.conf").write_text("cluster_name = recorded\n")
        server = subprocess.Popen([PEER, "serve", folder, amqp_port, http_port], stdout=subprocess.DEVNULL)
        try:
            stage, deadline = RecordingStage(folder, int(amqp_port), http_port), time.monotonic() + STARTUP_SECONDS_MAX
            while stage.run(["await_startup"]).returncode:
                assert server.poll() is None and time.monotonic() < deadline, "RabbitMQ did not start"
                time.sleep(1)
            SESSION.write_text("".join(map(str, play(stage.run, stage))))
        finally:
            server.kill()
            server.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
