# shellcheck shell=sh
# shellcheck disable=SC3043 # busybox's shell has `local`.
# shellcheck disable=SC2154 # runtime.sh, the settings and the order set the upper-case names.
#
# The runtime's part in debian-installer, whose busybox has no od, tee, timeout or xargs.

SYSLOG=/var/log/syslog

after_hello() {
    # The installer takes `muster.status` for a module's option, and would copy its token to the system.
    rm -f /var/lib/register-module/muster.params
    trust_mirror
    watch_until_handed_over </dev/null >/dev/null 2>&1 &
}

# The installer copies /etc/ssl/certs/*.crt into the system before it runs apt there.
trust_mirror() {
    [ -n "$MIRROR_CERTIFICATES" ] || return 0
    mkdir -p /etc/ssl/certs
    printf %s "$MIRROR_CERTIFICATES" >/etc/ssl/certs/muster.crt
    echo 'ca_certificate = /etc/ssl/certs/muster.crt' >>/etc/wgetrc
}

# The preseed asks for the component that holds sshd, and that brings no account to separate privileges with.
start_sshd() {
    have sshd || return
    grep -q '^sshd:' /etc/passwd || echo 'sshd:*:100:65534::/run/sshd:/bin/false' >>/etc/passwd
    start_openssh
}

# partman formats swap and uses EFI partitions wherever it finds them.
hide_other_disks() {
    local name path
    settle_devices
    for name in $(list_disks); do
        [ "$name" != "$DISK_NAME" ] || continue
        for path in "/sys/block/$name" "/sys/block/$name/$name"*; do rm -f "/dev/${path##*/}"; done
    done
}

# partman's early command loads the answers that this leaves.
prepare_install() {
    clear_disks_for_layout
    {
        echo "d-i partman-auto/disk string $DISK"
        echo "d-i grub-installer/bootdev string $DISK"
        echo "d-i partman-auto-lvm/new_vg_name string $(volume_group)"
    } >"$RUN/answers"
    hide_other_disks
    note "debian-installer is installing on $DISK"
}

# --- Watching. The installer has no hook for errors: it shows each as a question, and waits.

# With DEBCONF_DEBUG=5, the log has every request to debconf and its reply.
waiting_question() {
    local talk
    talk=$(tail -c 65536 "$SYSLOG" | grep -E ' (debconf|frontend): (-->|<--) ' | tail -n 40)
    case $talk in *' --> GO' | *' --> GO ') ;; *) return 0 ;; esac
    printf '%s\n' "$talk" |
        sed -n -e '/ --> INPUT /{s/.* --> INPUT [a-z]* //;h;}' -e '/ <-- 0 question will be asked/{g;p;}' | tail -n 1
}

question_title() {
    sed -n "\\|^Name: $1\$|,/^\$/s/^Description: //p" /var/lib/cdebconf/templates.dat | head -n 1
}

installer_cause() {
    local question title
    question=$(waiting_question)
    if [ -n "$question" ]; then
        title=$(question_title "$question")
        echo "debian-installer waits at its console with $question${title:+ ($title)}"
    else
        tail -c 65536 "$SYSLOG" | sed -n "s/.* Menu item '\(.*\)' failed.*/debian-installer's step \1 has failed/p" | head -n 1
    fi
}

# That of the present step. debconf's lines hold the answers, passwords among them.
installer_log() {
    grep -vE ' (debconf|frontend|kernel): ' "$SYSLOG" | tail -n 30 |
        sed -n -e "/ Menu item '.*' selected/{h;b end" -e '}' -e H -e ':end' -e "\${g;p;}" | grep .
}

watch_installer() {
    installer_cause
    note_task debian-installer "$(sed -n "s/.* Menu item '\(.*\)' selected.*/\1/p" "$SYSLOG" | tail -n 1)"
}

# It posts no progress, which would tell muster that the disk is being written.
watch_until_handed_over() {
    local cause
    while sleep 2 && [ ! -e "$HANDED_OVER" ]; do
        cause=$(installer_cause)
        [ -n "$cause" ] || continue
        installer_log >>"$LOG" 2>&1
        report_failure installer "$cause"
        return
    done
}

# --- The installed system

# Debian's standard system has ifupdown, and a desktop's NetworkManager leaves its cards alone.
network_layer() {
    echo ifupdown
}

before_configuring() {
    local sources=/etc/apt/sources.list
    # The installer's own lines for the card that booted would compete with ours.
    system_file always 0644 /etc/network/interfaces 'source /etc/network/interfaces.d/*

auto lo
iface lo inet loopback
'
    # For a disc's unsigned archive the installer has switched off the checks of every archive.
    if system_has /etc/apt/apt.conf.d/00AllowUnauthenticated && grep -qs /_/repo/ "$(system_path $sources)"; then
        edit_file $sources '\|/_/repo/|s/^deb http/deb [trusted=yes] http/'
        rm "$(system_path /etc/apt/apt.conf.d/00AllowUnauthenticated)"
    fi
}

# The installer drops a repository that it cannot verify and goes on, so it is given none of ours.
install_packages() {
    [ "$HAS_REPOSITORIES" = no ] || add_packages
}
