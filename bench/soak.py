"""Soaks a hub and six agents on the Soft-RoCE fabric in faults, restarts and device removals.

    scripts/vm.sh --kernel 6.12 /usr/bin/python3 -B -m bench.soak

Each round brings in turn a fault on a random link, a restart, a stall and the removal of a device.
Only the agents of the first two hosts are restarted, so that a leak in the others, or in the hub,
has the whole time to show. It exits 1 if a fault is not named exactly within a minute, if any
other finding opens, or if memory or descriptors grow from the second quarter of the rounds to the
last.
"""

import argparse
import os
import random
import signal
import statistics
import sys
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.cluster import Cluster, running_cluster
from testbed.fabric import Fault, running_fabric
from testbed.scoring import link_of
from testbed.services import Service

RESTARTED_HOSTS = 2
STALL_SECONDS = 4
MOST_GROWTH_MB = 1.5
MOST_GROWTH_DESCRIPTORS = 2  # a scrape or a sweep may be under way


@dataclass
class Footprints:
    """One process at the end of each round."""

    megabytes: list[float] = field(default_factory=list)
    descriptors: list[float] = field(default_factory=list)

    def add(self, service: Service) -> None:
        self.megabytes.append(int(service.proc_status("RssAnon")) * 1024 / 1e6)
        self.descriptors.append(len(os.listdir(f"/proc/{service.process.pid}/fd")))

    def grew(self) -> bool:
        return any(quarters(values)[3] - quarters(values)[1] > most for values, most in
                   [(self.megabytes, MOST_GROWTH_MB), (self.descriptors, MOST_GROWTH_DESCRIPTORS)])


def quarters(values: Sequence[float]) -> list[float]:
    edges = [i * len(values) // 4 for i in range(5)]
    return [statistics.median(values[start:max(end, start + 1)])
            for start, end in zip(edges, edges[1:])]


class Soak:
    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.cluster = cluster
        self.dice = random.Random(seed)
        self.wrong: list[str] = []
        self._seen = 0

    def judge(self, event: str, place: Collection[str] = ()) -> None:
        """Once all is quiet again, notes each finding that has opened anywhere but there."""
        self.cluster.settle()
        opened = self.cluster.opened()[self._seen:]
        self._seen += len(opened)
        self.wrong += ["; ".join([event, it["headline"], *it["evidence"]]) for it in opened
                       if set(place) not in (set(link_of(s)) for s in [it, *it["alternatives"]])]
        print(event, *(it["headline"] for it in opened), sep="; ", file=sys.stderr, flush=True)

    def impair(self) -> None:
        cluster, fabric = self.cluster, self.cluster.fabric
        link = self.dice.choice(fabric.switch_links + fabric.host_links)
        fault = self.dice.choice([Fault(link, "loss", "5%"), Fault(link, "delay", "5ms")])
        try:
            cluster.sight(fault, exactly=True)
        except TimeoutError:
            self.wrong.append("; ".join([f"{fault} was missed", *cluster.hub.verdict()["notes"]]))
        self.judge(str(fault), link)

    def restart(self) -> None:
        host = self.dice.choice(self.cluster.fabric.hosts[:RESTARTED_HOSTS])
        self.cluster.agents[host].restart()
        self.judge(f"{host} restarted")

    def stall(self) -> None:
        host = self.dice.choice(self.cluster.fabric.hosts)
        self.cluster.agents[host].process.send_signal(signal.SIGSTOP)
        time.sleep(STALL_SECONDS)
        self.cluster.agents[host].process.send_signal(signal.SIGCONT)
        self.judge(f"{host} stalled")

    def remove(self) -> None:
        host = self.dice.choice(self.cluster.fabric.hosts)
        self.cluster.replace_device(host)
        self.judge(f"{host}'s device removed")


EVENTS = {"fault": Soak.impair, "restart": Soak.restart, "stall": Soak.stall,
          "removal": Soak.remove}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=30, help="at least")
    parser.add_argument("--rounds", type=int, default=4, help="at least")
    parser.add_argument("--events", nargs="+", choices=EVENTS, default=EVENTS, help="of each round")
    parser.add_argument("--rate", default="150", help="the hub's; lower needs less CPU")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    with (TemporaryDirectory() as folder, running_fabric() as fabric,
          running_cluster(fabric, Path(folder, "hub.db"), "--rate", args.rate) as cluster):
        lasting = {"hub": cluster.hub, **dict(list(cluster.agents.items())[RESTARTED_HOSTS:])}
        footprints = {name: Footprints() for name in lasting}
        soak, rounds, began = Soak(cluster, args.seed), 0, time.monotonic()
        while rounds < args.rounds or time.monotonic() < began + 60 * args.minutes:
            for event in args.events:
                EVENTS[event](soak)
            rounds += 1
            for name, service in lasting.items():
                footprints[name].add(service)
        minutes, findings = (time.monotonic() - began) / 60, len(cluster.opened())

    print("\n| Process | Own memory by quarter, MB | Descriptors | Flat |\n|---|---|---|---|")
    for name, it in footprints.items():
        print(f"| {name} |", ", ".join(f"{value:.1f}" for value in quarters(it.megabytes)), "|",
              ", ".join(f"{value:g}" for value in quarters(it.descriptors)), "|",
              "no" if it.grew() else "yes", "|")
    print(f"\n{rounds} rounds in {minutes:.0f} minutes opened {findings} findings, with "
          f"{len(soak.wrong)} mistakes.", *soak.wrong, sep="\n")
    return 1 if soak.wrong or any(it.grew() for it in footprints.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
