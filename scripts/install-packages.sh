#!/usr/bin/env bash
# Usage: install-packages.sh LIST
# Installs the Debian packages named in LIST that are missing, through sudo when not root.
set -euo pipefail

mapfile -t wanted < <(grep -vE '^(#|$)' "$1")
if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian; assuming that the equivalents of $1 are installed." >&2
  exit 0
fi

mapfile -t missing < <(
  comm -23 <(printf '%s\n' "${wanted[@]}" | sort -u) \
    <(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u)
)
((${#missing[@]})) || exit 0

as_root=()
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
    exit 2
  fi
  as_root=(sudo)
fi

echo "Installing ${missing[*]}" >&2
{
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
} >&2
