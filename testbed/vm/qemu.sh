# shellcheck shell=bash
# QEMU's command line, and the choice between KVM and emulation.

# The TSC flags stop a guest on a busy host from falling back to a slow, coarse clock source.
KERNEL_ARGS='console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable no_timer_check'
# A CPU that is stuck for two minutes ends the run, with its stack on the console.
KERNEL_ARGS+=' softlockup_panic=1 watchdog_thresh=60'
# The rest skips work that a throwaway machine does not need.
KERNEL_ARGS+=' cryptomgr.notests noreplace-smp init_on_alloc=0'

# exec_qemu ACCELERATOR TIME_LIMIT CONSOLE_FILE EXTRA_KERNEL_ARGS [QEMU_OPTION]...
# Replaces the calling subshell. QEMU ends with this script, even if the script is killed.
exec_qemu() {
    local accelerator=$1 time_limit=$2 console=$3 kernel_args=$4
    if [[ $accelerator == tcg ]]; then
        accelerator+=,thread=multi
        # Code that loads at the same address is translated once, which halves a process's cost.
        kernel_args="norandmaps $kernel_args"
    fi
    exec setpriv --pdeathsig TERM timeout --foreground --kill-after 5 "$time_limit" \
        qemu-system-x86_64 -nodefaults -no-user-config -display none -no-reboot \
        -accel "$accelerator" -cpu max -smp 2 -m 4G \
        -kernel "$KERNEL_DIR/vmlinux" -initrd "$INITRAMFS" -append "$KERNEL_ARGS $kernel_args" \
        -chardev "file,id=console,path=${console//,/,,}" -serial chardev:console "${@:5}"
}

choose_accelerator() {
    if [[ ${GRAYLINK_VM_ACCEL-} ]]; then
        echo "$GRAYLINK_VM_ACCEL"
    elif [[ -r /dev/kvm && -w /dev/kvm ]] && kvm_boots; then
        echo kvm
    else
        echo tcg
    fi
}

# A nested or sandboxed host can offer a /dev/kvm on which no guest runs, so boot one and see.
# The trial's console is kept as the answer until the host restarts.
kvm_boots() {
    local trial
    trial=$CACHE/kvm-trial-$(</proc/sys/kernel/random/boot_id).log
    if [[ ! -e $trial ]]; then
        : >"$trial.$$"
        (exec_qemu kvm 5s "$trial.$$" 'rdinit=/bin/busybox -- echo guest-is-alive') \
            </dev/null &>/dev/null || true
        mv "$trial.$$" "$trial"
    fi
    grep -q '^guest-is-alive' "$trial"
}
