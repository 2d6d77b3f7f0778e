"""scripts/vm.sh, from the host. Booting takes seconds, so one run answers most questions."""

import os
import pathlib
import shutil
import signal
import subprocess
import types

import pytest

from testbed.fabric import ROOT
from testbed.services import until
from tests.support.programs import run

VM = ROOT / "scripts/vm.sh"
ARGUMENTS = ["two words", "it's", '"$HOME"', "", "a\nb", "*", "é"]
GUEST_SCRIPT = r"""
echo ready
read -r reply
printf '%s\0' "$@" >build/arguments
printf '%s\n' "$reply" "$(id -u)" "$PWD" "$(uname -r)" "$(cat ../shared/note)" \
    "$GRAYLINK_IN_VM $GRAYLINK_COLOUR ${UNRELATED-unset}" >build/facts
echo changed | tee scripts/vm.sh stray ../shared/note >/dev/null
echo '<2>a kernel message' >/dev/kmsg
sleep 1000 &
setsid sleep 1000 &
printf 'to stderr\n' >/dev/stderr
cat
exit 42
"""
EVERY_BYTE = bytes(range(256)) * 128


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    """One run, from a checkout with an awkward path and a build/ that is a symlink."""
    parent = tmp_path_factory.mktemp("vm")
    checkout, build, note = parent / "gray link, it's", parent / "out", parent / "shared/note"
    for folder in ("scripts", "testbed"):
        shutil.copytree(ROOT / folder, checkout / folder)
    (checkout / "build").symlink_to(build)
    note.parent.mkdir()
    note.write_text("beside")

    with subprocess.Popen(
        [checkout / "scripts/vm.sh", "--timeout=10m", "bash", "-c", GUEST_SCRIPT, "-", *ARGUMENTS],
        env={**os.environ, "GRAYLINK_COLOUR": "a b", "UNRELATED": "set"},
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0,
    ) as process:
        # The guest waits for a reply to this line, so it can only arrive by being streamed.
        first_line = process.stdout.readline()
        stdout, stderr = process.communicate(b"go\n" + EVERY_BYTE)
    return types.SimpleNamespace(
        checkout=checkout, build=build, note=note, first_line=first_line,
        status=process.returncode, stdout=stdout, stderr=stderr,
    )


def test_status_comes_back_despite_background_processes(guest):
    assert guest.status == 42


def test_streams_are_live_separate_and_clean(guest):
    assert guest.first_line == b"ready\n"
    assert guest.stdout == EVERY_BYTE
    errors = guest.stderr.splitlines(keepends=True)
    assert [line for line in errors if not line.startswith(b"vm.sh: fetching")] == [b"to stderr\n"]


def test_arguments_survive(guest):
    assert (guest.build / "arguments").read_text().split("\0")[:-1] == ARGUMENTS


def test_command_runs_as_root_in_the_project(guest):
    reply, user, folder, kernel, note, variables = (guest.build / "facts").read_text().splitlines()
    assert (reply, user, folder, note) == ("go", "0", str(guest.checkout), "beside")
    assert kernel.startswith("6.1.")
    assert variables == "1 a b unset"


def test_only_build_is_written(guest):
    assert (guest.checkout / "scripts/vm.sh").read_bytes() == VM.read_bytes()
    assert not (guest.checkout / "stray").exists()
    assert guest.note.read_text() == "beside"


def test_panic_shows_the_console():
    result = run(VM, "--kernel", "6.12", "sh", "-c", "uname -r; echo c >/proc/sysrq-trigger",
                 status=125)
    assert "Kernel panic" in result.stderr
    assert "6.12." in result.stderr


def test_a_users_kernel_is_compared_with_and_without_their_module(tmp_path):
    """Debian's kernel stands for the user's, and a Soft-RoCE that is renamed for a patch."""
    run(VM, "--timeout", "1s", "true", status=None)  # which fetches it
    cache = pathlib.Path(os.environ.get("XDG_CACHE_HOME", pathlib.Path.home() / ".cache"))
    kernel = cache / "graylink/vm/6.1"
    [module] = kernel.rglob("rdma_rxe.ko")
    run("objcopy", module, tmp_path / "rdma_rxe.ko")  # without its signature
    patched = (tmp_path / "rdma_rxe.ko").read_bytes().replace(b"\0rxe\0", b"\0rxf\0")
    (tmp_path / "rdma_rxe.ko").write_bytes(patched)
    script = "ip link add v0 type veth; modprobe rdma_rxe; rdma link add r type rxe netdev v0"
    script += "; ibv_devinfo"
    printed = run(VM, "--compare", "--kernel", kernel, "--module", tmp_path / "rdma_rxe.ko",
                  "sh", "-c", script, status=1).stdout
    assert "first differ at call 1 of ibv_devinfo" in printed


def test_time_limit_ends_the_run():
    result = run(VM, "--timeout", "1s", "sleep", "1000", status=124)
    assert "timed out after 1s" in result.stderr


def programs_mentioning(folder):
    programs = []
    for path in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
        try:
            command = path.read_bytes()
        except OSError:  # it has just ended
            continue
        if bytes(folder) in command:
            programs.append(command.split(b"\0")[0].decode())
    return programs


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_a_signal(tmp_path, stop):
    with subprocess.Popen(
        ["env", "--default-signal", f"TMPDIR={tmp_path}", VM, "--timeout", "5m", "sleep", "1000"],
        stdin=subprocess.DEVNULL,
    ) as process:
        until(lambda: "qemu-system-x86_64" in programs_mentioning(tmp_path))
        process.send_signal(stop)
    until(lambda: not programs_mentioning(tmp_path))
    if stop != signal.SIGKILL:
        assert process.returncode == 128 + stop
        assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("arguments, complaint", [
    ([], "no command"),
    (["--kernel", "5.10", "true"], "6.1 or 6.12"),
    (["--kernel"], "needs a value"),
    (["--module", "gone.ko", "true"], "no 'gone.ko'"),
    (["--compare", "true"], "needs --module"),
    (["--timeout", "0", "true"], "a time such as"),
    (["--fast", "true"], "unknown option"),
])
def test_bad_usage_is_explained(arguments, complaint):
    assert complaint in run(VM, *arguments, status=2).stderr
