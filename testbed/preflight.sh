# shellcheck shell=bash
# Checks, before anything changes, that this machine can hold the testbed.

# require_soft_roce COMMAND [ARG]...
# Without it, shows how to run the same command in the virtual machine.
require_soft_roce() {
    if [[ -d /sys/module/rdma_rxe ]] || modprobe --dry-run --quiet rdma_rxe 2>/dev/null; then
        ((EUID == 0)) || die "$1 needs root"
        return
    fi
    local self=scripts/testbed.sh script vm=$PROJECT/scripts/vm.sh
    printf -v script ' %q' "$@"
    case $1 in
        up) script="$self$script && $self verify" ;;
        fault) script="$self up fabric && $self$script" ;;
        *) script="$self up && $self$script" ;;
    esac
    printf -v vm %q "${vm#"$PWD/"}"
    die "this kernel has no Soft-RoCE (rdma_rxe). Run the testbed in a virtual machine:" \
        "$vm bash -c ${script@Q}"
}

# require_testbed COMMAND [ARG]...
require_testbed() {
    require_soft_roce "$@"
    testbed_is_up || die "no testbed is up" "Run $0 up, or $0 up fabric."
    load_running_shape
}

# Sets OBJECTS to a path for each interface, namespace and device of the layout.
list_objects() {
    OBJECTS=("${HOST_INTERFACES[@]/#//sys/class/net/}" "${SWITCHES[@]/#//run/netns/gl-}"
        "${RDMA_DEVICES[@]/#//sys/class/infiniband/}")
    ! $MIRROR || OBJECTS+=("${MIRROR_INTERFACES[@]/#//sys/class/net/}")
}

refuse_collisions() {
    local report collisions
    [[ -d /proc/sys/net/ipv6 ]] || die "the testbed needs IPv6, which this kernel has turned off"
    report=$(
        colliding_names
        colliding_addresses
        colliding_rules
    )
    [[ $report ]] || return 0
    mapfile -t collisions <<<"$report"
    die "the testbed would collide with what this machine already has:" "${collisions[@]}" \
        "Remove these, or run the testbed through scripts/vm.sh."
}

colliding_names() {
    local path
    list_objects
    for path in "${OBJECTS[@]}"; do
        [[ ! -e $path ]] || echo "$path"
    done
}

# Routes wider than a /8 are taken for halves of a default route, as VPNs install them.
colliding_addresses() {
    printf '%s\n' 'address show' 'route show table all' | ip -oneline -batch - |
        awk -v ours="${IPV4[*]}" -v ula="$ULA_PREFIX:" \
            -v first_table="$FIRST_TABLE" -v tables="${#NICS[@]}" '
        function network(address, bits,    octet) {
            split(address, octet, "[./]")
            return int((((octet[1] * 256 + octet[2]) * 256 + octet[3]) * 256 + octet[4]) \
                       / 2 ^ (32 - bits))
        }
        function overlaps(prefix,    part, bits, i) {
            if (prefix !~ /^10\./) return index(prefix, ula) == 1
            bits = split(prefix, part, "/") == 2 && part[2] < 24 ? part[2] : 24
            for (i in addresses)
                if (bits >= 8 && network(prefix, bits) == network(addresses[i], bits)) return 1
        }
        BEGIN { split(ours, addresses) }
        $3 ~ /^inet6?$/ { if (overlaps($4)) print "address", $4, "on", $2; next }
        / proto kernel / { next } # implied by an address
        {
            table = match($0, / table [0-9]+/) ? substr($0, RSTART + 7, RLENGTH - 7) + 0 : 0
            if (overlaps($1 ~ /^[a-z]+$/ && $2 != "via" ? $2 : $1) ||
                (table >= first_table && table < first_table + tables)) print "route", $0
        }'
}

colliding_rules() {
    { ip -4 rule show && ip -6 rule show; } | awk -v last="$LOCAL_PREFERENCE" \
        '$1 + 0 <= last && !/^0:\tfrom all lookup local *$/ { $1 = $1; print "rule", $0 }'
}

# The kernel holds up a device's removal until its last user leaves, however long that takes.
# Programs that were just told to stop get a moment to do so.
refuse_if_in_use() {
    local deadline=$((SECONDS + 3)) devices users
    devices=$(sed -n 's/^delete_rdma_devices//p' "$STATE/journal" 2>/dev/null) || true
    [[ $devices ]] || return 0
    while
        mapfile -t users < <(rdma resource show ctx 2>/dev/null |
            awk -v ours="$devices " 'index(ours, " " $2 " ") { print $2 ":", $8, "(pid " $6 ")" }')
        ((${#users[@]}))
    do
        ((SECONDS < deadline)) || die "stop the programs that still use the testbed:" "${users[@]}"
        sleep 0.2
    done
}
