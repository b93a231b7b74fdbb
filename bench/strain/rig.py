"""Brokers with 256 MB each, and a bystander who measures how long they keep it waiting."""

import base64
import contextlib
import multiprocessing
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path
from typing import TypeVar

from wire import Arguments, Client, bind, declare, publish

T = TypeVar("T")
MEMORY_BYTES = 256_000_000
MIB = 1 << 20
LARGEST = 16 * MIB
BINARY = os.environ.get("LEVERET", str(Path(__file__).resolve().parents[2] / "target/release/leveret"))
SHIM = Path(__file__).resolve().parents[2] / "tests/slow_sync.c"


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, f"not within {seconds} s"
        time.sleep(0.05)


def together(work: Callable[[T], object], each: Iterable[T]) -> None:
    items = list(each)
    with ThreadPoolExecutor(len(items)) as pool:
        list(pool.map(work, items))


class Broker:
    """Runs in a cgroup of its own if CGROUP names a folder in which one can be made."""

    def __init__(self, folder: Path, shim: Path, ports: list[int], peers: list[int]) -> None:
        self.folder, self.shim, self.peers, self.earlier_peak = folder, shim, peers, 0
        self.port, self.http_port, self.peer_port = ports
        self.data = folder / "data"
        folder.mkdir()
        self.cgroup = Path(os.environ["CGROUP"], f"leveret-{self.port}") if "CGROUP" in os.environ else None
        if self.cgroup:
            self.cgroup.mkdir()
            limit = next(it for it in ("memory.max", "memory.limit_in_bytes") if (self.cgroup / it).exists())
            (self.cgroup / limit).write_text(str(MEMORY_BYTES))
        (folder / "conf").write_text("" if self.cgroup else f"total_memory_available_override_value = {MEMORY_BYTES}")

    def launch(self) -> None:
        command = [BINARY, "serve", "--config", str(self.folder / "conf"), "--data-dir", str(self.data)]
        command += ["--amqp-listen", f"127.0.0.1:{self.port}", "--http-listen", f"127.0.0.1:{self.http_port}"]
        if self.peers:
            peers = ",".join(f"127.0.0.1:{port}" for port in self.peers)
            command += ["--cluster-listen", f"127.0.0.1:{self.peer_port}", "--cluster-peers", peers]
        if self.cgroup:
            command = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(self.cgroup / "cgroup.procs"), *command]
        own = {"LD_PRELOAD": str(self.shim), "SLOW": str(self.folder / "slow"), "LEVERET_CLUSTER_SECRET": "s" * 32}
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | own)

    def is_serving(self) -> bool:
        assert self.process.poll() is None, self.log()[-2000:]
        with contextlib.suppress(OSError):
            Client(self.port, timeout=5).close()
            return True
        return False

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def restart(self) -> None:
        self.earlier_peak = self.peak_bytes()
        self.kill()
        self.launch()
        wait_until(self.is_serving)

    def slow_syncs(self, ms: int) -> None:
        with (self.folder / "slow").open("a") as file:
            file.truncate(ms)

    def peak_bytes(self) -> int:
        assert self.process.poll() is None, f"it ended with {self.process.returncode}: {self.log()[-2000:]}"
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return max(self.earlier_peak, int(status.split("VmHWM:")[1].split()[0]) * 1024)

    def log(self) -> str:
        return (self.folder / "log").read_text()

    def http(self, path: str, body: bytes | None = None) -> bytes:
        login = {"Authorization": "Basic " + base64.b64encode(b"guest:guest").decode()}
        request = urllib.request.Request(f"http://127.0.0.1:{self.http_port}{path}", body, login)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as reply:
            return bytes(reply.read())

    def metric(self, series: str) -> float:
        lines = self.http("/metrics").decode().splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(series + " ")), 0)


def with_queues(
    broker: Broker, count: int, arguments: Arguments = None, bound_to: str | None = None
) -> tuple[Client, list[str]]:
    client = Client(broker.port, confirms=True)
    names = [f"q{number}" for number in range(count)]
    client.set_up(*(declare(name, arguments) + (bind(name, bound_to) if bound_to else b"") for name in names))
    return client, names


class Bystander:
    """Makes a round trip every 5 ms, from a process of its own. It publishes once the load is over."""

    def __init__(self, port: int) -> None:
        self.port, self.longest = port, multiprocessing.Value("d", 0.0)
        self.process = multiprocessing.Process(target=_ask_for_ever, args=(port, self.longest), daemon=True)
        self.process.start()

    def finish(self) -> float:
        """Returns the longest wait, in seconds."""
        was_connected = self.process.is_alive()
        self.process.kill()
        assert was_connected, "the bystander was disconnected"
        client = Client(self.port, confirms=True, timeout=20)
        client.put(publish("", "bystander", 8))
        return float(self.longest.get_obj().value)


def _ask_for_ever(port: int, longest: "Synchronized[float]") -> None:
    client = Client(port)
    client.set_up(declare("bystander"))
    while True:
        began = time.monotonic()
        client.prefetch(1)
        longest.value = max(longest.value, time.monotonic() - began)
        time.sleep(0.005)
