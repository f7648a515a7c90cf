# shellcheck shell=sh
# shellcheck disable=SC3043 # Every shell that an installer ships has `local`.
# shellcheck disable=SC2034 # The other parts of the script read what this one sets.
# shellcheck disable=SC2154 # The settings precede this file, and the order brings the rest.
#
# The handshake with muster: report the machine, wait for an order, check it, obey it.
#
# An installer's script follows this file. One that writes the disk itself defines `install_system`.
# One that has a distribution's installer do that defines `prepare_install`, and is called in the
# phases that `main` lists. Both may call `step`, `note` and `fail`, and may replace the functions
# under "Hooks". Installers lack much: Anaconda has no base64, setsid, nohup, stat or timeout.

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
        # Some builds of busybox's wget have no timeout of their own. debian-installer has GNU's, and no `timeout`.
        if have timeout; then set -- timeout 30 "$@"; else set -- "$@" -t 1 -T 30; fi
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

# Installers log the URLs that they are given.
without_secrets() {
    sed -e 's/token=[A-Za-z0-9_-]*/token=***/g' -e 's|://[^/@ ]*@|://***@|g'
}

# report_failure STEP CAUSE [SECONDS]
report_failure() {
    log "$1 failed: $2"
    post_event "${3:-forever}" failed "$(printf '"step":%s,"detail":%s,"log":%s' \
        "$(json_string "$1")" "$(json_string "$(printf '%s\n' "$2" | without_secrets)")" \
        "$(json_string "$(without_secrets <"$LOG" | tail -c 8192)")")"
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
        "\"sshPort\":$SSH_PORT,\"host_keys\":$(json_array json_string <"$RUN/host_key.pub"),\"facts\":$facts"; then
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

start_dropbear() {
    mkdir -p /root/.ssh && chmod 700 /root /root/.ssh &&
        printf '%s\n' "$AUTHORIZED_KEYS" >/root/.ssh/authorized_keys &&
        chmod 600 /root/.ssh/authorized_keys &&
        dropbearkey -t ed25519 -f "$RUN/host_key" >/dev/null &&
        dropbear_public_key "$RUN/host_key" >"$RUN/host_key.pub" &&
        dropbear -s -p 22 -r "$RUN/host_key" -P "$RUN/dropbear.pid"
}

# With a configuration of its own: those of installers let people in by password, or by none.
start_openssh() {
    rm -f "$RUN/host_key"
    ssh-keygen -q -t ed25519 -N '' -C '' -f "$RUN/host_key" </dev/null || return
    printf '%s\n' "$AUTHORIZED_KEYS" >"$RUN/authorized_keys"
    printf '%s\n' "HostKey $RUN/host_key" "AuthorizedKeysFile $RUN/authorized_keys" "PidFile $RUN/sshd.pid" \
        'AllowUsers root' 'PermitRootLogin prohibit-password' 'AuthenticationMethods publickey' \
        'PasswordAuthentication no' 'StrictModes no' 'UseDNS no' 'AddressFamily inet' >"$RUN/sshd_config"
    mkdir -p /run/sshd
    # sshd binds its port only after it has left, so its status would not tell of one in use.
    ! grep -qsE '^ *[0-9]+: [0-9A-F]+:0016 [0-9A-F:]+ 0A' /proc/net/tcp /proc/net/tcp6 || SSH_PORT=2222
    "$(command -v sshd)" -f "$RUN/sshd_config" -p "$SSH_PORT"
}

# --- Hooks

# Lets only $AUTHORIZED_KEYS in as root, at $SSH_PORT, and leaves the host's keys in $RUN/host_key.pub.
start_sshd() {
    if have dropbear; then start_dropbear; else have sshd && start_openssh; fi
}

after_hello() {
    :
}

# Called every few seconds while the distribution's installer works. If that has failed, prints why.
watch_installer() {
    :
}

# Prints why the distribution's installer has failed, if its logs tell.
installer_cause() {
    :
}

# Prints the end of the distribution's installer's log.
installer_log() {
    :
}

# --- Orders

# Runs a function under `set -e`, and leaves the reason in $RUN/cause if it fails.
# Neither this nor any caller may be part of a condition: that would switch `set -e` off.
attempt() {
    local status
    : >"$RUN/cause"
    (
        set -e
        "$1"
    ) >>"$LOG" 2>&1
    status=$?
    if [ $status = 0 ]; then
        : >"$RUN/cause"
    elif [ ! -s "$RUN/cause" ]; then
        echo "a command failed with status $status; see the log" >"$RUN/cause"
    fi
}

report_completed() {
    : >"$RUN/completed"
    post_event 120 completed \
        "\"install_id\":\"$INSTALL_ID\",\"host_keys\":$(json_array json_string <"$INSTALLED_HOST_KEYS")"
}

find_ordered_disk() {
    DISK=$(readlink -f "$DISK_PATH")
    DISK_NAME=${DISK#/dev/}
}

# obey_install_order FILE
obey_install_order() {
    local objection
    # A connection that broke while the order was sent leaves its beginning only.
    if ! printf '%s\n' "$INSTALL_ID" | grep -qxE '[0-9a-fA-F]{32}' || ! have system_files; then
        log "ignoring an incomplete order"
        return
    fi
    [ ! -e "$RUN/taken/$INSTALL_ID" ] || return
    : >"$LOG"
    log "order $INSTALL_ID: install on $DISK_PATH"

    find_ordered_disk
    if objection=$(disk_objection); then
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
    : >"$INSTALLED_HOST_KEYS"
    echo install >"$RUN/step"
    if [ "$PHASE" = begin ]; then attempt prepare_install; else attempt install_system; fi
    if [ -s "$RUN/cause" ]; then
        report_failure "$(cat "$RUN/step")" "$(cat "$RUN/cause")"
    elif [ "$PHASE" = begin ]; then
        echo installer >"$RUN/step"
        remember_boot_order
        mv "$1" "$HANDED_OVER"
    else
        report_completed
        reboot_machine "the install is complete"
    fi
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
    [ ! -e "$HANDED_OVER" ] || reboot_machine "a distribution's installer cannot start over in one boot"
    case $ORDER_ACTION in
    install) obey_install_order "$1" ;;
    reboot) reboot_machine "muster ordered it" ;;
    refresh) announce ;;
    *) log "ignoring an order to '$ORDER_ACTION'" ;;
    esac
)

wait_for_orders() {
    local order="$RUN/order.current" next_poll
    next_poll=$(($(uptime_seconds) + ORDER_FALLBACK_SECONDS))
    until [ "$PHASE" = begin ] && [ -e "$HANDED_OVER" ]; do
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

shake_hands() {
    : >"$RUN/host_key.pub"
    if start_sshd >>"$LOG" 2>&1; then
        announce
    elif [ -n "$ORDER_URL" ]; then
        ORDER_FALLBACK_SECONDS=0
        announce
    else
        report_failure start-sshd "the SSH server did not start, and orders over HTTP are off"
    fi
    wait_for_orders
}

# --- While a distribution's installer has the disk

# Another disk may hold the volume group of an earlier install, and two of one name do not boot.
volume_group() {
    echo "system_$(echo "$INSTALL_ID" | cut -c 1-8)"
}

# note_task INSTALLER TASK: says it once.
note_task() {
    [ "$2" != "$(cat "$RUN/task" 2>/dev/null)" ] || return 0
    printf '%s\n' "$2" >"$RUN/task"
    note "$1: $2"
}

# give_up STEP CAUSE. Never returns: the installer would reboot, and its logs would be lost.
give_up() {
    if mkdir "$RUN/given-up" 2>/dev/null; then
        report_failure "$1" "$2"
        wait_for_orders
    fi
    while sleep 3600; do :; done
}

installer_failed() {
    installer_log >>"$LOG" 2>&1
    give_up installer "${1:-the installer has stopped with an error; see the log}"
}

installer_is_at_work() {
    [ -e "$HANDED_OVER" ] && [ ! -e "$RUN/completed" ] && [ ! -e "$RUN/given-up" ]
}

report_shutdown() {
    local cause
    if installer_is_at_work; then
        installer_log >>"$LOG" 2>&1
        cause=$(installer_cause)
        report_failure installer "${cause:-the machine was shut down before the installer had finished}" 2
    fi
    exit
}

# Installers have errors for which they run no script of ours.
keep_watch() {
    local cause
    trap '' HUP
    trap report_shutdown TERM
    send_heartbeats &
    while sleep 2; do
        installer_is_at_work || continue
        cause=$(watch_installer)
        [ -z "$cause" ] || installer_failed "$cause"
    done
    report_shutdown
}

finish_install() {
    [ -e "$HANDED_OVER" ] || give_up finish "the installer has run without an order from muster"
    # shellcheck source=/dev/null
    . "$HANDED_OVER"
    find_ordered_disk
    attempt finish_system
    [ ! -s "$RUN/cause" ] || give_up "$(cat "$RUN/step")" "$(cat "$RUN/cause")"
    report_completed || true
}

# main                the whole install, and the reboot
# main hello          only says that the installer is up
# main begin          returns once an order is taken and the installer may write its disk
# main finish ROOT    makes the system mounted at ROOT the machine's own
# main error          reports the installer's failure
main() {
    export LC_ALL=C PATH="$PATH:/usr/sbin:/usr/bin:/sbin:/bin"
    umask 022
    PHASE=${1:-all} RUN=/run/muster SSH_PORT=22
    LOG=$RUN/log INSTALLED_HOST_KEYS=$RUN/installed_host_keys HANDED_OVER=$RUN/order.taken
    read -r BOOT_ID </proc/sys/kernel/random/boot_id
    mkdir -p "$RUN/taken"
    chmod 700 "$RUN"
    # The console stays on descriptor 4 while the tools' output goes to the log. An installer shows
    # nothing of a script's output until all who hold it have ended.
    if [ "$PHASE" = all ]; then
        exec 4>&1
    elif (: >/dev/console) 2>/dev/null; then
        exec 4>/dev/console
    else
        exec 4>/dev/null
    fi

    case $PHASE in
    all)
        post_event forever ephemeral-boot
        send_heartbeats &
        shake_hands
        ;;
    hello)
        post_event forever ephemeral-boot
        after_hello
        ;;
    begin)
        post_event forever ephemeral-boot
        sh "$0" watch </dev/null >/dev/null 2>&1 3>&- &
        shake_hands
        ;;
    watch) keep_watch ;;
    finish) ROOT=${2:?} && finish_install ;;
    error) installer_failed "$(installer_cause)" ;;
    *) echo "muster: there is no phase $PHASE" >&2 && exit 2 ;;
    esac
}
