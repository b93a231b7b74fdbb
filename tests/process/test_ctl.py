"""`leveret ctl`. Most commands are in the session that the real rabbitmqctl recorded; the rest are here."""

import base64
import csv
import hashlib
import json
import re
import shlex
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ctl_session import SESSION, Stage, comparable, play, read_session
from harness import TIMEOUT, connection_error, eventually
from harness.broker import BINARY

ODD_NAMES = ["a/b", "100%", "%2F", "a b+c", "two\nlines", "订单", "..", "<b>\"'&?#", "\x1b[2J\t\u202e"]


def rows(ctl, *arguments):
    return json.loads(ctl(*arguments, "--formatter", "json"))


def leveret(*arguments):
    return subprocess.run([BINARY, *arguments], capture_output=True, text=True, timeout=TIMEOUT)


def test_output_and_exit_statuses_agree_with_rabbitmqctl(broker, run_ctl):
    for ours, theirs in zip(play(run_ctl, Stage(broker.address)), read_session(), strict=True):
        assert comparable(ours) == comparable(theirs), theirs.line


def test_every_command_is_tested(ctl):
    commands = re.findall(r"^  ([a-z_]+) ", ctl("help"), re.MULTILINE)
    others = ["test_adjusting.py", "test_rabbitmq_programs.py", "test_shovels.py"]
    sources = [SESSION, Path(__file__), *map(Path(__file__).with_name, others)]
    tested = set(re.findall(r"[a-z_]+", " ".join(source.read_text() for source in sources)))
    assert len(commands) > 50
    assert set(commands) - tested == set()


def test_a_single_node_has_a_cluster_status_but_no_members_to_change(ctl, api):
    status, name = rows(ctl, "cluster_status"), api.read("overview")["node"]
    assert (status["clustered"], status["disk_nodes"], status["running_nodes"]) == (False, [name], [name])
    assert "This is a single node." in ctl("cluster_status")
    ctl("await_online_nodes", "1")
    for command in ["add_member", "127.0.0.1:1"], ["remove_member", name], ["hand_over"]:
        assert "this is a single node" in ctl(*command, status=69)


def test_rabbitmqctl_s_ways_to_form_a_cluster_say_what_to_do_instead(ctl):
    assert "add_member" in ctl("join_cluster", "--ram", "rabbit@first", status=64)
    assert "add_member" in ctl("stop_app", status=64)
    assert "data folder" in ctl("reset", status=64)
    assert "leave-cluster" in ctl("force_boot", status=64)
    assert "SIGTERM" in ctl("shutdown", status=64)


def test_alternate_exchange_policy_catches_the_very_next_unroutable_message(ctl, ch):
    ch.exchange(name="my-direct")
    _, caught = ch.sink(name="my-ae")
    assert ch.publish("my-direct", "typo", "before", mandatory=True).returned
    ctl(*shlex.split("""set_policy AE "^my-direct$" '{"alternate-exchange":"my-ae"}'"""))
    assert not ch.publish("my-direct", "typo", "after", mandatory=True).returned
    assert ch.drain(caught) == ["after"]


def test_all_that_the_session_set_survives_kill_9(broker, run_ctl, ctl, crash_and_restart):
    def lasting():
        definitions = json.loads(ctl("export_definitions", "-"))
        for kind in ("queues", "exchanges"):
            definitions[kind] = [entry for entry in definitions[kind] if entry["durable"]]
        return {kind: sorted(map(repr, entries)) for kind, entries in definitions.items() if isinstance(entries, list)}

    list(play(run_ctl, Stage(broker.address)))
    ctl("delete_queue", "-p", "shop", "scratch")
    before = lasting()
    assert all(before.values())
    crash_and_restart()
    assert lasting() == before
    assert rows(ctl, "list_queues", "-p", "shop", "messages") == [{"messages": 1}, {"messages": 0}]


def test_token_works_after_guest_is_deleted_and_after_a_restart(ctl, crash_and_restart):
    ctl("delete_user", "guest")
    assert rows(ctl, "list_users") == []
    crash_and_restart()
    ctl("add_user", "admin", "secret")
    assert rows(ctl, "list_users") == [{"user": "admin", "tags": []}]


def test_without_a_usable_token_it_asks_for_a_password(broker, ctl):
    token = broker.data / "ctl.token"
    token.write_text(json.dumps(json.loads(token.read_text()) | {"ports": [broker.amqp_port]}))
    assert "does not listen on port" in ctl("list_users", status=77)
    token.unlink()
    assert "USER:PASSWORD@" in ctl("list_users", status=77)


def test_login_in_the_url_is_decoded_obeyed_and_never_shown(broker, ctl):
    def as_user(login, *arguments):
        return leveret("ctl", "--url", f"http://{login}@127.0.0.1:{broker.http_port}", "-n", "rabbit", *arguments)

    ctl("add_user", "ops", "p@ss/密码")
    ctl("set_user_tags", "ops", "monitoring")
    assert as_user("ops:p%40ss%2F密码", "-s", "list_vhosts").stdout == "/\n"
    for login, command in (("ops:p%40ss%2F密码", "list_users"), ("ops:p%40ss-wrong", "list_vhosts")):
        refused = as_user(login, command)
        assert (refused.returncode, "ss" in refused.stderr.replace("password", "")) == (77, False)


@pytest.mark.parametrize("name", [*ODD_NAMES, "detailed", "without-permissions", "bulk-delete"])
def test_odd_names_round_trip_and_stay_in_their_cells(ctl, connect, name):
    connect().channel().queue(name="elsewhere")
    ctl("add_vhost", name)
    ctl("add_user", name, name)
    ctl("set_permissions", "-p", name, name, ".*", ".*", ".*")
    ctl("set_policy", "-p", name, name, ".*", '{"max-length": 5}')
    ch = connect(vhost=name, user=name, password=name).channel()
    # As RabbitMQ does, a declaration drops line breaks.
    queue = ch.queue(name=name)
    ch.put(queue, "m")
    assert rows(ctl, "list_user_permissions", name)[0]["vhost"] == name
    assert {"user": name, "vhost": name} in rows(ctl, "list_connections", "user", "vhost")
    assert rows(ctl, "list_queues", "-p", name, "name", "policy") == [{"name": queue, "policy": name}]
    *cells, count = ctl("list_queues", "-s", "-p", name, "name", "policy", "messages").removesuffix("\n").split("\t")
    assert (count, [cell.isprintable() for cell in cells]) == ("1", [True, True])

    ctl("export_definitions", "saved.json")
    ctl("delete_vhost", name)
    ctl("import_definitions", "saved.json")
    assert "0 ready messages" in ctl("delete_queue", "-p", name, queue)
    ctl("delete_user", name)
    assert [user["user"] for user in rows(ctl, "list_users")] == ["guest"]


def test_csv_keeps_a_name_from_being_a_formula(ctl, ch):
    ch.queue(name='=1+"a",b')
    assert list(csv.reader(ctl("list_queues", "-s", "--formatter", "csv").splitlines())) == [['\'=1+"a",b', "0"]]


def test_pretty_table_lines_up_wide_characters(ctl, ch):
    ch.queue(name="订单队列")
    table = ctl("list_queues", "-q", "name", "--formatter", "pretty_table").splitlines()
    assert table == ["┌──────────┐", "│ name     │", "├──────────┤", "│ 订单队列 │", "└──────────┘"]


def test_mistakes_that_rabbitmqctl_passes_over_are_named(ctl, run_ctl):
    assert "'nonsense'" in ctl("add_vhost", "new", "--default-queue-type", "nonsense", status=64)
    assert "'typo' does not exist" in run_ctl(["list_queues", "-p", "typo"]).stderr
    for command in ("delete_user", "clear_permissions", "clear_topic_permissions"):
        assert "nothing was removed" in run_ctl([command, "typo"]).stderr
    for command in ("close_connection", "close_all_user_connections"):
        assert "nothing was closed" in run_ctl([command, "typo", "bye"]).stderr


def test_command_for_another_node_does_nothing(broker, api, ch, ctl, monkeypatch):
    ch.put(ch.queue(name="orders"), "m")
    own, login = api.read("overview")["node"], api.user("/", tags="management")
    for node in ("rabbit@staging", "hare", f"{own}.staging.example"):
        assert f"is node {own}" in ctl("-n", node, "purge_queue", "orders", status=64)
    assert "rabbit@staging" in ctl("await_startup", "--node", "rabbit@staging", status=64)
    url = f"http://{login['user']}:pass%20phrase@127.0.0.1:{broker.http_port}"
    monkeypatch.setenv("RABBITMQ_NODENAME", "rabbit@staging")
    assert leveret("ctl", "--url", url, "purge_queue", "orders").returncode == 64
    for node in (own, "rabbit", "rabbit@localhost", own.replace("leveret", "rabbit")):
        assert leveret("ctl", "--url", url, "-n", node, "-s", "list_queues", "--local").stdout == "orders\t1\n"


def test_no_limits_are_printed_as_ansible_parses_them(ctl):
    assert ctl("-q", "list_user_limits", "--user", "guest") == "{}\n"
    assert ctl("-q", "list_vhost_limits") == "\n"


def test_a_virtual_host_goes_on_following_the_default_queue_type_when_its_tags_are_set(ctl, api):
    ctl("add_vhost", "new")
    ctl("set_vhost_tags", "new", "shop")
    [vhost] = [it for it in api.read("definitions")["vhosts"] if it["name"] == "new"]
    assert vhost["metadata"] == {"description": "", "tags": ["shop"]}


@pytest.mark.parametrize("column", ["pid", "name"])
def test_close_connection_closes_that_one_and_tells_it_why(ctl, connect, column):
    closed = connect()
    [listed] = ctl("list_connections", "-s", column).splitlines()
    kept = connect().channel()
    ctl("close_connection", listed, "维护 time")
    with connection_error(320, None, "维护 time"):
        closed.wait_for_close()
    kept.sync()


def test_close_all_user_connections_spares_other_users(ctl, api, connect):
    login = api.user("/")
    closed, kept = connect(**login), connect().channel()
    ctl("close_all_user_connections", login["user"], "bye")
    with connection_error(320, None, "bye"):
        closed.wait_for_close()
    kept.sync()


def test_status_has_the_brokers_own_figures(broker, ctl, ch):
    ch.queue()
    status = rows(ctl, "status")
    assert (status["pid"], status["alarms"], status["data_directory"]) == (broker.process.pid, [], str(broker.data))
    assert status["totals"] == {"connection_count": 1, "queue_count": 1, "virtual_host_count": 1}
    assert f"Interface: 127.0.0.1, port: {broker.amqp_port}, protocol: amqp" in ctl("status")


def test_stopped_broker_is_unavailable_until_await_startup_returns(broker, ctl):
    broker.kill()
    assert "cannot reach the broker" in ctl("ping", status=69)
    assert "no start within 1 s" in ctl("await_startup", "--timeout", "1", status=75)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ctl, "await_startup")
        eventually(waiting.running)
        broker.start()
        waiting.result()
    assert "Ping succeeded" in ctl("ping")


def test_global_parameters_are_listed_as_json(ctl):
    ctl("set_global_parameter", "owner", '{"team": ["仓库", 1]}')
    assert 'owner\t{"team":["仓库",1]}' in ctl("list_global_parameters").splitlines()


def test_hash_password_is_salted_sha256_and_needs_no_broker(broker, ctl):
    broker.kill()
    salted = base64.b64decode(ctl("hash_password", "-q", stdin="密码\r\n"))
    assert salted[4:] == hashlib.sha256(salted[:4] + "密码".encode()).digest()


def test_exported_file_is_private(ctl, tmp_path):
    ctl("export_definitions", "saved.json")
    assert stat.S_IMODE((tmp_path / "saved.json").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("options", "words"), [([], "leveret ctl list_qu"), (["--rabbitmqctl"], "rabbitmqctl list_qu")]
)
def test_bash_completes_a_command(options, words):
    program, script = words.split()[0], leveret("completions", "bash", *options).stdout
    typing = f"COMP_WORDS=({words}); COMP_CWORD={words.count(' ')}; _{program} {program} list_qu; echo $COMPREPLY"
    assert subprocess.run(["bash"], input=script + typing, capture_output=True, text=True).stdout == "list_queues\n"


def test_delayed_messages_are_listed_cancelled_and_released(connect, ch, ctl, run_ctl):
    ch.bind(ch.queue(name="orders"), ch.exchange("x-delayed-message", {"x-delayed-type": "direct"}, name="later"))
    burst = connect().channel()
    for number in range(1100):
        burst.send_message("later", "", "body", message_id=f"n {number}", headers={"x-delay": 3_600_000})
    assert all(burst.confirms(1100))
    listed = rows(ctl, "list_delayed", "later", "--limit", "2000")
    assert [(row["message_id"], row["payload_bytes"]) for row in listed] == [(f"n {n}", 4) for n in range(1100)]
    cut = run_ctl(["list_delayed", "later", "message_id", "--limit", "1", "-s"])
    assert (cut.stdout, "only the first 1 " in cut.stderr) == ("n 0\n", True)
    assert ctl("list_delayed", "later", "message_id,payload", "--message-id", "n 7", "-s") == "n 7\tbody\n"

    assert ctl("cancel_delayed", "later", "n 1") == "Cancelled 1 delayed messages\n"
    assert ctl("release_delayed", "later", "n 2") == "Released 1 delayed messages\n"
    assert ch.take("orders").properties["message_id"] == "n 2"
    assert "later\t1098" in ctl("list_exchanges", "name", "messages_delayed").splitlines()
    assert "Exchange 'missing'" in ctl("cancel_delayed", "missing", "a", status=65)
    assert "x-delayed-message" in ctl("list_delayed", "amq.direct", status=69)
