# shellcheck shell=bash
# Fetches a Debian kernel and builds the initramfs that boots it, once, into the user's cache.
# Nothing is installed on the host. Each piece is built aside and renamed into place, so an
# interrupted run leaves nothing that a later one would trust.

declare -A KERNEL_METAPACKAGES=([6.1]=linux-image-amd64 [6.12]=linux-image-6.12-amd64)
CACHE=$(realpath -m -- "${XDG_CACHE_HOME:-$HOME/.cache}/graylink/vm")

# What init needs to reach the host's files. Every other module is loaded from there on demand.
BOOT_MODULES=(virtio_pci virtio_console 9pnet_virtio 9p overlay)

# Sets KERNEL_DIR, which holds vmlinux and lib/modules, and INITRAMFS.
prepare_image() {
    local series=$1 digest lock
    digest=$(cat "$PROJECT"/testbed/vm/{init,image.sh} "$(type -P busybox)" | sha256sum)
    KERNEL_DIR=$CACHE/$series
    # A user's kernel is a new one whenever one of its files is.
    [[ ${KERNEL_METAPACKAGES[$series]-} ]] || KERNEL_DIR=$CACHE/own-$(
        find "$(realpath -- "$series")" -type f -printf '%p %s %T@\n' | sort | sha256sum | head -c 16)
    INITRAMFS=$KERNEL_DIR/initramfs-${digest:0:16}.cpio
    [[ ! -e $INITRAMFS ]] || return 0

    mkdir -p "$CACHE" || die "cannot create $CACHE" "Point XDG_CACHE_HOME at a writable folder."
    local scratch=$KERNEL_DIR.partial
    exec {lock}>"$KERNEL_DIR.lock"
    flock "$lock"
    rm -rf "$scratch"
    if [[ ${KERNEL_METAPACKAGES[$series]-} ]]; then
        [[ -e $KERNEL_DIR ]] || fetch_kernel "$series" "$scratch"
    else
        [[ -e $KERNEL_DIR ]] || copy_kernel "$series" "$scratch/kernel"
    fi
    [[ -e $INITRAMFS ]] || build_initramfs "$scratch"
    rm -rf "$scratch"
    exec {lock}>&-
}

fetch_kernel() {
    local series=$1 scratch=$2
    local metapackage=${KERNEL_METAPACKAGES[$series]} tree=$scratch/kernel
    require_programs apt-get dpkg-deb zstd
    say "fetching Debian's $series kernel into $CACHE (first run only)"
    mkdir -p "$tree" "$scratch/lists/partial"

    # The machine's package lists may be absent, or name a kernel that the mirror has dropped.
    # Fresh lists of our own need no root and leave apt's alone.
    local own_lists=(-o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch")
    if ! (
        cd "$scratch" || exit
        download_kernel "$metapackage" || {
            apt-get "${own_lists[@]}" update
            download_kernel "$metapackage" "${own_lists[@]}"
        } || {
            security_archive >security.list
            own_lists+=(-o "Dir::Etc::SourceList=$scratch/security.list" -o Dir::Etc::SourceParts=-)
            apt-get "${own_lists[@]}" update
            download_kernel "$metapackage" "${own_lists[@]}"
        }
    ) </dev/null &>"$scratch/apt.log"; then
        tail "$scratch/apt.log" >&2
        die "cannot download $metapackage" \
            "apt must reach Debian 12's main and security archives."
    fi

    dpkg-deb --fsys-tarfile "$scratch"/*.deb |
        tar -x -C "$tree" --exclude='*/kernel/sound' --exclude='*/kernel/drivers/gpu' \
            --exclude='*/kernel/drivers/media' --exclude='*/kernel/drivers/net/wireless'
    [[ -d $tree/lib ]] || ln -s usr/lib "$tree/lib"
    unpack_kernel "$tree"/boot/vmlinuz-* >"$tree/vmlinux"
    depmod -b "$tree" "$(ls "$tree/lib/modules")"
    mv "$tree" "$KERNEL_DIR"
}

# copy_kernel PATH TREE
copy_kernel() {
    local own=$1 tree=$2 images
    mkdir -p "$tree"
    if [[ -d $own ]]; then
        cp -a "$own"/{boot,lib} "$tree" || true
    else
        dpkg-deb --extract "$own" "$tree" || true
    fi
    [[ -d $tree/lib ]] || ln -s usr/lib "$tree/lib"
    images=("$tree"/boot/vmlinuz*)
    [[ ${#images[@]} == 1 && -f ${images[0]} && -d $tree/lib/modules ]] ||
        die "$own does not hold one boot/vmlinuz* and its lib/modules" \
            "Give the linux-image package of 'make bindeb-pkg'."
    cp "${images[0]}" "$tree/vmlinux"
    depmod -b "$tree" "$(ls "$tree/lib/modules")"
    # Each try at a patch would otherwise leave a kernel behind.
    find "$CACHE" -maxdepth 1 -name 'own-*' -mmin +1440 -exec rm -rf {} +
    mv "$tree" "$KERNEL_DIR"
}

# Only the security archive has 6.12, and a minimal system does not list it. Mirrors keep it beside
# the main one.
security_archive() {
    apt-get --print-uris update |
        sed -n "s|^'\(.*/debian\)/dists/bookworm/InRelease'.*|deb \1-security bookworm-security main|p"
}

# download_kernel METAPACKAGE [APT_OPTION]...
download_kernel() {
    local package
    package=$(apt-cache "${@:2}" depends "$1" | awk '/Depends: linux-image/ { print $2; exit }')
    [[ $package ]] && apt-get "${@:2}" download "$package"
}

# An emulated guest spends half its boot unpacking itself, and QEMU can start the bare ELF image.
# The offsets are from the x86 boot protocol; the payload's last four bytes are its unpacked size.
unpack_kernel() {
    local image=$1 setup_sectors offset length unpack=xz
    read -r setup_sectors < <(od -An -tu1 -j $((0x1f1)) -N1 "$image")
    read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$image")
    offset=$((offset + (setup_sectors + 1) * 512))
    [[ $(od -An -tx4 -j "$offset" -N4 "$image") != *fd2fb528 ]] || unpack=zstd
    dd if="$image" iflag=skip_bytes,count_bytes skip="$offset" count=$((length - 4)) bs=1M \
        status=none | "$unpack" --decompress --stdout
}

build_initramfs() {
    local scratch=$1 busybox module
    local tree=$scratch/initramfs
    busybox=$(type -P busybox)
    ! ldd "$busybox" &>/dev/null ||
        die "$busybox is not statically linked" "Run scripts/build.sh to install busybox-static."

    mkdir -p "$tree"/{bin,modules}
    install "$busybox" "$tree/bin/busybox"
    install "$PROJECT/testbed/vm/init" "$tree/init"

    # Numbered in dependency order, and unpacked here, where it is fast.
    local order=100
    while read -r module; do
        zstd --decompress --stdout --force "$module" >"$tree/modules/$order.ko"
        order=$((order + 1))
    done < <(
        modprobe --config /dev/null --dirname "$KERNEL_DIR" --show-depends \
            --set-version "$(ls "$KERNEL_DIR/lib/modules")" --all "${BOOT_MODULES[@]}" |
            sed -n 's/^insmod \(.*\) $/\1/p' | awk '!seen[$0]++'
    )

    (cd "$tree" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$tree.cpio"
    mv "$tree.cpio" "$INITRAMFS"
}
