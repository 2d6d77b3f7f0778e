"""One hostile name in every place where a user chooses one, followed to wherever it is shown."""

import csv
import itertools
import json
import re
import time
from urllib.parse import quote, urlencode

from testbed.services import Service, receiver, until
from tests.support.programs import attempt

NAME = ("=1+1\"'`;--\\'); DROP TABLE state; </script><b>{}%s$(id)|&\r\n\0\x1b]0;x\x07\x1b[2J"
        "\x9b\x7f\u202e\u2066\u2028z")
UNSAFE = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
SHOWN = UNSAFE.sub(lambda it: "".join(f"\\x{byte:02x}" for byte in it[0].encode()),
                   NAME.replace("\n", r"\x0a"))
HOSTS = [f"{NAME}{n}" for n in range(6)]
UPLINK = (f"{NAME}leaf0", f"{NAME}spine1")


def jsonl(records):
    return "".join(json.dumps(it) + "\n" for it in records).encode()


def fabric():
    """Three leaves and two spines, where UPLINK loses a tenth, and a job that crosses it."""
    def leaf(host):
        return f"{NAME}leaf{host // 2}"

    spines = [f"{NAME}spine{n}" for n in (0, 1)]
    yield {"kind": "topology",
           "hosts": [{"name": it, "nics": [{"name": f"{it}/nic", "ip": f"10.0.0.{n + 1}"}]}
                     for n, it in enumerate(HOSTS)],
           "switches": [{"name": it} for it in [*map(leaf, (0, 2, 4)), *spines]],
           "links": [{"a": f"{it}/nic", "b": leaf(n)} for n, it in enumerate(HOSTS)]
           + [{"a": leaf(n), "a_port": it, "b": it} for n in (0, 2, 4) for it in spines]}
    for (a, b), spine in itertools.product(itertools.permutations(range(6), 2), (0, 1)):
        path = [leaf(a)] if leaf(a) == leaf(b) else [leaf(a), spines[spine], leaf(b)]
        flow = {"src": f"10.0.0.{a + 1}", "dst": f"10.0.0.{b + 1}", "path": path}
        yield flow | {"sport": spine, "sent": 1000, "lost": 100 * (tuple(path[:2]) == UPLINK)}
        yield flow | {"kind": "verbs", "host": HOSTS[a], "pid": 1, "qpn": 2 * b + spine + 1,
                      "remote_qpn": 2 * a + spine + 1, "sport": 9 + spine, "bytes": 10**6,
                      "completion_us": [9] * 8, "slurm_job": NAME, "user": NAME, "program": NAME}
    yield {"kind": NAME}


def on_a_terminal(*arguments, stdin=b""):
    """What a command prints, which must be UTF-8 that only shows text."""
    text = "".join(attempt(*arguments, stdin=stdin)[1:])
    assert not UNSAFE.search(text), text
    return text


def test_the_verdict_and_its_file(tmp_path):
    absent = {"kind": "absent", "name": f"{NAME}gone", "reason": NAME}
    report = on_a_terminal("diagnose", "--html", tmp_path / "page.html", "-",
                           stdin=jsonl([*fabric(), absent]))
    assert f"Link {SHOWN}leaf0 (port {SHOWN}spine1) → {SHOWN}spine1 loses" in report
    assert f"{SHOWN}gone" in report
    page = (tmp_path / "page.html").read_text()
    assert "DROP TABLE" in page and "<b>" not in page and not UNSAFE.search(page)


def test_traces_and_counters(tmp_path):
    def recording(name, verb):
        call = {"kind": "trace_call", "t": 1, "took_us": 5, "pid": 1, "tid": 1, "program": NAME}
        (tmp_path / name).write_bytes(jsonl([
            {"kind": "trace_recording", "version": 1, "kernel": NAME + name, "firmware": NAME},
            call | {"verb": "alloc_pd"}, call | {"verb": verb}, {"kind": "trace_end"}]))
        return tmp_path / name

    assert r"\x1b[2J" in on_a_terminal("trace", "--compare", recording("good", "create_cq"),
                                       recording("bad\x1b[2J", NAME))
    dump = tmp_path / "gpu\x1b[2J\u202e.txt"
    dump.write_bytes(b"$ ethtool -S eth\x1b[2J\xff\nNIC statistics:\n rx_crc_errors_phy: 9\n")
    assert r"\x1b[2J" in on_a_terminal("counters", dump)


def test_a_hub_and_its_stores(db):
    with receiver() as (url, calls), Service("hub", "--db", db, "--webhook", url) as hub:
        assert hub.wait().post(jsonl(fabric()), Idempotency_Key="'); --\\\xff")[0] == 200
        finding, = hub.verdict()["findings"]
        assert (finding["from"], finding["to"]) == UPLINK
        call = json.loads(until(lambda: calls)[0][2])
        assert call["finding"]["from"] == UPLINK[0]
        assert "DROP TABLE" in call["text"] and not re.search(f"[<>\n]|{UNSAFE.pattern}",
                                                              call["text"])

        silence = {"target": UPLINK[0], "reason": NAME, "duration_s": 600}
        assert hub.request("/api/v1/silences", json.dumps(silence).encode())[0] == 200
        for command in ["status"], ["silence"]:
            assert f"{SHOWN}leaf0" in on_a_terminal(*command, "--hub", hub.url)
        for flag in "--host", "--job":
            assert r"\xff\x1b" in on_a_terminal("status", "--hub", hub.url, flag, b"\xff\x1b[2J")
        assert NAME in hub.verdict("?job=" + quote(NAME))["answer"]

        label = SHOWN.replace("\\", "\\\\").replace('"', '\\"')
        metrics = hub.request("/metrics")[1]
        assert f'link_observed{{from="{label}leaf0",to="{label}spine1"' in metrics
        assert not UNSAFE.search(metrics)

        assert hub.stop() == 0 and "finding 1 opened" in hub.log and not UNSAFE.search(hub.log)
        hub.restart()
        assert hub.get("/api/v1/silences")["silences"][0]["reason"] == NAME
        assert '"duplicate": true' in hub.post(b"", Idempotency_Key="'); --\\\xff")[1]
        link = urlencode({"from": f"{SHOWN}leaf0", "to": f"{SHOWN}spine1"})
        _, _, sent, lost, _ = zip(*hub.get(f"/api/v1/page/link?{link}")["out"])
        assert round(sum(lost) / sum(sent), 1) == 0.1


def test_two_names_that_are_shown_alike_make_no_series_twice():
    with Service("hub", "--db", ":memory:") as hub:
        hub.wait().post(jsonl({"src": "a", "dst": "b", "sport": sport, "sent": 999,
                               "path": ["leaf1", spine, "leaf2"]}
                              for sport, spine in enumerate(["s\1", r"s\x01"])))
        hub.verdict()
        series = [it.rsplit(" ", 1)[0] for it in hub.request("/metrics")[1].splitlines()
                  if it.startswith("graylink_link_")]
    assert any("x01" in it for it in series) and len(series) == len(set(series))


def test_the_wan(tmp_path, db):
    site = NAME.replace("\0", "")
    (tmp_path / "sites.yaml").write_text("sites: " + json.dumps({site: "10.1.0.0/16",
                                                                 "nyc": "10.2.0.0/16"}))
    keys = ["user", "program", "workflow", "via", "host", "server", "mount", "file"]
    row = dict.fromkeys(keys, NAME) | {"from_site": site, "to_site": "nyc", "bytes": 9}
    batch = {"version": 1, "id": 1, "t": int(time.time()) // 60 * 60, "slot_s": 60,
             "usage": [row, row | {"user": "  @SUM(A1)", "file": "f" * 16_384, "bytes": 1}]}
    with Service("hub", "--db", db, "--sites", tmp_path / "sites.yaml") as hub:
        assert hub.wait().request("/api/v1/wan/batches", json.dumps(batch).encode())[0] == 200
        query = urlencode([("by", ",".join(keys)), *(("where", f"{it}={NAME}") for it in keys)])
        assert hub.get(f"/api/v1/wan/top?{query}")["rows"] == [
            dict.fromkeys(keys, NAME) | {"bytes": 9, "error_bytes": 0}]

        def ask(*question):
            return on_a_terminal("wan", *question, "--hub", hub.url)

        assert SHOWN in ask("top") and "DROP TABLE" in ask("coverage")
        assert "has nothing" in ask("peers", b"'; --\xff\x1b")
        assert list(csv.reader(ask("top", "--by", "user,program", "--csv").splitlines()))[1:] == [
            ["'" + SHOWN, "'" + SHOWN, "9", "0"], ["'  @SUM(A1)", "'" + SHOWN, "1", "0"]]
