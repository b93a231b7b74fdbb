"""What the tests import. The fixtures are in harness.fixtures."""

from pika.spec import Basic, Channel, Confirm, Connection, Exchange, Queue, Tx

from .checks import (
    bodies,
    channel_error,
    connection_error,
    deaths,
    eventually,
    exchange_ref,
    peak_memory,
    queue_ref,
)
from .client import Client, Wire, content_header, frame, method_payload
from .fields import Field, encode_properties
from .target import AMQP_URL, PASSWORD, TIMEOUT, USER, VHOST, unique

QUORUM = {"x-queue-type": "quorum"}

__all__ = [  # noqa: RUF022
    "AMQP_URL", "PASSWORD", "QUORUM", "TIMEOUT", "USER", "VHOST",
    "Basic", "Channel", "Confirm", "Connection", "Exchange", "Queue", "Tx",
    "Client", "Field", "Wire",
    "bodies", "channel_error", "connection_error", "content_header", "deaths", "encode_properties",
    "eventually", "exchange_ref", "frame", "method_payload", "peak_memory", "queue_ref", "unique",
]  # fmt: skip
