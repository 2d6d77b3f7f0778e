"""graylink check as one process, on simulated NICs."""

import json
import signal
from subprocess import PIPE

from testbed.fabric import PROGRAM
from testbed.services import fake_nics, until
from tests.support.programs import TIME_LIMIT_S, VERDICTS, graylink, started


def test_an_interrupted_check_has_the_last_counts_and_replays_alike(tmp_path):
    for device in range(3):
        port = tmp_path / f"class/infiniband/mlx5_{device}/ports/1"
        (port / "counters").mkdir(parents=True)
        (port / "state").write_text("4: ACTIVE\n")
        (port / "counters/link_downed").write_text("0\n")
    recording = tmp_path / "run.jsonl"
    with started(PROGRAM, "check", "--json", "--name", "gpu1", "--duration", "5m", "--record",
                 recording, "--path.sysfs", tmp_path, stdout=PIPE, text=True,
                 **fake_nics(3)) as check:
        until(lambda: recording.exists() and '"probe"' in recording.read_text())
        (port / "counters/link_downed").write_text("9\n")
        check.send_signal(signal.SIGINT)
        live, _ = check.communicate(timeout=TIME_LIMIT_S)
    [finding] = json.loads(live)["findings"]
    assert (check.returncode, finding["cause"]) == (1, "flap")
    assert graylink("diagnose", "--json", recording, status=VERDICTS).stdout == live
