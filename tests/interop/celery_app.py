"""A Celery application. Run as a script, with a broker's URL and a queue type, it is the worker."""

import os
import sys
import time

from celery import Celery

RETRY_AFTER = 1


def application(url, queue_type):
    app = Celery("interop", broker=url, set_as_current=False)
    app.conf.update(
        broker_transport_options={"confirm_publish": True},
        task_acks_late=True,
        task_default_queue_type=queue_type,
        # On quorum queues a countdown waits in the broker, in a chain of TTL queues that needs a topic exchange.
        task_default_exchange_type="topic",
        worker_concurrency=2,
        worker_redirect_stdouts=False,
    )

    @app.task(name="flaky", bind=True, shared=False)
    def flaky(task, name):
        """Works at the second attempt."""
        # One write, so that the lines of two threads cannot mix.
        os.write(sys.stdout.fileno(), f"{name} {task.request.retries} {time.time()}\n".encode())
        if not task.request.retries:
            raise task.retry(countdown=RETRY_AFTER)

    return app


if __name__ == "__main__":
    application(*sys.argv[1:]).worker_main(["--quiet", "worker", "--pool=threads", "--loglevel=INFO"])
