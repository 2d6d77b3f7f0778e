"""Packets on the default fabric go where its topology says, and faults hit where they are put."""

import contextlib
import json
import select
import socket
import time
from xml.etree import ElementTree

import pytest
from testbed_support import run_testbed, topology

from tests.support.programs import shell

pytestmark = [pytest.mark.vm, pytest.mark.kernel("6.12")]

# For each topology key: the address family, the socket level, and the TTL and error options.
FAMILIES = {
    "ip": (socket.AF_INET, socket.IPPROTO_IP, socket.IP_TTL, 11),
    "ipv6": (socket.AF_INET6, socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS, 25),
}
PORTS = range(40000, 40032)
# Seconds to wait for a packet that should arrive, and for one that should not.
PATIENCE, GLANCE = 30, 0.1


@pytest.fixture(scope="module", autouse=True)
def fabric():
    shell("sysctl -w net.ipv4.conf.all.rp_filter=1")  # strict, as many distributions ship it
    run_testbed("up fabric --mirror")
    yield topology()
    run_testbed("down")
    shell("sysctl -w net.ipv4.conf.all.rp_filter=0")


@contextlib.contextmanager
def fault(cable, impairment):
    run_testbed(f"fault {cable} {impairment}")
    yield
    run_testbed(f"fault {cable} clear")


class Flow:
    """One UDP 5-tuple between two hosts."""

    def __init__(self, fabric, source, destination, port=PORTS[0], key="ip"):
        nics = {host["name"]: host["nics"][0] for host in fabric["hosts"]}
        self.source = (nics[source][key], port)
        self.destination = (nics[destination][key], 5000)
        self.family, self.level, self.ttl_option, self.errors_option = FAMILIES[key]
        self.switches = {
            address: switch["name"]
            for switch in fabric["switches"] for address in switch["addresses"]
        }

    def bind(self, address):
        endpoint = socket.socket(self.family, socket.SOCK_DGRAM)
        endpoint.bind(address)
        return endpoint

    def transit_time(self, size=1, patience=PATIENCE):
        """Seconds that one datagram takes, or None if it is lost."""
        with self.bind(self.source) as sender, self.bind(self.destination) as receiver:
            start = time.monotonic()
            sender.sendto(bytes(size), self.destination)
            arrived = select.select([receiver], [], [], patience)[0]
            return time.monotonic() - start if arrived else None

    def hop(self, ttl):
        """The address that answers a datagram whose TTL runs out."""
        with self.bind(self.source) as sender:
            sender.setsockopt(self.level, self.ttl_option, ttl)
            sender.setsockopt(self.level, self.errors_option, 1)
            sender.sendto(b"", self.destination)
            assert select.select([sender], [], [], PATIENCE)[0], f"hop {ttl} is silent"
            error = sender.recvmsg(0, 512, socket.MSG_ERRQUEUE)[1][0][2]
        offender = error[16:]  # the sockaddr after struct sock_extended_err
        address = offender[4:8] if self.family == socket.AF_INET else offender[8:24]
        return socket.inet_ntop(self.family, address)

    def path(self):
        return tuple(self.switches[self.hop(ttl)] for ttl in (1, 2, 3))


def test_verify_uses_every_host():
    report = run_testbed("verify").stdout
    assert all(f"gpu{i}" in report for i in range(1, 7))


def test_verify_tells_a_pipeline_of_every_path_and_names_the_switch_that_drops(tmp_path):
    run_testbed("fault leaf3 gpu5 loss 100%")
    try:
        report = json.loads(run_testbed(f"verify --json --junit {tmp_path}/junit", status=1).stdout)
    finally:
        run_testbed("fault leaf3 gpu5 clear")
    assert not report["ok"] and [it["ok"] for it in report["paths"]] == [True, False, True]
    [failure] = ElementTree.parse(tmp_path / "junit").iterfind("testcase/failure")
    assert " leaf3:to-gpu5" in failure.text


@pytest.mark.parametrize("key", FAMILIES)
def test_first_packet_between_any_hosts_arrives(fabric, key):
    hosts = [host["name"] for host in fabric["hosts"]]
    lost = [(a, b) for a in hosts for b in hosts if not Flow(fabric, a, b, key=key).transit_time()]
    assert lost == []


@pytest.mark.parametrize("key", FAMILIES)
def test_traces_name_the_ports_that_a_flow_comes_in_by(fabric, key):
    flows = [Flow(fabric, "gpu1", "gpu3", port, key) for port in PORTS]
    form = "10.{}.{}.{}" if key == "ip" else "fd67:6c00:{}:{}::{}"
    assert {(flow.hop(1), flow.hop(2), flow.hop(3)) for flow in flows} == {
        (form.format(1, 1, 1), form.format(1, spine, 1), form.format(2, spine, 2))
        for spine in (101, 102)
    }


def test_fault_hits_exactly_the_flows_traced_through_it(fabric):
    flows = [
        Flow(fabric, *hosts, port, key)
        for hosts in (("gpu1", "gpu3"), ("gpu3", "gpu1")) for port in PORTS[:16] for key in FAMILIES
    ]
    doomed = [flow.path()[:2] == ("leaf1", "spine2") for flow in flows]
    assert any(doomed)
    with fault("leaf1 spine2", "loss 100%"):
        assert [flow.transit_time(patience=GLANCE if is_doomed else PATIENCE) is None
                for flow, is_doomed in zip(flows, doomed)] == doomed
    assert all(flow.transit_time() for flow in flows)


def test_host_reaches_itself_without_its_cable(fabric):
    with fault("gpu1/nic0 leaf1", "loss 100%"):
        for key in FAMILIES:
            assert Flow(fabric, "gpu1", "gpu1", key=key).transit_time()
            assert not Flow(fabric, "gpu1", "gpu2", key=key).transit_time(patience=GLANCE)
            assert Flow(fabric, "gpu2", "gpu1", key=key).transit_time()


def test_rate_delays_by_size_and_the_next_fault_replaces_it(fabric):
    flow = Flow(fabric, "gpu1", "gpu2")

    def fastest(size):
        """A stall can only lengthen a time, which begins before the packet is sent."""
        return min(flow.transit_time(size) for _ in range(8))

    with fault("leaf1 gpu2", "rate 80kbit"):  # 0.1 ms a byte
        assert fastest(1) < 0.05 and fastest(1000) > 0.1
        run_testbed("fault leaf1 gpu2 delay 20ms")
        assert 0.02 < fastest(1) and fastest(1000) < 0.1
    assert "netem" not in shell("tc -netns gl-leaf1 qdisc")
    run_testbed("fault leaf1 gpu2 clear")  # again


def test_a_fault_can_spare_small_packets(fabric):
    flow = Flow(fabric, "gpu1", "gpu2")
    with fault("leaf1 gpu2", "large loss 100%"):
        assert flow.transit_time(400) and not flow.transit_time(600, patience=GLANCE)
        run_testbed("fault leaf1 gpu2 delay 1ms")
        assert flow.transit_time(600)
    assert "prio" not in shell("tc -netns gl-leaf1 qdisc")


@pytest.mark.parametrize("arguments, complaint", [
    ("fault leaf1 leaf2 loss 1%", "no cable joins leaf1 to leaf2"),
    ("fault leaf1 spine1 large", "one of delay, loss"),
    ("fault gpu7 leaf1 clear", "has no 'gpu7'"),
    ("traffic bw --to leaf1", "between hosts"),
    ("traffic bw -R", "both ends on one device"),
])
def test_what_the_fabric_cannot_do_is_refused(arguments, complaint):
    assert complaint in run_testbed(arguments, status=2).stderr


@pytest.mark.parametrize("setup", ["", "-z"])
def test_traffic_runs_between_the_chosen_hosts(setup):
    def packets_received():
        links = json.loads(shell("ip -json -stats link"))
        return {link["ifname"]: link["stats64"]["rx"]["packets"] for link in links}

    before = packets_received()
    report = run_testbed(f"traffic bw --from gpu5 --to=gpu2 --size=1024 --iters=200 {setup}").stdout
    assert ["1024", "200"] in [line.split()[:2] for line in report.splitlines()]
    received = {name: count - before[name] for name, count in packets_received().items()}
    assert received["veth-gpu2"] >= 200 and received["veth-gpu5"] > 0
    assert received["veth-gpu6"] < 20


def test_mirror_copies_a_packet_from_both_of_its_hosts_cables(fabric):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as mirror:
        mirror.bind(("m1", 0x0800))
        mirror.settimeout(PATIENCE)
        assert Flow(fabric, "gpu2", "gpu5").transit_time(size=77)
        frames = iter(lambda: mirror.recv(128), None)
        ttls = (frame[22] for frame in frames if len(frame) == 14 + 20 + 8 + 77)
        assert [next(ttls), next(ttls)] == [64, 61]  # before and after three switches
