#!/bin/sh
# Boots a computer for the cluster's tests, in namespaces of its own: a Debian root with a layer of
# its own on top, and a real SSH server. It shares the folder `lab` with the test.
# Usage, in the computer's folder: boot.sh ROOT KUBERNETES ETCD [OPTION OF DROPBEAR…]
set -eu

if [ "$0" != /lab/boot.sh ]; then
    mkdir -p upper work root
    mount --no-mtab -t overlay -o "lowerdir=$1,upperdir=upper,workdir=work" overlay root
    mkdir -p root/lab root/opt/kubernetes
    mount --no-mtab --bind lab root/lab
    mount --no-mtab --bind -o ro "$2" root/opt/kubernetes
    mount --no-mtab -t proc -o ro proc root/proc
    touch root/usr/bin/etcd
    mount --no-mtab --bind -o ro "$3" root/usr/bin/etcd
    shift 3
    exec chroot root /usr/bin/env -i PATH=/usr/sbin:/usr/bin sh /lab/boot.sh "$@"
fi

chmod 755 /
busybox hostname "$(cat /lab/name 2>/dev/null || echo own)"
echo "127.0.0.1 localhost localhost.localdomain $(uname -n)" >/etc/hosts
install -m 755 /lab/stand_in.sh /usr/local/bin/stand-in
for program in kubeadm kubelet systemctl journalctl date; do
    ln -sf /usr/local/bin/stand-in "/usr/bin/$program"
done
install -D -m 600 /lab/root.pub /root/.ssh/authorized_keys
if [ -e /lab/admin.conf ]; then
    install -D -m 600 /lab/admin.conf /etc/kubernetes/admin.conf
    for user in ops guest; do
        useradd --create-home --password '*' "$user"
        install -D -m 644 /lab/own.pub "/home/$user/.ssh/authorized_keys"
    done
    echo 'ops ALL=(root) NOPASSWD: /usr/bin/cat /etc/kubernetes/admin.conf' >/etc/sudoers.d/ops
fi
dropbearkey -t ed25519 -f /etc/host-key | grep ^ssh- >/lab/host-key.pub
exec dropbear -F -E -s -r /etc/host-key "$@"
