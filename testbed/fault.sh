# shellcheck shell=bash
# Impairs one direction of one cable with netem, or changes the MTU of its port.

LARGE_FRAME_BYTES=512

# fault FROM TO[:MEMBER] {clear | mtu BYTES | [large] {delay TIME | loss PERCENT | rate RATE}...}
command_fault() {
    local impairments=("${@:3}")
    [[ ${3-} != large ]] || impairments=("${@:4}")
    ((${#impairments[@]})) || die_usage "fault needs FROM, TO and one of delay, loss, rate or clear"
    if [[ $3 == mtu ]]; then
        check_count mtu "${*:4}" 1280 9000 # below that, the port would lose its IPv6 routes
    elif [[ ${*:3} != clear ]]; then
        check_impairments "${impairments[@]}"
    fi
    require_testbed fault "$@"

    local from to port member=1 namespace=()
    [[ $2 != *:* ]] || { member=${2##*:} && check_count 'the member' "$member" 1 "$PARALLEL"; }
    from=$(find_node "$1")
    to=$(find_node "${2%:*}")
    port=$(find_port "$from" "$to" "$member")
    is_nic "$from" || namespace=(-netns "gl-$from")

    local resized=$STATE/resized-${port//\//-}
    if [[ $3 == mtu ]]; then
        : >"$resized"
        ip "${namespace[@]}" link set "${port#*:}" mtu "$4"
        return
    elif [[ $3 == clear && -e $resized ]]; then
        ip "${namespace[@]}" link set "${port#*:}" mtu "$MTU"
    fi

    # Replacing a netem keeps its old rate unless given a new one. The queue is long enough
    # that a delay never turns into loss.
    local dev="dev ${port#*:}" netem='netem limit 100000 rate 0bit'
    # Deleting fails on a healthy port, so first give it something to delete.
    local clear=("qdisc replace $dev root $netem" "qdisc delete $dev root")
    case $3 in
        clear) printf '%s\n' "${clear[@]}" ;;
        large) printf '%s\n' "${clear[@]}" \
            "qdisc add $dev root handle 1: prio bands 2 priomap 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0" \
            "qdisc add $dev parent 1:2 $netem ${impairments[*]}" \
            "filter add $dev parent 1: basic match 'meta(pkt_len gt $LARGE_FRAME_BYTES)' flowid 1:2" ;;
        *) echo "qdisc replace $dev root $netem ${impairments[*]}" ;;
    esac | tc "${namespace[@]}" -batch -
}

check_impairments() {
    local number='[0-9]+(\.[0-9]+)?' pattern example
    while (($#)); do
        case $1 in
            delay) pattern="$number(us|ms|s)" example='a time such as 2ms' ;;
            loss) pattern='(100(\.0+)?|[0-9]{1,2}(\.[0-9]+)?)%' example='a share such as 1%' ;;
            rate) pattern='([1-9][0-9]*(\.[0-9]+)?|0\.0*[1-9][0-9]*)[kmgKMG]bit'
                example='a rate such as 8mbit' ;;
            *) die_usage "no fault '$1': use delay, loss or rate, or clear by itself" ;;
        esac
        [[ ${2-} =~ ^$pattern$ ]] || die_usage "$1 takes $example, not '${2-}'"
        shift 2
    done
}

# find_port FROM TO MEMBER. Prints FROM's port on that one of the cables to TO.
find_port() {
    local from=$1 to=$2 left=$3 port neighbours=()
    for port in ${PORTS[$from]}; do
        neighbours+=("${PEER[$port]%:*}")
        [[ ${neighbours[-1]} != "$to" ]] || ((--left)) || { echo "$port" && return; }
    done
    die_usage "no cable joins $from to $to" "$from is joined to ${neighbours[*]}"
}
