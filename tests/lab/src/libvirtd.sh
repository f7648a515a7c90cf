#!/bin/sh
# The first process of libvirt's own namespaces. $1 is its root, and $2 says whether it gets /dev/kvm.
set -eu
cd "$1"
mount -t proc proc proc
# Without the host's cgroups, which libvirt would add to.
mount -t sysfs sysfs sys
mount -t tmpfs tmpfs dev
mkdir dev/net dev/pts dev/shm
mount -t devpts -o newinstance devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd/0 dev/stdin
cp -a /dev/null /dev/zero /dev/random /dev/urandom dev/
cp -a /dev/net/tun dev/net/
if [ "$2" = true ]; then cp -a /dev/kvm dev/; fi
# This shell stays, to reap the QEMUs that libvirt orphans.
exec chroot . /usr/bin/env -i PATH=/usr/sbin:/usr/bin sh -c 'libvirtd & wait'
