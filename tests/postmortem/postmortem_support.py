"""Lines as NCCL, PyTorch and the kernel write them, and a way to diagnose them."""

import json

from tests.support.programs import diagnose


def nccl(host, message, time=""):
    return f"{time}{host}:41:77 [0] transport/net_ib.cc:204 NCCL WARN {message}\n"


def bootstrap(*numbers):
    return "".join(f"node{it}:41:41 [0] NCCL INFO Bootstrap: Using eno1:10.9.0.{it}<0>\n"
                   for it in numbers)


def timeout(host, peer, hca="mlx5_2", time=""):
    return nccl(f"node{host}", f"NET/IB: Got completion from peer 10.9.0.{peer}<5100> with "
                f"status=12 opcode=0 len=0 vendor err 129 (Send) hca {hca}", time)


def watchdog(rank, number=91):
    return (f"[rank{rank}]:[E1203 04:10:00.123456789 ProcessGroupNCCL.cpp:632] [Rank {rank}] "
            f"Watchdog caught collective operation timeout: WorkNCCL(SeqNum={number}, "
            "OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)=600000) ran for 600031 "
            "milliseconds before timing out.\n")


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = json.dumps(content)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def verdict_on(text, *options):
    return diagnose(*options, "-", stdin=text)


def place_of(finding):
    if finding["kind"] != "link":
        return finding["kind"], finding.get("rank", finding.get("name"))
    ends = {finding["from"], finding["to"]} - {"(unmapped)"}
    return ("link", ends) if len(ends) == 2 else ("cable", *ends)


def blamed(verdict):
    """Each finding's kind and place. A cable with one known end goes by that NIC."""
    return [place_of(it) for it in verdict["findings"]]


def roles(verdict):
    return [(it["role"], it.get("who")) for it in verdict["timeline"]]
