#!/usr/bin/env bash
# Builds graylink, and leaves a Debian package at build/graylink_VERSION_ARCH.deb.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scripts/build.sh
umask 022
cd build
cpack
