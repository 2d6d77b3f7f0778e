#!/usr/bin/env bash
# Builds graylink, and leaves a Debian package, an RPM and a tarball in build/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scripts/build.sh
scripts/install-packages.sh package
umask 022
scripts/bundle.py build/graylink build/bundle
cd build
cpack
