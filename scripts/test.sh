#!/usr/bin/env bash
# Builds graylink and runs every test: the unit and command tests under ASan and UBSan, and then
# the Soft-RoCE tests in VMs. Those that do not depend on the kernel are shared out between the two;
# --any-kernel runs each on both.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scripts/package.sh
cmake --preset sanitize --log-level=WARNING >/dev/null
cmake --build --preset sanitize --parallel "$(nproc)"
ctest --preset sanitize

export PYTHONDONTWRITEBYTECODE=1
GRAYLINK_PROGRAM=$PWD/build/sanitize/graylink /usr/bin/python3 -m pytest -m 'not vm' tests
for kernel in 6.1 6.12; do
  echo "Soft-RoCE tests on Linux $kernel"
  in_vm=(scripts/vm.sh --kernel "$kernel" /usr/bin/python3 -m pytest -m vm
    --durations=10 "$@" tests)
  # An emulated machine that stalls loses packets of its own accord, so what failed has one more
  # try, in a fresh VM.
  "${in_vm[@]}" --cache-clear || "${in_vm[@]}" --last-failed
done
