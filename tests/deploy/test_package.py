"""The Debian package, installed in the VM, with its units run by systemd."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from testbed import fabric as harness
from testbed.services import until
from tests.support.programs import VERDICTS, run, shell

pytestmark = [pytest.mark.vm, pytest.mark.kernel("6.1")]

UNITS = Path("/usr/lib/systemd/system")


@pytest.fixture(scope="module", autouse=True)
def installed():
    package = max((harness.ROOT / "build").glob("graylink_*.deb"), key=os.path.getmtime)
    shell(f"dpkg --no-triggers --force-unsafe-io --install {package}")
    harness.testbed("up", "pair")
    shell("chmod 666 /dev/infiniband/uverbs*")  # as udev does
    harness.testbed("fault", "gpu2", "gpu1", "loss", "10%")
    yield
    harness.testbed("down")
    shell("dpkg --no-triggers --force-unsafe-io --purge graylink")
    assert not Path("/usr/bin/graylink").exists()


def test_it_holds_what_the_manual_says():
    assert re.search("^libc6 .>= 2.34.*libibverbs1", shell("dpkg-query -Wf '${Depends}' graylink"))
    for path in ("/etc/graylink/agent.yaml", "/usr/lib/graylink/libgraylink-sampler.so",
                 "/usr/share/man/man1/graylink-wan-top.1.gz"):
        assert f"{path}\n" in shell("dpkg --listfiles graylink")


def test_a_check_names_a_link_as_the_agents_user_without_the_checkout():
    unit = (UNITS / "graylink-agent.service").read_text()
    names = re.search("^AmbientCapabilities=(.*)", unit, re.M)[1].lower().split()
    capabilities = "-all," + ",".join("+" + name.removeprefix("cap_") for name in names)
    check = run(
        "unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none "$0"; exec "$@"', harness.ROOT,
        "setpriv", "--reuid=graylink", "--regid=graylink", "--clear-groups", "--no-new-privs",
        *(f"--{kind}={capabilities}" for kind in ("inh-caps", "ambient-caps", "bounding-set")),
        "/usr/bin/graylink", "check", "--duration", "4s", "--name", "here", cwd="/", status=1)
    assert check.stdout.startswith("Link here/rxe-b → here/rxe-a loses"), check.stdout


@pytest.fixture
def systemctl(tmp_path):
    """A systemd that knows only graylink's units. It is root's user manager, since one that is
    PID 1 would need a PID namespace, from which the tracer cannot see the host."""
    log = Path("/run/graylink-units.log")
    for name in "sysinit", "basic", "default", "shutdown":
        (tmp_path / f"{name}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    for unit in UNITS.glob("graylink-*.service"):
        (tmp_path / unit.name).write_text(unit.read_text())
    (tmp_path / "service.d").mkdir()
    (tmp_path / "service.d/log.conf").write_text(f"[Service]\nStandardOutput=append:{log}\n")
    group = Path("/sys/fs/cgroup/graylink-units")
    group.mkdir()
    with subprocess.Popen(
            ["sh", "-ec", f"echo $$ >{group}/cgroup.procs; exec unshare --mount sh -ec '"
             "mkdir -p /run/systemd; mount -t tmpfs none /run/systemd; mkdir /run/systemd/system; "
             "exec /lib/systemd/systemd --user --log-target=null'"],
            env={"PATH": os.environ["PATH"], "HOME": "/", "XDG_RUNTIME_DIR": "/run",
                 "XDG_CONFIG_HOME": "/var/lib", "SYSTEMD_UNIT_PATH": tmp_path,
                 "SYSTEMD_GENERATOR_PATH": "/nonexistent"}) as manager:
        try:
            sockets = Path(f"/proc/{manager.pid}/root/run/systemd")
            until(lambda: (sockets / "private").exists() and (sockets / "notify").exists())
            (sockets / "notify").chmod(0o777)  # as the system's is
            yield lambda words: shell(f"nsenter --target {manager.pid} --mount systemctl {words}")
        finally:
            (group / "cgroup.kill").write_text("1")
            manager.wait()
            print(log.read_text() if log.exists() else "the units logged nothing")


def test_the_units_find_the_link_inside_their_sandboxes(systemctl, tmp_path):
    shell("openssl rand -hex 16 | install -m 640 -g graylink /dev/stdin /etc/graylink/token")
    access = "token-file: /etc/graylink/token\n"
    agent = Path("/etc/graylink/agent.yaml")
    packaged = agent.read_text()
    agent.write_text(packaged + access + "hub: http://127.0.0.1:9477\nname: here\n")
    Path("/etc/graylink/hub.yaml").write_text(access)

    def findings():
        return json.loads(shell("/usr/bin/graylink status --json --hub http://127.0.0.1:9477 "
                                "--token-file /etc/graylink/token", status=VERDICTS))["findings"]

    def collectors():
        metrics = shell("busybox wget -qO- http://127.0.0.1:9478/metrics")
        return dict(re.findall(r'collector_success\{collector="(\w+)"\} (.*)', metrics))

    systemctl("start graylink-hub graylink-agent")
    [finding] = until(findings, pause=1)
    assert finding["headline"].startswith("Link here/rxe-b → here/rxe-a loses")
    until(lambda: collectors() == dict.fromkeys(["probes", "counters", "jobs", "lldp", "kmsg"],
                                                "1"))
    assert Path("/var/lib/graylink-hub/hub.db").owner() == "graylink"

    (tmp_path / "graylink-agent.service.d").mkdir()
    shell(f"cp /usr/share/graylink/systemd/ebpf.conf {tmp_path}/graylink-agent.service.d")
    agent.write_text(agent.read_text().replace("syscalls: false", "drops: true"))
    systemctl("daemon-reload")
    systemctl("restart graylink-agent")
    with_ebpf = dict.fromkeys(["probes", "counters", "jobs", "lldp", "kmsg", "syscalls", "drops"],
                              "1")
    until(lambda: collectors() == with_ebpf)

    systemctl("stop graylink-hub graylink-agent")
    assert systemctl("show --property Result --value graylink-hub graylink-agent").split() == [
        "success", "success"]
