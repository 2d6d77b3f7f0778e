"""Verdicts on made-up jobs in a fabric with a real one's times, and on NCCL's logs."""

import itertools
import json
import random
import re

import pytest

from testbed.services import Service, until
from tests.support.programs import attempt, diagnose

HOSTS = range(1, 9)
SLOWED = ("leaf1", "spine2")


def leaf(host):
    return f"leaf{(host + 1) // 2}"


def ip(host):
    return f"10.0.0.{host}"


@pytest.fixture
def topology(tmp_path):
    leaves = sorted({leaf(it) for it in HOSTS})
    path = tmp_path / "fabric.json"
    path.write_text(json.dumps({
        "hosts": [{"name": f"gpu{it}", "nics": [{"name": f"gpu{it}/nic0", "ip": ip(it)}]}
                  for it in HOSTS],
        "switches": [{"name": it} for it in [*leaves, "spine1", "spine2"]],
        "links": [{"a": f"gpu{it}/nic0", "b": leaf(it)} for it in HOSTS] + [
            {"a": a, "b": b} for a in leaves for b in ("spine1", "spine2")]}))
    return path


def job(name="4211", hosts=HOSTS, delay_us=0, sample=lambda host: {}, turn_us=lambda host: 5,
        seconds=range(8), posted_bytes=10**9):
    """An all-to-all with two QPs a pair. `sample` changes what a host's completions are like."""
    rng = random.Random(1)

    def path(a, b):
        return [leaf(a)] if leaf(a) == leaf(b) else [leaf(a), f"spine{rng.randint(1, 2)}", leaf(b)]

    paths = {(a, b, qp): path(a, b) for a, b in itertools.permutations(hosts, 2) for qp in (0, 1)}
    for t in seconds:
        for host in hosts:
            who = {"t": t, "interval_s": 1, "host": f"gpu{host}", "pid": int(name),
                   "slurm_job": name, "user": "ada", "program": "train"}
            for (a, b, qp), way in paths.items():
                if a != host:
                    continue
                like = {"size": 65536, "depth": 0, "unattended_us": 0, **sample(host)}
                crossed = [it for w in (way, paths[b, a, qp]) for it in zip(w, w[1:])]
                us = (3 * len(way) + like["size"] * (1 + like["depth"]) / 25e3
                      + like["unattended_us"] + delay_us * crossed.count(SLOWED))
                yield {"kind": "verbs", **who, "src": ip(a), "dst": ip(b), "path": way,
                       "qpn": int(name) * 100 + 2 * b + qp, "sport": 50000 + int(name) + qp,
                       "remote_qpn": int(name) * 100 + 2 * a + qp, **like,
                       "completion_us": [round(us + rng.expovariate(1), 2) for _ in range(8)]}
            yield {"kind": "rank", **who, "posted_bytes": posted_bytes, "turns": 100,
                   "turn_us": turn_us(host), "held_s": turn_us(host) * 1e-4}


def lines(*jobs):
    return "".join(json.dumps(it) + "\n" for it in itertools.chain(*jobs))


@pytest.fixture
def verdict_on(topology, tmp_path):
    def verdict_on(text):
        (tmp_path / "input").write_bytes(text if isinstance(text, bytes) else text.encode())
        return diagnose("--topology", topology, tmp_path / "input")
    return verdict_on


def test_a_slowed_link_is_named_with_the_jobs_that_cross_it(verdict_on):
    [finding] = verdict_on(lines(job(delay_us=50), job("7", hosts=[3, 5, 7])))["findings"]
    assert (finding["from"], finding["to"], finding["alternatives"]) == (*SLOWED, [])
    assert finding["added_delay_us"] == pytest.approx(50, rel=0.1)
    assert finding["jobs"] == [{"slurm_job": "4211", "user": "ada", "program": "train",
                                "slowdown": pytest.approx(62.5 / 12.5, rel=0.1)}]
    assert "what it has lost is unknown" in finding["evidence"][-1]


@pytest.mark.parametrize("after", [0, 10])
def test_the_cost_is_of_the_jobs_own_throughput(verdict_on, after):
    """Its transfers over the link take 40 times as long, and its steps 4 times."""
    [finding] = verdict_on(lines(
        job(seconds=range(10)), job(delay_us=500, seconds=range(10, 30), posted_bytes=10**9 // 4),
        job(seconds=range(30, 30 + after))))["findings"]
    [cost] = finding["jobs"]
    assert [cost[it] for it in ("gbps_before", "gbps_during", "lost_s")] == pytest.approx(
        [8, 2, 15], rel=0.16)


def test_a_moment_of_calm_ends_no_slow_spell(verdict_on):
    def slow(seconds):
        return job(delay_us=500, seconds=seconds, posted_bytes=10**9 // 4)

    [finding] = verdict_on(lines(job(seconds=range(10)), slow(range(10, 20)), job(seconds=[20]),
                                 slow(range(21, 31))))["findings"]
    assert finding["jobs"][0]["lost_s"] == pytest.approx(15, rel=0.1)


def test_a_nic_that_the_job_and_a_check_name_differently_is_one_nic(verdict_on):
    nics = [{"kind": "nic", "name": name, "host": name.partition("/")[0], "ip": ip(1)}
            for name in ("gpu1/nic0", "localhost/mlx5_0")]
    verdict = verdict_on(lines(nics, job()))
    assert "localhost" not in json.dumps(verdict) and verdict["status"] == "healthy"


@pytest.mark.parametrize("difference", [{"size": 1 << 22}, {"depth": 30}, {"unattended_us": 500}])
def test_a_host_with_larger_messages_deeper_queues_or_late_polls_is_not_blamed(
        verdict_on, difference):
    verdict = verdict_on(lines(job(sample=lambda host: difference if host == 3 else {})))
    assert (verdict["status"], verdict["findings"]) == ("healthy", [])


def test_a_straggler_and_a_slowed_link_are_told_apart(verdict_on):
    findings = verdict_on(lines(job(delay_us=50, turn_us=lambda it: 5000 if it == 6 else 5)))
    assert sorted((it["symptom"], it.get("name") or it["from"]) for it in findings["findings"]) == [
        ("delay", "leaf1"), ("straggler", "gpu6")]


@pytest.mark.parametrize("turn_us", [lambda it: 5000, lambda it: 5000 if it % 2 else 5,
                                     lambda it: 100 if it == 6 else 5])
def test_no_straggler_if_all_or_half_are_slow_or_it_costs_little(verdict_on, turn_us):
    assert verdict_on(lines(job(turn_us=turn_us)))["findings"] == []


def test_infiniband_peers_are_found_by_lid_in_any_order(verdict_on):
    def over_infiniband(record):
        if record["kind"] == "verbs":
            src, dst = (int(record[end].split(".")[-1]) for end in ("src", "dst"))
            record |= {"src": f"gpu{src}/nic0", "dst": f"lid:{dst}", "lid": src, "sport": None,
                       "path": None}
        return record
    verdict = verdict_on(lines(map(over_infiniband, job(seconds=[0]))))
    assert verdict["summary"]["packets"] == 8 * 7 * 2 * 8


def test_a_lid_that_two_subnets_use_names_the_peer_in_its_own(verdict_on):
    def on_rail(rail, first_qpn):
        for host, peer in (1, 2), (2, 1):
            yield {"kind": "verbs", "host": f"gpu{rail}{host}", "pid": 1, "slurm_job": "4211",
                   "device": "mlx5_0", "src": f"gpu{rail}{host}/mlx5_0", "qpn": first_qpn + host,
                   "remote_qpn": first_qpn + peer, "lid": host, "dst": f"lid:{peer}",
                   "errors": {"retry_exc_err": 1}, "completion_us": []}

    [a1, a2], [b1, b2] = on_rail("a", 10), on_rail("b", 20)
    notes = " ".join(verdict_on(lines([a1, b2, b1, a2] * 2))["notes"])
    assert {(a[3], b[3]) for a, b in re.findall(r"(gpu\w+)/mlx5_0 → (gpu\w+)", notes)} == {
        ("a", "a"), ("b", "b")}


def test_a_job_with_unlisted_qps_is_judged_on_every_path_between_its_hosts(topology, tmp_path):
    def answer(t, unlisted):
        devx = [{"kind": "verbs", "t": t, "host": f"gpu{it}", "pid": 7, "slurm_job": "7",
                 "src": ip(it), "unlisted": True, "uncovered": "it uses DEVX"} for it in unlisted]
        hub.post(lines(job(delay_us=50, seconds=[t]), job("7", hosts=[3, 5, 7], seconds=[t]),
                       devx).encode())
        return hub.verdict("?job=7")

    with Service("hub", "--topology", topology, "--db", tmp_path / "hub.db") as hub:
        clock = itertools.count(step=0.2)
        until(lambda: hub.wait() and answer(next(clock), [])["is_network"] is False
              and hub.verdict()["findings"])
        moe = answer(next(clock), [1, 3, 5, 7])
    assert moe["is_network"] and "it uses DEVX" in " ".join(moe["unseen"])


def test_a_bad_line_is_named(topology, tmp_path):
    (tmp_path / "bad").write_text(lines([{"kind": "verbs", "completion_us": [1, 2, 3],
                                          "size": [1, 2]}]))
    result = attempt("diagnose", tmp_path / "bad")
    assert result.returncode == 2
    assert "bad:1: size" in result.stderr and "one for each of 3 samples" in result.stderr


def test_a_hub_says_whether_it_is_the_network(topology, tmp_path):
    def status(name):
        result = attempt("status", "--hub", hub.url, "--job", name)
        return result.returncode, result.stdout.split(":")[0]

    def post_and_find(t):
        hub.post(lines(
            job(delay_us=50, seconds=[t]), job("7", hosts=[3, 5, 7], seconds=[t]),
            job("8", hosts=[4, 6, 8], turn_us=lambda it: 5000 if it == 6 else 5, seconds=[t])
        ).encode())
        return len(hub.verdict()["findings"]) == 2 and not hub.verdict("?job=7")["unseen"][1:]

    with Service("hub", "--topology", topology, "--db", tmp_path / "hub.db") as hub:
        clock = itertools.count(step=0.2)
        until(lambda: hub.wait() and post_and_find(next(clock)))
        assert [status(it) for it in ("4211", "7", "8", "9")] == [
            (1, "Yes"), (0, "No"), (1, "No"), (3, "Unknown")]
        assert attempt("status", "--hub", hub.url, "--prolog", "--host=gpu6").returncode == 0


def test_a_hub_answers_for_a_job_that_ended_before_its_restart(topology, db, tmp_path):
    def has_cost(t):
        slow = t >= 20
        hub.post(lines(job(delay_us=50 * slow, seconds=[t], posted_bytes=10**9 // (1 + 3 * slow)),
                       job("7", hosts=[3, 5, 7], seconds=[t])).encode())
        return t > 30 and "lost_s" in str(hub.verdict("?job=4211"))

    with Service("hub", "--topology", topology, "--db", db) as hub:
        clock = itertools.count()
        until(lambda: hub.wait() and has_cost(next(clock)))
        hub.stop()
        hub.restart()
        # Posted lines count again after a restart, for as long as they would have.
        until(lambda: "ended" in hub.verdict("?job=4211")["job"], pause=1)
        slowed, spared = (attempt("status", "--hub", hub.url, "--job", it) for it in (4211, 7))
        (tmp_path / "slurm-4211.out").write_text(nccl_log(NCCL_FORMS[1], [(1, 3, 12)]))
        joined = diagnose("--hub", hub.url, tmp_path / "slurm-4211.out")
    assert slowed.returncode == 1 and "which cost it about" in slowed.stdout
    assert "leaf1 → spine2" in slowed.stdout
    assert spared.returncode == 0 and spared.stdout.startswith("No: none of the"), spared
    assert [(it["from"], it["to"]) for it in joined["findings"]] == [SLOWED]
    assert [it["source"] for it in joined["timeline"] if it["role"] == "cause"] == ["the hub"]


NCCL_FORMS = [
    "{host}:7:9 [0] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer "
    "192.168.0.{peer}<4000> with error {status}, opcode 0, len 0, vendor err 129 (Send) "
    "localGid ::ffff:{src} remoteGid ::ffff:{dst}",
    " 3: [2025-03-01 10:00:00] {host}:7:9 [0] transport/net_ib.cc:2453 NCCL WARN NET/IB: Got "
    "completion from peer 192.168.0.{peer}<4000> with status={status} opcode=0 len=0 vendor err "
    "129 (Recv) localGid ::ffff:{src} remoteGids::ffff:{dst} hca mlx5_0",
    "[rank3]:{host}:7:9 [0] p2p.cc:70 (ncclIbTest) NCCL WARN NET/IB: Got completion from peer "
    "192.168.0.{peer}<4000> with status=IBV_WC_SOME_ERR({status}) opcode=IBV_WC_SEND(0) "
    "vendor_err=129  hca mlx5_0"]


def nccl_log(form, failures):
    return "Epoch 1\n" + "".join(
        f"gpu{it}:7:7 [0] NCCL INFO Bootstrap: Using eth0:192.168.0.{it}<0>\n" for it in HOSTS
    ) + "".join(form.format(host=f"gpu{a}", peer=b, src=ip(a), dst=ip(b), status=status) + "\n"
                for a, b, status in failures)


@pytest.mark.parametrize("form, encoding", zip(NCCL_FORMS, ["utf-8", "utf-16", "utf-8-sig"]),
                         ids=["2.18", "2.27", "2.30"])
def test_nccl_errors_from_several_peers_name_the_cable_that_they_share(verdict_on, form, encoding):
    log = nccl_log(form, [(1, 3, 12), (5, 3, 12), (8, 3, 12), (3, 6, 12), (2, 7, 5)])
    [finding] = verdict_on(log.replace("\n", "\r\n").encode(encoding))["findings"]
    assert finding["symptom"] == "loss"
    assert {finding["from"], finding["to"]} == {"gpu3/nic0", "leaf2"}


def test_one_timeout_or_errors_of_the_program_blame_nothing(verdict_on):
    verdict = verdict_on(nccl_log(NCCL_FORMS[1], [(1, 3, 12), (5, 3, 10), (8, 3, 13), (7, 3, 10)]))
    assert (verdict["status"], verdict["findings"]) == ("unknown", [])
    assert any("retry_exc_err (10.0.0.1 → 10.0.0.3)" in it for it in verdict["notes"])
    assert any("rem_access_err" in it and "not of the path" in it for it in verdict["notes"])


def test_a_log_gives_no_rate_of_loss_and_one_pair_or_scattered_ones_blame_nothing(verdict_on):
    shared = verdict_on(nccl_log(NCCL_FORMS[1], [(1, 3, 12), (5, 3, 12), (8, 3, 12), (3, 6, 12)]))
    assert "loss_rate" not in shared["findings"][0]
    scattered = random.Random(1).sample(list(itertools.combinations(HOSTS, 2)), 12)
    for pairs in [(1, 3), (3, 1), (3, 1)], scattered:
        verdict = verdict_on(nccl_log(NCCL_FORMS[1], [(*pair, 12) for pair in pairs]))
        assert (verdict["status"], verdict["findings"]) == ("unknown", [])
        assert "timed out against" in verdict["reason"]
