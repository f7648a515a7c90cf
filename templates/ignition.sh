# shellcheck shell=sh
# shellcheck disable=SC3043 # CoreOS's shell is bash.
# shellcheck disable=SC2154 # runtime.sh and the order set the upper-case names.
#
# The runtime's part in a live CoreOS: coreos-installer writes the system that the live one is made of.

# The live config has set up the system's own server.
start_sshd() {
    systemctl start sshd.service && cut -d ' ' -f 1,2 /etc/ssh/ssh_host_*_key.pub >"$RUN/host_key.pub"
}

# The installed system has the same Ignition, and would stop in its first boot, where nobody sees why.
check_ignition_version() {
    local program minor
    for program in /usr/lib/dracut/modules.d/*ignition/ignition; do
        minor=$("$program" -version 2>/dev/null | sed -n 's/^[^0-9]*2\.\([0-9][0-9]*\)\..*/\1/p')
        [ "${minor:-$IGNITION_FIRST_READER}" -ge "$IGNITION_FIRST_READER" ] ||
            fail "one of the profile's Ignition configs needs Ignition 2.$IGNITION_FIRST_READER, and this image has 2.$minor; lower its spec, or use a newer image"
    done
}

# CoreOS finds its /boot by label, and refuses to start if there are two.
check_boot_label() {
    local device erased
    # shellcheck disable=SC2046 # Kernel names hold no spaces.
    erased=$(disk_stacks "$DISK_NAME" $(each_wipe_disk kernel_name))
    for device in $(blkid -c /dev/null -o device -t LABEL=boot); do
        printf '%s\n' "$erased" | grep -qxF -e "$(readlink -f "$device" | sed 's|^/dev/||')" ||
            fail "$device is labelled \"boot\", and CoreOS does not start beside it; name its disk in \`wipe_disks\`"
    done
}

# --- The config

# Prints a resource that holds standard input.
json_resource() {
    printf '{"source":"data:;base64,%s"}' "$(base64 -w 0)"
}

# json_file PATH. It is the one below $ROOT.
json_file() {
    printf '{"path":"%s","mode":%d,"overwrite":true,"contents":%s}' "$1" "0$(stat -c %a "$ROOT$1")" "$(json_resource <"$ROOT$1")"
}

# Prints their paths. Made here, so that muster knows them before it meets the system.
add_host_keys() {
    local type key
    [ "$HAS_OWN_HOST_KEYS" = no ] || return 0
    mkdir -p "$ROOT/etc/ssh"
    for type in ed25519 ecdsa; do
        key=/etc/ssh/ssh_host_${type}_key
        # In FIPS mode there is no ed25519.
        ssh-keygen -q -t $type -N '' -C '' -f "$ROOT$key" </dev/null >&2 || continue
        cut -d ' ' -f 1,2 "$ROOT$key.pub" >>"$INSTALLED_HOST_KEYS"
        printf '%s\n' $key $key.pub
    done
}

# Prints its path. At the first boot, shim puts the disk before the network. Taking that program out of the
# EFI partition, as for other systems, would leave there a GRUB that CoreOS never updates.
add_boot_order_step() {
    local step=/etc/muster/first-boot/0000-boot-order first
    remember_boot_order
    first=$(cat "$RUN/first-boot-entry" 2>/dev/null) || return 0
    [ -n "$first" ] || return 0
    mkdir -p "$ROOT${step%/*}"
    cat >"$ROOT$step" <<STEP
others=\$(efibootmgr | sed -n 's/^BootOrder: /,/p' | sed 's/,$first//')
efibootmgr -q -o "$first\$others" || echo 'the network stays behind the disk in the boot order'
STEP
    echo $step
}

# muster's config, then the files that only the machine can make. The second wins over all of the first.
whole_config() {
    local start='{"ignition":{"version":"3.3.0"' files
    files=$({ add_host_keys && add_boot_order_step; } | json_array json_file)
    printf '%s,"config":{"merge":[%s,%s]}}}\n' "$start" "$(printf %s "$IGNITION_CONFIG" | json_resource)" \
        "$(printf '%s},"storage":{"files":%s}}' "$start" "$files" | json_resource)"
}

# --- coreos-installer

# It prints a line a second, such as "Read disk 1.2 GiB/2.5 GiB (48%)". All others go to the log.
follow_installer() {
    local line percent reported=0
    while IFS= read -r line; do
        case $line in
        'Read '*'%)')
            percent=${line##*(} && percent=${percent%??}
            [ "$percent" -ge $((reported + 10)) ] || continue
            note "writing CoreOS: $percent%" "$percent" </dev/null
            reported=$percent
            ;;
        *) printf '%s\n' "$line" | tee -a "$RUN/installer.log" ;;
        esac
    done
}

# Its first error, with the causes that are indented below that.
installer_cause() {
    sed -n '/^Error: /,$p' "$RUN/installer.log" | sed -n -e '1s/^Error: //p' -e '2,${/^Error: /q;}' -e 's/^  *\([0-9]*: \)\{0,1\}//p' |
        sed '$!s/$/: /' | tr -d '\n'
}

run_installer() {
    local status cause
    : >"$RUN/installer.log"
    set -f
    # Without --offline, a live system that lacks its own image would download Fedora's.
    # shellcheck disable=SC2086 # Kernel arguments hold no spaces.
    set -- install --offline --ignition-file "$ROOT/config.ign" $COREOS_OPTIONS
    set +f
    # The first boot needs the network before its config is applied, if that config names a URL.
    set -- "$@" --copy-network --network-dir "$ROOT/etc/NetworkManager/system-connections" "$DISK"
    {
        status=0
        coreos-installer "$@" </dev/null 2>&1 || status=$?
        echo $status >"$RUN/installer.status"
    } | follow_installer
    read -r status <"$RUN/installer.status"
    [ "$status" != 0 ] || return 0
    cause=$(installer_cause)
    fail "coreos-installer failed: ${cause:-it ended with status $status}"
}

install_system() {
    step check-system "checking that CoreOS can start on this machine"
    have coreos-installer || fail "this image has no coreos-installer; use a live CoreOS"
    check_ignition_version
    check_boot_label

    # shellcheck disable=SC2034 # system_files reads it.
    ROOT=$RUN/staged LAYERS=network-manager
    rm -rf "$ROOT"
    system_files
    whole_config >"$ROOT/config.ign"

    step clear "clearing $DISK"
    clear_ordered_disks
    step write-image "coreos-installer is writing $DISK"
    run_installer
    step stamp "stamping the disk"
    stamp_disk
}
