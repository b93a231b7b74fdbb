"""A move that cannot go on says why, and loses nothing."""

import contextlib
import struct

import pytest

from harness import QUORUM, Basic, bodies, content_header, eventually, frame, method_payload
from harness.client import Closed
from harness.cluster import lasting_port, wait_for
from moving import NO_PERMISSION, STREAM, UNAVAILABLE, USAGE, fill, has_messages, numbers, read_stream, take, url_of

BACKLOG, DOUBLED_MAX = 6000, 1000


def test_a_wrong_address_or_login_is_named_and_changes_nothing(rabbitmq, there, broker, api, migrate):
    fill(there, there.queue(name="q"), ["m"])
    nowhere = f"127.0.0.1:{lasting_port()}"
    rabbitmq.api.write("users", "watcher", json={"password": "s3cret", "tags": "monitoring"})
    rabbitmq.api.permit("/", "watcher")
    api.write("users", "watcher", json={"password": "s3cret", "tags": "management"})
    cases = [
        ({"origin": f"http://guest:s3cret@{nowhere}"}, [], UNAVAILABLE, nowhere),
        ({"target": f"http://guest:s3cret@{nowhere}"}, [], UNAVAILABLE, nowhere),
        ({}, ["--from-amqp", f"amqp://guest:s3cret@{nowhere}"], UNAVAILABLE, "--from-amqp"),
        ({}, ["--from-amqp", f"amqp://127.0.0.1:{broker.amqp_port}"], USAGE, "is not the broker of"),
        ({"origin": f"http://127.0.0.1:{rabbitmq.http_port}"}, [], USAGE, "USER:PASSWORD"),
        ({"origin": url_of(broker)}, [], USAGE, "the same broker"),
        ({"origin": url_of(broker), "target": rabbitmq.url}, [], USAGE, "must lead to Leveret"),
        ({"origin": url_of(rabbitmq, "guest:s3cret")}, [], NO_PERMISSION, f":{rabbitmq.http_port} refuses the login"),
        ({"target": url_of(broker, "guest:s3cret")}, [], NO_PERMISSION, f":{broker.http_port} refuses the login"),
        ({"origin": url_of(rabbitmq, "watcher:s3cret")}, [], NO_PERMISSION, "administrator"),
        ({"target": url_of(broker, "watcher:s3cret")}, [], NO_PERMISSION, "administrator"),
    ]
    for addresses, options, status, phrase in cases:
        output = migrate(*options, **addresses).ends(status).output
        assert phrase in output
        assert "s3cret" not in output
    assert api.read("queues") == []
    assert there.depth("q") == 1


def test_a_missing_right_stops_the_move_until_it_is_given(rabbitmq, there, ch, migrate):
    fill(there, there.queue(name="q"), ["m"])
    rabbitmq.api.write("users", "mover", json={"password": "pw", "tags": "administrator"})
    origin = url_of(rabbitmq, "mover:pw")
    assert "vhost '/'" in migrate(origin=origin).ends(NO_PERMISSION).output

    rabbitmq.api.permit("/", "mover", read="^$")
    assert "queue 'q'" in migrate(origin=origin).ends(NO_PERMISSION).output

    rabbitmq.api.permit("/", "mover", configure="^$", write="^$")
    migrate(origin=origin).ends()
    assert ch.drain("q") == ["m"]


def test_a_full_queue_is_named_and_doubles_nothing(there, ch, migrate):
    queue = there.queue({"x-max-length": 100, "x-overflow": "reject-publish"}, name="small")
    fill(there, queue, numbers(100, 60))
    fill(ch, ch.queue({"x-max-length": 100, "x-overflow": "reject-publish"}, name=queue), numbers(60))

    output = migrate().ends(2).output
    assert "the queue here is full" in output
    assert "Moved 40 messages; 60 left there" in output
    found = ch.drain(queue)
    eventually(lambda: there.depth(queue), 60)
    migrate().ends()
    assert found + ch.drain(queue) == numbers(160)


def test_a_queue_that_drops_its_head_loses_nothing_unannounced(there, ch, migrate):
    queue = there.queue({"x-max-length": 100}, name="small")
    fill(there, queue, numbers(100))
    fill(ch, ch.queue({"x-max-length": 100}, name=queue), numbers(60, 100))
    command = migrate()
    command.wait()
    assert ch.depth(queue) + there.depth(queue) == 160 or "dropped" in command.output


@pytest.mark.parametrize("arguments", [None, {**QUORUM, "x-delivery-limit": 1}], ids=["classic", "delivery-limit"])
def test_a_disk_alarm_stops_the_move_and_loses_nothing(there, configure, connect, migrate, arguments):
    queue = there.queue(arguments)
    fill(there, queue, numbers(50))
    configure("disk_free_limit.absolute = 1000PiB")
    for _ in range(2):
        assert "low on disk" in migrate().ends(UNAVAILABLE).output
        eventually(lambda: there.depth(queue), 50)
    configure("", keep_data=True)
    migrate().ends()
    assert connect().channel().drain(queue) == numbers(50)


def arrival(queue, body=b"m", properties=b"\0\0", size=None, exchange=""):
    deliver = method_payload(Basic.Deliver(queue, 0, False, exchange, "key"))
    header = content_header(len(body) if size is None else size, properties)
    return frame(1, 1, deliver) + frame(2, 1, header) + frame(3, 1, body)


def test_a_bad_body_of_arrivals_is_refused_whole(api, ch):
    good = arrival(ch.queue(name="q"))
    bad_bodies = [
        b"{}", good[:-1], good + b"\0", good + good[:20], good + arrival("q", size=2), good + arrival("q", size=2**63),
        good + frame(8, 0, b""), good + struct.pack(">BHI", 1, 1, 2**32 - 1), good * 1001,
    ]  # fmt: skip
    for body in bad_bodies:
        assert api.post("arrivals", "/", data=body).status_code == 400
    assert api.post("arrivals", "nowhere", data=good).status_code == 404
    assert api.post("arrivals", "/", data=good, params={"first_offset": "-1"}).status_code == 400
    login = api.user("/", tags="policymaker")
    assert api.post("arrivals", "/", data=good, auth=(login["user"], login["password"])).status_code == 401
    assert ch.depth("q") == 0


def test_broadcasts_that_take_several_turns_each_arrive_once(api, ch):
    queues, sent = [ch.queue(auto_delete=True) for _ in range(100)], [str(number) for number in range(1000)]
    for queue in queues:
        ch.bind(queue, "amq.fanout")
    data = b"".join(arrival("", body.encode(), exchange="amq.fanout") for body in sent)
    assert api.post("arrivals", "/", data=data).json() == {"taken": 1000, "stopped_by": None, "room": {}}
    assert ch.drain(queues[-1]) == sent


def test_arrivals_stop_at_the_first_that_cannot_be_taken(api, ch):
    good = arrival(ch.queue(name="q"))
    bad_ones = [
        arrival("missing"),
        arrival("q", properties=b"\x80\0\x09cut"),
        arrival("q", properties=b"\x20\0\0\0\0\x03\x01k?"),
    ]
    for bad in bad_ones:
        reply = api.post("arrivals", "/", data=good + bad + good).json()
        assert (reply["taken"], bool(reply["stopped_by"])) == (1, True), bad
        assert ch.drain("q") == ["m"]


@pytest.fixture
def backlog(there):
    """Two queues and a stream."""
    queues, stream = [there.queue(name="classic"), there.queue(QUORUM, name="quorum")], there.queue(STREAM, name="log")
    for queue in [*queues, stream]:
        fill(there, queue, numbers(BACKLOG))
    return queues, stream


def under_way(command, ch, api):
    def has_begun():
        return has_messages(ch, "classic") and has_messages(ch, "quorum") and api.read("queues", "/", "log")["messages"]

    command.until(has_begun, "the first messages")
    return command


def check_arrived(ch, backlog, doubled_max=DOUBLED_MAX):
    queues, stream = backlog
    for queue in queues:
        found = bodies(take(ch, queue))
        assert set(found) == set(numbers(BACKLOG))
        assert len(found) - BACKLOG <= doubled_max
        assert list(dict.fromkeys(found)) == numbers(BACKLOG)
    assert read_stream(ch, stream) == numbers(BACKLOG)


def await_requeued(there, backlog):
    wait_for(lambda: not any(there.inspect(queue).consumer_count for queue in backlog[0]), "the consumers' end")


def await_recovered(rabbitmq, backlog):
    """RabbitMQ takes connections before its streams and quorum queues have a leader, and ends those that use one."""
    queues, stream = backlog

    def is_readable():
        with contextlib.suppress(Closed):
            own = rabbitmq.channel()
            own.qos(1)
            own.consume(stream, arguments={"x-stream-offset": "first"})
            own.delivery()
            for queue in queues:
                own.inspect(queue)
            own.client.close()
            return True

    wait_for(is_readable, "RabbitMQ's queues")


def test_sigterm_doubles_nothing(ch, api, migrate, backlog):
    command = under_way(migrate("--follow"), ch, api)
    command.process.terminate()
    assert command.wait() in (0, 2)
    migrate().ends()
    check_arrived(ch, backlog, doubled_max=0)


def test_killing_the_command_loses_nothing(there, ch, api, migrate, backlog):
    under_way(migrate("--follow"), ch, api).kill()
    await_requeued(there, backlog)
    migrate().ends()
    check_arrived(ch, backlog)


def test_killing_leveret_loses_nothing(there, broker, ch, api, connect, migrate, backlog):
    command = under_way(migrate("--follow"), ch, api)
    broker.kill()
    assert "can be run again" in command.ends(UNAVAILABLE).output
    broker.start()
    await_requeued(there, backlog)
    migrate().ends()
    check_arrived(connect().channel(), backlog)


def test_killing_rabbitmq_loses_nothing(rabbitmq, ch, api, migrate, backlog):
    command = under_way(migrate("--follow"), ch, api)
    rabbitmq.kill()
    assert "can be run again" in command.ends(UNAVAILABLE).output
    rabbitmq.start()
    await_recovered(rabbitmq, backlog)
    migrate().ends()
    # RabbitMQ forgets the acknowledgements that it had not written yet, however many those are.
    check_arrived(ch, backlog, doubled_max=BACKLOG)
