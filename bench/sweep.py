"""Injects each kind of fault on each link of the Soft-RoCE fabric, and prints hits and misses.

    scripts/vm.sh --kernel 6.1 /usr/bin/python3 -B -m bench.sweep

Every case is one 10 s `graylink check` with one process a host. Recordings are kept under
build/sweep, where `graylink diagnose` can replay a miss.
"""

import argparse
import platform
import random
import re
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from testbed.fabric import ROOT, Fabric, Fault, running_fabric
from testbed.scoring import mistakes

SIZES = {"delay": "1ms", "loss": "3%"}


@dataclass
class Case:
    group: str
    faults: list[Fault]
    load: str = "nothing"


def cases(fabric: Fabric, seed: int) -> Iterator[Case]:
    for symptom, size in SIZES.items():
        for link in fabric.switch_links:
            yield Case(f"{symptom} {size} between switches", [Fault(link, symptom, size)])

    # Each host's cable with each symptom, in alternating directions.
    for turn, (symptom, size) in enumerate(SIZES.items()):
        for cable in range(len(fabric.hosts)):
            link = fabric.host_links[2 * cable + (cable + turn) % 2]
            yield Case(f"{symptom} {size} on a host's cable", [Fault(link, symptom, size)])

    draw = random.Random(seed)
    pairs = [([("leaf1", "spine1"), ("leaf1", "spine2")], ["delay", "delay"]),
             ([("spine1", "leaf2"), ("spine1", "leaf3")], ["delay", "delay"]),
             ([("leaf2", "spine2"), ("spine2", "leaf3")], ["delay", "delay"]),
             ([("spine1", "leaf3"), ("spine2", "leaf3")], ["loss", "loss"])]
    pairs += [(draw.sample(fabric.switch_links, 2), symptoms)
              for symptoms in (["delay", "delay"], ["delay", "loss"], ["loss", "loss"])]
    pairs.append(([draw.choice(fabric.host_links), draw.choice(fabric.switch_links)],
                  ["delay", "delay"]))
    for links, symptoms in pairs:
        yield Case("two faults", [Fault(link, symptom, SIZES[symptom])
                                  for link, symptom in zip(links, symptoms)])

    for load, runs in (("nothing", 10), ("ib_write_bw", 5), ("cpu hog", 5)):
        for _ in range(runs):
            yield Case(f"clean, beside {load}", [], load)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="REGEX", help="run only the matching groups")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run every Nth case")
    parser.add_argument("--seed", type=int, default=1, help="chooses the random pairs of faults")
    parser.add_argument("--duration", default="10s", help="of each check")
    parser.add_argument("--recordings", type=Path, default=ROOT / "build/sweep", metavar="DIR")
    args = parser.parse_args()

    kernel = ".".join(platform.release().split(".")[:2])
    recordings = args.recordings / kernel
    recordings.mkdir(parents=True, exist_ok=True)
    hits: dict[str, list[bool]] = defaultdict(list)
    sizes: dict[str, list[float]] = defaultdict(list)
    with running_fabric() as fabric:
        for number, case in enumerate(cases(fabric, args.seed)):
            if number % args.every or not re.search(args.only, case.group):
                continue
            with fabric.impaired(case.faults), fabric.loaded(case.load):
                outcome = fabric.check("--duration", args.duration,
                                       "--record", str(recordings / f"{number:02}.jsonl"))
            verdict = outcome.verdict
            wrong = mistakes(verdict, case.faults)
            if set(outcome.statuses) != {1 if case.faults else 0}:
                wrong.append(f"exit statuses {outcome.statuses}")
            hits[case.group].append(not wrong)
            if len(case.faults) == 1 and not wrong:
                finding = verdict["findings"][0]
                sizes[case.group].append(finding.get("added_delay_us", 0) / 1000
                                         + finding.get("loss_rate", 0) * 100)
            print(f"{number:02} {'MISS' if wrong else 'hit '}",
                  " and ".join(map(str, case.faults)) or case.group,
                  f"(round trip {verdict['summary'].get('typical_rtt_us', 0):.0f} µs)",
                  "; ".join(wrong), flush=True)

    print(f"\nLinux {kernel:30} {'hits':>7}   median size reported (ms or %)")
    for group, results in hits.items():
        size = f"{statistics.median(sizes[group]):.2f}" if sizes[group] else ""
        print(f"{group:36} {sum(results):>4}/{len(results):<2}   {size}")
    return 0 if hits and all(all(results) for results in hits.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
