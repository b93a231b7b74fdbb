"""Each way in which RabbitMQ loses a confirmed message leaves it in lost and found, with the reason and the cause."""

import base64
import re
from datetime import datetime, timedelta, timezone

import pytest

from harness import QUORUM, Basic, Channel, Exchange, Queue, Tx, channel_error, eventually, frame, method_payload
from harness.client import Outcome
from harness.held import answer, payloads

REJECTS = {"x-max-length": 0, "x-overflow": "reject-publish"}
DELAYED = {"x-delayed-type": "direct"}
LOSSES = {}


def loss(reason, cause):
    """Registers a function that loses one message. The source, the body and the message id are the function's name."""

    def register(provoke):
        LOSSES[provoke.__name__] = provoke, reason, cause

    return register


def stray(ch, name, kind="direct", arguments=None, **properties):
    exchange = ch.exchange(kind, arguments, name)
    assert ch.publish(exchange, "order.craeted", name, message_id=name, **properties) == Outcome(True, None)


def enqueue(ch, name, arguments=None, **properties):
    ch.put(ch.queue(arguments, name), name, message_id=name, **properties)
    return name


def dead_letters_to(queue):
    return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}


@loss("unroutable", "exchange 'mistyped' has no binding for routing key 'order.craeted'")
def mistyped(ch, api, name):
    stray(ch, name)


@loss("unroutable", "the alternate exchange 'absent' does not exist")
def alternate_missing(ch, api, name):
    stray(ch, name, arguments={"alternate-exchange": "absent"})


@loss("unroutable", "has no binding for routing key 'order.craeted', nor has its alternate exchange 'amq.fanout'")
def alternate_unbound(ch, api, name):
    stray(ch, name, arguments={"alternate-exchange": "amq.fanout"})


@loss("unroutable", "loop")
def alternate_loops(ch, api, name):
    stray(ch, name, arguments={"alternate-exchange": ch.exchange(arguments={"alternate-exchange": name})})


@loss("unroutable", "has no binding")
def unbound_when_due(ch, api, name):
    stray(ch, name, "x-delayed-message", DELAYED, headers={"x-delay": 20})


@loss("unroutable", "has no binding")
def in_a_transaction(ch, api, name):
    exchange, tx = ch.exchange(name=name), ch.client.channel(confirm=False)
    tx.call(Tx.Select())
    tx.send_message(exchange, "", "rolled back", message_id=name)
    tx.call(Tx.Rollback())
    tx.send_message(exchange, "", name, message_id=name)
    tx.call(Tx.Commit())


@loss("unroutable", "has no binding")
def over_http(ch, api, name):
    message = {"routing_key": "", "payload": name, "payload_encoding": "string", "properties": {"message_id": name}}
    assert answer(api.post("exchanges", "/", ch.exchange(name=name), "publish", json=message)) == {"routed": False}


@loss("rejected", "there is no dead-letter exchange")
def rejected(ch, api, name):
    ch.reject_next(enqueue(ch, name))


@loss("rejected", "there is no dead-letter exchange")
def nacked(ch, api, name):
    ch.nack(ch.take(enqueue(ch, name), no_ack=False), requeue=False)


@loss("deleted", "auto-delete")
def auto_deleted(ch, api, name):
    ch.put(ch.queue(name=name, auto_delete=True), name, message_id=name)
    worker = ch.client.channel()
    worker.consume(name)
    worker.close()


@loss("maxlen", "the queue is full")
def refused_as_one_of_two_dead_letters(ch, api, name):
    exchange, _ = ch.sink()
    ch.bind(ch.queue(REJECTS, name), exchange)
    ch.put(ch.queue({"x-message-ttl": 0, "x-dead-letter-exchange": exchange}), name, message_id=name)


@loss("expired", "loop")
def cut_as_one_of_two_dead_letters(ch, api, name):
    exchange, _ = ch.sink()
    ch.bind(enqueue(ch, name, {"x-dead-letter-exchange": exchange}), exchange)
    ch.take(name)
    ch.put(name, name, message_id=name, expiration="0")


@loss("unroutable", "no binding")
def delayed_and_returned(ch, api, name):
    exchange = ch.exchange("x-delayed-message", DELAYED, name)
    assert ch.publish(exchange, "key", name, message_id=name, headers={"x-delay": 10}, mandatory=True).returned


@loss("expired", "there is no dead-letter exchange")
def queue_ttl(ch, api, name):
    enqueue(ch, name, {"x-message-ttl": 10, **QUORUM})


@loss("expired", "there is no dead-letter exchange")
def own_ttl_behind_another(ch, api, name):
    ch.put(ch.queue(name=name), "stays")
    ch.put(name, name, message_id=name, expiration="10")


@loss("maxlen", "there is no dead-letter exchange")
def overflow(ch, api, name):
    ch.put(enqueue(ch, name, {"x-max-length": 1}), "stays")


@loss("maxlen", "the queue is full")
def refused_with_no_confirms(ch, api, name):
    assert not ch.publish("", ch.queue(REJECTS, name), "its publisher is told").acked
    ch.client.channel(confirm=False).send_message("", name, name, message_id=name)


@loss("rejected", "the dead-letter exchange 'absent' does not exist")
def dead_letter_exchange_missing(ch, api, name):
    ch.reject_next(enqueue(ch, name, {"x-dead-letter-exchange": "absent"}))


@loss("rejected", "the dead-letter exchange 'amq.direct' has no binding for routing key 'dead_letter_unbound'")
def dead_letter_unbound(ch, api, name):
    ch.reject_next(enqueue(ch, name, {"x-dead-letter-exchange": "amq.direct"}))


@loss("rejected", "leads to queue 'full', which is full")
def dead_letter_queue_full(ch, api, name):
    ch.reject_next(enqueue(ch, name, dead_letters_to(ch.queue(REJECTS, "full"))))


@loss("expired", "the dead-letter route is a loop")
def dead_letter_loop(ch, api, name):
    ch.queue({"x-message-ttl": 0, **dead_letters_to(name)}, "there and back")
    ch.queue({"x-message-ttl": 0, **dead_letters_to("there and back")}, name)
    ch.put("there and back", name, message_id=name)


@loss("delivery_limit", "there is no dead-letter exchange")
def delivery_limit(ch, api, name):
    enqueue(ch, name, QUORUM)
    for _ in range(21):
        ch.reject_next(name, requeue=True)


@loss("maxlen", "there is no dead-letter exchange")
def shortened_by_a_policy(ch, api, name):
    ch.put(enqueue(ch, name), "stays")
    api.policy("/", {"max-length": 1}, f"^{name}$")


@loss("rejected", "there is no dead-letter exchange")
def policy_displaced(ch, api, name):
    api.policy("/", {"dead-letter-exchange": ch.sink()[0]}, f"^{name}$")
    api.policy("/", {"max-length": 100}, f"^{name}$", priority=1)
    ch.reject_next(enqueue(ch, name))


@loss("queue_expired", "x-expires")
def queue_expired(ch, api, name):
    enqueue(ch, name)
    api.policy("/", {"expires": 10}, f"^{name}$")


def test_every_loss_is_found_with_its_cause_and_recovered_after_kill_9(ch, connect, api, held, crash_and_restart):
    for name, (provoke, _, _) in LOSSES.items():
        provoke(ch, api, name)
    items = held.await_lost(len(LOSSES))
    by_name = {item["payload"]: item for item in items}
    for name, (_, reason, cause) in LOSSES.items():
        source = {"kind": "exchange" if reason == "unroutable" else "queue", "name": name}
        assert (by_name[name]["reason"], by_name[name]["source"]) == (reason, source)
        assert cause in by_name[name]["detail"]
    rows = held.items("lost", "/", "summary")

    crash_and_restart()
    assert held.lost() == items
    assert held.items("lost", "/", "summary", limit=4) == rows
    assert held.summary() == {(name, reason): (1, 1) for name, (_, reason, _) in LOSSES.items()}
    ch = connect().channel()
    rescue = ch.queue()
    for name, item in by_name.items():
        # A dead letter that went to two queues has its other copy too.
        assert [copy for copy in held.find(message_id=name) if copy["state"] == "lost" or "two" not in name] == [item]
        assert held.replay(ids=[item["id"]], to_queue=rescue) == (1, 0)
        assert ch.take(rescue).text == name
    crash_and_restart()
    assert set(held.summary().values()) == {(0, 1)}


def test_nothing_is_kept_that_arrived_or_whose_publisher_was_told(ch, api, held):
    assert ch.publish("amq.direct", "stray", mandatory=True).returned
    alternate, caught = ch.sink()
    ch.publish(ch.exchange(arguments={"alternate-exchange": alternate}), "stray")
    assert not ch.publish("", ch.queue(REJECTS)).acked
    queue, dead = ch.dead_lettering_queue({**QUORUM, "x-delivery-limit": 1})
    ch.put(queue, "m")
    for _ in range(4):
        look = {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}
        assert payloads(answer(api.post("queues", "/", queue, "get", json=look))) == payloads(held.peek(queue)) == ["m"]
    ch.reject_next(queue)
    assert ch.drain(caught) == ch.drain(dead, at_least=1) == ["m"]
    assert held.summary() == {}


def test_deliberate_removals_are_counted_and_their_bodies_go(ch, connect, held, crash_and_restart):
    ch.put(ch.queue(name="purged"), "a", "b")
    ch.call(Queue.Purge(queue="purged"))
    ch.put(ch.queue(name="deleted"), "a", "b", "c")
    ch.take("deleted", no_ack=False)
    ch.call(Queue.Delete(queue="deleted"))
    ch.call(Queue.Delete(queue=ch.queue(name="empty")))
    ch.publish(ch.exchange("x-delayed-message", DELAYED, "delayed"), "", headers={"x-delay": 600_000})
    ch.call(Exchange.Delete(exchange="delayed"))
    ch.put(ch.queue(name="auto-delete", durable=False, auto_delete=True), "a")
    ch.cancel(ch.consume("auto-delete"))
    ch.put(ch.queue({"x-expires": 500}, "transient", durable=False), "a")
    owner = connect().channel()
    owner.put(owner.queue(name="exclusive", exclusive=True), "a")
    owner.client.close()
    expected = {
        ("purged", "purged"): (0, 2),
        ("deleted", "deleted"): (0, 3),
        ("delayed", "deleted"): (0, 1),
        ("auto-delete", "deleted"): (0, 1),
        ("exclusive", "deleted"): (0, 1),
        ("transient", "queue_expired"): (0, 1),
    }
    eventually(held.summary, expected)
    crash_and_restart()
    assert (held.summary(), held.lost()) == (expected, [])
    assert held.items("lost", "/", "summary", source="delayed")[0]["source"]["kind"] == "exchange"


def test_delayed_messages_of_an_auto_delete_exchange_outlive_its_last_binding(ch, connect, held, crash_and_restart):
    exchange, worker = ch.exchange("x-delayed-message", DELAYED, "later", auto_delete=True), connect()
    worker.channel().bind(worker.channel().queue(exclusive=True), exchange)
    ch.publish(exchange, "", "reminder", headers={"x-delay": 600_000})
    worker.drop()
    eventually(lambda: ch.exists(exchange=exchange), False)
    crash_and_restart()
    [item] = held.await_lost(1)
    assert (item["payload"], item["reason"], item["source"]["kind"]) == ("reminder", "deleted", "exchange")


def test_message_that_is_acknowledged_after_its_auto_delete_queue_went_is_not_lost(ch, held):
    ch.put(ch.queue(name="work", auto_delete=True), "handled", "left")
    ch.qos(1)
    tag = ch.consume("work")
    message = ch.delivery()
    ch.cancel(tag)
    ch.ack(message)
    ch.close()
    assert (payloads(held.await_lost(1)), held.summary()) == (["left"], {("work", "deleted"): (1, 1)})


def test_publish_behind_the_close_of_its_channel_is_counted(ch, held):
    methods = [Channel.Close(200, "bye", 0, 0), Basic.Publish(exchange="amq.direct")]
    ch.client.write(b"".join(frame(1, ch.number, method_payload(method)) for method in methods))
    eventually(held.summary, {("amq.direct", "undelivered"): (0, 1)})


def test_an_item_is_the_message_as_get_shows_it_with_the_time_of_its_loss(ch, api, held):
    queue, body = ch.queue(), bytes(range(256))
    ch.put(queue, body, message_id="订单", priority=3, headers={"tenant": "<b>", "BCC": ["secret"]})
    rejection = {"count": 1, "ackmode": "reject_requeue_false", "encoding": "auto"}
    (got,) = answer(api.post("queues", "/", queue, "get", json=rejection))
    (item,) = held.await_lost(1)
    fields = ["exchange", "routing_key", "properties", "payload", "payload_encoding", "payload_bytes"]
    assert [item[field] for field in fields] == [got[field] for field in fields]
    assert base64.b64decode(item["payload"]) == body and "secret" not in str(item)
    (short,) = held.lost(truncate=3, message_id="订单")
    assert (short["payload_bytes"], short["payload"], short["payload_encoding"]) == (256, "\0\1\2", "string")

    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", item["lost_at"])
    lost_at = datetime.fromisoformat(item["lost_at"][:19] + "+00:00")
    assert abs(datetime.now(timezone.utc) - lost_at) < timedelta(minutes=1)
    assert held.items("lost", "/", "summary")[0]["last_at"] == item["lost_at"]


def test_the_list_is_newest_first_across_sources_and_pages_and_can_be_filtered(broker, ch, held):
    routes = [("amq.direct", "stray"), ("", "stray"), ("", ch.queue({"x-max-length": 0}, "amq-direct"))]
    for number in range(240):
        ch.send_message(*routes[number % 3], f"{number:<2000}", message_id=str(number % 10))
    assert all(ch.confirms(240))

    def numbers(**parameters):
        return [int(payload) for payload in payloads(held.lost(truncate=3, **parameters))]

    newest_first = list(range(240))[::-1]
    for restarts in range(2):
        assert len(answer(held.get("lost", "/"))["items"]) == 100
        assert numbers() == numbers(limit=37) == newest_first
        assert numbers(reason="maxlen", limit=80) == newest_first[::3]
        assert numbers(source="amq.default") == numbers(source="") == newest_first[1::3]
        assert numbers(message_id="7", limit=5) == newest_first[2::10]
        assert numbers(message_id="7", reason="unroutable", source="amq.direct") == newest_first[2::30]
        assert numbers(source="amq.direct", reason="maxlen") == numbers(source="other") == []
        if not restarts:
            ch.client.drop()
            broker.stop()
            broker.start()


def test_virtual_hosts_have_their_own_and_take_it_with_them(ch, connect, api, held):
    vhost = api.vhost()
    connect(vhost=vhost).channel().publish("amq.direct", "stray", "theirs", message_id="1")
    (item,) = held.items("lost", vhost)
    assert held.lost() == held.find(message_id="1") == []
    assert held.post("lost", "/", "discard", ids=[item["id"]]).status_code == 404
    api.delete("vhosts", vhost)
    assert held.get("lost", vhost).status_code == 404
    api.write("vhosts", vhost, json={})
    assert held.items("lost", vhost, "summary") == []


@pytest.mark.parametrize("way", ["argument", "policy"])
def test_a_source_can_keep_counts_only(ch, api, held, way):
    arguments = {"x-lost-and-found": False} if way == "argument" else {}
    policy = api.policy("/", {"lost-and-found": False}, "^private") if way == "policy" else None
    for name, own in [("private", arguments), ("public", {})]:
        stray(ch, name, arguments=own)
        ch.reject_next(enqueue(ch, name, own))
        enqueue(ch, f"{name} ttl", {**own, "x-message-ttl": 10})
        enqueue(ch, f"{name} lease", {**own, "x-expires": 400})
    sources = [("", "unroutable"), ("", "rejected"), (" ttl", "expired"), (" lease", "queue_expired")]
    counts = {"private": (0, 1), "public": (1, 1)}
    eventually(held.summary, {(name + end, reason): counts[name] for name in counts for end, reason in sources})
    assert held.find(message_id="private") == []
    if policy:
        api.delete("policies", "/", policy)
        ch.publish("private", "stray")
        assert held.summary()["private", "unroutable"] == (1, 2)


def test_the_switch_must_be_a_boolean(ch, api):
    with channel_error(406, Queue.Declare, "x-lost-and-found"):
        ch.client.channel().queue({"x-lost-and-found": "false"})
    with channel_error(406, Exchange.Declare, "x-lost-and-found"):
        ch.client.channel().exchange(arguments={"x-lost-and-found": 0})
    response = api.put("policies", "/", "p", json={"pattern": ".*", "definition": {"lost-and-found": "no"}})
    assert response.status_code == 400 and "lost-and-found" in response.text


def test_a_flood_stays_within_the_size_and_spares_a_rare_loss(configure, connect, held, crash_and_restart):
    configure("lost_and_found.max_size = 256KiB")
    ch = connect().channel()
    ch.send_message("amq.topic", "stray", "rare")
    for number in range(1000):
        ch.send_message("amq.direct", "stray", f"{number:<4000}")
    assert all(ch.confirms(1001))
    crash_and_restart()
    eventually(lambda: held.summary()["amq.direct", "unroutable"][0] * 4000 <= 256 << 10)
    *flood, rare = payloads(held.lost(truncate=4))
    assert rare == "rare" and len(flood) > 50
    assert list(map(int, flood)) == list(range(999, 999 - len(flood), -1))

    configure("lost_and_found.max_size = 0", keep_data=True)
    connect().channel().publish("amq.topic", "stray")
    eventually(held.summary, {("amq.direct", "unroutable"): (0, 1000), ("amq.topic", "unroutable"): (0, 2)})


def test_bodies_go_when_they_are_too_old(configure, connect, held):
    configure("lost_and_found.max_age = 1s")
    connect().channel().publish("amq.direct", "stray")
    assert payloads(held.lost()) == ["m"]
    eventually(held.summary, {("amq.direct", "unroutable"): (0, 1)})


def test_the_first_loss_of_a_source_and_reason_logs_one_warning(broker, ch):
    for _ in range(20):
        ch.publish("amq.direct", "stray\n\x1b[2J", "private body")
    ch.reject_next(enqueue(ch, "orders"))
    ch.put("orders", "m")
    ch.call(Queue.Purge(queue="orders"))
    eventually(lambda: "as purged" in broker.log.read_text())
    log = broker.log.read_text()
    unroutable, rejection, purge = (line for line in log.splitlines() if " dropped " in line)
    for phrase in ["[warning]", '"amq.direct"', "unroutable", "has no binding for routing key", "add the binding"]:
        assert phrase in unroutable
    assert "there is no dead-letter exchange" in rejection and "give the queue one" in rejection
    assert "user 'guest' purged it" in purge and "leveret rewind" in purge
    assert "\x1b" not in log and "private body" not in log
