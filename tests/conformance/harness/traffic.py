"""Publishers that keep going while a cluster's nodes fail, and that remember what they were promised."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from .client import Client, ConnectionClosed
from .cluster import wait_for

CUT = (OSError, EOFError, ConnectionClosed)
BATCH = 20


def take_all(node, queue):
    """The messages that are ready. They are not acknowledged."""
    ch = node.channel()
    count = ch.depth(queue)
    ch.consume(queue)
    return ch.deliveries(count)


class Publisher:
    """Sends each number once, and moves to the next node whenever it is cut off."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        self.sent, self.confirmed = [], []

    def run(self, stop):
        for turn in itertools.count(self.name):
            if stop.wait(0.02):
                return
            if nodes := self.cluster.up():
                with contextlib.suppress(*CUT):
                    self._publish(Client([], address=nodes[turn % len(nodes)].address), stop)

    def _publish(self, client, stop):
        with contextlib.closing(client.socket):
            ch, first = client.channel(), len(self.sent)
            last_tag = 0
            while not stop.wait(0.01):
                for _ in range(BATCH):
                    self.sent.append(f"{self.name} {len(self.sent)}")
                    ch.send_message("", Traffic.QUEUE, self.sent[-1], delivery_mode=2)
                while first + last_tag < len(self.sent):
                    ack = ch.next()
                    assert ack.NAME == "Basic.Ack" and (ack.multiple or ack.delivery_tag == last_tag + 1), ack
                    self.confirmed += self.sent[first + last_tag : first + ack.delivery_tag]
                    last_tag = ack.delivery_tag


class Traffic:
    """Three publishers to one durable queue, for as long as the `with` block. Its end checks the queue."""

    QUEUE = "traffic"

    def __init__(self, cluster):
        self.cluster, self._stop = cluster, threading.Event()
        self.publishers = [Publisher(cluster, name) for name in range(3)]

    def __enter__(self):
        self.cluster.leader().channel().queue(name=self.QUEUE)
        self._threads = ThreadPoolExecutor(len(self.publishers))
        self._runs = [self._threads.submit(publisher.run, self._stop) for publisher in self.publishers]
        try:
            self.flows()
        except BaseException:
            self._end()
            raise
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.flows()
        finally:
            self._end()
        if not failure:
            self._check()

    def flows(self):
        """Waits until each publisher has a confirm for something that it has not sent yet."""
        for publisher, count in [(it, len(it.sent)) for it in self.publishers]:
            wait_for(lambda it=publisher, count=count: set(it.confirmed[-1:]) & set(it.sent[count:]), "a confirm")

    def _end(self):
        self._stop.set()
        self._threads.shutdown()
        for run in self._runs:
            run.result()

    def _check(self):
        found = [message.text for message in take_all(self.cluster.leader(), self.QUEUE)]
        assert len(set(found)) == len(found), "a message was enqueued twice"
        assert not set(found).difference(*(publisher.sent for publisher in self.publishers)), "invented"
        for publisher in self.publishers:
            confirmed = set(publisher.confirmed)
            assert not confirmed - set(found), "confirmed, and lost"
            assert [text for text in found if text in confirmed] == publisher.confirmed, "out of order"
