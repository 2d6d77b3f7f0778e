"""Halves the rate of one cable under an all-reduce, and lets graylink find it.

scripts/demo.sh runs this.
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

KEPT = ROOT / "build" / "demo"


def say(text: str) -> None:
    print(f"demo: {text}", file=sys.stderr, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=0.5, help="of its rate that the cable keeps")
    share = parser.parse_args().share
    KEPT.mkdir(exist_ok=True)
    # The VM's share of build/ garbles a file that is read while it is written.
    with running_fabric() as fabric, TemporaryDirectory() as scratch:
        job = run_slowed_job(fabric, Path(scratch), share, random.Random(), 8, 20, say)
        inputs = [str(Path(shutil.copy(it, KEPT)).relative_to(ROOT)) for it in job.inputs]
    page = (KEPT / "verdict.html").relative_to(ROOT)
    print(flush=True)
    if subprocess.run([PROGRAM, "diagnose", "--html", page, *inputs], cwd=ROOT).returncode == 2:
        return 1

    replay = subprocess.run([PROGRAM, "diagnose", "--json", *inputs], cwd=ROOT,
                            stdout=subprocess.PIPE)
    wrong = job.trouble.mistakes(json.loads(replay.stdout))
    print(f"\nThe fault was: {job.trouble.description}. graylink {', '.join(wrong) or 'named it'}.")
    print(f"By its own log, the job lost {job.lost_share:.0%} of its speed.")
    print(f"To see the verdict again: build/graylink diagnose {' '.join(inputs)}")
    print(f"To see it drawn: open {page} in a browser")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
