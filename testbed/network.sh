# shellcheck shell=bash
# Builds the layout's switches, cables and NICs. Starting a process is slow under emulation, so
# each step feeds one batch to one program. Every sysctl set here belongs to a namespace or an
# interface of the testbed's own and goes away with it.

SWITCH_SYSCTLS='
net.ipv4.ip_forward = 1
net.ipv6.conf.all.forwarding = 1
net.ipv4.conf.all.rp_filter = 0
net.ipv4.conf.default.rp_filter = 0
net.ipv6.conf.default.disable_ipv6 = 0
net.ipv6.conf.default.accept_dad = 0
net.ipv6.conf.default.keep_addr_on_down = 1

# ECMP hashes exactly the 5-tuple, so a trace follows the RoCE flow whose headers it borrows.
net.ipv4.fib_multipath_hash_policy = 3
net.ipv6.fib_multipath_hash_policy = 3
net.ipv4.fib_multipath_hash_fields = 0x37
net.ipv6.fib_multipath_hash_fields = 0x37

# Every trace is answered, from the port it came in by (as IPv6 does unasked). The IPv6 mask
# lists the types to limit and cannot be set empty from here; type 0 is never sent.
net.ipv4.icmp_errors_use_inbound_ifaddr = 1
net.ipv4.icmp_ratemask = 0
net.ipv6.icmp.ratemask = 0
'

# Linux's defaults: six replies to a host at once, and then one a second.
LIMITING_SYSCTLS='
net.ipv4.icmp_ratemask = 6168
net.ipv6.icmp.ratemask = 0-1,3-127
'

create_switches() {
    ((${#SWITCHES[@]})) || return 0
    local switch sysctls=$SWITCH_SYSCTLS
    ! $LIMITED_REPLIES || sysctls+=$LIMITING_SYSCTLS
    will_undo delete_namespaces "${SWITCHES[@]/#/gl-}"
    printf 'netns add gl-%s\n' "${SWITCHES[@]}" | ip -batch -
    for switch in "${SWITCHES[@]}"; do
        nsenter --net="/run/netns/gl-$switch" sysctl -qp - <<<"$sysctls"
    done
}

create_cables() {
    local port
    will_undo delete_interfaces "${HOST_INTERFACES[@]}"
    for port in "${CABLES[@]}"; do
        printf 'link add'
        veth_end "$port"
        printf ' type veth peer'
        veth_end "${PEER[$port]}"
        echo
    done | ip -batch -
}

veth_end() {
    printf ' name %s address %s mtu %s' "${1#*:}" "${MAC[$1]}" "$MTU"
    is_nic "${1%:*}" || printf ' netns gl-%s' "${1%:*}"
}

configure_ports() {
    local interface node port address
    # All hosts share one network stack, so what they receive comes from a local address.
    for interface in "${HOST_INTERFACES[@]}"; do
        echo 1 >"/proc/sys/net/ipv4/conf/$interface/accept_local"
        echo 0 >"/proc/sys/net/ipv4/conf/$interface/rp_filter"
        echo 0 >"/proc/sys/net/ipv6/conf/$interface/accept_dad"
        echo 0 >"/proc/sys/net/ipv6/conf/$interface/accept_ra"
        echo 0 >"/proc/sys/net/ipv6/conf/$interface/disable_ipv6"
    done
    for node in "${NICS[@]}"; do
        port_commands "${PORTS[$node]}"
    done | ip -batch -

    for node in "${SWITCHES[@]}"; do
        {
            echo 'link set lo up'
            for address in ${LOOPBACK[$node]-}; do
                echo "address add $address dev lo"
            done
            for port in ${PORTS[$node]}; do
                port_commands "$port"
            done
            printf %s "${ROUTES[$node]}"
        } | ip -netns "gl-$node" -batch -
    done
}

# Neighbours are static: no first packet waits for ARP, and a lossy cable cannot expire them.
port_commands() {
    local port=$1 far=${PEER[$1]} interface=${1#*:}
    local subnets=("address add ${IPV4[$port]}/24 dev $interface"
        "address add ${IPV6[$port]}/64 dev $interface nodad")
    # An unnumbered port's number is only a key in its neighbour's table.
    [[ ! ${LOOPBACK[${port%:*}]-} ]] || subnets=("route add ${IPV4[$port]%.*}.0/24 dev $interface"
        "route add ${IPV6[$port]%::*}::/64 dev $interface")
    printf '%s\n' "link set $interface up" "${subnets[@]}" \
        "neighbour replace ${IPV4[$far]} lladdr ${MAC[$far]} dev $interface" \
        "neighbour replace ${IPV6[$far]} lladdr ${MAC[$far]} dev $interface"
}

# Made after the addresses, so that GID 1 is the IPv4 address and GID 2 the IPv6 one.
create_rdma_devices() {
    local nic
    will_undo delete_rdma_devices "${RDMA_DEVICES[@]}"
    for nic in "${NICS[@]}"; do
        echo "link add ${DEVICE[$nic]} type rxe netdev ${PORTS[$nic]#*:}"
    done | rdma -b -
}

# delete_existing DIRECTORY PROGRAM COMMAND NAME...
# Runs PROGRAM's COMMAND on each NAME that DIRECTORY lists, and fails if any is still listed.
delete_existing() {
    local directory=$1 program=$2 command=$3 name batch=
    for name in "${@:4}"; do
        [[ ! -e $directory/$name ]] || batch+="$command $name"$'\n'
    done
    [[ $batch ]] || return 0
    # Errors count only if something remains: deleting a veth also deletes its peer.
    local errors
    errors=$("$program" --force -b - <<<"$batch" 2>&1) || true
    for name in "${@:4}"; do
        [[ ! -e $directory/$name ]] || { say "$errors" && return 1; }
    done
}

delete_namespaces() { delete_existing /run/netns ip 'netns delete' "$@"; }
delete_interfaces() { delete_existing /sys/class/net ip 'link delete' "$@"; }
delete_rdma_devices() { delete_existing /sys/class/infiniband rdma 'link delete' "$@"; }
