"""The state of hosts and switches, as their tools print it and as `graylink collect` saves it."""

import json

import pytest
from postmortem_support import blamed, bootstrap, place_of, save, timeout, verdict_on

from testbed.services import Service, until
from tests.support.programs import attempt, diagnose, graylink, report
from tests.support.public_data import DATA

MLXLINK = {
    "Operational Info": {"State": "Active", "Physical state": "LinkUp", "Speed": "200G"},
    "Troubleshooting Info": {"Status Opcode": "0", "Recommendation": "No issue was observed"},
    "Module Info": {"Temperature [C]": "48 [-5..75]",
                    "Rx Power Current [dBm]": "0.1,0.2,0.3,0.4 [-8..4]"},
    "Physical Counters and BER Info": {"Effective Physical Errors": "0",
                                       "Effective Physical BER": "15E-255",
                                       "Link Down Counter": "1"}}


def mlxlink(form, **changes):
    sections = {title: {key: changes.get(key, value) for key, value in fields.items()}
                for title, fields in MLXLINK.items()}
    text = "".join(f"\n{title}\n-----\n" + "".join(f"{key:32}: {value}\n"
                                                   for key, value in fields.items())
                   for title, fields in sections.items())
    return "[root@node2 ~]# mlxlink -d mlx5_4 -m -c\n" + (
        text if form == "text" else json.dumps({"result": {"output": sections}}, indent=form))


@pytest.mark.parametrize("form", ["text", 2, None])
@pytest.mark.parametrize("changes, cause", [
    ({}, None), ({"Recommendation": "Bad signal integrity"}, "corruption"),
    ({"Effective Physical Errors": "900", "Effective Physical BER": "3E-11"}, "corruption"),
    ({"Temperature [C]": "81 [-5..75]"}, "overheating"),
    ({"Rx Power Current [dBm]": "0.1,-11.5,0.3,0.4 [-8..4]"}, "corruption")])
def test_mlxlink(form, changes, cause):
    findings = verdict_on(mlxlink(form, **changes))["findings"]
    assert [(*place_of(it), it["cause"]) for it in findings] == [
        ("cable", "node2/mlx5_4", cause)] * bool(cause)


def ibstat(*states):
    return "".join(f"CA 'mlx5_{number}'\n\tCA type: MT4123\n\tPort 1:\n\t\tState: {state}\n"
                   "\t\tRate: 200\n\t\tLink layer: InfiniBand\n"
                   for number, state in enumerate(states))


def test_a_port_that_is_down_is_judged_beside_its_siblings(tmp_path):
    odd = ibstat("Active", "Down", "Active", "Active")
    assert blamed(verdict_on(odd)) == [("cable", "mlx5_1")]
    assert verdict_on(ibstat("Active", "Down", "Active", "Down"))["findings"] == []
    unused_on_all = {f"node{it}.txt": odd for it in (1, 2, 3)}
    assert diagnose(save(tmp_path, unused_on_all))["findings"] == []
    save(tmp_path, {"node3.txt": ibstat("Active", "Down", "Down", "Active")})
    assert blamed(diagnose(tmp_path)) == [("cable", "node3/mlx5_2")]


def test_an_optic_that_sends_and_receives_nothing():
    text = ("root@node2:~# ethtool -m eth5\nLaser output power : 0.9 mW / -0.46 dBm\n"
            "Receiver signal average optical power : 0.0000 mW / -inf dBm\n")
    [finding] = verdict_on(text)["findings"]
    assert (*place_of(finding), finding["cause"]) == ("cable", "node2/eth5", "no_light")


@pytest.mark.parametrize("form, place, count", [
    ("mlx5_7 hw counters\nrnr_nak_retry_err: 0\npacket_seq_err: {}\n", "mlx5_7", "naks_received"),
    ("counters/symbol_error:{}\ncounters/link_downed:0\n", "before", "symbol_errors"),
    ('node_infiniband_symbol_error_total{{device="mlx5_7",port="1"}} {}\n', "mlx5_7",
     "symbol_errors"),
    ('node_ethtool_received_crc_errors_phy{{device="eth2"}} {}\n', "eth2", "crc_errors"),
    ("admin@tor4:~$ show interfaces counters\n IFACE STATE RX_OK RX_BPS RX_ERR\n------ -----\n"
     " Ethernet8 U 9,000 1.50 KB/s {}\n", "tor4", "rx_errors"),
    ("cumulus@tor4:~$ nv show interface counters\nInterface  MTU   RX_OK  RX_ERR  RX_DRP  Flg\n"
     "swp9       9216  9000   0       {}      BMRU\n", "tor4", "rx_discards"),
    ("tor4#show interfaces counters errors\nPort   FCS  Align  Symbol  Rx\nEt3/1  {}  0  0  0\n",
     "tor4", "crc_errors"),
    ('Errors for 0x51 "tor4"\n GUID 0x51 port ALL: [LinkDownedCounter == {}]\n', "tor4",
     "link_downs"),
    ("START_NODES\nNodeDesc,NodeType,NodeGUID\n\"tor4\",2,0x51\nEND_NODES\nSTART_PM_INFO\n"
     "NodeGUID,PortGUID,PortNumber,PortRcvErrors\n0x51,0x51,9,{}\nEND_PM_INFO\n", "tor4",
     "rx_errors"),
], ids=["hw_counters", "grep", "node_exporter", "its ethtool", "SONiC", "Cumulus", "EOS",
        "ibqueryerrors", "ibdiagnet"])
def test_two_dumps_of_each_tool_give_what_rose(form, place, count, tmp_path):
    save(tmp_path, {"before": form.format(20), "later": form.format(57)})
    lines = graylink("counters", "--record", "-", tmp_path / "before", tmp_path / "later").stdout
    [port] = [it for it in map(json.loads, lines.splitlines()) if it["kind"] == "counters"]
    assert port.get("nic", port.get("switch")) == place and port["counts"][count] == 37


def test_counters_that_are_not_understood_are_not_called_clean():
    printed = graylink("counters", "-", stdin="NIC statistics:\n  frobnicated_frames: 7\n").stdout
    assert "No counter of errors is known" in printed and "No errors" not in printed


@pytest.mark.parametrize("text", [
    "admin@tor4:~$ show lldp table\nLocalPort  RemoteDevice  RemotePortID  Capability  "
    "RemotePortDescr\n---------  ------------\nEthernet4  core2  Ethernet9  BR  to tor4\n"
    "Total entries displayed:  1\n",
    "tor4#show lldp neighbors\nPort  Neighbor Device ID  Neighbor Port ID  TTL\n"
    "Et4  core2  Ethernet9  120\n",
    "cumulus@tor4:~$ nv show interface lldp\nInterface  Speed  Type  Remote Host  Remote Port\n"
    "swp3  100G  swp\nswp4  100G  swp  core2  Ethernet9\n",
    '"MF0;tor4:MQM9700/U1", Mellanox, 0x51, LID 4\n  #  : IB# : Sta : LWA : LSA : Neighbor Guid : '
    'N# : NLID : Neighbor Description\n  1/2/2 : 4 : ACT : 4x : 100 : 0x52 : 9 : 5 : '
    '"MF0;core2:MQM9700/U1"\n  1/3/1 : 5 : DOWN : N/A : N/A : : : :\n',
], ids=["SONiC", "EOS", "Cumulus", "net_dump"])
def test_a_switchs_table_of_neighbours(text):
    [link] = report("topology", "-", stdin=text)["links"]
    ends = {link["a"]: link["a_port"][-1], link["b"]: link["b_port"][-1]}
    assert ends == {"tor4": "4", "core2": "9"}


def host(root, kernel_log="", aer=0, peermem=True, acs=False):
    """A copy of sysfs with one NIC under one bridge, and the kernel's log beside it."""
    bridge = "sys/devices/pci0000:5d/0000:5d:00.0"
    pci, device = f"{bridge}/0000:5e:00.0", "sys/class/infiniband/mlx5_2"
    save(root, {
        f"{device}/ports/1/state": "4: ACTIVE", f"{device}/ports/1/link_layer": "InfiniBand",
        f"{device}/ports/1/counters/symbol_error": "0", f"{device}/hca_type": "MT4129",
        f"{pci}/aer_dev_correctable": f"RxErr {aer}\nTOTAL_ERR_COR {aer}\n",
        f"{bridge}/config": bytes(256) + bytes([0x0D, 0, 1, 0, 0x1F, 0, 0x1D * acs, 0]),
        "sys/module/nvidia/version": "560", "dev/kmsg": kernel_log,
        **({"sys/module/nvidia_peermem/version": "560"} if peermem else {})})
    (root / device / "device").symlink_to(root / pci)
    return root / "sys"


HOT = "3,9,5000000000,-;mlx5_core 0000:5e:00.0: Port module event[error]: module 0, Cable error, " \
      "High Temperature\n SUBSYSTEM=pci\n"


def test_collected_files_name_the_cause_and_the_odd_host_and_hold_no_other_line(tmp_path):
    secret = "6,8,4000000000,-;audit: user=ada token=hunter2\n"
    forged = HOT.replace("3,9", "11,9")
    for number, settings in enumerate([{}, {"kernel_log": forged}, {}, {"aer": 900}, {"acs": True},
                                       {"kernel_log": secret + HOT, "peermem": False}], 1):
        graylink("collect", "--output", f"{tmp_path}/hosts/", "--name", f"node{number}",
                 "--duration=1ms", "--path.sysfs", host(tmp_path / str(number), **settings),
                 GRAYLINK_TOKEN="hunter2")
    assert "hunter2" not in (tmp_path / "hosts/node6.jsonl").read_text()
    verdict = verdict_on(bootstrap(1, 6) + timeout(1, 6), tmp_path / "hosts")
    assert blamed(verdict) == [("cable", "node6/mlx5_2")]
    for odd in ("node4", "many corrected"), ("node5", "acs"), ("node6", "no module"):
        assert any(all(word in note for word in odd) for note in verdict["notes"])


def test_an_agent_reports_what_the_kernel_logs_from_its_start_on(tmp_path):
    fatal = "3,9,5000000000,-;mlx5_core 0000:5e:00.0: Fatal error 1 detected\n"
    with Service("hub", "--db", ":memory:") as hub, Service(
            "agent", "--hub", hub.wait().url, "--name=node2", "--no-collector.probes",
            "--path.sysfs", host(tmp_path, kernel_log=fatal)):
        until(lambda: hub.verdict()["summary"]["agents"] == 1)
        with open(tmp_path / "dev/kmsg", "a") as log:
            log.write(HOT)
        [finding] = until(lambda: hub.verdict()["findings"])
    assert (*place_of(finding), finding["cause"]) == ("cable", "node2/mlx5_2", "overheating")
    assert "Fatal" not in str(finding)


@pytest.mark.public_data
@pytest.mark.parametrize("command, status, words", [
    ("diagnose one-qp-loses.pcap.gz", 3, "lost 10 of"),
    ("diagnose one-pair.json one-pair.log", 3, "crosses rails"),
    ("diagnose one-timeout.log", 3, "gpu2/mlx5_10 (192.0.2.3) timed out against"),
    ("diagnose shared-peer.conf shared-peer.log", 1, "gpu3"),
    ("diagnose port-error.log", 1, "Host gpu4 had a port go down"),
    ("diagnose nic-fatal.log", 1, "Host gpu5 had a fatal"),
    ("diagnose no-peer-completion.log", 3, "a QP ran out of retries on gpu1"),
    ("diagnose flush-only.log", 3, "look at the peer's log"),
    ("diagnose torch-last-error.log", 3, "timed out against 203.0.113.122"),
    ("diagnose late-error.log.gz", 3, "gpu7/mlx5_0 timed out"),
    ("diagnose watchdog.log", 3, "rank 1 waited in all-reduce 808"),
    ("diagnose ucx.log", 1, "gpu1 and gpu2 timed out against LID 19352"),
    ("diagnose perftest.txt", 3, "(192.0.2.1) timed out against 192.0.2.2"),
    ("diagnose nccl-tests.log", 3, "a bus bandwidth of 14.97 GB/s"),
    ("diagnose mlxlink.txt", 1, "42 uncorrected errors"),
    ("diagnose ibstat.txt", 1, "mlx5_11 is down beside 2 active siblings"),
    ("diagnose dmesg.txt", 1, "the module overheated"),
    ("diagnose dark-optic.txt", 1, "gpu1/eth2 receives no light"),
    ("diagnose slow-link.iblinkinfo", 1, "SLOW"),
    ("counters bare-hw-counters.txt", 0, "icrc_errors 76,048,016"),
    ("counters ib-paste.txt", 0, "link_downs 25"),
    ("counters node-exporter.txt", 0, "rx_errors 26"),
    ("counters sonic-fec.txt", 0, "leaf1 Ethernet0 FEC_UNCORR fec_uncorrected 34"),
    ("topology db-csv.db_csv", 0, "gpu2/mlx5_0"),
    ("topology ibdiagnet.net_dump", 0, "leaf2"),
    ("topology switch-lldp.txt", 0, "spine2")])
def test_public_bug_reports(command, status, words):
    result = attempt(*command.split(), cwd=DATA / "reported")
    assert result.returncode == status and words in " ".join(result.stdout.split()), result
