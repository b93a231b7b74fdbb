"""What the configuration does to a running broker. Its syntax is tested in crates/server/src/config."""

import subprocess

import pytest

from harness import TIMEOUT, Basic, Channel, Client, Connection, Queue, Wire, channel_error, connection_error
from harness.target import free_ports

STRAY_QUEUE = '{"queues": [{"vhost": "elsewhere", "name": "q", "durable": true}]}'


def test_the_environment_beats_the_file_for_the_first_user(configure, connect):
    text = "\ufeff# 注释\r\ndefault_user = file\r\ndefault_pass = file\r\ndefault_vhost = 订单\r\n"
    configure(text, RABBITMQ_DEFAULT_USER="张三", RABBITMQ_DEFAULT_PASS="pass # word")
    connect(user="张三", password="pass # word", vhost="订单").channel().queue()
    for name in ["file", "guest"]:
        with connection_error(403, None):
            connect(user=name, password=name, vhost="订单")


def test_the_default_user_and_vhost_are_made_only_at_the_first_start(configure, connect):
    configure("", RABBITMQ_DEFAULT_USER="first", RABBITMQ_DEFAULT_PASS="p", RABBITMQ_DEFAULT_VHOST="v")
    connect(user="first", password="p", vhost="v").channel().queue()
    configure("", keep_data=True, RABBITMQ_DEFAULT_USER="second", RABBITMQ_DEFAULT_PASS="p")
    connect(user="first", password="p", vhost="v").close()
    with connection_error(403, None):
        connect(user="second", password="p", vhost="v")


def test_a_flag_beats_a_listener_in_the_file(configure, connect):
    port, _ = free_ports()
    configure(f"listeners.tcp.default = 127.0.0.1:{port}")
    connect().close()
    with pytest.raises(ConnectionRefusedError):
        Wire(("127.0.0.1", port))


def test_a_file_alone_sets_every_listener_and_the_folder(broker, configure, api, monkeypatch):
    second = free_ports()[0]
    text = f"""
        listeners.tcp.a = 127.0.0.1:{broker.amqp_port}
        listeners.tcp.b = 127.0.0.1:{second}
        management.tcp.ip = 127.0.0.1
        management.tcp.port = {broker.http_port}
        data_dir = {broker.data}
        cluster_name = 东
    """
    bare = broker.command()[:2]
    monkeypatch.setattr(broker, "command", lambda: bare)
    configure(text, RABBITMQ_CONFIG_FILE=str(broker.log.with_name("rabbitmq")))
    Client([], address=("127.0.0.1", second)).close()
    assert api.read("cluster-name") == {"name": "东"}
    assert (broker.data / "lock").exists()


def test_tuning_and_the_size_limit_reach_clients(broker, configure, connect):
    configure("heartbeat = 7\nchannel_max = 9\nframe_max = 8192\nmax_message_size = 1000")
    wire = Wire(broker.address)
    wire.start()
    tune = wire.log_in()
    wire.drop()
    assert (tune.heartbeat, tune.channel_max, tune.frame_max) == (7, 9, 8192)
    ch = connect(channel_max=9, frame_max=8192).channel()
    assert ch.publish("", "nowhere", "x" * 1000).acked
    with channel_error(406, Basic.Publish, "1000"):
        ch.publish("", "nowhere", "x" * 1001)


def test_limits_on_the_whole_broker_refuse_one_more(configure, connect, api):
    configure("connection_max = 2\nchannel_max_per_node = 2\ncluster_queue_limit = 1\nvhost_max = 1")
    first, second = connect(), connect()
    with connection_error(530, Connection.Open, "connection limit (2)"):
        connect()
    ch, _ = first.channel(), first.channel()
    with connection_error(530, Channel.Open, "limit of (2)"):
        second.channel()
    ch.queue()
    with channel_error(406, Queue.Declare, "queue limit in cluster (1)"):
        ch.queue()
    assert "vhost limit of 1" in api.put("vhosts", "more").text
    connect().close()


def test_a_new_vhost_gets_the_default_users_limits_and_policies(configure, connect, api):
    configure("""
        default_users.app.vhost_pattern = ^team
        default_users.app.password = secret
        default_limits.vhosts.a.pattern = ^team
        default_limits.vhosts.a.max_queues = 5
        default_policies.operator.short.vhost_pattern = ^team
        default_policies.operator.short.max_length = 1
    """)
    api.write("vhosts", "team-a")
    ch = connect(user="app", password="secret", vhost="team-a").channel()
    queue = ch.queue()
    ch.put(queue, "old", "new")
    assert ch.drain(queue) == ["new"]
    assert api.read("vhost-limits") == [{"vhost": "team-a", "value": {"max-queues": 5}}]


def test_the_api_gets_its_prefix_headers_and_allowed_origins(broker, configure, api):
    configure("""
        management.path_prefix = /mq
        management.headers.frame_options = DENY
        management.cors.allow_origins.1 = https://ops.example
    """)
    assert api.get("whoami").status_code == 404
    api.base = api.base.replace("/api/", "/mq/api/")
    assert api.get("whoami").headers["x-frame-options"] == "DENY"
    for origin, status, allowed in [("https://other.example", 403, None), ("https://ops.example", 201, True)]:
        response = api.put("vhosts", "v", headers={"origin": origin, "sec-fetch-site": "cross-site"})
        assert response.status_code == status
        assert response.headers.get("access-control-allow-origin") == (allowed and origin)


def test_an_ignored_key_is_logged(broker, configure):
    configure("\nhipe_compile = true")
    assert "rabbitmq.conf, line 2: hipe_compile is ignored" in broker.log.read_text()


def test_an_unknown_key_stops_the_start_before_anything_is_written(broker, configure, refusal):
    configure("\ndefault_usr = a", start=False)
    assert "rabbitmq.conf, line 2: unknown key default_usr; did you mean default_user?" in refusal()
    assert not broker.data.exists()


def test_check_prints_what_takes_effect_beside_a_running_broker(broker, configure):
    configure("heartbeat = 7\ndefault_pass = hunter2")
    run = subprocess.run([*broker.command(), "--check"], env={}, capture_output=True, text=True, timeout=TIMEOUT)
    assert (run.returncode, run.stdout) == (0, "heartbeat = 7\ndefault_pass = (hidden)\n")


def check(broker):
    return subprocess.run([*broker.command(), "--check"], env={}, capture_output=True, text=True, timeout=TIMEOUT)


@pytest.mark.parametrize(
    ("text", "file", "cause"),
    [
        ("auth_backends.1 = ldap\nloopback_users = none", "", "only the broker's own users can log in"),
        ("load_definitions = FILE.missing", "", "cannot read definitions from"),
        ("load_definitions = FILE", '{"queues": [', "cannot import the definitions"),
        ("load_definitions = FILE", STRAY_QUEUE, "cannot import the definitions"),
        ("load_definitions = FILE\nvhost_max = 1", '{"vhosts": [{"name": "a"}, {"name": "b"}]}', "vhost limit of 1"),
        ("log.dir = FILE/log", "", "cannot log to"),
        ("listeners.ssl.1 = 127.0.0.1:0\nssl_options.certfile = FILE", "", "holds no whole certificate"),
        ("prometheus.tcp.ip = 127.0.0.1\nprometheus.tcp.port = TAKEN", "", "cannot listen for HTTP"),
        ("cluster.listen = 127.0.0.1:0", "", "a cluster needs both"),
    ],
)
def test_check_fails_where_a_start_does_and_writes_nothing(broker, configure, refusal, tmp_path, text, file, cause):
    (tmp_path / "file").write_text(file)
    configure(text.replace("FILE", str(tmp_path / "file")).replace("TAKEN", str(broker.amqp_port)), start=False)
    run = check(broker)
    assert (run.returncode, run.stdout) == (1, "") and cause in run.stderr
    assert not broker.data.exists()
    assert cause in refusal()


def test_check_makes_no_log_and_sees_a_data_folder_that_cannot_be_made(broker, configure, tmp_path):
    configure(f"log.dir = {tmp_path / 'logs'}", start=False)
    assert check(broker).returncode == 0
    assert not (tmp_path / "logs").exists()
    broker.data.write_text("")
    assert "is not a folder" in check(broker).stderr


def test_check_says_when_definitions_depend_on_the_data(broker, configure, api, tmp_path):
    api.write("vhosts", "elsewhere")
    (tmp_path / "file").write_text(STRAY_QUEUE)
    configure(f"load_definitions = {tmp_path / 'file'}", keep_data=True)
    run = check(broker)
    assert run.returncode == 0 and "what follows in the file is not checked" in run.stderr
    assert api.read("queues", "elsewhere", "q")["durable"]


def test_a_start_and_a_check_both_name_an_advanced_config(broker, configure, refusal):
    advanced = broker.log.with_name("advanced.config")
    advanced.write_text("[{rabbit, [{credit_flow_default_credit, {400, 200}}]}].")
    configure("")
    assert f"{advanced} is not read" in broker.log.read_text() and f"{advanced} is not read" in check(broker).stderr
    advanced.write_text('[{rabbit, [{loopback_users, [<<"admin">>]}]}].')
    configure("", start=False)
    assert check(broker).returncode == 1
    assert "ignoring its loopback_users could leave the broker open" in refusal()


def test_with_basic_auth_disabled_no_password_opens_the_http_port(broker, configure, api, ctl, connect):
    configure("management.disable_basic_auth = true")
    for reply in [api.get("overview"), api.post("session")]:
        assert (reply.status_code, reply.json()["reason"]) == (401, "HTTP access denied: basic auth disabled")
    metrics = api.http.get(f"http://127.0.0.1:{broker.http_port}/metrics/per-object", auth=("guest", "guest"))
    assert metrics.status_code == 403
    assert "guest" in ctl("list_users")
    connect().close()


def test_locked_operator_policies_cannot_be_set_as_parameters_either(configure, api):
    configure("management.restrictions.operator_policy_changes.disabled = true")
    policy = {"pattern": ".*", "definition": {"max-length": 1}}
    assert api.put("operator-policies", "/", "p", json=policy).status_code == 405
    assert api.put("parameters", "operator_policy", "/", "p", json={"value": policy}).status_code == 405
    assert api.read("overview")["is_op_policy_updating_enabled"] is False


def test_a_log_meant_only_for_syslog_goes_to_the_console(broker, configure):
    configure("log.console = false\nlog.syslog = true")
    assert "log.syslog is ignored" in broker.log.read_text()
