"""What outlives kill -9, and what a clean stop adds."""

import signal

import pytest

from harness import QUORUM, TIMEOUT, Queue, channel_error, connection_error, deaths


def flags(ch, queue):
    """Empties the queue; returns (body, redelivered) for each message."""
    return [(message.text, message.redelivered) for message in iter(lambda: ch.get(queue), None)]


@pytest.fixture
def crash(broker, connect):
    """kill -9 and a restart. Returns a new channel."""

    def crash():
        broker.kill()
        broker.start()
        return connect().channel()

    return crash


@pytest.mark.parametrize("delivery_mode", [1, 2], ids=["transient", "persistent"])
@pytest.mark.parametrize("arguments", [None, QUORUM], ids=["classic", "quorum"])
def test_confirmed_messages_survive_kill_9_in_order_and_flagged(ch, crash, arguments, delivery_mode):
    queue = ch.queue(arguments)
    for number in range(500):
        ch.send_message("", queue, str(number), delivery_mode=delivery_mode)
    assert all(ch.confirms(500))
    assert flags(crash(), queue) == [(str(number), True) for number in range(500)]


def test_a_message_survives_kill_9_byte_for_byte(ch, crash):
    exchange, queue = ch.sink()
    twin, body = ch.bound_queue(exchange), bytes(range(256)) * 2000
    assert ch.publish(exchange, "key", body, message_id="id", headers={"nested": {"list": [1, "two"]}}).acked
    before = ch.get(twin)
    after = crash().get(queue)
    assert (after.exchange, after.routing_key, after.body) == (exchange, "key", body)
    assert after.raw_properties == before.raw_properties


def test_after_kill_9_unacknowledged_messages_return_and_acknowledged_ones_do_not(ch, crash):
    queue = ch.queue()
    ch.put(queue, "held", "acknowledged", "ready")
    ch.get(queue, no_ack=False)
    ch.ack(ch.get(queue, no_ack=False))
    ch.put(queue, "last")  # its confirm shows that the acknowledgement is synced too
    assert crash().drain(queue) == ["held", "ready", "last"]


def test_durable_topology_survives_kill_9(ch, crash):
    alternate, strays = ch.sink()
    front, back = ch.exchange("topic", {"alternate-exchange": alternate}), ch.exchange("fanout")
    queue, dead = ch.dead_lettering_queue({"x-max-length": 1})
    ch.bind_exchange(front, back, "order.*")
    ch.bind(queue, back)

    ch = crash()
    for key in ("order.first", "order.second", "other"):
        assert ch.publish(front, key, key).acked
    assert (ch.drain(queue), ch.drain(strays)) == (["order.second"], ["other"])
    assert deaths(ch.take(dead)) == [(queue, "maxlen", 1)]
    with channel_error(406, Queue.Declare, "inequivalent arg"):
        ch.queue(name=queue)


def test_deletions_survive_kill_9(ch, crash):
    exchange, purged = ch.sink()
    deleted = ch.queue()
    ch.put(purged, "m")
    ch.call(Queue.Purge(queue=purged))
    ch.unbind(purged, exchange)
    ch.call(Queue.Delete(queue=deleted))

    ch = crash()
    assert not ch.exists(deleted)
    assert ch.publish(exchange, "", mandatory=True).returned
    assert ch.depth(purged) == 0


def test_transient_and_exclusive_queues_do_not_survive_kill_9(ch, crash):
    exchange = ch.exchange("fanout")
    queues = [ch.queue(durable=False), ch.queue(exclusive=True), ch.queue(durable=False, exclusive=True)]
    for queue in queues:
        ch.bind(queue, exchange)
    assert ch.publish(exchange, "", delivery_mode=2).acked

    ch = crash()
    assert [ch.exists(queue) for queue in queues] == [False] * 3
    assert ch.publish(exchange, "", mandatory=True).returned


def test_a_transient_exchange_and_its_bindings_survive_kill_9_as_on_rabbitmq(ch, crash):
    first, (second, queue) = ch.exchange("fanout", durable=False), ch.sink(durable=False)
    ch.bind_exchange(first, second)

    ch = crash()
    assert ch.publish(first, "", "m").acked
    assert ch.drain(queue) == ["m"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_signal_closes_every_connection_with_320_and_exits_0(broker, connect, stop):
    clients = [connect(), connect()]
    broker.process.send_signal(stop)
    for client in clients:
        with connection_error(320, None, "shutdown"):
            client.wait_for_close()
    assert broker.process.wait(TIMEOUT) == 0


def test_after_sigterm_only_messages_that_were_seen_are_flagged(broker, connect, ch):
    queue = ch.queue()
    ch.put(queue, "acknowledged", "seen", "unseen")
    ch.ack(ch.get(queue, no_ack=False))
    ch.get(queue, no_ack=False)
    broker.stop()  # the client never answers connection.close, which must not keep the broker running
    assert broker.process.returncode == 0
    broker.start()
    assert flags(connect().channel(), queue) == [("seen", True), ("unseen", False)]


def test_a_clean_stop_does_not_clear_the_flags_that_a_crash_set(broker, connect, ch, crash):
    queue = ch.queue()
    ch.put(queue, "before")
    ch = crash()
    ch.put(queue, "after")
    ch.client.close()
    broker.stop()
    broker.start()
    assert flags(connect().channel(), queue) == [("before", True), ("after", False)]
