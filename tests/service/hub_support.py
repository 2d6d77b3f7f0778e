"""A fabric of nine hosts, and batches about it."""

import json
from contextlib import contextmanager
from itertools import permutations, product
from threading import Event, Thread

LEAF = {f"gpu{n}/nic0": f"leaf{(n + 2) // 3}" for n in range(1, 10)}
TOPOLOGY = {
    "hosts": [{"name": nic[:4], "nics": [{"name": nic}]} for nic in LEAF],
    "switches": [{"name": name} for name in ("leaf1", "leaf2", "leaf3", "spine1", "spine2")],
    "links": [{"a": nic, "b": leaf} for nic, leaf in LEAF.items()]
    + [{"a": f"leaf{a}", "a_port": f"swp{b}", "b": f"spine{b}"} for a in (1, 2, 3) for b in (1, 2)]}
UPLINK = ("leaf1", "spine2")


def batch(*lossy, sent=1000):
    """A flow each way between all NICs, by each spine. The links named lose 5%."""
    lines = []
    for (src, dst), spine in product(permutations(LEAF, 2), (1, 2)):
        path = [LEAF[src]] if LEAF[src] == LEAF[dst] else [LEAF[src], f"spine{spine}", LEAF[dst]]
        crossed = set(zip([src, *path], [*path, dst])) & set(lossy)
        lines.append({"src": src, "dst": dst, "sport": 50000 + spine, "path": path, "sent": sent,
                      "lost": len(crossed) * sent // 20})
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


@contextmanager
def posting(hub, lines):
    done = Event()

    def post():
        while not done.is_set():
            hub.post(lines)
            done.wait(1)

    thread = Thread(target=post)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def links(verdict):
    return [(finding["from"], finding["to"]) for finding in verdict["findings"]]


def stored_lines(hub):
    return hub.request("/api/v1/observations")[1].splitlines()
