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
