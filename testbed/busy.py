"""The fabric with every link shaped to one rate, and an all-reduce running over it."""

import os
import random
import signal
import subprocess
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from testbed.fabric import TESTBED, Fabric, Link
from testbed.services import until
from testbed.troubles import Trouble, qdiscs

# Emulated CPUs can fill links this slow, and still have time for the probes.
LINK_KBIT = 8000
ALL_REDUCE = ["allreduce", "--kib=8", "--channels=2", "--qps=2"]


@contextmanager
def shaped(fabric: Fabric) -> Iterator[Callable[[Collection[Link], float], None]]:
    """Gives a function that leaves some links a share of the others' rate."""
    with qdiscs(fabric.switch_links + fabric.host_links) as set_qdisc:
        def shape(links: Collection[Link], share: float) -> None:
            set_qdisc(f"netem limit 100000 rate {LINK_KBIT * share:.0f}kbit", links)

        shape(fabric.switch_links + fabric.host_links, 1)
        yield shape


@contextmanager
def traffic(sender: str, *words: str, wrapper: Sequence[str] = ()) -> Iterator[None]:
    """Runs `testbed.sh traffic`, from when `sender` is seen to send until the block ends."""
    sent = Path(f"/sys/class/net/veth-{sender}/statistics/tx_bytes")
    enough = int(sent.read_text()) + 200_000
    job = subprocess.Popen([*wrapper, TESTBED, "traffic", *words, "--duration=600"],
                           stdout=subprocess.DEVNULL, process_group=0)
    try:
        until(lambda: int(sent.read_text()) > enough)
        yield
        if job.poll() is not None:
            raise RuntimeError(f"traffic {words[0]} broke off")
    finally:
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGTERM)
        job.wait()


def slow_link(fabric: Fabric, draw: random.Random, share: float) -> Trouble:
    link = draw.choice(fabric.switch_links)
    slow = draw.choice([[link], [link, (link[1], link[0])]])
    seed = draw.randrange(1, 9999)

    @contextmanager
    def slowed() -> Iterator[None]:
        with shaped(fabric) as shape:
            shape(slow, share)
            with traffic(fabric.hosts[0], *ALL_REDUCE, f"--seed={seed}"):
                yield

    arrow = " → " if len(slow) == 1 else " ↔ "
    return Trouble(f"{share:.0%} of the rate on {arrow.join(link)}", [link, (link[1], link[0])],
                   ["reduced_rate"], has_job=True, before=slowed)


def overloaded_link(fabric: Fabric, draw: random.Random) -> Trouble:
    """Beside the all-reduce, two hosts on other leaves write to a third."""
    link = draw.choice([link for link in fabric.host_links if "/" in link[1]])
    receiver = link[1].partition("/")[0]
    afar = [end.partition("/")[0] for start, end in fabric.host_links
            if "/" in end and start != link[0]]
    first, second = draw.sample(afar, 2)
    seed = draw.randrange(1, 9999)

    def writes(sender: str) -> list[str]:
        # A QP that waits out a timeout sends nothing, so it takes several to keep a link full.
        return ["bw", "--from", sender, "--to", receiver, "--size=8192", "--tx-depth=4",
                "--qp=4", "--qp-timeout=17"]

    @contextmanager
    def overloaded() -> Iterator[None]:
        idle = ["chrt", "--idle", "0"]  # they poll without rest
        with (shaped(fabric), traffic(first, *writes(first), wrapper=idle),
              traffic(second, *writes(second), wrapper=idle),
              traffic(receiver, *ALL_REDUCE, f"--seed={seed}")):
            yield

    return Trouble(f"{first} and {second} writing to {receiver}", [link, (link[1], link[0])],
                   ["congestion"], has_job=True, before=overloaded)


def healthy_links(fabric: Fabric, draw: random.Random) -> Trouble:
    seed = draw.randrange(1, 9999)

    @contextmanager
    def busy() -> Iterator[None]:
        with shaped(fabric), traffic(fabric.hosts[0], *ALL_REDUCE, f"--seed={seed}"):
            yield

    return Trouble("an all-reduce", [], must_be_found=False, has_job=True, before=busy)


BUSY_TROUBLES: dict[str, Callable[[Fabric, random.Random], Trouble]] = {
    "busy-half-rate": lambda fabric, draw: slow_link(fabric, draw, 0.5),
    "busy-quarter-rate": lambda fabric, draw: slow_link(fabric, draw, 0.25),
    "busy-overloaded": overloaded_link,
    "busy-healthy": healthy_links,
}
