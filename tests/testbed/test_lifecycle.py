"""`up` and `down` leave the machine as they found it, however `up` ends."""

import subprocess

import pytest
from testbed_support import SMALL_FABRIC, changes_since, run_testbed, sabotage, snapshot, topology

from testbed.services import until
from tests.support.programs import shell

pytestmark = [pytest.mark.vm, pytest.mark.kernel("6.1")]


@pytest.fixture
def busy_machine(machine):
    """A machine with routing and a firewall of its own, which the testbed must not disturb."""
    shell("""
        ip rule add preference 100 from 192.0.2.0/24 lookup 101
        ip route add blackhole 198.51.100.0/24 table 101
        nft 'add table inet own; add chain inet own in { type filter hook input priority 0; }
             add rule inet own in reject'
    """)
    machine("ip rule delete preference 100; ip route flush table 101; nft flush ruleset")


def test_up_repeats_reshapes_and_is_undone(busy_machine):
    before = snapshot()
    assert len(topology()["hosts"]) == 6

    run_testbed("up")
    pair = snapshot()
    assert pair != before
    assert topology() == topology("pair")
    run_testbed("up pair")
    assert changes_since(pair) == []  # the same interface indexes: nothing was rebuilt

    run_testbed(f"up {SMALL_FABRIC} --mirror")
    assert topology() == topology(SMALL_FABRIC)
    assert shell("ls /sys/class/infiniband").split() == ["rxe1", "rxe2"]

    run_testbed("down")
    assert changes_since(before) == []


def test_up_replaces_a_part_that_was_deleted(machine):
    run_testbed("up")
    shell("rdma link delete rxe-b")
    run_testbed("up")
    assert shell("ls /sys/class/infiniband").split() == ["rxe-a", "rxe-b"]


@pytest.mark.parametrize("family", ["-4", "-6"])
def test_there_is_always_a_local_rule(machine, tmp_path, family):
    log = tmp_path / "rules"

    def monitor_is_current(preference):
        marker = f"preference {preference} lookup 7"
        shell(f"ip {family} rule add {marker}; ip {family} rule delete {marker}")
        return f"Deleted {preference}:" in log.read_text()

    with log.open("w") as output:
        monitor = subprocess.Popen(["ip", family, "monitor", "rule"], stdout=output)
    try:
        until(lambda: monitor_is_current(7000))
        run_testbed("up")
        run_testbed("down")
        until(lambda: monitor_is_current(7001))
    finally:
        monitor.terminate()
        monitor.wait()

    counts = [1]
    for event in log.read_text().splitlines():
        if "lookup local" in event:
            counts.append(counts[-1] + (-1 if event.startswith("Deleted") else 1))
    assert counts == [1, 2, 1, 2, 1]


@pytest.mark.parametrize("shape, program, trigger", [
    (SMALL_FABRIC, "ip", "netns add"),
    (SMALL_FABRIC, "ip", "link add"),
    ("pair", "ip", "route add throw"),
    ("pair", "ip", "lookup local"),
    ("pair", "ip", "from fd67"),
    ("pair", "nft", "insert rule"),
    ("pair --mirror", "rdma", "link add"),
])
def test_down_restores_after_up_is_killed(busy_machine, tmp_path, shape, program, trigger):
    before = snapshot()
    environment = sabotage(tmp_path, program, trigger, "kill -KILL $PPID")
    run_testbed(f"up {shape}", status=-9, env=environment)
    run_testbed("down")
    assert changes_since(before) == []


@pytest.mark.parametrize("action, status", [("exit 1", 1), ("kill -TERM $PPID", 143)])
def test_up_undoes_itself(busy_machine, tmp_path, action, status):
    before = snapshot()
    result = run_testbed("up", status, env=sabotage(tmp_path, "rdma", "link add", action))
    assert "undoing" in result.stderr
    assert changes_since(before) == []


def test_down_that_fails_can_be_run_again(machine, tmp_path):
    before = snapshot()
    run_testbed("up")
    environment = sabotage(tmp_path, "ip", "lookup local", "exit 1")
    assert "could not restore local rule" in run_testbed("down", 1, env=environment).stderr
    run_testbed("down")
    assert changes_since(before) == []


def test_collisions_are_all_named_and_nothing_changes(machine):
    shell("""ip -batch - <<END
        link add veth-gpu2 type veth peer name office
        address add 10.2.3.77/24 dev office
        address add fd67:6c00:1:1::9/64 dev office
        route add blackhole 10.3.0.0/16
        route add blackhole 10.200.0.0/16
        route add blackhole 192.0.2.0/24 table 47901
        rule add preference 1 lookup 9
        netns add gl-spine1\nEND""")
    machine("""ip link delete office; ip netns delete gl-spine1; ip rule delete preference 1
               ip route flush type blackhole table all""")
    before = snapshot()
    message = run_testbed("up fabric", status=1).stderr
    for collision in ("veth-gpu2", "10.2.3.77", "fd67:6c00:1:1::9", "10.3.0.0/16", "table 47901",
                      "lookup 9", "gl-spine1"):
        assert collision in message
    assert "10.200.0.0" not in message
    run_testbed("down")
    assert changes_since(before) == []


def test_down_names_a_program_that_holds_a_device(machine):
    run_testbed("up")
    server = subprocess.Popen(["ibv_rc_pingpong", "-d", "rxe-b", "-g", "1"])
    try:
        until(lambda: "ibv_rc_pingpong" in shell("rdma resource show ctx"))
        assert f"ibv_rc_pingpong (pid {server.pid})" in run_testbed("down", status=1).stderr
    finally:
        server.terminate()
        server.wait()
