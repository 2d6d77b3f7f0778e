"""graylink under a real Slurm of three nodes, which share one host's loopback."""

import json
import os
import time
from contextlib import ExitStack, contextmanager
from subprocess import DEVNULL

import pytest

from testbed.fabric import PROGRAM, ROOT
from testbed.services import Service, fake_nics, until
from tests.support.programs import VERDICTS, attempt, report, run, shell, started

pytestmark = pytest.mark.isolated

NODES = ["gpu1", "gpu2", "gpu3"]
SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/slurmd-%n.pid
NodeName=gpu[1-3] NodeHostname=gpu[1-3] Port=[7001-7003] CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def slurm(monkeypatch):
    @contextmanager
    def cluster(*settings):
        # Other users must reach the settings and the spools, and /dev/shm is this test's own.
        folder = "/dev/shm/slurm"
        os.makedirs(f"{folder}/state")
        with open(f"{folder}/slurm.conf", "w") as conf, open(f"{folder}/hosts", "w") as hosts:
            print(SETTINGS.format(folder=folder), *settings, sep="\n", file=conf)
            print("127.0.0.1 localhost", os.uname().nodename, *NODES, file=hosts)
        # Slurm resolves no name until there is an address besides 127.0.0.1.
        shell(f"mount --bind {folder}/hosts /etc/hosts; ip address add 127.0.0.2/8 dev lo")
        monkeypatch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        monkeypatch.chdir(folder)
        with ExitStack() as stack:
            for daemon in [["slurmctld"], *(["slurmd", "-N", node] for node in NODES)]:
                stack.enter_context(started(*daemon, "-D", stdin=DEVNULL))
            until(lambda: nodes("idle") == NODES)
            try:
                yield
            finally:
                shell("scancel --partition all")
                until(lambda: not shell("squeue --noheader"))

    return cluster


def nodes(state):
    return shell(f"sinfo --noheader --Node --format %N --states {state}", status=None).split()


def test_the_tasks_of_srun_make_one_check(slurm, tmp_path):
    with slurm():
        printed = run("srun", "-N3", "--ntasks-per-node=1", "env",
                      *(f"{name}={value}" for name, value in fake_nics(2).items()), "sh", "-c",
                      'FAKE_SUBNET=$((SLURM_PROCID + 1)) exec "$0" check --json --duration 2s '
                      '--name "$SLURMD_NODENAME" --record "$1"', PROGRAM, tmp_path / "run",
                      GRAYLINK_TOKEN="secret", status=VERDICTS).stdout
    assert json.loads(printed)["summary"]["packets"] > 0
    records = map(json.loads, (tmp_path / "run").read_text().splitlines())
    assert sorted(it["host"] for it in records if it.get("kind") == "nic") == sorted(NODES * 2)


def test_an_ordinary_user_collects_from_the_tarball(slurm, unpacked):
    with slurm():
        run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "srun", "-N3",
            "sh", "-c",
            '"$0" collect --duration 1ms --name "$SLURMD_NODENAME" --output /dev/shm/hosts/',
            unpacked / "bin/graylink")
    assert sorted(os.listdir("/dev/shm/hosts")) == [f"{node}.jsonl" for node in NODES]


def test_the_prolog_drains_only_the_node_whose_cable_is_bad(slurm, tmp_path):
    def counters(node):
        return json.dumps({"kind": "counters", "nic": f"{node}/nic0", "interval_s": 1, "counts": {
            "rx_packets": 2000, "crc_errors": 40 * (node == "gpu2")}}) + "\n"

    def is_condemned():
        hub.post("".join(map(counters, NODES)).encode())
        return hub.get("/api/v1/prolog?host=gpu2")["condemned"]

    prolog = tmp_path / "prolog.sh"
    prolog.write_text((ROOT / "deploy/slurm/prolog.sh").read_text().replace(
        "/usr/bin/graylink", PROGRAM).replace("/etc/graylink", str(tmp_path)))
    prolog.chmod(0o755)
    with Service("hub", "--db", ":memory:") as hub, slurm(f"Prolog={prolog}"):
        (tmp_path / "agent.yaml").write_text(f"hub: {hub.wait().url}\n")
        shell("srun -N3 true")
        until(is_condemned, pause=1)
        shell("sbatch -N3 --no-requeue --output /dev/null --wrap 'srun true'")
        until(lambda: is_condemned() and nodes("drain"), pause=0.5)
        shell("srun -N2 true")
        assert nodes("drain") == ["gpu2"]


def test_the_hub_drains_and_resumes_only_what_no_one_else_has_drained(slurm):
    def outcomes():
        hub.post("".join(json.dumps({
            "kind": "counters", "nic": f"{node}/nic0", "interval_s": 1,
            "counts": {"rx_packets": 2000, "crc_errors": 40 * (node != "gpu1")}}) + "\n"
            for node in NODES).encode())
        return sorted((it["host"], it["outcome"]) for it in hub.get("/api/v1/drains")["actions"])

    with slurm(), Service("hub", "--db", "/dev/shm/hub.db", "--act.slurm") as hub:
        shell("scontrol update NodeName=gpu3 State=DRAIN Reason=fan")
        hub.wait()
        until(lambda: outcomes() == [("gpu2", "done"), ("gpu3", "left_alone")], pause=1)
        assert nodes("drain") == ["gpu2", "gpu3"] and "graylink: finding" in shell("sinfo -R")
        report("drains", "--hub", hub.url, "--free", "gpu2", "--free", "gpu3")
        until(lambda: nodes("drain") == ["gpu3"])


def test_status_knows_the_parts_of_arrays_and_heterogeneous_jobs(slurm, tmp_path):
    def sampled(name):
        stand_in = os.path.dirname(PROGRAM) + "/stand-ins/null_job"
        return (f"{PROGRAM} sample --output {tmp_path}/{name}-$SLURM_JOB_ID.jsonl -- {stand_in} "
                "habits; sleep 600")

    def number_for(name):
        answer = attempt("status", "--hub", hub.url, "--json", "--job", name)
        return json.loads(answer.stdout)["answer"].split("job ")[1].split()[0]

    def ranks():
        return [json.loads(line) for path in tmp_path.glob("*.jsonl")
                for line in path.read_text().splitlines(True) if '"verbs"' in line and "\n" in line]

    with slurm(), Service("hub", "--db", ":memory:") as hub:
        run("sbatch", "--array=0-1", "--output=/dev/null", "--wrap", sampled("array"))
        with started("srun", "-n1", "sh", "-c", sampled("first"), ":", "-n1", "sh", "-c",
                     sampled("second"), stdin=DEVNULL):
            until(lambda: len({it["pid"] for it in ranks()}) == 4)
            numbers = dict(map(str.split, shell("squeue -h --format '%i %A'").splitlines()))
            aliases = {it["slurm_alias"]: it["slurm_job"] for it in ranks() if "slurm_alias" in it}
            assert aliases == {name: numbers[name] for name in ("1_0", "1_1")}
            # An agent that may not read a job's environment has only the number.
            hub.wait().post("".join(json.dumps(it | {"slurm_alias": None, "t": time.time()}) + "\n"
                                    for it in ranks()).encode())
            assert {name: number_for(name) for name in numbers} == numbers | {"2+1": "2"}


def test_the_wan_throttle_holds_and_releases_only_its_own_jobs(slurm, tmp_path):
    def throttle(action):
        run(ROOT / "deploy/slurm/wan-throttle.sh", GRAYLINK_WAN_ACTION=action,
            GRAYLINK_WAN_USER="root", GRAYLINK_WAN_WORKFLOW="copy", STATE_DIRECTORY=tmp_path)
        waiting = shell("squeue --noheader --array --format '%i %r'").splitlines()
        return sorted(it.split()[0] for it in waiting if "JobHeld" in it)

    with slurm():
        for flags in "-J copy --array=0-1", "-J copy --hold", "-J train":
            shell(f"sbatch --begin now+1hour {flags} --wrap true")
        assert throttle("throttle") == ["1_0", "1_1", "2"]
        assert throttle("release") == ["2"]


def test_the_epilog_adds_the_cause_to_a_failed_jobs_output(slurm, tmp_path):
    epilog = tmp_path / "epilog.sh"
    epilog.write_text(f"#!/bin/sh\nexport SLURM_CONF=/dev/shm/slurm/slurm.conf GRAYLINK_PROGRAM="
                      f"{PROGRAM} GRAYLINK_DEFAULTS={tmp_path}/defaults\n"
                      f"exec {ROOT}/deploy/slurm/epilog.sh\n")
    epilog.chmod(0o755)
    with Service("hub", "--db", ":memory:") as hub, slurm(f"EpilogSlurmctld={epilog}"):
        (tmp_path / "defaults").write_text(f"GRAYLINK_HUB={hub.wait().url}\n")
        run("sbatch", "--output", tmp_path / "good", "--wrap", "echo done")
        run("sbatch", "-N3", "--output", tmp_path / "killed", "--wrap",
            "srun sh -c 'test $SLURM_PROCID != 1 || kill -9 $$'")
        until(lambda: not shell("squeue --noheader"))
    assert "Not the network: rank 1 on gpu2 failed first" in (tmp_path / "killed").read_text()
    assert (tmp_path / "good").read_text() == "done\n"
