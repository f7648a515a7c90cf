# shellcheck shell=sh
# shellcheck disable=SC3043 # Every shell that an installer ships has `local`.
# shellcheck disable=SC2154 # The settings precede this file, and the order brings the rest.
#
# The handshake with muster: report the machine, wait for an order, check it, obey it.
# An installer follows this file and defines `install_system`, which may call `step`, `note`
# and `fail`, and lists the installed system's public host keys in $INSTALLED_HOST_KEYS.

log() {
    printf 'muster: %s\n' "$*" >>"$LOG"
    printf 'muster: %s\n' "$*" >&4 || true
}

have() {
    command -v "$1" >/dev/null 2>&1
}

uptime_seconds() {
    local seconds _
    IFS=. read -r seconds _ </proc/uptime
    echo "$seconds"
}

reboot_machine() {
    log "rebooting: $1"
    sync
    reboot -f
    echo b >/proc/sysrq-trigger
    exit 1
}

# --- JSON

# Firmware strings and logs hold any bytes at all; ASCII is always valid UTF-8.
printable() {
    tr -d '\000\r' | tr '\t' ' ' | tr -c '\n -~' '?'
}

json_string() {
    case $1 in
    *[!A-Za-z0-9\ ._:/+=@,-]*)
        printf '"%s"' "$(printf '%s\n' "$1" | printable |
            sed -e 's/[\\"]/\\&/g' -e '$!s/$/\\n/' | tr -d '\n')"
        ;;
    *) printf '"%s"' "$1" ;;
    esac
}

# An array of the lines of standard input, each passed through the command given.
json_array() {
    local line separator=
    printf '['
    while IFS= read -r line; do
        [ -n "$line" ] || continue
        printf %s "$separator"
        "$@" "$line" </dev/null
        separator=,
    done
    printf ']'
}

json_flag_file() {
    if [ "$(cat "$1" 2>/dev/null)" = 1 ]; then echo true; else echo false; fi
}

# --- Events

# http_request URL OUTPUT [JSON_FILE]: prints the status, or 000 without a whole answer.
http_request() {
    local url="$1" output="$2" body="${3-}" answer whole=yes
    if have curl; then
        set -- curl -gs --noproxy '*' --connect-timeout 5 -m 30 -o "$output" -w '%{http_code}'
        [ -z "$body" ] ||
            set -- "$@" -H 'Content-Type: application/json' -H Expect: --data-binary "@$body"
        answer=$("$@" "$url") || whole=no
    else
        set -- wget -q -S -O "$output"
        [ -z "$body" ] || set -- "$@" --header 'Content-Type: application/json' --post-file "$body"
        # Some builds of busybox's wget have no timeout of their own.
        ! have timeout || set -- timeout 30 "$@"
        answer=$(http_proxy='' "$@" "$url" 2>&1) || whole=no
        answer=$(printf '%s\n' "$answer" | sed -n 's|.*HTTP/1\.[01] \([0-9]\{3\}\).*|\1|p' | tail -n 1)
    fi
    case $whole:$answer in
    yes:[2-5]?? | no:[45]??) echo "$answer" ;;
    *) echo 000 ;;
    esac
}

# post_event SECONDS|forever STAGE [JSON_MEMBERS]: retries for that long, succeeds on 200 only.
post_event() {
    local patience="$1" stage="$2" body status started complained=
    body=$(mktemp "$RUN/event.XXXXXX") || return 1
    printf '{"stage":"%s","boot_id":"%s"%s}' "$stage" "$BOOT_ID" "${3:+,$3}" >"$body"
    started=$(uptime_seconds)
    while :; do
        status=$(http_request "$STATUS_URL" /dev/null "$body")
        case $status in 200 | 4??) break ;; esac
        [ "$patience" = forever ] || [ $(($(uptime_seconds) - started)) -lt "$patience" ] || break
        [ -n "$complained" ] || log "muster did not take $stage (status $status); trying again"
        complained=yes
        sleep 2
    done
    rm -f "$body"
    # Only the waiting loop acts on this, so that a late answer cannot cut an install short.
    case $status in 401 | 403) : >"$RUN/forgotten" ;; esac
    [ "$status" = 200 ]
}

send_heartbeats() {
    while sleep "$HEARTBEAT_SECONDS" && kill -0 $$ 2>/dev/null; do
        post_event 0 heartbeat
    done
}

# note TEXT [PERCENT]
note() {
    log "$1"
    post_event 2 installing "\"detail\":$(json_string "$1")${2:+,\"percent\":$2}" || true
}

# step NAME TEXT: NAME is what a failure from here on is filed under.
step() {
    echo "$1" >"$RUN/step"
    note "$2"
}

# Ends the subshell that it runs in. The first cause is kept, as later ones follow from it.
fail() {
    [ -s "$RUN/cause" ] || printf '%s\n' "$1" >"$RUN/cause"
    exit 1
}

# report_failure STEP CAUSE
report_failure() {
    log "$1 failed: $2"
    post_event forever failed "$(printf '"step":%s,"detail":%s,"log":%s' \
        "$(json_string "$1")" "$(json_string "$2")" "$(json_string "$(tail -c 8192 "$LOG")")")"
}

# --- Facts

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
        "$(json_string "$(first_value "$sys/device/model" "$sys/device/name")")" "$(disk_transport "$1")"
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

announce() {
    local facts limit=261000
    ! have udevadm || udevadm settle --timeout=30
    facts=$(machine_facts)
    # Links can be spared. Disks cannot: muster would take a part of them for all.
    [ ${#facts} -le $limit ] || facts=$(printf '%s\n' "$facts" | sed 's/"links":\[[^]]*\]/"links":[]/g')
    if [ ${#facts} -gt $limit ]; then
        report_failure probe "the machine has more disks than one event can describe"
    elif post_event forever ssh-ready \
        "\"sshPort\":22,\"host_keys\":$(json_array json_string <"$RUN/host_key.pub"),\"facts\":$facts"; then
        log "waiting for an order"
    else
        log "muster refused ssh-ready"
    fi
}

# --- SSH

# Prints "TYPE BASE64" for a key file in dropbear's format.
dropbear_public_key() {
    dropbearkey -y -f "$1" | grep -E '^(ssh|ecdsa)-' | cut -d ' ' -f 1,2 | grep .
}

start_sshd() {
    : >"$RUN/host_key.pub"
    mkdir -p /root/.ssh && chmod 700 /root /root/.ssh &&
        printf '%s\n' "$AUTHORIZED_KEYS" >/root/.ssh/authorized_keys &&
        chmod 600 /root/.ssh/authorized_keys &&
        dropbearkey -t ed25519 -f "$RUN/host_key" >/dev/null &&
        dropbear_public_key "$RUN/host_key" >"$RUN/host_key.pub" &&
        dropbear -s -p 22 -r "$RUN/host_key" -P "$RUN/dropbear.pid"
}

# --- Orders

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

obey_install_order() {
    local objection status
    # A connection that broke while the order was sent leaves its beginning only.
    if ! printf '%s\n' "$INSTALL_ID" | grep -qxE '[0-9a-fA-F]{32}' || ! have system_files; then
        log "ignoring an incomplete order"
        return
    fi
    [ ! -e "$RUN/taken/$INSTALL_ID" ] || return
    : >"$LOG"
    log "order $INSTALL_ID: install on $DISK_PATH"

    DISK=$(readlink -f "$DISK_PATH")
    DISK_NAME=${DISK#/dev/}
    if objection=$(disk_objection "$DISK_NAME"); then
        : >"$RUN/taken/$INSTALL_ID"
        report_failure check-disk "$objection"
        return
    fi
    # A withdrawn order is not taken: it may come again, for another disk.
    if ! post_event forever install-start "\"install_id\":\"$INSTALL_ID\""; then
        log "muster withdrew the order; nothing was written"
        return
    fi

    : >"$RUN/taken/$INSTALL_ID"
    : >"$RUN/written"
    : >"$RUN/cause"
    : >"$INSTALLED_HOST_KEYS"
    echo install >"$RUN/step"
    # Neither this nor any caller may be part of a condition: that would switch `set -e` off.
    (
        set -e
        install_system
    ) >>"$LOG" 2>&1
    status=$?
    if [ $status != 0 ]; then
        [ -s "$RUN/cause" ] || echo "a command failed with status $status; see the log" >"$RUN/cause"
        report_failure "$(cat "$RUN/step")" "$(cat "$RUN/cause")"
        return
    fi
    post_event 120 completed \
        "\"install_id\":\"$INSTALL_ID\",\"host_keys\":$(json_array json_string <"$INSTALLED_HOST_KEYS")"
    reboot_machine "the install is complete"
}

# A subshell, so that nothing of one order is left for the next and a broken one ends only itself.
obey_order() (
    if ! sh -n "$1" 2>>"$LOG"; then
        log "ignoring an order that is not valid shell"
        exit
    fi
    # shellcheck source=/dev/null
    . "$1"
    if [ "$ORDER_BOOT_ID" != "$BOOT_ID" ]; then
        log "ignoring an order for another boot"
        exit
    fi
    case $ORDER_ACTION in
    install) obey_install_order ;;
    reboot) reboot_machine "muster ordered it" ;;
    refresh) announce ;;
    *) log "ignoring an order to '$ORDER_ACTION'" ;;
    esac
)

wait_for_orders() {
    local order="$RUN/order.current" next_poll
    next_poll=$(($(uptime_seconds) + ORDER_FALLBACK_SECONDS))
    while :; do
        if [ -e "$RUN/forgotten" ] && [ ! -e "$RUN/written" ]; then
            reboot_machine "muster no longer knows this boot"
        elif [ -e "$RUN/order" ] && mv "$RUN/order" "$order"; then
            obey_order "$order"
            next_poll=$(($(uptime_seconds) + ORDER_FALLBACK_SECONDS))
        elif [ -n "$ORDER_URL" ] && [ "$(uptime_seconds)" -ge $next_poll ]; then
            if [ "$(http_request "$ORDER_URL" "$order")" = 200 ]; then
                obey_order "$order"
            fi
            next_poll=$(($(uptime_seconds) + 3))
        else
            sleep 1
        fi
    done
}

main() {
    export LC_ALL=C PATH="$PATH:/usr/sbin:/usr/bin:/sbin:/bin"
    umask 022
    RUN=/run/muster
    LOG=$RUN/log
    INSTALLED_HOST_KEYS=$RUN/installed_host_keys
    read -r BOOT_ID </proc/sys/kernel/random/boot_id
    # The console stays on descriptor 4 while the tools' output goes to the log.
    exec 4>&1
    mkdir -p "$RUN/taken"
    chmod 700 "$RUN"

    post_event forever ephemeral-boot
    send_heartbeats &
    if start_sshd >>"$LOG" 2>&1 || [ -n "$ORDER_URL" ]; then
        announce
    else
        report_failure start-sshd "the SSH server did not start, and orders over HTTP are off"
    fi
    wait_for_orders
}
