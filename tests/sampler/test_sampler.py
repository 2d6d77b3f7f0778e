"""The sampler and the NCCL plugin, in programs that use a provider which does nothing."""

import json
import os
import re
import signal
import subprocess

import pytest
from sampler_support import NULL_JOB, PLUGIN, SAMPLER, STAND_INS, qps_in, records_in

from testbed.fabric import PROGRAM
from testbed.services import Service, until
from tests.support.programs import attempt, diagnose, graylink, run


@pytest.fixture
def output(tmp_path):
    return tmp_path / "samples.jsonl"


def sample(output, *command, every=1, **options):
    flags = ["--every", every] if every else []
    graylink("sample", "--output", output, *flags, "--", *command, **options)
    return qps_in(output)


def preloaded(directory, **more):
    return {"LD_PRELOAD": str(SAMPLER), "GRAYLINK_SAMPLES": str(directory), **more}


@pytest.mark.parametrize("library, exported", [
    (SAMPLER, {"dlvsym", "ibv_open_device", "ibv_modify_qp", "ibv_destroy_qp", "ibv_destroy_cq",
               "ibv_get_cq_event", "ibv_qp_to_qp_ex"}),
    (PLUGIN, {f"ncclProfiler_v{version}" for version in (4, 5, 6, 7)})])
def test_a_library_needs_only_an_old_libc_and_exports_only_its_entry_points(library, exported):
    headers = run("objdump", "-p", library).stdout
    assert set(re.findall(r"NEEDED +(\S+)", headers)) == {"libc.so.6", "libdl.so.2"}
    versions = [tuple(map(int, it.split("."))) for it in re.findall(r"GLIBC_([\d.]+)", headers)]
    assert max(versions) <= (2, 28)
    symbols = run("nm", "-D", "--without-symbol-versions", library).stdout
    assert set(re.findall(r"^\w+ [^A] (\S+)", symbols, re.MULTILINE)) == exported
    assert not re.search(r"alloc\b|\bfree\b|pthread_create", symbols)


def test_unsignalled_refused_and_failed_requests_on_a_shared_cq(output):
    chains, signals_all, refuses, fails, idle = sample(output, NULL_JOB, "habits")
    assert (chains["bytes"], chains["requests"], chains["size"]) == (11240, 30, [1124] * 10)
    assert (chains["src"], chains["dst"]) == ("127.0.0.1", "127.0.0.2")
    assert (chains["qpn"], chains["remote_qpn"], chains["sport"]) == (17, 117, 0xC000 | 17 * 117)
    assert signals_all["size"] == [8]
    assert (refuses["bytes"], refuses["requests"], refuses["size"]) == (30, 3, [10])
    assert (fails["errors"], fails["completion_us"]) == ({"retry_exc_err": 1}, [])
    assert ["uncovered" in it for it in (chains, fails, idle)] == [False, False, True]


@pytest.mark.parametrize("use", ["extended", "extended-late"])
def test_the_extended_interfaces(output, use):
    [qp] = sample(output, NULL_JOB, use)
    assert (qp["bytes"], qp["requests"], qp["size"]) == (43210, 30, [4321] * 10)


def test_late_polls_and_waits_for_a_receiver_are_kept_apart(output):
    polled, slept, send = sample(output, NULL_JOB, "waits")
    assert polled["completion_us"][0] - polled["unattended_us"][0] >= 20_000
    assert slept["unattended_us"][0] >= 20_000
    assert send["completion_us"] == [] and send["rnr_us"][0] >= 20_000


def test_a_turn_is_the_time_away_from_verbs_after_a_receive(output):
    sample(output, NULL_JOB, "dawdles")
    turns = [it["turn_us"] for it in records_in(output, "rank")]
    assert turns and min(turns) >= 10_000


def check_threads(qps):
    assert sorted(it["bytes"] for it in qps if it["bytes"]) == [20_000] * 8 + [320_000]
    assert all(it["completion_us"] for it in qps if it["bytes"])


def test_eight_threads_lose_no_byte(output):
    check_threads(sample(output, NULL_JOB, "threads", every=None))


@pytest.mark.parametrize("every", [None, 1])
def test_thread_sanitizer_is_clean(output, every):
    # Its runtime cannot cope with all of a recent kernel's address randomisation.
    check_threads(sample(output, "env", "-u", "LD_PRELOAD", "setarch", "-R",
                         STAND_INS / "null_job_tsan", "threads", every=every))


def test_a_forked_child_has_samples_of_its_own(output):
    qps = sample(output, NULL_JOB, "forks")
    assert sorted(it["bytes"] for it in qps) == [20, 30]
    assert len({it["pid"] for it in qps}) == 2


def test_the_hot_path_makes_no_system_call(output):
    [qp] = sample(output, NULL_JOB, "without-system-calls")
    assert qp["bytes"] == 100_000 and qp["completion_us"]


def test_verbs_that_are_looked_up_as_nccl_does(output):
    [qp] = sample(output, STAND_INS / "nccl_host", "verbs", STAND_INS / "libnull_verbs.so")
    assert qp["size"] == [4096]


@pytest.mark.parametrize("version", [4, 5, 7])
def test_nccl_network_time_is_apart_from_a_late_gpu_and_a_late_peer(output, version):
    sample(output, STAND_INS / "nccl_host", version)
    sends = {(it["collective"], it["peer"], it["channel"]): it
             for it in records_in(output, "nccl") if it["operations"]}
    waits = {("AllReduce", 4, 0): "gpu_wait_us", ("AllReduce", 4, 1): "peer_wait_us",
             ("AllGather", 5, 0): "network_us"}
    assert set(sends) == {*waits, ("unknown", 6, 0)}
    for key, wait in waits.items():
        send = sends[key]
        assert (send["communicator"], send["rank"], send["bytes"]) == ("0xabcdef", 3, 1536)
        assert send[wait] >= 500_000
        assert max(waits.values(), key=send.get) == wait
    assert sends["AllGather", 5, 0]["sequence"] == [42]
    assert any("NCCL's AllGather sends spend" in it for it in diagnose(output)["notes"])


def test_qps_beyond_the_limit_work_and_are_reported(output):
    overflow, *qps = sample(output, NULL_JOB, "too-many")
    assert len(qps) == 4096 and "4 that found no room" in overflow["uncovered"]


def test_a_descriptor_that_the_job_took_over_is_left_alone(output):
    assert sample(output, NULL_JOB, "reuses-descriptors")


@pytest.mark.parametrize("trouble", ["ulimit -f 1", "export GRAYLINK_SAMPLES=/proc/nowhere",
                                     "export GRAYLINK_SAMPLE_EVERY=-x"])
def test_trouble_in_the_sampler_changes_nothing(tmp_path, trouble):
    result = run("sh", "-c", f"{trouble}; exec $0 habits", NULL_JOB, **preloaded(tmp_path))
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_without_an_agent_a_file_is_left_that_diagnose_reads(tmp_path):
    run(NULL_JOB, "habits", **preloaded(tmp_path, SLURM_JOB_ID="4211"))
    [file] = tmp_path.iterdir()
    assert file.stat().st_mode & 0o777 == (0o644 if tmp_path.stat().st_mode & 0o44 == 0 else 0o600)
    notes = " ".join(diagnose(file)["notes"])
    assert "In job 4211 (" in notes and "retry_exc_err (127.0.0.1 → 127.0.0.2)" in notes
    file.write_bytes(file.read_bytes()[:5000])
    result = attempt("diagnose", file)
    assert result.returncode == 2 and f"{file}: the file is cut off" in result.stderr


@pytest.mark.parametrize("script, status", [("echo out; exit 42", 42), ("echo out; kill $$", 143)])
def test_the_command_keeps_its_output_and_status(output, script, status):
    result = attempt("sample", "--output", output, "--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (status, "out\n")
    assert "nothing was sampled" in result.stderr


def test_bad_usage_and_a_full_disk(output):
    assert attempt("sample", "--output", output, "--", "/no/such").returncode == 127
    assert attempt("sample", "--output", "/no/such", "--", "true").returncode == 2
    result = attempt("sample", "--output", "/dev/full", "--", NULL_JOB, "habits")
    assert result.returncode == 0 and "no longer recording" in result.stderr


def test_a_signal_reaches_the_command_and_the_samples_are_kept(output):
    with subprocess.Popen([PROGRAM, "sample", "--output", output, "--", NULL_JOB, "steady"],
                          stdin=subprocess.PIPE) as job:
        until(lambda: output.exists() and '"verbs"' in output.read_text())
        job.send_signal(signal.SIGTERM)
        assert job.wait(60) == 143
    assert qps_in(output)[0]["ended"]


def test_an_agent_reports_a_job_and_survives_the_junk_beside_it(tmp_path, sysfs):
    box = tmp_path / "box"

    def status(job, *flags):
        return attempt("status", "--hub", hub.url, "--job", job, *flags)

    with (Service("hub", "--db", tmp_path / "hub.db") as hub,
          Service("agent", "--hub", hub.wait().url, "--name", "gpu1", "--path.samples", box,
                  "--path.sysfs", sysfs, "--no-collector.probes",
                  "--no-collector.syscalls") as agent):
        until((box / "agent").exists)
        assert box.stat().st_mode & 0o7777 == 0o1733
        os.mkfifo(box / "pipe.samples")
        (box / "link.samples").symlink_to(tmp_path / "hub.db")
        (box / "noise.samples").write_bytes(b"\x89GLSAMP\n\1\0\0\0" + b"\xff" * 20_000)
        environment = {**os.environ, "GRAYLINK_SAMPLES": str(box), "SLURM_JOB_ID": "4211",
                       "POD_NAME": "trainer-0\x1b[2J"}
        with subprocess.Popen([PROGRAM, "sample", "--", NULL_JOB, "steady"], env=environment,
                              stdin=subprocess.PIPE, cwd=tmp_path):
            until(lambda: "job" in hub.verdict("?job=4211"))
        answer = json.loads(status("4211", "--json").stdout)
        assert (answer["job"]["hosts"], answer["job"]["qps"]) == (["gpu1"], 1)
        assert answer["job"]["uncovered_qps"] == 0
        assert not (tmp_path / "graylink-samples.jsonl").exists()
        unknown = status("9\x1b[2J")
        assert unknown.returncode == 3 and "no agent has seen" in unknown.stdout
        assert "\x1b" not in unknown.stdout
        assert agent.stop() == 0 and not (box / "agent").exists()


def test_an_agent_does_not_pass_off_an_earlier_jobs_errors_as_new(tmp_path, sysfs):
    box = tmp_path / "box"
    box.mkdir()

    def run_job(job):
        run(NULL_JOB, "habits", **preloaded(box, SLURM_JOB_ID=job))

    def has_failed(job):
        return "retry_exc_err" in " ".join(hub.verdict(f"?job={job}")["notes"])

    run_job("1")
    with (Service("hub", "--db", tmp_path / "hub.db") as hub,
          Service("agent", "--hub", hub.wait().url, "--name", "gpu1", "--path.samples", box,
                  "--path.sysfs", sysfs, "--no-collector.probes", "--no-collector.syscalls")):
        until(lambda: "job" in hub.verdict("?job=1"))
        run_job("2")
        until(lambda: has_failed("2"))
        assert not has_failed("1")
