"""graylink counters and diagnose on the saved output of ethtool and rdma."""

import gzip
import json
import re

import pytest
from counters_support import ports, write_files

from tests.support.programs import diagnose, graylink
from tests.support.public_data import DATA

DUMPS = DATA / "counters/dumps"

TICKET = """\
Ticket: 48213
Since Tuesday, gpu3 is slow. I ran ethtool on it twice:

root@gpu3:~# rdma link
link mlx5_0/1 state ACTIVE physical_state LINK_UP netdev eth2
root@gpu3:~# date; ethtool -S eth2; rdma statistic
Tue Mar  3 10:00:00 UTC 2026
NIC statistics:
     rx_packets_phy: 1000000
     rx_crc_errors_phy: 40
     rx_prio3_pause: 7
link mlx5_0/1 out_of_sequence 5 packet_seq_err 0 duplicate_request
 9
That was all until about 10
root@gpu3:~# date; ethtool -S eth2; rdma statistic
Tue Mar  3 10:01:00 UTC 2026
NIC statistics:
     rx_packets_phy: 3000000
     rx_crc_errors_phy: 9040
     rx_prio3_pause: 7
link mlx5_0/1 out_of_sequence 8005 packet_seq_err 0 duplicate_request 9
[root@gpu3 ~]# sudo ethtool -m eth2 | grep -i power
\tReceiver signal average optical power     : 0.0200 mW / -16.99 dBm
\tLaser rx power low warning threshold      : 0.0468 mW / -13.30 dBm
[root@gpu3 ~]# ethtool -I --show-fec eth3
FEC parameters for eth3:
Active FEC encoding: RS
Statistics:
  corrected_blocks: 12
[root@gpu3 ~]#
"""

TOPOLOGY = {"hosts": [{"name": f"gpu{n}", "nics": [{"name": f"gpu{n}/nic0"}]} for n in (3, 31)],
            "switches": [{"name": "leaf1"}],
            "links": [{"a": f"gpu{n}/nic0", "b": "leaf1"} for n in (3, 31)]}


def pasted(text, *flags):
    return ports("-", *flags, stdin=text.encode())


def statistics(packets, errors):
    return f"NIC statistics:\n  rx_packets_phy: {packets}\n  rx_crc_errors_phy: {errors}"


def blamed(folder, *files):
    write_files(folder, {"fabric.json": json.dumps(TOPOLOGY)})
    verdict = diagnose("--topology", folder / "fabric.json", *(folder / name for name in files))
    return [(f.get("from"), f.get("to"), f["cause"]) for f in verdict["findings"]]


@pytest.mark.public_data
@pytest.mark.parametrize("name, meanings", [
    ("bnxt_en", {"rx_discards": 49337, "crc_errors": 0}),
    ("i40e", {"crc_errors": 0}),
    ("ice", {"crc_errors": 0}),
    ("ionic", {"crc_errors": 0}),
    ("mlx5-cx4", {"tx_bytes": 2662454044895, "rx_packets": 845715962}),
    ("mlx5-sending-pause-excerpt", {"pauses_sent": 1266552, "pause_sent_us": 555665182}),
    ("vmxnet3", {}),
])
def test_every_line_of_a_public_ethtool_dump_is_read(name, meanings):
    path = DUMPS / f"ethtool-S-{name}.txt"
    [port] = ports(path)
    assert [(re.sub(r"#\d+$", "", key), value) for key, value in port["counters"].items()] == [
        (key, int(value)) for key, value in re.findall(r"^\s*(.+): (\d+)$", path.read_text(), re.M)]
    assert port["meanings"].items() >= meanings.items() and port["anomalies"] == []


@pytest.mark.public_data
@pytest.mark.parametrize("name", ["efa-pretty.txt", "mlx5-bond.txt", "mlx5-roce.txt", "rxe.txt",
                                  "ionic.json", "ionic-mlx5.json"])
def test_every_value_of_a_public_rdma_dump_is_read(name):
    path = DUMPS / f"rdma-statistic-{name}"
    if name.endswith("json"):
        rows = json.loads(path.read_text())
        expected = [(row.pop("ifname"), row.pop("port"), row) for row in rows]
    else:
        _, link, *words = path.read_text().split()
        expected = [(link[:-2], 1, dict(zip(words[::2], map(int, words[1::2]))))]
    assert [(port["device"], port["port"], port["counters"]) for port in ports(path)] == expected


@pytest.mark.public_data
@pytest.mark.parametrize("name, light, anomalies", [
    ("qsfp28-healthy", {"dbm": -0.01, "low_dbm": -12, "high_dbm": 2.5}, []),
    ("qsfp28-laser-off", {"dbm": -40, "low_dbm": -12, "high_dbm": 2.5},
     ["receives no light", "sends no light"]),
    ("qsfp28-low-power-excerpt", {"dbm": -40}, ["receives no light", "sends no light"]),
    ("sfp-copper", None, []),
    ("sfp-healthy", {"dbm": -23.57, "low_dbm": -29.21, "high_dbm": -8}, []),
    ("sfp28-no-light", {"dbm": -40, "low_dbm": -13.3, "high_dbm": 2}, ["receives no light"]),
])
def test_a_public_module_is_held_to_its_own_limits(name, light, anomalies):
    [port] = ports(DUMPS / f"ethtool-m-{name}.txt")
    assert (port.get("rx_light"), port["anomalies"], port["counters"]) == (light, anomalies, {})


@pytest.mark.public_data
def test_public_fec_and_link_dumps():
    histogram, ice, lanes = ports(*sorted(DUMPS.glob("ethtool-fec-*")))
    assert (histogram["device"], histogram["counters"]) == ("eni8np1", {
        "corrected_blocks": 123, "uncorrectable_blocks": 4, "fec_symbol_err_0": 445,
        "fec_symbol_err_1_to_3": 12, "fec_symbol_err_4_to_7": 2})
    assert ice["fec"] == "RS"
    assert ice["meanings"] == {"fec_corrected_blocks": 0, "fec_uncorrected": 0}
    assert lanes["meanings"] == {"fec_corrected_blocks": 256, "fec_uncorrected": 145}
    assert lanes["counters"]["uncorrectable_blocks_lane_1"] == 17

    linked = ports(DUMPS / "rdma-link-ionic.txt", DUMPS / "rdma-statistic-ionic.json")
    assert [(port["device"], port["interface"], port["up"]) for port in linked[:3]] == [
        ("rocep68s0", "enp68s0", True), ("rocep132s0", "enp132s0", True),
        ("ionic_1", "enp132s0v0", True)]
    assert linked[1]["meanings"]["naks_received"] == 0


@pytest.mark.public_data
def test_unrelated_public_dumps_are_not_compared_and_old_totals_blame_nothing():
    files = [*DUMPS.glob("*.txt"), *DUMPS.glob("*.json")]
    compared = [port["name"] for port in ports(*files) if "increments" in port]
    assert compared == ["mlx5_2"]  # two files name it
    counted = [file for file in files if not file.name.startswith("ethtool-m")]
    assert diagnose(*counted)["findings"] == []


def test_statistics_of_queues_are_kept_apart_from_the_ports():
    [port] = pasted("""\
NIC statistics:
     [0]: rx_discards: 5
     [1]: rx_discards: 6
     rx_fcs_err_frames: 2
     Tx Queue#: 0
       ring full: 3
     Tx Queue#: 1
       ring full: 4
""")
    assert [(re.sub(r"#\d+$", "", name), value) for name, value in port["counters"].items()] == [
        ("[0]: rx_discards", 5), ("[1]: rx_discards", 6), ("rx_fcs_err_frames", 2),
        ("Tx Queue#", 0), ("ring full", 3), ("Tx Queue#", 1), ("ring full", 4)]
    assert port["meanings"] == {"crc_errors": 2}


QSFP = """\
Identifier                                : 0x11 (QSFP28)
Transmit avg optical power (Channel 1)    : {sent}
Transmit avg optical power (Channel 2)    : {sent}
Rcvr signal avg optical power(Channel 1)  : 0.4467 mW / -3.50 dBm
Rcvr signal avg optical power(Channel 2)  : {received}
Laser rx power high warning threshold     : 1.9953 mW / 3.00 dBm
Laser rx power low warning threshold      : 0.1000 mW / -10.00 dBm
"""
SFP = """\
\tIdentifier                                : 0x03 (SFP)
\tLaser output power                        : {sent}
\tReceiver signal average optical power     : {received}
\tLaser rx power low alarm threshold        : 0.0501 mW / -13.00 dBm
\tLaser rx power high warning threshold     : 1.9953 mW / 3.00 dBm
\tLaser rx power low warning threshold      : 0.1000 mW / -10.00 dBm
"""
BRIGHT, DARK = "0.5012 mW / -3.00 dBm", "0.0001 mW / -40.00 dBm"


@pytest.mark.parametrize("module", [QSFP, SFP], ids=["QSFP", "SFP"])
@pytest.mark.parametrize("sent, received, dbm, anomalies", [
    (BRIGHT, BRIGHT, -3, []), (BRIGHT, DARK, -40, ["receives no light"]),
    (DARK, BRIGHT, -3, ["sends no light"])], ids=["healthy", "dark", "laser off"])
def test_a_modules_worst_lane_is_held_to_its_limits(module, sent, received, dbm, anomalies):
    [port] = pasted(module.format(sent=sent, received=received))
    assert port["rx_light"] == {"dbm": dbm, "low_dbm": -10, "high_dbm": 3}
    assert (port["anomalies"], port["counters"]) == (anomalies, {})


def test_a_copper_module_has_no_light():
    [port] = pasted("\tIdentifier     : 0x03 (SFP)\n\tConnector      : 0x21 (Copper pigtail)\n")
    assert "rx_light" not in port and port["anomalies"] == []


def test_fec_counts_by_lane_and_by_symbol_errors():
    [port] = pasted("""\
FEC parameters for eth4:
Active FEC encoding: RS
Statistics:
  corrected_blocks: 70
    Lane 0: 60
    Lane 1: 10
  uncorrectable_blocks: 3
    Lane 0: 1
    Lane 1: 2
  fec_symbol_err_0: 900 [ per_lane:  500, 400 ]
  fec_symbol_err_1_to_3: 8
""")
    assert (port["device"], port["fec"]) == ("eth4", "RS")
    assert port["meanings"] == {"fec_corrected_blocks": 70, "fec_uncorrected": 3}
    assert port["counters"].items() >= {"uncorrectable_blocks_lane_1": 2, "fec_symbol_err_0": 900,
                                        "fec_symbol_err_1_to_3": 8}.items()


def test_rdma_link_gives_the_interface_of_a_port_in_a_json_dump(tmp_path):
    write_files(tmp_path, {
        "link": "link ionic_0/1 state DOWN physical_state DISABLED netdev eth5",
        "statistic": json.dumps([{"ifname": "ionic_0", "port": 1, "req_rx_pkt_seq_err": 6}])})
    [port] = ports(tmp_path / "link", tmp_path / "statistic")
    assert (port["interface"], port["up"]) == ("eth5", False)
    assert port["meanings"] == {"naks_received": 6}


def test_a_ticket_is_sorted_by_port_and_compared():
    assert graylink("counters", "-", stdin=TICKET.encode()).stdout == """\
Worth a look
  gpu3/mlx5_0   crc_errors rose by 9,000
  gpu3/mlx5_0   receives -16.99 dBm, below its module's limit of -13.30
  gpu3/mlx5_0   gaps_seen rose by 8,000

Ports
  Port          Interface   State   FEC   Light in     Received
  gpu3/mlx5_0   eth2        up            -16.99 dBm   33.3 kpkt/s
  gpu3/eth3                         RS

Counters that moved
  Port          Counter             Meaning                Total   Rise     A second
  gpu3/mlx5_0   out_of_sequence     gaps_seen              8,005   +8,000   133
  gpu3/mlx5_0   rx_crc_errors_phy   crc_errors             9,040   +9,000   150
  gpu3/eth3     corrected_blocks    fec_corrected_blocks   12
"""
    port, _ = pasted(TICKET)
    assert port["increments"] == {
        "out_of_sequence": 8000, "packet_seq_err": 0, "duplicate_request": 0,
        "rx_packets_phy": 2000000, "rx_crc_errors_phy": 9000, "rx_prio3_pause": 0}
    assert (port["interval_s"], port["by_priority"]) == (60, {"3": {"pauses_received": 7}})


@pytest.mark.parametrize("save", [
    lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    lambda text: text.replace("\n", "\r").encode("utf-16"),
    lambda text: gzip.compress(text.replace("\n", "\n\n").encode()),
    lambda text: re.sub("(?m)^", "> ", text).replace("  ", "\xa0 ").encode(),
    lambda text: f"```\n{text}```".replace("crc", "\x1b[01;31m\x1b[Kcrc\x1b[m\x1b[K").encode(),
    lambda text: text.replace("NIC statistics:\n", "").replace("FEC param", "fec param").encode(),
], ids=["windows", "utf-16", "gzip", "mail", "coloured", "no titles"])
def test_a_ticket_saved_another_way_reads_alike(save):
    assert ports("-", stdin=save(TICKET)) == pasted(TICKET)


def test_other_ways_to_print_counters():
    hosts = pasted("gpu1: NIC statistics:\ngpu2: NIC statistics:\ngpu2:      [0]: rx_errors: 2\n"
                   "gpu1:      [0]: rx_errors: 1\ngpu2: link irdma0/2 cnpSent 3 RNR sent 4\n")
    assert sorted((port["host"], port["port"], port["counters"]) for port in hosts) == [
        ("gpu1", 1, {"[0]: rx_errors": 1}), ("gpu2", 1, {"[0]: rx_errors": 2}),
        ("gpu2", 2, {"cnpSent": 3, "RNR sent": 4})]

    folder = "/sys/class/infiniband/mlx5_0/ports/1"
    [port] = pasted(f"{folder}/rate:100 Gb/sec (4X EDR)\n{folder}/counters/link_downed:255\n"
                    f"{folder}/state:4: ACTIVE\n{folder}/hw_counters/lifespan:10\n"
                    "link mlx5_0/1 cntn 4 qp-type RC out_of_sequence 6\n    LQPN: <178,179>\n")
    assert (port["rate_gbps"], port["up"], port["saturated"]) == (100, True, ["link_downed"])
    assert port["qp_sets"] == [{"id": 4, "qpns": [178, 179], "counters": {"out_of_sequence": 6}}]
    assert port["counters"] == {"link_downed": 255}

    [port] = pasted("rx_crc_errors_phy: 1\nten minutes later\nrx_crc_errors_phy: 4",
                    "--interval=10m", "--device=eth7")
    assert (port["device"], port["counts"], port["interval_s"]) == ("eth7", {"crc_errors": 3}, 600)


def test_dumps_that_cannot_follow_each_other_are_not_compared(tmp_path):
    write_files(tmp_path, {"early": statistics(1000, 5), "late": statistics(9000, 90)})
    assert ports(tmp_path / "early", tmp_path / "late")[0]["counts"]["crc_errors"] == 85
    result = graylink("counters", "--json", tmp_path / "late", tmp_path / "early")
    assert "give the earlier first" in result.stderr and "increments" not in result.stdout

    write_files(tmp_path, {"early": "2026-03-03T10:00:00+01:00\n" + statistics(1000, 5),
                           "late": "2026-03-03T10:00:09+01:00\n" + statistics(9000, 90)})
    [port] = ports(tmp_path / "late", tmp_path / "early")
    assert (port["counts"]["crc_errors"], port["interval_s"]) == (85, 9)


def test_diagnose_blames_a_rise_and_never_a_total(tmp_path):
    write_files(tmp_path, {"gpu3-before.txt": statistics(10**6, 5000),
                           "gpu3-after.txt": statistics(10**7, 90000),
                           "gpu31.txt": statistics(10**8, 900000)})
    assert blamed(tmp_path, "gpu3-after.txt", "gpu31.txt") == []
    assert blamed(tmp_path, "gpu3-before.txt", "gpu31.txt", "gpu3-after.txt") == [
        ("leaf1", "gpu3/nic0", "corruption")]


def test_what_follows_a_cut_is_kept():
    ethernet, rdma = pasted("$ ethtool -S eth0\nNIC statistics:\n  ring full: 1\n  ...\n  tso: 2\n"
                            "link efa0/1\n  tx_pkts 3\n  <snip>\n  rx_pkts 4\n")
    assert ethernet["counters"] == {"ring full": 1, "tso": 2}
    assert rdma["counters"] == {"tx_pkts": 3, "rx_pkts": 4}
    [port] = pasted('[{"ifname": "a", "port": 1, "note": "b", "tx_pkts": "n/a", "rx_pkts": 5}]')
    assert (port["counters"], port["unavailable"]) == ({"rx_pkts": 5}, ["tx_pkts"])


def test_a_damaged_value_is_unavailable_and_its_line_is_named():
    result = graylink("counters", "--json", "-", stdin=statistics(7, "1,2x").encode())
    [port] = json.loads(result.stdout)["ports"]
    assert (port["counters"], port["unavailable"]) == ({"rx_packets_phy": 7}, ["rx_crc_errors_phy"])
    assert 'standard input:3: rx_crc_errors_phy is "1,2x"' in result.stderr


@pytest.mark.parametrize("text, message", [
    ("", "standard input: it holds no counters"),
    ("Ticket: 48213\nno stats available\n", "standard input: it holds no counters"),
    ('$ rdma -j statistic\n[{"ifname": "a",\n"port": 1,', "standard input:3: "),
    ('[{"ifname": "a", "port": 1, "rx_pkts": -1}]', "rx_pkts is -1"),
    ("NIC statistics:\n" + "x" * 300 + ": 1", "standard input:2: a dump may hold"),
    ("FEC parameters for a:\n" * 20000, "more than 16,384 dumps"),
], ids=["empty", "prose", "cut off", "negative", "long name", "too many"])
def test_bad_input_is_refused_by_place(text, message):
    assert message in graylink("counters", "-", stdin=text.encode(), status=2).stderr
