"""Orders of events and counts that real clients depend on, and that no specification names."""

import time

import pytest

from harness import QUORUM, Basic, Channel, Queue, Tx, bodies, eventually, frame, method_payload, unique
from harness.client import content_header
from harness.fields import encode_properties


def dead_letters_to(queue):
    return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}


def test_frames_right_behind_channel_close_are_discarded(client, ch):
    queue, closing = ch.queue(), client.channel(confirm=False)
    ch.put(queue, "held")
    tag = closing.take(queue, no_ack=False).delivery_tag
    methods = [Channel.Close(200, "bye", 0, 0), Basic.Ack(tag), Basic.Publish(routing_key=queue)]
    frames = [frame(1, closing.number, method_payload(method)) for method in methods]
    frames += [frame(2, closing.number, content_header(1, encode_properties())), frame(3, closing.number, b"m")]
    client.write(b"".join(frames))
    closing.next(Channel.CloseOk)
    assert ch.drain(queue, at_least=1) == ["held"]
    assert client.channel(number=closing.number).sync()


@pytest.mark.parametrize(
    ("work_type", "wait_type", "counts"),
    [("quorum", "quorum", [None, 1, 2, 3]), ("quorum", "classic", [None, 1, 2, 3]), ("classic", "quorum", [None] * 4)],
)
def test_quorum_queue_counts_rejections_round_a_retry_loop(ch, work_type, wait_type, counts):
    work = unique("q")
    wait = ch.queue({"x-queue-type": wait_type, "x-message-ttl": 10, **dead_letters_to(work)})
    ch.put(ch.queue({"x-queue-type": work_type, **dead_letters_to(wait)}, name=work), "m")
    rounds = [ch.reject_next(work) for _ in counts]
    assert [message.headers.get("x-delivery-count") for message in rounds] == counts
    assert [message.redelivered for message in rounds] == [count is not None for count in counts]


def test_rejections_round_a_loop_do_not_count_toward_the_delivery_limit(ch):
    work = unique("q")
    wait = ch.queue({"x-message-ttl": 10, **dead_letters_to(work)})
    ch.put(ch.queue({**QUORUM, "x-delivery-limit": 2, **dead_letters_to(wait)}, name=work), "m")
    for requeue in [False] * 4 + [True]:
        ch.reject_next(work, requeue)
    assert ch.take(work).headers["x-delivery-count"] == 1


def test_dead_letter_can_be_a_direct_reply(ch, connect):
    requests, requester = ch.queue(), connect().channel()
    requester.consume("amq.rabbitmq.reply-to", no_ack=True)
    requester.put(requests, "ask", reply_to="amq.rabbitmq.reply-to")
    address = ch.take(requests).properties["reply_to"]
    ch.put(ch.queue({"x-message-ttl": 1, **dead_letters_to(address)}), "late answer")
    assert requester.delivery().text == "late answer"


def test_delete_ok_comes_before_the_cancel_of_the_channels_own_consumer(ch):
    queue = ch.queue()
    tag = ch.consume(queue)
    ch.send(Queue.Delete(queue=queue))
    assert (type(ch.next()), ch.next().consumer_tag) == (Queue.DeleteOk, tag)


@pytest.mark.parametrize("durable", [False, True])
def test_confirms_of_a_burst_are_gathered(ch, durable):
    queue, confirms = ch.queue(durable=durable), []
    publish = frame(1, ch.number, method_payload(Basic.Publish(routing_key=queue)))
    ch.client.write((publish + frame(2, ch.number, content_header(0, encode_properties()))) * 2000)
    while not confirms or confirms[-1].delivery_tag < 2000:
        confirms.append(ch.next(Basic.Ack))
    assert any(confirm.multiple for confirm in confirms)


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_leader_locator_takes_the_value_of_the_older_argument(ch, kind):
    assert ch.depth(ch.queue({"x-queue-type": kind, "x-queue-leader-locator": "min-masters"})) == 0


def test_later_global_prefetch_does_not_limit_the_consumer_of_a_quorum_queue(ch, connect):
    queue, worker = ch.queue(QUORUM), connect().channel()
    worker.consume(queue)
    worker.qos(1, channel_wide=True)
    ch.put(queue, *"abc")
    assert bodies(worker.deliveries(3)) == list("abc")


def test_transaction_larger_than_a_queues_room_commits_if_consumers_take_the_rest(ch, connect):
    queue = ch.queue({"x-max-length": 1, "x-overflow": "reject-publish"})
    worker, clerk = connect().channel(), connect().channel(confirm=False)
    worker.qos(2)
    worker.consume(queue)
    clerk.call(Tx.Select())
    for body in "abc":
        clerk.send_message("", queue, body)
    clerk.call(Tx.Commit())
    assert (bodies(worker.deliveries(2)), ch.drain(queue)) == (["a", "b"], ["c"])


def test_new_connection_outlives_two_and_a_half_silent_heartbeat_intervals(ch, connect):
    queue, started = ch.queue(), time.monotonic()
    ch.put(queue, "slow job")
    worker = connect(heartbeat=2).channel()
    message = worker.take(queue, no_ack=False)
    time.sleep(5 - (time.monotonic() - started))
    worker.ack(message)
    worker.close()
    assert ch.get(queue) is None


@pytest.mark.management
def test_queue_shows_the_timestamp_of_its_oldest_message_even_if_a_consumer_has_that(api, vhost, vch):
    queue = vch.queue()
    vch.put(queue, "old", timestamp=1_700_000_000)
    vch.put(queue, "new", timestamp=1_700_000_060)
    held = vch.take(queue, no_ack=False)
    eventually(lambda: api.read("queues", vhost, queue).get("head_message_timestamp"), 1_700_000_000)
    vch.ack(held)
    eventually(lambda: api.read("queues", vhost, queue).get("head_message_timestamp"), 1_700_000_060)
