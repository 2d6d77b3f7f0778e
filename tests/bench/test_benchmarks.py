"""Runs each benchmark of scripts/bench.sh for a moment. Its figures may be anything, but it must
print them."""

import os
import re
import sys
from pathlib import Path

import pytest

from bench.agent_cost import make_sysfs
from testbed.fabric import PROGRAM, ROOT
from tests.support.programs import run

# The preset with the tests builds the benchmarks too. In a VM, PROGRAM is of the release build.
BUILD = ROOT / "build/sanitize" if os.environ.get("GRAYLINK_IN_VM") else Path(PROGRAM).parent
ON_6_1 = [pytest.mark.vm, pytest.mark.kernel("6.1")]
ON_6_12 = [pytest.mark.vm, pytest.mark.kernel("6.12")]
AS_ROOT = [pytest.mark.skipif(os.geteuid() != 0, reason="loading an XDP program needs root")]

# A module or a program with its arguments, one of the last lines that it prints, and its marks.
BENCHMARKS = {
    "accuracy": ("{build}/bench/accuracy --row exact/leaf-spine:4x2 --seeds 1",
                 r"`exact/leaf-spine:4x2` \| 1 \| \d", []),
    "diagnose_scale": ("bench.diagnose_scale --nics 2048 --seconds 1", r"\| 2,048 \| ", []),
    "mass_failure": ("bench.mass_failure --only cable --seconds 1", r"`cable` .* 100.0% ", []),
    "troubles": ("bench.confirm --only reduced-rate --repeats 1 --duration 2s --recordings {tmp}",
                 r"reduced-rate \| \d of 1", ON_6_1),
    "busy": ("bench.confirm --only busy-half --repeats 1 --duration 2s --recordings {tmp}",
             r"busy-half-rate \| \d of 1", ON_6_12),
    "job_cost": ("bench.job_cost --runs 1 --seconds 3 --recordings {tmp}",
                 r"of the rate on .* \| \S+% \|", ON_6_12),
    "sweep": ("bench.sweep --every 1000 --duration 2s --recordings {tmp}",
              r"between switches +\d/1", ON_6_1),
    "soak": ("bench.soak --minutes 0 --rounds 1 --events restart --rate 75",
             r"1 rounds in \d+ minutes opened \d+ findings", ON_6_12),
    "hub": ("bench.hub_scale --shape leaf-spine:4x2 --seconds 1", r"fault to finding, s +\d", []),
    "page": ("bench.fault_to_page --faults 1 --delay 15ms", r"cleared: median \d", ON_6_12),
    "history": ("bench.history --shape leaf-spine:4x2", r"at risk: 1 of 1 worn", []),
    "agent": ("bench.agent_cost --seconds 1", r"outside ibv_post_send +\d", []),
    "captures": ("bench.capture_speed --program {program} --packets 10000 --rounds 1",
                 r"1,000 +65,535 +\d+ ms", []),
    "postmortem": ("bench.postmortem --megabytes 1 --ranks 6 --entries 9", r"blames \[2\]", []),
    "xdp": ("{build}/bench/xdp_cost", r"at random, an ACK to 16 requests +\d", AS_ROOT),
    "sampler": ("{build}/stand-ins/sampler_cost 3", r"ibv_start_poll, 1 QP +\d", []),
    "tracer": ("bench.trace_cost --worker {build}/bench/trace_cost --rounds 1 --batches 1 --alone",
               r"to the tracer: \d", ON_6_1),
    "wan_hooks": ("bench.wan_hooks 1", r"receive: \d+ ns bare", ON_6_1),
    "wan_top": ("bench.wan_top 2000", r"SQLite, 2,000 rows, last hour, with the change: \d", []),
    "counters": ("bench.counter_sweep {tmp} --program {build}/bench/sweep_cost --rounds 1 --alone",
                 r"a sweep, [1-9]\d* counters: \d", []),
    "topology": ("bench.topology_load {tmp}/slurm --program {program} --rounds 1",
                 r"wider leaves +1,000 +\d", []),
}


def test_every_benchmark_is_listed():
    names = re.findall(r"^bench_(\w+)\(\)", (ROOT / "scripts/bench.sh").read_text(), re.M)
    assert set(names) - {"quick", "scale"} == set(BENCHMARKS)  # those are runs of `accuracy`


def test_a_row_with_more_mistakes_than_before_is_a_regression(tmp_path):
    row = [BUILD / "bench/accuracy", "--row", "passive/paths-unknown", "--seeds", "2"]
    run(*row, "--save", tmp_path / "now.tsv")
    run(*row, "--against", tmp_path / "now.tsv")
    (tmp_path / "better.tsv").write_text("passive/paths-unknown\t0\n")
    result = run(*row, "--against", tmp_path / "better.tsv", status=1)
    assert "regression in passive/paths-unknown" in result.stderr


@pytest.mark.parametrize("command, figure", [
    pytest.param(command, figure, id=name, marks=marks)
    for name, (command, figure, marks) in BENCHMARKS.items()])
def test_a_benchmark_prints_its_figures(tmp_path, command, figure):
    if "counter_sweep" in command:
        make_sysfs(tmp_path)
    (tmp_path / "slurm").write_text("SwitchName=leaf Nodes=n[1-100]\n")
    python = [sys.executable, "-B", "-m"] if command.startswith("bench.") else []
    words = [it.format(build=BUILD, program=PROGRAM, tmp=tmp_path) for it in command.split()]
    _, out, err = run(*python, *words, cwd=ROOT, status=(0, 1))  # 1 is a missed target
    assert re.search(figure, out) and "Traceback" not in err, out + err
