"""The sweep's scorer must call each kind of wrong verdict wrong."""

import pytest

from testbed.fabric import Fault
from testbed.scoring import mistakes
from testbed.troubles import Trouble

UPLINK = Fault(("leaf1", "spine1"), "delay", "1ms")
OTHER_UPLINK = Fault(("leaf1", "spine2"), "delay", "1ms")


def finding(start, end, *alternatives, symptom="delay"):
    return {"kind": "link", "from": start, "to": end, "symptom": symptom,
            "alternatives": [finding(*link) for link in alternatives]}


def verdict(*findings, unobserved=()):
    return {"status": "degraded" if findings else "healthy", "findings": findings,
            "unobserved": unobserved}


@pytest.mark.parametrize("given, faults, right", [
    (verdict(finding("leaf1", "spine1")), [UPLINK], True),
    (verdict(finding("spine1", "leaf1")), [UPLINK], False),
    (verdict(finding("leaf1", "spine1", symptom="loss")), [UPLINK], False),
    (verdict(finding("leaf1", "spine1", ("spine1", "leaf1"))), [UPLINK], False),
    (verdict(finding("leaf1", "spine1"), finding("leaf2", "spine1")), [UPLINK], False),
    (verdict(), [UPLINK], False),
    (verdict(finding("spine1", "leaf1", ("leaf1", "spine1")),
             finding("spine2", "leaf1", ("leaf1", "spine2"))), [UPLINK, OTHER_UPLINK], True),
    (verdict(), [], True),
    (verdict(unobserved=[{}]), [], False),
])
def test_scoring(given, faults, right):
    assert (not mistakes(given, faults)) == right


def test_a_trouble_must_be_found_in_its_place_with_its_cause():
    trouble = Trouble("outages", [("leaf1", "spine1")], ["flap"])
    right = {**finding("leaf1", "spine1"), "cause": "flap"}
    assert trouble.mistakes(verdict(right)) == []
    assert trouble.mistakes(verdict()) == ["missed outages"]
    assert len(trouble.mistakes(verdict({**right, "cause": "congestion"}))) == 1
    assert len(trouble.mistakes(verdict(right, {**right, "to": "spine2"}))) == 1
    assert len(trouble.mistakes(verdict({**right, "alternatives": [finding("a", "b")]}))) == 2
    trouble.must_be_found = False
    assert trouble.mistakes(verdict()) == []
