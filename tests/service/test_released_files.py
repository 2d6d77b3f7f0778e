"""What graylink 0.1.0 stored opens whole.

That release wrote the files in release-0.1.0/. findings.jsonl is what its hub served before it
stopped. The sample file's list of cgroups is cleared, and the trace recording's calls are made up.
"""

import gzip
import json
import re
import sqlite3
import struct
import time
from contextlib import closing
from pathlib import Path

import pytest

from hub_support import stored_lines
from testbed.fabric import ROOT
from testbed.services import Service, receiver, until
from tests.support.programs import attempt, diagnose, graylink, report, run

RELEASED = Path(__file__).with_name("release-0.1.0")
FINDINGS = [json.loads(line) for line in (RELEASED / "findings.jsonl").read_text().splitlines()]
SITES = "sites: {chicago: [10.1.0.0/16], nyc: [10.2.0.0/16], london: [10.3.0.0/16]}\n"
WAN_RANGE = ["--since", 1_799_999_000, "--until", 1_800_001_000]


def unpacked(name, folder):
    (folder / name).write_bytes(gzip.decompress((RELEASED / f"{name}.gz").read_bytes()))
    return folder / name


def sql(db, statement, *values):
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def state(db, name):
    return sql(db, "SELECT value FROM state WHERE name = ?", name)[0][0]


def set_state(db, name, value):
    sql(db, "UPDATE state SET value = ? WHERE name = ?", value, name)


@pytest.fixture
def hub_db(tmp_path):
    """Whatever today's date is, its batches are history and its silence has an hour to run."""
    db = unpacked("hub.db", tmp_path)
    sql(db, "UPDATE batches SET kind = 2")
    set_state(db, "silences", state(db, "silences")[:-8] + struct.pack("<d", time.time() + 3600))
    return db


def holds(value, wanted):
    """Whether it is what is wanted, but for keys that it has besides."""
    if isinstance(wanted, dict):
        return all(key in value and holds(value[key], it) for key, it in wanted.items())
    if isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(holds, value, wanted))
    return value == wanted


def check_saved_state(hub):
    found = {it["id"]: it for it in hub.verdict()["findings"]}
    assert sorted(found) == [it["id"] for it in FINDINGS]
    for finding in FINDINGS:
        served = found[finding["id"]]
        # The history and a restart each add a remark.
        served["evidence"] = [it for it in served["evidence"] if "time this week" not in it]
        del served["evidence"][len(finding["evidence"]):]
        if finding["symptom"] == "absent":  # it is found anew at once
            finding = finding | {"confidence": 0.9999, "probability": 0.9999}
        assert holds(served, finding), [(key, served.get(key), it) for key, it in finding.items()
                                        if served.get(key) != it]
    closed = hub.get("/api/v1/page/overview")["closed"]
    assert sorted(it["symptom"] for it in closed) == ["delay"] * 4 + ["loss"]
    assert all(it["ended"] > it["began"] and it["evidence"] for it in closed)
    [silence] = hub.get("/api/v1/silences")["silences"]
    assert (silence["target"], silence["reason"]) == ("leaf3", "new optic")
    assert [it["host"] for it in hub.get("/api/v1/agents")["agents"]] == ["login1"]


def test_a_hub_keeps_its_findings_silences_and_agents_in_either_version(start, hub_db):
    hub = start()
    check_saved_state(hub)
    assert len(stored_lines(hub)) == 5187
    assert hub.stop() == 0 and state(hub_db, "hub")[0] == 2
    check_saved_state(hub.restart())
    assert "saved" not in hub.log


def test_a_hub_keeps_what_it_learned_of_cables(start, hub_db):
    old = state(hub_db, "cables")
    assert start().stop() == 0
    text = run("protoc", "--decode=graylink.pb.Cables", "service/protocol/stored.proto", cwd=ROOT,
               stdin=state(hub_db, "cables")[1:]).stdout
    cables = re.findall(r"cables {(.*?)}", text, re.S)
    assert len(cables) == 15
    for cable in cables:
        fields = dict(re.findall(r'(\w+): "?([^"\n]*)', cable))
        times = [float(fields.get(name, 0)) for name in ("small_us", "large_us", "ceiling_us")]
        assert fields["key"].encode() + struct.pack("<3f", *times) in old


def test_a_hub_makes_the_webhook_calls_that_were_waiting(start, hub_db):
    with receiver() as (url, calls):
        start("--webhook", url)
        until(lambda: len(calls) >= 16)
    events = [(it["event"], it["finding"]["id"]) for it in (json.loads(call[2]) for call in calls)]
    assert sorted(events[:16]) == sorted([*(("opened", n) for n in range(1, 12)),
                                          *(("closed", n) for n in range(1, 6))])


def test_names_from_a_later_release_cost_one_finding_at_most(start, hub_db):
    hub = start()
    assert hub.stop() == 0
    saved = state(hub_db, "hub")
    set_state(hub_db, "hub", saved.replace(b"\x0badded_delay", b"\x0bcosmic_rays")
              .replace(b"\x04loss", b"\x04haze"))
    causes = {it["id"]: it["cause"] for it in hub.restart().verdict()["findings"]}
    assert causes == dict.fromkeys([6, 7, 8, 9, 11], "undetermined")
    assert "leaving out saved finding 10" in hub.log


def test_a_wan_ledger_keeps_its_circuits_and_routes(hub_db):
    rows = report("wan", "top", "--db", hub_db, "--by", "user", *WAN_RANGE)["rows"]
    assert [(it["user"], it["bytes"]) for it in rows] == [("ann", 5000), ("bob", 700)]
    coverage = report("wan", "coverage", "--db", hub_db, *WAN_RANGE)
    assert coverage["sites"] == ["chicago", "nyc", "london"]
    # The bytes from london reach this circuit by a route, and are framed by its MTU.
    assert holds(coverage["links"], [{"circuit": "east", "from_site": "nyc", "switch_bytes": 6000,
                                      "attributed_bytes": 5700, "framed_bytes": 5976,
                                      "utilisation": 0.0001}])


def test_both_spools_of_an_agent_reach_the_hub(start, tmp_path):
    (tmp_path / "sites.yaml").write_text("slot: 60s\n" + SITES)
    hub = start("--sites", tmp_path / "sites.yaml", topology=False)
    spool = unpacked("spool.db", tmp_path)
    unpacked("spool.db.wan", tmp_path)
    [[body]] = sql(spool, "SELECT body FROM batches")
    with Service("agent", "--hub", hub.url, "--name", "gpu1", "--spool.file", spool,
                 "--sites", tmp_path / "sites.yaml", "--path.sysfs", tmp_path,
                 "--no-collector.wan", "--no-collector.lldp") as agent:
        until(lambda: len(stored_lines(hub)) >= 48)
        assert agent.stop() == 0
    assert holds(list(map(json.loads, stored_lines(hub))),
                 list(map(json.loads, gzip.decompress(body).splitlines())))
    assert report("wan", "top", "--hub", hub.url, *WAN_RANGE)["total_bytes"] == 5000


def test_an_agent_of_that_release_is_told_what_to_do(start):
    status, text = start().request("/api/v1/sync", b"\1\0\0\4gpu1")
    assert status == 400 and "version 1, not 2; run the same release" in text


def test_a_file_of_samples(tmp_path):
    verdict = diagnose(unpacked("job.samples", tmp_path))
    notes = " ".join(verdict["notes"])
    assert "In job 7 (root, null_job)" in notes and "retry_exc_err (127.0.0.1 → 127.0.0.2)" in notes
    assert (verdict["summary"]["flows"], verdict["summary"]["packets"]) == (4, 20)


def test_a_trace_recording(tmp_path):
    recording = RELEASED / "trace.jsonl.gz"
    assert "lacks 2 calls" in graylink("trace", "--export", recording,
                                       "--output", tmp_path / "out").stderr
    trace = json.loads((tmp_path / "out").read_text())
    assert trace["metadata"]["firmware"] == "mlx5_0 28.39.1002"
    kinds = [it["cat"] for it in trace["traceEvents"][1:]]
    assert kinds == ["call"] * 4 + ["failed", "error", "hang"]
    assert trace["traceEvents"][5]["args"] == {
        "arguments": "state=RTR mask=0x129181", "handle": 3, "device": "mlx5_0", "errno": "EINVAL",
        "function": "mlx5_ib_modify_qp", "syndrome": "0x65b500"}
    assert "destroy_qp has waited for 30 s" in attempt("diagnose", recording).stdout
