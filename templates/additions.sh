# shellcheck shell=sh
# shellcheck disable=SC3043 # Every shell that an installer ships has `local`.
# shellcheck disable=SC2153,SC2154 # runtime.sh and the order set the upper-case names.
#
# Packages and kernel arguments for the system at $ROOT, where its installer has not seen to them.

add_packages() {
    [ -n "$PACKAGES" ] || return 0
    step packages "installing $PACKAGES"
    set -f
    # shellcheck disable=SC2086 # One word for each.
    set -- $PACKAGES
    set +f
    if has_layer apt; then
        # Without it, a package's scripts would start its services here.
        if ! system_has /usr/sbin/policy-rc.d; then
            system_file always 0755 /usr/sbin/policy-rc.d "$(printf '#!/bin/sh\nexit 101')"
            system_path /usr/sbin/policy-rc.d >>"$RUN/lent-files"
        fi
        in_system apt-get -q update </dev/null &&
            in_system apt-get -qy -o Dpkg::Options::=--force-confold install "$@" </dev/null
    elif has_layer dnf; then
        in_system dnf -y install "$@" </dev/null
    else
        fail "the system has neither apt nor dnf to install \`packages\` with"
    fi || fail "the system's package manager could not install: $PACKAGES"
}

# extend_lines FILE PATTERN TEXT: adds TEXT to each line that matches. Fails if none does.
extend_lines() {
    grep -qsE "$2" "$1" || return
    TEXT=$3 awk "/$2/"' { $0 = $0 " " ENVIRON["TEXT"] } { print }' "$1" >"$RUN/extended" && cat "$RUN/extended" >"$1"
}

# In the menu as it is, and in what the next kernel's entry is made from.
extend_boot_entries() {
    local file found=
    [ -n "$KERNEL_ARGS" ] || return 0
    for file in "$ROOT"/boot/grub/grub.cfg "$ROOT"/boot/grub2/grub.cfg; do
        [ -L "$file" ] || ! extend_lines "$file" '^[[:space:]]*linux(efi|16)?[[:space:]]' "$GRUB_KERNEL_ARGS" || found=yes
    done
    for file in "$ROOT"/boot/loader/entries/*.conf; do
        [ -L "$file" ] || ! extend_lines "$file" '^options[[:space:]]' "$KERNEL_ARGS" || found=yes
    done
    extend_lines "$(system_path /etc/kernel/cmdline)" . "$KERNEL_ARGS" || true
    if has_layer apt; then
        system_file always 0644 /etc/default/grub.d/99-muster.cfg "$GRUB_DEFAULTS"
    elif system_has /etc/default/grub; then
        system_append always 0644 /etc/default/grub "$GRUB_DEFAULTS"
    fi
    [ -n "$found" ] || note "the system has no GRUB menu or boot entry under /boot, so it gets no kernel arguments"
}
