"""Certificates for the tests of TLS, made by OpenSSL."""

import subprocess

import pytest


def openssl(folder, *arguments):
    subprocess.run(["openssl", *arguments], cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    """A folder with NAME.pem and NAME.key for each certificate."""
    folder = tmp_path_factory.mktemp("pki")
    (folder / "empty.cnf").write_text("[req]\ndistinguished_name = name\n[name]\n")

    def issue(name, subject, issuer, *extensions, key=("ec", "-pkeyopt", "ec_paramgen_curve:P-256")):
        signer = ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else []
        added = [word for extension in extensions for word in ["-addext", extension]]
        request = ["req", "-config", "empty.cnf", "-x509", "-nodes", "-utf8", "-subj", subject, "-newkey", *key]
        openssl(folder, *request, "-keyout", f"{name}.key", "-out", f"{name}.pem", *signer, *added)

    authority = ["basicConstraints=critical,CA:true", "keyUsage=critical,keyCertSign"]
    issue("root", "/CN=root", None, *authority)
    issue("middle", "/CN=middle", "root", *authority)
    issue("foreign", "/CN=foreign", None, *authority)
    issue("first", "/CN=first", "root", "subjectAltName=IP:127.0.0.1", key=["rsa:2048"])
    issue("second", "/CN=second", "root", "subjectAltName=IP:127.0.0.1")
    issue("deep", "/CN=deep", "middle", "subjectAltName=IP:127.0.0.1")
    issue("client", "/O=Shop/CN=张三", "root", "subjectAltName=DNS:a.example,DNS:b.example,email:c@example.com")
    issue("stranger", "/O=Shop/CN=张三", "foreign", "subjectAltName=DNS:a.example")
    return folder
