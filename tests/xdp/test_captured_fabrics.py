"""`graylink diagnose` on captures of whole fabrics, recorded and simulated."""

import collections
import csv
import gzip
import itertools
import json
import random
import struct

import pytest
import wire_support as wire
from wire_support import blame

from tests.support.programs import report
from tests.support.public_data import DATA

RUNS = DATA / "fabric-runs"
LEAVES = {f"gpu{n}": f"leaf{(n + 1) // 2}" for n in range(1, 7)}
ADDRESSES = {host: f"10.0.{host[3:]}.2" for host in LEAVES}
SPINES = ["spine1", "spine2"]
TOPOLOGY = {
    "hosts": [{"name": host, "nics": [{"name": f"{host}/nic0", "ip": ip}]}
              for host, ip in ADDRESSES.items()],
    "switches": [{"name": name} for name in sorted({*LEAVES.values(), *SPINES})],
    "links": [{"a": f"{host}/nic0", "b": leaf} for host, leaf in LEAVES.items()]
    + [{"a": a, "b": b} for a in sorted(set(LEAVES.values())) for b in SPINES],
}
FAULTY = ("leaf1", "spine2")
TIMEOUT_US = 67_000


class Fabric:
    """Go-back-N RC at a hardware NIC's speed, captured at every host by its own clock."""

    def __init__(self, folder, loss=0.0, delay_us=0, capture_loss=0.0, routed=True, reads=False,
                 packets=4):
        self.folder, self.loss, self.delay_us = folder, loss, delay_us
        self.capture_loss, self.routed, self.packets = capture_loss, routed, packets
        self.random = random.Random(1)
        self.seen = collections.defaultdict(list)
        self.ip_ids = itertools.count(2)
        self.paths = []
        self.now = 0.0
        for qp, ((src, dst), _) in enumerate(
                itertools.product(itertools.permutations(LEAVES, 2), range(3)), start=16):
            out, back = self.route(src, dst, qp), self.route(dst, src, qp + 1000)
            first = self.random.choice([0, 2**24 - 9, self.random.randrange(2**24)])
            for message in range(15):
                start = first + message * packets
                (self.read if reads else self.write)(out, back, start, start + packets, message)

    def route(self, src, dst, qp):
        spine = [] if LEAVES[src] == LEAVES[dst] else [self.random.choice(SPINES), LEAVES[dst]]
        self.paths.append({"src": f"{src}/nic0", "dst": f"{dst}/nic0", "sport": 50_000 + qp,
                           "path": [LEAVES[src], *spine]})
        return src, dst, qp, self.paths[-1]["path"]

    def send(self, route, at, opcode, psn, **fields):
        """Returns when the packet arrives, or None."""
        src, dst, qp, path = route
        is_faulty = FAULTY in zip(path, path[1:])
        arrival = at + len(path) + self.random.random() / 5 + self.delay_us * is_faulty
        is_lost = is_faulty and self.random.random() < self.loss
        ip_id = next(self.ip_ids)
        for host, time, hops in [(src, at, 0), (dst, arrival, len(path))][:2 - is_lost]:
            if self.random.random() >= self.capture_loss:
                self.seen[host].append((time, wire.roce(
                    opcode, psn, ADDRESSES[src], ADDRESSES[dst], qp, 50_000 + qp,
                    64 - hops * self.routed, ip_id, **fields)))
        self.now = max(self.now, arrival)
        return None if is_lost else arrival

    def write(self, out, back, start, end, message):
        opcodes = [wire.WRITE_FIRST, *[wire.WRITE_MIDDLE] * (self.packets - 2), wire.WRITE_LAST]
        acked, expected, naked = start, start, None
        while acked < end:
            at, heard = self.now + 1, None
            for psn in range(acked, end):
                opcode = opcodes[psn - start] if self.packets > 1 else wire.WRITE_ONLY
                arrival = self.send(out, at := at + 0.3, opcode, psn, payload=1024)
                expected += arrival is not None and psn == expected
                if arrival and psn == end - 1 == expected - 1:
                    heard = self.send(back, arrival + 1, wire.ACK, psn, msn=message + 1) and end
                elif arrival and psn > expected and naked != expected:
                    naked = expected
                    if self.send(back, arrival + 1, wire.ACK, naked, syndrome=wire.SEQUENCE_NAK):
                        heard = naked
            self.now += TIMEOUT_US * (heard is None)
            acked = acked if heard is None else heard

    def read(self, out, back, start, end, message):
        while start < end:
            at = self.send(out, self.now + 1, wire.READ, start, read_bytes=1024 * (end - start))
            arrived = []
            for psn in range(start, end) if at else ():
                opcode = (wire.RESPONSE_LAST if psn == end - 1 else
                          wire.RESPONSE_FIRST if psn == start else wire.RESPONSE_MIDDLE)
                if self.send(back, at := at + 0.3, opcode, psn, payload=1024, msn=message + 1):
                    arrived.append(psn)
            start = min(set(range(start, end + 1)) - set(arrived))
            self.now += TIMEOUT_US * (start < end and start > max(arrived, default=-1))

    def captures(self, hosts=LEAVES, pieces=1):
        files = []
        for host in hosts:
            clock = self.random.uniform(0, 1e10)
            packets = sorted((time + clock, frame) for time, frame in self.seen[host])
            size = len(packets) // pieces + 1
            for piece in range(pieces):
                files.append(self.folder / f"{host}.pcap{piece}")
                files[-1].write_bytes(wire.pcap(packets[piece * size:(piece + 1) * size]))
        return files

    def diagnose(self, *arguments, traced=True):
        (self.folder / "topology").write_text(json.dumps(TOPOLOGY))
        (self.folder / "paths").write_text("\n".join(map(json.dumps, self.paths)))
        return report("diagnose", "--topology", self.folder / "topology", *arguments,
                      *[self.folder / "paths"] * traced, status=None)


@pytest.mark.parametrize("traffic", [
    {}, {"packets": 1}, {"reads": True}, {"routed": False}, {"capture_loss": 0.05}], ids=str)
def test_loss_and_delay_are_placed_and_nothing_else_is(tmp_path, traffic):
    clean = Fabric(tmp_path, **traffic)
    assert clean.diagnose(*clean.captures())["status"] == "healthy"

    slow = Fabric(tmp_path, delay_us=20, **traffic)
    verdict = slow.diagnose(*slow.captures())
    assert blame(verdict) == [(*FAULTY, "delay")]
    assert verdict["findings"][0]["added_delay_us"] == pytest.approx(20, rel=0.1)

    lossy = Fabric(tmp_path, loss=0.05, **traffic)
    verdict = lossy.diagnose(*lossy.captures())
    assert blame(verdict) == [(*FAULTY, "loss")]
    assert verdict["findings"][0]["loss_rate"] == pytest.approx(0.05, rel=0.4)


def test_a_packet_counts_once_however_the_files_divide_or_repeat_it(tmp_path):
    fabric = Fabric(tmp_path, loss=0.05)
    whole = fabric.captures()
    evidence = fabric.diagnose(*whole)["findings"][0]["evidence"]
    assert fabric.diagnose(*whole, *whole)["findings"][0]["evidence"] == evidence
    assert blame(fabric.diagnose(*fabric.captures(pieces=3))) == [(*FAULTY, "loss")]


def test_without_paths_one_capture_gives_alternatives(tmp_path):
    fabric = Fabric(tmp_path, delay_us=20)
    [finding] = fabric.diagnose(*fabric.captures(["gpu1"]), traced=False)["findings"]
    suspects = [(f.get("from"), f.get("to")) for f in [finding, *finding["alternatives"]]]
    assert FAULTY in suspects and len(suspects) > 1


def test_a_stated_place_overrides_the_traffic(tmp_path):
    fabric = Fabric(tmp_path, delay_us=20)
    files = fabric.captures()
    assert blame(fabric.diagnose(*files, "--captured-at", "fabric")) == []
    places = [f"--captured-at={file.name}={file.stem}" for file in files]
    assert blame(fabric.diagnose(*files, *places)) == [(*FAULTY, "delay")]


def test_a_recording_of_the_flows_gives_the_same_findings(tmp_path):
    fabric = Fabric(tmp_path, loss=0.05, delay_us=20)
    files = fabric.captures()
    report("flows", *files, "--record", tmp_path / "recording")
    findings = fabric.diagnose(*files)["findings"]
    assert findings and fabric.diagnose(tmp_path / "recording")["findings"] == findings


def an_hour_later(capture):
    data = bytearray(gzip.decompress(capture))
    at = 24
    while at < len(data):
        seconds, _, length = struct.unpack_from("<III", data, at)
        struct.pack_into("<I", data, at, seconds + 3600)
        at += 16 + length
    return bytes(data)


@pytest.mark.public_data
@pytest.mark.parametrize("name", ["clean", "delay", "loss"])
@pytest.mark.parametrize("shifted", [None, "gpu1", "gpu5"])
def test_recorded_runs_get_their_verdicts(name, shifted):
    with open(RUNS / "truth.tsv") as truth:
        faults = [tuple(row[1:4]) for row in csv.reader(truth, delimiter="\t") if row[0] == name]
    moved = RUNS / name / f"{shifted}.pcap.gz"
    files = ["-" if file == moved else file for file in (RUNS / name).iterdir()]
    verdict = report("diagnose", "--topology", RUNS / "topology.json", *files,
                     status=1 if faults else 0,
                     stdin=an_hour_later(moved.read_bytes()) if shifted else b"")
    assert blame(verdict) == faults
    assert not any(finding["alternatives"] for finding in verdict["findings"])
