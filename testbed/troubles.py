"""Troubles other than a steady delay or loss, each with what a right verdict says of it.

Some are bad cables and some only look like one. graylink is told of none.
"""

import os
import random
import signal
import subprocess
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed.fabric import TESTBED, Fabric, Link, Outcome, finish, testbed
from testbed.scoring import link_of
from testbed.services import until

Ranks = Sequence["subprocess.Popen[str]"]
CGROUPS = Path("/sys/fs/cgroup")


@dataclass
class Trouble:
    """`before` holds for the whole check, and `during` from when probes are flowing."""

    description: str
    places: Collection[Link]  # as scoring.link_of gives them; a finding elsewhere is wrong
    causes: Collection[str] = ()  # a finding there must give one of these, if any are listed
    must_be_found: bool = True
    has_job: bool = False  # which may fill any link, so congestion elsewhere is true as well
    before: Callable[[], AbstractContextManager[None]] = nullcontext
    during: Callable[[Ranks], AbstractContextManager[None]] = lambda _: nullcontext()

    def check(self, fabric: Fabric, recording: Path, *flags: str) -> Outcome:
        recording.unlink(missing_ok=True)
        with self.before():
            ranks = fabric.start_check("--topology", str(fabric.topology_file), "--json",
                                       "--record", str(recording), *flags)
            until(lambda: recording.exists() and b'"probe"' in recording.read_bytes())
            with self.during(ranks):
                return finish(ranks)

    def mistakes(self, verdict: dict[str, Any]) -> list[str]:
        wrong = []
        found = False
        for finding in verdict["findings"]:
            suspects = [link_of(suspect) for suspect in [finding, *finding["alternatives"]]]
            here = all(suspect in self.places for suspect in suspects)
            is_right = here and (not self.causes or finding["cause"] in self.causes)
            if not is_right and self.has_job and finding["cause"] == "congestion":
                continue
            found = found or here
            if not is_right:
                names = " or ".join(" → ".join(suspect) for suspect in suspects)
                wrong.append(f"blamed {names} for {finding['symptom']} by {finding['cause']}")
        if self.must_be_found and not found:
            wrong.append(f"missed {self.description}")
        return wrong


@contextmanager
def taking_turns(turns: Sequence[tuple[Callable[[], object], float]]) -> Iterator[None]:
    """Does each thing and waits its seconds, round and round. The last is also done at the end."""
    done = threading.Event()

    def work() -> None:
        while not done.is_set():
            for action, seconds in turns:
                action()
                done.wait(seconds)

    worker = threading.Thread(target=work)
    worker.start()
    try:
        yield
    finally:
        done.set()
        worker.join()


@contextmanager
def impairment(link: Link, words: str) -> Iterator[None]:
    testbed("fault", *link, *words.split())
    try:
        yield
    finally:
        testbed("fault", *link, "clear")


@contextmanager
def qdiscs(links: Collection[Link]) -> Iterator[Callable[[str, Collection[Link]], None]]:
    """Gives a function that sets a qdisc on any of these links at once, starting no process."""
    def port(link: Link) -> tuple[str, str]:
        start, end = (name.partition("/")[0] for name in link)
        return ("", f"veth-{start}") if "/" in link[0] else (f"gl-{start}", f"to-{end}")

    shells = {space: subprocess.Popen(["tc", *(["-netns", space] if space else []), "-batch", "-"],
                                      stdin=subprocess.PIPE, text=True)
              for space in {port(link)[0] for link in links}}

    def tell(verb: str, words: str, which: Collection[Link] = links) -> None:
        for space, device in map(port, which):
            print(f"qdisc {verb} dev {device} root {words}", file=shells[space].stdin, flush=True)

    tell("replace", "netem")
    try:
        yield lambda words, which: tell("replace", words, which)
    finally:
        tell("delete", "")
        for shell in shells.values():
            shell.communicate()
    if any(shell.returncode for shell in shells.values()):
        raise RuntimeError("tc failed")


def host_places(host: str) -> list[Link]:
    return [("host", host), ("nic", f"{host}/nic0")]


def reduced_rate(fabric: Fabric, draw: random.Random) -> Trouble:
    link = draw.choice(fabric.switch_links)
    return Trouble(f"2 Mb/s on {' → '.join(link)}", [link], ["reduced_rate"],
                   before=lambda: impairment(link, "rate 2mbit"))


def large_packet_loss(fabric: Fabric, draw: random.Random) -> Trouble:
    link = draw.choice(fabric.switch_links)
    return Trouble(f"15% loss of large packets on {' → '.join(link)}", [link],
                   ["silent_drop", "undetermined"],
                   before=lambda: impairment(link, "large loss 15%"))


def flapping_link(fabric: Fabric, draw: random.Random) -> Trouble:
    link = draw.choice(fabric.switch_links)
    cable = [link, (link[1], link[0])]

    @contextmanager
    def flapping() -> Iterator[None]:
        with (qdiscs(cable) as impair,
              taking_turns([(lambda: impair("netem loss 100%", cable), 1.5),
                            (lambda: impair("netem loss 0%", cable), 2.5)])):
            yield

    return Trouble(f"outages of {' – '.join(link)}", cable, ["flap"], before=flapping)


def stopped_agent(fabric: Fabric, draw: random.Random) -> Trouble:
    rank = draw.randrange(1, len(fabric.hosts))  # rank 0 gives the verdict

    @contextmanager
    def stopping(ranks: Ranks) -> Iterator[None]:
        ranks[rank].kill()
        yield

    host = fabric.hosts[rank]
    return Trouble(f"the agent of {host} killed", host_places(host), during=stopping)


def throttled_agent(fabric: Fabric, draw: random.Random) -> Trouble:
    rank = draw.randrange(1, len(fabric.hosts))

    @contextmanager
    def throttling(ranks: Ranks) -> Iterator[None]:
        (CGROUPS / "cgroup.subtree_control").write_text("+cpu")
        group = CGROUPS / "graylink-throttled"
        group.mkdir()
        (group / "cpu.max").write_text("25000 100000")
        (group / "cgroup.procs").write_text(str(ranks[rank].pid))
        # A busy neighbour spends the group's share, however little the agent itself needs.
        hog = subprocess.Popen(["chrt", "--idle", "0", "sh", "-c", "while :; do :; done"])
        try:
            (group / "cgroup.procs").write_text(str(hog.pid))
            yield
            if "nr_throttled 0\n" in (group / "cpu.stat").read_text():
                raise RuntimeError("the agent was never throttled")
        finally:
            (group / "cpu.max").write_text("max")
            hog.kill()
            hog.wait()
            ranks[rank].wait()
            group.rmdir()

    host = fabric.hosts[rank]
    return Trouble(f"the agent of {host} throttled", host_places(host), must_be_found=False,
                   during=throttling)


def congested_link(fabric: Fabric, draw: random.Random, steady: bool = False) -> Trouble:
    """Two hosts write to a third. Soft-RoCE cannot fill a veth, so every host's cable is slowed."""
    link = draw.choice([link for link in fabric.host_links if "/" in link[1]])
    receiver = link[1].partition("/")[0]
    beside = [end for start, end in fabric.host_links if start == link[0]]
    afar = [start for start, _ in fabric.host_links if "/" in start and start not in beside]
    senders = [next(nic for nic in beside if nic != link[1]), draw.choice(afar)]
    received = Path(f"/sys/class/net/veth-{receiver}/statistics/rx_bytes")

    @contextmanager
    def incast() -> Iterator[None]:
        with ExitStack() as stack:
            shape = stack.enter_context(qdiscs(fabric.host_links))
            shape("tbf rate 10mbit burst 16k limit 4m", fabric.host_links)
            # They poll without rest, and must not take the CPUs from every host's agent.
            writers = [subprocess.Popen(["chrt", "--idle", "0", TESTBED, "traffic", "bw",
                                         "--from", sender, "--to", receiver, "--size=32768",
                                         "--tx-depth=4", "--duration=600", "--qp-timeout=18"],
                                        stdout=subprocess.DEVNULL, process_group=0)
                       for sender in senders]

            def tell(number: int) -> None:
                for writer in writers:
                    os.killpg(writer.pid, number)

            for writer in writers:
                stack.callback(writer.wait)
                stack.callback(os.killpg, writer.pid, signal.SIGTERM)
            enough = int(received.read_text()) + 1_000_000
            until(lambda: int(received.read_text()) > enough)
            if not steady:  # a training job talks for a part of each step
                stack.enter_context(taking_turns([(lambda: tell(signal.SIGSTOP), 0.6),
                                                  (lambda: tell(signal.SIGCONT), 1.0)]))
            yield
            if any(writer.poll() is not None for writer in writers):
                raise RuntimeError("ib_write_bw broke off")

    # A sender's own cable holds a queue too.
    filled = [(start, end) for start, end in fabric.host_links
              if {start, end} & {link[1], *senders}]
    return Trouble(f"{' and '.join(senders)} writing to {receiver}", filled, ["congestion"],
                   must_be_found=False, before=incast)


TROUBLES: dict[str, Callable[[Fabric, random.Random], Trouble]] = {
    "reduced-rate": reduced_rate,
    "large-packet-loss": large_packet_loss,
    "flapping-link": flapping_link,
    "stopped-agent": stopped_agent,
    "throttled-agent": throttled_agent,
    "congested-link": congested_link,
    "steadily-congested-link": lambda fabric, draw: congested_link(fabric, draw, steady=True),
}
