"""Requests past the limits that the manual states. The hub must refuse them and go on."""

import resource
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import pytest
from limits_support import bomb, lines

from testbed.services import Service, until

BATCHES = "/api/v1/wan/batches"
OBSERVATIONS = "/api/v1/observations"
SYNC = "/api/v1/sync"
WAN = b'{"version": 1, "id": 1, "t": 60, "slot_s": 60, "usage": ['
# An agent's report: its version, and 4,000,000 observations with no fields.
REPORT = b"\2" + b"\x4a\0" * 4_000_000


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    (folder / "sites.yaml").write_text("sites: {a: [10.1.0.0/16], b: [10.2.0.0/16]}")
    with Service("hub", "--db", folder / "hub.db", "--sites", folder / "sites.yaml",
                 "--limit.flows", 100) as running:
        yield running.wait()
        # The sanitizers' own share is in this too.
        assert int(running.proc_status("VmHWM")) < 1 << 20
        assert running.stop() == 0


def connect(service):
    return socket.create_connection(("127.0.0.1", service.port), timeout=60)


@pytest.mark.parametrize("path, make, status, reason", [
    (OBSERVATIONS, lambda: bomb(b"", b"\0", 8192), 413, "64 MiB"),
    (OBSERVATIONS, lambda: bomb(b'{"src": "a", "dst": "b", "rtt_us": [', b"1,", 20, b"1]}"), 413,
     "10,000,000 values"),
    (OBSERVATIONS, lambda: b"[" * 99_999 + b"]" * 99_999, 400, "deeper than 32"),
    (OBSERVATIONS, lambda: lines(b'{"src": "a", "dst": "b", "path": ["s%d"]}\n', 101), 429,
     "--limit.flows"),
    (BATCHES, lambda: bomb(b"", b"\0", 8192), 413, "64 MiB"),
    (BATCHES, lambda: WAN + b"{}," * 200_000 + b"{}]}", 413, "200,000 rows"),
    (SYNC, lambda: REPORT, 400, "more than 128 MiB"),
    ("/api/v1/silences", lambda: b"[" * 99_999 + b"]" * 99_999, 400, "deeper than 32"),
], ids=["bomb", "values", "deep", "paths", "WAN bomb", "WAN rows", "report", "deep silence"])
def test_a_small_body_cannot_take_much_memory(hub, path, make, status, reason):
    answer = hub.request(path, make())
    assert answer[0] == status and reason in answer[1]
    assert hub.post(b"")[0] == 200


def test_a_name_cannot_get_a_batch_refused(hub):
    row = b'{"bytes": 1, "file": "\\\\\\"%s"}' % (b"{" * 16_000)
    assert hub.request(BATCHES, WAN + b",".join([row] * 13) + b"]}")[0] == 200


def test_a_long_key_is_refused(hub):
    assert hub.post(b"", Idempotency_Key="k" * 255)[0] == 200
    assert hub.post(b"", Idempotency_Key="k" * 256)[0] == 400


@pytest.mark.parametrize("start, piece", [
    (b"GET /", b"a" * 3000),
    (b"GET /-/healthy HTTP/1.1\r\nX", b": " + b"v" * 3000 + b"\r\nX"),
    (b"POST /api/v1/observations HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;", b"x" * 3000),
], ids=["target", "a field at a time", "between chunks"])
def test_an_endless_header_is_refused(hub, start, piece):
    with connect(hub) as client:
        client.sendall(start)
        for _ in range(10):
            time.sleep(0.05)  # so that the hub reads each piece by itself
            client.sendall(piece)
        client.shutdown(socket.SHUT_WR)
        assert client.recv(12) == b"HTTP/1.1 431"


def test_an_open_route_takes_no_body(hub):
    assert hub.request("/-/healthy", b"x", "GET") == (400, "a GET has no body; leave it out\n")


def test_a_client_that_drips_is_dropped_and_delays_nobody(hub):
    with connect(hub) as client:
        client.sendall(b"POST /api/v1/observations HTTP/1.1\r\nContent-Length: 9999\r\n\r\n")

        def is_dropped():
            assert hub.post(b"")[0] == 200
            with suppress(ConnectionError):
                return client.sendall(b"\n")
            return True
        until(is_dropped, pause=1)


def test_idle_connections_make_way(tmp_path):
    class Cramped(Service):
        def _spawn(self):
            return subprocess.Popen(self.command, stderr=self._log, preexec_fn=lambda: (
                resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400))))

    with Cramped("hub", "--db", tmp_path / "hub.db") as hub, ExitStack() as stack:
        hub.wait()
        agent = stack.enter_context(connect(hub))

        def is_served():
            agent.sendall(b"HEAD /-/ready HTTP/1.1\r\n\r\n")
            return agent.recv(4096).startswith(b"HTTP/1.1 200")

        assert is_served()
        for _ in range(800):  # four times the room, which the timeout would take two minutes over
            stack.enter_context(connect(hub))
        assert hub.post(b'{"src": "a", "dst": "b"}')[0] == 200
        assert is_served()
