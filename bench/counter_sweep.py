#!/usr/bin/python3
"""Times a sweep of a sysfs tree, beside node_exporter's infiniband collector on the same tree.

Needs Debian's prometheus-node-exporter, and `ninja -C build sweep_cost`. Exits 1 if a sweep takes
more than a quarter of that collector's CPU time.
"""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_RATIO = 0.25
SCRAPES = 100
PAUSE_S = 0.02  # both sides rest between turns, as in service, and so find the caches cold


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # the clock that clock_getcpuclockid() gives


def scrape_cost(tree: Path, *flags: str) -> tuple[float, int]:
    """The exporter's CPU seconds for one scrape, and the InfiniBand samples in it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with subprocess.Popen(["prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{port}",
                           f"--path.sysfs={tree}", "--web.disable-exporter-metrics",
                           "--collector.disable-defaults", *flags],
                          stderr=subprocess.PIPE, text=True) as exporter:
        try:
            assert exporter.stderr and any("Listening on" in line for line in exporter.stderr)
            connection = HTTPConnection("127.0.0.1", port)

            def scrape() -> bytes:
                connection.request("GET", "/metrics")
                return connection.getresponse().read()

            samples = scrape().count(b"\nnode_infiniband_")
            began = cpu_seconds(exporter.pid)
            for _ in range(SCRAPES):
                time.sleep(PAUSE_S)
                scrape()
            return (cpu_seconds(exporter.pid) - began) / SCRAPES, samples
        finally:
            exporter.kill()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="a folder that holds class/infiniband")
    parser.add_argument("--program", type=Path, default=ROOT / "build/bench/sweep_cost")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--alone", action="store_true", help="leave node_exporter out")
    args = parser.parse_args()

    theirs, ours = [], []
    for _ in range(args.rounds):
        if not args.alone:
            with_collector, samples = scrape_cost(args.tree, "--collector.infiniband")
            assert samples > 0, "node_exporter cannot read this tree"
            theirs.append(with_collector - scrape_cost(args.tree)[0])
        ours.append(json.loads(subprocess.check_output([args.program, args.tree])))

    sweep, recorded = (statistics.median(run[key] for run in ours)
                       for key in ("sweep_s", "recorded_s"))
    print(f"a sweep, {ours[0]['counters']} counters: {sweep * 1e3:.2f} ms")
    print(f"with its records as JSON: {recorded * 1e3:.2f} ms")
    if args.alone:
        return 0
    peer = statistics.median(theirs)
    print(f"node_exporter, {samples} samples: {peer * 1e3:.2f} ms")
    print(f"ratios to it: {sweep / peer:.3f} and {recorded / peer:.3f}")
    return 0 if sweep / peer <= MOST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
