# shellcheck shell=bash
# Prints the layout in graylink's native topology format.

# topology [pair|fabric] [OPTION]...
command_topology() {
    if (($#)); then
        parse_shape "$@"
    elif testbed_is_up; then
        load_running_shape
    else
        parse_shape fabric
    fi

    echo '{'
    json_array hosts describe_host "${NICS[@]:0:${#NICS[@]} / RAILS}" && echo ,
    json_array switches describe_switch "${SWITCHES[@]}" && echo ,
    json_array links describe_cable "${CABLES[@]}" && echo
    echo '}'
}

# json_array KEY DESCRIBE ITEM...
json_array() {
    local key=$1 describe=$2 item separator=
    printf '  "%s": [' "$key"
    for item in "${@:3}"; do
        printf '%s\n    ' "$separator"
        "$describe" "$item"
        separator=,
    done
    printf '%s]' "${separator:+$'\n  '}"
}

# describe_host FIRST_NIC
describe_host() {
    local host=${1%/*} rail port separator=
    printf '{"name": "%s", "nics": [' "$host"
    for ((rail = 0; rail < RAILS; rail++)); do
        port=${PORTS[$host/nic$rail]}
        printf '%s{"name": "%s", "ip": "%s", "ipv6": "%s"}' \
            "$separator" "$host/nic$rail" "${IPV4[$port]}" "${IPV6[$port]}"
        separator=', '
    done
    printf ']}'
}

describe_switch() {
    local port addresses=${LOOPBACK[$1]-}
    for port in ${PORTS[$1]}; do
        $UNNUMBERED || addresses+="${addresses:+ }${IPV4[$port]} ${IPV6[$port]}"
    done
    printf '{"name": "%s", "addresses": ["%s"]}' "$1" "${addresses// /\", \"}"
}

# Only its address tells a port from the others of its bundle.
describe_cable() {
    local a=$1 b=${PEER[$1]}
    printf '{"a": "%s", "a_port": "%s", "b": "%s", "b_port": "%s"' \
        "${a%:*}" "${a#*:}" "${b%:*}" "${b#*:}"
    if ((PARALLEL > 1)) && ! $UNNUMBERED && ! is_nic "${a%:*}"; then
        printf ', "a_ip": "%s", "b_ip": "%s"' "${IPV4[$a]}" "${IPV4[$b]}"
    fi
    printf '}'
}
