"""Runs the README's commands for a cluster, as they are written, on the Soft-RoCE fabric.

Its two first commands are scripts/demo.sh, which tests/vm runs, and the one that runs this test.
"""

import json
import os
import re
import signal
import subprocess

import pytest

from testbed import fabric as harness
from testbed.services import Service, until
from tests.support.programs import TIME_LIMIT_S, started

pytestmark = [pytest.mark.vm, pytest.mark.kernel("6.1")]

# The one host that has every NIC is the one task.
SRUN = '#!/bin/sh\nwhile [ "$1" != graylink ]; do shift; done\nexec "$@"\n'
TRAIN = f"#!/bin/sh\nexec {harness.TESTBED} traffic lat --iters=200\n"
NEIGHBOUR = {"chassis": {"leaf1": {}}, "port": {"id": {"type": "ifname", "value": "to-gpu1"}}}
LLDP = {"lldp": {"interface": [{"veth-gpu1": NEIGHBOUR}]}}

# What each prints.
EXPECTED = {"doctor": "rxe1", "check": "Fabric: .* flows",
            "diagnose": "Fabric: .* flows|timed out against gpu2",
            "counters": "rxe1 +veth-gpu1 +up", "topology": '"gpu1/veth-gpu1"',
            "flows": "eth2: 0 packets", "drops": "dropped no RoCE", "sample": "of 2 QPs",
            "trace": "calls, 0 errors", "history": "no port has reported",
            "wan": "The ledger has nothing"}
# Those that run until they are interrupted, and what they print once they are under way.
ENDLESS = {"counters": EXPECTED["counters"], "flows": "watching"}


def readme_commands():
    section = (harness.ROOT / "README.md").read_text().partition("## On a cluster")[2]
    block = re.search(r"```sh\n(.*?)```", section, re.S)[1]
    return [line.partition(" #")[0].strip() for line in block.splitlines()]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "graylink").symlink_to(harness.PROGRAM)
    for name, script in {"srun": SRUN, "train": TRAIN}.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "slurm.conf").write_text("SwitchName=leaf1 Nodes=gpu[1-2]\n")
    (tmp_path / "slurm-4211.out").write_text("Got completion from peer gpu2<1> with error 12\n")
    (tmp_path / "gpu1.lldp").write_text(json.dumps(LLDP))
    (tmp_path / "sites.yaml").write_text("sites: {east: [10.1.0.0/16], west: [10.2.0.0/16]}")
    with harness.running_fabric() as fabric:
        (tmp_path / "fabric.json").write_text(fabric.topology_file.read_text())
        subprocess.run("ip link add eth2 up type veth peer name eth3", shell=True, check=True)
        capture = tmp_path / "gpu1.pcap"
        with subprocess.Popen(["tcpdump", "-c", "100", "-i", "veth-gpu1", "-Z", "root",
                               "-w", capture], stderr=subprocess.PIPE) as tcpdump:
            assert any(b"listening" in line for line in tcpdump.stderr)
            subprocess.run(tmp_path / "train", check=True, stdout=subprocess.DEVNULL)
        yield tmp_path
        subprocess.run("ip link delete eth2", shell=True, check=True)


def test_each_command_runs_and_reports(folder):
    settings = [line for line in readme_commands() if line.startswith("export ")]
    with Service("hub", "--db", folder / "hub.db", "--sites", folder / "sites.yaml") as hub:
        for line in readme_commands():
            if line in settings:
                continue
            script = "\n".join([*settings, "exec " + line.replace("URL", hub.wait().url)])
            name, log = re.search(r"graylink (\w+)", line)[1], folder / "printed"
            with (log.open("w") as output,
                  started("sh", "-ec", script, cwd=folder, stdout=output, stderr=output,
                          PATH=f"{folder}:{os.environ['PATH']}",
                          GRAYLINK_SAMPLES=folder) as command):
                if name in ENDLESS:
                    until(lambda: re.search(ENDLESS[name], log.read_text())
                          or command.poll() is not None)
                    command.send_signal(signal.SIGINT)
                command.wait(TIME_LIMIT_S)
            print(f"$ {line}\n{log.read_text()}")
            assert command.returncode in (0, 3), line
            assert re.search(EXPECTED[name], log.read_text()), line
