#!/bin/bash
# Stands in for Anaconda. It runs a kickstart file's scripts as Anaconda does, without the programs
# that Anaconda's image lacks, and writes a disk image where Anaconda would install packages.

argument() {
    tr ' ' '\n' </proc/cmdline | sed -n "s/^$1=//p"
}

# Anaconda reads a script's output from a pipe, to its end.
run_sections() {
    local script root output
    for script in /tmp/section."$1".*; do
        root=/mnt/sysroot
        [[ $1 == post && $(head -n 1 "$script") != *--nochroot* ]] || root=
        tail -n +2 "$script" >"$root/tmp/ks-script"
        output=$(chroot "${root:-/}" /bin/sh /tmp/ks-script 2>&1 </dev/null) || { echo "%$1 failed: $output" && exit 1; }
    done
}

for program in base64 chcon comm install mkfifo nohup printf setsid stat test '[' timeout truncate busybox; do
    rm -f "/usr/bin/$program"
done
mkdir -p /run/install /mnt/sysroot
mount -t efivarfs none /sys/firmware/efi/efivars
curl -fsS -o /run/install/ks.cfg "$(argument inst.ks)" || exit
awk '/^%end/ { file = "" } /^%(pre|post|onerror)/ { file = "/tmp/section." substr($1, 2) "." NR + 1000 } file { print >file }' \
    /run/install/ks.cfg

blkid -p /dev/vdb | grep -q PTTYPE && is_second_try=yes
run_sections pre
disk=/dev/$(sed -n 's/^ignoredisk --only-use=//p' /tmp/muster-disk.ks)
blkid -p "$disk" && echo "$disk has not been cleared" && exit 1

if [[ -z $is_second_try ]]; then
    echo 'label: gpt' | sfdisk -q "$disk"
    printf '%s\n' '10:00:00,000 CRT exception: Traceback (most recent call last):' \
        'pyanaconda.errors.NonInteractiveError: missing packages:' '"nonesuch"' '10:00:01,000 DBG exception: done' >/tmp/anaconda.log
    run_sections onerror
    exit 1
fi

echo '10:00:00,000 INF installation: Task started: Install the payload (9/40)' >/tmp/anaconda.log
curl -fsS "$(sed -n 's/^url --url=//p' /run/install/ks.cfg)/Packages/system.img.zst" | zstd -d | dd of="$disk" bs=4M conv=fsync
udevadm settle && blockdev --rereadpt "$disk" && udevadm settle
mount "${disk}3" /mnt/sysroot && mkdir -p /mnt/sysroot/boot/efi && mount "${disk}2" /mnt/sysroot/boot/efi
for directory in dev proc sys; do mount --bind /$directory /mnt/sysroot/$directory; done
efibootmgr -q -c -L Rocky -d "$disk" -p 2
run_sections post
efibootmgr >/mnt/sysroot/boot-entries
umount -R /mnt/sysroot && reboot
