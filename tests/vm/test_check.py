"""graylink check on the Soft-RoCE fabric, one process a host. bench/sweep.py tries every link."""

import json
import os
import re
import resource
import signal
import subprocess
import time

import pytest

from testbed import fabric as harness
from testbed.fabric import PROGRAM, Fault, finish
from testbed.scoring import mistakes
from testbed.services import until
from tests.support.programs import attempt, report, shell

pytestmark = [pytest.mark.vm, pytest.mark.kernel("6.1")]


@pytest.fixture(scope="module")
def fabric():
    with harness.running_fabric() as running:
        yield running


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def wait_for_probes(recording):
    until(lambda: recording.exists() and '"probe"' in recording.read_text(), pause=0.2)


def test_a_delay_is_named_and_its_recording_replays_alike(fabric, tmp_path):
    fault = Fault(("spine2", "leaf3"), "delay", "1ms")
    with fabric.impaired([fault]):
        outcome = fabric.check("--record", str(tmp_path / "run"))
    assert mistakes(outcome.verdict, [fault]) == []
    assert outcome.statuses == [1] * 6
    assert attempt("diagnose", "--json", tmp_path / "run").stdout == outcome.stdout


def test_two_faults_are_named_over_ipv6(fabric):
    faults = [Fault(("leaf1", "spine1"), "loss", "3%"),
              Fault(("gpu4/nic0", "leaf2"), "delay", "2ms")]
    with fabric.impaired(faults):
        assert mistakes(fabric.check("--ipv6").verdict, faults) == []


def test_a_busy_healthy_fabric_is_healthy(fabric):
    with fabric.loaded("cpu hog"):
        outcome = fabric.check()
    assert mistakes(outcome.verdict, []) == []
    assert outcome.statuses == [0] * 6


def test_alone_and_with_no_topology_hops_are_named_by_address(fabric):
    with fabric.impaired([Fault(("leaf2", "spine2"), "rate", "2mbit")]):
        verdict = json.loads(attempt("check", "--json", "--duration", "6s").stdout)
    [finding] = verdict["findings"]
    assert (finding["from"], finding["to_port"]) == ("10.2.3.1", "10.2.102.1")
    assert finding["cause"] == "reduced_rate"
    assert verdict["summary"]["links"] == 24


def test_traced_paths_are_the_paths_that_the_probes_take(fabric, tmp_path):
    capture = subprocess.Popen(
        ["ip", "netns", "exec", "gl-spine1", "tcpdump", "-i", "any", "-Q", "in", "-n", "-w", "-",
         "udp dst port 4791 and ip[8] > 32"], stdout=(tmp_path / "pcap").open("w"),
        stderr=subprocess.PIPE, text=True)
    while "listening" not in capture.stderr.readline():
        assert capture.poll() is None
    fabric.check("--duration", "3s", "--tclass", "104", "--record", str(tmp_path / "run"))
    capture.terminate()
    capture.wait()
    text = subprocess.check_output(["tcpdump", "-nv", "-r", "-"], stdin=(tmp_path / "pcap").open(),
                                   text=True)
    seen = set(re.findall(r"([\d.]+)\.(\d+) > ([\d.]+)\.4791", text))
    assert set(re.findall(r"tos (\w+)", text)) == {"0x68"}

    lines = records(tmp_path / "run")
    ip = {line["name"]: line["ip"] for line in lines if line.get("kind") == "nic"}
    traced = [line for line in lines if "kind" not in line and None not in line["path"]]
    assert len(traced) > 60
    for line in traced:
        flow = (ip[line["src"]], str(line["sport"]), ip[line["dst"]])
        assert (flow in seen) == ("spine1" in line["path"]), line


def test_a_silent_switch_leaves_its_hop_unknown_and_the_link_is_still_named(fabric, tmp_path):
    in_leaf = ["ip", "netns", "exec", "gl-leaf3", "nft"]
    subprocess.run([*in_leaf, "table ip quiet { chain out { type filter hook output priority 0; "
                    "icmp type time-exceeded drop; }; }"], check=True)
    fault = Fault(("spine1", "leaf3"), "delay", "3ms")
    try:
        with fabric.impaired([fault]):
            outcome = fabric.check("--duration", "6s", "--record", str(tmp_path / "run"))
    finally:
        subprocess.run([*in_leaf, "delete table ip quiet"], check=True)
    assert mistakes(outcome.verdict, [fault]) == []
    assert ["leaf1", "spine1", None] in [line.get("path") for line in records(tmp_path / "run")]


def test_a_strict_rp_filter_hides_no_hop(fabric, tmp_path):
    """As on a host with several rails, gpu1's route to the spines leaves by another interface."""
    table = shell("ip rule list from 10.1.1.2").split()[-1]
    strict = "/proc/sys/net/ipv4/conf/veth-gpu1/rp_filter"
    spines = [address for it in json.loads(fabric.topology_file.read_text())["switches"]
              if it["name"].startswith("spine") for address in it["addresses"]]

    def routes(verb):
        return "".join(f"; ip route {verb} {it} dev veth-gpu2 table {table}" for it in spines)

    shell(f"echo 1 >{strict}{routes('add')}")
    try:
        attempt("check", "--duration", "3s", "--device", "rxe1", "--device", "rxe3", "--name",
                "here", "--record", tmp_path / "run")
        unprivileged = report("doctor", "--device", "rxe1",
                              before=["setpriv", "--bounding-set=-net_raw"])
    finally:
        shell(f"echo 0 >{strict}{routes('delete')}")
    paths = [it["path"] for it in records(tmp_path / "run")
             if it.get("src") == "here/rxe1" and it.get("path")]
    assert any(len(path) == 3 and None not in path for path in paths), paths
    [tracing] = [it for it in unprivileged["sensors"] if it["name"] == "path tracing"]
    assert not tracing["ready"] and "rp_filter" in tracing["details"][0]


def test_the_self_test_passes_and_notices_a_switch_that_rewrites_the_class(fabric):
    def outcomes(status):
        trials = report("doctor", "--self-test", "--device", "rxe1", "--device", "rxe3",
                        status=status)["trials"]
        return {it["name"]: it["outcome"] for it in trials}

    healthy = outcomes(0)
    assert healthy == {"timestamps": "untried"} | dict.fromkeys(
        ["probes", "trains", "traceroutes", "source port", "traffic class", "counters"], "passed")
    shell("ip netns exec gl-leaf2 nft 'table ip remark { chain on { type filter hook forward "
          "priority 0; ip dscp set 0; }; }'")
    try:
        assert outcomes(2)["traffic class"] == "failed"
    finally:
        shell("ip netns exec gl-leaf2 nft delete table ip remark")


def test_absent_killed_and_stalled_ranks_blame_no_link(fabric, tmp_path):
    ranks = fabric.start_check("--topology", str(fabric.topology_file), "--json", "--wait", "10s",
                               "--record", str(tmp_path / "run"), absent=["gpu6"])
    wait_for_probes(tmp_path / "run")
    ranks[2].kill()
    ranks[3].send_signal(signal.SIGSTOP)
    time.sleep(4)  # the stall itself
    ranks[3].send_signal(signal.SIGCONT)
    verdict = finish(ranks).verdict
    assert [(f["kind"], f.get("name", f)) for f in verdict["findings"]] == [("host", "gpu3"),
                                                                            ("host", "rank 5")]
    assert "gpu6" in verdict["findings"][1]["evidence"][0]
    assert "gpu6/nic0" in [link["from"] for link in verdict["unobserved"]]


def test_a_launchers_environment_is_enough_and_the_prober_sleeps(fabric):
    def start(rank):
        launcher = {"RANK": str(rank), "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1",
                    "MASTER_PORT": "29500", "GRAYLINK_TOKEN": "secret"}
        return subprocess.Popen([PROGRAM, "check", "--json", "--duration", "6s", "--rate", "20",
                                 "--device", f"rxe{rank + 1}"], stdout=subprocess.PIPE, text=True,
                                env={**os.environ, **launcher})

    def children_cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    cpu, began = children_cpu(), time.monotonic()
    outcome = finish([start(0), start(1)])
    assert outcome.verdict["summary"]["packets"] > 60 and not outcome.verdict["findings"]
    # Two ranks that spun would use twice the time that passed.
    assert children_cpu() - cpu < time.monotonic() - began


def test_doctor_finds_the_devices(fabric):
    sensors = {s["name"]: s for s in json.loads(attempt("doctor", "--json").stdout)["sensors"]}
    assert sensors["RDMA probes"]["ready"] and sensors["path tracing"]["ready"]
    assert "10.1.1.2 on veth-gpu1" in sensors["RDMA probes"]["details"][0]
    assert not sensors["NIC timestamps"]["ready"]
