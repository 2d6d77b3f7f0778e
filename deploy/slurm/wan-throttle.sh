#!/bin/bash
# A budget's command for Slurm. It holds the pending jobs of the workflow that fills a circuit, so
# the load falls as its running jobs end, and later releases those jobs and no others.
#
#   budget: {act: true, command: [/etc/graylink/wan-throttle.sh]}
#
# The hub's user must be a Slurm operator.
set -euo pipefail
umask 077

user=${GRAYLINK_WAN_USER:?} workflow=${GRAYLINK_WAN_WORKFLOW:?}
# Users choose their jobs' names, so the name is no part of the path.
held=${STATE_DIRECTORY:-/var/lib/graylink}/held-$(sha256sum <<<"$user $workflow" | cut -c-32)

case ${GRAYLINK_WAN_ACTION:?} in
    throttle)
        if [[ $workflow == *,* ]]; then
            echo "squeue would take $workflow for a list of names" >&2
            exit 1
        fi
        squeue --noheader --array --states=PENDING --format='%i %r' --user="$user" \
            --name="$workflow" | awk '$2 !~ /^JobHeld/ { print $1 }' >>"$held"
        xargs --no-run-if-empty --max-args=1000 <"$held" | tr ' ' , |
            xargs --no-run-if-empty --max-args=1 scontrol hold
        ;;
    release)
        [[ -e $held ]] || exit 0
        # Some may have been cancelled. That is no failure so long as Slurm answers.
        xargs --no-run-if-empty --max-args=1000 <"$held" | tr ' ' , |
            xargs --no-run-if-empty --max-args=1 scontrol release || scontrol ping >/dev/null
        rm "$held"
        ;;
esac
