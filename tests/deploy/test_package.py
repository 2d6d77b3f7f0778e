"""The Debian package, unpacked and run in the VM as its units would run it."""

import os
import re
import subprocess

import pytest

from testbed import fabric as harness

pytestmark = [pytest.mark.vm, pytest.mark.kernel("6.1")]


def test_the_packaged_program_names_a_link_as_the_agents_user(tmp_path):
    assert os.environ.get("GRAYLINK_IN_VM"), "run this test through scripts/vm.sh"
    package = max((harness.ROOT / "build").glob("graylink_*.deb"), key=os.path.getmtime)
    depends = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    assert "libibverbs1" in depends and "libbpf1" in depends
    subprocess.run(["dpkg-deb", "--extract", package, tmp_path], check=True)
    for path in ("etc/graylink/agent.yaml", "usr/lib/graylink/libgraylink-sampler.so",
                 "usr/share/man/man1/graylink-wan-top.1.gz"):
        assert (tmp_path / path).exists()

    unit = (tmp_path / "usr/lib/systemd/system/graylink-agent.service").read_text()
    names = re.search("^AmbientCapabilities=(.*)", unit, re.M)[1].lower().split()
    capabilities = "-all," + ",".join("+" + name.removeprefix("cap_") for name in names)
    harness.testbed("up", "pair")
    try:
        subprocess.run("chmod 666 /dev/infiniband/uverbs*", shell=True, check=True)  # as udev does
        harness.testbed("fault", "gpu2", "gpu1", "loss", "10%")
        check = subprocess.run(
            ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "--no-new-privs",
             *(f"--{kind}={capabilities}" for kind in ("inh-caps", "ambient-caps", "bounding-set")),
             "./graylink", "check", "--duration", "4s", "--name", "here"],
            cwd=tmp_path / "usr/bin", stdout=subprocess.PIPE, text=True, timeout=60)
    finally:
        harness.testbed("down")
    assert check.stdout.startswith("Link here/rxe-b → here/rxe-a loses"), check.stdout
