#!/usr/bin/env bash
# Usage: aarch64.sh [CMAKE_OPTION]...
# Cross-compiles build/aarch64/graylink, and runs it under qemu-user. On an Arm machine, use
# scripts/build.sh and scripts/package.sh.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scripts/install-packages.sh build aarch64
root=$PWD/build/aarch64/sysroot
if [[ ! -d $root ]]; then
  # An apt of our own unpacks the arm64 libraries, so that none is installed.
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  mkdir -p "$scratch"/{lists,archives}/partial "$root.new"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
    -o APT::Sandbox::User=root -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch"
    -o Dir::State::status=/dev/null)
  mapfile -t libraries < <(grep -e '-dev$' scripts/packages/build.txt)
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends -y libstdc++6 "${libraries[@]}"
  for package in "$scratch"/archives/*.deb; do dpkg-deb --extract "$package" "$root.new"; done
  find "$root.new" -lname '/*' -printf '%l\0%p\0' |
    while IFS= read -rd '' target && IFS= read -rd '' link; do
      ln --symbolic --force --no-target-directory --relative "$root.new$target" "$link"
    done
  mv "$root.new" "$root"
fi

cmake --preset aarch64 --log-level=WARNING "$@" >/dev/null
cmake --build --preset aarch64 --parallel "$(nproc)"
qemu-aarch64 -L "$root" build/aarch64/graylink --version
