#!/usr/bin/python3
"""Times `diagnose` on simulated fabrics of several sizes, with four faults in each.

Exits 1 if ten times the NICs cost over 12 times the time.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.mass_failure import diagnose
from testbed.fabric import PROGRAM


def cpu_seconds(nics: int, seconds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([PROGRAM, "simulate", "--fabric", f"clos:{nics}", "--duration",
                        f"{seconds}s", "--random-faults", "4", "--output", folder],
                       check=True, capture_output=True)
        return diagnose(Path(folder, "topology.json"), Path(folder, "observations.jsonl"))[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nics", type=int, nargs="+", default=[3072, 32768])
    parser.add_argument("--seconds", type=int, default=5, help="of each recording")
    args = parser.parse_args()

    print("| NICs | `diagnose` | Times the first, for each ten times the NICs |\n|---|---|---|")
    each_s: list[float] = []
    for nics in args.nics:
        each_s.append(cpu_seconds(nics, args.seconds) / nics)
        ratio = f"{10 * each_s[-1] / each_s[0]:.1f}" if len(each_s) > 1 else ""
        print(f"| {nics:,} | {each_s[-1] * nics:.1f} s | {ratio} |", flush=True)
    return 0 if max(each_s) <= 1.2 * each_s[0] else 1


if __name__ == "__main__":
    sys.exit(main())
