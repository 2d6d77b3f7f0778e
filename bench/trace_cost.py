#!/usr/bin/python3
"""What the tracer adds to a successful call, against an fentry and fexit pair that only times it.

    apt-get install bpftrace strace
    cmake --build build --target graylink trace_cost
    scripts/vm.sh /usr/bin/python3 -B -m bench.trace_cost

One process makes the calls throughout, and each way of tracing takes its turn in every round. It
exits with 1 if the tracer adds more than twice what the pair does, or sends anything to user space.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.fabric import PROGRAM, ROOT, testbed
from testbed.services import until

PRINT_EVERY_CALL = """
BEGIN { printf("attached\\n"); }
kretprobe:ib_uverbs_ioctl, kretprobe:ib_uverbs_write {
    printf("%d %s %s %d\\n", pid, comm, probe, retval);
}"""
MOST_RATIO = 2

Times = dict[str, float]


@contextmanager
def attached(command: list[str], ready: str, log: Path) -> Iterator[None]:
    with log.open("w") as output:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output)
    try:
        until(lambda: ready in log.read_text() or process.poll() is not None)
        if process.poll() is not None:
            sys.exit(f"{command[0]} ended: {log.read_text()}")
        time.sleep(0.5)
        yield
        process.send_signal(signal.SIGINT)
        process.wait(120)
    finally:
        process.kill()


def measure(worker: "subprocess.Popen[str]", batches: int) -> Times:
    assert worker.stdin and worker.stdout
    print(batches, file=worker.stdin, flush=True)
    times: Times = json.loads(worker.stdout.readline())
    return times


def run(args: argparse.Namespace, folder: Path) -> tuple[dict[str, Times], int]:
    """The least time of each call under each way of tracing, and the tracer's messages."""
    worker = subprocess.Popen([args.worker, "rxe-a"], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, text=True)
    os.sched_setaffinity(worker.pid, {1})
    events = folder / "events"
    cheap = {"nothing": (["sh", "-c", "echo attached; exec cat"], "attached"),
             "fentry and fexit": ([args.worker, "pair"], "attached"),
             "graylink trace": ([PROGRAM, "trace", "--json", "--summary", "--output", str(events)],
                                "tracing")}
    dear = {"bpftrace": (["bpftrace", "-B", "line", "-e", PRINT_EVERY_CALL], "attached"),
            "strace": (["strace", "-o", str(folder / "strace"), "-p", str(worker.pid)], "attached")}
    best: dict[str, Times] = {}
    messages, few = 0, max(1, args.batches // 5)
    try:
        measure(worker, few)
        for turn in range(args.rounds):
            with_peers = turn == args.rounds - 1 and not args.alone
            for name, (command, ready) in (cheap | dear if with_peers else cheap).items():
                with attached(command, ready, folder / "log"):
                    for _ in range(4 if name in cheap else 1):
                        batches = args.batches if name in cheap else few
                        for call, taken in measure(worker, batches).items():
                            least = best.setdefault(name, {})
                            least[call] = min(taken, least.get(call, taken))
            messages += json.loads(events.read_text().splitlines()[-1])["messages"]
    finally:
        worker.kill()
    return best, messages


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--batches", type=int, default=100, help="of calls in each measurement")
    parser.add_argument("--alone", action="store_true", help="leave bpftrace and strace out")
    parser.add_argument("--worker", default=str(ROOT / "build/bench/trace_cost"))
    args = parser.parse_args()
    testbed("up", "pair")
    try:
        with TemporaryDirectory() as folder:
            best, messages = run(args, Path(folder))
    finally:
        testbed("down")

    bare = best.pop("nothing")
    print(f"Linux {os.uname().release}: microseconds added to a call, and times the pair's\n")
    print("| Call | Untraced | " + " | ".join(best) + " |\n|" + "---|" * (len(best) + 2))
    worst = 0.0
    for call, alone in bare.items():
        added = {name: times[call] - alone for name, times in best.items()}
        pair = added["fentry and fexit"]
        worst = max(worst, added["graylink trace"] / pair if pair > 0 else float("inf"))
        print(f"| `{call}` | {alone / 1e3:.1f} | " + " | ".join(
            f"{it / 1e3:.1f} ({it / pair:.1f}×)" for it in added.values()) + " |")
    print(f"\nMessages from the kernel to the tracer: {messages}")
    return 0 if worst <= MOST_RATIO and messages == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
