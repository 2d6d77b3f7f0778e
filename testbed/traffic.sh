# shellcheck shell=bash
# Runs perftest between two hosts, or a workload on all of them.

declare -A PERFTESTS=([bw]=ib_write_bw [lat]=ib_send_lat)

# traffic bw|lat [--from HOST] [--to HOST] [PERFTEST_FLAG]...
command_traffic() {
    if [[ ${1-} == allreduce || ${1-} == kv ]]; then
        run_workload "$@"
        return
    fi
    local program=${PERFTESTS[${1:-none}]-}
    [[ $program ]] || die_usage "traffic takes bw or lat, or allreduce or kv, not '${1-}'"
    require_testbed traffic "$@"
    require_programs "$program"
    shift

    local from=${NICS[0]} to=${NICS[-1]} flags=()
    while (($#)); do
        case $1 in
            --from=* | --to=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
            --from) from=$(find_node "${2-}") ;;
            --to) to=$(find_node "${2-}") ;;
            -R | --rdma_cm) die_usage "with $1, perftest runs both ends on one device" \
                "Use -z, which connects through rdma_cm and still crosses the cables." ;;
            *) flags+=("$1") && shift && continue ;;
        esac
        shift 2
    done
    { is_nic "$from" && is_nic "$to"; } || die_usage "traffic runs between hosts, not switches"

    local loopback=shared
    ! firewall_was_opened || loopback=private
    make_scratch
    run_perftest "$loopback" 0 "$from" "$to" "$program" "${flags[@]}"
}

# run_workload allreduce|kv [OPTION VALUE]...
# Starts a rank on each host, and ends them all if one fails.
run_workload() {
    local workload=$1 program=$PROJECT/build/graylink-workload
    require_testbed traffic "$@"
    [[ -x $program ]] || die "cannot find $program" "Run scripts/build.sh."
    shift

    local duration=10 channels=4 qps=2 size=2048 seed=1 straggler='' nap=20 log=''
    [[ $workload == allreduce ]] || size=8192
    while (($#)); do
        case $workload:$1 in
            *:--*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
            *:--duration) duration=${2-} && duration=${duration%s} && check_count "$1" "$duration" 1 9999 ;;
            allreduce:--channels) check_count "$1" "${2-}" 1 16 && channels=$2 ;;
            allreduce:--log) log=${2-} ;;
            *:--qps) check_count "$1" "${2-}" 1 8 && qps=$2 ;;
            *:--kib) check_count "$1" "${2-}" 1 1024 && size=$(($2 * 1024)) ;;
            *:--seed) check_count "$1" "${2-}" 1 9999 && seed=$2 ;;
            *:--straggler) straggler=$(find_node "${2-}") ;;
            *:--sleep) nap=${2-} && nap=${nap%ms} && check_count "$1" "$nap" 1 999 ;;
            *) die_usage "traffic $workload has no option $1" ;;
        esac
        shift 2
    done
    [[ -z $straggler ]] || is_nic "$straggler" || die_usage "a straggler is a host, not a switch"

    make_scratch
    local rank nic
    for rank in "${!NICS[@]}"; do
        nic=${NICS[rank]}
        "$program" "workload=$workload" "rank=$rank" "ranks=${#NICS[@]}" "device=${DEVICE[$nic]}" \
            "meet=$SCRATCH" "duration=$duration" "channels=$channels" "qps=$qps" "size=$size" \
            "seed=$seed" "log=$log" \
            "nap=$([[ $nic == "$straggler" ]] && echo "$nap" || echo 0)" &
    done
    for nic in "${NICS[@]}"; do
        wait -n || die "a rank of the $workload workload failed"
    done
}

# wait_until SECONDS CMD...
wait_until() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        ((SECONDS <= deadline)) || return 1
        sleep 0.05
    done
}

has_ended() {
    ! kill -0 "$1" 2>/dev/null
}

# is_listening PID TCP_PORT: whether anything listens on the port in PID's namespace.
is_listening() {
    local pattern
    printf -v pattern ':%04X 0+:0000 0A' "$2"
    grep -Eqs "$pattern" "/proc/$1/net/tcp" "/proc/$1/net/tcp6"
}

# is_listening_for_rdma_cm PID
is_listening_for_rdma_cm() {
    [[ $(rdma resource show cm_id pid "$1" state LISTEN) ]]
}

# has_ended_or PID CONDITION [ARG]...
has_ended_or() {
    has_ended "$1" || "${@:2}"
}

# run_perftest shared|private TIME_LIMIT FROM TO PROGRAM [FLAG]...
# Prints the client's output and returns its status. A TIME_LIMIT of 0 means none.
#
# Unless told to use rdma_cm, the two ends agree on their queue pairs over TCP on loopback, which
# a firewall may refuse and the testbed does not open. A private loopback is that of an empty
# namespace; the devices, and so the RDMA traffic, stay where they are.
run_perftest() {
    local loopback=$1 time_limit=$2 from=$3 to=$4 program=$5 port server status=0
    until port=$((20000 + RANDOM % 10000)) && ! is_listening $$ "$port"; do :; done
    local flags=(--gid-index=1 --CPU-freq "${@:6}" "--port=$port")
    local is_ready=is_listening destination=(127.0.0.1) isolate=() join=()
    if [[ " ${*:6} " =~ \ (-z|--com_rdma_cm)\  ]]; then
        loopback=shared
        is_ready=is_listening_for_rdma_cm
        destination=(--source_ip "${IPV4[${PORTS[$from]}]}" "${IPV4[${PORTS[$to]}]}")
    fi

    [[ $loopback == shared ]] || isolate=(unshare --net sh -c 'ip link set lo up && exec "$@"' -)
    "${isolate[@]}" "$program" "--ib-dev=${DEVICE[$to]}" "${flags[@]}" &>"$SCRATCH/server" &
    server=$!
    if ! wait_until 30 has_ended_or "$server" "$is_ready" "$server" "$port" || has_ended "$server"
    then
        cat "$SCRATCH/server" >&2
        say "$program failed to start on ${DEVICE[$to]}"
        return 1
    fi

    # In the background, so that a signal to this script is acted on at once.
    [[ $loopback == shared ]] || join=(nsenter "--net=/proc/$server/ns/net")
    timeout --foreground --kill-after 2 "$time_limit" "${join[@]}" \
        "$program" "--ib-dev=${DEVICE[$from]}" "${flags[@]}" "${destination[@]}" &
    wait $! || status=$?
    ((status)) || wait_until 5 has_ended "$server" || true
    kill "$server" 2>/dev/null || true
    wait "$server" || true
    return "$status"
}
