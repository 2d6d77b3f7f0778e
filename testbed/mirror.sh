# shellcheck shell=bash
# A mirror port: both directions of every host's cable are copied into m0, to be read on m1.

MIRROR_INTERFACES=(m0 m1)

create_mirror() {
    local interface port direction
    will_undo delete_interfaces "${MIRROR_INTERFACES[@]}"
    ip link add m0 type veth peer name m1
    for interface in "${MIRROR_INTERFACES[@]}"; do
        echo 1 >"/proc/sys/net/ipv6/conf/$interface/disable_ipv6" # no chatter of their own
    done
    printf 'link set %s up\n' "${MIRROR_INTERFACES[@]}" | ip -batch -

    for port in "${CABLES[@]}"; do
        is_nic "${port%:*}" || continue
        echo "qdisc add dev ${port#*:} clsact"
        for direction in ingress egress; do
            echo "filter add dev ${port#*:} $direction matchall action mirred egress mirror dev m0"
        done
    done | tc -batch -
}
