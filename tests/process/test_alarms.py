"""Low disk and high memory block publishers, and consumers go on. The disk is a tmpfs that really fills."""

import contextlib
import errno
import itertools
import math
import shutil
import struct
import subprocess
import threading
import time
from pathlib import Path

import pytest

from harness import TIMEOUT, Basic, Connection, Tx, eventually

MIB = 1 << 20
BODY_BYTES = 64 << 10
HEARS_ALARMS = {"connection.blocked": True}


@pytest.fixture
def disk(broker, configure):
    """Moves the broker to a 192 MiB file system, mounted in a namespace that ends with the test."""
    if not shutil.which("unshare"):
        pytest.skip("a small file system needs Linux's unshare")
    folder = broker.log.with_name("disk")
    folder.mkdir()
    script = 'mount -t tmpfs -o size=192m,nr_inodes=500 tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine does not let a user mount a tmpfs")
        disk = Path(f"/proc/{holder.pid}/root{folder}")
        broker.data = disk / "data"
        configure("")
        yield disk
        broker.kill()


def body(number):
    return struct.pack(">I", number) * (BODY_BYTES // 4)


def notice(client):
    """The next connection.blocked or unblocked."""
    deadline = time.monotonic() + 2 * TIMEOUT
    while not client.inboxes[0]:
        assert client.pump(deadline - time.monotonic())
    return client.inboxes[0].pop(0)


def is_blocked(client):
    """Reads what comes next. A block counts only if it lasts, since a checkpoint may still free the journal's space."""
    notices = client.inboxes[0]
    while True:
        is_told = bool(notices) and isinstance(notices[-1], Connection.Blocked)
        if not client.pump(2 if is_told else TIMEOUT):
            assert is_told
            del notices[:-1]
            return True
        if not is_told:
            return False


def publish_until_blocked(ch, queue):
    """Returns how many were confirmed. One more was sent, and waits."""
    for number in range(10_000):
        ch.send_message("", queue, body(number), delivery_mode=2)
        while not ch.inbox:
            if is_blocked(ch.client):
                return number
        assert isinstance(ch.next(), Basic.Ack)
    raise AssertionError("the publisher was never blocked")


def consume(ch, queue, count):
    ch.qos(50)
    tag = ch.consume(queue)
    for number in range(count):
        message = ch.delivery()
        assert message.body == body(number)
        ch.ack(message)
    ch.cancel(tag)
    ch.close()  # which waits until the acks are safe


def fill_up(disk):
    with pytest.raises(OSError) as caught, (disk / "other").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(MIB))
    assert caught.value.errno == errno.ENOSPC


def test_a_full_disk_blocks_publishers_until_consumers_drain_the_queue(broker, disk, connect, api):
    publisher = connect(capabilities=HEARS_ALARMS).channel()
    queue = publisher.queue()
    count = publish_until_blocked(publisher, queue)
    assert count * BODY_BYTES > 32 * MIB
    assert notice(publisher.client).reason == "low on disk"
    assert api.get("health", "checks", "alarms").status_code == 503
    assert api.read("nodes")[0]["disk_free_alarm"]

    consume(connect().channel(), queue, count)
    assert isinstance(notice(publisher.client), Connection.Unblocked)
    assert publisher.next(Basic.Ack).delivery_tag == count + 1
    assert publisher.take(queue).body == body(count)
    assert api.get("health", "checks", "alarms").status_code == 200
    eventually(lambda: "disk alarm cleared" in broker.log.read_text())


@pytest.mark.parametrize("queues", [1, 12], ids=["one queue", "a fan-out that outgrows the disk"])
def test_nothing_confirmed_is_lost_when_a_flood_fills_the_disk_and_the_broker_is_killed(broker, disk, connect, queues):
    publisher = connect(capabilities=HEARS_ALARMS).channel()
    exchange = publisher.exchange("fanout")
    names = [publisher.bound_queue(exchange) for _ in range(queues)]

    def flood():
        with contextlib.suppress(OSError):
            for number in range(400 * MIB // BODY_BYTES):
                publisher.send_message(exchange, "", body(number), delivery_mode=2)

    thread = threading.Thread(target=flood)
    thread.start()
    while not is_blocked(publisher.client):
        pass
    broker.kill()
    thread.join(TIMEOUT)
    confirmed = max(event.delivery_tag for event in publisher.inbox if isinstance(event, Basic.Ack))

    broker.start()
    assert shutil.disk_usage(disk).free > 32 * MIB  # room for the acknowledgements
    client = connect()
    for name in names:
        ch = client.channel()
        held = ch.depth(name)
        assert held >= confirmed
        consume(ch, name, held)
    client.channel().put(names[0], "again")


def test_one_broadcast_with_more_copies_than_fit_is_shared_until_it_is_consumed(broker, disk, connect):
    ch = connect().channel()
    exchange = ch.exchange("fanout")
    names = [ch.bound_queue(exchange) for _ in range(40)]
    ch.publish(exchange, "", bytes(4 * MIB))
    eventually(lambda: "and to messages that are held" in broker.log.read_text())
    broker.kill()
    broker.start()
    ch = connect().channel()
    assert [len(ch.take(name).body) for name in names] == [4 * MIB] * 40
    ch.put(names[0], "again")


def with_wait_queues(ch, count):
    """What one of these queues rejects comes back to it after a while. They are bound to amq.fanout."""
    names = [f"q{number}" for number in range(count)]
    for name in names:
        back = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": name}
        ch.queue(back | {"x-message-ttl": 2000}, name=f"{name}.wait")
        ch.bind(ch.queue(back | {"x-dead-letter-routing-key": f"{name}.wait"}, name=name), "amq.fanout")
    return names


def fail_each_once(ch, names, count):
    ch.qos(20)
    for name in names:
        ch.consume(name)
    for _ in range(count):
        while "x-death" not in ((delivery := ch.delivery()).headers or {}):
            ch.reject(delivery, requeue=False)
        ch.ack(delivery)


@pytest.mark.parametrize("is_fan_out", [False, True])
def test_messages_that_go_round_wait_queues_drain_from_a_full_disk(broker, disk, connect, is_fan_out):
    publisher = connect(capabilities=HEARS_ALARMS).channel()
    names = with_wait_queues(publisher, 20)
    for sent in itertools.count(1):
        publisher.send_message("amq.fanout" if is_fan_out else "", names[sent % 20], body(sent))
        if is_blocked(publisher.client):
            break
    fail_each_once(connect().channel(), names, (sent - 1) * (20 if is_fan_out else 1))
    assert sent > 20


@pytest.mark.parametrize(("queues", "size"), [(60, 4 * MIB), (200, MIB)])
def test_a_broadcast_with_more_copies_than_fit_goes_round_wait_queues(broker, disk, connect, queues, size):
    publisher = connect().channel()
    names = with_wait_queues(publisher, queues)
    publisher.publish("amq.fanout", "", bytes(size))
    fail_each_once(connect().channel(), names, queues)
    publisher.put(names[0], "again")


def with_levels_of_timers(ch, widths):
    """Each level is a fan-out to queues whose messages expire into the next. Returns the way in, and the last queue."""
    exchange = ch.exchange("fanout")
    end = ch.bound_queue(exchange)
    for width in reversed(widths):
        arguments, exchange = {"x-message-ttl": 20, "x-dead-letter-exchange": exchange}, ch.exchange("fanout")
        for _ in range(width):
            ch.bind(ch.queue(arguments), exchange)
    return exchange, end


@pytest.mark.parametrize("restart", [False, True], ids=["running", "across kill -9"])
@pytest.mark.parametrize(("widths", "size"), [([100, 2], 3_000_000), ([12, 2, 2], 8 * MIB)], ids=["wide", "deep"])
def test_dead_letters_that_fan_out_again_reach_their_consumer(broker, disk, connect, widths, size, restart):
    publisher = connect().channel()
    exchange, end = with_levels_of_timers(publisher, widths)
    publisher.publish(exchange, "", bytes(size))
    if restart:
        eventually(lambda: publisher.depth(end) > 0)
        broker.kill()
        broker.start()
    consumer = connect().channel()
    consumer.qos(2)
    consumer.consume(end)
    for _ in range(math.prod(widths)):
        consumer.ack(consumer.delivery())
    connect().channel().put(end, "again")


def test_a_full_disk_of_messages_that_each_fan_out_twice_drains(broker, disk, connect):
    publisher = connect(capabilities=HEARS_ALARMS).channel()
    exchange, end = with_levels_of_timers(publisher, [3, 2])
    first = publisher.queue({"x-message-ttl": 3000, "x-dead-letter-exchange": exchange})
    count = publish_until_blocked(publisher, first)
    consumer = connect().channel()
    eventually(lambda: consumer.depth(end) > 0)
    consumer.qos(20)
    consumer.consume(end)
    for _ in range(6 * count):
        consumer.ack(consumer.delivery())


@pytest.mark.parametrize("size", [16_000_000, 16 * MIB, 11 * MIB])
def test_the_last_large_message_leaves_room_for_dead_letters(broker, disk, connect, size):
    publisher, consumer = connect(capabilities=HEARS_ALARMS).channel(), connect().channel()
    dead = consumer.queue()
    queue = consumer.queue({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})

    def flood():
        with contextlib.suppress(OSError):
            for _ in range(12):
                publisher.send_message("", queue, bytes(size), delivery_mode=2)

    threading.Thread(target=flood, daemon=True).start()
    while not is_blocked(publisher.client):
        pass
    consumer.qos(1)
    consumer.consume(queue)
    consumer.consume(dead)
    for _ in range(12):
        while "x-death" not in ((delivery := consumer.delivery()).headers or {}):
            consumer.reject(delivery, requeue=False)
        consumer.ack(delivery)


def test_a_shovel_within_the_broker_goes_on_to_the_consumer_who_ends_the_alarm(broker, disk, connect, api):
    publisher = connect(capabilities=HEARS_ALARMS).channel()
    source, destination = publisher.queue(), publisher.queue()
    count = publish_until_blocked(publisher, source)
    ends = {"src-uri": "amqp://", "src-queue": source, "dest-uri": "amqp://", "dest-queue": destination}
    api.write("parameters", "shovel", "/", "mover", json={"value": ends})
    consume(connect().channel(), destination, count)
    assert publisher.next(Basic.Ack).delivery_tag == count + 1


@pytest.mark.parametrize(("publishers", "size"), [(12, 15 * MIB), (100, MIB)])
def test_large_messages_that_arrive_together_leave_room_to_drain(broker, disk, connect, api, publishers, size):
    queue = connect().channel().queue()
    channels = [connect(capabilities=HEARS_ALARMS).channel() for _ in range(publishers)]

    def send(ch):
        with contextlib.suppress(OSError):
            for _ in range(2):
                ch.send_message("", queue, bytes(size), delivery_mode=2)

    threads = [threading.Thread(target=send, args=[ch]) for ch in channels]
    for thread in threads:
        thread.start()
    eventually(lambda: "disk alarm set" in broker.log.read_text())
    consumer = connect().channel()
    consumer.qos(2)
    consumer.consume(queue)
    for _ in range(2 * publishers):
        consumer.ack(consumer.delivery())
    for thread in threads:
        thread.join(TIMEOUT)
    eventually(lambda: api.get("health", "checks", "alarms").status_code == 200)
    assert "nothing is confirmed until there is room" not in broker.log.read_text()


@pytest.mark.parametrize("restart", [False, True], ids=["running", "across kill -9"])
def test_consumers_make_room_when_another_program_takes_the_last_byte(broker, disk, connect, restart):
    ch = connect().channel()
    ballast = broker.data / "ballast"
    eventually(lambda: ballast.exists() and ballast.stat().st_size, 32 * MIB)
    queue, count = ch.queue(), 64 * MIB // BODY_BYTES
    for number in range(count):
        ch.put(queue, body(number))
    fill_up(disk)
    if restart:
        broker.kill()
        broker.start()
    eventually(lambda: "disk alarm set" in broker.log.read_text())
    publisher = connect(capabilities=HEARS_ALARMS).channel()
    publisher.send_message("", queue, "later")
    assert notice(publisher.client).reason == "low on disk"

    consume(connect().channel(), queue, count)
    assert isinstance(notice(publisher.client), Connection.Unblocked)
    assert publisher.drain(queue, at_least=1) == ["later"]


def test_a_journal_with_no_room_raises_the_alarm_though_the_disk_reports_plenty(broker, disk, connect, api):
    publisher = connect().channel()
    queue = publisher.queue()
    publisher.put(queue, "first")
    eventually((broker.data / "ballast").exists)
    with pytest.raises(OSError) as caught:
        for number in range(500):
            (disk / f"other-{number}").touch()
    assert caught.value.errno == errno.ENOSPC

    publisher.send_message("", queue, bytes(16 * MIB))  # which needs the journal's next file
    eventually(lambda: api.get("health", "checks", "alarms").status_code, 503)
    for other in disk.glob("other-*"):
        other.unlink()
    assert publisher.next(Basic.Ack).delivery_tag == 2
    eventually(lambda: api.get("health", "checks", "alarms").status_code, 200)


def test_high_memory_blocks_publishers_until_it_is_given_back(broker, configure, connect, api):
    configure("vm_memory_high_watermark.absolute = 56MiB")
    ch = connect().channel()
    queue = ch.queue()
    ch.put(queue, "before")
    # An open transaction is held in memory.
    hoarder = connect().channel(confirm=False)
    hoarder.call(Tx.Select())
    for _ in range(56):
        hoarder.send_message("", queue, bytes(MIB))
    eventually(lambda: api.read("nodes")[0]["mem_alarm"])

    publisher = connect(capabilities=HEARS_ALARMS).channel()
    publisher.send_message("", queue, "during")
    assert notice(publisher.client).reason == "low on memory"
    ch.consume(queue, no_ack=True)
    assert ch.delivery().text == "before"

    name = f"127.0.0.1:{hoarder.client.socket.getsockname()[1]} -> 127.0.0.1:{broker.amqp_port}"
    assert api.delete("connections", name).status_code == 204
    assert isinstance(notice(publisher.client), Connection.Unblocked)
    assert ch.delivery().text == "during"


def test_a_broker_that_starts_under_both_alarms_says_so_and_lets_consumers_in(api, broker, configure, connect):
    configure("vm_memory_high_watermark.relative = 0\ndisk_free_limit.absolute = 1000PiB")
    ch = connect(capabilities=HEARS_ALARMS).channel()
    ch.send_message("", ch.queue())
    assert notice(ch.client).reason == "low on disk & memory"
    url = f"http://127.0.0.1:{broker.http_port}/health"
    assert [api.http.get(url + path).status_code for path in ("/live", "/ready", "")] == [200, 200, 503]


@pytest.mark.parametrize("is_in_body", [True, False], ids=["bodies", "headers"])
def test_small_messages_that_stay_do_not_keep_the_space_of_large_ones(disk, connect, is_in_body):
    """The large ones add up to more than the disk, so each round is taken only if earlier ones have made room."""
    ch = connect().channel(confirm=False)
    later = ch.exchange("x-delayed-message", arguments={"x-delayed-type": "fanout"})
    queue = ch.bound_queue(later)
    text = "x" * 100_000
    for _ in range(20):
        for _ in range(100):
            headers = {"x-delay": 500} | ({} if is_in_body else {"trace": text})
            ch.send_message(later, "", text.encode() if is_in_body else b"", headers=headers)
            for _ in range(10):
                ch.send_message(later, "", b"small", headers={"x-delay": 86_400_000})
        assert len(ch.drain(queue, at_least=100)) == 100


def test_lost_and_found_gives_up_its_space_before_the_disk_alarm(broker, disk, connect, held):
    def kept():
        return held.summary()["amq.direct", "unroutable"][0]

    ch = connect().channel()
    ch.publish("amq.topic", "stray", "rare")
    for number in range(200 * MIB // BODY_BYTES):
        ch.publish("amq.direct", "stray", body(number))
    eventually(lambda: shutil.disk_usage(disk).free > 96 * MIB)
    assert kept() * BODY_BYTES > 4 * MIB
    assert held.summary()["amq.topic", "unroutable"] == (1, 1)

    queue = ch.queue()
    for number in range(48 * MIB // BODY_BYTES):
        ch.put(queue, body(number))
    eventually(kept, 0)
    assert "disk alarm" not in broker.log.read_text()
