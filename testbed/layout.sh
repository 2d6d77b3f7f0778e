# shellcheck shell=bash disable=SC2034 # the other files read these tables
# Describes a testbed: its nodes, cables, addresses and routes. Nothing here touches the machine.
#
# A node is a NIC (gpu1/nic0) or a switch (leaf1). A port is NODE:INTERFACE. Each port has a
# number X.Y.Z, from which its IPv4, IPv6 and MAC addresses all follow.

ULA_PREFIX=fd67:6c00 # 67 6c is "gl"
MAX_HOSTS=64

# SHAPE is the arguments of `up` with the defaults filled in; parse_shape reads it back.
SHAPE=
MIRROR=false UNNUMBERED=false LIMITED_REPLIES=false
RAILS=1 PARALLEL=1 MTU=1500

NICS=() SWITCHES=() CABLES=()
HOST_INTERFACES=() RDMA_DEVICES=()
declare -A PORTS DEVICE ROUTES # by node; a NIC has one port
declare -A LOOPBACK            # by switch, if they are unnumbered: its IPv4 and IPv6 address
declare -A PEER IPV4 IPV6 MAC  # by port

# parse_shape [pair|fabric] [OPTION]...
parse_shape() {
    local kind=pair leaves=3 spines=2 hosts_per_leaf=2 rail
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
            fabric:--rails) check_count "$1" "${2-}" 1 4 && RAILS=$2 ;;
            fabric:--parallel) check_count "$1" "${2-}" 1 4 && PARALLEL=$2 ;;
            fabric:--mtu) check_count "$1" "${2-}" 1280 9000 && MTU=$2 ;;
            fabric:--unnumbered) UNNUMBERED=true && shift && continue ;;
            fabric:--limit-replies) LIMITED_REPLIES=true && shift && continue ;;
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
        ((RAILS * leaves * hosts_per_leaf <= MAX_HOSTS)) ||
            die_usage "$((RAILS * leaves * hosts_per_leaf)) NICs are too many: the limit is $MAX_HOSTS"
        SHAPE="fabric --leaves $leaves --spines $spines --hosts-per-leaf $hosts_per_leaf"
        ((RAILS == 1)) || SHAPE+=" --rails $RAILS"
        ((PARALLEL == 1)) || SHAPE+=" --parallel $PARALLEL"
        ((MTU == 1500)) || SHAPE+=" --mtu $MTU"
        ! $UNNUMBERED || SHAPE+=' --unnumbered'
        ! $LIMITED_REPLIES || SHAPE+=' --limit-replies'
        for ((rail = 0; rail < RAILS; rail++)); do
            lay_out_rail "$rail" "$leaves" "$spines" "$hosts_per_leaf"
        done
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

# A rail has one NIC of each host, and leaves and spines of its own, numbered on from the last
# rail's. Every cable of leaf L lies in 10.L.0.0/16, so a spine needs one route for each leaf.
lay_out_rail() {
    local rail=$1 leaves=$2 spines=$3 hosts_per_leaf=$4 l s i suffix='' uplinks4 uplinks6
    local hosts=$((leaves * hosts_per_leaf))
    ((rail == 0)) || suffix=-$rail
    for ((i = 1; i <= hosts; i++)); do
        l=$((rail * leaves + (i - 1) / hosts_per_leaf + 1))
        add_nic "gpu$i/nic$rail" "rxe$((rail * hosts + i))"
        add_cable "gpu$i/nic$rail:veth-gpu$i$suffix" "$l.$i.2" "leaf$l:to-gpu$i" "$l.$i.1"
    done
    for ((l = rail * leaves + 1; l <= (rail + 1) * leaves; l++)); do
        add_switch "leaf$l" "$l"
        uplinks4='' uplinks6=''
        for ((s = rail * spines + 1; s <= (rail + 1) * spines; s++)); do
            add_bundle "$l" "$s"
        done
        add_routes "leaf$l" "0.0.0.0/0$uplinks4" "::/0$uplinks6" \
            "unreachable 10.$l.0.0/16" "unreachable $ULA_PREFIX:$l::/48"
    done
    for ((s = rail * spines + 1; s <= (rail + 1) * spines; s++)); do
        add_switch "spine$s" $((100 + s))
    done
}

# add_bundle LEAF SPINE. Adds their cables, and appends the leaf's next hops to the caller's.
add_bundle() {
    local l=$1 s=$2 member suffix='' subnet up down downlinks4='' downlinks6=''
    for ((member = 1; member <= PARALLEL; member++)); do
        ((member == 1)) || suffix=-$member
        subnet=$l.$((100 + 32 * (member - 1) + s))
        up=leaf$l:to-spine$s$suffix down=spine$s:to-leaf$l$suffix
        add_cable "$up" "$subnet.2" "$down" "$subnet.1"
        uplinks4+=" nexthop via ${IPV4[$down]}" uplinks6+=" nexthop via ${IPV6[$down]}"
        downlinks4+=" nexthop via ${IPV4[$up]}" downlinks6+=" nexthop via ${IPV6[$up]}"
    done
    add_routes "spine$s" "10.$l.0.0/16$downlinks4" "$ULA_PREFIX:$l::/48$downlinks6"
}

# add_switch NAME NUMBER
add_switch() {
    SWITCHES+=("$1")
    ! $UNNUMBERED || LOOPBACK[$1]="10.255.0.$2 $ULA_PREFIX:255::$2"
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
