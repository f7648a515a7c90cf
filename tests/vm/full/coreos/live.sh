#!/bin/bash
# Stands in for a live CoreOS: the real Ignition follows the kernel's command line, and then its unit's command runs.
set -e
# The root of an initramfs is open to all, and sshd trusts no keys below such a folder.
chmod 755 /
grep -qw ignition.firstboot /proc/cmdline
platform=$(sed 's/.*ignition.platform.id=\([^ ]*\).*/\1/' /proc/cmdline)
for stage in fetch files; do
    /usr/lib/dracut/modules.d/30ignition/ignition -platform "$platform" -stage $stage -root / -log-to-stdout >/run/ignition.log ||
        { cat /run/ignition.log && exit 1; }
done
unit=$(sed -n 's/^enable //p' /etc/systemd/system-preset/20-ignition.preset)
eval "$(sed -n 's/^ExecStart=//p' "/etc/systemd/system/$unit")"
