"""Writes the paths that `testbed.sh verify` tried as JSON or as JUnit XML.

Usage: verify_report.py FIELDS json|junit
"""

import json
import sys
from pathlib import Path
from typing import Any
from xml.etree import ElementTree


def read_paths(file: Path) -> list[dict[str, Any]]:
    fields = [iter(file.read_text(errors="replace").split("\0"))] * 5
    return [{"from": source, "to": target, "ok": captured == delivered == "true",
             "captured": captured == "true", "delivered": delivered == "true", "detail": detail}
            for source, target, captured, delivered, detail in zip(*fields)]


def as_junit(paths: list[dict[str, Any]]) -> str:
    suite = ElementTree.Element("testsuite", name="testbed.sh verify", tests=str(len(paths)),
                                failures=str(sum(not it["ok"] for it in paths)))
    for path in paths:
        case = ElementTree.SubElement(suite, "testcase", classname="graylink.testbed",
                                      name=f"{path['from']} -> {path['to']}")
        if not path["ok"]:
            why = "the capture saw nothing" if path["delivered"] else "nothing was delivered"
            ElementTree.SubElement(case, "failure", message=why).text = path["detail"]
    return ElementTree.tostring(suite, encoding="unicode")


if __name__ == "__main__":
    tried = read_paths(Path(sys.argv[1]))
    print(as_junit(tried) if sys.argv[2] == "junit"
          else json.dumps({"ok": all(it["ok"] for it in tried), "paths": tried}, indent=2))
