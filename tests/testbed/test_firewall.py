"""The testbed under firewalls, and `verify` when something is in the way."""

import shutil

import pytest
from testbed_support import changes_since, run_testbed, shadow, snapshot

from tests.support.programs import shell

pytestmark = [pytest.mark.vm, pytest.mark.kernel("6.1")]

# Each way of refusing by default: a policy, a last rule, and a rule reached through a jump or a
# verdict map. A packet has to pass them all, so one `verify` covers every backend.
IPTABLES = """*filter
:INPUT ACCEPT
:OUTPUT DROP
:zone -
-A INPUT -j zone
-A zone -p tcp --dport 22 -j ACCEPT
-A zone -j REJECT
COMMIT"""
NFTABLES = """
table inet site {
    map zones { type iface_type : verdict; elements = { ether : goto public } }
    chain public { reject; }
    chain in { type filter hook input priority 10; meta iiftype vmap @zones; }
    chain out { type filter hook output priority 0; policy drop; }
    chain audit { type filter hook input priority 20; counter comment "never drop"; }
}"""
TOOLS = ["iptables-nft", "ip6tables-nft", "iptables-legacy", "ip6tables-legacy"]


def load_iptables(rules):
    return "\n".join(f"{tool}-restore <<END\n{rules}\nEND" for tool in TOOLS)


def test_up_opens_default_reject_firewalls_for_its_own_interfaces_only(machine):
    machine(load_iptables("*filter\n:OUTPUT ACCEPT\nCOMMIT") + "\nnft flush ruleset")
    shell(f"{load_iptables(IPTABLES)}\nnft -f - <<END\n{NFTABLES}\nEND")
    before = snapshot()

    run_testbed("up")
    run_testbed("up")
    run_testbed("verify")
    run_testbed("traffic lat --iters=5 --gid-index=2")  # IPv6

    added = [line for line in changes_since(before) if "accept" in line.lower().split()]
    assert len(added) == 5 * 2 * 2  # firewalls, directions, interfaces; none in `audit`
    assert all("veth-a" in rule or "veth-b" in rule for rule in added)
    assert "-A INPUT -i veth-b" in shell("iptables-nft -S")  # it can still read its table

    run_testbed("down")
    assert changes_since(before) == []


def test_verify_says_which_half_failed(machine, tmp_path):
    machine("nft flush ruleset")
    shell("iptables -A INPUT -i lo -j ACCEPT")
    run_testbed("up")

    shell("iptables -A INPUT -i veth-b -j DROP")
    message = run_testbed("verify", status=1).stderr
    assert "capture: ok" in message and "transfer: FAILED" in message
    shell("iptables -D INPUT -i veth-b -j DROP")

    wrong_interface = f'exec {shutil.which("tcpdump")} "${{@/veth-b/lo}}"'
    message = run_testbed("verify", 1, env=shadow(tmp_path, "tcpdump", wrong_interface)).stderr
    assert "capture: FAILED" in message and "transfer: ok" in message

    run_testbed("fault gpu1 gpu2 loss 100%")
    message = run_testbed("verify", status=1).stderr
    assert "capture: FAILED" in message and "transfer: FAILED" in message
