"""Why a job died, from its output and its hosts' kernel logs."""

import gzip
import os
import random

import pytest
from postmortem_support import blamed, bootstrap, nccl, roles, save, timeout, verdict_on, watchdog

from tests.support.programs import attempt, diagnose

PROGRESS = "iteration 7 | loss 2.31 | 812 ms\n"
MLX5 = "mlx5_core 0000:5e:00.0"


@pytest.mark.parametrize("text, suspect, cause", [
    (nccl("node4", "NET/IB : Got async event : port error"), ("host", "node4"), "link_down"),
    (nccl("node4", "NET/IB : mlx5_3:1 Got async event : port error"),
     ("cable", "node4/mlx5_3"), "link_down"),
    (nccl("node4", "NET/IB : mlx5_3:1 Got non-fatal async event: port error(10)"),
     ("cable", "node4/mlx5_3"), "link_down"),
    (nccl("node4", "NET/IB : mlx5_3:1 async fatal event: local catastrophic error"),
     ("nic", "node4/mlx5_3"), "fatal_error"),
    ("[node4:88 :0:88] ib_device.c:520 UCX WARN IB Async event on mlx5_3: port 1 error\n",
     ("cable", "node4/mlx5_3"), "link_down"),
    (f"Dec  3 04:00:01 node4 kernel: {MLX5} ens3np0: Link down\n",
     ("cable", "node4/ens3np0"), "link_down"),
    (f"node4: [88123.000001] {MLX5} mlx5_3: Port: 1 Link DOWN\n",
     ("cable", "node4/mlx5_3"), "link_down"),
    ("[root@node4 ~]# dmesg -T\n[Thu Dec  3 04:00:01 2026] bnxt_en 0000:5e:00.0 eth3: NIC Link is "
     "Down\n", ("cable", "node4/eth3"), "link_down"),
    (f"node4: {MLX5}: Port module event[error]: module 1, Cable error, High Temperature\n",
     ("cable", "node4/0000:5e:00.0"), "overheating"),
    (f"node4: {MLX5}: Port module event[error]: module 1, Cable error, Bus stuck(I2C or data "
     "shorted)\n", ("cable", "node4/0000:5e:00.0"), "bad_module"),
    (f"node4: {MLX5}: poll_health:825:(pid 0): device's health compromised - reached miss count\n",
     ("nic", "node4/0000:5e:00.0"), "fatal_error"),
    ("node4: bnxt_en 0000:5e:00.0 eth3: Firmware fatal reset event received, data1: 0x201\n",
     ("nic", "node4/0000:5e:00.0"), "fatal_error"),
    (f"node4: {MLX5}: PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer\n",
     ("nic", "node4/0000:5e:00.0"), "pcie_errors"),
    (f"node4: {MLX5}: PCIe Bus Error: severity=Correctable, type=Physical Layer\n" * 60,
     ("nic", "node4/0000:5e:00.0"), "pcie_errors"),
    (f"node4: {MLX5} eth3: Link down\nnode4: {MLX5} eth3: Link up\n" * 3,
     ("cable", "node4/eth3"), "flap"),
], ids=lambda it: it if isinstance(it, str) and len(it) < 20 else "")
def test_a_nics_own_account_is_the_cause_and_timeouts_are_its_effects(text, suspect, cause):
    victims = bootstrap(1, 2, 3, 9) + "".join(timeout(it, 9) for it in (1, 2, 3))
    verdict = verdict_on(text + victims)
    assert blamed(verdict) == [suspect] and verdict["findings"][0]["cause"] == cause
    assert roles(verdict)[0] == ("cause", suspect[1]) and roles(verdict)[-1][0] == "effect"


@pytest.mark.parametrize("text", [
    f"[9.000001] {MLX5}: firmware version: 28.39.1002\n[912.000001] {MLX5} eth3: Link down\n",
    f"[31.000001] {MLX5} eth3: Link down\n[35.000001] {MLX5} eth3: Link up\n",
    f"[5000.000001] {MLX5} eth3: Link down\n[5003.000001] {MLX5} eth3: Link up\n",
    f"[5000.000001] {MLX5}: PCIe Bus Error: severity=Corrected, type=Physical Layer\n",
    f"Nov  2 01:00:00 node4 kernel: {MLX5}: Fatal error 1 detected\n" + watchdog(0),
], ids=["unused", "boot", "once", "one correction", "a month before"])
def test_what_a_sound_host_logs_blames_nothing(text):
    verdict = verdict_on(text)
    assert (verdict["status"], verdict["findings"]) == ("unknown", [])


@pytest.mark.parametrize("text, reason", [
    (timeout(1, 2), "node1/mlx5_2 timed out against 10.9.0.2, and no link"),
    (bootstrap(2) + timeout(1, 2), "node1/mlx5_2 timed out against node2"),
    (nccl("node1", "NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129"),
     "a QP ran out of retries on node1"),
    ("Last error:\nNET/IB: Got completion from peer node8<1> with error 12, opcode 0\n",
     "a rank timed out against node8"),
    (timeout(1, 2).replace("status=12", "status=5"), "so look at the peer's log"),
    (timeout(1, 2).replace("status=12", "status=10"), "rem_access_err against 10.9.0.2"),
    (bootstrap(1), "the logs tell of no failure"),
    (watchdog(3), "rank 3 waited in all-reduce 91 until its timeout, which names no link; collect"),
    (nccl("node1", "Call to ibv_modify_qp failed with error No such device"), "GID index"),
    ("node1:41:41 [0] NCCL INFO Using network Socket\n", "NCCL uses TCP sockets"),
    ("slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2026-12-03T04:00:00 DUE TO TIME LIMIT "
     "***\n", "Slurm cancelled the job (time limit)"),
    (nccl("node1", "NET/OFI Request 0x7f completed with error. RC: 5. Error: 15 (Unresponsive "
          "receiver. My EFA addr: fi_addr_efa://[fe80::1]:0:1 My host id: i-01 Peer EFA addr: "
          "fi_addr_efa://[fe80::2]:0:2 Peer host id: i-02). Completed length: 0"),
     "node1 timed out against i-02"),
    ("[node1:7:0:7] ib_mlx5_log.c:179 Transport retry count exceeded on mlx5_1:1/RoCE (synd 0x15 "
     "vend 0x81 hw_synd 0/0)\n[node1:7:0:7] ib_mlx5_log.c:179 RC QP 0x1a wqe[3]: SEND s-e [rqpn "
     "0x2b dlid=49152 sl=0 port=1 src_path_bits=0 dgid=::ffff:10.8.0.2 sgid_index=3]\n",
     "node1/mlx5_1 timed out against 10.8.0.2"),
    (" local address: LID 0x1a QPN 0x01 PSN 0x1\n remote address: LID 0x2b QPN 0x02 PSN 0x2\n"
     " Failed status 12: wr_id 0 syndrom 0x81\n", "LID 26 timed out against LID 43"),
], ids=lambda it: it[:24])
def test_a_symptom_that_names_nothing_is_told_with_what_to_collect(text, reason):
    verdict = verdict_on(text)
    assert (verdict["status"], verdict["findings"]) == ("unknown", [])
    assert reason in verdict["reason"] and verdict["next_steps"]


@pytest.mark.parametrize("topology", [None, "slurm", "rails"])
def test_timeouts_that_share_a_peer_name_that_host(topology, tmp_path):
    nics = [f"node{host}/mlx5_{rail}" for host in range(1, 9) for rail in (0, 1)]
    save(tmp_path, {
        "slurm": "SwitchName=s1 Nodes=node[1-4]\nSwitchName=s2 Nodes=node[5-8]\n"
                 "SwitchName=top Switches=s[1-2]\n",
        "rails": "a,b\n" + "".join(f"{nic},leaf{nic[-1]}\n" for nic in nics)})
    log = bootstrap(*range(1, 9)) + "".join(timeout(it, 6, f"mlx5_{it % 2}") for it in (1, 2, 4, 7))
    options = ["--topology", tmp_path / topology] if topology else []
    [(_, place)] = blamed(verdict_on(log, *options))
    assert "node6" in str(place)


def test_timeouts_round_a_ring_or_among_all_name_no_host():
    for pairs in [(it, it % 6 + 1) for it in range(1, 7)], [(1, 2), (2, 3)], [
            (a, b) for a in range(1, 6) for b in range(1, a)]:
        log = bootstrap(*range(1, 7)) + "".join(timeout(*pair) for pair in pairs)
        assert verdict_on(log)["findings"] == []


def test_a_pair_on_two_rails_is_said_to_be():
    log = "".join(timeout(a, b, hca).replace(" hca", f" localGid ::ffff:10.{a}.0.1 "
                                             f"remoteGids::ffff:10.{b}.0.1 hca")
                  for a, b, hca in [(1, 2, "mlx5_0"), (2, 1, "mlx5_4")])
    assert "across two rails" in verdict_on(log)["reason"]
    assert "rails" not in verdict_on(log.replace("mlx5_4", "mlx5_0"))["reason"]


CRASHES = {
    "memory": "[rank5]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n",
    "gpu": "[rank5]:[E1203 04:00:00.1 ProcessGroupNCCL.cpp:1595] watchdog thread terminated with "
           "exception: CUDA error: uncorrectable ECC error encountered\n",
    "python": "[rank5]: ValueError: the batch is empty\n",
    "srun": "srun: error: node6: task 5: Killed\n",
    "mpirun": "mpirun noticed that process rank 5 with PID 41 on node node6 exited on signal 11 "
              "(Segmentation fault).\n",
    "torchrun": "Root Cause (first observed failure):\n[0]:\n  time      : 2026-12-03_04:00:00\n"
                "  host      : node6\n  rank      : 5 (local_rank: 1)\n"
                "  exitcode  : -9 (pid: 41)\n",
}


@pytest.mark.parametrize("crash", CRASHES)
def test_a_rank_that_failed_first_is_the_cause_and_one_that_failed_later_is_not(crash):
    timeouts = bootstrap(1, 2, 3, 6) + "".join(timeout(it, 6) for it in (1, 2, 3))
    verdict = verdict_on(CRASHES[crash] + timeouts)
    assert blamed(verdict) == [("rank", 5)] and verdict["answer"].startswith("Not the network")
    assert blamed(verdict_on(timeouts + CRASHES[crash])) == [("host", "node6")]


def test_an_error_that_the_job_outlived_is_no_cause():
    log = CRASHES["memory"] + PROGRESS * 5000 + bootstrap(1, 2, 3, 6)
    assert blamed(verdict_on(log + "".join(timeout(it, 6) for it in (1, 2, 3)))) == [
        ("host", "node6")]


def test_the_rank_whose_watchdog_is_silent_or_behind_is_named():
    assert blamed(verdict_on("".join(watchdog(it) for it in range(8) if it != 6))) == [("rank", 6)]
    assert verdict_on("".join(map(watchdog, range(8))))["findings"] == []
    progress = "".join(
        f"[rank{it}]:[E1203 04:10:01.5 ProcessGroupNCCL.cpp:1685] [PG ID 0 PG GUID 0(default_pg) "
        f"Rank {it}] Received a dump signal. Last enqueued NCCL work: {90 + (it != 2)}, last "
        "completed NCCL work: 90.\n" for it in range(4))
    assert blamed(verdict_on(watchdog(0) + progress)) == [("rank", 2)]


def test_the_timeline_runs_across_files_by_their_clocks(tmp_path):
    verdict = diagnose(save(tmp_path, {
        "a.out": timeout(1, 4, time="[2026-12-03 04:00:30] ") + watchdog(0),
        "node4/kern.log": f"2026-12-03T04:00:01.5 kernel: {MLX5} eth3: Link down\n"}), TZ="UTC")
    assert roles(verdict) == [("cause", "node4/eth3"), ("effect", "node1/mlx5_2"),
                              ("effect", "rank 0")]
    assert [round(it["t"] - verdict["timeline"][0]["t"]) for it in verdict["timeline"]] == [
        0, 28, 599]


@pytest.mark.parametrize("seed", range(4))
def test_evidence_counts_anywhere_in_a_log_however_it_was_saved(seed, tmp_path):
    rng = random.Random(seed)
    lines = [PROGRESS] * 12_000 + ['{"step": 1, "kind": "eval"}\n', "node, host\n"]
    for it in bootstrap(6), *(timeout(it, 6) for it in (1, 2, 3)):
        lines.insert(rng.randrange(8000, len(lines)), rng.choice(["", " 3: ", "\x1b[31m"]) + it)
    text = "".join(lines).replace("\n", rng.choice(["\n", "\r\n"]))
    save(tmp_path, {"log": gzip.compress(text.encode(["utf-8", "utf-16"][seed % 2]))})
    assert blamed(diagnose(tmp_path / "log")) == [("host", "node6")]


def test_a_file_that_is_not_understood_is_named_and_the_rest_are_read(tmp_path):
    save(tmp_path, {"job.out": nccl("node4", "NET/IB : Got async event : port error"),
                    "gpus.txt": "| NVIDIA-SMI 560.35 |\n", "torn.jsonl": '{"src": "a", "dst"\n'})
    verdict = diagnose(tmp_path)
    assert blamed(verdict) == [("host", "node4")]
    assert "gpus.txt" in verdict["notes"][0] and "nvidia-smi" in verdict["notes"][0]
    assert "torn.jsonl:1" in verdict["notes"][1]
    alone = attempt("diagnose", tmp_path / "gpus.txt")
    assert alone.returncode == 2 and "nvidia-smi" in alone.stderr


def test_the_first_line_answers_and_a_log_cannot_drive_the_terminal(tmp_path):
    result = attempt("diagnose", "--html", tmp_path / "page.html", "-",
                     stdin="[rank5]: ValueError: \x1b]0;x\x07<b>\n")
    assert result.returncode == 1 and "\x1b" not in result.stdout
    assert result.stdout.startswith("Not the network: rank 5 failed first (ValueError")
    assert "<b>" not in (tmp_path / "page.html").read_text()


def test_a_node_that_slurm_lost_does_not_clear_the_network_and_a_closed_file_is_named(tmp_path):
    (tmp_path / "slurm-7.out").write_text("srun: error: Node failure on gpu3\n")
    (tmp_path / "dmesg").write_text("private")
    (tmp_path / "dmesg").chmod(0)
    as_a_user = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    printed = " ".join(attempt("diagnose", tmp_path, before=as_a_user).stdout.split())
    assert "died or was cut off: gpu3" in printed and "may not read it" in printed
