#!/usr/bin/python3
"""Gathers the libraries that a program needs beyond glibc and the host's RDMA stack, with their
licences, and fails if any of them needs a newer glibc than Rocky 9's."""

import argparse
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

NEWEST_GLIBC = (2, 34)
# libibverbs must match the host's providers. Every glibc comes with a libgcc_s.
OF_THE_HOST = re.compile(r"lib(c|m|resolv|gcc_s|ibverbs|nl-.*)\.so")
# Header-only, so they are inside the program.
COMPILED_IN = ["libboost1.81-dev", "libcli11-dev", "nlohmann-json3-dev"]
# All that Debian's libstdc++ takes from glibc 2.36.
ARC4RANDOM = """#include <sys/random.h>
__attribute__((visibility("hidden"))) unsigned arc4random(void) {
  unsigned bits = 0;
  while (getrandom(&bits, sizeof bits, 0) < 0) continue;
  return bits;
}"""


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def libraries_of(program: Path) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (/\S+)", output("ldd", program))
    return {name: Path(path).resolve() for name, path in found if not OF_THE_HOST.match(name)}


def relink_libstdcxx(original: Path, copy: Path) -> None:
    """Links the compiler's archive into a library with the same symbols and versions."""
    symbols = defaultdict(list)
    for line in output("nm", "--dynamic", "--defined-only", original).splitlines():
        name, is_default, version = line.split()[-1].partition("@@")
        if is_default:
            symbols[version].append(name)
    with TemporaryDirectory() as scratch:
        script = Path(scratch, "versions")
        script.write_text("".join(f"{version} {{ global: {'; '.join(names)}; }};\n"
                                  for version, names in symbols.items()) + "REST { local: *; };\n")
        archive = output("g++", "-print-file-name=libstdc++.a").strip()
        subprocess.run(["gcc", "-shared", "-fPIC", "-O2", "-s", "-o", copy, "-x", "c", "-", "-x",
                        "none", f"-Wl,-soname,{copy.name},--version-script,{script},-z,defs",
                        "-Wl,--whole-archive", archive, "-Wl,--no-whole-archive", "-shared-libgcc",
                        "-lm"], input=ARC4RANDOM, text=True, check=True)


def write_licences(libraries: dict[str, Path], folder: Path) -> None:
    owners = output("dpkg-query", "--search", *(f"*/{it.parent.name}/{it.name}"
                                                for it in libraries.values()))
    packages = sorted({line.split(":")[0] for line in owners.splitlines()}) + COMPILED_IN
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
    for package in packages:
        shutil.copy(f"/usr/share/doc/{package}/copyright", folder / f"{package}.copyright")
    sources = output("dpkg-query", "--show", "--showformat",
                     "${Package}: apt-get source ${source:Package}=${source:Version}\n", *packages)
    (folder / "README").write_text(
        "The libraries in lib/graylink/bundled are Debian 12's, under the licences beside this\n"
        "file. Each may be replaced by another build of the same name. They are unchanged, except\n"
        "that libstdc++ is linked again from its archive. Debian has the source of each:\n\n"
        + sources)


def glibc_needed(binary: Path) -> tuple[int, int]:
    versions = re.findall(r"\bGLIBC_(\d+)\.(\d+)", output("objdump", "--private-headers", binary))
    return max(((int(major), int(minor)) for major, minor in versions), default=(0, 0))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path, help="gets bundled/ and licences/")
    args = parser.parse_args()

    bundled, licences = args.folder / "bundled", args.folder / "licences"
    for folder in bundled, licences:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    libraries = libraries_of(args.program)
    for name, path in libraries.items():
        if name.startswith("libstdc++"):
            relink_libstdcxx(path, bundled / name)
        else:
            shutil.copy(path, bundled / name)
    write_licences(libraries, licences)

    too_new = [it.name for it in [args.program, *bundled.iterdir()]
               if glibc_needed(it) > NEWEST_GLIBC]
    if too_new:
        print(f"{', '.join(too_new)} would not load on Rocky 9; `objdump -T` shows the symbols "
              "that need a glibc after 2.34", file=sys.stderr)
    return 1 if too_new else 0


if __name__ == "__main__":
    sys.exit(main())
