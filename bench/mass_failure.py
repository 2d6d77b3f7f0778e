#!/usr/bin/python3
"""Times `diagnose` and a hub while much of a simulated fabric is broken.

Exits 1 if a recording costs over 5 times the healthy one of its size, or if the hub takes over
1 s to answer, answers with a verdict over 5 s old, refuses a batch or clears a link that is lossy.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from typing import Any

from testbed.fabric import PROGRAM
from testbed.services import Service, receiver

Link = tuple[str, str]
Losses = dict[Link, float]

SIMULATED_S = 10
LINES_IN_A_BATCH = 20_000


def pod(links: list[Link], _: random.Random) -> Losses:
    spines = {b for a, b in links if a == "leaf1"}
    return {link: 0.05 for link in links if link[1] in spines}


def scattered(links: list[Link], rng: random.Random) -> Losses:
    return {link: rng.uniform(0.01, 0.05) for link in rng.sample(links, min(200, len(links) // 4))}


def cable(links: list[Link], rng: random.Random) -> Losses:
    a, b = rng.choice(links)
    return {(a, b): 1, (b, a): 1}


FAILURES: dict[str, tuple[str, Callable[[list[Link], random.Random], Losses]]] = {
    "pod": ("clos:2048", pod),
    "scattered": ("rails:1024", scattered),
    "cable": ("leaf-spine:4x2", cable),
}


@dataclass
class Recording:
    topology: Path
    paths: list[str]
    seconds: list[list[str]]  # the lines of each

    def write(self, path: Path) -> Path:
        path.write_text("".join(self.paths + [line for lines in self.seconds for line in lines]))
        return path


def simulate(shape: str, folder: Path) -> Recording:
    subprocess.run([PROGRAM, "simulate", "--fabric", shape, "--duration", f"{SIMULATED_S}s",
                    "--output", folder], check=True, capture_output=True)
    recording = Recording(folder / "topology.json", [], [[] for _ in range(SIMULATED_S)])
    for line in (folder / "observations.jsonl").open():
        if line.startswith('{"kind":"probe"'):
            t = float(line.split(",", 2)[1].removeprefix('"t":'))
            recording.seconds[round(t) % SIMULATED_S - 1].append(line)
        else:
            recording.paths.append(line)
    return recording


def broken(healthy: Recording, choose: Callable[[list[Link], random.Random], Losses]
           ) -> tuple[Recording, Losses]:
    rng = random.Random(1)
    hops = {(it["src"], it["dst"], it["sport"]): list(zip(it["path"], it["path"][1:]))
            for it in map(json.loads, healthy.paths)}
    losses = choose(sorted({link for links in hops.values() for link in links}), rng)

    def lose(packets: int, links: list[Link]) -> int:
        rates = [losses[link] for link in links if link in losses]
        return sum(any(rng.random() < rate for rate in rates) for _ in range(packets) if rates)

    def lossy(line: str) -> str:
        it = json.loads(line)
        if it["src"] == it["dst"]:
            return line
        out = lose(it["sent"] - it["lost"], hops[it["src"], it["dst"], it["sport"]])
        back = lose(it["sent"] - it["lost"] - out, hops[it["dst"], it["src"], it["return_sport"]])
        if out + back == 0:
            return line
        it |= {"lost": it["lost"] + out + back, "lost_forward": it["lost_forward"] + out,
               "lost_return": it["lost_return"] + back}
        it |= {key: it[key][out + back:] for key in it if key.endswith("_us")}
        return json.dumps(it, separators=(",", ":")) + "\n"

    seconds = [list(map(lossy, lines)) for lines in healthy.seconds]
    return Recording(healthy.topology, healthy.paths, seconds), losses


def diagnose(topology: Path, path: Path) -> tuple[float, Any]:
    before = sum(getrusage(RUSAGE_CHILDREN)[:2])
    done = subprocess.run([PROGRAM, "diagnose", "--json", "--topology", topology, path],
                          capture_output=True)
    return sum(getrusage(RUSAGE_CHILDREN)[:2]) - before, json.loads(done.stdout)


def share_named(verdict: Any, losses: Losses) -> float:
    """Of the lossy links: by themselves, or by a switch at either end."""
    suspects = [it for finding in verdict["findings"] for it in (finding, *finding["alternatives"])]
    named = {it.get("name") or (it["from"], it["to"]) for it in suspects}
    return sum(bool(named & {link, *link}) for link in losses) / len(losses)


def batches(lines: list[str]) -> list[bytes]:
    """Without their times, so that the hub takes them for new each time."""
    lines = [",".join(it for it in line.split(",", 2) if not it.startswith('"t":'))
             for line in lines]
    return ["".join(lines[i:i + LINES_IN_A_BATCH]).encode()
            for i in range(0, len(lines), LINES_IN_A_BATCH)]


def watch(healthy: Recording, faulty: Recording, seconds: int, folder: Path) -> dict[str, float]:
    """Posts five healthy seconds and then faulty ones, and reads the verdict all the while."""
    schedule = [batches(lines) for lines in healthy.seconds[:5]]
    schedule += ([batches(lines) for lines in faulty.seconds] * seconds)[:seconds]
    with (receiver() as (url, calls), ThreadPoolExecutor() as pool,
          Service("hub", "--topology", healthy.topology, "--db", folder / "hub.db",
                  "--webhook", url, "--verdict.wait", "800ms", "--log.level", "warn") as hub):
        def post_all() -> int:
            statuses = [hub.post(it)[0] for it in batches(healthy.paths)]
            start = time.monotonic()
            for second, bodies in enumerate(schedule):
                time.sleep(max(0, start + second - time.monotonic()))
                statuses += [hub.post(it)[0] for it in bodies]
            return sum(it != 200 for it in statuses)

        hub.wait()
        refused = pool.submit(post_all)
        slowest = oldest = 0.0
        while not refused.done():
            asked = time.monotonic()
            oldest = max(oldest, hub.verdict()["age_s"])
            slowest = max(slowest, time.monotonic() - asked)
            time.sleep(0.5)
        events = [json.loads(body)["event"] for _, _, body in calls]
        return {"slowest": slowest, "oldest": oldest, "refused": refused.result(),
                "opened": events.count("opened"), "closed": events.count("closed")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=FAILURES, action="append")
    parser.add_argument("--seconds", type=int, default=40, help="for which the hub is fed")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the recordings")
    args = parser.parse_args()

    print("| Failure | Fabric | `diagnose` | Times the healthy one | Lossy links named | Findings "
          "| Hub: slowest answer | Oldest verdict | Refused | Webhook: opened, closed |")
    print("|---|---|---|---|---|---|---|---|---|---|")
    met = True
    for name in args.only or FAILURES:
        shape, choose = FAILURES[name]
        with tempfile.TemporaryDirectory() as temporary:
            folder = (args.keep or Path(temporary)) / name
            healthy = simulate(shape, folder)
            faulty, losses = broken(healthy, choose)
            usual_s, _ = diagnose(healthy.topology, folder / "observations.jsonl")
            cpu_s, verdict = diagnose(healthy.topology, faulty.write(folder / "faulty.jsonl"))
            hub = watch(healthy, faulty, args.seconds, Path(temporary))
        print(f"| `{name}` | {shape} | {cpu_s:.2f} s | {cpu_s / usual_s:.1f} "
              f"| {share_named(verdict, losses):.1%} | {len(verdict['findings'])} "
              f"| {hub['slowest']:.2f} s | {hub['oldest']:.1f} s | {hub['refused']} "
              f"| {hub['opened']}, {hub['closed']} |", flush=True)
        met &= (cpu_s <= 5 * usual_s and hub["slowest"] <= 1 and hub["oldest"] <= 5
                and hub["refused"] == hub["closed"] == 0)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
