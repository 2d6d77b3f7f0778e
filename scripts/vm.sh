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
  --kernel PATH       or your own: a linux-image .deb, or a folder with boot/ and lib/modules/
  --module FILE.ko    load this module first, in place of the kernel's own; may be repeated
  --compare           trace CMD without your modules (or else your kernel) and with them,
                      and show where the runs first differ; exits 1 if they do
  --timeout TIME      stop the machine after 90s, 10m, 2h... (default 1h)

GRAYLINK_VM_ACCEL=kvm|tcg chooses the accelerator; by default KVM is used if it works.
Exits with CMD's status, 124 on a time-out, or 125 if the machine itself fails.

Example:
  $0 bash -c 'scripts/testbed.sh up && scripts/testbed.sh verify'
END
}

# compare KERNEL TIME_LIMIT CMD...
compare() {
    local kernel=$1 good=$1 limit=--timeout=$2 program=$PROJECT/build/graylink runs=$PROJECT/build/compare
    shift 2
    ((${#MODULES[@]})) || good=6.1
    [[ $good != "$kernel" || ${MODULES[*]} ]] || die_usage "--compare needs --module or a kernel of your own"
    [[ -x $program ]] || die "--compare needs $program" "Run scripts/build.sh."
    # shellcheck disable=SC2016 # the guest's shell expands it
    local record=(sh -c 'modprobe ib_uverbs; exec "$@"' sh "$program" trace --record)
    mkdir -p "$runs"
    rm -f "$runs"/{good,bad}.jsonl
    # The command may well fail, but the machine must not.
    "$0" "$limit" --kernel "$good" "${record[@]}" "$runs/good.jsonl" -- "$@" >&2 ||
        [[ -s $runs/good.jsonl ]] || exit "$FAILURE_STATUS"
    "$0" "$limit" --kernel "$kernel" "${MODULES[@]/#/--module=}" \
        "${record[@]}" "$runs/bad.jsonl" -- "$@" >&2 ||
        [[ -s $runs/bad.jsonl ]] || exit "$FAILURE_STATUS"
    "$program" trace --compare "$runs"/{good,bad}.jsonl
    [[ $("$program" trace --compare --json "$runs"/{good,bad}.jsonl 2>/dev/null) == *'"divergence": null'* ]]
}

main() {
    local kernel=6.1 time_limit=1h compares=false
    MODULES=()
    while [[ ${1-} == -* ]]; do
        case $1 in
            --kernel=* | --module=* | --timeout=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
            --kernel) kernel=${2-} ;;
            --module)
                [[ -f ${2-} ]] || die_usage "--module takes a .ko file, and there is no '${2-}'"
                MODULES+=("$(realpath -- "$2")") ;;
            --compare) compares=true && shift && continue ;;
            --timeout) time_limit=${2-} ;;
            -h | --help) usage && return ;;
            --) shift && break ;;
            *) die_usage "unknown option $1" ;;
        esac
        shift 2 || die_usage "$1 needs a value"
    done
    [[ ${KERNEL_METAPACKAGES[${kernel:-none}]-} || -e $kernel ]] ||
        die_usage "--kernel takes 6.1 or 6.12, a .deb or a folder, not '$kernel'"
    [[ $time_limit =~ ^[1-9][0-9]*[smh]?$ ]] ||
        die_usage "--timeout takes a time such as 90s or 10m, not '$time_limit'"
    [[ $time_limit == *[smh] ]] || time_limit+=s
    [[ ${GRAYLINK_VM_ACCEL-} =~ ^(kvm|tcg|)$ ]] ||
        die_usage "GRAYLINK_VM_ACCEL must be kvm or tcg, not '$GRAYLINK_VM_ACCEL'"
    (($#)) || die_usage "no command to run"

    if $compares; then
        compare "$kernel" "$time_limit" "$@"
        return
    fi
    "$PROJECT/scripts/install-packages.sh" vm
    require_programs qemu-system-x86_64 busybox cpio depmod modprobe xz flock setpriv
    prepare_image "$kernel"
    run_job "$time_limit" "$@"
}

main "$@"
