"""Where policies go beyond RabbitMQ's: which are never skipped, and what the doctor says of those that are."""

import pytest

from harness import QUORUM


def survivors(ch, queue):
    ch.put(queue, *"abcd")
    return len(ch.drain(queue))


def skips(api):
    items = api.read("doctor", "/")["items"]
    return {item["source"]["name"]: item["problem"] for item in items if item["check"] == "policy_skipped"}


@pytest.mark.parametrize(("apply_to", "own"), [("classic_queues", {}), ("all", {"delayed-retry-type": "all"})], ids=str)
def test_policy_that_names_the_type_or_has_a_key_of_leverets_is_not_skipped(ch, api, apply_to, own):
    api.policy("/", {"max-length": 1, "delivery-limit": 5, **own}, apply_to=apply_to)
    assert (survivors(ch, ch.queue()), skips(api)) == (1, {})


def test_doctor_names_the_skipped_policy_and_its_key(ch, api):
    api.policy("/", {"dead-letter-exchange": ch.sink()[0], "delivery-limit": 5}, "^work", name="retries")
    ch.queue(name="work.classic")
    ch.queue(QUORUM, name="work.quorum")
    [(queue, problem)] = skips(api).items()
    assert (queue, "'retries'" in problem, "'delivery-limit'" in problem) == ("work.classic", True, True)


def test_mirroring_policy_of_rabbitmq_3_stays_off_quorum_queues_through_a_restart_and_an_export(
    api, connect, configure, crash_and_restart
):
    definition = {"ha-mode": "all", "ha-sync-mode": "automatic", "max-length": 1}
    policy = {"vhost": "/", "name": "ha", "pattern": "", "apply-to": "queues", "priority": 0, "definition": definition}
    assert api.post("definitions", json={"policies": [policy]}).ok
    crash_and_restart()
    exported = api.read("definitions")
    configure("")
    assert api.post("definitions", json=exported).ok
    ch = connect().channel()
    assert (survivors(ch, ch.queue()), survivors(ch, ch.queue(QUORUM))) == (1, 4)
