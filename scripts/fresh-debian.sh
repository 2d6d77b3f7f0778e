#!/usr/bin/env bash
# Usage: fresh-debian.sh FOLDER [COMMAND...]
# Runs the README's two commands, or COMMAND, in a clone of HEAD on a minimal Debian 12, which it
# installs in FOLDER the first time. That shows what the list of packages lacks. It needs root.
# With CCACHE_DIR set, the build uses that cache.
set -euo pipefail
project=$(realpath -- "$(dirname "${BASH_SOURCE[0]}")/..")
root=$(realpath -m -- "${1:?give a folder for the new system}")
shift
(($#)) || set -- sh -ec 'scripts/demo.sh; scripts/test.sh'

if [[ ! -e $root/etc/debian_version ]]; then
  "$project/scripts/install-packages.sh" <(echo debootstrap)
  debootstrap --variant=minbase --include=git bookworm "$root"
  # Packages must not start their daemons, which would run on this machine's network.
  install /dev/stdin "$root/usr/sbin/policy-rc.d" <<<$'#!/bin/sh\nexit 101'
fi
rm -rf "$root/graylink"
git clone --quiet --no-hardlinks "$project" "$root/graylink"

# The mounts and the processes end with these namespaces.
# shellcheck disable=SC2016 # the inner shell expands them
exec unshare --mount --pid --fork --kill-child bash -ec '
  mount --bind "$0" "$0"
  mount -t proc proc "$0/proc"
  mount --rbind /dev "$0/dev"
  mount --rbind /sys "$0/sys"
  [[ -z ${CCACHE_DIR:-} ]] || mount --mkdir --bind "$CCACHE_DIR" "$0/root/.cache/ccache"
  cd "$0"
  mount --move . /
  chroot . env -i --chdir=/graylink HOME=/root PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 "$@"
' "$root" "$@"
