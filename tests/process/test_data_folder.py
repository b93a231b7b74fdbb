"""A data folder that cannot be trusted is refused, with the file and the cause. docs/storage.md has the formats."""

import struct

import pytest

from harness.target import free_ports

FRAME_ALIGNMENT = 4096
FILES = ["checkpoint", "journal-*", "segment-*"]


def find(broker, pattern):
    return min(broker.data.glob(pattern))


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def flip(path, offset):
    overwrite(path, offset, bytes([path.read_bytes()[offset] ^ 1]))


def contents(broker):
    return {path.name: path.read_bytes() for path in broker.data.iterdir()}


@pytest.fixture
def queue(ch):
    """Holds three messages, each from a journal frame of its own."""
    queue = ch.queue()
    ch.put(queue, "first body", "second body", "third body")
    ch.client.close()
    return queue


@pytest.fixture
def stopped(broker, queue):
    """The broker after a clean stop, which moved the messages to a segment."""
    broker.stop()
    return broker


def test_a_locked_folder_is_refused_and_its_broker_goes_on(broker, connect, refusal, queue):
    amqp, http = (f"127.0.0.1:{port}" for port in free_ports())
    error = refusal(amqp_listen=amqp, http_listen=http)
    assert f"{broker.data / 'lock'}: the data folder is locked by another running Leveret" in error
    assert connect().channel().depth(queue) == 3


def test_a_damaged_checkpoint_is_refused_and_nothing_is_changed(stopped, connect, refusal, queue):
    checkpoint = find(stopped, "checkpoint")
    middle = checkpoint.stat().st_size // 2
    flip(checkpoint, middle)
    before = contents(stopped)
    error = refusal()
    assert f"{checkpoint}: damaged at offset " in error
    assert "checksum" in error
    assert contents(stopped) == before

    flip(checkpoint, middle)
    stopped.start()
    assert connect().channel().depth(queue) == 3


def test_damage_in_the_middle_of_the_journal_is_refused(broker, refusal, queue):
    broker.kill()
    journal = find(broker, "journal-*")
    offset = journal.read_bytes().index(b"second body")
    flip(journal, offset)
    frame = offset - offset % FRAME_ALIGNMENT
    assert f"{journal}: damaged at offset {frame}: a frame fails its checksum" in refusal()


def test_a_torn_end_of_the_journal_is_cut_off_and_logged(broker, connect, queue):
    broker.kill()
    journal = find(broker, "journal-*")
    flip(journal, journal.read_bytes().index(b"third body"))
    broker.start()
    assert connect().channel().drain(queue) == ["first body", "second body"]
    assert f"{journal}: cut off a torn write" in broker.log.read_text()


@pytest.mark.parametrize("pattern", FILES)
def test_a_missing_file_is_refused(stopped, refusal, pattern):
    path = find(stopped, pattern)
    path.unlink()
    assert f"{path}: the data folder is damaged: this file is missing" in refusal()


def test_a_truncated_segment_is_refused(stopped, refusal):
    segment = find(stopped, "segment-*")
    size = segment.stat().st_size
    segment.write_bytes(segment.read_bytes()[:-1])
    assert f"{segment}: damaged at offset {size - 1}: the file has {size - 1} bytes, not {size}" in refusal()


@pytest.mark.parametrize("pattern", FILES)
def test_a_file_in_a_newer_format_is_refused(stopped, refusal, pattern):
    path = find(stopped, pattern)
    overwrite(path, len(b"LEVERETC"), struct.pack("<I", 999))
    assert f"{path}: written by a newer Leveret, in format version 999" in refusal()


def test_a_file_in_place_of_the_folder_is_refused(stopped, refusal):
    stopped.data = stopped.log
    error = refusal()
    assert str(stopped.data) in error
    assert "Not a directory" in error


def test_the_folder_may_have_chinese_and_spaces_in_its_name(stopped, connect):
    stopped.data = stopped.data.parent / "消息 队列" / "数据 目录"
    stopped.start()
    ch = connect().channel()
    ch.put(ch.queue(name="订单"), "你好")
    ch.client.close()
    for end in (stopped.kill, stopped.stop):
        end()
        stopped.start()
    assert connect().channel().drain("订单") == ["你好"]
    assert str(stopped.data) in stopped.log.read_text(encoding="utf-8")
