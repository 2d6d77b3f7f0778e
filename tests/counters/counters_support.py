"""Runs graylink counters, for the tests beside this file."""

import json
import subprocess

import pytest

from testbed.fabric import PROGRAM, ROOT

DATA = ROOT.parent / "shared/data/counters"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"the samples in {DATA} are absent")


def run(*args, stdin=b"", status=0):
    result = subprocess.run([PROGRAM, *map(str, args)], input=stdin, capture_output=True,
                            timeout=60)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert status in (None, result.returncode), result.stderr
    return result


def ports(*args, stdin=b""):
    return json.loads(run("counters", "--json", *args, stdin=stdin).stdout)["ports"]


def write_files(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
