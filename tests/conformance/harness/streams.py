"""Declaring and reading streams over AMQP 0-9-1."""

STREAM = {"x-queue-type": "stream"}
SEGMENT_SIZE = "x-stream-max-segment-size-bytes"
OWN_ARGUMENTS = {
    "x-max-length-bytes": 1 << 30,
    "x-max-age": "7D",
    SEGMENT_SIZE: 1 << 20,
    "x-initial-cluster-size": 1,
    "x-queue-leader-locator": "balanced",
}


def stream_of(ch, *texts):
    stream = ch.queue(STREAM)
    ch.put(stream, *texts)
    return stream


def reader(ch, stream, offset="first", prefetch=1000, arguments=None):
    """A new channel that consumes the stream. An offset of None sends no such argument."""
    channel = ch.client.channel(confirm=False)
    channel.qos(prefetch)
    channel.consume(stream, arguments=({} if offset is None else {"x-stream-offset": offset}) | (arguments or {}))
    return channel


def read_through(channel, last):
    """The deliveries up to and including the one whose body is `last`."""
    messages = [channel.delivery()]
    while messages[-1].text != last:
        messages.append(channel.delivery())
    return messages


def offsets(messages):
    return [message.headers["x-stream-offset"] for message in messages]
