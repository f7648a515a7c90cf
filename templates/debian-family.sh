# shellcheck shell=sh
# shellcheck disable=SC2154 # runtime.sh, the settings and the order set the upper-case names.
#
# What the runtime does alike in debian-installer and in Subiquity.

# For a disk that is too small, partman would take a layout of its own without asking.
clear_disks_for_layout() {
    step clear "clearing $DISK"
    [ $((DISK_BYTES / 1048576)) -ge "$LAYOUT_MIB" ] ||
        fail "the partitions need $LAYOUT_MIB MiB, and $DISK has $((DISK_BYTES / 1048576)); nothing was written"
    clear_ordered_disks
}

add_kernel_args() {
    extend_boot_entries
}
