#!/bin/bash
# Usage: wan_filer.sh STATE
# Serves STATE/filer by the kernel's NFS server until it is told to stop. It runs in network and
# mount namespaces of its own, so it touches neither the machine's exports nor its rpcbind.
set -euo pipefail
state=$1

stop() {
    [[ ! -e /proc/fs/nfsd/threads ]] || echo 0 >/proc/fs/nfsd/threads
    kill "${daemons[@]}" 2>/dev/null || true
    wait
}
daemons=()
trap stop EXIT
trap exit TERM

# The state lies under /run, which rpcbind needs to itself.
mount -t tmpfs tmpfs /var/lib/nfs
mkdir -p /var/lib/nfs/run/rpcbind "/var/lib/nfs$state"
mount --bind "$state" "/var/lib/nfs$state"
mount --rbind /var/lib/nfs/run /run
mount -t nfsd nfsd /proc/fs/nfsd

rpcbind -f &
daemons+=($!)
chmod 1777 "$state/filer"
touch /var/lib/nfs/{etab,rmtab}
exportfs -i -o rw,async,fsid=0,insecure,no_root_squash,no_subtree_check "10.1.0.0/16:$state/filer"
until [[ -S /run/rpcbind.sock ]]; do sleep 0.1; done
rpc.mountd --foreground --port 20048 &
daemons+=($!)
rpc.nfsd --grace-time 10 --lease-time 90 4
echo Y >/proc/fs/nfsd/v4_end_grace || true # it is refused once the grace is over
until grep -q ':4E50 .* 0A ' /proc/net/tcp; do sleep 0.1; done # mountd listens
touch "$state/daemons/filer.ready"
wait
