# shellcheck shell=bash disable=SC2034 # the other files read these tables
# Describes a testbed: its nodes, cables, addresses and routes. Nothing here touches the machine.
#
# A node is a NIC (gpu1/nic0) or a switch (leaf1). A port is NODE:INTERFACE. Each port has a
# number X.Y.Z, from which its IPv4, IPv6 and MAC addresses all follow.

ULA_PREFIX=fd67:6c00 # 67 6c is "gl"
MAX_HOSTS=64

# SHAPE is the arguments of `up` with the defaults filled in; parse_shape reads it back.
SHAPE=
MIRROR=false

NICS=() SWITCHES=() CABLES=()
HOST_INTERFACES=() RDMA_DEVICES=()
declare -A PORTS DEVICE ROUTES # by node; a NIC has one port
declare -A PEER IPV4 IPV6 MAC  # by port

# parse_shape [pair|fabric] [OPTION]...
parse_shape() {
    local kind=pair leaves=3 spines=2 hosts_per_leaf=2
    if [[ ${1--} != -* ]]; then
        kind=$1
        shift
    fi
    [[ $kind == pair || $kind == fabric ]] || die_usage "no testbed '$kind': use pair or fabric"
    while (($#)); do
        case $kind:$1 in
            *:--mirror) MIRROR=true && shift && continue ;;
            fabric:--*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
            fabric:--leaves) check_count "$1" "${2-}" 2 16 && leaves=$2 ;;
            fabric:--spines) check_count "$1" "${2-}" 1 8 && spines=$2 ;;
            fabric:--hosts-per-leaf) check_count "$1" "${2-}" 1 16 && hosts_per_leaf=$2 ;;
            *) die_usage "the $kind has no option $1" ;;
        esac
        shift 2
    done

    if [[ $kind == pair ]]; then
        SHAPE=pair
        lay_out_pair
    else
        ((leaves * hosts_per_leaf <= MAX_HOSTS)) ||
            die_usage "$((leaves * hosts_per_leaf)) hosts are too many: the limit is $MAX_HOSTS"
        SHAPE="fabric --leaves $leaves --spines $spines --hosts-per-leaf $hosts_per_leaf"
        lay_out_fabric "$leaves" "$spines" "$hosts_per_leaf"
    fi
    ! $MIRROR || SHAPE+=' --mirror'
}

# check_count OPTION VALUE MIN MAX
check_count() {
    if ! [[ $2 =~ ^[1-9][0-9]{0,3}$ ]] || (($2 < $3 || $2 > $4)); then
        die_usage "$1 takes a number from $3 to $4, not '$2'"
    fi
}

lay_out_pair() {
    add_nic gpu1/nic0 rxe-a
    add_nic gpu2/nic0 rxe-b
    add_cable gpu1/nic0:veth-a 10.0.1 gpu2/nic0:veth-b 10.0.2
}

# Every cable of leaf L lies in 10.L.0.0/16, so a spine needs one route for each leaf.
lay_out_fabric() {
    local leaves=$1 spines=$2 hosts_per_leaf=$3 l s i uplink uplinks4 uplinks6
    for ((i = 1; i <= leaves * hosts_per_leaf; i++)); do
        l=$(((i - 1) / hosts_per_leaf + 1))
        add_nic "gpu$i/nic0" "rxe$i"
        add_cable "gpu$i/nic0:veth-gpu$i" "$l.$i.2" "leaf$l:to-gpu$i" "$l.$i.1"
    done
    for ((l = 1; l <= leaves; l++)); do
        SWITCHES+=("leaf$l")
        uplinks4='' uplinks6=''
        for ((s = 1; s <= spines; s++)); do
            uplink=leaf$l:to-spine$s
            add_cable "$uplink" "$l.$((100 + s)).2" "spine$s:to-leaf$l" "$l.$((100 + s)).1"
            uplinks4+=" nexthop via ${IPV4[${PEER[$uplink]}]}"
            uplinks6+=" nexthop via ${IPV6[${PEER[$uplink]}]}"
            add_routes "spine$s" "10.$l.0.0/16 via ${IPV4[$uplink]}" \
                "$ULA_PREFIX:$l::/48 via ${IPV6[$uplink]}"
        done
        add_routes "leaf$l" "0.0.0.0/0$uplinks4" "::/0$uplinks6" \
            "unreachable 10.$l.0.0/16" "unreachable $ULA_PREFIX:$l::/48"
    done
    for ((s = 1; s <= spines; s++)); do
        SWITCHES+=("spine$s")
    done
}

# add_nic NAME RDMA_DEVICE
add_nic() {
    NICS+=("$1")
    RDMA_DEVICES+=("$2")
    DEVICE[$1]=$2
}

# add_cable PORT NUMBER PORT NUMBER. A cable is known by its first port.
add_cable() {
    add_port "$1" "$2"
    add_port "$3" "$4"
    CABLES+=("$1")
    PEER[$1]=$3
    PEER[$3]=$1
}

add_port() {
    local port=$1 node=${1%:*} x=${2%%.*} y=${2#*.} z=${2##*.} mac
    y=${y%.*}
    printf -v mac '02:67:6c:%02x:%02x:%02x' "$x" "$y" "$z"
    PORTS[$node]+=${PORTS[$node]:+ }$port
    ! is_nic "$node" || HOST_INTERFACES+=("${port#*:}")
    MAC[$port]=$mac
    IPV4[$port]=10.$x.$y.$z
    IPV6[$port]=$ULA_PREFIX:$x:$y::$z
    IPV6[$port]=${IPV6[$port]/:0::/::}
}

# add_routes SWITCH ROUTE...
add_routes() {
    local route
    for route in "${@:2}"; do
        ROUTES[$1]+="route add $route"$'\n'
    done
}

is_nic() {
    [[ ${DEVICE[$1]-} ]]
}

# Prints the node that a user means by NAME: a switch, or a NIC by its own name, its host's,
# its RDMA device's or its interface's.
find_node() {
    local name=$1 node
    for node in "${NICS[@]}"; do
        case $name in
            "$node" | "${node%/*}" | "${DEVICE[$node]}" | "${PORTS[$node]#*:}")
                echo "$node" && return ;;
        esac
    done
    [[ $name && ${PORTS[$name]-} ]] ||
        die_usage "this testbed has no '$name'" "It has ${NICS[*]%/*} ${SWITCHES[*]}"
    echo "$name"
}
