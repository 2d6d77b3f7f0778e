import os
import sys
from itertools import count
from tempfile import TemporaryDirectory

import pytest

from testbed.clickhouse import ClickHouse
from testbed.services import FAR
from tests.support.programs import run
from tests.support.public_data import DATA

databases = count()


def pytest_ignore_collect(collection_path, config):
    """Under emulation, importing the files that have no VM test takes longer than booting."""
    if config.getoption("markexpr") == "vm" and collection_path.match("test_*.py"):
        return "mark.vm" not in collection_path.read_text() or None
    return None


def pytest_report_header():
    return f"public files: {DATA if DATA.is_dir() else 'absent, so their tests are deselected'}"


def pytest_collection_modifyitems(config, items):
    """Deselects the tests of public files that are absent, and in a VM the other kernel's tests."""
    any_kernel = not os.environ.get("GRAYLINK_IN_VM") or config.getoption("any_kernel")
    running = ".".join(os.uname().release.split(".")[:2])
    has_data = DATA.is_dir()

    def belongs(item):
        if item.get_closest_marker("public_data") and not has_data:
            return False
        mark = item.get_closest_marker("kernel")
        assert mark is None or mark.args in [("6.1",), ("6.12",)], f"{item.nodeid} would never run"
        return any_kernel or mark is None or mark.args == (running,)

    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = filter(belongs, items)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """VM tests rewrite routing rules and firewalls, so anywhere else they fail at once."""
    if item.get_closest_marker("vm") and not os.environ.get("GRAYLINK_IN_VM"):
        pytest.fail("run this test through scripts/vm.sh", pytrace=False)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs an `isolated` test again in namespaces of its own, where FAR is a local address."""
    if not pyfuncitem.get_closest_marker("isolated") or os.environ.get("GRAYLINK_ISOLATED"):
        return None
    script = f"""PATH=$PATH:/usr/sbin; ip link set lo up; ip address add {FAR}/32 dev lo
                 mount -t tmpfs none /dev/shm; exec "$@" """
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    with TemporaryDirectory() as folder:
        result = run("unshare", *as_root, "--net", "--mount", "sh", "-ec", script, "sh",
                     sys.executable, "-m", "pytest", "-q", "--tb=short", f"--basetemp={folder}",
                     pyfuncitem.nodeid, cwd=pyfuncitem.config.rootpath, status=None,
                     GRAYLINK_ISOLATED=1)
    if result.returncode != 0 or "1 passed" not in result.stdout:
        pytest.fail(result.stdout + result.stderr, pytrace=False)
    return True


def pytest_addoption(parser):
    parser.addoption("--any-kernel", action="store_true",
                     help="also run the VM tests that are marked for the other kernel")


@pytest.fixture(scope="module")
def clickhouse(tmp_path_factory):
    with ClickHouse(tmp_path_factory.mktemp("clickhouse")) as server:
        yield server


@pytest.fixture(params=["sqlite", "clickhouse"])
def db(request, tmp_path):
    """A `--db` of each kind, with nothing in it."""
    if request.param == "sqlite":
        return tmp_path / "hub.db"
    return request.getfixturevalue("clickhouse").url(f"test{next(databases)}")
