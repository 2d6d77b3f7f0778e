#!/usr/bin/env bash
# Usage: demo.sh [--kernel 6.1|6.12]
# Builds graylink, runs an all-reduce on a Soft-RoCE fabric in a VM, halves the rate of one cable,
# and has graylink name it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

demo=(/usr/bin/python3 -B -m testbed.demo)
[[ -t 1 ]] && demo=(env CLICOLOR_FORCE=1 "${demo[@]}")
[[ -n ${GRAYLINK_IN_VM:-} ]] && exec "${demo[@]}" "$@"

scripts/build.sh
echo "demo: starting a virtual machine with Soft-RoCE" >&2
exec scripts/vm.sh --timeout 10m "$@" "${demo[@]}"
