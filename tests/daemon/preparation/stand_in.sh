#!/bin/sh
# Stands in for the programs that would reach the host's kernel or need a running systemd. /lab/calls has what they did.
note() { echo "${0##*/} $*" >>/lab/calls; }

stop_containerd() {
    [ -e /run/active.containerd ] || return 0
    kill "$(cat /run/active.containerd)"
    flock /run/containerd.lock rm /run/active.containerd
}

start_containerd() {
    flock --no-fork /run/containerd.lock setsid containerd >/lab/containerd.log 2>&1 </dev/null &
    echo $! >/run/active.containerd
    until grep -qs 'successfully booted' /lab/containerd.log; do
        kill -0 $! 2>/dev/null || { rm /run/active.containerd && return 1; }
        sleep 0.1
    done
}

case ${0##*/} in
systemctl)
    [ "$1" != --quiet ] || shift
    case "$1 ${2-}" in
    is-active*)
        for unit; do [ ! -e "/run/active.${unit%.service}" ] || exit 0; done
        exit 3
        ;;
    'start containerd' | 'restart containerd') note "$@" && stop_containerd && rm -f /lab/containerd.log && start_containerd ;;
    start* | restart*) note "$@" && touch "/run/active.${2%.service}" ;;
    daemon-reload*) note "$@" ;;
    'disable --now') note "$@" ;;
    'enable --now') /lab/systemctl --root=/ --quiet enable "$3" && touch "/run/active.${3%.service}" ;;
    *) exec /lab/systemctl --root=/ "$@" ;;
    esac
    ;;
date)
    behind=$(cat /lab/behind 2>/dev/null || echo 0)
    case $1 in
    +%s) echo $(($(/lab/date +%s) - behind)) ;;
    --set) echo $(($(/lab/date +%s) - ${2#@})) >/lab/behind ;;
    *) exec /lab/date "$@" ;;
    esac
    ;;
uname) if [ "$*" = -r ]; then echo 6.12.0-55.el10.noarch; else exec /lab/uname "$@"; fi ;;
timedatectl) if [ -e /lab/no-time-server ]; then echo no; else echo yes; fi ;;
journalctl) tail -n 5 /lab/containerd.log ;;
swapoff) note "$@" && echo 'Filename Type Size Used Priority' >/lab/swaps ;;
modprobe)
    [ "$1" = br_netfilter ] && [ ! -e /lab/sys/net/bridge ] || exit 0
    [ ! -e /lab/no-module ] || [ -e /usr/share/kernel-modules-extra ] || exit 1
    mkdir /lab/sys/net/bridge && echo 1 >/lab/sys/net/bridge/bridge-nf-call-iptables
    ;;
getenforce) cat /lab/selinux 2>/dev/null || echo Disabled ;;
setenforce) echo Permissive >/lab/selinux ;;
*) note "$@" ;;
esac
