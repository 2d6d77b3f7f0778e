"""Where samples go: one file for each rank, and a drop box that no user can take from the agent."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from sampler_support import NULL_JOB, qps_in

from testbed.fabric import PROGRAM
from testbed.services import Service, until
from tests.support.programs import graylink, run

BOX = Path("/dev/shm/graylink")
STRANGER = 4321


def sample(folder, rank, *flags, step=0):
    return graylink("sample", *flags, "--", NULL_JOB, "habits", cwd=folder, SLURM_PROCID=rank,
                    SLURM_NTASKS=3, SLURM_JOB_ID=7, SLURM_STEP_ID=step)


def processes_by_file(folder):
    return {it.name: len({qp["pid"] for qp in qps_in(it)}) for it in folder.glob("*.jsonl")}


@pytest.mark.isolated
def test_no_rank_overwrites_another(tmp_path):
    for rank in range(3):
        sample(tmp_path, rank)
        sample(tmp_path, rank, "--output", "run.jsonl")
        sample(tmp_path, rank, "--output", f"own{rank}.jsonl")
    names = ["run", "run.rank1", "run.rank2", "own0", "own1", "own2",
             *(f"graylink-samples.rank{rank}" for rank in range(3))]
    assert processes_by_file(tmp_path) == {f"{it}.jsonl": 1 for it in names}
    # In the next launch another rank is first.
    for rank in 2, 1, 0:
        sample(tmp_path, rank, "--output", "run.jsonl", step=1)
    assert sorted(it.stem for it in tmp_path.glob("run*")) == ["run", "run.rank0", "run.rank1"]


def test_two_commands_at_once_keep_a_file_each(tmp_path):
    command = [PROGRAM, "sample", "--output", tmp_path / "run.jsonl", "--", NULL_JOB]
    with subprocess.Popen([*command, "steady"], stdin=subprocess.PIPE):
        until(lambda: processes_by_file(tmp_path).get("run.jsonl"))
        assert "another process's" in run(*command, "habits").stderr
    assert list(processes_by_file(tmp_path).values()) == [1, 1]


@contextmanager
def services(tmp_path, sysfs):
    with (Service("hub", "--db", tmp_path / "hub.db") as hub,
          Service("agent", "--hub", hub.wait().url, "--path.sysfs", sysfs, "--no-collector.probes",
                  "--no-collector.syscalls") as agent):
        yield hub, agent.wait()


@contextmanager
def steady_job(tmp_path):
    with subprocess.Popen([PROGRAM, "sample", "--", NULL_JOB, "steady"], stdin=subprocess.PIPE,
                          cwd=tmp_path, env={**os.environ, "SLURM_JOB_ID": "7"}):
        yield


@pytest.mark.isolated
def test_a_job_with_its_own_dev_shm_is_told_that_it_misses_the_agent(tmp_path, sysfs):
    hidden = ["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none /dev/shm; exec "$@"', "sh",
              PROGRAM, "sample", "--", "true"]
    assert "an agent runs" not in run(*hidden, cwd=tmp_path).stderr
    with services(tmp_path, sysfs):
        assert "its own /dev/shm" in run(*hidden, cwd=tmp_path).stderr


def squat(box=BOX):
    box.mkdir(0o777)
    (box / "agent").touch()
    for path in box, box / "agent":
        os.chown(path, STRANGER, STRANGER)


@pytest.mark.skipif(os.geteuid() != 0, reason="making a second user's files needs root")
@pytest.mark.isolated
@pytest.mark.parametrize("can_move_it", [True, False])
def test_a_user_who_takes_the_drop_box_first_gets_no_samples(tmp_path, sysfs, can_move_it):
    squat()
    if not can_move_it:  # as for an agent that is not root
        os.chown("/dev/shm", STRANGER, STRANGER)
    alone = graylink("sample", NULL_JOB, "habits", cwd=tmp_path)
    assert "graylink-samples.jsonl" in alone.stderr
    with services(tmp_path, sysfs) as (hub, agent), steady_job(tmp_path):
        until(lambda: "job" in hub.verdict("?job=7"))
        assert agent.metric('collector_success{collector="jobs"') == 1
    assert (BOX.stat().st_uid == 0) == can_move_it
    assert [it.parent.stat().st_uid for it in Path("/dev/shm").glob("*/*.samples")] == [0]


@pytest.mark.skipif(os.geteuid() != 0, reason="making a second user's files needs root")
@pytest.mark.isolated
def test_agents_that_cannot_see_each_other_yet_choose_the_same_other_box(tmp_path, sysfs):
    def chosen():
        with services(tmp_path, sysfs):
            [box] = until(lambda: [it.parent for it in BOX.parent.glob("graylink.*/agent")
                                   if it.stat().st_uid == 0])
        shutil.rmtree(box)
        return box

    squat()
    os.chown("/dev/shm", STRANGER, STRANGER)
    first = chosen()
    assert chosen() == first
    squat(first)
    assert chosen() != first
