# shellcheck shell=sh
# shellcheck disable=SC3043 # Anaconda's shell is bash.
# shellcheck disable=SC2154 # runtime.sh and the order set the upper-case names.
#
# The runtime's part in Anaconda. The kickstart file calls it from %pre, %post and %onerror.

# `inst.sshd` starts a server that lets root in without a password.
start_sshd() {
    ! have systemctl || systemctl stop anaconda-sshd.service || true
    start_openssh
}

# %pre writes the storage section from what this leaves.
prepare_install() {
    step clear "clearing $DISK"
    clear_ordered_disks
    trust_certificates_here
    # Another disk may hold the volume group of an earlier install, and two of one name do not boot.
    printf 'disk=%s\nvolume_group=system_%s\n' "$DISK_NAME" "$(echo "$INSTALL_ID" | cut -c 1-8)" >"$RUN/target"
    note "Anaconda is installing on $DISK"
}

anaconda_logs() {
    cat /tmp/packaging.log /tmp/dbus.log /tmp/anaconda.log 2>/dev/null
}

# The last line of a traceback names the exception.
installer_cause() {
    {
        anaconda_logs | grep -E ' (ERR|CRT) ' | sed -E 's/^.* (ERR|CRT) +//'
        grep -hsE '^[A-Za-z_.]+(Error|Exception): ' /tmp/anaconda.log
        grep -hs -A 3 ' ERR kickstart.parsing: ' /tmp/anaconda.log | sed 's/^.* ERR kickstart.parsing: //' | tr '\n' ' '
    } | grep . | tail -n 1
}

installer_log() {
    tail -n 10 /tmp/packaging.log 2>/dev/null
    tail -n 20 /tmp/anaconda.log
}

# Anaconda runs no %onerror for a kickstart file that it cannot parse.
watch_installer() {
    local task
    if grep -qs ' ERR kickstart.parsing: ' /tmp/anaconda.log; then
        installer_cause
        return
    fi
    task=$(anaconda_logs | sed -n 's/.*Task started: //p' | tail -n 1)
    [ "$task" != "$(cat "$RUN/task" 2>/dev/null)" ] || return 0
    printf '%s\n' "$task" >"$RUN/task"
    note "Anaconda: $task"
}

# An operator's template that sets up a device has the last word.
network_layer() {
    grep -qsE '^ *network .*--device' /run/install/ks.cfg || echo network-manager
}

# Anaconda copies its own connections, which would compete with ours.
before_configuring() {
    ! has_layer network-manager ||
        rm -f "$ROOT"/etc/sysconfig/network-scripts/ifcfg-* "$ROOT"/etc/NetworkManager/system-connections/*
}

# Anaconda labels /etc, /root and most of /var after %post, and nothing else.
after_configuring() {
    ! system_has /usr/sbin/restorecon || in_system restorecon -iR /home /opt /srv /usr/local </dev/null || true
}
