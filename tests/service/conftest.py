import json
from contextlib import ExitStack

import pytest

from hub_support import TOPOLOGY
from testbed.services import Service


@pytest.fixture
def start(tmp_path):
    (tmp_path / "topology").write_text(json.dumps(TOPOLOGY))
    with ExitStack() as stack:
        def start_hub(*flags, db=tmp_path / "hub.db", topology=True, **options):
            flags += ("--topology", tmp_path / "topology") if topology else ()
            return stack.enter_context(Service("hub", "--db", db, *flags, **options)).wait()
        yield start_hub
