# shellcheck shell=sh
# shellcheck disable=SC2153,SC2154 # muster sets the upper-case names, and main.sh the shared ones.
#
# Rules are added and none is removed. Nothing is reloaded, which would drop kube-proxy's and the network plugin's.

node_zone() {
    interface=$(ip -4 -o address show to "$NODE_SUBNET" | awk '{ print $2; exit }')
    firewall-cmd --get-zone-of-interface="$interface" >"$MUSTER_SCRATCH/zone" 2>&1 ||
        firewall-cmd --get-default-zone >"$MUSTER_SCRATCH/zone"
    cat "$MUSTER_SCRATCH/zone"
}

# firewalld_add ZONE port|source ITEMS
firewalld_add() {
    for lasting in '' --permanent; do
        present=$(firewall-cmd ${lasting:+"$lasting"} --zone="$1" "--list-$2s") options=
        for item in $3; do
            case " $present " in *" $item "*) ;; *) options="$options --add-$2=$item" ;; esac
        done
        [ -n "$options" ] || continue
        # shellcheck disable=SC2086 # One word for each.
        firewall-cmd $lasting --zone="$1" $options >/dev/null ||
            fail "firewalld refuses$options; mend its zone $1, or give the step firewall = \"keep\""
        changed "firewalld's zone $1:$options $lasting"
    done
}

open_firewalld() {
    firewalld_add "$(node_zone)" port "$PORTS"
    firewalld_add trusted source "$POD_SUBNET $SERVICE_SUBNET"
}

ufw_add() {
    ! grep -qxF "ufw $*" "$MUSTER_SCRATCH/ufw" || return 0
    ufw "$@" >/dev/null || fail "ufw refuses \`$*\`; mend it, or give the step firewall = \"keep\""
    changed "ufw $*"
}

open_ufw() {
    ufw show added >"$MUSTER_SCRATCH/ufw"
    for port in $(echo "$PORTS" | tr - :); do ufw_add allow "$port"; done
    ufw_add allow from "$POD_SUBNET"
    ufw_add allow from "$SERVICE_SUBNET"
    ufw_add route allow from "$POD_SUBNET"
    ufw_add route allow to "$POD_SUBNET"
}

stop_firewalld() {
    systemctl --quiet disable --now firewalld
    changed "switched firewalld off"
}

stop_ufw() {
    ufw disable >/dev/null
    changed "switched ufw off"
}

prepare_firewall() {
    case $FIREWALL in keep) return 0 ;; open) verb=open ;; off) verb=stop ;; esac
    if have firewall-cmd && firewall-cmd --state >/dev/null 2>&1; then "${verb}_firewalld"; fi
    if have ufw && ufw status | grep -qx 'Status: active'; then "${verb}_ufw"; fi
}
