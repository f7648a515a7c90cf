# shellcheck shell=sh
# shellcheck disable=SC2154 # muster sets the upper-case names.
#
# One try of a post-install step. It outlives the connection, and the machine remembers it by its id.
# muster sends this on standard input with one call at its end, so that half of it does nothing.

tries=/var/lib/muster-steps
try=$tries/$TRY
# Held for as long as a try runs. A restart frees it.
lock=/run/muster-steps.lock
scratch=/run/muster-steps
# In bytes, from the end of a log.
log_kept=$((8 * 1024 * 1024))

# Says how the try stands, at its end or after a few seconds. Its output follows if that is no longer $SEEN bytes.
look() {
    (umask 077 && : >>"$lock") || exit
    exec 9>>"$lock"
    flock -w 3 9
    case $? in
    0) state=lost ;;
    1) state=running ;;
    *) exit 1 ;;
    esac
    if [ -s "$try/status" ]; then
        state="ended $(cat "$try/status")"
    elif [ ! -d "$try" ]; then
        state=unknown
    fi
    size=0
    [ ! -f "$try/log" ] || size=$(wc -c <"$try/log")
    echo "$TRY $size $state"
    [ "$size" != "$SEEN" ] && [ "$size" != 0 ] || return 0
    # muster can hide only the secrets that it has now.
    if [ "$(cat "$try/secrets-sum")" = "$SECRETS_SUM" ]; then
        tail -c "$KEPT" "$try/log"
    else
        printf '\n%s\n' "Its secrets have changed since it began, so its output is only in $try/log on the machine."
    fi
}

# members SESSION: the ids of its processes.
members() {
    wanted=$1
    for stat in /proc/[0-9]*/stat; do
        read -r line <"$stat" || continue
        # shellcheck disable=SC2086 # State, parent, group and session follow the name.
        set -- ${line##*) }
        [ "$4" != "$wanted" ] || [ "$1" = Z ] || echo "${line%% *}"
    done
}

# end_session SESSION: returns once none of it is left.
end_session() {
    signal=TERM waited=0
    while left=$(members "$1") && [ -n "$left" ]; do
        [ "$waited" -lt 10 ] || signal=KILL
        # shellcheck disable=SC2086 # One word for each.
        if [ "$waited" = 0 ] || [ "$signal" = KILL ]; then kill -s "$signal" $left; fi
        sleep 1
        waited=$((waited + 1))
    done
}

# Frees the start of the log at descriptor 8, for as long as any process has it open for writing: those share a lock.
# A hole keeps its size growing, by which muster knows news, and unlike a pipe it holds up and ends no writer.
limit_log() {
    log=/proc/self/fd/8 is_written=1
    while [ "$is_written" = 1 ]; do
        flock -w 1 8
        is_written=$?
        surplus=$(($(stat -Lc %s $log) - log_kept))
        [ "$surplus" -le 0 ] || fallocate --punch-hole --length "$surplus" $log || : >$log
    done
}

# Unless it has been begun, or another runs. muster defines write_script and run_script.
begin() {
    exec 9>>"$lock"
    flock -n 9 || exit 75
    [ ! -d "$try" ] || exit 0
    if ! timeout=$(command -v timeout) || ! setsid=$(command -v setsid); then
        echo "timeout or setsid is missing" && exit 1
    fi
    umask 077
    mkdir -p "$tries" || exit
    # shellcheck disable=SC2012 # The names are ids.
    ls -t "$tries" | tail -n +50 | while read -r old; do rm -rf "${tries:?}/$old"; done
    rm -rf "$scratch" && mkdir "$scratch" "$try" || exit
    MUSTER_SCRIPT=$try/script
    write_script >"$MUSTER_SCRIPT" && echo "$SECRETS_SUM" >"$try/secrets-sum" || exit
    # Or a power cut could make the machine forget that it began.
    sync "$tries"
    (
        umask 022
        export MUSTER_SCRATCH=$scratch
        began=$(cut -d. -f1 /proc/uptime)
        exec 7>>"$try/log"
        flock -s 7
        # What the script leaves running must not keep the lock.
        (exec 7>&- 8<"$try/log" 9>&- && limit_log) &
        (exec >&7 2>&1 7>&- 9>&- && run_script "$setsid" "$timeout" --foreground -k 10 "$LIMIT") &
        session=$!
        exec 7>&-
        wait "$session"
        status=$?
        if [ "$status" != 0 ] && [ $(($(cut -d. -f1 /proc/uptime) - began)) -ge "$LIMIT" ]; then
            status=late
            end_session "$session"
        fi
        rm -rf "$scratch" "$MUSTER_SCRIPT"
        sync
        echo "$status" >"$try/status"
        sync "$try/status"
    ) </dev/null >/dev/null 2>&1 &
}
