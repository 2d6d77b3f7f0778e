#!/bin/bash
# Runs a command in a throwaway virtual machine that has Soft-RoCE. See docs/testbed.md.
set -euo pipefail
shopt -s inherit_errexit

PROJECT=$(realpath -- "$(dirname -- "$(realpath -- "$0")")/..")
FAILURE_STATUS=125 # as in timeout(1) and env(1): the wrapper failed, not the command

# shellcheck source=testbed/common.sh
source "$PROJECT/testbed/common.sh"
# shellcheck source=testbed/vm/image.sh
source "$PROJECT/testbed/vm/image.sh"
# shellcheck source=testbed/vm/qemu.sh
source "$PROJECT/testbed/vm/qemu.sh"
# shellcheck source=testbed/vm/job.sh
source "$PROJECT/testbed/vm/job.sh"

usage() {
    cat <<END
Usage: $0 [OPTION]... CMD [ARG]...

Runs CMD as root in a fresh virtual machine, in the project's folder, with this
machine's programs. Only what CMD writes under build/ outlives the machine.

  --kernel 6.1|6.12   Debian kernel to boot (default 6.1)
  --timeout TIME      stop the machine after 90s, 10m, 2h... (default 1h)

GRAYLINK_VM_ACCEL=kvm|tcg chooses the accelerator; by default KVM is used if it works.
Exits with CMD's status, 124 on a time-out, or 125 if the machine itself fails.

Example:
  $0 bash -c 'scripts/testbed.sh up && scripts/testbed.sh verify'
END
}

main() {
    local series=6.1 time_limit=1h
    while [[ ${1-} == -* ]]; do
        case $1 in
            --kernel=* | --timeout=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
            --kernel) series=${2-} ;;
            --timeout) time_limit=${2-} ;;
            -h | --help) usage && return ;;
            --) shift && break ;;
            *) die_usage "unknown option $1" ;;
        esac
        shift 2 || die_usage "$1 needs a value"
    done
    [[ ${KERNEL_METAPACKAGES[${series:-none}]-} ]] ||
        die_usage "--kernel takes 6.1 or 6.12, not '$series'"
    [[ $time_limit =~ ^[1-9][0-9]*[smh]?$ ]] ||
        die_usage "--timeout takes a time such as 90s or 10m, not '$time_limit'"
    [[ $time_limit == *[smh] ]] || time_limit+=s
    [[ ${GRAYLINK_VM_ACCEL-} =~ ^(kvm|tcg|)$ ]] ||
        die_usage "GRAYLINK_VM_ACCEL must be kvm or tcg, not '$GRAYLINK_VM_ACCEL'"
    (($#)) || die_usage "no command to run"

    "$PROJECT/scripts/install-packages.sh" vm
    require_programs qemu-system-x86_64 busybox cpio depmod modprobe xz flock setpriv
    prepare_image "$series"
    run_job "$time_limit" "$@"
}

main "$@"
