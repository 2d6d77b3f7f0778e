# shellcheck shell=bash
# Hands a command to the guest and brings its results back, through a shared folder:
#
#   job.sh            paths, environment and command, for init and guest.sh to source
#   stdout, stderr    appended to by the guest, followed from here
#   started           made by the guest just before it runs the command
#   status            the command's exit status; absent if the guest never got that far
#   console, qemu     what the kernel and QEMU printed, shown only when something goes wrong

# run_job TIME_LIMIT CMD...
run_job() {
    local time_limit=$1 build accelerator
    shift
    build=$(realpath -m -- "$PROJECT/build")
    mkdir -p "$build" || die "cannot create $build"
    accelerator=$(choose_accelerator)

    make_scratch
    describe_job "$build" "$@" >"$SCRATCH/job.sh"
    touch "$SCRATCH"/{stdout,stderr,console}

    # The guest has no terminal, and must not take keystrokes from ours.
    [[ -e /dev/fd/0 && ! -t 0 ]] || exec </dev/null
    # Emulated CPUs now and then trip over the kernel as it patches its own code.
    local attempt qemu_status
    for attempt in 1 2 3; do
        boot "$accelerator" "$time_limit" "$build"
        if [[ -e $SCRATCH/started ]] || ! grep -q 'int3: ' "$SCRATCH/console"; then break; fi
        ((attempt == 3)) || : >"$SCRATCH/console"
    done

    [[ ! -s $SCRATCH/status ]] || exit "$(<"$SCRATCH/status")"
    [[ ! -e $SCRATCH/unread ]] || exit 141 # as if by SIGPIPE
    if ((qemu_status == 124)); then
        FAILURE_STATUS=124 die_with_console "timed out after $time_limit (see --timeout)"
    fi
    die_with_console "the virtual machine stopped before the command finished"
}

# boot ACCELERATOR TIME_LIMIT BUILD_DIR
# Runs the guest to its end, and sets qemu_status.
boot() {
    local accelerator=$1 time_limit=$2 build=$3
    local share=local,security_model=none,multidevs=remap
    exec_qemu "$accelerator" "$time_limit" "$SCRATCH/console" '' \
        -virtfs "$share,mount_tag=host,path=/,readonly=on" \
        -virtfs "$share,mount_tag=build,path=${build//,/,,}" \
        -virtfs "$share,mount_tag=job,path=${SCRATCH//,/,,}" \
        -chardev stdio,id=stdin,signal=off -device virtio-serial \
        -device virtserialport,chardev=stdin <&0 &>"$SCRATCH/qemu" &
    local qemu=$!
    qemu_status=0

    follow "$SCRATCH/stdout" "$qemu" &
    follow "$SCRATCH/stderr" "$qemu" >&2 &
    wait "$qemu" || qemu_status=$?
    wait
}

# describe_job BUILD_DIR CMD...
describe_job() {
    local build=$1 name merge_output=false
    shift
    # Two streams with one destination travel as one, which keeps their lines in order.
    [[ ! /dev/fd/1 -ef /dev/fd/2 ]] || merge_output=true
    local environment=("PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:$PATH"
        HOME=/root USER=root LANG=C.UTF-8)
    for name in $(compgen -e); do
        case $name in
            TERM | NO_COLOR | GRAYLINK_* | ?SAN_OPTIONS | UBSAN_OPTIONS)
                environment+=("$name=${!name}") ;;
        esac
    done
    local paths
    paths=$(printf '%s\n' "${MODULES[@]}")
    cat <<END
project=${PROJECT@Q}
build=${build@Q}
kernel_dir=${KERNEL_DIR@Q}
merge_output=$merge_output
modules=${paths@Q}
set -- ${environment[*]@Q} GRAYLINK_IN_VM=1 ${*@Q}
END
}

# Copies FILE to standard output until QEMU ends. If our reader leaves first, so does QEMU.
follow() {
    local file=$1 qemu=$2
    setpriv --pdeathsig TERM tail --follow --bytes=+1 --sleep-interval=0.05 --pid="$qemu" "$file" ||
        { touch "$SCRATCH/unread" && kill "$qemu"; } 2>/dev/null
}

die_with_console() {
    local lines
    # Guessed stack frames and register dumps would crowd out the cause of a panic.
    mapfile -t lines < <(cat "$SCRATCH/console" "$SCRATCH/qemu" | tr -d '\r' |
        grep -Ev '\] +(\? |R[0-9A-Z]{2}: [0-9a-f]{16}|Code: )' | tail -n 40)
    die "$1" "The console ends with:" "${lines[@]:-(nothing)}"
}
