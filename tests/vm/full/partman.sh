#!/bin/sh
# Takes the place of the real debian-installer's step that chooses a mirror. It stands in for the
# components that only a mirror has, and calls the preseed's commands as they do.

# shellcheck source=/dev/null
. /usr/share/debconf/confmodule
# The installer's initrd has drivers for USB disks alone.
until [ -e /dev/sda ] && [ -e /dev/sdb ]; do sleep 1; done

preseed_command partman/early_command
for question in partman-auto/disk grub-installer/bootdev partman-auto-lvm/new_vg_name; do
    echo "$question=$(debconf-get $question)"
done >/target/root/answers
mkdir -p /target/etc/network
echo 'auto eth0' >/target/etc/network/interfaces
preseed_command preseed/late_command

{
    cat /target/root/answers /target/root/script /target/etc/network/interfaces /target/etc/network/interfaces.d/*
    grep -h '^ops:' /target/etc/shadow
    cat /target/etc/ssh/ssh_host_ed25519_key.pub
    echo "tokens left: $(grep -rl token= /var/lib/register-module /target/etc | wc -l)"
    echo "disks left: $(echo /dev/sd?)"
    echo 'stand-in ended'
} >/dev/console 2>&1
sleep 3600
