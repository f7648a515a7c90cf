# shellcheck shell=sh
# shellcheck disable=SC2153,SC2154 # muster sets the upper-case names, and main.sh the shared ones.
#
# Repositories' signatures and certificates are valid only from their date on, so this comes before any download.

# Prints the one that runs, or else one that could.
time_daemon() {
    # shellcheck disable=SC2086 # One word for each.
    if is_active $TIME_DAEMONS; then
        for unit in $TIME_DAEMONS; do ! is_active "$unit" || { echo "$unit" && return 0; }; done
    fi
    # shellcheck disable=SC2046,SC2086
    systemctl list-unit-files --no-legend $(printf '%s.service ' $TIME_DAEMONS) |
        awk '$2 == "enabled" || $2 == "disabled" { print $1; exit }'
}

wait_for_time() {
    last=$(($(seconds_spent) + CLOCK_WAIT))
    until [ "$(timedatectl show --property NTPSynchronized --value)" = yes ]; do
        [ "$(seconds_spent)" -lt "$last" ] || return 1
        sleep 1
    done
}

# Sets `daemon`.
prepare_clock() {
    daemon=$(time_daemon)
    # A step of the clock could upset what runs there, and its time may come from elsewhere.
    if [ -n "$daemon" ] && ! is_joined; then
        enable_unit "$daemon"
        is_active "$daemon" || systemctl start "$daemon" || true
        ! wait_for_time || return 0
        warn "$daemon has reached no time server in $CLOCK_WAIT seconds; name one in the profile's \`ntp\`"
    fi
    skew=$(($(date +%s) - CONTROLLER_TIME - $(seconds_spent)))
    [ "${skew#-}" -gt "$CLOCK_TOLERANCE" ] || return 0
    if is_joined; then
        warn "the clock is ${skew#-} seconds off muster's; a node that has joined is yours to set"
        return 0
    fi
    date --set "@$((CONTROLLER_TIME + $(seconds_spent)))" >/dev/null ||
        fail "the clock is ${skew#-} seconds off muster's and cannot be set; give the machine a time server"
    hwclock --systohc 2>/dev/null || true
    changed "set the clock by muster's, which it was ${skew#-} seconds off"
}

# Only on the way, when packages are being fetched anyhow.
add_time_daemon() {
    [ -z "$daemon" ] && "${family}_install" "$time_package" || return 0
    changed "installed $time_package"
    # systemd-timesyncd has had its file since the install.
    if [ -n "$NTP_SERVERS" ] && [ -e /etc/chrony.conf ]; then
        sed -i -E 's/^(pool|server) /#&/' /etc/chrony.conf
        for server in $NTP_SERVERS; do echo "server $server iburst"; done >>/etc/chrony.conf
    fi
    daemon=$(time_daemon)
    [ -z "$daemon" ] || systemctl --quiet enable --now "$daemon" || warn "$daemon does not start"
}
