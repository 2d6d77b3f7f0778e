"""Times `history` on a hub with a year of every module's readings and 50,000 incidents, beside
`status` on the same hub, and scores its early warnings on those simulated modules."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.fabric import PROGRAM
from testbed.services import Service

TARGET_S = 1


def ask(hub: Service, *words: str) -> tuple[float, str]:
    """The median time of three, and the answer."""
    times = []
    for _ in range(3):
        began = time.monotonic()
        done = subprocess.run([PROGRAM, *words, "--hub", hub.url], capture_output=True, text=True,
                              check=False)
        times.append(time.monotonic() - began)
        if done.returncode == 2:
            sys.exit(done.stderr)
    return sorted(times)[1], done.stdout


def main(shape: str) -> bool:
    with TemporaryDirectory() as name:
        db, topology = Path(name) / "hub.db", Path(name) / "topology.json"
        line, *worn = subprocess.check_output(
            [Path(PROGRAM).parent / "bench/history_year", shape, db], text=True).splitlines()
        fabric = json.loads(line)
        del fabric["kind"]
        topology.write_text(json.dumps(fabric))
        print(f"{2 * len(fabric['links']):,} links: {db.stat().st_size / 1e6:.0f} MB")
        with Service("hub", "--db", db, "--topology", topology) as hub:
            peer = ask(hub.wait(), "status")[0]
            cable = hub.get("/api/v1/history?limit=1")["cables"][0]
            slowest = 0.0
            link = f"{cable['a']},{cable['b']}"
            for flags in ("--since=7d",), ("--json",), (f"--link={link}",), ("--at-risk",):
                seconds = ask(hub, "history", *flags)[0]
                slowest = max(slowest, seconds)
                print("history", *flags, f"{seconds:.2f} s, {seconds / peer:.1f} times status")
            risks = hub.get("/api/v1/risks")["at_risk"]
            reasons = " ".join(reason for it in risks for reason in it["reasons"])
            found = sum(f"at {port}," in reasons for port in worn)
            print(f"at risk: {found} of {len(worn)} worn modules, and {len(risks) - found} others")
            print("the hub's peak memory:", int(hub.proc_status("VmHWM")) // 1000, "MB")
    return slowest <= TARGET_S


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="clos:32768")
    sys.exit(not main(parser.parse_args().shape))
