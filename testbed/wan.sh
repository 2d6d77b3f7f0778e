# shellcheck shell=bash
# `up wan`: two sites, a rate-limited circuit, an NFS filer, a transfer service and snmpd.
#
#   gl-chicago --- gl-chi-edge === gl-nyc-edge --- gl-nyc
#   10.1.0.2, .3   snmpd                           10.2.0.2 (filer), .3 (transfers)
#
# In each namespace, the interface toward gl-NAME is to-NAME.

WAN_NODES=(chicago chi-edge nyc-edge nyc)
WAN_RATE=16mbit
WAN_MANAGEMENT=gl-mgmt # 10.99.0.1 on this machine, to reach snmpd at 10.99.0.2

inside() { nsenter --net="/run/netns/gl-$1" "${@:2}"; }

up_wan() {
    (($# == 0)) || die_usage "the wan has no option $1"
    ((EUID == 0)) || die "up needs root"
    modprobe --quiet --all nfsd nfsv3 nfsv4 sch_tbf ||
        die "this kernel lacks NFS or tbf. Run the testbed in a virtual machine:" \
            "scripts/vm.sh bash -c 'scripts/testbed.sh up wan && python3 -m testbed.wan_case'"
    require_programs ip tc nsenter unshare flock snmpd snmpset rpcbind rpc.nfsd mount.nfs
    lock_state
    if [[ -d $STATE ]]; then
        say "replacing the previous testbed"
        refuse_if_in_use
        undo_journal
    fi
    local path
    for path in "${WAN_NODES[@]/#//run/netns/gl-}" "/sys/class/net/$WAN_MANAGEMENT"; do
        [[ ! -e $path ]] || die "the testbed would collide with $path" "Remove it."
    done
    [[ -z $(ip route show root 10.99.0.0/24) ]] || die "the testbed would collide with 10.99.0.0/24"

    on_exit roll_back
    umask 022
    mkdir "$STATE" "$STATE"/{filer,nfs3,nfs4,daemons}
    create_sites
    describe_sites
    start_daemon filer nyc unshare --mount "$PROJECT/testbed/wan_filer.sh" "$STATE"
    start_daemon transfers nyc /usr/bin/python3 -IS "$PROJECT/testbed/wan_transfer.py" \
        serve 10.2.0.3 "$STATE/transfers.log"
    start_daemon snmpd chi-edge env MIBS= SNMP_PERSISTENT_DIR="$STATE/daemons" \
        snmpd -f -Le -C -c "$STATE/daemons/switch.conf" udp:10.99.0.2:161
    await filer test -e "$STATE/daemons/filer.ready"
    mount_filer
    await transfers test -e "$STATE/transfers.log"
    # It would otherwise refresh its counters only every three seconds.
    await snmpd env MIBS= SNMP_PERSISTENT_DIR="$STATE/daemons" snmpset -v2c -c testbed 10.99.0.2 \
        .1.3.6.1.4.1.8072.1.5.3.1.2.1.3.6.1.2.1.2.2 i 1
    echo wan >"$STATE/shape"
    trap - EXIT
    say "up: wan (see $STATE/sites.yaml)"
}

create_sites() {
    will_undo delete_namespaces "${WAN_NODES[@]/#/gl-}"
    will_undo delete_interfaces "$WAN_MANAGEMENT"
    local i near far
    {
        printf 'netns add gl-%s\n' "${WAN_NODES[@]}"
        # One segment a frame, so that the counters see every header, as a switch's do.
        for i in 0 1 2; do
            near=${WAN_NODES[i]} far=${WAN_NODES[i + 1]}
            echo "link add to-$far netns gl-$near gso_max_segs 1 type veth" \
                "peer to-$near netns gl-$far gso_max_segs 1"
        done
        echo "link add $WAN_MANAGEMENT up type veth peer mgmt netns gl-chi-edge"
        echo "address add 10.99.0.1/24 dev $WAN_MANAGEMENT"
    } | ip -batch -
    create_site 1 chicago chi-edge nyc-edge
    create_site 2 nyc nyc-edge chi-edge
    printf '%s\n' 'link set mgmt up' 'address add 10.99.0.2/24 dev mgmt' | inside chi-edge ip -batch -
}

# create_site NUMBER SITE EDGE FAR_EDGE
create_site() {
    local n=$1 site=$2 edge=$3 far=$4 six=$ULA_PREFIX:$1
    inside "$edge" sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 \
        "net.ipv6.conf.to-"{"$site","$far"}.accept_dad=0
    inside "$edge" ip -batch - <<END
link set lo up
link set to-$site up
link set to-$far up
address add 10.$n.0.1/16 dev to-$site
address add $six::1/48 dev to-$site nodad
address add 10.0.0.$n/30 dev to-$far
address add $ULA_PREFIX::$n/64 dev to-$far nodad
route add default via 10.0.0.$((3 - n))
route add ::/0 via $ULA_PREFIX::$((3 - n))
END
    inside "$edge" tc qdisc add dev "to-$far" root tbf rate "$WAN_RATE" burst 64kb latency 100ms
    inside "$site" ip -batch - <<END
link set lo up
link set to-$edge up
address add 10.$n.0.2/16 dev to-$edge
address add 10.$n.0.3/16 dev to-$edge
address add $six::2/48 dev to-$edge nodad
route add default via 10.$n.0.1
route add ::/0 via $six::1
END
}

describe_sites() {
    echo 'rwcommunity testbed 10.99.0.1' >"$STATE/daemons/switch.conf"
    install --mode=600 /dev/stdin "$STATE/switches.yaml" <<END
switches: [{name: chi-edge, address: 10.99.0.2, community: testbed, timeout_s: 10}]
END
    cat >"$STATE/sites.yaml" <<END
sites:
  chicago: [10.1.0.0/16, "$ULA_PREFIX:1::/48"]
  nyc: [10.2.0.0/16, "$ULA_PREFIX:2::/48"]
switches: $STATE/switches.yaml
circuits:
  chi-nyc: {between: [chicago, nyc], capacity: $WAN_RATE, ports: ["chi-edge:to-nyc-edge"]}
services:
  xfer:
    ports: [2811]
    log: $STATE/transfers.log
    columns: {user: owner, workflow: task, file: path, from: source, to: destination}
slot: 1s
END
}

# start_daemon NAME NODE COMMAND...
start_daemon() {
    will_undo stop_daemon "$1"
    setsid nsenter --net="/run/netns/gl-$2" "${@:3}" </dev/null &>"$STATE/daemons/$1.log" 9>&- &
    echo $! >"$STATE/daemons/$1.pid"
}

# Its number may have passed to another process, which would not be in one of our namespaces.
stop_daemon() {
    local pid node deadline=$((SECONDS + 60))
    read -r pid 2>/dev/null <"$STATE/daemons/$1.pid" || return 0
    for node in "${WAN_NODES[@]}"; do
        [[ ! /proc/$pid/ns/net -ef /run/netns/gl-$node ]] || kill "$pid"
        while [[ /proc/$pid/ns/net -ef /run/netns/gl-$node ]]; do
            ((SECONDS < deadline)) || return 1
            sleep 0.1
        done
    done
}

# await DAEMON COMMAND...
await() {
    local deadline=$((SECONDS + 120))
    until "${@:2}" &>/dev/null; do
        if ((SECONDS > deadline)) || ! kill -0 "$(<"$STATE/daemons/$1.pid")" 2>/dev/null; then
            die "$1 did not start:" "$(tail "$STATE/daemons/$1.log")"
        fi
        sleep 0.2
    done
}

mount_filer() {
    will_undo unmount_filer
    inside chicago mount.nfs "10.2.0.2:$STATE/filer" "$STATE/nfs3" \
        -o vers=3,nolock,port=2049,mountport=20048,mountproto=tcp,soft
    inside chicago mount.nfs 10.2.0.2:/ "$STATE/nfs4" -o vers=4.2,soft
}

unmount_filer() {
    local folder
    for folder in "$STATE"/nfs[34]; do
        ! grep -qF " $folder " /proc/self/mountinfo || umount --internal-only "$folder" || return
    done
}
