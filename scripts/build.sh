#!/usr/bin/env bash
# Installs any missing Debian packages and leaves an optimised build/graylink.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scripts/install-packages.sh build
{
  cmake --preset release --log-level=WARNING >/dev/null
  cmake --build --preset release --parallel "$(nproc)"
} >&2
