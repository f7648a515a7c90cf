#!/bin/sh
# shellcheck disable=SC3043 # dash, bash and busybox all have `local`.
#
# Process 1 of muster's ramdisk: drivers, an address, then the script that muster serves.

export PATH=/usr/sbin:/usr/bin:/sbin:/bin

say() {
    echo "muster: $*"
}

kernel_argument() {
    tr ' ' '\n' </proc/cmdline | tr -d '"' | sed -n "s/^$1=//p" | tail -n 1
}

# The pause leaves the reason on the screen, and spares muster a tight loop of boots.
reboot_because() {
    say "$1; rebooting in 10 seconds"
    sleep 10
    reboot -f
}

mount_kernel_file_systems() {
    mount -t proc proc /proc
    mount -t sysfs sysfs /sys
    mount -t devtmpfs devtmpfs /dev
    mkdir -p /dev/pts
    mount -t devpts devpts /dev/pts
    mount -t tmpfs -o mode=755 tmpfs /run
    ln -sfn /proc/self/fd /dev/fd
}

load_drivers() {
    local udevd
    for udevd in /usr/lib/systemd/systemd-udevd /lib/systemd/systemd-udevd; do
        [ ! -x $udevd ] || break
    done
    $udevd --daemon --resolve-names=never
    udevadm trigger --type=subsystems --action=add
    udevadm trigger --type=devices --action=add
    udevadm settle --timeout=180
}

# USB, SAS and NVMe disks turn up after their drivers have loaded, when udev has nothing queued.
wait_for_late_disks() {
    local disks='' previous quiet=0 waited=0
    while [ $waited -lt 60 ]; do
        previous=$disks
        disks=$(echo /sys/block/*)
        if [ "$disks" = "$previous" ]; then quiet=$((quiet + 1)); else quiet=0; fi
        # A machine without any disk is more likely one whose controller is slow.
        if [ $quiet -ge 15 ] || { [ $quiet -ge 4 ] && [ "$disks" != '/sys/block/*' ]; }; then
            break
        fi
        sleep 1
        waited=$((waited + 1))
    done
}

# Raises every link, so that the facts show which have a cable, and starts DHCP on the one with
# this MAC, or on all if none is given. A client stays for good, to retry and to renew.
start_dhcp_clients() {
    local path nic
    for path in /sys/class/net/*; do
        nic=${path##*/}
        if [ ! -e "$path/device" ] || [ -e "/run/dhcp.$nic" ]; then continue; fi
        ip link set "$nic" up
        [ -z "$1" ] || [ "$(cat "$path/address")" = "$1" ] || continue
        [ "$(cat "$path/carrier" 2>/dev/null)" = 1 ] || continue
        : >"/run/dhcp.$nic"
        udhcpc -f -i "$nic" -s /usr/bin/dhcp-event -t 10 -T 2 -A 2 >"/run/dhcp.$nic" 2>&1 &
    done
}

# Goes on for ever: a link may take minutes to come up, and the first to do so may lead nowhere.
run_network() {
    local mac rounds=0
    mac=$(kernel_argument BOOTIF | sed 's/^01-//' | tr 'A-F-' 'a-f:')
    ip link set lo up
    until [ -e /run/runtime.sh ]; do
        if [ -n "$mac" ] && [ $rounds -ge 60 ] && ! grep -qsx "$mac" /sys/class/net/*/address; then
            say "no driver has found the NIC $mac; trying the others"
            mac=
        fi
        start_dhcp_clients "$mac"
        sleep 1
        rounds=$((rounds + 1))
        [ $((rounds % 30)) != 0 ] || [ -e /run/has-address ] ||
            say "still waiting for an address on ${mac:-any NIC}"
    done
}

fetch_runtime() {
    local status
    until [ -e /run/has-address ]; do sleep 0.2; done
    while :; do
        if status=$(curl -gsS --connect-timeout 5 -m 60 -o /run/runtime.new -w '%{http_code}' "$1"); then
            case $status in
            200) mv /run/runtime.new /run/runtime.sh && return ;;
            401 | 403 | 404) reboot_because "muster no longer knows this boot (status $status)" ;;
            *) say "muster answered $status for the runtime script" ;;
            esac
        fi
        sleep 3
    done
}

boot() {
    local url disk_waiter
    mount_kernel_file_systems
    url=$(kernel_argument 'muster\.runtime')
    if [ -z "$url" ]; then
        say "the kernel has no muster.runtime=URL argument, so there is nothing to do"
        return
    fi
    load_drivers
    wait_for_late_disks &
    disk_waiter=$!
    run_network &
    fetch_runtime "$url"
    wait $disk_waiter

    sh /run/runtime.sh
    say "the runtime script ended with status $?"
    [ -e /run/muster/written ] || reboot_because "nothing was written"
}

# The kernel panics if process 1 exits, so the work is done by a child. While the shell waits
# for one child it reaps every orphan too.
(boot)
while :; do
    sleep 3600
done
