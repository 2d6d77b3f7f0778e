#!/usr/bin/env bash
# Builds graylink and runs every test: the unit and command tests under ASan and UBSan, and then
# the Soft-RoCE tests in VMs. Those that do not depend on the kernel are shared out between the two;
# --any-kernel runs each on both.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scripts/install-packages.sh build package vm test
scripts/package.sh
cmake --preset sanitize --log-level=WARNING >/dev/null
cmake --build --preset sanitize --parallel "$(nproc)"
ctest --preset sanitize --parallel "$(nproc)"

# Many command tests wait for a service, so there is a worker more than there are CPUs. A file stays
# on one worker, where its tests share their servers.
GRAYLINK_PROGRAM=$PWD/build/sanitize/graylink /usr/bin/python3 -m pytest -m 'not vm' \
  --numprocesses "$(($(nproc) + 1))" --maxprocesses 8 --dist loadfile --durations=10 tests

# Python is slow under emulation, so the VMs load no plugin, and use the bytecode left by that run.
failed=0
for kernel in 6.1 6.12; do
  echo "Soft-RoCE tests on Linux $kernel"
  scripts/vm.sh --kernel "$kernel" env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
    /usr/bin/python3 -m pytest -m vm --durations=10 "$@" tests || failed=1
done
exit "$failed"
