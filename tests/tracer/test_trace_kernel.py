"""The tracer on Soft-RoCE. bench/trace_cost.py has what it costs."""

import errno
import json
import os
import re
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from tracer_support import (MISUSE, WITHOUT_MODULE_BTF, Misuse, Tracer, after_mounts,
                            documented_mistakes, spare_device)

from testbed import fabric
from testbed.fabric import PROGRAM
from testbed.services import Service, until
from tests.support.programs import attempt, finish, report, shell, started

pytestmark = pytest.mark.vm

METHODS = ["fexit", "kprobe", "tracepoint"]

# A scenario, what the application saw, and the report: kind, object, and the two views.
MISTAKES = {
    "peer_gone": (12, "peer_gone", "QP", "RTS", "ERR"),
    "receiver_not_ready": (13, "receiver_not_ready", "QP", "RTS", "ERR"),
    "stale_rkey": (10, "stale_rkey", "QP", "RTS", "ERR"),
    "illegal_transition": (errno.EINVAL, "illegal_transition", "QP", "RTS", "RESET"),
    "busy_pd": (errno.EBUSY, "busy_object", "PD", "unused",
                "in use by 2 QPs and 2 MRs (use count 4)"),
    "busy_cq": (errno.EBUSY, "busy_object", "CQ", "unused", "in use by 2 QPs (use count 4)"),
    "memlock": (errno.ENOMEM, "memlock", "MR", "1 MiB to pin", "over the limit of 64 KiB"),
    "use_after_destroy": (errno.ENOENT, "use_after_destroy", "QP", "RESET", "destroyed"),
    "leak_at_exit": (0, "leak_at_exit", "context", "open, with 2 QPs, 2 MRs, 1 CQ and 1 PD",
                     "destroyed"),
    "fork": (errno.EACCES, "fork_or_credentials", "QP", "its own", None),
    "cq_overrun": (0, "cq_overrun", "CQ", "alive", "overrun"),
}


@pytest.fixture(scope="module", autouse=True)
def pair():
    fabric.testbed("up", "pair")
    yield
    fabric.testbed("down")


def provoke(stack, tracers):
    """Makes every mistake at once, and waits until each tracer has had its say."""
    job = {"env": {**os.environ, "SLURM_JOB_ID": "4711"}}
    # Without hooks, only its port's counters tell a receiver that was not ready.
    apps = {name: Misuse(stack, "rxe-b" if name == "receiver_not_ready" else "rxe-a", name, **job)
            for name in [*MISTAKES, "drain", "exceed_limits", "hang", "storm"]}
    apps |= {"stale_gid": Misuse(stack, "gid0", "stale_gid"),
             "link_down": Misuse(stack, "down0", "idle"),
             "device_removed": Misuse(stack, "gone0", "idle")}
    for app in apps.values():
        app.hear()
    shell("ip address flush dev gid0; ip link set down0 down")
    removal = stack.enter_context(started("rdma", "link", "delete", "gone0"))
    stack.callback(apps["device_removed"].process.kill)  # first, for the removal waits for it
    for tracer in tracers.values():
        tracer.wait_for("mismatch", pid=apps["stale_gid"]["pid"])
    apps["stale_gid"].go_on().hear()

    for method, tracer in tracers.items():
        tracer.wait_for("hang", pid=apps["hang"]["pid"])
        for name in [*MISTAKES, "link_down", "device_removed"]:
            if name != "cq_overrun" or method == "fexit":
                tracer.wait_for("mismatch", pid=apps[name]["pid"])
    assert removal.poll() is None
    return apps


class TestMistakes:
    """One run, watched by each kind of hook. The kprobes are chosen for want of BTF."""

    @pytest.fixture(scope="class")
    def run(self, tmp_path_factory):
        folder = tmp_path_factory.mktemp("trace")
        with ExitStack() as stack:
            for subnet, name in enumerate(["gid0", "down0", "gone0"]):
                stack.enter_context(spare_device(name, subnet))
            shell("modprobe -r rdma_ucm")
            elder = Misuse(stack, "rxe-a", "peer_gone_later")
            elder.hear()
            flags = ["--hang-after", "3s", "--function", "rdma_rxe:rxe_cq_chk_*"]
            tracers = {
                "fexit": Tracer(stack, folder / "fexit", *flags),
                "kprobe": Tracer(stack, folder / "kprobe", *flags,
                                 before=after_mounts(WITHOUT_MODULE_BTF)),
                "tracepoint": Tracer(stack, folder / "tracepoint", *flags[:2],
                                     "--hooks", "tracepoint")}
            for tracer in tracers.values():
                tracer.ready().wait_for("state", pid=elder["pid"])
            shell("modprobe rdma_ucm")
            elder.go_on()
            apps = provoke(stack, tracers) | {"elder": elder.hear()}

            def binds_in_vain():
                shell("rping -s -a 10.77.9.9 2>/dev/null", status=None)
                return all(it.events("error", program="rping") for it in tracers.values())
            until(binds_in_vain)
            for tracer in tracers.values():
                tracer.wait_for("mismatch", pid=elder["pid"])
                tracer.stop()
            return SimpleNamespace(apps=apps, tracers=tracers, summaries={
                method: tracer.summary() for method, tracer in tracers.items()})

    @pytest.mark.parametrize("method, name", [
        (method, name) for method in METHODS for name in MISTAKES
        if name != "cq_overrun" or method == "fexit"])
    def test_each_is_reported_with_its_process_and_object(self, run, method, name):
        result, kind, subject, application, kernel = MISTAKES[name]
        app = run.apps[name]
        assert app["result"] == result
        qp = {"qpn": app["qpn"]} if app["qpn"] else {}
        found, = run.tracers[method].events("mismatch", pid=app["pid"], object=subject, **qp)
        if name == "stale_rkey" and method != "fexit":  # nothing saw the request's key
            kind = "qp_error"
            assert "deregistered" in found["cause"]
        assert (found["kind"], found["application"]) == (kind, application)
        assert found["kernel"] == (kernel or f"opened by process {app.process.pid}")
        assert found["program"] == "rdma_misuse" and found["device"].startswith("rxe-")
        assert found["parted"] <= found["t"] and found["cause"] and found["next_step"]
        assert found["blame"] == ("configuration" if name == "memlock" else "application")
        if app["handle"]:
            assert found["handle"] == app["handle"]

    @pytest.mark.parametrize("method", METHODS)
    def test_what_is_done_to_a_device_is_reported_for_its_users(self, run, method):
        def kinds(name, qpn):
            return {it["kind"] for it in run.tracers[method].events(
                "mismatch", pid=run.apps[name]["pid"], qpn=qpn)}

        connected, connecting = run.apps["stale_gid"].told
        assert connecting["result"] == errno.ENODATA
        assert kinds("stale_gid", connected["qpn"]) == {"stale_gid"}
        assert kinds("stale_gid", connecting["qpn"]) == {"stale_gid"}
        assert kinds("link_down", run.apps["link_down"]["qpn"]) == {"link_down"}
        assert kinds("device_removed", run.apps["device_removed"]["qpn"]) == {"device_removed"}

    @pytest.mark.parametrize("method", METHODS)
    def test_only_the_removal_is_the_drivers_fault(self, run, method):
        # A starved machine can make any call hang for a few seconds.
        events = [it for it in run.tracers[method].events() if it["event"] != "hang"]
        assert [(it["kind"], it["device"]) for it in events if it.get("blame") == "driver"] == [
            ("device_removed", "gone0")]
        assert not [it for it in events if it.get("pid") == run.apps["drain"]["pid"]]

    @pytest.mark.parametrize("method", METHODS)
    def test_an_older_process_has_an_unknown_belief(self, run, method):
        elder = run.apps["elder"]
        assert [(it["event"], it["application"], it["kernel"]) for it in
                run.tracers[method].events(pid=elder["pid"], qpn=elder["qpn"])] == [
            ("state", "unknown", "RTS"), ("mismatch", "unknown", "ERR")]

    @pytest.mark.parametrize("method", METHODS)
    def test_an_error_names_its_job_and_what_came_before(self, run, method):
        app = run.apps["illegal_transition"]
        error, = run.tracers[method].events("error", pid=app["pid"])
        assert (error["verb"], error["errno"], error["device"], error["qpn"]) == (
            "modify_qp", "EINVAL", "rxe-a", app["qpn"])
        assert (error["slurm_job"], error["user"]) == ("4711", "root")
        assert [it["verb"] for it in error["recent"][-2:]] == ["modify_qp", "create_qp"]
        # Another thread made every call before this one.
        error, = run.tracers[method].events("error", verb="create_cq")
        assert error["tid"] != error["pid"] and error["recent"][-1]["errno"] == "EINVAL"

    @pytest.mark.parametrize("method", METHODS[:2])
    def test_an_error_names_the_innermost_function(self, run, method):
        def function(name, verb):
            return run.tracers[method].events(
                "error", pid=run.apps[name]["pid"], verb=verb)[0]["function"]

        assert function("illegal_transition", "modify_qp") == "ib_modify_qp_is_ok"
        assert function("memlock", "reg_mr") == "ib_umem_get"
        assert function("exceed_limits", "create_qp") == "rxe_create_qp"
        assert function("exceed_limits", "create_cq") == "rxe_cq_chk_attr"  # by --function

    @pytest.mark.parametrize("method", METHODS)
    def test_a_hang_is_reported_while_it_hangs(self, run, method):
        hang = run.tracers[method].events("hang", pid=run.apps["hang"]["pid"])[0]
        assert (hang["verb"], hang["blame"]) == ("query_port", "application")
        assert hang["seconds"] >= 3 and "handle_userfault" in hang["stack"]

    @pytest.mark.parametrize("method", METHODS)
    def test_a_storm_is_counted_and_hides_nothing(self, run, method):
        tracer, summary = run.tracers[method], run.summaries[method]
        shown = len(tracer.events("error", verb="query_port"))
        assert [it["count"] for it in summary["errors"] if it["verb"] == "query_port"] == [5000]
        assert 0 < shown < 500
        assert sum(it["count"] for it in tracer.events("suppressed")) == 5000 - shown
        assert tracer.events("error", pid=run.apps["storm"]["pid"], verb="modify_qp")

    @pytest.mark.parametrize("method", METHODS)
    def test_a_module_that_loads_later_is_followed(self, run, method):
        error = run.tracers[method].events("error", program="rping")[0]
        assert (error["verb"], error["errno"]) == ("rdma_bind_addr", "EADDRNOTAVAIL")

    @pytest.mark.parametrize("method, least", [("fexit", 21), ("kprobe", 15), ("tracepoint", 2)])
    def test_every_hook_fires(self, run, method, least):
        hooks = [it for it in run.summaries[method]["hooks"] if not it["module"].startswith("mlx5")]
        assert len(hooks) >= least and {it["method"] for it in hooks} == {method}
        assert [it["function"] for it in hooks if it.get("fired") == 0] == []


def test_each_mistake_of_the_manual_is_explained_once_as_it_says(tmp_path):
    mistakes = documented_mistakes()
    assert len(mistakes) >= 20
    with ExitStack() as stack:
        tracer = Tracer(stack, tmp_path / "events").ready()
        text = stack.enter_context(started(PROGRAM, "trace", ready="tracing"))
        apps = {name: Misuse(stack, "rxe-a", name).hear() for name in [*mistakes, "find_a_limit"]}
        for name in mistakes:
            tracer.wait_for(None, pid=apps[name]["pid"])
        printed = finish(text)
        tracer.stop()
        tracer.summary()
    for name, words in mistakes.items():
        causes = [it["cause"] for it in tracer.events(pid=apps[name]["pid"])
                  if it["event"] not in ("state", "hang")]
        pattern = ".*".join(map(re.escape, words.split(" ... ")))
        assert causes and all(re.search(pattern, it) for it in causes), (name, causes)
    assert tracer.events(pid=apps["find_a_limit"]["pid"]) == tracer.events("suppressed") == []
    assert printed.count(f"(pid {apps['memlock']['pid']})") == 1
    [error] = tracer.events(pid=apps["on_demand"]["pid"])
    assert re.fullmatch("addr=0x[0-9a-f]+ length=4096 access=IBV_ACCESS_ON_DEMAND",
                        error["arguments"])


@pytest.mark.kernel("6.12")
def test_two_ends_recordings_make_one_account(tmp_path):
    with ExitStack() as stack:
        ends = [Misuse(stack, device, "meet_a_peer", before=[
            PROGRAM, "trace", "--record", tmp_path / device, "--output", "/dev/null", "--"])
            for device in ("rxe-a", "rxe-b")]
        for end, line in zip(ends, [it.process.stdout.readline() for it in reversed(ends)]):
            end.process.stdin.write(line)
        writer, target = (it.hear() for it in ends)
        assert writer.go_on().hear()["result"] == 10
        writer.end()
        target.end()
    assert "--join" in (tmp_path / "rxe-a").read_text(), "alone, the writer cannot know"
    [account] = report("trace", "--join", tmp_path / "rxe-a", tmp_path / "rxe-b")["failed"]
    assert "ends 4 bytes past its MR" in account["cause"]
    assert [(it["qpn"], it["address"]) for it in account["sides"]] == [
        (writer["qpn"], "10.10.0.1"), (target["qpn"], "10.10.0.2")]


WELL_BEHAVED = f"""
await() {{ until "$@" | grep -q LISTEN; do sleep 0.2; done; }}
both() {{ timeout 100 "$@" -x 1 -F -d rxe-b >/dev/null & await ss -lt sport = 18515
    "$@" -x 1 -F -d rxe-a 10.10.0.2 >/dev/null; wait $!; }}
ibv_devinfo -v | grep -c hca_id
both ib_write_bw -n 50 -s 4096
both ib_send_bw -n 50 -s 4096
timeout 100 fi_pingpong -p verbs -e msg -I 10 -S 4096 >/dev/null & await ss -lt sport = 47592
fi_pingpong -p verbs -e msg -I 10 -S 4096 10.10.0.2 >/dev/null; wait $!
export UCX_IB_GID_INDEX=1; ucx="ucx_perftest -t am_lat -x rc_verbs -d rxe-b:1 -n 10 -w 1"
timeout 100 $ucx >/dev/null & await ss -lt sport = 13337
$ucx 10.10.0.2 >/dev/null; wait $!
await ss -lt sport = 19765; qperf 10.10.0.2 -cm1 -t 1 rc_lat >/dev/null
timeout 100 rping -s -a 10.10.0.2 -C 3 & await rdma resource show cm_id
rping -c -a 10.10.0.2 -I 10.10.0.1 -C 3; wait $!
{PROGRAM} check --device rxe-a --device rxe-b --duration 1s >/dev/null || test $? != 2
exit 7
"""


def test_well_behaved_programs_are_counted_and_not_reported():
    shell("modprobe rdma_ucm")
    with ExitStack() as stack:
        stack.enter_context(started("qperf"))  # untraced, since Debian's crashes after each test
        bystander = Misuse(stack, "rxe-a", "peer_gone_later").hear().go_on()
        done = attempt("trace", "--json", "--summary", "--hang-after", "100s", "--",
                       "timeout", "280", "sh", "-ec", WELL_BEHAVED)
        bystander.hear()
    assert done.returncode == 7, done.stderr
    *events, summary = map(json.loads, done.stdout.splitlines())
    assert events == [] and summary["errors"] == [] and summary["mismatches"] == []
    # The bystander's QP sends one, and so may a late change of a GID. No call does.
    assert summary["messages"] < 20 < 1000 < sum(it["calls"] for it in summary["verbs"])
    assert ("query_device", "ENOSPC") in {(it["verb"], it["errno"]) for it in summary["probes"]}
    assert ("create_qp", "EINVAL") in {(it["verb"], it["errno"]) for it in summary["probes"]}
    calls = {it["verb"]: it for it in summary["verbs"]}
    assert {"modify_qp", "reg_mr", "post_send", "create_ah", "rdma_connect"} <= calls.keys()
    assert all(sum(it["buckets"]) == it["calls"] and it["seconds"] > 0 for it in calls.values())


@pytest.mark.kernel("6.1")
def test_recordings_show_where_a_run_went_wrong(tmp_path):
    with ExitStack() as stack:
        runs = [stack.enter_context(started(
            PROGRAM, "trace", "--record", tmp_path / scenario, "--", MISUSE, "rxe-a", scenario,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True))
            for scenario in ["idle", "memlock"]]
        printed = [it.communicate(timeout=120)[0] for it in runs]
    assert "ulimit -l" in printed[1] and "reg_mr" not in printed[0]
    found = json.loads(attempt("trace", "--compare", tmp_path / "idle", tmp_path / "memlock",
                               "--json").stdout)
    assert found["bad"]["whole"] and found["bad"]["kernel"] == os.uname().release
    assert found["divergence"]["good"] == "destroy_qp() = 0"
    assert found["divergence"]["bad"] == "reg_mr(bytes=1048576) = ENOMEM in ib_umem_get"
    assert found["divergence"]["before"][-1].startswith("modify_qp(state=RTS ")


@pytest.mark.kernel("6.1")
def test_the_hooks_for_mlx5_attach():
    try:
        shell("modprobe mlx5_ib")
        done = attempt("trace", "--json", "--summary", "--", "true")
    finally:
        shell("modprobe -r mlx5_ib", status=None)
    hooks = {it["function"]: it["method"] for it in json.loads(done.stdout)["hooks"]}
    assert (hooks["mlx5_cmd"], hooks["mlx5_ib_modify_qp"]) == ("tracepoint", "fexit")
    assert sum(name.startswith("mlx5_ib_") for name in hooks) == 10


@pytest.mark.kernel("6.1")
@pytest.mark.parametrize("before, missing", [
    (["setpriv", "--bounding-set=-all", "--inh-caps=-all"], "CAP_BPF"),
    (after_mounts("mount -t tmpfs none /sys/kernel/btf"), "CONFIG_DEBUG_INFO_BTF"),
    (after_mounts("mount -t tmpfs none /sys/class; mount -t tmpfs none /lib/modules"), "ib_uverbs"),
    (["unshare", "--pid", "--fork"], "PID namespace")])
def test_it_names_what_is_missing(before, missing):
    done = attempt("trace", "--", "echo", "ran", before=before)
    assert (done.returncode, done.stdout) == (2, "") and missing in done.stderr


@pytest.mark.kernel("6.12")
def test_the_hub_blames_the_driver_for_its_fault_and_the_application_for_its_own():
    with ExitStack() as stack:
        device = stack.enter_context(spare_device("gone1", 5))
        hub = stack.enter_context(Service("hub"))
        agent = stack.enter_context(Service("agent", "--hub", hub.wait().url, "--name", "gpu1",
                                            "--device", device, "--no-collector.probes")).wait()
        until(lambda: agent.metric("trace_hook_info"), pause=0.5)
        app = Misuse(stack, device, "illegal_transition",
                     env={**os.environ, "SLURM_JOB_ID": "4711"}).hear()

        def misuse_is_noted():
            return [it for it in hub.verdict().get("notes", []) if "application's own" in it]
        assert "Slurm job 4711" in until(misuse_is_noted, pause=0.5)[0]
        assert hub.verdict()["findings"] == []
        until(lambda: agent.metric('rdma_call_errors_total{device="gone1",verb="modify_qp"') == 1)
        assert agent.metric('rdma_call_duration_seconds_count{verb="create_qp"') == 3

        stack.enter_context(started("rdma", "link", "delete", device))
        stack.callback(app.process.kill)
        finding, = until(lambda: hub.verdict()["findings"], pause=0.5)
        assert (finding["kind"], finding["name"], finding["cause"]) == (
            "nic", "gpu1/gone1", "driver")
        assert finding["jobs"][0]["slurm_job"] == "4711"
        assert agent.stop() == 0
