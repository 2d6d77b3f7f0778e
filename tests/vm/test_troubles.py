"""Troubles on the Soft-RoCE fabric. bench/confirm.py repeats them, and adds those that depend on
the VM having its CPUs to itself."""

import random

import pytest

from testbed.fabric import running_fabric
from testbed.troubles import TROUBLES

pytestmark = [pytest.mark.vm, pytest.mark.kernel("6.12")]


@pytest.fixture(scope="module")
def fabric():
    with running_fabric() as running:
        yield running


@pytest.mark.parametrize("name", ["large-packet-loss", "stopped-agent", "throttled-agent",
                                  "flapping-link"])
def test_the_trouble_is_told_for_what_it_is(fabric, tmp_path, name):
    trouble = TROUBLES[name](fabric, random.Random(name))
    outcome = trouble.check(fabric, tmp_path / "run", "--duration", "8s")
    assert trouble.mistakes(outcome.verdict) == []
