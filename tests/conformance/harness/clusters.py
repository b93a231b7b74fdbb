"""Fixtures for tests of a cluster."""

import contextlib
import tempfile
from pathlib import Path

import pytest

from .cluster import Cluster
from .target import OWN_PORTS


@pytest.fixture
def plan_cluster():
    """Makes clusters that have not started: `plan_cluster(size=3, config="")`."""
    if not OWN_PORTS:
        pytest.skip("AMQP_URL names another broker")
    with contextlib.ExitStack() as stack:

        def plan_cluster(**options):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="leveret-"))
            return stack.enter_context(contextlib.closing(Cluster(Path(folder), **options)))

        yield plan_cluster


@pytest.fixture
def cluster(plan_cluster):
    """Three nodes that have a leader, and all vote."""
    cluster = plan_cluster()
    cluster.start()
    return cluster
