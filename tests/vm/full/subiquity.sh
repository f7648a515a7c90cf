#!/bin/bash
# Stands in for cloud-init and Subiquity in the live system: it runs the commands of the user-data as they do.
set -e

# run_commands KEY. muster writes each on a line of its own, and they need no escapes.
run_commands() {
    local command
    while IFS= read -r command; do
        sh -c "$command" </dev/null
    done < <(sed -n "/\"$1\": \[/,/^ *\]/s/^ *\"\(.*\)\",\?$/\1/p" /autoinstall.yaml)
}

curl -fsS -o /autoinstall.yaml "$(tr ' ' '\n' </proc/cmdline | sed -n 's/^cloud-config-url=//p')"
run_commands early-commands
grep -E '"(path|grub_device)":' /autoinstall.yaml

if grep -qw curtin-fails /proc/cmdline; then
    mkdir -p /var/log/installer
    echo 'Failed to fetch http://ops:secret@proxy.example.com/Release' >/var/log/installer/curtin-install.log
    printf '%s\n' '2026-01-01 00:00:00,000 ERROR subiquity.server.server:536 top level error' \
        'Traceback (most recent call last):' 'subiquity.server.controllers.install.CurtinInstallError: step extract' \
        >/var/log/installer/subiquity-server-debug.log
    run_commands error-commands
fi

echo 'label: gpt
size=64M' | sfdisk --quiet "$(sed -n 's|.*"path": "\(/dev/[a-z]*\)".*|\1|p' /autoinstall.yaml)"
mkdir -p /target/etc/netplan
touch /target/etc/netplan/00-installer-config.yaml
run_commands late-commands

cat /target/root/script /target/etc/ssh/ssh_host_ed25519_key.pub
grep '^ops:' /target/etc/shadow
echo "netplan: $(ls /target/etc/netplan)"
