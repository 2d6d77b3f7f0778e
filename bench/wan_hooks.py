"""What the TCP hooks add to a send and a receive, beside libbpf-tools' tcptop in the same run.

Usage: scripts/vm.sh python3 -m bench.wan_hooks [TURNS]
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.services import until
from testbed.wan_case import MOVER, ask, recording

ROUNDS = 20  # of 1,000 calls each; the fastest counts
SITES = "sites: {here: 127.0.0.1, there: 127.0.0.2}"


@contextmanager
def tcptop() -> Iterator[None]:
    with subprocess.Popen(["/usr/sbin/tcptop", "-C", "3600"], stdout=subprocess.DEVNULL) as peer:
        try:
            hooks = Path("/sys/kernel/debug/kprobes/list")
            wanted = ("tcp_sendmsg", "tcp_cleanup_rbuf")
            until(lambda: all(it in hooks.read_text() for it in wanted))
            yield
        finally:
            peer.terminate()


def time_calls(watcher: AbstractContextManager[None]) -> list[int]:
    """Nanoseconds a send, nanoseconds a receive, and the bytes moved."""
    with watcher:
        return [int(word) for word in subprocess.check_output(
            [MOVER, "0", "time", "127.0.0.2", str(ROUNDS), "127.0.0.1"], timeout=120).split()]


def main(turns: int) -> None:
    if not Path("/sys/kernel/debug/kprobes").exists():
        subprocess.run(["mount", "-t", "debugfs", "debugfs", "/sys/kernel/debug"], check=True)
    times: dict[str, list[list[int]]] = {"none": [], "graylink": [], "tcptop": []}
    with TemporaryDirectory() as folder:
        db, sites = Path(folder) / "wan.db", Path(folder) / "sites.yaml"
        sites.write_text(SITES)
        for _ in range(turns):
            times["none"].append(time_calls(nullcontext()))
            times["graylink"].append(time_calls(recording(db, sites)))
            times["tcptop"].append(time_calls(tcptop()))
        if ask(db, "top")["total_bytes"] != sum(moved for _, _, moved in times["graylink"]):
            sys.exit("the hooks did not count what was timed")
    for column, call in enumerate(("send", "receive")):
        bare, ours, theirs = (min(turn[column] for turn in it) for it in times.values())
        print(f"{call}: {bare} ns bare, graylink adds {ours - bare}, tcptop adds {theirs - bare}, "
              f"ratio {(ours - bare) / (theirs - bare):.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
