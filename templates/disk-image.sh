# shellcheck shell=sh
# shellcheck disable=SC3043 # Every shell that an installer ships has `local`.
# shellcheck disable=SC2153,SC2154 # runtime.sh and the order set the upper-case names.
#
# The disk-image installer. It runs under `set -e` in muster's ramdisk, and uses that ramdisk's
# curl, coreutils and util-linux where busybox would not do.

# --- Writing the image

# Sends the image to standard output, going on at the exact byte after each interruption.
download_image() {
    local offset=0 answer status code redirects received last_progress agent=curl
    last_progress=$(uptime_seconds)
    while :; do
        status=0
        # With --continue-at, unlike --range, curl refuses a server that starts over.
        answer=$(curl -gsSfL --noproxy '*' --connect-timeout 10 --speed-limit 1 --speed-time 60 \
            -A "$agent" --continue-at "$offset" -o /dev/fd/3 \
            -w '%{http_code} %{num_redirects} %{size_download}' "$IMAGE_URL") || status=$?
        code=${answer%% *} redirects=${answer#* } received=${answer##* }
        redirects=${redirects% *}
        # After a mirror has failed, muster sends the rest itself, as it does to any client without a name.
        if [ "$status" != 0 ] && [ "$status" != 23 ] && [ "${redirects:-0}" != 0 ] && [ -n "$agent" ]; then
            agent='' status=0
            [ "$code" = 200 ] || [ "$code" = 206 ] || continue
        fi
        case $status:$code in
        23:* | *:) return 1 ;; # The reader is gone, and has its own story to tell.
        33:*) stream_failed download "the server cannot resume the image at byte $offset" ;;
        *:4??) stream_failed download "the server answered $code for the image at byte $offset" ;;
        [13]:*) stream_failed download "the image's URL is not one that curl can fetch" ;;
        *:20[06]) [ "$received" = 0 ] || offset=$((offset + received)) last_progress=$(uptime_seconds) ;;
        esac
        [ "$offset" -lt "$IMAGE_BYTES" ] || return 0
        [ $(($(uptime_seconds) - last_progress)) -lt 1800 ] ||
            stream_failed download "the download has stood at byte $offset of $IMAGE_BYTES for 30 minutes"
        sleep 2
    done 3>&1
}

decompress_image() {
    case $IMAGE_COMPRESSION in
    raw) cat ;;
    gz) gzip -dc ;;
    xz) xz -dc -T0 ;;
    zst) zstd -dcq --long=31 ;;
    *) false ;;
    esac || stream_failed decompress "the image is not valid $IMAGE_COMPRESSION data"
}

# head_holds OFFSET HEX
head_holds() {
    [ "$(od -An -v -tx1 -j "$1" -N $((${#2} / 2)) "$WORK/head" | tr -d ' \n')" = "$2" ]
}

check_image_head() {
    local image_sector=512 gpt_magic=4546492050415254
    ! head_holds 0 514649fb ||
        stream_failed write "the image is a qcow2 file; convert it with qemu-img convert -O raw"
    head_holds 510 55aa || stream_failed write "the image does not begin with a partition table"
    ! head_holds 4096 $gpt_magic || image_sector=4096
    [ "$image_sector" = "$SECTOR_BYTES" ] ||
        stream_failed write "the image is made for sectors of $image_sector bytes, but the disk's have $SECTOR_BYTES"
}

# Both GPT copies, and the labels that RAID and ZFS keep at the end, lie within these.
clear_disk_ends() {
    local tail_bytes=$((DISK_BYTES < 4 * MIB ? DISK_BYTES : 4 * MIB))
    dd if=/dev/zero of="$DISK" bs=1M count=1 conv=notrunc,fsync status=none &&
        dd if=/dev/zero of="$DISK" bs=$tail_bytes count=1 seek=$((DISK_BYTES - tail_bytes)) \
            oflag=seek_bytes conv=notrunc,fsync status=none
}

# Holds the first MiB back: without it no firmware boots the rest.
write_all_but_head() {
    dd of="$WORK/head" bs=1M count=1 iflag=fullblock status=none
    [ "$(wc -c <"$WORK/head")" -eq "$MIB" ] || return 1
    check_image_head

    : >"$WORK/disk-touched"
    (clear_ordered_disks) </dev/null || stream_failed write "$(cat "$RUN/cause")"
    dd of="$DISK" bs=4M seek=1M iflag=fullblock oflag=seek_bytes,direct \
        conv=notrunc,fsync 2>"$WORK/dd.log" && return
    cat "$WORK/dd.log"
    ! grep -q 'No space left' "$WORK/dd.log" ||
        stream_failed write "the image is larger than $DISK, which has $DISK_BYTES bytes"
    stream_failed write "cannot write to $DISK: $(head -n 1 "$WORK/dd.log")"
}

# stream_failed MEMBER CAUSE. A pipeline tells only how its last member ended.
stream_failed() {
    printf '%s\n' "$2" >"$WORK/failed.$1"
    exit 1
}

# What the hashing process has read is what has been downloaded.
report_progress() {
    local read_bytes percent reported=0
    while sleep 5 && read_bytes=$(sed -n 's/^rchar: //p' "/proc/$1/io" 2>/dev/null); do
        percent=$((${read_bytes:-0} * 100 / IMAGE_BYTES))
        if [ $percent -lt $((reported + 5)) ] || [ $percent -ge 100 ]; then continue; fi
        note "writing the image: $percent%" $percent
        reported=$percent
    done
}

write_image() {
    local hasher member digest status=0
    [ "$IMAGE_COMPRESSION" != raw ] || [ "$IMAGE_BYTES" -le "$DISK_BYTES" ] ||
        fail "the image ($IMAGE_BYTES bytes) is larger than $DISK, which has $DISK_BYTES bytes"

    mkfifo "$WORK/to-hash"
    sha256sum <"$WORK/to-hash" >"$WORK/digest" &
    hasher=$!
    report_progress $hasher &
    download_image |
        { tee "$WORK/to-hash" || stream_failed tee "the image could not be passed on to be hashed"; } |
        decompress_image | write_all_but_head || status=$?
    wait $hasher || fail "sha256sum failed"

    # One member's failure breaks its neighbours too: this is the order of cause before effect.
    for member in write download decompress tee; do
        [ ! -e "$WORK/failed.$member" ] || fail "$(cat "$WORK/failed.$member")"
    done
    digest=$(cut -d ' ' -f 1 "$WORK/digest")
    [ "$digest" = "$(echo "$IMAGE_SHA256" | tr A-F a-f)" ] ||
        fail "the image's sha256 is $digest, but should be $IMAGE_SHA256"
    [ $status = 0 ] || fail "the image is smaller than 1 MiB, or its writer was killed"
    dd if="$WORK/head" of="$DISK" bs=1M conv=notrunc,fsync status=none || fail "cannot write to $DISK"
}

# --- Partitions

# The partitions that the kernel knows, in their order on the disk.
list_partitions() {
    local path
    for path in "/sys/block/$DISK_NAME/$DISK_NAME"*; do
        [ ! -e "$path/start" ] || echo "$(cat "$path/start") /dev/${path##*/}"
    done | sort -n | cut -d ' ' -f 2
}

# partition_number DEVICE partition|start|size. The kernel counts in 512 bytes on every disk.
partition_number() {
    cat "/sys/class/block/${1##*/}/$2"
}

# probe DEVICE TAG. Asks the device itself: what udev remembers may be of the old contents.
probe() {
    blkid -p -o value -s "$2" "$1" || true
}

# find_partition TAG VALUE. Looks at the target only: another disk may hold the same image.
find_partition() {
    local partition
    for partition in $(list_partitions); do
        probe "$partition" "$1" | grep -qixF -e "$2" && echo "$partition" && return
    done
    return 1
}

reread_partitions() {
    local _
    for _ in 1 2 3 4 5; do
        # udev keeps the disk busy while it looks at it.
        udevadm settle --timeout=30 || true
        ! blockdev --rereadpt "$DISK" || return 0
        sleep 1
    done
    fail "the kernel cannot read the new partition table, as $DISK is in use"
}

edit_table() {
    sfdisk --quiet --no-reread --no-tell-kernel --wipe never --wipe-partitions never "$@"
}

# extend_partition DEVICE END: END is in bytes.
extend_partition() {
    echo ",$((($2 - $(partition_number "$1" start) * 512) / SECTOR_BYTES))" |
        edit_table -N "$(partition_number "$1" partition)" "$DISK" || fail "cannot grow the partition $1"
}

grow_last_partition() {
    local table last end extended
    table=$(probe "$DISK" PTTYPE)
    [ "$table" != gpt ] || edit_table --relocate gpt-bak-std "$DISK" ||
        fail "cannot move the backup GPT to the end of $DISK"
    reread_partitions
    last=$(list_partitions | tail -n 1)
    [ -n "$last" ] || fail "the image has no partitions, or they do not fit on $DISK"

    # The last MiB is left to the backup GPT. An MBR counts sectors in 32 bits.
    end=$(((DISK_BYTES / MIB - 1) * MIB))
    if [ "$table" = dos ] && [ $end -ge $((SECTOR_BYTES << 32)) ]; then
        end=$(((SECTOR_BYTES << 32) - MIB))
        note "the image has an MBR, which reaches only the first $((end / MIB)) MiB of the disk"
    fi
    [ $((end - ($(partition_number "$last" start) + $(partition_number "$last" size)) * 512)) -ge $((4 * MIB)) ] ||
        return 0
    if [ "$table" = dos ] && [ "$(partition_number "$last" partition)" -gt 4 ]; then
        extended=$(sfdisk --dump "$DISK" | sed -nE 's/^([^ ]+) :.*type=(5|f|85)(,.*)?$/\1/p')
        extend_partition "$extended" $end
    fi
    extend_partition "$last" $end
    reread_partitions
    grow_file_system "$last"
}

grow_file_system() {
    local partition="$1" type
    type=$(probe "$partition" TYPE)
    case $type in
    ext[34]) set -- resize2fs "$partition" ;;
    xfs) set -- xfs_growfs -d "$MOUNT" ;;
    btrfs) set -- btrfs filesystem resize max "$MOUNT" ;;
    *) set -- ;;
    esac
    if [ $# != 0 ] && have "$1"; then
        mount_partition "$partition" "$MOUNT" rw || fail "cannot mount the $type file system on $partition"
        "$@" || fail "$1 could not grow the $type file system on $partition"
        unmount_all
    else
        note "$partition fills the disk, but this ramdisk cannot grow what it holds (${type:-no file system})"
    fi
}

# --- The image's file systems

# mount_partition DEVICE DIRECTORY OPTIONS
mount_partition() {
    local type
    type=$(probe "$1" TYPE)
    case $type in
    ext[234] | xfs | btrfs | vfat) mount -t "$type" -o "$3" "$1" "$2" ;;
    *) return 1 ;;
    esac
}

unmount_all() {
    cut -d ' ' -f 2 /proc/mounts | grep "^$MOUNT" | tac | xargs -r -n 1 umount ||
        fail "cannot unmount the image's file systems"
}

# Sets ROOT to the first of these directories that holds a system.
choose_root() {
    for ROOT; do
        # The link counts even if it leads nowhere: /usr may be a file system of its own.
        [ ! -L "$ROOT" ] && { [ -f "$ROOT/etc/os-release" ] || [ -L "$ROOT/etc/os-release" ]; } && return
    done
    return 1
}

mount_root() {
    local partition
    for partition in $(list_partitions); do
        mount_partition "$partition" "$MOUNT" rw || continue
        ! choose_root "$MOUNT" || return 0
        unmount_all
        [ "$(probe "$partition" TYPE)" = btrfs ] || continue
        # Fedora and Ubuntu keep the system in a subvolume that is not the default one.
        mount_partition "$partition" "$MOUNT" rw,subvolid=5 || continue
        ! choose_root "$MOUNT/root" "$MOUNT/@" "$MOUNT"/* || return 0
        unmount_all
    done
    fail "no partition of the image has /etc/os-release on ext2, ext3, ext4, xfs or btrfs (LVM and LUKS are not opened)"
}

# A file written below a separate /var or /root would be hidden once the system mounts it.
mount_rest_of_fstab() {
    local source directory type options _ tag partition subvolume
    system_has /etc/fstab || return 0
    tr -d '"' <"$(system_path /etc/fstab)" | sort -b -k 2 >"$WORK/fstab"
    while read -r source directory type options _; do
        case $type:$directory in ext[234]:/?* | xfs:/?* | btrfs:/?*) ;; *) continue ;; esac
        case $source in
        UUID=* | LABEL=*) tag=${source%%=*} ;;
        PARTUUID=*) tag=PART_ENTRY_UUID ;;
        PARTLABEL=*) tag=PART_ENTRY_NAME ;;
        *) continue ;;
        esac
        partition=$(find_partition "$tag" "${source#*=}") || continue
        subvolume=$(echo "$options" | tr , '\n' | grep -m 1 '^subvol') || true
        directory=$(system_path "$directory")
        mkdir -p "$directory"
        mount_partition "$partition" "$directory" "rw${subvolume:+,$subvolume}" ||
            fail "cannot mount ${directory#"$ROOT"} of the image from $partition"
    done <"$WORK/fstab"
}

# --- Making the system this machine's own

# The image's own ssh-keygen may be missing, and its programs are run only if a key asks for that.
make_host_keys() {
    local type key
    for type in ed25519 ecdsa; do
        key=$1/ssh_host_${type}_key
        {
            dropbearkey -t $type -f "$WORK/$type" >/dev/null &&
                dropbearconvert dropbear openssh "$WORK/$type" "$key" && chmod 600 "$key" &&
                dropbear_public_key "$WORK/$type" >"$key.pub"
        } || fail "cannot make the installed system's $type host key"
    done
}

install_packages() {
    add_packages
}

add_kernel_args() {
    extend_boot_entries
}

configure_image() {
    mount_root
    mount_rest_of_fstab
    # Empty, not absent: systemd takes an absent one for a first boot, and asks questions.
    ! system_has /etc/machine-id || system_file always 0444 /etc/machine-id ''
    rm -f "$(system_path /var/lib/dbus)/machine-id" "$(system_path /var/lib/systemd)/random-seed"
    configure_system
    # Files written from here have no labels, and a confined sshd may not read such files.
    ! grep -qsiE '^ *SELINUX="?enforcing' "$(system_path /etc/selinux/config)" ||
        system_file always 0644 /.autorelabel ''
    unmount_all
}

check_efi_partition() {
    local partition
    partition=$(find_partition PART_ENTRY_TYPE c12a7328-f81f-11d2-ba4b-00a0c93ec93b ||
        find_partition PART_ENTRY_TYPE 0xef) ||
        fail "the machine boots by UEFI, but the image has no EFI system partition"
    mount_partition "$partition" "$MOUNT" rw || fail "cannot mount the EFI system partition $partition"
    provide_fallback_loader "$MOUNT"
    unmount_all
}

# A system that is half set up must not boot with the image's own keys.
abandon_install() {
    (leave_system) || true
    (unmount_all) || true
    [ ! -e "$WORK/disk-touched" ] || clear_disk_ends || true
}

install_system() {
    MIB=1048576 WORK=$RUN/disk-image MOUNT=$RUN/target
    SECTOR_BYTES=$(cat "/sys/block/$DISK_NAME/queue/logical_block_size")
    rm -rf "$WORK"
    mkdir -p "$WORK" "$MOUNT"
    trap abandon_install EXIT
    step write-image "writing the image to $DISK"
    write_image
    step grow "growing the last partition"
    grow_last_partition
    step configure "writing the machine's own files"
    configure_image
    if [ "$(firmware_kind)" = uefi ]; then
        step boot-loader "checking the UEFI boot loader"
        check_efi_partition
    fi
    step stamp "stamping the disk"
    stamp_disk
    sync
    trap - EXIT
}
