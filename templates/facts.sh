# shellcheck shell=sh
# shellcheck disable=SC3043 # Every shell that an installer ships has `local`.
# shellcheck disable=SC2154 # runtime.sh sets the upper-case names.
#
# What the machine is made of, as JSON. It only reads.

tidy() {
    printable | sed -n -e 's/^ *//' -e 's/ *$//' -e '/./{' -e 's/^\(.\{255\}\).*/\1/' -e p -e q -e '}'
}

# The first line of text in the files given.
first_value() {
    cat "$@" 2>/dev/null | tidy
}

# udev_value DISK KEY…: the first of these properties that the disk has.
udev_value() {
    local properties key
    properties=$(udevadm info --query=property --path="/sys/block/$1" 2>/dev/null) || return 0
    shift
    for key; do
        printf '%s\n' "$properties" | sed -n "s/^$key=//p"
    done
}

list_disks() {
    local path
    for path in /sys/block/*; do
        case ${path##*/} in
        loop* | ram* | zram* | dm-* | md* | sr* | fd* | nbd* | mmcblk*boot* | mmcblk*rpmb) continue ;;
        esac
        [ -e "$path/device" ] || continue
        [ "$(cat "$path/hidden" 2>/dev/null)" != 1 ] || continue
        echo "${path##*/}"
    done
}

disk_bytes() {
    echo $(($(cat "/sys/block/$1/size" 2>/dev/null || echo 0) * 512))
}

disk_serial() {
    {
        udev_value "$1" ID_SCSI_SERIAL ID_SERIAL_SHORT
        cat "/sys/block/$1/serial" "/sys/block/$1/device/serial"
        tail -c +5 "/sys/block/$1/device/vpd_pg80"
    } 2>/dev/null | tidy
}

disk_wwn() {
    {
        udev_value "$1" ID_WWN_WITH_EXTENSION ID_WWN
        cat "/sys/block/$1/wwid"
        sed -n 's/^naa\./0x/p' "/sys/block/$1/device/wwid"
    } 2>/dev/null | tidy
}

# sysfs cuts a SATA disk's model to 16 characters.
disk_model() {
    {
        udev_value "$1" ID_MODEL_ENC | sed 's/\\x20/ /g' | grep -vF '\x' || true
        cat "/sys/block/$1/device/model" "/sys/block/$1/device/name"
    } 2>/dev/null | tidy
}

# "Virtual Disk" is not among these: hypervisors and RAID controllers call real disks that.
is_virtual_media() {
    echo "$(first_value "/sys/block/$1/device/vendor") $(first_value "/sys/block/$1/device/model")" |
        grep -qiE '^(iDRAC|iLO|ATEN|AMI|Avocent|OpenBMC) |Virtual ?(Floppy|F?DD|HDisk|CD|Media|Flash)|vKVM|File-.* Gadget'
}

# Where nothing has assembled the paths, they show as disks with the same WWN and serial.
is_multipath_member() {
    local wwid twin
    ! grep -qs '^mpath-' "/sys/block/$1/holders/"*/dm/uuid || return 0
    wwid=$(first_value "/sys/block/$1/device/wwid")
    case $wwid in naa.* | eui.*) ;; *) return 1 ;; esac
    # shellcheck disable=SC2013 # Kernel names hold no spaces.
    for twin in $(grep -slxF -e "$wwid" /sys/block/*/device/wwid | cut -d / -f 4); do
        [ "$twin" = "$1" ] || [ "$(disk_serial "$twin")" != "$(disk_serial "$1")" ] || return 0
    done
    return 1
}

json_flag() {
    if "$@"; then echo true; else echo false; fi
}

disk_transport() {
    case $(readlink -f "/sys/block/$1") in
    */usb[0-9]*) echo usb ;;
    */nvme*) echo nvme ;;
    */ata[0-9]*) echo sata ;;
    */virtio[0-9]*) echo virtio ;;
    */end_device-*) echo sas ;;
    */rport-*) echo fc ;;
    */session[0-9]*) echo iscsi ;;
    */mmc*) echo mmc ;;
    */vbd-*) echo xen ;;
    */target[0-9]*) echo scsi ;;
    esac
}

# Sets `contents`, `signature` and `stamped_id`. Only reads.
examine_disk() {
    local device="/dev/$1" ends="$RUN/disk-ends" sectors found status=0 table
    contents=unreadable signature='' stamped_id=''
    sectors=$(($(disk_bytes "$1") / 512))
    [ "$sectors" -ge 2048 ] || return 0
    {
        dd if="$device" bs=1048576 count=1 &&
            dd if="$device" bs=512 skip=$((sectors - 2048)) count=2048
    } >"$ends" 2>/dev/null || return 0
    [ "$(wc -c <"$ends")" -eq 2097152 ] || return 0

    found=$(blkid -p -o export "$device" 2>/dev/null) || status=$?
    table=$(printf '%s\n' "$found" | sed -n 's/^PTTYPE=//p')
    signature=${table:-$(printf '%s\n' "$found" | sed -n 's/^TYPE=//p')}
    [ -z "$table" ] || stamped_id=$(dd if="$ends" bs=512 skip=2047 count=1 2>/dev/null |
        printable | sed -n '1s/^muster-install-id=\([0-9a-fA-F]\{32\}\)$/\1/p')

    # blkid exits with 8 for several signatures at once, and with 2 for none.
    if [ -n "$signature" ] || [ "$status" = 8 ]; then
        contents=used
    elif ! holds_only '\000' "$ends" && ! holds_only '\377' "$ends"; then
        contents=used
    elif [ "$status" = 2 ] || [ "$status" = 0 ]; then
        contents=blank
    fi
}

# holds_only BYTE FILE. A tr that fails must not pass for one that found nothing.
holds_only() {
    [ "$({ tr -d "$1" <"$2" || echo failed; } | wc -c)" -eq 0 ]
}

disk_facts() {
    local sys="/sys/block/$1" contents signature stamped_id
    examine_disk "$1"
    printf '{"path":%s,"links":%s,"bytes":%s,"serial":%s,"wwn":%s,"model":%s,"transport":"%s",' \
        "$(json_string "/dev/$1")" \
        "$(udev_value "$1" DEVLINKS | tr ' ' '\n' | grep -E '/by-(id|path)/' | sort | json_array json_string)" \
        "$(disk_bytes "$1")" "$(json_string "$(disk_serial "$1")")" "$(json_string "$(disk_wwn "$1")")" \
        "$(json_string "$(disk_model "$1")")" "$(disk_transport "$1")"
    printf '"virtual_media":%s,"multipath":%s,' "$(json_flag is_virtual_media "$1")" "$(json_flag is_multipath_member "$1")"
    printf '"removable":%s,"read_only":%s,"rotational":%s,"contents":"%s","signature":%s,"install_id":"%s"}' \
        "$(json_flag_file "$sys/removable")" "$(json_flag_file "$sys/ro")" \
        "$(json_flag_file "$sys/queue/rotational")" "$contents" "$(json_string "$signature")" "$stamped_id"
}

list_nics() {
    local path
    for path in /sys/class/net/*; do
        # Type 1 is Ethernet: other links have addresses that are no MACs.
        if [ -e "$path/device" ] && [ "$(cat "$path/type")" = 1 ]; then echo "${path##*/}"; fi
    done
}

nic_facts() {
    printf '{"name":%s,"mac":%s,"carrier":%s}' "$(json_string "$1")" \
        "$(json_string "$(cat "/sys/class/net/$1/address")")" "$(json_flag_file "/sys/class/net/$1/carrier")"
}

firmware_kind() {
    if [ -d /sys/firmware/efi ]; then echo uefi; else echo bios; fi
}

machine_facts() {
    local dmi=/sys/class/dmi/id tree=/sys/firmware/devicetree/base memory_kib
    memory_kib=$(sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo)
    printf '{"arch":%s,"firmware":"%s","cpus":%s,"cpu_model":%s,"memory_bytes":%s,' \
        "$(json_string "$(uname -m)")" "$(firmware_kind)" "$(grep -c '^processor' /proc/cpuinfo)" \
        "$(json_string "$(sed -n 's/^model name[^:]*://p' /proc/cpuinfo | tidy)")" $((memory_kib * 1024))
    printf '"vendor":%s,"product":%s,"serial":%s,"uuid":%s,"nics":%s,"disks":%s}' \
        "$(json_string "$(first_value $dmi/sys_vendor)")" \
        "$(json_string "$(first_value $dmi/product_name $tree/model)")" \
        "$(json_string "$(first_value $dmi/product_serial $tree/serial-number)")" \
        "$(json_string "$(first_value $dmi/product_uuid)")" \
        "$(list_nics | json_array nic_facts)" "$(list_disks | json_array disk_facts)"
}
