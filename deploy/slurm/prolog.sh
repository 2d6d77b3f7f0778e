#!/bin/sh
# For Prolog= in slurm.conf. It drains this node only when the hub is sure that the node's own NIC
# or cable is at fault. It asks the hub that the node's agent reports to, with the agent's token.
# If the hub does not answer, the job starts, and the reason goes to the system's log.
problem=$(/usr/bin/graylink status --prolog --agent.config /etc/graylink/agent.yaml 2>&1)
status=$?
[ -z "$problem" ] || logger --stderr --tag graylink-prolog -- "$problem"
[ $status -ne 1 ]
