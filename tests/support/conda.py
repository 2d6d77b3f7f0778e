"""Programs that Debian 12 lacks, from conda-forge."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.programs import run


def from_conda_forge(*packages):
    """The prefix that holds them, which is kept between runs."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "graylink"
    prefix = cache / "+".join(packages).replace("=", "-")
    if not (prefix / "complete").exists():
        if not shutil.which("micromamba"):
            pytest.skip(f"it takes micromamba to install {packages[0]}")
        run("micromamba", "create", "-q", "-y", "-p", prefix, "--override-channels", "-c",
            "conda-forge", *packages)
        (prefix / "complete").touch()
    return prefix
