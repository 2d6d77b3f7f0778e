#!/bin/bash
# A Soft-RoCE network on one machine, with faults on demand. See docs/testbed.md.
set -euo pipefail
shopt -s inherit_errexit

PROJECT=$(realpath -- "$0")
PROJECT=${PROJECT%/scripts/*}

# shellcheck source-path=SCRIPTDIR/..
{
    source "$PROJECT/testbed/common.sh"
    source "$PROJECT/testbed/layout.sh"
    source "$PROJECT/testbed/state.sh"
    source "$PROJECT/testbed/network.sh"
    source "$PROJECT/testbed/routing.sh"
    source "$PROJECT/testbed/firewall.sh"
    source "$PROJECT/testbed/mirror.sh"
    source "$PROJECT/testbed/preflight.sh"
    source "$PROJECT/testbed/lifecycle.sh"
    source "$PROJECT/testbed/topology.sh"
    source "$PROJECT/testbed/fault.sh"
    source "$PROJECT/testbed/traffic.sh"
    source "$PROJECT/testbed/verify.sh"
    source "$PROJECT/testbed/wan.sh"
}

usage() {
    cat <<END
Usage: $0 COMMAND [ARG]...

  up [pair] [--mirror]       two hosts and one cable
  up fabric [--mirror]       a leaf-spine fabric of at most $MAX_HOSTS hosts
      [--leaves N]           2 to 16 (default 3)
      [--spines N]           1 to 8 (default 2)
      [--hosts-per-leaf N]   1 to 16 (default 2)
      [--rails N]            1 to 4 such fabrics, apart, with a NIC of each host on each
      [--parallel N]         1 to 4 cables from each leaf to each spine
      [--unnumbered]         switches have only a loopback address
      [--limit-replies]      switches answer a host's traces once a second
      [--mtu N]              of every port (default 1500)
  up wan                     two sites, a slow circuit, an NFS filer and a transfer service
  verify [--json] [--junit FILE]
                             prove that RoCE crosses the cables and is delivered
  traffic bw|lat [--from HOST] [--to HOST] [PERFTEST_FLAG]...
                             run ib_write_bw or ib_send_lat
  traffic allreduce|kv [--duration 10s] [--qps N] [--kib N] [--channels N] [--seed N]
      [--straggler HOST [--sleep 20ms]]
                             run a ring all-reduce, or KV-cache transfers, on every host
  fault FROM TO delay 2ms | loss 1% | rate 8mbit | clear
                             impair one direction of one cable
  fault FROM TO large ...    the same, for frames of over $LARGE_FRAME_BYTES bytes only
  fault FROM TO mtu 1280     change the MTU of FROM's port; TO:2 is a bundle's second cable
  topology [pair|fabric ...] print the topology as JSON
  down                       put the machine back as it was

--mirror copies the traffic of every host's cable to the interface m1.

Example:
  $0 up fabric
  $0 fault leaf1 spine2 delay 2ms
  $0 traffic lat --from gpu1 --to gpu3
END
}

# The lines of the usage that are about one command.
usage_of() {
    echo "Usage: $0 $1 ..."
    usage | awk -v command="$1" '/^  [a-z]/ || !/^  / { is_own = $1 == command && /^  / } is_own'
}

case ${1-} in
    -h | --help | help) usage ;;
    up | down | verify | traffic | fault | topology)
        if [[ " $* " =~ \ (-h|--help)\  ]]; then usage_of "$1"; else "command_$1" "${@:2}"; fi ;;
    '') die_usage "no command given" ;;
    *) die_usage "no command '$1'" ;;
esac
