"""A backup through any node, and a check of a member's folder. Both give a folder for a single node."""

from harness.folders import check, flip, leveret
from harness.traffic import Traffic, take_all


def alone_on(cluster, folder):
    node = cluster.new_node()
    folder.rename(node.data)
    node.start()
    return node


def test_a_backup_through_any_node_has_all_that_was_confirmed_before_it(cluster):
    backups = []
    with Traffic(cluster) as traffic:
        for node in cluster.nodes:
            folder, confirmed = node.data.with_name("copy"), [list(it.confirmed) for it in traffic.publishers]
            leveret("backup", folder, "--url", node.url)
            backups.append((folder, confirmed))
    for folder, confirmed in backups:
        assert not check(folder)["member"]
        found = [message.text for message in take_all(alone_on(cluster, folder), Traffic.QUEUE)]
        for texts in confirmed:
            assert texts and [text for text in found if text in set(texts)] == texts


def test_a_members_folder_is_checked_and_salvaged_with_its_log(cluster):
    leader, (node, other) = cluster.leader(), cluster.followers()
    # Now each confirm waits for a frame of the one follower that is left.
    other.kill()
    ch, new = leader.channel(), cluster.folder / "new"
    ch.put(ch.queue(name="q"), "before", "damaged", "after")
    leader.kill()
    node.kill()
    reports = [check(it.data) for it in (leader, node, other)]
    assert [(it["member"], it["messages"]) for it in reports] == [(True, 3), (True, 3), (True, 0)]
    [journal] = node.data.glob("journal-*")
    flip(journal, journal.read_bytes().index(b"damaged"))
    [damage] = check(node.data, "--salvage", new, status=65)["damage"]
    assert [(it["name"], it["lost"]) for it in damage["queues"]] == [("q", 1)]
    assert alone_on(cluster, new).channel().drain("q") == ["before", "after"]
