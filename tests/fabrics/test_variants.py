"""graylink check on Soft-RoCE fabrics that are not a tidy leaf-spine."""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest
from fabrics_support import has_note, only_finding, saved, suspects

from testbed import fabric as harness
from testbed.fabric import ROOT, Fabric
from tests.support.programs import VERDICTS, diagnose, report, run

pytestmark = pytest.mark.vm


@contextmanager
def built(folder, options=""):
    harness.testbed("up", "fabric", *options.split())
    try:
        yield saved(folder, "topology.json", harness.testbed("topology"))
    finally:
        harness.testbed("down")


def fault(words):
    harness.testbed("fault", *words.split())


def check(topology, *flags, seconds=5):
    """One process for all the NICs, which starts sooner than one for each host."""
    return report("check", "--topology", topology, "--duration", f"{seconds}s", *flags,
                  status=VERDICTS)


def batch(program, lines, switch=None):
    namespace = ["-netns", f"gl-{switch}"] if switch else []
    run(program, *namespace, "-batch", "-", stdin="\n".join(lines) + "\n")


def impair_every_uplink(netem):
    for leaf in ("leaf1", "leaf2", "leaf3"):
        batch("tc", [f"qdisc replace dev to-spine{s} root netem {netem}" for s in (1, 2)], leaf)


@pytest.mark.kernel("6.1")
def test_isolated_rails_are_healthy_and_a_fault_on_one_is_named(tmp_path):
    with built(tmp_path, "--rails 2 --hosts-per-leaf 1") as topology:
        # Without its cables, graylink must find out by trying which NICs reach which.
        hosts = saved(tmp_path, "hosts.json",
                      json.dumps({"hosts": json.loads(topology.read_text())["hosts"]}))
        healthy = check(hosts)
        fault("leaf5 spine4 delay 5ms")
        faulty = check(topology)
    assert (healthy["status"], healthy["findings"]) == ("healthy", [])
    assert has_note(healthy, "never reached each other")
    assert suspects(only_finding(faulty)) == {("leaf5", "spine4", "to-leaf5")}


@pytest.mark.kernel("6.1")
def test_loopback_only_switches_that_limit_their_replies(tmp_path):
    with built(tmp_path, "--unnumbered --limit-replies") as topology:
        fault("spine2 leaf3 delay 5ms")
        verdict = check(topology, "--record", tmp_path / "run", seconds=8)
    assert suspects(only_finding(verdict)) == {("spine2", "leaf3", "to-spine2")}
    paths = [json.loads(line).get("path", []) for line in (tmp_path / "run").open()]
    assert any(None in path for path in paths), "no reply was held back"


@pytest.mark.kernel("6.1")
def test_a_slow_member_is_named_as_its_bundle_until_a_switch_names_its_ports(tmp_path):
    with built(tmp_path, "--unnumbered --parallel 2") as topology:
        fault("leaf1 spine1:2 delay 5ms")
        bundle = check(topology, seconds=6)
        with subprocess.Popen(["ip", "netns", "exec", "gl-spine1", sys.executable, "-S",
                               ROOT / "testbed/port_replies.py", "10.255.0.101"],
                              stdout=subprocess.PIPE) as replies:
            try:
                assert replies.stdout.readline()
                member = check(topology, seconds=6)
            finally:
                replies.kill()
    assert suspects(only_finding(bundle)) == {("leaf1", "spine1", "to-leaf1"),
                                              ("leaf1", "spine1", "to-leaf1-2")}
    assert suspects(only_finding(member)) == {("leaf1", "spine1", "to-leaf1-2")}


@pytest.mark.kernel("6.12")
def test_load_names_a_link_at_half_its_siblings_rate(tmp_path):
    with built(tmp_path) as topology:
        # A token bucket lets a probe pass at once, so that only load can show its rate.
        shaped = "qdisc replace dev to-{} root tbf burst 16k limit 1m rate {}mbit"
        fabric, slow = Fabric(topology), ("spine1", "leaf2")
        for switch in ("leaf1", "leaf2", "leaf3", "spine1", "spine2"):
            batch("tc", [shaped.format(to.split("/")[0], 2 if (at, to) == slow else 4)
                         for at, to in fabric.switch_links + fabric.host_links if at == switch],
                  switch)
        verdict = fabric.check("--duration", "4s", "--rate", "60", "--load", "--record",
                               str(tmp_path / "run")).verdict
    finding = only_finding(verdict)
    assert suspects(finding) == {("spine1", "leaf2", "to-spine1")}
    assert (finding["symptom"], finding["cause"]) == ("bandwidth", "reduced_rate")
    assert diagnose(tmp_path / "run")["findings"] == verdict["findings"]


@pytest.mark.kernel("6.12")
def test_drift_from_a_baseline_and_small_mtus(tmp_path):
    with built(tmp_path, "--mtu 4200") as topology:
        check(topology, "--record", tmp_path / "baseline", seconds=3)
        impair_every_uplink("delay 5ms")
        slowed = check(topology, "--baseline", tmp_path / "baseline", seconds=3)
        impair_every_uplink("delay 0ms")
        fault("spine1 leaf3 mtu 1500")
        fault("gpu2 leaf1 mtu 1500")
        mismatched = check(topology, "--baseline", tmp_path / "baseline")

    finding = only_finding(slowed)
    assert (finding["from"], finding["symptom"]) == ("*", "delay")
    assert finding["added_delay_us"] >= 9000

    assert [f["cause"] for f in mismatched["findings"]] == ["small_mtu"] * 2, mismatched
    nic, link = sorted(mismatched["findings"], key=lambda f: f["kind"], reverse=True)
    # Soft-RoCE heeds "packet too big" on all paths, so the other uplink may be an alternative.
    assert ("spine1", "leaf3", "to-spine1") in suspects(link), mismatched
    assert all("leaf3" in suspect for suspect in suspects(link)), mismatched
    assert nic["name"] == "gpu2/nic0"
    assert "mtu changed from 4200 to 1500 on gpu2/nic0 since the baseline" in nic["evidence"]


@pytest.mark.kernel("6.12")
def test_a_pods_address_stands_for_its_port_which_is_not_probed_from_it(tmp_path):
    with built(tmp_path, "--leaves 2 --spines 1") as topology:
        try:
            batch("ip", ["netns add gl-pod", "address flush dev veth-gpu4 scope global",
                         "link add net1 link veth-gpu4 netns gl-pod type macvlan"])
            batch("ip", ["link set net1 up", "address add 10.2.4.9/24 dev net1"], "pod")
            verdict = check(topology, "--name", "gpu4", "--record", tmp_path / "run", seconds=2)
        finally:
            batch("ip", ["netns delete gl-pod"])
    assert verdict["findings"] == []
    assert has_note(verdict, "Unprobed, for want of an address: gpu4/rxe4.")
    records = [json.loads(line) for line in (tmp_path / "run").open()]
    assert {r["device"]: r["aliases"] for r in records if "aliases" in r} == {"rxe4": ["10.2.4.9"]}
