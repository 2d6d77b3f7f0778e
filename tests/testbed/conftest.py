import pytest
from testbed_support import run_testbed

from tests.support.programs import shell


@pytest.fixture
def machine():
    """A machine with no testbed. Yields a function that takes shell code to run afterwards."""
    run_testbed("down")
    cleanups = []
    yield cleanups.append
    run_testbed("down")
    for script in reversed(cleanups):
        shell(script)
