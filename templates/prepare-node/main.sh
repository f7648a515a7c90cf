# shellcheck shell=sh
# shellcheck disable=SC2153,SC2154 # muster sets the upper-case names, and main.sh the shared ones.
#
# Makes an installed system ready for kubeadm. muster sends its plan, the other files of this folder, and then this.
# Each part looks before it acts, and says what it has changed.

set -eu
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin:/opt/bin"
began=$(cut -d. -f1 /proc/uptime)
changes=0

have() { command -v "$1" >/dev/null; }
warn() { echo "warning: $*"; }
fail() { echo "error: $*" && exit 1; }
changed() { changes=$((changes + 1)) && echo "changed: $*"; }
seconds_spent() { echo $(($(cut -d. -f1 /proc/uptime) - began)); }
is_joined() { [ -e /etc/kubernetes/kubelet.conf ] && [ ! -e /var/lib/muster-join.unfinished ]; }
is_active() { systemctl --quiet is-active "$@"; }
unit_state() { systemctl is-enabled "$1" 2>/dev/null || true; }

# put MODE PATH TEXT: whole or not at all.
put() {
    mkdir -p "${2%/*}"
    (umask 077 && printf '%s\n' "$3" >"$2.new")
    chmod "$1" "$2.new"
    mv "$2.new" "$2"
}

enable_unit() {
    case $(unit_state "$1") in enabled | static | alias) return 0 ;; esac
    systemctl --quiet enable "$1" || fail "cannot enable $1; unmask it, or add its unit to the image"
    changed "enabled $1"
}

[ -d /run/systemd/system ] || fail "this system does not run systemd; prepare it with a script of your own"
if [ -n "${MUSTER_PROXY-}" ]; then
    # The second is muster's address, as this machine sees it.
    no_proxy=$NO_PROXY_HOSTS${SSH_CONNECTION:+,${SSH_CONNECTION%% *}}
    export http_proxy="$MUSTER_PROXY" https_proxy="$MUSTER_PROXY" no_proxy
fi

refuse_other_versions
prepare_clock
remove_swap
relax_selinux
install_software
[ -n "$daemon" ] || warn "the system has no time daemon, so its clock will drift; add chrony to the profile's \`packages\`"
prepare_kernel
prepare_firewall
prepare_runtime
enable_unit kubelet
[ "$changes" != 0 ] || echo "nothing needed changing"
