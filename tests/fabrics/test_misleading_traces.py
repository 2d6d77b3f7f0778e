"""Simulated fabrics whose traces show paths that the flows do not keep to."""

import json

import pytest
from fabrics_support import diagnose, has_note, only_finding, run, suspects


@pytest.mark.parametrize("paths, fault", [
    ("adaptive", "loss:8%"), ("adaptive", "delay:20us"), ("mistraced", "delay:20us"),
    ("exact", "black-hole:60%"), ("exact", "ecmp-collision:30us")])
def test_traces_are_doubted_only_where_they_mislead(tmp_path, paths, fault):
    run("simulate", "--output", tmp_path, "--fabric", "leaf-spine:8x4", "--paths", paths, "--fault",
        fault, "--seed", 3, "--duration", "10s", "--totals", status=0)
    verdict = diagnose(tmp_path / "topology.json", tmp_path / "observations.jsonl")
    assert has_note(verdict, "paths do not explain the measurements") == (paths != "exact")
    if paths != "exact":
        place = json.loads((tmp_path / "truth.json").read_text())["faults"][0]["places"][0]
        assert (place["from"], place["to"], place["to_port"]) in suspects(only_finding(verdict))


def test_many_faults_on_true_paths_do_not_discredit_them(tmp_path):
    faults = [word for fault in ["nic-loss:8%"] * 3 + ["black-hole:50%", "loss:10%"]
              for word in ("--fault", fault)]
    for seed in range(3):
        folder = tmp_path / str(seed)
        run("simulate", "--output", folder, "--fabric", "leaf-spine:8x4", *faults, "--seed", seed,
            "--duration", "10s", "--totals", status=0)
        verdict = diagnose(folder / "topology.json", folder / "observations.jsonl")
        assert not has_note(verdict, "paths do not explain the measurements"), seed


@pytest.mark.parametrize("seed", range(3))
def test_a_few_stale_traces_do_not_discredit_the_rest(tmp_path, seed):
    run("simulate", "--output", tmp_path, "--fabric", "leaf-spine:4x2", "--paths", "stale",
        "--fault", "loss:10%", "--fault", "loss:8%", "--fault", "nic-loss:8%", "--seed", seed,
        "--duration", "10s", "--totals", status=0)
    verdict = diagnose(tmp_path / "topology.json", tmp_path / "observations.jsonl")
    assert not has_note(verdict, "paths do not explain the measurements")


@pytest.mark.parametrize("seed", [3, 5])
def test_stale_traces_beside_many_faults_do_not_discredit_the_rest(tmp_path, seed):
    faults = ["loss:2%", "loss:3%", "loss:1%", "switch-loss:1%", "black-hole:50%", "nic-loss:2%"]
    run("simulate", "--output", tmp_path, "--fabric", "leaf-spine:8x4", "--paths", "stale",
        *(f"--fault={fault}" for fault in faults), "--seed", seed, "--duration", "30s", "--totals",
        status=0)
    verdict = diagnose(tmp_path / "topology.json", tmp_path / "observations.jsonl")
    assert not has_note(verdict, "paths do not explain the measurements")
