"""Times `graylink diagnose` on a long job's log and on the Flight Recorder dumps of a large job,
against grep and Python's own reading of the same files."""

import argparse
import json
import os
import pickle
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from testbed.fabric import PROGRAM

TIMEOUT = ("gpu{0}:41:77 [0] net_ib.cc:204 NCCL WARN NET/IB: Got completion from peer gpu9<1> with "
           "status=12 opcode=0 len=0 vendor err 129 (Send) hca mlx5_0\n")
LOAD_ALL = "import pickle, sys\nfor it in sys.argv[1:]: pickle.load(open(it, 'rb'))"


def measure(*command: str | Path) -> tuple[float, float, float, bytes]:
    """Seconds by the clock and of CPU, megabytes at the peak, and the output."""
    began = time.monotonic()
    with subprocess.Popen(["/usr/bin/time", "--quiet", "--format=%U %S %M", *command],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          env={**os.environ, "LC_ALL": "C"}) as process:
        output, errors = process.communicate()
    user, system, kibibytes = map(float, errors.split()[-3:])
    return time.monotonic() - began, user + system, kibibytes * 1024 / 1e6, output


def write_log(path: Path, size: int) -> None:
    rng = random.Random(1)
    block = "".join(rng.choice([
        f"[rank{it % 512}]: step {it} | loss {rng.random():.4f} | {rng.randrange(9999)} ms\n",
        f"gpu{it % 64}:41:77 [{it % 8}] NCCL INFO AllReduce: opCount {it:x} sendbuff "
        f"{rng.getrandbits(44):#x} count {rng.randrange(1 << 24)} datatype 7 op 0 root 0\n",
        f"2026-12-03 04:{it % 60:02}:00,{it % 999} INFO loader: shard {rng.getrandbits(64):x}\n"
    ]) for it in range(min(size // 80, 100_000)))
    with path.open("w") as file:
        file.writelines([block] * (size // len(block) + 1))
        file.writelines(map(TIMEOUT.format, range(4)))


def write_dumps(folder: Path, ranks: int, entries: int) -> None:
    def dump(count: int) -> bytes:
        config = {"0": {"name": "0", "desc": "default_pg", "ranks": str(list(range(ranks)))}}
        listed: list[dict[str, Any]] = [
            {"record_id": it, "pg_id": 0, "process_group": ("0", "default_pg"),
             "collective_seq_id": it + 1, "p2p_seq_id": 0, "op_id": it + 1,
             "profiling_name": "nccl:all_reduce", "time_created_ns": 1_790_000_000 * 10**9 + it,
             "input_sizes": [[4096, 512]], "input_dtypes": ["Float"],
             "output_sizes": [[4096, 512]], "output_dtypes": ["Float"],
             "state": "completed" if it < entries - 1 else "scheduled",
             "time_discovered_started_ns": None, "time_discovered_completed_ns": None,
             "retired": it < entries - 1, "timeout_ms": 600_000, "is_p2p": False}
            for it in range(count)]
        return pickle.dumps({"version": "2.9", "pg_config": config, "entries": listed}, 2)

    waiting, absent = dump(entries), dump(entries - 1)
    folder.mkdir()
    for rank in range(ranks):
        (folder / f"trace_{rank}").write_bytes(absent if rank == ranks // 3 else waiting)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--ranks", type=int, default=4096)
    parser.add_argument("--entries", type=int, default=2000, help="in each dump")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        log, dumps = Path(scratch, "job.out"), Path(scratch, "dumps")
        write_log(log, args.megabytes * 10**6)
        _, cpu, megabytes, output = measure(PROGRAM, "diagnose", "--json", log)
        peer = measure("grep", "-ciE", "got completion|async event|watchdog|error|link down", log)
        hosts = [it["name"] for it in json.loads(output)["findings"]]
        print(f"log of {args.megabytes} MB: {cpu:.2f} s of CPU (target 5), {megabytes:.0f} MB "
              f"(target 100), {cpu / max(peer[1], 0.01):.2f} times grep; blames {hosts}")
        is_met = cpu < 5 and megabytes < 100 and hosts == ["gpu9"]
        log.unlink()

        write_dumps(dumps, args.ranks, args.entries)
        seconds, _, megabytes, output = measure(PROGRAM, "diagnose", "--json", dumps)
        peer = measure(sys.executable, "-c", LOAD_ALL, *dumps.iterdir())
        ranks = [it["rank"] for it in json.loads(output)["findings"]]
        print(f"dumps of {args.ranks} ranks: {seconds:.2f} s (target 10), {megabytes:.0f} MB, "
              f"{seconds / peer[0]:.2f} times pickle.load; blames {ranks}")
    return 0 if is_met and seconds < 10 and ranks == [args.ranks // 3] else 1


if __name__ == "__main__":
    sys.exit(main())
