#!/bin/sh
# shellcheck disable=SC2154 # udhcpc passes the lease in the environment.
#
# Applies a lease for udhcpc. An expired one is left in place until another replaces it: muster
# may be the DHCP server, and its absence must not break a download.

case $1 in
bound | renew) ;;
*) exit 0 ;;
esac

address=$ip/${mask:-24}
if ! ip -4 addr show dev "$interface" | grep -qF "inet $address "; then
    ip -4 addr flush dev "$interface"
    ip addr add "$address" broadcast + dev "$interface" || exit 1
    echo "muster: $interface has the address $address" >/dev/console
fi
if [ -n "$router" ]; then
    # A metric for each NIC lets several of them have a default route.
    ip route replace default via "${router%% *}" dev "$interface" \
        metric "$(cat "/sys/class/net/$interface/ifindex")"
fi
if [ -n "$dns" ]; then
    {
        [ -z "$domain" ] || echo "search $domain"
        for server in $dns; do
            echo "nameserver $server"
        done
    } >/etc/resolv.conf
fi
: >/run/has-address
