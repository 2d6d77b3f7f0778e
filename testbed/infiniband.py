"""A leaf-spine subnet in the InfiniBand simulator, routed by opensm and read by the real tools.

The simulator carries management packets only, so no probe can cross it.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.services import until

SEARCH_PATH = os.environ["PATH"] + ":/usr/sbin"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "graylink" / "opensm"
FIRST_UPLINK = 5


def opensm() -> str:
    """Unpacked and never installed, since its package would start managing a real subnet."""
    program = CACHE / "usr/sbin/opensm"
    if not program.exists():
        CACHE.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=CACHE.parent) as folder:
            unpack = "apt-get download -qq opensm; dpkg-deb -x opensm_*.deb files"
            subprocess.run(["sh", "-ec", unpack], cwd=folder, check=True, timeout=300)
            Path(folder, "files").rename(CACHE)
    return str(program)


def describe(leaves: int, spines: int, hosts_per_leaf: int) -> str:
    """Leaf L has its hosts from port 1 and its spines from port 5, and is at port L of each."""
    nodes: dict[str, list[str]] = {}

    def cable(kind: str, a: str, a_port: int, b: str, b_port: int) -> None:
        nodes.setdefault(f'{kind} "{a}"', []).append(f'[{a_port}] "{b}"[{b_port}]')
        nodes.setdefault(f'Switch 12 "{b}"', []).append(f'[{b_port}] "{a}"[{a_port}]')

    for leaf in range(leaves):
        for port in range(1, hosts_per_leaf + 1):
            cable("Hca 1", f"gpu{leaf * hosts_per_leaf + port} mlx5_0", 1, f"leaf{leaf + 1}", port)
        for spine in range(spines):
            cable("Switch 12", f"leaf{leaf + 1}", FIRST_UPLINK + spine,
                  f"spine{spine + 1}", leaf + 1)
    return "".join("\n".join([node, *links]) + "\n\n" for node, links in nodes.items())


class Subnet:
    def __init__(self, folder: Path, simulator: "subprocess.Popen[str]", socket: str) -> None:
        self._folder = folder
        self._simulator = simulator
        [library] = Path("/usr/lib").glob("*/umad2sim/libumad2sim.so")
        self._environment = {"LD_PRELOAD": str(library), "IBSIM_SOCKNAME": socket,
                             "OSM_TMP_DIR": str(folder), "OSM_CACHE_DIR": str(folder)}

    def run(self, tool: str, *arguments: object) -> str:
        """What a tool prints on the first host. ibqueryerrors exits with 1 if it lists any."""
        program = shutil.which(tool, path=SEARCH_PATH) or tool
        result = subprocess.run([program, *map(str, arguments)],
                                capture_output=True, text=True, timeout=60, cwd=self._folder,
                                env=self._environment)
        if result.returncode not in (0, 1):
            raise RuntimeError(f"{tool} failed: {result.stdout}{result.stderr}")
        return result.stdout

    def set_counter(self, node: str, port: int, counter: str, value: int) -> None:
        assert self._simulator.stdin
        log = self._folder / "log"
        seen = len(log.read_text())
        print(f'PerformanceSet "{node}"[{port}] PortCounters.{counter}={value}',
              file=self._simulator.stdin, flush=True)
        until(lambda: "has been set" in log.read_text()[seen:], pause=0.02)


@contextmanager
def running_subnet(leaves: int = 3, spines: int = 2, hosts_per_leaf: int = 2) -> Iterator[Subnet]:
    with TemporaryDirectory() as name, open(Path(name, "log"), "w") as log:
        folder = Path(name)
        (folder / "net").write_text(describe(leaves, spines, hosts_per_leaf))
        simulator = subprocess.Popen(["stdbuf", "-o0", "ibsim", "-s", "net"], cwd=folder, text=True,
                                     stdin=subprocess.PIPE, stdout=log, stderr=log,
                                     env={**os.environ, "IBSIM_SOCKNAME": folder.name})
        try:
            until(lambda: "sim>" in (folder / "log").read_text(), pause=0.02)
            subnet = Subnet(folder, simulator, folder.name)
            subnet.run(opensm(), "--once", "--log_file", folder / "opensm.log")
            yield subnet
        finally:
            simulator.kill()
            simulator.wait()
