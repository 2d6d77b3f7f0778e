import json
from pathlib import Path

from testbed.fabric import PROGRAM

BUILD = Path(PROGRAM).parent
SAMPLER = BUILD / "libgraylink-sampler.so"
PLUGIN = BUILD / "libnccl-profiler-graylink.so"
STAND_INS = BUILD / "stand-ins"
NULL_JOB = STAND_INS / "null_job"


def records_in(path, kind="verbs"):
    lines = map(json.loads, Path(path).read_text().splitlines())
    return [line for line in lines if line.get("kind") == kind]


def qps_in(path):
    """Each QP's records summed, in the order of their processes and numbers."""
    qps = {}
    for line in records_in(path):
        qp = qps.setdefault((line["pid"], line.get("device", ""), line["qpn"]), {})
        qp.pop("uncovered", None)
        samples = len(line["completion_us"])
        for key in "size", "depth", "unattended_us", "read":
            line.setdefault(key, [0] * samples)
        for key, value in line.items():
            adds = key in ("bytes", "requests") or (isinstance(value, list) and key != "path")
            qp[key] = qp[key] + value if adds and key in qp else value
    return [qps[key] for key in sorted(qps)]
