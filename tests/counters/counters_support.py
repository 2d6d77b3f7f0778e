"""Reads ports and writes trees of files, for the tests beside this file."""

from tests.support.programs import report


def ports(*args, stdin=b""):
    return report("counters", *args, stdin=stdin)["ports"]


def write_files(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
