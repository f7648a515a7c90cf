# shellcheck shell=sh
# shellcheck disable=SC3043 # Every shell that an installer ships has `local`.
# shellcheck disable=SC2154 # runtime.sh and the order set the upper-case names.
#
# The disks that an order names.

# objection_to PATH SERIAL WWN BYTES: prints why that disk must not be written, if there is a reason.
objection_to() {
    # shellcheck disable=SC2034 # examine_disk sets it.
    local name contents signature stamped_id
    name=$(kernel_name "$1")
    if ! list_disks | grep -qxF -e "$name"; then
        echo "$1 is not a disk of this machine"
    elif [ "$(disk_serial "$name")" != "$2" ]; then
        echo "$1 has serial '$(disk_serial "$name")', but the order is for '$2'"
    elif [ "$(disk_wwn "$name")" != "$3" ]; then
        echo "$1 has WWN '$(disk_wwn "$name")', but the order is for '$3'"
    elif [ "$(disk_bytes "$name")" != "$4" ]; then
        echo "$1 has $(disk_bytes "$name") bytes, but the order is for $4"
    elif [ "$(json_flag_file "/sys/block/$name/ro")" = true ]; then
        echo "$1 is read-only"
    elif [ "$ORDER_WIPE" != yes ]; then
        examine_disk "$name"
        [ "$contents" = blank ] ||
            echo "$1 is $contents${signature:+ ($signature)}, and the order does not allow a wipe"
    fi
}

# Prints the first objection to any of the order's disks, and fails if there is none.
disk_objection() {
    {
        objection_to "$DISK_PATH" "$DISK_SERIAL" "$DISK_WWN" "$DISK_BYTES"
        each_wipe_disk objection_to
    } | sed -n 1p | grep .
}

# Runs a command with PATH SERIAL WWN BYTES of each disk that the order erases beside the target.
each_wipe_disk() {
    ! have wipe_disks || wipe_disks "$1"
}

kernel_name() {
    readlink -f "$1" | sed 's|^/dev/||'
}

# --- Clearing. It needs only /sys and dd, as debian-installer has little else.

# The devices that are built on one, and that one: the topmost first.
device_stack() {
    local path
    for path in "/sys/class/block/$1/holders/"* "/sys/class/block/$1/$1"*; do
        [ ! -e "$path/dev" ] || device_stack "${path##*/}"
    done
    echo "$1"
}

# used_as TABLE DEVICES: "SOURCE PLACE" for each line of /proc/swaps or /proc/mounts about one of them.
used_as() {
    local source place _
    [ -e "$1" ] || return 0
    while read -r source place _; do
        case $source in /dev/*) ;; *) continue ;; esac
        if printf '%s\n' "$2" | grep -qxF -e "$(kernel_name "$source")"; then
            printf '%s %s\n' "$source" "$place"
        fi
    done <"$1"
}

# Takes a device away and edits no metadata: its volume group or array may span other disks.
stop_device() {
    local sys="/sys/class/block/$1"
    if [ -d "$sys/dm" ]; then
        if have dmsetup; then
            dmsetup remove "$(cat "$sys/dm/name")"
        else
            lvm lvchange -an "/dev/mapper/$(cat "$sys/dm/name")"
        fi
    elif [ -d "$sys/md" ]; then
        { have mdadm && mdadm --stop "/dev/$1"; } || echo clear >"$sys/md/array_state"
    elif [ -e "$sys/bcache/stop" ]; then
        echo 1 >"$sys/bcache/stop"
    fi
}

disk_stacks() {
    local name
    for name; do device_stack "$name"; done
}

# What keeps these disks busy, on one line.
disk_users() {
    local devices name
    devices=$(disk_stacks "$@")
    {
        used_as /proc/swaps "$devices" | sed 's/^\([^ ]*\).*/swap on \1/'
        used_as /proc/mounts "$devices" | sed 's/ / mounted at /'
        for name in $devices; do ls "/sys/class/block/$name/holders" 2>/dev/null || true; done
    } | sort -u | tr '\n' ',' | sed -e 's/,$//' -e 's/,/, /g'
}

settle_devices() {
    ! have udevadm || udevadm settle --timeout=30 || true
}

# A device stays busy for a moment after udev has looked at it, hence the rounds.
release_disks() {
    local round devices name place
    for round in 1 2 3 4 5 6; do
        settle_devices
        [ -n "$(disk_users "$@")" ] || return 0
        [ $round != 6 ] || fail "a disk to be erased is in use, and cannot be freed of: $(disk_users "$@")"
        [ $round = 1 ] || sleep 1
        devices=$(disk_stacks "$@")
        for name in $(used_as /proc/swaps "$devices" | cut -d ' ' -f 1); do swapoff "$name" || true; done
        # Inner mounts first. The kernel writes a space as \040, which printf knows as \0040.
        used_as /proc/mounts "$devices" | cut -d ' ' -f 2 | sort -r | sed 's/\\/\\0/g' | while read -r place; do
            umount "$(printf %b "$place")" || true
        done
        for name in $devices; do stop_device "$name" || true; done
    done
}

# "FIRST LAST" for each GPT entry on standard input. Other bytes give numbers that fit no disk, or none.
gpt_entries_by_od() {
    local first_low first_high last_low last_high _
    od -An -v -tu4 -w128 | while read -r _ _ _ _ _ _ _ _ first_low first_high last_low last_high _; do
        echo $(((first_high % 256 << 32) + first_low)) $(((last_high % 256 << 32) + last_low))
    done
}

# debian-installer has no od, but cmp lists the bytes that are not zero. The added line ends the last entry.
gpt_entries_by_cmp() {
    local first=0 last=0 entry=0 position octal _
    { cmp -l - /dev/zero 2>/dev/null || true; echo 99999 0; } | while read -r position octal _; do
        position=$((position - 1))
        if [ $((position / 128)) != $entry ]; then
            echo $first $last
            entry=$((position / 128)) first=0 last=0
        fi
        case $((position % 128)) in
        3[2-6]) first=$((first + (0$octal << position % 8 * 8))) ;;
        4[0-4]) last=$((last + (0$octal << position % 8 * 8))) ;;
        esac
    done
}

# gpt_extents DISK SECTOR_BYTES FIRST_SECTOR. Checksums are ignored: the kernel shows no partition
# of a damaged table, yet their labels are still there.
gpt_extents() {
    local first last entries=gpt_entries_by_cmp
    ! have od || entries=gpt_entries_by_od
    dd if="/dev/$1" bs="$2" skip="$3" count=$((16384 / $2)) 2>/dev/null | $entries | while read -r first last; do
        [ "$first" = 0 ] || echo $((first * $2)) $(((last + 1) * $2))
    done
}

# "START END" in bytes, for each partition that the kernel or either GPT copy knows.
partition_extents() {
    local path start sector
    for path in "/sys/block/$1/$1"*; do
        [ -e "$path/start" ] || continue
        start=$(cat "$path/start")
        echo $((start * 512)) $(((start + $(cat "$path/size")) * 512))
    done
    sector=$(cat "/sys/block/$1/queue/logical_block_size")
    gpt_extents "$1" "$sector" 2
    gpt_extents "$1" "$sector" $((($(disk_bytes "$1") - 16384) / sector - 1))
}

# zero_around DISK START END: rounds outwards to whole MiB, within the disk.
zero_around() {
    local mib=1048576 bytes first end
    bytes=$(disk_bytes "$1")
    first=$(($2 < 0 ? 0 : $2 / mib)) end=$((($3 + mib - 1) / mib))
    if [ $((end * mib)) -gt "$bytes" ]; then
        end=$((bytes / mib))
        [ $((bytes % mib)) = 0 ] ||
            dd if=/dev/zero of="/dev/$1" bs=512 seek=$((end * 2048)) count=$((bytes % mib / 512)) || return
    fi
    [ $end -le $first ] || dd if=/dev/zero of="/dev/$1" bs=$mib seek=$first count=$((end - first))
}

# Every signature that blkid knows lies within 5 MiB of a device's start (LUKS2's second header
# is the farthest) or 2 MiB of its end.
erase_signatures() {
    local name="$1" bytes extents start end said
    bytes=$(disk_bytes "$name")
    extents=$(partition_extents "$name" | sort -u)
    # The tables go first: udev rereads them after each write, and would assemble what they lead to.
    while read -r start end; do
        if [ -z "$end" ] || [ "$start" -ge "$end" ] || [ "$end" -gt "$bytes" ]; then continue; fi
        said=$({ zero_around "$name" "$start" $((start + 5242880)) &&
            zero_around "$name" $((end - 2097152)) "$end"; } 2>&1) ||
            fail "cannot write to /dev/$name: $(printf '%s\n' "$said" | grep -v -e ' records ' -e ' copied' | head -n 1)"
    done <<EXTENTS
0 $bytes
$extents
EXTENTS
}

forget_partitions() {
    local round
    for round in 1 2 3 4 5 6; do
        settle_devices
        [ "$(device_stack "$1")" != "$1" ] || return 0
        [ $round -le 2 ] || sleep 1
        if have blockdev; then
            blockdev --rereadpt "/dev/$1" || true
        elif have partx; then
            partx -d "/dev/$1" || true
        elif have partprobe; then
            partprobe "/dev/$1" || true
        else
            # The installer's partitioner will tell the kernel.
            return 0
        fi
    done
    fail "the kernel keeps the old partitions of /dev/$1, as one of them is in use"
}

# Frees and erases the target and the order's other disks, whose names it leaves in WIPED_DISK_NAMES.
clear_ordered_disks() {
    local name
    WIPED_DISK_NAMES=$(each_wipe_disk kernel_name)
    # shellcheck disable=SC2086 # Kernel names hold no spaces.
    set -- "$DISK_NAME" $WIPED_DISK_NAMES
    release_disks "$@"
    for name; do
        note "clearing old signatures on /dev/$name"
        erase_signatures "$name"
    done
    sync
    for name; do forget_partitions "$name"; done
}
