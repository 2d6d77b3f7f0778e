import os
import subprocess

import pytest

from testbed import fabric as harness

pytestmark = pytest.mark.vm


@pytest.fixture(autouse=True)
def in_vm():
    assert os.environ.get("GRAYLINK_IN_VM"), "run this test through scripts/vm.sh"


def test_the_demo_names_the_link_that_it_slowed():
    page = harness.ROOT / "build" / "demo.html"
    page.unlink(missing_ok=True)
    demo = subprocess.run(["scripts/demo.sh"], stdout=subprocess.PIPE, text=True, timeout=120)
    assert demo.returncode == 0 and "graylink named it" in demo.stdout, demo.stdout
    assert '"status":"degraded"' in page.read_text()


def test_on_the_pair_loss_has_a_direction():
    harness.testbed("up", "pair")
    try:
        harness.testbed("fault", "gpu2", "gpu1", "loss", "10%")
        check = subprocess.run([harness.PROGRAM, "check", "--duration", "4s", "--name", "here"],
                               stdout=subprocess.PIPE, text=True, timeout=60)
    finally:
        harness.testbed("down")
    assert check.stdout.startswith("Link here/rxe-b → here/rxe-a loses"), check.stdout
