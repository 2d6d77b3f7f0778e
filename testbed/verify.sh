# shellcheck shell=bash
# Proves that RoCE crosses the cables and is delivered. Neither half is enough alone: a capture
# sees packets that the firewall then drops, and a transfer does not show which way it went.

# Each host of the first half writes to one of the second, so that every NIC takes part.
command_verify() {
    local words=("$@") json=false junit=''
    while (($#)); do
        case $1 in
            --json) json=true ;;
            --junit=?*) junit=${1#*=} ;;
            --junit) { junit=${2-} && shift && [[ $junit ]]; } || die_usage "--junit needs a file" ;;
            *) die_usage "verify takes no '$1'" ;;
        esac
        shift
    done
    require_testbed verify "${words[@]}"
    [[ -z $junit ]] || : >"$junit" || die "cannot write $junit" "Name a file in a folder that exists."
    require_programs tcpdump ib_write_bw unshare nsenter
    make_scratch

    local i first failed=0 hosts=$((${#NICS[@]} / RAILS))
    local half=$(((hosts + 1) / 2))
    for ((first = 0; first < ${#NICS[@]}; first += hosts)); do # each rail by itself
        for ((i = 0; i < half; i++)); do
            verify_path "${NICS[first + i]}" "${NICS[first + (i + half) % hosts]}"
            # A pipeline wants every path, and a person the first that fails.
            ((!failed)) || $json || [[ $junit ]] || exit 1
        done
    done
    local report=(python3 "$PROJECT/testbed/verify_report.py" "$SCRATCH/paths")
    [[ -z $junit ]] || "${report[@]}" junit >"$junit"
    ! $json || "${report[@]}" json
    return "$failed"
}

# Sets the caller's `failed`, and adds the path's fields to $SCRATCH/paths.
verify_path() {
    local from=$1 to=$2 far=${PORTS[$2]#*:} capture iterations captured=false delivered=false

    # The first byte after UDP's header is the opcode; 6 to 11 are the RDMA writes.
    : >"$SCRATCH/capture"
    tcpdump -i "$far" --direction=in --immediate-mode -npc 1 -s 128 -Z root \
        "src host ${IPV4[${PORTS[$from]}]} and udp dst port 4791 and udp[8] >= 6 and udp[8] <= 11" \
        &>"$SCRATCH/capture" &
    capture=$!
    wait_until 30 has_ended_or "$capture" capture_is_listening || true

    try_transfer "$from" "$to" &>"$SCRATCH/transfer"
    iterations=$(awk '$1 == 4096 { print $2 }' "$SCRATCH/transfer")
    ((${iterations:-0} == 0)) || delivered=true

    if wait_until 1 has_ended "$capture" && wait "$capture"; then
        captured=true
    fi
    stop_jobs

    if $captured && $delivered; then
        echo "ok: ${from%/*} -> ${to%/*}: RoCE v2 seen on $far," \
            "ib_write_bw completed $iterations iterations" >"$SCRATCH/account"
        $json || cat "$SCRATCH/account"
    else
        explain_failure "$from" "$to" "$captured" "$delivered" 2>"$SCRATCH/account"
        cat "$SCRATCH/account" >&2
        failed=1
    fi
    printf '%s\0' "$from" "$to" "$captured" "$delivered" "$(<"$SCRATCH/account")" >>"$SCRATCH/paths"
}

# Soft-RoCE resends for ever, so a run that counts iterations would never end on a dead path.
try_transfer() {
    run_perftest private 30 "$1" "$2" ib_write_bw --duration=1 --size=4096 --tx-depth=8 \
        --cq-mod=1 || true
}

capture_is_listening() {
    [[ $(<"$SCRATCH/capture") == *'listening on'* ]]
}

tracer_is_watching() {
    [[ $(<"$SCRATCH/tracer") == *watching* ]]
}

# Tries the transfer again under `graylink drops`, and prints who dropped its packets.
explain_drops() {
    local program=${GRAYLINK_PROGRAM:-$PROJECT/build/graylink} tracer
    if [[ ! -x $program ]]; then
        echo "not traced, because graylink is not built (scripts/build.sh)"
        return
    fi
    : >"$SCRATCH/tracer"
    "$program" drops --duration 2m 2>"$SCRATCH/tracer" &
    tracer=$!
    wait_until 60 has_ended_or "$tracer" tracer_is_watching || true
    ! tracer_is_watching || try_transfer "$1" "$2" &>/dev/null
    kill "$tracer" 2>/dev/null || true
    wait "$tracer" || cat "$SCRATCH/tracer"
}

# explain_failure FROM TO CAPTURED DELIVERED
explain_failure() {
    local from=$1 to=$2 captured=$3 delivered=$4 far=${PORTS[$2]#*:} report=() output=()
    if $captured; then
        report+=("capture: ok, RoCE v2 reached $far")
    else
        report+=("capture: FAILED, no RoCE v2 reached $far")
        mapfile -t output < <(grep '^tcpdump: ' "$SCRATCH/capture" | grep -v 'verbose output')
        report+=("${output[@]/#/  }")
    fi
    if $delivered; then
        report+=("transfer: ok, ib_write_bw completed")
    else
        report+=("transfer: FAILED, ib_write_bw completed no iteration")
        mapfile -t output < <(grep -Ei "error|fail|unable|couldn't|not " "$SCRATCH/transfer")
        report+=("${output[@]/#/  }")
        explain_drops "$from" "$to" >"$SCRATCH/drops"
        mapfile -t output < <(sed 's/\bgl-\([^ :]*:\)/\1/g' "$SCRATCH/drops") # a switch's namespace
        report+=("drops in the kernel:" "${output[@]/#/  }")
    fi

    if $captured; then
        report+=("Packets arrive but are dropped after the capture, or their ACKs are."
            "Look for a firewall rule (nft list ruleset, iptables-save) or a fault going back.")
    elif $delivered; then
        report+=("Either tcpdump cannot capture, or the traffic bypasses the cable (ip rule).")
    else
        report+=("Packets do not arrive. Look for a fault, a link that is down, or an output rule.")
    fi
    say "verify failed: ${from%/*} -> ${to%/*}" "${report[@]}"
}
