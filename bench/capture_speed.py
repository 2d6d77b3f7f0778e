#!/usr/bin/python3
"""Times `graylink flows` on a million packets, beside tcpdump reading the same file.

Exits 1 if graylink takes more than 2.5 times tcpdump's CPU time, or if its memory grows with the
length of the file.
"""

import argparse
import json
import os
import random
import statistics
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_RATIO = 2.5
MOST_GROWTH = 1.2
WRITE = [(0x06, 16 + 1024), (0x07, 1024), (0x08, 1024)]  # opcode, and bytes after the BTH
ACK = (0x11, 4)


def write_capture(path: Path, packets: int, connections: int, snap_length: int) -> None:
    """Three-packet RC writes and their ACKs, on connections that take turns at random."""
    choose = random.Random(1).randrange
    progress = [0] * connections
    record = struct.Struct("<IIII")
    headers = struct.Struct("!12xH BxHHHBB2xII HHH2x BxHII")
    with path.open("wb") as out:
        out.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, snap_length, 1))
        for number in range(packets):
            connection = choose(connections)
            message, step = divmod(progress[connection], 4)
            progress[connection] += 1
            opcode, body = (*WRITE, ACK)[step]
            hosts = 0x0A000001, 0x0A010000 + connection // 8
            psn = (connection * 2654435761 + 3 * message + min(step, 2)) & 0xFFFFFF
            udp_length = 8 + 12 + body + 4
            frame = headers.pack(0x0800, 0x45, 20 + udp_length, number & 0xFFFF, 0x4000, 64, 17,
                                 *(hosts[::-1] if step == 3 else hosts), 0xC000 + connection, 4791,
                                 udp_length, opcode, 0xFFFF, 0x100 + connection,
                                 psn | (step == 2) << 31)
            length = 34 + udp_length
            captured = min(length, snap_length)
            out.write(record.pack(*divmod(number, 1_000_000), captured, length))
            out.write(frame.ljust(captured, b"\0"))


def run(*command: str | Path) -> tuple[float, bytes]:
    """The command's CPU seconds and its output."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return usage.ru_utime + usage.ru_stime, output.read()


def peak_megabytes(*command: str | Path) -> float:
    """Through time(1), because a child of this process would inherit its peak."""
    result = subprocess.run(["/usr/bin/time", "-f", "%M", *command], capture_output=True,
                            check=True)
    return int(result.stderr.split()[-1]) / 1024


def compare(args: argparse.Namespace, capture: Path, connections: int, snap_length: int) -> bool:
    flows: list[str | Path] = [args.program, "flows", "--json", capture]
    write_capture(capture, args.packets // 4, connections, snap_length)
    short_memory = peak_megabytes(*flows)
    write_capture(capture, args.packets, connections, snap_length)
    memory = peak_megabytes(*flows)

    report = json.loads(run(*flows)[1])
    assert report["roce_v2_packets"] == args.packets and len(report["flows"]) == 2 * connections
    rounds = [(run("tcpdump", "-r", capture, "-w", "/dev/null", "udp port 1")[0], run(*flows)[0])
              for _ in range(args.rounds)]
    theirs, ours = (statistics.median(times) for times in zip(*rounds))
    print(f"{2 * connections:>6,} {snap_length:>12,} {theirs * 1e3:>8.0f} ms {ours * 1e3:>7.0f} ms "
          f"{ours / theirs:>6.2f} {short_memory:>16.1f} MB {memory:>7.1f} MB", flush=True)
    return ours / theirs <= MOST_RATIO and memory / short_memory <= MOST_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/graylink")
    parser.add_argument("--packets", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()

    print(" flows  snap length     tcpdump   graylink  ratio  memory at 1/4 file  whole file")
    with tempfile.TemporaryDirectory() as folder:
        results = [compare(args, Path(folder, "bench.pcap"), connections, snap_length)
                   for connections, snap_length in [(1, 128), (500, 128), (500, 65_535)]]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
