#!/usr/bin/env bash
# Builds graylink and runs every test: the unit and command tests under ASan and UBSan, and then
# the Soft-RoCE tests in a VM on each kernel.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scripts/build.sh
cmake --preset sanitize --log-level=WARNING >/dev/null
cmake --build --preset sanitize --parallel "$(nproc)"
ctest --preset sanitize

export PYTHONDONTWRITEBYTECODE=1
GRAYLINK_PROGRAM=$PWD/build/sanitize/graylink /usr/bin/python3 -m pytest -m 'not vm' tests
for kernel in 6.1 6.12; do
  echo "Soft-RoCE tests on Linux $kernel"
  scripts/vm.sh --kernel "$kernel" /usr/bin/python3 -m pytest -m vm tests
done
