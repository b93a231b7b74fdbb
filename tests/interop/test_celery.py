"""Celery: a worker in a process of its own, and the test as the caller."""

import sys
import time

import pytest
from amqp.exceptions import MessageNacked
from kombu.exceptions import OperationalError

import celery_app
from harness import eventually
from program import Program


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_a_task_with_a_countdown_and_a_retry_outlives_the_broker(queue_type, broker, api, crash_and_restart, tmp_path):
    url = f"amqp://guest:guest@127.0.0.1:{broker.amqp_port}//"
    command = [sys.executable, "-B", celery_app.__file__, url, queue_type]
    with Program(command, tmp_path) as worker, celery_app.application(url, queue_type) as app:

        def attempts(name):
            """When each was first made. A task that the worker held during the crash may run twice."""
            printed = [line.split() for line in reversed(worker.lines()) if line.startswith(f"{name} ")]
            return {int(retries): float(at) for _, retries, at in printed}

        def call(name, countdown):
            due = time.time() + countdown
            app.send_task("flaky", [name], countdown=countdown)
            return name, due

        def await_success(name, due):
            eventually(lambda: sorted(attempts(name)), [0, 1])
            assert attempts(name)[0] >= due
            assert attempts(name)[1] >= attempts(name)[0] + celery_app.RETRY_AFTER

        eventually(lambda: " ready." in worker.errors.read_text())
        before = call("before", countdown=3)
        crash_and_restart()
        after = call("after", countdown=2)
        await_success(*before)
        await_success(*after)
        eventually(lambda: sum(queue["messages"] for queue in api.read("queues")), 0)


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_a_worker_with_more_countdown_tasks_than_its_prefetch_still_runs_others(queue_type, broker, tmp_path):
    """It holds them unacknowledged, and makes room with a global prefetch if the broker says that it is RabbitMQ."""
    url = f"amqp://guest:guest@127.0.0.1:{broker.amqp_port}//"
    command = [sys.executable, "-B", celery_app.__file__, url, queue_type]
    with Program(command, tmp_path) as worker, celery_app.application(url, queue_type) as app:
        eventually(lambda: " ready." in worker.errors.read_text())
        for _ in range(app.conf.worker_concurrency * app.conf.worker_prefetch_multiplier + 2):
            app.send_task("flaky", ["later"], countdown=600)
        app.send_task("flaky", ["now"])
        eventually(lambda: {line.split()[0] for line in worker.lines()}, {"now"})


def test_a_refused_task_raises(broker, api):
    api.policy("/", {"max-length": 1, "overflow": "reject-publish"}, pattern="^celery$", apply_to="queues")
    with celery_app.application(f"amqp://guest:guest@127.0.0.1:{broker.amqp_port}//", "classic") as app:
        app.send_task("flaky", ["fits"])
        with pytest.raises(OperationalError) as refusal:
            app.send_task("flaky", ["overflows"])
    assert isinstance(refusal.value.__cause__, MessageNacked)
