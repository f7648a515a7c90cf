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
    [ $((DISK_BYTES / 1048576)) -gt "$SIZED_MIB" ] ||
        fail "the partitions need more than $SIZED_MIB MiB, and $DISK has $((DISK_BYTES / 1048576)); nothing was written"
    clear_ordered_disks
    trust_certificates_here
    printf 'disk=%s\nvolume_group=%s\n' "$DISK_NAME" "$(volume_group)" >"$RUN/target"
    note "Anaconda is installing on $DISK"
}

anaconda_logs() {
    cat /tmp/packaging.log /tmp/dbus.log /tmp/anaconda.log 2>/dev/null
}

# last_entry PATTERN: the last line of the logs that matches, with the lines that continue it.
last_entry() {
    anaconda_logs | awk -v start="$1" '$0 ~ start { entry = $0; open = 1; next }
        /^[0-9][0-9]:/ { open = 0 } open && NF { entry = entry " " $0 } END { if (entry) print entry }'
}

# Prints the header of a script that has failed and may not. Anaconda logs the failure of any.
failed_script() {
    local line
    for line in $(anaconda_logs | sed -n 's/.*Error code [0-9]* running the kickstart script at line \([0-9]*\).*/\1/p'); do
        sed -n "${line}s/^ *\(%.*--erroronfail.*\)/the kickstart's \1 at line $line has failed/p" /run/install/ks.cfg
    done
}

# Anaconda runs no %onerror for these.
unreported_error() {
    { last_entry ' ERR kickstart.parsing: ' | sed 's/^.* ERR kickstart.parsing: //' && failed_script; } | head -n 1
}

# The end of a traceback names the exception.
installer_cause() {
    {
        unreported_error
        last_entry '^[A-Za-z_.]+(Error|Exception): '
        last_entry ' (ERR|CRT) ' | sed -E 's/^[^ ]+ (ERR|CRT) +//'
    } | head -n 1
}

installer_log() {
    local log newest=
    tail -n 8 /tmp/packaging.log 2>/dev/null
    tail -n 14 /tmp/anaconda.log
    for log in /tmp/ks-script-*.log; do
        # shellcheck disable=SC3013 # Anaconda's shell is bash.
        [ ! -s "$log" ] || [ "$newest" -nt "$log" ] || newest=$log
    done
    [ -z "$newest" ] || tail -n 8 "$newest"
}

watch_installer() {
    unreported_error
    note_task "Anaconda" "$(anaconda_logs | sed -n 's/.*Task started: //p' | tail -n 1)"
}

add_kernel_args() {
    grep -qsE '^ *bootloader .*--append' /run/install/ks.cfg || extend_boot_entries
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
