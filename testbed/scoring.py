"""Compares a verdict with the faults that were injected."""

from collections.abc import Sequence
from typing import Any

from testbed.fabric import Fault, Link


def link_of(suspect: dict[str, Any]) -> Link:
    return (suspect.get("from", suspect["kind"]), suspect.get("to", suspect.get("name")))


def names(finding: dict[str, Any], fault: Fault, direction_can_be_told: bool) -> bool:
    """Whether a finding is this fault's link, with at most its other direction beside it."""
    suspects = {link_of(suspect) for suspect in [finding, *finding["alternatives"]]}
    allowed = {fault.link} if direction_can_be_told else {fault.link, fault.link[::-1]}
    symptoms = {fault.symptom, "delay"} if fault.symptom == "rate" else {fault.symptom}
    return finding["symptom"] in symptoms and fault.link in suspects and suspects <= allowed


def direction_can_be_told(fault: Fault, faults: Sequence[Fault], spines: int = 2) -> bool:
    """Round trips cross a host's cable both ways, and likewise a leaf's uplinks taken together."""
    if "/" in fault.link[0] + fault.link[1]:
        return False
    leaf_end = 0 if fault.link[0].startswith("leaf") else 1
    alike = [other for other in faults
             if other.link[leaf_end] == fault.link[leaf_end] and other.symptom == fault.symptom]
    return fault.symptom == "loss" or len(alike) < spines


def mistakes(verdict: dict[str, Any], faults: Sequence[Fault]) -> list[str]:
    """What is wrong with the verdict; nothing if it is right."""
    findings = list(verdict["findings"])
    found = []
    for fault in faults:
        told = direction_can_be_told(fault, faults)
        match = next((finding for finding in findings if names(finding, fault, told)), None)
        if match is None:
            found.append(f"missed {fault}")
        else:
            findings.remove(match)
    for finding in findings:
        suspects = " or ".join(" → ".join(link_of(suspect))
                               for suspect in [finding, *finding["alternatives"]])
        found.append(f"blamed {suspects} for {finding['symptom']}")
    if not faults and (verdict["status"] != "healthy" or verdict["unobserved"]):
        found.append(f"{verdict['status']} with {len(verdict['unobserved'])} links unobserved")
    return found
