"""A few seconds of the fuzzer. docs/captures.md says how to run it for longer."""

from test_capture_files import FORMATS
from wire_support import PROJECT, run

FUZZER = PROJECT / "build/sanitize/tests/xdp/fuzz/capture_fuzzer"


def test_the_parser_and_tracker_survive_fuzzing(tmp_path):
    for name, content in FORMATS.items():
        (tmp_path / name).write_bytes(content)
    result = run(FUZZER, tmp_path, "-seed=1", "-runs=3000", "-max_len=1000", cwd=tmp_path)
    assert "Done 3000 runs" in result.stderr
