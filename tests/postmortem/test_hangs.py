"""The rank that hung a job, from Flight Recorder's dumps and NCCL's RAS."""

import json
import pickle
import random

import pytest
from postmortem_support import blamed, save, verdict_on

from tests.support.programs import attempt, diagnose
from tests.support.public_data import DATA

RANKS = range(16)
GROUPS = [list(RANKS), *(list(RANKS[it:it + 4]) for it in RANKS[::4]),
          *(list(RANKS[it::4]) for it in range(4))]


def dumps(stuck, seed=0, retires=False):
    """Ranks run collectives in their rows, columns and all together, each until one cannot finish.

    A stuck rank stops before one of them. With `retires`, entries look as Gloo leaves them.
    """
    rng = random.Random(seed)
    program = [number for _ in range(6) for number in rng.choice([[0], [1, 2, 3, 4], [5, 6, 7, 8]])]
    program += [1, 2, 3, 4, 5, 6, 7, 8, 0]
    stops = {rank: rng.randrange(1, len(program) - 9) for rank in stuck}
    entries, halted, counts = {rank: [] for rank in RANKS}, set(), [0] * len(GROUPS)
    for step, number in enumerate(program):
        halted |= {rank for rank, stop in stops.items() if stop <= step and step >= min(
            stops.values())}
        members = [rank for rank in GROUPS[number] if rank not in halted]
        counts[number] += 1
        is_done = members == GROUPS[number]
        for rank in members:
            entries[rank].append({
                "pg_id": number, "process_group": (str(number), "undefined"),
                "collective_seq_id": counts[number], "profiling_name": "nccl:all_reduce",
                "state": "completed" if is_done and not retires else "scheduled",
                "retired": is_done or retires, "is_p2p": False})
        halted |= set() if is_done else set(members)
    return {rank: {"version": "2.9", "entries": own, "pg_config": {
        str(number): {"name": str(number), "desc": "undefined", "ranks": str(members)}
        for number, members in enumerate(GROUPS) if rank in members}}
        for rank, own in entries.items()}


def saved(folder, records, encode=pickle.dumps):
    return save(folder, {f"nccl_trace_rank_{rank}": encode(it) for rank, it in records.items()})


@pytest.mark.parametrize("seed", range(10))
def test_the_chain_of_waits_is_followed_back_to_the_rank_that_entered_nothing(seed, tmp_path):
    rank = random.Random(seed).choice(RANKS)
    encode = [json.dumps, *(lambda it, p=p: pickle.dumps(it, p) for p in (2, 3, 4, 5))][seed % 5]
    verdict = diagnose(saved(tmp_path, dumps([rank], seed, retires=seed >= 5), encode))
    assert blamed(verdict) == [("rank", rank)] and verdict["answer"].startswith("Not the network")


def test_a_collective_that_all_entered_and_none_finished_names_no_rank(tmp_path):
    records = dumps([])
    assert "no collective is unfinished" in diagnose(saved(tmp_path, records))["reason"]
    for it in records.values():
        it["entries"][-1] |= {"state": "started", "retired": False}
    verdict = diagnose(saved(tmp_path, records))
    assert verdict["findings"] == [] and "all 16 ranks entered all_reduce" in verdict["reason"]

    # Its peers can finish one collective without it, but not the next.
    records[7]["entries"][-1] |= {"collective_seq_id": records[7]["entries"][-1][
        "collective_seq_id"] - 3}
    records[7]["entries"] = [records[7]["entries"][-1], records[0]["entries"][-1]]
    assert blamed(diagnose(saved(tmp_path, records))) == [("rank", 7)]


def test_one_missing_dump_names_its_rank_and_many_name_none(tmp_path):
    records = dumps([9])
    del records[9]
    verdict = diagnose(saved(tmp_path / "most", records))
    assert blamed(verdict) == [("rank", 9)] and "answer" not in verdict
    verdict = diagnose(saved(tmp_path / "few", {it: records[it] for it in (0, 4)}))
    assert verdict["findings"] == [] and "only 2 of the 16 ranks" in verdict["reason"]


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    saved(tmp_path, {0: dumps([])[0] | {"version": Trap()}})
    result = attempt("diagnose", tmp_path / "nccl_trace_rank_0")
    assert result.returncode == 2 and "more than plain data" in result.stderr
    assert not (tmp_path / "sprung").exists()


@pytest.mark.public_data
@pytest.mark.parametrize("case, ranks", [("gpu_error_1st", [12, 14]), ("lock_gil_1st", [9, 14])])
def test_real_dumps_give_the_ranks_that_their_authors_broke(case, ranks):
    assert blamed(diagnose(DATA / "flight-recorder" / case)) == [("rank", it) for it in ranks]


def ras(count):
    def listed(rank):
        return f"  Rank {rank} -- GPU {rank % 4} managed by process {70 + rank} on node 10.9.0.2\n"

    return (f"Communicators... (0.00s)\n\n#0-0 (00000000000000aa) MISMATCH\n"
            "  Communicator ranks have different AllReduce operation counts\n"
            f"  12 ranks have launched up to operation {count}\n"
            f"  4 ranks have launched up to operation {count - 1}\n"
            + "".join(map(listed, range(4, 8))) + "\n#1-1 (00000000000000bb) MISMATCH\n"
            "  Communicator ranks have different AllGather operation counts\n"
            f"  3 ranks have launched up to operation {4 * count}\n  Rank 2 has launched up to "
            f"operation {4 * count - 1} -- GPU 2 managed by process 76 on node 10.9.0.2\n")


def test_ras_names_the_rank_that_is_behind_unless_the_counts_move():
    once, twice = verdict_on(ras(50)), verdict_on(ras(50) * 2)
    assert blamed(once) == blamed(twice) == [("rank", 6)]
    assert once["findings"][0]["confidence"] < twice["findings"][0]["confidence"]
    assert verdict_on(ras(50) + ras(80))["findings"] == []


@pytest.mark.parametrize("listing", [
    "  The missing rank: 21\n", "  Rank 21 -- GPU 5 managed by process 9 on node 10.9.0.3\n"])
def test_ras_names_a_dead_rank_without_clearing_the_network(listing):
    verdict = verdict_on("DEAD\n  Process 9 on node 10.9.0.3 managing GPU 5\n\n"
                         "#0-0 (00000000000000aa) INCOMPLETE\n" + listing)
    assert blamed(verdict) == [("rank", 21)] and "answer" not in verdict
    assert verdict["findings"][0]["name"] == "10.9.0.3"
