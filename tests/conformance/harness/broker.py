"""A Leveret process on loopback."""

import os
import socket
import subprocess
import time
from pathlib import Path

from .target import TIMEOUT

BINARY = os.environ.get("LEVERET") or Path(__file__).resolve().parents[3] / "target/release/leveret"


class BrokerError(Exception):
    pass


class Broker:
    """Keeps its data and its log in `folder`, so a second `start` is a restart."""

    log_mode = "wb"

    def __init__(self, folder, amqp_port, http_port):
        self.data, self.log = folder / "data", folder / "log"
        self.amqp_port, self.http_port = amqp_port, http_port
        self.address = ("127.0.0.1", amqp_port)
        self.options, self.variables = [], {}

    def command(self, amqp_listen=None, http_listen=None):
        return [
            BINARY, "serve", "--data-dir", self.data,
            "--amqp-listen", amqp_listen or f"127.0.0.1:{self.amqp_port}",
            "--http-listen", http_listen or f"127.0.0.1:{self.http_port}",
            *self.options,
        ]  # fmt: skip

    def environment(self):
        """Without the settings of a RabbitMQ that this machine may also run."""
        return {name: value for name, value in os.environ.items() if not name.startswith("RABBITMQ_")} | self.variables

    def start(self):
        """Returns once the broker answers an AMQP greeting."""
        with self.log.open(self.log_mode) as log:
            try:
                self.process = subprocess.Popen(
                    self.command(), env=self.environment(), stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
            except OSError as error:
                advice = "run `cargo build --release`, or set LEVERET or AMQP_URL"
                raise BrokerError(f"cannot run {BINARY}: {error.strerror}; {advice}") from None
        deadline = time.monotonic() + TIMEOUT
        while not self._answers():
            if not self.is_running() or time.monotonic() > deadline:
                self.kill()
                raise BrokerError(self.report("did not start"))
            time.sleep(0.01)

    def stop(self):
        """SIGTERM, which the broker must obey within TIMEOUT."""
        self.process.terminate()
        try:
            self.process.wait(TIMEOUT)
        except subprocess.TimeoutExpired:
            self.kill()
            raise BrokerError(self.report("ignored SIGTERM")) from None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def is_running(self):
        return self.process.poll() is None

    def report(self, what):
        log = self.log.read_text(errors="replace")[-4000:]
        return f"the broker {what} (exit status {self.process.returncode}); its log ends:\n{log}"

    def _answers(self):
        try:
            with socket.create_connection(self.address, TIMEOUT) as link:
                link.sendall(b"AMQP\0\0\x09\x01")
                return link.recv(1) == b"\x01"
        except OSError:
            return False
