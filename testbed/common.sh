# shellcheck shell=bash
# Messages, prerequisites and clean exits, shared by scripts/vm.sh and scripts/testbed.sh.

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

# Runs FUNCTION when the script ends, and makes signals end it with the usual statuses.
on_exit() {
    # shellcheck disable=SC2064 # the name is meant to expand now
    trap "$1" EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 143' TERM
}

# Sets SCRATCH to a new folder. It and every background job end with the script.
make_scratch() {
    SCRATCH=$(mktemp -d --tmpdir graylink.XXXXXX)
    on_exit remove_scratch
}

remove_scratch() {
    stop_jobs
    rm -rf "$SCRATCH"
}

stop_jobs() {
    local running
    mapfile -t running < <(jobs -pr)
    ((${#running[@]} == 0)) || kill "${running[@]}" 2>/dev/null || true
    wait
}

require_programs() {
    local program missing=()
    for program; do
        hash "$program" 2>/dev/null || missing+=("$program")
    done
    ((${#missing[@]} == 0)) ||
        die "cannot find ${missing[*]}" "Run scripts/install-packages.sh vm, which installs the Debian packages."
}
