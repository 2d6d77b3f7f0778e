"""What the slow runs of nccl-tests and perftest share."""

import itertools
import random

import pytest
from postmortem_support import blamed, save, verdict_on


def nccl_test(hosts, gigabytes):
    ranks = "".join(f"#  Rank {rank:2} Group  0 Pid    9 on node{host} device  0 [0x1b] GPU\n"
                    for rank, host in enumerate(hosts))
    rows = "".join(f"  {size}  {size // 4}  float  sum  -1  9.5  {rate:.2f}  {rate:.2f}  0  9.5  "
                   f"{rate:.2f}  {rate:.2f}  0\n" for size, rate in [(8, 0), (2**30, gigabytes)])
    return f"{ranks}{rows}# Avg bus bandwidth    : {gigabytes / 2}\n"


def perftest(local, remote, gbps):
    def gid(end):
        return "00:" * 10 + f"255:255:10:{end[1]:02}:00:{end[0]:02}"

    return (f"ada@node{local[0]}:~$ ib_write_bw\n    RDMA_Write BW Test\n"
            f" Dual-port       : OFF\t\tDevice         : mlx5_{local[1]}\n"
            f" local address: LID 0000 QPN 0x01 PSN 0x1\n GID: {gid(local)}\n"
            f" remote address: LID 0000 QPN 0x02 PSN 0x2\n GID: {gid(remote)}\n"
            " #bytes  #iterations  BW peak[Gb/sec]  BW average[Gb/sec]  MsgRate[Mpps]\n"
            f" 65536      5000       {gbps:.2f}      {gbps:.2f}   \t   0.700000\n")


@pytest.mark.parametrize("seed", range(5))
def test_the_hosts_that_only_slow_runs_have_are_named(seed):
    rng = random.Random(seed)
    slow = rng.sample(range(1, 9), seed % 3)
    runs = [nccl_test(pair, rng.uniform(45, 48) * (0.5 if set(pair) & set(slow) else 1))
            for pair in itertools.combinations(range(1, 9), 2)]
    assert sorted(blamed(verdict_on("".join(runs)))) == [
        ("host", f"node{it}") for it in sorted(slow)]


def test_a_bisection_narrows_to_the_hosts_that_were_never_apart():
    [finding] = verdict_on(nccl_test([1, 2, 3, 4], 46) + nccl_test([5, 6, 7, 8], 20)
                           + nccl_test([5, 6], 48) + nccl_test([7, 8], 21))["findings"]
    assert {it["name"] for it in [finding, *finding["alternatives"]]} == {"node7", "node8"}


def test_a_nic_is_told_from_its_host():
    runs = [perftest((a, rail), (b, rail), 90 if rail == 1 and 3 in (a, b) else 390)
            for a, b in itertools.permutations(range(1, 5), 2) for rail in (0, 1)]
    assert blamed(verdict_on("".join(runs))) == [("nic", "node3/mlx5_1")]


def test_runs_that_are_slow_only_across_a_leafs_uplink_name_it(tmp_path):
    save(tmp_path, {"cables": "a,b\n" + "".join(
        f"node{it}/mlx5_0,leaf{it // 2}\nleaf{it // 2},spine\n" for it in range(6))})
    runs = [nccl_test(pair, 20 if (pair[0] < 2) != (pair[1] < 2) else 47)
            for pair in itertools.combinations(range(6), 2)]
    assert blamed(verdict_on("".join(runs), "--topology", tmp_path / "cables")) == [
        ("link", {"leaf0", "spine"})]


def test_one_run_is_reported_and_judged_only_against_an_expected_rate():
    verdict = verdict_on(nccl_test([1, 2], 12.5))
    assert verdict["status"] == "unknown" and "12.5 GB/s, and there is nothing" in verdict["reason"]
    assert "one is slow" in verdict_on(nccl_test([1, 2], 12.5), "--expect-gbps=380")["reason"]
    assert "was expected" in verdict_on(nccl_test([1, 2], 12.5), "--expect-gbps=100")["reason"]
