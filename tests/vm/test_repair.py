"""One cable of the Soft-RoCE fabric, from its first fault to the proof of its repair."""

import pytest

from testbed import fabric as harness
from testbed.cluster import running_cluster
from testbed.fabric import Fault
from testbed.services import until
from tests.support.programs import attempt, graylink, report

pytestmark = [pytest.mark.vm, pytest.mark.kernel("6.1")]

FAULT = Fault(("leaf1", "spine2"), "loss", "20%")
# It withdraws the routes over that cable, as a site's routing daemon would.
PORT_COMMAND = """#!/bin/sh -e
[ "$2 $3 $4 $5" = "leaf1 to-spine2 spine2 to-leaf1" ]
if [ "$1" = drain ]; then
    ip -n gl-leaf1 route replace default via 10.1.101.1
    for n in 2 3; do ip -n gl-leaf$n route replace 10.1.0.0/16 via 10.$n.101.1; done
else
    ip -n gl-leaf1 route replace default nexthop via 10.1.101.1 nexthop via 10.1.102.1
    for n in 2 3; do ip -n gl-leaf$n route delete 10.1.0.0/16; done
fi
"""


def test_a_cable_fails_three_times_and_is_drained_mended_proved_and_back(tmp_path):
    def incidents():
        return hub.get("/api/v1/history?link=leaf1,spine2")["incidents"]

    def wait_for(*outcomes):
        until(lambda: [it["outcome"] for it in incidents()] == [*outcomes], pause=0.5)

    def ticket(status):
        printed = graylink("status", "--hub", hub.url, "--finding", incidents()[0]["id"],
                           status=status).stdout
        return " ".join(printed.split())

    def on_page(part):
        return hub.get("/api/v1/page/overview")[part]

    (tmp_path / "port").write_text(PORT_COMMAND)
    (tmp_path / "port").chmod(0o755)
    with harness.running_fabric() as fabric:
        with running_cluster(fabric, tmp_path / "hub.db") as cluster:
            hub = cluster.hub
            for earlier in range(2):
                with fabric.impaired([FAULT]):
                    wait_for("open", *["recovered"] * earlier)
                wait_for(*["recovered"] * (earlier + 1))
            assert "has had 2 incidents" in attempt("status", "--hub", hub.url).stdout
            assert "2 incidents" in on_page("suspects")[0]["reason"]

            hub.stop()
            hub.command += [f"--act.port-command={tmp_path}/port", "--act.min-uplinks=50"]
            hub.restart()
            cluster.wait_until_healthy()
            with fabric.impaired([FAULT]):
                wait_for("open", "recovered", "recovered")
                assert "the third time this week" in graylink("status", "--hub", hub.url,
                                                              status=1).stdout
                assert "leaf1 keeps 1 of 2 uplinks" in ticket(status=1)
                wait_for("unmeasured", "recovered", "recovered")
                assert "The hub has drained this cable" in ticket(status=3)
                assert on_page("closed")[0]["outcome"] == "unmeasured"

            graylink("drains", "--hub", hub.url, "--free", "leaf1,spine2")
            wait_for("repaired", "recovered", "recovered")
            assert "was clean" in ticket(status=0) and "Nothing is left to do" in ticket(status=0)
            assert on_page("closed")[0]["outcome"] == "repaired" and on_page("suspects") == []
            history = report("history", "--hub", hub.url)
            assert [(it["a"], it["b"], it["incidents"]) for it in history["cables"]] == [
                ("leaf1", "spine2", 3)]
            assert [(it["action"], it["outcome"]) for it in history["actions"]
                    if it["outcome"] != "refused"] == [("resume", "done"), ("drain", "done")]

        # A check of one cable passes beside a fault of another.
        with fabric.impaired([Fault(("spine1", "leaf3"), "loss", "20%")]):
            outcome = fabric.check("--link", "leaf1,spine2", "--record", str(tmp_path / "run"))
        assert outcome.statuses == [0] * 6
        assert attempt("diagnose", "--link", "leaf3,spine1", tmp_path / "run").returncode == 1
