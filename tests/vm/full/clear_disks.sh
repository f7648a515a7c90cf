#!/bin/bash
# The live system's /stand-in: fills two disks with active RAID and LVM, and has the runtime clear them.
# shellcheck disable=SC1091,SC2034,SC2317 # The runtime's scripts are in the guest, and use these names.
set -eu
. /facts.sh
. /disks.sh

have() { command -v "$1" >/dev/null && [[ " $LACKING " != *" $1 "* ]]; }
printable() { tr -d '\0'; }
note() { echo "$1"; }
fail() { echo "FAILED: $1" && exit 1; }

name_of() {
    local name
    for name in $(list_disks); do [[ $(disk_serial "$name") != "$1" ]] || echo "$name"; done
}

partition() {
    printf 'label: gpt\n,40M\n,40M\n,20M\n,40M\n' | flock "/dev/$1" sfdisk --quiet --wipe never --wipe-partitions never "/dev/$1"
    udevadm settle
}

# mirror NAME METADATA DEVICE DEVICE
mirror() {
    mdadm --create "/dev/$1" --quiet --run --assume-clean --bitmap=none --level=1 --raid-devices=2 --metadata="$2" "${@:3}"
}

use_disks() {
    mirror md1 1.2 "/dev/${target}1" "/dev/${extra}1"
    lvm vgcreate -q old /dev/md1
    lvm lvcreate -q -n root -L 16M old
    mkfs.ext4 -q /dev/old/root
    mkdir -p '/mnt/old root'
    mount /dev/old/root '/mnt/old root'
    # This metadata lies at the end of its partition.
    mirror md2 1.0 "/dev/${target}2" "/dev/${extra}2"
    mkfs.ext4 -q /dev/md2
    mkdir '/mnt/old root/boot'
    mount /dev/md2 '/mnt/old root/boot'
    mkswap -q "/dev/${extra}3"
    swapon "/dev/${extra}3"
}

clear_and_check() {
    local name device before
    udevadm settle
    before=$(sha256sum <"/dev/$other")
    clear_ordered_disks
    [[ $WIPED_DISK_NAMES == "$extra" ]] || fail "the other disks are '$WIPED_DISK_NAMES'"
    ! grep -e ^md -e ^/dev/ /proc/mdstat /proc/swaps /proc/mounts || fail "something is still active"
    for name in "$target" "$extra"; do
        [[ $LACKING == *blockdev* || ! -e /sys/class/block/${name}1 ]] || fail "the kernel still has ${name}1"
        examine_disk "$name"
        # shellcheck disable=SC2154 # examine_disk sets it.
        [[ $contents == blank ]] || fail "$name is $contents"
        partition "$name"
        for device in "/dev/$name"[1-4]; do
            [[ -z $(wipefs --no-act "$device") ]] || fail "a label came back on $device"
        done
    done
    [[ $(sha256sum <"/dev/$other") == "$before" ]] || fail "the unnamed disk has changed"
}

until [[ -n $(name_of STICK) ]]; do sleep 0.2; done
udevadm settle
RUN=/run LACKING=''
target=$(name_of TARGET) extra=$(name_of EXTRA) other=$(name_of OTHER)
DISK=/dev/$target DISK_NAME=$target
wipe_disks() { "$1" "/dev/$extra" EXTRA "$(disk_wwn "$extra")" "$(disk_bytes "$extra")"; }
for name in "$target" "$extra" "$other"; do partition "$name"; done

echo "a volume group and an array also span the unnamed disk"
use_disks
mirror md3 1.2 "/dev/${extra}4" "/dev/${other}1"
lvm vgcreate -q wide "/dev/${target}4" "/dev/${other}4"
lvm lvcreate -q -n data -l 100%FREE wide
clear_and_check

echo "with few tools"
use_disks
LACKING='dmsetup mdadm blockdev partx od'
clear_and_check

for LACKING in '' od; do
    echo "both GPT headers are corrupt, so the kernel knows no partitions; lacking: $LACKING"
    lvm pvcreate -q "/dev/${target}4"
    for sector in 1 $(($(disk_bytes "$target") / 512 - 1)); do
        echo broken | dd of="$DISK" bs=512 seek=$sector status=none
    done
    udevadm settle
    blockdev --rereadpt "$DISK"
    [[ ! -e ${DISK}4 ]] || fail "the kernel still reads the table"
    clear_and_check
done
echo "all rounds passed"
