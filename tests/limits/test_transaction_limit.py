"""The largest transaction, on one node and on three."""

import pytest

from harness import Basic, Tx, channel_error

MIB = 1 << 20


def try_both_sides(client, limit):
    channel = client.channel(confirm=False)
    queue, numbers = channel.queue(), range((limit - 1) // MIB)
    channel.call(Tx.Select())
    for number in numbers:
        channel.send_message("", queue, bytes([number]) * MIB)
    channel.call(Tx.Commit())

    for _ in range(3 * len(numbers)):
        channel.send_message("", queue, bytes(MIB))
    with channel_error(406, Basic.Publish, f"transaction is larger than the limit of {limit} bytes"):
        channel.call(Tx.Commit())

    channel = client.channel()
    assert channel.depth(queue) == len(numbers)
    for number in numbers:
        assert channel.take(queue).body == bytes([number]) * MIB


def test_as_configured(configure, connect):
    configure("max_transaction_size = 4MiB")
    try_both_sides(connect(), 4 * MIB)


def test_of_all_the_channels_of_a_connection(configure, connect):
    configure("total_memory_available_override_value = 64MiB")
    client = connect()
    first, second = client.channel(confirm=False), client.channel(confirm=False)
    queue = first.queue()
    for channel in first, second:
        channel.call(Tx.Select())
        for _ in range(10):
            channel.send_message("", queue, bytes(MIB))
    with channel_error(406, Basic.Publish, f"of this connection are larger than the limit of {16 * MIB} bytes"):
        second.call(Tx.Commit())
    for _ in range(2):
        first.call(Tx.Commit())
        for _ in range(10):
            first.send_message("", queue, bytes(MIB))
    assert client.channel().depth(queue) == 20


def test_with_a_low_watermark(configure, connect):
    configure("total_memory_available_override_value = 2GiB\nvm_memory_high_watermark.absolute = 180MB")
    try_both_sides(connect(), 75_000_000)


@pytest.mark.slow
def test_with_ample_memory(configure, connect):
    configure("total_memory_available_override_value = 2GiB")
    try_both_sides(connect(), 256 * MIB)


@pytest.mark.slow
def test_with_little_memory(capped, connect):
    try_both_sides(connect(), 128_000_000)


@pytest.mark.slow
def test_on_a_cluster(capped_cluster):
    leader = capped_cluster.leader()
    try_both_sides(leader.connect(), 32 * MIB)
    assert capped_cluster.settle() is leader
