# shellcheck shell=bash
# What the testbed remembers between commands. It lives under /run and, like everything that
# it describes, is gone after a reboot.
#
#   journal   one undo step a line, written before the change that it reverses
#   shape     the arguments of `up`, written once the testbed is whole

STATE=/run/graylink-testbed
LOCK=/run/lock/graylink-testbed

# Children inherit the lock. If `up` is killed, `down` therefore also waits for whatever
# `up` had started, and no change can land after its undo.
lock_state() {
    [[ -d ${LOCK%/*} ]] || mkdir "${LOCK%/*}"
    exec 9>"$LOCK"
    flock --wait 120 9 || die "another ${0##*/} has held $LOCK for two minutes"
}

testbed_is_up() {
    [[ -s $STATE/shape ]]
}

load_running_shape() {
    local words
    read -ra words <"$STATE/shape"
    [[ ${words[0]} != wan ]] || die "the wan has no RDMA fabric" "Run $0 up, or $0 up fabric."
    parse_shape "${words[@]}"
}

# will_undo FUNCTION [WORD]...
# The change may then be made in part or not at all, so FUNCTION must look before it acts.
will_undo() {
    echo "$*" >>"$STATE/journal"
}

# Runs the journal backwards. A step that fails does not stop the rest, and keeps the journal
# for another try.
undo_journal() {
    local steps=() step i status=0
    rm -f "$STATE/shape"
    [[ ! -e $STATE/journal ]] || mapfile -t steps <"$STATE/journal"
    for ((i = ${#steps[@]} - 1; i >= 0; i--)); do
        read -ra step <<<"${steps[i]}"
        "${step[@]}" || { say "could not ${step[0]//_/ }" && status=1; }
    done
    ((status == 0)) || die "part of the testbed is still there" "Run $0 down to try again."
    rm -rf "$STATE"
}
