"""The tarball and the RPM, for hosts that are not Debian 12."""

import os
import re
import struct

from testbed.fabric import ROOT
from testbed.services import fake_nics
from tests.support.conda import from_conda_forge
from tests.support.programs import RELEASE, run

# What Rocky 9 has too, with libibverbs.
OF_THE_HOST = re.compile(r"/lib(ibverbs|nl-3|nl-route-3)\.so")


def test_the_tarball_runs_on_red_hats_glibc_with_nothing_of_debians_but_libibverbs(unpacked):
    prefix = from_conda_forge("sysroot_linux-64=2.34", "libgcc")
    glibc = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
    loader = [glibc / "ld-linux-x86-64.so.2", "--library-path",
              f"{glibc}:{prefix}/lib:/usr/lib/x86_64-linux-gnu"]
    program = unpacked / "bin/graylink"
    loaded = re.findall(r"=> (/\S+)", run(*loader, "--list", program).stdout)
    assert [it for it in loaded if not it.startswith((str(unpacked), str(prefix)))
            and not OF_THE_HOST.search(it)] == []
    assert run(*loader, program, "check", "--duration", "3s", **fake_nics(3)).stdout.startswith(
        "Healthy")
    assert "GLIBC_2.3" in run(*loader, RELEASE, "--version", status=1).stderr


def test_each_bundled_library_has_its_licence(unpacked):
    licences = unpacked / "share/doc/graylink/licences"
    libraries = [f"*/x86_64-linux-gnu/{it.name}"
                 for it in (unpacked / "lib/graylink/bundled").iterdir()]
    owners = re.findall(r"^([^:]+):", run("dpkg-query", "--search", *libraries).stdout, re.M)
    assert len(owners) > 30
    assert [it for it in owners if not (licences / f"{it}.copyright").exists()
            or f"{it}: apt-get source" not in (licences / "README").read_text()] == []


def test_the_rpm_holds_the_tarballs_files_and_the_settings(unpacked, tmp_path):
    def query(flag):
        package = max((ROOT / "build").glob("graylink-*.rpm"), key=os.path.getmtime)
        return run("rpm", "--dbpath", tmp_path, "--query", flag, "--package",
                   package).stdout.splitlines()

    files = {f"/usr/{it.relative_to(unpacked)}" for it in unpacked.rglob("*") if it.is_file()}
    assert files <= set(query("--list"))
    assert query("--configfiles") == ["/etc/graylink/agent.yaml", "/etc/graylink/hub.yaml"]
    assert {it.split()[0] for it in query("--requires") if not it.startswith("rpmlib")} == {
        "/bin/sh", "glibc", "libgcc", "libibverbs", "shadow-utils"}


def helpers_called(path):
    elf = path.read_bytes()
    [table], [count] = struct.unpack_from("<Q", elf, 40), struct.unpack_from("<H", elf, 60)
    for section in range(count):
        flags, _, start, size = struct.unpack_from("<4Q", elf, table + 64 * section + 8)
        code = elf[start:start + size] if flags & 4 else b""
        yield from (helper for opcode, registers, _, helper in struct.iter_unpack("<BBhi", code)
                    if (opcode, registers) == (0x85, 0))


def test_the_wan_hooks_call_no_helper_that_linux_5_14_lacks():
    newest = 168  # bpf_sys_close
    programs = sorted((ROOT / "build/wan").rglob("*.bpf.o"))
    assert len(programs) >= 2
    assert all(0 < max(helpers_called(it)) <= newest for it in programs)
