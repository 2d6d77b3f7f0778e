#!/usr/bin/python3
"""Times faults from their injection to the hub's page, its /metrics and an OTLP receiver.

Run it as root where Soft-RoCE works: scripts/vm.sh bench/fault_to_page.py
"""

import argparse
import random
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from testbed.cluster import running_cluster  # noqa: E402
from testbed.fabric import Fault, running_fabric  # noqa: E402
from testbed.scoring import mistakes  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=10, help="delay and loss take turns")
    parser.add_argument("--delay", default="2ms")
    parser.add_argument("--loss", default="5%")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    dice = random.Random(args.seed)
    times = []
    with (TemporaryDirectory() as folder, running_fabric() as fabric,
          running_cluster(fabric, Path(folder, "hub.db")) as cluster):
        for turn in range(args.faults):
            link = dice.choice(fabric.switch_links + fabric.host_links)
            fault = Fault(link, "loss", args.loss) if turn % 2 else Fault(link, "delay", args.delay)
            sighting = cluster.sight(fault)
            times.append(sighting.seconds)
            print(f"{fault}:", *(f"{place} {s:.1f} s," for place, s in sighting.seconds.items()),
                  "; ".join(mistakes(sighting.verdict, [fault])) or "named", flush=True)
            cluster.wait_until_healthy()
        print(f"findings opened: {len(cluster.opened())}")
    for place in times[0]:
        print(f"{place}: median {statistics.median(it[place] for it in times):.1f} s, "
              f"longest {max(it[place] for it in times):.1f} s")


if __name__ == "__main__":
    main()
