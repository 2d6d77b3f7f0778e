"""Runs of a packet-level simulator that is not graylink's, with PFC, DCQCN and a training job."""

import pytest

from tests.support.programs import RELEASE, diagnose
from tests.support.public_data import DATA

BUSY = DATA / "busy-fabric"
CAUSES = {"half": "reduced_rate", "quarter": "reduced_rate", "delay": "added_delay"}
RATES = {"half": 200, "quarter": 100}


@pytest.mark.public_data
@pytest.mark.parametrize("counters", [["nic"], ["nic", "switch"]])
def test_each_run_gives_its_fault_and_nothing_else(counters):
    runs = [line.split("\t") for line in (BUSY / "truth.tsv").read_text().splitlines()[1:]]
    assert len(runs) == 10
    for run, _, fault, a, b, _ in runs:
        files = [BUSY / run / f"{it}-counters.jsonl.gz" for it in counters]
        verdict = diagnose(BUSY / "topology.json", BUSY / run / "probes.jsonl.gz", *files,
                           program=RELEASE)
        if fault == "none":
            assert verdict["status"] == "healthy", run
            assert verdict["summary"]["least_rate_loss"] < 0.3
            continue
        [finding] = verdict["findings"]
        assert ({finding["from"], finding["to"]}, finding["cause"]) == ({a, b}, CAUSES[fault]), run
        assert finding.get("rate_gbps", 0) == pytest.approx(RATES.get(fault, 0), rel=0.1)
