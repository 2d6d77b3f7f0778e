#!/usr/bin/python3
"""Times `graylink topology` on a Slurm topology, and on two with ten times its nodes.

Exits 1 if either takes more than 12 times the CPU time. The time that the program takes on a
one-line file is taken off each first, since it would flatter the ratio.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
from pathlib import Path

from bench.capture_speed import ROOT, run

COPIES = 10
MOST_RATIO = 12
NAME = re.compile(r"(?:^|(?<=,))(?=[A-Za-z])")  # the start of each name in a host list


def renamed(text: str, keys: str, prefixes: list[str]) -> str:
    """The text with the names under these keys once for each prefix."""
    return re.sub(rf"\b({keys})=(\S+)",
                  lambda m: f"{m[1]}=" + ",".join(NAME.sub(p, m[2]) for p in prefixes), text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="topology.conf or `scontrol show topology`")
    parser.add_argument("--program", type=Path, default=ROOT / "build/graylink")
    parser.add_argument("--rounds", type=int, default=21)
    args = parser.parse_args()

    text = args.file.read_text()
    prefixes = [f"c{copy}" for copy in range(COPIES)]
    inputs = {
        "one line": "SwitchName=s Nodes=n\n",
        "the file": text,
        "ten of it": "\n".join(renamed(text, "SwitchName|Switches|Nodes", [p]) for p in prefixes),
        "wider leaves": renamed(text, "Nodes", prefixes),
    }
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, name) for name in inputs}
        for name, path in paths.items():
            path.write_text(inputs[name])
        hosts = {name: len(json.loads(run(args.program, "topology", path)[1])["hosts"])
                 for name, path in paths.items()}
        rounds = [[run(args.program, "topology", path)[0] for path in paths.values()]
                  for _ in range(args.rounds)]
    assert hosts["ten of it"] == hosts["wider leaves"] == COPIES * hosts["the file"]

    seconds = {name: statistics.median(times[i] for times in rounds)
               for i, name in enumerate(inputs)}
    start = seconds["one line"]
    ratios = {name: (time - start) / (seconds["the file"] - start)
              for name, time in seconds.items()}
    print("input           hosts  CPU time   ratio  without start-up")
    for name, time in seconds.items():
        print(f"{name:<13} {hosts[name]:>7,} {time * 1e3:>6.1f} ms "
              f"{time / seconds['the file']:>7.1f} {ratios[name]:>17.1f}")
    return 0 if max(ratios.values()) <= MOST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
