"""Three nodes on loopback, which take load as one broker does."""

import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from brokers import Broker, api, load_generator

Found = TypeVar("Found")


def wait_for(what: str, probe: Callable[[], Found | None], seconds: float = 120) -> Found:
    """Polls until the probe neither fails nor finds nothing."""
    deadline, trouble = time.monotonic() + seconds, ""
    while time.monotonic() < deadline:
        try:
            if found := probe():
                return found
        except RuntimeError as error:
            trouble = f": {error}"
        time.sleep(0.02)
    raise RuntimeError(f"waited {seconds:.0f} s for {what}{trouble}")


def peer_address(node: Broker) -> str:
    return f"127.0.0.1:{node.port + 20000}"


class Cluster(Broker):
    """Load goes to the node in `role`: "leader" or "follower". Each node's log is beside its data."""

    def __init__(self, spec: str, data: Path, role: str = "leader") -> None:
        super().__init__(spec, data)
        self.nodes, self.role = [Broker(spec, data / f"node{number}", number) for number in range(3)], role
        if role not in ("leader", "follower"):
            raise RuntimeError(f"expected @leader or @follower, not @{role}")
        if self.is_rabbitmq and (role, self.queue_type) != ("leader", "quorum"):
            raise RuntimeError("a cluster of RabbitMQ is measured only as rabbitmq:quorum@leader")

    def start(self) -> float:
        load_generator()
        for node in self.nodes:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", node.port)) == 0:
                    raise RuntimeError(f"port {node.port} is taken")
        started = time.monotonic()
        for node in self.nodes:
            self.revive(node)
        try:
            wait_for("the cluster to form", self._is_whole)
            # A quorum queue is led by the node on which it is declared.
            leader = self.nodes[0] if self.is_rabbitmq else self.leader()
        except BaseException:
            self.kill()
            raise
        self.port = next(node.port for node in self.nodes if (node is leader) == (self.role == "leader"))
        return time.monotonic() - started

    def revive(self, node: Broker) -> None:
        with node.data.with_suffix(".log").open("ab") as log:
            node.launch(log, [member.port for member in self.nodes])

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def pids(self) -> list[int]:
        return [node.process.pid for node in self.nodes]

    def resident_mb(self, field: str = "VmRSS") -> float:
        """That of the largest node."""
        return max(node.resident_mb(field) for node in self.nodes)

    def load(self, words: str) -> dict[str, float]:
        figures = super().load(words)
        if self.is_rabbitmq:
            for queue in api("queues"):
                if len(queue["members"]) != len(self.nodes) or not queue["leader"].startswith(f"peer{self.port}@"):
                    raise RuntimeError(f"{queue['name']} is on {queue['members']}, led by {queue['leader']}")
        elif (self.leader().port == self.port) != (self.role == "leader"):
            raise RuntimeError("the lead changed hands during the load")
        return figures

    def leader(self) -> Broker:
        """Of Leveret's nodes."""
        address = wait_for("a leader", lambda: api("cluster")["leader"])
        return next(node for node in self.nodes if peer_address(node) == address)

    def _is_whole(self) -> bool:
        if self.is_rabbitmq:
            views = [api("nodes", node.http_port) for node in self.nodes]
            return all(sum(it["running"] for it in view) == len(self.nodes) for view in views)
        return all(len(voters(node)) == len(self.nodes) for node in self.nodes)


def voters(asked: Broker) -> dict[str, Any]:
    """The id of each of Leveret's nodes that is up and votes, by address."""
    members = api("cluster", asked.http_port)["members"]
    return {it["address"]: it["id"] for it in members if it["running"] and it["role"] != "learner"}


def broker_for(spec: str, data: Path) -> Broker:
    """A cluster if `spec` ends in `@leader` or `@follower`."""
    spec, _, role = spec.partition("@")
    return Cluster(spec, data, role) if role else Broker(spec, data)
