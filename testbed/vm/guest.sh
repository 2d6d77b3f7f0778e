# shellcheck shell=bash disable=SC2154 # job.sh sets the variables
# Process 1 once the guest has its root: runs the job, reports back and powers off.
set -eu
export PATH=/usr/sbin:/usr/bin

JOB=/run/job
# shellcheck source=/dev/null
source "$JOB/job.sh"
cd "$project"
ulimit -l unlimited -n 65536 # RDMA pins the memory that it registers

# If one fails the machine stops, and the host shows the console.
while read -r module; do
    [[ $module ]] || continue
    modinfo --field depends "$module" | tr , '\n' | xargs --no-run-if-empty modprobe --all
    insmod "$module"
done <<<"$modules"

: >"$JOB/started"

# The command gets pipes, which unlike files and ports can be reopened as /dev/stdout and so on.
exec 3< <(exec cat /dev/vport*)
exec 4> >(exec cat >>"$JOB/stdout")
relays=($!)
if $merge_output; then
    exec 5>&4
else
    exec 5> >(exec cat >>"$JOB/stderr" 4>&-)
    relays+=($!)
fi

status=0
setsid env -i "$@" <&3 >&4 2>&5 3<&- 4>&- 5>&- || status=$?

# What the command left running holds the pipes open. killall5 spares this session: the relays.
killall5 -9 || true
exec 4>&- 5>&-
wait "${relays[@]}"
sync
echo "$status" >"$JOB/status"
exec busybox poweroff -nf
