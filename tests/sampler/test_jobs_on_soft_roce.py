"""Unmodified programs and the testbed's workloads under the sampler, on Soft-RoCE."""

import json
import re
import signal
import statistics
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from sampler_support import SAMPLER, qps_in, records_in

from testbed import fabric as harness
from testbed.fabric import TESTBED, Fault
from testbed.services import Service, until
from tests.support.programs import attempt, diagnose, graylink, run, shell, started

pytestmark = pytest.mark.vm

SLOWED = Fault(("leaf1", "spine2"), "delay", "15ms")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "samples.jsonl"


def sample(output, *command):
    return graylink("sample", "--output", output, "--", *command).stdout


@pytest.mark.kernel("6.12")
class TestUnmodifiedPrograms:
    @pytest.fixture(scope="class", autouse=True)
    def pair(self):
        harness.testbed("up")
        try:
            harness.testbed("fault", "gpu1", "gpu2", "delay", "2ms")
            yield
        finally:
            harness.testbed("down")

    @staticmethod
    def converse(output, server, client, is_ready):
        with started(*server, stdout=subprocess.DEVNULL) as listener:
            until(is_ready)
            printed = sample(output, *client)
            assert listener.wait(60) == 0
        [qp] = qps_in(output)
        assert (qp["src"], qp["dst"]) == ("10.10.0.1", "10.10.0.2")
        assert "uncovered" not in qp and set(qp.get("errors", {})) <= {"wr_flush_err"}
        # A send that may have waited for its receiver is set apart, but it was timed as well.
        assert min(qp["completion_us"] + qp.get("rnr_us", [])) >= 2000
        return printed, qp

    @staticmethod
    def listens(port):
        return lambda: any(re.search(rf":{port:04X} 0+:0000 0A", Path(table).read_text())
                           for table in ("/proc/net/tcp", "/proc/net/tcp6"))

    @pytest.mark.parametrize("program, flags", [
        ("ib_write_bw", ["--tx-depth=8", "--cq-mod=4"]), ("ib_read_bw", ["--tx-depth=8"]),
        ("ib_send_lat", [])])
    def test_perftest(self, output, program, flags):
        port = harness.free_port()
        command = [program, "-x1", "-F", "-s1000", "-n100", f"-p{port}", *flags]
        printed, qp = self.converse(output, [*command, "-drxe-b"],
                                    [*command, "-drxe-a", "127.0.0.1"], self.listens(port))
        size, iterations = map(int, re.findall(r"^ (\d+) +(\d+) +[\d.]+ ", printed, re.M)[0])
        assert qp["bytes"] == size * iterations == 100_000
        assert set(qp["read"]) <= {program == "ib_read_bw"}

    def test_libfabrics_times_are_not_taken_for_waits_however_short_the_run(self, output):
        def sampled(size, iterations):
            shell("modprobe rdma_ucm")
            command = ["fi_pingpong", "-p", "verbs", "-e", "msg", "-S", size, "-I", iterations]
            with started(*command, stdout=subprocess.DEVNULL):
                until(self.listens(47592))
                return graylink("sample", "--output", output, "--", *command, "10.10.0.2").stderr

        sampled(4096, 200)
        [qp] = qps_in(output)
        assert len(qp["completion_us"]) > len(qp.get("rnr_us", []))
        assert re.search("wrote [1-9]|may hold a wait", sampled(8, 3))

    @pytest.mark.parametrize("flags", [[], ["--new_send"], ["--events"]])
    def test_pingpong(self, output, flags):
        port = harness.free_port()
        command = ["ibv_rc_pingpong", "-g1", "-s1000", "-n50", "--chk", f"-p{port}", *flags]
        printed, qp = self.converse(output, [*command, "-drxe-b"],
                                    [*command, "-drxe-a", "127.0.0.1"], self.listens(port))
        assert 2 * qp["bytes"] == int(re.findall(r"(\d+) bytes in", printed)[0]) == 100_000

    def test_rping(self, output):
        command = ["rping", "-a10.10.0.2", "-C10", "-V", "-v"]
        printed, qp = self.converse(
            output, [*command, "-s"], [*command, "-c", "-I10.10.0.1"],
            lambda: "LISTEN" in run("rdma", "resource", "show", "cm_id").stdout)
        assert printed.count("ping data: rdma-ping-") == 10
        assert (qp["requests"], qp["bytes"]) == (20, 20 * 16)  # it sends two addresses a ping

    def test_a_threads_qps_count_once_and_a_domain_without_qps_is_noticed(self, output):
        sample(output, harness.ROOT / "build/bench/rdma_misuse", "rxe-a", "thread_and_bare_domain")
        records = records_in(output)
        assert len({it["pid"] for it in records}) == 1
        assert len({it["qpn"] for it in records if not it.get("unlisted")}) == 4
        assert not any("without the sampler" in it.get("uncovered", "") for it in records)
        assert any(it.get("unlisted") and "DEVX" in it["uncovered"] for it in records)


def suspects(finding):
    return {(it.get("from"), it.get("to")) for it in [finding, *finding["alternatives"]]}


class TestWorkloads:
    @pytest.fixture(scope="class")
    def fabric(self):
        with harness.running_fabric() as it:
            yield it

    @pytest.mark.kernel("6.1")
    def test_samples_alone_name_a_slowed_link(self, fabric, output):
        with fabric.impaired([SLOWED]):
            printed = sample(output, "env", "SLURM_JOB_ID=4211", TESTBED, "traffic", "allreduce",
                             "--duration=6")
        assert sum(it["bytes"] for it in qps_in(output)) == sum(
            map(int, re.findall(r"(\d+) bytes sent", printed)))
        [finding] = diagnose("--topology", fabric.topology_file, output)["findings"]
        assert suspects(finding) == {SLOWED.link}
        [job] = finding["jobs"]
        assert (job["slurm_job"], job["user"]) == ("4211", "root") and job["slowdown"] > 1.5

    @pytest.mark.kernel("6.1")
    def test_a_sleeping_rank_is_a_straggler_and_no_link_is_blamed(self, fabric, output):
        sample(output, TESTBED, "traffic", "allreduce", "--duration=6", "--straggler=gpu4",
               "--sleep=60ms")
        [finding] = diagnose("--topology", fabric.topology_file, output)["findings"]
        assert (finding["kind"], finding["name"], finding["symptom"]) == (
            "host", "gpu4", "straggler")

    @pytest.mark.kernel("6.1")
    def test_bursts_of_cache_transfers_blame_nothing(self, fabric, output):
        printed = sample(output, TESTBED, "traffic", "kv", "--duration=3")
        senders = [it for it in qps_in(output) if it["bytes"]]
        assert sum(it["bytes"] for it in senders) == sum(
            map(int, re.findall(r"(\d+) bytes sent", printed)))
        assert statistics.mode(size for it in senders for size in it["size"]) == 8 * 8192
        assert diagnose("--topology", fabric.topology_file, output)["findings"] == []

    @pytest.mark.kernel("6.12")
    def test_agents_without_probes_answer_for_a_sampled_job_and_an_unsampled_one(
            self, fabric, tmp_path):
        def status(job):
            result = attempt("status", "--hub", hub.url, "--job", job, "--json")
            return result.returncode, json.loads(result.stdout)

        def is_seen_whole():
            """Its QPs, their peers and its NICs' counters reach the hub at different times."""
            job = hub.verdict("?job=77").get("job", {})
            print(job)
            across_spines = job.get("links", 0) > 12
            return across_spines and (job["qps"], job["counted_nics"]) == (18, 6)

        with ExitStack() as stack:
            hub = stack.enter_context(Service("hub", "--topology", fabric.topology_file,
                                              "--db", tmp_path / "hub.db")).wait()
            for number, host in enumerate(fabric.hosts, 1):
                stack.enter_context(Service("agent", "--hub", hub.url, "--name", host, "--device",
                                            f"rxe{number}", "--no-collector.probes",
                                            "--no-collector.syscalls"))
            until(lambda: hub.verdict()["summary"]["agents"] == len(fabric.hosts))

            cgroup = stack.enter_context(slurm_cgroup(tmp_path / "cgroups", 77))
            with started("sh", "-c", f'echo $$ >{cgroup}; exec "$@"', "-", TESTBED, "traffic", "kv",
                         "--duration=600", "--qps=1", "--kib=1", stop=signal.SIGTERM):
                until(is_seen_whole, pause=0.5)
                answer = status(77)[1]
            assert answer["job"]["hosts"] == fabric.hosts
            assert "18 QPs are uncovered: the process runs without" in answer["unseen"][0]

            with fabric.impaired([SLOWED]), started(
                    "env", f"LD_PRELOAD={SAMPLER}", "SLURM_JOB_ID=4211", TESTBED, "traffic",
                    "allreduce", "--duration=600", stop=signal.SIGTERM):
                until(lambda: any(suspects(it) == {SLOWED.link} and "'slowdown'" in str(it)
                                  for it in hub.verdict("?job=4211")["findings"]), pause=0.5)
                code, answer = status(4211)
            assert (code, answer["is_network"]) == (1, True)

    @pytest.mark.kernel("6.1")
    def test_a_restarted_hub_says_why_a_job_died(self, fabric, tmp_path):
        def answer(job):
            it = hub.verdict(f"?job={job}")
            print(it["answer"], it.get("job"), it["unseen"], it["notes"])
            return it

        def all_reduce(job, ranks, *settings):
            (tmp_path / job).mkdir()
            processes = [ranks.enter_context(started(
                harness.ROOT / "build/graylink-workload", "workload=allreduce", f"rank={rank}",
                "ranks=6", f"device=rxe{rank + 1}", f"meet={tmp_path / job}", "duration=600",
                "channels=2", "qps=2", "size=1024", "seed=1", "log=", "nap=10", *settings,
                LD_PRELOAD=SAMPLER, SLURM_JOB_ID=job, RANK=rank)) for rank in range(6)]
            until(lambda: (it := answer(job))["status"] == "healthy" and it["job"]["qps"] == 48
                  and not it["unseen"], pause=0.5)
            return processes

        with ExitStack() as stack:
            hub = stack.enter_context(Service("hub", "--topology", fabric.topology_file,
                                              "--db", tmp_path / "hub.db")).wait()
            agents = [stack.enter_context(Service(
                "agent", "--hub", hub.url, "--name", host, "--device", f"rxe{number}",
                "--no-collector.syscalls")) for number, host in enumerate(fabric.hosts, 1)]
            until(lambda: hub.verdict()["summary"]["agents"] == len(fabric.hosts))
            with ExitStack() as ranks:
                processes = all_reduce("31", ranks)
                processes[3].kill()
                until(lambda: answer("31")["findings"], pause=0.5)
                assert hub.verdict()["findings"] == []
            with ExitStack() as ranks:
                processes = all_reduce("32", ranks, "retries=6")
                with fabric.impaired([Fault(("leaf2", "spine1"), "loss", "100%")]):
                    until(lambda: any(it.poll() == 1 for it in processes))
                    until(lambda: answer("32")["is_network"], pause=0.5)
                    for agent in agents:
                        agent.kill()
            hub.stop()
            hub.restart()
            killed, cut = (json.loads(attempt("status", "--hub", hub.url, "--job", it,
                                              "--json").stdout) for it in (31, 32))
        assert [(it["kind"], it.get("rank")) for it in killed["findings"]] == [("rank", 3)]
        assert killed["is_network"] is False and "ended" in killed["job"]
        assert cut["is_network"] and ("leaf2", "spine1") in suspects(cut["findings"][0])


@contextmanager
def slurm_cgroup(mount, job):
    """Yields the file that moves a process into the cgroup of a Slurm job."""
    mount.mkdir()
    run("mount", "-t", "cgroup2", "none", mount)
    cgroup = mount / "slurmstepd.scope" / f"job_{job}"
    try:
        cgroup.mkdir(parents=True)
        yield cgroup / "cgroup.procs"
    finally:
        until(lambda: not (cgroup / "cgroup.procs").read_text())
        cgroup.rmdir()
        cgroup.parent.rmdir()
        run("umount", mount)
