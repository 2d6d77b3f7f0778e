import os

import pytest


@pytest.fixture
def sysfs(tmp_path):
    port = tmp_path / "sys/class/infiniband/null0/ports/1"
    for name, text in {"gids/0": "::ffff:127.0.0.1", "gid_attrs/types/0": "RoCE v2",
                       "gid_attrs/ndevs/0": "lo"}.items():
        (port / name).parent.mkdir(parents=True, exist_ok=True)
        (port / name).write_text(text + "\n")
    # A GID table has up to 1,024 slots. An agent that read them all would hang here.
    os.mkfifo(port / "gids/500")
    return tmp_path / "sys"
