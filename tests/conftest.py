import os
import sys
from itertools import count
from tempfile import TemporaryDirectory

import pytest

from testbed.clickhouse import ClickHouse
from testbed.services import FAR
from tests.support.programs import run

databases = count()


def pytest_collection_modifyitems(config, items):
    """In a VM, leaves the tests that are marked for the other kernel to that kernel's run."""
    if not os.environ.get("GRAYLINK_IN_VM") or config.getoption("any_kernel"):
        return
    running = ".".join(os.uname().release.split(".")[:2])

    def belongs(item):
        mark = item.get_closest_marker("kernel")
        assert mark is None or mark.args in [("6.1",), ("6.12",)], f"{item.nodeid} would never run"
        return mark is None or mark.args == (running,)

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
