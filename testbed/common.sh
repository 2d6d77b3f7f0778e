# shellcheck shell=bash
# Messages and prerequisite checks shared by scripts/vm.sh and scripts/testbed.sh.

# Debian keeps ip, tc, depmod and the like off an ordinary user's PATH.
PATH+=:/usr/sbin:/sbin

# Diagnostics go to standard error: a first line, then one indented line for each hint.
say() {
    printf '%s: %s\n' "${0##*/}" "$1" >&2
    (($# == 1)) || printf '  %s\n' "${@:2}" >&2
}

die() {
    say "$@"
    exit "${FAILURE_STATUS:-1}"
}

die_usage() {
    say "$@" "Run $0 --help for usage."
    exit 2
}

have() {
    hash "$1" 2>/dev/null
}

require_programs() {
    local program missing=()
    for program; do
        have "$program" || missing+=("$program")
    done
    ((${#missing[@]} == 0)) ||
        die "cannot find ${missing[*]}" "Run scripts/build.sh, which installs the Debian packages."
}
