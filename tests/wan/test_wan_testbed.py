"""The recorders in a real kernel, on `testbed.sh up wan`."""

import json
import os
import re
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from testbed import wan_case
from testbed.fabric import PROGRAM
from testbed.fabric import testbed as run_testbed
from testbed.services import Service, until
from testbed.wan_case import MOVER, SITES, STATE, ask, at, move, recording, transfer

pytestmark = pytest.mark.vm

NYC = {4: "10.2.0.2", 6: "fd67:6c00:2::2"}
SOCKET_WAYS = ("send", "sendfile", "splice-out", "zerocopy-out", "uring-out", "nonblocking",
               "receive", "peek", "splice-in", "zerocopy-in", "uring-in", "udp")
FILE_WAYS = ("read", "readahead", "mmap", "direct", "aio", "uring-read", "writeback", "mmap-write")
FILE_BYTES = 65_536


@pytest.fixture(scope="module", autouse=True)
def wan():
    run_testbed("up", "wan")
    with at("nyc"):
        server = subprocess.Popen([MOVER, "2", "serve"], stdout=subprocess.PIPE,
                                  env={"GRAYLINK_WORKFLOW": "server"})
    try:
        assert server.stdout.readline() == b"ready\n"
        yield
    finally:
        server.kill()
        server.communicate()
        run_testbed("down")
    assert not STATE.exists() and not list(Path("/run/netns").glob("gl-*"))


def sums(db, *keys, where=()):
    rows = ask(db, "top", "--by", ",".join(keys), *(f"--where={it}" for it in where))["rows"]
    return {tuple(row[key] for key in keys): row["bytes"] for row in rows}


def nfs_wire_bytes():
    """What the client itself has counted, over every operation of every mount."""
    lines = re.findall(r"^\s+[A-Z_]+: \d+ \d+ \d+ (\d+) (\d+) ",
                       Path("/proc/self/mountstats").read_text(), re.MULTILINE)
    return sum(int(sent) + int(received) for sent, received in lines)


def octets():
    """The circuit's own count of what has come from New York."""
    with at("chi-edge"):
        text = Path("/proc/thread-self/net/dev").read_text()
    return int(re.search(r"to-nyc-edge: *(\d+)", text)[1])


def duplicate_octets():
    """A starved machine resends segments that were not lost, and the ledger counts them once."""
    with at("chicago"):
        names, values = Path("/proc/thread-self/net/netstat").read_text().splitlines()[:2]
    return 1514 * int(dict(zip(names.split(), values.split()))["DelayedACKLost"])


def in_pod(*arguments):
    """Moves bytes as process 1 of a container whose cgroup is gone a moment later."""
    group = Path("/sys/fs/cgroup/kubepods/podabc-123")
    group.mkdir(parents=True)
    try:
        with at("chicago"):
            return int(subprocess.check_output(
                ["/usr/bin/unshare", "--pid", "--fork", MOVER, "1", *arguments], timeout=120,
                env={"HOSTNAME": "etl-7d9c5b6f4-x2k8q"},
                preexec_fn=lambda: (group / "cgroup.procs").write_text("0")))
    finally:
        group.rmdir()
        group.parent.rmdir()


def test_socket_totals_are_exact(tmp_path):
    """The server is recorded too, as a third user, so whatever counted twice would show."""
    db, moved = tmp_path / "wan.db", {}

    def run(name, user, *arguments, **more):
        moved[user, name] = move(*arguments, user=user,
                                 variables=more | {"GRAYLINK_WORKFLOW": name})

    with recording(db):
        for family, address in NYC.items():
            for way in SOCKET_WAYS:
                run(f"{way}{family}", "nobody", way, address)
        run("mapped", "nobody", "send", f"::ffff:{NYC[4]}")
        run("long environment", "nobody", "send", NYC[4], PADDING="x" * 70_000)
        for user in ("nobody", "daemon"):
            Path("/proc/sys/kernel/ns_last_pid").write_text("30000")
            run("same pid", user, "send", NYC[4])
        moved["daemon", "etl"] = in_pod("send", NYC[4])
        run("chatter", "daemon", "chatter", NYC[4], 3)
        run("swarm", "nobody", "swarm", NYC[4], 1000)

    found = sums(db, "user", "workflow", "program", "via")
    assert {key: count for key, count in found.items() if key[3] != "nfs"} == {
        (user, name, "wan_mover", "udp" if name.startswith("udp") else "tcp"): count
        for (user, name), count in moved.items() if not name.startswith("udp")
    } | {(user, name, "wan_mover", "udp"): count for user, name, count in (
        ("nobody", "udp4", 3000), ("nobody", "udp6", 3000), ("bin", "server", 6000))}
    assert sums(db, "from_site", "to_site", where=["workflow=peek6"]) == {("nyc", "chicago"): 65536}
    # The far end's own count, which yields in the ledger, agrees to the byte.
    served = [row for row in ask(db, "peers", "wan_mover")["rows"]
              if row["site"] == "nyc" and row["via"] == "tcp"]
    assert sum(row["sent_bytes"] + row["received_bytes"] for row in served) == sum(
        count for (_, name), count in moved.items() if not name.startswith(("udp", "nonblocking")))


def test_the_case_and_every_kind_of_nfs_access(tmp_path):
    db = tmp_path / "wan.db"
    cases = [(version, way) for version in (3, 4) for way in FILE_WAYS]
    for version, way in cases:
        (STATE / f"filer/{way}{version}").write_bytes(os.urandom(FILE_BYTES))
        (STATE / f"filer/{way}{version}").chmod(0o666)
    with recording(db):
        before = nfs_wire_bytes(), octets(), duplicate_octets()
        for version, way in cases:
            move(way, STATE / f"nfs{version}/{way}{version}", user="daemon",
                 variables={"GRAYLINK_WORKFLOW": f"{way}{version}"})
        for version in (3, 4):
            move("read", STATE / f"nfs{version}/read{version}", user="daemon",
                 variables={"GRAYLINK_WORKFLOW": "cached"})
        wan_case.replay(300)
        until(lambda: "carol" in (STATE / "transfers.log").read_text())
        after = nfs_wire_bytes(), octets(), duplicate_octets()
    nfs_wire, counted, duplicates = (now - then for then, now in zip(before, after))

    top = ask(db, "top")["rows"][0]
    assert [top[key] for key in ("user", "workflow", "file", "server", "via", "to_site")] == [
        wan_case.USER, wan_case.WORKFLOW, wan_case.FILE, NYC[4], "nfs", "chicago"]
    assert top["bytes"] == pytest.approx(300 * wan_case.FILE_BYTES, rel=0.02)

    files = sums(db, "workflow", "user", "file", "mount", where=["via=nfs"])
    for version, way in cases:
        name = f"{way}{version}"
        path = f"{STATE}/filer/{name}" if version == 3 else f"/{name}"
        least = {"readahead": 8192, "mmap-write": 2 * FILE_BYTES}.get(way, FILE_BYTES)
        assert least < files.get((name, "daemon", path, f"{STATE}/nfs{version}"), 0) < (
            1.1 * max(least, FILE_BYTES)), (name, files)
    assert not [key for key in files if key[0] == "cached" and key[2]]

    # No socket's bytes are left over: not a kworker's, nor the filer's, nor the service's.
    owners = sums(db, "via", "user", "program")
    assert not [key for key in owners if "kworker" in key[2] or key[0] == "tcp"]
    assert owners["xfer", "carol", "xfer"] == 600_000
    assert sum(count for key, count in owners.items() if key[1] == "owner pending") < 200
    recorded = sum(count for key, count in owners.items() if key[0] == "nfs")
    print("NFS against mountstats:", recorded / nfs_wire)
    assert recorded == pytest.approx(nfs_wire, rel=0.01)
    assert sum(count for key, count in owners.items() if key[2] == "kernel") < 0.01 * recorded

    link, = (it for it in ask(db, "coverage")["links"] if it["from_site"] == "nyc")
    print("ledger against the interface:", link["framed_bytes"] / counted)
    assert 0.98 * (counted - duplicates) < link["framed_bytes"] < 1.02 * counted


def send_unrecorded(packets):
    """Raw IP, which no recorder sees, as none sees a filer's replication."""
    with at("nyc"), socket.socket(type=socket.SOCK_RAW, proto=253) as raw:
        for _ in range(packets):
            raw.sendto(bytes(1466), ("10.1.0.2", 0))
            time.sleep(0.001)


@pytest.mark.kernel("6.12")
def test_an_unrecorded_source_is_a_gap_and_a_full_table_spills(tmp_path):
    db, sites = tmp_path / "wan.db", tmp_path / "sites.yaml"
    sites.write_text(SITES.read_text().replace("log:", "#") + "table_rows: 1\n")

    def link():
        return next((it for it in ask(db, "coverage")["links"] if it["from_site"] == "nyc"), {})

    with recording(db, sites):
        before = octets()
        moved = move("swarm", NYC[4], 40) + move("send", NYC[4])
        transfer("dave", "never logged", "/a", 1_000_000)
        send_unrecorded(700)
        counted = octets() - before
        until(lambda: link().get("switch_bytes", 0) > 0.995 * counted, pause=1)

    covered = link()
    assert covered["switch_bytes"] == pytest.approx(counted, rel=0.02)
    assert covered["gap_bytes"] == pytest.approx(700 * 1500, rel=0.2)
    assert covered["coverage"] < 0.6
    users = sums(db, "user", where=["via=tcp"])
    assert users["other",] > 0 and sum(users.values()) == moved
    assert sums(db, "user", "via", where=["from_site=nyc"])["owner pending", "xfer"] == 1_000_000


@pytest.mark.kernel("6.1")
def test_both_ends_count_once_behind_a_nat_gateway(tmp_path):
    def nft(rules):
        with at("chi-edge"):
            subprocess.run(["nft", rules], check=True)

    nft("add table ip gateway;"
        "add chain ip gateway out { type nat hook postrouting priority 100; };"
        "add rule ip gateway out ip saddr 10.1.0.2 snat to 10.1.0.1")
    try:
        with recording(tmp_path / "wan.db"):
            moved = sum(move(way, NYC[4]) for way in ("send", "receive", "udp"))
    finally:
        nft("delete table ip gateway")
    assert "10.1.0.1" in {it["peer"] for it in ask(tmp_path / "wan.db", "peers", MOVER)["rows"]}
    ways = sums(tmp_path / "wan.db", "via")
    assert ways["tcp",] + ways["udp",] == moved


@pytest.mark.kernel("6.12")
def test_a_hub_tells_a_full_circuit_from_a_lossy_one(tmp_path):
    sites = tmp_path / "sites.yaml"
    sites.write_text(SITES.read_text().replace("16mbit", "4mbit").replace("slot: 1s", "slot: 2s"))

    def shape(qdisc):
        with at("chi-edge"):
            subprocess.run(f"tc qdisc replace dev to-nyc-edge root {qdisc}".split(), check=True,
                           timeout=60)

    def only_finding(hub, cause):
        def found():
            findings = hub.verdict()["findings"]
            return [it["cause"] for it in findings] == [cause] and findings[0]
        return until(found, pause=0.5)

    with ExitStack() as stack:
        hub = stack.enter_context(Service("hub", "--db", tmp_path / "hub.db", "--sites", sites))
        agent = stack.enter_context(Service("agent", "--hub", hub.wait().url, "--sites", sites,
                                            "--no-collector.probes", "--no-collector.counters",
                                            "--no-collector.syscalls"))
        stack.callback(shape, "tbf rate 16mbit burst 64kb latency 100ms")
        until(lambda: "recording the bytes" in agent.log)
        shape("netem delay 100ms loss 3%")
        for host in (2, 3):
            with at("chicago"):
                sender = stack.enter_context(subprocess.Popen(
                    [MOVER, "65534", "bulk", f"10.2.0.{host}", "300", f"10.1.0.{host}"],
                    env={"SLURM_JOB_NAME": "backup"}))
            stack.callback(sender.kill)
        lossy = only_finding(hub, "silent_drop")
        shape("tbf rate 4mbit burst 64kb latency 100ms")
        full = only_finding(hub, "congestion")
        assert 'from="chicago"' in hub.request("/metrics")[1]
        asked = subprocess.check_output([PROGRAM, "wan", "top", "--hub", hub.url, "--json"],
                                        timeout=120)

    assert [(it["from"], it["to"]) for it in (lossy, full)] == [("chicago", "nyc")] * 2
    assert 0.005 < lossy["loss_rate"] < 0.15
    assert any("nobody, workflow backup" in line for line in full["evidence"])
    assert json.loads(asked)["rows"][0]["workflow"] == "backup"
