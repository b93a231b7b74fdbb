"""Which clients' certificates are trusted: revocation lists, intermediates and the length of a chain."""

import shutil
import socket
import ssl

import pytest

from harness import TIMEOUT, eventually
from harness.certificates import openssl
from harness.target import free_ports

AUTHORITY = ["basicConstraints=critical,CA:true", "keyUsage=critical,keyCertSign,cRLSign"]
ISSUERS = {"root": None, "other": None, "middle": "root", "server": "root", "ann": "root", "bob": "root"}
ISSUERS |= {"deep": "middle"}
EXPIRED = ["-crl_lastupdate", "20200101000000Z", "-crl_nextupdate", "20200102000000Z"]


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    folder = tmp_path_factory.mktemp("issued")
    database = "database = index\ncrlnumber = number\ndefault_md = sha256\ndefault_crl_days = 1"
    (folder / "ca.cnf").write_text(f"[req]\ndistinguished_name = name\n[name]\n[ca]\ndefault_ca = it\n[it]\n{database}")
    (folder / "number").write_text("7E\n")
    for name, issuer in ISSUERS.items():
        extensions = AUTHORITY if name in ["root", "other", "middle"] else ["subjectAltName=IP:127.0.0.1"]
        options = [word for extension in extensions for word in ["-addext", extension]]
        options += ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else []
        options += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key"]
        openssl(
            folder,
            "req",
            "-config",
            "ca.cnf",
            "-x509",
            "-nodes",
            "-subj",
            f"/CN={name}",
            "-out",
            f"{name}.pem",
            *options,
        )
    return folder


class Door:
    """A broker's TLS port, which asks for a certificate."""

    def __init__(self, issued, folder, configure):
        self.issued, self.folder, self.configure = issued, folder, configure
        self.lists, self.port = folder / "lists", free_ports()[0]
        self.lists.mkdir()

    def publish(self, authority, *revoked, file=None, options=()):
        signer = ["ca", "-config", "ca.cnf", "-cert", f"{authority}.pem", "-keyfile", f"{authority}.key"]
        (self.issued / "index").write_text("")
        for name in revoked:
            openssl(self.issued, *signer, "-revoke", f"{name}.pem")
        openssl(self.issued, *signer, "-gencrl", "-out", "list", *options)
        return shutil.copy(self.issued / "list", self.lists / (file or f"{authority}.crl"))

    def start(self, *lines, trusted=("root", "middle"), prefix="ssl_options", **options):
        (self.folder / "trusted").write_text("".join((self.issued / f"{it}.pem").read_text() for it in trusted))
        files = [f"certfile = {self.issued / 'server.pem'}", f"keyfile = {self.issued / 'server.key'}"]
        files += [
            f"cacertfile = {self.folder / 'trusted'}",
            "crl_sources.1 = dir",
            f"crl_sources.1.path = {self.lists}",
        ]
        listener = f"management.ssl.ip = 127.0.0.1\nmanagement.ssl.port = {self.port}"
        listener = f"listeners.ssl.1 = 127.0.0.1:{self.port}" if prefix == "ssl_options" else listener
        keys = [f"{prefix}.{line}" for line in [*files, "verify = verify_peer", *lines]]
        self.configure("\n".join([listener, *keys]), **options)

    def admits(self, name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.issued / "root.pem")
        context.load_cert_chain(self.issued / f"{name}.pem", self.issued / f"{name}.key")
        with socket.create_connection(("127.0.0.1", self.port), TIMEOUT) as plain:
            try:
                with context.wrap_socket(plain, server_hostname="127.0.0.1") as link:
                    # Either protocol has an answer to this.
                    link.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
                    return link.recv(4) in [b"AMQP", b"HTTP"]
            except (ssl.SSLError, ConnectionError):
                return False

    def admitted(self):
        return [name for name in ["ann", "bob", "deep"] if self.admits(name)]


@pytest.fixture
def door(issued, tmp_path, configure):
    return Door(issued, tmp_path, configure)


@pytest.mark.parametrize("prefix", ["ssl_options", "management.ssl"])
def test_a_revoked_certificate_is_refused_without_a_restart(broker, door, prefix):
    door.publish("root", "bob")
    door.publish("middle")
    door.start("crl_check = true", prefix=prefix)
    assert door.admitted() == ["ann", "deep"]
    door.publish("root", "bob", "ann")
    eventually(door.admitted, ["deep"])
    eventually(lambda: "Revoked" in broker.log.read_text())


@pytest.mark.parametrize(
    ("check", "if_middle_is_revoked", "if_root_has_no_list", "if_its_list_has_expired"),
    [
        ("true", ["ann", "bob"], [], []),
        ("peer", ["ann", "bob", "deep"], ["deep"], ["deep"]),
        ("best_effort", ["ann", "bob"], ["ann", "bob", "deep"], ["ann", "deep"]),
    ],
)
def test_each_kind_of_check(door, check, if_middle_is_revoked, if_root_has_no_list, if_its_list_has_expired):
    door.publish("middle")
    door.start(f"crl_check = {check}")
    assert door.admitted() == if_root_has_no_list
    door.publish("root", "middle")
    eventually(door.admitted, if_middle_is_revoked)
    door.publish("root", "bob", options=EXPIRED)
    eventually(door.admitted, if_its_list_has_expired)


@pytest.mark.parametrize("names", [["a", "b", "c"], ["c", "b", "a"]])
def test_the_newest_of_an_authoritys_lists_counts_in_either_format(door, issued, names):
    door.publish("root", "ann", file=names[0])
    door.publish("root", file=names[1])
    newest = door.publish("root", "bob", file=names[2])
    openssl(issued, "crl", "-in", "list", "-outform", "DER", "-out", newest)
    shutil.copy(issued / "root.pem", door.lists)
    door.start("crl_check = peer")
    assert door.admitted() == ["ann"]


def test_a_damaged_list_lifts_no_revocation(broker, door):
    door.publish("middle")
    file = door.publish("root", "bob")
    door.start("crl_check = best_effort")
    file.write_bytes(file.read_bytes()[:100])
    eventually(lambda: "holds no whole revocation list" in broker.log.read_text())
    assert door.admitted() == ["ann", "deep"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["crl_check = best_effort"], "crl_check needs a revocation list"),
        (["verify = verify_none", "fail_if_no_peer_cert = true"], "fail_if_no_peer_cert needs verify = verify_peer"),
    ],
)
def test_a_check_that_could_refuse_nobody_stops_the_start(door, refusal, lines, cause):
    door.start(*lines, start=False)
    assert cause in refusal()


@pytest.mark.parametrize(("depth", "admitted"), [(0, ["ann", "bob"]), (1, ["ann", "bob", "deep"])])
def test_depth_limits_the_intermediates(door, depth, admitted):
    door.start(f"depth = {depth}")
    assert door.admitted() == admitted


@pytest.mark.parametrize(("trusted", "admitted"), [(["other", "middle"], []), (["middle"], ["deep"])])
def test_an_intermediate_without_its_root_is_trusted_only_in_a_file_with_no_root(door, trusted, admitted):
    door.start(trusted=trusted)
    assert door.admitted() == admitted
