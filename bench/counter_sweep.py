#!/usr/bin/python3
"""Times a sweep of a sysfs tree, beside node_exporter's infiniband collector on the same tree.

Needs Debian's prometheus-node-exporter. Exits 1 if graylink takes more than a quarter of that
collector's CPU time.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_RATIO = 0.25
ROUNDS = 5
SCRAPES = 200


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
                scrape()
            return (cpu_seconds(exporter.pid) - began) / SCRAPES, samples
        finally:
            exporter.kill()


def sweep_cost(program: Path, tree: Path, ports: int) -> float:
    """CPU seconds to read every port, work out increments and write them, start-up included."""
    with tempfile.NamedTemporaryFile("r") as recording:
        process = subprocess.Popen([program, "counters", "--path.sysfs", tree, "--interval=20ms",
                                    "--duration=6s", "--record", recording.name],
                                   stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode == 0
        sweeps = sum('"counts"' in line for line in recording) / ports
    return (usage.ru_utime + usage.ru_stime) / sweeps


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="a folder that holds class/infiniband")
    parser.add_argument("--program", type=Path, default=ROOT / "build/graylink")
    args = parser.parse_args()

    ports = json.loads(subprocess.check_output(
        [args.program, "counters", "--json", "--path.sysfs", args.tree]))["ports"]
    theirs, ours = [], []
    for _ in range(ROUNDS):
        with_collector, samples = scrape_cost(args.tree, "--collector.infiniband")
        assert samples > 0, "node_exporter cannot read this tree"
        theirs.append(with_collector - scrape_cost(args.tree)[0])
        ours.append(sweep_cost(args.program, args.tree, len(ports)))

    ratio = statistics.median(ours) / statistics.median(theirs)
    print(f"node_exporter  {statistics.median(theirs) * 1e3:.2f} ms for {samples} samples")
    print(f"graylink       {statistics.median(ours) * 1e3:.2f} ms for "
          f"{sum(len(port['counters']) for port in ports)} counters on {len(ports)} ports")
    print(f"ratio          {ratio:.3f}")
    return 0 if ratio <= MOST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
