"""A small synchronous AMQP 1.0 client that hides no frame.

`Wire10` is a socket that speaks frames; `Client10`, `Session`, `Sender` and `Receiver` add the protocol. Whatever
waits raises `Ended` when the broker ends the link, session or connection that it waits on.
"""

import contextlib
import itertools
import select
import ssl
import struct
import time
from urllib.parse import quote

import pytest

from .client import Wire
from .target import ADDRESS, PASSWORD, QUIET, TIMEOUT, USER, VHOST, unique
from .types10 import (
    Accepted,
    Attach,
    Begin,
    Close,
    Described,
    Detach,
    Disposition,
    End,
    Flow,
    Message,
    Open,
    Reader,
    SaslInit,
    Source,
    Symbol,
    Target,
    Transfer,
    amqp_value,
    encode,
    message,
)

SASL_HEADER, AMQP_HEADER = b"AMQP\x03\x01\0\0", b"AMQP\0\x01\0\0"
SENDER, RECEIVER = False, True
UNSETTLED, SETTLED, MIXED = 0, 1, 2
WINDOW = 1 << 30


def frame10(body, channel=0, kind=0):
    return struct.pack(">IBBH", 8 + len(body), 2, kind, channel) + body


def serial(number):
    return number % (1 << 32)


def queue_address(name):
    return "/queues/" + quote(name, safe="")


def exchange_address(*name_and_key):
    return "/exchanges/" + "/".join(quote(part, safe="") for part in name_and_key)


def filters(values):
    """A source's filter set, in which each filter is described by its name."""
    return {name: Described(Symbol(name), value) for name, value in values.items()}


def from_offset(offset):
    return filters({"rabbitmq:stream-offset-spec": offset})


class LoginRefused(Exception):
    pass


class Ended(Exception):
    """`scope` is "link", "session" or "connection"."""

    def __init__(self, scope, error):
        super().__init__(f"the {scope} ended: {error}")
        self.scope, self.error, self.condition = scope, error, error and error.condition


@contextlib.contextmanager
def ends(scope=None, condition=None):
    """The block ends with an error: of this scope and with this condition, if they are given."""
    with pytest.raises(Ended) as caught:
        yield
    assert caught.value.error, caught.value
    assert (caught.value.scope, caught.value.condition) == (
        scope or caught.value.scope,
        condition or caught.value.condition,
    )


class Wire10(Wire):
    def __init__(self, address=ADDRESS, tls=None):
        super().__init__(address)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=address[0])

    def send(self, performative, channel=0, payload=b""):
        self.write(frame10(encode(performative) + payload, channel, kind=isinstance(performative, SaslInit)))

    def is_readable(self, timeout):
        is_buffered = isinstance(self.socket, ssl.SSLSocket) and self.socket.pending()
        return bool(is_buffered or select.select([self.socket], [], [], max(timeout, 0))[0])

    def read_frame(self):
        """Returns the channel, the performative (None in an empty frame) and the payload."""
        self.last_frame_bytes, offset, _, channel = struct.unpack(">IBBH", self.read(8))
        body = self.read(self.last_frame_bytes - 8)[4 * offset - 8 :]
        reader = Reader(body)
        return channel, reader.value() if body else None, reader.read()

    def start(self):
        """Returns the names of the SASL mechanisms."""
        self.write(SASL_HEADER)
        assert self.read(8) == SASL_HEADER
        mechanisms = self.read_frame()[1].mechanisms
        return [mechanisms] if isinstance(mechanisms, str) else mechanisms

    def log_in(self, user=USER, password=PASSWORD, mechanism="PLAIN"):
        response = f"\0{user}\0{password}".encode() if mechanism == "PLAIN" else b""
        self.send(SaslInit(mechanism=mechanism, initial_response=response))
        if code := self.read_frame()[1].code:
            raise LoginRefused(code)
        self.write(AMQP_HEADER)
        assert self.read(8) == AMQP_HEADER


class _Endpoint:
    """A connection, session or link. `inbox` holds what the broker sent it that no one has taken."""

    def __init__(self, parent):
        self.parent, self.client = parent, parent.client if parent else self
        self.inbox, self.ended, self.is_leaving = [], None, False

    def _check(self):
        if self.ended:
            raise self.ended
        if self.parent:
            self.parent._check()

    def wait(self, probe):
        """Reads frames until probe() is true, and returns that."""
        deadline = time.monotonic() + TIMEOUT
        while not (result := probe()):
            self._check()
            if not self.client.pump(deadline - time.monotonic()):
                raise TimeoutError(f"the {self.SCOPE} is still waiting; unread: {self.inbox}")
        return result

    def next(self, kind):
        index = self.wait(lambda: next(([at] for at, it in enumerate(self.inbox) if isinstance(it, kind)), None))
        return self.inbox.pop(*index)

    def wait_for_end(self):
        """Raises Ended when the broker's detach, end or close arrives."""
        self.wait(lambda: False)

    def listen(self, seconds=QUIET):
        """Reads whatever comes in that time."""
        deadline = time.monotonic() + seconds
        while not self.client.ended and self.client.pump(deadline - time.monotonic()):
            pass
        self._check()

    def _leave(self, farewell):
        self.is_leaving = True
        self.send(farewell)
        assert not self.wait(lambda: self.ended).error

    def _left(self, farewell, answer):
        self.ended, self.farewell = Ended(self.SCOPE, farewell.error), farewell
        if not self.is_leaving:
            with contextlib.suppress(OSError):
                self.send(answer)


class Client10(Wire10, _Endpoint):
    """An open connection. `remote` is the broker's open; other keyword arguments are fields of ours."""

    SCOPE = "connection"

    def __init__(self, address=ADDRESS, vhost=VHOST, user=USER, password=PASSWORD, mechanism="PLAIN", tls=None, **open):
        Wire10.__init__(self, address, tls)
        _Endpoint.__init__(self, None)
        self.sessions, self._remote_sessions, self._channels = {}, {}, itertools.count()
        self.empty_frames = self.largest_frame_bytes = 0
        try:
            self.start()
            self.log_in(user, password, mechanism)
            self.send(Open(**{"container_id": unique("container"), "hostname": f"vhost:{vhost}"} | open))
            self.remote = self.next(Open)
        except BaseException:
            self.drop()
            raise

    def pump(self, timeout=TIMEOUT):
        """Reads one frame and files it. False if none came in time."""
        if not self.is_readable(timeout):
            return False
        channel, performative, payload = self.read_frame()
        self.largest_frame_bytes = max(self.largest_frame_bytes, self.last_frame_bytes)
        match performative:
            case None:
                self.empty_frames += 1
            case Open():
                self.inbox.append(performative)
            case Close():
                self._left(performative, Close())
            case Begin():
                self._remote_sessions[channel] = self.sessions[performative.remote_channel]
                self._remote_sessions[channel].inbox.append(performative)
            case _:
                self._remote_sessions[channel].handle(performative, payload)
        return True

    def session(self, channel=None, **begin):
        return Session(self, next(self._channels) if channel is None else channel, **begin)

    def close(self):
        self._leave(Close())
        self.drop()


class Session(_Endpoint):
    """`remote` is the broker's begin. The incoming window is renewed only by a flow."""

    SCOPE = "session"

    def __init__(self, client, channel, incoming_window=WINDOW, next_outgoing_id=0, **begin):
        super().__init__(client)
        self.channel, self.incoming_window = channel, incoming_window
        self.next_outgoing_id = self.next_delivery_id = next_outgoing_id
        self.links, self._remote_links, self._handles = {}, {}, itertools.count()
        self.dispositions = {}  # The broker's, by its role and the delivery's id.
        client.sessions[channel] = self
        windows = {"incoming_window": incoming_window, "outgoing_window": WINDOW}
        self.send(Begin(next_outgoing_id=next_outgoing_id, **windows, **begin))
        self.remote = self.next(Begin)
        self.next_incoming_id = self.remote.next_outgoing_id
        self._window_end = next_outgoing_id + self.remote.incoming_window

    def send(self, performative, payload=b""):
        self.client.send(performative, self.channel, payload)

    def handle(self, performative, payload):
        match performative:
            case End():
                self._left(performative, End())
            case Attach(name=name, role=role, handle=handle):
                self._remote_links[handle] = self.links[name, not role]
                self._remote_links[handle].inbox.append(performative)
            case Disposition(role=role, first=first, last=last):
                for step in range(1 if last is None else serial(last - first) + 1):
                    assert (role, serial(first + step)) not in self.dispositions, "a delivery was settled twice"
                    self.dispositions[role, serial(first + step)] = performative
            case Flow():
                if performative.next_incoming_id is not None:
                    self._window_end = performative.next_incoming_id + performative.incoming_window
                if performative.handle is None:
                    self.inbox.append(performative)
            case Transfer():
                assert self.incoming_window > 0, "the broker overran the session's window"
                self.incoming_window -= 1
                self.next_incoming_id = serial(self.next_incoming_id + 1)
        if isinstance(performative, Flow | Transfer | Detach) and performative.handle is not None:
            self._remote_links[performative.handle].handle_frame(performative, payload)

    def flow(self, incoming_window=None, **fields):
        self.incoming_window = self.incoming_window if incoming_window is None else incoming_window
        state = {name: getattr(self, name) for name in ("next_incoming_id", "incoming_window", "next_outgoing_id")}
        self.send(Flow(**state | {"outgoing_window": WINDOW} | fields))

    def sync(self):
        """A round trip, which raises if something sent earlier ended the session."""
        self.sender().detach()

    def transfer(self, payload=b"", **fields):
        """Sends one frame, once the broker's window has room."""
        self.wait(lambda: serial(self._window_end - self.next_outgoing_id))
        self.send(Transfer(**fields), payload)
        self.next_outgoing_id = serial(self.next_outgoing_id + 1)

    def settle(self, first, state, last=None, settled=True):
        self.send(Disposition(role=RECEIVER, first=first.id, last=last and last.id, settled=settled, state=state))

    def sender(self, target=None, **attach):
        """`target` is a Target or an address. With none, each message names its own."""
        target = Target(address=target) if target is None or isinstance(target, str) else target
        return Sender(self, **{"source": Source(), "target": target, "initial_delivery_count": 0} | attach)

    def receiver(self, source, credit=100, filter=None, **attach):
        """`source` is a Source or an address. Deliveries are unsettled, unless `snd_settle_mode` says otherwise."""
        source = Source(address=source, filter=filter) if isinstance(source, str) else source
        link = Receiver(self, **{"source": source, "target": Target(), "snd_settle_mode": UNSETTLED} | attach)
        if credit:
            link.grant(credit)
        return link

    def put(self, queue, *bodies, **fields):
        """Sends each body straight to a queue, which must accept it."""
        sender = self.sender(queue_address(queue))
        for body in bodies:
            assert sender.publish(body, **fields) == Accepted()
        sender.detach()

    def take(self, queue, **options):
        """Receives one message from a queue, and accepts it."""
        receiver = self.receiver(queue_address(queue), credit=1, **options)
        delivery = receiver.delivery()
        delivery.settle()
        receiver.detach()
        return delivery

    def end(self):
        self._leave(End())


class _Link(_Endpoint):
    """`remote` is the broker's attach. A link that is refused raises Ended."""

    SCOPE = "link"

    def __init__(self, session, name=None, handle=None, **attach):
        super().__init__(session)
        self.session, self.name = session, name or unique("link")
        self.handle = next(session._handles) if handle is None else handle
        self.credit, self.delivery_count = 0, attach.get("initial_delivery_count")
        session.links[self.name, self.ROLE] = self
        self.send(Attach(name=self.name, handle=self.handle, role=self.ROLE, **attach))
        self.remote = self.next(Attach)
        if (self.remote.source if self.ROLE == RECEIVER else self.remote.target) is None:
            self.wait_for_end()

    def send(self, performative):
        self.session.send(performative)

    def handle_frame(self, performative, payload):
        match performative:
            case Detach():
                self._left(performative, Detach(handle=self.handle, closed=performative.closed))
            case Flow():
                self._handle_flow(performative)
                self.inbox.append(performative)
            case Transfer():
                self._handle_transfer(performative, payload)

    def flow(self, **fields):
        state = {"handle": self.handle, "delivery_count": self.delivery_count, "link_credit": self.credit}
        self.session.flow(**state | fields)

    def detach(self, closed=True):
        self._leave(Detach(handle=self.handle, closed=closed))


class Sender(_Link):
    ROLE = SENDER

    def _handle_flow(self, flow):
        if flow.delivery_count is None:
            self.credit = flow.link_credit
        else:
            self.credit = flow.link_credit - serial(self.delivery_count - flow.delivery_count)

    def start(self, payload, settled=False, **fields):
        """Sends the first frame of a delivery, once there is credit. Returns the delivery's id."""
        self.wait(lambda: self.credit > 0)
        self.credit, self.delivery_count = self.credit - 1, serial(self.delivery_count + 1)
        id, self.session.next_delivery_id = self.session.next_delivery_id, serial(self.session.next_delivery_id + 1)
        first = {"delivery_id": id, "delivery_tag": b"%d" % id, "message_format": 0, "settled": settled}
        self.transfer(payload, **first | fields)
        return id

    def transfer(self, payload=b"", **fields):
        self.session.transfer(payload, handle=self.handle, **fields)

    def send_payload(self, payload, settled=False, step=None):
        """Sends a whole delivery, `step` bytes to a frame. Returns its id."""
        step = step or min(self.client.remote.max_frame_size or WINDOW, 1 << 20) - 100
        id = self.start(payload[:step], settled, more=len(payload) > step)
        for at in range(step, len(payload), step):
            self.transfer(payload[at : at + step], more=len(payload) > at + step)
        return id

    def send_message(self, body="m", settled=False, **fields):
        return self.send_payload(message(body, **fields), settled)

    def outcome(self, id):
        disposition = self.wait(lambda: self.session.dispositions.get((RECEIVER, id)))
        assert disposition.settled
        return disposition.state

    def publish(self, body="m", **fields):
        """Sends an unsettled message and returns its outcome."""
        return self.outcome(self.send_message(body, **fields))


class Delivery(Message):
    def __init__(self, link, frames):
        super().__init__(b"".join(payload for _, payload in frames))
        self.link, self.transfers = link, [transfer for transfer, _ in frames]
        self.id, self.is_settled = self.transfers[0].delivery_id, bool(self.transfers[0].settled)

    def settle(self, state=None):
        """By default, accepts."""
        self.link.session.settle(self, state or Accepted())


class Receiver(_Link):
    ROLE = RECEIVER

    def __init__(self, session, **attach):
        self.frames = []  # Of the delivery that is not complete yet.
        super().__init__(session, **attach)
        self.delivery_count = self.remote.initial_delivery_count

    def _handle_flow(self, flow):
        if flow.drain and not flow.link_credit:
            self.credit, self.delivery_count = 0, flow.delivery_count

    def _handle_transfer(self, transfer, payload):
        self.frames.append((transfer, payload))
        if not transfer.more:
            self.credit, self.delivery_count = self.credit - 1, serial(self.delivery_count + 1)
            self.inbox.append(Delivery(self, self.frames))
            self.frames = []

    def grant(self, credit, **fields):
        self.credit = credit
        self.flow(**fields)

    def delivery(self):
        return self.next(Delivery)

    def deliveries(self, count):
        return [self.delivery() for _ in range(count)]

    def unread(self):
        """After a short wait, takes the deliveries that have arrived: `assert receiver.unread() == []`."""
        self.listen()
        return self.deliveries(sum(isinstance(it, Delivery) for it in self.inbox))


class Management:
    """RabbitMQ's pair of links, for requests that look like HTTP."""

    def __init__(self, session, **receiver):
        ends = {"source": Source(address="/management"), "target": Target(address="/management")}
        pair = {"name": unique("pair"), "snd_settle_mode": SETTLED, "properties": {"paired": True}}
        self.requests = session.sender(ends["target"], source=ends["source"], **pair)
        self.responses = session.receiver(ends["source"], credit=1000, target=ends["target"], **pair, **receiver)

    def request(self, verb, path, body=None):
        """Returns the status as a number, and the body."""
        id = unique("request")
        self.requests.send_message(amqp_value(body), True, message_id=id, subject=verb, to=path, reply_to="$me")
        self.response = self.responses.delivery()
        assert self.response.properties.correlation_id == id
        return int(self.response.properties.subject), self.response.value


@contextlib.contextmanager
def connections10(address):
    """Gives a function that opens connections, which are dropped afterwards."""
    with contextlib.ExitStack() as stack:

        def connect10(**options):
            client = Client10(**{"address": address} | options)
            stack.callback(client.drop)
            return client

        yield connect10
