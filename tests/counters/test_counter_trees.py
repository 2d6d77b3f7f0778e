"""graylink counters on copies of sysfs."""

import json
import os
import signal
import subprocess

import pytest
from counters_support import ports, write_files

from testbed.fabric import PROGRAM
from tests.support.programs import diagnose, graylink
from tests.support.public_data import DATA

IB_TRAFFIC = ["port_rcv_data", "port_rcv_packets", "port_xmit_data", "port_xmit_packets"]
OVERRUN = "excessive_buffer_overrun_errors"
SATURATED = {  # on each tree's first port
    "gpud-h100-mlx5": [OVERRUN],
    "hwloc-qib": IB_TRAFFIC,
    "node-exporter-i40iw": [],
    "node-exporter-mlx4": ["port_xmit_wait"],
    "pasted-efa": [],
    "pasted-mlx5-saturated": [OVERRUN, "link_downed", "port_xmit_discards", "port_xmit_wait"],
    "procfs-hfi1": [],
    "procfs-mlx4": [],
    "procfs-mlx5": [],
}


def tree(folder, devices):
    for device, files in devices.items():
        write_files(folder / "class/infiniband" / device / "ports/1", files)
    return "--path.sysfs", folder


@pytest.mark.public_data
@pytest.mark.parametrize("name", SATURATED)
def test_every_file_of_a_public_tree_is_read(name):
    root = DATA / "counters/sysfs" / name
    found = ports("--path.sysfs", root)
    folders = sorted(root.glob("class/infiniband/*/ports/*"))
    assert [(port["device"], port["port"]) for port in found] == [
        (folder.parents[1].name, int(folder.name)) for folder in folders]
    assert sorted(found[0]["saturated"]) == SATURATED[name]
    for port, folder in zip(found, folders):
        texts = {file.name: file.read_text().strip() for file in folder.glob("*counters*/*")
                 if file.name != "lifespan"}
        counters = {key: int(text) for key, text in texts.items() if text.isdigit()}
        assert port["counters"] == counters
        assert sorted(port["unavailable"]) == sorted(texts.keys() - counters.keys())
        rates = [float(file.read_text().split()[0]) for file in folder.glob("rate")]
        assert [port.get("rate_gbps")] == (rates or [None])
        words = counters.get("port_xmit_data", 2**32 - 1)
        sent = counters.get("tx_bytes") if words == 2**32 - 1 else 4 * words
        assert port.get("tx_bytes") == sent


@pytest.mark.public_data
def test_old_totals_and_a_slower_bond_in_a_public_tree_are_no_fault():
    root = DATA / "counters/sysfs/gpud-h100-mlx5"
    recording = graylink("counters", "--path.sysfs", root, "--record", "-", "--duration", "200ms")
    assert diagnose("-", stdin=recording.stdout)["findings"] == []


def test_old_totals_are_no_fault(tmp_path):
    flags = tree(tmp_path, {"mlx5_0": {
        "state": "4: ACTIVE", "counters/port_rcv_packets": 10**6, "counters/symbol_error": 65_535,
        "counters/link_downed": 40, "hw_counters/packet_seq_err": 90_000}})
    recording = graylink("counters", *flags, "--record", "-", "--duration", "200ms").stdout
    assert '"counters"' in recording and diagnose("-", stdin=recording)["findings"] == []


def test_each_port_is_reported_with_what_it_has(tmp_path):
    flags = tree(tmp_path, {
        "i40iw0": {"counters/symbol_error": "N/A (no PMA)", "counters/link_downed": 2},
        "ibs22f0": {"hw_counters/out_of_sequence": 3, "hw_counters/lifespan": 10,
                    "rate": "2.5 Gb/sec (1X SDR)"},
        "irdma0": {"hw_counters/Nak Sequence Error": 4, "rate": "0 GB/sec"},
        "nothing0": {"state": "1: DOWN"},
        "roce0": {"counters/port_rcv_data/not_a_file": 1, "hw_counters/rx_bytes": 1000},
        "stuck0": {"counters/port_xmit_data": 2**32 - 1, "counters_ext/port_xmit_data_64": 2**40}})
    os.mkfifo(tmp_path / "class/infiniband/stuck0/ports/1/counters/never_answers")
    no_pma, renamed, irdma, nothing, roce, stuck = ports(*flags)
    assert (no_pma["counters"], no_pma["unavailable"]) == ({"link_downed": 2}, ["symbol_error"])
    assert (renamed["counters"], renamed["meanings"]) == ({"out_of_sequence": 3}, {"gaps_seen": 3})
    assert (renamed["rate_gbps"], irdma["rate_gbps"]) == (2.5, 0)
    assert irdma["meanings"] == {"naks_received": 4}
    assert (nothing["up"], nothing["counters"]) == (False, {}) and "tx_bytes" not in nothing
    assert (roce["rx_bytes"], roce["unavailable"]) == (1000, ["port_rcv_data"])
    assert (stuck["tx_bytes"], stuck["unavailable"]) == (2**42, ["never_answers"])


def test_a_host_with_no_infiniband_class_gives_no_ports_and_one_notice(tmp_path):
    result = graylink("counters", "--path.sysfs", tmp_path, "--json", "--watch", "--interval",
                      "20ms", "--duration", "200ms")
    assert {tuple(json.loads(line)["ports"]) for line in result.stdout.splitlines()} == {()}
    assert len(result.stderr.splitlines()) == 1 and "no RDMA device" in result.stderr


def test_anomalies_come_first(tmp_path):
    healthy = {"state": "4: ACTIVE", "rate": "400 Gb/sec (4X NDR)", "counters/port_rcv_data": 250,
               "../../hca_type": "MT4129", "../../device/max_link_speed": "32.0 GT/s PCIe",
               "../../device/max_link_width": 16, "../../device/current_link_width": 16,
               "../../device/current_link_speed": "32.0 GT/s PCIe"}
    flags = tree(tmp_path, {
        "mlx5_0": healthy,
        "mlx5_1": healthy | {"rate": "200 Gb/sec (2X NDR)", "counters/link_downed": 255},
        "mlx5_2": healthy | {"../../device/current_link_width": 8},
        "mlx5_3\x1b[2J": healthy | {"state": "1: DOWN", "rate": "10 Gb/sec (4X SDR)"}})
    assert graylink("counters", *flags).stdout == """\
Worth a look
  mlx5_1          runs at 200 Gb/s, and others of its model at 400
  mlx5_1          saturated until `perfquery -R` clears it: link_downed
  mlx5_2          PCIe runs at 32 GT/s x8 of the card's 32 GT/s x16
  mlx5_3\\x1b[2J   the port is not active

Ports
  Port            State   Rate       PCIe          Received
  mlx5_1          up      200 Gb/s   32 GT/s x16   1 kB
  mlx5_2          up      400 Gb/s   32 GT/s x8    1 kB
  mlx5_3\\x1b[2J   down               32 GT/s x16   1 kB
  mlx5_0          up      400 Gb/s   32 GT/s x16   1 kB

Errors and congestion since the driver started, which may be long past
  Port     Counter       Meaning      Total
  mlx5_1   link_downed   link_downs   255 (saturated)
"""


def test_watching_shows_and_records_what_rose_until_a_signal(tmp_path):
    before = {"counters/port_rcv_data": 5000, "counters/symbol_error": 70, "hw_counters/novel": 1}
    flags = tree(tmp_path, {"mlx5_0": before, "mlx5_1": before})
    recording = tmp_path / "run.jsonl"
    with subprocess.Popen([PROGRAM, "counters", *flags, "--watch", "--json", "--interval", "100ms",
                           "--record", recording, "--name", "gpu1", "--device", "mlx5_1:1"],
                          stdout=subprocess.PIPE) as watcher:
        try:
            watcher.stdout.readline()
            for name, value in zip(before, (6000, 73, 10)):
                write_files(tmp_path, {"new": value})
                (tmp_path / "new").rename(tmp_path / "class/infiniband/mlx5_1/ports/1" / name)
            anomalies = []
            for _, line in zip(range(100), watcher.stdout):
                [port] = json.loads(line)["ports"]
                anomalies += port["anomalies"]
                if list(port["counters"].values()) == [6000, 73, 10]:
                    break
        finally:
            watcher.send_signal(signal.SIGINT)
            watcher.communicate()
    assert watcher.returncode == 0 and "symbol_errors rose by 3" in anomalies

    header, nic, *records = map(json.loads, recording.read_text().splitlines())
    assert header["kind"] == "recording"
    assert nic == {"kind": "nic", "name": "gpu1/mlx5_1", "host": "gpu1", "device": "mlx5_1"}
    assert [sum(record.get(part, {}).get(name, 0) for record in records)
            for part, name in [("counts", "rx_bytes"), ("counts", "symbol_errors"),
                               ("others", "novel")]] == [4000, 3, 9]


@pytest.mark.parametrize("flags, message", [
    (["--device", "mlx5_9"], 'there is no port "mlx5_9"'),
    (["--path.sysfs", "/nonexistent"], "cannot read /nonexistent"),
    (["--record", "-", "--json"], "takes standard output"),
    (["--interval", "1s"], "--interval needs"),
    (["--watch", "-"], "saved dumps do not change"),
])
def test_bad_usage_is_explained(flags, message):
    assert message in graylink("counters", *flags, status=2).stderr
