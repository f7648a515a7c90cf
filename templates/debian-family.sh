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

# Another disk may hold the volume group of an earlier install, and two of one name do not boot.
volume_group() {
    echo "system_$(echo "$INSTALL_ID" | cut -c 1-8)"
}

add_kernel_args() {
    extend_boot_entries
}
