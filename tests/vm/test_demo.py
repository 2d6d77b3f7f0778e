import re

import pytest

from testbed import fabric as harness
from tests.support.programs import graylink, run

pytestmark = pytest.mark.vm


@pytest.mark.kernel("6.1")
def test_the_demo_names_the_link_that_it_slowed():
    page = harness.ROOT / "build" / "demo" / "verdict.html"
    page.unlink(missing_ok=True)
    # Half the rate shows only in a VM that has its CPUs to itself, as in bench/job_cost.py.
    printed = run(harness.ROOT / "scripts/demo.sh", "--share=0.25", status=(0, 1)).stdout
    assert "carries about" in printed and "of job 4211" in printed
    assert re.search(r"^The fault was: (?!.*missed)", printed, re.M), printed
    assert '"status":"degraded"' in page.read_text()


@pytest.mark.kernel("6.12")
def test_on_the_pair_loss_has_a_direction():
    harness.testbed("up", "pair")
    try:
        harness.testbed("fault", "gpu2", "gpu1", "loss", "10%")
        check = graylink("check", "--duration", "4s", "--name", "here", status=1)
    finally:
        harness.testbed("down")
    assert check.stdout.startswith("Link here/rxe-b → here/rxe-a loses"), check.stdout
