import os

import pytest

pytest.register_assert_rewrite("testbed_support")

from testbed_support import run_testbed, shell  # noqa: E402


@pytest.fixture(scope="session")
def in_vm():
    """These tests rewrite routing rules and firewalls, so anywhere else they fail at once."""
    assert os.environ.get("GRAYLINK_IN_VM"), "run this test through scripts/vm.sh"


@pytest.fixture
def machine(in_vm):
    """A machine with no testbed. Yields a function that takes shell code to run afterwards."""
    run_testbed("down")
    cleanups = []
    yield cleanups.append
    run_testbed("down")
    for script in reversed(cleanups):
        shell(script)
