"""A hub and six agents on the Soft-RoCE fabric. bench/fault_to_page.py has the times."""

import json
import signal
import time

import pytest

from testbed import fabric as harness
from testbed.cluster import running_cluster
from testbed.fabric import Fault
from testbed.scoring import mistakes
from testbed.services import Service, until
from tests.support.programs import shell

pytestmark = [pytest.mark.vm, pytest.mark.kernel("6.12")]

# The hub misses an agent after 10 s. One that is away for this long may not have reported by then.
LONG_ABSENCE_S = 7


def seconds_of(action):
    began = time.monotonic()
    action()
    return time.monotonic() - began


def stall(agent):
    agent.process.send_signal(signal.SIGSTOP)
    time.sleep(4)  # the stall itself
    agent.process.send_signal(signal.SIGCONT)
    agent.wait()


class TestCluster:
    @pytest.fixture(scope="class")
    def disk(self, tmp_path_factory):
        folder = tmp_path_factory.mktemp("disk")
        shell(f"mount -t tmpfs -o size=16m none {folder}")
        yield folder
        shell(f"umount {folder}")

    @pytest.fixture(scope="class")
    def cluster(self, disk):
        with harness.running_fabric() as fabric, running_cluster(fabric, disk / "hub.db") as it:
            yield it

    @staticmethod
    def settle(cluster):
        cluster.settle()
        return [it for it in cluster.opened() if it["symptom"] != "absent"]

    def test_kills_stalls_a_full_disk_and_a_clock_step_lose_nothing_and_blame_no_link(
            self, cluster, disk):
        hub, agents, acknowledged = cluster.hub, cluster.agents, []

        def post():
            line = {"src": "gpu1/nic0", "dst": "gpu2/nic0", "sport": len(acknowledged), "sent": 1}
            status = hub.post(json.dumps(line).encode())[0]
            acknowledged.append(status == 200)
            return status

        assert post() == 200
        away = {"gpu1": seconds_of(agents["gpu1"].restart)}
        agents["gpu3"].kill()
        away["gpu5"] = seconds_of(lambda: stall(agents["gpu5"]))
        print("seconds away:", away)
        findings = until(lambda: [it for it in hub.verdict()["findings"]
                                  if away.get(it.get("name"), 0) < LONG_ABSENCE_S], pause=0.5)
        assert [(it["kind"], it.get("name")) for it in findings] == [("host", "gpu3")]
        agents["gpu3"].restart()

        shell("date -s '+400 days'")
        try:
            shell(f"cat /dev/zero >{disk}/filler 2>/dev/null || true")
            until(lambda: post() == 503)
            (disk / "filler").unlink()
            assert post() == 200
            assert self.settle(cluster) == []
        finally:
            shell("date -s '-400 days'")

        assert post() == 200
        hub.kill()
        until(lambda: all(agent.metric("agent_hub_up") == 0 for agent in agents.values()))
        hub.restart()
        assert self.settle(cluster) == []
        lines = [json.loads(it) for it in hub.request("/api/v1/observations")[1].splitlines()]
        assert {it["sport"] for it in lines if "kind" not in it and "sent" in it} == {
            sport for sport, taken in enumerate(acknowledged) if taken}
        assert {it["host"] for it in lines if it.get("kind") == "nic"} == set(agents)

    def test_a_fault_shows_everywhere_and_clears_after_the_repair(self, cluster):
        fault = Fault(("leaf1", "spine2"), "delay", "15ms")
        before = len(cluster.opened())
        assert mistakes(cluster.sight(fault, exactly=True).verdict, [fault]) == []
        # Taking the delay away drops the packets that it holds, so the link may also show loss.
        opened = [it["headline"] for it in cluster.opened()[before:]]
        assert sum("delay" in it for it in opened) == 1
        assert all(it.startswith("Link leaf1 (port to-spine2) →") for it in opened)
        until(lambda: any(b"closed" in body for _, _, body in cluster.exported))

    def test_an_agent_lets_a_device_go_and_follows_it_to_a_new_address(self, cluster):
        def answered():
            return agent.metric("probes_total") - agent.metric("probes_lost_total")

        agent, before = cluster.agents["gpu6"], self.settle(cluster)
        cluster.replace_device("gpu6")

        table = shell("ip rule show from 10.3.6.2").split()[-1]
        rule = f"preference 1 from 10.3.6.9 iif lo lookup {table}"
        shell(f"""echo 1 >/proc/sys/net/ipv4/conf/veth-gpu6/promote_secondaries
                  ip rule add {rule}; ip route add throw 10.3.6.9 table {table}
                  ip -n gl-leaf3 neighbour replace 10.3.6.9 dev to-gpu6 \
                      lladdr $(cat /sys/class/net/veth-gpu6/address)
                  ip address add 10.3.6.9/24 dev veth-gpu6
                  ip address delete 10.3.6.2/24 dev veth-gpu6""")
        try:
            until(lambda: "probing from rxe6 (10.3.6.9)" in agent.log)
            so_far = answered()
            until(lambda: answered() > so_far + 100)
            assert self.settle(cluster) == before
        finally:
            shell(f"ip rule delete {rule}")


def test_a_mirror_port_and_drops_are_watched_and_their_hooks_released(tmp_path):
    def is_hooked():
        return "xdp" in shell("ip link show m1")

    harness.testbed("up", "--mirror")
    try:
        with (Service("hub", "--db", tmp_path / "hub.db") as hub,
              Service("agent", "--hub", hub.wait().url, "--mirror", "m1", "--collector.drops",
                      "--no-collector.probes", "--no-collector.syscalls") as agent):
            assert agent.wait() and is_hooked()
            assert agent.request("/-/release", b"")[0] == 200 and not is_hooked()
            assert agent.request("/-/resume", b"")[0] == 200 and is_hooked()
            harness.testbed("traffic", "bw", "--size=1024", "--iters=500", "--tx-depth=4")
            until(lambda: hub.verdict()["summary"]["packets"] >= 500)
            shell("""iptables -I INPUT -p udp --dport 4791 -j DROP
                     /usr/bin/python3 -c 'from socket import *
socket(type=SOCK_DGRAM).sendto(bytes(32), ("127.0.0.1", 4791))'
                     iptables -D INPUT 1""")
            until(lambda: "NETFILTER_DROP" in agent.request("/metrics")[1])
            assert hub.verdict()["summary"]["packets"] < 1000, "each packet counts once"
    finally:
        harness.testbed("down")
