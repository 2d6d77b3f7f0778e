#!/usr/bin/python3
"""One hub against thousands of simulated agents on loopback, with storage and inference running.

It needs `cmake --build build --target graylink hub_load`. It waits for the plan to settle, measures
a healthy fabric, and then slows one link and times the finding.
"""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from testbed.clickhouse import ClickHouse  # noqa: E402
from testbed.fabric import PROGRAM  # noqa: E402
from testbed.services import Service, cpu_seconds, until  # noqa: E402

LOAD = Path(PROGRAM).parent / "bench" / "hub_load"
SETTLED_SECONDS = 10


def measure(hub: Service, load: "subprocess.Popen[str]", duration: int) -> dict[str, Any]:
    seconds: list[Any] = []
    Thread(target=lambda: seconds.extend(map(json.loads, load.stdout or [])), daemon=True).start()

    def is_settled() -> bool:
        flows = [second["flows"] for second in seconds[-SETTLED_SECONDS:]]
        return len(flows) == SETTLED_SECONDS and min(flows) > 0.999 * max(flows)
    until(is_settled, 300, 1)
    settled = len(seconds) - SETTLED_SECONDS

    first, began = len(seconds), time.monotonic()
    hub_cpu, load_cpu = hub.cpu_seconds(), cpu_seconds(load.pid)
    updates = set()
    while time.monotonic() < began + duration or len(seconds) == first:
        updates.add(hub.verdict()["t"])
        time.sleep(0.5)
    elapsed = time.monotonic() - began
    hub_cpu, load_cpu = hub.cpu_seconds() - hub_cpu, cpu_seconds(load.pid) - load_cpu
    steady = seconds[first:]
    verdict = hub.verdict()
    false_findings = len(verdict["findings"])

    load.send_signal(signal.SIGUSR1)
    began = time.monotonic()
    findings = until(lambda: list(hub.verdict()["findings"]), pause=0.2)
    named = [[it.get("from"), it.get("to")] for it in findings]
    return {
        "agents": steady[-1]["agents"],
        "links": verdict["summary"]["links"],
        "unobserved links": len(verdict["unobserved"]),
        "flows": steady[-1]["flows"],
        "plan settled after, s": settled,
        "reports answered a second": round(statistics.mean(it["answered"] for it in steady)),
        "reports refused or late": sum(it["failed"] for it in steady),
        "slowest answer, s": max(it["slowest_s"] for it in steady),
        "tallies a second": round(statistics.mean(it["tallies"] for it in steady)),
        "MB received a second": round(statistics.mean(it["bytes"] for it in steady) / 1e6, 1),
        "verdicts a second": round(len(updates) / elapsed, 2),
        "hub's cores": round(hub_cpu / elapsed, 2),
        "simulated agents' cores": round(load_cpu / elapsed, 2),
        "hub's peak memory, MB": int(hub.proc_status("VmHWM")) // 1000,
        "findings while healthy": false_findings,
        "fault to finding, s": round(time.monotonic() - began, 1),
        "named the link": named == [steady[-1]["fault"]],
        "store errors": hub.metric("hub_store_errors_total"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="clos:32768", help="as `graylink simulate` takes it")
    parser.add_argument("--seconds", type=int, default=60, help="of steady measurement")
    parser.add_argument("--clickhouse", action="store_true", help="in place of SQLite")
    args = parser.parse_args()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        topology = json.loads(subprocess.check_output([LOAD, args.shape]))
        del topology["kind"]
        (folder / "fabric.json").write_text(json.dumps(topology))
        db = str(folder / "hub.db")
        if args.clickhouse:
            db = stack.enter_context(ClickHouse(folder)).url("bench")
        hub = stack.enter_context(Service("hub", "--topology", folder / "fabric.json", "--db", db))
        load = subprocess.Popen([LOAD, args.shape, str(hub.wait().port)], stdout=subprocess.PIPE,
                                text=True)
        stack.callback(load.kill)
        for name, value in measure(hub, load, args.seconds).items():
            print(f"{name:28}{value}")


if __name__ == "__main__":
    main()
