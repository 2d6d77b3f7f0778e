# shellcheck shell=bash
# `up` and `down`.

# up [pair|fabric|wan] [OPTION]...
command_up() {
    if [[ ${1-} == wan ]]; then
        up_wan "${@:2}"
        return
    fi
    parse_shape "$@"
    require_soft_roce up "$@"
    require_programs ip tc rdma nft sysctl nsenter flock
    lock_state

    if is_intact; then
        open_firewall
        say "already up: $SHAPE"
        return
    fi
    if [[ -d $STATE ]]; then
        say "replacing the previous testbed"
        refuse_if_in_use
        undo_journal
    fi
    refuse_collisions
    # A container may have the modules loaded but no files for them. `rdma` reports any lack.
    modprobe --quiet --all rdma_rxe rdma_ucm || true

    on_exit roll_back
    mkdir --mode=755 "$STATE"
    create_switches
    create_cables
    configure_ports
    route_hosts -4
    route_hosts -6
    open_firewall
    ! $MIRROR || create_mirror
    create_rdma_devices
    umask 022 # `topology` needs no root
    echo "$SHAPE" >"$STATE/shape"
    trap - EXIT
    say "up: $SHAPE (${RDMA_DEVICES[0]} to ${RDMA_DEVICES[-1]})"
}

command_down() {
    (($# == 0)) || die_usage "down takes no arguments"
    if [[ -d $STATE ]]; then
        ((EUID == 0)) || die "down needs root"
        lock_state
        refuse_if_in_use
        undo_journal
        say "down"
    else
        say "no testbed is up"
    fi
}

# Whether the shape just parsed is the one that is up, with none of its parts deleted.
is_intact() {
    local path
    testbed_is_up && [[ $(<"$STATE/shape") == "$SHAPE" ]] || return
    list_objects
    for path in "${OBJECTS[@]}"; do
        [[ -e $path ]] || return
    done
}

roll_back() {
    local status=$?
    trap '' HUP INT TERM PIPE
    say "up did not finish; undoing it" || true
    undo_journal
    exit $((status > 128 ? status : 1))
}
