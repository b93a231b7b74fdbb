"""The broker under test: the one at AMQP_URL if that is set, else a Leveret that the suite starts."""

import os
import socket
import uuid
from urllib.parse import unquote, urlsplit


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as amqp, socket.create_server(("127.0.0.1", 0)) as http:
        return amqp.getsockname()[1], http.getsockname()[1]


# The AMQP and HTTP ports of the suite's own broker, if it has one.
OWN_PORTS = None if os.environ.get("AMQP_URL") else free_ports()
if OWN_PORTS:
    AMQP_URL = f"amqp://guest:guest@127.0.0.1:{OWN_PORTS[0]}/"
    MANAGEMENT_URL = f"http://guest:guest@127.0.0.1:{OWN_PORTS[1]}"
else:
    AMQP_URL = os.environ["AMQP_URL"]
    MANAGEMENT_URL = os.environ.get("MANAGEMENT_URL", "http://guest:guest@127.0.0.1:15672")

_url = urlsplit(AMQP_URL)
ADDRESS = (_url.hostname, _url.port or 5672)
USER = unquote(_url.username or "guest")
PASSWORD = unquote(_url.password or "guest")
VHOST = unquote(_url.path[1:]) or "/"

TIMEOUT = 20.0  # seconds to wait for something that must happen
QUIET = 0.2  # seconds to listen for something that must not


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"
