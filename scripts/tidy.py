#!/usr/bin/python3
"""Runs clang-tidy on the files of a compilation database, skipping those known to be clean.

A file is known to be clean if the same clang-tidy, settings, flags, source and headers have
passed before, in any checkout.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "graylink" / "tidy"


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


@functools.cache
def tidy_version() -> bytes:
    return subprocess.run([TIDY, "--version"], capture_output=True, check=True).stdout


def source_folder(entry: dict[str, str]) -> Path:
    """A unit of the build folder stands for the source folder whose files it includes."""
    folder = Path(entry["file"]).resolve().parent
    units = Path(entry["directory"]).resolve() / "units"
    return ROOT / folder.relative_to(units) if folder.is_relative_to(units) else folder


def settings(entry: dict[str, str]) -> list[Path]:
    """The .clang-tidy files that apply, the nearest first."""
    folder = source_folder(entry)
    return [place / ".clang-tidy" for place in (folder, *folder.parents)
            if (place / ".clang-tidy").exists()]


def fingerprint(entry: dict[str, str]) -> str:
    command = shlex.split(entry["command"])
    output = command.index("-o")
    del command[output:output + 2]
    rule = subprocess.run([*command, "-M"], cwd=entry["directory"], capture_output=True, text=True)
    inputs = [Path(entry["directory"], name)
              for name in shlex.split(rule.stdout.replace("\\\n", " "))[1:]]
    inputs += settings(entry)
    summary = hashlib.sha256(tidy_version() + " ".join(command).replace(str(ROOT), "").encode())
    for path in inputs:
        summary.update(digest(path))
    return summary.hexdigest()


def is_clean(build: Path, entry: dict[str, str]) -> bool:
    stamp = CACHE / fingerprint(entry)
    if stamp.exists():
        return True
    result = subprocess.run(
        [TIDY, "--quiet", "-p", build, f"--config-file={settings(entry)[0]}", entry["file"]],
        capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of compile_commands.json")
    parser.add_argument("only", nargs="*", type=Path, help="folders, or test files (default: all)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_intermixed_args()

    wanted = [path.resolve() for path in args.only] or [ROOT]
    entries = [entry for entry in json.loads((args.build / "compile_commands.json").read_text())
               if any(source_folder(entry).is_relative_to(path) or Path(entry["file"]) == path
                      for path in wanted)]
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(functools.partial(is_clean, args.build), entries))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
