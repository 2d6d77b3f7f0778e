# shellcheck shell=bash
# Sends each host's traffic down its cable.
#
# A Soft-RoCE device cannot leave the initial namespace, so every host's address is local to
# the same stack, which would deliver between them over loopback. Each host therefore gets a
# rule and a table of its own, ahead of the `local` rule. That rule moves back just far enough
# to let them in, and stays ahead of every other rule that it preceded.

HOST_PREFERENCE=1
LOCAL_PREFERENCE=2
FIRST_TABLE=47901

# route_hosts -4|-6
route_hosts() {
    local family=$1 i port own route table changes=() tables=()
    local -n addresses=IPV${family#-}
    for i in "${!NICS[@]}"; do
        port=${PORTS[${NICS[i]}]}
        own=${addresses[$port]}
        route="default via ${addresses[${PEER[$port]}]}"
        ! is_nic "${PEER[$port]%:*}" || route=${addresses[${PEER[$port]}]}
        table=$((FIRST_TABLE + i))
        # The throw hands a host's traffic to itself on to the `local` rule.
        changes+=("route add throw $own table $table"
            "route add $route dev ${port#*:} table $table"
            "rule add preference $HOST_PREFERENCE from $own iif lo lookup $table")
        tables+=("$table")
    done
    will_undo unroute_hosts "$family" "${tables[@]}"
    printf '%s\n' "${changes[@]}" | ip "$family" -batch -
    move_local_rule "$family"
}

# unroute_hosts -4|-6 TABLE...
unroute_hosts() {
    local family=$1 rules table
    rules=$(ip "$family" rule show) || return
    for table in "${@:2}"; do
        [[ $rules != *"iif lo lookup $table"* ]] ||
            echo "rule delete preference $HOST_PREFERENCE lookup $table"
        # Flushing a table that was never made is an error, so make sure of it first.
        echo "route replace throw default table $table"
        echo "route flush table $table"
    done | ip "$family" -batch -
}

# Both directions add before they delete: without a `local` rule the machine is unreachable.
move_local_rule() {
    local family=$1 first protocol=unspec
    first=$(ip -details "$family" rule show preference 0)
    [[ $first ]] || return 0 # already moved by someone else
    [[ ! $first =~ proto\ ([^ ]+) ]] || protocol=${BASH_REMATCH[1]}
    will_undo restore_local_rule "$family" "$protocol"
    printf '%s\n' "rule add preference $LOCAL_PREFERENCE lookup local" \
        'rule delete preference 0 lookup local' | ip "$family" -batch -
}

# restore_local_rule -4|-6 PROTOCOL
restore_local_rule() {
    local family=$1 protocol=$2 rules
    rules=$'\n'$(ip "$family" rule show) || return
    {
        [[ $rules == *$'\n0:\tfrom all lookup local'* ]] ||
            echo "rule add preference 0 lookup local protocol $protocol"
        [[ $rules != *$'\n'$LOCAL_PREFERENCE$':\tfrom all lookup local'* ]] ||
            echo "rule delete preference $LOCAL_PREFERENCE lookup local"
    } | ip "$family" -batch -
}
