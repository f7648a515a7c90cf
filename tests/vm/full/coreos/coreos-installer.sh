#!/bin/bash
# Stands in for coreos-installer, and speaks as it does. The "rootfs" is a disk image of Debian, to which the real
# Ignition applies the config here rather than at the first boot. The first call fails.
set -eo pipefail

if mkdir /run/failed-once 2>/dev/null; then
    printf '\nError: decoding and writing image\n\nCaused by:\n    0: flushing\n    1: Input/output error (os error 5)\n\n' >&2
    printf 'Resetting partition table\nError: install failed\n' >&2
    exit 1
fi

arguments=$*
[[ $1 == install ]]
eval set -- "$(getopt -o '' -l offline,copy-network,ignition-file:,network-dir:,console:,append-karg: -- "${@:2}")"
until [[ $1 == -- ]]; do
    case $1 in
    --ignition-file) config=$2 ;;
    --network-dir) network=$2 ;;
    esac
    shift
done
disk=$2

echo 'Read disk 1.0 GiB/2.0 GiB (50%)' >&2
curl -fsS "$(sed 's/.*coreos.live.rootfs_url=\([^ ]*\).*/\1/' /proc/cmdline)" | zstd -dc | dd of="$disk" bs=1M conv=fsync status=none
echo 'Read disk 2.0 GiB/2.0 GiB (100%)' >&2
blockdev --rereadpt "$disk" || true
udevadm settle
mount "$(lsblk -nrpo NAME "$disk" | sort | tail -n 1)" /mnt

echo "$arguments" >/mnt/root/arguments
cp -r "$network" /mnt/root/firstboot-network
cp --parents /usr/bin/setfiles /etc/selinux/config /etc/selinux/targeted/contexts/files/file_contexts /mnt
cp /usr/lib/dracut/modules.d/30ignition/ignition "$config" /mnt/tmp
# The real command line would lead Ignition to the live config.
mkdir -p /mnt/proc/sys/kernel/random
touch /mnt/proc/cmdline /mnt/proc/sys/kernel/random/boot_id
mount --bind /dev /mnt/dev
# What CoreOS has of itself.
printf '[Match]\nType=ether\n[Network]\nDHCP=ipv4\n[DHCPv4]\nClientIdentifier=mac\n' >/mnt/etc/systemd/network/dhcp.network
printf 'PermitRootLogin no\nAuthorizedKeysFile .ssh/authorized_keys .ssh/authorized_keys.d/ignition\n' \
    >/mnt/etc/ssh/sshd_config.d/40-rhcos-defaults.conf
for stage in fetch files; do
    IGNITION_CONFIG_FILE=/tmp/config.ign chroot /mnt /tmp/ignition -platform file -stage $stage -root / -log-to-stdout
done
chroot /mnt systemctl --root=/ preset muster-first-boot.service
umount -R /mnt
echo 'Install complete.' >&2
