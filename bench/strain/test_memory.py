"""Loads that would take any amount of memory if nothing made them wait."""

import contextlib
import json
import signal
import time
from struct import pack

import pytest

from rig import LARGEST, MIB, together, wait_until, with_queues
from wire import Client, ClosedError, ack, bind, consume, declare, exchange, get, method, nack, publish, short

QUORUM = {"x-queue-type": "quorum"}
READY, UNACKED = "rabbitmq_queue_messages_ready", "rabbitmq_queue_messages_unacked"


def test_broadcast_expires_in_many_queues(broker):
    client, _ = with_queues(broker, 300, {"x-message-ttl": 1000}, "amq.fanout")
    client.put(publish("amq.fanout", "", 2 * MIB))
    wait_until(lambda: broker.metric('leveret_messages_dropped_total{reason="expired"}') == 300)


@pytest.mark.parametrize(("publishers", "size", "each"), [(40, LARGEST, 1), (1000, 200_000, 3)])
def test_many_publishers(broker, publishers, size, each):
    client, _ = with_queues(broker, 1)
    one = publish("", "q0", size)
    together(lambda it: it.flood(one, each), [Client(broker.port, confirms=True) for _ in range(publishers)])
    assert client.depth("q0") == publishers * each


@pytest.mark.parametrize("nodes", [3], ids=["three"], indirect=True)
def test_many_publishers_through_a_follower(broker, nodes):
    client, _ = with_queues(broker, 1)
    clients, one = [], publish("", "q0", 200_000)
    with pytest.raises(ClosedError, match="no memory for another client"):
        for _ in range(5000):
            clients.append(Client(nodes[1].port, confirms=True))
    together(lambda it: it.flood(one, 2), clients)
    assert client.depth("q0") == 2 * len(clients) > 3000


def test_open_transactions(broker, nodes):
    client, _ = with_queues(broker, 1)
    count = 450 if len(nodes) == 1 else 300

    def transact(clerk):
        clerk.call(method(90, 10))
        clerk.send(*[publish("", "q0", 100_000)] * count)
        clerk.call(method(90, 20))

    together(transact, [Client(broker.port) for _ in range(4)])
    assert client.depth("q0") == 4 * count


@pytest.mark.parametrize(("size", "headers", "count"), [(1000, None, 52_000), (10, {"x-delay": 3_600_000}, 130_000)])
def test_largest_transactions_beside_the_largest_topology(broker, nodes, size, headers, count):
    client, _ = with_queues(broker, 20_000, None, "amq.fanout")
    client.put(publish("amq.fanout", "", 100) * 20, 20)
    client.set_up(exchange("later", "x-delayed-message", {"x-delayed-type": "fanout"}), bind("q0", "later"))
    count //= 1 if len(nodes) == 1 else 2

    def transact(clerk):
        clerk.call(method(90, 10))
        clerk.send(publish("later", "", size, headers) * count)
        clerk.call(method(90, 20))

    together(transact, [Client(broker.port) for _ in range(3)])
    assert client.depth("q0") - 20 + broker.metric("leveret_messages_delayed") == 3 * count


@pytest.mark.parametrize("arguments", [None, QUORUM], ids=["classic", "quorum"])
def test_consumers_with_no_prefetch_go_away(broker, arguments):
    client, _ = with_queues(broker, 1, arguments)
    client.flood(publish("", "q0", 16), 3_000_000)
    consumers = [Client(broker.port) for _ in range(3)]
    for consumer in consumers:
        consumer.send(consume("q0"))
        consumer.take(1_000_000)
    for consumer in consumers:
        consumer.close()
    wait_until(lambda: broker.metric(READY) == 3_000_000)


def test_consumer_of_many_queues_goes_away(broker):
    client, names = with_queues(broker, 1000, QUORUM, "amq.fanout")
    client.put(publish("amq.fanout", "", 16) * 1000, 1000)
    consumer = Client(broker.port)
    consumer.send(b"".join(map(consume, names)))
    consumer.take(1_000_000)
    consumer.close()
    wait_until(lambda: broker.metric(READY) == 1_000_000)


def test_fan_out_to_many_deduplicating_queues(broker):
    client, _ = with_queues(broker, 12_000, {"x-message-deduplication": True}, "amq.fanout")
    keys = ({"x-deduplication-header": str(number)} for number in range(40))
    client.put(b"".join(publish("amq.fanout", "", 100, key) for key in keys), 40)
    wait_until(lambda: broker.metric(READY) == 480_000)


@pytest.mark.parametrize("requeue", [True, False], ids=["to the back", "to lost and found"])
def test_consumer_refuses_every_message(broker, requeue):
    client, _ = with_queues(broker, 1, QUORUM | {"x-delivery-limit": -1})
    client.flood(publish("", "q0", 16), 1_500_000)
    consumer = Client(broker.port)
    consumer.prefetch(2000)
    consumer.send(consume("q0"))
    for _ in range(1500):
        consumer.send(nack(consumer.take(1000), requeue))
    consumer.close()
    wait_until(lambda: (broker.metric(READY), broker.metric(UNACKED)) == (1_500_000 * requeue, 0))


def test_backlog_in_many_queues(broker):
    client, names = with_queues(broker, 20_000)
    rounds = [b"".join(publish("", name, 100) for name in names[at : at + 2000]) for at in range(0, 20_000, 2000)]
    for frames in rounds * 100:
        client.put(frames, 2000, 8000)
    client.put(b"", 0)
    assert client.depth("q0") == 100


def test_queues_with_history_and_losses_end_their_own_alarm(broker):
    """One channel consumes them all, and rejects a quarter."""
    client, names = with_queues(broker, 18_000, bound_to="amq.fanout")
    consumer, message = (
        Client(broker.port),
        publish("amq.fanout", "", 100, {"spring_returned_message_correlation": "7"}),
    )
    consumer.prefetch(2)
    consumer.send(*map(consume, names))
    for _ in range(2):
        client.put(message * 6, 6)
        for _ in range(6 * len(names)):
            tag = consumer.take()
            consumer.send(ack(tag) if tag % 4 else method(60, 90, pack(">QB", tag, False)))
    wait_until(lambda: broker.metric(UNACKED) == 0)


def test_wide_fan_out_to_idle_queues(broker):
    client, _ = with_queues(broker, 5000, bound_to="amq.fanout")
    client.flood(publish("amq.fanout", "", 16), 1000)
    assert client.depth("q4999") == 1000


@pytest.mark.parametrize("how", ["expired", "rejected"])
def test_dead_letters_of_many_queues_into_a_wide_fan_out(broker, how):
    sources, arguments = [f"s{number}" for number in range(300)], {"x-dead-letter-exchange": "amq.fanout"}
    arguments |= {"x-message-ttl": 1000} if how == "expired" else {}
    client, _ = with_queues(broker, 19_000, bound_to="amq.fanout")
    client.set_up(*(declare(name, arguments) + bind(name, "amq.direct") for name in sources))
    client.put(publish("amq.direct", "", 10))
    if how == "rejected":
        client.send(*(consume(name) for name in sources))
        client.send(nack(client.take(len(sources)), requeue=False))
    wait_until(lambda: broker.metric(READY) == 19_000 * len(sources), 180)


def test_wide_fan_out_behind_deduplication(broker):
    Client(broker.port).set_up(exchange("once", "fanout", {"x-message-deduplication": True}))
    client, _ = with_queues(broker, 19_000, bound_to="once")
    client.put(b"".join(publish("once", "", 10, {"x-deduplication-header": it}) for it in range(200)), 200)
    assert client.depth("q0") == 200


@pytest.mark.parametrize("overflow", ["reject-publish", "reject-publish-dlx"])
def test_large_broadcast_to_many_full_queues(broker, overflow):
    full = {"x-max-length": 0, "x-overflow": overflow, "x-dead-letter-exchange": "amq.direct"}
    client, _ = with_queues(broker, 300, full, "amq.fanout")
    client.set_up(declare("dead"), bind("dead", "amq.direct"))
    publisher = Client(broker.port)
    publisher.send(publish("amq.fanout", "", 2 * MIB))
    wait_until(lambda: client.depth("dead") + broker.metric("leveret_lost_and_found_messages") == 300)


def test_topology_and_connections_without_end(broker):
    client = Client(broker.port)
    with pytest.raises(ClosedError, match="no memory for another queue"):
        for first in range(0, 200_000, 1000):
            client.set_up(*(declare(f"q{first + number}") for number in range(1000)))
    clients = []
    with pytest.raises(ClosedError, match="no memory for another"):
        for _ in range(10_000):
            clients.append(Client(broker.port))
    assert len(clients) > 1000
    for it in clients:
        it.close()


@pytest.mark.parametrize("how", ["slow consumers", "getters", "consumers that do not read"])
def test_largest_messages_in_many_queues(broker, how):
    client, names = with_queues(broker, 20)
    for name in names:
        client.flood(publish("", name, LARGEST), 2)
    readers = {name: Client(broker.port) for name in names}

    def drain(name):
        reader = readers[name]
        if how == "getters":
            reader.call(get(name))
            reader.call(get(name))
            return reader.prefetch(1)
        reader.prefetch(how == "slow consumers")
        reader.send(consume(name))
        time.sleep(3 * (how != "slow consumers"))
        for _ in range(2):
            tag = reader.take()
            time.sleep(0.5)
            reader.send(ack(tag))

    together(drain, names)
    wait_until(lambda: broker.metric(READY) + broker.metric(UNACKED) == 0)


@pytest.mark.parametrize("have_gone", [False, True], ids=["waiting", "gone"])
def test_gets_of_largest_messages_that_nobody_takes(nodes, have_gone):
    client, names = with_queues(nodes[0], 30)
    for name in names:
        client.flood(publish("", name, LARGEST), 1)
    # With nothing in memory, every get asks the store before any is answered.
    nodes[0].restart()
    getters = {name: Client(nodes[0].port) for name in names}
    for name, getter in getters.items():
        getter.send(get(name))
        if have_gone:
            getter.close()
    time.sleep(3)
    client = Client(nodes[0].port)
    assert sum(client.depth(name) for name in names) >= 20


def test_follower_catches_up_on_large_auto_acknowledged_messages(nodes):
    if len(nodes) == 1:
        pytest.skip("there is no follower")
    client, names = with_queues(nodes[0], 40, bound_to="amq.fanout")
    client.put(publish("amq.fanout", "", 8 * MIB))
    nodes[2].process.send_signal(signal.SIGSTOP)
    consumer = Client(nodes[0].port)
    consumer.send(*(consume(name, auto_ack=True) for name in names))
    consumer.take(len(names))
    nodes[2].process.send_signal(signal.SIGCONT)
    wait_until(lambda: sum(file.stat().st_size for file in nodes[2].data.glob("segment-*")) > 35 * 8 * MIB)


@pytest.mark.parametrize(("count", "size"), [(6000, 4000), (2, 15_000_000)])
def test_commits_of_large_rejections_at_once(broker, count, size):
    client, names = with_queues(broker, 8, {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
    client.set_up(declare("dead"))
    for name in names:
        client.flood(publish("", name, size), count)

    def reject_all(name):
        worker = Client(broker.port)
        worker.call(method(90, 10))
        worker.send(consume(name))
        worker.send(nack(worker.take(count), requeue=False))
        worker.call(method(90, 20))

    together(reject_all, names)
    assert client.depth("dead") == 8 * count


def test_many_consumers_do_not_read(broker):
    client, _ = with_queues(broker, 2)
    stalled = [Client(broker.port) for _ in range(500)]
    for it in stalled:
        it.send(consume("q0"))
    client.flood(publish("", "q0", 10_000), 50_000)
    reader = Client(broker.port, timeout=10)
    reader.send(consume("q1", auto_ack=True))
    client.flood(publish("", "q1", 10_000), 1000)
    reader.take(1000)


def test_everything_at_once(broker):
    client, names = with_queues(broker, 8000)
    client.flood(publish("", "q0", 16), 500_000)
    hoarder = Client(broker.port)
    hoarder.send(consume("q0"))
    hoarder.take(500_000)
    large, wide = publish("", "q1", LARGEST), b"".join(publish("", name, 1000) for name in names[3:])

    def publish_large():
        Client(broker.port, confirms=True).flood(large, 4)

    def consume_large():
        consumer = Client(broker.port)
        consumer.prefetch(2)
        consumer.send(consume("q1"))
        for _ in range(24):
            consumer.send(ack(consumer.take()))

    def transact():
        clerk = Client(broker.port)
        clerk.call(method(90, 10))
        for _ in range(3):
            clerk.send(*[publish("", "q2", 100_000)] * 300)
            clerk.call(method(90, 20))

    def spread():
        for _ in range(20):
            client.put(wide, len(names) - 3)

    together(lambda work: work(), [publish_large] * 6 + [consume_large, transact, transact, spread])


def test_unread_returns_leave_room_for_deliveries(broker):
    def publish_and_never_read(client):
        with contextlib.suppress(OSError):
            client.send(*[publish("amq.direct", "nowhere", 500_000, mandatory=True)] * 30)

    client, _ = with_queues(broker, 1)
    client.flood(publish("", "q0", 4000), 5000)
    together(publish_and_never_read, [Client(broker.port, timeout=3) for _ in range(20)])
    reader = Client(broker.port, timeout=10)
    reader.send(consume("q0", auto_ack=True))
    reader.take(5000)


@pytest.mark.parametrize("nodes", [1], ids=["one"], indirect=True)
def test_start_after_a_kill(nodes):
    client, names = with_queues(nodes[0], 20, {"x-message-ttl": 6000})
    for name in names:
        client.put(publish("", name, LARGEST))
        client.flood(publish("", name, 8), 5000)
    client = Client(nodes[0].port)
    client.call(method(90, 10))
    client.send(*[publish("", "q0", 100_000)] * 600)
    client.call(method(90, 20))
    nodes[0].restart()
    wait_until(lambda: nodes[0].metric(READY) + nodes[0].metric(UNACKED) == 0)


@pytest.mark.parametrize("nodes", [1], ids=["one"], indirect=True)
def test_delayed_broadcasts_fill_the_index(broker):
    client = Client(broker.port, confirms=True)
    client.set_up(exchange("later", "x-delayed-message", {"x-delayed-type": "fanout"}))
    _, names = with_queues(broker, 3600, {"x-max-priority": 9}, "later")
    client.flood(publish("later", "", 530_000, {"x-delay": 10_000}), 1000)

    def is_held_back():
        before = broker.metric(READY)
        time.sleep(5)
        return 0 < before == broker.metric(READY)

    wait_until(is_held_back, 300)
    assert broker.metric("leveret_messages_delayed") > 0
    for name in names[1:]:
        client.call(method(50, 40, b"\0\0" + short(name) + b"\0"))
    wait_until(lambda: client.depth("q0") == 1000, 300)


@pytest.mark.parametrize("nodes", [1], ids=["one"], indirect=True)
def test_restarts_add_nothing_to_a_full_index(nodes):
    """Each of the 11,000 copies is dead-lettered to 11,000 queues, by its CC header."""
    broker, names = nodes[0], [str(number) for number in range(11_000)]
    client, expiring = Client(broker.port, confirms=True), {"x-message-ttl": 100, "x-dead-letter-exchange": "dlx"}
    client.set_up(exchange("dlx", "direct"), *(declare(name, expiring) for name in names))
    client.set_up(*(declare(f"d{name}") + bind(f"d{name}", "dlx", name) for name in names))
    client.put(publish("", "0", 10, {"CC": names}))
    depths = []
    for _ in range(5):
        time.sleep(15)
        depths.append(Client(broker.port).depth("d0"))
        broker.restart()
    print(" depths:", *depths, end=";")
    assert 0 < depths[-2] == depths[-1]


def test_large_messages_beside_a_backlog_in_very_many_queues(broker):
    client, _ = with_queues(broker, 15_000, bound_to="amq.fanout")
    client.flood(publish("amq.fanout", "", 500), 150)
    assert broker.metric('leveret_memory_charged_bytes{use="index"}') > 2 * MIB
    client.set_up(declare("large", {"x-max-length": 1, "x-lost-and-found": False}))
    together(lambda _: Client(broker.port, confirms=True).flood(publish("", "large", LARGEST), 3), range(8))


@pytest.mark.parametrize(("queues", "requeues"), [(20, True), (1, False)], ids=["requeued", "kept whole"])
def test_one_answer_to_many_messages_with_large_headers(broker, queues, requeues):
    client, names = with_queues(broker, queues, {"x-history": "bodies"}, "amq.fanout")
    client.flood(publish("amq.fanout", "", 1, {"trace": "x" * 100_000}), 5000 // queues)
    consumer = Client(broker.port)
    consumer.send(*map(consume, names))
    last = consumer.take(5000)
    if requeues:
        consumer.send(nack(last, requeue=True))
        last = consumer.take(5000)
    consumer.send(ack(last, multiple=True))
    wait_until(lambda: broker.metric(READY) + broker.metric(UNACKED) == 0)
    broker.http("/api/audit")  # which is read once the store has applied the answer


@pytest.mark.parametrize(("count", "size"), [(4500, 50_000), (80_000, 1000)])
def test_one_answer_to_many_messages_with_long_ids(broker, count, size):
    client, _ = with_queues(broker, 1, None, "amq.fanout")
    ids = "x-message-id", "x-correlation-id", "spring_returned_message_correlation"
    headers = {name: name.ljust(size // 3, "x") for name in ids}
    client.flood(publish("amq.fanout", "k" * 255, 1, headers), count)
    consumer = Client(broker.port)
    consumer.send(consume("q0"))
    consumer.send(ack(consumer.take(count), multiple=True))
    wait_until(lambda: broker.metric(READY) + broker.metric(UNACKED) == 0)
    broker.http("/api/audit")  # which is read once the store has applied the answer


@pytest.mark.parametrize("mode", ["no-ack", "on-confirm"])
def test_many_shovels_are_sent_more_than_they_can_pass_on(broker, mode):
    client, names = with_queues(broker, 78, None, "amq.fanout")
    client.set_up(declare("out"))
    client.flood(publish("amq.fanout", "", 60_000), 300)
    ends = {"src-uri": "amqp://", "dest-uri": "amqp://", "dest-queue": "out", "ack-mode": mode}
    shovels = [{"component": "shovel", "vhost": "/", "name": it, "value": ends | {"src-queue": it}} for it in names]
    broker.http("/api/definitions", json.dumps({"parameters": shovels}).encode())
    wait_until(lambda: client.depth("out") == 78 * 300, 120)
