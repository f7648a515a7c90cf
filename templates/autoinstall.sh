# shellcheck shell=sh
# shellcheck disable=SC3043 # Ubuntu's shell has `local`.
# shellcheck disable=SC2154 # runtime.sh, the settings and the order set the upper-case names.
#
# The runtime's part in Subiquity, which calls it from its early, late and error commands.

ANSWERS=/autoinstall.yaml
SERVER_LOG=/var/log/installer/subiquity-server-debug.log

# The live system's server is for its user `installer`, who may use sudo.
start_sshd() {
    local unit
    for unit in ssh.socket ssh.service; do
        ! have systemctl || systemctl stop $unit || true
    done
    start_openssh
}

fill_in_answers() {
    local is_bios=true is_uefi=false
    [ "$(firmware_kind)" = bios ] || is_bios=false is_uefi=true
    sed -i -E -e "s|/dev/muster-chosen-disk|$DISK|g" -e "s/muster-volume-group/$(volume_group)/g" \
        -e "s/\"?muster-is-bios\"?/$is_bios/g" -e "s/\"?muster-is-uefi\"?/$is_uefi/g" $ANSWERS
}

# Subiquity reads its file again after the early commands, and only then looks at the disks.
prepare_install() {
    grep -qF /dev/muster-chosen-disk $ANSWERS || fail "$ANSWERS is not the file that muster made; nothing was written"
    clear_disks_for_layout
    fill_in_answers
    trust_certificates_here
    # curtin lends /run to the system in which it runs apt.
    [ -z "$CA_CERTIFICATES" ] || cat /etc/ssl/certs/ca-certificates.crt >/run/muster-certificates.pem
    note "Subiquity is installing on $DISK"
}

# The last line of a traceback names the exception. Others may follow, from the making of a crash report.
installer_cause() {
    sed -n '/ top level error$/,/^[0-9]\{4\}-/p' $SERVER_LOG 2>/dev/null | grep -E '^[A-Za-z_.]+(: |$)' | tail -n 1
}

installer_log() {
    grep -hs -v ' DEBUG ' $SERVER_LOG | tail -n 12
    tail -n 18 /var/log/installer/curtin-install.log 2>/dev/null
}

watch_installer() {
    note_task Subiquity "$(sed -n 's|.* start: subiquity/Install/[^ ]*: \(..*\)|\1|p' $SERVER_LOG 2>/dev/null | tail -n 1)"
}

# An operator's template with a `network` section has the last word. Subiquity writes its file in block style.
network_layer() {
    grep -q '^network:' $ANSWERS || echo netplan
}

before_configuring() {
    # What served the installer's apt gives way to the files that every Debian-like system gets.
    rm -f "$ROOT"/etc/apt/sources.list.d/installer-* "$ROOT"/etc/apt/trusted.gpg.d/installer-*
    ! system_has /etc/apt/apt.conf.d/94curtin-config ||
        edit_file /etc/apt/apt.conf.d/94curtin-config '\|/run/muster-certificates|d'
    has_layer netplan || return 0
    rm -f "$ROOT"/etc/netplan/00-installer-config*.yaml "$ROOT/etc/netplan/50-cloud-init.yaml" \
        "$ROOT/etc/cloud/cloud.cfg.d/90-installer-network.cfg"
    system_file always 0644 /etc/cloud/cloud.cfg.d/99-muster-network.cfg 'network: {config: disabled}
'
}
