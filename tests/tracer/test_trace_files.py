"""Recordings of calls, and the tracer's events as input to a verdict. No kernel is needed."""

import gzip
import itertools
import json
import random

import pytest

from tests.support.programs import attempt

START = {"kind": "trace_recording", "version": 1, "kernel": "6.1.0", "firmware": "mlx5_0 28.39"}
END = {"kind": "trace_end", "lost_calls": 0}
SETUP = ["get_context", "alloc_pd", "create_cq", "create_qp"]


def calls(pid, *verbs, t=100.0):
    """Each is a verb, or the fields of a call."""
    return [{"kind": "trace_call", "t": t + i, "took_us": 5, "pid": pid, "tid": pid,
             "program": "train", **({"verb": it} if isinstance(it, str) else it)}
            for i, it in enumerate(verbs)]


def save(path, *lines):
    path.write_text("".join(json.dumps(it) + "\n" for it in lines))
    return path


@pytest.fixture
def compare(tmp_path):
    def run(good, bad):
        done = attempt("trace", "--json", "--compare", save(tmp_path / "good", START, *good, END),
                       save(tmp_path / "bad", START, *bad, END))
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["divergence"]
    return run


@pytest.mark.parametrize("seed", range(4))
def test_threads_may_interleave_in_any_way_and_one_changed_call_is_found(compare, seed):
    dice = random.Random(seed)
    work = [SETUP + dice.choices(["reg_mr", "query_qp", "dereg_mr"], k=12) for _ in range(5)]

    def run(first_pid):
        def with_doorbells(verbs):
            return [it for verb in verbs for it in [verb] + ["post_send"] * dice.randrange(3)]
        threads = [calls(first_pid + i, *with_doorbells(verbs), t=100 + 9 * dice.random())
                   for i, verbs in enumerate(dice.sample(work, len(work)))]
        return sorted(itertools.chain(*threads), key=lambda it: it["t"])

    good = run(10)
    assert compare(good, run(50)) is None
    thread, place = dice.randrange(5), dice.randrange(12, 16)
    verb = work[thread][place]
    work[thread][place] = {"verb": verb, "errno": "EIO", "function": "cmd_exec", "syndrome": "0x1f"}
    found = compare(good, run(50))
    assert (found["call"], found["good"], found["bad"]) == (
        place + 1, f"{verb}() = 0", f"{verb}() = EIO in cmd_exec, syndrome 0x1f")


def test_a_process_that_stops_short_is_not_taken_for_the_cause(compare):
    good = calls(1, *SETUP, "reg_mr") + calls(2, "get_context", "query_port", "query_gid", t=200)
    bad = calls(1, *SETUP) + calls(2, "get_context", {"verb": "query_port", "errno": "EIO"}, t=200)
    assert compare(good, bad)["bad"] == "query_port() = EIO"


def test_a_hang_or_a_new_mismatch_is_a_divergence(compare):
    hang = {"event": "hang", "kind": "trace", "t": 114, "seconds": 10, "pid": 1, "tid": 1,
            "verb": "reg_mr"}
    found = compare(calls(1, *SETUP, "reg_mr"), calls(1, *SETUP) + [hang])
    assert (found["good"], found["bad"]) == ("reg_mr() = 0", "reg_mr has waited for 10 s")
    mismatch = {"event": "mismatch", "kind": "qp_state", "object": "QP", "qpn": 9, "pid": 1,
                "application": "RTS", "kernel": "RESET", "parted": 103.5}
    assert "QP 9: RTS" in compare(calls(1, *SETUP), calls(1, *SETUP) + [mismatch])["bad"]


def test_a_recording_reads_the_same_however_it_was_saved(tmp_path):
    good = save(tmp_path / "good", START, *calls(1, *SETUP), END)
    text = "$ cat good\n\n" + good.read_text()
    (tmp_path / "bad").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")))
    done = attempt("trace", "--compare", good, tmp_path / "bad")
    assert "the same calls" in done.stdout and done.stderr == ""
    (tmp_path / "bad").write_text(good.read_text()[:-60])
    done = attempt("trace", "--compare", good, tmp_path / "bad")
    assert "good  create_qp() = 0" in done.stdout and "was cut off" in done.stderr


def test_the_export_is_a_chrome_trace(tmp_path):
    made = calls(7, "get_context", {"verb": "reg_mr", "errno": "ENOMEM", "program": 'a"\x1b'})
    error = {"event": "error", "kind": "trace", "t": 101, "pid": 7, "verb": "reg_mr",
             "errno": "ENOMEM"}
    done = attempt("trace", "--export", save(tmp_path / "run", START, *made, error, END))
    name, first, second, mark = json.loads(done.stdout)["traceEvents"]
    assert (name["ph"], name["args"]) == ("M", {"name": "train"})
    assert (first["ph"], first["name"], first["dur"], first["tid"]) == ("X", "get_context", 5, 7)
    assert (second["ts"] - first["ts"], second["args"]) == (1e6, {"errno": "ENOMEM"})
    assert (mark["ph"], mark["name"]) == ("i", "reg_mr failed with ENOMEM")
    done = attempt("trace", "--export", save(tmp_path / "run", START, END))
    assert json.loads(done.stdout)["traceEvents"] == []


@pytest.mark.parametrize("lines, flags, message", [
    ([{"src": "a", "dst": "b"}], [], "run: this is not a recording of calls"),
    ([START | {"version": 2}], [], "upgrade graylink"),
    ([START, *calls(1, {"verb": "reg_mr", "pid": "x"})], [], "run:2: pid"),
    ([START, START], [], "run:2: a second recording"),
    ([START], ["--output", "run"], "would overwrite"),
    ([START], ["--record", "other"], "give one of them")])
def test_bad_input_is_refused_and_left_alone(tmp_path, lines, flags, message):
    before = save(tmp_path / "run", *lines).read_text()
    done = attempt("trace", "--export", "run", *flags, cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr
    assert (tmp_path / "run").read_text() == before


@pytest.mark.parametrize("flags, message", [
    (["--compare", "one"], "two recordings"), (["--hooks", "uprobe"], "give fexit, kprobe or"),
    (["--function", "a b"], "give a name or a pattern"), (["--duration", "1s", "true"], "timeout")])
def test_bad_usage_is_refused(flags, message):
    done = attempt("trace", *flags)
    assert done.returncode == 2 and message in done.stderr


class TestVerdict:
    """Six hosts on one switch, where what is sent to gpu3 is lost."""

    EVENT = {"event": "error", "kind": "trace", "verb": "modify_qp", "host": "gpu3", "pid": 41,
             "program": "train", "slurm_job": "7"}
    ON_NIC = {"device": "mlx5_0", "ip": "10.0.0.3"}

    @pytest.fixture
    def diagnose(self, tmp_path):
        nics = [f"gpu{i}/nic0" for i in range(1, 7)]
        topology = save(tmp_path / "topology", {
            "hosts": [{"name": nic[:4], "nics": [{"name": nic, "ip": f"10.0.0.{nic[3]}"}]}
                      for nic in nics],
            "switches": [{"name": "leaf1"}], "links": [{"a": nic, "b": "leaf1"} for nic in nics]})
        flows = save(tmp_path / "flows", *(
            {"src": a, "dst": b, "sent": 5000, "lost": 250 * (b == nics[2]), "path": ["leaf1"]}
            for a, b in itertools.permutations(nics, 2)))

        def run(event):
            done = attempt("diagnose", "--json", "--topology", topology, flows,
                           save(tmp_path / "events", self.EVENT | event))
            assert done.returncode == 1, done.stderr
            return json.loads(done.stdout)
        return run

    @pytest.mark.parametrize("place, suspect", [(ON_NIC, ("nic", "gpu3/nic0")),
                                                ({}, ("host", "gpu3"))])
    def test_a_drivers_fault_takes_the_blame_for_its_loss(self, diagnose, place, suspect):
        finding, = diagnose({"errno": "EIO", "blame": "driver", **place})["findings"]
        assert (finding["kind"], finding["name"], finding["cause"]) == (*suspect, "driver")
        assert "train (pid 41, Slurm job 7): modify_qp failed with EIO" in finding["evidence"]
        assert finding["jobs"] == [{"slurm_job": "7", "program": "train"}]

    def test_an_applications_misuse_excuses_no_link(self, diagnose):
        verdict = diagnose({"errno": "EINVAL", "blame": "application", **self.ON_NIC})
        assert [(it["kind"], it["to"]) for it in verdict["findings"]] == [("link", "gpu3/nic0")]
        assert any(it.startswith("The application's own doing, on gpu3/mlx5_0: train")
                   for it in verdict["notes"])


@pytest.mark.parametrize("killed_at, cause", [(103, "train (pid 2) was killed by SIGKILL"),
                                              (109, "while its peer was alive")])
def test_a_join_blames_a_peer_only_if_it_had_gone_before_the_failure(tmp_path, killed_at, cause):
    def end(pid, qpn, peer_qpn, event):
        connecting = calls(pid, {"verb": "create_qp", "handle": 3, "qpn": qpn},
                           {"verb": "modify_qp", "handle": 3, "peer_qpn": peer_qpn, "peer": "::1"})
        mismatch = {"event": "mismatch", "pid": pid, "qpn": qpn, "application": "RTS"} | event
        return save(tmp_path / str(pid), START, *connecting, mismatch, END)

    done = attempt("trace", "--join", end(1, 17, 18, {"kind": "peer_gone", "parted": 105}), end(
        2, 18, 17, {"kind": "leak_at_exit", "parted": killed_at, "informational": True,
                    "signal": "SIGKILL"}))
    assert done.stdout.startswith("1 of 1 connection failed.")
    assert cause in " ".join(done.stdout.split())
