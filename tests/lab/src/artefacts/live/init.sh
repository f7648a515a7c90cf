#!/bin/bash
# Process 1 of the live system: devices, an address, old RAID and LVM, then the test's /stand-in.

export PATH=/usr/sbin:/usr/bin HOME=/root

mount_kernel_file_systems() {
    mount -t proc proc /proc
    mount -t sysfs sysfs /sys
    mount -t devtmpfs devtmpfs /dev
    mkdir -p /dev/pts
    mount -t devpts devpts /dev/pts
    mount -t tmpfs -o mode=755 tmpfs /run
    mkdir -p /run/sshd /run/lock
    ln -sfn /proc/self/fd /dev/fd
    ln -sfn fd/0 /dev/stdin
    ln -sfn fd/1 /dev/stdout
    ln -sfn fd/2 /dev/stderr
}

# Only disks and cards are announced to udev: all devices would take an emulated CPU many seconds.
find_devices() {
    # shellcheck disable=SC2046 # One module a word.
    modprobe -a $(</etc/modules)
    /usr/lib/systemd/systemd-udevd --daemon --resolve-names=never
    udevadm trigger --action=add --subsystem-match=block --subsystem-match=net
    udevadm settle --timeout=180
}

get_address() {
    local card mac
    mac=$(sed -n 's/.*BOOTIF=01-\([^ ]*\).*/\1/p' /proc/cmdline | tr 'A-F-' 'a-f:')
    ip link set lo up
    for card in /sys/class/net/*; do
        [[ -e $card/device && (-z $mac || $(<"$card/address") == "$mac") ]] || continue
        ip link set "${card##*/}" up
        busybox udhcpc -f -i "${card##*/}" -s /usr/bin/dhcp-event -T 1 -A 1 &>/dev/null &
    done
    until [[ -e /run/has-address ]]; do sleep 0.2; done
}

# udev has assembled the whole arrays. Its rule for LVM needs systemd.
activate_volumes() {
    mdadm --assemble --scan 2>/dev/null
    udevadm settle --timeout=180
    lvm vgchange --activate y
    udevadm settle --timeout=180
}

# The kernel panics if process 1 exits, so the work is done by a child.
(
    mount_kernel_file_systems
    find_devices
    get_address
    activate_volumes
    echo "live: starting /stand-in after $(cut -d . -f 1 /proc/uptime) s"
    /stand-in
    echo "live: /stand-in ended with status $?"
)
while :; do sleep 3600; done
