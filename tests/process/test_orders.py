"""The Rust order example: as its user runs it, and with every part killed again and again.

LEVERET_ORDERS names the example's binary, and ORDERS how many orders the second test places.
"""

import os
import random
import subprocess
import time
import uuid
from pathlib import Path

import pytest

EXAMPLE = os.environ.get("LEVERET_ORDERS", Path(__file__).parents[2] / "target/debug/examples/orders")
ORDERS = int(os.environ.get("ORDERS", 1000))


def test_example_balances_its_books_and_leaves_nothing_behind(broker, api):
    words = ["--amqp", f"amqp://127.0.0.1:{broker.address[1]}", "--orders", "300", "--check-after-ms", "300"]
    run = subprocess.run([EXAMPLE, *words], capture_output=True, text=True, timeout=300)
    assert (run.returncode, run.stdout.splitlines()[-1]) == (0, "The books balance."), run.stdout + run.stderr
    assert api.read("queues") == []


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite://{tmp_path}/orders.db?mode=rwc"
    server, name = os.environ["LEVERET_TEST_POSTGRES"], f"orders_{uuid.uuid4().hex}"
    subprocess.run(["psql", "--quiet", server, "--command", f"CREATE DATABASE {name}"], check=True)
    return f"{server.rpartition('/')[0]}/{name}"


def test_every_effect_happens_once_although_everything_is_killed(broker, api, database):
    def start(role, orders=ORDERS):
        words = ["--amqp", f"amqp://127.0.0.1:{broker.address[1]}", "--database", database, "--name", "shop"]
        words += ["--orders", str(orders), "--role", role]
        return subprocess.Popen([EXAMPLE, *words], stdout=subprocess.PIPE, text=True)

    def audit(orders=ORDERS):
        books = start("books", orders)
        print(books.communicate()[0])
        return books.returncode

    assert start("setup").wait() == 0
    parts = {role: start(role) for role in ("customers", "relay", "consumers", "books")}
    victims, chance = ["broker", "relay", "consumers", "customers"], random.Random(7)
    kills = 0
    try:
        while parts["books"].poll() is None or kills < 3 * len(victims):
            time.sleep(chance.uniform(0.1, 0.5) * max(1, ORDERS / 20_000))
            victim, kills = victims[kills % len(victims)], kills + 1
            if victim == "broker":
                broker.kill()
                broker.start()
            else:
                assert parts[victim].poll() in (None, 0), f"the {victim} failed"
                parts[victim].kill()
                parts[victim].communicate()
                parts[victim] = start(victim)
        # A copy that is still on its way could yet be applied.
        deadline = time.monotonic() + 120
        while any(
            item.get("messages") or item.get("messages_delayed") for item in api.read("queues") + api.read("exchanges")
        ):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        print(f"{kills} kills")
        assert audit() == 0
        assert api.read("lost", "/", "summary")["items"] == []
        assert audit(ORDERS - 1) == 1, "the books cannot tell when they are wrong"
    finally:
        for part in parts.values():
            part.kill()
            part.communicate()
