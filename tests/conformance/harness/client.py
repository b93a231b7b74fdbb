"""A small synchronous client over pika's method codec.

pika's own connections hide much of what the tests assert: frame order, the class and method ids in a close,
and field types. `Wire` is a socket that speaks frames; `Client` and `ClientChannel` add the protocol.
"""

import contextlib
import copy
import select
import socket
import struct
import time
from collections import defaultdict
from dataclasses import dataclass

from pika import spec
from pika.spec import Basic, Channel, Confirm, Connection, Exchange, Queue

from .fields import decode_properties, encode_properties, encode_table, to_bytes, to_text, untyped
from .target import ADDRESS, PASSWORD, QUIET, TIMEOUT, USER, VHOST, unique

METHOD, HEADER, BODY, HEARTBEAT = 1, 2, 3, 8
CAPABILITIES = {
    "authentication_failure_close": True,
    "basic.nack": True,
    "consumer_cancel_notify": True,
    "publisher_confirms": True,
}
_WITH_CONTENT = (Basic.Deliver, Basic.GetOk, Basic.Return)
_UNSOLICITED = (Basic.Deliver, Basic.Return, Basic.Ack, Basic.Nack, Basic.Cancel)


def frame(kind, channel, payload):
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + b"\xce"


def method_payload(method):
    if not hasattr(method, "arguments"):
        return struct.pack(">I", method.INDEX) + b"".join(method.encode())
    # The table always comes last, so it can be swapped for one that honours Field types.
    bare = copy.copy(method)
    bare.arguments = {}
    return struct.pack(">I", method.INDEX) + b"".join(bare.encode())[:-4] + encode_table(method.arguments or {})


def content_header(body_size, properties=b"\0\0", class_id=60):
    return struct.pack(">HHQ", class_id, 0, body_size) + properties


def _decode_method(payload):
    method = spec.methods[struct.unpack_from(">I", payload)[0]]()
    method.decode(payload, 4)
    return method


class Closed(Exception):
    def __init__(self, close):
        super().__init__(f"{close.reply_code} {close.reply_text!r} ({close.class_id}, {close.method_id})")
        self.close = close


class ChannelClosed(Closed):
    pass


class ConnectionClosed(Closed):
    pass


@dataclass
class Message:
    """A basic.deliver, get-ok or return. The method's fields (routing_key, redelivered...) read as attributes."""

    method: object
    raw_properties: bytes
    body_frames: list

    def __getattr__(self, name):
        return getattr(self.method, name)

    @property
    def body(self):
        return b"".join(self.body_frames)

    @property
    def text(self):
        return to_text(self.body)

    @property
    def properties(self):
        return untyped(decode_properties(self.raw_properties))

    @property
    def headers(self):
        return self.properties.get("headers", {})

    @property
    def typed_headers(self):
        return decode_properties(self.raw_properties).get("headers", {})


@dataclass
class Outcome:
    """What became of one confirmed publish."""

    acked: bool
    returned: Message | None


class Wire:
    """A raw socket to the broker."""

    def __init__(self, address=ADDRESS, source=None):
        self.socket = socket.create_connection(address, TIMEOUT, source and (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def write(self, data):
        self.socket.sendall(data)

    def send(self, method, channel=0):
        self.write(frame(METHOD, channel, method_payload(method)))

    def read(self, size):
        data = bytearray()
        while len(data) < size:
            if not (chunk := self.socket.recv(size - len(data))):
                raise EOFError("the broker closed the socket")
            data += chunk
        return bytes(data)

    def read_frame(self):
        kind, channel, size = struct.unpack(">BHI", self.read(7))
        payload = self.read(size)
        assert self.read(1) == b"\xce"
        return kind, channel, payload

    def read_method(self):
        """The next method on channel 0, raising if it is connection.close."""
        kind, channel, payload = self.read_frame()
        assert (kind, channel) == (METHOD, 0)
        method = _decode_method(payload)
        if isinstance(method, Connection.Close):
            raise ConnectionClosed(method)
        return method

    def read_until_closed(self):
        """Everything the broker sends before it closes the socket, which it must do within TIMEOUT."""
        data, deadline = b"", time.monotonic() + TIMEOUT
        try:
            while chunk := self.socket.recv(65536):
                data += chunk
                assert time.monotonic() < deadline, "the broker kept the socket open"
        except ConnectionResetError:
            pass
        return data

    def start(self):
        self.write(b"AMQP\x00\x00\x09\x01")
        return self.read_method()

    def log_in(self, user=USER, password=PASSWORD, capabilities=CAPABILITIES, **client_properties):
        properties = {"capabilities": capabilities, **client_properties}
        self.send(Connection.StartOk(properties, "PLAIN", f"\0{user}\0{password}", "en_US"))
        return self.read_method()

    def drop(self):
        """Close the socket without saying goodbye."""
        self.socket.close()


class Client(Wire):
    """An open connection. `declared` collects the queues and exchanges to delete after the test."""

    def __init__(
        self,
        declared,
        vhost=VHOST,
        frame_max=131072,
        channel_max=2047,
        heartbeat=0,
        address=ADDRESS,
        source=None,
        **login,
    ):
        super().__init__(address, source)
        self.declared, self.vhost, self.frame_max = declared, vhost, frame_max
        self.inboxes = defaultdict(list)
        self._partial = {}
        self._last_channel = 0
        self.is_open = False
        try:
            self.start()
            self.log_in(**login)
            self.send(Connection.TuneOk(channel_max, frame_max, heartbeat))
            self.send(Connection.Open(vhost))
            assert isinstance(self.read_method(), Connection.OpenOk)
        except BaseException:
            self.drop()
            raise
        self.is_open = True

    def pump(self, timeout=TIMEOUT):
        """Read one frame and file it under its channel. False if none came in time."""
        if not select.select([self.socket], [], [], max(timeout, 0))[0]:
            return False
        kind, channel, payload = self.read_frame()
        if kind == METHOD:
            assert channel not in self._partial, "a method interrupted a message's content"
            method = _decode_method(payload)
            if isinstance(method, Connection.Close):
                self.is_open = False
                with contextlib.suppress(OSError):
                    self.send(Connection.CloseOk())
                raise ConnectionClosed(method)
            if isinstance(method, _WITH_CONTENT):
                self._partial[channel] = (Message(method, b"", []), None)
            else:
                self.inboxes[channel].append(method)
        elif kind != HEARTBEAT:
            message, missing = self._partial.pop(channel)
            assert kind == (HEADER if missing is None else BODY)
            if kind == HEADER:
                missing, message.raw_properties = struct.unpack_from(">Q", payload, 4)[0], payload[12:]
            else:
                missing -= len(payload)
                message.body_frames.append(payload)
            if missing:
                self._partial[channel] = (message, missing)
            else:
                self.inboxes[channel].append(message)
        return True

    def wait_for_close(self):
        """Raises ConnectionClosed when the broker's connection.close arrives."""
        while self.pump():
            pass

    def channel(self, confirm=True, number=None):
        if number is None:
            number = self._last_channel = self._last_channel + 1
        channel = ClientChannel(self, number)
        channel.call(Channel.Open())
        if confirm:
            channel.call(Confirm.Select())
            channel.confirming = True
        return channel

    def close(self):
        ClientChannel(self, 0).call(Connection.Close(200, "bye", 0, 0))
        self.drop()

    def drop(self):
        self.is_open = False
        super().drop()


class ClientChannel:
    def __init__(self, client, number):
        self.client, self.number = client, number
        self.inbox = client.inboxes[number] = []
        self.confirming = False

    # Frames

    def send(self, method):
        self.client.send(method, self.number)

    def _take(self, wanted):
        deadline = time.monotonic() + TIMEOUT
        seen = 0
        while True:
            for index in range(seen, len(self.inbox)):
                event = self.inbox[index]
                if isinstance(event, Channel.Close):
                    self.inbox.clear()
                    self.send(Channel.CloseOk())
                    raise ChannelClosed(event)
                if wanted(event.method if isinstance(event, Message) else event):
                    return self.inbox.pop(index)
            seen = len(self.inbox)
            if not self.client.pump(deadline - time.monotonic()):
                raise TimeoutError(f"channel {self.number} is still waiting; unread: {self.inbox}")

    def next(self, *kinds):
        """The next method or message from the broker, or the next one of these kinds."""
        return self._take(lambda method: not kinds or isinstance(method, kinds))

    def call(self, method):
        """Send a synchronous method and return its reply."""
        self.send(method)
        reply = self._take(lambda method: not isinstance(method, _UNSOLICITED))
        assert reply.NAME in (method.NAME + "Ok", method.NAME + "Empty")
        return reply

    def sync(self):
        """A round trip, which raises if something sent earlier closed the channel."""
        return self.call(Exchange.Declare(exchange="amq.direct", passive=True))

    def unread(self):
        """After a round trip and a short wait, takes whatever else has arrived: `assert ch.unread() == []`."""
        self.sync()
        deadline = time.monotonic() + QUIET
        while self.client.pump(deadline - time.monotonic()):
            pass
        events, self.inbox[:] = self.inbox[:], []
        return events

    def close(self):
        self.call(Channel.Close(200, "bye", 0, 0))

    # Topology. Queues and exchanges are durable and uniquely named unless the test says otherwise.

    def queue(self, arguments=None, name=None, durable=True, **flags):
        name = unique("q") if name is None else name
        name = self.call(Queue.Declare(queue=name, durable=durable, arguments=arguments, **flags)).queue
        self.client.declared.append((self.client.vhost, Queue.Delete(queue=name)))
        return name

    def exchange(self, kind="direct", arguments=None, name=None, durable=True, **flags):
        name = unique("x") if name is None else name
        self.call(Exchange.Declare(exchange=name, type=kind, durable=durable, arguments=arguments, **flags))
        self.client.declared.append((self.client.vhost, Exchange.Delete(exchange=name)))
        return name

    def bind(self, queue, exchange, key="", arguments=None):
        self.call(Queue.Bind(queue=queue, exchange=exchange, routing_key=key, arguments=arguments))

    def unbind(self, queue, exchange, key="", arguments=None):
        self.call(Queue.Unbind(queue=queue, exchange=exchange, routing_key=key, arguments=arguments))

    def bind_exchange(self, source, destination, key="", arguments=None):
        self.call(Exchange.Bind(source=source, destination=destination, routing_key=key, arguments=arguments))

    def bound_queue(self, exchange, key="", binding_arguments=None):
        queue = self.queue()
        self.bind(queue, exchange, key, binding_arguments)
        return queue

    def sink(self, **options):
        """A fanout exchange and the one queue bound to it."""
        exchange = self.exchange("fanout", **options)
        return exchange, self.bound_queue(exchange)

    def dead_lettering_queue(self, arguments=None):
        """A queue, and the queue where its dead letters end up."""
        exchange, dead = self.sink()
        return self.queue({"x-dead-letter-exchange": exchange, **(arguments or {})}), dead

    def inspect(self, queue):
        return self.call(Queue.Declare(queue=queue, passive=True))

    def depth(self, queue):
        return self.inspect(queue).message_count

    def exists(self, queue=None, exchange=None):
        """A passive declare on a channel of its own."""
        probe = self.client.channel(confirm=False)
        try:
            probe.inspect(queue) if queue else probe.call(Exchange.Declare(exchange=exchange, passive=True))
        except ChannelClosed as closed:
            assert closed.close.reply_code in (404, 405)
            return closed.close.reply_code == 405
        probe.close()
        return True

    # Publishing

    def send_message(self, exchange, key, body="m", mandatory=False, immediate=False, **properties):
        body, step = to_bytes(body), self.client.frame_max - 8
        publish = Basic.Publish(exchange=exchange, routing_key=key, mandatory=mandatory, immediate=immediate)
        self.client.write(
            frame(METHOD, self.number, method_payload(publish))
            + frame(HEADER, self.number, content_header(len(body), encode_properties(**properties)))
            + b"".join(frame(BODY, self.number, body[at : at + step]) for at in range(0, len(body), step))
        )

    def publish(self, exchange, key, body="m", **options):
        """Publish on a confirming channel and wait for the confirm. A return counts only if it comes first."""
        assert self.confirming
        self.send_message(exchange, key, body, **options)
        event, returned = self.next(Basic.Return, Basic.Ack, Basic.Nack), None
        if isinstance(event, Message):
            event, returned = self.next(Basic.Ack, Basic.Nack), event
        return Outcome(isinstance(event, Basic.Ack), returned)

    def put(self, queue, *bodies, **properties):
        """Publish each body straight to a queue, which must accept it."""
        for body in bodies:
            assert self.publish("", queue, body, mandatory=True, **properties) == Outcome(True, None)

    def confirms(self, count):
        """Waits for publishes 1..count to be confirmed, each exactly once; returns whether each was acked."""
        outstanding, acked = set(range(1, count + 1)), {}
        while outstanding:
            confirm = self.next(Basic.Ack, Basic.Nack)
            assert confirm.delivery_tag in outstanding
            tags = {t for t in outstanding if t <= confirm.delivery_tag} if confirm.multiple else {confirm.delivery_tag}
            acked |= dict.fromkeys(tags, isinstance(confirm, Basic.Ack))
            outstanding -= tags
        return [acked[tag] for tag in sorted(acked)]

    # Consuming

    def get(self, queue, no_ack=True):
        reply = self.call(Basic.Get(queue=queue, no_ack=no_ack))
        return reply if isinstance(reply, Message) else None

    def take(self, queue, no_ack=True):
        """Polls with basic.get until there is a message."""
        deadline = time.monotonic() + TIMEOUT
        while (message := self.get(queue, no_ack)) is None:
            assert time.monotonic() < deadline, f"nothing arrived in {queue}"
            time.sleep(0.01)
        return message

    def drain(self, queue, at_least=0):
        """Empties a queue, first waiting for `at_least` messages, and returns the bodies as text."""
        messages = [self.take(queue) for _ in range(at_least)]
        while message := self.get(queue):
            messages.append(message)
        return [message.text for message in messages]

    def qos(self, count, channel_wide=False):
        self.call(Basic.Qos(prefetch_count=count, global_qos=channel_wide))

    def consume(self, queue, tag="", **options):
        return self.call(Basic.Consume(queue=queue, consumer_tag=tag, **options)).consumer_tag

    def cancel(self, tag):
        return self.call(Basic.Cancel(tag))

    def delivery(self):
        return self.next(Basic.Deliver)

    def deliveries(self, count):
        return [self.delivery() for _ in range(count)]

    def ack(self, message, multiple=False):
        self.send(Basic.Ack(message.delivery_tag, multiple))

    def nack(self, message, requeue, multiple=False):
        self.send(Basic.Nack(message.delivery_tag, multiple, requeue))

    def reject(self, message, requeue):
        self.send(Basic.Reject(message.delivery_tag, requeue))

    def reject_next(self, queue, requeue=False):
        message = self.take(queue, no_ack=False)
        self.reject(message, requeue)
        return message
