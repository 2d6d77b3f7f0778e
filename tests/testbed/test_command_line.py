"""What testbed.sh does without root or Soft-RoCE."""

import ipaddress
import os
import shlex

import pytest
from testbed_support import run_testbed, shadow, topology

from testbed.fabric import ROOT


def test_default_fabric_is_three_leaves_two_spines_and_six_hosts():
    fabric = topology("fabric")
    assert [host["name"] for host in fabric["hosts"]] == [f"gpu{i}" for i in range(1, 7)]
    assert fabric["hosts"][2]["nics"] == [
        {"name": "gpu3/nic0", "ip": "10.2.3.2", "ipv6": "fd67:6c00:2:3::2"}
    ]
    assert [switch["name"] for switch in fabric["switches"]] == [
        "leaf1", "leaf2", "leaf3", "spine1", "spine2"
    ]
    assert len(fabric["links"]) == 12
    assert {
        "a": "leaf1", "a_port": "to-spine2", "b": "spine2", "b_port": "to-leaf1"
    } in fabric["links"]


def test_pair_is_two_hosts_and_one_cable():
    pair = topology("pair")
    assert [host["nics"][0]["ip"] for host in pair["hosts"]] == ["10.10.0.1", "10.10.0.2"]
    assert pair["switches"] == []
    assert pair["links"] == [
        {"a": "gpu1/nic0", "a_port": "veth-a", "b": "gpu2/nic0", "b_port": "veth-b"}
    ]


def test_largest_fabric_has_distinct_canonical_addresses():
    fabric = topology("fabric --leaves 16 --spines=8 --hosts-per-leaf 4")
    addresses = [address for switch in fabric["switches"] for address in switch["addresses"]]
    addresses += [host["nics"][0][key] for host in fabric["hosts"] for key in ("ip", "ipv6")]
    assert len(fabric["links"]) == 64 + 16 * 8
    assert len(set(addresses)) == len(addresses) == 4 * len(fabric["links"])
    assert addresses == [str(ipaddress.ip_address(address)) for address in addresses]


@pytest.mark.parametrize("arguments, complaint", [
    ("", "no command"),
    ("start", "no command 'start'"),
    ("up ring", "use pair or fabric"),
    ("up pair --leaves 3", "the pair has no option --leaves"),
    ("up fabric --leaves", "--leaves takes a number from 2 to 16"),
    ("up fabric --spines 9", "--spines takes a number from 1 to 8"),
    ("up fabric --spines 08", "--spines takes a number"),
    ("up fabric --leaves 16 --hosts-per-leaf 5", "80 hosts are too many"),
    ("down now", "takes no arguments"),
    ("traffic", "bw or lat"),
    ("fault leaf1 spine1", "fault needs"),
    ("fault leaf1 spine1 jitter 1ms", "no fault 'jitter'"),
    ("fault leaf1 spine1 delay 2", "a time such as 2ms"),
    ("fault leaf1 spine1 loss 101%", "a share such as 1%"),
    ("fault leaf1 spine1 rate 0mbit", "a rate such as 8mbit"),
    ("fault leaf1 spine1 clear loss 1%", "clear by itself"),
])
def test_bad_usage_is_explained(arguments, complaint):
    result = run_testbed(arguments, status=2)
    assert complaint in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("command", ["up fabric", "down", "verify --json", "traffic bw",
                                     "fault a b", "topology"])
def test_each_command_has_its_own_help(command):
    lines = run_testbed(f"{command} --help").stdout.splitlines()[1:]
    assert {it.split()[0] for it in lines if it[2] != " "} == {command.split()[0]}


@pytest.mark.skipif(os.path.isdir("/sys/module/rdma_rxe"), reason="Soft-RoCE is loaded here")
@pytest.mark.parametrize("arguments, script", [
    ("up fabric", "scripts/testbed.sh up fabric && scripts/testbed.sh verify"),
    ("verify", "scripts/testbed.sh up && scripts/testbed.sh verify"),
])
def test_without_soft_roce_the_vm_line_is_shown(tmp_path, arguments, script):
    environment = shadow(tmp_path, "modprobe", "exit 1")
    message = run_testbed(arguments, status=1, env=environment, cwd=ROOT).stderr
    assert "no Soft-RoCE" in message
    assert shlex.split(message.splitlines()[-1]) == ["scripts/vm.sh", "bash", "-c", script]
