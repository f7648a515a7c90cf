# shellcheck shell=sh
# shellcheck disable=SC2153,SC2154 # muster sets the upper-case names, and main.sh the shared ones.
#
# Swap, SELinux, modules and sysctls: now, and after a restart.

has_swap() { [ "$(wc -l </proc/swaps)" -gt 1 ]; }

remove_swap() {
    [ "$SWAP" = off ] || return 0
    # Its kubelet has started, so it either has no swap or allows it.
    if is_joined; then
        ! has_swap || warn "swap is on; on a node that has joined, it is yours to switch off"
        return 0
    fi
    for unit in $(swap_units); do
        case $(unit_state "$unit") in
        # systemd cannot mask a unit whose file is in /etc.
        enabled) systemctl --quiet disable "$unit" ;;
        *) systemctl --quiet mask "$unit" ;;
        esac || fail "cannot switch $unit off; remove it from the image"
        changed "switched $unit off"
    done
    entry='^[[:space:]]*[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)'
    if grep -qsE "$entry" /etc/fstab; then
        # Without its line, systemd would find a swap partition by its type.
        systemctl --quiet mask swap.target
        sed -i --follow-symlinks -E "/$entry/s/^/#/" /etc/fstab
        systemctl daemon-reload
        changed "commented swap out of /etc/fstab"
    fi
    has_swap || return 0
    swapoff --all || true
    ! has_swap || fail "cannot switch swap off, most likely for lack of memory; restart the machine, and resume"
    changed "switched swap off"
}

# Generators make them of fstab, partition types and zram's settings.
swap_units() {
    # shellcheck disable=SC2086 # One word for each.
    systemctl list-unit-files --no-legend '*.swap' $SWAP_SERVICES |
        awk '$2 == "enabled" || $2 == "generated" { print $1 }'
}

relax_selinux() {
    [ "$SELINUX" = permissive ] && ! is_joined || return 0
    if have getenforce && [ "$(getenforce)" = Enforcing ]; then
        setenforce 0 || fail "cannot make SELinux permissive; give the step selinux = \"keep\""
        changed "made SELinux permissive"
    fi
    if grep -qsiE '^SELINUX="?enforcing' /etc/selinux/config; then
        sed -i --follow-symlinks 's/^SELINUX=.*/SELINUX=permissive/' /etc/selinux/config
        changed "made SELinux permissive in /etc/selinux/config"
    fi
}

load_module() {
    ! modprobe "$1" 2>/dev/null || return 0
    if [ -n "$family" ]; then
        package=$modules_package-$(uname -r)
        if "${family}_install" "$package"; then changed "installed $package"; fi
    fi
    # Rocky and Alma keep only the packages of their latest release.
    modprobe "$1" || fail "the running kernel has no module $1, and no repository has it for that kernel;" \
        "install the latest kernel with its extra modules (on EL: dnf install kernel kernel-modules-extra), restart, and resume"
}

# What systemd will set it to at the next boot.
boot_value() {
    /usr/lib/systemd/systemd-sysctl --cat-config |
        awk -F= -v key="$1" '{ gsub(/[ \t]/, ""); sub(/^-/, ""); gsub("/", ".") } $1 == key { value = $2 } END { print value }'
}

prepare_kernel() {
    for module in $MODULES; do
        load_module "$module"
        grep -qsxF "$module" /etc/modules-load.d/*.conf /usr/lib/modules-load.d/*.conf && continue
        # shellcheck disable=SC2086 # A line for each.
        put 644 /etc/modules-load.d/muster-kubernetes.conf "$(printf '%s\n' $MODULES)"
        changed "the modules $MODULES load at boot"
    done
    for key in $SYSCTLS; do
        if [ "$(boot_value "$key")" != 1 ]; then
            # Its name sorts after those of the files that harden a system, which forbid forwarding.
            # shellcheck disable=SC2086
            put 644 /etc/sysctl.d/zz-muster-kubernetes.conf "$(printf '%s = 1\n' $SYSCTLS)"
            [ "$(boot_value "$key")" = 1 ] || fail "a later file in /etc/sysctl.d unsets $key; remove its line"
            changed "$SYSCTLS are set at boot"
        fi
        file=/proc/sys/$(echo "$key" | tr . /)
        [ "$(cat "$file")" != 1 ] || continue
        echo 1 >"$file" || fail "cannot set $key; a node needs a kernel of its own"
        changed "set $key"
    done
}
