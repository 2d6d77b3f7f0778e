#!/bin/sh
# For Prolog= in slurm.conf. It drains this node only when the hub is sure that the node's own NIC
# or cable is at fault. If the hub does not answer, the job starts.
/usr/bin/graylink status --prolog --hub http://hub.example.com:9477 \
  --token-file /etc/graylink/read-token
[ $? -ne 1 ]
