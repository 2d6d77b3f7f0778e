"""graylink counters on the Soft-RoCE fabric, with nothing but counters for evidence."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from testbed import fabric as harness
from testbed.fabric import PROGRAM, TESTBED, Fault
from testbed.services import until
from tests.support.programs import diagnose, report, shell

pytestmark = [pytest.mark.vm, pytest.mark.kernel("6.12")]

# gpu3 sends to two hosts and hears from two, and each of those has another partner.
PAIRS = [(1, 3), (5, 3), (3, 2), (3, 6), (1, 6), (5, 2)]


@pytest.fixture(scope="module")
def fabric():
    with harness.running_fabric() as running:
        yield running


def write_between(pairs):
    """ib_write_bw waits for ever once its connection breaks, so what is late is ended."""
    runs = [subprocess.Popen([TESTBED, "traffic", "bw", "--from", f"gpu{a}", "--to", f"gpu{b}",
                              "--size=8192", "--qp=2", "--iters=100", "--tx-depth=8", "--noPeak"],
                             stdout=subprocess.DEVNULL, process_group=0) for a, b in pairs]
    deadline = time.monotonic() + 45
    while time.monotonic() < deadline and any(run.poll() is None for run in runs):
        time.sleep(0.2)
    for run in runs:
        with suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGKILL)
        run.wait()


def record(path, action):
    """Records every device's counters while `action` runs. NICs are told apart by address."""
    recorder = subprocess.Popen([PROGRAM, "counters", "--record", path], stdout=subprocess.DEVNULL)
    try:
        until(lambda: path.exists() and path.stat().st_size)
        action()
    finally:
        recorder.send_signal(signal.SIGTERM)
        assert recorder.wait(30) == 0
    return [json.loads(line) for line in path.read_text().splitlines()]


def verdict_under(fabric, faults, path):
    with fabric.impaired(faults):
        records = record(path, lambda: write_between(PAIRS))
    assert {line["kind"] for line in records} == {"recording", "nic", "settings", "counters"}
    assert sum(line.get("counts", {}).get("rx_packets", 0) for line in records) > 5000
    return diagnose("--topology", fabric.topology_file, path)


def test_a_clean_run_blames_nothing(fabric, tmp_path):
    assert verdict_under(fabric, [], tmp_path / "run.jsonl")["findings"] == []


@pytest.mark.parametrize("link", [("leaf2", "gpu3/nic0"), ("gpu3/nic0", "leaf2")], ids="-".join)
def test_loss_is_pinned_on_one_direction_of_a_hosts_cable(fabric, tmp_path, link):
    verdict = verdict_under(fabric, [Fault(link, "loss", "5%")], tmp_path / "run.jsonl")
    assert [(f.get("from"), f.get("to"), f["symptom"]) for f in verdict["findings"]] == [
        (*link, "loss")]


def test_values_equal_those_of_rdma_statistic(fabric, tmp_path):
    with fabric.impaired([Fault(("leaf1", "gpu2/nic0"), "loss", "5%")]):
        write_between([(1, 2)])
    expected = {row.pop("ifname"): row for row in json.loads(shell("rdma -j statistic"))}
    saved = tmp_path / "saved.txt"
    saved.write_text(shell("rdma statistic"))
    assert expected["rxe2"]["out_of_seq_request"] > 0 and expected["rxe1"]["sent_pkts"] > 1000

    for inputs in [], [saved]:
        ports = report("counters", *inputs)["ports"]
        assert [port["device"] for port in ports] == sorted(expected)
        for port in ports:
            counters = {name: value for name, value in expected[port["device"]].items()
                        if name not in ("ifindex", "port")}
            assert port["counters"].items() >= counters.items()
            assert port["meanings"]["gaps_seen"] == counters["out_of_seq_request"]


def test_the_interface_is_found_and_its_statistics_equal_ethtools(fabric):
    [port] = report("counters", "--device", "rxe3")["ports"]
    lines = shell("ethtool -S veth-gpu3").splitlines()[1:]
    expected = {name.strip(): int(value) for name, value in (line.split(":") for line in lines)}
    assert (port["interface"], port["ip"], port["up"]) == ("veth-gpu3", "10.2.3.2", True)
    assert expected["peer_ifindex"] > 0 and port["counters"].items() >= expected.items()
    assert all(source["ok"] for source in port["sources"])


def test_a_flap_counts_once_and_a_device_may_come_and_go(fabric, tmp_path):
    path = tmp_path / "run.jsonl"

    def readings(device):
        lines = map(json.loads, path.read_text().split("\n")[:-1])
        return [line for line in lines if line.get("nic", "").endswith(f"/{device}")]

    def wait_for_two_readings(device):
        """The second is of a sweep that began after now."""
        enough = len(readings(device)) + 2
        until(lambda: len(readings(device)) >= enough, pause=0.2)

    def disturb():
        until(lambda: readings("rxe1"))
        shell("""ip link add cnt0 up type veth peer name cnt1; ip link set cnt1 up
                 rdma link add spare type rxe netdev cnt0""")
        until(lambda: readings("spare"))
        shell("ip link set cnt1 down; ip link set cnt1 up")
        wait_for_two_readings("spare")
        shell("rdma link del spare; ip link del cnt0")
        wait_for_two_readings("rxe1")

    record(path, disturb)
    spare, lasting = readings("spare"), readings("rxe1")
    assert sum(line.get("counts", {}).get("link_downs", 0) for line in spare) == 1
    assert lasting[0]["t"] < spare[0]["t"] and spare[-1]["t"] < lasting[-1]["t"]
