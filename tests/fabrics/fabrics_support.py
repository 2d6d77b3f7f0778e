"""Saves inputs and reads verdicts, for the tests beside this file."""

import json


def saved(folder, name, text):
    """Writes text, or records as JSON lines."""
    path = folder / name
    path.write_text(text if isinstance(text, str) else "".join(json.dumps(r) + "\n" for r in text))
    return path


def suspects(finding):
    """Its links as (from, to, to_port), and its other suspects by name."""
    return {each.get("name") or (each["from"], each["to"], each.get("to_port"))
            for each in [finding, *finding["alternatives"]]}


def only_finding(verdict):
    assert len(verdict["findings"]) == 1, json.dumps(verdict, indent=1)
    return verdict["findings"][0]


def has_note(verdict, words):
    return any(words in note for note in verdict["notes"])
