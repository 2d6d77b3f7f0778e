"""Drives the running Soft-RoCE fabric: faults, background load, and checks with one process a host.

graylink is given the cabling and nothing else. It is never told of a fault.
"""

import json
import os
import random
import socket
import subprocess
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from signal import SIGTERM
from tempfile import TemporaryDirectory
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = os.environ.get("GRAYLINK_PROGRAM", str(ROOT / "build" / "graylink"))
TESTBED = ROOT / "scripts" / "testbed.sh"
TIME_LIMIT_S = 120
PORTS = range(10_000, 18_000)

Link = tuple[str, str]


@dataclass(frozen=True)
class Fault:
    link: Link
    symptom: str  # "delay", "loss" or "rate"
    size: str

    def __str__(self) -> str:
        return f"{self.link[0]} → {self.link[1]} {self.symptom} {self.size}"


@dataclass
class Outcome:
    """What rank 0 printed, and the exit status of each rank."""

    stdout: str
    stderr: str
    statuses: list[int]

    @property
    def verdict(self) -> dict[str, Any]:
        verdict: dict[str, Any] = json.loads(self.stdout)
        return verdict


def testbed(*args: str) -> str:
    return subprocess.run([TESTBED, *args], stdout=subprocess.PIPE, text=True, check=True,
                          timeout=TIME_LIMIT_S).stdout


def free_port() -> int:
    """A port that is this process's until it ends, even while nothing listens on it.

    The kernel hands out none this low, and other test processes respect the reservation.
    """
    for port in random.sample(PORTS, len(PORTS)):
        with socket.socket(socket.AF_UNIX) as reservation, socket.socket() as probe:
            with suppress(OSError):
                reservation.bind(f"\0graylink-test-port-{port}")
                probe.bind(("127.0.0.1", port))
                reservation.detach()
                return port
    raise RuntimeError("no port is free")


def finish(ranks: Sequence["subprocess.Popen[str]"]) -> Outcome:
    try:
        stdout, stderr = ranks[0].communicate(timeout=TIME_LIMIT_S)
        return Outcome(stdout, stderr or "", [rank.wait(TIME_LIMIT_S) for rank in ranks])
    finally:
        for rank in ranks:
            rank.kill()


class Fabric:
    def __init__(self, topology_file: Path) -> None:
        self.topology_file = topology_file
        topology = json.loads(topology_file.read_text())
        self.hosts: list[str] = [host["name"] for host in topology["hosts"]]
        links = [link for cable in topology["links"]
                 for link in ((cable["a"], cable["b"]), (cable["b"], cable["a"]))]
        self.host_links: list[Link] = [link for link in links if "/" in link[0] + link[1]]
        self.switch_links: list[Link] = [link for link in links if link not in self.host_links]

    @contextmanager
    def impaired(self, faults: Collection[Fault]) -> Iterator[None]:
        try:
            for fault in faults:
                testbed("fault", *fault.link, fault.symptom, fault.size)
            yield
        finally:
            for fault in faults:
                testbed("fault", *fault.link, "clear")

    @contextmanager
    def loaded(self, load: str) -> Iterator[None]:
        """Runs "ib_write_bw" across the spines, a "cpu hog" on every CPU, or "nothing"."""
        loads: dict[str, list[list[str]]] = {
            "nothing": [],
            # On Linux 6.1 its connection sometimes breaks, so it is started again.
            "ib_write_bw": [["sh", "-c", 'while :; do "$0" traffic bw --duration=600; done',
                             str(TESTBED)]],
            "cpu hog": [["sh", "-c", "while :; do :; done"]] * (os.cpu_count() or 1),
        }
        workers = [subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True)
                   for command in loads[load]]
        try:
            if load == "ib_write_bw":
                self._wait_for_traffic()
            yield
            if load == "ib_write_bw":
                self._wait_for_traffic()
        finally:
            for worker in workers:
                os.killpg(worker.pid, SIGTERM)
                worker.wait()

    def _wait_for_traffic(self) -> None:
        counter = Path(f"/sys/class/net/veth-{self.hosts[0]}/statistics/tx_bytes")
        enough = int(counter.read_text()) + 1_000_000
        deadline = time.monotonic() + TIME_LIMIT_S
        while int(counter.read_text()) < enough:
            if time.monotonic() > deadline:
                raise TimeoutError("ib_write_bw sends nothing")
            time.sleep(0.1)

    def start_check(self, *flags: str, absent: Collection[str] = (),
                    show_progress: bool = False) -> list["subprocess.Popen[str]"]:
        rendezvous = f"127.0.0.1:{free_port()}"
        return [
            subprocess.Popen(
                [PROGRAM, "check", "--name", host, "--device", f"rxe{rank + 1}",
                 "--rendezvous", rendezvous, "--rank", str(rank), "--ranks", str(len(self.hosts)),
                 *(flags if rank == 0 else [flag for flag in flags if flag == "--ipv6"])],
                stdout=subprocess.PIPE, text=True,
                stderr=subprocess.PIPE if rank == 0 and not show_progress else None)
            for rank, host in enumerate(self.hosts) if host not in absent]

    def check(self, *flags: str) -> Outcome:
        return finish(self.start_check("--topology", str(self.topology_file), "--json", *flags))


@contextmanager
def running_fabric() -> Iterator[Fabric]:
    with TemporaryDirectory() as folder:
        testbed("up", "fabric")
        try:
            topology_file = Path(folder) / "topology.json"
            topology_file.write_text(testbed("topology"))
            yield Fabric(topology_file)
        finally:
            testbed("down")
