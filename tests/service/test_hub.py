"""The hub, status and silence as scripts and operators use them, on both stores."""

import gzip
import json
import resource
import socket
import sqlite3
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Thread

import pytest
from hub_support import TOPOLOGY, UPLINK, batch, links, stored_lines

from testbed.services import Service, receiver, until
from tests.support.programs import attempt, run


@pytest.mark.parametrize("topology", [True, False])
def test_posted_lines_are_in_the_next_verdict(start, topology):
    hub = start(topology=topology)
    assert attempt("status", "--hub", hub.url)[0] == 3
    assert hub.post(batch()) == (200, '{"records": 144, "duplicate": false}\n')
    assert attempt("status", "--hub", hub.url)[0] == 0
    hub.post(gzip.compress(b"\xef\xbb\xbf" + batch(UPLINK).replace(b"\n", b"\r\n\r\n")))
    status, out, _ = attempt("status", "--hub", hub.url, "--json")
    assert (status, links(json.loads(out))) == (1, [UPLINK])
    assert attempt("status", GRAYLINK_HUB=hub.url)[1].startswith("#1 Link leaf1")
    assert hub.metric("finding_info") == 1
    assert "<html" in hub.request("/")[1]
    assert hub.stop() == 0


def test_one_bad_line_refuses_the_whole_batch(start):
    hub = start()
    for bad, reason in [(batch() + b'{"src": "a"}', 'line 145: '),
                        (b"title\n" + batch(), "line 1,"),
                        (batch()[:-9], "line 144,"), (gzip.compress(batch())[:-9], "gzip")]:
        status, text = hub.post(bad, Idempotency_Key="same")
        assert status == 400 and reason in text
    assert (hub.verdict()["summary"]["packets"], stored_lines(hub)) == (0, [])
    assert hub.post(b'{"kind": "novel"}\n', Idempotency_Key="same")[1].count("false") == 1
    assert hub.post(b"")[0] == 200


def test_acknowledged_batches_survive_a_kill_and_count_once(start, db):
    hub = start(db=db, topology=False)
    hub.post(json.dumps({"kind": "topology", **TOPOLOGY}).encode())
    key = "it's \\ \"a\" key"
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: hub.post(batch(UPLINK), Idempotency_Key=key), range(8)))
    assert sorted(json.loads(text)["duplicate"] for _, text in answers) == [False] + [True] * 7
    before = hub.verdict()
    assert (links(before), before["summary"]["packets"]) == ([UPLINK], 144_000)
    until(lambda: hub.verdict(f"?at={time.time()}")["findings"])

    hub.post(batch(UPLINK, sent=100))
    hub.restart()
    assert json.loads(hub.post(batch(UPLINK), Idempotency_Key=key)[1])["duplicate"]
    after = hub.verdict()
    assert after["summary"]["packets"] == 158_400
    for field in "id", "began", "from_port":
        assert [it[field] for it in after["findings"]] == [before["findings"][0][field]]
    assert len(stored_lines(hub)) == 1 + 2 * 144


def test_nothing_acknowledged_is_lost_when_it_is_killed_under_load(start):
    hub = start()
    acknowledged = []

    def send(sender):
        for number in count():
            line = {"src": "gpu1/nic0", "dst": "gpu2/nic0", "sport": sender, "sent": number + 1}
            try:
                if hub.post(json.dumps(line).encode())[0] == 200:
                    acknowledged.append((sender, number + 1))
            except Exception:
                return

    with ThreadPoolExecutor(4) as pool:
        pool.map(send, range(4))
        until(lambda: len(acknowledged) > 200, pause=0.01)
        hub.kill()
    kept = [json.loads(line) for line in stored_lines(hub.restart())]
    assert set(acknowledged) <= {(line["sport"], line["sent"]) for line in kept}
    assert all(abs(line["t"] - time.time()) < 600 for line in kept)


def test_the_past_can_be_asked_about(start, db):
    hub = start(db=db)
    hub.post(batch())
    healthy = hub.verdict()["t"] + 0.002
    until(lambda: time.time() > healthy + 0.002, pause=0.002)
    hub.post(batch(("gpu4/nic0", "leaf2")))
    assert hub.verdict()["status"] == "degraded"
    # History never moves the current verdict, and answers for a time when the hub was away.
    assert hub.request("/api/v1/observations?age=3600", batch(UPLINK))[0] == 200
    posted = time.monotonic()
    assert hub.stop() == 0
    hub.restart()
    assert UPLINK not in links(hub.verdict())

    def status(*flags):
        return attempt("status", "--hub", hub.url, *flags)

    assert status("--at", f"{healthy:.3f}")[0] == 0
    assert [status("--host", host)[0] for host in ("GPU4.example", "gpu5", "gpu55")] == [1, 0, 3]
    assert [status("--at", "1ms", "--host", host)[0] for host in ("gpu4", "gpu5")] == [1, 0]
    age = f"1h{time.monotonic() - posted + 1:.0f}s"
    assert links(json.loads(status("--at", age, "--json")[1])) == [UPLINK]
    assert status("--at", "2001-02-03T04:05:06Z")[:2] == (3, status("--at", "981173106")[1])
    assert "--at cannot be" in status("--at", "yesterday")[2]


def test_link_history_is_kept_and_expires(start, db, request):
    def rows(sql):
        if isinstance(db, str):
            sql = sql.replace("FROM ", f"FROM {db.rsplit('/', 1)[1]}.")
            return float(request.getfixturevalue("clickhouse").query(sql))
        with closing(sqlite3.connect(db)) as connection:
            return connection.execute(sql).fetchone()[0] or 0

    hub = start("--db.retention", "32s", db=db)
    hub.post(batch(UPLINK))
    hub.verdict()
    assert hub.stop() == 0
    assert rows("SELECT sum(lost) FROM link_history WHERE link = 'leaf1[swp2]>spine2'") == 18 * 50
    assert rows("SELECT count(*) FROM findings WHERE event = 'opened' AND symptom = 'loss'") == 1

    hub = start("--db.retention", "1s", db=db)
    until(lambda: not stored_lines(hub) and rows("SELECT count(*) FROM findings") == 0)


def test_a_full_disk_refuses_batches_and_loses_none(start):
    hub = start()
    hub.post(batch())
    resource.prlimit(hub.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    status, text = hub.post(batch(UPLINK), Idempotency_Key="later")
    assert status == 503 and "free some space" in text
    assert hub.verdict()["status"] == "healthy"
    until(lambda: hub.metric("hub_store_up") == 0)

    resource.prlimit(hub.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert hub.post(batch(UPLINK), Idempotency_Key="later")[0] == 200
    assert len(stored_lines(hub.restart())) == 2 * 144


def test_a_database_that_is_down_refuses_batches_and_loses_none(start, clickhouse):
    hub = start(db=clickhouse.url("outage"))
    hub.post(batch(), Idempotency_Key="first")
    clickhouse.kill()
    try:
        status, text = hub.post(batch(UPLINK), Idempotency_Key="second")
        assert status == 503 and "ClickHouse is running" in text and "word" not in text + hub.log
        assert hub.verdict()["status"] == "healthy"
        hub.restart("/-/healthy")
        assert hub.request("/-/ready")[0] == hub.post(batch())[0] == 503
    finally:
        clickhouse.start()
    assert hub.wait().verdict()["summary"]["packets"] == 144_000
    assert hub.post(batch(UPLINK), Idempotency_Key="second")[0] == 200
    assert links(hub.verdict()) == [UPLINK]


class LaterClickHouse(BaseHTTPRequestHandler):
    """Stands before a real server, and adds what later releases do. By default it acknowledges an
    insert that it has yet to write, and it may report `failure` of one after a 200."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        headers, answer = {}, b""
        if b"'async_insert'" in body:
            answer = b"\x0casync_insert"
        elif "INSERT" in self.path and self.server.failure:
            headers, answer = self.server.failure
        elif "INSERT" not in self.path or "async_insert=0&" in self.path:
            url = self.server.real + self.path.replace("async_insert=0&", "")
            request = urllib.request.Request(url, body,
                                             {"Authorization": self.headers["Authorization"]})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as real:
                answer = real.read()
        self.send_response(200)
        for name, value in {**headers, "Content-Length": len(answer)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


def test_a_200_from_clickhouse_is_not_taken_on_trust(start, clickhouse):
    with ThreadingHTTPServer(("127.0.0.1", 0), LaterClickHouse) as later:
        later.real, later.failure = f"http://127.0.0.1:{clickhouse.port}", None
        Thread(target=later.serve_forever, args=(0.05,), daemon=True).start()
        hub = start(db=clickhouse.url("later").replace(f":{clickhouse.port}/",
                                                       f":{later.server_port}/"))
        assert hub.post(batch())[0] == 200 and len(stored_lines(hub)) == 144
        later.failure = {"X-ClickHouse-Exception-Code": 252}, b""
        assert hub.post(batch())[0] == 503
        later.failure = {}, b"\r\n__exception__\r\nCode: 252. DB::Exception: Too many parts\n"
        status, text = hub.post(batch())
        assert status == 503 and "Too many parts" in text
        later.shutdown()


def test_a_database_that_is_not_for_this_hub_is_left_alone(start, tmp_path, clickhouse):
    def refusal(db):
        status, _, err = attempt("hub", "--db", db, "--web.listen-address", "127.0.0.1:0")
        assert status == 2
        return err

    hub = start()
    assert "another hub is using it" in refusal(tmp_path / "hub.db")
    hub.stop()
    for name, sql in [("hub.db", "PRAGMA user_version = 2"), ("other", "CREATE TABLE mine (x)")]:
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            connection.execute(sql)
    assert "version 2" in refusal(tmp_path / "hub.db")
    assert "holds something else" in refusal(tmp_path / "other")
    assert "not a database" in refusal(tmp_path / "topology")
    assert json.loads((tmp_path / "topology").read_text()) == TOPOLOGY
    assert "a password" in refusal(clickhouse.url("x").replace("pass", "wrong"))


def test_tokens_and_tls(start, tmp_path):
    write, read, cert, key = (tmp_path / name for name in ("write", "read", "cert", "key"))
    write.write_bytes(b"\xef\xbb\xbfagents\r\n")
    read.write_text("people\n")
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=hub",
        "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key)
    hub = start("--token-file", write, "--read-token-file", read, "--web.tls-cert-file", cert,
                "--web.tls-key-file", key, authority=cert)
    for hub.token, expected in [("", [401, 401, 401]), ("agent", [401, 401, 401]),
                                ("people", [403, 200, 403]), ("agents", [200, 200, 400])]:
        assert [hub.post(batch())[0], hub.request("/api/v1/verdict")[0],
                hub.request("/api/v1/sync", b"")[0]] == expected
    assert hub.post(batch(), Origin="http://example.com")[0] == 403
    hub.token = ""
    expected = {"/": 200, "/-/healthy": 200, "/metrics": 200, "/page/../api/v1/verdict": 404,
                "/api/v1/page/overview": 401}
    assert {path: hub.request(path)[0] for path in expected} == expected

    ask = ["status", "--token-file", read, "--hub"]
    assert attempt(*ask, hub.url, "--tls.ca-file", cert)[0] == 0
    assert "not trusted" in attempt(*ask, hub.url)[2]
    other_name = attempt(*ask, f"https://localhost:{hub.port}", "--tls.ca-file", cert).stderr
    assert "not trusted" in other_name and "host name 'localhost'" in other_name


@pytest.mark.parametrize("flags, remedy", [
    (["--web.listen-address", ":9477"], "needs a token"),
    (["--web.listen-address", "0.0.0.0:9477"], "needs a token"),
    (["--read-token-file", "TOKEN"], "add --token-file"),
    (["--read-token-file", "TOKEN", "--token-file", "TOKEN"], "is the agents' token"),
    (["--token-file", "/dev/null"], "holds no token"),
    (["--web.tls-cert-file", "TOKEN", "--web.tls-key-file", "TOKEN"], "PEM certificate"),
    (["--db", "mysql://127.0.0.1"], "http or https"),
])
def test_settings_that_cannot_work_are_refused(tmp_path, flags, remedy):
    (tmp_path / "token").write_text("secret")
    flags = [tmp_path / "token" if flag == "TOKEN" else flag for flag in flags]
    status, _, err = attempt("hub", "--config.check", *flags, GRAYLINK_TOKEN="")
    assert status == 2 and remedy in err


def test_bodies_flows_and_rates_are_bounded(start):
    hub = start("--limit.flows", 200, "--limit.requests", 2, db=":memory:")
    assert hub.post(b"\n" * (16 << 20) + b"\n")[0] == 413
    assert hub.post(gzip.compress(b"\n" * (65 << 20)))[0] == 413
    assert hub.post(batch())[0] == hub.post(batch())[0] == 200
    status, text = hub.post(batch().replace(b"5000", b"6000"))
    assert status == 429 and "--limit.flows" in text
    assert "--limit.requests" in until(lambda: (it := hub.post(b""))[0] == 429 and it[1], pause=0)
    assert hub.request("/-/healthy")[0] == 200


def test_a_silence_holds_back_the_webhook_and_the_prolog(start):
    answers = iter([500])
    with receiver(lambda: next(answers, 200)) as (url, calls):
        hub = start("--webhook", url + "/hook")

        def silence(*flags):
            return attempt("silence", "--hub", hub.url, *flags)

        def events():
            return [(it["event"], it["finding"]["from"]) for it in
                    (json.loads(body) for _, _, body in calls)]

        assert "knows nothing called" in silence("gpu44")[2]
        assert "new optic" in silence("gpu4", "--reason", "new optic")[1]
        hub.restart()
        hub.post(batch(UPLINK, ("gpu4/nic0", "leaf2")))
        assert {it["from"]: "silenced" in it for it in hub.verdict()["findings"]} == {
            "leaf1": False, "gpu4/nic0": True}
        assert "reason" not in hub.get("/api/v1/prolog?host=gpu4")
        assert until(events) == [("opened", "leaf1")]

        assert silence("gpu4", "--remove")[1] == "Nothing is silenced.\n"
        assert "gpu4/nic0" in hub.get("/api/v1/prolog?host=gpu4")["reason"]
        until(lambda: len(calls) == 2)
        for target in "leaf1:swp2", "spine2,leaf1", "leaf1:swp1":
            silences = json.loads(silence(target, "--json")[1])["silences"]
        assert [len(it["findings"]) for it in silences] == [1, 1, 0]

        assert hub.stop() == 0
        hub.restart().verdict()
        assert hub.stop() == 0
        assert events() == [("opened", "leaf1"), ("opened", "gpu4/nic0")]


def test_it_tells_systemd_and_keeps_its_data_in_the_state_directory(tmp_path):
    with closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(60)
        unit = {"NOTIFY_SOCKET": str(tmp_path / "notify"), "STATE_DIRECTORY": str(tmp_path)}
        with Service("hub", "--log.format", "json", environment=unit) as hub:
            assert systemd.recv(100) == b"READY=1"
            assert hub.request("/-/ready")[0] == 200 and (tmp_path / "hub.db").exists()
            assert json.loads(hub.log)["msg"] == f"listening on {hub.url}"
