import os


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


def pytest_addoption(parser):
    parser.addoption("--any-kernel", action="store_true",
                     help="also run the VM tests that are marked for the other kernel")
