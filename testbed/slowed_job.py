"""A sampled all-reduce on the shaped fabric, of which one cable loses a part of its rate."""

import json
import math
import random
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from testbed.busy import shaped, traffic
from testbed.fabric import PROGRAM, Fabric, Link, finish
from testbed.services import until
from testbed.troubles import Trouble

ALL_REDUCE = ["allreduce", "--kib=16", "--channels=2", "--qps=1"]
SETTING_UP_S = 12  # the job, and the shaper


@dataclass
class SlowedJob:
    trouble: Trouble
    inputs: list[Path]  # for `graylink diagnose`
    rounds_per_s_before: float  # by the job's own log
    rounds_per_s_during: float

    @property
    def lost_share(self) -> float:
        return 1 - self.rounds_per_s_during / self.rounds_per_s_before


def busiest_cable(fabric: Fabric) -> Link:
    """The cable between switches over which the job sends most, which its rings decide."""
    sent = {}
    for switch in {start for start, _ in fabric.switch_links}:
        ports = subprocess.check_output(["ip", "-n", f"gl-{switch}", "-json", "-stats", "link"])
        for port in json.loads(ports):
            sent[switch, port["ifname"].removeprefix("to-")] = port["stats64"]["tx"]["bytes"]
    return max(fabric.switch_links, key=sent.__getitem__)


def pace(ends: list[float]) -> float:
    return (len(ends) - 1) / (ends[-1] - ends[0]) if len(ends) > 1 else math.nan


def run_slowed_job(fabric: Fabric, folder: Path, share: float, draw: random.Random,
                   healthy_s: int, slow_s: int,
                   say: Callable[[str], None] = lambda _: None) -> SlowedJob:
    """Runs `graylink check` throughout, so that its probes cost the job the same all along."""
    recording, samples, log = (folder / name for name in ("check.jsonl", "job.jsonl", "rounds"))
    recording.unlink(missing_ok=True)
    sampled = ["env", "SLURM_JOB_ID=4211", PROGRAM, "sample", "--output", str(samples), "--"]
    with shaped(fabric) as shape:
        ranks = fabric.start_check("--topology", str(fabric.topology_file), "--record",
                                   str(recording), "--duration",
                                   f"{healthy_s + slow_s + SETTING_UP_S}s")
        until(lambda: recording.exists() and b'"probe"' in recording.read_bytes())
        with traffic(fabric.hosts[0], *ALL_REDUCE, f"--seed={draw.randrange(1, 9999)}",
                     f"--log={log}", wrapper=sampled):
            say(f"an all-reduce runs on {len(fabric.hosts)} hosts, and `graylink check` beside it")
            time.sleep(healthy_s)
            cable = busiest_cable(fabric)
            shape([cable, (cable[1], cable[0])], share)
            slowed = time.monotonic()
            say(f"one cable now has {share:.0%} of its rate, and graylink is not told which")
            finish(ranks)
            ends = [int(line) / 1000 for line in log.read_text().split()]
    trouble = Trouble(f"{share:.0%} of the rate on {' ↔ '.join(cable)}",
                      [cable, (cable[1], cable[0])], ["reduced_rate"], has_job=True)
    return SlowedJob(trouble, [recording, samples], pace([it for it in ends if it < slowed]),
                     pace([it for it in ends if it > slowed]))
