"""A hub, an agent on each host of the Soft-RoCE fabric, and an OTLP receiver."""

import json
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed.fabric import Fabric, Fault
from testbed.scoring import mistakes
from testbed.services import Service, receiver, until


@dataclass
class Sighting:
    """The verdict during a fault, and the seconds until each place showed it and it cleared."""

    verdict: dict[str, Any]
    seconds: dict[str, float]


@dataclass
class Cluster:
    fabric: Fabric
    hub: Service
    db: Path
    agents: dict[str, Service]
    exported: list[tuple[float, str, bytes]]

    def wait_until_healthy(self) -> None:
        def is_healthy() -> bool:
            verdict = self.hub.verdict()
            return bool(verdict["status"] == "healthy" and not verdict["unobserved"]
                        and verdict["summary"]["agents"] == len(self.agents)
                        and verdict["summary"]["silent_agents"] == 0)
        until(is_healthy, pause=0.5)

    def settle(self) -> None:
        """Waits until the hub has weighed every probe that was lost up to now, and is content."""
        reports = self.hub.metric("hub_batches_total") + 5 * len(self.agents)
        until(lambda: self.hub.metric("hub_batches_total") > reports, pause=0.5)
        self.wait_until_healthy()

    def replace_device(self, host: str) -> None:
        """Removes a host's RDMA device, adds it again, and waits for its agent to take it up."""
        device = f"rxe{self.fabric.hosts.index(host) + 1}"
        agent, news = self.agents[host], f"probing from {device} "
        before = agent.log.count(news)
        # Deleting waits until every process has closed the device.
        for words in ["delete", device], ["add", device, "type", "rxe", "netdev", f"veth-{host}"]:
            subprocess.run(["rdma", "link", *words], check=True, timeout=30)
        until(lambda: agent.log.count(news) > before)

    def opened(self) -> list[dict[str, Any]]:
        """Each finding that the hub has ever opened, as it was then."""
        with closing(sqlite3.connect(f"file:{self.db}?mode=ro", uri=True)) as db:
            rows = db.execute("SELECT json FROM findings WHERE event = 'opened' ORDER BY id")
            return [json.loads(text) for text, in rows]

    def sight(self, fault: Fault, exactly: bool = False) -> Sighting:
        """Injects a fault until it shows everywhere, and then waits for it to clear.

        At first a finding may have alternatives. With `exactly`, they must have been ruled out.
        """
        source, target = fault.link
        self.exported.clear()
        places: dict[str, Callable[[], object]] = {
            "page": lambda: self.hub.get("/api/v1/page/overview")["status"] == "degraded",
            "metrics": lambda: any(f'"{source}"' in line and f'"{target}"' in line for line in
                                   self.hub.request("/metrics")[1].splitlines()
                                   if line.startswith("graylink_finding_info")),
            "OTLP": lambda: any(path == "/v1/logs" and b"opened" in body and source.encode() in body
                                for _, path, body in self.exported)}
        if exactly:
            places["exactly"] = lambda: not mistakes(self.hub.verdict(), [fault])
        seconds: dict[str, float] = {}
        with self.fabric.impaired([fault]):
            began = time.monotonic()

            def all_show_it() -> bool:
                for place, shows in places.items():
                    if place not in seconds and shows():
                        seconds[place] = time.monotonic() - began
                return len(seconds) == len(places)
            until(all_show_it, 60, 0.25)
            verdict = self.hub.verdict()
        began = time.monotonic()
        until(lambda: not self.hub.verdict()["findings"], pause=0.5)
        return Sighting(verdict, seconds | {"cleared": time.monotonic() - began})


@contextmanager
def running_cluster(fabric: Fabric, db: Path, *hub_flags: str) -> Iterator[Cluster]:
    with ExitStack() as stack:
        collector, exported = stack.enter_context(receiver())
        hub = stack.enter_context(Service("hub", "--topology", fabric.topology_file, "--db", db,
                                          *hub_flags,
                                          environment={"OTEL_EXPORTER_OTLP_ENDPOINT": collector}))
        hub.wait()
        agents = {host: stack.enter_context(Service("agent", "--hub", hub.url, "--name", host,
                                                    "--device", f"rxe{number}",
                                                    "--no-collector.syscalls"))
                  for number, host in enumerate(fabric.hosts, 1)}
        cluster = Cluster(fabric, hub, db, agents, exported)
        cluster.wait_until_healthy()
        yield cluster
