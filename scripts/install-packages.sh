#!/usr/bin/env bash
# Usage: install-packages.sh LIST...
# Installs the Debian packages that are missing, through sudo when not root. A LIST is a file, or the
# name of one in scripts/packages. No daemon that comes with them is started or enabled.
set -euo pipefail

lists=()
for list; do
  [[ $list == */* ]] || list=$(dirname "${BASH_SOURCE[0]}")/packages/$list.txt
  lists+=("$list")
done
mapfile -t wanted < <(grep -hvE '^(#|$)' "${lists[@]}")
if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian; assuming that the equivalents of ${lists[*]} are installed." >&2
  exit 0
fi

installed() {
  dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u
}

before=$(installed)
mapfile -t missing < <(comm -23 <(printf '%s\n' "${wanted[@]}" | sort -u) - <<<"$before")
((${#missing[@]})) || exit 0

if ((EUID != 0)); then
  command -v sudo >/dev/null && exec sudo "$0" /dev/stdin <<<"$(printf '%s\n' "${missing[@]}")"
  echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
  exit 2
fi

exec >&2
echo "Installing ${missing[*]}"
policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy ]]; then
  trap 'rm -f "$policy"' EXIT
  install /dev/stdin "$policy" <<<$'#!/bin/sh\nexit 101'
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"

# systemd's own units are what a machine boots with.
comm -13 - <(installed) <<<"$before" | { grep -v ^systemd || true; } | while read -r package; do
  dpkg --listfiles "$package" | while read -r file; do
    case $file in
      */systemd/system/*/*) ;;
      */systemd/system/*.*)
        DPKG_MAINTSCRIPT_PACKAGE=$package deb-systemd-helper disable "${file##*/}" || true
        ;;
      /etc/init.d/*) update-rc.d "${file##*/}" disable || true ;;
    esac
  done
done
