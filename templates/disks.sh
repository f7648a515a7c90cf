# shellcheck shell=sh
# shellcheck disable=SC3043 # Every shell that an installer ships has `local`.
# shellcheck disable=SC2154 # runtime.sh and the order set the upper-case names.
#
# The disks that an order names.

# Prints why the ordered disk must not be written, if there is a reason.
disk_objection() {
    local name="$1" contents signature stamped_id
    if ! list_disks | grep -qxF -e "$name"; then
        echo "$DISK_PATH is not a disk of this machine"
    elif [ "$(disk_serial "$name")" != "$DISK_SERIAL" ]; then
        echo "$DISK_PATH has serial '$(disk_serial "$name")', but the order is for '$DISK_SERIAL'"
    elif [ "$(disk_wwn "$name")" != "$DISK_WWN" ]; then
        echo "$DISK_PATH has WWN '$(disk_wwn "$name")', but the order is for '$DISK_WWN'"
    elif [ "$(disk_bytes "$name")" != "$DISK_BYTES" ]; then
        echo "$DISK_PATH has $(disk_bytes "$name") bytes, but the order is for $DISK_BYTES"
    elif [ "$(json_flag_file "/sys/block/$name/ro")" = true ]; then
        echo "$DISK_PATH is read-only"
    else
        [ "$ORDER_WIPE" = yes ] || examine_disk "$name"
        [ "$ORDER_WIPE" != yes ] && [ "$contents" != blank ] || return 1
        echo "$DISK_PATH is $contents${signature:+ ($signature)}, and the order does not allow a wipe"
    fi
}
