"""How a stream lets its oldest messages go, by argument or by policy."""

import time

import pytest

from harness import (
    Field,
    bodies,
    eventually,
)
from harness.streams import SEGMENT_SIZE, STREAM, offsets, read_through, reader, stream_of

SMALL_SEGMENTS = STREAM | {SEGMENT_SIZE: 5000}
# 60 kB, which is a dozen small segments.
PAGES = [str(number).ljust(1000) for number in range(60)]


def oldest_page(ch, stream):
    channel = reader(ch, stream, prefetch=1)
    page = int(channel.delivery().text)
    channel.close()
    return page


def await_trimming(ch, stream):
    eventually(lambda: oldest_page(ch, stream) >= len(PAGES) // 2)


def test_size_limit_drops_the_oldest_and_the_rest_keep_their_offsets(ch):
    stream = ch.queue(SMALL_SEGMENTS | {"x-max-length-bytes": 15_000})
    live, written = reader(ch, stream), []
    for page in PAGES:
        ch.put(stream, page)
        written += offsets([live.delivery()])
    assert written == sorted(set(written))
    await_trimming(ch, stream)
    for offset in ("first", 0, Field("T", 0)):
        kept = read_through(reader(ch, stream, offset), PAGES[-1])
        assert 5 <= len(kept) <= len(PAGES) // 2
        assert (bodies(kept), offsets(kept)) == (PAGES[-len(kept) :], written[-len(kept) :])


def test_reader_that_retention_overtakes_carries_on_with_what_is_left(ch):
    stream = ch.queue(SMALL_SEGMENTS | {"x-max-length-bytes": 15_000})
    channel, pages = reader(ch, stream, prefetch=1), []
    ch.put(stream, *PAGES)
    await_trimming(ch, stream)
    while len(PAGES) - 1 not in pages:
        channel.ack(message := channel.delivery())
        pages.append(int(message.text))
    assert pages == sorted(set(pages))
    assert len(pages) < len(PAGES)


def test_age_limit_drops_old_segments_as_new_ones_are_written(ch):
    stream = ch.queue(SMALL_SEGMENTS | {"x-max-age": "1s"})
    ch.put(stream, *PAGES[:40])
    time.sleep(1.2)
    ch.put(stream, *PAGES[40:])
    await_trimming(ch, stream)


@pytest.mark.management
def test_new_policy_trims_an_existing_stream(api, vhost, vch):
    stream = vch.queue(SMALL_SEGMENTS)
    vch.put(stream, *PAGES)
    assert oldest_page(vch, stream) == 0
    api.policy(vhost, {"max-length-bytes": 15_000}, apply_to="streams")
    await_trimming(vch, stream)


@pytest.mark.management
@pytest.mark.parametrize("collection", ["policies", "operator-policies"])
def test_policy_beats_the_argument_even_when_it_is_larger(api, vhost, vch, collection):
    for name, by_policy, by_argument in [("loose", 1 << 30, 15_000), ("tight", 15_000, 1 << 30)]:
        body = {"pattern": name, "apply-to": "streams", "definition": {"max-length-bytes": by_policy}}
        api.write(collection, vhost, name, json=body)
        vch.put(vch.queue(SMALL_SEGMENTS | {"x-max-length-bytes": by_argument}, name=name), *PAGES)
    await_trimming(vch, "tight")
    assert oldest_page(vch, "loose") == 0


@pytest.mark.management
def test_policy_can_set_the_segment_size(api, vhost, vch):
    api.policy(vhost, {"max-length-bytes": 15_000, "stream-max-segment-size-bytes": 5000})
    await_trimming(vch, stream_of(vch, *PAGES))
