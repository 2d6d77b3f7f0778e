"""Confirms on the Soft-RoCE fabric what the simulator shows, and prints a Markdown table.

    scripts/vm.sh --kernel 6.1 /usr/bin/python3 -B -m bench.confirm

Every run is one 10 s `graylink check` with the trouble at a random place. Recordings are kept under
build/confirm, and --replay scores them again with today's program, outside the VM.
"""

import argparse
import json
import platform
import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from testbed.busy import BUSY_TROUBLES
from testbed.fabric import PROGRAM, ROOT, Fabric, running_fabric
from testbed.troubles import TROUBLES

CASES = TROUBLES | BUSY_TROUBLES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help="run only matching troubles")
    parser.add_argument("--repeats", type=int, default=5, help="runs of each trouble")
    parser.add_argument("--first-seed", type=int, default=1, help="chooses the places")
    parser.add_argument("--replay", type=Path, metavar="DIR", help="score these recordings again")
    parser.add_argument("--duration", default="10s", help="of each check")
    parser.add_argument("--recordings", type=Path, default=ROOT / "build/confirm", metavar="DIR")
    args = parser.parse_args()

    kernel = ".".join(platform.release().split(".")[:2])
    folder = args.replay or args.recordings / kernel
    runs: Counter[str] = Counter()
    right: Counter[str] = Counter()
    causes: dict[str, Counter[str]] = {name: Counter() for name in CASES}
    with ExitStack() as stack:
        if args.replay:
            fabric = Fabric(folder / "topology.json")
        else:
            fabric = stack.enter_context(running_fabric())
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "topology.json").write_text(fabric.topology_file.read_text())
        for seed in range(args.first_seed, args.first_seed + args.repeats):
            for name, make in CASES.items():
                recording = folder / f"{name}-{seed}.jsonl"
                if not re.search(args.only, name) or (args.replay and not recording.exists()):
                    continue
                trouble = make(fabric, random.Random(f"{name} {seed}"))
                if args.replay:
                    verdict = json.loads(subprocess.run([PROGRAM, "diagnose", "--json", recording],
                                                        stdout=subprocess.PIPE).stdout)
                else:
                    # The VM's share of build/ garbles a file that is read while it is written.
                    scratch = fabric.topology_file.with_name("recording")
                    verdict = trouble.check(fabric, scratch, "--duration", args.duration).verdict
                    recording.write_bytes(scratch.read_bytes())
                wrong = trouble.mistakes(verdict)
                runs[name] += 1
                right[name] += not wrong
                said = {f"{found['symptom']}, {found['cause']}" for found in verdict["findings"]}
                causes[name].update(said or ["nothing"])
                print("MISS" if wrong else "hit ", f"{recording.name}: {trouble.description}",
                      f"(round trip {verdict['summary'].get('typical_rtt_us', 0):.0f} µs)",
                      "; ".join(wrong), file=sys.stderr, flush=True)

    print("| Trouble | Right | Reported as |\n|---|---|---|")
    for name, count in runs.items():
        reported = "; ".join(f"{what} ({times})" for what, times in causes[name].most_common())
        print(f"| {name} | {right[name]} of {count} | {reported} |")
    return 0 if runs and right == runs else 1


if __name__ == "__main__":
    sys.exit(main())
