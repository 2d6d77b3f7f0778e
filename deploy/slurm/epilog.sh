#!/bin/sh
# For EpilogSlurmctld= in slurm.conf. When a job has failed, it adds to the job's output why: what
# the output itself shows, and what the hub saw on the job's paths. It never fails.
#
# The hub is $GRAYLINK_HUB in /etc/default/graylink, which may also set GRAYLINK_TOKEN.
[ "${SLURM_JOB_EXIT_CODE:-0}" != 0 ] || [ "${SLURM_JOB_DERIVED_EC:-0}" != 0 ] || exit 0
settings=${GRAYLINK_DEFAULTS:-/etc/default/graylink}
set -a
# shellcheck source=/dev/null
[ ! -r "$settings" ] || . "$settings"
set +a
PATH=${PATH:-/usr/bin:/bin}:/usr/sbin:/sbin
output=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/^ *StdOut=//p' | tail -n 1)

# The user chose that path, so only the user's own rights may open it, and never with the token.
as_user() {
    if [ "$(id -u)" = "$SLURM_JOB_UID" ]; then
        timeout 60 env -i "$@"
    else
        timeout 60 setpriv --reuid "$SLURM_JOB_UID" --regid "$SLURM_JOB_GID" --init-groups env -i "$@"
    fi
}
as_user test -f "$output" || exit 0
answer=$(as_user cat -- "$output" |
    timeout 60 "${GRAYLINK_PROGRAM:-graylink}" diagnose --job "$SLURM_JOB_ID" - 2>&1)
printf '\n--- graylink ---\n%s\n' "$answer" | as_user tee -a -- "$output" >/dev/null
exit 0
