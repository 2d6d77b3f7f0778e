"""scripts/layers.py, on made-up source trees."""

import pytest

from testbed.fabric import ROOT
from tests.support.programs import run

# Each file, and the headers that it includes.
CLEAN = {
    "core/util/text.hpp": [],
    "core/topology/graph.cpp": ["core/topology/graph.hpp", "core/util/text.hpp"],
    "core/diagnose.cpp": ["core/findings/finding.hpp", "core/topology/graph.hpp"],
    "wan/ledger.cpp": ["base/log.hpp", "core/diagnose.hpp"],
    "service/hub/hub.cpp": ["service/http/server.hpp", "wan/ledger.hpp"],
    "service/http/server.cpp": ["service/net/socket.hpp"],
    "service/page/node_modules/addon/addon.cpp": ["cli/command.hpp"],
    "cli/main.cpp": ["service/hub/hub.hpp", "sim/fabric.hpp"],
}


def check(root, files, status):
    for name, headers in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("".join(f'#include "{header}"\n' for header in headers))
    return run(ROOT / "scripts/layers.py", root, status=status).stderr


def test_a_clean_tree_passes(tmp_path):
    assert check(tmp_path, CLEAN, status=0) == ""


@pytest.mark.parametrize("source, header, complaint", [
    ("core/util/bad.hpp", "base/log.hpp", "core/ may use only core"),
    ("wan/bad.cpp", "counters/switches.hpp", "wan/ may use only"),
    ("xdp/bpf/bad.bpf.c", "service/hub/hub.hpp", "xdp/ may use only"),
    ("service/hub/bad.h", "sim/fabric.hpp", "service/ may use only"),
    ("cli/bad.cpp", "tests/support/fake.hpp", "cli/ may use only"),
    ("core/topology/readers/bad.cpp", "core/inference/search.hpp", "a later step"),
    ("core/report/bad.cpp", "core/diagnose.hpp", "a later step"),
    ("service/http/bad.cpp", "service/hub/hub.hpp", "folders include each other"),
    ("service/net/bad.cpp", "service/hub/hub.hpp", "folders include each other"),
])
def test_a_violation_is_named_by_its_include(tmp_path, source, header, complaint):
    [problem] = check(tmp_path, CLEAN | {source: [header]}, status=1).splitlines()
    assert f"{source} includes {header}" in problem and complaint in problem
