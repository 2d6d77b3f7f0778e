"""What crosses the network with a token, and what each kind of token may do."""

import json
import os
import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from threading import Thread

import pytest
from hub_support import batch

from testbed.fabric import PROGRAM, free_port
from testbed.services import FAR, Service, fake_nics, until
from tests.support.programs import attempt, run

TOKEN, READ_TOKEN = "0123456789abcdef-write", "0123456789abcdef-read"


@contextmanager
def wiretap(port):
    """Relays to this port of FAR. Yields its own port, and all that has passed either way."""
    seen = bytearray()

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                seen.extend(data)
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def accept():
        while True:
            try:
                near, _ = listener.accept()
            except OSError:
                return
            try:
                far = socket.create_connection((FAR, port))
            except OSError:
                near.close()
                continue
            for ends in (near, far), (far, near):
                Thread(target=copy, args=ends, daemon=True).start()

    with socket.create_server((FAR, 0)) as listener:
        Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1], seen


@pytest.fixture
def far_hub(start, tmp_path):
    (tmp_path / "read").write_text(READ_TOKEN)
    return lambda *flags: start("--read-token-file", tmp_path / "read", *flags, host=FAR,
                                environment={"GRAYLINK_TOKEN": TOKEN})


def token_for(host):
    return attempt("token", host, GRAYLINK_TOKEN=TOKEN)[1].strip()


@pytest.mark.isolated
def test_no_command_or_agent_shows_its_token_to_the_network(far_hub):
    hub, own = far_hub(), token_for("gpu1")
    with wiretap(hub.port) as (port, seen):
        url = f"http://{FAR}:{port}"
        with Service("agent", "--hub", url, "--name", "gpu1",
                     environment={"GRAYLINK_TOKEN": own}) as agent:
            until(lambda: agent.wait().metric("agent_hub_up") == 1)
        for token in TOKEN, READ_TOKEN:
            until(lambda: "1 agent" in attempt("status", "--hub", url, GRAYLINK_TOKEN=token)[1])
        status, _, err = attempt("status", "--hub", url, GRAYLINK_TOKEN="0123456789abcdef-wrong")
        assert status == 2 and "token is wrong" in err
        assert len(seen) > 3000
        assert not any(it.encode() in seen for it in ("0123456789abcdef", own[-32:], "HTTP/1.1"))

        _, _, err = attempt("status", "--hub", url, "--tls.plain-token", GRAYLINK_TOKEN=TOKEN)
        assert "403" in err and TOKEN.encode() in seen


@pytest.mark.isolated
def test_a_server_with_a_certificate_and_no_token_is_not_shown_the_token(start, tmp_path):
    cert, key = tmp_path / "cert", tmp_path / "key"
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=hub",
        "-addext", f"subjectAltName=IP:{FAR}", "-out", cert, "-keyout", key)
    hub = start("--web.tls-cert-file", cert, "--web.tls-key-file", key, authority=cert, host=FAR,
                environment={"GRAYLINK_TOKEN": "another"}, token="another")
    ask = ["status", "--hub", f"http://{FAR}:{hub.port}"]
    assert attempt(*ask, GRAYLINK_TOKEN=TOKEN)[0] == 2
    assert attempt(*ask, GRAYLINK_TOKEN="another")[0] == 3
    assert hub.metric("hub_refused_requests_total") == 0


@pytest.mark.isolated
def test_a_trusted_certificate_cannot_stand_in_for_the_key(tmp_path):
    cert, key, seen = tmp_path / "cert", tmp_path / "key", bytearray()
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=hub",
        "-addext", f"subjectAltName=IP:{FAR}", "-out", cert, "-keyout", key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)

    def ask(scheme):
        def answer():
            with suppress(OSError), tls.wrap_socket(listener.accept()[0], server_side=True) as peer:
                seen.extend(peer.recv(4096))
        server = Thread(target=answer, daemon=True)
        server.start()
        result = attempt("status", "--hub", f"{scheme}://{FAR}:{listener.getsockname()[1]}",
                         GRAYLINK_TOKEN=TOKEN, SSL_CERT_FILE=cert)
        server.join(60)
        return result.stderr

    with socket.create_server((FAR, 0)) as listener:
        assert "refuses TLS keyed by this token" in ask("http") and not seen
        ask("https")
        assert TOKEN.encode() in seen


@pytest.mark.isolated
def test_plain_http_from_afar_takes_only_the_tokens_that_a_flag_names(far_hub):
    for flags, expected in [((), [403, 403, 403]),
                            (("--web.plain-tokens", "read"), [401, 200, 403]),
                            (("--web.plain-tokens", "all"), [401, 200, 200])]:
        hub, statuses = far_hub(*flags), []
        for hub.token in "", READ_TOKEN, TOKEN:
            statuses.append(hub.request("/metrics")[0])
        assert statuses == expected and hub.request("/")[0] == 200
        hub.kill()


@pytest.mark.isolated
def test_the_ranks_of_a_check_keep_their_token_to_themselves():
    port = free_port()

    def rank(number, rendezvous, token=TOKEN):
        return subprocess.Popen(
            [PROGRAM, "check", "--duration", "1s", "--ranks", "2", "--rank", str(number), "--name",
             f"gpu{number}", "--rendezvous", f"{FAR}:{rendezvous}"], stderr=subprocess.PIPE,
            env={**os.environ, **fake_nics(2, number + 1), "GRAYLINK_TOKEN": token}, text=True)

    with wiretap(port) as (relay, seen), rank(0, port) as leader:
        assert "same GRAYLINK_TOKEN" in rank(1, relay, "wrong").communicate(timeout=60)[1]
        follower = rank(1, relay)
        follower.communicate(timeout=60)
        assert follower.returncode == leader.wait(60) != 2
    assert len(seen) > 2000 and TOKEN.encode() not in seen and b"HTTP/1.1" not in seen


@pytest.mark.isolated
def test_prometheus_is_sent_no_token_in_the_clear_unless_the_file_says_so(tmp_path):
    for setting, is_sent in ("", False), (", plain_token: true", True):
        with socket.create_server((FAR, 0)) as silent, \
                wiretap(silent.getsockname()[1]) as (port, seen):
            (tmp_path / "switches").write_text(
                f"switches: [{{name: leaf1, prometheus: 'http://{FAR}:{port}', token: {TOKEN}, "
                f"timeout_s: 3{setting}}}]")
            _, out, err = attempt("counters", "--switches", tmp_path / "switches")
            if is_sent:
                until(lambda: b"\r\n\r\n" in seen)
            assert (TOKEN.encode() in seen, "plain_token" in out + err) == (is_sent, not is_sent)


def test_a_hosts_token_speaks_for_that_host_alone(start, tmp_path):
    (tmp_path / "sites").write_text("sites: {a: 10.1.0.0/16, b: 10.2.0.0/16}")
    hub = start("--sites", tmp_path / "sites", environment={"GRAYLINK_TOKEN": TOKEN})
    own = hub.token = token_for("gpu1")

    def wan(host):
        row = {"from_site": "a", "to_site": "b", "bytes": 1, "host": host}
        body = json.dumps({"version": 1, "id": 1, "t": 60, "slot_s": 60, "usage": [row]})
        return hub.request("/api/v1/wan/batches", body.encode())[0]

    assert (wan("gpu1"), wan("gpu2"), hub.post(batch())[0]) == (200, 403, 403)
    assert hub.request("/api/v1/observations?age=60", batch())[0] == 200
    assert hub.request("/api/v1/prolog?host=gpu1")[0] == 200
    assert hub.request("/api/v1/verdict")[0] == 403
    assert hub.request("/api/v1/drains?host=gpu2", method="DELETE")[0] == 403
    hub.token = own.replace("gpu1", "gpu2")
    assert hub.request("/api/v1/prolog?host=gpu2")[0] == 401

    with Service("agent", "--hub", hub.url, "--name", "gpu2",
                 environment={"GRAYLINK_TOKEN": own}) as agent:
        until(lambda: 'the token of "gpu1", not of "gpu2"' in agent.log)
    assert "hub's own token" in attempt("token", "gpu2", GRAYLINK_TOKEN=own)[2]


def test_a_hosts_token_cannot_bring_another_hosts_nic(start, tmp_path):
    (tmp_path / "fabric").write_text(json.dumps({
        "hosts": [{"name": "gpu2", "nics": [{"name": "gpu2/nic0", "ip": "198.18.1.1"}]}],
        "switches": [{"name": "leaf1"}], "links": [{"a": "gpu2/nic0", "b": "leaf1"}]}))
    hub = start("--topology", tmp_path / "fabric", topology=False,
                environment={"GRAYLINK_TOKEN": TOKEN})
    with Service("agent", "--hub", hub.url, "--name", "gpu1",
                 environment={"GRAYLINK_TOKEN": token_for("gpu1"), **fake_nics(1)}) as agent:
        until(lambda: 'as "gpu2/nic0"' in agent.log)
