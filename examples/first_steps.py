"""First steps with Leveret, through pika, an ordinary RabbitMQ client (`pip install pika`).

    python examples/first_steps.py send      # publish three orders, and mistype a routing key twice
    ...kill the broker with `kill -9`, and start it again...
    python examples/first_steps.py receive   # everything that a queue took is still there

The broker is expected on 127.0.0.1:5672, or at $AMQP_URL.
"""

import argparse
import os
import sys
import warnings

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.exceptions import AMQPConnectionError, UnroutableError
from pika.exchange_type import ExchangeType

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@127.0.0.1:5672/")
KEY, MISTYPED_KEY = "order.placed", "order.plcaed"

# pika 1.5 deprecates this class, but it is the one that every pika 1.x has.
warnings.filterwarnings("ignore", "BlockingConnection is deprecated")


def declare(channel: BlockingChannel) -> None:
    """Declaring what already exists changes nothing. Whatever is durable outlives the broker's process."""
    # Publishers send to an exchange, which copies each message to the queues bound with its routing key.
    channel.exchange_declare("shop", ExchangeType.direct, durable=True)
    channel.queue_declare("orders", durable=True)
    channel.queue_bind("orders", "shop", KEY)

    # The same again, but what matches no binding goes on to an alternate exchange, and from there to a queue.
    channel.exchange_declare("strays", ExchangeType.fanout, durable=True)
    channel.queue_declare("unrouted", durable=True)
    channel.queue_bind("unrouted", "strays")
    channel.exchange_declare("safe-shop", ExchangeType.direct, durable=True, arguments={"alternate-exchange": "strays"})
    channel.queue_bind("orders", "safe-shop", KEY)


def publish(channel: BlockingChannel, exchange: str, key: str, body: str) -> None:
    persistent = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)
    try:
        # `mandatory` asks for the message back if no queue takes it. Without it, the broker would drop the message.
        channel.basic_publish(exchange, key, body.encode(), persistent, mandatory=True)
    except UnroutableError as error:
        print(f"  {body} to {exchange} with key {key}: returned, {error.messages[0].method.reply_text}")
    else:
        print(f"  {body} to {exchange} with key {key}: confirmed")


def send(channel: BlockingChannel) -> None:
    declare(channel)
    # From here on each publish waits for the broker's confirm, which Leveret sends once the message is on disk.
    channel.confirm_delivery()

    print("A confirmed message is synced to disk:")
    for number in (1, 2, 3):
        publish(channel, "shop", KEY, f"order {number}")

    print("A mistyped key matches no queue, so the message comes back:")
    publish(channel, "shop", MISTYPED_KEY, "order 4")

    print("With an alternate exchange, the same mistake is kept:")
    publish(channel, "safe-shop", MISTYPED_KEY, "order 5")
    print(f"  messages in queue unrouted: {channel.queue_declare('unrouted', passive=True).method.message_count}")

    print("Now kill the broker with kill -9, start it again, and run this with `receive`.")


def receive(channel: BlockingChannel) -> None:
    declare(channel)
    for queue in ("orders", "unrouted"):
        print(f"Queue {queue}:")
        for delivery, _properties, body in channel.consume(queue, inactivity_timeout=0.5):
            if delivery is None or delivery.delivery_tag is None or body is None:
                break
            # After a crash the broker cannot know which messages a consumer saw, so it flags them all.
            flag = ", flagged redelivered" if delivery.redelivered else ""
            print(f"  {body.decode()} with key {delivery.routing_key!s}{flag}")
            # Acknowledge once the work is done: until then the broker keeps the message.
            channel.basic_ack(delivery.delivery_tag)
        channel.cancel()
        print("  no more messages")


def main() -> None:
    steps = {"send": send, "receive": receive}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=steps)
    step = steps[parser.parse_args().step]

    broker = pika.URLParameters(URL)
    try:
        connection = pika.BlockingConnection(broker)
    except (AMQPConnectionError, OSError) as error:
        sys.exit(f"Cannot connect to {broker.host}:{broker.port}. Is `leveret serve` running?\n{error!r}")
    with connection:
        step(connection.channel())


if __name__ == "__main__":
    main()
