#!/bin/sh
# boot.sh ROOT KUBERNETES [FIREWALLS]: runs an SSH server in ROOT, in new mount and process namespaces.
# The kernel is the host's, so its settings are plain files here, and nothing inside has the right to change them.
set -eu
cd "$1"
mkdir -p lab/kubernetes lab/firewalls lab/sys/net/ipv4 lab/sys/kernel/random run/systemd/system
echo 0 >lab/sys/net/ipv4/ip_forward
cp /proc/sys/kernel/random/boot_id lab/sys/kernel/random
echo 'Filename Type Size Used Priority' >lab/swaps
mount -t proc -o ro proc proc
mount --bind lab/sys proc/sys
mount --bind lab/swaps proc/swaps
mount -t sysfs -o ro sysfs sys
mount --bind -o ro "$2" lab/kubernetes
if [ $# = 3 ]; then
    mount --bind "$3" lab/firewalls
    mount --rbind proc lab/firewalls/proc
fi

mv usr/bin/systemctl usr/bin/date usr/bin/uname lab/
for program in bin/systemctl bin/date bin/timedatectl bin/journalctl bin/uname sbin/swapoff sbin/modprobe \
    sbin/sysctl sbin/hwclock sbin/getenforce sbin/setenforce; do
    ln -sf /lab/stand-in "usr/$program"
done
rm -f etc/apt/sources.list
exec setpriv --bounding-set=-sys_admin,-sys_time,-sys_module,-sys_rawio,-sys_boot,-mac_admin \
    chroot . /usr/bin/env -i PATH=/usr/sbin:/usr/bin sh -c 'mkdir -p /etc/dropbear; dropbear -F -E -s -R'
