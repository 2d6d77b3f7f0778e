"""Replays a full circuit on `testbed.sh up wan`, and asks graylink whose bytes filled it.

Many jobs of one user read one file from the New York filer, while a small transfer crawls.
graylink is given the sites file and nothing else.

Usage: python3 -m testbed.wan_case [JOBS [LEDGER]]
"""

import ctypes
import json
import os
import pwd
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from testbed.fabric import PROGRAM
from testbed.services import until
from testbed.wan_transfer import fetch

STATE = Path("/run/graylink-testbed")
SITES = STATE / "sites.yaml"
MOVER = str(Path(PROGRAM).with_name("wan_mover"))
TIME_LIMIT_S = 240

USER, WORKFLOW, FILE = "nobody", "genome-align", "/reference/hg38.fa"
FILE_BYTES = 16_384


@contextmanager
def at(site: str) -> Iterator[None]:
    """Puts this thread, and so the sockets and processes that it makes, in a site."""
    setns = ctypes.CDLL(None, use_errno=True).setns
    with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/gl-{site}") as there:
        if setns(there.fileno(), 0) != 0:
            raise OSError(ctypes.get_errno(), "setns")
        try:
            yield
        finally:
            setns(home.fileno(), 0)


def move(*arguments: object, user: str = "root", variables: Mapping[str, str] | None = None) -> int:
    """Runs the mover in Chicago, and returns the bytes that it says it moved."""
    with at("chicago"):
        return int(subprocess.check_output(
            [MOVER, str(pwd.getpwnam(user).pw_uid), *map(str, arguments)], env=variables or {},
            timeout=TIME_LIMIT_S))


def transfer(owner: str, task: str, path: str, size: int) -> None:
    with at("chicago"):
        fetch(socket.socket(), owner, task, path, size)


@contextmanager
def recording(db: Path, sites: Path = SITES) -> Iterator[None]:
    log = db.with_suffix(".log")
    with log.open("w") as file, subprocess.Popen(
            [PROGRAM, "wan", "record", "--sites", sites, "--db", db], stderr=file) as recorder:
        try:
            until(lambda: "recording" in log.read_text() or recorder.poll() is not None)
            if recorder.poll() is None:
                yield
                recorder.send_signal(signal.SIGINT)
            if recorder.wait(120) != 0:
                raise RuntimeError(log.read_text())
        finally:
            recorder.kill()


def ask(db: Path | str, question: str, *flags: object) -> Any:
    return json.loads(subprocess.check_output(
        [PROGRAM, "wan", question, "--db", db, "--json", *map(str, flags)], timeout=TIME_LIMIT_S))


def replay(jobs: int) -> None:
    """Each job reads past the page cache, as it would on a host of its own."""
    path = STATE / f"filer{FILE}"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(os.urandom(FILE_BYTES))
    with ThreadPoolExecutor() as pool:
        crawling = pool.submit(transfer, "carol", "nightly-sync", "/results/run7.tar", 600_000)
        move("jobs", STATE / f"nfs4{FILE}", jobs, user=USER,
             variables={"SLURM_JOB_NAME": WORKFLOW, "SLURM_JOB_ID": "4711"})
        crawling.result()


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        ledger = Path(sys.argv[2]) if len(sys.argv) > 2 else Path(folder) / "wan.db"
        with recording(ledger):
            replay(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
        for command in ("top", "coverage"):
            print(f"\n$ graylink wan {command} --db wan.db", flush=True)
            subprocess.run([PROGRAM, "wan", command, "--db", ledger], check=True)
