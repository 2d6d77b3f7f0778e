"""Slows one link of the fabric at random and lets graylink find it. scripts/demo.sh runs this."""

import json
import random
import subprocess
import sys

from testbed.fabric import PROGRAM, ROOT, Fault, finish, running_fabric
from testbed.scoring import mistakes

RECORDING = ROOT / "build" / "demo.jsonl"
PAGE = ROOT / "build" / "demo.html"


def say(text: str) -> None:
    print(f"demo: {text}", file=sys.stderr, flush=True)


def main() -> int:
    with running_fabric() as fabric:
        fault = Fault(random.choice(fabric.switch_links), "delay", "2ms")
        with fabric.impaired([fault]):
            say(f"one of the {len(fabric.switch_links)} directed links between switches is now "
                "slow, and graylink is not told which")
            say(f"running `graylink check` on each of {len(fabric.hosts)} hosts")
            outcome = finish(fabric.start_check("--topology", str(fabric.topology_file),
                                                "--record", str(RECORDING), "--html", str(PAGE),
                                                show_progress=True))
    print(f"\n{outcome.stdout}", flush=True)
    if outcome.statuses[0] == 2:
        return 1

    replay = subprocess.run([PROGRAM, "diagnose", "--json", RECORDING], stdout=subprocess.PIPE)
    wrong = mistakes(json.loads(replay.stdout), [fault])
    print(f"The fault was: {fault}. graylink {', '.join(wrong) or 'named it'}.")
    print(f"To see the verdict again: build/graylink diagnose {RECORDING.relative_to(ROOT)}")
    print(f"To see it drawn: open {PAGE.relative_to(ROOT)} in a browser")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
