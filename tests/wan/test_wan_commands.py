"""The ledger through a real hub and the command line, on both stores."""

import csv
import json
import math
import os
import subprocess
import time

import pytest
from wan_support import FRAMING, HOSTILE, SITES, octets, post, usage, wan, wan_hub

from testbed.fabric import ROOT
from testbed.services import receiver, until
from tests.support.programs import graylink

T = int(time.time()) // 60 * 60 - 600


def test_every_answer_from_either_store(tmp_path, db):
    def ask(question, *flags):
        return json.loads(wan(question, "--db", db, "--json", *flags))

    transfer = {"id": 5, "began": T + 60, "ended": T + 120, "bytes": 2e6, "user": "carol",
                "from_site": "nyc", "to_site": "chicago", "via": "xfer"}
    with wan_hub(tmp_path, db) as hub:
        hub.wait()
        assert post(hub, T, usage=[usage("alice", 1e6), usage("gone", 3e6)])[0] == 200
        for _ in range(2):
            assert post(hub, T + 60, id=10**9, claims=[{"id": 77}], usage=[
                usage("alice", 40e6, program="cp", peer="10.2.0.9", port=22, variance=1e12),
                usage(HOSTILE, 5e6, "london"), usage("www", 40e6, yields_to=77)],
                nearby=[usage("alice", 9, "chicago", program="cp", peer="10.1.0.4", outbound=1)],
                pending=[usage("owner pending", 3e6, via="xfer")],
                octets=[octets(60e6), octets(5e6 * FRAMING, 60, "ocean", "london")])[0] == 200
            assert post(hub, T + 120, transfers=[transfer])[0] == 200
        assert "slots of 5 s" in post(hub, T, slot_s=5)[1]
        assert post(hub, T, usage=[usage("alice", -1)])[0] == 400
        by_hub = wan("top", "--hub", hub.url, "--by", "user", "--json")
        series = hub.get(f"/api/v1/wan/series?by=user&since={T}&until={T + 120}")

    assert json.loads(by_hub) == ask("top", "--by", "user")
    later = ("--since", T + 60, "--until", T + 120)
    rows = ask("top", "--by", "user", "--sort", "change", *later)["rows"]
    assert [tuple(row.values()) for row in rows] == [
        ("alice", 40e6, 1.96e6, 39e6), (HOSTILE, 5e6, 0, 5e6), ("gone", 0, 0, -3e6),
        ("carol", 2e6, 0, 2e6), ("owner pending", 1e6, 0, 1e6)]
    assert ask("top", "--by", "Pair, source", f"--where=user={HOSTILE}")["rows"] == [
        {"from_site": "london", "to_site": "chicago", "source": "tcp", "bytes": 5e6,
         "error_bytes": 0}]
    assert series["switch"] == [None, 60e6]
    assert series["layers"][0]["bytes"] == [round(1e6 * FRAMING), round(40e6 * FRAMING)]

    # London's bytes cross both circuits, and a megabyte has no owner yet.
    coverage = ask("coverage")
    assert {it["circuit"]: it["coverage"] for it in coverage["links"]} == pytest.approx(
        {"east": 47 * FRAMING / 60, "ocean": 1})
    assert "▒ 82% 5 MB" in wan("coverage", "--db", db)
    assert [(it["peer"], it["peer_site"], it["sent_bytes"], it["received_bytes"])
            for it in ask("peers", "/usr/bin/cp")["rows"]] == [
        ("10.2.0.9", "nyc", 0, 40e6), ("10.1.0.4", "chicago", 9, 0)]

    table = wan("top", "--db", db, *later)
    assert "40 MB ± 1.96 MB" in table and "\x1b" not in table
    cells = list(csv.reader(wan("top", "--db", db, "--by=user", "--csv").splitlines()))
    assert cells[2] == ["'" + HOSTILE.replace("\x1b", "\\x1b"), "5000000", "0"]

    circuits = wan("circuits", "--db", db, *later)
    verdict = graylink("diagnose", "-", status=1, stdin=circuits).stdout
    assert "chicago is full" in verdict and "70% of it is alice" in verdict


def test_a_budget_acts_releases_after_a_restart_and_keeps_a_record(tmp_path):
    told = tmp_path / "told"
    command = ["sh", "-c", f'echo "$GRAYLINK_WAN_ACTION $GRAYLINK_WAN_WORKFLOW" >>{told}']
    fed = int(time.time()) - 1

    def feed_until(hub, action, used, attributed):
        def recorded():
            nonlocal fed
            for fed in range(fed + 1, int(time.time()) + 1):
                post(hub, fed, 1, octets=[octets(used * 1e6, 1)],
                     usage=[usage("alice", attributed * 1e6 / FRAMING, workflow=HOSTILE)])
            return action in [it["action"] for it in hub.get("/api/v1/wan/budget")["rows"]]
        until(recorded)

    with receiver() as (url, calls):
        rules = {"act": True, "command": command, "webhook": url, "after": "1s", "hold": "1s"}
        with wan_hub(tmp_path, more=f"slot: 1s\nbudget: {json.dumps(rules)}") as hub:
            feed_until(hub.wait(), "refrain", 1, 0.5)
            assert not told.exists()
            feed_until(hub, "throttle", 1, 1)
            finding, = until(lambda: hub.verdict()["findings"])
            assert (finding["from"], finding["cause"]) == ("nyc", "congestion")
            assert hub.metric("findings") == 1
            assert hub.request("/api/v1/page/overview")[0] == 200
            feed_until(hub.restart(), "release", 0.1, 0.1)
            record = wan("budget", "--hub", hub.url)

    assert told.read_text() == f"throttle {HOSTILE}\nrelease {HOSTILE}\n"
    assert [json.loads(body)["action"] for _, _, body in calls] == ["throttle", "release"]
    assert "but coverage is 50%" in record and "down to 10% full" in record


def test_the_slurm_example_holds_only_that_workflow_and_releases_only_its_own(tmp_path):
    for name, script in (("squeue", r"printf '11 Resources\n12 JobHeldUser\n13 Priority\n'"),
                         ("scontrol", f'echo "$@" >>{tmp_path}/done')):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" >{tmp_path}/{name}.args\n{script}\n')
        (tmp_path / name).chmod(0o755)
    for action in ("throttle", "release", "release"):
        subprocess.run([ROOT / "deploy/slurm/wan-throttle.sh"], check=True, timeout=60, env={
            "PATH": f"{tmp_path}:{os.environ['PATH']}", "STATE_DIRECTORY": tmp_path,
            "GRAYLINK_WAN_ACTION": action, "GRAYLINK_WAN_USER": "alice",
            "GRAYLINK_WAN_WORKFLOW": "../a b"})
    assert "--user=alice --name=../a b" in (tmp_path / "squeue.args").read_text()
    assert (tmp_path / "done").read_text() == "hold 11,13\nrelease 11,13\n"


def record(folder, sites, *command, status=0):
    (folder / "sites.yaml").write_bytes(sites.encode())
    return wan("record", "--no-hooks", "--sites", folder / "sites.yaml", "--db",
               folder / "wan.db", "--", *command, status=status)


@pytest.mark.parametrize("log", [
    '{"who": {"name": "bob, jr"}, "size": 600, "t0": 1800000000, "took": 120}\n{"size": "?"}\n',
    '\ufeffReport\r\n\r\nWHO.NAME;Size;T0;Took\r\n"bob, jr";600;2027-01-15T08:00:00Z;120',
    'took,who.name,size,t0\n120,"bob, jr",600,1800000000000\n'], ids=["json", "saved", "csv"])
def test_a_log_alone_counts_and_counts_once(tmp_path, log):
    (tmp_path / "mirror.log").write_bytes(log.encode())
    sites = "\ufeff$ cat sites.yaml\r\n" + SITES + """services:
  mirror:
    log: mirror.log
    columns: {user: who.name, bytes: size, start: t0, seconds: took}
    fixed: {from: 10.2.0.1, to: London}"""
    record(tmp_path, sites, "true")
    record(tmp_path, sites, "sh", "-c", "exit 7", status=7)
    for since, count in ((0, 600), (1800000060, 300)):
        row, = json.loads(wan("top", "--db", tmp_path / "wan.db", "--json", "--since", since,
                              "--until", math.pow(2, 31)))["rows"]
        assert (row["user"], row["via"], row["to_site"], row["bytes"]) == (
            "bob, jr", "mirror", "london", count)


@pytest.mark.parametrize("sites, problem", [
    ("", ":1: it needs from 1 to 256 sites"),
    ("sites:\n  a: [10.1.0.0/33]", ':2: "10.1.0.0/33" is no network'),
    ("sites: {a: 10.1.0.0/16, b: 10.1.2.3/16}", 'is also in "a"'),
    ("sites: " + "[" * 100_000, "bad YAML"),
    (SITES + "budgets: {a: 1}", ':6: "budgets" is unknown'),
    (SITES + "budget: {act: true}", "no way to act"),
    (SITES.replace("east, ocean", "ocean, east"), '"ocean" is no circuit at "chicago"'),
    (SITES.replace("8mbit", "8"), "is no rate")], ids=range(8))
def test_a_bad_sites_file_is_refused_by_line(tmp_path, sites, problem):
    assert problem in record(tmp_path, sites, "true", status=2)
    assert not (tmp_path / "wan.db").exists()


def test_bad_questions_are_refused(tmp_path):
    top = ("top", "--db", tmp_path / "wan.db")
    assert "No such file" in wan(*top, status=2)
    record(tmp_path, SITES, "true")
    assert "is no key" in wan(*top, "--by", "user`; --", status=2)
    assert "give Unix seconds" in wan(*top, "--since", "01/02/2024", status=2)
    assert "slots of 60 s" in record(tmp_path, SITES + "slot: 5s", "true", status=2)
