"""Compares what a finding says that a job has lost with the job's own log, on Soft-RoCE.

    scripts/vm.sh --kernel 6.1 /usr/bin/python3 -B -m bench.job_cost
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.fabric import PROGRAM, ROOT, running_fabric
from testbed.slowed_job import run_slowed_job

TOLERANCE = 0.25


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=4, help="at a half and a quarter in turn")
    parser.add_argument("--seconds", type=int, default=25, help="before the fault, and with it")
    parser.add_argument("--first-seed", type=int, default=1, help="chooses the rings")
    parser.add_argument("--recordings", type=Path, default=ROOT / "build/job-cost", metavar="DIR")
    args = parser.parse_args()

    print("| Fault | Mistakes | Speed lost, by the job's log | As stated |\n|---|---|---|---|")
    missed = 0
    with running_fabric() as fabric, TemporaryDirectory() as scratch:
        for seed in range(args.first_seed, args.first_seed + args.runs):
            job = run_slowed_job(fabric, Path(scratch), 0.5 if seed % 2 else 0.25,
                                 random.Random(seed), args.seconds, args.seconds)
            shutil.copytree(scratch, args.recordings / str(seed), dirs_exist_ok=True)
            verdict = json.loads(subprocess.run([PROGRAM, "diagnose", "--json", *job.inputs],
                                                stdout=subprocess.PIPE).stdout)
            stated = [1 - it["gbps_during"] / it["gbps_before"] for finding in verdict["findings"]
                      if finding["cause"] == "reduced_rate"
                      for it in finding.get("jobs", []) if "gbps_before" in it]
            wrong = job.trouble.mistakes(verdict)
            missed += bool(wrong) or not stated or abs(stated[0] / job.lost_share - 1) > TOLERANCE
            print(f"| {job.trouble.description} | {'; '.join(wrong) or 'none'} "
                  f"| {job.lost_share:.0%} | {f'{stated[0]:.0%}' if stated else 'unknown'} |",
                  flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
