"""Real Soft-RoCE traffic: XDP on the testbed's mirror port, and the kernel's drops."""

import collections
import json
from pathlib import Path

import pytest

from testbed.fabric import PROGRAM, TESTBED
from testbed.services import until
from tests.support.programs import finish, report, run, started

pytestmark = pytest.mark.vm

MIRROR = [PROGRAM, "flows", "--interface", "m1", "--json"]
# With a timeout of 4 s in place of 67 ms, a stalled machine resends nothing.
WRITES = "traffic bw --size=4096 --iters=200 --tx-depth=4 --qp=2 --qp-timeout=20"


def run_testbed(arguments, status=0):
    return run(TESTBED, *arguments.split(), status=status)


@pytest.fixture(scope="module", autouse=True)
def pair():
    run_testbed("down")
    run_testbed("up --mirror")
    # A veth delivers on the sending CPU, so one that stalls lets the other's packets overtake its
    # own, and the responder sends a NAK. One queue keeps them in order, as a cable does.
    for interface in "veth-a", "veth-b", "m1":
        for queue in Path("/sys/class/net", interface, "queues").glob("rx-*"):
            (queue / "rps_cpus").write_text("1")
    yield
    run_testbed("down")


@pytest.fixture(scope="module")
def healthy_run(tmp_path_factory):
    """What XDP, tcpdump and the drop tracer made of the same writes."""
    capture = tmp_path_factory.mktemp("wire") / "m1.pcap"
    with (started(*MIRROR, ready="watching") as xdp,
          started(PROGRAM, "drops", "--json", ready="watching") as drops,
          started("tcpdump", "-i", "m1", "-s", "128", "-B", "16384", "-Z", "root", "-w", capture,
                  "--immediate-mode", "-U", "udp port 4791", ready="listening") as tcpdump):
        run_testbed(WRITES)
        flows, dropped = json.loads(finish(xdp))["flows"], json.loads(finish(drops))
        # tcpdump discards what it has not yet read when it is stopped.
        seen = sum(flow["packets"] for flow in flows)
        until(lambda: report("flows", capture)["roce_v2_packets"] >= seen)
        finish(tcpdump)
    return flows, capture, dropped


def test_xdp_counts_what_tshark_counts(healthy_run):
    flows, capture, _ = healthy_run
    fields = ["ip.src", "ip.dst", "infiniband.bth.destqp", "frame.len"]
    lines = run("tshark", "-n", "-r", capture, "-Tfields", *(f"-e{f}" for f in fields)).stdout
    lengths = collections.defaultdict(list)
    for src, dst, qp, length in map(str.split, lines.splitlines()):
        lengths[src, dst, int(qp, 16)].append(int(length))
    assert sum(map(len, lengths.values())) >= 2 * 200 * 5
    assert {(f["src"], f["dst"], f["dest_qp"]): (f["packets"], f["bytes"]) for f in flows} == {
        key: (len(frames), sum(frames)) for key, frames in lengths.items()}
    assert not any(flow["lost"] or flow["capture_loss"] for flow in flows)


def test_delivered_packets_are_not_drops(healthy_run):
    *_, dropped = healthy_run
    assert dropped["consumed"] > 0
    assert [drop for drop in dropped["drops"] if drop.get("interfaces") != ["m1"]] == []


@pytest.mark.kernel("6.12")
def test_a_live_mirror_shows_an_injected_delay(healthy_run):
    def round_trips(flows):
        return [flow["rtt_us"] for flow in flows if "rtt_us" in flow]

    run_testbed("fault gpu2 gpu1 delay 100ms")
    with started(*MIRROR, "--mirror-only", ready="watching") as xdp:
        run_testbed(WRITES.replace("200", "40"))
        delayed = round_trips(json.loads(finish(xdp))["flows"])
    run_testbed("fault gpu2 gpu1 clear")
    healthy = round_trips(healthy_run[0])
    print("round trips:", healthy, delayed)
    assert len(healthy) == len(delayed) == 2
    # A busy machine lengthens most round trips, so the fastest one is held to the upper bounds.
    # A request that XDP stamps late shortens one, so the median is held to the lower bound.
    assert all(it["min"] < 50_000 for it in healthy)
    assert all(it["median"] > 90_000 and it["min"] < 150_000 for it in delayed)


def test_a_firewall_drop_is_named_by_drops_and_by_verify():
    rule = "INPUT -i veth-b -j DROP".split()
    run("iptables", "-I", *rule)
    try:
        with started(PROGRAM, "drops", "--json", ready="watching") as drops:
            message = run_testbed("verify", status=1).stderr
            rows = json.loads(finish(drops))["drops"]
    finally:
        run("iptables", "-D", *rule)
    print(message, rows)
    [drop] = [row for row in rows if row.get("interfaces") != ["m1"]]
    assert (drop["reason"], drop["interfaces"]) == ("NETFILTER_DROP", ["veth-b"])
    assert drop["function"] in ("nf_hook_slow", "nft_do_chain") and drop["packets"] > 0
    assert "NETFILTER_DROP" in message
