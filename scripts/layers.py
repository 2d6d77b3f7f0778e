#!/usr/bin/python3
"""Fails if the folders' includes break the layout that docs/architecture.md describes."""

import argparse
import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

SENSORS = ["counters", "verbs", "wan", "xdp"]
MAY_USE: dict[str, list[str]] = {
    "base": [],
    "core": [],
    **{sensor: ["base", "core"] for sensor in SENSORS},
    "sim": ["base", "core"],
    "postmortem": ["core"],
    "service": ["base", "core", *SENSORS, "postmortem"],
    "cli": ["base", "core", *SENSORS, "postmortem", "service", "sim"],
}
# Each step may include only those before it.
CORE_STEPS = ["util", "topology", "records", "evidence", "inference", "findings", "report",
              "planning"]
INCLUDE = re.compile(r'^#include "([^"]+/[^"]+)"', re.MULTILINE)


def includes(root: Path) -> Iterator[tuple[Path, Path]]:
    for top in MAY_USE:
        for path in sorted((root / top).rglob("*.[ch]*")):
            if path.suffix in (".c", ".h", ".cpp", ".hpp") and "node_modules" not in path.parts:
                for header in INCLUDE.findall(path.read_text()):
                    yield path.relative_to(root), Path(header)


def core_step(path: Path) -> int:
    """The entry points in core/ itself come after every step."""
    return CORE_STEPS.index(path.parts[1]) if len(path.parts) > 2 else len(CORE_STEPS)


def problems(root: Path) -> Iterator[str]:
    uses: dict[Path, dict[Path, str]] = defaultdict(dict)
    for source, header in includes(root):
        edge = f"{source} includes {header}"
        top = source.parts[0]
        allowed = [top, *MAY_USE[top]]
        if header.parts[0] not in allowed:
            yield f"{edge}, but {top}/ may use only {', '.join(allowed)}"
        elif top == "core" and core_step(header) > core_step(source):
            yield f"{edge}, which is a later step of the core"
        elif header.parent != source.parent:
            uses[source.parent].setdefault(header.parent, edge)
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        yield "folders include each other: " + "; ".join(
            uses[user][used] for used, user in zip(cycle, cycle[1:]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parent.parent)
    found = list(problems(parser.parse_args().root))
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
