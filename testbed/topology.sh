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
    json_array hosts describe_host "${NICS[@]}" && echo ,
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

describe_host() {
    local nic=$1 port=${PORTS[$1]}
    printf '{"name": "%s", "nics": [{"name": "%s", "ip": "%s", "ipv6": "%s"}]}' \
        "${nic%/*}" "$nic" "${IPV4[$port]}" "${IPV6[$port]}"
}

describe_switch() {
    local port addresses=
    for port in ${PORTS[$1]}; do
        addresses+="${addresses:+, }\"${IPV4[$port]}\", \"${IPV6[$port]}\""
    done
    printf '{"name": "%s", "addresses": [%s]}' "$1" "$addresses"
}

describe_cable() {
    local a=$1 b=${PEER[$1]}
    printf '{"a": "%s", "a_port": "%s", "b": "%s", "b_port": "%s"}' \
        "${a%:*}" "${a#*:}" "${b%:*}" "${b#*:}"
}
