import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from testbed.fabric import ROOT
from tests.support.conda import from_conda_forge
from tests.support.programs import run


@pytest.fixture(scope="module")
def unpacked():
    """The tarball's folder, where any user may read it."""
    tarball = max((ROOT / "build").glob("graylink-*.tar.gz"), key=os.path.getmtime)
    with TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        run("tar", "-xf", tarball, "--strip-components=1", "-C", folder)
        yield Path(folder)


@pytest.fixture(scope="session")
def helm():
    return shutil.which("helm") or from_conda_forge("kubernetes-helm") / "bin/helm"
