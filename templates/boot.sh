# shellcheck shell=sh
# shellcheck disable=SC3043 # Every shell that an installer ships has `local`.
# shellcheck disable=SC2154 # runtime.sh and the order set the upper-case names.
#
# What the next boot needs: the network still first, a loader that iPXE finds, and the stamp.

# provide_fallback_loader MOUNTED_ESP. Firmware and iPXE start EFI/BOOT/BOOT<arch>.EFI from a disk
# that they have no boot entry for.
provide_fallback_loader() {
    local arch loader name fallback="$1/EFI/BOOT"
    case $(uname -m) in x86_64) arch=x64 ;; aarch64) arch=aa64 ;; i?86) arch=ia32 ;; *) arch=$(uname -m) ;; esac
    for loader in "$1"/EFI/*/"shim$arch.efi" "$1"/EFI/*/"grub$arch.efi" "$1/EFI/systemd/systemd-boot$arch.efi" ''; do
        case $loader in "$1"/EFI/[Bb][Oo][Oo][Tt]/*) continue ;; esac
        [ ! -f "$loader" ] || break
    done
    if [ ! -f "$fallback/boot$arch.efi" ]; then
        [ -n "$loader" ] || fail "the EFI system partition has no boot loader for $arch"
        mkdir -p "$fallback"
        # shellcheck disable=SC2018,SC2019 # debian-installer's tr has no classes.
        cp "$loader" "$fallback/$(echo "boot$arch.efi" | tr a-z A-Z)"
    elif [ ! -f "$fallback/fb$arch.efi" ]; then
        loader=
    fi
    # shim prefers fb<arch>.efi to GRUB, and that program puts the disk first in the boot order.
    if [ -n "$loader" ] && [ -f "${loader%/*}/grub$arch.efi" ]; then
        for name in "grub$arch.efi" "mm$arch.efi" grub.cfg; do
            [ ! -f "${loader%/*}/$name" ] || cp "${loader%/*}/$name" "$fallback/"
        done
        rm -f "$fallback/fb$arch.efi"
    fi
}

# boot_variable NAME: the entries that one of UEFI's variables lists, a line each, such as 0003.
boot_variable() {
    local path="/sys/firmware/efi/efivars/$1-8be4df61-93ca-11d2-aa0d-00e098032b8c"
    [ -e "$path" ] || return 0
    # shellcheck disable=SC2002,SC2018,SC2019 # od cannot seek in efivarfs; debian-installer's tr has no classes.
    cat "$path" | od -An -v -tx2 -j4 2>/dev/null | tr -s ' ' '\n' | tr a-z A-Z | grep . || true
}

# Installers put their system first, and the machine would never ask muster again. Only a machine
# that had the network first gets it there again.
remember_boot_order() {
    local current
    current=$(boot_variable BootCurrent)
    [ "$(boot_variable BootOrder | head -n 1)" != "$current" ] || echo "$current" >"$RUN/first-boot-entry"
}

restore_boot_order() {
    local first order
    first=$(cat "$RUN/first-boot-entry" 2>/dev/null) || return 0
    if [ -z "$first" ] || [ "$(boot_variable BootOrder | head -n 1)" = "$first" ]; then return 0; fi
    order=$first$(boot_variable BootOrder | grep -vx "$first" | sed 's/^/,/' | tr -d '\n')
    { have efibootmgr && efibootmgr -q -o "$order"; } ||
        note "the installed system has put itself before the network in the boot order"
}

# The stamp is the 512 bytes before 1 MiB, where neither a partition table nor a loader lies.
stamp_disk() {
    local start stamp="$RUN/stamp"
    start=$(cat "/sys/block/$DISK_NAME/$DISK_NAME"*/start 2>/dev/null | sort -n | head -n 1)
    dd if="$DISK" of="$stamp" bs=512 skip=2047 count=1 2>/dev/null
    # An image taken from an installed disk brings that install's stamp along.
    if [ "${start:-0}" -ge 2048 ] && { holds_only '\000' "$stamp" || grep -q '^muster-install-id=' "$stamp"; }; then
        { echo "muster-install-id=$INSTALL_ID" && dd if=/dev/zero bs=461 count=1 2>/dev/null; } >"$stamp"
        dd if="$stamp" of="$DISK" bs=512 seek=2047 count=1 2>/dev/null || fail "cannot write to $DISK"
        sync
    else
        note "the system uses the sector before 1 MiB, so the disk gets no install stamp"
    fi
}
