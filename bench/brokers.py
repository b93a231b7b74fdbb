"""Starts and stops brokers on loopback, and runs the load generator against them."""

import base64
import contextlib
import functools
import hashlib
import http.client
import json
import os
import resource
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

HERE = Path(__file__).resolve().parent
AMQP_PORT, HTTP_PORT = 5790, 15790
GUEST = base64.b64encode(b"guest:guest").decode()

_, _open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (_open_files, _open_files))


@functools.cache
def load_generator() -> Path:
    sources = b"".join(path.read_bytes() for path in sorted((HERE / "load").rglob("*.rs")))
    binary = Path(tempfile.gettempdir()) / f"amqp-load-{hashlib.sha256(sources).hexdigest()[:12]}"
    if not binary.exists():
        subprocess.run(["rustc", "--edition=2024", "-O", "-o", binary, HERE / "load/main.rs"], check=True)
    return binary


class Broker:
    """`spec` is a script in bench/peers/ or a path to one like them, then optionally `:QUEUE_TYPE`."""

    def __init__(self, spec: str, data: Path, number: int = 0) -> None:
        script, _, queue_type = spec.partition(":")
        self.script = script if os.sep in script else HERE / "peers" / script
        self.is_rabbitmq = Path(self.script).name == "rabbitmq"
        self.queue_type = queue_type or "classic"
        self.data, self.port, self.http_port = data, AMQP_PORT + number, HTTP_PORT + number
        self.variables: dict[str, str] = {}

    def __enter__(self) -> "Broker":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> float:
        """Returns the seconds until the broker answered an AMQP greeting."""
        load_generator()
        if _answers(self.port):
            raise RuntimeError(f"port {self.port} is taken")
        with tempfile.TemporaryFile() as log:
            started = time.monotonic()
            self.launch(log)
            while not _answers(self.port):
                if self.process.poll() is not None or time.monotonic() - started > 300:
                    self.kill()
                    log.seek(0)
                    last_words = log.read().decode(errors="replace")[-300:].strip()
                    raise RuntimeError(f"the broker did not start: {last_words}")
                # A hundredth of the time so far, so that the pause distorts no broker's figure.
                time.sleep(min(0.005, (time.monotonic() - started) / 100 + 0.0001))
            return time.monotonic() - started

    def launch(self, log: IO[bytes], members: Iterable[int] = ()) -> None:
        command = [self.script, "serve", self.data, *map(str, [self.port, self.http_port, *members])]
        environment = os.environ | self.variables
        self.process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def slow_syncs(self, ms: int) -> None:
        """From its next start on, each sync takes this much longer."""
        library, delay = self.data / "slow_sync.so", self.data / "slow"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, HERE.parent / "tests/slow_sync.c"], check=True)
        delay.write_bytes(bytes(ms))
        self.variables = {"LD_PRELOAD": str(library), "SLOW": str(delay)}

    def pids(self) -> list[int]:
        return [self.process.pid]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def resident_mb(self, field: str = "VmRSS") -> float:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def disk_mb(self) -> float:
        usage = subprocess.run(["du", "-sk", self.data], capture_output=True, text=True, check=False)
        return int(usage.stdout.split()[0]) / 1024

    def read_mb(self) -> float:
        """What it has read from the disk, and not from the page cache."""
        counts = (Path(f"/proc/{pid}/io").read_text().split() for pid in self.pids())
        return sum(int(words[words.index("read_bytes:") + 1]) for words in counts) / 2**20

    def evict(self, sync: bool = False) -> None:
        """Drops its files from the page cache. Pages not yet written stay, unless `sync` is set."""
        for folder, _, names in os.walk(self.data):
            for name in names:
                with contextlib.suppress(FileNotFoundError), Path(folder, name).open("rb") as file:
                    if sync:
                        os.fdatasync(file)
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def begin_load(self, words: str) -> subprocess.Popen[str]:
        target = f"port={self.port} pid={','.join(map(str, self.pids()))} type={self.queue_type}"
        verb, *options = words.split()
        command = [str(load_generator()), verb, *target.split(), *options]  # Of two equal keys, the later counts.
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def load(self, words: str) -> dict[str, float]:
        return result_of(self.begin_load(words))


def api(path: str, port: int = HTTP_PORT, post: object = None) -> Any:
    body = None if post is None else json.dumps(post).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}/api/{path}", body, {"Content-Type": "application/json"})
    request.add_header("Authorization", f"Basic {GUEST}")
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=900) as reply:
            return json.load(reply)
    except OSError as error:
        raise RuntimeError(f"{path}: {error}") from None


def delete(path: str) -> None:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", HTTP_PORT, timeout=900)) as link:
        link.request("DELETE", f"/api/{path}", headers={"Authorization": f"Basic {GUEST}"})
        if (status := link.getresponse().status) != 204:
            raise RuntimeError(f"{path}: refused with {status}")


def message_id(sequence: int) -> str:
    """The id that the load generator gives to a message."""
    return f"{sequence * 0x9E37_79B9_7F4A_7C15 % 2**64:016x}"


def list_queues() -> float:
    """Returns the seconds that the management API took to send the list of every queue."""
    link, started = http.client.HTTPConnection("127.0.0.1", HTTP_PORT, timeout=900), time.monotonic()
    try:
        link.request("GET", "/api/queues", headers={"Authorization": f"Basic {GUEST}"})
        reply = link.getresponse()
        while reply.read(1 << 20):
            pass
    except (OSError, http.client.HTTPException) as error:
        raise RuntimeError(f"the listing broke off: {error}") from None
    finally:
        link.close()
    if reply.status != 200:
        raise RuntimeError(f"the listing was refused with {reply.status}")
    return time.monotonic() - started


def result_of(load: subprocess.Popen[str]) -> dict[str, float]:
    try:
        output, errors = load.communicate(timeout=900)
    except subprocess.TimeoutExpired:
        load.kill()
        raise RuntimeError("the load did not finish in 900 s") from None
    if load.returncode != 0:
        raise RuntimeError(errors.strip())
    figures: dict[str, float] = json.loads(output)
    return figures


def _answers(port: int) -> bool:
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=5) as link:
            link.sendall(b"AMQP\0\0\x09\x01")
            return link.recv(1) == b"\x01"
    except OSError:
        return False
