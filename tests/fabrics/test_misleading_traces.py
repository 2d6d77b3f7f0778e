"""Simulated fabrics whose traces show paths that the flows do not keep to."""

import json

import pytest
from fabrics_support import has_note, only_finding, suspects

from testbed.fabric import PROGRAM
from tests.support.programs import RELEASE, diagnose, graylink


def simulated(folder, fabric, faults, seed, paths="exact", duration="10s"):
    """Under the sanitizers a verdict on many faults takes minutes, so they get those on one."""
    program = PROGRAM if len(faults) == 1 else RELEASE
    graylink("simulate", "--output", folder, "--fabric", fabric, "--paths", paths, "--seed", seed,
             *(f"--fault={fault}" for fault in faults), "--duration", duration, "--totals",
             program=RELEASE)
    return diagnose(folder / "topology.json", folder / "observations.jsonl", program=program)


@pytest.mark.parametrize("paths, fault", [
    ("adaptive", "loss:8%"), ("adaptive", "delay:20us"), ("mistraced", "delay:20us"),
    ("exact", "black-hole:60%"), ("exact", "ecmp-collision:30us")])
def test_traces_are_doubted_only_where_they_mislead(tmp_path, paths, fault):
    verdict = simulated(tmp_path, "leaf-spine:8x4", [fault], 3, paths)
    assert has_note(verdict, "paths do not explain the measurements") == (paths != "exact")
    if paths != "exact":
        place = json.loads((tmp_path / "truth.json").read_text())["faults"][0]["places"][0]
        assert (place["from"], place["to"], place["to_port"]) in suspects(only_finding(verdict))


def test_many_faults_on_true_paths_do_not_discredit_them(tmp_path):
    faults = ["nic-loss:8%"] * 3 + ["black-hole:50%", "loss:10%"]
    for seed in range(3):
        verdict = simulated(tmp_path / str(seed), "leaf-spine:8x4", faults, seed)
        assert not has_note(verdict, "paths do not explain the measurements"), seed


@pytest.mark.parametrize("seed", range(3))
def test_a_few_stale_traces_do_not_discredit_the_rest(tmp_path, seed):
    faults = ["loss:10%", "loss:8%", "nic-loss:8%"]
    verdict = simulated(tmp_path, "leaf-spine:4x2", faults, seed, "stale")
    assert not has_note(verdict, "paths do not explain the measurements")


@pytest.mark.parametrize("seed", [3, 5])
def test_stale_traces_beside_many_faults_do_not_discredit_the_rest(tmp_path, seed):
    faults = ["loss:2%", "loss:3%", "loss:1%", "switch-loss:1%", "black-hole:50%", "nic-loss:2%"]
    verdict = simulated(tmp_path, "leaf-spine:8x4", faults, seed, "stale", "30s")
    assert not has_note(verdict, "paths do not explain the measurements")
